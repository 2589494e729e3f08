"""Ways to minimize Newton's model, `-G . D + D . H D / 2 + C r(W + D)`, over the change `D`.

| Penalty | Few weights: `H` is a matrix | Many: `H` is products with `X` |
| L2 | Cholesky | conjugate gradients |
| with L1 | coordinate descent, and Cholesky on the face | coordinate descent, extrapolated |
| others | | accelerated proximal gradient |

The matrix is indifferent to conditioning. We turn to it once the products have cost as much.
"""

import math
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hingejax._core.host_matrices import HostDense, HostMatrix
from hingejax._core.host_problem import HostProblem
from hingejax._core.problem import metric
from hingejax._kernel import loops
from hingejax._shapes import Scores, Weights
from hingejax._solvers.driver import Report
from hingejax._solvers.host.hessian import Support, cholesky, gram, gram_work, solved
from hingejax.penalties import ElasticNet

FEWEST_CANDIDATES = 100  # that enter a working set at once
EXTRAPOLATE_EVERY = 5  # passes of coordinate descent
MOST_PASSES = 500
V = os.environ.get("V")


class Expansion(NamedTuple):
    problem: HostProblem
    C: float
    weights: Weights
    correlation: Weights
    second: Scores
    damping: float

    def hessian_times(self, change: Weights) -> Weights:
        scores = self.problem.features.times(change)
        if scores.shape[1] > 1:
            scores -= np.einsum("ik,ik->i", scores, self.second)[:, None]
        scores *= self.second
        return self.problem.correlation(scores)

    @property
    def product_work(self) -> float:
        products = self.problem.features.entries * (1 + self.problem.num_classes / 4)
        return 3e4 + products + 5 * (self.second.size + self.weights.size)


class Minimizer:
    def __init__(self, seed: int) -> None:
        self.random, self.passes = np.random.default_rng(seed), 6  # that the last model needed

    def minimize(self, model: Expansion, report: Report, gap: float) -> tuple[Weights, float]:
        """The model's minimizer, as exactly as the objective's `gap` warrants; and the work."""
        penalty = model.problem.penalty
        if not isinstance(penalty, ElasticNet):
            return _proximal_gradient(model, report)
        return self._smooth(model, report) if penalty.l1 is None else self._sparse(model, report)

    def _smooth(self, model: Expansion, report: Report) -> tuple[Weights, float]:
        problem, weights = model.problem, model.weights
        curvature = model.C * problem.by_feature(problem.penalty.curvature)[:, None]
        force, by_matrix = model.correlation - curvature * weights, gram_work(problem, weights.size)
        if by_matrix < self.passes * model.product_work:
            support = Support.of(np.ones(weights.shape, bool))
            matrix = gram(problem, support, model.second)
            matrix.flat[:: len(matrix) + 1] += support.take(curvature)
            return weights + support.spread(_solve(matrix, support.take(force), report)), by_matrix
        change, self.passes = _conjugate_gradients(
            model, curvature, force, report, 1 + by_matrix / model.product_work
        )
        return weights + change, self.passes * model.product_work

    def _sparse(self, model: Expansion, report: Report) -> tuple[Weights, float]:
        problem, support, worst = model.problem, *_working_set(model)
        size = len(support.classes)
        if not size:
            return model.weights, 0.0
        by_matrix = gram_work(problem, size)
        pass_work = coordinate_work(problem, support.features)
        kind = _MatrixDescent if by_matrix < self.passes * pass_work else _DataDescent
        descent = kind(model, support, report)
        wanted = max(0.05 * worst, report.tol / 10)
        first = None
        for passes in range(1, MOST_PASSES + 1):
            worst, gain = descent.one_pass(int(self.random.integers(1, 2**62)))
            first = first or gain
            if (
                (worst <= wanted and gain <= 0.05 * first)
                or gain <= 1e-6 * first * min(wanted, 0.01)
                or report.must_stop()
            ):
                break
            if kind is _DataDescent and passes * pass_work > by_matrix:
                break
            descent.accelerate(passes)
        if V:
            print(
                kind.__name__,
                "size",
                size,
                "passes",
                passes,
                "wanted %.2g worst %.2g" % (wanted, worst),
                "nnz",
                np.count_nonzero(descent.weights),
            )
        if kind is _MatrixDescent:
            return support.spread(descent.weights), by_matrix + passes * (
                2e4 + size**2 * (1 + size / 500)
            )
        self.passes = passes
        return support.spread(descent.weights), passes * pass_work


def coordinate_work(problem: HostProblem, features: np.ndarray) -> float:
    """Of a pass of coordinate descent over weights of these features."""
    examples, classes = problem.scores_shape
    if isinstance(problem.features, HostDense):
        return 3e4 + examples * (len(features) + 8 * classes)
    entries = problem.moments[1][features].sum() / problem.example_weights.mean()
    return 3e4 + 4 * entries + 50 * len(features) + 8 * examples * classes


def least_shift(problem: HostProblem, weights: Weights) -> Weights:
    """Log loss ignores a shift of a feature's weights in all classes. L1 is least at the median."""
    classes, penalty = problem.num_classes, problem.penalty
    if classes == 1 or not (isinstance(penalty, ElasticNet) and penalty.is_norm):
        return weights
    rows = np.flatnonzero(2 * np.count_nonzero(weights, axis=1) > classes)
    middle = np.sort(weights[rows], axis=1)[:, [(classes - 1) // 2, classes // 2]]
    weights[rows] -= np.clip(0, *middle.T)[:, None]
    return weights


def _working_set(model: Expansion) -> tuple[Support, float]:
    """The weights that may move, and the worst violation of optimality as a share of a threshold."""
    problem, weights = model.problem, model.weights
    penalty = problem.penalty
    assert isinstance(penalty, ElasticNet)
    shares = penalty.share_of_threshold(model.correlation / model.C - penalty.curvature * weights)
    free = np.broadcast_to(np.asarray(penalty.strengths) == 0, weights.shape)
    shares[free], chosen = 1, (weights != 0) | free
    worst = max(shares.max() - 1, 1 - shares[chosen].min(initial=1))
    shares[chosen] = 0
    candidates, most = np.flatnonzero(shares > 0.98), max(chosen.sum(), FEWEST_CANDIDATES)
    if len(candidates) > most:
        candidates = candidates[np.argpartition(-shares.ravel()[candidates], most)[:most]]
    chosen.ravel()[candidates] = True
    return Support.of(chosen), worst


class _Descent:
    """Coordinate descent, whose `responses` keep track of `H D`."""

    columns: HostMatrix
    places: np.ndarray  # of each weight's column among them
    starts: np.ndarray
    second: np.ndarray
    example_weights: np.ndarray
    responses: np.ndarray

    def __init__(self, model: Expansion, support: Support, report: Report) -> None:
        penalty, self.report = model.problem.penalty, report
        self.threshold = support.take(model.C * penalty.threshold)
        self.curvature = support.take(model.C * penalty.curvature)
        self.origin, self.correlation = support.take(model.weights), support.take(model.correlation)
        if model.damping:
            damping = support.take(model.damping * metric(*model.problem.moments))
            self.curvature, self.correlation = (
                self.curvature + damping,
                self.correlation + damping * self.origin,
            )
        self.weights, self.diagonal = self.origin.copy(), np.full(len(self.origin), -1.0)

    def one_pass(self, seed: int) -> tuple[float, float]:
        """Returns the worst violation that it met, and the model's fall."""
        by_weight = self.correlation, self.threshold, self.curvature, self.diagonal, self.weights
        by_example = self.example_weights, self.second, self.responses
        matrix, classes = self.columns.in_kernel, len(self.starts) - 1
        return loops.coordinate_pass(
            matrix, self.starts, self.places, *by_weight, *by_example, 0, classes, 0
        )

    def value(self, weights: np.ndarray, quadratic: float) -> float:
        penalty = self.threshold @ abs(weights) + self.curvature @ weights**2 / 2
        return quadratic / 2 - self.correlation @ (weights - self.origin) + penalty


class _DataDescent(_Descent):
    def __init__(self, model: Expansion, support: Support, report: Report) -> None:
        super().__init__(model, support, report)
        features, places = np.unique(support.features, return_inverse=True)
        self.columns, self.places = (
            model.problem.features.columns(features),
            places.astype(np.int32),
        )
        self.starts, self.example_weights = support.starts, model.problem.example_weights
        self.classes, self.second = model.problem.num_classes, np.ascontiguousarray(model.second.T)
        if self.classes == 1:
            self.second = self.second * self.example_weights
        self.responses = np.zeros(
            (1 if self.classes == 1 else self.classes + 3, self.second.shape[1])
        )
        self.history: list[tuple[np.ndarray, np.ndarray]] = []

    def accelerate(self, passes: int) -> None:
        """Anderson's extrapolation: the mixture of the last iterates whose moves cancel best."""
        self.history.append((self.weights.copy(), self.responses.copy()))
        if len(self.history) <= EXTRAPOLATE_EVERY:
            return
        iterates, responses = zip(*self.history, strict=True)
        self.history, moves = [], np.diff(iterates, axis=0) * np.sqrt(np.maximum(self.diagonal, 0))
        mixture = _solve(moves @ moves.T, np.ones(len(moves)), self.report)
        mixture /= mixture.sum()
        weights = mixture @ iterates[1:]
        mixed = sum(share * part for share, part in zip(mixture, responses[1:], strict=True))
        if self.value(weights, self._quadratic(mixed)) < self.value(
            self.weights, self._quadratic(self.responses)
        ):
            self.weights, self.responses = weights, mixed

    def _quadratic(self, responses: np.ndarray) -> float:
        squares = responses[: self.classes] ** 2 / (self.second + 1e-300)
        if self.classes == 1:
            return squares.sum()
        return self.example_weights @ (squares.sum(axis=0) - responses[self.classes] ** 2)


class _MatrixDescent(_Descent):
    """The Cholesky factor of `H` stands in for the data, as if the loss were least squares."""

    def __init__(self, model: Expansion, support: Support, report: Report) -> None:
        super().__init__(model, support, report)
        self.matrix, size = gram(model.problem, support, model.second), len(self.origin)
        self.columns = HostDense(_factor(self.matrix, report))
        self.places, self.starts = np.arange(size, dtype=np.int32), np.array([0, size])
        self.second = self.example_weights = np.ones(size)
        self.responses = np.zeros(size)

    def accelerate(self, passes: int) -> None:
        """Steps toward the minimum among weights of the present signs."""
        if passes % 3:
            return
        signs, factor = np.sign(self.weights), self.columns.values
        face = np.flatnonzero((signs != 0) | (self.threshold == 0))
        force = (
            self.correlation
            - factor @ self.responses
            - self.curvature * self.weights
            - self.threshold * signs
        )
        if not len(face):
            return
        matrix = self.matrix[np.ix_(face, face)]
        matrix.flat[:: len(face) + 1] += self.curvature[face]
        inverse = _factor(matrix, self.report)
        best = self.value(self.weights, self.responses @ self.responses)
        for moved in _along_face(
            inverse, force[face], self.weights[face], self.threshold[face] > 0
        ):
            weights = np.zeros_like(self.weights)
            weights[face] = moved
            responses = (weights - self.origin) @ factor
            if (value := self.value(weights, responses @ responses)) < best:
                self.weights, self.responses, best = weights, responses, value


def _along_face(
    factor: np.ndarray, force: np.ndarray, weights: np.ndarray, kinked: np.ndarray
) -> Iterator[np.ndarray]:
    """The active-set method: goes toward the face's minimum, and holds each weight that reaches zero."""
    step, held, most = solved(factor, force), np.zeros((0, len(force))), min(len(force), 200)
    updates = np.empty((most, len(force)))
    weights, kinked = weights.copy(), kinked.copy()
    for count in range(most):
        reach = np.where(kinked & (weights * step < 0), -weights / step, np.inf)
        first = reach.argmin()
        if reach[first] >= 1:
            weights += step
            break
        weights += reach[first] * step
        # Holding one more weight is a change of rank one to the inverse.
        column = (
            solved(factor, np.eye(1, len(force), first)[0])
            - updates[:count, first] @ updates[:count]
        )
        if not column[first] > 0:
            break
        step = (1 - reach[first]) * (step - column * (step[first] / column[first]))
        updates[count], kinked[first] = column / math.sqrt(column[first]), False
        held = np.append(held, first).astype(int)
    weights[held.astype(int).ravel()] = 0
    yield weights


def _factor(matrix: np.ndarray, report: Report) -> np.ndarray:
    """Of the matrix with the least ridge that makes it definite."""
    diagonal = matrix.diagonal() + 1e-100
    for ridge in (1e-11, 1e-8, 1e-4):
        ridged = matrix.copy()
        ridged.flat[:: len(matrix) + 1] = (1 + ridge) * diagonal
        if (factor := cholesky(ridged, report.must_stop)) is not None:
            return factor
    return np.diag(np.sqrt(diagonal))


def _solve(matrix: np.ndarray, vector: np.ndarray, report: Report) -> np.ndarray:
    return solved(_factor(matrix, report), vector)


def _conjugate_gradients(
    model: Expansion, curvature: np.ndarray, force: Weights, report: Report, most: float
) -> tuple[Weights, int]:
    """Preconditioned by the Hessian's diagonal, averaged over the classes."""
    problem, second = model.problem, model.second
    mean = second[:, 0] if second.shape[1] == 1 else (second * (1 - second)).mean(axis=1)
    diagonal = (
        problem.features.column_moments(problem.example_weights * mean)[0] + curvature + 1e-100
    )
    change, direction, size = (
        np.zeros_like(force),
        force / diagonal,
        np.vdot(force, force / diagonal),
    )
    first = size
    for steps in range(1, int(min(most, MOST_PASSES)) + 2):
        response = model.hessian_times(direction) + curvature * direction
        if not (bend := np.vdot(direction, response)) > 0:
            break
        change += size / bend * direction
        force = force - size / bend * response
        before, size = size, np.vdot(force, force / diagonal)
        if size <= 0.01 * first or report.must_stop():
            break
        direction = force / diagonal + size / before * direction
    return change, steps


def _proximal_gradient(model: Expansion, report: Report) -> tuple[Weights, float]:
    """FISTA with restarts, whose step shrinks whenever it meets more curvature than it allowed."""
    problem, weights = model.problem, model.weights
    scale = problem.feature_scale()
    unit = scale if np.ptp(scale) else scale[0, 0]  # a ball's prox takes a single step
    response = np.zeros_like(weights)
    ahead, response_ahead, bend, age, first = weights, response, 1e-3, 0, None
    for products in range(1, MOST_PASSES + 1):
        step = 1 / (bend * unit)
        tried = problem.penalty.prox(
            ahead + step * (model.correlation - response_ahead), model.C * step
        )
        tried_response = model.hessian_times(tried - model.weights)
        length = np.vdot(tried - ahead, scale * (tried - ahead))
        if (met := np.vdot(tried - ahead, tried_response - response_ahead) / length) > bend:
            bend = 1.5 * met
            continue
        age = 0 if np.vdot(ahead - tried, scale * (tried - weights)) > 0 else age + 1
        momentum, first = age / (age + 3), first or bend**2 * length
        ahead = tried + momentum * (tried - weights)
        response_ahead = tried_response + momentum * (tried_response - response)
        weights, response = tried, tried_response
        if not bend**2 * length > 1e-3 * first or report.must_stop():
            break
    return weights, products * 2 * model.product_work
