"""CoNLL-U, the format of Universal Dependencies: ten columns a word, and a blank line
after each sentence."""

import re
from collections.abc import Callable, Iterator, Sequence

from hingejax.formats.sentence import UNLABELLED, Sentence, sentence_from
from hingejax.formats.source import Source, quoted

TAG_COLUMNS = {"xpos": 4, "upos": 3}
_FORM = 1
_RANGE_OR_DECIMAL_ID = re.compile(r"[0-9]+[-.][0-9]+")


def read(source: Source, tag_column: str) -> list[Sentence]:
    column = TAG_COLUMNS[tag_column]
    return [
        sentence_from([(fields[_FORM], fields[column]) for _, fields in words])
        for words in _sentences(source)
    ]


def has_xpos(source: Source) -> bool:
    column = TAG_COLUMNS["xpos"]
    return any(fields[column] != UNLABELLED for words in _sentences(source) for _, fields in words)


def retag(source: Source, tag_column: str, tag: Callable[[list[str]], Sequence[str]]) -> str:
    """The file's text with `tag(words)` in the tag column, and every other character kept."""
    lines = source.raw_lines()
    for words in _sentences(source):
        tags = tag([fields[_FORM] for _, fields in words])
        for (number, _), new_tag in zip(words, tags, strict=True):
            line = lines[number - 1]
            fields = line.split("\t")
            # Counted from the word's ID, since the line may be indented.
            first = next(i for i, field in enumerate(fields) if field.strip(" \ufeff"))
            fields[first + TAG_COLUMNS[tag_column]] = new_tag
            lines[number - 1] = "\t".join(fields)
    return "".join(lines)


def missing_end(text: str) -> str:
    """What a file lacks of the blank line that parts its last sentence from another file's."""
    return "\n" * max(0, 2 - text[len(text.rstrip()) :].count("\n"))


def _sentences(source: Source) -> Iterator[list[tuple[int, list[str]]]]:
    """The line number and the ten fields of each word, a sentence at a time."""
    words: list[tuple[int, list[str]]] = []
    for number, line in source.lines():
        if not line and words:
            yield words
            words = []
        if not line or line.startswith("#"):
            continue
        fields = [field.strip(" ") for field in line.split("\t")]
        if len(fields) != 10:
            raise source.error(number, f"expected 10 tab-separated columns, found {len(fields)}")
        if fields[0] == str(len(words) + 1):
            if not all(fields[column] for column in (_FORM, *TAG_COLUMNS.values())):
                raise source.error(number, "the word or a tag is empty; write _ for no tag")
            words.append((number, fields))
        elif not _RANGE_OR_DECIMAL_ID.fullmatch(fields[0]):
            raise source.error(
                number,
                f"expected word ID {len(words) + 1}, found {quoted(fields[0])}; "
                "IDs count from 1, and a blank line ends each sentence",
            )
    if words:
        yield words
