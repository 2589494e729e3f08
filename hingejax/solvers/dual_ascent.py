"""Dual block ascent inside a proximal-point loop, for large problems.

Problem: hinge or log loss with any penalty.

Adding `sum_j sigma_j / 2 * (w_j - centre_j)^2` to the objective gives it a smooth dual, even for
L1, in which `W = prox(centre + G / sigma)`. We sweep over the examples once, move the centre to
the new weights, and repeat. Plain dual ascent, as in LIBLINEAR, is the case `sigma = 0`; it cannot
do L1, and is slowed by frequent features, which `sigma` damps.

- `sigma = omega * feature_scale`, and `omega` adapts so that the two sides move alike.
- A sweep treats the prox as linear. So it never meets the penalty, and serves all of them.
- Hinge iterates jitter about the optimum. We propose their average, at its best multiple.
- Under a norm, `G` oversteps its constraint by `sigma * (change of W)`, which spoils the bound
  long after the weights are good. Once they are, we *cool*: `sigma` falls steadily by some orders
  of magnitude, which presses `G` into the constraint while the dual stays near its optimum.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from hingejax._pytree import pytree, select
from hingejax.losses import Scores, SimplexLoss
from hingejax.matrices import UNCHECKED
from hingejax.penalties import ElasticNet, SeparablePenalty, Weights
from hingejax.problem import Problem
from hingejax.solvers.driver import Proposal, Report, Solver, Start
from hingejax.solvers.line_search import best_multiple
from hingejax.solvers.sweeps import Owners, sweep

import os
T = lambda k, v: float(os.environ.get(k, v))

# A round should take about this long at most, so that limits and Ctrl-C are noticed.
ROUND_NANOSECONDS = 3e9
COOLING_FACTOR = T("COOL", 3e-4)


class Iterate(NamedTuple):
    centre: Weights
    correlation: Weights
    residual: Scores
    proposed: Weights


class Schedule(NamedTuple):
    seed: Any
    omega: Any = T("OM", 1.0)
    sweeps: Any = 0  # not counting those of cooling
    cooled: Any = 0  # sweeps of the present cooling, out of `cooling`
    cooling: Any = 0
    next_cooling: Any = 0  # none starts before this many sweeps
    estimate: Any = -jnp.inf  # of the optimum: the Lagrangian after the last round


@pytree
class DualAscent(Solver):
    max_iter = 100_000
    patience = 100

    def refusal(self, problem: Problem) -> str | None:
        return None if isinstance(problem.loss, SimplexLoss) else "it takes hinge or log loss"

    @jax.jit
    def init(self, problem: Problem, C: Any, start: Start) -> tuple[Iterate, Schedule]:
        correlation = problem.correlation(start.residual)
        iterate = Iterate(start.weights, correlation, start.residual, start.weights)
        return iterate, first_schedule(start.seed)

    def sweep_cost(self, problem: Problem, state: Any) -> float:
        return float(problem.features.cost(problem.num_classes))

    def step(self, problem: Problem, state: Any, report: Report) -> tuple[Any, Proposal]:
        iterate, schedule, sweeps = advance(problem, None, *state, report._replace(scores=None), 4)
        return (iterate, schedule), Proposal(iterate.proposed, iterate.residual, sweeps)


def first_schedule(seed: Any) -> Schedule:
    import numpy as np
    return Schedule(seed, *map(np.asarray, Schedule(seed)[1:]))


@jax.jit
def advance(
    problem: Problem,
    owners: Owners,
    iterate: Iterate,
    schedule: Schedule,
    report: Report,
    fewest: Any,
) -> tuple[Iterate, Schedule, Array]:
    """One round of at least `fewest` sweeps, on the whole problem or on a working set."""
    penalty = problem.penalty
    if penalty.is_norm:
        schedule = _with_cooling_if_due(schedule, report)
    cooling = schedule.cooling > 0
    wanted = jnp.where(cooling, schedule.cooling - schedule.cooled, schedule.sweeps // int(T("GROW", 3)))
    most = jnp.maximum(ROUND_NANOSECONDS // problem.features.cost(problem.num_classes), fewest)
    sweeps = jnp.minimum(jnp.clip(wanted, fewest, most), report.budget).astype(int)

    sigma = schedule.omega * problem.feature_scale()
    if not isinstance(penalty, SeparablePenalty):
        sigma = sigma[:1]
    # Aiming a hair inside the constraint lets cooling end on the right side of it.
    C = report.C * jnp.where(cooling, 1 - jnp.minimum(report.tol, 0.1) * T("HAIR", .2), 1)
    # In units of `root`, a sweep moves every weight with the same slope.
    root = lax.rsqrt(sigma + C * penalty.curvature)
    scaled = replace(problem, features=problem.features.scale_columns(root))
    curvature = scaled.features.overlap(problem.example_weights[:, None])

    def one_sweep(index: Array, iterate: Iterate) -> Iterate:
        centre, correlation, residual, average = iterate
        progress = jnp.where(cooling, (schedule.cooled + index) / schedule.cooling, 0)
        slope = COOLING_FACTOR ** -jnp.minimum(progress, 1)
        step = slope / (sigma if isinstance(penalty, SeparablePenalty) else sigma[0, 0])
        before = penalty.prox(centre + step * correlation, C * step) / root
        seed = (schedule.seed * 1_000_003 + schedule.sweeps) * 1_009 + schedule.cooled + index
        after, residual = sweep(scaled, owners, curvature, before, residual, slope, seed)
        correlation += (after - before) / (root * slope)
        centre = penalty.prox(centre + step * correlation, C * step)
        # Later sweeps count for more. Cooling disturbs the weights, so it counts for nothing.
        share = 1.0 if problem.loss.smooth else T("AV", 3) / (index + T("AV", 3))
        average += jnp.where(cooling, 0, share) * (centre - average)
        return Iterate(centre, correlation, residual, average)

    new = lax.fori_loop(0, sweeps, one_sweep, iterate)

    dual_move = problem.total(jnp.sum(curvature * (new.residual - iterate.residual) ** 2, axis=1))
    balance = dual_move / jnp.sum(sigma * (new.centre - iterate.centre) ** 2) * T("BAL", 1)
    omega = schedule.omega * jnp.clip(jnp.nan_to_num(balance, nan=1.0) ** 0.25, 0.5, 2)
    estimate = (
        problem.total(problem.loss.dual_value(new.residual, problem.labels))
        + C * penalty.value(new.centre)
        - jnp.vdot(new.correlation, new.centre)
    ) if penalty.is_norm else schedule.estimate
    warm = schedule._replace(
        omega=jnp.clip(omega, 1e-8, 1e8), sweeps=schedule.sweeps + sweeps, estimate=estimate
    )
    thawing = cooling & (schedule.cooled + sweeps >= schedule.cooling)
    cold = schedule._replace(
        cooled=jnp.where(thawing, 0, schedule.cooled + sweeps),
        cooling=jnp.where(thawing, 0, schedule.cooling),
    )
    proposed = select(cooling, new.proposed, _polished(problem, owners, C, new))
    centre = jnp.where(thawing, proposed, new.centre)
    return new._replace(centre=centre, proposed=proposed), select(cooling, cold, warm), sweeps


def _with_cooling_if_due(schedule: Schedule, report: Report) -> Schedule:
    """Cools once the weights seem good enough, or the iteration limit leaves just time for it."""
    length = jnp.maximum(T("CMIN", 30), T("CLEN", 0.7) * schedule.sweeps).astype(int)
    ripe = jnp.abs(report.objective - schedule.estimate) <= T("RIPE", 0.6) * report.tol * report.objective
    due = (schedule.cooling == 0) & (schedule.sweeps >= schedule.next_cooling) & ripe
    cooling = schedule._replace(cooling=length, next_cooling=schedule.sweeps + length)
    return select(due, cooling, schedule)


def _polished(problem: Problem, owners: Owners, C: Any, iterate: Iterate) -> Weights:
    """The averaged weights, without dust, at their best multiple."""
    weights, penalty = jnp.where(iterate.centre == 0, 0, iterate.proposed), problem.penalty
    if problem.loss.smooth or not isinstance(penalty, ElasticNet):
        return weights
    if penalty.l1 is None:
        # Under L2 a weight that nothing pulls on only decays, and the sums carry rounding.
        pull = jnp.abs(iterate.correlation)
        noise = 1e-9 * jnp.max(jnp.abs(iterate.residual)) * problem.features.column_maxima()
        weights = jnp.where((pull <= noise) & (penalty.strengths > 0), 0, weights)
    scores, targets = problem.features.times(weights), problem.targets
    own, rival = jnp.where(targets, scores, -jnp.inf), jnp.where(targets, -jnp.inf, scores)
    if owners is None:
        margins, counted = own.max(axis=1) - rival.max(axis=1), problem.example_weights
    else:
        margins, counted = _working_margins(problem, owners, own, rival)
    everywhere = problem.features.everywhere
    return weights * best_multiple(everywhere(margins), everywhere(counted), penalty, C, weights)


def _working_margins(problem: Problem, owners: Array, own: Array, rival: Array) -> tuple:
    """Each example's margin, counted at the row of its own class."""
    example = (owners + owners.shape[1] * jnp.arange(len(owners))[:, None]).ravel()
    best = jnp.full(len(example), -jnp.inf).at[example].max(rival[:, 0], **UNCHECKED)
    counted = problem.targets[:, 0] & (problem.example_weights > 0)
    return jnp.where(counted, own[:, 0] - best[example], 0), counted * problem.example_weights
