"""What the certificate allows for rounding, so that its proof holds however the sums are done."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from hingejax._base.shapes import PerFeature, Scalar, Scores, Weights
from hingejax._problem.host_matrices import dense
from hingejax._problem.regularizer import Regularizer

if TYPE_CHECKING:
    from hingejax._problem.problem import Problem

OF_SUM = 1e-15  # as a share of the root of its terms' squares: some ten deviations
# With more terms than this, a running sum's own rounding is the larger, and grows as their root.
MANY_TERMS = 200
LEAST_MARGIN = 1e-12  # of C, for sums that are as large as C itself

P = TypeVar("P", bound="Problem")


def of_norm(problem: "Problem") -> PerFeature | Scalar:
    """How far storing the dual, and summing in another order, can move `dual_norms(G)`."""
    xp, penalty, largest = problem.xp, problem.penalty, problem.features.largest
    if not penalty.is_norm:
        return xp.zeros(())
    # A residual is taken to be of size 1, unless all the labels are smaller.
    size = 1 if problem.loss.per_class else xp.minimum(largest(abs(problem.labels).max()), 1)
    (squares, counts), heaviest = problem.moments, largest(problem.example_weights.max())
    terms = counts / problem.mean_weight
    norms = size * xp.sqrt(squares * heaviest * xp.maximum(terms / MANY_TERMS, 1))
    classes = 1 if penalty.in_kernel else problem.num_classes  # Others may need a column for each.
    return penalty.dual_norms(OF_SUM * norms * xp.ones(classes))


def margin(problem: "Problem", C: Any, margins: Scalar = 1.0) -> Scalar:
    """The largest share of C by which a correlation must keep within a norm's constraint."""
    has_constraint = problem.penalty.formula.dual_norm is not None
    return margins * problem.rounding_of_norm.max() / C + LEAST_MARGIN * has_constraint


def _margins_needed(problem: "Problem", residual: Scores) -> Scalar:
    """More than one, for a residual whose size is over 1."""
    if problem.loss.on_simplex or not problem.penalty.is_norm:
        return 1.0
    sizes = problem.xp.where(problem.example_weights[:, None] > 0, abs(dense(residual)), 0)
    return problem.features.largest(sizes.max(initial=1.0))


def tightened(problem: P, C: Any, margins: Scalar) -> P:
    """With each feature's strength lowered by so many of its margins, which tightens the dual.

    The gap pays for that in proportion to the feature's weights, which are small if it is large.
    """
    penalty = problem.penalty
    if penalty.formula.dual_norm is None:
        return problem
    room = problem.xp.maximum(1 - margins * problem.rounding_of_norm / C - LEAST_MARGIN, 1e-100)
    return replace(problem, penalty=penalty.with_strengths(room * penalty.strengths))


def shrinkage(problem: "Problem", residual: Scores, correlation: Weights, C: Any) -> Scalar:
    """The factor that brings a residual within a norm's constraint, by all its margins."""
    margins = _margins_needed(problem, residual)
    norm = tightened(problem, C, margins).of_penalty(Regularizer.dual_norm, correlation, np.max)
    return (margin(problem, C, margins) < 1) * C / problem.xp.maximum(C, norm)


def of_scores(problem: "Problem", residual: Scores, weights: Weights | None) -> Scalar:
    """How far it can move the gap, where free weights let the features have large offsets."""
    if weights is None or not problem.has_free_weights:
        return 0.0
    scores = problem.column_squares(weights, problem.moments[0][:, 0])
    residuals = problem.features.total(problem.column_squares(residual, problem.example_weights))
    return np.finfo(float).eps * problem.xp.sqrt(scores @ residuals)
