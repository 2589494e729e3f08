"""The loop inside a round of dual ascent: sweep the examples, then move the centre.

A sweep works on weights in units of `root`, in which every weight has the same slope. What it did
to them tells how `G` changed, and the prox turns that into the next centre.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from hingejax.losses import Scores
from hingejax.penalties import BasePenalty, SeparablePenalty, Weights
from hingejax.problem import Problem
from hingejax.solvers.schedule import Schedule
from hingejax.solvers.sweeps import Owners, sweep

BLOCK_ROWS = 4096  # few enough to stay in the cache from one operation to the next


class Point(NamedTuple):
    centre: Weights
    pull: Weights  # G
    average: Weights | None  # of this round's centres
    velocity: Weights | None  # the centre's last move
    swept: Any = None  # the weights that a sweep works on


class Metric(NamedTuple):
    penalty: BasePenalty
    sigma: Float[Array, "features 1"]
    root: Float[Array, "features 1"]


def iterate(
    problem: Problem,
    owners: Owners,
    C: Any,
    sigma: Float[Array, "features 1"],
    schedule: Schedule,
    sweeps: Array,
    start: tuple[Point, Scores],
) -> tuple[Point, Scores, Float[Array, "examples 1"]]:
    """The point and the residual after so many sweeps, and each example's curvature."""
    metric = Metric(problem.penalty, sigma, lax.rsqrt(sigma + C * problem.penalty.curvature))
    scaled = replace(problem, features=problem.features.scale_columns(metric.root))
    curvature = scaled.features.overlap(problem.example_weights[:, None])

    def slope(index: Any) -> Any:
        return 1 / schedule.temperature(problem, index) if problem.penalty.is_norm else 1.0

    def weights(index: Any, point: Point, metric: Metric, pull: Weights) -> Weights:
        """Those that a pull gives, at this sweep."""
        penalty, sigma, _ = metric
        centre = point.centre
        if point.velocity is not None:
            centre += schedule.momentum(index) * point.velocity
        step = slope(index) / (sigma if isinstance(penalty, SeparablePenalty) else sigma[0, 0])
        return penalty.prox(centre + step * pull, C * step)

    def ready(index: Any, point: Point, metric: Metric) -> Point:
        return point._replace(swept=weights(index, point, metric, point.pull) / metric.root)

    def recentred(index: Array, point: Point, metric: Metric) -> Point:
        change = point.swept - ready(index, point, metric).swept
        pull = point.pull + change / (metric.root * slope(index))
        centre = weights(index, point, metric, pull)
        average, velocity = point.average, point.velocity
        if average is not None:
            average += 4 / (index + 4) * (centre - average)  # later sweeps count for more
        if velocity is not None:
            velocity = jnp.where(centre == 0, 0, centre - point.centre)
        return ready(index + 1, Point(centre, pull, average, velocity), metric)

    def one_sweep(index: Array, carry: tuple[Point, Scores]) -> tuple[Point, Scores]:
        (point, residual), seed = carry, schedule.sweep_seed(index)
        swept, residual = sweep(
            scaled, owners, curvature, point.swept, residual, slope(index), seed
        )
        point, move = point._replace(swept=swept), partial(recentred, index)
        if owners is None:
            return move(point, metric), residual
        return _by_blocks(move, point, metric, problem.features.used_columns), residual

    point, residual = lax.fori_loop(0, sweeps, one_sweep, (ready(0, start[0], metric), start[1]))
    return point, residual, curvature


def _by_blocks(
    move: Callable[[Point, Metric], Point], point: Point, metric: Metric, used: Any
) -> Point:
    """`move(point, metric)` on a working set, but for its unused room, which can be most of it."""
    size = min(BLOCK_ROWS, len(point.centre))  # the room is a power of two

    def read(tree: Any, start: Any) -> Any:
        block = partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=size)
        return jax.tree.map(lambda array: block(array) if jnp.ndim(array) else array, tree)

    def write(point: Point, start: Any, block: Point) -> Point:
        put = partial(lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
        return jax.tree.map(put, point, block)

    def visit(number: Any, carry: tuple[Point, Any, Point]) -> tuple[Point, Any, Point]:
        # As in a sweep, writing the last block before reading this one lets XLA work in place.
        point, start = write(*carry), number * size
        return point, start, move(*read((point, metric), start))

    return write(*lax.fori_loop(0, -(-used // size), visit, (point, 0, read(point, 0))))
