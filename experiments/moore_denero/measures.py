"""The fits, and what is measured on each."""

from collections.abc import Iterable, Iterator

import numpy as np

import hingejax
from experiments.moore_denero.task import Task
from experiments.running import Row
from hingejax import analysis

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


def path(task: Task, objective: str, Cs: Iterable[float]) -> Iterator[Row]:
    """A row for each C; then, for hinge loss, section 6 on the model that is best on dev."""
    best_row, best = None, None
    for row, solution in _descend(task, objective, Cs):
        yield row
        if best_row is None or row["dev_accuracy"] > best_row["dev_accuracy"]:
            best_row, best = row, solution.weights
    if best_row and objective.startswith("hinge"):
        for tolerance in TIE_TOLERANCES:
            support = analysis.support_vectors(best, task.X, task.y, tolerance=tolerance)
            yield {
                "kind": "census",
                "C": best_row["C"],
                "tolerance": tolerance,
                "support_share": len(support) / len(task.y),
                **analysis.census(best, task.X, task.y, tolerance=tolerance)._asdict(),
            }


def control(task: Task, Cs: Iterable[float], seed: int) -> Iterator[Row]:
    """Hinge + L1 around the whole numbers, with indicators and with random values."""
    Cs = set(Cs) & set(AROUND_WHOLE_NUMBERS)
    for values, variant in ("indicator", task), ("random", task.with_random_values(seed)):
        for row, _ in _descend(variant, "hinge_l1", Cs):
            yield {"values": values, **row}


def _descend(
    task: Task, objective: str, Cs: Iterable[float]
) -> Iterator[tuple[Row, hingejax.Solution]]:
    """From large C to small, each fit starting from an earlier one."""
    loss, penalty = objective.split("_")
    start, solution, last_C = None, None, 0.0
    for C in sorted(set(Cs), reverse=True):
        # A close neighbour's weights may already be within the tolerance, and would come back
        # unchanged, hiding a step. So both sides of a whole number start from the same point.
        if last_C > 1.25 * C:
            start = solution
        solution, last_C = task.fit(loss, penalty, C, warm_start=start), C
        row = {"kind": "fit", "C": C, **task.describe(solution)}
        if penalty == "l1":
            row["rare_features"], row["rare_nonzero"] = analysis.count_cutoff(solution, task.X, C)
        yield row, solution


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
        # No optimum, however it shares its weights out, uses one on which the optimal dual pulls
        # with less than C. Ours is only nearly optimal, so leave it a tenth to spare.
        pull = task.X.T @ (np.eye(solution.dual.shape[1])[task.y] - solution.dual)
        row["candidates"] = int(np.sum(np.abs(pull) >= 0.9 * PAPER_C))
    return row
