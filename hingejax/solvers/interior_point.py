"""Mehrotra's predictor-corrector method, for problems with few weights.

Problem: hinge or log loss with L1, L2 or both. The optimality conditions are

    scores + margin * (1 - Y) - entropy * log A + s = a constant for each example
    G = curvature * W + U,   W = p - q
    w A s = p (threshold - U) = q (threshold + U) = mu,   with every factor positive

at `mu = 0`, where `w` is an example's weight. Newton's method follows them as `mu` falls. It takes
some tens of iterations whatever the scale of the features, which is why it reaches tolerances that
first-order methods cannot; each factorizes a matrix of weights by weights, which is why it is for
small problems only.

Source: Mehrotra, "On the implementation of a primal-dual interior point method" (1992); for warm
starts, Skajaa, Andersen and Ye (2013).

`System` holds the method, for NumPy and JAX alike. The end of this file adds JAX's linear algebra,
and `_cpu/interior_system.py` the host's.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hingejax._base.arrays import loaded_jax, namespace, repeat, select
from hingejax._base.shapes import Array, Scalar, Scores, Weights
from hingejax._problem import memory
from hingejax._problem.problem import Problem
from hingejax.losses import Loss
from hingejax.losses.multiclass import on_simplex
from hingejax.losses.record import one_hot
from hingejax.solvers.driver import Proposal, Report, Solver, Start

MAX_WEIGHTS = 10_000  # Each step factorizes a square matrix of this size.
# A warm start keeps this power of its gap from the cold one, and at least this share. With less,
# its steps are short. On paths of hinge loss it spares about two steps in five.
COLD_POWER, LEAST_COLD = 1.3, 0.003
COLD_SPREAD = 0.2  # of the cold dual is spread over classes; the label has the rest, so G is small
LEAST_SHARE = 1e-4  # of the mean, that an example's weight counts for. Less only adds steps.
CENTRING_POWER = 3  # Mehrotra's: the corrector aims at this power of the share of mu that is left
TO_BOUNDARY = 0.99  # the share of the way there that a step may go, so that factors stay positive
FIRST_RIDGE, RIDGE_GROWTH = 1e-14, 10  # of the diagonal; it grows after each failed factorization
# For a step. The later ones are iterative refinement, without which the last digits are lost.
REFINED_SOLVES = 3
DATA_COPIES, MATRICES = 3, 6  # dense arrays that a step in JAX is taken to hold at once
SHORT_AXIS = 4  # classes, up to which we add their columns one by one
# In the examples' outer products. Sharing so few makes a `vmap` of resamples 1.4 times as fast.
FEW_OUTER_ENTRIES = 2e6
SIGNS = np.array([[1.0], [-1.0]])  # of the two parts of a weight

Response = Callable[[Array], tuple[Array, Scores]]  # to a force: the change, and its scores


class InteriorPointSolver(Solver):
    name = "interior_point"
    max_iter = 300
    patience = 25
    horizon = 0.0
    losses = "hinge or log loss"

    @staticmethod
    def takes(loss: Loss) -> bool:
        return loss.on_simplex

    def refusal(self, problem: Problem) -> str | None:
        if not (self.takes(problem.loss) and problem.penalty.is_elastic):
            return f"it takes {self.losses} with an L1, L2 or elastic net penalty"
        if not problem.penalty.in_kernel:
            return "it takes one strength for each feature"
        if math.prod(problem.weights_shape) > MAX_WEIGHTS:
            return f"it takes at most {MAX_WEIGHTS:,} weights"
        return None


class Point(NamedTuple):
    """The complementary pairs are `dual` with `slack`, and `parts` with `room`."""

    weights: Array  # one for each unknown
    dual: Scores
    slack: Scores
    parts: Array  # p and q, as two rows
    room: Array  # threshold - U and threshold + U

    def moved(self, change: "Point", length: Scalar) -> "Point":
        length = namespace(length).minimum(length, 1)
        return Point(*(x + length * d for x, d in zip(self, change, strict=True)))


class State(NamedTuple):
    point: Point
    complementarity: Scalar  # the sum of the products, which the gap follows
    ridge: Scalar  # the share of the diagonal that is added to keep the matrix definite


class Aim(NamedTuple):
    mu: Scalar
    products: Any  # that Newton's equations ask of the two kinds of pairs
    change: Point  # that would give them
    length: Scalar  # at which it meets the boundary


class System:
    """The conditions above, for one C. With one score, a first class has the score zero."""

    solves = REFINED_SOLVES

    def __init__(self, problem: Problem, C: Any) -> None:
        self.problem, self.xp, self.classes = problem, problem.xp, max(problem.num_classes, 2)
        self.C, self.threshold = C, self.unknowns(C * problem.penalty.threshold)
        self.curvature = self.unknowns(C * problem.penalty.curvature)
        self.kinked, self.targets = (
            self.threshold > 0,
            one_hot(problem.labels, self.classes),
        )
        # An example with no weight stays where it starts, or it would only shorten the steps.
        self.in_play = (problem.example_weights > 0)[:, None]
        examples = problem.features.total(self.in_play.sum())
        self.pairs = examples * self.classes + 2 * self.kinked.sum()
        self.mean_weight = problem.mean_weight
        shares = problem.example_weights[:, None] / self.mean_weight
        self.shares = self.xp.where(self.in_play, self.xp.maximum(shares, LEAST_SHARE), 1)

    def unknowns(self, values: Any) -> Array:
        return self.xp.broadcast_to(values, self.problem.weights_shape).ravel()

    def weights(self, unknowns: Array) -> Weights:
        return unknowns.reshape(self.problem.weights_shape)

    def factorized(self, a: Scores, diagonal: Array, ridge: Scalar) -> Response:
        """Solves for `X^T J X + diag(diagonal)`, where `J = diag(a) - a a^T / sum(a)`."""
        raise NotImplementedError

    def scores(self, unknowns: Array) -> Scores:
        """Without any offset."""
        return self.by_class(self.problem.features.times(self.weights(unknowns)))

    def by_class(self, scores: Scores) -> Scores:
        return scores if self.problem.num_classes > 1 else (np.array([[0.0], [1.0]]) * scores.T).T

    def gains(self, unknowns: Array) -> Scores:
        """Each class's score, with its offset and the margin by which the label must lead it."""
        problem = self.problem
        gains = self.scores(unknowns) + problem.loss.structure.margin * ~self.targets
        return gains if problem.offset is None else gains + self.by_class(problem.offset)

    def correlation(self, residual: Scores) -> Array:
        return self.unknowns(self.problem.correlation(residual[:, -self.problem.num_classes :]))

    def class_sum(self, values: Scores) -> Array:
        return values.sum(axis=1, keepdims=True)

    def start(self, weights: Weights | None = None, residual: Scores | None = None) -> State:
        xp = self.xp
        room = xp.tile(xp.where(self.kinked, self.threshold, 1), (2, 1))
        dual = xp.where(self.targets, 1 - COLD_SPREAD, xp.float64(0)) + COLD_SPREAD / self.classes
        parts = self.mean_weight / (self.classes * room)
        point = Point(
            xp.zeros_like(self.threshold), dual, xp.ones_like(dual) / self.shares, parts, room
        )
        if weights is not None and residual is not None:
            point = self._toward(point, weights, residual)
        return State(point, xp.float64(np.inf), xp.float64(FIRST_RIDGE))

    def _toward(self, cold: Point, given: Weights, residual: Scores) -> Point:
        """A solution lies on the boundary, so a warm start mixes it with the cold point."""
        xp, problem, weights = self.xp, self.problem, self.unknowns(given)
        bound, residual = problem.dual(residual, given := self.weights(weights), self.C)
        gap = xp.nan_to_num(1 - bound / problem.primal(given, self.C), nan=1.0)
        share = xp.clip(abs(gap) ** COLD_POWER, LEAST_COLD, 1)
        if problem.num_classes == 1:
            residual = xp.hstack([-residual, residual])
        gain = self.gains(weights)
        slack = problem.loss.structure.margin * (gain.max(axis=1, keepdims=True) - gain)
        tracked = self.correlation(residual) - self.curvature * weights
        tracked = SIGNS * xp.clip(tracked, -self.threshold, self.threshold)
        parts = xp.where(self.kinked, xp.maximum(SIGNS * weights, 0), cold.parts)
        warm = weights, xp.maximum(self.targets - residual, 0), slack, parts, cold.room - tracked
        return Point(*(x + share * (y - x) for x, y in zip(warm, cold, strict=True)))

    def step(self, state: State) -> State:
        return self.taken(state, self.aimed(state.point, self.newton(state)))

    def aimed(self, point: Point, direction_to: Callable[..., Point], least: float = 0.0) -> Aim:
        """The predictor aims at zero; the corrector at what that showed possible, or `least`."""
        xp, before = self.xp, self._mu(point)

        def refine(turn: Any, last: Aim) -> Aim:
            products = self.less_products(last.mu, last.change)
            # Only the step that is taken needs refining.
            change = direction_to(*products, select(turn == 0, 1, self.solves))
            length = self.longest_step(point, change)
            left = self._mu(point.moved(change, length)) / before
            possible = xp.maximum(before * left**CENTRING_POWER, least / self.pairs)
            return Aim(select(turn == 0, possible, last.mu), products, change, length)

        zero, still = xp.zeros_like(before), Point(*map(xp.zeros_like, point))
        return repeat(2, refine, Aim(zero, (still.dual, still.parts), still, zero))

    def taken(self, state: State, aim: Aim) -> State:
        """If rounding defeated the factorization, it stays, to try again with more ridge."""
        ahead = state.point.moved(aim.change, TO_BOUNDARY * aim.length)
        before, after = (self.pairs * self._mu(point) for point in (state.point, ahead))
        stayed = State(state.point, before, RIDGE_GROWTH * state.ridge)
        return select(self.xp.isfinite(after), State(ahead, after, state.ridge), stayed)

    def less_products(self, mu: Scalar, point: Point) -> tuple[Array, Array]:
        """What each pair's product should be at `mu`, less what it is at this point."""
        of_examples = mu / (self.mean_weight * self.shares)
        return of_examples - point.dual * point.slack, mu - point.parts * point.room

    def _mu(self, point: Point) -> Scalar:
        products = (self.in_play * self.shares * point.dual * point.slack).sum()
        in_loss = self.mean_weight * self.problem.features.total(products)
        return (in_loss + (self.kinked * point.parts * point.room).sum()) / self.pairs

    def longest_step(self, point: Point, change: Point) -> Scalar:
        falls = [-(d / x).min() for x, d in zip(point[1:], change[1:], strict=True)]
        return 1 / self.problem.features.largest(self.xp.asarray([*falls, 1e-3]).max())

    def newton(self, state: State) -> Callable[..., Point]:
        """Factorizes the system; returns the step toward given complementarity products."""
        xp, loss, (weights, dual, slack, parts, room) = self.xp, self.problem.loss, state.point
        kinked, curvature = self.kinked, self.curvature

        # The dual moves by J (change of scores).
        a = dual / (slack + loss.structure.entropy)
        largest = 1.0 * one_hot(a.argmax(axis=1), self.classes)
        shares = a / self.class_sum(a)

        def respond(change: Scores) -> Scores:
            # J ignores constants, and removing this one spares the largest entry cancellation.
            change = change - self.class_sum(largest * change)
            return a * (change - self.class_sum(shares * change))

        stiffness = xp.where(kinked, 1 / (parts / room).sum(axis=0), 0)
        solve_for = self.factorized(a, curvature + stiffness, state.ridge)

        gain = self.gains(weights)
        if loss.structure.entropy:
            gain -= loss.structure.entropy * xp.log(dual)
        tracked = xp.where(kinked, (room[1] - room[0]) / 2, 0)
        imbalance = self.correlation(self.residual(state.point)) - curvature * weights - tracked

        def direction_to(dual_target: Array, parts_target: Array, solves: Any) -> Point:
            slip = xp.where(kinked, parts_target / room - parts, 0)
            drift = slip[0] - slip[1]

            def solve(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
                change, dual_change = carry
                error = imbalance - self.correlation(dual_change) - curvature * change
                more, scores = solve_for(error - stiffness * (change - drift))
                return change + more, dual_change + respond(scores)

            start = xp.zeros_like(weights), respond(gain + dual_target / dual)
            change, dual_change = repeat(solves, solve, start)
            room_change = -SIGNS * stiffness * (change - drift)
            return Point(
                weights=change,
                dual=self.in_play * dual_change,
                slack=self.in_play * ((dual_target - slack * dual_change) / dual - slack),
                parts=slip - parts * room_change / room,
                room=room_change,
            )

        return direction_to

    def residual(self, point: Point) -> Scores:
        residual = on_simplex(self.targets - point.dual, self.problem.labels)
        return residual[:, -self.problem.num_classes :]

    def sparse_weights(self, point: Point) -> Weights:
        """An interior point has no zeros. Of each complementary pair, clears the smaller."""
        xp, problem, weights = self.xp, self.problem, point.weights
        # A weight's size is what it can add to a score; its slack is a share of the threshold.
        scale = self.unknowns(problem.features.column_maxima())
        slack = point.room.min(axis=0) / self.threshold
        weights = xp.where(self.kinked & (abs(weights) * scale < slack), 0, weights)
        if not problem.loss.smooth:
            largest = problem.features.largest(abs(self.residual(point)).max())
            rivals = xp.where(self.targets | (point.dual <= point.slack * largest), 0, point.dual)
            live = xp.where(self.targets, self.class_sum(rivals), -rivals)
            is_ridge = (self.curvature > 0) & ~self.kinked
            weights = xp.where(is_ridge & (self.correlation(live) == 0), 0, weights)
        return self.weights(weights)


@dataclass(frozen=True)
class InteriorPoint(InteriorPointSolver):
    def init(self, problem: Problem, C: Any, start: Start) -> State:
        return _JaxSystem(problem, C).start(start.weights, start.residual)

    def step(self, problem: Problem, state: State, report: Report) -> tuple[State, Proposal]:
        system = _JaxSystem(problem, report.C)
        state = system.step(state)
        return state, Proposal(system.sparse_weights(state.point), system.residual(state.point), 1)

    def expected_work(self, problem: Problem, start: Start) -> float:
        """Roughly in nanoseconds; infinite if its arrays would take over half the memory."""
        (examples, features), weights = problem.features.shape, math.prod(problem.weights_shape)
        if 8 * (DATA_COPIES * examples * features + MATRICES * weights**2) > memory.limit() / 2:
            return math.inf
        return 2e9 + 2 * weights**2 * (examples + weights)  # the first is for compiling


class _JaxSystem(System):
    def class_sum(self, values: Scores) -> Array:
        """XLA's reductions are slow along a very short axis."""
        if values.shape[1] > SHORT_AXIS:
            return values.sum(axis=1, keepdims=True)
        return functools.reduce(self.xp.add, self.xp.split(values, values.shape[1], axis=1))

    def factorized(self, a: Scores, diagonal: Array, ridge: Scalar) -> Response:
        matrix = self.problem.features.total(self._gram(a)) + self.xp.diag(diagonal)
        matrix = self._definite(matrix, np.arange(len(matrix)) // self.problem.num_classes, ridge)
        factor = loaded_jax().lax.linalg.cholesky(matrix, symmetrize_input=False)
        from jax.scipy.linalg import cho_solve

        return lambda force: (change := cho_solve((factor, True), force), self.scores(change))

    def _definite(self, matrix: Array, feature_of: Array, ridge: Scalar) -> Array:
        """Adds the ridge, and holds still the sum of each free feature's weights, which is idle."""
        xp, problem, diagonal = self.xp, self.problem, matrix.diagonal()
        if problem.num_classes > 1 and problem.has_free_weights:
            free = (self.threshold == 0) & (self.curvature == 0)
            together = (feature_of[:, None] == feature_of) & free
            least = xp.min(
                xp.broadcast_to(diagonal, matrix.shape), 1, where=together, initial=1e300
            )
            matrix = matrix + together * least[:, None]
        return matrix + xp.diag(ridge * matrix.diagonal() + 1e-300)

    def _gram(self, a: Scores) -> Array:
        """`X^T J X`, from a block for each pair of classes."""
        from hingejax.solvers import grams  # The host's method must not import JAX.

        problem, classes, X = self.problem, self.classes, self.problem.features.to_dense()
        shares = problem.example_weights[:, None] * a / self.class_sum(a)
        is_small = X.size * X.shape[1] <= FEW_OUTER_ENTRIES
        if problem.num_classes == 1:
            return grams.grams(X, (shares[:, 0] * a[:, 1])[None], is_small)[0]
        blocks = grams.by_classes(
            X, lambda k: shares[:, k, None] * a, classes, with_diagonal=False, is_small=is_small
        )
        # J's rows sum to zero. Its diagonal is the sum of the rest, which avoids cancellation.
        same = np.eye(classes, dtype=bool)[:, :, None, None]
        across = self.xp.where(same, 0, blocks)
        gram = self.xp.where(same, across.sum(axis=1, keepdims=True), -across)
        return gram.transpose(2, 0, 3, 1).reshape(X.shape[1] * classes, -1)
