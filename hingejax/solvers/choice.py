"""The solvers by name, and what `solver="auto"` means."""

import math

from hingejax.problem import Problem
from hingejax.solvers.coordinate_search import CoordinateSearch
from hingejax.solvers.driver import Solver
from hingejax.solvers.dual_ascent import DualAscent
from hingejax.solvers.interior_point import InteriorPoint
from hingejax.solvers.lbfgs import LBFGS
from hingejax.solvers.proximal_gradient import ProximalGradient

# In the order in which "auto" prefers them.
SOLVERS: dict[str, Solver] = {
    "interior_point": InteriorPoint(),
    "dual_ascent": DualAscent(),
    "lbfgs": LBFGS(),
    "proximal_gradient": ProximalGradient(),
    "coordinate_search": CoordinateSearch(),
}


def is_small(problem: Problem) -> bool:
    """Whether an interior-point iteration takes a fraction of a second."""
    weights = math.prod(problem.weights_shape)
    return weights <= 1_000 and problem.scores_shape[0] * weights**2 <= 3e9


def choose(problem: Problem, name: str) -> Solver:
    if name == "auto":
        for solver in SOLVERS.values():
            too_large = isinstance(solver, InteriorPoint) and not is_small(problem)
            if not too_large and solver.refusal(problem) is None:
                return solver
        raise ValueError("no solver supports this loss with this penalty")
    if not isinstance(name, str) or name not in SOLVERS:
        raise ValueError(f"unknown solver {name!r}; choose from auto, {', '.join(SOLVERS)}")
    if refusal := SOLVERS[name].refusal(problem):
        raise ValueError(f"solver {name!r} does not support this problem: {refusal}")
    return SOLVERS[name]
