"""Dense features with an intercept's column, or less their means, without a copy of them.

With copies, a lasso on 30 million entries takes three times as long, in three times the memory.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hingejax._base.shapes import PerExample, PerFeature, Scores, Weights
from hingejax._problem import threads
from hingejax._problem.host_matrices import HostDense, dense

PART_ENTRIES = 2**19  # that a thread copies at a time: two huge pages


class Shifted(HostDense):
    """`[stored 0] - shift`. The shift of a column that is not stored is all there is to it."""

    def __init__(self, stored: HostDense, shift: np.ndarray) -> None:
        self.stored, self.shift, self.width = stored, shift, stored.shape[1]
        self.shape = stored.shape[0], len(shift)
        self.entries = stored.shape[0] * len(shift)

    @staticmethod
    def with_ones(X: np.ndarray) -> "Shifted":
        return Shifted(HostDense(np.ascontiguousarray(X)), np.append(np.zeros(X.shape[1]), -1))

    @staticmethod
    def less(matrix: HostDense, means: np.ndarray) -> "Shifted":
        if isinstance(matrix, Shifted):
            return Shifted(matrix.stored, matrix.shift + means)
        return Shifted(matrix, means)

    @threads.cached
    def values(self) -> np.ndarray:
        """A copy after all, which sweeps need. Products never use it, so they round as before."""
        values = np.empty(self.shape)
        spans = threads.spans(len(values), PART_ENTRIES / self.shape[1])
        threads.do(lambda rows: self._fill(values[rows], self.stored.values[rows]), spans)
        return values

    def block(self, rows: Any, columns: np.ndarray | None = None) -> np.ndarray:
        if columns is None:
            stored = self.stored.values[rows]
            return self._fill(np.empty((len(stored), self.shape[1])), stored)
        block = self.stored.block(rows, np.minimum(columns, self.width - 1))
        block[:, columns >= self.width] = 0
        block -= self.shift[columns]
        return block

    def _fill(self, block: np.ndarray, stored: np.ndarray) -> np.ndarray:
        np.subtract(stored, self.shift[: self.width], out=block[:, : self.width])
        block[:, self.width :] = -self.shift[self.width :]
        return block

    def scorer(self, weights: Weights) -> Callable[[slice], Scores]:
        weights = dense(weights)
        scores_of, shift = self.stored.scorer(weights[: self.width]), self.shift @ weights
        return lambda rows: np.subtract(scores := scores_of(rows), shift, out=scores)

    def transposed_times(self, residual: Scores, example_weights: PerExample) -> Weights:
        product = np.outer(-self.shift, example_weights @ residual)
        product[: self.width] += self.stored.transposed_times(residual, example_weights)
        return product

    def column_moments(self, example_weights: PerExample) -> tuple[PerFeature, PerFeature]:
        total, shift, own = example_weights.sum(), self.shift[:, None], slice(self.width)
        squares, counts = total * shift**2, total * (shift != 0)
        stored_squares, stored_counts = self.stored.column_moments(example_weights)
        squares[own] += stored_squares
        if shift[own].any():
            ones = np.ones((self.shape[0], 1))
            squares[own] -= 2 * shift[own] * self.stored.transposed_times(ones, example_weights)
        counts[own] = np.maximum(counts[own], stored_counts)
        return np.maximum(squares, 0), counts
