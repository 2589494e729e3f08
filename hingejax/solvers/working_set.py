"""Dual ascent on a working set, for hinge loss on sparse features.

At the optimum, hinge loss gives dual mass to about one (example, class) pair in a hundred. Each
round we choose the pairs that have mass or are close to earning it, and the weights that they
touch. These make a small problem of the same kind, with a row for each pair and a column for
each weight, on which `dual_ascent.advance` runs unchanged. Only indices are prepared here.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hingejax import packing
from hingejax.penalties import ElasticNet
from hingejax.problem import Problem
from hingejax.solvers.driver import Proposal, Report, Start
from hingejax.solvers.dual_ascent import DualAscent, Iterate, Schedule, advance, first_schedule, T


class Room(NamedTuple):
    """The small problem's shape. It changes rarely, since each new one must be compiled."""

    chunks: int = 0
    batches: int = 0
    weights: int = 0


class State(NamedTuple):
    """Pairs and weights go by flat index: `example * classes + class`, and so for features."""

    pairs: np.ndarray
    residual: np.ndarray  # of each pair
    touched: np.ndarray
    centre: np.ndarray  # of each touched weight
    proposed: np.ndarray
    schedule: Schedule
    room: Room = Room()
    unrest: float = 1.0  # how far a typical residual moved in the last round
    sweep_cost: float = 0.0


@dataclass(frozen=True)
class WorkingSet(DualAscent):
    matrix: csr_array

    def init(self, problem: Problem, C: Any, start: Start) -> State:  # type: ignore[override]
        weights, residual = np.ravel(start.weights), np.ravel(start.residual)
        pairs, touched = np.flatnonzero(residual), np.flatnonzero(weights)
        centre = weights[touched]
        return State(pairs, residual[pairs], touched, centre, centre, first_schedule(start.seed))

    def sweep_cost(self, problem: Problem, state: State) -> float:
        return state.sweep_cost

    def step(self, problem: Problem, state: State, report: Report) -> tuple[State, Proposal]:
        import time; t0=time.time()
        classes = problem.num_classes
        random = np.random.default_rng([int(state.schedule.seed), int(state.schedule.sweeps)])
        pairs = _choose_pairs(problem, state, np.asarray(report.scores), random)
        residual = _spread(state.pairs, state.residual, problem.scores_shape).ravel()[pairs]
        centre, proposed = (
            _spread(state.touched, values, problem.weights_shape).ravel()
            for values in (state.centre, state.proposed)
        )
        t1=time.time()
        examples = pairs // classes
        example_weights = np.asarray(problem.example_weights)[examples]

        rows = self.matrix[examples]
        columns = rows.indices * classes + np.repeat(pairs % classes, np.diff(rows.indptr))
        rows = csr_array((rows.data, columns, rows.indptr), shape=(len(pairs), len(centre)))
        correlation = rows.T @ (example_weights * residual)
        touched = _choose_weights(problem, report.C, rows, correlation, centre, state.unrest)
        rows = rows[:, touched]
        t2=time.time()

        firsts = np.flatnonzero(np.diff(examples, prepend=-1, append=-1))
        small, owners, places, room = _restrict(
            problem, rows, pairs, firsts, touched, example_weights, state.room
        )

        def padded(values: np.ndarray) -> np.ndarray:
            return _spread(np.arange(len(touched)), values[touched], small.weights_shape)

        start = Iterate(
            padded(centre),
            padded(correlation),
            _spread(places, residual, small.scores_shape),
            padded(proposed),
        )
        # Sweeps should take about as long as the rest of a round.
        fewest = int(np.clip(problem.features.cost(classes) / small.features.cost(1) * T("FEW", 1), 4, T("FMAX", 40)))
        report = report._replace(scores=None)  # type: ignore[arg-type]
        t3=time.time()
        end, schedule, sweeps = advance(small, owners, start, state.schedule, report, fewest)

        new_residual = np.asarray(end.residual)[places, 0]
        if T("V", 0): print(f"   choose {t1-t0:.2f} rows {t2-t1:.2f} pack {t3-t2:.2f} adv {time.time()-t3:.2f} pairs {len(pairs)} sup {np.count_nonzero(new_residual)} nnz {rows.nnz} w {len(touched)} {room} filled {small.features.filled} om {schedule.omega:.2f} est {schedule.estimate:.2f} cool {schedule.cooled}/{schedule.cooling} unrest {state.unrest:.1e}")
        centre, proposed = (np.asarray(x)[: len(touched), 0] for x in (end.centre, end.proposed))
        unrest = float(np.sqrt(np.sum((new_residual - residual) ** 2) / max(len(pairs), 1)))
        schedule = Schedule(*map(np.asarray, schedule))
        state = State(pairs, new_residual, touched, centre, proposed, schedule, room, unrest, small.features.cost(1))
        return state, Proposal(
            _spread(touched, proposed, problem.weights_shape),
            _spread(pairs, new_residual, problem.scores_shape),
            sweeps,
        )


def _spread(indices: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> Any:
    dense = np.zeros(shape)
    dense.ravel()[indices] = values
    return dense


def _choose_pairs(
    problem: Problem, state: State, scores: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """The pairs with mass, and about as many of the closest rivals; examples in random order."""
    (count, classes), labels = scores.shape, np.asarray(problem.labels)
    own = np.arange(count) * classes + labels
    support = state.pairs[np.abs(state.residual) > 0]
    gain = scores + 1
    gain.ravel()[own] -= 1
    # Each example's gains are measured from a level between its best and that of its dual.
    level = gain.ravel()[own] - np.bincount(
        state.pairs // classes, state.residual * gain.ravel()[state.pairs], count
    )
    level += T("MID", .5) * (gain.max(axis=1) - level)
    level += 1e-3 * random.random(count)  # breaks the ties of a cold start
    level[np.asarray(problem.example_weights) == 0] = np.inf
    gain -= level[:, None]
    gain.ravel()[own] = gain.ravel()[support] = -np.inf
    if len(support) == 0 and not scores.any():
        gain.ravel()[own - labels + random.permutation(labels)] += 1

    wanted = max(T("NEW", 1) * len(support), T("NMIN", .3) * count, 2000)
    sample = gain[:: max(1, int(wanted) // 2000)].ravel()
    rank = min(int(wanted * sample.size / gain.size), sample.size - 1)
    chosen = gain >= max(-np.partition(-sample, rank)[rank], -T("EPS", 1))
    chosen.ravel()[support] = True
    examples = random.permutation(np.flatnonzero(chosen.any(axis=1)))
    chosen.ravel()[own] = True
    position, chosen_class = np.nonzero(chosen[examples])
    return examples[position] * classes + chosen_class


def _choose_weights(
    problem: Problem,
    C: float,
    rows: csr_array,
    correlation: np.ndarray,
    centre: np.ndarray,
    unrest: float,
) -> np.ndarray:
    """The weights that the pairs touch, but for zeros that L1 will hold through this round."""
    assert isinstance(problem.penalty, ElasticNet)
    norms = np.sqrt(np.bincount(rows.indices, rows.data**2, len(centre)))
    touched = np.flatnonzero(norms > 0)
    threshold = C * _of_weights(problem, problem.penalty.threshold, touched)
    reach = np.abs(correlation[touched]) + T("REACH", 1) * unrest * norms[touched]
    return touched[(centre[touched] != 0) | (reach >= T("SCR", .7) * threshold)]


def _of_weights(problem: Problem, by_feature: Any, touched: np.ndarray) -> np.ndarray:
    features, classes = problem.weights_shape
    return np.broadcast_to(by_feature, (features, 1))[touched // classes, 0]


def _restrict(
    problem: Problem,
    rows: csr_array,
    pairs: np.ndarray,
    firsts: np.ndarray,
    touched: np.ndarray,
    example_weights: np.ndarray,
    room: Room,
) -> tuple[Problem, np.ndarray, np.ndarray, Room]:
    """The small problem, its rows' owners, each pair's row in it, and its shape."""
    assert isinstance(problem.penalty, ElasticNet)
    chunks = packing.chunks_per_row(rows)
    # A batch holds whole examples, so it must have room for the largest.
    largest = max(np.add.reduceat(np.maximum(chunks, 2), firsts[:-1]), default=0) if len(firsts) < 2 else np.add.reduceat(np.maximum(chunks, 2), firsts[:-1]).max()
    width = _fitted(max(largest, np.clip(chunks.sum() // 64, 64, T("CH", 512))), room.chunks)
    layout = packing.Layout(width, width // 2)
    cuts = packing.cut(chunks, firsts if len(pairs) else np.zeros(1, int), layout)
    room = Room(width, _fitted(len(cuts), room.batches), _fitted(len(touched), room.weights))

    sizes = np.diff(cuts)
    places = np.arange(len(pairs)) + np.repeat(np.arange(len(sizes)) * layout.rows - cuts[:-1], sizes)
    shape = (room.batches * layout.rows, room.weights)
    owners = np.tile(np.arange(layout.rows, dtype=np.int32), room.batches)
    owners[places] = np.repeat(places[firsts[:-1]] % layout.rows, np.diff(firsts))
    # With a single column, a row's target is 1 where its label is 0.
    labels = np.ones(shape[0], np.int32)
    labels[places] = pairs % problem.num_classes != np.asarray(problem.labels)[pairs // problem.num_classes]
    strengths = problem.penalty.strengths
    if np.ndim(strengths):
        strengths = np.ones((room.weights, 1))
        strengths[: len(touched), 0] = _of_weights(problem, problem.penalty.strengths, touched)
    small = replace(
        problem,
        features=packing.pack(rows, places, cuts, layout, room.batches, shape),
        labels=labels,
        example_weights=_spread(places, example_weights, (shape[0], 1))[:, 0],
        penalty=problem.penalty.with_strengths(strengths),
        num_classes=1,
    )
    return small, owners.reshape(room.batches, layout.rows), places, room


def _fitted(needed: int, present: int) -> int:
    """Keeps the present size unless it is too small or far too large."""
    if needed <= present < 8 * max(needed, 64):
        return present
    return 1 << int(max(needed, 2) - 1).bit_length()
