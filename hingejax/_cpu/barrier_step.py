"""The barrier method's Newton step, which solves `(X^T S X + D) direction = force`.

`S` is the loss's Hessian and `D` the penalty's. A QR factorization by weights never squares the
features' condition number. With few examples, a matrix of their scores by their scores is far
smaller, and very sparse data has `elimination.py`. Work is in rough nanoseconds.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from hingejax._base.shapes import Scores, Weights
from hingejax._cpu import elimination
from hingejax._cpu.hessian import (
    FLOPS,
    MAX_UNKNOWNS,
    Inverse,
    MustStop,
    cholesky_work,
    definite_factor,
    others,
    solved,
)
from hingejax._cpu.sides import Side, curvatures
from hingejax._problem import memory
from hingejax._problem.host_matrices import HostSparse, dense
from hingejax._problem.host_problem import HostProblem
from hingejax.losses.multiclass import row_sums

REFINEMENTS = 3
# Of its column's own curvature: what a free weight is given by weights, and any weight by examples,
# where less would leave the solution too few digits to refine.
FREE_RIDGE, RIDGE_BY_EXAMPLES = 1e-20, 1e-13
LEAST_RIDGE = 1e-15  # of a Cholesky factorization
ARRAYS, WEIGHT_ARRAYS = 4, 20  # that a step holds: as large as its matrix, and as the weights
# Times the work of the other ways, since it keeps more digits: at first, and once they fail.
QR_WORTH, LAST_QR_WORTH = 4, 30

Response = Callable[[Weights], tuple[Weights, Scores]]  # to a force: the direction, and its scores


class Step(NamedTuple):
    direction: Weights
    change: Scores
    slope: Scores  # the loss's, after it
    gain: float  # twice what it would gain


class Plan(NamedTuple):
    factorize: Callable[[HostProblem, Side, Side, MustStop], Response]
    work: float  # of a step and its line search. It is infinite if that would not fit in memory.


def newton_step(
    problem: HostProblem, plan: Plan, loss: Side, penalty: Side, must_stop: MustStop
) -> Step:
    """The loss ignores a shift of a feature's weights in all classes, and beside large features a
    penalty's curvature along it is lost to rounding. So we eliminate that shift by hand.
    """
    refined = partial(_refined_step, problem, plan, loss, must_stop)
    if problem.num_classes == 1:
        return refined(penalty)
    if not problem.penalty.is_elastic:  # The group penalty is least at weights whose mean is zero.
        return refined(penalty, (problem.penalty.strengths > 0) / problem.num_classes)
    total, pull = row_sums(penalty.own) + 1e-300, row_sums(penalty.slope)
    shares = penalty.own / total
    rest = Side(penalty.slope - shares * pull, shares * others(penalty.own), shares * total**0.5)
    stiffness = curvatures(problem, loss) + rest.own + 1e-300
    direction, change, slope, gain = refined(rest, stiffness / row_sums(stiffness))
    shift = row_sums(shares * direction) + pull / total
    return Step(direction - shift, change, slope, gain + np.sum(pull**2 / total))


def _refined_step(
    problem: HostProblem,
    plan: Plan,
    loss: Side,
    must_stop: MustStop,
    penalty: Side,
    shares: Any = 0.0,
) -> Step:
    """A feature's weights keep their mean by these `shares`, where rounding alone would set it."""
    X, solve = problem.features.values, plan.factorize(problem, loss, penalty, must_stop)
    direction, change, slope = 0 * penalty.slope, 0 * loss.slope, loss.slope
    for _ in range(REFINEMENTS):
        force = X.T @ slope + penalty.slope + penalty.response(direction)
        more, moved = solve(shares * row_sums(force) - force)
        more -= row_sums(shares * more)
        direction, change, slope = direction + more, change + X @ more, slope + loss.response(moved)
    gain = -np.vdot(loss.slope, change) - np.vdot(penalty.slope, direction)
    return Step(direction, change, slope, gain)


def plan_for(problem: HostProblem, needs_digits: bool = False) -> Plan:
    (examples, features), classes = problem.features.shape, problem.num_classes
    rows, unknowns = examples + features, features * classes
    searching = 1e6 + (500 if problem.loss.smooth else 3000) * rows * classes

    def work(forming: float, size: int, height: int) -> float:
        entries = ARRAYS * (height + size) * size + WEIGHT_ARRAYS * unknowns
        fits = size <= MAX_UNKNOWNS and 8 * entries < memory.limit() / 2
        return searching + forming + cholesky_work(size) if fits else math.inf

    by_weights = work(rows * unknowns * (20 + (3 * features + unknowns) / FLOPS), unknowns, rows)
    products, scores = examples**2 * features / FLOPS, examples * classes
    if isinstance(problem.features, HostSparse):
        products = 10 * np.square(problem.moments[1] / problem.example_weights.mean()).sum()
    tied = 0 if problem.penalty.is_elastic else features  # whose classes the penalty ties together
    forming = classes * (products + 5 * scores**2) + scores * (10 * scores + tied * scores / FLOPS)
    by_examples = work(forming, scores, tied)
    by_entries = searching + elimination.work(problem)
    if (LAST_QR_WORTH if needs_digits else QR_WORTH) * min(by_examples, by_entries) >= by_weights:
        return Plan(_by_weights, by_weights)
    if by_entries < by_examples:
        return Plan(_by_entries, by_entries)
    return Plan(_by_examples, by_examples)


def _by_weights(problem: HostProblem, loss: Side, penalty: Side, must_stop: MustStop) -> Response:
    """A QR factorization turns each class's block of the Hessian into the identity.

    The scores' change comes from its `Q`. In `X @ direction` an offset cancels, and the loss's
    curvature would magnify that rounding until the dual proved nothing.
    """
    X, (features, classes) = dense(problem.features.values), problem.weights_shape
    is_free = problem.by_feature(problem.penalty.strengths)[:, None] == 0
    ridge = is_free * FREE_RIDGE * curvatures(problem, loss) + 1e-100
    roots = np.sqrt(np.vstack([loss.own, penalty.own + ridge])).T[:, :, None]
    bases, triangles = np.linalg.qr(roots * np.vstack([X, np.eye(features)]))
    bases /= roots + 1e-150
    between: Callable[[np.ndarray], np.ndarray] = np.asarray
    if classes > 1:
        crossed = np.hstack(list(bases * np.vstack([loss.cross, penalty.cross]).T[:, :, None]))
        matrix = crossed.T @ crossed
        matrix *= np.kron(np.eye(classes) - 1, np.ones((features, features)))
        np.fill_diagonal(matrix, 1)
        # No shift has curvature, and rounding must not move along one.
        if problem.penalty.is_elastic:
            shifts = np.linalg.qr(triangles.reshape(-1, features))[0]
            matrix += shifts @ shifts.T
        between = partial(solved, definite_factor(matrix, must_stop, LEAST_RIDGE))

    def by_class(values: Any, trans: str) -> np.ndarray:
        solve = partial(solve_triangular, trans=trans, check_finite=False)
        return np.array(list(map(solve, triangles, values)))

    def respond(force: Weights) -> tuple[Weights, Scores]:
        along = between(by_class(force.T, "T").ravel()).reshape(classes, -1)
        return by_class(along, "N").T, (bases[:, : len(X)] @ along[:, :, None])[:, :, 0].T

    return respond


def _by_entries(problem: HostProblem, loss: Side, penalty: Side, must_stop: MustStop) -> Response:
    return _with_scores(problem, elimination.inverse(problem, loss, penalty, must_stop))


def _with_scores(problem: HostProblem, inverse: Inverse) -> Response:
    return lambda force: (direction := inverse(force), problem.features.values @ direction)


def _by_examples(problem: HostProblem, loss: Side, penalty: Side, must_stop: MustStop) -> Response:
    """Woodbury's identity: with `S = R R^T`, it is enough to invert `I + R^T X D^-1 X^T R`."""
    X, (examples, classes) = problem.features.values, problem.scores_shape
    # Each example's `R`, as `roots[i]`. With several classes, its `S` ignores a shift of them all.
    sizes = np.sqrt(loss.own + loss.cross**2)[:, None]
    shared = loss.cross[:, :, None] * loss.cross[:, None] / (sizes + 1e-150)
    roots = sizes * np.eye(classes) - shared
    # Each feature's `D^-1`, as `diag(reach) + tie tie^T`, by Sherman and Morrison.
    ridge = RIDGE_BY_EXAMPLES * curvatures(problem, loss) + 1e-100
    reach = 1 / (penalty.own + penalty.cross**2 + ridge)
    left = 1 - row_sums(reach * penalty.cross**2)
    ties = reach * penalty.cross / np.sqrt(np.maximum(left, LEAST_RIDGE))

    matrix = np.eye(examples * classes)
    blocks = matrix.reshape(examples, classes, examples, classes)
    for k in range(classes):
        scaled = X * np.sqrt(reach[:, k])
        products = dense(scaled @ scaled.T)[:, :, None] * roots[:, k]
        blocks += roots[:, k, :, None, None] * products[:, None]
    if ties.any():
        tied = (dense(X)[:, None] * (roots.transpose(0, 2, 1) @ ties.T)).reshape(len(matrix), -1)
        matrix += tied @ tied.T
    factor = definite_factor(matrix, must_stop, LEAST_RIDGE)

    def by_penalty(force: Weights) -> Weights:
        return reach * force + ties * row_sums(ties * force)

    def inverse(force: Weights) -> Weights:
        along = solved(factor, np.einsum("ika,ik->ia", roots, X @ by_penalty(force)).ravel())
        return by_penalty(force - X.T @ np.einsum("ika,ia->ik", roots, along.reshape(examples, -1)))

    return _with_scores(problem, inverse)
