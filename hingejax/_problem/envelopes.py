"""Tangents of a loss: a true lower bound at each point, found without knowing its conjugate.

If `a` is a subgradient of the loss at `z`, then `loss(s) >= loss(z) + a . (s - z)` for every `s`.
A prox step from `v` gives such a pair, with `a = (v - z) / step`. That `a` is also the gradient at
`v` of the loss's Moreau envelope, which has no kinks.
"""

from typing import Any, NamedTuple

import numpy as np

from hingejax._base.shapes import Array, Labels, PerExample, Scores
from hingejax.losses import Loss

# How nearly the search finds a prox: as a share of its bracket, and of the scores' size.
_OF_BRACKET, _OF_SCORES = 1e-8, 2e-12
_MOST_HALVINGS = 200  # A loss such as `exp` can start the search from far too wide a bracket.


class Tangent(NamedTuple):
    """The line that has this `height` at `point`, and lies under the function everywhere."""

    point: Array
    height: Array
    slope: Array


def residual(loss: Loss, scores: Scores, labels: Labels) -> Scores:
    if loss.residual is not None:
        return loss.residual(scores, labels)
    import jax

    return -jax.grad(lambda scores: loss.value(scores, labels).sum())(scores)


def tangent_at(loss: Loss, scores: Scores, labels: Labels) -> Tangent:
    return Tangent(scores, loss.value(scores, labels), -residual(loss, scores, labels))


def tangent_near(loss: Loss, scores: Scores, labels: Labels, step: Any) -> Tangent:
    """At the prox of `scores`."""
    if loss.prox is None:
        return _searched(loss, scores, labels, step)
    point = loss.prox(scores, labels, step)
    return Tangent(point, loss.value(point, labels), (scores - point) / step)


def dual_values(tangent: Tangent) -> PerExample:
    """Each is at most the loss's `dual_value` at the residual `-slope`."""
    return tangent.height - (tangent.slope * tangent.point).sum(axis=1)


def _searched(loss: Loss, given: Scores, labels: Labels, step: Any) -> Tangent:
    """With one score the prox is a search along a line, for which the loss's value is enough."""
    import jax
    import jax.numpy as jnp

    middle, radius = _bisected(*jax.lax.stop_gradient((loss, given, labels, step)))

    def at(point: Scores) -> tuple[Scores, Scores, Scores]:
        slope, bend = jax.jvp(
            lambda z: -residual(loss, z, labels), (point,), (jnp.ones_like(point),)
        )
        return loss.value(point, labels)[:, None], slope, bend

    (low, low_slope, low_bend), (high, high_slope, high_bend) = (
        at(middle - radius),
        at(middle + radius),
    )
    jump, bend = high_slope - low_slope, jnp.maximum(low_bend, high_bend)
    has_kink = jump > 8 * radius * bend + 1e-14 * abs(low_slope)
    jump = jnp.where(jump > 0, jump, 1)
    # At a kink the two ends' tangents meet. Elsewhere one step of Newton's method finishes.
    kink = middle + (low - high + radius * (low_slope + high_slope)) / jnp.where(has_kink, jump, 1)
    at_kink = jnp.clip((given - kink) / step, low_slope, high_slope)
    elsewhere = (low_slope + bend * (given - middle + radius)) / (1 + step * bend)
    slope = jnp.where(has_kink, at_kink, elsewhere)
    # Any mixture of the two tangents lies under the loss as well.
    point, share = given - step * slope, jnp.clip((slope - low_slope) / jump, 0, 1)
    low, high = (
        low + low_slope * (point - middle + radius),
        high + high_slope * (point - middle - radius),
    )
    return Tangent(point, (low + share * (high - low))[:, 0], slope)


def _bisected(loss: Loss, given: Scores, labels: Labels, step: Any) -> tuple[Scores, Scores]:
    """A point within a small radius of the prox, and that radius."""
    import jax
    import jax.numpy as jnp

    other_end = given + jnp.clip(step * residual(loss, given, labels), -1e30, 1e30)
    rounding = _OF_SCORES * (abs(given) + abs(given).mean()) + np.finfo(float).tiny ** 0.5

    def radius(low: Scores, high: Scores) -> Scores:
        return rounding + _OF_BRACKET * jnp.minimum(abs(given - low), abs(given - high))

    def is_wide(bracket: tuple[Any, ...]) -> Any:
        low, high, count = bracket
        return (high - low > radius(low, high)).any() & (count < _MOST_HALVINGS)

    def halved(bracket: tuple[Any, ...]) -> tuple[Any, ...]:
        low, high, count = bracket
        middle = (low + high) / 2
        is_past = middle - step * residual(loss, middle, labels) > given
        return jnp.where(is_past, low, middle), jnp.where(is_past, middle, high), count + 1

    start = jnp.minimum(given, other_end), jnp.maximum(given, other_end), 0
    low, high, _ = jax.lax.while_loop(is_wide, halved, start)
    return (low + high) / 2, radius(low, high)
