"""Feature matrices for JAX, dense and sparse, behind one interface.

When the examples are spread over devices, `axis` names the mesh axis: each device holds its own
rows, and every sum over examples runs over all of them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import lax

from hingejax._base.arrays import pytree, static
from hingejax._base.shapes import Array, PerExample, PerFeature, Scores, Weights
from hingejax._problem.sparse_product import Entries, add_product

PRODUCT_ENTRIES = 2**16  # at a time, each of which is gathered for every class


class Matrix:
    values: Array
    axis: str | None

    @property
    def shape(self) -> tuple[int, int]:
        raise NotImplementedError

    @property
    def entries(self) -> int:
        return self.values.size

    def times(self, weights: Weights) -> Scores:
        raise NotImplementedError

    def transposed_times(self, residual: Scores, example_weights: PerExample) -> Weights:
        """`X.T @ (example_weights[:, None] * residual)`."""
        raise NotImplementedError

    def to_dense(self) -> Array:
        raise NotImplementedError

    def coordinates(self) -> tuple[Array, Array, Array]:
        """Rows, columns and values, flat, and perhaps with zeros among them."""
        raise NotImplementedError

    def column_maxima(self) -> PerFeature:
        """The largest absolute value in each column."""
        raise NotImplementedError

    def column_moments(self, example_weights: PerExample) -> tuple[PerFeature, PerFeature]:
        """Each column's weighted sum of squares, and its weighted count of nonzero entries."""
        ones = jnp.ones((self.shape[0], 1))
        squares, counts = self.map(jnp.square), self.map(lambda values: jnp.sign(values) ** 2)
        return (
            squares.transposed_times(ones, example_weights),
            counts.transposed_times(ones, example_weights),
        )

    def map(self, function: Callable[[Array], Array]) -> Self:
        """Applies a function, which must keep zero at zero, to every entry."""
        return replace(self, values=function(self.values))  # type: ignore[type-var]

    def total(self, local: Any) -> Any:
        """Completes a sum over examples across the devices."""
        return lax.psum(local, self.axis) if self.axis else local

    def largest(self, local: Any) -> Any:
        """Completes a maximum over examples across the devices."""
        return lax.pmax(local, self.axis) if self.axis else local


@pytree
class Dense(Matrix):
    values: Array
    axis: str | None = static(default=None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def times(self, weights: Weights) -> Scores:
        return self.values @ weights

    def transposed_times(self, residual: Scores, example_weights: PerExample) -> Weights:
        return self.total(self.values.T @ (example_weights[:, None] * residual))

    def to_dense(self) -> Array:
        return self.values

    def coordinates(self) -> tuple[Array, Array, Array]:
        rows, columns = jnp.indices(self.shape)
        return rows.ravel(), columns.ravel(), self.values.ravel()

    def column_maxima(self) -> PerFeature:
        return self.largest(jnp.abs(self.values).max(axis=0))[:, None]


@pytree
class Sparse(Matrix):
    """The entries in order of row, as in CSR."""

    rows: Array
    columns: Array
    values: Array
    pointers: Array  # where each row starts, and the last ends
    size: tuple[int, int] = static()
    axis: str | None = static(default=None)

    @classmethod
    def of(cls, X: scipy.sparse.csr_array, room: int = 1) -> Self:
        """Zeros fill it up to `room` entries."""
        rows = np.arange(X.shape[0], dtype=np.int32).repeat(np.diff(X.indptr))
        parts = rows, X.indices[: X.nnz].astype(np.int32), X.data[: X.nnz]
        rows, columns, values = (np.pad(part, (0, max(room - X.nnz, 0))) for part in parts)
        return cls(rows, columns, values, X.indptr.astype(np.int64), X.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size

    def _product(self, operand: Array, transposed: bool) -> Array:
        sources, targets = (self.rows, self.columns) if transposed else (self.columns, self.rows)
        entries = Entries(self.values[:, None], sources[:, None], targets[:, None], PRODUCT_ENTRIES)
        return add_product(jnp.zeros((self.shape[transposed], operand.shape[1])), entries, operand)

    def times(self, weights: Weights) -> Scores:
        return self._product(weights, transposed=False)

    def transposed_times(self, residual: Scores, example_weights: PerExample) -> Weights:
        return self.total(self._product(example_weights[:, None] * residual, transposed=True))

    def to_dense(self) -> Array:
        return jnp.zeros(self.shape).at[self.rows, self.columns].add(self.values)

    def coordinates(self) -> tuple[Array, Array, Array]:
        return self.rows, self.columns, self.values

    def column_maxima(self) -> PerFeature:
        maxima = jnp.zeros(self.shape[1]).at[self.columns].max(jnp.abs(self.values))
        return self.largest(maxima)[:, None]


def on_host(matrix: Any) -> Any:
    """The NumPy or SciPy array behind a matrix whose parts are not traced."""
    if isinstance(matrix, Dense):
        return np.asarray(matrix.values)
    pointers, columns, values = map(np.asarray, (matrix.pointers, matrix.columns, matrix.values))
    pointers = pointers.astype(np.int32) if pointers[-1] < 2**31 else pointers
    parts = values[: pointers[-1]], columns[: pointers[-1]], pointers
    return scipy.sparse.csr_array(parts, shape=matrix.shape)
