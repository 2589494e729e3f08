"""The exact breakpoint line search.

Problem: minimize a convex, piecewise quadratic function along a line, such as `P(W + t V)`.

Along a line, each example's hinge loss is the maximum of one straight line per class, and
`|w + t v|` has one kink. So the derivative in `t` is a staircase plus, for L2, a ramp. We list the
stairs (the breakpoints), find the two between which the derivative crosses zero, and solve there.
Halving the list finds them in a few passes, as quickselect does; sorting it would take longer, and
could not be shared among devices.

Source: Moore and DeNero (2011), section 5. Stairs that have a width come from a Moreau envelope,
as in Hermans, Themelis and Patrinos, "QPALM" (2019).
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from hingejax._base.shapes import Array, Scalar, Weights
from hingejax._problem.matrices import Dense
from hingejax._problem.problem import Problem
from hingejax._problem.regularizer import Regularizer
from hingejax.losses.multiclass import lines

_FLAT = 1e-13  # of the size of its terms, under which a derivative counts as zero
_MEAN_SLACK = 1e-9  # so that rounding cannot put the mean of equal logarithms below them all
_ONE_DEVICE = Dense(None)


class Derivative(NamedTuple):
    """`base + ramp * t`, and stairs that each rise by a `jump`, from a breakpoint over a `width`.

    >>> stairs = Derivative(base=-3.0, ramp=0.0, breakpoints=jnp.array([4.0, 1.0, 2.0]), jumps=2.0)
    >>> float(stairs.root())
    2.0
    """

    base: Any
    ramp: Any
    breakpoints: Array
    jumps: Any
    widths: Any = 0.0

    def plus(self, other: "Derivative") -> "Derivative":
        sides = (jnp.broadcast_arrays(*side[2:]) for side in (self, other))
        stairs = (jnp.append(ours, theirs) for ours, theirs in zip(*sides, strict=True))
        return Derivative(self.base + other.base, self.ramp + other.ramp, *stairs)

    def at(self, t: Any) -> Scalar:
        """Just to the right of `t`."""
        past = t - self.breakpoints
        climbed = jnp.where(past >= self.widths, 1, jnp.where(past > 0, past / self.widths, 0))
        return self.base + self.ramp * t + jnp.sum(self.jumps * climbed)

    def root(self) -> Scalar:
        """Where it crosses zero; of a flat stretch, the point nearest to zero."""
        # If the way down is to the left, the mirror image has it to the right.
        rise = jnp.sum(self.jumps * jnp.ones_like(self.breakpoints))
        mirror = self._replace(base=-self.base - rise, breakpoints=-self.breakpoints - self.widths)
        is_right = self.at(0.0) < 0
        own = Derivative(*(jnp.where(is_right, a, b) for a, b in zip(self, mirror, strict=True)))
        return jnp.where(is_right, 1, -1) * own.first_zero() + 0.0

    def first_zero(self, limit: Any = jnp.inf, devices: Any = _ONE_DEVICE) -> Scalar:
        """The least `t` from 0 to `limit` at which it is not negative. Each device holds a part."""
        starts, ends = self.breakpoints, self.breakpoints + self.widths
        places = jnp.append(starts, ends) if jnp.ndim(self.widths) else starts
        logs, flat = (
            jnp.log(jnp.where(places > 0, places, 1)),
            _FLAT * devices.total(abs(self.base)),
        )

        def inside(low: Any, high: Any) -> Array:
            return (low < places) & (places < high)

        def halved(bracket: tuple[Any, Any]) -> tuple[Any, Any]:
            among = inside(*bracket)
            middle = devices.total(jnp.sum(among * logs)) / devices.total(jnp.sum(among))
            lower = among & (logs <= middle + _MEAN_SLACK * (1 + abs(middle)))
            pivot = devices.largest(jnp.max(lower * places, initial=0))
            is_past = devices.total(self.at(pivot)) >= -flat
            return jnp.where(is_past, bracket[0], pivot), jnp.where(is_past, pivot, bracket[1])

        low, high = lax.while_loop(
            lambda bracket: devices.total(jnp.sum(inside(*bracket))) > 0,
            halved,
            (jnp.zeros(()), jnp.asarray(limit, float)),
        )
        rising = jnp.where((starts <= low) & (low < ends), self.jumps / jnp.asarray(self.widths), 0)
        value, slope = devices.total(self.at(low)), devices.total(self.ramp + jnp.sum(rising))
        return jnp.where(
            devices.total(self.at(0.0)) >= -flat, 0, jnp.minimum(low - value / slope, high)
        )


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


def penalty_derivative(
    penalty: Regularizer, C: Any, weights: Array, direction: Array
) -> Derivative:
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
    penalty, features = problem.penalty, problem.features
    offsets = lines(problem.scores(weights), problem.labels)
    change = features.times(direction)
    slopes = change - jnp.take_along_axis(change, problem.labels[:, None], axis=1)
    derivative = envelope_derivative(offsets, slopes, problem.example_weights)
    return derivative.plus(penalty_derivative(penalty, C, weights, direction)).root()


def best_multiple(problem: Problem, margins: Array, C: Any, weights: Weights) -> Scalar:
    """The best `t >= 0` for `t * weights`, from the examples' margins under `weights`.

    Along this ray no example changes its best rival, so each has a single breakpoint.
    """
    loss = kink_derivative(jnp.ones_like(margins), -margins, problem.example_weights)
    terms, share = problem.penalty.along_ray(weights), C / problem.features.total(1)
    assert terms is not None
    whole = loss._replace(base=loss.base + share * terms[0], ramp=2 * share * terms[1])
    return whole.first_zero(devices=problem.features)
