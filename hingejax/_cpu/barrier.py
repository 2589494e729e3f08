"""The barrier method: the last resort for few weights or few examples, however badly conditioned.

Problem: any loss of the kernel's, with an elastic net or the group penalty.

A logarithmic barrier of weight `mu` rounds each kink: of a loss, of its slope, and of a norm.
Newton's method with a line search minimizes the smooth function that results; then `mu` falls, and
we repeat. At each minimum the gap is about `mu` for each kink. It takes more steps than the
interior-point method, but no step can fail.

Source: Boyd and Vandenberghe, "Convex Optimization" (2004), section 11.3.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hingejax._base.shapes import Scores, Weights
from hingejax._cpu.barrier_step import newton_step, refined_step, step_work
from hingejax._cpu.bisection import MOST_TRIES, flat_length
from hingejax._cpu.expansion import loss_at
from hingejax._cpu.forms import label_size
from hingejax._cpu.hessian import others
from hingejax._cpu.reductions import with_zeros
from hingejax._cpu.sides import Side, curvatures
from hingejax._problem.host_problem import HostProblem
from hingejax.losses.binary import margins
from hingejax.losses.multiclass import lines, row_sums
from hingejax.solvers.driver import Proposal, Report, Solver, Start

FALL = 10.0  # of `mu`, from one minimum to the next
CENTRED = 0.1  # A point is, when a step would gain this share of `mu`.
MOST_STEPS = 50  # toward one minimum, after which rounding must be what holds it up
# Of the `mu` that would do for `tol`: the least that is tried, and the least that insists on zeros.
LEAST_MU, LAST_CLEARING = 1e-6, 1e-3
TYPICAL_STEPS = 80
FLAT_ENOUGH = 0.1  # of the first slope along a line
# A free weight costs `mu` for each time that it adds so many margins to a typical score. Otherwise
# the barrier can push it away for ever, as it would the intercept of a class without examples.
FREE_REACH = 1e4
CLEARING = 1e16  # times its column's own curvature, which holds a weight at zero


class State(NamedTuple):
    weights: Weights
    scores: Scores  # carried along toward each minimum, since new products with `X` would jitter
    mu: float
    last_minimum: Weights | None = None


class Barrier(Solver):
    name = "barrier"
    horizon = 0.5

    def init(self, problem: HostProblem, C: float, start: Start) -> State:
        weights, objective = problem.empty_model()
        return State(weights, problem.scores(weights), objective / _kinks(problem))

    def step(self, problem: HostProblem, state: State, report: Report) -> tuple[State, Proposal]:
        """To the minimum at this `mu`, and on toward the next."""
        C, mu, counts, steps = report.C, state.mu, problem.example_weights[:, None], 0
        while True:
            sides = _loss(problem, state.scores, mu), _penalty(problem, state.weights, C, mu)
            direction, change, foreseen, gain = newton_step(problem, *sides, report)
            before, steps = state.weights, steps + 1
            state = _searched(problem, state, direction, change, C)
            is_centred = not gain > CENTRED * mu or np.array_equal(before, state.weights)
            if is_centred or steps >= min(MOST_STEPS, report.budget) or report.must_stop():
                break
        # The residual that the step foresees balances the penalty, however the scores were rounded.
        residual = -foreseen / np.where(counts > 0, counts, 1)
        gap = mu * _kinks(problem) / problem.primal(state.weights, C)
        exhausted = not gap > LEAST_MU * report.tol
        proposed = partial(_proposed, problem, state, gap, report)
        last = state.last_minimum
        state = State(state.weights, problem.scores(state.weights), mu / FALL, state.weights)
        if last is not None:  # Near its end the path of minima is a straight line in `mu`.
            direction = (state.weights - last) / FALL
            state = _searched(problem, state, direction, problem.features.times(direction), C)
        return state, Proposal(
            proposed, residual, steps, gap, steps * step_work(problem), exhausted
        )

    def expected_work(self, problem: HostProblem, start: Start) -> float:
        return TYPICAL_STEPS * step_work(problem) if problem.penalty.is_separable else math.inf


def _kinks(problem: HostProblem) -> int:
    of_loss = math.prod(problem.scores_shape) if problem.loss.in_kernel in _ROUNDED else 0
    return of_loss + 2 * math.prod(problem.weights_shape)


def _loss(problem: HostProblem, scores: Scores, mu: float) -> Side:
    counts = problem.example_weights[:, None]
    if rounded := _ROUNDED.get(str(problem.loss.in_kernel)):
        residual, second = rounded(problem, scores, mu / np.where(counts > 0, counts, 1))
    else:
        _, _, residual, second = loss_at(problem, scores)
    return Side.of_loss(*(np.where(counts > 0, counts * part, 0) for part in (-residual, second)))


def _rounded_hinge(problem: HostProblem, scores: Scores, mu: np.ndarray) -> tuple[Scores, Scores]:
    """`min_t t - mu sum_k log(t - line_k)`: its residual, and `a` of its Hessian as in `gram`."""
    labels, is_binary = problem.labels.astype(int), problem.num_classes == 1
    heights = lines(scores * [0, 1] if is_binary else scores, labels)
    depths, level = (heights.max(axis=1, keepdims=True) - heights) / mu, np.ones_like(mu)
    for _ in range(MOST_TRIES):  # Newton's method, for the level at which the dual sums to 1
        total = row_sums(dual := 1 / (level + depths))
        if not total.max() > 1 + 1e-14:
            break
        level += total * (total - 1) / row_sums(dual**2)
    is_own, second = np.arange(dual.shape[1]) == labels[:, None], dual**2 / mu
    residual = np.where(is_own, others(dual), -dual) / total
    if is_binary:
        return residual[:, 1:], second[:, :1] * second[:, 1:] / row_sums(second)
    return residual, second


def _rounded_square(problem: HostProblem, scores: Scores, mu: np.ndarray) -> tuple[Scores, Scores]:
    """`min_t t^2 - mu log(t - shortfall)`, for squared hinge loss, whose slope has a kink."""
    signs = 2.0 * problem.labels[:, None] - 1
    shortfall = 1 - margins(scores, problem.labels)[:, None]
    root = np.sqrt(shortfall**2 + 2 * mu)
    mass = np.where(shortfall > 0, shortfall + root, 2 * mu / (root + abs(shortfall)))
    return signs * mass, mass / root


def _rounded_huber(problem: HostProblem, scores: Scores, mu: np.ndarray) -> tuple[Scores, Scores]:
    """Its residual is `(|e + delta| - |e - delta|) / 2` at the error `e`. We round both."""
    assert problem.loss.band
    errors, delta = problem.labels[:, None] - scores, problem.loss.band.highest
    width = mu + (mu / delta) ** 2  # squared. It costs about `mu`, whichever is larger.
    above, below = (np.sqrt((errors + shift) ** 2 + width) for shift in (delta, -delta))
    total = above + below
    spread = delta**2 + width - errors**2
    # `(total^2 - 4 e^2) / 2`, without its cancellation
    slack = np.where(
        spread > 0, above * below + spread, 4 * errors**2 * width / (above * below - spread)
    )
    return 2 * delta * errors / total, delta * slack / (above * below * total)


def _rounded_hinges(problem: HostProblem, scores: Scores, mu: np.ndarray) -> tuple[Scores, Scores]:
    """For each side of a regression's loss, `min_t t - mu log(t) - mu log(t - line)`."""
    assert problem.loss.band
    lowest, highest, epsilon, _ = problem.loss.band
    slopes = np.array([lowest, highest])[:, None, None]
    heights = (slopes * (problem.labels[:, None] - scores) - abs(slopes) * epsilon) / mu
    lesser = 2 / (2 + abs(heights) + np.sqrt(heights**2 + 4))  # of its dual and the complement
    residual = slopes * np.where(heights > 0, 1 - lesser, lesser)
    second = (slopes * lesser) ** 2 / (1 + (lesser / (1 - lesser)) ** 2) / mu
    return residual.sum(axis=0), second.sum(axis=0)


_ROUNDED = {
    "hinge": _rounded_hinge,
    "squared_hinge": _rounded_square,
    "huber": _rounded_huber,
    "two_hinges": _rounded_hinges,
}


def _penalty(problem: HostProblem, weights: Weights, C: float, mu: float) -> Side:
    """A norm's term becomes `min_t C t - mu log(t^2 - |w|^2)`."""
    penalty = problem.penalty
    scaled = (
        C * weights * (threshold := penalty.threshold if penalty.is_elastic else penalty.strengths)
    )
    root = np.sqrt(mu**2 + (scaled**2 if penalty.is_elastic else row_sums(scaled**2)))
    bend, curvature = (C * threshold) ** 2 / (mu + root), C * penalty.curvature
    rest = 0 if penalty.is_elastic else others(scaled**2)
    own = bend * (mu + rest / (mu + root)) / root + curvature
    cross = (not penalty.is_elastic) * scaled * np.sqrt(bend / (root * (mu + root)))
    if problem.has_free_weights:
        mean_squares = problem.moments[0] / problem.example_weights.sum()
        unit = (penalty.strengths == 0) * mean_squares / (FREE_REACH * label_size(problem)) ** 2
        far = 1 + unit * weights**2
        curvature, own = curvature + mu * unit / far**0.5, own + mu * unit / far**1.5
    return Side((bend + curvature) * weights, own, cross)


def _searched(
    problem: HostProblem, state: State, direction: Weights, change: Scores, C: float
) -> State:
    """Where the slope along a line is nearly zero."""

    def moved(length: float) -> State:
        weights, scores = state.weights + length * direction, state.scores + length * change
        return state._replace(weights=weights, scores=scores)

    def slope(length: float) -> float:
        weights, scores, mu, _ = moved(length)
        loss, penalty = _loss(problem, scores, mu), _penalty(problem, weights, C, mu)
        return np.vdot(loss.slope, change) + np.vdot(penalty.slope, direction)

    first = slope(0)
    return moved(flat_length(slope, -FLAT_ENOUGH * first) if first < 0 else 0.0)


def _proposed(problem: HostProblem, state: State, gap: float, report: Report) -> Weights:
    """With zeros, unless they still cost too much when `mu` is more than small enough."""
    cleared = _cleared(problem, state, gap, report)
    if gap > LAST_CLEARING * report.tol:
        return cleared
    return with_zeros(problem, cleared, state.weights, report.C, report.tol / 2)


def _cleared(problem: HostProblem, state: State, gap: float, report: Report) -> Weights:
    """The barrier leaves no zeros. This clears the weights that it holds, and mends the rest."""
    weights, C, mu = state.weights, report.C, state.mu
    loss, penalty = _loss(problem, state.scores, mu), _penalty(problem, weights, C, mu)
    shares = problem.penalty.share_of_threshold(
        penalty.slope / C - problem.penalty.curvature * weights
    )
    # A weight that is needed has a share that misses 1 by about `mu`, and not by its root.
    is_held = 1 - shares > math.sqrt(gap / _kinks(problem))
    is_held &= problem.by_feature(problem.penalty.strengths)[:, None] > 0
    if problem.penalty.smooth or not is_held.any():
        return weights
    stiffness = is_held * CLEARING * (penalty.own + curvatures(problem, loss))
    pulled = Side(stiffness * weights, penalty.own + stiffness, penalty.cross)
    direction = refined_step(problem, loss._replace(slope=0 * loss.slope), pulled, report)[0]
    return np.where(is_held, 0, weights + direction)
