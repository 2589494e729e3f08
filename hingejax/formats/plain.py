"""Plain text without tags: one tokenized sentence a line."""

import re

from hingejax.formats.sentence import Sentence
from hingejax.formats.source import Source

_CONLLU_FIRST_WORD = re.compile(r"1(\t[^\t]+){9}")


def read(source: Source) -> list[Sentence]:
    sentences = []
    for number, line in source.lines():
        if _CONLLU_FIRST_WORD.fullmatch(line):
            raise source.error(number, "this looks like CoNLL-U, not text; pass --format=conllu")
        if words := line.split():
            sentences.append(Sentence(words, [None] * len(words)))
    return sentences
