"""The objectives and bounds of several problems that share their features, one in each column.

They are the values of C on a lasso path, or the classes of one against the rest. The formulas give
a term for each score, and the penalty is an elastic net, with no free weight but an intercept.
"""

from typing import Any

import numpy as np

from hingejax._base.shapes import Scores, Weights
from hingejax._problem import rounding
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.problem import ByExample


def objectives(
    problem: HostProblem, value: ByExample, scores: Scores, weights: Weights, C: Any
) -> np.ndarray:
    penalties = problem.of_penalty(lambda r, W: r.terms(W).sum(axis=0), weights)
    return problem.total_of(value, scores) + C * penalties


def bounds(
    problem: HostProblem, dual_value: ByExample, residual: Scores, weights: Weights, C: Any
) -> np.ndarray:
    """As `Problem.dual` gives them, for a residual that is feasible and rounded already."""
    costs = rounding.of_each_column(problem, residual, weights)
    costs += rounding.of_summing(problem, residual, C)
    if not problem.penalty.is_norm:
        correlation = problem.correlation(residual)
        costs += C * problem.of_penalty(
            lambda r, G: r.conjugate_terms(G / C).sum(axis=0), correlation
        )
        if problem.has_intercept:
            costs += rounding.of_free_correlation(problem, correlation, weights)
    return problem.total_of(dual_value, residual) - costs
