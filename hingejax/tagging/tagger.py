"""A trained tagger: words in, tags out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any, Self

import numpy as np

from hingejax.formats.sentence import Columns
from hingejax.model import FilePath, Model, answers
from hingejax.model.weights import dense_rows, dense_weights
from hingejax.tagging.features import recipe_of
from hingejax.tagging.properties import EXTRA, ExtraFeatures, Lexicon, Token

_CACHED_WORDS = 2**16
_DENSE_ENTRIES = 2**24  # that the cache holds at most, and the weights if they are made dense
_BLOCK_WORDS = 2**10  # Scores are held for this many words at a time, however long the sentence.


class Tagger:
    """Tags sentences with a model that was trained on a corpus.

    A token's scores are a sum over the words of its window, so each word's share is worked out
    once and kept. No feature matrix is built, so a short sentence a call is as fast as any batch.

    Args:
        model: the trained model.
        extra_features: the function that `Featurizer.fit` was given, if any.
    """

    def __init__(self, model: Model, *, extra_features: ExtraFeatures | None = None) -> None:
        if "word_counts" not in model.metadata:
            raise ValueError("this model is not a tagger: it was not trained on a tagged corpus")
        self.model = model
        self._extra_features = extra_features
        self._recipe = recipe_of(model.metadata["word_counts"], extra_features)
        self._lexicon = Lexicon(model.metadata["word_counts"], self._recipe)
        self._row_of: dict[str, int] = {}
        # The user's features have one more place, after the window's.
        places = self._recipe.positions + [EXTRA] * self._recipe.has_extra_features
        parts = [name.split(".", 1) for name in model.features]
        rows = [self._row_of.setdefault(name, len(self._row_of)) for _, name in parts]
        where = rows, [places.index(at) for at, _ in parts]
        self._shape = len(places), len(model.labels)  # of a word's share
        self._features = np.full((len(self._row_of), len(places)), -1)
        self._features[where] = np.arange(len(rows))
        self._weights = None
        if self._features.size * len(model.labels) <= _DENSE_ENTRIES:
            self._weights = np.zeros((len(self._row_of), *self._shape))
            self._weights[where] = dense_weights(model)
        words = min(_CACHED_WORDS, _DENSE_ENTRIES // math.prod(self._shape))
        self._shares = lru_cache(words)(self._shares_of)

    @classmethod
    def load(cls, path: FilePath, *, extra_features: ExtraFeatures | None = None) -> Self:
        """Loads a model that `hingejax train` or `hingejax sweep` saved."""
        return cls(Model.load(path), extra_features=extra_features)

    def tag(self, words: Sequence[str], *, columns: Columns | None = None) -> list[str]:
        """The tag of each word in one tokenized sentence.

        Args:
            words: the sentence.
            columns: if the model has input columns, a value for each word under each one's number.
        """
        tags: list[str] = []
        for scores in self._block_scores(words, columns):
            tags += map(self.model.labels.__getitem__, scores.argmax(axis=1).tolist())
        return tags

    def top(
        self, words: Sequence[str], k: int, *, columns: Columns | None = None
    ) -> list[list[str]]:
        """Each word's `k` best tags, the best first."""
        ranked = answers.ranked(self.scores(words, columns=columns), self.model, k).tolist()
        return [[self.model.labels[index] for index in row] for row in ranked]

    def probabilities(self, words: Sequence[str], *, columns: Columns | None = None) -> np.ndarray:
        """A probability for each word and each of `model.labels`. It needs log loss."""
        return answers.probabilities(self.scores(words, columns=columns), self.model.settings)

    def scores(self, words: Sequence[str], *, columns: Columns | None = None) -> np.ndarray:
        """A score for each word and each of `model.labels`."""
        none = np.zeros((0, len(self.model.labels)))
        return np.concatenate([none, *self._block_scores(words, columns)])

    def _block_scores(self, words: Sequence[str], columns: Columns | None) -> Iterator[np.ndarray]:
        if isinstance(words, str):
            raise TypeError("pass a list of words, not a string; for example, text.split()")
        recipe, reach = self._recipe, 2 * self._recipe.window
        beyond = [None] * recipe.window
        tokens = [*beyond, *recipe.tokens(words, columns or {}), *beyond]
        if function := self._extra_features:
            extras = recipe.extra_names(function, words, range(len(words)))
        for start in range(0, len(words), _BLOCK_WORDS):
            block = tokens[start : start + _BLOCK_WORDS + reach]
            joined, count = b"".join(map(self._shares, block)), len(block) - reach
            shares = np.ndarray((len(block), *self._shape), buffer=joined)
            scores = shares[:count, 0]
            for place in range(1, reach + 1):
                scores = scores + shares[place : place + count, place]
            if function:
                scores = scores + [self._sum(sorted(names))[-1] for names in islice(extras, count)]
            yield scores + self.model.intercept

    def __reduce__(self) -> tuple[Any, tuple[Model]]:
        # The cache cannot be pickled, as worker pools need.
        return partial(type(self), extra_features=self._extra_features), (self.model,)

    def _shares_of(self, token: Token) -> bytes:
        """What a word adds to each score from each position, as bytes, which join fastest."""
        return self._sum(self._lexicon.properties(token)).tobytes()

    def _sum(self, properties: Iterable[str]) -> np.ndarray:
        rows = [row for row in map(self._row_of.get, properties) if row is not None]
        if self._weights is not None:
            return np.add.reduce(self._weights.take(rows, axis=0))
        weights = dense_rows(self.model, self._features[rows].ravel())
        return np.add.reduce(weights.reshape(-1, *self._shape))
