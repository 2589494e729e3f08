"""CoNLL-U, the format of Universal Dependencies: ten columns a word, and a blank line
after each sentence."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hingejax.formats.sentence import UNLABELLED, Sentence, TagSentence, sentence_from
from hingejax.formats.source import FormatError, Source, quoted

TAG_COLUMNS = {"xpos": 4, "upos": 3}
_FORM = 1
_WIDTH = 10
_RANGE_OR_DECIMAL_ID = re.compile(r"[0-9]+[-.][0-9]+")


def read(source: Source, tag_column: str, input_columns: Sequence[int] = ()) -> list[Sentence]:
    return [sentence for _, sentence in _numbered(source, tag_column, input_columns)]


def filled_column(sources: Iterable[Source]) -> str:
    """XPOS, the finer tag set, unless it labels under half as many words as UPOS."""
    labelled = dict.fromkeys(TAG_COLUMNS, 0)
    for words in (words for source in sources for words in _sentences(source)):
        for name, column in TAG_COLUMNS.items():
            labelled[name] += sum(fields[column] != UNLABELLED for _, fields in words)
    return "xpos" if 2 * labelled["xpos"] >= labelled["upos"] else "upos"


def retag(
    source: Source, tag_column: str, tag: TagSentence, input_columns: Sequence[int] = ()
) -> str:
    """The file's text with `tag(sentence)` in the tag column, and every other character kept."""
    lines = list(source.raw_lines())
    for numbers, sentence in _numbered(source, tag_column, input_columns):
        for number, new_tag in zip(numbers, tag(sentence), strict=True):
            line = lines[number - source.first_line]
            fields = line.split("\t")
            # Counted from the word's ID, since the line may be indented.
            first = next(i for i, field in enumerate(fields) if field.strip(" \ufeff"))
            fields[first + TAG_COLUMNS[tag_column]] = new_tag
            lines[number - source.first_line] = "\t".join(fields)
    return "".join(lines)


def _numbered(
    source: Source, tag_column: str, input_columns: Sequence[int]
) -> Iterator[tuple[list[int], Sentence]]:
    """Each sentence, after the line numbers of its words."""
    column = TAG_COLUMNS[tag_column]
    for number in input_columns:
        if number == column + 1:
            raise FormatError(f"{source.name}: column {number} holds the tags, so is no input")
        if number > _WIDTH:
            raise FormatError(f"{source.name}: has no column {number}, only {_WIDTH}")
    for words in _sentences(source):
        rows = [fields for _, fields in words]
        yield [number for number, _ in words], sentence_from(rows, _FORM, column, input_columns)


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
        if len(fields) != _WIDTH:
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
