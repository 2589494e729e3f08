"""Checks a user's own formulas where the proof leans on them, and names the one at fault.

Every bound rests on two inequalities: the loss lies above its tangents, and the penalty above
`G . W - conjugate(G)`. We test each at near and far points, among them those most likely to break
it: before a fit around random weights, and after it around the weights and the dual that it found.
"""

import math
from typing import Any

import numpy as np

from hingejax._base.shapes import Array, Scores, Weights
from hingejax._problem import envelopes
from hingejax._problem.problem import Problem

_SLACK = 1e-7  # relative, for rounding
_PROX_SLACK = 1e-4  # A prox may be iterative.
_REACHES = (1e-3, 0.03, 0.3, 1.0, 3.0, 30.0, 1e3, 1e6)
_KINK_HALVINGS = 45

MESSAGES = (
    "the loss's value must never be negative",
    "the loss is not convex: it dips under one of its own tangents",
    "the loss's prox does not minimize step * value(z) + |z - scores|^2 / 2, so one is wrong",
    "the loss's dual_value is above value(s) + residual . s for some scores, so one is wrong",
    "the penalty's value must be zero at W = 0, and never negative",
    "the penalty's prox does not minimize step * value(W) + |W - V|^2 / 2, so one is wrong, "
    "or the value is not convex",
    "the penalty's value is zero for some weights that are not, so it is no norm and has no "
    "dual_norm; leave that out, or free those weights by fit_intercept or feature_strengths",
    "the penalty's dual_norm does not match its value and prox",
    "the penalty's value is not a norm, so it needs a conjugate",
    "the penalty's conjugate does not match its value and prox",
)


def are_possible(problem: Problem) -> bool:
    return not (problem.loss.built_in and problem.penalty.formula.built_in)


def find(problem: Problem, weights: Weights, residual: Scores, C: Any) -> Array:
    """Whether each of `MESSAGES` applies."""
    import jax.numpy as jnp

    of_loss = jnp.zeros(4, bool) if problem.loss.built_in else _of_loss(problem, weights, residual)
    of_penalty = jnp.zeros(6, bool)
    if not problem.penalty.formula.built_in:
        of_penalty = _of_penalty(problem, weights, problem.correlation(residual) / C)
    return problem.features.total(1 * jnp.append(of_loss, of_penalty)) > 0


def refuse(found: Array) -> None:
    for index in np.flatnonzero(found):
        raise ValueError(MESSAGES[index])


def noise(shape: tuple[int, ...], seed: Any) -> Array:
    """From -1 to 1. It compiles faster than `jax.random`."""
    import jax.numpy as jnp

    return (
        2
        * (
            jnp.sin(jnp.arange(1.0, math.prod(shape) + 1) * (12.9898 + seed)) * 43758.5453 % 1
        ).reshape(shape)
        - 1
    )


def _of_loss(problem: Problem, weights: Weights, residual: Scores) -> Array:
    import jax
    import jax.numpy as jnp

    loss, labels, scores = problem.loss, problem.labels, problem.scores(weights)
    lines = [envelopes.tangent_at(loss, scores, labels), None, None]
    if loss.prox is not None:
        lines[1] = envelopes.tangent_near(loss, scores - residual, labels, 1.0)
    if loss.dual_value is not None:
        residual = loss.feasible(residual, labels)
        lines[2] = envelopes.Tangent(0 * scores, loss.dual_value(residual, labels), -residual)

    def at(point: Scores) -> Array:
        # Far out, a plain `log(sum(exp(s)))` overflows. NaN passes every test.
        value = jnp.nan_to_num(loss.value(point, labels), nan=jnp.nan, neginf=jnp.nan)

        def is_under(line: Any, slack: float) -> Any:
            if line is None:
                return False
            rises = line.slope * (point - line.point)
            sizes = abs(value) + abs(line.height) + abs(rises).sum(axis=1)
            rounding = 1e-12 * (1 + abs(point).sum(axis=1) + abs(line.point).sum(axis=1))
            return (value < line.height + rises.sum(axis=1) - slack * sizes - rounding).any()

        under = map(is_under, lines, (_SLACK, _PROX_SLACK, _SLACK))
        return jnp.array([(value < -1e-12 * (1 + abs(point).sum(axis=1))).any(), *under])

    size, targets = 1 + abs(scores).mean(), 1.0 * problem.targets + 0 * scores

    def along(index: Array) -> Array:
        ways = jnp.stack(
            [
                size * noise(scores.shape, index),
                targets - scores,
                -scores,
                jnp.roll(scores, index, 0) - scores,
            ]
        )
        reach = jnp.array(_REACHES)[index // 8] * (-1) ** (index // 4)
        return at(scores + reach * ways[index % 4])

    return jax.lax.map(along, jnp.arange(8 * len(_REACHES))).any(axis=0)


def _of_penalty(problem: Problem, weights: Weights, correlation: Weights) -> Array:
    import jax
    import jax.numpy as jnp

    formula, regularizer = problem.penalty.formula, problem.penalty
    weights, correlation = regularizer.as_seen(weights, correlation)
    zero, size = 0 * weights, abs(weights).mean() + 1e-3

    def conjugate(G: Weights) -> Any:
        return 0.0 if formula.conjugate is None else jnp.sum(formula.conjugate(G))

    def dual_norm(G: Weights) -> Any:
        return jnp.max(0.0 if formula.dual_norm is None else formula.dual_norm(G))

    def at(index: Array) -> Array:
        reach, random = jnp.array(_REACHES)[index // 2], noise(weights.shape, index)
        # A subgradient, from the prox of a point nearby.
        given = weights + 3 * size * reach * random
        point = formula.prox(given, size / 2)
        slope, height = (given - point) / (size / 2), formula.value(point)
        # Far along `G`, the prox nears the weights that gain most by it: the proof's worst case.
        G = jnp.where(index % 2, random, correlation)
        G /= jnp.maximum(dual_norm(G), 1)
        far = formula.prox(weights + 100 * size * reach * G, 100 * size * reach)
        idle = formula.prox(random, 1e9 * random.size)  # what the value does not see, if anything

        others = jnp.stack([zero, given, 1.01 * point, point / 2, 30 * point, far, weights])
        values, products = jax.lax.map(formula.value, others), jnp.sum(others * slope, axis=(1, 2))
        product = jnp.sum(slope * point)
        allowed = _PROX_SLACK * (abs(height) + abs(product)) + 1e-12 * (
            abs(given).sum() + abs(given * slope).sum()
        )
        margins = allowed + _PROX_SLACK * (abs(values) + abs(products))
        gains = jnp.sum(others * G, axis=(1, 2))
        is_beaten = (
            gains - values - conjugate(G)
            > _SLACK * (abs(values) + jnp.sum(abs(others * G), axis=(1, 2)))
        ).any()
        norm, miss = dual_norm(slope), abs(height + conjugate(slope * (1 - 1e-12)) - product)
        is_norm, has_conjugate = regularizer.is_norm, formula.conjugate is not None
        return jnp.array(
            [
                (values[0] != 0) | ~(values >= 0).all(),
                ~(values - height >= products - product - margins).all() | ~jnp.isfinite(height),
                is_norm
                & (abs(idle).max() > 1e-5)
                & (formula.value(idle) <= 1e-6 * formula.value(random)),
                is_norm
                & (
                    ~(norm <= 1 + _PROX_SLACK)
                    | ((height > allowed) & (norm < 1 - _PROX_SLACK))
                    | is_beaten
                ),
                is_norm & ~(miss <= allowed),
                has_conjugate
                & ((jnp.isfinite(miss) & (miss > allowed)) | jnp.isnan(miss) | is_beaten),
            ]
        )

    return jax.lax.map(at, jnp.arange(2 * len(_REACHES))).any(axis=0)


def has_kinks(problem: Problem) -> Any:
    """Whether a slope still jumps within a bracket that is halved toward its larger change."""
    import jax
    import jax.numpy as jnp

    rows = np.arange(256) % problem.scores_shape[0]
    labels, shape = problem.labels[rows], (len(rows), problem.num_classes)
    sizes = (1 + abs(problem.targets).max()) * 10.0 ** (np.arange(len(rows)) % 4 - 2)[:, None]

    def at(point: Scores) -> Array:
        return jnp.stack([point, envelopes.residual(problem.loss, point, labels)])

    def change(one: Array, other: Array) -> Array:
        return abs(one[1] - other[1]).sum(axis=1, keepdims=True)

    def halved(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = at((ends[0][0] + ends[1][0]) / 2)
        is_left = change(ends[0], middle) > change(middle, ends[1])
        return jnp.where(is_left, ends[0], middle), jnp.where(is_left, middle, ends[1])

    ends = at(sizes * noise(shape, 0)), at(sizes * noise(shape, 1))
    jumps = change(*jax.lax.fori_loop(0, _KINK_HALVINGS, halved, ends))
    return (jumps > 1e-6 * change(*ends) + 1e-9 * abs(ends[0][1]).max()).any()
