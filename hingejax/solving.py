"""The pure way in: functions of a `Problem` that work under `jit` and `vmap`."""

from typing import Any

import jax
import numpy as np

from hingejax import checks
from hingejax.building import require_float64
from hingejax.losses import Hinge
from hingejax.penalties import ElasticNet, Scalar
from hingejax.problem import Problem
from hingejax.solution import Solution, Status
from hingejax.solvers import driver
from hingejax.solvers.choice import choose
from hingejax.solvers.line_search import best_step


def solve(
    problem: Problem,
    C: Any = 1.0,
    *,
    tol: Any = 1e-3,
    solver: str = "auto",
    max_iter: Any = None,
    seed: Any = 0,
) -> Solution:
    """Solves a problem from `make_problem` as one compiled loop, with no side effects.

    A new `C`, `tol` or `max_iter` compiles nothing. It never warns: look at `converged`.

    >>> with jax.enable_x64():
    ...     problem = hingejax.make_problem(np.eye(2), [0, 1], loss="hinge", penalty="l1")
    ...     solutions = jax.vmap(lambda C: hingejax.solve(problem, C, tol=1e-6))(np.array([0.5, 2]))
    >>> np.round(np.asarray(solutions.objective), 3)
    array([1., 2.])
    """
    require_float64("solve")
    if not isinstance(problem, Problem):
        raise TypeError("solve takes a problem from hingejax.make_problem")
    method = choose(problem, solver)
    return _solve(
        method,
        problem,
        checks.number("C", C),
        checks.number("tol", tol),
        method.max_iter if max_iter is None else checks.whole_number("max_iter", max_iter),
        checks.whole_number("seed", seed),
    )


@jax.jit
def _solve(
    solver: driver.Solver, problem: Problem, C: Any, tol: Any, max_iter: Any, seed: Any
) -> Solution:
    record = driver.run(solver, problem, jax.numpy.asarray(C, float), tol, max_iter, seed)
    return record.solution(problem, tol, max_iter, Status.STALLED)


def line_search(problem: Problem, C: Any, weights: Any, direction: Any) -> Scalar:
    """The `t`, of either sign, that minimizes the objective at `weights + t * direction`.

    It is exact, for hinge loss with L1, L2 or both. Where several `t` tie, it is the one nearest
    to zero. With an intercept, that is the last row of `weights` and of `direction`.

    >>> with jax.enable_x64():
    ...     problem = hingejax.make_problem(np.eye(2), [0, 1], loss="hinge", penalty="l1")
    ...     float(hingejax.line_search(problem, 0.5, np.zeros((2, 2)), 4 * np.eye(2)))
    0.25
    """
    require_float64("line_search")
    if not (isinstance(problem.loss, Hinge) and isinstance(problem.penalty, ElasticNet)):
        raise ValueError("line_search needs hinge loss with an L1, L2 or elastic net penalty")
    arrays = {"weights": weights, "direction": direction}
    for name, array in arrays.items():
        arrays[name] = checks.finite_array(name, array)
        if arrays[name].shape != problem.weights_shape:
            raise ValueError(f"{name} has shape {np.shape(array)}, not {problem.weights_shape}")
    return _best_step(problem, checks.number("C", C), **arrays)


_best_step = jax.jit(best_step)
