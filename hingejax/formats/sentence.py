"""The sentence, which every corpus reader yields."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Self

UNLABELLED = "_"

Columns = Mapping[int, Sequence[str]]


class _Pair(NamedTuple):
    words: Sequence[str]
    tags: Sequence[str | None]


class Sentence(_Pair):
    """Words and their tags, which unpack as a pair. The tag of an unlabelled word is None.

    Attributes:
        columns: further input, such as lemmas: for a column's number, a value for each word.
    """

    columns: Columns = MappingProxyType({})

    def __new__(
        cls, words: Sequence[str], tags: Sequence[str | None], columns: Columns | None = None
    ) -> Self:
        sentence = super().__new__(cls, words, tags)
        if columns:
            sentence.columns = columns
        return sentence


TagSentence = Callable[[Sentence], Sequence[str]]


def missing_end(text: str) -> str:
    """What a file lacks of the blank line that parts its last sentence from another file's."""
    return "\n" * max(0, 2 - text[len(text.rstrip()) :].count("\n"))


def sentence_from(
    rows: Sequence[Sequence[str]], word: int = 0, tag: int = 1, input_columns: Sequence[int] = ()
) -> Sentence:
    """Builds a sentence from each word's fields. `word` and `tag` index them, but the numbers
    of `input_columns` count from 1."""
    return Sentence(
        [row[word] for row in rows],
        [None if row[tag] == UNLABELLED else row[tag] for row in rows],
        {number: [row[number - 1] for row in rows] for number in input_columns},
    )
