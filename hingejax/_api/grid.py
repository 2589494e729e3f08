"""The values of C that a path takes by default."""

import math
from typing import Any

import numpy as np

from hingejax._api import checks
from hingejax._api.building import build
from hingejax._api.fitter import Fitter, in_float64, working
from hingejax._api.one_vs_rest import independent_problems
from hingejax._core.host_problem import HostProblem
from hingejax._solvers.choice import SMALL_FACTORIZATION, factorization_work
from hingejax.losses import Hinge
from hingejax.penalties import ElasticNet


def default_Cs(X: Any, y: Any = None, *, count: int = 12, **options: Any) -> np.ndarray:
    """A descending geometric grid that starts where the L1 model becomes empty.

    `options` are `multi_class`, `n_jobs` and those of `make_problem`, but `mesh`. The grid falls
    10,000-fold, or further where that would stop above the C at which a single example can earn a
    weight. For hinge loss on a large problem, or one class against the rest, its start is only an
    upper bound, so the first few models may be empty.

    >>> hingejax.default_Cs(np.eye(2), [0, 1], loss="log", count=3).round(5)
    array([5.005e-01, 5.010e-03, 5.000e-05])
    """
    if checks.whole_number("count", count) == 0:
        raise ValueError("count must be at least 1")
    checks.whole_number("seed", options.pop("seed", 0))
    with working(options.pop("n_jobs", None)):
        return grid_for(build(X, y, **options), count)


def grid_for(problem: HostProblem, count: int) -> np.ndarray:
    if problem.penalty.constraint:
        raise ValueError("C has no effect under a constraint, so there is no default grid")
    top, single = max(map(_landmarks, independent_problems(problem)))
    if top < 1e-150:
        top = 1.0
    elif problem.penalty.is_norm and isinstance(problem.loss, Hinge):
        top = _tightened(problem, top)
    top *= 1.001  # at the threshold itself, the empty model is one optimum of several
    return np.geomspace(top, np.clip(single / 8, top * 1e-8, top * 1e-4), count)


def _tightened(problem: HostProblem, top: float) -> float:
    """The hinge threshold, which `top` only bounds, since the empty model has many duals.

    Below it the optimum is a concave, piecewise linear function of C, so Newton's method climbs
    to it in a few fits. We spend those only where they are cheap.
    """
    if factorization_work(problem) > SMALL_FACTORIZATION or not isinstance(
        problem.penalty, ElasticNet
    ):
        return top
    fitter, C, lower = Fitter(problem, tol=1e-7), top / 2, 0.0
    empty = float(problem.empty_model()[1])
    for _ in range(12):
        solution = fitter.fit(C, None, 0.0)
        saving = empty - solution.objective
        if saving > 1e-6 * empty:
            weights = problem.stacked(solution.weights, solution.intercept)
            C = lower = C + saving / float(problem.penalty.value(weights))
        elif lower:
            return lower
        else:
            C /= 2
    return top


def _landmarks(problem: HostProblem) -> tuple[float, float]:
    """The C from which the empty model is optimal, and the size of one typical entry."""
    penalty = problem.penalty
    if not penalty.is_norm:
        # Without a threshold of its own, a penalty borrows that of L1.
        l1, strengths = getattr(penalty, "l1", None), getattr(penalty, "strengths", 1.0)
        penalty = ElasticNet(1.0 if l1 is None else l1, None, strengths)
    with in_float64(problem):
        residual, (squares, counts) = problem.empty_residual(), problem.moments
        correlation = problem.correlation(residual)
        # What an intercept leaves of a constant feature's correlation is only rounding.
        rounding = 1e-12 * np.sqrt(squares * problem.total_of(lambda R, _: R**2, residual).sum())
        top = float(penalty.dual_norm(np.where(abs(correlation) > rounding, correlation, 0)))
    return top, math.sqrt(squares.sum() / max(counts.sum(), 1))
