"""The proximal Newton method, for smooth losses.

Problem: any built-in smooth loss, with any built-in penalty.

Each step minimizes the penalty plus a quadratic model of the loss, and then searches along the
line to that point. Under L1 only a working set of weights moves: those that are nonzero, and the
strongest candidates among the rest. A small C is neared in steps, as on a path.
`newton_models.py` has the ways to minimize the model. Work is in rough nanoseconds.

Source: Yuan, Ho and Lin, "An improved GLMNET for L1-regularized logistic regression" (2012).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hingejax._base.shapes import Weights
from hingejax._cpu.coordinate_descent import coordinate_work
from hingejax._cpu.expansion import Derivatives, Expansion, loss_at, product_work
from hingejax._cpu.newton_models import Minimizer
from hingejax._problem.host_matrices import dense, nonzeros_by_row
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.problem import Problem
from hingejax.solvers.driver import Proposal, Report, Solver, Start, built

SUFFICIENT_FALL = 0.01  # of what the model promised, for a step to be taken
# A quadratic falls by half of what its slope promised. A loss that flattens out falls by more than
# this, and its step is then stretched. Imbalanced log loss takes six steps with that, nine without.
AMPLE_FALL, STRETCH = 0.55, 1.5
MOST_STRETCHES = 4  # since some losses fall for ever
ROUNDING = 1e-14  # of the objective. A smaller rise or fall is taken for rounding.
SHORT_STEP, SHORTEST_STEP = 0.3, 1e-9  # of a full step. At the second, the search gives up.
# Damping falls by this factor after a full step. After a short one it rises by the same, and to at
# least the second number over the root of the step's length.
DAMPING_FACTOR, FIRST_DAMPING = 10, 1e-4
# A sample can miss the curvature of a few examples, and steps then fall short of full. It grows by
# this factor each time. Without that, log loss on eight distant blobs takes five times as many.
SAMPLE_GROWTH = 3.0
# A step is idle unless the objective falls, or the gap does to this share. So many may be in a row.
GAP_PROGRESS, MOST_IDLE = 0.9, 3
# Aimed at a small C from the start, L1 lets in more weights than the examples can tell apart, and
# they leave slowly. So with few examples to a feature, and a C so many times under the empty
# model's, C falls by a factor in each step. Without that, squared hinge on gene counts takes ten
# times as long. Log loss with several scores loses as often as it gains.
FEW_EXAMPLES, SMALL_C, CONTINUATION = 4, 30, 3
# That a fit is expected to take: passes of coordinate descent, or else products with the Hessian.
PASSES, MULTICLASS_PASSES, PRODUCTS = 400, 3_000, 300


@dataclass
class State:
    weights: Weights
    loss: Derivatives
    correlation: Weights
    minimizer: Minimizer
    C: float  # that the last step aimed at
    gap: float = 1.0
    idle_steps: int = 0
    damping: float = 0.0
    sampling: float = 1.0


class Newton(Solver):
    name = "newton"
    max_iter = 1_000
    horizon = 2.0

    def refusal(self, problem: Problem) -> str | None:
        if problem.loss.smooth and problem.loss.in_kernel and problem.penalty.in_kernel:
            return None
        return "it takes a built-in smooth loss, and a built-in penalty"

    def init(self, problem: HostProblem, C: float, start: Start) -> State:
        weights, empty = problem.empty_model()
        if start.weights is not None:
            given = dense(start.weights)
            loss = loss_at(problem, problem.scores(given))
            if loss.total + C * problem.penalty.value(given) < empty:
                return State(given, loss, problem.correlation(loss.residual), Minimizer(), C)
        loss = loss_at(
            problem, problem.with_offset(np.full(problem.scores_shape, problem.best_constant()))
        )
        correlation = problem.correlation(loss.residual)
        first = _first_C(problem, weights, correlation, C)
        return State(weights, loss, correlation, Minimizer(), first)

    def step(self, problem: HostProblem, state: State, report: Report) -> tuple[State, Proposal]:
        if state.C > report.C:
            entering = _entering_C(problem, state.weights, state.correlation)
            state.C = max(report.C, min(state.C, entering / CONTINUATION))
        C, loss, weights = state.C, state.loss, state.weights
        model = Expansion(
            problem, C, weights, state.correlation, loss.second, state.damping, state.sampling
        )
        target, work = state.minimizer.minimize(model, report)
        work += 2 * product_work(problem) + 30 * loss.scores.size

        length, fall, found, tried = _line_search(model, loss, target)
        if length > SHORTEST_STEP:
            state.weights, state.loss = _least_shift(problem, found), tried
            state.correlation = problem.correlation(tried.residual)
        state.sampling *= SAMPLE_GROWTH if length < 1 else 1
        if length >= 1:
            state.damping /= DAMPING_FACTOR
        elif length < SHORT_STEP:
            state.damping = max(DAMPING_FACTOR * state.damping, FIRST_DAMPING / length**0.5)
        gap = _likely_gap(problem, report.C, state)
        has_gained = fall > 0 or gap < GAP_PROGRESS * state.gap
        state.idle_steps = 0 if has_gained else state.idle_steps + 1
        state.gap = gap
        return state, Proposal(
            state.weights, state.loss.residual, 1, gap, work, state.idle_steps > MOST_IDLE
        )

    def expected_work(self, problem: HostProblem, start: Start) -> float:
        """Of products with the Hessian, or passes of coordinate descent: more for more weights."""
        if problem.penalty.l1 is not None and start.weights is not None:
            features = built(start.weights).nonzero()[0]
            passes = PASSES if problem.num_classes == 1 else max(MULTICLASS_PASSES, len(features))
            return passes * coordinate_work(problem, features)
        return PRODUCTS * product_work(problem)


class _Step(NamedTuple):
    length: float
    fall: float  # of the objective; zero if rounding could account for it
    weights: Weights
    loss: Derivatives


def _line_search(model: Expansion, loss: Derivatives, target: Weights) -> _Step:
    """By Armijo's rule. A full step takes the model's own point, whose zeros are exact."""
    problem, C, direction = model.problem, model.C, target - model.weights
    change, value = problem.features.times(direction), C * problem.penalty.value(model.weights)
    promised = np.vdot(model.correlation, direction) + value - C * problem.penalty.value(target)
    rounding = ROUNDING * (loss.total + value)

    def step_of(length: float) -> _Step:
        weights = target if length == 1 else model.weights + length * direction
        there = loss_at(problem, loss.scores + length * change)
        fall = loss.total + value - there.total - C * problem.penalty.value(weights)
        return _Step(length, 0.0 if abs(fall) <= rounding else fall, weights, there)

    step = step_of(1.0)
    if step.fall > AMPLE_FALL * promised > 0:
        for _ in range(MOST_STRETCHES):
            longer = step_of(STRETCH * step.length)
            # On a flat part of the loss an example has no curvature. Without any, steps crawl.
            if not (longer.fall > step.fall and longer.loss.second.all()):
                break
            step = longer
        return step
    while step.length > SHORTEST_STEP:
        if step.fall >= SUFFICIENT_FALL * step.length * promised - rounding:
            break
        step = step_of(step.length / 2)
    return step


def _first_C(problem: HostProblem, weights: Weights, correlation: Weights, C: float) -> float:
    examples, features = problem.features.shape
    if problem.penalty.l1 is None or problem.num_classes > 1 or examples >= FEW_EXAMPLES * features:
        return C
    entering = _entering_C(problem, weights, correlation)
    return entering if entering > SMALL_C * C else C


def _entering_C(problem: HostProblem, weights: Weights, correlation: Weights) -> float:
    """Below which another weight would leave zero."""
    is_out = (weights == 0) & (problem.penalty.strengths > 0)
    return np.where(is_out, problem.penalty.share_of_threshold(correlation), 0).max()


def _least_shift(problem: HostProblem, weights: Weights) -> Weights:
    """Log loss ignores a shift of a feature's weights in all classes. L1 is least at the median."""
    classes, penalty = problem.num_classes, problem.penalty
    if classes == 1 or not (penalty.is_elastic and penalty.is_norm):
        return weights
    rows = np.flatnonzero(2 * nonzeros_by_row(weights) > classes)
    middle = np.sort(weights[rows], axis=1)[:, [(classes - 1) // 2, classes // 2]]
    weights[rows] -= np.clip(0, *middle.T)[:, None]
    return weights


def _likely_gap(problem: HostProblem, C: float, state: State) -> float:
    """The loss's side of the gap is zero at its own gradient, and of second order near it."""
    penalty, weights, correlation = problem.penalty, state.weights, state.correlation
    shrink = 1 / max(float(penalty.dual_norm(correlation / C)), 1)
    value = C * float(penalty.value(weights))
    gap = (
        value
        + C * float(penalty.conjugate(correlation / C))
        - shrink * np.vdot(correlation, weights)
    )
    gap = abs(gap) + (1 - shrink) ** 2 * state.loss.total / 2
    if problem.has_intercept:  # whose correlation the certificate must remove
        moved = abs(correlation[-1]).sum() / max(
            problem.total(abs(state.loss.residual)).sum(), 1e-300
        )
        gap += moved * (state.loss.total + value)
    return min(gap / max(state.loss.total + value, 1e-300), 1)
