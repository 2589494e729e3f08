"""Dual ascent on a working set, for hinge loss on sparse features.

At the optimum, hinge loss gives dual mass to about one (example, class) pair in a hundred. Each
round we choose the pairs that have mass or are close to earning it, and the weights that they
touch. These make a small problem of the same kind, on which `dual_ascent.advance` runs unchanged.

A model with very few weights leaves most classes tied, and so most pairs matter. The whole problem
then takes over, since a working set would find them only a few at a time.

Pairs and weights go by flat index: `example * classes + class`, `feature * classes + class`.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from hingejax.penalties import ElasticNet
from hingejax.problem import Problem
from hingejax.solvers import dual_ascent
from hingejax.solvers.compiling import compiled, for_sweeps
from hingejax.solvers.driver import Proposal, Report, Start
from hingejax.solvers.restriction import (
    Numbering,
    Restriction,
    Room,
    of_weights,
    pair_rows,
    restrict,
    spread,
)
from hingejax.solvers.schedule import Schedule


class State(NamedTuple):
    pairs: np.ndarray
    residual: np.ndarray  # of each pair
    weights: np.ndarray
    centre: np.ndarray  # of each weight
    proposed: np.ndarray
    schedule: Schedule
    room: Room
    leads: np.ndarray | None = None  # of each pair over its example's own class, a round ago
    unrest: float = 1.0  # how far a typical residual moved in the last round
    sweep_cost: float = 0.0

    @property
    def is_warm_start(self) -> bool:
        return self.leads is None and self.weights.size > 0


@dataclass(frozen=True)
class WorkingSet(dual_ascent.DualAscent):
    matrix: csr_array
    reads_scores = True

    def init(self, problem: Problem, C: Any, start: Start) -> State:
        centre, residual = np.ravel(start.weights), np.ravel(start.residual)
        pairs, weights = np.flatnonzero(residual), np.flatnonzero(centre)
        schedule = Schedule.first(problem, start)
        room = Room.first(self.matrix, problem.num_classes)
        return State(
            pairs, residual[pairs], weights, centre[weights], centre[weights], schedule, room
        )

    def sweep_cost(self, problem: Problem, state: State | dual_ascent.State) -> float:
        return state.sweep_cost if isinstance(state, State) else super().sweep_cost(problem, state)

    def step(
        self, problem: Problem, state: State | dual_ascent.State, report: Report
    ) -> tuple[State | dual_ascent.State, Proposal]:
        if isinstance(state, State) and state.schedule.sweeps and _crowded(problem, report.scores):
            centre = spread(state.weights, state.centre, problem.weights_shape)
            residual = spread(state.pairs, state.residual, problem.scores_shape)
            state = super().init(problem, report.C, Start(centre, residual, state.schedule.seed))
        if not isinstance(state, State):
            return super().step(problem, state, report)

        # The further the scores moved in the last round, the wider the net and the sooner we
        # look again.
        scores, drift = np.asarray(report.scores), 0.3 if state.is_warm_start else 1.0
        if state.leads is not None:
            drift = _typical(_leads(problem, scores, state.pairs) - state.leads)
        pairs = _choose_pairs(problem, state, scores, margin=np.clip(2 * drift, 0.1, 1))
        leads = _leads(problem, scores, pairs)
        report = report.brief()
        del scores  # the round is the peak of memory

        residual = Numbering.of(pairs, problem.scores_shape).take(state.pairs, state.residual)
        weights, restriction, start = self._restricted(problem, report.C, state, pairs, residual)
        small, owners, places, room = restriction
        advance = partial(compiled(dual_ascent.advance, for_sweeps()), small, owners)
        if state.is_warm_start:
            # A round of no sweeps finds the omega that suits this start.
            trial = start._replace(schedule=start.schedule._replace(omega=np.float64(2)))
            omega = advance(trial, report._replace(budget=0), 0)[0].schedule.omega
            start = start._replace(schedule=start.schedule._replace(omega=np.float64(omega)))
        end, sweeps = jax.device_get(advance(start, report, _sweeps(problem, state, report, drift)))
        state = State(
            pairs=pairs,
            residual=end.residual[places, 0],
            weights=weights,
            centre=end.centre[: len(weights), 0],
            proposed=end.proposed[: len(weights), 0],
            schedule=end.schedule,
            room=room,
            leads=leads,
            unrest=_typical(end.residual[places, 0] - residual),
            sweep_cost=small.features.cost(1),
        )
        return state, Proposal(
            spread(weights, state.proposed, problem.weights_shape),
            partial(spread, pairs, state.residual, problem.scores_shape),
            sweeps,
            end.schedule.promise,
        )

    def _restricted(
        self, problem: Problem, C: float, state: State, pairs: np.ndarray, residual: np.ndarray
    ) -> tuple[np.ndarray, Restriction, dual_ascent.State]:
        """The weights that these pairs need, their small problem, and where it starts."""
        rows, touched = pair_rows(self.matrix, pairs, problem.num_classes)
        example_weights = np.asarray(problem.example_weights)[pairs // problem.num_classes]
        pull = rows.T @ (example_weights * residual)
        centre = touched.take(state.weights, state.centre)
        proposed, weights = touched.take(state.weights, state.proposed), touched.indices
        del touched
        live = (centre != 0) | (proposed != 0)  # these differ in cooling, which resumes from one
        live |= _may_leave_zero(problem, C, rows, weights, pull, state.unrest)
        if not live.all():
            rows, weights = rows[:, np.flatnonzero(live)], weights[live]
        restriction = restrict(problem, rows, pairs, weights, state.room)
        small = restriction.problem

        def restricted(values: np.ndarray) -> Any:
            return spread(slice(len(weights)), values[live], small.weights_shape)

        start = dual_ascent.State(
            centre=restricted(centre),
            correlation=restricted(pull),
            residual=spread(restriction.places, residual, small.scores_shape),
            proposed=restricted(proposed),
            schedule=state.schedule,
        )
        return weights, restriction, start


def _crowded(problem: Problem, scores: Any) -> bool:
    """Whether a third of the pairs nearly set their example's loss, beyond the usual two."""
    sample = slice(None, None, len(scores) // 2000 + 1)
    rival = np.arange(problem.num_classes) != np.asarray(problem.labels)[sample, None]
    gain = np.asarray(scores)[sample] + rival
    tied = np.count_nonzero(gain >= gain.max(axis=1, keepdims=True) - 0.01)
    return bool(tied > 2 * len(gain) + gain.size / 3)


def _sweeps(problem: Problem, state: State, report: Report, drift: float) -> int:
    """The fewest for this round. Choosing pairs costs some twenty, so settled pairs get more."""
    if state.is_warm_start:
        return 20
    if problem.penalty.is_norm:
        return int(np.clip(1.5 / (drift + 1e-9), dual_ascent.FEWEST_SWEEPS, 40))
    # With no cooling to come, the gap tells how many are still needed.
    excess = max(state.schedule.likely_gap(report) / report.tol, 1)
    needed = 4 + 10 * np.log(excess) * max(state.schedule.sweeps / 40, 1) ** 0.5
    return int(np.clip(min(3 / (drift + 1e-9), needed), dual_ascent.FEWEST_SWEEPS, 60))


def _typical(values: np.ndarray) -> float:
    return float(np.sqrt(np.sum(values**2) / max(len(values), 1)))


def _leads(problem: Problem, scores: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    examples = pairs // problem.num_classes
    return scores.ravel()[pairs] - scores[examples, np.asarray(problem.labels)[examples]]


def _choose_pairs(problem: Problem, state: State, scores: np.ndarray, margin: float) -> np.ndarray:
    """The pairs with mass and the closest other rivals, with their examples in random order."""
    (count, classes), labels = scores.shape, np.asarray(problem.labels)
    random = np.random.default_rng([int(state.schedule.seed), int(state.schedule.sweeps)])
    own = np.arange(count) * classes + labels
    support = state.pairs[state.residual < -1e-15 * state.residual.max(initial=0)]
    gain = np.add(scores, 1, dtype=np.float32)
    gain.ravel()[own] -= 1
    # Gains count from halfway between an example's best and its dual's average, so that the
    # worst examples come first but do not bring all their classes.
    lost = np.bincount(state.pairs // classes, state.residual * gain.ravel()[state.pairs], count)
    level = (gain.ravel()[own] - lost + gain.max(axis=1)) / 2
    level += 1e-3 * random.random(count)
    level[np.asarray(problem.example_weights) == 0] = np.inf
    gain -= level.astype(gain.dtype)[:, None]
    gain.ravel()[own] = gain.ravel()[support] = -np.inf
    if not state.weights.size:
        gain.ravel()[own - labels + random.permutation(labels)] += 1  # at a cold start all tie

    wanted = int(max(len(support), 0.6 * count, 2000))
    sample = gain[:: wanted // 2000].ravel()
    rank = min(wanted * sample.size // gain.size, sample.size - 1)
    chosen = gain >= max(-np.partition(-sample, rank)[rank], -margin)
    chosen.ravel()[support] = True
    chosen.ravel()[own] = False  # rounding can put it in the support, and an example needs a rival
    examples = random.permutation(np.flatnonzero(chosen.any(axis=1)))
    chosen.ravel()[own] = True
    position, chosen_class = np.nonzero(chosen[examples])
    return examples[position] * classes + chosen_class


def _may_leave_zero(
    problem: Problem,
    C: float,
    rows: csr_array,
    weights: np.ndarray,
    pull: np.ndarray,
    unrest: float,
) -> Any:
    """Which weights are pulled on so hard that L1 may not hold them through this round."""
    assert isinstance(problem.penalty, ElasticNet)
    if problem.penalty.l1 is None:
        return True
    squares = csr_array((rows.data**2, rows.indices, rows.indptr), shape=rows.shape).sum(axis=0)
    threshold = C * of_weights(problem, problem.penalty.threshold, weights)
    return np.abs(pull) + unrest * np.sqrt(squares) >= 0.7 * threshold
