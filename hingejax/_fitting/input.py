"""From arrays and names to a checked problem. Input passes here once, and values may be traced."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from hingejax._base.arrays import is_traced, loaded_jax
from hingejax._fitting import checks
from hingejax._fitting.arguments import Objective
from hingejax._problem.host_matrices import HostMatrix
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.problem import Problem
from hingejax._problem.regularizer import Regularizer
from hingejax._problem.shifted import Shifted
from hingejax.losses import LOSSES, Loss, OneVsRest
from hingejax.losses.binary import BINARY
from hingejax.penalties import PENALTIES, Penalty, Positive

Total = Callable[[Any], Any]  # completes a sum over examples across the processes


class TracedSparse(NamedTuple):
    """A sparse matrix whose pattern is known, and whose values are not."""

    pattern: scipy.sparse.csr_array
    values: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape


def build(X: Any, y: Any, objective: Objective) -> HostProblem:
    if any(
        hasattr(value, "shape") and is_traced(value) for value in (X, y, *vars(objective).values())
    ):
        raise ValueError("under jit, vmap or grad, use hingejax.solve(make_problem(X, y), C)")
    if isinstance(X, Problem):
        settings = ((getattr(objective, field.name), field.default) for field in fields(Objective))
        if y is not None or any(
            type(value) is not type(usual) or value != usual for value, usual in settings
        ):
            raise TypeError("a Problem already holds the labels, loss, penalty and weights")
        return as_host_problem(X)
    problem, X = checked(X, y, objective)
    return on_host(with_class_weights(problem, objective.class_weight), X)


def on_host(problem: Problem, X: Any) -> HostProblem:
    weights = np.ascontiguousarray(problem.example_weights)
    laid_out: dict[str, Any] = {"features": HostMatrix.of(X), "example_weights": weights}
    return HostProblem(**vars(problem) | laid_out)


def as_host_problem(problem: Problem) -> HostProblem:
    if isinstance(problem, HostProblem):
        return problem
    if problem.features.axis or is_traced(problem):
        raise ValueError("a problem that is traced, or spread over a mesh, is for hingejax.solve")
    from hingejax._problem import matrices

    problem = loaded_jax().tree.map(_in_numpy, problem)
    X = matrices.on_host(problem.features)
    if problem.has_intercept and not scipy.sparse.issparse(X):
        whole, X = X, Shifted.with_ones(X[:, :-1])  # so that it rounds as a fit of the arrays does
        X.values = np.ascontiguousarray(whole)
    return on_host(problem, X)


def _in_numpy(leaf: Any) -> Any:
    array = np.asarray(leaf)
    return array.astype(float, copy=False)[()] if array.dtype.kind == "f" else array


def checked(X: Any, y: Any, objective: Objective) -> tuple[Problem, Any]:
    """A problem without class weights, and the matrix of features that it is yet to be given."""
    if y is None:
        raise TypeError("y is needed, unless X is a Problem")
    loss, has_intercept = _loss(objective, checks.is_multilabel(y)), bool(objective.fit_intercept)
    X = _features(X, has_intercept)
    examples, features = X.shape[0], X.shape[1] - has_intercept
    labels, classes = checks.labels(y, examples, loss, objective.num_classes)
    if labels.ndim == 2 and not loss.each_class:
        loss = loss.changed(regression=True, structure=loss.structure._replace(kernel=None))
    penalty = _penalty(objective, (features, classes))
    if loss.each_class and not (
        penalty.formula.separable == "weights" and np.shape(penalty.strengths)[1:] in ((), (1,))
    ):
        raise ValueError(
            "one class against the rest needs an L1, L2 or elastic net penalty, since any other "
            "ties the classes together; and one strength for each feature"
        )
    if not (loss.built_in and penalty.formula.built_in):
        from hingejax._fitting import formulas

        loss, penalty = formulas.prepared(loss, penalty, labels, (X.shape[1], classes))
    unpenalized = _unpenalized(penalty, features, 1 if loss.each_class else classes)
    weights, offset = (
        _sample_weights(objective.sample_weight, examples),
        _offset(objective.offset, (examples, classes)),
    )
    return Problem(
        None, labels, weights, loss, penalty, classes, has_intercept, unpenalized, offset
    ), X


def _loss(objective: Objective, has_rows: bool) -> Loss:
    given, multi_class = objective.loss, objective.multi_class
    loss = checks.named("loss", Loss(given) if callable(given) else given, Loss, LOSSES)
    if multi_class not in ("auto", "ovr"):
        raise ValueError(f"multi_class must be 'auto' or 'ovr', not {multi_class!r}")
    if multi_class == "auto" and (not has_rows or checks.takes_rows(loss)):
        return loss
    binary = loss.binary or loss.each_class or loss
    if binary.structure.labels != BINARY:
        needs = (
            "y must be one-dimensional" if multi_class == "auto" else "multi_class must be 'auto'"
        )
        raise ValueError(f"{needs}, unless the loss is 'hinge', 'squared_hinge' or 'log'")
    return OneVsRest(binary, has_rows)


def _features(X: Any, with_ones: bool) -> Any:
    if hasattr(X, "nse"):
        return _of_bcoo(X.to_bcoo() if hasattr(X, "to_bcoo") else X, with_ones)
    X = checks.features(X)
    if not with_ones:
        return X
    ones = np.ones((X.shape[0], 1))
    if scipy.sparse.issparse(X):
        return scipy.sparse.hstack([X, scipy.sparse.csr_array(ones)], format="csr")
    return _namespace(X).hstack([X, ones]) if is_traced(X) else Shifted.with_ones(X)


def _of_bcoo(X: Any, with_ones: bool) -> Any:
    if is_traced(X.indices) or X.n_sparse != X.ndim or X.ndim != 2:
        return _features(X.todense(), with_ones)
    (examples, features), indices = X.shape, np.asarray(X.indices, np.int64)
    kept = np.flatnonzero((indices < X.shape).all(axis=1))  # The others are padding.
    if not is_traced(X.data):
        entries = np.asarray(X.data)[kept], tuple(indices[kept].T)
        return _features(scipy.sparse.csr_array(entries, X.shape), with_ones)
    width, xp = features + with_ones, _namespace(X.data)
    ones = (width * np.arange(examples) + features)[: examples * with_ones]
    places, slots = np.unique(np.append(indices[kept] @ [width, 1], ones), return_inverse=True)
    pattern = scipy.sparse.csr_array(
        (np.ones(len(places)), np.divmod(places, width)), (examples, width)
    )
    return TracedSparse(
        pattern, xp.zeros(len(places)).at[slots].add(xp.append(X.data[kept], xp.ones(len(ones))))
    )


def _penalty(objective: Objective, shape: tuple[int, int]) -> Regularizer:
    formula = checks.named("penalty", objective.penalty, Penalty, PENALTIES)
    formula = Positive(formula) if checks.flag("positive", objective.positive) else formula
    if objective.feature_strengths is None and not objective.fit_intercept:
        return Regularizer(formula)
    strengths, held = _strengths(objective.feature_strengths, shape)
    if (
        formula.separable is None
        and not is_traced(strengths)
        and not (held is None and strengths.all())
    ):
        raise ValueError(
            "feature_strengths of 0 or infinity need a penalty that is a sum over features"
        )
    if strengths.shape[1] > 1 and formula.separable != "weights":
        raise ValueError(
            "a strength for each weight needs a penalty that is a sum over weights, as L1 is"
        )
    if not objective.fit_intercept:
        return Regularizer(formula, strengths, held)
    strengths, held = (
        part if part is None else _namespace(part).pad(part, ((0, 1), (0, 0)))
        for part in (strengths, held)
    )
    return Regularizer(formula, strengths, held, not (formula.kernel and formula.separable))


def _strengths(given: Any, shape: tuple[int, int]) -> tuple[Any, Any]:
    """Finite ones, as a column or a matrix; and which were infinite, if any."""
    if given is None:
        return np.ones((shape[0], 1)), None
    held = None
    if not is_traced(given) and np.asarray(given).dtype.kind == "f" and np.isposinf(given).any():
        held = np.isposinf(given).reshape(len(given), -1)
        given = np.where(np.isposinf(given), 1, given)
    strengths = checks.finite_array("feature_strengths", given)
    if strengths.shape != shape:
        strengths = checks.vector("feature_strengths", strengths, shape[0], "features")[:, None]
    if is_traced(strengths):  # the certificate must know beforehand which features are free
        return _namespace(strengths).maximum(strengths, 1e-30), None
    if strengths.min() < 0:
        raise ValueError("feature_strengths must not be negative")
    return strengths, held


def _unpenalized(penalty: Regularizer, features: int, classes: int) -> tuple[int, ...]:
    if is_traced(penalty.strengths) or not np.ndim(penalty.strengths):
        return ()
    rows = np.flatnonzero((penalty.strengths[:features] == 0).any(axis=1))
    if len(rows) * classes > checks.MAX_UNPENALIZED:
        raise ValueError(
            f"{len(rows):,} features with a strength of zero make {len(rows) * classes:,} free "
            f"weights; the limit is {checks.MAX_UNPENALIZED:,}"
        )
    return tuple(rows.tolist())


def _offset(given: Any, shape: tuple[int, int]) -> Any:
    if given is None:
        return None
    offset = checks.finite_array("offset", given)
    if offset.shape != shape and not (shape[1] == 1 and offset.shape == shape[:1]):
        raise ValueError(
            f"offset must have a number for each score, {shape}, but has shape {offset.shape}"
        )
    return offset.reshape(shape)


def _sample_weights(given: Any, examples: int) -> Any:
    if given is None:
        return np.ones(examples)
    weights = checks.vector("sample_weight", given, examples, "examples")
    if not is_traced(weights) and weights.min() < 0:
        raise ValueError("sample_weight must not be negative")
    return weights


def with_class_weights(
    problem: Problem, class_weight: Any, total: Total = lambda local: local
) -> Any:
    weights, loss = problem.example_weights, problem.loss
    if class_weight is not None:
        if not (loss.per_class or loss.structure.labels == BINARY):
            raise ValueError(
                "class_weight needs a loss over classes, with 1-D y; use sample_weight"
            )
        labels, classes = problem.labels.astype(np.int32), max(problem.num_classes, 2)
        factors = _class_weights(labels, weights, classes, class_weight, total)
        weights = weights * _namespace((factors, labels)).take(factors, labels)
    if not is_traced(weights) and not total(weights.sum()):
        raise ValueError("every example has a weight of zero")
    return replace(problem, example_weights=weights)


def _class_weights(labels: Any, weights: Any, classes: int, class_weight: Any, total: Total) -> Any:
    if isinstance(class_weight, str) and class_weight == "balanced":
        xp = _namespace((labels, weights))
        count = np.bincount if xp is np else partial(xp.bincount, length=classes)
        totals = total(count(labels, weights, classes))
        share = totals.sum() / xp.maximum(xp.count_nonzero(totals), 1)
        return share / xp.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
    if unknown := [label for label in class_weight if label not in range(classes)]:
        raise ValueError(f"class_weight names {unknown[0]!r}, but classes are 0 to {classes - 1}")
    return np.array(
        [checks.number("class_weight", class_weight.get(k, 1), zero=True) for k in range(classes)]
    )


def _namespace(array: Any) -> Any:
    """NumPy where it will do, since JAX compiles even a single operation."""
    return loaded_jax().numpy if is_traced(array) else np
