"""The way in for people: checked input, limits, progress, warnings and host arrays."""

import time
import warnings
from collections.abc import Callable
from typing import Any

from hingejax._api import checks
from hingejax._api.building import ClassWeight, GivenLoss, build
from hingejax._api.fitter import device_of, working
from hingejax._api.one_vs_rest import fitter_for
from hingejax._core.solution import REMEDIES, Progress, Solution, convergence_category
from hingejax.penalties import BasePenalty


def fit(
    X: Any,
    y: Any = None,
    *,
    loss: GivenLoss = "hinge",
    penalty: str | BasePenalty = "l1",
    C: float = 1.0,
    tol: float = 1e-3,
    solver: str = "auto",
    multi_class: str = "auto",
    sparsest: bool = False,
    fit_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    feature_strengths: Any = None,
    num_classes: int | None = None,
    warm_start: Any = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
    n_jobs: int | None = None,
) -> Solution:
    """Minimizes `sum_i loss(x_i W, y_i) + C * penalty(W)`, until the duality gap is at most `tol`.

    >>> solution = hingejax.fit(np.eye(3), [0, 1, 2], loss="hinge", penalty="l1", C=0.25)
    >>> solution.converged, int(solution.nonzero), round(solution.objective, 2)
    (True, 3, 0.75)

    Args:
        X: a NumPy or JAX array or a SciPy sparse matrix, of examples by features. Or a `Problem`,
            which stands for the data, the loss, the penalty and the weights.
        y: class indices; for "logistic", "gaussian" and "poisson", the values to predict. A matrix
            of 0s and 1s, dense or sparse, gives each example any number of classes.
        loss: "hinge", "log", "squared_hinge", "logistic", "gaussian", "poisson", a function or a
            `SmoothLoss`.
        penalty: "l1", "l2", "elastic_net", "group", an `ElasticNet`, a ball or a `Penalty`.
        C: the weight of the penalty. A larger C regularizes more.
        tol: the relative duality gap to reach.
        solver: "auto", "dual_ascent", "newton", "interior_point", "proximal_gradient", "lbfgs"
            or "coordinate_search".
        multi_class: "ovr" fits each class against the rest, and sums the objectives. "auto" does
            so only for "squared_hinge" and for a matrix `y`.
        sparsest: among the points that are as good, look for one with fewer nonzero weights.
        fit_intercept: whether to add an unpenalized score for each class.
        sample_weight: a factor on each example's loss.
        class_weight: a factor on each class's examples: `{class: factor}`, or "balanced".
        feature_strengths: a factor on each feature's penalty; 0 leaves it unpenalized.
        num_classes: the number of classes, if more than `max(y) + 1`.
        warm_start: a `Solution`, or weights, to start from.
        max_iter: the limit on the solver's iterations: sweeps, steps or passes.
        time_limit: in seconds. A fit then stops, and certifies the point that it has reached.
        seed: of the order in which examples are visited.
        progress: called with a `Progress` after each round, and a few times a second within one.
            The fit then certifies more points, so it takes longer, and may end at another.
        n_jobs: the number of threads, which changes no result. By default, all the cores.

    Returns:
        The best point found, with its true gap. If that exceeds `tol`, a `ConvergenceWarning`
        says why.
    """
    began, C = time.monotonic(), checks.number("C", C)
    with working(n_jobs):
        data = loss, penalty, fit_intercept, sample_weight, class_weight, feature_strengths
        problem = build(X, y, *data, num_classes, multi_class)
        limits = {"tol": tol, "max_iter": max_iter, "time_limit": time_limit, "progress": progress}
        fitter = fitter_for(
            problem, solver=solver, seed=seed, device=device_of(X), sparsest=sparsest, **limits
        )
        start = None if warm_start is None else checks.warm_start(warm_start, problem)
        solution = fitter.fit(C, start and fitter.start_at(*start), began)
    warn_if_short(solution, C, tol)
    return solution


def warn_if_short(solution: Solution, C: float, tol: float) -> None:
    if not solution.converged:
        message = f"at C={C:g} the gap is {solution.gap:.3g}, above tol={tol:g}: "
        warnings.warn(message + REMEDIES[solution.status], convergence_category(), stacklevel=3)
