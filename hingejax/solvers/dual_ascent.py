"""Dual block ascent inside a proximal-point loop, for large problems.

Problem: hinge or log loss with any penalty.

Adding `sum_j sigma_j / 2 * (w_j - centre_j)^2` to the objective gives it a smooth dual, even for
L1, in which `W = prox(centre + G / sigma)`. We sweep over the examples once, move the centre to
the new weights, and repeat. Plain dual ascent, as in LIBLINEAR, is the case `sigma = 0`; it cannot
do L1, and is slowed by frequent features, which `sigma` damps.

- `sigma = omega * feature_scale`, where `omega` adapts until the two sides weigh alike.
- A sweep treats the prox as linear. So it never meets the penalty, and serves all of them.
- Hinge iterates jitter about the optimum. We propose their average, at its best multiple.
- Log iterates under L1 creep toward it, so their centre gets momentum.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from hingejax._pytree import is_traced, pytree, select
from hingejax.losses import Scores, SimplexLoss
from hingejax.matrices import UNCHECKED
from hingejax.penalties import ElasticNet, SeparablePenalty, Weights
from hingejax.problem import Problem, correlation
from hingejax.solvers.compiling import compiled, for_sweeps
from hingejax.solvers.driver import Proposal, Report, Solver, Start
from hingejax.solvers.line_search import best_multiple
from hingejax.solvers.proximal_point import Point, iterate
from hingejax.solvers.schedule import Schedule
from hingejax.solvers.sweeps import Owners

FEWEST_SWEEPS = 4  # the rest of a round costs about one


class State(NamedTuple):
    centre: Weights
    correlation: Weights
    residual: Scores
    proposed: Weights
    schedule: Schedule
    velocity: Weights | None = None  # the centre's last move


@pytree
class DualAscent(Solver):
    max_iter = 100_000
    patience = 100

    def refusal(self, problem: Problem) -> str | None:
        return None if isinstance(problem.loss, SimplexLoss) else "it takes hinge or log loss"

    def init(self, problem: Problem, C: Any, start: Start) -> Any:
        pull, schedule = correlation(problem, start.residual), Schedule.first(problem, start)
        creeps = problem.loss.smooth and problem.penalty.is_norm
        velocity = jnp.zeros_like(pull) if creeps else None
        residual = jnp.array(start.residual)  # a copy, since each round overwrites it
        return State(start.weights, pull, residual, start.weights, schedule, velocity)

    def step(self, problem: Problem, state: Any, report: Report) -> tuple[Any, Proposal]:
        near = not problem.penalty.is_norm and state.schedule.likely_gap(report) < 20 * report.tol
        fewest = select(near, FEWEST_SWEEPS // 2, FEWEST_SWEEPS)
        spent = {name: getattr(state, name) for name in ("correlation", "residual", "velocity")}
        kept = state._replace(**dict.fromkeys(spent))
        one_round = _advance_in_place
        if not is_traced(state):
            one_round = compiled(one_round, for_sweeps(), donate="spent")
        state, sweeps = one_round(spent, problem, kept, report.brief(), fewest)
        return state, Proposal(state.proposed, state.residual, sweeps, state.schedule.promise)

    def sweep_cost(self, problem: Problem, state: Any) -> float:
        return float(jax.device_get(problem.features).cost(problem.num_classes))


def _advance_in_place(
    spent: dict[str, Any], problem: Problem, kept: State, report: Report, fewest: Any
) -> tuple[State, Array]:
    """Reuses the memory of the parts of the state that nothing else refers to."""
    return advance(problem, None, kept._replace(**spent), report, fewest)


def advance(
    problem: Problem, owners: Owners, state: State, report: Report, fewest: Any
) -> tuple[State, Array]:
    """One round, on the whole problem or on a working set, and its number of sweeps."""
    penalty, schedule = problem.penalty, state.schedule
    if penalty.is_norm:
        schedule = schedule.cooling_if_due(problem, report).braking_if_due(report)
    cooling = penalty.is_norm and schedule.cooling > 0
    sweep_cost = problem.features.cost(problem.num_classes)
    sweeps = schedule.round_length(fewest, sweep_cost, report.budget)
    # Aiming a hair inside the constraint lets cooling end on the right side of it.
    C = report.C * jnp.where(cooling, 1 - jnp.minimum(report.tol, 0.1) / 5, 1)

    scale = problem.feature_scale()
    sigma = schedule.omega * scale
    if owners is None and isinstance(penalty, SeparablePenalty) and penalty.is_norm:
        # Features that the penalty holds at zero need not shorten everyone's steps.
        held = (state.centre == 0) & (penalty.pressure(state.correlation / C) < 0.95)
        sigma *= jnp.where(held.all(axis=1, keepdims=True) & (schedule.sweeps > 0), 10, 1)
    point = Point(*state[:2], None if problem.loss.smooth else state.centre, state.velocity)
    (centre, pull, average, velocity, _), residual, curvature = iterate(
        problem, owners, C, sigma, schedule, sweeps, (point, state.residual)
    )

    dual_size = problem.total(jnp.sum(curvature * residual**2, axis=1))
    dual_loss = problem.total(problem.loss.dual_value(residual, problem.labels))
    lagrangian = dual_loss + C * penalty.value(centre) - jnp.vdot(pull, centre)
    # A sweep gains about the squared length of its step, and such gains fade as a power of time.
    gain = jnp.sum(sigma * (centre - state.centre) ** 2) / sweeps**2
    if velocity is not None:
        gain *= (1 - schedule.momentum(sweeps)) / 2  # the rest is coasting, and fades faster
    estimate = lagrangian - gain * (schedule.sweeps + sweeps) / 3
    # No optimum has a penalty above the best objective, so an overshoot does not count as size.
    overshoot = jnp.maximum(C * penalty.value(centre) / report.objective, 1)
    primal_size = jnp.sum(sigma * centre**2) / overshoot ** (2 if penalty.is_norm else 1)
    schedule = schedule.after(problem, sweeps, dual_size / primal_size, estimate)

    proposed = centre
    if average is not None:
        proposed = _without_dust(problem, average, centre, pull, residual, scale)
        proposed *= _best_multiple(problem, owners, C, proposed)
    proposed = jnp.where(cooling, state.proposed, proposed)
    resuming = cooling & (schedule.cooling == 0)
    centre = jnp.where(resuming, proposed, centre)
    velocity = None if velocity is None else jnp.where(resuming, 0, velocity)

    # Shrinking the residual by some share costs about that share of the penalty; we hope for half.
    shrinkage = 1 - 1 / jnp.maximum(penalty.dual_norm(pull / report.C), 1)
    cost = penalty.conjugate(pull / report.C) + shrinkage / 2 * penalty.value(proposed)
    schedule = schedule._replace(promise=dual_loss - report.C * cost)
    return State(centre, pull, residual, proposed, schedule, velocity), sweeps


def _without_dust(
    problem: Problem,
    average: Weights,
    centre: Weights,
    pull: Weights,
    residual: Scores,
    scale: Float[Array, "features 1"],
) -> Weights:
    """Clears the weights that linger in the average, or under L2 only decay, with no pull."""
    dust = centre == 0
    if isinstance(problem.penalty, SeparablePenalty):
        rounding = 1e-9 * problem.features.largest(jnp.abs(residual).max()) * jnp.sqrt(scale)
        dust |= (jnp.abs(pull) <= rounding) & (problem.penalty.strengths > 0)
    return jnp.where(dust, 0, average)


def _best_multiple(problem: Problem, owners: Owners, C: Any, weights: Weights) -> Any:
    if not isinstance(problem.penalty, ElasticNet):
        return 1.0
    scores, targets = problem.features.times(weights), problem.targets
    own = jnp.where(targets, scores, 0).sum(axis=1)
    rival = jnp.where(targets, -jnp.inf, scores).max(axis=1)
    counts = problem.example_weights
    if owners is not None:
        # Gathers each example's rows into one.
        example = (owners + owners.shape[1] // 2 * jnp.arange(len(owners))[:, None]).ravel()
        nothing = jnp.zeros(len(example) // 2)
        own = nothing.at[example].add(own, **UNCHECKED)
        rival = (
            (nothing - jnp.inf).at[example].max(jnp.where(counts > 0, rival, -jnp.inf), **UNCHECKED)
        )
        counts = nothing.at[example].max(counts, **UNCHECKED)
    margins, everywhere = jnp.where(counts > 0, own - rival, 0), problem.features.everywhere
    return best_multiple(everywhere(margins), everywhere(counts), problem.penalty, C, weights)
