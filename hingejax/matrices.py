"""Feature matrices, dense and sparse, behind one interface.

Both come cut into batches of rows, which is how dual ascent visits them. When the examples are
spread over devices, `axis` names the mesh axis: each device holds its own rows, and every sum
over examples runs over all of them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from hingejax._pytree import pytree, static

ByFeature = Float[Array, "features classes"]
ByExample = Float[Array, "examples classes"]

# Bounds checks would triple the cost of the gathers and scatters that all our time goes to.
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def take_rows(array: Array, rows: Array) -> Array:
    """`array[rows]`, with zeros for the rows past the end that pad a batch."""
    return array.at[rows].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def add_rows(array: Array, rows: Array, change: Array) -> Array:
    return array.at[rows].add(change, mode="drop", wrap_negative_indices=False)


class Matrix:
    values: Array
    axis: str | None

    @property
    def shape(self) -> tuple[int, int]:
        raise NotImplementedError

    @property
    def batch_rows(self) -> Int[Array, "batches rows"]:
        """The examples of each batch."""
        raise NotImplementedError

    @property
    def num_batches(self) -> Any:
        return len(self.batch_rows)

    @property
    def used_columns(self) -> Any:
        return self.shape[1]

    def batch_times(self, batch: Any, weights: ByFeature) -> Float[Array, "rows classes"]:
        """`X[rows] @ weights`."""
        raise NotImplementedError

    def batch_add(self, batch: Any, sums: ByFeature, change: Array) -> ByFeature:
        """`sums + X[rows].T @ change`, for this batch on every device."""
        raise NotImplementedError

    def times(self, weights: ByFeature) -> ByExample:
        raise NotImplementedError

    def transposed_times(self, residual: ByExample, example_weights: Array) -> ByFeature:
        """`X.T @ (example_weights[:, None] * residual)`."""
        raise NotImplementedError

    def scale_columns(self, scale: Float[Array, "features 1"]) -> Self:
        raise NotImplementedError

    def take_columns(self, chosen: Int[Array, " chosen"]) -> Float[Array, "examples chosen"]:
        """A few columns as a dense block; zeros for those past the end."""
        raise NotImplementedError

    def entries(self) -> tuple[Array, Array, Array]:
        """Rows, columns and values, flat, and perhaps with zeros among them."""
        raise NotImplementedError

    def cost(self, classes: int) -> Any:
        """Roughly the nanoseconds that a sweep takes on one core."""
        raise NotImplementedError

    def column_maxima(self) -> Float[Array, "features 1"]:
        """The largest absolute value in each column."""
        raise NotImplementedError

    def overlap(self, example_weights: Float[Array, "examples 1"]) -> Float[Array, "examples 1"]:
        """Gershgorin's bound for each row: at least `sum_l weight_l |x_i . x_l|` over its batch.

        With this as its curvature, every example of a batch can step at once.
        """
        raise NotImplementedError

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

    def column_moments(self, example_weights: Float[Array, " examples"]) -> tuple[Array, Array]:
        """Each column's weighted sum of squares, and its weighted count of nonzero entries."""
        raise NotImplementedError

    def _by_batch(self, function: Callable[[Array], Array], columns: int) -> ByExample:
        def fill(batch: Array, result: Array) -> Array:
            return add_rows(result, self.batch_rows[batch], function(batch))

        return lax.fori_loop(0, self.num_batches, fill, jnp.zeros((self.shape[0], columns)))


@pytree
class Dense(Matrix):
    values: Float[Array, "examples features"]
    axis: str | None = static(default=None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def batch_rows(self) -> Int[Array, "batches rows"]:
        # Dealing the rows out like cards mixes data that came sorted by class.
        size = min(32, self.shape[0], -(-max(self.shape) // 32))
        batches = -(-self.shape[0] // size)
        return jnp.arange(size * batches).reshape(size, batches).T

    def _batch(self, batch: Any) -> Float[Array, "rows features"]:
        return take_rows(self.values, self.batch_rows[batch])

    def batch_times(self, batch: Any, weights: ByFeature) -> Float[Array, "rows classes"]:
        return self._batch(batch) @ weights

    def batch_add(self, batch: Any, sums: ByFeature, change: Array) -> ByFeature:
        return sums + self.total(self._batch(batch).T @ change)

    def times(self, weights: ByFeature) -> ByExample:
        return self.values @ weights

    def transposed_times(self, residual: ByExample, example_weights: Array) -> ByFeature:
        return self.total(self.values.T @ (example_weights[:, None] * residual))

    def scale_columns(self, scale: Float[Array, "features 1"]) -> Self:
        return self.map(lambda values: values * scale.T)

    def take_columns(self, chosen: Int[Array, " chosen"]) -> Float[Array, "examples chosen"]:
        return jnp.take(self.values, chosen, axis=1, mode="fill", fill_value=0)

    def column_moments(self, example_weights: Float[Array, " examples"]) -> tuple[Array, Array]:
        moments = example_weights @ self.values**2, example_weights @ (self.values != 0)
        return self.total((moments[0][:, None], moments[1][:, None]))

    def entries(self) -> tuple[Array, Array, Array]:
        rows, columns = jnp.indices(self.shape)
        return rows.ravel(), columns.ravel(), self.values.ravel()

    def cost(self, classes: int) -> Any:
        return 5e5 + self.values.size * (2 + classes / 2) + 30 * sum(self.shape) * classes

    def column_maxima(self) -> Float[Array, "features 1"]:
        return self.largest(jnp.abs(self.values).max(axis=0))[:, None]

    def overlap(self, example_weights: Float[Array, "examples 1"]) -> Float[Array, "examples 1"]:
        def bound(batch: Array) -> Array:
            rows, weights = self._batch(batch), take_rows(example_weights, self.batch_rows[batch])
            return jnp.abs(rows @ self.everywhere(rows).T) @ self.everywhere(weights)

        return self._by_batch(bound, 1)


@pytree
class Sparse(Matrix):
    """Rows cut into chunks of a few entries, and chunks packed into batches of one shape.

    Fixed shapes are what XLA needs, and short chunks keep the padding small however much the
    rows differ in length. `packing.pack` builds one.
    """

    columns: Int[Array, "batches chunks width"]
    values: Float[Array, "batches chunks width"]
    slots: Int[Array, "batches chunks"]  # each chunk's row, counted within its batch
    rows: Int[Array, "batches rows"]
    filled: Int[Array, ""]  # batches past these are empty, so that one shape fits many sizes
    used: Int[Array, ""]  # and so are columns past these
    size: tuple[int, int] = static()
    axis: str | None = static(default=None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size

    @property
    def batch_rows(self) -> Int[Array, "batches rows"]:
        return self.rows

    @property
    def num_batches(self) -> Any:
        return self.filled

    @property
    def used_columns(self) -> Any:
        return self.used

    def batch_times(self, batch: Any, weights: ByFeature) -> Float[Array, "rows classes"]:
        columns, values = self.columns[batch], self.values[batch]
        # Spelled out, this sum is one vectorized loop; as a reduction it is three times slower.
        chunks = sum(
            weights.at[columns[:, entry]].get(**UNCHECKED) * values[:, entry, None]
            for entry in range(columns.shape[1])
        )
        scores = jnp.zeros((self.rows.shape[1], weights.shape[1]), weights.dtype)
        return scores.at[self.slots[batch]].add(chunks, **UNCHECKED)

    def batch_add(self, batch: Any, sums: ByFeature, change: Array) -> ByFeature:
        slots = self.slots[batch]
        if self.axis:
            slots = self.everywhere(slots + lax.axis_index(self.axis) * len(change))
        chunks = self.everywhere(change).at[slots].get(**UNCHECKED)
        columns, values = self.everywhere(self.columns[batch]), self.everywhere(self.values[batch])
        return sums.at[columns].add(values[:, :, None] * chunks[:, None, :], **UNCHECKED)

    def times(self, weights: ByFeature) -> ByExample:
        return self._by_batch(lambda batch: self.batch_times(batch, weights), weights.shape[1])

    def transposed_times(self, residual: ByExample, example_weights: Array) -> ByFeature:
        local = replace(self, axis=None)

        def add(batch: Array, sums: Array) -> Array:
            rows = self.rows[batch]
            change = take_rows(example_weights, rows)[:, None] * take_rows(residual, rows)
            return local.batch_add(batch, sums, change)

        sums = jnp.zeros((self.shape[1], residual.shape[1]))
        return self.total(lax.fori_loop(0, self.filled, add, sums))

    def scale_columns(self, scale: Float[Array, "features 1"]) -> Self:
        return self.map(lambda values: values * scale[:, 0].at[self.columns].get(**UNCHECKED))

    def take_columns(self, chosen: Int[Array, " chosen"]) -> Float[Array, "examples chosen"]:
        # Entries of the other columns get a place past the end, and are dropped.
        places = jnp.full(self.shape[1], len(chosen))
        places = places.at[chosen].set(jnp.arange(len(chosen)), mode="drop")
        block = jnp.zeros((self.shape[0], len(chosen)))
        block = block.at[self._entry_rows, places[self.columns]].add(self.values, mode="drop")
        return take_rows(block.T, take_rows(places + 1, chosen) - 1).T

    def column_maxima(self) -> Float[Array, "features 1"]:
        maxima = jnp.zeros(self.shape[1]).at[self.columns].max(jnp.abs(self.values), **UNCHECKED)
        return self.largest(maxima)[:, None]

    def column_moments(self, example_weights: Float[Array, " examples"]) -> tuple[Array, Array]:
        def add(batch: Array, sums: Array) -> Array:
            values, rows = self.values[batch], self.rows[batch][self.slots[batch]]
            terms = jnp.stack([values**2, values != 0], axis=2)
            terms *= take_rows(example_weights, rows)[:, None, None]
            return sums.at[self.columns[batch]].add(terms, **UNCHECKED)

        sums = self.total(lax.fori_loop(0, self.filled, add, jnp.zeros((self.shape[1], 2))))
        return sums[:, :1], sums[:, 1:]

    def entries(self) -> tuple[Array, Array, Array]:
        rows = jnp.broadcast_to(self._entry_rows, self.columns.shape)
        return rows.ravel(), self.columns.ravel(), self.values.ravel()

    def cost(self, classes: int) -> Any:
        _, chunks, width = self.columns.shape
        batch = 5e3 + chunks * width * (4 + 2 * classes) + 30 * self.rows.shape[1] * classes
        return batch * (1 + self.filled) + 10.0 * self.used * classes

    @property
    def _entry_rows(self) -> Int[Array, "batches chunks 1"]:
        return jnp.take_along_axis(self.rows, self.slots, axis=1)[:, :, None]

    def overlap(self, example_weights: Float[Array, "examples 1"]) -> Float[Array, "examples 1"]:
        def bound(batch: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            sums, result = carry
            alone = jax.tree.map(lambda part: part[batch, None] if part.ndim else part, self)
            sizes, rows = alone.map(jnp.abs), self.rows[batch]
            sums = sums.at[self.everywhere(self.columns[batch - 1])].set(0, **UNCHECKED)
            sums = sizes.batch_add(0, sums, take_rows(example_weights, rows))
            return sums, add_rows(result, rows, sizes.batch_times(0, sums))

        start = jnp.zeros((self.shape[1], 1)), jnp.zeros((self.shape[0], 1))
        return lax.fori_loop(0, self.filled, bound, start)[1]
