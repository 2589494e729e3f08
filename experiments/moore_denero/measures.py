"""The fits, and what is measured on each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

import hingejax
from experiments.moore_denero.task import Task
from experiments.running import Row, column
from hingejax import analysis
from hingejax.selection import best_index

AROUND_WHOLE_NUMBERS = (0.9, 1.1, 1.9, 2.1, 2.9, 3.1, 3.9, 4.1)
# Only hinge + L1 is said to have steps. Every grid holds the paper's best C.
GRIDS = {
    "hinge_l1": (0.125, 0.25, 0.5, *AROUND_WHOLE_NUMBERS),
    "hinge_l2": (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0),
    "log_l1": (0.25, 1.0, 4.0),
    "log_l2": (0.25, 1.0, 4.0),
}
QUICK_GRIDS = {"hinge_l1": (0.5, 0.9, 1.1), "hinge_l2": (0.5,), "log_l1": (1.0,), "log_l2": (1.0,)}
PAPER_C = 0.125
TIE_TOLERANCES = (1e-6, 1e-3, 1e-2, 1e-1)
SEARCH_PASSES = 6
SPACING = 0.05


def path(task: Task, objective: str, Cs: Iterable[float]) -> Iterator[Row]:
    """A row for each C; then, of the best on dev, its sparsest form (L1) and section 6 (hinge)."""
    fits = _descend(task, objective, Cs)
    rows = [row for row, _ in fits]
    yield from rows
    row, best = fits[best_index(column(rows, "C"), column(rows, "dev_accuracy"))]
    loss, penalty = objective.split("_")
    if penalty == "l1":
        sparsest = task.fit(loss, penalty, row["C"], warm_start=best(), sparsest=True)
        yield {"kind": "sparsest", "C": row["C"], **task.describe(sparsest)}
    if loss == "hinge":
        weights = best().weights
        for tolerance in TIE_TOLERANCES:
            support = analysis.support_vectors(weights, task.X, task.y, tolerance=tolerance)
            yield {
                "kind": "census",
                "C": row["C"],
                "tolerance": tolerance,
                "support_share": len(support) / len(task.y),
                **analysis.census(weights, task.X, task.y, tolerance=tolerance)._asdict(),
            }


def control(task: Task, Cs: Iterable[float], seed: int) -> Iterator[Row]:
    """Hinge + L1 around the whole numbers, with indicators and with random values."""
    Cs = sorted(set(Cs) & set(AROUND_WHOLE_NUMBERS), reverse=True)
    for values, variant in ("indicator", task), ("random", task.with_random_values(seed)):
        for C, solution in zip(Cs, variant.solve_path("hinge", "l1", Cs), strict=True):
            yield {"values": values, **_row(variant, "l1", C, solution)}


def every_C(task: Task, low: float, high: float) -> Iterator[Row]:
    """Hinge + L1, proven over a whole range, and read off at every `SPACING`."""
    task = replace(task, options=task.options | {"tol": task.options["tol"] / 10})
    path = task.fit_path("hinge", "l1", between=(low, high))
    for C in np.linspace(low, high, 1 + round((high - low) / SPACING)).round(6).tolist():
        yield _row(task, "l1", C, path.at(C)) | {"fits": len(path)}


def falls(rows: list[Row]) -> Iterator[tuple[float, float, float]]:
    """At each C, bounds on how far the optimum's L1 norm falls there, within a `SPACING` of it.

    That norm is the slope of the optimal objective, so its fall is a second difference.
    """
    high = np.array(column(rows, "objective"))
    low = high * (1 - np.array(column(rows, "gap")))
    least = (2 * low[1:-1] - high[:-2] - high[2:]) / SPACING
    most = (2 * high[1:-1] - low[:-2] - low[2:]) / SPACING
    return zip(column(rows, "C")[1:-1], np.maximum(least, 0), most, strict=True)


def _row(task: Task, penalty: str, C: float, solution: hingejax.Solution) -> Row:
    row = {"kind": "fit", "C": C, **task.describe(solution)}
    if penalty == "l1":
        row["rare_features"], row["rare_nonzero"] = analysis.count_cutoff(solution, task.X, C)
    return row


def _descend(
    task: Task, objective: str, Cs: Iterable[float]
) -> list[tuple[Row, Callable[[], hingejax.Solution]]]:
    """From large C to small, each fit's row and a way to read its solution."""
    loss, penalty = objective.split("_")
    # A close neighbour's weights may already be within the tolerance, and would come back little
    # changed, hiding a step. So the two sides of a whole number lie on different paths.
    Cs = sorted(set(Cs), reverse=True)
    close = [C for larger, C in pairwise(Cs) if larger <= 1.25 * C]
    fits = []
    for some in filter(None, ([C for C in Cs if C not in close], close)):
        path = task.fit_path(loss, penalty, Cs=some)
        for index, (C, solution) in enumerate(zip(some, path, strict=True)):
            fits.append((_row(task, penalty, C, solution), partial(path.__getitem__, index)))
    return sorted(fits, key=lambda fit: -fit[0]["C"])


def traces(task: Task, solvers: Iterable[str]) -> Iterator[Row]:
    """Each solver's rounds on hinge loss, from the empty model, at the paper's C."""
    for solver in solvers:
        for penalty in "l2", "l1":
            yield _trace(task, solver, penalty)


def _trace(task: Task, solver: str, penalty: str) -> Row:
    rounds: list[Row] = []

    def note(progress: hingejax.Progress) -> None:
        position = {"objective": float(progress.objective), "gap": float(progress.gap)}
        rounds.append(position | task.sizes(progress.weights))

    passes = SEARCH_PASSES if solver == "coordinate_search" else None
    solution = task.fit("hinge", penalty, PAPER_C, solver=solver, max_iter=passes, progress=note)
    row = {"kind": "fit", "solver": solver, "penalty": penalty, "C": PAPER_C, "rounds": rounds}
    row |= task.describe(solution) | {"status": hingejax.Status(solution.status).name.lower()}
    if penalty == "l1" and solution.converged:
        # No optimum, however it shares its weights out, uses one on which the optimal dual's
        # correlation is under C. Ours is only nearly optimal, so leave it a tenth to spare.
        correlation = task.X.T @ (np.eye(solution.dual.shape[1])[task.y] - solution.dual)
        row["candidates"] = int(np.sum(np.abs(correlation) >= 0.9 * PAPER_C))
    return row
