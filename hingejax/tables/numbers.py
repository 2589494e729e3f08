"""Cells as numbers. A spelling that could mean two numbers is settled in training, or refused."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from hingejax.formats.source import FormatError, quoted
from hingejax.tables.table import Cell, Table, folded

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."})
TRUTHS = {"false": 0.0, "true": 1.0}
_MAX_MAGNITUDE = 1e150  # Past this, a square overflows.
_SAMPLED = 1_000  # of another column's cells, in which to look for a decimal mark
_PLAIN = re.compile(r"[0-9eE.+ -]*")
# By decimal mark: a whole part, perhaps in groups of three or in India's; a fraction; an exponent.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?[0-9])"
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{other} '\u2019])"
        rf"([0-9]{{2,3}}(?P=group))*[0-9]{{3}})"
        rf"(\{mark}[0-9]*)?(e[+-]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
_TWO_WAYS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


class Spelling(NamedTuple):
    """How a column writes numbers: its decimal mark if known, and whether it groups thousands."""

    mark: str | None = None
    grouped: bool = False

    @classmethod
    def of(cls, table: Table, column: str) -> Self:
        texts = {cell for cell in table.cells(column) if isinstance(cell, str)}
        is_plain = table.delimiter == "," and _PLAIN.fullmatch(joined := "".join(texts))
        if is_plain and not any(text.count(".") > 1 for text in texts):
            return cls("." if "." in joined else None)
        texts = set(map(plain, texts))
        doubtful = {match[1] for text in texts if (match := _TWO_WAYS.fullmatch(text))}
        marks = _marks_shown(texts)
        if not marks and table.delimiter == "," and any(map(str.isdecimal, texts)):
            marks = {"."}  # Beside 950, "12,500" is no fraction.
        if len(marks) == 1:
            [mark] = marks
            found = (_NUMBER[mark].fullmatch(text) for text in texts)
            return cls(mark, any(match and match["group"] for match in found))
        if not marks:
            samples = (cell for cells in table.data for cell in islice(cells, _SAMPLED))
            marks = _marks_shown({plain(cell) for cell in samples if isinstance(cell, str)})
        if len(marks) == 1:
            return cls(marks.pop())
        return cls("?" if doubtful and (marks or table.delimiter == ";") else None)

    def read(self, table: Table, column: str, advice: str = "") -> np.ndarray:
        """The column's values, with NaN for the missing ones. No cell depends on another."""
        cells = table.cells(column)
        # Spreadsheets write semicolons where the comma is the decimal mark.
        mark = self.mark or ("," if table.delimiter == ";" else ".")
        if table.delimiter == "," and not self.grouped and mark == ",":
            mark = ".,"
        if "." in mark and (values := _read_at_once(cells)) is not None:
            return values
        value_of: dict[Cell, float] = {}
        for cell in dict.fromkeys(cells):
            try:
                value_of[cell] = number(cell, mark, self.grouped)
            except ValueError as fault:
                raise FormatError(
                    f"{table.places[cells.index(cell)]}: the column {column!r} holds numbers, "
                    f"but {quoted(str(cell))} {fault}{advice}"
                ) from None
        return np.array([value_of[cell] for cell in cells], float)


def number(cell: Cell, mark: str = ".,", grouped: bool = False) -> float:
    """One cell's value. `mark` holds what may be a decimal mark in a cell like `1,234`.

    >>> number("1.234,5"), number("1,234", mark=","), number("1,234", mark=".", grouped=True)
    (1234.5, 1.234, 1234.0)
    """
    text = plain(str(cell))
    if text in MISSING or text in TRUTHS:
        return TRUTHS.get(text, math.nan)
    marks = [each for each in _NUMBER if _NUMBER[each].fullmatch(text)]
    if not isinstance(cell, str):
        marks = marks[:1]
    elif match := _TWO_WAYS.fullmatch(text):
        if match[1] not in mark and not grouped:
            raise ValueError(
                "may have a thousands separator; save the table with commas and decimal points"
            )
        marks = [match[1] if match[1] in mark else mark]
    if not marks:
        raise ValueError("is not one; write it like -1234.5, or leave the cell empty")
    value = float(re.sub(rf"[^0-9e+\-\{marks[0]}]", "", text).replace(",", "."))
    if not abs(value) <= _MAX_MAGNITUDE:
        raise ValueError(f"is over the limit of {_MAX_MAGNITUDE:g}")
    return value


def is_number(text: str) -> bool:
    """Of a `plain` text."""
    return bool(_NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text))


def plain(text: str) -> str:
    return folded(text).replace("\u2212", "-")


def _read_at_once(cells: Sequence[Cell]) -> np.ndarray | None:
    """Ten times as fast as a cell at a time, for a column that Python reads as we do."""
    if _PLAIN.fullmatch("".join(cell for cell in cells if isinstance(cell, str))):
        with suppress(TypeError, ValueError, OverflowError):
            values = np.array([math.nan if cell == "" else float(cell) for cell in cells])
            return None if (abs(values) > _MAX_MAGNITUDE).any() else values
    return None


def _marks_shown(texts: Iterable[str]) -> set[str]:
    """By those that can be read in one way only."""
    marked = (text for text in texts if "." in text or "," in text)
    readings = ([mark for mark in _NUMBER if _NUMBER[mark].fullmatch(text)] for text in marked)
    return {marks[0] for marks in readings if len(marks) == 1}
