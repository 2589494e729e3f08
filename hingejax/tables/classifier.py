"""A model that was trained on a table: raw rows in, labels out."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from hingejax import _ranking
from hingejax._stored_weights import dense_weights
from hingejax.model import FilePath, Model
from hingejax.tables.featurizer import Featurizer
from hingejax.tables.table import Table

Rows = Iterable[Mapping[str, Any] | str] | Table


class TableClassifier:
    """Classifies rows with a model that `hingejax train` made from a table.

    Rows are a list of dictionaries or a pandas DataFrame; or, if the model reads nothing but one
    text, a list of strings. Columns are found by name, and others are ignored.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._featurizer = Featurizer.of_model(model)
        self._weights = dense_weights(model).T.copy()

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Loads a model that `hingejax train` or `hingejax sweep` saved."""
        return cls(Model.load(path))

    @property
    def columns(self) -> list[str]:
        """The columns that rows must have: those that have a nonzero weight."""
        return self._featurizer.needed_columns

    def predict(self, rows: Rows) -> list[str]:
        """Each row's label."""
        return [self.model.labels[index] for index in self.scores(rows).argmax(axis=1).tolist()]

    def top(self, rows: Rows, k: int) -> list[list[str]]:
        """Each row's `k` best labels, the best first."""
        ranked = _ranking.top(self.scores(rows), k).tolist()
        return [[self.model.labels[index] for index in row] for row in ranked]

    def probabilities(self, rows: Rows) -> np.ndarray:
        """A probability for each row and each of `model.labels`. It needs log loss."""
        return _ranking.probabilities(self.scores(rows), self.model.settings)

    def scores(self, rows: Rows) -> np.ndarray:
        """A score for each row and each of `model.labels`."""
        table = self._table(rows)
        if not table.rows:
            return np.zeros((0, len(self.model.labels)))
        numbers, columns, values = self._featurizer.entries(table)
        sums = [
            np.bincount(numbers, values * weights[columns], len(table.rows))
            for weights in self._weights
        ]
        return np.column_stack(sums) + self.model.intercept

    def _table(self, rows: Any) -> Table:
        if isinstance(rows, Table):
            return rows
        if isinstance(rows, str | Mapping):
            raise TypeError("pass a list of rows, even of one")
        if hasattr(rows, "columns") and hasattr(rows, "to_dict"):
            rows = rows.to_dict("records")
        records = [self._record(row) for row in rows]
        return Table.of_records("the rows", records, (f"row {n}" for n in range(len(records))))

    def _record(self, row: Any) -> Mapping[str, Any]:
        if isinstance(row, Mapping):
            return row
        if isinstance(row, str) and self._featurizer.sole_text:
            return {self._featurizer.sole_text: row}
        raise TypeError(
            f"a row must be a dictionary with the keys {self.columns}, not a {type(row).__name__}"
        )
