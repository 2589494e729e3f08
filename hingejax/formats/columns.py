"""Two columns, `word<TAB>tag`, with a blank line after each sentence. There are no comments."""

import re
from itertools import groupby

from hingejax.formats.sentence import Sentence, sentence_from
from hingejax.formats.source import Source

_HEADING = re.compile(r"(word|token|form)s? *\t *(tag|label|[ux]?pos)s?", re.IGNORECASE)
# A spreadsheet writes the word " as four quotes, and may put every tag in quotes.
_QUOTED = re.compile(r'""""\t.*|.*\t".+"')


def read(source: Source) -> list[Sentence]:
    return [
        sentence_from([_token(source, number, line) for number, line in lines])
        for has_text, lines in groupby(source.lines(), key=lambda numbered: bool(numbered[1]))
        if has_text
    ]


def write(sentence: Sentence) -> str:
    return "".join(f"{word}\t{tag}\n" for word, tag in zip(*sentence, strict=True)) + "\n"


def _token(source: Source, number: int, line: str) -> tuple[str, str]:
    fields = line.split("\t")
    if len(fields) != 2:
        raise source.error(number, f"expected word<TAB>tag, found {len(fields)} column(s)")
    if number == 1 and _HEADING.fullmatch(line):
        raise source.error(number, "this looks like a row of column names; delete it")
    if _QUOTED.fullmatch(line):
        raise source.error(number, "a spreadsheet has quoted this row; save it without quoting")
    return fields[0].strip(" "), fields[1].strip(" ")
