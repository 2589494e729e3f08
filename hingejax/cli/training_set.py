"""Reading a training set, whose kind the flags and the files' names decide."""

from collections.abc import Iterable, Mapping
from itertools import chain
from types import SimpleNamespace
from typing import Any

from absl.flags import Error as UsageError

from hingejax.cli.data import Examples, Vocabulary
from hingejax.cli.flagset import FlagSet, given, list_of
from hingejax.cli.notes import note
from hingejax.formats import FormatError, read_corpus, svmlight
from hingejax.formats.files import svmlight_sources
from hingejax.formats.finding import TABLE_FORMATS, UNKNOWN, find_files
from hingejax.formats.source import Source, read_source
from hingejax.tables import reading
from hingejax.tables.table import Table
from hingejax.tables.training import Roles, classes_of, fit_featurizer, labelled_rows

TABLE_FLAGS = ("label", "text", "categories", "ignore")
_NAMED_COLUMNS = 8

TrainingSet = tuple[Vocabulary, Examples]


def define_table_flags(flags: FlagSet) -> None:
    flags.add("label=COLUMN", "In a table, the column of the class.")
    flags.add("text=COLUMNS", "Its columns of free text, separated by commas.", list_of(str))
    flags.add("categories=COLUMNS", "Its categories that look like numbers.", list_of(str))
    flags.add("ignore=COLUMNS", "Its columns to leave out.", list_of(str))


def read_training_set(options: SimpleNamespace, features: Mapping[str, Any]) -> TrainingSet:
    """`features` are keywords of a tagger's `Featurizer.fit`."""
    vocabulary, examples = _read(options, features)
    if len(vocabulary.labels) < 2:
        raise ValueError(
            f"{options.train}: has only one class, {vocabulary.labels[0]!r}; training needs two"
        )
    if not vocabulary.features:
        raise ValueError(f"{options.train}: no row has a feature")
    return vocabulary, examples


def _read(options: SimpleNamespace, features: Mapping[str, Any]) -> TrainingSet:
    paths, format = options.train, options.format
    if given(options, *TABLE_FLAGS) or find_files(paths, format)[0].format in TABLE_FORMATS:
        _refuse_tagging_flags(options, features, "a table")
        files = find_files(paths, format, bare=UNKNOWN)
        return _table(options, ((read_source(file.path), file.format) for file in files))
    formats = [file.format for file in find_files(paths, format)]
    if formats[0] != "svmlight":
        return _corpus(options, features, formats)
    _refuse_tagging_flags(options, features, "svmlight")
    others = svmlight_sources(paths, format)
    sources = chain([first := next(others)], others)  # A pipe can be read only once.
    if format is None and reading.is_fasttext(first):
        return _table(options, ((source, "fasttext") for source in sources))
    rows = svmlight.read(sources)
    if not rows.labels:
        raise FormatError(f"{paths}: no examples found")
    vocabulary = Vocabulary.of_rows(rows)
    return vocabulary, vocabulary.encode_rows(rows, paths)


def _refuse_tagging_flags(options: SimpleNamespace, features: Mapping[str, Any], kind: str) -> None:
    if flags := ["tag_column"] if options.tag_column else sorted(features.keys() - {"normalize"}):
        raise ValueError(
            f"{options.train}: is {kind}, which has no --{flags[0]}; for a corpus, pass --format"
        )


def _corpus(
    options: SimpleNamespace, features: Mapping[str, Any], formats: list[str]
) -> TrainingSet:
    paths, tag_column = options.train, options.tag_column
    if isinstance(tag_column, int) and "columns" not in formats:
        raise ValueError(f"{paths}: is {formats[0]}, where --tag_column cannot be a number")
    if isinstance(tag_column, str) and set(formats) == {"columns"}:
        raise ValueError(f"{paths}: is columns, where --tag_column must be a number")
    columns = features.get("input_columns", ())
    corpus = read_corpus(paths, format=options.format, tag_column=tag_column, input_columns=columns)
    vocabulary = Vocabulary.of_corpus(corpus, **features)
    return vocabulary, vocabulary.encode_corpus(corpus)


def _table(options: SimpleNamespace, sources: Iterable[tuple[Source, str]]) -> TrainingSet:
    roles = Roles(**{"label": "label"} | given(options, *TABLE_FLAGS))
    wanted = reading.Wanted(roles.names, roles.label, (options.text or ["text"])[0])
    tables = []
    for source, format in sources:
        format = reading.format_of(source, format, wanted)
        tables.append(reading.read(source, format, wanted))
        if format == "fasttext":
            roles = roles._replace(text=options.text or ["text"])
        elif not options.label:
            raise UsageError(
                f"missing --label; the columns of {source.name} are {tables[-1].listed}"
            )
    table = tables[0]
    if len(tables) > 1:
        table = Table.joined(tables, [name for name in table.columns if name.strip()])
    table, labels = labelled_rows(table, roles.label)
    featurizer = fit_featurizer(table, roles)
    _note_columns(featurizer.columns)
    classes = classes_of(labels, roles.label)
    vocabulary = Vocabulary(featurizer.names, classes, {"table": featurizer.described()})
    return vocabulary, vocabulary.encode_table(table, labels)


def _note_columns(columns: Mapping[str, str]) -> None:
    for kind in dict.fromkeys(columns.values()):
        names = [name for name in columns if columns[name] == kind]
        more = f" and {len(names) - _NAMED_COLUMNS:,} more" * (len(names) > _NAMED_COLUMNS)
        note(f"Read as {kind}: {', '.join(map(repr, names[:_NAMED_COLUMNS]))}{more}.")
