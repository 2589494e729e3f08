"""A loss's Hessian on some of the weights, as a dense matrix, and its Cholesky factor."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import blas, lapack

from hingejax._base.shapes import Scores, Weights
from hingejax._problem import threads
from hingejax._problem.host_matrices import HostSparse, dense
from hingejax._problem.host_problem import HostProblem

MAX_UNKNOWNS = 6_000  # in a Hessian that we form, whose memory goes as their square
FLOPS = 25  # in a nanosecond, by BLAS on two cores
_PANEL, _FEW_PANELS = 256, 3  # columns factorized at a time; and panels that LAPACK takes at once
SPARSE_SHARE = 0.05  # of the entries. With fewer nonzero, the Hessian comes from sparse products.
# The Hessian is a sum over parts of the examples. A dense part has about this many entries, or a
# row for each weight, up to so many, if that is more.
PART_ENTRIES, ENOUGH_ROWS = 2**17, 1000
ALL_SUMS = 3e7  # entries in the matrices of all the parts together, beyond which parts grow longer
SPARSE_PARTS, ONE_PART = 2, 1e5  # parts of sparse data; and entries that are too few to split
# Of the diagonal. The least outweighs the rounding of a Hessian's sums; then come so many tries.
LEAST_RIDGE, RIDGE_GROWTH, RIDGES = 1e-11, 1e3, 4

Inverse = Callable[[Weights], Weights]
MustStop = Callable[[], bool]


class Support(NamedTuple):
    """Some of the weights, in order of class."""

    features: np.ndarray
    classes: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def of(cls, chosen: np.ndarray) -> Self:
        classes, features = np.nonzero(chosen.T)
        return cls(features, classes, (chosen.shape[0], chosen.shape[1]))

    @property
    def starts(self) -> np.ndarray:
        return np.searchsorted(self.classes, np.arange(self.shape[1] + 1))

    def take(self, values: Weights) -> np.ndarray:
        """From an array of weights, a column by feature, or a number."""
        if np.ndim(values) == 0:
            return np.full(len(self.features), float(values))
        return values[self.features, self.classes if values.shape[1] > 1 else 0]

    def spread(self, values: np.ndarray) -> Weights:
        weights = np.zeros(self.shape)
        weights[self.features, self.classes] = values
        return weights


def _is_sparse_enough(problem: HostProblem) -> bool:
    """Whether SciPy's sparse product beats BLAS, which does hundreds of operations for its one."""
    return problem.features.entries < SPARSE_SHARE * np.prod(problem.features.shape, dtype=float)


def gram_work(problem: HostProblem, unknowns: int, sample: int | None = None) -> float:
    """Roughly the nanoseconds to form the Hessian of this many weights, and to factorize it."""
    if unknowns > MAX_UNKNOWNS:
        return np.inf
    examples, features = problem.features.shape
    if _is_sparse_enough(problem):
        # Weights in use belong to features that are more frequent than most.
        in_row = (
            problem.features.entries / examples * min(3 * unknowns / features, problem.num_classes)
        )
        forming = (
            5e5 * problem.num_classes
            + 15 * problem.features.entries
            + examples * in_row * (40 + 6 * in_row)
            + 10 * unknowns**2
        )
    else:
        forming = (sample or examples) * unknowns * (5 + unknowns / FLOPS)
    return 1e5 + forming + cholesky_work(unknowns)


def cholesky_work(size: int) -> float:
    return size**2 * (15 + size / (6 * FLOPS))


def others(values: Scores) -> Scores:
    """For each entry, the sum of the rest of its row, without the largest one's cancellation."""
    is_largest = abs(values).argmax(axis=1)[:, None] == np.arange(values.shape[1])
    rest = np.where(is_largest, 0, values).sum(axis=1, keepdims=True)
    return np.where(is_largest, rest, values.sum(axis=1, keepdims=True) - values)


def gram(problem: HostProblem, support: Support, a: Scores) -> np.ndarray:
    """`X^T J X`. With one score `J = a`, and with more `J = diag(a) - a a^T / sum(a)`."""
    X, weights, size = problem.features, problem.example_weights[:, None], len(support.classes)
    starts, sparse = support.starts, _is_sparse_enough(problem) and isinstance(X, HostSparse)
    within, across = np.sqrt(weights * a), None
    if problem.num_classes > 1:
        total, rest = a.sum(axis=1, keepdims=True), others(a)
        within, across = within * np.sqrt(rest / total), a * np.sqrt(weights / total)

    def squared(columns: Any, factors: np.ndarray, rows: slice) -> np.ndarray:
        if sparse:
            examples = np.arange(rows.start, rows.stop).repeat(np.diff(columns.indptr))
            scaled = columns.copy()
            scaled.data *= factors[examples, support.classes[columns.indices]]
            return (scaled.T.tocsr() @ scaled).toarray()
        scaled = columns * (
            factors[rows] if factors.shape[1] == 1 else factors[rows].repeat(np.diff(starts), 1)
        )
        return scaled.T @ scaled

    def part(rows: slice) -> np.ndarray:
        is_whole = size == X.shape[1] and across is None
        columns = X.block(rows, None if is_whole else support.features)
        columns = columns if sparse else dense(columns)
        if across is None:
            return squared(columns, within, rows)
        matrix = squared(columns, across, rows)
        matrix *= -1
        for k in np.flatnonzero(np.diff(starts)):
            own = slice(starts[k], starts[k + 1])
            scaled = columns[:, own] * within[rows, k, None]
            matrix[own, own] = dense(scaled.T @ scaled)
        return matrix

    return _summed(part, (X.shape[0], size), X.shape[0] / SPARSE_PARTS if sparse else None)


def inner_products(rows_of: Callable[[slice], np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """`A^T A` on the fit's threads, for the dense `A` of this shape that has these rows."""
    return _summed(lambda rows: (block := rows_of(rows)).T @ block, shape)


def _summed(
    part: Callable[[slice], np.ndarray], shape: tuple[int, int], length: float | None = None
) -> np.ndarray:
    """By default, a part is just long enough to be worth its own matrix of sums."""
    rows, size = shape
    length = length or max(PART_ENTRIES / size, min(size, ENOUGH_ROWS), rows * size**2 / ALL_SUMS)
    parts = threads.each(part, threads.spans(rows, length if rows * size > ONE_PART else ONE_PART))
    matrix = next(parts)
    for more in parts:
        matrix += more
    return matrix


def cholesky(matrix: np.ndarray, must_stop: MustStop) -> np.ndarray | None:
    """The lower factor, which may overwrite the matrix; `None` if that is not definite.

    LAPACK factorizes a panel at a time, so that the fit's threads can share the products.
    """
    try:
        if len(matrix) <= _FEW_PANELS * _PANEL:
            return np.linalg.cholesky(matrix)
        for panel in threads.spans(len(matrix), _PANEL):
            _factorize_panel(matrix, panel)
            if must_stop():
                return None
    except np.linalg.LinAlgError:
        return None
    return matrix


def _factorize_panel(matrix: np.ndarray, panel: slice) -> None:
    done, after = matrix[panel, : panel.start], panel.stop
    corner = matrix[panel, panel] = np.linalg.cholesky(matrix[panel, panel] - done @ done.T)
    matrix[panel, after:] = 0

    def below(span: slice) -> None:
        rows = slice(after + span.start, after + span.stop)
        block = matrix[rows, panel] - matrix[rows, : panel.start] @ done.T
        matrix[rows, panel] = lapack.dtrtrs(corner.T, block.T, trans=1, overwrite_b=True)[0].T

    if after < len(matrix):
        threads.do(below, threads.spans(len(matrix) - after, _PANEL))


def definite_factor(
    matrix: np.ndarray,
    must_stop: MustStop,
    least: float = LEAST_RIDGE,
    diagonal: np.ndarray | None = None,
) -> np.ndarray:
    """Of the matrix with the least ridge that makes it definite.

    If it is a difference, its rounding goes by the `diagonal` that it had before.
    """
    diagonal = (matrix.diagonal() if diagonal is None else diagonal) + 1e-100
    for ridge in least * RIDGE_GROWTH ** np.arange(RIDGES):
        ridged = matrix.copy()
        ridged.flat[:: len(matrix) + 1] += ridge * diagonal + 1e-100
        if (factor := cholesky(ridged, must_stop)) is not None:
            return factor
    return np.diag(np.sqrt(diagonal))


def solved(factor: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """For one vector, LAPACK's `dpotrs` takes two or three times as long."""
    return blas.dtrsv(factor.T, blas.dtrsv(factor.T, vector, trans=1))
