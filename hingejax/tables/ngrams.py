"""From a column of texts to the TF-IDF of their word and character n-grams, in any script."""

import math
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise, repeat
from typing import Any, Self

import numpy as np

from hingejax.tables.encoders import Encoder, Entries
from hingejax.tables.table import folded

MAX_NGRAMS = 2**17
PLAIN_WORD = "[0-9A-Za-z]+|[^\\x00-\\x7f]+"  # Python and ONNX's runtimes read this alike.
_CHARACTER_SIZES = (2, 3, 4)
_CACHED_WORDS = 2**16
_WORD_EDGE = "_"  # As punctuation it is a token of its own, so no word holds it.
# Chinese characters and kana are written without spaces, and each carries about a word's meaning.
IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")
# Phones and word processors type the curly quotes and long dashes for a keyboard's plain ones.
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def word_ngrams(text: str) -> list[str]:
    """Words and pairs of words. A punctuation mark, a symbol or an ideograph is a word.

    >>> word_ngrams("No card?")
    ['no', 'card', '?', 'no card', 'card ?']
    """
    return _with_pairs(list(chain.from_iterable(map(_words_in, text.split()))))


def character_ngrams(text: str) -> list[str]:
    """Runs of two to four characters within words, whose edges count as characters.

    >>> character_ngrams("No")
    ['_n', 'no', 'o_', '_no', 'no_', '_no_']
    """
    return list(chain.from_iterable(map(_runs_in, text.split())))


def _with_pairs(words: list[str]) -> list[str]:
    return [*words, *map(" ".join, pairwise(words))]


@lru_cache(_CACHED_WORDS)
def _words_in(piece: str) -> list[str]:
    return IDEOGRAPH.sub(r" \g<0> ", _spaced(piece)).split()


@lru_cache(_CACHED_WORDS // 8)
def _runs_in(piece: str) -> list[str]:
    edged = [f"{_WORD_EDGE}{word}{_WORD_EDGE}" for word in _spaced(piece).split()]
    return [w[i : i + n] for w in edged for n in _CHARACTER_SIZES for i in range(len(w) - n + 1)]


def _spaced(text: str) -> str:
    return "".join(map(_spaced_character, folded(text).translate(_PLAIN_MARKS)))


@lru_cache(2**14)
def _spaced_character(character: str) -> str:
    # By category, because `\w` would break words at the vowel signs of Hindi or Thai.
    category = unicodedata.category(character)
    if category == "Cc":
        return " "
    return f" {character} " if category[0] in "PS" else character


@dataclass(frozen=True)
class NGrams(Encoder):
    """TF-IDF: `sqrt(count / total) * (1 + log((1 + texts) / (1 + frequency))) / scale`.

    `total` counts all of the text's n-grams, known or not, so the term frequencies have unit norm.
    Normalizing after the IDF, as is usual, would need the IDF of every n-gram seen in training.

    Attributes:
        frequencies: for each key, how many of the training texts hold it.
        texts: how many training texts there were.
        scale: makes the mean squared norm a half, for words and characters to add up to 1.
    """

    frequencies: Sequence[int] = ()
    texts: int = 0
    scale: float = 1.0

    @staticmethod
    def ngrams(text: str) -> list[str]:
        raise NotImplementedError

    def fitted(self, values: Sequence[str]) -> Self:
        seen = Counter(chain.from_iterable(set(self.ngrams(text)) for text in values))
        keys = sorted(sorted(seen, key=lambda key: (-seen[key], key))[:MAX_NGRAMS])
        counted = replace(
            self, keys=keys, frequencies=[seen[key] for key in keys], texts=len(values), scale=1.0
        )
        mean_square = math.fsum(counted.encode(values).values ** 2) / len(values)
        return replace(counted, scale=math.sqrt(2 * mean_square) or 1.0)

    def encode(self, values: Sequence[str]) -> Entries:
        found, width = list(map(self._numbered, values)), len(self.keys) + 1
        totals = np.array([len(numbers) // 8 for numbers in found], int)
        places = np.arange(0, len(found) * width, width).repeat(totals)
        places += np.frombuffer(b"".join(found), np.int64)
        places.sort()
        is_first = np.ones(len(places) + 1, bool)
        np.not_equal(places[1:], places[:-1], out=is_first[1:-1])
        [bounds] = is_first.nonzero()
        rows, columns = np.divmod(places[bounds[:-1]], width)
        [known] = (columns < len(self.keys)).nonzero()
        rows, columns, counts = rows[known], columns[known], (bounds[1:] - bounds[:-1])[known]
        return Entries(
            rows, columns, np.sqrt(counts / totals[rows]) * self.idf[columns] / self.scale
        )

    def only(self, kept: Sequence[int]) -> Self:
        return replace(super().only(kept), frequencies=[self.frequencies[i] for i in kept])

    @cached_property
    def idf(self) -> np.ndarray:
        return 1 + np.log((1 + self.texts) / (1 + np.array(self.frequencies)))

    def _numbered(self, text: str) -> bytes:
        """The column of each n-gram, or one past the last. Bytes join faster than arrays."""
        return self._columns(self.ngrams(text))

    def _columns(self, ngrams: Iterable[str]) -> bytes:
        return array("q", map(self._column_of.get, ngrams, repeat(len(self.keys)))).tobytes()

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return {key: column for column, key in enumerate(self.keys)}


class Words(NGrams):
    infix = ".word="
    ngrams = staticmethod(word_ngrams)


class PlainWords(Words):
    """Words that ONNX can find too: without punctuation, and with only ASCII in lower case."""

    @staticmethod
    def ngrams(text: str) -> list[str]:
        words = re.findall(PLAIN_WORD, text)
        return _with_pairs([word.lower() if word.isascii() else word for word in words])


class Characters(NGrams):
    infix = ".chars="
    ngrams = staticmethod(character_ngrams)

    def _numbered(self, text: str) -> bytes:
        return b"".join(map(self._of_piece, text.split()))

    @cached_property
    def _of_piece(self) -> Callable[[str], bytes]:
        return lru_cache(_CACHED_WORDS)(lambda piece: self._columns(_runs_in(piece)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_of_piece"}


NGRAMS = {"all": (Words, Characters), "words": (Words,), "plain": (PlainWords,)}
