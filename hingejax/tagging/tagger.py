"""A trained tagger: words in, tags out."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np

from hingejax.model import FilePath, Model
from hingejax.tagging.features import POSITIONS, Lexicon

_CACHED_WORDS = 2**16


class Tagger:
    """Tags sentences with a model that was trained on a corpus.

    A token's scores are a sum over three words, so each word's share is worked out once and
    kept. No feature matrix is built, and one short sentence a call is as fast as any batch.
    """

    def __init__(self, model: Model) -> None:
        if "word_counts" not in model.metadata:
            raise ValueError("this model is not a tagger: it was not trained on a tagged corpus")
        self.model = model
        self._lexicon = Lexicon(model.metadata["word_counts"])
        self._row_of: dict[str, int] = {}
        parts = [name.split(".", 1) for name in model.features]
        rows = [self._row_of.setdefault(name, len(self._row_of)) for _, name in parts]
        self._weights = np.zeros((len(self._row_of), len(POSITIONS), len(model.labels)))
        self._weights[rows, [POSITIONS.index(at) for at, _ in parts]] = model.weights.toarray()
        self._shares = lru_cache(_CACHED_WORDS)(self._shares_of)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Loads a model that `hingejax train` or `hingejax sweep` saved."""
        return cls(Model.load(path))

    def tag(self, words: Sequence[str]) -> list[str]:
        """The tag of each word in one tokenized sentence."""
        if isinstance(words, str):
            raise TypeError("pass a list of words, not a string; for example, text.split()")
        joined = b"".join(map(self._shares, (None, *words, None)))
        shares = np.ndarray((len(words) + 2, *self._weights.shape[1:]), buffer=joined)
        scores = shares[:-2, 0] + shares[1:-1, 1] + shares[2:, 2] + self.model.intercept
        return [self.model.labels[index] for index in scores.argmax(axis=1).tolist()]

    def __reduce__(self) -> tuple[type[Self], tuple[Model]]:
        return type(self), (self.model,)  # The cache cannot be pickled, as worker pools need.

    def _shares_of(self, word: str | None) -> bytes:
        """What a word adds to each score from each position, as bytes, which join fastest."""
        rows = map(self._row_of.get, self._lexicon.properties(word))
        weights = self._weights.take([row for row in rows if row is not None], axis=0)
        return np.add.reduce(weights).tobytes()
