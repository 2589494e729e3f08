"""The exact line search on regularized hinge loss.

Problem: minimize `P(W + t V)` over the real number `t`.

Along a line, each example's loss is the maximum of one straight line per class, and `|w + t v|`
has one kink. So the derivative in `t` is a staircase plus, for L2, a ramp. We list the stairs
(the breakpoints), sort them, and walk up to where the derivative crosses zero.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from hingejax._core.problem import Problem
from hingejax._shapes import Array, Scalar, Weights
from hingejax.losses import Hinge
from hingejax.penalties import ElasticNet


class Derivative(NamedTuple):
    """`base + ramp * t + sum(jumps[breakpoints < t])`."""

    base: Any
    ramp: Any
    breakpoints: Array
    jumps: Array

    def plus(self, other: "Derivative") -> "Derivative":
        return Derivative(
            self.base + other.base,
            self.ramp + other.ramp,
            jnp.concatenate([self.breakpoints, other.breakpoints]),
            jnp.concatenate([self.jumps, other.jumps]),
        )

    def root(self) -> Scalar:
        """Where the derivative crosses zero; of a flat stretch, the point nearest to zero."""
        places, jumps = lax.sort((self.breakpoints, self.jumps), num_keys=1, is_stable=False)
        # Piece k lies between breakpoints k - 1 and k.
        left, right = jnp.append(-jnp.inf, places), jnp.append(places, jnp.inf)
        stairs = self.base + jnp.append(0, jnp.cumsum(jumps))
        flat = jnp.abs(stairs) <= 1e-13 * jnp.abs(self.base)
        zero = jnp.where(flat & (self.ramp == 0), 0, -stairs / self.ramp)
        # Where each piece's own zero lies; pieces before the root put it past their right end.
        piece = jnp.argmax(zero <= right)
        return jnp.maximum(zero[piece], left[piece])


def envelope_derivative(
    offsets: Array,
    slopes: Array,
    example_weights: Array,
) -> Derivative:
    """The derivative of `sum_i weight_i * max_k (offsets[i, k] + t * slopes[i, k])`."""

    def overtake(top: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Any]:
        """From each example's top line to the steeper one that crosses it first."""
        offset, slope = top
        crossings = jnp.where(slopes > slope, (offset - offsets) / (slopes - slope), jnp.inf)
        first = crossings.min(axis=1, keepdims=True)
        found = first < jnp.inf
        line = crossings.argmin(axis=1, keepdims=True)
        offset = jnp.take_along_axis(offsets, line, axis=1)
        steeper = jnp.where(found, jnp.take_along_axis(slopes, line, axis=1), slope)
        return (offset, steeper), (jnp.where(found, first, 0), steeper - slope)

    # Far to the left, the line with the least slope is on top.
    slope = slopes.min(axis=1, keepdims=True)
    offset = jnp.where(slopes == slope, offsets, -jnp.inf).max(axis=1, keepdims=True)
    _, (breakpoints, jumps) = lax.scan(overtake, (offset, slope), length=slopes.shape[1] - 1)
    jumps = jumps * example_weights[:, None]
    return Derivative(example_weights @ slope[:, 0], 0.0, breakpoints.ravel(), jumps.ravel())


def kink_derivative(offsets: Array, slopes: Array, example_weights: Array) -> Derivative:
    """`envelope_derivative` for two lines: `sum_i weight_i * max(0, offset_i + t * slope_i)`."""
    breakpoints = jnp.where(slopes != 0, -offsets / slopes, 0)
    base = example_weights @ jnp.minimum(slopes, 0)
    return Derivative(base, 0.0, breakpoints, example_weights * jnp.abs(slopes))


def penalty_derivative(penalty: ElasticNet, C: Any, weights: Array, direction: Array) -> Derivative:
    """The derivative of `C * penalty(weights + t * direction)`."""
    kinks = C * penalty.threshold * jnp.abs(direction)
    bend = C * penalty.curvature * direction
    breakpoints = jnp.where(direction != 0, -weights / direction, 0).ravel()
    kept = 0 if penalty.l1 is None else kinks.size
    return Derivative(
        base=jnp.sum(bend * weights - kinks),
        ramp=jnp.sum(bend * direction),
        breakpoints=breakpoints[:kept],
        jumps=2 * kinks.ravel()[:kept],
    )


def best_step(problem: Problem, C: Any, weights: Weights, direction: Weights) -> Scalar:
    loss, penalty, features = problem.loss, problem.penalty, problem.features
    assert isinstance(loss, Hinge) and isinstance(penalty, ElasticNet)
    offsets = loss.lines(features.times(weights), problem.labels)
    change = features.times(direction)
    slopes = change - jnp.take_along_axis(change, problem.labels[:, None], axis=1)
    derivative = envelope_derivative(offsets, slopes, problem.example_weights)
    return derivative.plus(penalty_derivative(penalty, C, weights, direction)).root()


def best_multiple(
    margins: Array, example_weights: Array, penalty: ElasticNet, C: Any, weights: Weights
) -> Scalar:
    """The best `t >= 0` for `t * weights`, from the examples' margins under `weights`.

    Along this ray no example changes its best rival, so each has a single breakpoint.
    """
    loss = kink_derivative(jnp.ones_like(margins), -margins, example_weights)
    ramp = C * jnp.sum(penalty.curvature * weights**2)
    base = loss.base + C * jnp.sum(penalty.threshold * jnp.abs(weights))
    return jnp.maximum(loss._replace(base=base, ramp=ramp).root(), 0)
