"""Solves `(X^T S X + D) direction = force` on very sparse data, by a sparse factorization.

`S` is the loss's Hessian and `D` the penalty's. Rare features are eliminated first, and fill in
little. They leave a dense *core*, which takes most of the time. Work is in rough nanoseconds.

Source: Liu, "Modification of the minimum-degree algorithm by multiple elimination" (1985).
"""

import math
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import bsr_array, csr_array, eye_array, hstack, kron, vstack
from scipy.sparse.linalg import splu

from hingejax._base.shapes import Weights
from hingejax._cpu.hessian import (
    MAX_UNKNOWNS,
    Inverse,
    MustStop,
    cholesky_work,
    definite_factor,
    solved,
)
from hingejax._cpu.sides import Side, curvatures
from hingejax._problem import memory
from hingejax._problem.host_matrices import HostMatrix, HostSparse
from hingejax._problem.host_problem import HostProblem

CORE_PER_CYCLE = 0.35  # in the graph of examples and features, on random data, tables and text
CORE_GROWTH, CORE_EXTRA = 1.15, 80  # for the features that are nearly dense, and are left to it
# Of a step; for two features that share an example, and for each entry of their block; and for each
# entry of the core that the rare features fill, times the classes.
PYTHON_WORK, BLOCK_WORK, ENTRY_WORK, FILL_WORK = 5e6, 12, 3, 2
MOST_FORMING = 1e9  # work, since nothing interrupts that part, and its memory goes with it
MATRICES = 4  # as large as the core, that are held at once
RIDGE = 1e-15  # of each diagonal entry, which keeps a pivot from being rounded to zero
DEGREE_RANGE = 2  # Features go together if their degree is within this multiple of the least.
RARE_SHARE = 0.15  # of those that are left. With more neighbours, one costs less in the core.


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
        dense = (rare[::-1] + CORE_PER_CYCLE * cycles).min()
        return min(CORE_GROWTH * dense + CORE_EXTRA, rare[-1])

    @cached_property
    def order(self) -> tuple[np.ndarray, int]:
        """Of the features, by minimum degree; and how many come before the core.

        Features are neighbours if they share an example, or a neighbour that was eliminated.
        """
        ones, left = self._X != 0, np.arange(self._X.shape[1])
        graph = (ones.T @ ones + eye_array(len(left), dtype=bool)).tocsr()
        random, rare = np.random.default_rng(0), list[np.ndarray]()
        while len(left):
            degrees = np.diff(graph.indptr)
            # Of neighbours only one goes at a time, unless they have all theirs in common.
            ranks = degrees + graph @ random.integers(2**20, size=len(left)) % 2**20 / 2**20
            goes = ranks == np.minimum.reduceat(ranks[graph.indices], graph.indptr[:-1])
            goes &= degrees <= min(DEGREE_RANGE * degrees.min(), RARE_SHARE * len(left))
            if not goes.any():
                break
            rest = graph[~goes]
            graph = rest[:, ~goes] + (links := rest[:, goes]) @ links.T
            rare, left = [*rare, left[goes]], left[~goes]
        order = np.concatenate([*rare, left])
        return order, len(order) - max(len(left), 1)

    @cached_property
    def rows(self) -> tuple[csr_array, csr_array, csr_array]:
        """`X` above an identity, with its columns in order: all, the rare ones, and the core's."""
        order, rare = self.order
        rows = vstack([self._X, eye_array(len(order))], "csr")[:, order]
        return rows, rows[:, :rare], rows[:, rare:]


_patterns = WeakKeyDictionary[HostMatrix, _Pattern]()


def _pattern(X: HostMatrix) -> _Pattern:
    return _patterns.get(X) or _patterns.setdefault(X, _Pattern(X.values))


def work(problem: HostProblem) -> float:
    if not isinstance(problem.features, HostSparse):
        return math.inf
    pattern, classes = _pattern(problem.features), problem.num_classes
    forming = PYTHON_WORK + pattern.products * (BLOCK_WORK + ENTRY_WORK * classes**2)
    if forming > MOST_FORMING:
        return math.inf
    if (core := int(pattern.core * classes)) > MAX_UNKNOWNS or not _fits(core):
        return math.inf
    rare_share = 1 - pattern.core / problem.weights_shape[0]
    return forming + FILL_WORK * classes * rare_share * core**2 + cholesky_work(core)


def _fits(core: int) -> bool:
    return 8 * MATRICES * core**2 <= memory.limit()


def inverse(problem: HostProblem, loss: Side, penalty: Side, must_stop: MustStop) -> Inverse:
    """With `A` for the rare features, the matrix `[[A, B^T], [B, K]]` is

        [[A, 0], [B, I]]  @  [[A^-1, 0], [0, K - B A^-1 B^T]]  @  [[A, 0], [B, I]]^T

    SuperLU factorizes the first of these, which spares it the core. If that fails, it gives NaN.
    """
    pattern, classes = _pattern(problem.features), problem.num_classes
    order, rare = pattern.order
    cut, size = rare * classes, len(order) * classes
    if not _fits(size - cut):  # `work` had only an estimate.
        return _failed
    own = penalty.own + RIDGE * (curvatures(problem, loss) + penalty.own) + 1e-100
    rows, of_rare, of_core = pattern.rows
    hessians = np.concatenate([loss.hessians(), penalty._replace(own=own).hessians()])
    sides = _product(rows, hessians, of_rare), eye_array(size, size - cut, k=-cut)
    try:  # A definite matrix needs no pivoting, which would spoil the order.
        outer = splu(hstack(sides, "csc"), "NATURAL", 0, options={"SymmetricMode": True})
    except RuntimeError:  # It is singular all the same.
        return _failed

    # Both terms of `K - B A^-1 B^T` are one product, which the kernel writes as a dense matrix.
    below, spread = outer.L[cut:, :cut], kron(of_core.T, eye_array(classes), "csr")
    left = hstack([spread, below.tocsr()], "csr")
    weighted = _weighted(hessians, of_core, (classes, classes)).tocsr()
    right = vstack([weighted, (below * -outer.U.diagonal()[:cut]).T.tocsr()], "csr")
    diagonal = (of_core.T**2 @ hessians.diagonal(axis1=1, axis2=2)).ravel()
    core = HostSparse(left).times(right)
    factor, places = definite_factor(core, must_stop, RIDGE, diagonal), order.argsort()

    def solve(force: Weights) -> Weights:
        flat = force[order].ravel()
        flat[cut:] = solved(factor, outer.solve(flat)[cut:])
        return outer.solve(flat, "T").reshape(force.shape)[places]

    return solve


def _failed(force: Weights) -> Weights:
    return force * np.nan


def _weighted(hessians: np.ndarray, rows: csr_array, shape: tuple[int, int]) -> bsr_array:
    """Each entry times its row's Hessian, as a block of this shape."""
    blocks = hessians.reshape(-1, *shape).repeat(np.diff(rows.indptr), 0)
    blocks *= rows.data[:, None, None]
    return bsr_array((blocks, rows.indices, rows.indptr), np.multiply(rows.shape, shape))


def _product(left: csr_array, hessians: np.ndarray, right: csr_array) -> bsr_array:
    """`sum_i kron(outer(left[i], right[i]), hessians[i])`. Flat blocks need no matrix products."""
    width = hessians.shape[1]
    sums = left.T.tobsr((1, 1)) @ _weighted(hessians, right, (1, width**2))
    parts = sums.data.reshape(-1, width, width), sums.indices, sums.indptr
    return bsr_array(parts, (left.shape[1] * width, right.shape[1] * width))
