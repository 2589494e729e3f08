"""Ways to minimize Newton's model, `-G . D + D . H D / 2 + C r(W + D)`, over the change `D`.

| Penalty | Few weights: `H` is a matrix | Many: `H` is products with `X` |
| L2 | Cholesky | conjugate gradients |
| with L1 | coordinate descent, and Cholesky on the face | coordinate descent, extrapolated |
| others | | accelerated proximal gradient |

The matrix is indifferent to conditioning. We turn to it once the products have cost as much.
Work is in rough nanoseconds.
"""

import numpy as np

from hingejax._base.shapes import Weights
from hingejax._cpu.coordinate_descent import (
    DataDescent,
    MatrixDescent,
    coordinate_work,
    working_set,
)
from hingejax._cpu.expansion import Expansion, product_work
from hingejax._cpu.hessian import Support, definite_factor, solved
from hingejax.solvers.driver import Report

FIRST_PASSES, MOST_PASSES = 6, 200  # or products, for a model: our first guess, and the limit
# On a singular matrix it crawls. So passes end at so many matrices' work, and a slight amount more,
# which lets another method take over: on wide data, a step could otherwise take seconds.
MATRICES_WORTH, SLIGHT_WORK = 2, 5e7
# Coordinate descent ends at this share of its first violation, and of its first pass's gain.
DESCENT_LEFT = 0.05
TOL_DIVISOR = 10  # It seeks no violation below the tolerance over this.
# It has stalled at this share of the first gain, times the violation sought (at most LOOSEST).
STALLED, LOOSEST = 1e-6, 0.01
# Of their first squared norms: where conjugate gradients end, and where proximal gradient does.
RESIDUAL_LEFT, GRADIENT_LEFT = 0.01, 1e-3
# The curvature that proximal gradient allows for: at first, and as a multiple of any more it meets.
FIRST_BEND, BEND_MARGIN = 1e-3, 1.5


class Minimizer:
    def __init__(self) -> None:
        self.passes = FIRST_PASSES  # that the last model needed

    def _count(self, passes: int) -> None:
        """Models that were cut short add up, as if each had gone on with the one before."""
        self.passes = passes + self.passes * (passes >= MOST_PASSES)

    def minimize(self, model: Expansion, report: Report) -> tuple[Weights, float]:
        """The model's minimizer, nearly; and the work."""
        penalty = model.problem.penalty
        if not penalty.is_elastic:
            return _proximal_gradient(model, report)
        return self._smooth(model, report) if penalty.l1 is None else self._sparse(model, report)

    def _smooth(self, model: Expansion, report: Report) -> tuple[Weights, float]:
        problem, weights, by_product = model.problem, model.weights, product_work(model.problem)
        curvature = model.C * problem.by_feature(problem.penalty.curvature)[:, None]
        force, by_matrix = model.correlation - curvature * weights, model.hessian_work(weights.size)
        if by_matrix < self.passes * by_product:
            support = Support.of(np.ones(weights.shape, bool))
            matrix = model.hessian(support)
            matrix.flat[:: len(matrix) + 1] += support.take(curvature)
            change = solved(definite_factor(matrix, report.must_stop), support.take(force))
            return weights + support.spread(change), by_matrix
        change, passes = _conjugate_gradients(
            model, curvature, force, report, 1 + by_matrix / by_product
        )
        self._count(passes)
        return weights + change, passes * by_product

    def _sparse(self, model: Expansion, report: Report) -> tuple[Weights, float]:
        support, worst = working_set(model)
        if not (size := len(support.classes)):
            return model.weights, 0.0
        by_matrix, by_pass = (
            model.hessian_work(size),
            coordinate_work(model.problem, support.features),
        )
        has_matrix = by_matrix < self.passes * by_pass
        descent = (MatrixDescent if has_matrix else DataDescent)(model, support, report)
        most_work = MATRICES_WORTH * by_matrix + SLIGHT_WORK if has_matrix else by_matrix
        by_pass = 1e5 + size**2 * (3 + size / 200) if has_matrix else by_pass
        wanted, first = max(DESCENT_LEFT * worst, report.tol / TOL_DIVISOR), 0.0
        for passes in range(1, MOST_PASSES + 1):
            worst, gain = descent.one_pass()
            first = first or gain
            is_close = worst <= wanted and gain <= DESCENT_LEFT * first
            has_stalled = gain <= STALLED * first * min(wanted, LOOSEST)
            if is_close or has_stalled or report.must_stop():
                break
            if passes * by_pass + descent.work > most_work:
                break
            descent.accelerate(passes)
        if has_matrix:
            return support.spread(descent.weights), by_matrix + passes * by_pass + descent.work
        self._count(passes)
        return support.spread(descent.weights), passes * by_pass


def _conjugate_gradients(
    model: Expansion, curvature: np.ndarray, force: Weights, report: Report, most: float
) -> tuple[Weights, int]:
    """Preconditioned by the Hessian's diagonal, averaged over the classes."""
    diagonal = model.problem.features.column_moments(model.curvatures)[0] + curvature + 1e-100
    change, direction, size = (
        np.zeros_like(force),
        force / diagonal,
        np.vdot(force, force / diagonal),
    )
    first = size
    steps = 0
    while steps <= min(most, MOST_PASSES):
        steps += 1
        response = model.hessian_times(direction) + curvature * direction
        if not (bend := np.vdot(direction, response)) > 0:
            break
        change += size / bend * direction
        force = force - size / bend * response
        before, size = size, np.vdot(force, force / diagonal)
        if size <= RESIDUAL_LEFT * first or report.must_stop():
            break
        direction = force / diagonal + size / before * direction
    return change, steps


def _proximal_gradient(model: Expansion, report: Report) -> tuple[Weights, float]:
    """FISTA with restarts, whose step shrinks whenever it meets more curvature than it allowed."""
    problem, weights = model.problem, model.weights
    scale = problem.feature_scale()
    unit = scale if np.ptp(scale) else scale[0, 0]  # a ball's prox takes a single step
    response = np.zeros_like(weights)
    ahead, response_ahead, bend, age, first = weights, response, FIRST_BEND, 0, None
    products = 0
    while (products := products + 1) <= MOST_PASSES:
        step = 1 / (bend * unit)
        tried = problem.penalty.prox(
            ahead + step * (model.correlation - response_ahead), model.C * step
        )
        tried_response = model.hessian_times(tried - model.weights)
        length = np.vdot(tried - ahead, scale * (tried - ahead))
        if (met := np.vdot(tried - ahead, tried_response - response_ahead) / length) > bend:
            bend = BEND_MARGIN * met
            continue
        age = 0 if np.vdot(ahead - tried, scale * (tried - weights)) > 0 else age + 1
        momentum, first = age / (age + 3), first or bend**2 * length
        ahead = tried + momentum * (tried - weights)
        response_ahead = tried_response + momentum * (tried_response - response)
        weights, response = tried, tried_response
        if not bend**2 * length > GRADIENT_LEFT * first or report.must_stop():
            break
    return weights, products * 2 * product_work(problem)
