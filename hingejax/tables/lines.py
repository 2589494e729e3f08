"""Tables without a header: JSON, JSON Lines, fastText's lines and plain text."""

import json
import re
from dataclasses import replace
from typing import Any

from hingejax.formats.source import Source, quoted
from hingejax.tables.delimited import Wanted
from hingejax.tables.table import Table, as_cell

FASTTEXT_PREFIX = "__label__"
FASTTEXT_LABEL = re.compile(rf"(?<!\S){FASTTEXT_PREFIX}(\S+)")


def read_json_lines(source: Source, wanted: Wanted) -> Table:
    lines = [(number, line) for number, line in source.lines() if line]
    records = []
    for number, line in lines:
        try:
            records.append(json.loads(line))
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise source.error(number, f"expected one JSON object a line ({cause})") from None
        if not isinstance(records[-1], dict):
            raise source.error(number, f"expected one JSON object a line, not {quoted(line)}")
    places = [f"{source.name}, line {number}" for number, _ in lines]
    return _of_objects(source, records, places, [line for _, line in lines], wanted)


def read_json(source: Source, wanted: Wanted) -> Table:
    """One array of objects."""
    try:
        records = json.loads(source.text.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        cause = f"expected a JSON array of objects ({getattr(error, 'msg', error)})"
        raise source.error(getattr(error, "lineno", 1), cause) from None
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise source.error(1, "expected a JSON array of objects, or one object a line")
    places = [f"{source.name}, object {number}" for number in range(1, len(records) + 1)]
    written = [json.dumps(record, ensure_ascii=False) for record in records]
    return _of_objects(source, records, places, written, wanted)


def _of_objects(
    source: Source, records: list[Any], places: list[str], written: list[str], wanted: Wanted
) -> Table:
    is_served = not wanted.label or len(wanted.needed) > 1
    known = [*wanted.needed, *wanted.names] if is_served and wanted.needed else ()
    table = Table.of_records(source.name, records, places, known)
    return replace(table, format="jsonl", written=["", *written])


def keys_of(written: str) -> list[str]:
    return list(json.loads(written))


def with_keys(written: str, added: dict[str, Any]) -> str:
    """An object as it was written, with more keys at its end."""
    head = written[:-1].rstrip()
    return f"{head}{', ' * (head != '{')}{json.dumps(added, ensure_ascii=False)[1:]}\n"


def read_texts(source: Source, format: str, label: str | None, text: str) -> Table:
    """A line's `__label__` words and its others. Without `label`, blank lines are rows too."""
    lines = [(number, line) for number, line in source.lines() if line or not label]
    data: list[Any] = [[FASTTEXT_LABEL.sub("", line).strip() for _, line in lines]]
    if label:
        found = (as_cell(FASTTEXT_LABEL.findall(line)) for _, line in lines)
        data.append([labels if len(labels) > 1 else "".join(labels) for labels in found])
    places = [f"{source.name}, line {number}" for number, _ in lines]
    written = ["", *(line for _, line in lines)]
    return Table(
        source.name, [text, label] if label else [text], data, places, format, "\t", written
    )
