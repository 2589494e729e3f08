"""Feature matrices for JAX, dense and sparse, behind one interface.

Dual ascent visits them a batch of rows at a time. When the examples are spread over devices,
`axis` names the mesh axis: each device holds its own rows, and every sum over examples runs over
all of them.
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

BATCH_ROWS = 32  # more would suit a GPU, but rows that step together must take shorter steps
PRODUCT_ENTRIES = 2**16  # at a time, each of which is gathered for every class


def take_rows(array: Array, rows: Array) -> Array:
    """`array[rows]`, with zeros for the rows past the end that pad a batch."""
    return array.at[rows].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def add_rows(array: Array, rows: Array, change: Array) -> Array:
    return array.at[rows].add(change, mode="drop", wrap_negative_indices=False)


def batch_size(shape: tuple[int, int]) -> int:
    return min(BATCH_ROWS, shape[0], -(-max(shape) // BATCH_ROWS))


class Matrix:
    values: Array
    axis: str | None

    @property
    def shape(self) -> tuple[int, int]:
        raise NotImplementedError

    @property
    def entries(self) -> int:
        return self.values.size

    @property
    def num_batches(self) -> int:
        return -(-self.shape[0] // batch_size(self.shape))

    def batch_rows(self, batch: Any) -> Array:
        """The examples of a batch. Some may lie past the end."""
        raise NotImplementedError

    def batch_times(self, batch: Any, weights: Weights) -> Scores:
        """`X[rows] @ weights`."""
        raise NotImplementedError

    def batch_add(self, batch: Any, sums: Weights, change: Scores) -> Weights:
        """`sums + X[rows].T @ change`, for this batch on every device."""
        raise NotImplementedError

    def overlap(self, example_weights: Scores) -> Scores:
        """Gershgorin's bound for each row: at least `sum_l weight_l |x_i . x_l|` over its batch.

        With this as its curvature, every example of a batch can step at once.
        """
        raise NotImplementedError

    def times(self, weights: Weights) -> Scores:
        raise NotImplementedError

    def transposed_times(self, residual: Scores, example_weights: PerExample) -> Weights:
        """`X.T @ (example_weights[:, None] * residual)`."""
        raise NotImplementedError

    def scale_columns(self, scale: PerFeature) -> Self:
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

    def everywhere(self, local: Array) -> Array:
        """Joins every device's part of an array along its first axis."""
        return lax.all_gather(local, self.axis, tiled=True) if self.axis else local


@pytree
class Dense(Matrix):
    values: Array
    axis: str | None = static(default=None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def batch_rows(self, batch: Any) -> Array:
        # Dealing the rows out like cards mixes data that came sorted by class.
        return batch + self.num_batches * jnp.arange(batch_size(self.shape))

    def _batch(self, batch: Any) -> Array:
        return take_rows(self.values, self.batch_rows(batch))

    def batch_times(self, batch: Any, weights: Weights) -> Scores:
        return self._batch(batch) @ weights

    def batch_add(self, batch: Any, sums: Weights, change: Scores) -> Weights:
        return sums + self.total(self._batch(batch).T @ change)

    def overlap(self, example_weights: Scores) -> Scores:
        def bound(batch: Array, result: Scores) -> Scores:
            rows, block = self.batch_rows(batch), self._batch(batch)
            weights = self.everywhere(take_rows(example_weights, rows))
            return add_rows(result, rows, jnp.abs(block @ self.everywhere(block).T) @ weights)

        return lax.fori_loop(0, self.num_batches, bound, jnp.zeros((self.shape[0], 1)))

    def times(self, weights: Weights) -> Scores:
        return self.values @ weights

    def transposed_times(self, residual: Scores, example_weights: PerExample) -> Weights:
        return self.total(self.values.T @ (example_weights[:, None] * residual))

    def scale_columns(self, scale: PerFeature) -> Self:
        return self.map(lambda values: values * scale.T)

    def to_dense(self) -> Array:
        return self.values

    def coordinates(self) -> tuple[Array, Array, Array]:
        rows, columns = jnp.indices(self.shape)
        return rows.ravel(), columns.ravel(), self.values.ravel()

    def column_maxima(self) -> PerFeature:
        return self.largest(jnp.abs(self.values).max(axis=0))[:, None]


@pytree
class Sparse(Matrix):
    """The entries in order of row, as in CSR. A batch is a run of rows."""

    rows: Array
    columns: Array
    values: Array
    pointers: Array  # where each row starts, and the last ends
    size: tuple[int, int] = static()
    window: int = static()  # the most entries in a batch
    axis: str | None = static(default=None)

    @classmethod
    def of(cls, X: scipy.sparse.csr_array, room: int = 1) -> Self:
        """Zeros fill it up to `room` entries."""
        rows = np.arange(X.shape[0], dtype=np.int32).repeat(np.diff(X.indptr))
        parts = rows, X.indices[: X.nnz].astype(np.int32), X.data[: X.nnz]
        rows, columns, values = (np.pad(part, (0, max(room - X.nnz, 0))) for part in parts)
        window = np.diff(X.indptr[:: batch_size(X.shape)], append=X.nnz).max(initial=1)
        return cls(rows, columns, values, X.indptr.astype(np.int64), X.shape, int(window))

    @property
    def shape(self) -> tuple[int, int]:
        return self.size

    def batch_rows(self, batch: Any) -> Array:
        return batch * batch_size(self.shape) + jnp.arange(batch_size(self.shape))

    def _span(self, first: Any, end: Any, length: int) -> tuple[Array, Array, Array]:
        """The entries from `first` to `end`, in arrays of a fixed length."""
        start = jnp.minimum(first, self.entries - length)
        rows, columns, values = (
            lax.dynamic_slice_in_dim(part, start, length) for part in self.coordinates()
        )
        places = start + jnp.arange(length)
        return rows, columns, jnp.where((places >= first) & (places < end), values, 0)[:, None]

    def _batch(self, batch: Any) -> tuple[Array, Array, Array]:
        size = batch_size(self.shape)
        first, end = self.pointers[batch * size], self.pointers.at[(batch + 1) * size]
        rows, columns, values = self._span(first, end.get(mode="clip"), self.window)
        return rows % size, columns, values

    def batch_times(self, batch: Any, weights: Weights) -> Scores:
        slots, columns, values = self._batch(batch)
        scores = jnp.zeros((batch_size(self.shape), weights.shape[1]))
        return add_rows(scores, slots, values * weights[columns])

    def batch_add(self, batch: Any, sums: Weights, change: Scores) -> Weights:
        slots, columns, values = self._batch(batch)
        if self.axis:
            slots, columns, values, change = self._exchanged(slots, columns, values, change)
        return add_rows(sums, columns, values * change[slots])

    def _exchanged(self, slots: Array, columns: Array, values: Array, change: Scores) -> tuple:
        """Every device's batch, in one message. Their products would be far larger."""
        slots = slots + lax.axis_index(self.axis) * len(change)
        message = jnp.concatenate([slots, columns, values.ravel(), change.ravel()])
        parts = jnp.split(self.everywhere(message[None]), self.window * np.arange(1, 4), axis=1)
        slots, columns = (part.ravel().astype(np.int32) for part in parts[:2])
        return slots, columns, parts[2].reshape(-1, 1), parts[3].reshape(-1, change.shape[1])

    def overlap(self, example_weights: Scores) -> Scores:
        sizes = self.map(jnp.abs)

        def bound(batch: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            (sums, result), rows = carry, self.batch_rows(batch)
            sums = sums.at[self.everywhere(self._batch(batch)[1])].set(0)
            sums = sizes.batch_add(batch, sums, take_rows(example_weights, rows))
            return sums, add_rows(result, rows, sizes.batch_times(batch, sums))

        start = jnp.zeros((self.shape[1], 1)), jnp.zeros((self.shape[0], 1))
        return lax.fori_loop(0, self.num_batches, bound, start)[1]

    def _product(self, operand: Array, transposed: bool) -> Array:
        length, operand = min(PRODUCT_ENTRIES, self.entries), jnp.asarray(operand)

        def add(part: Array, sums: Array) -> Array:
            rows, columns, values = self._span(part * length, self.entries, length)
            source, target = (rows, columns) if transposed else (columns, rows)
            return add_rows(sums, target, values * operand[source])

        sums = jnp.zeros((self.shape[transposed], operand.shape[1]))
        return lax.fori_loop(0, -(-self.entries // length), add, sums)

    def times(self, weights: Weights) -> Scores:
        return self._product(weights, transposed=False)

    def transposed_times(self, residual: Scores, example_weights: PerExample) -> Weights:
        return self.total(self._product(example_weights[:, None] * residual, transposed=True))

    def scale_columns(self, scale: PerFeature) -> Self:
        return self.map(lambda values: values * scale[self.columns, 0])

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
