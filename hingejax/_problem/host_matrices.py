"""Feature matrices in the host's memory, used in place. Weights and residuals may be sparse."""

import operator
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy.sparse

from hingejax import _kernel
from hingejax._base.shapes import PerExample, PerFeature, Scores, Weights
from hingejax._kernel import loops
from hingejax._problem import threads

BLOCK_ENTRIES = 2**16  # scores at a time: few enough to stay in the cache between operations
PART_PRODUCTS = 2**22  # multiplications that are worth handing to a thread
PART_CLASSES = 12  # for each further thread of a sparse product, since all of them read every entry
GATHERING = 15  # multiplications that it costs to pick a column's entry: about a line of the cache
FEW_PAIRS = 0.25  # of a residual's entries. With more nonzero, BLAS beats a sparse product.


class HostMatrix:
    """`values` is a C-ordered float64 array, or a CSR array with no duplicate entries."""

    axis = None

    def __init__(self, values: Any) -> None:
        self.values, self.shape, self.entries = values, values.shape, values.size

    @staticmethod
    def of(values: Any) -> "HostMatrix":
        if isinstance(values, HostMatrix):
            return values
        if scipy.sparse.issparse(values):
            return HostSparse(scipy.sparse.csr_array(values))
        return HostDense(np.ascontiguousarray(values))

    @property
    def in_kernel(self) -> Any:
        raise NotImplementedError

    def scorer(self, weights: Weights) -> Callable[[slice], Scores]:
        """A function that gives `X[rows] @ weights`, as a new dense array."""
        raise NotImplementedError

    def transposed_times(self, residual: Scores, example_weights: PerExample) -> Weights:
        """`X.T @ (example_weights[:, None] * residual)`, which is sparse if both are."""
        raise NotImplementedError

    def columns(self, chosen: np.ndarray) -> "HostMatrix":
        """These columns, as the rows of a matrix."""
        raise NotImplementedError

    def block(self, rows: Any, columns: np.ndarray | None = None) -> Any:
        """`X[rows][:, columns]`, which may be a view if it is of a slice and all the columns."""
        return self.values[rows] if columns is None else self.values[rows][:, columns]

    def blocks(self, classes: int) -> list[slice]:
        """Spans of rows, for each of which scores are computed at once."""
        for_cache, width = BLOCK_ENTRIES / classes, max(self.entries / self.shape[0], 1)
        return threads.spans(self.shape[0], min(for_cache, max(PART_PRODUCTS / 4 / width, 256)))

    def times(self, weights: Weights) -> Scores:
        scorer, blocks = self.scorer(weights), self.blocks(weights.shape[1])
        if len(blocks) == 1:
            return scorer(blocks[0])
        scores = np.empty((self.shape[0], weights.shape[1]))
        threads.do(lambda rows: np.copyto(scores[rows], scorer(rows)), blocks)
        return scores

    def column_moments(self, example_weights: PerExample) -> tuple[PerFeature, PerFeature]:
        """Each column's weighted sum of squares, and its weighted count of nonzero entries."""
        squares, counts = np.zeros((2, self.shape[1], 1))
        if _kernel.available:
            loops.add_moments(self.in_kernel, example_weights, squares, counts)
        else:
            squares[:, 0] = example_weights @ self.values**2
            counts[:, 0] = example_weights @ (self.values != 0)
        return squares, counts

    @cached_property
    def _maxima(self) -> PerFeature:
        return dense(abs(self.values).max(axis=0)).reshape(-1, 1)

    def column_maxima(self) -> PerFeature:
        return self._maxima

    # One process holds all the examples, so its sums and maxima over them are complete.

    def total(self, local: Any) -> Any:
        return local

    largest = total


class HostDense(HostMatrix):
    @cached_property
    def in_kernel(self) -> Any:
        return loops.Dense(self.values)

    def block(self, rows: Any, columns: np.ndarray | None = None) -> np.ndarray:
        return self.values[rows] if columns is None else self.values[rows].take(columns, axis=1)

    def scorer(self, weights: Weights) -> Callable[[slice], Scores]:
        weights = dense(weights)
        used = np.flatnonzero(nonzeros_by_row(weights))
        if (GATHERING + weights.shape[1]) * len(used) > weights.size:
            return lambda rows: self.values[rows] @ weights
        return lambda rows: self.block(rows, used) @ weights[used]

    def transposed_times(self, residual: Scores, example_weights: PerExample) -> Weights:
        if scipy.sparse.issparse(residual) and residual.nnz < FEW_PAIRS * np.prod(residual.shape):
            product = HostMatrix.of(residual).transposed_times(self.values, example_weights)
            return np.ascontiguousarray(product.T)

        def part(rows: slice) -> Weights:
            weighted = example_weights[rows, None] * dense_rows(residual, rows)
            return weighted.T @ self.values[rows]

        products = PART_PRODUCTS * min(4 / residual.shape[1], 0.25)
        parts = threads.spans(self.shape[0], max(products / self.shape[1], 256))
        return np.ascontiguousarray(reduce(operator.iadd, threads.each(part, parts)).T)

    def columns(self, chosen: np.ndarray) -> HostMatrix:
        result = np.empty((len(chosen), self.shape[0]))

        def fill(rows: slice) -> None:
            result[:, rows] = self.block(rows, chosen).T

        threads.do(fill, threads.spans(self.shape[0], max(BLOCK_ENTRIES / len(chosen), 64)))
        return HostDense(result)

    def restricted_to(self, kept: np.ndarray) -> "HostDense":
        """`X[:, kept]`."""
        result = np.empty((self.shape[0], len(kept)))
        spans = threads.spans(self.shape[0], BLOCK_ENTRIES / len(kept))
        threads.do(lambda rows: np.copyto(result[rows], self.block(rows, kept)), spans)
        return HostDense(result)


class HostSparse(HostMatrix):
    @cached_property
    def in_kernel(self) -> Any:
        return _in_kernel(self.values)

    def scorer(self, weights: Weights) -> Callable[[slice], Scores]:
        if not _kernel.available:
            return lambda rows: dense(self.values[rows] @ weights)
        if scipy.sparse.issparse(weights):
            prepared: Any = loops.SparseWeights(_in_kernel(weights))
        else:
            prepared = np.ascontiguousarray(weights)

        def scores_of(rows: slice) -> Scores:
            scores = np.empty((rows.stop - rows.start, weights.shape[1]))
            loops.times(self.in_kernel, prepared, rows.start, rows.stop, scores)
            return scores

        return scores_of

    def transposed_times(self, residual: Scores, example_weights: PerExample) -> Weights:
        if scipy.sparse.issparse(residual) or not _kernel.available:
            product = (residual * example_weights[:, None]).T
            product = (product.tocsr() if scipy.sparse.issparse(product) else product) @ self.values
            return product.T.tocsr() if scipy.sparse.issparse(product) else product.T
        residual, classes = np.ascontiguousarray(residual), residual.shape[1]
        sums, products = np.zeros((self.shape[1], classes)), max(self.entries, 1) * classes
        # Each feature's sums run down the rows in order, however many parts there are.
        parts = min(threads.at_hand(), 1 + classes // PART_CLASSES, 1 + products // PART_PRODUCTS)

        def add(part: int) -> None:
            for rows in threads.spans(self.shape[0], self.shape[0] * 3e8 / products):
                given = self.in_kernel, residual, example_weights, rows.start, rows.stop
                loops.add_transposed_times(*given, part, parts, sums)

        threads.do(add, range(parts))
        return sums

    def restricted_to(self, kept: np.ndarray) -> "HostSparse":
        """`X[:, kept]`, for ascending columns. With SciPy's, log + L1 is 1.3 times as slow."""
        starts = np.empty(self.shape[0] + 1, np.int64)
        indices, values = np.empty(self.entries, np.int32), np.empty(self.entries)
        loops.select_columns(self.in_kernel, kept.astype(np.int32), starts, indices, values)
        parts = values[: starts[-1]], indices[: starts[-1]], starts.astype(self.values.indptr.dtype)
        return HostSparse(scipy.sparse.csr_array(parts, shape=(self.shape[0], len(kept))))

    @cached_property
    def transposed(self) -> scipy.sparse.csr_array:
        return self.values.T.tocsr()

    def columns(self, chosen: np.ndarray) -> HostMatrix:
        return HostSparse(self.transposed[chosen])


def dense(array: Any) -> np.ndarray:
    return array.toarray() if scipy.sparse.issparse(array) else array


def sparse(block: np.ndarray) -> scipy.sparse.csr_array:
    """As `csr_array(block)`, in a fifth of the time."""
    places = np.flatnonzero(block != 0)
    rows, columns = np.divmod(places, block.shape[1])
    starts = np.bincount(rows + 1, minlength=len(block) + 1).cumsum(dtype=np.int32)
    parts = block[rows, columns], columns.astype(np.int32), starts
    return scipy.sparse.csr_array(parts, shape=block.shape)


def nonzeros_by_row(block: np.ndarray) -> np.ndarray:
    """As `count_nonzero(block, axis=1)`, which is slow on short rows."""
    return (block != 0) @ np.ones(block.shape[1], np.float32)


def dense_rows(array: Any, rows: slice) -> np.ndarray:
    """`array[rows]`, of a dense array or a CSR array with no duplicate entries."""
    if not scipy.sparse.issparse(array):
        return array[rows]
    # SciPy's own slicing takes longer than a small problem's whole certificate.
    starts = array.indptr[rows.start : rows.stop + 1]
    block, entries = np.zeros((len(starts) - 1, array.shape[1])), slice(starts[0], starts[-1])
    block[np.arange(len(block)).repeat(np.diff(starts)), array.indices[entries]] = array.data[
        entries
    ]
    return block


def _in_kernel(matrix: scipy.sparse.csr_array) -> Any:
    pointers, indices = map(np.ascontiguousarray, (matrix.indptr, matrix.indices))
    return loops.Sparse(pointers, indices, matrix.data, matrix.shape[1])
