"""Cells as numbers. A spelling that could mean two numbers is refused, never guessed."""

import math
import re

import numpy as np

from hingejax.formats.source import FormatError, quoted
from hingejax.tables.table import Table, folded

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."})
_MAX_MAGNITUDE = 1e150  # Past this, a square overflows.
_NUMBER = {
    mark: re.compile(rf"[+-]?([0-9]+({digit}[0-9]*)?|{digit}[0-9]+)(e[+-]?[0-9]+)?")
    for mark, digit in {".": r"\.", ",": ",", None: "(?!)"}.items()
}
_FRACTION = re.compile(r"\s*[+\u2212-]?[0-9]+([.,])[0-9]+([eE][+-]?[0-9]+)?\s*")
_PERHAPS_THOUSANDS = re.compile(r"\s*[+\u2212-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*")
# A number with a currency, a unit, thousands separators or an accountant's minus; not `1st`.
_DRESSED_NUMBER = re.compile(
    r"(?![0-9]{1,4}\.[0-9]{1,2}\.[0-9]{1,4}$)"  # Nor a date such as 14.02.2024.
    r"[(+$€£¥ -]*[.,]?[0-9][0-9.,' ]*+(e[+-]?[0-9]+|(?!st$|nd$|rd$|th$)[a-z%$€£¥°/]{1,5})?[)-]?"
)


def holds_numbers(cells: list[str]) -> bool:
    """Whether most values are meant as numbers. The others are then mistakes, not categories."""
    present = [cell for cell in map(_plain, cells) if cell not in MISSING]
    return 2 * sum(bool(_DRESSED_NUMBER.fullmatch(cell)) for cell in present) > len(present)


def decimal_mark(table: Table) -> str | None:
    """The mark that the table's unmistakable fractions have, or None if `1.234` is ambiguous."""
    if table.delimiter == ",":
        return "."
    has_comma = False
    for row in table.rows:
        for cell in row:
            if (match := _FRACTION.fullmatch(cell)) and not _PERHAPS_THOUSANDS.fullmatch(cell):
                if match[1] == ".":
                    return "."
                has_comma = True
    # Spreadsheets write semicolons where the comma is the decimal mark.
    return "," if has_comma else None if table.delimiter == ";" else "."


def read_numbers(table: Table, column: str, mark: str | None, advice: str = "") -> np.ndarray:
    """The column's values, with NaN for the missing ones."""
    values = np.full(len(table.rows), np.nan)
    for row, written in enumerate(table.cells(column)):
        if (cell := _plain(written)) in MISSING:
            continue
        value = float(cell.replace(",", ".")) if _NUMBER[mark].fullmatch(cell) else math.nan
        if not abs(value) <= _MAX_MAGNITUDE:
            raise FormatError(
                f"{table.places[row]}: the column {column!r} holds numbers, but "
                f"{quoted(written)} {_fault(cell, value, mark)}{advice}"
            )
        values[row] = value
    return values


def _plain(cell: str) -> str:
    return folded(cell).replace("\u2212", "-")


def _fault(cell: str, value: float, mark: str | None) -> str:
    if not math.isnan(value):
        return f"is over the limit of {_MAX_MAGNITUDE:g}"
    if _PERHAPS_THOUSANDS.fullmatch(cell):
        return "may have a thousands separator; save the table with commas and decimal points"
    return f"is not one; write it like -1234{mark or '.'}5, or leave the cell empty"
