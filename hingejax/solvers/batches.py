"""The examples that dual ascent visits in a round, in batches that step at once.

Shapes are fixed under `jit`, so a working set fills the front of its arrays, and loops stop where
it ends. Each device has batches of its own examples.
"""

import math
from collections.abc import Callable
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from hingejax._base.arrays import pytree, static
from hingejax._base.shapes import Array, Scores, Weights
from hingejax._problem.matrices import add_rows, take_rows

BATCH_ROWS = 32  # of dense data. Rows that step together must take shorter steps.
WIDTH = 8  # entries in a line, whose sum XLA unrolls and vectorizes
LINES_PER_ROW = 4  # of a batch, that one turn of a loop takes
LINES_AT_ONCE, WEIGHTS_AT_ONCE = 2**11, 2**13  # elsewhere: few enough to stay in the cache
# There is room for so many pairs an example, or so many lines if that is more, since few examples
# have more rivals each. Examples that find no room sit the round out.
MOST_PAIRS, LEAST_ROOM = 4, 2**17

T = TypeVar("T")


@pytree
class Batches:
    """Of dense rows, with all their classes and weights."""

    rows: Array  # batches by examples. Those past the end are padding.
    count: Any  # of the batches that hold any
    values: Array

    @classmethod
    def of(cls, features: Any, in_play: Scores, seed: Any) -> Self:
        return cls(*_shuffled(in_play, _batch_size(features, BATCH_ROWS), seed), features.values)

    def times(self, batch: Any, weights: Weights) -> Scores:
        """`X[rows] @ weights`."""
        return take_rows(self.values, self.rows[batch]) @ weights

    def add(self, batch: Any, sums: Weights, change: Scores, slopes: Weights) -> Weights:
        """`sums + slopes * (X[rows].T @ change)`."""
        return sums + slopes * (take_rows(self.values, self.rows[batch]).T @ change)

    def overlap(self, counts: Scores, slopes: Weights) -> Scores:
        """Gershgorin's bound on each score's curvature, with which a whole batch can step at once.

        It is `sum_l counts_l |x_i . (slopes x_l)|`, over the examples `l` of its batch.
        """

        def of_batch(batch: Array, result: Scores) -> Scores:
            rows = self.rows[batch]
            block = take_rows(self.values, rows)
            return add_rows(result, rows, abs(block @ (slopes * block.T)) @ take_rows(counts, rows))

        return lax.fori_loop(0, self.count, of_batch, jnp.zeros_like(counts))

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
    slots: Array
    starts: Array  # of each batch's lines
    split: int = static()  # the slots of an example: one for all its classes, or one for each

    @classmethod
    def of(cls, features: Any, in_play: Scores, seed: Any) -> Self:
        examples, split = in_play.shape
        # Sparse rows overlap in their frequent features, whose slopes fall as this root does.
        size = _batch_size(features, max(BATCH_ROWS, math.isqrt(examples) // 2))
        rows, count = _shuffled(in_play, size, seed)
        room, lengths = _room(features, split), take_rows(jnp.diff(features.pointers), rows)
        lines = take_rows(in_play, rows) * -(-lengths[..., None] // WIDTH)  # of each slot
        is_held = (jnp.cumsum(lines.sum(axis=2).ravel()) <= room).reshape(rows.shape)
        rows, lines = jnp.where(is_held, rows, examples), is_held[..., None] * lines
        values, places, slots = _filled(features, rows, lines, room)
        starts = jnp.pad(jnp.cumsum(lines.sum(axis=(1, 2))), (1, 0))
        count = jnp.minimum(count, _parts(is_held.sum(), size))
        return cls(rows, count, values, places, slots, starts, split)

    def along(self, first: Any, end: Any, step: int, visit: Callable[..., T], carry: T) -> T:
        """`carry = visit(carry, values, places, slots)`, for these lines, so many at a time."""

        def part(index: Array, carry: T) -> T:
            start = first + index * step
            values, places, slots = _span((self.values, self.places, self.slots), start, step)
            return visit(carry, values * (start + jnp.arange(step) < end)[:, None], places, slots)

        return lax.fori_loop(0, _parts(end - first, step), part, carry)

    def _along_batch(self, batch: Any, visit: Callable[..., T], carry: T) -> T:
        size = self.rows.shape[1]

        def within(carry: T, values: Array, places: Array, slots: Array) -> T:
            return visit(carry, values, places, slots - batch * size * self.split)

        return self.along(
            self.starts[batch], self.starts[batch + 1], LINES_PER_ROW * size, within, carry
        )

    def times(self, batch: Any, weights: Weights) -> Scores:
        def visit(scores: Scores, values: Array, places: Array, slots: Array) -> Scores:
            terms = (values[:, e, None] * _at(weights, places[:, e]) for e in range(WIDTH))
            return add_rows(scores, slots, sum(terms))

        size = self.rows.shape[1]
        scores = jnp.zeros((size * self.split, weights.shape[1]))
        return self._along_batch(batch, visit, scores).reshape(size, -1)

    def add(self, batch: Any, sums: Weights, change: Scores, slopes: Weights) -> Weights:
        def visit(sums: Weights, values: Array, places: Array, slots: Array) -> Weights:
            changes = _at(change.reshape(-1, sums.shape[1]), slots)[:, None]
            steps = _at(slopes, places) * values[..., None] * changes
            return add_rows(sums, places.ravel(), steps.reshape(places.size, -1))

        return self._along_batch(batch, visit, sums)

    def overlap(self, counts: Scores, slopes: Weights) -> Scores:
        """With the entries' sizes in place of the entries, which bounds it from above."""
        by_slot, size = take_rows(counts, self.rows).ravel(), self.rows.shape[1]

        def of_batch(batch: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            def add(sums: Array, values: Array, places: Array, slots: Array) -> Array:
                """This batch's entries come in, and those of the one before go out."""
                signs = jnp.where(slots < batch * size * self.split, -1, 1)
                terms = abs(values) * (signs * _at(by_slot, slots))[:, None]
                return add_rows(sums, places.ravel(), terms.ravel())

            def read(found: Array, values: Array, places: Array, slots: Array) -> Array:
                terms = abs(values * _at(slopes[:, 0], places) * _at(sums, places))
                return add_rows(found, slots, terms.sum(axis=1))

            before, first, end = (_at(self.starts, batch + side) for side in (-1, 0, 1))
            sums = self.along(before, end, LINES_PER_ROW * size, add, carry[0])
            return sums, self.along(first, end, LINES_PER_ROW * size, read, carry[1])

        start = jnp.zeros(len(slopes)), jnp.zeros_like(by_slot)
        found = lax.fori_loop(0, self.count, of_batch, start)[1]
        return add_rows(jnp.zeros_like(counts), self.rows.ravel(), found.reshape(-1, self.split))

    def moments(self, counts: Scores, features: int) -> tuple[Weights, Weights]:
        """The weighted sum of squares, and count, of the entries that meet each weight."""
        counts = take_rows(counts, self.rows).ravel()

        def visit(sums: Array, values: Array, places: Array, slots: Array) -> Array:
            terms = jnp.stack([values**2, values != 0], axis=-1)
            return add_rows(
                sums, places.ravel(), (_at(counts, slots)[:, None, None] * terms).reshape(-1, 2)
            )

        step, sums = min(LINES_AT_ONCE, len(self.slots) // 2), jnp.zeros((features * self.split, 2))
        sums = self.along(0, self.starts[-1], step, visit, sums).reshape(features, -1, 2)
        return sums[..., 0], sums[..., 1]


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
        fields = vars(batches) | {"places": _at(ranks, batches.places)}
        return cls(**fields, order=order, ranks=ranks, live=before[-1])

    def narrow(self, values: Weights) -> Weights:
        if not jnp.ndim(values):
            return values
        places = self.order // self.split if values.shape[1] == 1 else self.order
        return jnp.pad(_at(values.ravel(), places), (0, -len(places) % WEIGHTS_AT_ONCE), "edge")[
            :, None
        ]

    def widen(self, values: Weights) -> Weights:
        return _at(values, self.ranks).reshape(-1, self.split)

    def by_parts(self, update: Callable[[T, Any], T], arrays: T, constants: Any) -> T:
        def part(index: Array, carry: tuple[T, T]) -> tuple[T, T]:
            # Writing the last part before reading this one lets XLA work in place.
            arrays = _with_span(*carry, jnp.maximum(index - 1, 0) * WEIGHTS_AT_ONCE)
            return arrays, update(
                *_span((arrays, constants), index * WEIGHTS_AT_ONCE, WEIGHTS_AT_ONCE)
            )

        parts = _parts(self.live, WEIGHTS_AT_ONCE)
        return lax.fori_loop(0, parts + 1, part, (arrays, _span(arrays, 0, WEIGHTS_AT_ONCE)))[0]


def _batch_size(features: Any, wanted: int) -> int:
    """A tiny problem takes fewer at once, since its batch would overlap in everything."""
    return min(wanted, features.shape[0], -(-max(features.shape) // BATCH_ROWS))


def _room(features: Any, split: int) -> int:
    """In lines. Any one example must fit, with all its classes."""
    examples, columns = features.shape
    once, longest = examples + features.entries // WIDTH, 1 + columns // WIDTH
    return min(split * once, max(MOST_PAIRS * once, LEAST_ROOM, split * longest))


def _filled(features: Any, rows: Array, lines: Array, room: int) -> tuple[Array, Array, Array]:
    """The values, places and slot of each line, given how many lines each slot has."""
    (_, size, split), pointers, step = lines.shape, features.pointers, min(LINES_AT_ONCE, room)
    rows, lines, ends = rows.ravel(), lines.ravel(), jnp.cumsum(lines.ravel())

    def fill(part: Array, arrays: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        line = part * step + jnp.arange(step)
        slot = jnp.searchsorted(ends, line, "right")
        row, done = _at(rows, slot // split), line - _at(ends, slot) + _at(lines, slot)
        entries = (_at(pointers, row) + WIDTH * done)[:, None] + jnp.arange(WIDTH)
        is_entry = (entries < _at(pointers, row + 1)[:, None]) & (line < ends[-1])[:, None]
        places = _at(features.columns, entries) * split + (slot % split)[:, None]
        found = is_entry * _at(features.values, entries), is_entry * places, slot
        return _with_span(arrays, found, part * step)

    shape = room + max(step, LINES_PER_ROW * size), WIDTH  # A last span may run past the room.
    arrays = jnp.zeros(shape), jnp.zeros(shape, jnp.int32), jnp.zeros(shape[0], jnp.int32)
    return lax.fori_loop(0, _parts(ends[-1], step), fill, arrays)


def _shuffled(in_play: Scores, size: int, seed: Any) -> tuple[Array, Array]:
    """Batches of the examples that have a class in play, and their number."""
    examples, is_used = len(in_play), in_play.any(axis=1)
    order = jnp.argsort(uniform(examples, seed) - is_used)
    rows = jnp.where(jnp.arange(examples) < is_used.sum(), order, examples)
    rows = jnp.pad(rows, (0, -examples % size), constant_values=examples)
    return rows.reshape(-1, size), _parts(is_used.sum(), size)


def _at(array: Array, rows: Array) -> Array:
    """`array[rows]`, where what padding reads is of no account."""
    return array.at[rows].get(mode="clip", wrap_negative_indices=False)


def _span(arrays: T, start: Any, length: int) -> T:
    def span(array: Array) -> Array:
        return (
            lax.dynamic_slice_in_dim(array, start, length, allow_negative_indices=False)
            if jnp.ndim(array)
            else array
        )

    return jax.tree.map(span, arrays)


def _with_span(arrays: T, spans: Any, start: Any) -> T:
    def written(array: Array, span: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(
            array, span.astype(array.dtype), start, 0, allow_negative_indices=False
        )

    return jax.tree.map(written, arrays, spans)


def _parts(total: Array, step: int) -> Array:
    return in_step(lax.div(total.astype(int) + (step - 1), step))


@jax.custom_batching.custom_vmap
def in_step(count: Array) -> Array:
    """A loop's length; under `vmap`, the longest. Unequal ones would copy the weights each turn."""
    return count


@in_step.def_vmap
def _longest(size: int, is_batched: Any, count: Array) -> tuple[Array, bool]:
    return in_step(count.max()), False


def uniform(count: int, seed: Any) -> Array:
    """From 0 to 1. A hash compiles far faster than `jax.random`."""
    keys = (jnp.arange(count) + 1 + count * seed).astype(jnp.uint64)
    for _ in range(2):
        keys *= jnp.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> 31
    return (keys >> 11) * 2.0**-53
