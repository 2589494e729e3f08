"""Cells as days since 1970. Whether `03/04/2021` is in March is settled in training, or refused."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Any

import numpy as np

from hingejax.formats.source import FormatError, quoted
from hingejax.tables.numbers import MISSING, plain
from hingejax.tables.table import Table, tidied

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = r"([0-9]{1,2})([-/.])([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2})"
_TIME = r"([ t,]+(at )?[0-9]{1,2}(:[0-9]{2}| ?[ap]m).*)?"
# dateutil makes a date of nearly anything, so it sees only what has one of these shapes.
_SHAPE = re.compile(
    rf"({_YEAR_LAST}|[12][0-9]{{3}}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}"
    r"|(19|20)[0-9]{2}(-(0[1-9]|1[0-2])|(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01]))"
    rf"|([a-z]{{3,9}},? )?([0-9]{{1,2}}(st|nd|rd|th|\.)?[ -]?{_MONTH}"
    rf"|{_MONTH} [0-9]{{1,2}}[a-z]{{0,2}})"
    rf",?[ -]?([0-9]{{4}}|[0-9]{{2}})|{_MONTH},? [0-9]{{4}}){_TIME}"
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_date(text: str) -> bool:
    """Of a `plain` text."""
    return bool(_SHAPE.fullmatch(text))


def has_day_first(texts: Iterable[str]) -> bool | None:
    """What a column's `plain` texts show, if anything."""
    shown = {_order(text) for text in texts} - {None}
    return max(shown, default=None)  # type: ignore[type-var]


def read_days(table: Table, column: str, day_first: bool | None, advice: str = "") -> np.ndarray:
    """With NaN for missing dates. A time without a zone counts as UTC."""
    texts, days_of = table.texts(column), {}
    for text in dict.fromkeys(texts):
        try:
            days_of[text] = _days(plain(tidied(text)), day_first)
        except (ValueError, OverflowError) as fault:
            raise FormatError(
                f"{table.places[texts.index(text)]}: the column {column!r} holds dates, but "
                f"{quoted(text)} {_cause(fault)}; write dates like 2021-04-30{advice}"
            ) from None
    return np.array([days_of[text] for text in texts], float)


class _Unclear(ValueError):
    pass


def _cause(fault: Exception) -> str:
    return str(fault) if isinstance(fault, _Unclear) else "is not one"


def _order(text: str) -> bool | None:
    if not (match := re.match(_YEAR_LAST, text)):
        return None
    if int(match[1]) > 12 or int(match[3]) > 12:
        return int(match[1]) > 12
    return True if match[2] == "." else None  # No country writes the month first with points.


def _days(text: str, day_first: bool | None) -> float:
    if text in MISSING:
        return math.nan
    if not is_date(text):
        raise ValueError(text)
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        moment = _parsed(text, day_first)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds() / 86_400


def _parsed(text: str, day_first: bool | None) -> datetime:
    order = _order(text)
    if match := re.match(_YEAR_LAST, text):
        if None not in (order, day_first) and order != day_first and match[2] != ".":
            raise _Unclear(f"has the {'day' if order else 'month'} first, unlike the training rows")
        order = day_first if order is None else order
        if order is None and int(match[1]) != int(match[3]):
            raise _Unclear("may have the day or the month first")
    return _parser().parse(text.upper(), datetime(2000, 1, 1), dayfirst=bool(order))


@cache
def _parser() -> Any:
    from dateutil import parser

    class Pivoted(parser.parserinfo):
        """Takes a year of two digits as `strptime` does. dateutil's own rule moves with today."""

        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return year if century_specified or year > 99 else year + (2000 if year < 69 else 1900)

    return parser.parser(Pivoted())
