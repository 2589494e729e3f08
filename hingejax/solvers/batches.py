"""The examples that dual ascent visits in a round, in batches that step at once.

Shapes are fixed under `jit`, so a working set fills the front of its arrays, and loops stop where
it ends. Each device has batches of its own examples.
"""

import math
from collections.abc import Callable
from typing import Any, Self, TypeVar

import jax.numpy as jnp
from jax import lax

from hingejax._base.arrays import pytree, static
from hingejax._base.shapes import Array, Scores, Weights
from hingejax._problem.indexing import parts, rows_at, sliced, take_rows, with_slice
from hingejax._problem.platforms import ByPlatform
from hingejax._problem.sparse_product import Entries, add_product

BATCH_ROWS = 32  # of dense data. Rows that step together must take shorter steps.
# In a sweep. An accelerator waits for each batch, however small. On eight data sets this many cut
# the batches of a fit 3 to 40 times, for 1 to 11 times the sweeps.
MOST_BATCHES = ByPlatform(cpu=math.inf, accelerator=32)
# In a batch, whose overlap is a matrix of rows by rows. On a GPU, 64 fits of hinge + L2 to 50,000
# rows took about twice as long with four times as many, and with a quarter.
MOST_DENSE_ROWS = 400
WIDTH = 8  # entries in a line, which share the cost of a loop's turn
LINES_PER_ROW = 4  # of a batch, that a long turn of `add_product` takes
# Elsewhere: on a CPU, few enough to stay in the cache.
LINES_AT_ONCE = ByPlatform(cpu=2**11, accelerator=2**17)
WEIGHTS_AT_ONCE = ByPlatform(cpu=2**13, accelerator=2**31)
# There is room for so many pairs an example, or so many lines if that is more, since few examples
# have more rivals each. Examples that find no room sit the round out.
MOST_PAIRS, LEAST_ROOM = 4, 2**17

T = TypeVar("T")


@pytree
class Batches:
    """Of dense rows. Products take all the classes, but only those in play add to the overlap."""

    rows: Array  # batches by examples. Those past the end are padding.
    count: Any  # of the batches that hold any
    values: Array

    @classmethod
    def of(cls, features: Any, in_play: Scores, seed: Any) -> Self:
        size = min(_batch_size(features, BATCH_ROWS), MOST_DENSE_ROWS)
        return cls(*_shuffled(in_play, size, seed), features.values)

    def times(self, batch: Any, weights: Weights) -> Scores:
        """`X[rows] @ weights`."""
        return take_rows(self.values, self.rows[batch]) @ weights

    def add(self, batch: Any, sums: Weights, change: Scores, slopes: Weights) -> Weights:
        """`sums + slopes * (X[rows].T @ change)`."""
        return sums + slopes * (take_rows(self.values, self.rows[batch]).T @ change)

    def overlap(self, counts: Array, slopes: Weights) -> Array:
        """Gershgorin's bound on each score's curvature, with which a whole batch can step at once.

        It is `sum_l counts_l |x_i . (slopes x_l)|`, over the examples `l` of its batch. Both
        `counts` and the result are by batch.
        """

        def of_batch(batch: Array, result: Array) -> Array:
            block = take_rows(self.values, self.rows[batch])
            found = abs(block @ (slopes * block.T)) @ counts[batch]
            return with_slice(result, found[None], batch)

        return lax.fori_loop(0, self.count, of_batch, jnp.zeros_like(counts))

    def by_batch(self, values: Array) -> Array:
        """The rows of each batch, side by side: a slice is quicker to read than a gather."""
        return take_rows(values, self.rows)

    def narrow(self, values: Weights) -> Weights:
        """An array by weight or by feature, as these batches take it."""
        return values

    def widen(self, values: Weights) -> Weights:
        return values

    def by_parts(self, update: Callable[[T, Any], T], arrays: T, constants: Any) -> T:
        """`update(arrays, constants)`, on narrowed arrays, for the weights that can move."""
        return update(arrays, constants)


@pytree
class SparseBatches(Batches):
    """Sparse rows, cut into lines of equal width. A line adds to the scores of its slot."""

    places: Array  # of each value's weights
    slots: Array  # within the batch
    starts: Array  # of each batch's lines
    split: int = static()  # the slots of an example: one for all its classes, or one for each

    @classmethod
    def of(cls, features: Any, in_play: Scores, seed: Any) -> Self:
        examples, split = in_play.shape
        # Sparse rows overlap in their frequent features, whose slopes fall as this root does.
        size = _batch_size(features, max(BATCH_ROWS, math.isqrt(examples) // 2))
        rows, count = _shuffled(in_play, size, seed)
        room, lengths = _room(features, split), jnp.diff(features.pointers).astype(jnp.int32)
        # Of each slot.
        lines = take_rows(in_play, rows) * take_rows(-(-lengths[:, None] // WIDTH), rows)
        is_held = (jnp.cumsum(lines.sum(axis=2).ravel()) <= room).reshape(rows.shape)
        rows, lines = jnp.where(is_held, rows, examples), is_held[..., None] * lines
        values, places, slots = _filled(features, rows, lines, room)
        starts = jnp.pad(jnp.cumsum(lines.sum(axis=(1, 2))), (1, 0))
        count = jnp.minimum(count, parts(is_held.sum(), size))
        return cls(rows, count, values, places, slots, starts, split)

    def _entries(self, batch: Any, transposed: bool = False, **options: Any) -> Entries:
        """Of `X[rows]`, or of its transpose."""
        ends = (self.slots, self.places) if transposed else (self.places, self.slots)
        span = rows_at(self.starts, batch), rows_at(self.starts, batch + 1)
        return Entries(self.values, *ends, LINES_PER_ROW * self.rows.shape[1], span, **options)

    def times(self, batch: Any, weights: Weights) -> Scores:
        size = self.rows.shape[1]
        scores = jnp.zeros((size * self.split, weights.shape[1]))
        return add_product(scores, self._entries(batch), weights).reshape(size, -1)

    def add(self, batch: Any, sums: Weights, change: Scores, slopes: Weights) -> Weights:
        entries = self._entries(batch, transposed=True, scales=slopes)
        return add_product(sums, entries, change.reshape(-1, sums.shape[1]))

    def overlap(self, counts: Array, slopes: Weights) -> Array:
        """With the entries' sizes in place of the entries, which bounds it from above."""

        def of_batch(batch: Array, carry: tuple[Weights, Array]) -> tuple[Weights, Array]:
            (sums, result), own = carry, counts[batch].reshape(-1, 1)
            transpose = self._entries(batch, transposed=True, function=jnp.abs, scales=slopes)
            sums = add_product(sums, transpose, own)
            found = add_product(0 * own, self._entries(batch, function=jnp.abs), sums)
            # Taking the batch out again clears the sums. Unless that waits for `found`, XLA copies.
            sums = add_product(sums, transpose, 0 * found - own)
            return sums, with_slice(result, abs(found).reshape(1, *counts.shape[1:]), batch)

        start = jnp.zeros_like(slopes), jnp.zeros_like(counts)
        return lax.fori_loop(0, self.count, of_batch, start)[1]

    def moments(self, counts: Array, features: int) -> tuple[Weights, Weights]:
        """The weighted sum of squares, and count, of the entries that meet each weight."""

        def total(function: Callable[[Array], Array]) -> Weights:
            def add(batch: Array, sums: Weights) -> Weights:
                entries = self._entries(batch, transposed=True, function=function)
                return add_product(sums, entries, counts[batch].reshape(-1, 1))

            sums = lax.fori_loop(0, self.count, add, jnp.zeros((features * self.split, 1)))
            return sums.reshape(features, -1)

        return total(jnp.square), total(lambda values: jnp.sign(values) ** 2)


@pytree
class Restricted(SparseBatches):
    """With a slot for each class, and the weights in a column whose front holds those in play."""

    order: Array  # of the weights in that column
    ranks: Array  # the inverse
    live: Any  # how many are in play

    @classmethod
    def to(cls, batches: SparseBatches, is_live: Weights) -> Self:
        is_live, every = is_live.ravel(), jnp.arange(is_live.size, dtype=jnp.int32)
        before = jnp.cumsum(is_live, dtype=jnp.int32)
        ranks = jnp.where(is_live, before - 1, before[-1] + every - before)
        order = every.at[ranks].set(every, unique_indices=True, mode="promise_in_bounds")
        step = min(LINES_AT_ONCE.here, len(batches.places))

        def renumber(part: Array, places: Array) -> Array:
            before = sliced(batches.places, part * step, step)
            return with_slice(places, rows_at(ranks, before), part * step)

        places = lax.fori_loop(0, parts(batches.starts[-1], step), renumber, batches.places)
        fields = vars(batches) | {"places": places}
        return cls(**fields, order=order, ranks=ranks, live=before[-1])

    def narrow(self, values: Weights) -> Weights:
        if not jnp.ndim(values):
            return values
        places = self.order // self.split if values.shape[1] == 1 else self.order
        column = rows_at(values.ravel(), places)
        return jnp.pad(column, (0, -len(places) % self._part), "edge")[:, None]

    def widen(self, values: Weights) -> Weights:
        return rows_at(values, self.ranks).reshape(-1, self.split)

    def by_parts(self, update: Callable[[T, Any], T], arrays: T, constants: Any) -> T:
        step = self._part

        def part(index: Array, carry: tuple[T, T]) -> tuple[T, T]:
            # Writing the last part before reading this one lets XLA work in place.
            arrays = with_slice(*carry, jnp.maximum(index - 1, 0) * step)
            return arrays, update(*sliced((arrays, constants), index * step, step))

        if step == len(self.order):
            return update(arrays, constants)
        return lax.fori_loop(
            0, parts(self.live, step) + 1, part, (arrays, sliced(arrays, 0, step))
        )[0]

    @property
    def _part(self) -> int:
        return min(WEIGHTS_AT_ONCE.here, len(self.order))


def _batch_size(features: Any, wanted: int) -> int:
    """A tiny problem takes fewer at once, since its batch would overlap in everything."""
    examples = features.shape[0]
    wanted = max(wanted, math.ceil(examples / MOST_BATCHES.here))
    return min(wanted, examples, -(-max(features.shape) // BATCH_ROWS))


def _room(features: Any, split: int) -> int:
    """In lines. Any one example must fit, with all its classes."""
    examples, columns = features.shape
    once, longest = examples + features.entries // WIDTH, 1 + columns // WIDTH
    return min(split * once, max(MOST_PAIRS * once, LEAST_ROOM, split * longest))


def _filled(features: Any, rows: Array, lines: Array, room: int) -> tuple[Array, Array, Array]:
    """The values, places and slot of each line, given how many lines each slot has."""
    (_, size, split), pointers, step = lines.shape, features.pointers, min(LINES_AT_ONCE.here, room)
    rows, lines, ends = rows.ravel(), lines.ravel(), jnp.cumsum(lines.ravel())

    def fill(part: Array, arrays: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        line = part * step + jnp.arange(step)
        slot = jnp.searchsorted(ends, line, "right")
        row, done = rows_at(rows, slot // split), line - rows_at(ends, slot) + rows_at(lines, slot)
        entries = (rows_at(pointers, row) + WIDTH * done)[:, None] + jnp.arange(WIDTH)
        is_entry = (entries < rows_at(pointers, row + 1)[:, None]) & (line < ends[-1])[:, None]
        places = rows_at(features.columns, entries) * split + (slot % split)[:, None]
        values, slots = rows_at(features.values, entries), slot[:, None] % (size * split)
        found = is_entry * values, is_entry * places, slots
        return with_slice(arrays, found, part * step)

    shape = room + step, WIDTH  # The last part may run past the room.
    arrays = jnp.zeros(shape), jnp.zeros(shape, jnp.int32), jnp.zeros((shape[0], 1), jnp.int32)
    return lax.fori_loop(0, parts(ends[-1], step), fill, arrays)


def _shuffled(in_play: Scores, size: int, seed: Any) -> tuple[Array, Array]:
    """Batches of the examples that have a class in play, and their number."""
    examples, is_used = len(in_play), in_play.any(axis=1)
    order = jnp.argsort(uniform(examples, seed) - is_used)
    rows = jnp.where(jnp.arange(examples) < is_used.sum(), order, examples)
    rows = jnp.pad(rows, (0, -examples % size), constant_values=examples)
    return rows.reshape(-1, size), parts(is_used.sum(), size)


def uniform(count: int, seed: Any) -> Array:
    """From 0 to 1. A hash compiles far faster than `jax.random`."""
    keys = (jnp.arange(count) + 1 + count * seed).astype(jnp.uint64)
    for _ in range(2):
        keys *= jnp.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> 31
    return (keys >> 11) * 2.0**-53
