"""Files as matrices. Here corpora, svmlight rows and tables become the same to a command."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from os.path import expanduser
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hingejax.cli.flagset import FlagSet, one_of
from hingejax.cli.notes import note
from hingejax.formats import Corpus, Rows, read_corpus, read_svmlight
from hingejax.formats.finding import EXTENSIONS, UNKNOWN, find_files
from hingejax.formats.shift import index_profile, index_shift
from hingejax.formats.source import read_source
from hingejax.model import Model
from hingejax.tables import featurizer as table_features
from hingejax.tables import reading
from hingejax.tables.table import Table, folded
from hingejax.tables.training import labelled_rows
from hingejax.tagging import Featurizer
from hingejax.tagging.properties import Recipe

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class Examples(NamedTuple):
    """Labelled data. `y` is -1 for a label unseen in training.

    In a corpus, `unseen` marks unseen words, and `starts` those that follow no labelled word of
    their sentence.
    """

    X: "csr_matrix"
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

    @property
    def is_for_tables(self) -> bool:
        return "table" in self.metadata

    @property
    def table_featurizer(self) -> table_features.Featurizer:
        return table_features.Featurizer.restored(self.metadata["table"], self.features)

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
        elif self.is_for_tables:
            examples = self.encode_table(*self._read_table(paths, format))
        else:
            examples = self.encode_rows(read_svmlight(paths, format=format), paths)
        _warn_of_new_labels(paths, examples)
        return examples

    def _read_table(self, paths: str, format: str | None) -> tuple[Table, list[str]]:
        featurizer = self.table_featurizer
        label = featurizer.label
        wanted = reading.Wanted([label, *featurizer.columns], label, featurizer.sole_text)
        files = find_files(paths, format, bare=UNKNOWN)
        tables = [reading.read(read_source(file.path), file.format, wanted) for file in files]
        if len(tables) > 1:
            tables = [Table.joined(tables, [label, *featurizer.needed_columns])]
        return labelled_rows(tables[0], label)

    def encode_table(self, table: Table, labels: list[str]) -> Examples:
        classes = {label: index for index, label in enumerate(self.labels)}
        # A spreadsheet saves `true` as `TRUE`, so a label that is not a class may be in other case.
        spelt = {folded(label): label for label in self.labels}
        labels = [
            label if label in classes else spelt.get(folded(label), label) for label in labels
        ]
        y = np.array([classes.get(label, -1) for label in labels])
        return Examples(self.table_featurizer.matrix(table), y, labels)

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

    def features_of(self, rows: Rows, paths: str) -> "csr_matrix":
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
    if all(isinstance(label, str) for label in model.labels):
        return model
    labels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in model.labels]
    return replace(model, labels=list(map(str, labels)))


def define_model_flag(flags: FlagSet) -> None:
    flags.add("model=FILE", "A model from `train` or `sweep`.", expanduser, required=True)


def define_format_flag(flags: FlagSet) -> None:
    help = f"Overrides the extension: {', '.join(EXTENSIONS)}."
    flags.add("format=NAME", help, one_of(EXTENSIONS))
