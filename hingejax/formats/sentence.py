"""The sentence, which every corpus reader yields."""

from collections.abc import Sequence
from typing import NamedTuple

UNLABELLED = "_"


class Sentence(NamedTuple):
    """Words and their tags. The tag of an unlabelled word is None."""

    words: Sequence[str]
    tags: Sequence[str | None]


def sentence_from(tokens: Sequence[tuple[str, str]]) -> Sentence:
    """Builds a sentence from (word, tag) pairs as files write them."""
    return Sentence(
        [word for word, _ in tokens], [None if tag == UNLABELLED else tag for _, tag in tokens]
    )
