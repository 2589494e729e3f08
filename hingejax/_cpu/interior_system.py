"""The host's linear algebra for `solvers/interior_point.py`, on some of the weights.

Source: for the correctors, Gondzio, "Multiple centrality corrections in a primal-dual method for
linear programming" (1996).
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from hingejax._base.shapes import FEW_COLUMNS, Array, Scalar, Scores, Weights
from hingejax._cpu import elimination
from hingejax._cpu.hessian import MustStop, Support, cholesky, gram, gram_work, solved
from hingejax._cpu.offsets import Centred
from hingejax._cpu.sides import CLEARING, Side, curvatures
from hingejax._problem.host_problem import HostProblem
from hingejax.solvers.interior_point import Aim, Point, Response, State, System

# A step that is shorter than the first tries to go further by the second, with its products kept
# within a factor of the third.
LONG_STEP, FURTHER, BAND = 0.9, 0.3, 10.0
# Of a weight: the most that the step to `mu = 0` leaves of one that belongs at zero. It leaves half
# where the weight's correlation just reaches its threshold.
VANISHING = 0.7

Solve = Callable[[Array], Array]


class HostSystem(System):
    problem: HostProblem
    must_stop: MustStop

    def __init__(self, problem: HostProblem, C: float, live: np.ndarray) -> None:
        self.support, self._centred_features = Support.of(live), Centred.if_needed(problem, live)
        super().__init__(problem, C)

    def unknowns(self, values: Weights) -> Array:
        return self.support.take(values)

    def weights(self, unknowns: Array) -> Weights:
        return self.support.spread(unknowns)

    def scores(self, unknowns: Array) -> Scores:
        scores = super().scores(unknowns)
        return np.asfortranarray(scores) if self.classes < FEW_COLUMNS else scores

    def corrected_step(self, state: State, correctors: int, least: float) -> State:
        """Each corrector pulls in the products that a longer step would leave astray."""
        point, direction_to = state.point, self.newton(state)
        aim = self.aimed(point, direction_to, least)
        for _ in range(correctors):
            if not aim.length < LONG_STEP:
                break
            far = point.moved(aim.change, aim.length + FURTHER)
            ends = (self.less_products(mu, far) for mu in (aim.mu / BAND, aim.mu * BAND, 0))
            products = [
                asked + np.maximum(low, 0) + np.clip(high, zero - high, 0)
                for asked, low, high, zero in zip(aim.products, *ends, strict=True)
            ]
            change = direction_to(*products, self.solves)
            if not (length := self.longest_step(point, change)) > aim.length:
                break
            aim = Aim(aim.mu, products, change, length)
        return self.taken(state, aim)

    def excess(self, point: Point) -> float:
        """The share of the bound that a norm's constraint takes, as the dual oversteps it."""
        if not self.problem.penalty.is_norm:
            return 0.0
        shares = abs(self.correlation(self.residual(point))) / self.threshold
        return 1 - 1 / shares.max(where=self.kinked, initial=1)

    def factorized(self, a: Scores, diagonal: Array, ridge: Scalar) -> Response:
        self._last = a, diagonal, ridge
        return self._inverse(a, diagonal, ridge)

    def _inverse(self, a: Scores, diagonal: Array, ridge: Scalar) -> Response:
        if self.problem.num_classes == 1:
            a = a[:, :1] * a[:, 1:] / self.class_sum(a)
        if self._centred_features:
            return self._centred(self._centred_features, a, diagonal, ridge)
        if is_eliminated(self.problem, len(diagonal)):
            solve = self._eliminated(a, self.weights(diagonal), ridge)
        else:
            matrix = gram(self.problem, self.support, a)
            matrix.flat[:: len(matrix) + 1] += diagonal
            solve = self._of_matrix(matrix, ridge)
        return lambda force: (change := solve(force), self.scores(change))

    def _centred(self, centred: Centred, a: Scores, diagonal: Array, ridge: Scalar) -> Response:
        """In `X @ change` the means cancel, and the loss's curvature magnifies that rounding."""
        matrix, basis = centred.hessian(a, diagonal)
        solve, given = self._of_matrix(matrix, ridge), basis[centred.is_given]

        def respond(force: Array) -> tuple[Array, Scores]:
            change = basis @ solve(force @ given)
            scores = centred.problem.features.times(centred.support.spread(change))
            return change[centred.is_given], self.by_class(scores)

        return respond

    def _of_matrix(self, matrix: np.ndarray, ridge: Scalar) -> Solve:
        problem, support = self.problem, self.support
        if problem.num_classes > 1:
            # A shift of a free feature's weights in all classes is idle, so we hold their sum. The
            # first class may have no curvature to go by, if its column is a centred constant.
            for feature in np.flatnonzero(problem.by_feature(problem.penalty.strengths) == 0):
                own = np.flatnonzero(support.features == feature)
                matrix[np.ix_(own, own)] += matrix[own, own][1:].min(initial=np.inf)
        matrix.flat[:: len(matrix) + 1] += ridge * matrix.diagonal() + 1e-300
        factor = cholesky(matrix, self.must_stop)
        return (lambda vector: vector * np.nan) if factor is None else partial(solved, factor)

    def _eliminated(self, a: Scores, own: Weights, ridge: Scalar) -> Solve:
        loss = Side.of_loss(0 * a, self.problem.example_weights[:, None] * a)
        bends = curvatures(self.problem, loss)
        # A shift of a free feature's weights in all classes is idle, so we hold its stiffest still.
        is_held = (own == 0) & (np.arange(own.shape[1]) == bends.argmax(axis=1)[:, None])
        own = own + (ridge + is_held * (self.problem.num_classes > 1)) * bends
        inverse = elimination.inverse(
            self.problem, loss, Side(0 * own, own, 0 * own), self.must_stop
        )
        return lambda vector: self.unknowns(inverse(self.weights(vector)))

    def mended_weights(self, state: State, allowed: float, is_last: bool = False) -> Weights:
        """The sparsest whose zeros cost at most this share of the objective, if there are any.

        The last point may go without its zeros.
        """
        plain, tried = self.weights(state.point.weights), []
        most = (1 + allowed) * self.problem.primal(plain, self.C)
        for weights in self._with_zeros(state):
            if (cost := self.problem.primal(weights, self.C)) <= most:
                return weights
            tried.append((np.nan_to_num(cost, nan=np.inf), weights))
        return plain if is_last else min(tried, key=lambda each: each[0])[1]

    def _with_zeros(self, state: State) -> Iterator[Weights]:
        """Cleared; with the others making up for that; and with only those that are vanishing."""
        weights, cleared = state.point.weights, self.sparse_weights(state.point)
        is_held = self.unknowns(cleared) == 0
        yield cleared
        yield self._making_up(weights, is_held)
        limit = weights + self.newton(state)(0.0, 0.0, self.solves).weights
        yield self._making_up(weights, is_held & (abs(limit) <= VANISHING * abs(weights)))

    def _making_up(self, weights: Array, is_held: Array) -> Weights:
        (a, diagonal, ridge), squares = self._last, self.unknowns(self.problem.moments[0])
        stiffness = is_held * CLEARING * (diagonal + a.max() * squares)
        change, _ = self._inverse(a, diagonal + stiffness, ridge)(-stiffness * weights)
        return self.weights(np.where(is_held, 0, weights + change))


def is_eliminated(problem: HostProblem, unknowns: int) -> bool:
    is_whole = unknowns == np.prod(problem.weights_shape)
    return is_whole and elimination.work(problem) < gram_work(problem, unknowns)
