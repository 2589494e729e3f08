"""A model that was trained on a table: raw rows in, answers out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, groupby, pairwise
from operator import attrgetter
from typing import Any, Self, TypeGuard

import numpy as np

from hingejax.model import FilePath, Model, answers
from hingejax.model.weights import dense_weights
from hingejax.tables import frames
from hingejax.tables.encoders import Encoder, Entries, Numbers
from hingejax.tables.featurizer import Featurizer
from hingejax.tables.ngrams import NGrams, Vocabulary
from hingejax.tables.table import MAX_TEXT, Table, as_cell

Rows = Iterable[Mapping[str, Any] | str] | Table
INTERCEPT, OFFSET = "(intercept)", "(offset)"
_MANY_CLASSES = 8  # from which a product for each row is faster than a sum for each class


class TableClassifier:
    """Answers for raw rows, with a model that `hingejax.train` or the command made from a table.

    Rows are a data frame or a list of dictionaries; or, if the model reads nothing but one text, a
    list of strings. Columns are found by name, and others are ignored. No row's answer depends on
    the rows beside it.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._featurizer = Featurizer.of_model(model)
        weights = dense_weights(model).astype(float, copy=False)
        self._blocks = list(_blocks(self._featurizer.encoders, weights))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Loads a model that `save`, `hingejax train` or `hingejax sweep` wrote."""
        return cls(Model.load(path))

    def save(self, path: FilePath) -> None:
        """Writes the model's file, whole or not at all."""
        self.model.save(path)

    @property
    def columns(self) -> list[str]:
        """The columns that rows must have: those that have a nonzero weight, and any offset."""
        return self._featurizer.needed_columns

    def predict(self, rows: Rows) -> list[Any]:
        """Each row's label; or its amount, or its list of labels, if that is the model's task."""
        return named(answers.chosen(self.scores(rows), self.model), self.model)

    def top(self, rows: Rows, k: int) -> list[list[str]]:
        """Each row's `k` best labels, the best first."""
        ranked = answers.ranked(self.scores(rows), self.model, k).tolist()
        return [[self.model.labels[index] for index in row] for row in ranked]

    def probabilities(self, rows: Rows) -> np.ndarray:
        """A probability for each row and each of `model.labels`. It needs log loss."""
        return answers.probabilities(self.scores(rows), self.model.settings)

    def scores(self, rows: Rows) -> np.ndarray:
        """A score for each row and each of `model.labels`."""
        if self._featurizer.sole_text and _are_texts(rows):
            # Doing without a table makes one short text 1.9 times as fast.
            scores = self.model.intercept[None].repeat(len(rows), axis=0)
            for encoder, weights in self._blocks:
                _add_products(scores, encoder.encode(rows), weights)
            return scores
        table = self._table(rows)
        scores = self._constant(table)
        for _, entries, weights in self._parts(table):
            _add_products(scores, entries, weights)
        return scores

    def contributions(self, rows: Rows) -> list[dict[str, np.ndarray]]:
        """For each row, what each feature adds to the score of each of `model.labels`.

        With "(intercept)" and any "(offset)", they add up to the row's `scores`.
        """
        table = self._table(rows)
        found = [{INTERCEPT: self.model.intercept.copy()} for _ in range(len(table))]
        if self._featurizer.offset:
            for own, constant in zip(found, self._constant(table), strict=True):
                own[OFFSET] = constant - self.model.intercept
        for encoder, (numbers, columns, values), weights in self._parts(table):
            names, terms = encoder.names, values[:, None] * weights[columns]
            for row, column, term in zip(numbers.tolist(), columns.tolist(), terms, strict=True):
                found[row][names[column]] = term
        return found

    def explain(self, rows: Rows, k: int = 2) -> list[list[str]]:
        """The names of the `k` features that counted most for each row's answer, the most first.

        A number counts as one feature, with its curve. For an amount they may count either way.
        """
        answers.check_count(k)
        table, model = self._table(rows), self.model
        column_of = {
            name: encoder.column
            for encoder in self._featurizer.encoders
            if isinstance(encoder, Numbers)
            for key, name in zip(encoder.keys, encoder.names, strict=True)
            if key != Numbers.IS_MISSING
        }
        reasons = []
        directions = answers.directions(answers.chosen(self.scores(table), model), model)
        for terms, direction in zip(self.contributions(table), directions, strict=True):
            effects: dict[str, float] = {}
            for name in list(terms)[1 + (OFFSET in terms) :]:
                whole = column_of.get(name, name)
                effects[whole] = effects.get(whole, 0) + float(terms[name] @ direction)
            if model.task == "regression":
                effects = {name: abs(effect) for name, effect in effects.items()}
            ranked = sorted(effects, key=effects.__getitem__, reverse=True)
            reasons.append([name for name in ranked[:k] if effects[name] > 0])
        return reasons

    def __reduce__(self) -> tuple[Any, tuple[Model]]:
        return type(self), (self.model,)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__init__(state["model"])  # type: ignore[misc]  # as version 0.2 pickled it

    def __repr__(self) -> str:
        return f"TableClassifier({self.model!r})"

    def _repr_html_(self) -> str:
        return self.model._repr_html_()

    def _constant(self, table: Table) -> np.ndarray:
        scores = self.model.intercept[None].repeat(len(table), axis=0)
        if (offsets := self._featurizer.offsets(table)) is not None:
            scores[:, answers.positive(self.model)] += offsets
        return scores

    def _parts(self, table: Table) -> Iterator[tuple[Encoder | Vocabulary, Entries, np.ndarray]]:
        if len(table):
            values = self._featurizer.read(table)
            for encoder, weights in self._blocks:
                yield encoder, encoder.encode(values[encoder.column]), weights

    def _table(self, rows: Any) -> Table:
        if isinstance(rows, Table):
            return rows
        if isinstance(rows, str | Mapping):
            raise TypeError("pass a list of rows, even of one")
        featurizer = self._featurizer
        if frames.is_frame(rows):
            table = frames.of_frame(rows)
        else:
            rows = rows.to_pylist() if hasattr(rows, "to_pylist") else list(rows)
            places = [f"row {row}" for row in range(len(rows))]
            known = [*self.columns, *featurizer.columns, featurizer.label] if self.columns else ()
            table = Table.of_records("the rows", list(map(self._record, rows)), places, known)
        [table] = featurizer.watching([table])
        return table

    def _record(self, row: Any) -> Mapping[str, Any]:
        if isinstance(row, Mapping):
            return row
        if self._featurizer.sole_text and isinstance(cell := as_cell(row), str):
            return {self._featurizer.sole_text: cell}
        raise TypeError(
            f"a row must be a dictionary with the keys {self.columns}, not a {type(row).__name__}"
        )


def named(chosen: np.ndarray, model: Model) -> list[Any]:
    """Answers as users see them: labels in place of their indices."""
    if model.task == "classification":
        return [model.labels[index] for index in chosen.tolist()]
    if model.task == "multilabel":
        return [list(compress(model.labels, row)) for row in chosen.tolist()]
    return chosen.tolist()


def _are_texts(rows: Any) -> TypeGuard[list[str]]:
    return type(rows) is list and all(type(row) is str and len(row) <= MAX_TEXT for row in rows)


def _blocks(
    encoders: Sequence[Encoder], weights: np.ndarray
) -> Iterator[tuple[Encoder | Vocabulary, np.ndarray]]:
    """Each encoder with its weights. A text's become one, and its IDF moves into `weights`."""
    for _, group in groupby(encoders, attrgetter("column")):
        same = list(group)
        own, weights = np.split(weights, [sum(len(encoder.keys) for encoder in same)])
        if texts := [encoder for encoder in same if isinstance(encoder, NGrams)]:
            own *= np.concatenate([text.idf / text.scale for text in texts])[:, None]
            yield Vocabulary(texts), own
        else:
            [encoder] = same
            yield encoder, own


def _add_products(scores: np.ndarray, entries: Entries, weights: np.ndarray) -> None:
    """A row's sums are rounded alike whatever its batch."""
    rows, columns, values = entries
    if weights.shape[1] < _MANY_CLASSES:
        for own, by_feature in zip(scores.T, weights.T, strict=True):
            own += np.bincount(rows, values * by_feature[columns], len(scores))
    elif len(scores) == 1:  # see `Vocabulary.encode`
        scores[0] += values.dot(weights.take(columns, axis=0))
    else:
        starts = rows.searchsorted(np.arange(len(scores) + 1)).tolist()
        for own, (start, end) in zip(scores, pairwise(starts), strict=True):
            own += values[start:end].dot(weights.take(columns[start:end], axis=0))
