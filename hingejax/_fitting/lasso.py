"""A lasso path's fits, proposed one after another and certified together.

The weights for many values of C are the columns of one matrix, so one pass over the rows serves
them all. Each column is certified as by `Problem.dual`, with the widest of their margins.
"""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from hingejax._base.shapes import Labels, Scores, Weights
from hingejax._cpu import lasso_path
from hingejax._fitting.fitter import SLIGHT_MARGIN, Fitter
from hingejax._fitting.run import Limits
from hingejax._problem import by_column, rounding, threads
from hingejax._problem.host_matrices import BLOCK_ENTRIES
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.problem import ByExample
from hingejax._problem.solution import Progress, Solution, Status
from hingejax.solvers.driver import Record

FEWEST = 5  # values of C. Fewer have little to share, and lie far apart.
MOST_ENTRIES = 2**22  # of the weights and duals that are certified together, to bound their memory
TIME_SHARE = 0.1  # of the time limit, that a proposal may take. A fit that follows has it all.


def solutions(fitter: Fitter, Cs: np.ndarray) -> Iterator[tuple[Solution, float]]:
    """For the falling `Cs`, until one fails: each solution, and its share of the seconds."""
    problem, limits, began = fitter.problem, fitter.limits, time.monotonic()
    if len(Cs) < FEWEST or not _suits(fitter):
        return
    Cs = Cs[rounding.margin(problem, Cs) <= SLIGHT_MARGIN * limits.tol]  # which drops only the last
    floors = problem.floors(problem.empty_model()[1])
    for batch, columns, steps in _batches(problem, Cs, limits):
        objectives, bounds, duals = _certified(problem, batch, columns.T)
        seconds = (time.monotonic() - began) / len(batch)
        for k, (C, objective) in enumerate(zip(batch.tolist(), objectives.tolist(), strict=True)):
            gap = float(Record(columns[k], objective, None, bounds[k], *floors).gap)
            if not gap <= limits.tol:
                return
            weights = columns[k, : columns.shape[1] - problem.has_intercept, None]
            intercept = columns[k, -1:].copy() if problem.has_intercept else np.zeros(1)
            if limits.progress:
                limits.progress(Progress(C, steps[k], objective, gap, seconds, weights))
            found = weights, intercept, duals[k, :, None], objective, gap, Status.CONVERGED
            yield Solution(*found, steps[k], "coordinate_descent", "kernel"), seconds
        began = time.monotonic()


def _suits(fitter: Fitter) -> bool:
    if not lasso_path.suits(fitter.problem):
        return False
    method = fitter.method
    return fitter.on_host and method.solver == "auto" and not (method.history or method.sparsest)


def _batches(
    problem: HostProblem, Cs: np.ndarray, limits: Limits
) -> Iterator[tuple[np.ndarray, np.ndarray, list[int]]]:
    """Some values of C, a row of weights for each, and the steps that each took."""

    def must_stop() -> bool:
        limits.check()
        return time.monotonic() >= began + TIME_SHARE * limits.time_limit

    proposals = lasso_path.propose(problem, Cs, limits.tol, limits.max_iter, must_stop)
    for span in threads.spans(len(Cs), MOST_ENTRIES / sum(problem.features.shape)):
        columns, steps = np.empty((len(Cs[span]), problem.weights_shape[0])), list[int]()
        began = time.monotonic()
        for column, (weights, count) in zip(columns, proposals, strict=False):
            column[:], began = weights[:, 0], time.monotonic()
            steps.append(count)
        if steps:
            yield Cs[span][: len(steps)], columns[: len(steps)], steps


def _certified(problem: HostProblem, Cs: np.ndarray, weights: Weights) -> tuple[np.ndarray, ...]:
    """Each column's objective and bound, and its dual as a row."""
    loss, labels, scores = problem.loss, problem.labels[:, None], problem.scores(weights)
    objectives = by_column.objectives(problem, partial(_each, loss.value), scores, weights, Cs)
    residual = np.subtract(labels, scores, out=scores)
    if problem.has_intercept:
        residual -= problem.total(residual) / problem.example_weights.sum()
    if problem.penalty.is_norm:
        residual *= _shrinkages(problem, Cs, residual)
    else:
        residual = labels - (labels - residual)  # as it will be stored
    bounds = by_column.bounds(problem, partial(_each, loss.dual_value), residual, weights, Cs)
    duals = np.empty(residual.shape[::-1])
    blocks = threads.spans(len(labels), BLOCK_ENTRIES / len(Cs))
    threads.do(lambda rows: np.subtract(labels[rows], residual[rows], out=duals.T[rows]), blocks)
    return objectives, bounds, duals


def _shrinkages(problem: HostProblem, Cs: np.ndarray, residual: Scores) -> np.ndarray:
    """As `rounding.shrinkage`. Each column gets the smallest C's margins, which are the widest."""
    tight = rounding.tightened(problem, Cs.min(), rounding.margins_for(problem, residual, Cs.min()))
    correlation = problem.correlation(residual)
    if problem.has_intercept:
        correlation[-1] = 0
    norms = tight.of_penalty(
        lambda r, G: r.share_of_threshold(G).max(axis=0), correlation, partial(np.max, axis=0)
    )
    return Cs / np.maximum(Cs, norms)


def _each(formula: ByExample, values: Scores, labels: Labels) -> Scores:
    return formula(values.reshape(-1, 1), labels.repeat(values.shape[1])).reshape(values.shape)
