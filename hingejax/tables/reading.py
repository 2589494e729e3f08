"""From a file's text to a table, by way of each format."""

import re
from collections.abc import Collection
from typing import NamedTuple

from hingejax.formats.finding import UNKNOWN
from hingejax.formats.source import FormatError, Source
from hingejax.tables import delimited, lines
from hingejax.tables.table import Table

_JSON_OBJECT = re.compile(r'\{\s*(".*)?\}')


class Wanted(NamedTuple):
    """What to look for in a file.

    Attributes:
        names: columns by which to know the header.
        label: the column of a fastText label, or None if labels are not needed.
        text: the column of a line of text, or None if one text would not do for a row.
    """

    names: Collection[str]
    label: str | None
    text: str | None


def format_of(source: Source, format: str, wanted: Wanted) -> str:
    """The format given, or else the one that the first line shows."""
    if format != UNKNOWN:
        return format
    if _JSON_OBJECT.fullmatch(_first_line(source)):
        return "jsonl"
    if is_fasttext(source):
        return "fasttext"
    if wanted.label or not wanted.text:
        return "csv"
    header = delimited.find_header(source, wanted.names)
    return "csv" if header and header.known_names and not header.earliness else "text"


def is_fasttext(source: Source) -> bool:
    return bool(lines.FASTTEXT_LABEL.search(_first_line(source)))


def read(source: Source, format: str, wanted: Wanted) -> Table:
    if not _first_line(source):
        raise FormatError(f"{source.name}: is empty")
    format = format_of(source, format, wanted)
    if format in ("csv", "tsv"):
        return delimited.read(source, wanted.names, "," if format == "csv" else "\t")
    if format == "jsonl":
        return lines.read_json(source)
    if format not in ("fasttext", "text"):
        raise FormatError(
            f"{source.name}: expected a table, but its name means {format}; pass --format"
        )
    if not wanted.text:
        raise FormatError(
            f"{source.name}: holds one text a line, and the model needs columns; "
            "give it CSV, TSV or JSON Lines"
        )
    return lines.read_fasttext(source, wanted.label, wanted.text)


def _first_line(source: Source) -> str:
    return next((line for _, line in source.lines() if line), "")
