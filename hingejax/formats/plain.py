"""Plain text without tags: one tokenized sentence a line."""

import re
from collections.abc import Iterator

from hingejax.formats.sentence import Sentence
from hingejax.formats.source import Source

_CONLLU_FIRST_WORD = re.compile(r"1(\t[^\t]+){9}")
# A no-break space inside a word belongs to it, as in the French 10 000.
_WORD = re.compile(r"\S+(?:[\u00a0\u2007\u202f]+\S+)*")


def read(source: Source) -> Iterator[Sentence]:
    """A sentence for each line, and so an empty one for a blank line."""
    for number, line in source.sentence_lines():
        if _CONLLU_FIRST_WORD.fullmatch(line):
            raise source.error(number, "this looks like CoNLL-U, not text; pass --format=conllu")
        words = _WORD.findall(line)
        yield Sentence(words, [None] * len(words))
