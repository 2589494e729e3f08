"""The pure way in: functions of a `Problem` that work under `jit`, `vmap`, `scan` and `grad`."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.sharding import PartitionSpec as Spec

from hingejax._base.arrays import pytree, static
from hingejax._base.shapes import Scalar
from hingejax._cpu import choice as cpu_choice
from hingejax._fitting import callback, checks, gradients, groups
from hingejax._fitting.float64 import in_float64
from hingejax._fitting.sharding import ShardedProblem, on_each_device, solution_specs, specs_of
from hingejax._problem import platforms
from hingejax._problem.problem import Problem
from hingejax._problem.solution import Solution, Status
from hingejax.solvers import Solver, Start, choice, loop
from hingejax.solvers.line_search import best_step

FLOAT32_FLOOR = 2 * float(np.finfo(np.float32).eps)  # what rounding the results adds to the gap
_CERTIFYING_GAP = 1e-9  # of the fit whose dual certifies another's weights
# Values of C of a tiny path that a CPU solves in step. More would lose their warm starts.
_IN_STEP = 4


@pytree
class _Settings:
    tol: Any
    max_iter: Any
    start: Start
    solver: Any = static()
    in_kernel: bool = static()


def solve(
    problem: Problem,
    C: Any = 1.0,
    *,
    tol: Any = 1e-3,
    solver: str | Solver = "auto",
    backend: str = "auto",
    max_iter: Any = None,
    seed: Any = 0,
    warm_start: Any = None,
) -> Solution:
    """Solves a problem from `make_problem` as one compiled program, with no side effects.

    The arguments are those of `fit`. A new `C`, `tol` or `max_iter`, or new data of the same shape,
    compiles nothing. It never warns: look at `converged`. Input that is not valid, and was traced
    so that nothing could refuse it, gives weights of NaN.

    `jax.grad` and `jax.jvp` reach C, the data, the weights and strengths, and whatever the loss and
    the penalty close over. A problem that was made with a `mesh` is solved on all its devices.

    >>> problem = hingejax.make_problem(np.eye(2), [0, 1], loss="hinge", penalty="l1")
    >>> solutions = jax.vmap(lambda C: hingejax.solve(problem, C, tol=1e-5))(jnp.array([0.5, 2]))
    >>> solutions.objective.round(3).tolist()
    [1.0, 2.0]
    """
    settings = _settings(problem, tol, solver, backend, max_iter, seed, warm_start)
    return _solve(problem, _as_number(checks.number("C", C)), settings)


def solve_path(
    problem: Problem,
    Cs: Any,
    *,
    tol: Any = 1e-3,
    solver: str | Solver = "auto",
    backend: str = "auto",
    max_iter: Any = None,
    seed: Any = 0,
) -> Solution:
    """`solve` for each of `Cs`, as one `Solution` with a leading axis for C.

    The values go in groups, each from the solution before, whose members share each product with
    `X`. An accelerator takes as many as its memory holds; a CPU one, or a few if they are tiny.

    >>> problem = hingejax.make_problem(np.eye(3), [0, 1, 2], loss="log", penalty="l1")
    >>> hingejax.solve_path(problem, [1.0, 0.25], backend="jax").nonzero.tolist()
    [0, 3]
    """
    Cs = checks.finite_array("Cs", jnp.asarray(Cs) if checks.is_traced(Cs) else Cs)
    if Cs.ndim != 1 or not len(Cs) or not (checks.is_traced(Cs) or Cs.min() > 0):
        raise ValueError("Cs must be a list of at least one value of C, each above zero")
    return _solve_path(
        problem, _as_number(Cs), _settings(problem, tol, solver, backend, max_iter, seed, None)
    )


def certify(
    problem: Problem,
    weights: Any,
    C: Any = 1.0,
    *,
    intercept: Any = None,
    tol: Any = 1e-3,
    backend: str = "auto",
) -> Solution:
    """Anyone's weights as a `Solution`, with a dual that shows how near to the optimum they are.

    It finds the dual by solving on from them. The status is `CONVERGED` if their gap is within
    `tol`, and otherwise `STALLED`.

    >>> problem = hingejax.make_problem(np.eye(2), [0, 1], loss="hinge", penalty="l1")
    >>> round(float(hingejax.certify(problem, 2 * np.eye(2), C=0.25).gap), 4)
    0.5
    """
    weights, zeros, _ = checks.warm_start(weights, problem, "weights")
    intercept = (
        zeros if intercept is None else checks.vector("intercept", intercept, len(zeros), "scores")
    )
    if not (problem.has_intercept or checks.is_traced(intercept)) and np.any(intercept):
        raise ValueError("there is an intercept, but the problem was made without fit_intercept")
    given = Solution(
        weights.toarray() if hasattr(weights, "toarray") else weights,
        intercept,
        None,
        None,
        None,
        None,
        None,
    )
    tol, C = checks.number("tol", tol), _as_number(checks.number("C", C))
    best = solve(
        problem, C, tol=jnp.minimum(_CERTIFYING_GAP, tol / 10), backend=backend, warm_start=given
    )
    return _judged(problem, C, tol, best, given.weights, given.intercept)


def line_search(problem: Problem, C: Any, weights: Any, direction: Any) -> Scalar:
    """The `t`, of either sign, that minimizes the objective at `weights + t * direction`.

    It is exact, for hinge loss with L1, L2 or both. Where several `t` tie, it is the one nearest
    to zero. With an intercept, that is the last row of `weights` and of `direction`.

    >>> problem = hingejax.make_problem(np.eye(2), [0, 1], loss="hinge", penalty="l1")
    >>> float(hingejax.line_search(problem, 0.5, np.zeros((2, 2)), 4 * np.eye(2)))
    0.25
    """
    if not (problem.loss.has_sparse_dual and problem.penalty.is_elastic):
        raise ValueError("line_search needs hinge loss with an L1, L2 or elastic net penalty")
    if isinstance(problem, ShardedProblem):
        raise ValueError("line_search takes a problem that was made without a mesh")
    arrays = {"weights": weights, "direction": direction}
    for name, array in arrays.items():
        arrays[name] = checks.finite_array(name, array)
        if arrays[name].shape != problem.weights_shape:
            raise ValueError(f"{name} has shape {np.shape(array)}, not {problem.weights_shape}")
    return _best_step(problem, checks.number("C", C), *arrays.values())


_best_step = jax.jit(in_float64(best_step))


def _as_number(value: Any) -> Any:
    """One type, plain or traced, so that a gradient reuses what was compiled."""
    return value.astype(float) if checks.is_traced(value) else np.asarray(value, float)


def _settings(
    problem: Problem, tol: Any, solver: Any, backend: str, max_iter: Any, seed: Any, warm_start: Any
) -> _Settings:
    if not isinstance(problem, Problem):
        raise TypeError("solve takes a problem from hingejax.make_problem")
    suits_jax = platforms.on_accelerator() or problem.penalty.constraint or groups.is_tiny(problem)
    wants_jax = suits_jax and backend == "auto" and solver != "newton"
    is_whole = not isinstance(problem, ShardedProblem)
    in_kernel = cpu_choice.takes(problem, solver, "jax" if wants_jax else backend, is_whole)
    if in_kernel and solver != "auto":
        choice.accepting(cpu_choice.METHODS[solver], problem)
    solver = solver if in_kernel else choice.choose(problem, solver)
    limit = 2**31 - 1 if in_kernel else solver.max_iter
    limit = limit if max_iter is None else checks.whole_number("max_iter", max_iter)
    limit, seed = (
        value if checks.is_traced(value) else min(value, 2**31 - 1)
        for value in (limit, checks.whole_number("seed", seed))
    )
    start = Start(None, None, seed)
    if warm_start is not None:
        weights, intercept, dual = checks.warm_start(jax.lax.stop_gradient(warm_start), problem)
        start = _start(problem, weights, intercept, dual, seed)
    return _Settings(checks.number("tol", tol), limit, start, solver, in_kernel)


def _start(problem: Problem, weights: Any, intercept: Any, dual: Any, seed: Any) -> Start:
    has_dual = dual is not None and not isinstance(problem, ShardedProblem)
    return Start(
        problem.stacked(weights, intercept), problem.targets - dual if has_dual else None, seed
    )


@jax.jit
def _solve(problem: Problem, C: Any, settings: _Settings) -> Solution:
    return _implicitly(problem, C, settings, settings.tol)


@jax.jit
def _solve_path(problem: Problem, Cs: Any, settings: _Settings) -> Solution:
    most = groups.most_members(problem)
    most = most if platforms.on_accelerator() else min(most, _IN_STEP)

    def solve_all(Cs: Any, settings: _Settings) -> Solution:
        one = partial(_implicitly, problem, settings=settings, aim=settings.tol)
        return jax.lax.map(one, Cs) if len(Cs) == 1 else jax.vmap(one)(Cs)

    if settings.in_kernel or len(Cs) <= most or isinstance(problem, ShardedProblem):
        return solve_all(Cs, settings)
    order = jnp.argsort(-Cs)

    def solve_group(start: Start, Cs: Any) -> tuple[Start, Solution]:
        found = solve_all(Cs, replace(settings, start=start))
        last = jax.tree.map(lambda stacked: jax.lax.stop_gradient(stacked[-1]), found)
        return _start(problem, last.weights, last.intercept, last.dual, start.seed), found

    first = Start(
        jnp.zeros(problem.weights_shape), jnp.zeros(problem.scores_shape), settings.start.seed
    )
    _, found = jax.lax.scan(solve_group, first, groups.divided(Cs[order], most))
    return groups.joined(found, jnp.argsort(order))


def _optimum(problem: Problem, C: Any, settings: _Settings, aim: Any) -> Solution:
    """Solves to the gap `aim`, and judges by `settings.tol`."""
    is_narrow = not jax.enable_x64.value

    def run(problem: Problem, C: Any, settings: _Settings, aim: Any) -> Solution:
        is_valid = _is_valid(problem, C)
        start = settings.start
        start = (
            start
            if start.residual is None
            else start._replace(residual=problem.feasible(start.residual))
        )
        given = (
            C,
            aim * (0.9 if is_narrow else 1),
            jnp.where(is_valid, settings.max_iter, -1),
            start,
        )
        if settings.in_kernel:
            found = callback.solve(settings.solver, problem, *given)
        else:
            # What a user's solver holds is no argument, and so cannot be divided into groups.
            is_held = checks.is_traced(vars(settings.solver))
            most = groups.UNLIMITED if is_held else groups.most_members(problem)
            found = groups.under_vmap(partial(loop.run, settings.solver), most)(problem, *given)
        found = _rounded(problem, C, found) if is_narrow else found
        status = jnp.where(
            found.gap <= settings.tol,
            Status.CONVERGED,
            jnp.where(found.converged, Status.PRECISION_LIMIT, found.status),
        )
        spoilt: dict[str, Any] = {
            name: jnp.where(is_valid, getattr(found, name), jnp.nan)
            for name in ("weights", "intercept", "objective", "gap")
        }
        return replace(found, **spoilt, status=jnp.where(is_valid, status, Status.STALLED))

    def on_devices(*given: Any) -> Solution:
        specs = replace(solution_specs(problem), **_names(settings))
        return on_each_device(lambda *own: replace(run(*own), **_names(settings)), specs, *given)

    return in_float64(on_devices)(problem, C, settings, aim)


def _names(settings: _Settings) -> dict[str, Any]:
    if settings.in_kernel:
        return {"solver": settings.solver, "backend": "kernel"}
    return {"solver": settings.solver.name, "backend": "jax"}


def _is_valid(problem: Problem, C: Any) -> Any:
    labels, weights, allowed = (
        problem.labels,
        problem.example_weights,
        problem.loss.structure.labels,
    )
    numbers = (
        problem.features.values,
        labels,
        weights,
        problem.offset,
        problem.penalty.strengths,
        C,
    )
    tests = [jnp.isfinite(part).all() for part in numbers if part is not None]
    tests += [(weights >= 0).all(), C > 0]
    if problem.loss.per_class:
        tests.append(((labels >= 0) & (labels < problem.num_classes)).all())
    elif allowed:
        tests.append(checks.are_allowed(labels, allowed).all())
    return problem.features.total(1 - jnp.array(tests).all()) == 0


def _rounded(problem: Problem, C: Any, found: Solution) -> Solution:
    """With the gap of the weights as float32 holds them."""
    weights, intercept = (
        jax.lax.reduce_precision(part, 8, 23) for part in (found.weights, found.intercept)
    )
    if problem.penalty.formula.bound is not None:  # They must not be rounded out of a ball.
        weights = jax.lax.reduce_precision(weights * (1 - FLOAT32_FLOOR), 8, 23)
    judged = _with_weights(problem, C, found, weights, intercept)
    return replace(judged, gap=judged.gap + FLOAT32_FLOOR)


def _with_weights(
    problem: Problem, C: Any, found: Solution, weights: Any, intercept: Any
) -> Solution:
    floor = problem.floors(problem.empty_model()[1])[0]
    bound = found.objective - found.gap * jnp.maximum(found.objective, floor)
    objective = problem.primal(problem.stacked(weights, intercept), C)
    gap = jnp.where(
        objective == math.inf, 1, abs(objective - bound) / jnp.maximum(objective, floor)
    )
    return replace(found, weights=weights, intercept=intercept, objective=objective, gap=gap)


@jax.jit
def _judged(
    problem: Problem, C: Any, tol: Any, best: Solution, weights: Any, intercept: Any
) -> Solution:
    specs = replace(solution_specs(problem), solver=best.solver, backend=best.backend)
    judged = in_float64(partial(on_each_device, _with_weights, specs))(
        problem, C, best, weights, intercept
    )
    short = jnp.where(best.status == Status.UNPROVEN, Status.UNPROVEN, Status.STALLED)
    return replace(judged, status=jnp.where(judged.gap <= tol, Status.CONVERGED, short))


_implicitly = jax.custom_jvp(_optimum)


@partial(_implicitly.defjvp, symbolic_zeros=True)
def _with_tangent(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Solution, Solution]:
    problem, C, settings, aim = primals
    # So that a second derivative follows this rule too, and not the solver's steps.
    found = _implicitly(
        problem, C, settings, jnp.minimum(aim, gradients.polished_tolerance(problem))
    )
    changes = jax.tree.leaves(tangents[:2])
    moving = [index for index, change in enumerate(changes) if not isinstance(change, SymbolicZero)]

    def push(problem: Problem, C: Any, found: Solution, changes: list[Any]) -> tuple[Any, ...]:
        leaves, structure = jax.tree.flatten((problem, C))

        def inputs(values: list[Any]) -> tuple[Problem, Any]:
            moved = dict(enumerate(leaves)) | dict(zip(moving, values, strict=True))
            return jax.tree.unflatten(structure, moved.values())

        values = [jnp.asarray(leaves[index], float) for index in moving]
        weights, residual = (
            problem.stacked(found.weights, found.intercept),
            problem.targets - found.dual,
        )
        return gradients.push_forward(inputs, values, changes, weights, residual, found.objective)

    def on_devices(*given: Any) -> tuple[Any, ...]:
        specs = jax.tree.leaves((specs_of(problem), Spec()), lambda node: isinstance(node, Spec))
        results = Spec(), solution_specs(problem).dual, Spec()
        return on_each_device(push, results, *given, last=[specs[index] for index in moving])

    weights, dual, objective = in_float64(on_devices)(
        problem, C, found, [changes[index] for index in moving]
    )
    features = len(found.weights)
    still: dict[str, Any] = {
        name: np.zeros((), jax.dtypes.float0) for name in ("status", "iterations")
    }
    moved = {
        "weights": weights[:features],
        "intercept": weights[features:].sum(axis=0),
        "dual": dual,
    }
    return found, replace(
        found, **moved, **still, objective=objective, gap=jnp.zeros_like(found.gap)
    )
