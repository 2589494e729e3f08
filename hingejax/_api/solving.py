"""The pure way in: functions of a `Problem` that work under `jit`, `vmap` and `grad`."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.sharding import PartitionSpec as Spec

from hingejax._api import callback, checks, gradients
from hingejax._api.making import require_float64
from hingejax._api.sharding import ShardedProblem, on_each_device, solution_specs
from hingejax._core.problem import Problem
from hingejax._core.solution import Solution
from hingejax._pytree import pytree, static
from hingejax._shapes import Scalar
from hingejax._solvers import choice
from hingejax._solvers.driver import Start
from hingejax._solvers.traced import loop
from hingejax._solvers.traced.line_search import best_step
from hingejax.losses import Hinge
from hingejax.penalties import ElasticNet


def solve(
    problem: Problem,
    C: Any = 1.0,
    *,
    tol: Any = 1e-3,
    solver: str = "auto",
    max_iter: Any = None,
    seed: Any = 0,
    warm_start: Any = None,
) -> Solution:
    """Solves a problem from `make_problem` as one compiled program, with no side effects.

    A new `C`, `tol` or `max_iter` compiles nothing. It never warns: look at `converged`. On one
    CPU the program calls the kernel, unless the problem is tiny. `warm_start` is a `Solution`, or
    weights, to start from.

    `jax.grad` of the weights, intercept and objective reaches C, the penalty's strengths and the
    example weights. A problem that was made with a `mesh` is solved on all its devices.

    >>> with jax.enable_x64():
    ...     problem = hingejax.make_problem(np.eye(2), [0, 1], loss="hinge", penalty="l1")
    ...     solutions = jax.vmap(lambda C: hingejax.solve(problem, C, tol=1e-6))(np.array([0.5, 2]))
    >>> np.round(np.asarray(solutions.objective), 3)
    array([1., 2.])
    """
    require_float64("solve")
    if not isinstance(problem, Problem):
        raise TypeError("solve takes a problem from hingejax.make_problem")
    on_one_cpu = jax.default_backend() == "cpu" and not isinstance(problem, ShardedProblem)
    in_kernel = choice.calls_kernel(problem, solver) and on_one_cpu
    limit = 2**62 if in_kernel else choice.traced(problem, solver).max_iter
    limit = limit if max_iter is None else checks.whole_number("max_iter", max_iter)
    start = _start(problem, jax.lax.stop_gradient(warm_start), checks.whole_number("seed", seed))
    settings = _Settings(checks.number("tol", tol), limit, start, solver, in_kernel)
    # One type for C, plain or traced, so that a gradient reuses the compiled solve.
    return _differentiable_solve(problem, checks.finite_array("C", checks.number("C", C)), settings)


@pytree
class _Settings:
    tol: Any
    max_iter: Any
    start: Start
    solver: str = static()
    in_kernel: bool = static()


def _start(problem: Problem, warm_start: Any, seed: Any) -> Start:
    if warm_start is None:
        return Start(None, None, seed)
    weights, intercept, dual = checks.warm_start(warm_start, problem)
    if dual is None or isinstance(problem, ShardedProblem):
        return Start(problem.stacked(weights, intercept), None, seed)
    residual = problem.loss.feasible(problem.targets - dual, problem.labels)
    return Start(problem.stacked(weights, intercept), residual, seed)


def _differentiable_solve(problem: Problem, C: Any, settings: _Settings) -> Solution:
    if reason := gradients.refusal(problem):
        return _solve(*gradients.constant((problem, C, settings), reason))
    features, labels = gradients.constant(
        (problem.features, problem.labels), "solve has no gradient with respect to X or y"
    )
    return _solve_implicitly(replace(problem, features=features, labels=labels), C, settings)


@jax.jit
def _solve(problem: Problem, C: Any, settings: _Settings) -> Solution:
    def run(problem: Problem, C: Any, settings: _Settings) -> Solution:
        rest = problem, C, settings.tol, settings.max_iter, settings.start
        if settings.in_kernel:
            return callback.solve(settings.solver, *rest)
        return loop.run(choice.traced(problem, settings.solver), *rest)

    return on_each_device(run, solution_specs(problem), problem, C, settings)


def _forward(problem: Problem, C: Any, settings: _Settings) -> tuple[Solution, tuple]:
    solution = _solve_implicitly(problem, C, settings)
    return solution, (problem, C, settings.tol, solution)


@jax.jit
def _backward(saved: tuple, cotangent: Solution) -> tuple[Problem, Scalar, None]:
    problem, C, tol, solution = saved
    cotangent = replace(cotangent, status=0, iterations=0)  # integers have no real cotangents
    specs = Spec(), Spec(), Spec(problem.features.axis)
    C, penalty, example_weights = on_each_device(
        gradients.pull_back, specs, problem, C, tol, solution, cotangent
    )
    unused = dict.fromkeys(("features", "labels"))
    return replace(problem, penalty=penalty, example_weights=example_weights, **unused), C, None


_solve_implicitly = jax.custom_vjp(_solve)
_solve_implicitly.defvjp(_forward, _backward)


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
    if isinstance(problem, ShardedProblem):
        raise ValueError("line_search takes a problem that was made without a mesh")
    arrays = {"weights": weights, "direction": direction}
    for name, array in arrays.items():
        arrays[name] = checks.finite_array(name, array)
        if arrays[name].shape != problem.weights_shape:
            raise ValueError(f"{name} has shape {np.shape(array)}, not {problem.weights_shape}")
    return _best_step(problem, checks.number("C", C), **arrays)


_best_step = jax.jit(best_step)
