"""Lays a working set out as a small `Problem`, with a row for each (example, class) pair, a column
for each weight, and a single score for each row.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hingejax import packing
from hingejax.penalties import ElasticNet
from hingejax.problem import Problem


class Room(NamedTuple):
    """The small problem's shape. It starts ample and only grows, since each must be compiled."""

    chunks: int
    batches: int
    weights: int

    @classmethod
    def first(cls, matrix: csr_array, classes: int) -> "Room":
        total = packing.chunks_per_row(matrix).sum()
        chunks = 512 if total > 200_000 else 256
        # A cold start takes 1.2 pairs an example. Little data can afford room for many more.
        batches = _power_of_two(max(min(total * classes, max(1.3 * total, 5e5)) / chunks, 128))
        return cls(chunks, batches, _power_of_two(min(matrix.shape[1] * classes, batches * chunks)))


class Restriction(NamedTuple):
    problem: Problem
    owners: np.ndarray  # of each row: its example, numbered within the batch
    places: np.ndarray  # of each pair: its row
    room: Room


class Numbering(NamedTuple):
    """Some flat indices, and a table that gives the place of each among them."""

    indices: np.ndarray
    places: np.ndarray  # counted from 1, so that 0 is for all others

    @classmethod
    def of(cls, indices: np.ndarray, shape: tuple[int, ...]) -> "Numbering":
        places = np.zeros(math.prod(shape), np.int32)
        places[indices] = np.arange(1, len(indices) + 1)
        return cls(indices, places)

    def take(self, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A value for each of our indices: the one given for it, or zero."""
        return spread(self.places[indices], values, (len(self.indices) + 1,))[1:]


def pair_rows(matrix: csr_array, pairs: np.ndarray, classes: int) -> tuple[csr_array, Numbering]:
    """The matrix of pairs by the weights that they touch, and those weights.

    Weights come in order of their last use, so that a batch finds its rare ones side by side.
    """
    rows = matrix[pairs // classes]
    touched = rows.indices
    touched *= classes
    touched += np.repeat((pairs % classes).astype(touched.dtype), np.diff(rows.indptr))
    entries = np.arange(len(touched), dtype=touched.dtype)
    table = np.zeros(matrix.shape[1] * classes, touched.dtype)
    table[touched] = entries
    weights = touched[table[touched] == entries]
    table[weights] = np.arange(1, len(weights) + 1)
    columns = np.subtract(table[touched], 1, out=touched)
    shape = len(pairs), len(weights)
    return csr_array((rows.data, columns, rows.indptr), shape=shape), Numbering(weights, table)


def spread(indices: Any, values: np.ndarray, shape: tuple[int, ...]) -> Any:
    """Zeros, but for `values` at these flat indices."""
    dense = packing.aligned_zeros(shape)
    dense.ravel()[indices] = values
    return dense


def of_weights(problem: Problem, by_feature: Any, weights: np.ndarray) -> np.ndarray:
    features, classes = problem.weights_shape
    return np.broadcast_to(by_feature, (features, 1))[weights // classes, 0]


def restrict(
    problem: Problem, rows: csr_array, pairs: np.ndarray, weights: np.ndarray, room: Room
) -> Restriction:
    """`rows` is pairs by weights. Each example has two pairs or more, and they are adjacent."""
    assert isinstance(problem.penalty, ElasticNet)
    examples, classes = np.divmod(pairs, problem.num_classes)
    firsts = np.append(np.flatnonzero(np.diff(examples, prepend=-1)), len(pairs))
    chunks = packing.chunks_per_row(rows)
    # A batch holds whole examples, so it must have room for the largest.
    largest = np.bincount(examples, np.maximum(chunks, 2)).max(initial=0)
    width = max(room.chunks, _power_of_two(largest))
    layout = packing.Layout(chunks=width, rows=width // 2)
    cuts = packing.cut(chunks, firsts, layout)
    room = Room(
        width,
        _grown(room.batches * room.chunks // width, len(cuts)),
        _grown(room.weights, len(weights)),
    )

    batch = np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
    places = batch * layout.rows + np.arange(len(pairs)) - cuts[batch]
    shape = (room.batches * layout.rows, room.weights)
    ordinal = np.repeat(np.arange(len(firsts) - 1), np.diff(firsts))
    # A batch with unused rows has fewer than half as many examples as rows, so this one is free.
    owners = np.full(shape[0], layout.rows // 2 - 1, np.int32)
    owners[places] = ordinal - ordinal[cuts[batch]]
    # With a single score, a row's target is 1 where its label is 0.
    labels: Any = np.ones(shape[0], np.int32)
    labels[places] = classes != np.asarray(problem.labels)[examples]
    strengths = problem.penalty.strengths
    if np.ndim(strengths):
        strengths = np.ones((room.weights, 1))
        strengths[: len(weights), 0] = of_weights(problem, problem.penalty.strengths, weights)
    small = replace(
        problem,
        features=packing.pack(rows, places, cuts, layout, room.batches, shape),
        labels=labels,
        example_weights=spread(places, np.asarray(problem.example_weights)[examples], shape[:1]),
        penalty=problem.penalty.with_strengths(strengths),
        num_classes=1,
    )
    return Restriction(small, owners.reshape(room.batches, layout.rows), places, room)


def _grown(room: int, needed: int) -> int:
    return room if needed <= room else _power_of_two(1.5 * needed)


def _power_of_two(at_least: float) -> int:
    return 1 << int(max(at_least, 2) - 1).bit_length()
