"""The barrier method: the last resort for few weights or few examples, however badly conditioned.

Problem: any loss of the kernel's, with an elastic net or the group penalty.

A logarithmic barrier of weight `mu` rounds each kink: of a loss, of its slope, and of a norm. That
is `kinks.py`. Newton's method with a line search nears the minimum of the smooth function that
results; then `mu` falls, and we repeat. At each minimum the gap is about `mu` for each kink. It
takes more steps than the interior-point method, but no step can fail.

Source: Boyd and Vandenberghe, "Convex Optimization" (2004), section 11.3.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hingejax._base.shapes import Scores, Weights
from hingejax._cpu import kinks
from hingejax._cpu.barrier_step import Plan, newton_step, plan_for
from hingejax._cpu.bisection import flat_length
from hingejax._cpu.reductions import with_zeros
from hingejax._cpu.sides import CLEARING, Side, curvatures
from hingejax._problem.host_matrices import dense
from hingejax._problem.host_problem import HostProblem
from hingejax.losses.multiclass import row_sums
from hingejax.solvers.driver import Proposal, Report, Solver, Start

FALL = 10.0  # of `mu`, from one minimum to the next
# A point is centred when a step would gain this share of the gap; or, if it is to end the fit, of
# `mu`, since only then is the foreseen dual surely feasible.
CENTRED = 0.1
# Steps toward one minimum, after which rounding must be what holds it up: early, and within `tol`.
MOST_STEPS, MOST_LATE_STEPS = 50, 15
# Of the `mu` that would do for `tol`: the least that is tried, and the least that insists on zeros.
LEAST_MU, LAST_CLEARING = 1e-6, 1e-3
# Of the same: the most at which clearing gets a step. With one at each, a fit takes a third longer.
FIRST_MENDING = 10
# Of the same: if no proof has come by then, the steps are taken to lack digits. Without that, a
# wide lasso with an offset of 1e4 and no intercept never ends in one.
PROOF_IS_DUE = 1e-2
TYPICAL_STEPS = 40
FLAT_ENOUGH = 0.1  # of the first slope along a line


class State(NamedTuple):
    weights: Weights
    scores: Scores  # carried along toward each minimum, since new products with `X` would jitter
    mu: float
    plan: Plan
    # As the last step foresaw them: the residual, and the slope of the penalty's norm.
    residual: Scores | None = None
    pull: Weights | None = None


class Barrier(Solver):
    name = "barrier"
    horizon = 0.5

    def init(self, problem: HostProblem, C: float, start: Start) -> State:
        weights, objective = problem.empty_model()
        if start.weights is not None and (value := problem.primal(start.weights, C)) < objective:
            weights, objective = dense(start.weights), value
        if problem.num_classes > 1 and not problem.penalty.is_elastic:  # as `newton_step` assumes
            weights = weights - weights.mean(axis=1, keepdims=True)
        mu = objective / kinks.count(problem)
        return State(weights, problem.scores(weights), mu, plan_for(problem))

    def step(self, problem: HostProblem, state: State, report: Report) -> tuple[State, Proposal]:
        """To the minimum at this `mu`."""
        C, mu, count, steps = report.C, state.mu, kinks.count(problem), 0
        last = state.weights
        while True:
            before, steps = state.weights, steps + 1
            state, gain = _stepped(problem, state, report)
            gap = mu * count / problem.primal(state.weights, C)
            enough, most = (count, MOST_STEPS) if gap > report.tol else (1, MOST_LATE_STEPS)
            is_centred = not gain > CENTRED * mu * enough or np.array_equal(before, state.weights)
            if is_centred or steps >= min(most, report.budget) or report.must_stop():
                break
        exhausted = not gap > LEAST_MU * report.tol
        # The residual that the step foresees balances the penalty, however the scores were rounded.
        proposed = partial(_proposed, problem, state, last, gap, report), state.residual
        work, plan = steps * state.plan.work, plan_for(problem, gap < PROOF_IS_DUE * report.tol)
        state = state._replace(scores=problem.scores(state.weights), mu=mu / FALL, plan=plan)
        return state, Proposal(*proposed, steps, gap, work, exhausted)

    def expected_work(self, problem: HostProblem, start: Start) -> float:
        return TYPICAL_STEPS * plan_for(problem).work if problem.penalty.is_separable else math.inf


def _sides(
    problem: HostProblem,
    state: State,
    C: float,
    residual: Scores | None = None,
    pull: Weights | None = None,
) -> tuple[Side, Side]:
    loss = kinks.of_loss(problem, state.scores, state.mu, residual)
    return loss, kinks.of_penalty(problem, state.weights, C, state.mu, pull)


def _stepped(problem: HostProblem, state: State, report: Report) -> tuple[State, float]:
    """After one Newton step; and twice what that promised to gain."""
    C, counts = report.C, problem.example_weights[:, None]
    loss, penalty = _sides(problem, state, C, state.residual, state.pull)
    direction, change, slope, gain = newton_step(
        problem, state.plan, loss, penalty, report.must_stop
    )
    pull = penalty.slope + penalty.response(direction)
    pull -= C * problem.penalty.curvature * (state.weights + direction)
    state = state._replace(residual=-slope / np.where(counts > 0, counts, 1), pull=pull)
    return _searched(problem, state, direction, change, C), gain


def _searched(
    problem: HostProblem, state: State, direction: Weights, change: Scores, C: float
) -> State:
    """Where the slope along a line is nearly zero."""

    def moved(length: float) -> State:
        weights, scores = state.weights + length * direction, state.scores + length * change
        return state._replace(weights=weights, scores=scores)

    def slope(length: float) -> float:
        loss, penalty = _sides(problem, moved(length), C)
        return np.vdot(loss.slope, change) + np.vdot(penalty.slope, direction)

    first = slope(0)
    return moved(flat_length(slope, -FLAT_ENOUGH * first) if first < 0 else 0.0)


def _proposed(
    problem: HostProblem, state: State, last: Weights, gap: float, report: Report
) -> Weights:
    """With zeros, unless they still cost too much when `mu` is more than small enough.

    `last` is the minimum before this one.
    """
    weights, is_held = state.weights, _is_held(problem, state, gap, report.C)
    if gap > FIRST_MENDING * report.tol:
        return np.where(is_held, 0, weights)
    if gap > LAST_CLEARING * report.tol:
        return _cleared(problem, state, is_held, report)
    # A large feature's weight can be needed, and yet cost less than `mu`. It does not fall with it.
    sizes = abs if problem.penalty.is_elastic else lambda rows: row_sums(abs(rows))
    is_held &= sizes(weights) * math.sqrt(FALL) <= sizes(last)
    cleared = _cleared(problem, state, is_held, report)
    return with_zeros(problem, cleared, weights, report.C, report.tol / 2)


def _is_held(problem: HostProblem, state: State, gap: float, C: float) -> np.ndarray:
    """The barrier leaves no zeros. These are the weights that only it keeps from being so."""
    penalty, weights = problem.penalty, state.weights
    slope = kinks.of_penalty(problem, weights, C, state.mu).slope
    shares = penalty.share_of_threshold(slope / C - penalty.curvature * weights)
    # A weight that is needed has a share that misses 1 by about `mu`, and not by its root.
    is_held = (1 - shares > math.sqrt(gap / kinks.count(problem))) & (not penalty.smooth)
    return is_held & (problem.by_feature(penalty.strengths)[:, None] > 0)


def _cleared(problem: HostProblem, state: State, is_held: np.ndarray, report: Report) -> Weights:
    """With those weights at zero, and the rest making up for them."""
    weights = state.weights
    if not is_held.any():
        return weights
    loss, penalty = _sides(problem, state, report.C)
    stiffness = is_held * CLEARING * (penalty.own + curvatures(problem, loss))
    if not problem.penalty.is_elastic:  # `newton_step` needs a group's classes to be held alike.
        stiffness = stiffness.max(axis=1, keepdims=True)
    pulled = Side(stiffness * weights, penalty.own + stiffness, penalty.cross)
    flat = loss._replace(slope=0 * loss.slope)
    step = newton_step(problem, state.plan, flat, pulled, report.must_stop)
    return np.where(is_held, 0, weights + step.direction)
