"""The tagging features of Moore and DeNero (2011), section 3.

A feature is a property of the word at one of three positions, and is named accordingly:
`previous.suffix3=ing`, `current.has_digit`, `next.boundary`. Properties are worked out once for
each word type, so a token costs only the copying of three rows.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse

from hingejax.formats import Sentence

POSITIONS = ("previous", "current", "next")
_AFFIXES = [(length, f"prefix{length}=", f"suffix{length}=") for length in (1, 2, 3, 4)]


class Lexicon:
    """The training set's word counts, and the properties that a word has in their light."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._counts = counts
        self._lower_counts: Counter[str] = Counter()
        for word, count in counts.items():
            self._lower_counts[word.lower()] += count

    def properties(self, word: str | None) -> list[str]:
        """The properties of a word. None stands for what lies beyond the sentence."""
        if word is None:
            return ["boundary"]
        lower = word.lower()
        found = [f"lower={lower}", f"lower_frequency={_frequency_class(self._lower_counts, lower)}"]
        for length, prefix, suffix in _AFFIXES[: len(lower)]:
            found += prefix + lower[:length], suffix + lower[-length:]
        if word != lower:
            found += f"word={word}", f"word_frequency={_frequency_class(self._counts, word)}"
        if not word.isalpha() and any(map(str.isdigit, word)):
            found.append("has_digit")
        if "-" in word:
            found.append("has_hyphen")
        if not word.islower() and any(map(str.isupper, word)):
            found.append("has_upper")
        return found


def _frequency_class(counts: Mapping[str, int], word: str) -> int:
    """ceil(log2(count)), in whole numbers. An unseen word counts as seen once."""
    return (counts.get(word, 1) - 1).bit_length()


@dataclass(frozen=True, repr=False)
class Featurizer:
    """Turns tagged sentences into a feature matrix and class indices.

    >>> sentences = [Sentence(["Cats", "nap"], ["NNS", "VBP"])]
    >>> featurizer = Featurizer.fit(sentences)
    >>> X, y = featurizer.examples(sentences)
    >>> X.shape, y.tolist(), featurizer.labels
    ((2, 43), [0, 1], ['NNS', 'VBP'])
    >>> featurizer.names[-1], featurizer.templates[-1]
    ('next.suffix3=nap', 'next.suffix3')

    Attributes:
        names: the name of each column.
        labels: the tag of each class.
        word_counts: how often each word occurs in the training set.
    """

    names: list[str]
    labels: list[str]
    word_counts: Mapping[str, int]

    @classmethod
    def fit(cls, sentences: Sequence[Sentence]) -> Self:
        """Takes the features and the tags that occur in a training set."""
        counts = Counter(word for sentence in sentences for word in sentence.words)
        lexicon = Lexicon(counts)
        types, windows = _windows(sentences)
        properties = [lexicon.properties(word) for word in types]
        names = []
        for position, seen in zip(POSITIONS, windows.T, strict=True):
            found = {name for index in np.unique(seen) for name in properties[index]}
            names += [f"{position}.{name}" for name in sorted(found)]
        labels = {tag for sentence in sentences for tag in sentence.tags if tag is not None}
        return cls(names, sorted(labels), dict(counts))

    @property
    def templates(self) -> list[str]:
        """Each feature's position and kind: its name without the value."""
        return [name.partition("=")[0] for name in self.names]

    def examples(self, sentences: Sequence[Sentence]) -> tuple[scipy.sparse.csr_matrix, np.ndarray]:
        """One row and one class index for each labelled token.

        Features unseen in training are dropped. A tag unseen in training gets the index -1,
        which no prediction equals.
        """
        types, windows = _windows(sentences)
        # A token's row is its three types' rows end to end, so keep every third row boundary.
        parts = self._type_features(types)[(windows * 3 + np.arange(3)).ravel()]
        X = scipy.sparse.csr_matrix(
            (parts.data, parts.indices, parts.indptr[::3].copy()),
            shape=(len(windows), len(self.names)),
        )
        X.sort_indices()
        classes = {label: index for index, label in enumerate(self.labels)}
        tags = (tag for sentence in sentences for tag in sentence.tags if tag is not None)
        return X, np.array([classes.get(tag, -1) for tag in tags], dtype=int)

    def _type_features(self, types: list[str | None]) -> scipy.sparse.csr_matrix:
        """Row 3t + p holds the features that word type t gives from position p."""
        lexicon = Lexicon(self.word_counts)
        column_of = {name: column for column, name in enumerate(self.names)}
        columns, row_ends = [], [0]
        for properties in map(lexicon.properties, types):
            for position in POSITIONS:
                names = (f"{position}.{name}" for name in properties)
                columns += sorted(column_of[name] for name in names if name in column_of)
                row_ends.append(len(columns))
        return scipy.sparse.csr_matrix(
            (np.ones(len(columns)), columns, row_ends), shape=(3 * len(types), len(self.names))
        )


def _windows(sentences: Sequence[Sentence]) -> tuple[list[str | None], np.ndarray]:
    """The word types, and for each labelled token the types of it and its two neighbours."""
    type_of: dict[str | None, int] = {None: 0}
    stream, labelled = [0], [False]
    for words, tags in sentences:
        if len(words) != len(tags):
            raise ValueError(f"a sentence has {len(words)} words but {len(tags)} tags")
        stream += [type_of.setdefault(word, len(type_of)) for word in (*words, None)]
        labelled += [tag is not None for tag in (*tags, None)]
    return list(type_of), np.array(stream)[np.flatnonzero(labelled)[:, None] + np.arange(-1, 2)]
