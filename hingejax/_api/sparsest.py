"""The L1 optimum is not unique. This moves a solution toward the fewest nonzero weights."""

from functools import partial

import scipy.sparse

from hingejax._core.host_problem import HostProblem
from hingejax._core.solution import Solution, Status, with_fields
from hingejax._solvers.host import vertex
from hingejax.penalties import ElasticNet, SeparablePenalty

ROUNDING = 1e-12  # of an objective, by which a point that is no worse may seem worse


def sparsest(problem: HostProblem, C: float, solution: Solution, tol: float) -> Solution:
    """With the same dual, and the gap of the new weights. Other penalties leave no such choice."""
    if not (isinstance(problem.penalty, SeparablePenalty) and problem.penalty.is_norm):
        return solution
    steps = [partial(vertex.merged, problem)]
    if isinstance(problem.penalty, ElasticNet) and problem.loss.in_kernel:
        steps += [partial(vertex.shifted, problem), partial(vertex.vertex, problem, C)]
    weights, objective = solution.sparse_weights, solution.objective
    features = weights.shape[0]
    if problem.has_intercept:
        weights = scipy.sparse.vstack([weights, solution.intercept[None]], format="csr")
    for step in steps:
        tried = step(weights)
        tried.eliminate_zeros()
        if (value := float(problem.primal(tried, C))) <= objective * (1 + ROUNDING):
            weights, objective = tried, value
    floor = problem.floors(problem.empty_model()[1])[0]
    bound = solution.objective - solution.gap * max(solution.objective, floor)
    gap = abs(objective - bound) / max(objective, floor)
    return with_fields(
        solution,
        weights=weights[:features],
        intercept=weights[features:].sum(axis=0),
        objective=objective,
        gap=gap,
        status=Status.CONVERGED if gap <= tol else solution.status or Status.STALLED,
    )
