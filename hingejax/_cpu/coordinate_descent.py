"""Coordinate descent on Newton's model, for a penalty with an L1 term.

Work is in rough nanoseconds.

Source: Friedman, Hastie and Tibshirani's glmnet (2010); the extrapolation is Bertrand and Massias's
"Anderson acceleration of coordinate descent" (2021).
"""

import math

import numpy as np

from hingejax._cpu.expansion import Expansion
from hingejax._cpu.hessian import Support, definite_factor, solved
from hingejax._kernel import loops
from hingejax._problem.host_matrices import HostDense, HostMatrix
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.problem import metric
from hingejax.solvers.driver import Report

FEWEST_CANDIDATES = 100  # that enter a working set at once
NEAR = 0.98  # of its threshold. A zero weight whose correlation exceeds this is a candidate.
EXTRAPOLATE_EVERY, FACE_EVERY = 5, 3  # passes, between extrapolations or steps along the face
MOST_HELD = 200  # weights that one such step takes to zero. Each costs a solve, and a stored row.


def coordinate_work(problem: HostProblem, features: np.ndarray) -> float:
    """Of a pass of coordinate descent over weights of these features."""
    examples, classes = problem.scores_shape
    if isinstance(problem.features, HostDense):
        return 3e4 + examples * (len(features) + 8 * classes)
    entries = problem.moments[1][features].sum() / problem.example_weights.mean()
    return 3e4 + 4 * entries + 50 * len(features) + 8 * examples * classes


def working_set(model: Expansion) -> tuple[Support, float]:
    """The weights that may move; and the worst violation, as a share of a threshold."""
    problem, weights = model.problem, model.weights
    penalty = problem.penalty
    shares = penalty.share_of_threshold(model.correlation / model.C - penalty.curvature * weights)
    free = np.broadcast_to(np.asarray(penalty.strengths) == 0, weights.shape)
    shares[free], chosen = 1, (weights != 0) | free
    worst = max(shares.max() - 1, 1 - shares[chosen].min(initial=1))
    shares[chosen] = 0
    candidates, most = np.flatnonzero(shares > NEAR), max(chosen.sum(), FEWEST_CANDIDATES)
    if len(candidates) > most:
        candidates = candidates[np.argpartition(-shares.ravel()[candidates], most)[:most]]
    chosen.ravel()[candidates] = True
    return Support.of(chosen), worst


class Descent:
    """Coordinate descent, whose `responses` keep track of `H D`."""

    columns: HostMatrix
    places: np.ndarray  # of each weight's column among them
    starts: np.ndarray
    second: np.ndarray
    example_weights: np.ndarray
    responses: np.ndarray
    work = 0.0  # besides that of its passes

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

    def one_pass(self) -> tuple[float, float]:
        """Returns the worst violation that it met, and the model's fall."""
        by_weight = self.correlation, self.threshold, self.curvature, self.diagonal, self.weights
        by_example = self.example_weights, self.second, self.responses
        matrix = self.columns.in_kernel
        return loops.coordinate_pass(matrix, self.starts, self.places, *by_weight, *by_example)

    def accelerate(self, passes: int) -> None:
        raise NotImplementedError

    def value(self, weights: np.ndarray, quadratic: float) -> float:
        penalty = self.threshold @ abs(weights) + self.curvature @ weights**2 / 2
        return quadratic / 2 - self.correlation @ (weights - self.origin) + penalty


class DataDescent(Descent):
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
        self.history.append((self.weights.copy(), self.responses.copy()))
        if len(self.history) <= EXTRAPOLATE_EVERY:
            return
        weights, mixed = extrapolated(self.history, np.maximum(self.diagonal, 0))
        self.history = []
        if self.value(weights, self._quadratic(mixed)) < self.value(
            self.weights, self._quadratic(self.responses)
        ):
            self.weights, self.responses = weights, mixed

    def _quadratic(self, responses: np.ndarray) -> float:
        squares = responses[: self.classes] ** 2 / (self.second + 1e-300)
        if self.classes == 1:
            return squares.sum()
        return self.example_weights @ (squares.sum(axis=0) - responses[self.classes] ** 2)


def extrapolated(history: list[tuple[np.ndarray, np.ndarray]], diagonal: np.ndarray) -> tuple:
    """Anderson's mixture of some weights, whose moves cancel best; and of what goes with them."""
    iterates, responses = zip(*history, strict=True)
    moves = np.diff(iterates, axis=0) * np.sqrt(diagonal)
    mixture = solved(definite_factor(moves @ moves.T, lambda: False), np.ones(len(moves)))
    mixture /= mixture.sum()
    mixed = sum(share * part for share, part in zip(mixture, responses[1:], strict=True))
    return mixture @ iterates[1:], mixed


class MatrixDescent(Descent):
    """The Cholesky factor of `H` stands in for the data, as if the loss were least squares."""

    def __init__(self, model: Expansion, support: Support, report: Report) -> None:
        super().__init__(model, support, report)
        self.matrix, size = model.hessian(support), len(self.origin)
        self.columns = HostDense(definite_factor(self.matrix, report.must_stop))
        self.places, self.starts = np.arange(size, dtype=np.int32), np.array([0, size])
        self.second = self.example_weights = np.ones(size)
        self.responses = np.zeros(size)

    def accelerate(self, passes: int) -> None:
        """Steps toward the minimum among weights of the present signs."""
        if passes % FACE_EVERY != 1:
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
        inverse = definite_factor(matrix, self.report.must_stop)
        best = self.value(self.weights, self.responses @ self.responses)
        weights = np.zeros_like(self.weights)
        weights[face] = _along_face(
            inverse, force[face], self.weights[face], self.threshold[face] > 0
        )
        self.work += np.count_nonzero(weights[face] == 0) * (5e4 + len(face) ** 2)
        responses = (weights - self.origin) @ factor
        if self.value(weights, responses @ responses) < best:
            self.weights, self.responses = weights, responses


def _along_face(
    factor: np.ndarray, force: np.ndarray, weights: np.ndarray, kinked: np.ndarray
) -> np.ndarray:
    """The active-set method: toward the face's minimum, holding each weight that reaches zero."""
    step, held, most = solved(factor, force), [], min(len(force), MOST_HELD)
    updates = np.empty((most, len(force)))
    weights, kinked = weights.copy(), kinked.copy()
    for count in range(most):
        reach = np.where(kinked & (weights * step < 0), -weights / step, np.inf)
        first = int(reach.argmin())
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
        held.append(first)
    weights[held] = 0
    return weights
