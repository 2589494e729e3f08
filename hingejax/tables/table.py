"""Named columns of cells, whatever they were read from."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any, Self

from hingejax.formats.source import FormatError, quoted

MAX_TEXT = 2**20
_LISTED_COLUMNS = 30
_WHOLE_WITH_POINT = re.compile(r"-?[0-9]+\.0")

# Text from a file; or a number, a date or a list from a source that has types. "" is missing.
Cell = Any


def folded(text: str) -> str:
    """One spelling for texts that differ only in letter case, Unicode form or spacing."""
    lowered = unicodedata.normalize("NFKC", text).replace("İ", "i").casefold()
    return " ".join(lowered.split())


def tidied(value: str) -> str:
    """A label, a category or a name, without what programs vary: spacing, Unicode form and `.0`."""
    value = " ".join(unicodedata.normalize("NFC", value).split())
    return value.partition(".")[0] if _WHOLE_WITH_POINT.fullmatch(value) else value


@lru_cache(2**12)
def column_key(name: str) -> str:
    """`Weight kg` and `weight_kg` name one column."""
    return folded(name.replace("_", " "))


def as_cell(value: Any) -> Cell:
    if isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if value == value else ""
    if isinstance(value, list | tuple | set) or getattr(value, "ndim", None):
        return tuple(sorted({tidied(str(as_cell(item))) for item in value} - {""}))
    # NumPy's NaN and pandas's NA and NaT all mean a missing value, and cannot be compared.
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return ""
    return str(value) if isinstance(value, Mapping) else value


@dataclass
class Table:
    """Columns of equal length, which are found by name.

    Attributes:
        name: what messages call the table.
        columns: the headings as written.
        data: the cells of each column.
        places: where each row stands, for messages.
        format: what it was read from. "records" and "jsonl" may lack a column that has no value.
        delimiter: what parted the cells, which hints at the decimal mark.
        written: the heading and then each row, as a text file has them.
        categorical: the columns whose type says that they hold categories.
    """

    name: str
    columns: list[str]
    data: list[Sequence[Cell]]
    places: Sequence[str]
    format: str = "csv"
    delimiter: str = ","
    written: Sequence[str] = ()
    categorical: Collection[str] = ()

    def __post_init__(self) -> None:
        self._indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.columns):
            self._indices.setdefault(column_key(name), []).append(index)

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self._indices

    @classmethod
    def of_records(
        cls,
        name: str,
        records: Sequence[Mapping[Any, Any]],
        places: Sequence[str],
        known: Collection[str] = (),
    ) -> Self:
        """A key that a record lacks is a missing value, but it must have one of the `known`."""
        spellings: dict[str, list[Any]] = {}
        for key in dict.fromkeys(chain.from_iterable(records)):
            spellings.setdefault(column_key(str(key)), []).append(key)
        usable = {key for name in known for key in spellings.get(column_key(name), ())}
        twins = [same for same in spellings.values() if len(same) > 1]
        for record, place in zip(records, places, strict=True):
            if known and record and usable.isdisjoint(record):
                raise _absent(place, next(iter(known)), map(str, record))
            for same in twins:
                if len(given := [key for key in same if key in record]) > 1:
                    raise FormatError(f"{place}: {given[0]!r} and {given[1]!r} name one column")
        data: list[Sequence[Cell]] = [
            [
                as_cell(record.get(same[0] if len(same) == 1 else _own(same, record)))
                for record in records
            ]
            for same in spellings.values()
        ]
        return cls(name, [str(same[0]) for same in spellings.values()], data, places, "records")

    @classmethod
    def joined(cls, tables: Sequence[Self], columns: Sequence[str]) -> Self:
        """These columns of all the tables' rows."""
        delimiters = {table.delimiter for table in tables}
        return cls(
            ", ".join(dict.fromkeys(table.name for table in tables)),
            list(columns),
            [[cell for table in tables for cell in table.cells(name)] for name in columns],
            [place for table in tables for place in table.places],
            tables[0].format,
            ";" if ";" in delimiters else tables[0].delimiter,
            categorical={name for table in tables for name in table.categorical},
        )

    @property
    def listed(self) -> str:
        """The columns' names, for a message."""
        return _listed(self.columns)

    def index(self, name: str) -> int:
        """The place of a column, which is found in any letter case."""
        found = self._indices.get(column_key(name), [])
        if len(found) > 1:
            raise FormatError(f"{self.name}: two columns are named {name!r}; rename one")
        if not found:
            raise _absent(self.name, name, self.columns)
        return found[0]

    def cells(self, name: str) -> Sequence[Cell]:
        if self.format in ("records", "jsonl") and name not in self:
            return [""] * len(self)
        return self.data[self.index(name)]

    def texts(self, name: str) -> list[str]:
        texts = list(map(str, self.cells(name)))
        if max(map(len, texts), default=0) > MAX_TEXT:
            place = self.places[texts.index(max(texts, key=len))]
            raise FormatError(f"{place}: a text is over the limit of {MAX_TEXT:,} characters")
        return texts

    def with_empty(self, columns: Sequence[str]) -> Self:
        data = [*self.data, *[[""] * len(self)] * len(columns)]
        return replace(self, columns=[*self.columns, *columns], data=data)

    def only(self, rows: Sequence[int]) -> Self:
        data: list[Sequence[Cell]] = [[cells[row] for row in rows] for cells in self.data]
        return replace(self, data=data, places=[self.places[row] for row in rows], written=())


def _own(spellings: Iterable[Any], record: Mapping[Any, Any]) -> Any:
    return next((key for key in spellings if key in record), None)


def _listed(columns: Iterable[str]) -> str:
    names = [quoted(name.strip()) for name in columns if name.strip()]
    more = f" and {len(names) - _LISTED_COLUMNS:,} more" * (len(names) > _LISTED_COLUMNS)
    return ", ".join(names[:_LISTED_COLUMNS]) + more


def _absent(where: str, name: str, columns: Iterable[str]) -> FormatError:
    return FormatError(f"{where}: has no column {name!r}; its columns are {_listed(columns)}")
