"""Solves `(X^T S X + D) direction = force` on very sparse data, by a sparse factorization.

`S` is the loss's Hessian and `D` the penalty's. Rare features are eliminated first, and fill in
little. They leave a dense *core*, which takes most of the time. Work is in rough nanoseconds.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import bsr_array, csr_array, eye_array, kron
from scipy.sparse.linalg import splu

from hingejax._base.shapes import Weights
from hingejax._cpu.sides import Side, curvatures
from hingejax._problem.host_matrices import HostMatrix, HostSparse
from hingejax._problem.host_problem import HostProblem

CORE_PER_CYCLE = 0.35  # in the graph of examples and features, on random data, tables and text
# Of one factorization, since nothing interrupts it. Finding the order takes up to five times that.
MOST_WORK = 1.5e9
RIDGE = 1e-15  # of each diagonal entry, which keeps a pivot from being rounded to zero
CROWDED = 10  # times the root of their number: neighbours, past which a feature goes last unordered


class _Pattern:
    """What the places of a matrix's entries decide."""

    def __init__(self, X: csr_array) -> None:
        self._X, self.products = X, np.square(np.diff(X.indptr), dtype=float).sum() + X.shape[1]

    @cached_property
    def core(self) -> float:
        """Its likely size: the frequent features, and a share of the cycles among the rare ones."""
        counts, examples = np.sort(np.bincount(self._X.indices)), self._X.shape[0]
        entries = np.append(0, counts[counts > 0].cumsum())
        rare = np.arange(len(entries))
        cycles = np.maximum(entries - rare + examples * np.expm1(-entries / examples), 0)
        return (rare[::-1] + CORE_PER_CYCLE * cycles).min()

    @cached_property
    def order(self) -> np.ndarray:
        """Of the features, by minimum degree. On an intercept, that would take quadratic time."""
        ones, features = csr_array(self._X != 0, dtype=float), self._X.shape[1]
        matrix = (ones.T @ ones + eye_array(features)).tocsr()
        is_few = np.diff(matrix.indptr) <= CROWDED * math.sqrt(features)
        places = np.full(features, features)
        places[is_few] = _factorized(matrix[is_few][:, is_few], "MMD_AT_PLUS_A").perm_c
        return places.argsort(kind="stable")


_patterns = WeakKeyDictionary[HostMatrix, _Pattern]()


def _pattern(X: HostMatrix) -> _Pattern:
    return _patterns.get(X) or _patterns.setdefault(X, _Pattern(X.values))


def work(problem: HostProblem) -> float:
    if not isinstance(problem.features, HostSparse):
        return math.inf
    pattern, classes = _pattern(problem.features), problem.num_classes
    if (total := 2e6 + 100 * pattern.products * classes**2) < MOST_WORK:
        total += (pattern.core * classes) ** 3 / 12
    return total if total < MOST_WORK else math.inf


def inverse(problem: HostProblem, loss: Side, penalty: Side) -> Callable[[Weights], Weights]:
    order, classes = _pattern(problem.features).order, problem.num_classes
    X = kron(problem.features.values[:, order], np.eye(classes), "bsr")
    own = penalty.own + RIDGE * (curvatures(problem, loss) + penalty.own) + 1e-100
    matrix = X.T @ (_block_diagonal(loss.hessians()) @ X)
    matrix += _block_diagonal(penalty._replace(own=own).hessians()[order])
    try:
        factors, places = _factorized(matrix, "NATURAL"), order.argsort()
    except RuntimeError:  # It is singular all the same.
        return lambda force: force * np.nan
    return lambda force: factors.solve(force[order].ravel()).reshape(force.shape)[places]


def _block_diagonal(blocks: np.ndarray) -> bsr_array:
    return bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))


def _factorized(matrix: Any, order: str) -> Any:
    """A definite matrix needs no pivoting, which would spoil the order."""
    return splu(matrix.tocsc(), order, diag_pivot_thresh=0, options={"SymmetricMode": True})
