"""Spans in BIO tags, such as chunks and named entities, found as conlleval finds them."""

import re
from collections.abc import Iterable, Sequence

# E and S, or L and U, are the last word of a span and a span of one word.
_TAG = re.compile(r"[OBI]|[BIESLU]-.+")

Span = tuple[str, int, int]


def are_bio(tags: Iterable[str]) -> bool:
    return all(map(_TAG.fullmatch, tags))


def spans(tags: Sequence[str], starts: Iterable[bool]) -> list[Span]:
    """Each span's type, start and end. `starts` marks the first word of each sentence.

    An I that continues nothing opens a span, as CoNLL-2003's own tags need.
    """
    found: list[Span] = []
    open_type = None
    for index, (tag, is_start) in enumerate(zip(tags, starts, strict=True)):
        place, _, kind = tag.partition("-")
        if place in "IEL" and kind == open_type and not is_start:
            found[-1] = kind, found[-1][1], index + 1
        elif place != "O":
            found.append((kind, index, index + 1))
        open_type = kind if place in "BI" else None
    return found
