"""CSV and TSV, as people and spreadsheets save them, a piece at a time."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from hingejax.formats.source import FormatError, Source
from hingejax.tables.numbers import is_number, plain
from hingejax.tables.table import Table, column_key

BYTE_ORDER_MARK = "\ufeff"
HEADER_WITHIN = 50  # rows
_DELIMITERS = ",;\t|"
_LONGEST_RECORD = 2**24  # characters, past which a quote is taken never to close
# How R, spreadsheets and databases write that a label is missing. In quotes, each is a label.
NO_LABEL = frozenset({"NA", "N/A", "#N/A", "NaN", "nan", "NULL"})
# What a spreadsheet would run as a formula. An apostrophe before it makes it text.
_FORMULA = re.compile(r"'*+\s*+(?![+-][.,]?[0-9]++[.,]?[0-9]*+([eE][+-]?[0-9]+)?\s*$)[=+@-]")


class Wanted(NamedTuple):
    """What to look for in a file.

    Attributes:
        names: columns by which to know the header.
        label: the column of the labels, or None if they are not needed.
        text: the column of a line of text, or None if one text would not do for a row.
        needed: those of `names` that a header must have.
        header: whether there is one. By default there must be, and a doubtful one is refused.
        width: without a header, the training rows' count of columns. `names[0]` may be left out.
    """

    names: Sequence[str]
    label: str | None
    text: str | None
    needed: Collection[str] = ()
    header: bool | None = None
    width: int | None = None


class _Record(NamedTuple):
    line: int
    written: str
    cells: list[str]


class Header(NamedTuple):
    """A guess at a table's header. A better guess compares as greater."""

    known_names: int
    regularity: int
    earliness: int
    preference: int
    delimiter: str
    records: list[_Record]  # from it on


class _Unclosed(FormatError):
    """The text ends inside the quotes of a record, which starts at the beginning of `rest`."""

    rest: Source


def find_header(source: Source, names: Collection[str], delimiter: str = ",") -> Header | None:
    """The row and the delimiter that show the most of `names`, so that titles are passed over."""
    keys, guesses = set(map(column_key, names)), []
    for rank, candidate in enumerate(dict.fromkeys(delimiter + _DELIMITERS)):
        records: list[_Record] = []
        with suppress(FormatError):  # If this delimiter is the right one, reading will say so.
            filled = (r for r in _records(source, candidate) if any(map(str.strip, r.cells)))
            records.extend(islice(filled, HEADER_WITHIN))
        for index, (_, _, cells) in enumerate(records):
            known = len(keys.intersection(map(column_key, cells)))
            alike = sum(len(later.cells) == len(cells) for later in records[index:])
            regularity = alike * min(sum(map(bool, cells)), 2) * (1 + (len(cells) > 1))
            guesses.append(Header(known, regularity, -index, -rank, candidate, records[index:]))
    return max(guesses, default=None)


def read(source: Source, more: Iterator[Source], wanted: Wanted, delimiter: str) -> Iterator[Table]:
    """A table for `source` and each further piece. `delimiter` only settles a tie."""
    source, header = _with_header(source, more, wanted, delimiter)
    delimiter, (line, heading, columns) = header.delimiter, header.records[0]
    if wanted.header is False:
        columns = _numbered(len(columns), wanted)
        line, heading = 0, ""
    elif wanted.header is None and _is_data(header, wanted):
        raise source.error(
            line,
            "looks like data, so the file has no header; pass --noheader, which numbers the "
            "columns from 1, or else --header",
        )
    elif header.earliness and header.known_names:
        message = f"{source.name}: passed over what is above the header on line {line}"
        warnings.warn(message, stacklevel=2)
    layout = Table(source.name, columns, [], [], "csv", delimiter)
    for name in wanted.needed:
        layout.index(name)
    heading = BYTE_ORDER_MARK * source.text.startswith(BYTE_ORDER_MARK) + heading
    skipped = line + len(list(Source("", heading).raw_lines())) - source.first_line if line else 0
    body = "".join(islice(source.raw_lines(), skipped, None))
    piece: Source | None = Source(source.name, body, source.first_line + skipped)
    while piece:
        records, unclosed = list[_Record](), None
        try:
            records.extend(_records(piece, delimiter, len(columns), is_whole=False))
        except _Unclosed as error:
            unclosed = error
        yield _table(layout, heading, records, wanted)
        piece = next(more, None)
        if unclosed and piece and len(unclosed.rest.text) < _LONGEST_RECORD:
            piece = unclosed.rest._replace(text=unclosed.rest.text + piece.text)
        elif unclosed:
            yield _table(layout, heading, _records(unclosed.rest, delimiter, len(columns)), wanted)


def write(rows: Iterable[Sequence[str]], delimiter: str) -> str:
    """Text that a spreadsheet would take for a formula is marked as text, which `read` undoes."""
    marked = (["'" + cell if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    return "".join(_joined(row, delimiter) + "\n" for row in marked)


def _joined(cells: Sequence[str], delimiter: str) -> str:
    # The writer quotes the characters of its line ending, and a cell may hold either.
    csv.writer(line := io.StringIO(), delimiter=delimiter, lineterminator="\r\n").writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _with_header(
    source: Source, more: Iterator[Source], wanted: Wanted, delimiter: str
) -> tuple[Source, Header]:
    """Reads on only until the header is there, since the next line may be long in coming."""
    names = () if wanted.header is False else wanted.names
    while True:
        header = find_header(source, names, delimiter)
        found = set(map(column_key, header.records[0].cells if header else ()))
        is_there = found.issuperset(map(column_key, wanted.needed or names))
        if (header and (is_there or not names)) or source.text.count("\n") > HEADER_WITHIN:
            break
        if (piece := next(more, None)) is None:
            break
        source = source._replace(text=source.text + piece.text)
    if header is None:
        raise FormatError(f"{source.name}: is empty")
    return source, header


def _numbered(count: int, wanted: Wanted) -> list[str]:
    if wanted.width == count + 1:
        return [name for name in map(str, range(1, count + 2)) if name != wanted.names[0]]
    return list(map(str, range(1, count + 1)))


def _is_data(header: Header, wanted: Wanted) -> bool:
    """Whether what passes for the header is a row like the others."""
    cells, *below = ([plain(cell) for cell in record.cells] for record in header.records)
    below = [row for row in below if len(row) == len(cells) and row != cells]
    numbers = [cell for cell in cells if is_number(cell)]
    are_whole = len(numbers) > 1 and all(map(str.isdecimal, numbers))
    if are_whole and all(int(b) - int(a) == 1 for a, b in pairwise(numbers)):
        return False  # as pandas's names are, or years
    columns = list(zip(cells, zip(*below, strict=True), strict=True)) if below else []
    if any(name and not is_number(name) and all(map(is_number, rest)) for name, rest in columns):
        return False
    keys = set(map(column_key, wanted.names))
    if not header.known_names:
        return bool(numbers) or any(map(is_number, keys))
    named = [(name, rest) for name, rest in columns if column_key(name) in keys]
    return (
        len(cells) > 1
        and all(is_number(name) or name in rest for name, rest in named)
        and bool(named)
    )


def _table(layout: Table, heading: str, records: Iterable[_Record], wanted: Wanted) -> Table:
    columns, delimiter, source = layout.columns, layout.delimiter, Source(layout.name, "")
    width, named = len(columns), len(_without_empty_end(columns, 0))
    label = layout.index(wanted.label) if wanted.label and wanted.label in layout else None
    rows, places, written = [], [], [heading]
    for line, text, cells in records:
        if len(cells) != width:
            kept = _without_empty_end(cells, width)
            if len(kept) > width or (len(kept) < named and any(map(str.strip, kept))):
                advice = f"; put quotes round a cell that holds {delimiter!r}" * (len(kept) > width)
                raise source.error(line, f"has {len(kept)} cells, and the header {named}{advice}")
            text = text.rsplit(delimiter, len(cells) - len(kept))[0] + delimiter * (
                width - len(kept)
            )
            cells = kept + [""] * (width - len(kept))
        if cells == columns and width > 1 and heading:  # Files joined with `cat` repeat it.
            continue
        if label is not None and cells[label].strip() in NO_LABEL:
            others = text.replace(f'"{cells[label]}"', '"quoted"')
            if next(_records(Source("", others), delimiter, width)).cells[label] != "quoted":
                cells[label] = ""
        rows.append(cells)
        places.append(f"{layout.name}, line {line}")
        written.append(text)
    data = list(zip(*rows, strict=True)) or [()] * width
    return Table(layout.name, columns, list(data), places, "csv", delimiter, written)


def _records(
    source: Source, delimiter: str, width: int | None = None, is_whole: bool = True
) -> Iterator[_Record]:
    """The rows that are not blank, each with the line on which it starts."""
    lines, index = [line.removeprefix(BYTE_ORDER_MARK) for line in source.raw_lines()], 0
    while index < len(lines):
        first, text = index, lines[index].rstrip("\r\n")
        if '"' in text:
            cells, index = _quoted(source, lines, index, delimiter, width, is_whole)
            text = "".join(lines[first:index]).rstrip("\r\n")
        else:
            cells, index = text.split(delimiter), index + 1
        if width == 1 and len(_without_empty_end(cells, 1)) > 1:  # With one column, it parts none.
            cells, text = [text], _joined([text], delimiter)
        if "'" in text:
            cells = [c[1:] if c.startswith("'") and _FORMULA.match(c) else c for c in cells]
        if len(cells) > 1 or text.strip():
            yield _Record(source.first_line + first, text, cells)


def _quoted(
    source: Source, lines: list[str], index: int, delimiter: str, width: int | None, is_whole: bool
) -> tuple[list[str], int]:
    """A record that has a quote, and the index of the line after it."""
    following = (lines[later] for later in range(index, len(lines)))
    reader = csv.reader(following, delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        cells, fault = next(reader), None
    except csv.Error as error:
        cells, fault = [], error
    is_open = "end of data" in str(fault)
    if delimiter == "\t" and (fault or reader.line_num > 1 or width not in (None, len(cells))):
        # Most programs write tabs without quoting, and a quote is then just a character.
        own, *next_line = (line.rstrip("\r\n").split("\t") for line in lines[index : index + 2])
        spans = reader.line_num > 1 and len(next_line[0]) != len(own) and next_line[0] != [""]
        waits = is_open and not is_whole and (spans or not next_line)
        is_quoted = not fault and reader.line_num > 1 and (spans or next_line[0] == [""])
        if width in (None, len(own)) and not (waits or is_quoted):
            return own, index + 1
    if fault:
        cause = f"a quote is not closed where its cell ends, or a cell is too long ({fault})"
        refusal = source.error(source.first_line + index, cause)
        if is_open and not is_whole:
            refusal = _Unclosed()
            refusal.rest = Source(source.name, "".join(lines[index:]), source.first_line + index)
        raise refusal
    return cells, index + reader.line_num


def _without_empty_end(cells: list[str], width: int) -> list[str]:
    """Drops the empty cells past `width` that a trailing delimiter leaves."""
    while len(cells) > width and not cells[-1].strip():
        cells = cells[:-1]
    return cells
