"""Files as matrices. Here corpora, svmlight rows and tables become the same to a command."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os.path import expanduser
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hingejax.cli.flagset import FlagSet, one_of
from hingejax.cli.notes import note
from hingejax.formats import Corpus, FormatError, Rows, Sentence, read_corpus, svmlight
from hingejax.formats.files import svmlight_files
from hingejax.formats.finding import EXTENSIONS, UNKNOWN, Paths, find_files
from hingejax.formats.shift import index_profile, index_shift, shares_of
from hingejax.formats.source import Source, read_pieces
from hingejax.formats.splits import choose
from hingejax.model import Model
from hingejax.tables import featurizer as table_features
from hingejax.tables import reading
from hingejax.tables.labels import Target, labelled
from hingejax.tables.table import Table
from hingejax.tagging import Featurizer
from hingejax.tagging.properties import Recipe, were_seen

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
    sentences: Sequence[Sentence] = ()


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
        return cls(rows.feature_names, labels, {"index_profile": index_profile(shares_of(rows))})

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

    def read(self, paths: Paths, options: SimpleNamespace) -> Examples:
        """Reads held-out data, which must be of the same kind as the training set."""
        from scipy.sparse import vstack

        first, *others = parts = list(self.batches(paths, options))
        if not others:
            return first
        labels = [label for part in parts for label in part.labels]
        return Examples(
            vstack([p.X for p in parts], "csr"), np.concatenate([p.y for p in parts]), labels
        )

    def batches(self, paths: Paths, options: SimpleNamespace) -> Iterator[Examples]:
        """The same in pieces, but for a corpus."""
        parts: Iterable[Examples]
        if self.is_for_tagging:
            corpus = read_corpus(
                paths,
                format=options.format,
                tag_column=self.metadata.get("tag_column"),
                input_columns=self.recipe.input_columns,
                split="test",
                encoding=options.encoding,
            )
            parts = [self.encode_corpus(corpus)]
        elif self.is_for_tables:
            featurizer = self.table_featurizer
            parts = map(
                self.encode_table,
                labelled(read_tables(paths, options, featurizer), featurizer.label),
            )
        else:
            pieces = self.read_rows(choose(paths, "test", options.format), options)
            parts = (self.encode_rows(rows, X) for _, rows, X in pieces if rows.labels)
        new, count = Counter[str](), 0
        for part in parts:
            new.update(part.labels[index] for index in np.flatnonzero(part.y < 0))
            count += len(part.y)
            yield part
        warn_of_new_labels(paths, new, count)

    def read_rows(
        self, paths: Paths, options: SimpleNamespace, labels: bool = True
    ) -> Iterator[tuple[Source, Rows, "csr_matrix"]]:
        """Pieces of svmlight files, each with its rows and their matrix in these features."""
        for file in svmlight_files(paths, options.format):
            shift = options.shift
            for piece in read_pieces(file.path, options.encoding):
                rows = svmlight.read([piece], labels)
                if shift is None and rows.labels:
                    self._require_no_shift(rows, piece.name)
                    shift = 0
                names = [str(int(index) + (shift or 0)) for index in rows.feature_names]
                yield piece, rows, rows._replace(feature_names=names).features(self.features)

    def _require_no_shift(self, rows: Rows, name: str) -> None:
        if shift := index_shift(rows, self.metadata, self.features):
            here, there = (1, 0) if shift > 0 else (0, 1)
            raise FormatError(
                f"{name}: its feature indices look shifted by one, as if they count from {here} "
                f"and the model's from {there}; if so pass --shift={-shift}, and if not --shift=0"
            )

    def encode_table(self, table: Table) -> Examples:
        featurizer = self.table_featurizer
        target = Target(featurizer.label, "classification", self.labels)
        X = featurizer.matrix(featurizer.read(table), len(table))
        return Examples(X, target.values(table), target.names(table))

    def encode_corpus(self, corpus: Corpus) -> Examples:
        counts = self.metadata["word_counts"]
        X, y = Featurizer(self.features, self.labels, counts).examples(corpus.sentences)
        tokens = [
            (word, tag, position == 0 or tags[position - 1] is None)
            for words, tags in corpus.sentences
            for position, (word, tag) in enumerate(zip(words, tags, strict=True))
            if tag is not None
        ]
        unseen = ~np.array(were_seen((word for word, _, _ in tokens), self.metadata))
        starts = np.array([is_start for _, _, is_start in tokens])
        return Examples(X, y, [tag for _, tag, _ in tokens], unseen, starts, corpus.sentences)

    def encode_rows(self, rows: Rows, X: "csr_matrix | None" = None) -> Examples:
        classes = {label: index for index, label in enumerate(self.labels)}
        y = np.array([classes.get(label, -1) for label in rows.labels])
        return Examples(rows.features(self.features) if X is None else X, y, rows.labels)


def read_tables(
    paths: Paths,
    options: SimpleNamespace,
    featurizer: table_features.Featurizer,
    labels: bool = True,
) -> Iterator[Table]:
    """For a model, a piece at a time."""
    wanted = reading.wanted_by(featurizer, labels, options.header)
    paths = choose(paths, "test" if labels else "all", options.format, UNKNOWN)
    files = find_files(paths, options.format, UNKNOWN)
    tables = (reading.read_file(file, wanted, options.encoding) for file in files)
    return featurizer.watching(chain.from_iterable(tables))


def warn_of_new_labels(paths: Paths, new: Counter[str], count: int) -> None:
    """A few are normal. Many mean another tag set, which makes the accuracy meaningless."""
    if not count:
        raise FormatError(f"{paths}: no examples found")
    if (share := new.total() / count) > 0.05:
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


def define_input_flags(flags: FlagSet, later: bool = False) -> None:
    flags.group("Reading files")
    flags.add(
        "format=NAME", f"Overrides the extension: {', '.join(EXTENSIONS)}.", one_of(EXTENSIONS)
    )
    flags.add("encoding=NAME", "Such as cp1252 or utf-16. Default: UTF-8.")
    help = "With --noheader a table has none, and its columns are numbered from 1."
    flags.add_switch_without_default("header", help)
    flags.add(
        "shift=N",
        f"Add -1, 0 or 1 to the svmlight indices of the {'input' if later else 'held-out rows'}.",
        _shift,
    )


def _shift(text: str) -> int:
    return int(one_of(("-1", "0", "1"))(text))
