"""The tagging features of Moore and DeNero (2011), section 3, and variations on them.

A feature is a property of the word at one position of a window, and is named accordingly:
`previous.suffix3=ing`, `current.has_digit`, `next.boundary`. Properties are worked out once for
each word type, so a token costs only the copying of one row for each position.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hingejax.formats import Sentence
from hingejax.model import WordCounts
from hingejax.tagging.properties import EXTRA, ExtraFeatures, Lexicon, Recipe, Token, TrainingCounts

if TYPE_CHECKING:  # Tagging needs no matrix, and SciPy is slow to import.
    from scipy.sparse import csr_matrix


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
        word_counts: how often each word occurs in the training set. They carry the choices made
            in `fit` too, so a tagger's model needs only `metadata={"word_counts": word_counts}`.
        extra_features: the function given to `fit`, if any.
    """

    names: list[str]
    labels: list[str]
    word_counts: Mapping[str, int]
    extra_features: ExtraFeatures | None = None

    @classmethod
    def fit(
        cls,
        sentences: Sequence[Sentence],
        *,
        window: int = 1,
        affixes: int = 4,
        shapes: bool = False,
        input_columns: Sequence[int] = (),
        extra_features: ExtraFeatures | None = None,
        normalize: bool = True,
    ) -> Self:
        """Takes the features and the tags that occur in a training set.

        Args:
            sentences: the training set.
            window: how many neighbours on each side give features.
            affixes: the length of the longest prefixes and suffixes.
            shapes: whether to add each word's shape, which for `B-52s` is `X-dx`.
            input_columns: the numbers of each sentence's `columns` whose values are features.
            extra_features: a function of a sentence's words and a position among them, which
                returns the names of further features of the word there.
            normalize: whether to read words in Unicode's NFC, and to lower `İ` to `i`.
        """
        recipe = Recipe(
            window, affixes, shapes, tuple(input_columns), extra_features is not None, normalize
        )
        counts = Counter(recipe.normal(word) for sentence in sentences for word in sentence.words)
        lexicon = Lexicon(counts, recipe)
        types, windows = _windows(sentences, recipe)
        properties = [lexicon.properties(token) for token in types]
        names = []
        for position, seen in zip(recipe.positions, windows.T, strict=True):
            found = {name for index in np.unique(seen) for name in properties[index]}
            names += [f"{position}.{name}" for name in sorted(found)]
        if extra_features:
            extras = _extra_names(sentences, recipe, extra_features)
            names += sorted({name for found in extras for name in found})
        labels = {tag for sentence in sentences for tag in sentence.tags if tag is not None}
        return cls(names, sorted(labels), TrainingCounts(counts, recipe.record), extra_features)

    @property
    def templates(self) -> list[str]:
        """Each feature's position and kind: its name without the value."""
        return [name.partition("=")[0] for name in self.names]

    def examples(self, sentences: Sequence[Sentence]) -> tuple["csr_matrix", np.ndarray]:
        """One row and one class index for each labelled token.

        Features unseen in training are dropped. A tag unseen in training gets the index -1,
        which no prediction equals.
        """
        recipe = recipe_of(self.word_counts, self.extra_features)
        positions, width = recipe.positions, len(recipe.positions)
        types, windows = _windows(sentences, recipe)
        # Row `width * t + p` holds the features that word type t gives from position p.
        by_type = self._matrix(
            (f"{position}.{name}" for name in properties)
            for properties in map(Lexicon(self.word_counts, recipe).properties, types)
            for position in positions
        )
        # A token's row is its window's rows end to end, so keep one row boundary in `width`.
        parts = by_type[(windows * width + np.arange(width)).ravel()]
        X = _csr_matrix(
            (parts.data, parts.indices, parts.indptr[::width].copy()),
            shape=(len(windows), len(self.names)),
        )
        if self.extra_features:
            X += self._matrix(_extra_names(sentences, recipe, self.extra_features))
        X.sort_indices()
        classes = {label: index for index, label in enumerate(self.labels)}
        tags = (tag for sentence in sentences for tag in sentence.tags if tag is not None)
        return X, np.array([classes.get(tag, -1) for tag in tags], dtype=int)

    def _matrix(self, rows: Iterable[Iterable[str]]) -> "csr_matrix":
        """Ones for the known features that each row names."""
        column_of = {name: column for column, name in enumerate(self.names)}
        columns, row_ends = [], [0]
        for names in rows:
            columns += sorted(column_of[name] for name in names if name in column_of)
            row_ends.append(len(columns))
        return _csr_matrix(
            (np.ones(len(columns)), columns, row_ends), shape=(len(row_ends) - 1, len(self.names))
        )


def recipe_of(word_counts: Mapping[str, int], extra_features: ExtraFeatures | None) -> Recipe:
    """The recipe that the counts carry, given the function that it may need."""
    recipe = Recipe.of(word_counts.record if isinstance(word_counts, WordCounts) else {})
    if recipe.has_extra_features and extra_features is None:
        raise ValueError(
            "this tagger was trained with a Python function, which no file holds; "
            "load it with Tagger.load(path, extra_features=function)"
        )
    if extra_features is not None and not recipe.has_extra_features:
        raise ValueError("this tagger was trained without extra_features")
    return recipe


def _windows(sentences: Sequence[Sentence], recipe: Recipe) -> tuple[list[Token], np.ndarray]:
    """The word types, and for each labelled token the types of it and its neighbours."""
    type_of: dict[Token, int] = {None: 0}
    beyond = [None] * recipe.window
    stream, labelled = [0] * recipe.window, [False] * recipe.window
    for sentence in sentences:
        words, tags = sentence
        if len(words) != len(tags):
            raise ValueError(f"a sentence has {len(words)} words but {len(tags)} tags")
        tokens = recipe.tokens(words, getattr(sentence, "columns", {}))  # A plain pair will do.
        stream += [type_of.setdefault(token, len(type_of)) for token in (*tokens, *beyond)]
        labelled += [tag is not None for tag in (*tags, *beyond)]
    offsets = np.arange(-recipe.window, recipe.window + 1)
    return list(type_of), np.array(stream, dtype=int)[np.flatnonzero(labelled)[:, None] + offsets]


def _extra_names(
    sentences: Sequence[Sentence], recipe: Recipe, function: ExtraFeatures
) -> Iterator[set[str]]:
    for words, tags in sentences:
        labelled = [position for position, tag in enumerate(tags) if tag is not None]
        for names in recipe.extra_names(function, words, labelled):
            yield {f"{EXTRA}.{name}" for name in names}


def _csr_matrix(arrays: Any, shape: tuple[int, int]) -> "csr_matrix":
    from scipy.sparse import csr_matrix

    return csr_matrix(arrays, shape=shape)
