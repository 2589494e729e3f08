"""The values of C that a path takes by default."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hingejax import checks
from hingejax.building import build
from hingejax.fitting import Fitter
from hingejax.penalties import ElasticNet
from hingejax.problem import Problem
from hingejax.solvers.choice import choose
from hingejax.solvers.interior_point import InteriorPoint


def default_Cs(X: Any, y: Any, *, count: int = 12, **options: Any) -> np.ndarray:
    """A descending geometric grid that starts where the L1 model becomes empty.

    `options` are those of `make_problem`, but `mesh`. The grid falls 10,000-fold, or further where
    that would stop above the C at which a single example can earn a weight. For hinge loss on
    a large problem, its start is only an upper bound, so the first few models may be empty.

    >>> hingejax.default_Cs(np.eye(2), [0, 1], loss="log", count=3).round(5)
    array([5.005e-01, 5.010e-03, 5.000e-05])
    """
    if checks.whole_number("count", count) == 0:
        raise ValueError("count must be at least 1")
    with jax.enable_x64():
        return grid_for(build(X, y, **options)[0], count)


def grid_for(problem: Problem, count: int) -> np.ndarray:
    if problem.penalty.constraint:
        raise ValueError("C has no effect under a constraint, so there is no default grid")
    top, single = map(float, _landmarks(problem))
    if top < 1e-150:
        top = 1.0
    elif problem.penalty.is_norm and not problem.loss.smooth:
        top = _tightened(problem, top)
    top *= 1.001  # at the threshold itself, the empty model is one optimum of several
    return np.geomspace(top, np.clip(single / 8, top * 1e-8, top * 1e-4), count)


def _tightened(problem: Problem, top: float) -> float:
    """The hinge threshold, which `top` only bounds, since the empty model has many duals.

    Below it the optimum is a concave, piecewise linear function of C, so Newton's method climbs
    to it in a few fits. We spend those only where they are cheap.
    """
    if not isinstance(choose(problem, "auto"), InteriorPoint):
        return top
    fitter, C, lower = (
        Fitter.checked(problem, None, "auto", 1e-7, None, None, 0, None),
        top / 2,
        0.0,
    )
    empty = float(jax.jit(Problem.empty_model)(problem)[1])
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


@jax.jit
def _landmarks(problem: Problem) -> tuple[Any, Any]:
    """The C from which the empty model is optimal, and the pull of one typical entry."""
    penalty = problem.penalty
    if not penalty.is_norm:
        # Without a threshold of its own, a penalty borrows that of L1.
        l1, strengths = getattr(penalty, "l1", None), getattr(penalty, "strengths", 1.0)
        penalty = ElasticNet(1.0 if l1 is None else l1, None, strengths)
    top = penalty.dual_norm(problem.correlation(problem.empty_residual()))
    squares, counts = problem.features.column_moments(problem.example_weights)
    return top, jnp.sqrt(squares.sum() / jnp.maximum(counts.sum(), 1))
