"""A text's word and character n-grams, in any script."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import chain, pairwise

from hingejax.tables.table import folded

_CHARACTER_SIZES = (2, 3, 4)
_WORD_EDGE = "_"  # As punctuation it is a token of its own, so no word holds it.
# Chinese characters and kana are written without spaces, and each carries about a word's meaning.
_IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")
# Phones and word processors type the curly quotes and long dashes for a keyboard's plain ones.
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def word_ngrams(text: str) -> Counter[str]:
    """Words and pairs of words. A punctuation mark, a symbol or an ideograph is a word.

    >>> list(word_ngrams("No card?"))
    ['no', 'card', '?', 'no card', 'card ?']
    """
    words = _IDEOGRAPH.sub(r" \g<0> ", _spaced(text)).split()
    return Counter(chain(words, map(" ".join, pairwise(words))))


def character_ngrams(text: str) -> Counter[str]:
    """Runs of two to four characters within words, whose edges count as characters.

    >>> list(character_ngrams("No"))
    ['_n', 'no', 'o_', '_no', 'no_', '_no_']
    """
    return Counter(chain.from_iterable(map(_ngrams_within, _spaced(text).split())))


def _spaced(text: str) -> str:
    return "".join(map(_spaced_character, folded(text).translate(_PLAIN_MARKS)))


@lru_cache(2**14)
def _spaced_character(character: str) -> str:
    # By category, because `\w` would break words at the vowel signs of Hindi or Thai.
    category = unicodedata.category(character)
    if category == "Cc":
        return " "
    return f" {character} " if category[0] in "PS" else character


def _ngrams_within(word: str) -> list[str]:
    edged = f"{_WORD_EDGE}{word}{_WORD_EDGE}"
    return [edged[i : i + n] for n in _CHARACTER_SIZES for i in range(len(edged) - n + 1)]
