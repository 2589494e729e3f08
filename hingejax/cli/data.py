"""Files as matrices. Only here do corpora and svmlight rows differ to a command that trains."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from os.path import expanduser
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from hingejax.cli.display import note
from hingejax.cli.flagset import FlagSet, one_of
from hingejax.formats import Corpus, Rows, read_corpus, read_svmlight
from hingejax.formats.finding import EXTENSIONS, find_files
from hingejax.formats.shift import index_profile, index_shift
from hingejax.model import Model
from hingejax.tagging import Featurizer
from hingejax.tagging.properties import Recipe


class Examples(NamedTuple):
    """Labelled data. `y` is -1 for a label unseen in training.

    In a corpus, `unseen` marks unseen words, and `starts` those that follow no labelled word of
    their sentence.
    """

    X: scipy.sparse.csr_matrix
    y: np.ndarray
    labels: list[str]
    unseen: np.ndarray | None = None
    starts: np.ndarray | None = None


class Vocabulary(NamedTuple):
    """What a training set fixes for all later data: the columns, the classes, the word counts."""

    features: list[str]
    labels: list[str]
    metadata: Mapping[str, Any]

    @classmethod
    def of_model(cls, model: Model) -> "Vocabulary":
        return cls(model.features, model.labels, model.metadata)

    @classmethod
    def of_corpus(cls, corpus: Corpus, **features: Any) -> "Vocabulary":
        featurizer = Featurizer.fit(corpus.sentences, **features)
        metadata = {"word_counts": featurizer.word_counts, "tag_column": corpus.tag_column}
        return cls(featurizer.names, featurizer.labels, metadata)

    @classmethod
    def of_rows(cls, rows: Rows) -> "Vocabulary":
        labels = sorted(set(rows.labels), key=int)
        return cls(rows.feature_names, labels, {"index_profile": index_profile(rows)})

    @property
    def recipe(self) -> Recipe:
        return Recipe.of(getattr(self.metadata.get("word_counts"), "record", {}))

    @property
    def is_for_tagging(self) -> bool:
        return "word_counts" in self.metadata

    def read(self, paths: str, format: str | None) -> Examples:
        """Reads held-out data, which must be of the same kind as the training set."""
        if self.is_for_tagging:
            corpus = read_corpus(
                paths,
                format=format,
                tag_column=self.metadata.get("tag_column"),
                input_columns=self.recipe.input_columns,
            )
            examples = self.encode_corpus(corpus)
        else:
            examples = self.encode_rows(read_svmlight(paths, format=format), paths)
        _warn_of_new_labels(paths, examples)
        return examples

    def encode_corpus(self, corpus: Corpus) -> Examples:
        counts = self.metadata["word_counts"]
        X, y = Featurizer(self.features, self.labels, counts).examples(corpus.sentences)
        tokens = [
            (word, tag, position == 0 or tags[position - 1] is None)
            for words, tags in corpus.sentences
            for position, (word, tag) in enumerate(zip(words, tags, strict=True))
            if tag is not None
        ]
        normal = self.recipe.normal
        unseen = np.array([normal(word) not in counts for word, _, _ in tokens])
        starts = np.array([is_start for _, _, is_start in tokens])
        return Examples(X, y, [tag for _, tag, _ in tokens], unseen, starts)

    def encode_rows(self, rows: Rows, paths: str) -> Examples:
        classes = {label: index for index, label in enumerate(self.labels)}
        y = np.array([classes.get(label, -1) for label in rows.labels])
        return Examples(self.features_of(rows, paths), y, rows.labels)

    def features_of(self, rows: Rows, paths: str) -> scipy.sparse.csr_matrix:
        if shift := index_shift(rows, self.metadata.get("index_profile", {}), self.features):
            here, there = (1, 0) if shift > 0 else (0, 1)
            note(
                f"Warning: the feature indices in {paths} look shifted by one, as if they count "
                f"from {here} and the training rows' from {there}. They are taken as written."
            )
        return rows.features(self.features)


def _warn_of_new_labels(paths: str, examples: Examples) -> None:
    """A few are normal. Many mean another tag set, which makes the accuracy meaningless."""
    new = Counter(examples.labels[index] for index in np.flatnonzero(examples.y < 0))
    if (share := new.total() / len(examples.y)) > 0.05:
        commonest = ", ".join(label for label, _ in new.most_common(3))
        note(
            f"Warning: in {paths}, {share:.0%} of the labels never occur in training, and count "
            f"as errors. The commonest: {commonest}."
        )


def load_model(path: str) -> Model:
    """A model with its labels as a file would spell them, even if Python gave it numbers."""
    model = Model.load(path)
    labels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in model.labels]
    return replace(model, labels=list(map(str, labels)))


def define_model_flag(flags: FlagSet) -> None:
    flags.add("model=FILE", "A model from `train` or `sweep`.", expanduser, required=True)


def define_format_flag(flags: FlagSet) -> None:
    help = f"Overrides the extension: {', '.join(EXTENSIONS)}."
    flags.add("format=NAME", help, one_of(EXTENSIONS))


def read_training_set(
    paths: str, format: str | None, tag_column: str | int | None, features: Mapping[str, Any]
) -> tuple[Vocabulary, Examples]:
    """`features` are keywords of `Featurizer.fit`."""
    formats = [file.format for file in find_files(paths, format)]
    if formats[0] == "svmlight":
        if flags := ["tag_column"] if tag_column else sorted(features.keys() - {"normalize"}):
            raise ValueError(
                f"{paths}: is svmlight, which has no --{flags[0]}; for a corpus, pass --format"
            )
        rows = read_svmlight(paths, format=format)
        vocabulary = Vocabulary.of_rows(rows)
        examples = vocabulary.encode_rows(rows, paths)
    else:
        if isinstance(tag_column, int) and "columns" not in formats:
            raise ValueError(f"{paths}: is {formats[0]}, where --tag_column cannot be a number")
        if isinstance(tag_column, str) and set(formats) == {"columns"}:
            raise ValueError(f"{paths}: is columns, where --tag_column must be a number")
        columns = features.get("input_columns", ())
        corpus = read_corpus(paths, format=format, tag_column=tag_column, input_columns=columns)
        vocabulary = Vocabulary.of_corpus(corpus, **features)
        examples = vocabulary.encode_corpus(corpus)
    if len(vocabulary.labels) < 2:
        raise ValueError(
            f"{paths}: has only one class, {vocabulary.labels[0]!r}; training needs two"
        )
    if not vocabulary.features:
        raise ValueError(f"{paths}: no row has a feature")
    return vocabulary, examples
