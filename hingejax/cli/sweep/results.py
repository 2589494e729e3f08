"""A sweep's results: a row for each fit, the choice among them, and the report."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from hingejax._display.summaries import metric_value
from hingejax._problem.solution import Solution
from hingejax.cli.data import Examples, Vocabulary
from hingejax.cli.display import describe_gap, describe_metric, percent, print_table
from hingejax.cli.notes import note
from hingejax.cli.sweep.figure import draw_sweep
from hingejax.cli.sweep.journal import write_json
from hingejax.cli.sweep.plan import Job
from hingejax.cli.training import class_weight_by_index
from hingejax.model import Model
from hingejax.model.saving import replacing
from hingejax.selection import best_index, held_out_weights
from hingejax.selection.held_out import HeldOut, combine

_MEASURES = ("objective", "gap", "converged", "dev_accuracy", "test_accuracy", "seconds")

Row = dict[str, Any]


class Judge:
    """Measures finished models on the dev set, so a sweep can change its metric with no new fit."""

    def __init__(
        self, metric: str, class_weight: Any, vocabulary: Vocabulary, train: Examples, dev: Examples
    ) -> None:
        self._metric, self._dev = metric, dev
        self._is_plain_accuracy = metric == "accuracy" and not class_weight
        self._column_of = {name: column for column, name in enumerate(vocabulary.features)}
        by_index = class_weight_by_index(class_weight, vocabulary)
        self._weights = held_out_weights(dev.y, train.y, by_index)
        self.heading = f"Dev {describe_metric(metric, bool(class_weight))}"
        # A metric that this dev set leaves undefined is refused now, and not after the last fit.
        classes = len(vocabulary.labels)
        empty = scipy.sparse.csr_array((dev.X.shape[1], classes))
        best_index([1], [self._measure(empty, np.zeros(classes), {})], metric)

    def row(self, job: Job, model: Model) -> Row:
        row = job._asdict() | {"nonzero": model.nonzero} | {k: model.outcome[k] for k in _MEASURES}
        if self._is_plain_accuracy:
            return row
        used, columns = model.weights.tocoo(), [self._column_of[name] for name in model.features]
        places = np.array(columns, int)[used.row], used.col
        weights = scipy.sparse.csr_array((used.data, places), (len(self._column_of), used.shape[1]))
        value = self._measure(weights, model.intercept, model.settings)
        return row | {"metric": self._metric, "dev_metric": value}

    def _measure(self, weights: Any, intercept: np.ndarray, settings: Mapping[str, Any]) -> float:
        dev = HeldOut(self._dev.X, self._dev.y, self._weights, self._metric, settings)
        verdict = dev.verdict(Solution(weights, intercept, None, None, None, None, None))
        return float(combine([dev.judged([verdict])], self._metric)[0])


def with_selection(jobs: Sequence[Job], rows: Sequence[Row], metric: str) -> dict[Job, Row]:
    """The rows in the order of the jobs, with each objective's best one selected."""
    row_of = {Job(row["loss"], row["penalty"], row["C"]): row for row in rows}
    selected = []
    for _, group in groupby(jobs, key=lambda job: job.objective):
        path = list(group)
        values = [row_of[job].get("dev_metric", row_of[job]["dev_accuracy"]) for job in path]
        selected.append(path[best_index([job.C for job in path], values, metric)])
    return {job: row_of[job] | {"selected": job in selected} for job in jobs}


def report(folder: Path, rows: Sequence[Row], heading: str) -> None:
    write_json(folder / "results.json", rows)
    with replacing(folder / "sweep.png") as file:
        draw_sweep(rows, heading, file)
    note(f"Wrote results.json, sweep.png and the selected models to {folder}.")
    table = [_cells(row, heading) for row in rows if row["selected"]]
    headings = list(table[0])
    print_table(headings, [list(row.values()) for row in table], "<".ljust(len(headings), ">"))


def warn_of_doubtful_choices(rows: Mapping[Job, Row], default_grid: bool) -> None:
    for job in (job for job, row in rows.items() if row["selected"]):
        Cs = [other.C for other in rows if other.objective == job.objective]
        chosen = f"Warning: the selected {job.objective} model"
        if not rows[job]["nonzero"]:
            advice = "smaller --Cs or, if a class is rare, --class_weight or --metric=auc"
            note(f"{chosen} is empty. Try {advice}.")
        elif default_grid and job.C in (min(Cs), max(Cs)):
            beyond = "smaller" if min(Cs) == job.C else "larger"
            note(f"{chosen} is at the end of the default grid. Try {beyond} --Cs.")


def _cells(row: Mapping[str, Any], heading: str) -> dict[str, str]:
    cells = {
        "Objective": f"{row['loss']}+{row['penalty']}",
        "C": f"{row['C']:g}",
        "Nonzero weights": f"{row['nonzero']:,}",
    }
    if "metric" in row:
        cells[heading] = metric_value(row["metric"], row["dev_metric"])
    return cells | {
        "Dev accuracy": percent(row["dev_accuracy"]),
        "Test accuracy": percent(row["test_accuracy"]),
        "Gap": describe_gap(row),
    }
