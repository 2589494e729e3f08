"""From one column to features.

No feature's value depends on which other features exist. So a model can forget those that have no
weight, and still give every row the very scores that it had when it was fitted.
"""

import math
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from hingejax.tables.ngrams import character_ngrams, word_ngrams
from hingejax.tables.table import folded, tidied

MAX_NGRAMS = 2**17
MISSING = "(missing)"


class Entries(NamedTuple):
    """A sparse matrix, with each row's entries in order. Importing SciPy would slow `predict`."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Encoder:
    """Its features are named `column + infix + key`, for each of `keys`."""

    infix: ClassVar[str]
    column: str
    keys: list[str]

    @property
    def names(self) -> list[str]:
        return [self.column + self.infix + key for key in self.keys]

    def only(self, kept: Sequence[int]) -> Self:
        return replace(self, keys=[self.keys[index] for index in kept])


@dataclass(frozen=True)
class Numbers(Encoder):
    """The standardized value, which is 0 if missing; and whether it is missing."""

    infix = ""
    VALUE = ""
    IS_MISSING = f"={MISSING}"
    mean: float
    deviation: float

    @classmethod
    def fit(cls, column: str, values: np.ndarray) -> Self:
        present = values[~np.isnan(values)]
        # A constant's deviation is rounding error, which must not be blown up into a feature.
        deviation = float(present.std()) if present.min() < present.max() else 0.0
        keys = [cls.VALUE] * (deviation > 0) + [cls.IS_MISSING] * (len(present) < len(values))
        return cls(column, keys, float(present.mean()), deviation or 1.0)

    def encode(self, values: np.ndarray) -> Entries:
        missing = np.isnan(values)
        standardized = np.where(missing, 0, (values - self.mean) / self.deviation)
        features = {self.VALUE: standardized, self.IS_MISSING: missing}
        X = np.column_stack([features[key] for key in self.keys]).astype(float)
        rows, columns = X.nonzero()
        return Entries(rows, columns, X[rows, columns])


@dataclass(frozen=True)
class Categories(Encoder):
    """An indicator for each value, in any letter case. A value unseen in training sets none."""

    infix = "="

    @classmethod
    def fit(cls, column: str, cells: Sequence[str]) -> Self:
        spellings: dict[str, str] = {}
        for value, _ in Counter(map(_category, cells)).most_common():
            spellings.setdefault(folded(value), value)
        return cls(column, [spellings[key] for key in sorted(spellings)] * (len(spellings) > 1))

    def encode(self, cells: Sequence[str]) -> Entries:
        return _entries(({folded(_category(cell)): 1} for cell in cells), self._column_of)

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return {folded(key): column for column, key in enumerate(self.keys)}


@dataclass(frozen=True)
class NGrams(Encoder, ABC):
    """TF-IDF: `sqrt(count / total) * (1 + log((1 + texts) / (1 + frequency))) / scale`.

    `total` counts all of the text's n-grams, known or not, so the term frequencies have unit norm.
    Normalizing after the IDF, as is usual, would need the IDF of every n-gram seen in training.

    Attributes:
        frequencies: for each key, how many of the training texts hold it.
        texts: how many training texts there were.
        scale: makes the mean squared norm a half, for words and characters to add up to 1.
    """

    frequencies: list[int]
    texts: int
    scale: float

    @staticmethod
    @abstractmethod
    def ngrams(text: str) -> Counter[str]: ...

    @classmethod
    def fit(cls, column: str, cells: Sequence[str]) -> Self:
        seen: Counter[str] = Counter()
        for cell in cells:
            seen.update(cls.ngrams(cell).keys())
        keys = sorted(sorted(seen, key=lambda key: (-seen[key], key))[:MAX_NGRAMS])
        unscaled = cls(column, keys, [seen[key] for key in keys], len(cells), 1.0)
        mean_square = math.fsum(unscaled.encode(cells).values ** 2) / len(cells)
        return replace(unscaled, scale=math.sqrt(2 * mean_square))

    def encode(self, cells: Sequence[str]) -> Entries:
        totals = array("q")

        def counted(cell: str) -> Counter[str]:
            counts = self.ngrams(cell)
            totals.append(counts.total())
            return counts

        rows, columns, counts = _entries(map(counted, cells), self._column_of)
        idf = 1 + np.log((1 + self.texts) / (1 + np.array(self.frequencies)))
        values = np.sqrt(counts / np.asarray(totals)[rows]) * idf[columns] / self.scale
        return Entries(rows, columns, values)

    def only(self, kept: Sequence[int]) -> Self:
        return replace(super().only(kept), frequencies=[self.frequencies[i] for i in kept])

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return {key: column for column, key in enumerate(self.keys)}


class Words(NGrams):
    infix = ".word="
    ngrams = staticmethod(word_ngrams)


class Characters(NGrams):
    infix = ".chars="
    ngrams = staticmethod(character_ngrams)


def _category(cell: str) -> str:
    return tidied(cell) or MISSING


def _entries(rows: Iterable[Mapping[str, int]], column_of: Mapping[str, int]) -> Entries:
    """What a row holds under a key that has no column is dropped."""
    lengths, columns, values = array("q"), array("q"), array("d")
    for row in rows:
        known = sorted(row.keys() & column_of.keys(), key=column_of.__getitem__)
        lengths.append(len(known))
        columns.extend(map(column_of.__getitem__, known))
        values.extend(map(row.__getitem__, known))
    numbers = np.repeat(np.arange(len(lengths)), lengths)
    return Entries(numbers, np.asarray(columns), np.asarray(values))
