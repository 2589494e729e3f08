"""The columns that `predict` adds to each row: labels, and their probabilities or scores."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hingejax import _ranking
from hingejax.model import Model
from hingejax.tables.table import column_key


class Answers(NamedTuple):
    """A model, and what was asked of it beyond the best label."""

    model: Model
    probabilities: bool
    scores: bool
    top: int | None

    @property
    def are_plain(self) -> bool:
        return not (self.probabilities or self.scores or self.top)

    def headings(self, taken: Iterable[str] = ()) -> list[str]:
        """The new columns' names, which differ from those `taken` by the input."""
        measures = ["probability"] * self.probabilities + ["score"] * self.scores
        if self.top:
            ranks = ["", *(f"_{n}" for n in range(2, min(self.top, len(self.model.labels)) + 1))]
            names = [name + rank for rank in ranks for name in ("predicted", *measures)]
        else:
            names = [
                "predicted",
                *(f"{m}_{label}" for m in measures for label in self.model.labels),
            ]
        keys = set(map(column_key, taken))
        while not keys.isdisjoint(map(column_key, names)):
            names = [f"new_{name}" for name in names]
        return names

    def rows(self, scores: np.ndarray) -> Iterator[list[Any]]:
        """For each row of scores, a value under each of `headings`."""
        measures = [scores] * self.scores
        if self.probabilities:
            measures.insert(0, _ranking.probabilities(scores, self.model.settings))
        labels = self.model.labels
        for row, ranked in enumerate(_ranking.top(scores, self.top or 1).tolist()):
            values = [measure[row].tolist() for measure in measures]
            if self.top:
                yield [cell for c in ranked for cell in (labels[c], *(each[c] for each in values))]
            else:
                yield [labels[ranked[0]], *(value for each in values for value in each)]

    def beside(
        self, rows: Iterable[Sequence[str]], scores: np.ndarray, decimal_mark: str = "."
    ) -> Iterator[list[str]]:
        """The input's rows, each with its answers as more cells."""
        for row, values in zip(rows, self.rows(scores), strict=True):
            cells = (
                v if isinstance(v, str) else repr(v).replace(".", decimal_mark) for v in values
            )
            yield [*row, *cells]
