"""Turns what users pass into clean values, or says what is wrong with it.

Under `jit` and `vmap` only shapes can be checked, since the values are not known yet.
"""

import numbers
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from hingejax._base.arrays import is_traced as is_traced
from hingejax._base.arrays import namespace
from hingejax._base.numbers import finite_array as finite_array
from hingejax._base.numbers import number as number
from hingejax._problem import memory
from hingejax._problem.problem import Problem
from hingejax._problem.solution import Solution, held
from hingejax.losses import Loss
from hingejax.losses.binary import BINARY

MAX_CLASSES = 10_000
# Solvers hold about this many arrays of examples by classes, and of features by classes.
COPIES = 8
MAX_JOBS = 1024
MAX_UNPENALIZED = 2_000  # weights, whose dual conditions the certificate solves as one system

T = TypeVar("T")


def named(kind: str, value: Any, base: type[T], known: Mapping[str, T]) -> T:
    if isinstance(value, base):
        return value
    if not isinstance(value, str):
        raise TypeError(f"{kind} must be a name or a hingejax {kind}, not {type(value).__name__}")
    if value not in known:
        raise ValueError(f"unknown {kind} {value!r}; choose from {', '.join(known)}")
    return known[value]


def whole_number(name: str, value: Any) -> Any:
    if is_traced(value):
        return value
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not 0 <= int(value) < 2**63:
        raise ValueError(f"{name} must be from 0 to 2**63 - 1, not {value}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def jobs(n_jobs: Any) -> int | None:
    if n_jobs is None:
        return None
    if not isinstance(n_jobs, numbers.Integral) or isinstance(n_jobs, bool):
        raise TypeError(f"n_jobs must be a whole number or None, not {n_jobs!r}")
    if not 0 < abs(int(n_jobs)) <= MAX_JOBS:
        raise ValueError(f"n_jobs must be from 1 to {MAX_JOBS}, or -1 for all cores, not {n_jobs}")
    return int(n_jobs)


def vector(name: str, values: Any, length: int, unit: str) -> Any:
    array = finite_array(name, values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}")
    if len(array) != length:
        raise ValueError(f"mismatched lengths: X has {length} {unit}, but {name} has {len(array)}")
    return array


def features(X: Any) -> Any:
    """A float64 array, or a CSR matrix with no duplicate or zero entries. Never changes `X`."""
    if not scipy.sparse.issparse(X):
        X = finite_array("X", X)
    if X.ndim != 2:
        raise ValueError(f"X must be two-dimensional (examples, features), but has shape {X.shape}")
    if 0 in X.shape:
        raise ValueError(f"X has no {'examples' if X.shape[0] == 0 else 'features'}")
    return sparse_array("X", X) if scipy.sparse.issparse(X) else X


def sparse_array(name: str, X: Any) -> scipy.sparse.csr_array:
    if hasattr(X, "check_format") and X.format != "csr":
        type(X)(X).check_format(full_check=True)  # converting would trust its indices
    X = scipy.sparse.csr_array(X)
    X = scipy.sparse.csr_array((finite_array(name, X.data), X.indices, X.indptr), shape=X.shape)
    X.check_format(full_check=True)
    if not (X.has_canonical_format and X.data.all()):
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


def is_multilabel(y: Any) -> bool:
    shape = np.shape(y)
    return len(shape) == 2 and shape[1] > 1


def _label_matrix(y: Any, examples: int, num_classes: int | None) -> scipy.sparse.csc_array:
    y = scipy.sparse.csc_array((sparse_array if scipy.sparse.issparse(y) else finite_array)("y", y))
    if (y.data != 1).any():
        raise ValueError("y must be one-dimensional, or a matrix of 0s and 1s")
    if y.shape[0] != examples:
        raise ValueError(f"mismatched lengths: X has {examples} examples, but y has {y.shape[0]}")
    if num_classes not in (None, y.shape[1]):
        raise ValueError(f"y has {y.shape[1]} columns, but num_classes is {num_classes}")
    return y


def takes_rows(loss: Loss) -> bool:
    """Whether a label may be a row of numbers."""
    return not loss.built_in or loss.in_kernel == "gaussian"


def are_allowed(y: Any, allowed: str) -> Any:
    return (y == 0) | (y == 1) if allowed == BINARY else y >= 0


def labels(y: Any, examples: int, loss: Loss, num_classes: int | None) -> tuple[Any, int]:
    """The labels, and the number of scores for each example."""
    if num_classes is not None:
        num_classes = whole_number("num_classes", num_classes)
    if loss.each_class and loss.regression:
        y = _label_matrix(y, examples, num_classes)
        return y, y.shape[1]
    if not is_traced(y) and np.asarray(y).dtype.kind in "SU":
        raise TypeError("labels in y must be numbers, not text; classes go by their index")
    if np.ndim(y) == 2 and takes_rows(loss):
        y = finite_array("y", y)
        vector("y", y[:, 0], examples, "examples")
        return y, y.shape[1] if loss.built_in else num_classes or y.shape[1]
    y = vector("y", y, examples, "examples")
    if not loss.per_class:
        allowed = loss.structure.labels
        if allowed and not is_traced(y) and not are_allowed(y, allowed).all():
            raise ValueError(f"this loss needs labels that are {allowed}")
        return y, 1 if loss.built_in else num_classes or 1
    if is_traced(y):
        if num_classes is None:
            raise ValueError("pass num_classes, which cannot be read from traced labels")
        return namespace(y).where(y % 1 == 0, y, -1).astype(np.int32), num_classes
    if (bad := y[(y < 0) | (y != np.floor(y))]).size:
        raise ValueError(
            f"labels in y must be whole non-negative numbers, not {bad[0]:g}; "
            "a loss of your own for amounts needs Loss(function, regression=True)"
        )
    if num_classes is None:
        if y.min() == y.max():
            raise ValueError("y has only one class; at least two are needed")
        num_classes = int(y.max()) + 1
    if num_classes < 2:
        raise ValueError("there is only one class; at least two are needed")
    if y.max() >= num_classes:
        raise ValueError(f"y holds the label {y.max():g}, but num_classes is {num_classes}")
    if num_classes > MAX_CLASSES:
        raise ValueError(f"labels make {num_classes:,} classes; the limit is {MAX_CLASSES:,}")
    return y.astype(np.int32), num_classes


def warm_start(given: Any, problem: Problem, name: str = "warm_start") -> tuple[Any, Any, Any]:
    """The weights and the intercept of a solution or of weights, and its dual if that fits."""

    def checked(values: Any) -> Any:
        check = sparse_array if scipy.sparse.issparse(values) else finite_array
        return check(name, values)

    is_solution = isinstance(given, Solution)
    weights = checked(held(given, "weights") if is_solution else given)
    shape = (problem.weights_shape[0] - problem.has_intercept, problem.num_classes)
    if weights.shape != shape:
        raise ValueError(f"{name} has weights of shape {weights.shape}, not {shape}")
    if not is_solution:
        return weights, np.zeros(shape[1]), None
    fits = np.shape(held(given, "dual")) == problem.scores_shape
    return weights, checked(given.intercept), checked(held(given, "dual")) if fits else None


def size(shape: tuple[int, int], classes: int, copies: float = COPIES) -> None:
    """Refuses a problem whose solver holds so many copies of the weights and the dual."""
    needed, allowed = 8 * copies * sum(shape) * classes, memory.limit()
    if needed > allowed or (copies > 1 and max(shape) * classes >= 2**31):
        raise memory.TooLarge(
            f"the problem is too large: {shape[0]:,} examples, {shape[1]:,} features and "
            f"{classes:,} classes need about {needed / 2**30:,.1f} GiB of memory, and this process "
            f"may use {allowed / 2**30:,.1f} GiB; either count times the classes must be under "
            f"2**31; {memory.ADVICE}"
        )
