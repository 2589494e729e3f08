"""From files to tables, by way of each format. A large file comes as many tables, in order."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from hingejax.formats.finding import UNKNOWN, File
from hingejax.formats.source import FormatError, Source, read_pieces
from hingejax.tables import delimited, frames, lines
from hingejax.tables.delimited import Wanted as Wanted
from hingejax.tables.featurizer import Featurizer
from hingejax.tables.table import Table, column_key

_JSON_OBJECT = re.compile(r'\{\s*(".*)?\}')
_JSON_ARRAY = re.compile(r'\[\s*(\{\s*(".*)?)?')


def wanted_by(featurizer: Featurizer, labels: bool, header: bool | None = None) -> Wanted:
    """What a model needs of a file."""
    label, width = featurizer.label, featurizer.headerless
    return Wanted(
        [label, *featurizer.columns, *featurizer.needed_columns],
        label if labels else None,
        featurizer.sole_text,
        [*featurizer.needed_columns, *[label] * labels],
        False if width and header is None else header,
        width,
    )


def read_file(file: File, wanted: Wanted, encoding: str | None = None) -> Iterator[Table]:
    if file.format == "parquet":
        return frames.read_parquet(file.path)
    if file.format == "excel":
        return iter([frames.read_workbook(file.path, wanted)])
    return read(read_pieces(file.path, encoding), file.format, wanted, file.path)


def read(pieces: Iterable[Source], format: str, wanted: Wanted, name: str) -> Iterator[Table]:
    """Each table comes as soon as its piece of the text has."""
    more, first = iter(pieces), None
    for piece in more:
        first = first._replace(text=first.text + piece.text) if first else piece
        if first_line(first):
            break
    else:
        raise FormatError(f"{first.name if first else name}: is empty")
    format = format_of(first, format, wanted)
    if format in ("csv", "tsv"):
        yield from delimited.read(first, more, wanted, "," if format == "csv" else "\t")
    elif format == "json":
        text = "".join(piece.text for piece in chain([first], more))
        yield lines.read_json(first._replace(text=text), wanted)
    elif format == "jsonl":
        yield from (lines.read_json_lines(piece, wanted) for piece in chain([first], more))
    elif format not in ("fasttext", "text"):
        raise FormatError(
            f"{first.name}: expected a table, but its name means {format}; pass --format"
        )
    elif not wanted.text:
        raise FormatError(
            f"{first.name}: holds one text a line, and the model needs columns; "
            "give it CSV, TSV or JSON Lines"
        )
    else:
        for piece in chain([first], more):
            yield lines.read_texts(piece, format, wanted.label, wanted.text)


def format_of(source: Source, format: str, wanted: Wanted) -> str:
    """The format given, or else the one that the first line shows."""
    line = first_line(source)
    if format in ("json", "jsonl", UNKNOWN):
        if _JSON_OBJECT.fullmatch(line):
            return "jsonl"
        if _JSON_ARRAY.fullmatch(line):
            return "json"
    if format != UNKNOWN:
        return format
    if lines.FASTTEXT_LABEL.search(line):
        return "fasttext"
    if wanted.label or not wanted.text or wanted.header is False:
        return "csv"
    header = delimited.find_header(source, wanted.names)
    return "csv" if header and header.known_names and not header.earliness else "text"


def first_line(source: Source) -> str:
    return next((line for _, line in source.lines() if line), "")


def whole(tables: Iterable[Table], ignore: Iterable[str] = ()) -> Table:
    """One table of them all. Every file must have the same columns, but for those to `ignore`."""
    first, *others = tables
    if not others:
        return first
    ignored = {"", *map(column_key, ignore)}
    names: dict[str, str] = {}
    for table in first, *others:
        for name in table.columns:
            names.setdefault(column_key(name), name)
    for key, name in names.items():
        for table in (table for table in (first, *others) if name not in table):
            if key not in ignored and table.format != "jsonl":
                raise FormatError(
                    f"{table.name}: has no column {name!r}, which another file has; add it, or "
                    f"pass --ignore={name}"
                )
    joined = Table.joined(
        [first, *others], [name for key, name in names.items() if key not in ignored]
    )
    blank = [name for key, name in names.items() if key and key in ignored]
    return joined.with_empty(blank)
