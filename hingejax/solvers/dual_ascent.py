"""Dual block ascent in JAX: the plain statement of the method in `proximal_point.py`.

A batch of examples steps at once, so each shortens its step by its overlap with the others.

Problem: hinge or log loss with any penalty.
Source: that of `proximal_point.py`; for batches, Takáč et al., "Mini-batch primal and dual methods
for SVMs" (2013).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from hingejax._base.arrays import select
from hingejax._base.shapes import Array, PerFeature, Scalar, Scores, Weights
from hingejax._problem.matrices import add_rows, take_rows
from hingejax._problem.problem import Problem
from hingejax.solvers import proximal_point as method
from hingejax.solvers.driver import Proposal, Report, Solver, Start
from hingejax.solvers.line_search import best_multiple

FEWEST_SWEEPS = 4  # in a round, whose certificate costs about one
ROUND_WORK = 2e9  # at most, so that limits and Ctrl-C are noticed


class Point(NamedTuple):
    centre: Weights
    correlation: Weights
    residual: Scores
    average: Weights  # of this round's centres


class State(NamedTuple):
    point: Point
    proposed: Weights
    omega: Scalar
    seed: Any
    sweeps: Any  # not counting those of cooling
    cooled: Any  # sweeps of the present cooling, out of `cooling`
    cooling: Any
    next_cooling: Any  # none starts before this many sweeps


@dataclass(frozen=True)
class DualAscent(Solver):
    name = "dual_ascent"

    def refusal(self, problem: Problem) -> str | None:
        if not (problem.loss.dual_step and problem.loss.dual_value):
            return "it takes hinge or log loss, or another with a dual_step and a dual_value"
        return (
            None
            if np.shape(problem.penalty.strengths)[1:] in ((), (1,))
            else "it takes one strength for each feature"
        )

    def init(self, problem: Problem, C: Any, start: Start) -> State:
        weights = start.weights_or_zeros(problem)
        residual = jnp.zeros(problem.scores_shape) if start.residual is None else start.residual
        point, zero = Point(weights, problem.correlation(residual), residual, weights), jnp.int64(0)
        return State(
            point, weights, jnp.float64(method.FIRST_OMEGA), zero + start.seed, *[zero] * 4
        )

    def step(self, problem: Problem, state: State, report: Report) -> tuple[State, Proposal]:
        penalty, cooling, scale = problem.penalty, state.cooling > 0, problem.feature_scale()
        sweep_work = 1e4 + 3 * problem.features.entries * problem.num_classes
        wanted = jnp.where(cooling, state.cooling - state.cooled, state.sweeps // 3)
        count = jnp.maximum(jnp.minimum(wanted, int(ROUND_WORK // sweep_work)), FEWEST_SWEEPS)
        count, sigma = jnp.minimum(count, report.budget).astype(int), state.omega * scale
        C = jnp.where(cooling, method.cooling_C(report), report.C)
        point, curvature = _sweeps(problem, state, C, sigma, count)

        dual_loss = problem.loss_term(point.residual)
        value, sweeps = C * penalty.value(point.centre), state.sweeps + count
        lagrangian = dual_loss + value - jnp.vdot(point.correlation, point.centre)
        moved = jnp.sum(sigma * (point.centre - state.point.centre) ** 2)
        dual_size = problem.total(jnp.sum(curvature * point.residual**2, axis=1))
        # A penalty above the best objective is overshoot, and not the weights' size.
        overshoot = jnp.maximum(value / report.objective, 1) ** (2 if penalty.is_norm else 1)
        sizes = dual_size, jnp.sum(sigma * point.centre**2) / overshoot
        proposed = (
            point.centre
            if problem.loss.smooth
            else _hinge_weights(problem, point, C, scale, sigma, sweeps)
        )
        objective = jnp.minimum(report.objective, problem.primal(proposed, C))
        error = method.primal_error(objective, lagrangian, moved, count, sweeps)
        due = (
            penalty.is_norm & method.is_time_to_cool(error, report) & (sweeps >= state.next_cooling)
        )
        length = due * method.cooling_length(problem.loss, sweeps).astype(int)
        omega = method.next_omega(problem, state.omega, *sizes)
        next_cooling = jnp.maximum(state.next_cooling, sweeps + length // 2)
        warm = State(point, proposed, omega, state.seed, sweeps, 0 * sweeps, length, next_cooling)

        # The weights suffer while it cools, so afterwards they resume from where they were.
        going_on = state.cooled + count < state.cooling
        point = point._replace(centre=jnp.where(going_on, point.centre, state.proposed))
        cooled, length = going_on * (state.cooled + count), going_on * state.cooling
        state = select(cooling, state._replace(point=point, cooled=cooled, cooling=length), warm)
        return state, Proposal(state.proposed, point.residual, count, work=count * sweep_work)


def _sweeps(
    problem: Problem, state: State, C: Any, sigma: PerFeature, count: Any
) -> tuple[Point, Scores]:
    """The point after so many sweeps, and each example's curvature."""
    penalty = problem.penalty
    # In these units, every weight follows the residual with the same slope.
    unit = lax.rsqrt(sigma + C * penalty.curvature)
    scaled = replace(problem, features=problem.features.scale_columns(unit))
    curvature = scaled.features.overlap(problem.example_weights[:, None])

    def one(index: Array, point: Point) -> Point:
        progress = jnp.where(state.cooling > 0, (state.cooled + index) / state.cooling, 0)
        slope = 1 / method.temperature(problem.loss, progress)
        step = slope / sigma
        before = penalty.prox(point.centre + step * point.correlation, C * step) / unit
        seed = (state.seed * 1_000_003 + state.sweeps) * 1_009 + state.cooled + index
        after, residual = sweep(scaled, curvature, before, point.residual, slope, seed)
        correlation = point.correlation + (after - before) / (unit * slope)
        centre = penalty.prox(point.centre + step * correlation, C * step)
        average = point.average + method.average_share(index) * (centre - point.average)
        return Point(centre, correlation, residual, average)

    return lax.fori_loop(0, count, one, state.point), curvature


def sweep(
    problem: Problem, curvature: Scores, weights: Weights, residual: Scores, slope: Any, seed: Any
) -> tuple[Weights, Scores]:
    """Raises the dual while the weights follow it as `weights += slope * X^T (change of R)`."""
    features, loss = problem.features, problem.loss
    order = _shuffled(features.num_batches, seed)

    def apply(batch: Array, weights: Weights, residual: Scores, change: Scores) -> tuple:
        rows = features.batch_rows(batch)
        weighted = slope * take_rows(problem.example_weights, rows)[:, None] * change
        return features.batch_add(batch, weights, weighted), add_rows(residual, rows, change)

    def visit(position: Array, carry: tuple) -> tuple:
        # Writing the last batch's change before reading for this one lets XLA work in place.
        weights, residual = apply(*carry)
        batch = order[position]
        rows = features.batch_rows(batch)
        targets = loss.targets(take_rows(problem.labels, rows), problem.num_classes)
        rise = loss.dual_step(
            jnp.maximum(targets - take_rows(residual, rows), 0),
            features.batch_times(batch, weights)
            + (0 if problem.offset is None else take_rows(problem.offset, rows)),
            targets,
            slope * take_rows(curvature, rows) + 1e-6,  # an empty row has none
        )
        return batch, weights, residual, jnp.where(rows[:, None] < len(residual), -rise, 0)

    no_change = jnp.zeros((len(features.batch_rows(0)), problem.num_classes))
    carry = order[0], weights, residual, no_change
    return apply(*lax.fori_loop(0, features.num_batches, visit, carry))


def _shuffled(count: int, seed: Any) -> Array:
    """A hash compiles far faster than `jax.random`."""
    keys = (jnp.arange(count) + 1 + count * seed).astype(jnp.uint64)
    for _ in range(2):
        keys *= jnp.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> 31
    return jnp.argsort(keys)


def _hinge_weights(
    problem: Problem, point: Point, C: Any, scale: PerFeature, sigma: PerFeature, sweeps: Any
) -> Weights:
    """The average, at its best multiple."""
    largest = problem.features.largest(jnp.abs(point.residual).max())
    pace = C * problem.penalty.curvature / sigma, scale, sweeps
    unused = method.unused(problem.penalty, point.centre, point.correlation, largest, *pace)
    weights = jnp.where(unused, 0, point.average)
    if (
        not (problem.penalty.is_elastic and problem.loss.has_sparse_dual)
        or problem.offset is not None
    ):
        return weights
    scores, targets = problem.features.times(weights), problem.targets
    margins = (targets * scores).sum(axis=1) - jnp.where(targets, -jnp.inf, scores).max(axis=1)
    return weights * best_multiple(problem, margins, C, weights)
