"""From a column of texts to the TF-IDF of their word and character n-grams, in any script."""

import math
import re
import struct
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from hingejax.tables.encoders import Encoder, Entries
from hingejax.tables.table import folded

MAX_NGRAMS = 2**17
PLAIN_WORD = "[0-9A-Za-z]+|[^\\x00-\\x7f]+"  # Python and ONNX's runtimes read this alike.
_CHARACTER_SIZES = (2, 3, 4)
_CACHED_CHARACTERS = 2**19  # some 65,000 words
_WORD_EDGE = "_"  # As punctuation it is a token of its own, so no word holds it.
# Chinese characters and kana are written without spaces, and each carries about a word's meaning.
IDEOGRAPH = re.compile("([\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff])")
# Phones and word processors type the curly quotes and long dashes for a keyboard's plain ones.
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")

# An n-gram's code has, from the top, its row, a bit that is set for characters, and its column.
# Codes are gathered as bytes, which join faster than arrays. NumPy converts a Python int slowly.
_ROW_SHIFT, _KIND_SHIFT, _COLUMN_MASK = np.array(32), np.array(31), np.array(2**31 - 1)
_CODE = struct.Struct("q")
_BEFORE_ALL, _AFTER_ALL = _CODE.pack(-1), _CODE.pack(2**63 - 1)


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


class _Cache(dict[str, Any]):
    """Bounded in characters, not in entries: without spaces, a piece may be a whole page."""

    def __init__(self, read: Callable[[str], Any], limit: int = _CACHED_CHARACTERS) -> None:
        self._read, self._limit, self._held = read, limit, 0

    def __missing__(self, piece: str) -> Any:
        if self._held > self._limit:
            self.clear()
            self._held = 0
        self._held += len(piece)
        self[piece] = found = self._read(piece)
        return found


def _words(piece: str) -> list[str]:
    return " ".join(IDEOGRAPH.split(_spaced(piece))).split()


def _runs(piece: str) -> list[str]:
    edged = [f"{_WORD_EDGE}{word}{_WORD_EDGE}" for word in _spaced(piece).split()]
    return [w[i : i + n] for w in edged for n in _CHARACTER_SIZES for i in range(len(w) - n + 1)]


_words_in = _Cache(_words).__getitem__
_runs_in = _Cache(_runs, _CACHED_CHARACTERS // 8).__getitem__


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
    def pieces(text: str) -> list[str]:
        """The parts of a text that only pairs of words reach across."""
        return text.split()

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
        rows, columns, frequencies = self._vocabulary.encode(values)
        return Entries(rows, columns, frequencies * self.idf[columns] / self.scale)

    def only(self, kept: Sequence[int]) -> Self:
        return replace(super().only(kept), frequencies=[self.frequencies[i] for i in kept])

    @cached_property
    def idf(self) -> np.ndarray:
        return 1 + np.log((1 + self.texts) / (1 + np.array(self.frequencies)))

    @cached_property
    def _vocabulary(self) -> "Vocabulary":
        return Vocabulary([self])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_vocabulary"}


class Words(NGrams):
    infix = ".word="
    ngrams = staticmethod(word_ngrams)
    within = staticmethod(_words)


class PlainWords(Words):
    """Words that ONNX can find too: without punctuation, and with only ASCII in lower case."""

    @staticmethod
    def pieces(text: str) -> list[str]:
        return re.findall(PLAIN_WORD, text)

    @staticmethod
    def within(piece: str) -> list[str]:
        return [piece.lower() if piece.isascii() else piece]

    @classmethod
    def ngrams(cls, text: str) -> list[str]:
        return _with_pairs(list(chain.from_iterable(map(cls.within, cls.pieces(text)))))


class Characters(NGrams):
    infix = ".chars="
    ngrams = staticmethod(character_ngrams)


NGRAMS = {"all": (Words, Characters), "words": (Words,), "plain": (PlainWords,)}


class Vocabulary:
    """Gives `sqrt(count / total)` for the keys of all a text's encoders, numbered in turn.

    A short text's time goes on calls to NumPy, so words and characters are counted together.
    """

    def __init__(self, encoders: Sequence[NGrams]) -> None:
        self.column = encoders[0].column
        self._encoders, self._pieces = encoders, encoders[0].pieces
        self._words: dict[str | tuple[str, ...], bytes] = {}
        self._runs: dict[str, bytes] = {}
        self._words_in: Callable[[str], list[str]] | None = None
        first = 0
        for encoder in encoders:
            if isinstance(encoder, Words):
                # A pair is found as a tuple, which saves joining its words.
                keys = (tuple(key.split(" ")) if " " in key else key for key in encoder.keys)
                self._words, self._words_in = _coded(keys, first), encoder.within
            else:
                self._runs = _coded(encoder.keys, first + (1 << int(_KIND_SHIFT)))
            first += len(encoder.keys)
        self._of_piece = _Cache(self._read_piece).__getitem__

    @property
    def names(self) -> list[str]:
        return [name for encoder in self._encoders for name in encoder.names]

    def encode(self, values: Sequence[str]) -> Entries:
        found, sizes, totals = bytearray(_BEFORE_ALL), [], list[int]()
        for text in values:
            start, words, runs = len(found), [], 0
            for own_codes, own_words, own_runs in map(self._of_piece, self._pieces(text)):
                found += own_codes
                words += own_words
                runs += own_runs
            found += b"".join(filter(None, map(self._words.get, pairwise(words))))
            sizes.append((len(found) - start) // _CODE.size)
            totals += 2 * len(words) - 1, runs  # words with their pairs, and characters
        found += _AFTER_ALL
        codes = np.frombuffer(found, np.int64)
        # Skipping this, and the search in `_add_products`, makes one row 1.3 times as fast.
        if len(values) > 1:
            codes[1:-1] += (np.arange(len(values)) << _ROW_SHIFT).repeat(sizes)
        codes.sort()
        [edges] = (codes[1:] != codes[:-1]).nonzero()
        lasts = edges[1:]
        codes, counts = codes[lasts], lasts - edges[:-1]
        shares = counts / np.array(totals)[codes >> _KIND_SHIFT]
        return Entries(codes >> _ROW_SHIFT, codes & _COLUMN_MASK, np.sqrt(shares))

    def _read_piece(self, piece: str) -> tuple[bytes, list[str], int]:
        """The codes of its known words and runs, its words, and how many runs it has."""
        words = self._words_in(piece) if self._words_in else []
        runs = _runs(piece) if self._runs else []
        codes = chain(map(self._words.get, words), map(self._runs.get, runs))
        return b"".join(filter(None, codes)), words, len(runs)


def _coded(keys: Iterable[Any], first: int) -> dict[Any, bytes]:
    return {key: _CODE.pack(code) for code, key in enumerate(keys, first)}
