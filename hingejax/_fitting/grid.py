"""The values of C that a path takes by default."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hingejax._base.shapes import Scores
from hingejax._base.signatures import taking
from hingejax._fitting import checks
from hingejax._fitting.arguments import Examples, Method, Objective
from hingejax._fitting.fitter import Fitter, with_jax_formulas, working
from hingejax._fitting.input import build
from hingejax._fitting.one_vs_rest import independent_problems
from hingejax._fitting.run import complement
from hingejax._problem.host_matrices import HostMatrix
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.regularizer import Regularizer
from hingejax.penalties import PENALTIES, ElasticNet
from hingejax.solvers.choice import SMALL_FACTORIZATION, factorization_work

DEFAULT_COUNT = 12


@dataclass(frozen=True, kw_only=True)
class _Arguments(Objective, Examples):
    """
    Args:
        count: how many values.
        n_jobs: the number of threads.
    """

    count: int = DEFAULT_COUNT
    n_jobs: int | None = None


@taking(_Arguments)
def default_Cs(given: _Arguments) -> np.ndarray:
    """A descending geometric grid that starts where the L1 model becomes empty.

    The grid falls 10,000-fold, or further where that would stop above the C at which a single
    example can earn a weight. For a loss with kinks on a large problem, or one class against the
    rest, its start is only an upper bound, so the first few models may be empty.

    >>> hingejax.default_Cs(np.eye(2), [0, 1], loss="log", count=3).round(5)
    array([5.005e-01, 5.010e-03, 5.000e-05])
    """
    if checks.whole_number("count", given.count) == 0:
        raise ValueError("count must be at least 1")
    with working(given.n_jobs):
        return grid_for(build(given.X, given.y, given), given.count)


def grid_for(problem: HostProblem, count: int) -> np.ndarray:
    if problem.penalty.constraint:
        raise ValueError("C has no effect under a constraint, so there is no default grid")
    top, single = max(map(_landmarks, independent_problems(problem)))
    if top < 1e-150:
        top = 1.0
    elif problem.penalty.is_norm and problem.loss.has_sparse_dual and problem.offset is None:
        top = _tightened(problem, top)
    top *= 1.001  # at the threshold itself, the empty model is one optimum of several
    return np.geomspace(top, np.clip(single / 8, top * 1e-8, top * 1e-4), count)


def _tightened(problem: HostProblem, top: float) -> float:
    """The hinge threshold, which `top` only bounds, since the empty model has many duals.

    Below it the optimum is a concave, piecewise linear function of C, so Newton's method climbs
    to it in a few fits. We spend those only where they are cheap.
    """
    if factorization_work(problem) > SMALL_FACTORIZATION or not problem.penalty.is_elastic:
        return top
    fitter, C, lower = Fitter(problem, Method(tol=1e-7)), top / 2, 0.0
    empty = float(problem.empty_model()[1])
    for _ in range(12):
        solution = fitter.fit(C)
        saving = empty - solution.objective
        if saving > 1e-6 * empty:
            weights = problem.stacked(solution.weights, solution.intercept)
            C = lower = C + saving / float(problem.penalty.value(weights))
        elif lower:
            return lower
        else:
            C /= 2
    return top


def _landmarks(problem: HostProblem) -> tuple[float, float]:
    """The C from which the empty model is optimal, and the size of one typical entry."""
    penalty = problem.penalty
    if not penalty.is_norm:
        # Without a threshold of its own, a penalty borrows that of L1.
        penalty = replace(penalty, formula=ElasticNet(penalty.l1 or 1.0, None))
    with with_jax_formulas(problem):
        residual, (squares, counts) = np.asarray(_empty_residual(problem)), problem.moments
        correlation = problem.correlation(residual)
        # What an intercept leaves of a constant feature's correlation is only rounding.
        rounding = 1e-12 * np.sqrt(squares * problem.total_of(lambda R, _: R**2, residual).sum())
        top = float(penalty.dual_norm(np.where(abs(correlation) > rounding, correlation, 0)))
    return top, math.sqrt(squares.sum() / max(counts.sum(), 1))


def _empty_residual(problem: HostProblem) -> Scores:
    """An optimal residual of the model that has no weights, but may have an intercept."""
    loss, zeros = problem.loss, np.broadcast_to(0.0, problem.scores_shape)
    if not problem.has_intercept:
        return problem.residual_of(problem.with_offset(zeros))
    if not loss.in_kernel or loss.band or problem.offset is not None:
        nothing = HostMatrix.of(np.tile([0.0, 1.0], (len(zeros), 1)))
        penalty = Regularizer(PENALTIES["l2"], np.array([[1.0], [0.0]]))
        alone = replace(problem, features=nothing, penalty=penalty, unpenalized=())
        return complement(problem, Fitter(alone, Method(tol=1e-10)).fit(1.0).dual)
    if loss.smooth:
        return problem.balanced(problem.residual_of(zeros + problem.best_constant()))
    if (
        not loss.per_class
    ):  # At the kink, the larger class takes the residual that balances the other.
        return problem.balanced(problem.residual_of(zeros))
    counts = problem.mean_targets()
    # The hinge dual gives each example to other classes, as far as they can take it: half
    # the classes' totals round a circle, unless one class outweighs all the rest.
    rest = counts.sum() - counts
    ends = np.cumsum(np.minimum(counts, rest))
    starts, half = ends - np.minimum(counts, rest), ends[-1] / 2
    flow = sum(
        np.maximum(
            np.minimum(ends[:, None] + shift, ends) - np.maximum(starts[:, None] + shift, starts),
            0,
        )
        for shift in (-half, half)
    )
    given = flow / np.where(counts > 0, counts, 1)[:, None]
    return problem.feasible(-given[problem.labels])
