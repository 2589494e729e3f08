"""The L1 optimum is not unique. This moves a solution toward the fewest nonzero weights."""

from functools import partial

from hingejax._cpu import vertex
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.solution import Solution, Status, with_fields

ROUNDING = 1e-12  # of an objective, by which a point that is no worse may seem worse


def sparsest(
    problem: HostProblem, C: float, solution: Solution, tol: float, deadline: float
) -> Solution:
    """With the same dual, and the gap of the new weights. Other penalties leave no such choice."""
    if not (problem.penalty.in_kernel and problem.penalty.is_norm):
        return solution
    steps, loss = [partial(vertex.merged, problem)], problem.loss
    has_vertex = loss.in_kernel and (loss.smooth or loss.on_simplex) and problem.offset is None
    if problem.penalty.is_elastic and has_vertex:
        steps += [partial(vertex.shifted, problem), partial(vertex.vertex, problem, C, deadline)]
    weights, objective = solution.sparse_weights, solution.objective
    features = weights.shape[0]
    weights = problem.stacked(weights, solution.intercept)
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
