"""The augmented Lagrangian method, with semismooth Newton steps and the breakpoint line search.

Problem: any convex loss with any convex penalty. It needs only their proxes.

With estimates `R` of the residual and `U` of the penalty's subgradient, we minimize

    envelope of the loss at (X W - R / sigma)  +  envelope of the penalty at (W + U / rho)

over `W`. A Moreau envelope rounds each kink, over a width of `1 / sigma`, so Newton's method
applies, with the derivative of the prox for a Hessian. Then `R` and `U` become the envelopes' own
slopes, `sigma` and `rho` grow, and we repeat. A part that has no kinks needs no envelope, so on a
smooth problem this is plain Newton. The weights that we propose are the penalty's prox, whose zeros
are exact.

Along a line, a kink's envelope has a slope that climbs one stair of known width. So the slopes and
heights at the two ends of a bracket give every breakpoint within it, and the exact step.

Source: Li, Sun and Toh, "A highly efficient semismooth Newton augmented Lagrangian method for
solving Lasso problems" (2018); Hermans, Themelis and Patrinos, "QPALM" (2019).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from hingejax._base.arrays import select
from hingejax._base.shapes import Array, PerFeature, Scalar, Scores, Weights
from hingejax._problem import envelopes
from hingejax._problem.problem import Problem
from hingejax.solvers.driver import Proposal, Report, Solver, Start
from hingejax.solvers.line_search import Derivative
from hingejax.solvers.newton_system import centred, column_scale, gram_operations, newton_solver

GROWTH = 5.0  # of sigma, after a subproblem that was solved in few steps
FEW_STEPS, MOST_STEPS = 6, 40  # of Newton's method, in one subproblem
STIFFEST = 1e8  # sigma over the loss's own scale. Past it, rounding spoils `R`.
# That scale divides by the objective, plus the sum of `|slope * score|` over this number.
SIZES_DIVISOR = 10
WARM_STIFFNESS = 30.0  # the same, at a warm start
# Of sigma, for the penalty. Its kinks are few beside the loss's, and may be rounded more widely.
PENALTY_SHARE = 0.01
SOLVED = 0.01  # A subproblem is, when it has this share of the multipliers' move left to gain.
RIDGE_SHARE = 0.5  # of a step's gain. If the ridge accounts for more, the step cannot show that.
# A step that gains this share of the objective is idle, and ends a subproblem under slight damping.
IDLE, SLIGHT_DAMPING = 1e-14, 1e-9
ACCURACY = 0.02  # of a Newton direction, where conjugate gradients find it
MOST_BRACKETS, BISECT_EVERY = 12, 3  # in a line search; and how often one is simply halved
OVERFLOW_CUT = 30  # divides a bracket, in place of 2, if the slope at its far end is not finite
FLAT_ENOUGH = 0.01  # of the first slope along a line, where the pieces are not linear
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-4, 1e-13, 1e3  # of sigma, for the Hessian's ridge
LONG_STEP, SHORT_STEP = 0.5, 0.1  # as shares of Newton's full step
# The damping's factor after such steps, and after a direction that is uphill or not finite.
AFTER_LONG, AFTER_SHORT, AFTER_UNSOUND = 0.1, 4, 100


class Side(NamedTuple):
    """An envelope at a point: its height for each example or term, its slope, and the prox."""

    height: Array
    slope: Array
    point: Array


class Subproblem(NamedTuple):
    problem: Problem
    C: Any
    residual: Scores
    subgradient: Weights
    sigma: Scalar
    scale: PerFeature

    @property
    def steps(self) -> tuple[Scalar, PerFeature]:
        return 1 / self.sigma, 1 / (PENALTY_SHARE * self.sigma * self.scale)

    def loss(self, scores: Scores) -> Side:
        loss, labels, step = self.problem.loss, self.problem.labels, self.steps[0]
        if loss.smooth:
            point, height, slope = envelopes.tangent_at(loss, scores, labels)
            return Side(height, slope, point)
        point, height, slope = envelopes.tangent_near(
            loss, scores - step * self.residual, labels, step
        )
        return Side(height + step / 2 * jnp.sum(slope**2, axis=1), slope, point)

    def penalty(self, weights: Weights) -> Side:
        penalty, step = self.problem.penalty, self.steps[1]
        if penalty.smooth:
            slope = self.C * penalty.curvature * weights
            return Side(slope * weights / 2, slope, weights)
        point = penalty.prox(weights + step * self.subgradient, self.C * step)
        slope = self.subgradient + (weights - point) / step
        terms = penalty.terms(point)
        if not penalty.is_separable:
            return Side(self.C * terms + jnp.sum(step * slope**2) / 2, slope, point)
        terms = jnp.pad(terms, ((0, int(penalty.skips_last)), (0, 0)))
        return Side(self.C * terms + _by_term(step * slope**2, terms) / 2, slope, point)

    def gradient(self, loss: Side, penalty: Side) -> Weights:
        return self.problem.correlation(loss.slope) + penalty.slope

    def linearized(
        self, weights: Weights
    ) -> tuple[Side, Side, Callable[..., Any], Callable[..., Any]]:
        """Both sides, and how each one's slope follows its argument."""
        loss, of_loss = jax.linearize(self.loss, self.problem.scores(weights))
        penalty, of_penalty = jax.linearize(self.penalty, weights)
        return (
            loss,
            penalty,
            lambda change: jnp.nan_to_num(of_loss(change).slope),
            lambda change: jnp.nan_to_num(of_penalty(change).slope),
        )


class State(NamedTuple):
    weights: Weights
    residual: Scores
    subgradient: Weights
    sigma: Scalar
    scale: PerFeature
    damping: Scalar  # Levenberg and Marquardt's, for directions in which no kink is near
    steps: Any  # in this subproblem


@dataclass(frozen=True)
class AugmentedLagrangian(Solver):
    name = "augmented_lagrangian"
    max_iter = 3_000
    patience = 60
    horizon = 1.0

    def refusal(self, problem: Problem) -> str | None:
        has_envelope = problem.loss.smooth or problem.loss.prox or problem.num_classes == 1
        return None if has_envelope else "a loss of several scores that has kinks needs its prox"

    def init(self, problem: Problem, C: Any, start: Start) -> State:
        weights = problem.empty_model()[0] if start.weights is None else start.weights
        problem, means = centred(problem)
        weights = _shifted(weights, means)
        residual, subgradient = jnp.zeros(problem.scores_shape), jnp.zeros(problem.weights_shape)
        own = problem.residual_of(problem.scores(weights))
        sigma = stiffness_scale(problem, own, problem.primal(weights, C))
        if start.residual is not None:
            residual, subgradient = start.residual, problem.correlation(start.residual)
            sigma *= WARM_STIFFNESS
        scale = problem.penalty.metric(column_scale(problem))
        return State(
            weights, residual, subgradient, sigma, scale, jnp.asarray(FIRST_DAMPING), jnp.asarray(0)
        )

    def step(self, problem: Problem, state: State, report: Report) -> tuple[State, Proposal]:
        problem, means = centred(problem)
        sub = Subproblem(
            problem, report.C, state.residual, state.subgradient, state.sigma, state.scale
        )
        loss, penalty, of_loss, of_penalty = sub.linearized(state.weights)
        gradient, ridge = sub.gradient(loss, penalty), state.damping * state.sigma * state.scale
        direction = -newton_solver(problem, of_loss, of_penalty, ridge, ACCURACY)(gradient)
        is_sound = jnp.isfinite(direction).all() & (jnp.vdot(gradient, direction) <= 0)
        direction = jnp.where(is_sound, direction, 0)
        # The residual that the step foresees balances the penalty, however the scores were rounded.
        foreseen = -loss.slope - of_loss(problem.features.times(direction))
        length, loss, penalty = search(sub, state.weights, direction, loss, penalty)

        gained = -jnp.vdot(gradient, direction)
        is_idle = gained <= IDLE * report.objective
        # A short step means that the Hessian missed kinks that were near.
        factor = jnp.where(length < SHORT_STEP, AFTER_SHORT, 1)
        factor = jnp.where((length > LONG_STEP) | is_idle, AFTER_LONG, factor)
        factor = jnp.where(is_sound, factor, AFTER_UNSOUND)
        damping = jnp.clip(state.damping * factor, LEAST_DAMPING, MOST_DAMPING)
        state = state._replace(
            weights=state.weights + length * direction, damping=damping, steps=state.steps + 1
        )
        moved = jnp.sum(sub.steps[1] * (penalty.slope - state.subgradient) ** 2)
        moved += sub.steps[0] * problem.total(jnp.sum((loss.slope + state.residual) ** 2, axis=1))
        is_newtons = (length > LONG_STEP) & (jnp.sum(ridge * direction**2) <= RIDGE_SHARE * gained)
        is_solved = is_newtons & (gained <= SOLVED * moved)
        is_solved |= is_idle & (state.damping < SLIGHT_DAMPING)
        is_solved &= is_sound
        sizes = problem.total(abs(loss.slope * loss.point).sum(axis=1))
        value = report.objective + sizes / SIZES_DIVISOR
        stiffest = STIFFEST * stiffness_scale(problem, loss.slope, value)
        sigma = state.sigma * jnp.where(state.steps <= FEW_STEPS, GROWTH, math.sqrt(GROWTH))
        sigma = jnp.where(is_solved, jnp.minimum(sigma, stiffest), state.sigma / GROWTH)
        renewed = state._replace(
            residual=-loss.slope, subgradient=penalty.slope, sigma=sigma, steps=0 * state.steps
        )
        renewed = renewed._replace(
            damping=jnp.maximum(damping * state.sigma / sigma, LEAST_DAMPING)
        )
        residual = jnp.where(is_solved, foreseen, -loss.slope)
        state = select(is_solved | (state.steps >= MOST_STEPS), renewed, state)
        return state, Proposal(
            _shifted(penalty.point, -means), residual, 1, work=self.step_work(problem)
        )

    def step_work(self, problem: Problem) -> float:
        """Roughly in nanoseconds."""
        return 1e5 + min(
            gram_operations(problem) / 10, 100 * problem.features.entries * problem.num_classes
        )


def _shifted(weights: Weights, means: Array) -> Weights:
    return weights.at[-1].add(means @ weights)


def stiffness_scale(problem: Problem, residual: Scores, objective: Any) -> Scalar:
    """The curvature of a quadratic loss that would have this residual and this value."""
    scale = problem.total(jnp.sum(residual**2, axis=1)) / objective
    return jnp.where(jnp.isfinite(scale) & (scale > 0), scale, 1.0)


class _End(NamedTuple):
    """Of a bracket on the line."""

    length: Scalar
    loss: Side
    penalty: Side
    slope: Scalar


def search(
    sub: Subproblem, weights: Weights, direction: Weights, loss: Side, penalty: Side
) -> tuple[Scalar, Side, Side]:
    """The best length up to 1, and both sides there. It is exact if no term has two kinks."""
    problem, devices = sub.problem, sub.problem.features
    scores, change = problem.scores(weights), devices.times(direction)
    counts, steps = problem.example_weights, sub.steps

    def end(length: Any, loss: Side, penalty: Side) -> _End:
        slope = problem.total(jnp.sum(loss.slope * change, axis=1)) + jnp.vdot(
            penalty.slope, direction
        )
        return _End(length, loss, penalty, jnp.where(jnp.isfinite(slope), slope, jnp.inf))

    def narrowed(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        low, high, _, length, count = carry
        tried = end(
            length, sub.loss(scores + length * change), sub.penalty(weights + length * direction)
        )
        is_short = (tried.slope < 0) & (count > 0)
        low, high = select(is_short, (tried, high), (low, tried))
        is_done = abs(tried.slope) <= -FLAT_ENOUGH * first.slope
        is_done |= (tried.slope <= 0) & (count == 0)
        span = high.length - low.length
        of_loss = _stairs(
            low.loss, high.loss, change, span, None if problem.loss.smooth else steps[0], counts
        )
        of_penalty = _stairs(
            low.penalty,
            high.penalty,
            direction,
            span,
            None if problem.penalty.smooth else steps[1],
            1 / devices.total(1),
        )
        ahead = of_loss.plus(of_penalty).first_zero(span, devices)
        # Where the pieces are far from linear, as an exponential is, the model may creep.
        is_plain = (ahead > 0) & (ahead < span) & (count % BISECT_EVERY != BISECT_EVERY - 1)
        length = low.length + jnp.where(
            is_plain, ahead, span / jnp.where(jnp.isfinite(high.slope), 2, OVERFLOW_CUT)
        )
        return low, high, tried, length, jnp.where(is_done, MOST_BRACKETS + 1, count + 1)

    first = end(jnp.zeros(()), loss, penalty)
    start = first, first, first, jnp.ones(()), 0
    low, _, tried, _, count = lax.while_loop(
        lambda carry: carry[-1] < MOST_BRACKETS, narrowed, start
    )
    return select(count > MOST_BRACKETS, tried, low)[:3]


def _stairs(
    low: Side, high: Side, change: Array, span: Scalar, step: Any, counts: Any
) -> Derivative:
    """One stair for each term, placed so that the area under it is the term's rise in height."""
    first, rise = _by_term(low.slope * change, low.height), high.slope - low.slope
    jumps = _by_term(rise * change, low.height)
    base = jnp.sum(counts * first)
    if step is None:
        return Derivative(
            base, jnp.sum(counts * jumps) / span, jnp.zeros(0), jnp.zeros(0), jnp.zeros(0)
        )
    widths = jnp.where(
        jumps > 0, jnp.minimum(_by_term(step * rise**2, low.height) / jumps, span), 0
    )
    starts = span - widths / 2 - (high.height - low.height - span * first) / jumps
    starts = jnp.where(jumps > 0, jnp.clip(jnp.nan_to_num(starts), 0, span - widths), 0)
    return Derivative(
        base, 0.0, starts.ravel(), (counts * jnp.maximum(jumps, 0)).ravel(), widths.ravel()
    )


def _by_term(entries: Array, terms: Array) -> Array:
    """Sums the entries that belong to one term: none, a row, or all."""
    if jnp.ndim(terms) == 0:
        return entries.sum()
    return entries if entries.shape == terms.shape else entries.sum(axis=1).reshape(terms.shape)
