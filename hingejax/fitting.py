"""The way in for people: checked input, float64, limits, progress, warnings and host arrays."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy.sparse

from hingejax import checks
from hingejax.building import ClassWeight, GivenLoss, build
from hingejax.penalties import BasePenalty, ElasticNet
from hingejax.problem import Problem
from hingejax.solution import REMEDIES, Progress, Solution, convergence_category
from hingejax.solvers.choice import choose
from hingejax.solvers.driver import Proposal, Run, Solver, Start
from hingejax.solvers.dual_ascent import DualAscent
from hingejax.solvers.finish import solve_with_finish
from hingejax.solvers.working_set import WorkingSet


def fit(
    X: Any,
    y: Any,
    *,
    loss: GivenLoss = "hinge",
    penalty: str | BasePenalty = "l1",
    C: float = 1.0,
    tol: float = 1e-3,
    solver: str = "auto",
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
) -> Solution:
    """Minimizes `sum_i loss(x_i W, y_i) + C * penalty(W)`, until the duality gap is at most `tol`.

    >>> solution = hingejax.fit(np.eye(3), [0, 1, 2], loss="hinge", penalty="l1", C=0.25)
    >>> solution.converged, int(solution.nonzero), round(solution.objective, 2)
    (True, 3, 0.75)

    Args:
        X: a NumPy or JAX array or a SciPy sparse matrix, of examples by features.
        y: class indices; for "logistic", "gaussian" and "poisson", the values to predict.
        loss: "hinge", "log", "logistic", "gaussian", "poisson", a function or a `SmoothLoss`.
        penalty: "l1", "l2", "elastic_net", "group", an `ElasticNet`, a ball or a `Penalty`.
        C: the weight of the penalty. A larger C regularizes more.
        tol: the relative duality gap to reach.
        solver: "auto", "dual_ascent", "interior_point", "proximal_gradient", "lbfgs" or
            "coordinate_search".
        fit_intercept: whether to add an unpenalized score for each class.
        sample_weight: a factor on each example's loss.
        class_weight: a factor on each class's examples: `{class: factor}`, or "balanced".
        feature_strengths: a positive factor on each feature's penalty.
        num_classes: the number of classes, if more than `max(y) + 1`.
        warm_start: a `Solution`, or weights, to start from.
        max_iter: the limit on the solver's iterations: sweeps, steps or passes.
        time_limit: in seconds. A fit overruns it by compilation and one round at most.
        seed: of the order in which examples are visited.
        progress: called with a `Progress` after each round.

    Returns:
        The best point found, with its true gap. If that exceeds `tol`, a `ConvergenceWarning`
        says why.
    """
    began, C = time.monotonic(), checks.number("C", C)
    with jax.enable_x64():
        problem, matrix = build(
            X,
            y,
            loss,
            penalty,
            fit_intercept,
            sample_weight,
            class_weight,
            feature_strengths,
            num_classes,
            seed,
        )
        fitter = Fitter.checked(problem, matrix, solver, tol, max_iter, time_limit, seed, progress)
        solution = fitter.fit(C, warm_start, began)
    warn_if_short(solution, C, tol)
    return solution


@jax.jit
def _feasible(problem: Problem, residual: Any) -> Any:
    return problem.loss.feasible(residual, problem.labels)


def warn_if_short(solution: Solution, C: float, tol: float) -> None:
    if not solution.converged:
        message = f"at C={C:g} the gap is {solution.gap:.3g}, above tol={tol:g}: "
        warnings.warn(message + REMEDIES[solution.status], convergence_category(), stacklevel=3)


@dataclass(frozen=True)
class Fitter:
    """A problem with its solver and limits, ready to be fitted at any C. Needs float64."""

    problem: Problem
    solver: Solver
    may_switch: bool  # between sweeps and the interior-point method
    tol: float
    max_iter: int | None
    time_limit: float
    seed: int
    progress: Callable[[Progress], None] | None

    @classmethod
    def checked(
        cls,
        problem: Problem,
        matrix: Any,
        solver: str,
        tol: float,
        max_iter: int | None,
        time_limit: float | None,
        seed: int,
        progress: Callable[[Progress], None] | None,
    ) -> "Fitter":
        method, elastic = choose(problem, solver), isinstance(problem.penalty, ElasticNet)
        sweeping = isinstance(method, DualAscent)
        if sweeping and elastic and not problem.loss.smooth and scipy.sparse.issparse(matrix):
            method = WorkingSet(matrix)
        if progress is not None and not callable(progress):
            raise TypeError("progress must be a function that takes a hingejax.Progress")
        unlimited = time_limit is None or time_limit == math.inf
        return cls(
            problem,
            method,
            solver == "auto" and elastic,
            checks.number("tol", tol),
            None if max_iter is None else checks.whole_number("max_iter", max_iter),
            math.inf if unlimited else checks.number("time_limit", time_limit, zero=True),
            seed,
            progress,
        )

    def fit(self, C: float, warm_start: Any, began: float) -> Solution:
        max_iter = self.solver.max_iter if self.max_iter is None else self.max_iter
        run = Run(
            self.problem, C, self.tol, max_iter, self.time_limit, self.seed, self.progress, began
        )
        start = run.start() if warm_start is None else self._warm_start(run, warm_start)
        if self.may_switch and isinstance(self.solver, DualAscent):
            solve_with_finish(run, self.solver, start)
        else:
            run.complete(self.solver, start)
        return run.solution()

    def _warm_start(self, run: Run, warm_start: Any) -> Start:
        problem, residual, promise = self.problem, None, math.inf
        given = warm_start if isinstance(warm_start, Solution) else None
        weights = checks.finite_array("warm_start", given.weights if given else warm_start)
        shape = (problem.weights_shape[0] - problem.has_intercept, problem.num_classes)
        if weights.shape != shape:
            raise ValueError(f"warm_start has weights of shape {weights.shape}, not {shape}")
        weights = problem.stacked(weights, given.intercept if given else np.zeros(shape[1]))
        if given and np.shape(given.dual) == problem.scores_shape:
            targets = problem.loss.targets(np.asarray(problem.labels), problem.num_classes)
            residual = targets - checks.finite_array("warm_start", given.dual)
            promise = given.objective
        run.offer(Proposal(weights, residual, 0, promise))
        # The record's residual was shrunk to meet the penalty's constraint; a start need not.
        residual = run.record.residual if residual is None else _feasible(problem, residual)
        return Start(weights, residual, self.seed, warm=True)
