"""The sweeps of one round of dual ascent in JAX, each followed by a proximal step."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from hingejax._base.shapes import Array, Scalar, Scores, Weights
from hingejax._problem.indexing import sliced, with_slice
from hingejax._problem.problem import Problem
from hingejax.solvers import proximal_point as method
from hingejax.solvers import schedule
from hingejax.solvers.batches import Batches, uniform
from hingejax.solvers.schedule import Schedule

SEED_STRIDE = 1_000_003  # more than a round has sweeps
LEAST_CURVATURE = 1e-6  # for an empty row
OUT_OF_PLAY = -1e100  # the score of a class that may not move


class Point(NamedTuple):
    centre: Weights
    correlation: Weights
    average: Weights  # of this round's centres
    residual: Scores

    def mapped(self, change: Callable[[Weights], Weights]) -> "Point":
        return Point(
            change(self.centre), change(self.correlation), change(self.average), self.residual
        )


class Sizes(NamedTuple):
    """Of each weight, or each feature, over the working set."""

    squares: Weights
    scale: Weights  # the metric
    sharers: Any  # the devices that move it


class Steps(NamedTuple):
    """What stays the same through a round, for each weight or each feature."""

    sigma: Weights
    strengths: Weights
    slopes: Weights  # of a weight against its correlation, times the devices that move it


class Examples(NamedTuple):
    """What stays the same through a round, for each example of each batch."""

    targets: Array
    counts: Array  # their weights, which are zero for padding
    offset: Array | None
    curvature: Array  # negative for a class that is not in play


class Round(NamedTuple):
    problem: Problem
    C: Any
    now: Schedule
    in_play: Scores
    batches: Batches
    sizes: Sizes

    def run(self, point: Point, count: Any, seed: Any) -> tuple[Point, Array]:
        """The point after so many sweeps; and two sums whose ratio is the mean curvature."""
        problem, _, now, in_play, batches, _ = self
        steps = self._steps(point)
        counts, in_play = map(batches.by_batch, (problem.example_weights[:, None], in_play))
        # Any split of a weight into two factors gives a bound. Its roots let light examples move.
        roots = jnp.sqrt(counts)
        examples = Examples(
            batches.by_batch(problem.targets),
            counts,
            None if problem.offset is None else batches.by_batch(problem.offset),
            jnp.where(in_play, roots * batches.overlap(roots * in_play, steps.slopes), -1),
        )

        def one(index: Array, carry: tuple[Weights, Point]) -> tuple[Weights, Point]:
            weights, (*arrays, residual) = carry
            speed = 1 / schedule.pace(problem, now, index).temperature
            own = seed * SEED_STRIDE + index
            weights, residual = self._sweep(weights, residual, examples, steps.slopes, speed, own)
            weights, centre, correlation, average = batches.by_parts(
                partial(self._recentred, index), (problem.features.total(weights), *arrays), steps
            )
            return weights, Point(centre, correlation, average, residual)

        first = point.mapped(batches.narrow)._replace(residual=batches.by_batch(point.residual))
        weights = self._best(0, first.centre, first.correlation, steps)
        last = lax.fori_loop(0, count, one, (weights, first))[1].mapped(batches.widen)
        residual = point.residual.at[batches.rows].set(last.residual, mode="drop")
        held = counts * in_play
        # Their sum over devices would not wait for the loop, and XLA may mix up sums that overlap.
        sums = jnp.array([jnp.sum(held * examples.curvature), jnp.sum(held * roots)])
        return last._replace(residual=residual), sums

    def _steps(self, point: Point) -> Steps:
        problem, C, now, _, batches, (squares, scale, sharers) = self
        penalty, (centre, correlation, *_) = problem.penalty, point
        sigma, strengths = now.omega * scale, penalty.strengths

        def throughout(holds: Weights) -> Weights:
            """For all the weights that share a step size."""
            return holds if sigma.shape[1] > 1 else holds.all(axis=1, keepdims=True)

        if penalty.is_separable and penalty.is_norm:
            is_idle = (centre == 0) & (penalty.prox(correlation / method.IDLE_SHARE, C) == 0)
            sigma *= jnp.where(throughout(is_idle) & correlation.any(), method.IDLE_DAMPING, 1)
        if penalty.is_separable and schedule.anneals(problem):
            is_guarded = throughout(centre == 0) & (now.temperature > 1)
            strengths = strengths * jnp.where(is_guarded, method.ENTRY_FACTOR, 1)
        if penalty.is_separable and problem.has_intercept:
            sigma = method.hastened(sigma, penalty.strengths == 0, squares, C * penalty.curvature)
        sigma, strengths, sharers = map(batches.narrow, (sigma, strengths, sharers))
        curvature = C * penalty.with_strengths(strengths).curvature
        return Steps(sigma, strengths, sharers / (sigma + curvature))

    def _best(self, index: Any, centre: Weights, correlation: Weights, steps: Steps) -> Weights:
        """The weights for this correlation, at the temperature of that sweep."""
        step = 1 / (schedule.pace(self.problem, self.now, index).temperature * steps.sigma)
        penalty = self.problem.penalty.with_strengths(steps.strengths)
        return penalty.prox(centre + step * correlation, self.C * step)

    def _recentred(self, index: Any, arrays: tuple, steps: Steps) -> tuple:
        """Reads the correlation off the sum of the devices' weights, and moves the centre."""
        (weights, centre, correlation, average), devices = arrays, self.problem.features.total(1)
        temperature, share, momentum = schedule.pace(self.problem, self.now, index)
        moved = weights - devices * self._best(index, centre, correlation, steps)
        correlation += moved * temperature / steps.slopes
        found = self._best(index, centre, correlation, steps)
        centre = jnp.where(found == 0, 0, found + momentum * (found - average))
        weights = self._best(index + 1, centre, correlation, steps)
        return weights, centre, correlation, average + share * (found - average)

    def _sweep(
        self,
        weights: Weights,
        residual: Array,
        examples: Examples,
        slopes: Weights,
        speed: Scalar,
        seed: Any,
    ) -> tuple[Weights, Scores]:
        """Raises the dual, while `weights += speed * slopes * X^T (change of R)`, by batch."""
        problem, batches = self.problem, self.batches
        every = jnp.arange(len(batches.rows))
        order = jnp.argsort(uniform(len(every), seed) + (every >= batches.count))

        def visit(position: Array, carry: tuple[Weights, Scores]) -> tuple[Weights, Scores]:
            (weights, residual), batch = carry, order[position]
            targets, counts, offset, bends, own = jax.tree.map(
                lambda each: sliced(each, batch, 1)[0], (*examples, residual)
            )
            scores = batches.times(batch, weights) + (0 if offset is None else offset)
            dual = targets - own
            rise = problem.loss.dual_step(
                jnp.maximum(dual, 0) if problem.loss.on_simplex else dual,
                jnp.where(bends < 0, OUT_OF_PLAY, scores),
                targets,
                speed * abs(bends) + LEAST_CURVATURE,
            )
            change = jnp.where(counts > 0, -rise, 0)
            weights = batches.add(batch, weights, speed * counts * change, slopes)
            return weights, with_slice(residual, (own + change)[None], batch)

        return lax.fori_loop(0, batches.count, visit, (weights, residual))
