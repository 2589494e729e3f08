"""Columns parted by spaces or tabs, as in CoNLL-2000 and CoNLL-2003: `word POS chunk entity`.

A blank line ends a sentence, and so does a `-DOCSTART-` line. There are no comments.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from hingejax.formats.sentence import Sentence, TagSentence, sentence_from
from hingejax.formats.source import Source
from hingejax.formats.tsv import check_row

_DOCUMENT_START = "-DOCSTART-"
_GAP = re.compile(r"[ \t]+")
_NUMBERED = "this looks like CoNLL-U, whose first column numbers the words; pass --format=conllu"

_Lines = list[tuple[int, str]]


def read(source: Source, tag_column: int | None, input_columns: Sequence[int]) -> list[Sentence]:
    """Columns count from 1, and the tags are by default in the last."""
    sentences = []
    for lines, rows in _blocks(source, max([tag_column or 2, *input_columns])):
        if rows:
            column = tag_column or len(rows[0])
            if column in input_columns:
                raise source.error(lines[0][0], f"column {column} holds the tags, so is no input")
            sentences.append(sentence_from(rows, 0, column - 1, input_columns))
    return sentences


def read_untagged(source: Source, input_columns: Sequence[int]) -> Iterator[Sentence]:
    """The sentences to be tagged, which need no column of tags."""
    for _, rows in _blocks(source, max([1, *input_columns])):
        if rows:
            yield sentence_from(rows, 0, 0, input_columns)


def add_tags(
    source: Source, input_columns: Sequence[int], tag: TagSentence, tag_column: int | None = None
) -> Iterator[str]:
    """Each line with its new tag last. The given tag is repeated before it, for conlleval."""
    for lines, rows in _blocks(source, max([1, *input_columns])):
        tags = tag(sentence_from(rows, 0, 0, input_columns)) if rows else ["O"] * len(lines)
        for (_, line), new_tag in zip(lines, tags, strict=True):
            if _GAP.search(new_tag):
                raise ValueError(f"the tag {new_tag!r} has a space, so it cannot be a column")
            gap = "\t" if "\t" in line else " "
            given = _GAP.split(line)[(tag_column or 0) - 1 : -1][:1] if tag_column else []
            yield gap.join([line, *given, new_tag]) + "\n" if line else "\n"


def _blocks(source: Source, least_width: int) -> Iterator[tuple[_Lines, list[list[str]]]]:
    """The lines and fields of each sentence, and between them the lines that have no words."""
    width = None
    for has_words, group in groupby(source.lines(), key=lambda numbered: _is_word(numbered[1])):
        lines = list(group)
        if not has_words:
            yield lines, []
            continue
        rows = [_GAP.split(line) for _, line in lines]
        if width is None:
            width = len(rows[0])
            if _is_numbered(rows):
                raise source.error(lines[0][0], _NUMBERED)
            if width < least_width:
                raise source.error(lines[0][0], f"has no column {least_width}, only {width}")
        for (number, _), row in zip(lines, rows, strict=True):
            if len(row) != width:
                raise source.error(number, f"expected {width} column(s) as above, found {len(row)}")
            check_row(source, number, row[0], row[-1] if width > 1 else "")
        yield lines, rows


def _is_word(line: str) -> bool:
    return bool(line) and not line.startswith(_DOCUMENT_START)


def _is_numbered(rows: list[list[str]]) -> bool:
    """CoNLL-U and CoNLL-X files are called `.conll` too, and their IDs are not words."""
    words = [row for row in rows if row[0].isdecimal()]
    return (
        bool(words)
        and all(row[0] == str(i) for i, row in enumerate(words, 1))
        and all(re.fullmatch(r"#.*|[0-9.-]+", row[0]) for row in rows)
        and (len(words) > 2 or len(words[0]) >= 10)
    )
