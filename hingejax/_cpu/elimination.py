"""Solves `(X^T R R^T X + D) direction = force` on very sparse data, by a sparse factorization.

It factorizes `[[D, X^T R], [R^T X, -I]]`, which has the pattern of `X`, and needs no pivoting in
any order. Most examples and rare features go first and fill in little. They leave a dense *core*,
which takes nearly all the time. Work is in rough nanoseconds.

Source: Vanderbei, "Symmetric quasidefinite matrices" (1995).
"""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import block_array, bsr_array, eye_array
from scipy.sparse.linalg import splu

from hingejax._base.shapes import Weights
from hingejax._cpu.sides import Side, curvatures
from hingejax._problem.host_matrices import HostMatrix, HostSparse
from hingejax._problem.host_problem import HostProblem

CORE_PER_CYCLE = 0.25  # in the graph of examples and features, on random data, tables and text
MOST_WORK = 1e9  # Nothing interrupts a factorization, and finding the order takes five times this.
RIDGE = 1e-14  # of each diagonal entry. Less would leave the solution too few digits to refine.

_orders = WeakKeyDictionary[HostMatrix, np.ndarray]()


def work(problem: HostProblem) -> float:
    X, classes = problem.features, problem.num_classes
    of_entries = 2e6 + 400 * (X.entries + sum(X.shape)) * (1 + classes**2)
    if not isinstance(X, HostSparse) or of_entries > MOST_WORK:
        return math.inf
    total = of_entries + (_core(X) * classes) ** 3 / 12
    return total if total <= MOST_WORK else math.inf


def _core(X: HostSparse) -> float:
    """Its likely size: the frequent features, and a share of the cycles among the rare ones."""
    counts, examples = np.sort(np.bincount(X.values.indices)), X.shape[0]
    entries = np.append(0, counts[counts > 0].cumsum())
    rare = np.arange(len(entries))
    cycles = np.maximum(entries - rare + examples * np.expm1(-entries / examples), 0)
    return min((rare[::-1] + CORE_PER_CYCLE * cycles).min(), examples)


def inverse(problem: HostProblem, loss: Side, penalty: Side) -> Callable[[Weights], Weights]:
    X, (features, classes) = problem.features.values, problem.weights_shape
    ridge = RIDGE * (curvatures(problem, loss) + penalty.own) + 1e-100
    blocks = penalty._replace(own=penalty.own + ridge).hessians()
    entries = X.data[:, None, None] * loss.roots().mT.repeat(np.diff(X.indptr), axis=0)
    matrix = _augmented(
        bsr_array((blocks, np.arange(features), np.arange(features + 1))),
        bsr_array((entries, X.indices, X.indptr), (loss.own.size, features * classes)),
    )
    order = (classes * _order(problem.features)[:, None] + np.arange(classes)).ravel()
    places = order.argsort()[: features * classes].reshape(features, classes)
    try:
        factors = _factorized(matrix[order][:, order], "NATURAL")
    except RuntimeError:  # Rounding left a pivot of zero.
        return lambda force: force * np.nan
    return lambda force: factors.solve(np.append(force, 0 * loss.own)[order])[places]


def _order(X: HostMatrix) -> np.ndarray:
    """Of the features and examples, by minimum degree."""
    if X not in _orders:
        pattern = X.values.copy()
        pattern.data[:] = 1
        matrix = _augmented(eye_array(X.shape[1]), pattern)
        _orders[X] = _factorized(matrix, "MMD_AT_PLUS_A").perm_c.argsort()
    return _orders[X]


def _augmented(corner: Any, below: Any) -> Any:
    return block_array([[corner, below.T], [below, -eye_array(below.shape[0])]], format="csr")


def _factorized(matrix: Any, order: str) -> Any:
    return splu(matrix.tocsc(), order, diag_pivot_thresh=0, options={"SymmetricMode": True})
