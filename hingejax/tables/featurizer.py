"""A table's features: one encoder after another, and how a model keeps them."""

import math
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hingejax.formats.source import FormatError
from hingejax.model import Model
from hingejax.tables.encoders import Categories, Dates, Encoder, Lists, Numbers
from hingejax.tables.ngrams import Characters, PlainWords, Words
from hingejax.tables.table import Table

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_KINDS: dict[str, type[Encoder]] = {
    "numbers": Numbers,
    "dates": Dates,
    "categories": Categories,
    "lists": Lists,
    "words": Words,
    "plain words": PlainWords,
    "characters": Characters,
}
_KIND_OF = {encoder: kind for kind, encoder in _KINDS.items()}

Values = Mapping[str, Any]  # what each column's encoders have read


@dataclass(frozen=True)
class Featurizer:
    """Turns rows into features.

    Attributes:
        label: the column that holds the answer.
        columns: "text", "numbers", "dates", "categories" or "lists" for each column trained on,
            in the file's order.
        encoders: once fitted, those that have a feature.
        offset: reads the column that is added to the score, if there is one.
        headerless: the number of columns of a training file that had no header.
    """

    label: str
    columns: Mapping[str, str]
    encoders: Sequence[Encoder]
    offset: Numbers | None = None
    headerless: int | None = None

    @classmethod
    def restored(cls, description: Mapping[str, Any], features: Sequence[str]) -> Self:
        """The inverse of `described`."""
        names = iter(features)

        def encoder(stored: Mapping[str, Any]) -> Any:
            stored = dict(stored)
            kind = _KINDS[stored.pop("kind")]
            prefix = stored["column"] + kind.infix
            keys = [name.removeprefix(prefix) for name in islice(names, stored.pop("features"))]
            return kind(keys=keys, **stored)

        featurizer = cls(
            description["label"],
            description["columns"],
            list(map(encoder, description["encoders"])),
            encoder(description["offset"]) if "offset" in description else None,
            description.get("headerless"),
        )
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

        def stored(encoder: Encoder) -> dict[str, Any]:
            values = ((f.name, getattr(encoder, f.name), f.default) for f in fields(encoder))
            changed = {name: value for name, value, usual in values if value != usual}
            changed.pop("keys", None)
            return {"kind": _KIND_OF[type(encoder)], "features": len(encoder.keys)} | changed

        return {
            "label": self.label,
            "columns": dict(self.columns),
            "encoders": list(map(stored, self.encoders)),
            **({"offset": stored(self.offset)} if self.offset else {}),
            **({"headerless": self.headerless} if self.headerless else {}),
        }

    @cached_property
    def names(self) -> list[str]:
        return [name for encoder in self.encoders for name in encoder.names]

    @cached_property
    def needed_columns(self) -> list[str]:
        readers = [*self.encoders, *filter(None, [self.offset])]
        return list(dict.fromkeys(reader.column for reader in readers))

    @cached_property
    def sole_text(self) -> str | None:
        """The column that a bare text stands for, if the features come from one text alone."""
        texts = [name for name, kind in self.columns.items() if kind == "text"]
        return texts[0] if len(texts) == 1 and set(self.needed_columns) <= set(texts) else None

    def read(self, table: Table) -> Values:
        readers = {encoder.column: encoder for encoder in self.encoders}
        return {column: encoder.read(table) for column, encoder in readers.items()}

    def offsets(self, table: Table) -> np.ndarray | None:
        if self.offset is None:
            return None
        offsets = self.offset.read(table)
        if (missing := np.isnan(offsets)).any():
            raise FormatError(f"{table.places[missing.argmax()]}: has no {self.offset.column!r}")
        return offsets

    def fitted(self, values: Values) -> Self:
        """With the means, categories and n-grams of these rows."""
        encoders = (encoder.fitted(values[encoder.column]) for encoder in self.encoders)
        fitted = replace(self, encoders=[encoder for encoder in encoders if encoder.keys])
        for name, count in Counter(fitted.names).most_common(1):
            if count > 1:
                raise FormatError(f"two columns give a feature named {name!r}; rename one")
        return fitted

    def only(self, features: Collection[str]) -> Self:
        """Forgets the other features. Those that stay keep their values."""
        wanted = set(features)
        encoders = [
            encoder.only(kept)
            for encoder in self.encoders
            if (kept := [index for index, name in enumerate(encoder.names) if name in wanted])
        ]
        return replace(self, encoders=encoders)

    def matrix(self, values: Values, rows: int) -> "csr_matrix":
        from scipy.sparse import csr_matrix, hstack

        def block(encoder: Encoder) -> "csr_matrix":
            entries = encoder.encode(values[encoder.column])
            starts = entries.rows.searchsorted(np.arange(rows + 1))
            return csr_matrix((entries.values, entries.columns, starts), (rows, len(encoder.keys)))

        return hstack([csr_matrix((rows, 0)), *map(block, self.encoders)], "csr").sorted_indices()

    def watching(self, tables: Iterable[Table]) -> Iterator[Table]:
        """Passes tables on, and at their end warns of columns that are unlike training's."""
        watched = [e for e in self.encoders if type(e) is Categories and e.shares]
        rows, known, absent = 0, Counter[str](), set(self.needed_columns)
        for table in tables:
            yield table
            rows, absent = rows + len(table), {name for name in absent if name not in table}
            for encoder in watched:
                counts = Counter(encoder.read(table)).items()
                known[encoder.column] += sum(n for value, n in counts if encoder.columns_of(value))
        for column in sorted(absent) if rows > 1 else ():
            warnings.warn(f"none of the {rows:,} rows has the column {column!r}", stacklevel=4)
        for encoder in watched:
            # Categories without a weight are forgotten, so some values are bound to be unknown.
            share, found = min(sum(encoder.shares), 1), known[encoder.column]
            chance = 3 * math.sqrt(rows * share * (1 - share))
            if (
                found < min(rows * share / 2, rows * share - chance)
                and encoder.column not in absent
            ):
                warnings.warn(
                    f"{rows - found:,} of {rows:,} values of the column {encoder.column!r} are "
                    f"unknown to the model, which knows such as {encoder.keys[0]!r}",
                    stacklevel=4,
                )
