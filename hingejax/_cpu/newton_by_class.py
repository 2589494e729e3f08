"""Newton's method for every class of one against the rest at once.

Problem: squared hinge or log loss for each class, with L2 and few features.

The classes share each product with `X`, but each has its own Hessian and step length, and stops on
its own. With a fit for each class, cross-validation on digits takes three times as long, nearly all
in Python. Arrays have a row for each class. Work is in rough nanoseconds.

Source: Keerthi and DeCoste, "A modified finite Newton method for fast solution of large scale
linear SVMs" (2005).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from hingejax._cpu.expansion import product_work
from hingejax._cpu.hessian import FLOPS, RIDGE_GROWTH, RIDGES, cholesky_work
from hingejax._kernel import loops
from hingejax._problem.host_matrices import dense
from hingejax._problem.host_problem import HostProblem
from hingejax.solvers.driver import Proposal, Report, Solver, Start

STEPS = 8  # that a class takes, typically
CURVED_SHARE = 0.25  # of the examples, that typically have curvature under squared hinge
# Of one class's step. With more, Python's share is slight, and a fit of its own has the threads.
MOST_WORK = 1e6
MOST_SCORES = 5e5  # With more, sweeps are quicker, and hold a quarter as many arrays of them.
FIRST_RIDGE = 1e-15  # of the diagonal. More would swamp the spread of features with a large offset.
SLOPE_LEFT, MOST_TRIES = 0.1, 30  # A line search ends at this share of its first slope, or so late.


class Point(NamedTuple):
    targets: np.ndarray
    weights: np.ndarray
    scores: np.ndarray
    residual: np.ndarray
    second: np.ndarray


class State(NamedTuple):
    point: Point
    curvature: np.ndarray  # of the penalty, by feature
    forces: np.ndarray  # the objective's negative gradient
    gaps: np.ndarray


class NewtonByClass(Solver):
    name = "newton"

    def init(self, problem: HostProblem, C: float, start: Start) -> State:
        weights = problem.empty_model()[0] if start.weights is None else dense(start.weights)
        parts = 1.0 * problem.targets, weights, problem.scores(weights)
        point = _point(problem, *(part.T.copy() for part in parts))
        curvature = C * problem.by_feature(problem.penalty.curvature)
        return State(point, curvature, *_judged(problem, curvature, point))

    def step(self, problem: HostProblem, state: State, report: Report) -> tuple[State, Proposal]:
        whole, curvature, forces, gaps = state
        live = np.flatnonzero(gaps >= min(gaps.max(), report.tol))
        point, force = Point(*(part[live] for part in whole)), forces[live]
        shares = problem.example_weights * point.second
        directions = np.array(
            [_direction(problem, curvature, *each) for each in zip(shares, force, strict=True)]
        )
        found = _line_search(problem, curvature, point, directions, np.vecdot(force, directions))
        for part, new in zip(whole, found, strict=True):
            part[live] = new
        forces[live], gaps[live] = _judged(problem, curvature, found)
        work = 2 * product_work(problem) + len(live) * _class_work(problem, (shares > 0).mean())
        weights, residual = (part.T.copy for part in (whole.weights, whole.residual))
        return state, Proposal(weights, residual, 1, gaps.max(), work, not directions.any())

    def expected_work(self, problem: HostProblem, start: Start) -> float:
        each = _class_work(problem, 1 if problem.loss.in_kernel == "ovr_log" else CURVED_SHARE)
        step = 2 * product_work(problem) + problem.num_classes * each
        is_small = each < MOST_WORK and math.prod(problem.scores_shape) < MOST_SCORES
        return STEPS * step if problem.penalty.smooth and is_small else math.inf


def _class_work(problem: HostProblem, share: float) -> float:
    examples, features = problem.features.shape
    return 5e4 + share * examples * features * (2 + features / FLOPS) + cholesky_work(features)


def _point(
    problem: HostProblem, targets: np.ndarray, weights: np.ndarray, scores: np.ndarray
) -> Point:
    residual, second = np.empty_like(scores), np.empty_like(scores)
    # The targets stand in for the examples' weights, which only the unused total needs.
    given = scores.reshape(-1, 1), targets.ravel(), targets.ravel()
    loops.derivatives(problem.loss.each_class.in_kernel, 0.0, *given, residual, second)
    return Point(targets, weights, scores, residual, second)


def _direction(
    problem: HostProblem, curvature: np.ndarray, shares: np.ndarray, force: np.ndarray
) -> np.ndarray:
    """With the least ridge that makes the Hessian definite; zero, if none does."""
    (rows,) = (shares > 0).nonzero()
    scaled = dense(problem.features.block(rows))
    scaled *= np.sqrt(shares[rows, None])
    matrix = scaled.T @ scaled
    diagonal = matrix.diagonal() + curvature + 1e-100
    for tries in range(RIDGES):
        matrix.flat[:: len(matrix) + 1] = (1 + FIRST_RIDGE * RIDGE_GROWTH**tries) * diagonal
        _, direction, has_failed = lapack.dposv(matrix.T, force, lower=True)
        if not has_failed:
            return direction
    return 0 * force


def _line_search(
    problem: HostProblem,
    curvature: np.ndarray,
    point: Point,
    directions: np.ndarray,
    first: np.ndarray,
) -> Point:
    """Newton's method again, on the rate of fall along each line, which is `first` at its start."""
    changes = np.ascontiguousarray(problem.features.times(directions.T).T)
    weighted, bend = changes * problem.example_weights, directions**2 @ curvature
    low, lengths, high = (np.full_like(first, length) for length in (0, 1, np.inf))
    for _ in range(MOST_TRIES):
        weights = point.weights + lengths[:, None] * directions
        found = _point(problem, point.targets, weights, point.scores + lengths[:, None] * changes)
        rate = np.vecdot(found.residual, weighted) - (weights * directions) @ curvature
        if not (is_far := abs(rate) > SLOPE_LEFT * first).any():
            break
        low, high = np.where(rate > 0, (lengths, high), (low, lengths))
        guess = lengths + rate / (bend + np.vecdot(found.second * changes, weighted))
        middle = np.minimum((low + high) / 2, 2 * lengths)
        lengths = np.where(is_far, np.where((low < guess) & (guess < high), guess, middle), lengths)
    return found


def _judged(problem: HostProblem, curvature: np.ndarray, point: Point) -> tuple[np.ndarray, ...]:
    """The forces, and the likely gaps: the loss's side of a gap is zero at its own gradient."""
    shares = problem.example_weights
    forces = problem.correlation(point.residual.T).T - curvature * point.weights
    losses = problem.loss.each_class.value(point.scores.reshape(-1, 1), point.targets.ravel())
    objectives = losses.reshape(point.scores.shape) @ shares + point.weights**2 @ curvature / 2
    gaps = forces**2 @ np.where(curvature > 0, 0.5 / curvature, 0) / objectives
    if problem.has_intercept:  # whose correlation the certificate must remove
        gaps += abs(forces[:, -1]) / (abs(point.residual) @ shares + 1e-300)
    return forces, np.fmin(gaps, 1)
