"""CSV and TSV with a header, as people and spreadsheets save them."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from hingejax.formats.source import FormatError, Source
from hingejax.tables.table import Table, column_key

BYTE_ORDER_MARK = "\ufeff"
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
# What a spreadsheet would run as a formula. An apostrophe before it makes it text.
_FORMULA = re.compile(r"'*+\s*+(?![+-][.,]?[0-9]++[.,]?[0-9]*+([eE][+-]?[0-9]+)?\s*$)[=+@-]")


class _Record(NamedTuple):
    line: int
    cells: list[str]


class Header(NamedTuple):
    """A guess at a table's header. A better guess compares as greater."""

    known_names: int
    regularity: int
    earliness: int
    preference: int
    delimiter: str


def find_header(source: Source, names: Collection[str], delimiter: str = ",") -> Header | None:
    """The row and the delimiter that show the most of `names`, so that titles are passed over."""
    keys, guesses = set(map(column_key, names)), []
    for rank, candidate in enumerate(dict.fromkeys(delimiter + _DELIMITERS)):
        records: list[_Record] = []
        with suppress(FormatError):  # If this delimiter is the right one, reading will say so.
            records.extend(islice(_records(source, candidate, strict=False), _HEADER_WITHIN))
        for index, (_, cells) in enumerate(records):
            known = len(keys.intersection(map(column_key, cells)))
            alike = sum(len(later.cells) == len(cells) for later in records[index:])
            regularity = alike * min(sum(map(bool, cells)), 2)
            guesses.append(Header(known, regularity, -index, -rank, candidate))
    return max(guesses, default=None)


def read(source: Source, names: Collection[str], delimiter: str = ",") -> Table:
    """Reads the table whose header holds `names`. `delimiter` only settles a tie."""
    header = find_header(source, names, delimiter)
    if header is None:
        raise FormatError(f"{source.name}: is empty")
    try:
        records = list(_records(source, header.delimiter))
    except FormatError:
        if header.delimiter != "\t":
            raise
        # Most programs write tab-separated text without quoting, so a quote is just a character.
        records = list(_records(source, "\t", quotechar=None))
    (line, columns), *body = records[-header.earliness :]
    if header.earliness and header.known_names:
        warnings.warn(
            f"{source.name}: passed over what is above the header on line {line}", stacklevel=2
        )
    columns = _without_empty_end(columns, max((len(row.cells) for row in body), default=0))
    rows, places = [], []
    for line, cells in body:
        cells = _without_empty_end(cells, len(columns))
        if cells == columns and len(columns) > 1:  # Files joined with `cat` repeat it.
            continue
        if len(cells) != len(columns) and header.known_names:
            advice = f"; put quotes round a cell that holds {header.delimiter!r}"
            raise source.error(
                line,
                f"has {len(cells)} cells, and the header {len(columns)}"
                + advice * (len(cells) > len(columns)),
            )
        rows.append((cells + [""] * len(columns))[: len(columns)])
        places.append(f"{source.name}, line {line}")
    return Table(source.name, columns, rows, places, header.delimiter)


def write(rows: Iterable[Sequence[str]], delimiter: str) -> str:
    """Text that a spreadsheet would take for a formula is marked as text, which `read` undoes."""
    lines = []
    for row in rows:
        # The writer quotes the characters of its line ending, and a cell may hold either.
        csv.writer(line := io.StringIO(), delimiter=delimiter, lineterminator="\r\n").writerow(
            "'" + cell if _FORMULA.match(cell) else cell for cell in row
        )
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def _records(
    source: Source, delimiter: str, strict: bool = True, quotechar: str | None = '"'
) -> Iterator[_Record]:
    """The rows that hold anything, each with the line on which it starts."""
    lines = (line.removeprefix(BYTE_ORDER_MARK) for line in source.raw_lines())
    reader = csv.reader(
        lines, delimiter=delimiter, strict=strict, quotechar=quotechar, skipinitialspace=True
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield _Record(line, [_unmarked(cell) for cell in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        raise source.error(
            line, f"a quote is not closed where its cell ends, or a cell is too long ({error})"
        ) from None


def _unmarked(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _without_empty_end(cells: list[str], width: int) -> list[str]:
    """Drops the empty cells past `width` that a trailing delimiter leaves."""
    while len(cells) > width and not cells[-1].strip():
        cells = cells[:-1]
    return cells
