"""Rows of named cells, whatever they were read from."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from hingejax.formats.source import FormatError, quoted

_LISTED_COLUMNS = 30
_WHOLE_WITH_POINT = re.compile(r"-?[0-9]+\.0")


def folded(text: str) -> str:
    """One spelling for texts that differ only in letter case, Unicode form or spacing."""
    lowered = unicodedata.normalize("NFKC", text).replace("İ", "i").casefold()
    return " ".join(lowered.split())


def tidied(value: str) -> str:
    """A label, a category or a name, without what programs vary: spacing, Unicode form and `.0`."""
    value = " ".join(unicodedata.normalize("NFC", value).split())
    return value.partition(".")[0] if _WHOLE_WITH_POINT.fullmatch(value) else value


def column_key(name: str) -> str:
    """`Weight kg` and `weight_kg` name one column."""
    return folded(name.replace("_", " "))


@dataclass(frozen=True)
class Table:
    """Every cell is text, and an empty one is missing.

    Attributes:
        name: what messages call the table.
        columns: the headings as written.
        rows: one cell for each column.
        places: where each row stands, for messages.
        delimiter: what parted the cells, which hints at the decimal mark.
    """

    name: str
    columns: list[str]
    rows: list[list[str]]
    places: list[str]
    delimiter: str = ","

    @classmethod
    def of_records(
        cls, name: str, records: Sequence[Mapping[Any, Any]], places: Iterable[str]
    ) -> Self:
        """A key that a record lacks is a missing value."""
        keys = dict.fromkeys(key for record in records for key in record)
        spellings: dict[str, list[Any]] = {}
        for key in keys:
            spellings.setdefault(column_key(str(key)), []).append(key)
        rows, places = [], list(places)
        for record, place in zip(records, places, strict=True):
            given = [[key for key in same if key in record] for same in spellings.values()]
            if twice := next((same for same in given if len(same) > 1), None):
                raise FormatError(f"{place}: {twice[0]!r} and {twice[1]!r} name one column")
            rows.append([_cell(record[same[0]]) if same else "" for same in given])
        return cls(name, [str(same[0]) for same in spellings.values()], rows, places)

    @classmethod
    def joined(cls, tables: Sequence[Self], columns: Sequence[str]) -> Self:
        """These columns of all the tables' rows."""
        rows = [
            [row[index] for index in indices]
            for table in tables
            for indices in [[table.index(name) for name in columns]]
            for row in table.rows
        ]
        places = [place for table in tables for place in table.places]
        name = ", ".join(table.name for table in tables)
        return cls(name, list(columns), rows, places, tables[0].delimiter)

    @cached_property
    def _indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.columns):
            indices.setdefault(column_key(name), []).append(index)
        return indices

    @property
    def listed(self) -> str:
        """The columns' names, for a message."""
        names = [quoted(name.strip()) for name in self.columns if name.strip()]
        more = f" and {len(names) - _LISTED_COLUMNS:,} more" * (len(names) > _LISTED_COLUMNS)
        return ", ".join(names[:_LISTED_COLUMNS]) + more

    def index(self, name: str) -> int:
        """The place of a column, which is found in any letter case."""
        found = self._indices.get(column_key(name), [])
        if len(found) > 1:
            raise FormatError(f"{self.name}: two columns are named {name!r}; rename one")
        if not found:
            raise FormatError(f"{self.name}: has no column {name!r}; its columns are {self.listed}")
        return found[0]

    def cells(self, name: str) -> list[str]:
        index = self.index(name)
        return [row[index] for row in self.rows]

    def only(self, kept: Sequence[int]) -> Self:
        rows, places = [self.rows[i] for i in kept], [self.places[i] for i in kept]
        return replace(self, rows=rows, places=places)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    # NaN and pandas's NA and NaT all mean a missing value, and cannot be compared with None.
    return "" if value is None or str(value) in ("nan", "<NA>", "NaT") else str(value)
