"""Which method in JAX takes a problem: one that is named, or for "auto" the first that suits it."""

import importlib
import math
from collections.abc import Iterator

from hingejax._problem.problem import Problem
from hingejax.solvers.driver import Solver

# Each is a class in the module of its name. They load on demand, since some import much.
METHODS = {
    "interior_point": "InteriorPoint",
    "augmented_lagrangian": "AugmentedLagrangian",
    "dual_ascent": "DualAscent",
    "lbfgs": "LBFGS",
    "proximal_gradient": "ProximalGradient",
    "coordinate_search": "CoordinateSearch",
}
SMALL_FACTORIZATION = 3e9  # operations in a step, up to which a method that factorizes comes first
FEW_WEIGHTS = 1_000  # With more, no factorization counts as small, however few the examples.
TINY = 1e6  # entries times classes, up to which a smooth problem prefers Newton's method to L-BFGS


def choose(problem: Problem, solver: str | Solver) -> Solver:
    if isinstance(solver, Solver):
        return accepting(solver, problem)
    if solver == "newton":
        raise ValueError(
            "solver 'newton' needs the kernel, no mesh, and a built-in loss and penalty"
        )
    if solver != "auto":
        return accepting(load(solver), problem)
    return next(method for method in map(load, _preferred(problem)) if not method.refusal(problem))


def _preferred(problem: Problem) -> Iterator[str]:
    """Second-order methods are indifferent to scaling, and first-order ones to size."""
    loss, formula = problem.loss, problem.penalty.formula
    is_small = factorization_work(problem) <= SMALL_FACTORIZATION
    if is_small and (not problem.penalty.smooth if loss.smooth else loss.per_class):
        yield "interior_point"
    # Only Newton's method reaches the last digit, which a conjugate that can be infinite needs.
    needs_digits = not (formula.kernel or problem.penalty.is_norm)
    # A user's prox may have no derivative that JAX can use.
    if (
        (is_small and formula.built_in)
        or needs_digits
        or (loss.smooth and problem.penalty.smooth and _is_tiny(problem))
    ):
        yield "augmented_lagrangian"
    yield from ("dual_ascent", "lbfgs", "proximal_gradient", "augmented_lagrangian")


def _is_tiny(problem: Problem) -> bool:
    return problem.features.entries * problem.num_classes <= TINY


def factorization_work(problem: Problem) -> float:
    """The operations in forming a Hessian of all the weights, if that can be factorized."""
    weights = math.prod(problem.weights_shape)
    return problem.scores_shape[0] * weights**2 if weights <= FEW_WEIGHTS else math.inf


def load(name: str) -> Solver:
    return getattr(importlib.import_module(f"hingejax.solvers.{name}"), METHODS[name])()


def accepting(solver: Solver, problem: Problem) -> Solver:
    if refusal := solver.refusal(problem):
        raise ValueError(f"solver {solver.name!r} does not support this problem: {refusal}")
    return solver
