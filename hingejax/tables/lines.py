"""Tables with a row on each line and no header: JSON Lines, fastText's lines and plain text."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from hingejax.formats.source import Source, quoted
from hingejax.tables.table import Table

FASTTEXT_PREFIX = "__label__"
FASTTEXT_LABEL = re.compile(rf"(?<!\S){FASTTEXT_PREFIX}(\S+)")


def read_json(source: Source) -> Table:
    records, places = [], []
    for number, line in source.lines():
        if not line:
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise source.error(number, f"expected one JSON object a line ({cause})") from None
        if not isinstance(record, dict):
            raise source.error(number, f"expected one JSON object a line, not {quoted(line)}")
        records.append(record)
        places.append(f"{source.name}, line {number}")
    return Table.of_records(source.name, records, places)


def extend_json(source: Source, additions: Iterable[Mapping[str, Any]]) -> str:
    """Each object as it was written, with more keys at its end."""
    heads = (line[:-1].rstrip() for _, line in source.lines() if line)
    return "".join(
        f"{head}{', ' * (head != '{')}{json.dumps(added, ensure_ascii=False)[1:]}\n"
        for head, added in zip(heads, additions, strict=True)
    )


def read_fasttext(source: Source, label: str | None, text: str) -> Table:
    """A line's `__label__` word and its other words. Without `label`, blank lines are rows too."""
    rows, places = [], []
    for number, line in source.lines():
        labels = FASTTEXT_LABEL.findall(line) if label else []
        if len(set(labels)) > 1:
            raise source.error(number, f"has {len(set(labels))} labels, and a row can have one")
        if line or not label:
            words = FASTTEXT_LABEL.sub("", line).strip()
            rows.append([words, labels[0] if labels else ""] if label else [words])
            places.append(f"{source.name}, line {number}")
    return Table(source.name, [text, label] if label else [text], rows, places, "\t")
