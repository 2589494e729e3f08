"""The columns that `predict` adds to each row: answers, probabilities or scores, and reasons."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hingejax.model import Model, answers
from hingejax.tables.classifier import named
from hingejax.tables.table import column_key


class Answers(NamedTuple):
    """A model, and what was asked of it beyond its answer."""

    model: Model
    probabilities: bool
    scores: bool
    top: int | None
    explain: int | None = None

    @property
    def are_plain(self) -> bool:
        return not (self.probabilities or self.scores or self.top or self.explain)

    def headings(self, taken: Iterable[str] = ()) -> list[str]:
        """The new columns' names, which differ from those `taken` by the input."""
        measures = ["probability"] * self.probabilities + ["score"] * self.scores
        if self.top:
            ranks = _ranks(min(self.top, len(self.model.labels)))
            names = [name + rank for rank in ranks for name in ("predicted", *measures)]
        else:
            names = [
                "predicted",
                *(f"{m}_{label}" for m in measures for label in self.model.labels),
            ]
        names += [f"reason{rank}" for rank in _ranks(self.explain or 0)]
        keys = set(map(column_key, taken))
        while not keys.isdisjoint(map(column_key, names)):
            names = [f"new_{name}" for name in names]
        return names

    def rows(self, scores: np.ndarray, reasons: Sequence[list[str]] = ()) -> Iterator[list[Any]]:
        """For each row of scores, a value under each of `headings`."""
        model, measures = self.model, [scores] * self.scores
        if self.probabilities:
            measures.insert(0, answers.probabilities(scores, model.settings))
        chosen = answers.chosen(scores, model)
        ranked = answers.ranked(scores, model, self.top) if self.top else chosen
        for row, answer in enumerate(named(chosen, model)):
            values = [measure[row].tolist() for measure in measures]
            if self.top:
                cells = [
                    cell for k in ranked[row] for cell in (model.labels[k], *(v[k] for v in values))
                ]
            else:
                cells = [answer, *(value for each in values for value in each)]
            yield cells + (
                (reasons[row] + [""] * self.explain)[: self.explain] if self.explain else []
            )


def as_text(value: Any, decimal_mark: str = ".") -> str:
    if isinstance(value, list):
        return "|".join(value)
    return value if isinstance(value, str) else repr(value).replace(".", decimal_mark)


def _ranks(count: int) -> list[str]:
    return [f"_{rank}" if rank > 1 else "" for rank in range(1, count + 1)]
