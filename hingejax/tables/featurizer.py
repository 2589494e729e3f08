"""A table's features: one encoder after another, and how a model keeps them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hingejax.formats.source import FormatError
from hingejax.model import Model
from hingejax.tables.encoders import Categories, Characters, Entries, Numbers, Words
from hingejax.tables.numbers import decimal_mark, read_numbers
from hingejax.tables.table import Table

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MAX_TEXT = 2**20
AnyEncoder = Numbers | Categories | Words | Characters
_KINDS: dict[str, type[AnyEncoder]] = {
    "numbers": Numbers,
    "categories": Categories,
    "words": Words,
    "characters": Characters,
}
_KIND_OF = {encoder: kind for kind, encoder in _KINDS.items()}


@dataclass(frozen=True)
class Featurizer:
    """Turns rows into features.

    Attributes:
        label: the column that holds the class.
        columns: "text", "numbers" or "categories" for each column trained on, in the file's order.
        encoders: those that have a feature.
    """

    label: str
    columns: Mapping[str, str]
    encoders: Sequence[AnyEncoder]

    @classmethod
    def restored(cls, description: Mapping[str, Any], features: Sequence[str]) -> Self:
        """The inverse of `described`."""
        names, encoders = iter(features), []
        for stored in map(dict, description["encoders"]):
            kind = _KINDS[stored.pop("kind")]
            prefix = stored["column"] + kind.infix
            keys = [name.removeprefix(prefix) for name in islice(names, stored.pop("features"))]
            encoders.append(kind(keys=keys, **stored))
        featurizer = cls(description["label"], description["columns"], encoders)
        if featurizer.names != list(features):
            raise ValueError("the model's features are not those of its columns")
        return featurizer

    @classmethod
    def of_model(cls, model: Model) -> Self:
        if "table" not in model.metadata:
            raise ValueError("this model was not trained on a table")
        return cls.restored(model.metadata["table"], model.features)

    def described(self) -> dict[str, Any]:
        """As JSON values, but for the keys, which the features' names already hold."""
        encoders = [
            {"kind": _KIND_OF[type(encoder)], "features": len(encoder.keys)}
            | {f.name: getattr(encoder, f.name) for f in fields(encoder) if f.name != "keys"}
            for encoder in self.encoders
        ]
        return {"label": self.label, "columns": dict(self.columns), "encoders": encoders}

    @property
    def names(self) -> list[str]:
        return [name for encoder in self.encoders for name in encoder.names]

    @property
    def needed_columns(self) -> list[str]:
        return list(dict.fromkeys(encoder.column for encoder in self.encoders))

    @property
    def sole_text(self) -> str | None:
        """The column that a bare text stands for, if the features come from one text alone."""
        texts = [name for name, kind in self.columns.items() if kind == "text"]
        return texts[0] if len(texts) == 1 and set(self.needed_columns) <= set(texts) else None

    def only(self, features: Collection[str]) -> Self:
        """Forgets the other features. Those that stay keep their values."""
        wanted = set(features)
        encoders = [
            encoder.only(kept)
            for encoder in self.encoders
            if (kept := [index for index, name in enumerate(encoder.names) if name in wanted])
        ]
        return type(self)(self.label, self.columns, encoders)

    def entries(self, table: Table) -> Entries:
        mark, start = decimal_mark(table), 0
        parts = [Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        for encoder in self.encoders:
            if isinstance(encoder, Numbers):
                part = encoder.encode(read_numbers(table, encoder.column, mark))
            else:
                part = encoder.encode(texts_of(table, encoder.column))
            parts.append(part._replace(columns=part.columns + start))
            start += len(encoder.keys)
        return Entries(*map(np.concatenate, zip(*parts, strict=True)))

    def matrix(self, table: Table) -> "csr_matrix":
        from scipy.sparse import csr_matrix

        rows, columns, values = self.entries(table)
        return csr_matrix((values, (rows, columns)), shape=(len(table.rows), len(self.names)))


def texts_of(table: Table, column: str) -> list[str]:
    cells = table.cells(column)
    for cell, place in zip(cells, table.places, strict=True):
        if len(cell) > MAX_TEXT:
            raise FormatError(f"{place}: a text is over the limit of {MAX_TEXT:,} characters")
    return cells
