"""Two columns, `word<TAB>tag`, with a blank line after each sentence. There are no comments."""

import re
from collections.abc import Iterator
from itertools import groupby

from hingejax.formats.sentence import Sentence, TagSentence, sentence_from
from hingejax.formats.source import Source

_WORD_HEADING = re.compile(r"(word|token|form)s?", re.IGNORECASE)
_TAG_HEADING = re.compile(r"(tag|label|[ux]?pos|chunk|ner|entity)s?", re.IGNORECASE)


def read(source: Source) -> list[Sentence]:
    return [sentence for _, sentence in _blocks(source) if sentence.words]


def retag(source: Source, tag: TagSentence) -> Iterator[str]:
    """Each line with its new tag."""
    for line_count, sentence in _blocks(source):
        if sentence.words:
            yield from map("{}\t{}\n".format, sentence.words, tag(sentence))
        else:
            yield "\n" * line_count


def check_row(source: Source, number: int, word: str, tag: str) -> None:
    """Refuses what a spreadsheet adds, which would pass for words and tags."""
    if number == 1 and _WORD_HEADING.fullmatch(word) and _TAG_HEADING.fullmatch(tag):
        raise source.error(
            number, "this looks like a row of column names; delete it, or for a table pass --label"
        )
    # It writes the word " as four quotes, and may put every tag in quotes.
    if word == '""""' or (len(tag) > 2 and tag[0] == tag[-1] == '"'):
        raise source.error(number, "a spreadsheet has quoted this row; save it without quoting")


def _blocks(source: Source) -> Iterator[tuple[int, Sentence]]:
    """Each sentence, and an empty one for each run of blank lines, after its count of lines."""
    for _, group in groupby(source.lines(), key=lambda numbered: bool(numbered[1])):
        lines = list(group)
        yield len(lines), sentence_from([_token(source, n, line) for n, line in lines if line])


def _token(source: Source, number: int, line: str) -> list[str]:
    fields = [field.strip(" ") for field in line.split("\t")]
    if len(fields) != 2:
        advice = "; for columns parted by spaces, or more than two, pass --format=columns"
        advice += "; for a table, pass --label"
        raise source.error(number, f"expected word<TAB>tag, found {len(fields)} column(s){advice}")
    check_row(source, number, *fields)
    return fields
