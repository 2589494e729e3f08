"""Solves `(X^T S X + D) direction = force` on very sparse data, by a sparse factorization.

`S` is the loss's Hessian and `D` the penalty's. Rare features are eliminated first, and fill in
little. They leave a dense *core*, which takes most of the time. Work is in rough nanoseconds.
"""

import math
from collections.abc import Callable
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
MOST_WORK = (
    1.5e9  # Nothing interrupts a factorization, and finding the order takes some times this.
)
RIDGE = 1e-15  # of each diagonal entry, which keeps a pivot from being rounded to zero

_orders = WeakKeyDictionary[HostMatrix, np.ndarray]()


def work(problem: HostProblem) -> float:
    X, classes = problem.features, problem.num_classes
    if not isinstance(X, HostSparse):
        return math.inf
    products = np.square(np.diff(X.values.indptr), dtype=float).sum() + X.shape[1]
    total = 2e6 + 100 * products * classes**2
    total += (_core(X) * classes) ** 3 / 12 if total < MOST_WORK else 0
    return total if total < MOST_WORK else math.inf


def _core(X: HostSparse) -> float:
    """Its likely size: the frequent features, and a share of the cycles among the rare ones."""
    counts, examples = np.sort(np.bincount(X.values.indices)), X.shape[0]
    entries = np.append(0, counts[counts > 0].cumsum())
    rare = np.arange(len(entries))
    cycles = np.maximum(entries - rare + examples * np.expm1(-entries / examples), 0)
    return (rare[::-1] + CORE_PER_CYCLE * cycles).min()


def inverse(problem: HostProblem, loss: Side, penalty: Side) -> Callable[[Weights], Weights]:
    order, classes = _order(problem.features), problem.num_classes
    X = kron(problem.features.values[:, order], np.eye(classes), "bsr")
    own = penalty.own + RIDGE * (curvatures(problem, loss) + penalty.own) + 1e-100
    matrix = X.T @ (_block_diagonal(loss.hessians()) @ X)
    matrix += _block_diagonal(penalty._replace(own=own).hessians()[order])
    try:
        factors, places = _factorized(matrix, "NATURAL"), order.argsort()
    except RuntimeError:  # It is singular all the same.
        return lambda force: force * np.nan
    return lambda force: factors.solve(force[order].ravel()).reshape(force.shape)[places]


def _order(X: HostMatrix) -> np.ndarray:
    """Of the features, by minimum degree."""
    if X not in _orders:
        pattern = csr_array(X.values != 0, dtype=float)
        matrix = pattern.T @ pattern + eye_array(X.shape[1])
        _orders[X] = _factorized(matrix, "MMD_AT_PLUS_A").perm_c.argsort()
    return _orders[X]


def _block_diagonal(blocks: np.ndarray) -> bsr_array:
    return bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))


def _factorized(matrix: Any, order: str) -> Any:
    """A definite matrix needs no pivoting, which would spoil the order."""
    return splu(matrix.tocsc(), order, diag_pivot_thresh=0, options={"SymmetricMode": True})
