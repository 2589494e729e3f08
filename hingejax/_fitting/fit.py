"""The way in for people: checked input, limits, progress, warnings and host arrays."""

import time
import warnings
from dataclasses import dataclass
from typing import Any

from hingejax._base.signatures import taking
from hingejax._fitting import checks
from hingejax._fitting.arguments import Examples, Method, Objective
from hingejax._fitting.fitter import device_of, working
from hingejax._fitting.input import build
from hingejax._fitting.one_vs_rest import fitter_for
from hingejax._problem.solution import REMEDIES, Solution, convergence_category
from hingejax.model import EMPTY_ADVICE, EmptyModelWarning


@dataclass(frozen=True, kw_only=True)
class _Arguments(Method, Objective, Examples):
    """
    Args:
        C: the weight of the penalty. A larger C regularizes more.
        warm_start: a `Solution`, or weights, to start from.
    """

    C: float = 1.0
    warm_start: Any = None


@taking(_Arguments)
def fit(given: _Arguments) -> Solution:
    """Minimizes `sum_i loss(x_i W, y_i) + C * penalty(W)`, until the duality gap is at most `tol`.

    It returns the best point found, with its true gap. If that exceeds `tol`, a
    `ConvergenceWarning` says why; and an `EmptyModelWarning` if no weight is left.

    >>> solution = hingejax.fit(np.eye(3), [0, 1, 2], loss="hinge", penalty="l1", C=0.25)
    >>> solution.converged, int(solution.nonzero), round(solution.objective, 2)
    (True, 3, 0.75)
    """
    began, C = time.monotonic(), checks.number("C", given.C)
    with working(given.n_jobs):
        problem = build(given.X, given.y, given)
        fitter = fitter_for(problem, given, device_of(given.X))
        start = None if given.warm_start is None else checks.warm_start(given.warm_start, problem)
        solution = fitter.fit(C, start and fitter.start_at(*start), began)
    warn_if_short(solution, C, given.tol, stacklevel=4)
    is_constant = problem.labels.min() == problem.labels.max()  # Then no C would give it weights.
    if solution.converged and not (solution.nonzero or is_constant):
        message = f"at C={C:g} the model is empty, and ignores the features: {EMPTY_ADVICE}"
        warnings.warn(message, EmptyModelWarning, stacklevel=3)
    return solution


def warn_if_short(solution: Solution, C: float, tol: float, stacklevel: int = 3) -> None:
    if not solution.converged:
        message = f"at C={C:g} the gap is {solution.gap:.3g}, above tol={tol:g}: "
        warnings.warn(
            message + REMEDIES[solution.status], convergence_category(), stacklevel=stacklevel
        )
