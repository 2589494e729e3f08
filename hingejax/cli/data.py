"""Files as matrices. Only here do corpora and svmlight rows differ to a command that trains."""

from collections import Counter
from collections.abc import Mapping
from os.path import expanduser
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from hingejax.cli.display import note
from hingejax.cli.flagset import FlagSet, one_of
from hingejax.formats import Corpus, Rows, read_corpus, read_svmlight
from hingejax.formats.files import EXTENSIONS, find_files
from hingejax.model import Model
from hingejax.tagging import Featurizer


class Examples(NamedTuple):
    """Labelled data. `y` is -1 for a label unseen in training; `unseen` marks unseen words."""

    X: scipy.sparse.csr_matrix
    y: np.ndarray
    labels: list[str]
    unseen: np.ndarray | None


class Vocabulary(NamedTuple):
    """What a training set fixes for all later data: the columns, the classes, the word counts."""

    features: list[str]
    labels: list[str]
    metadata: Mapping[str, Any]

    @classmethod
    def of_model(cls, model: Model) -> "Vocabulary":
        return cls(model.features, model.labels, model.metadata)

    @classmethod
    def of_corpus(cls, corpus: Corpus) -> "Vocabulary":
        featurizer = Featurizer.fit(corpus.sentences)
        metadata = {"word_counts": featurizer.word_counts, "tag_column": corpus.tag_column}
        return cls(featurizer.names, featurizer.labels, metadata)

    @property
    def is_for_tagging(self) -> bool:
        return "word_counts" in self.metadata

    def read(self, paths: str, format: str | None) -> Examples:
        """Reads held-out data, which must be of the same kind as the training set."""
        if self.is_for_tagging:
            tag_column = self.metadata.get("tag_column")
            examples = self.encode_corpus(read_corpus(paths, format=format, tag_column=tag_column))
        else:
            examples = self.encode_rows(read_svmlight(paths, format=format))
        _warn_of_new_labels(paths, examples)
        return examples

    def encode_corpus(self, corpus: Corpus) -> Examples:
        counts = self.metadata["word_counts"]
        X, y = Featurizer(self.features, self.labels, counts).examples(corpus.sentences)
        tokens = [
            (word, tag)
            for words, tags in corpus.sentences
            for word, tag in zip(words, tags, strict=True)
            if tag is not None
        ]
        unseen = np.array([word not in counts for word, _ in tokens])
        return Examples(X, y, [tag for _, tag in tokens], unseen)

    def encode_rows(self, rows: Rows) -> Examples:
        classes = {label: index for index, label in enumerate(self.labels)}
        y = np.array([classes.get(label, -1) for label in rows.labels])
        return Examples(rows.features(self.features), y, rows.labels, None)


def _warn_of_new_labels(paths: str, examples: Examples) -> None:
    """A few are normal. Many mean another tag set, which makes the accuracy meaningless."""
    new = Counter(examples.labels[index] for index in np.flatnonzero(examples.y < 0))
    if (share := new.total() / len(examples.y)) > 0.05:
        commonest = ", ".join(label for label, _ in new.most_common(3))
        note(
            f"Warning: in {paths}, {share:.0%} of the labels never occur in training, and count "
            f"as errors. The commonest: {commonest}."
        )


def define_model_flag(flags: FlagSet) -> None:
    flags.add("model=FILE", "A model from `train` or `sweep`.", expanduser, required=True)


def define_format_flag(flags: FlagSet) -> None:
    help = f"Overrides the extension: {', '.join(EXTENSIONS)}."
    flags.add("format=NAME", help, one_of(EXTENSIONS))


def read_training_set(
    paths: str, format: str | None, tag_column: str | None
) -> tuple[Vocabulary, Examples]:
    if find_files(paths, format)[0].format == "svmlight":
        if tag_column:
            raise ValueError(f"{paths}: is svmlight, which has no --tag_column")
        rows = read_svmlight(paths, format=format)
        vocabulary = Vocabulary(rows.feature_names, sorted(set(rows.labels), key=int), {})
        examples = vocabulary.encode_rows(rows)
    else:
        corpus = read_corpus(paths, format=format, tag_column=tag_column)
        vocabulary = Vocabulary.of_corpus(corpus)
        examples = vocabulary.encode_corpus(corpus)
    if len(vocabulary.labels) < 2:
        raise ValueError(
            f"{paths}: has only one class, {vocabulary.labels[0]!r}; training needs two"
        )
    if not vocabulary.features:
        raise ValueError(f"{paths}: no row has a feature")
    return vocabulary, examples
