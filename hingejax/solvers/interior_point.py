"""Mehrotra's predictor-corrector method, for problems with few weights.

Problem: hinge or log loss with L1, L2 or both. The optimality conditions are

    scores + margin * (1 - Y) - entropy * log A + s = a constant for each example
    G = curvature * W + U,   W = p - q
    A s = p (threshold - U) = q (threshold + U) = mu,   with every factor positive

at `mu = 0`. Newton's method follows them as `mu` falls. It takes some tens of iterations whatever
the scale of the features, which is why it reaches tolerances that first-order methods cannot;
each factorizes a matrix of weights by weights, which is why it is for small problems only.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int

from hingejax._pytree import pytree, select
from hingejax.losses import Scores, SimplexLoss
from hingejax.penalties import ElasticNet, Weights
from hingejax.problem import Problem
from hingejax.solvers.driver import Proposal, Report, Solver, Start

MAX_WEIGHTS = 10_000


class Point(NamedTuple):
    """The complementary pairs are `dual` with `slack`, and `parts` with `room`."""

    weights: Float[Array, " unknowns"]
    dual: Scores
    slack: Scores
    parts: Float[Array, "2 unknowns"]  # p and q
    room: Float[Array, "2 unknowns"]  # threshold - U and threshold + U


class State(NamedTuple):
    point: Point
    # The features of a support. Without one it is None, or `vmap` would copy all for each C.
    columns: Float[Array, "examples unknowns"] | None
    complementarity: Array  # the sum of the products, which the gap follows
    ridge: Array  # the share of the diagonal that is added to keep the matrix definite


@pytree
class InteriorPoint(Solver):
    """With a `support` of flat indices, only those weights move; indices past the end are idle."""

    support: Int[Array, " unknowns"] | None = None
    max_iter = 300
    patience = 25
    ends_soon = True

    def refusal(self, problem: Problem) -> str | None:
        if not (isinstance(problem.loss, SimplexLoss) and isinstance(problem.penalty, ElasticNet)):
            return "it takes hinge or log loss with an L1, L2 or elastic net penalty"
        if np.prod(problem.weights_shape) > MAX_WEIGHTS:
            return f"it takes at most {MAX_WEIGHTS:,} weights"
        return None

    def _unknowns(self, problem: Problem, values: Any, idle: float = 0.0) -> Array:
        flat = jnp.broadcast_to(values, problem.weights_shape).ravel()
        if self.support is None:
            return flat
        return flat.at[self.support].get(mode="fill", fill_value=idle)

    def _weights(self, problem: Problem, unknowns: Array) -> Weights:
        if self.support is not None:
            everything = jnp.zeros(np.prod(problem.weights_shape))
            unknowns = everything.at[self.support].set(unknowns, mode="drop")
        return unknowns.reshape(problem.weights_shape)

    def _strengths(self, problem: Problem, C: Any) -> tuple[Array, Array]:
        penalty = problem.penalty
        assert isinstance(penalty, ElasticNet)
        return (
            self._unknowns(problem, C * penalty.threshold),
            self._unknowns(problem, C * penalty.curvature, idle=1.0),
        )

    @jax.jit
    def init(self, problem: Problem, C: Any, start: Start) -> State:
        classes = problem.num_classes
        # A weakly typed state would have the step compiled twice.
        threshold, _ = self._strengths(problem, jnp.float64(C))
        room = jnp.tile(jnp.where(threshold > 0, threshold, 1), (2, 1))
        point = Point(
            weights=jnp.zeros_like(threshold),
            dual=jnp.where(problem.targets, 0.8, jnp.float64(0)) + 0.2 / classes,  # so G is small
            slack=jnp.ones(problem.scores_shape),
            parts=_mean_weight(problem) / (classes * room),
            room=room,
        )
        chosen = self.support
        columns = None if chosen is None else problem.features.take_columns(chosen // classes)
        return State(point, columns, jnp.float64(np.inf), jnp.float64(1e-14))

    @jax.jit
    def step(self, problem: Problem, state: State, report: Report) -> tuple[State, Proposal]:
        point, unit = state.point, _mean_weight(problem)
        kinked = self._strengths(problem, report.C)[0] > 0
        direction_to = self._newton(problem, report.C, state)
        pairs = problem.features.total(point.dual.size) + 2 * kinked.sum()

        def mu(point: Point) -> Array:
            products = unit * problem.features.total(jnp.sum(point.dual * point.slack))
            return (products + jnp.sum(kinked * point.parts * point.room)) / pairs

        def longest_step(change: Point) -> Array:
            falls = [jnp.max(-d / x) for x, d in zip(point[1:], change[1:], strict=True)]
            return 1 / problem.features.largest(jnp.stack([*falls, 1e-3]).max())

        def moved(change: Point, length: Array) -> Point:
            return jax.tree.map(lambda x, d: x + jnp.minimum(length, 1) * d, point, change)

        def refine(turn: Array, carry: tuple[Point, Array]) -> tuple[Point, Array]:
            """The predictor aims at zero; the corrector at what the predictor showed possible."""
            change, target = carry
            change = direction_to(
                target / unit - change.dual * change.slack,
                target - change.parts * change.room,
                jnp.where(turn == 0, 1, 3),  # only the step that is taken needs refining
            )
            return change, mu(point) * (mu(moved(change, longest_step(change))) / mu(point)) ** 3

        # As a loop, the two solves are compiled once.
        change, _ = jax.lax.fori_loop(0, 2, refine, (jax.tree.map(jnp.zeros_like, point), 0.0))
        ahead = moved(change, 0.99 * longest_step(change))
        # If rounding defeated the factorization, stay, and try again with more ridge.
        worked = jnp.isfinite(mu(ahead))
        point, ridge = select(worked, (ahead, state.ridge), (point, 10 * state.ridge))
        state = State(point, state.columns, mu(point) * pairs, ridge)
        return state, self._without_dust(problem, report.C, point)

    def _newton(self, problem: Problem, C: Any, state: State) -> Callable[..., Point]:
        """Factorizes the system; returns the step toward given complementarity products."""
        loss, (weights, dual, slack, parts, room) = problem.loss, state.point
        assert isinstance(loss, SimplexLoss)
        threshold, curvature = self._strengths(problem, C)
        kinked, sign = threshold > 0, np.array([[1.0], [-1.0]])

        def scores(unknowns: Array) -> Scores:
            return problem.features.times(self._weights(problem, unknowns))

        def pull(residual: Scores) -> Array:
            return self._unknowns(problem, problem.correlation(residual))

        # The dual moves by J (change of scores), with J = diag(a) - a a^T / sum(a).
        a = dual / (slack + loss.entropy)
        largest = jnp.argmax(a, axis=1, keepdims=True) == np.arange(problem.num_classes)
        shares = a / _class_sum(a)

        def respond(change: Scores) -> Scores:
            # J ignores constants, and removing this one spares the largest entry cancellation.
            change -= _class_sum(jnp.where(largest, change, 0))
            return a * (change - _class_sum(shares * change))

        stiffness = jnp.where(kinked, 1 / jnp.sum(parts / room, axis=0), 0)
        matrix = self._gram(problem, state.columns, a) + jnp.diag(curvature + stiffness)
        if problem.has_intercept:
            # Adding a constant to all the intercepts changes nothing: hold their sum still.
            free = (threshold == 0) & (curvature == 0)
            matrix += jnp.outer(free, free) * jnp.min(jnp.diag(matrix), where=free, initial=1e300)
        matrix += jnp.diag(state.ridge * jnp.diag(matrix))
        factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)

        gain = scores(weights) + loss.margin * ~problem.targets
        if loss.entropy:
            gain -= loss.entropy * jnp.log(dual)
        tracked = jnp.where(kinked, (room[1] - room[0]) / 2, 0)
        imbalance = pull(problem.targets - dual) - curvature * weights - tracked

        def direction_to(dual_target: Array, parts_target: Array, solves: Array) -> Point:
            slip = jnp.where(kinked, parts_target / room - parts, 0)
            drift = slip[0] - slip[1]

            def solve(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
                change, dual_change = carry
                error = imbalance - pull(dual_change) - curvature * change
                more = cho_solve((factor, True), error - stiffness * (change - drift))
                return change + more, dual_change + respond(scores(more))

            # The later rounds are iterative refinement, without which the last digits are lost.
            start = jnp.zeros_like(weights), respond(gain + dual_target / dual)
            change, dual_change = jax.lax.fori_loop(0, solves, solve, start)
            room_change = -sign * stiffness * (change - drift)
            return Point(
                weights=change,
                dual=dual_change,
                slack=(dual_target - slack * dual_change) / dual - slack,
                parts=slip - parts * room_change / room,
                room=room_change,
            )

        return direction_to

    def _gram(self, problem: Problem, columns: Any, a: Scores) -> Array:
        """`X^T J X` over the unknowns."""
        features, classes = problem.weights_shape
        shares = problem.example_weights[:, None] * a / _class_sum(a)
        # J's rows sum to zero. Its diagonal is the sum of the rest, which avoids cancellation.
        if self.support is None:
            columns = problem.features.take_columns(jnp.arange(features))
            first, second = np.triu_indices(classes, 1)
            blocks = _weighted_grams(columns, (shares[:, first] * a[:, second]).T)
            block = np.zeros((classes, classes), int)
            block[first, second] = block[second, first] = np.arange(len(first))
            same = np.eye(classes, dtype=bool)[:, :, None, None]
            across = jnp.where(same, 0, blocks[block])
            gram = jnp.where(same, sum(across[:, [k]] for k in range(classes)), -across)
            gram = gram.transpose(2, 0, 3, 1).reshape(features * classes, -1)
        else:
            own, diagonal = self.support % classes, shares * (a @ (1 - np.eye(classes)))
            gram = jnp.where(
                own[:, None] == own,
                (columns * diagonal[:, own]).T @ columns,
                -(columns * shares[:, own]).T @ (columns * a[:, own]),
            )
        return problem.features.total(gram)

    def _without_dust(self, problem: Problem, C: Any, point: Point) -> Proposal:
        """An interior point has no zeros. Of each complementary pair, clears the smaller."""
        threshold, curvature = self._strengths(problem, C)
        residual = problem.loss.feasible(problem.targets - point.dual, problem.labels)
        weights = point.weights
        # A weight's size is what it can add to a score; its slack is a share of the threshold.
        scale = self._unknowns(problem, problem.features.column_maxima())
        slack = point.room.min(axis=0) / threshold
        weights = jnp.where((threshold > 0) & (jnp.abs(weights) * scale < slack), 0, weights)
        if not problem.loss.smooth:
            largest = problem.features.largest(residual.max())
            live = jnp.where(point.dual > point.slack * largest, point.dual, 0)
            live = jnp.where(problem.targets, 0, -live)
            pull = problem.correlation(problem.loss.feasible(live, problem.labels))
            unused = (curvature > 0) & (self._unknowns(problem, pull) == 0)
            weights = jnp.where(unused, 0, weights)
        return Proposal(self._weights(problem, weights), residual, 1)


def _weighted_grams(columns: Array, factors: Float[Array, "count examples"]) -> Array:
    """`X^T diag(factor) X` for each factor."""
    examples, features = columns.shape
    if examples * features**2 > 2e6:
        return jax.lax.map(lambda factor: (columns.T * factor) @ columns, factors)
    # One product serves all the factors, and under `vmap` all the values of C.
    outer = (columns[:, :, None] * columns[:, None, :]).reshape(examples, -1)
    return (factors @ outer).reshape(-1, features, features)


def _class_sum(values: Scores) -> Float[Array, "examples 1"]:
    """XLA's reductions are slow along a very short axis."""
    if values.shape[1] > 4:
        return values.sum(axis=1, keepdims=True)
    return functools.reduce(jnp.add, jnp.split(values, values.shape[1], axis=1))


def _mean_weight(problem: Problem) -> Array:
    count = problem.features.total(problem.features.shape[0])
    return problem.features.total(problem.example_weights.sum()) / count
