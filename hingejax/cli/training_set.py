"""Reading a training set, whose kind the flags, the files' names and their first lines decide."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from types import SimpleNamespace
from typing import Any

from absl.flags import Error as UsageError

from hingejax.cli.data import Examples, Vocabulary
from hingejax.cli.flagset import FlagSet, given, list_of
from hingejax.cli.notes import note
from hingejax.formats import FormatError, read_corpus, svmlight
from hingejax.formats.files import svmlight_sources
from hingejax.formats.finding import TABLE_FORMATS, UNKNOWN, File, Paths, find_files
from hingejax.formats.source import Source, read_pieces
from hingejax.formats.splits import separate
from hingejax.tables import lines, reading
from hingejax.tables.columns import Roles, read_columns, require_features
from hingejax.tables.labels import Target, labelled
from hingejax.tables.table import Table

TABLE_FLAGS = ("label", "text", "numbers", "categories", "ignore")
_NAMED_COLUMNS = 8

TrainingSet = tuple[Vocabulary, Examples]


def define_table_flags(flags: FlagSet) -> None:
    flags.group("A table's columns, as lists separated by commas")
    flags.add("text=COLUMNS", "Read these as free text, whatever they look like.", list_of(str))
    flags.add("numbers=COLUMNS", "Read these as numbers.", list_of(str))
    flags.add("categories=COLUMNS", "Read these as categories.", list_of(str))
    flags.add("ignore=COLUMNS", "Leave these out.", list_of(str))


def separate_files(options: SimpleNamespace) -> None:
    """Settles which files `--train`, `--dev` and `--test` stand for, so that no two share one."""
    names = [name for name in ("train", "dev", "test") if name in vars(options)]
    bare = UNKNOWN if options.label else "svmlight"
    chosen = separate(*(getattr(options, name) for name in names), format=options.format, bare=bare)
    vars(options).update(zip(names, chosen, strict=False))


def read_data(options: SimpleNamespace, features: Mapping[str, Any]) -> Table | TrainingSet:
    """`features` are keywords of a tagger's `Featurizer.fit`."""
    paths, format = options.train, options.format
    files = find_files(paths, format)
    if (
        given(options, *TABLE_FLAGS)
        or files[0].format in TABLE_FORMATS
        or _is_table(files[0], options)
    ):
        _refuse_tagging_flags(options, features, "a table")
        return read_table(paths, options)
    if files[0].format != "svmlight":
        return _checked(paths, *_corpus(options, features, [file.format for file in files]))
    _refuse_tagging_flags(options, features, "svmlight")
    others = svmlight_sources(paths, format, options.encoding)
    sources = chain([first := next(others)], others)  # A pipe can be read only once.
    line = reading.first_line(first)
    if format is None and (
        lines.FASTTEXT_LABEL.search(line) or re.match(r"[^:#]*[,;|]|[{[]", line)
    ):
        tables = (reading.read([each], UNKNOWN, _wanted(options), each.name) for each in sources)
        return _with_label(reading.whole(chain.from_iterable(tables)), options)
    rows = svmlight.read(sources)
    if not rows.labels:
        raise FormatError(f"{paths}: no examples found")
    vocabulary = Vocabulary.of_rows(rows)
    return _checked(paths, vocabulary, vocabulary.encode_rows(rows))


def read_table(paths: Paths, options: SimpleNamespace) -> Table:
    files = find_files(paths, options.format, bare=UNKNOWN)
    tables = (reading.read_file(file, _wanted(options), options.encoding) for file in files)
    return _with_label(reading.whole(chain.from_iterable(tables), options.ignore or ()), options)


def as_training_set(table: Table, options: SimpleNamespace) -> TrainingSet:
    """A table of classes, with the features of all its rows."""
    roles = _roles(options)
    if table.format == "fasttext" and not roles.text:
        roles = roles._replace(text=["text"])
    headerless = len(table.columns) if options.header is False else None
    table = reading.whole(labelled([table], roles.label))
    featurizer, values = read_columns(table, roles, headerless=headerless)
    featurizer = featurizer.fitted(values)
    require_features(featurizer, table.name)
    note_columns(featurizer.columns)
    target = Target.of(table, featurizer.label, "classification")
    vocabulary = Vocabulary(featurizer.names, target.labels, {"table": featurizer.described()})
    return vocabulary, vocabulary.encode_table(table)


def note_columns(columns: Mapping[str, str]) -> None:
    for kind in dict.fromkeys(columns.values()):
        names = [name for name in columns if columns[name] == kind]
        more = f" and {len(names) - _NAMED_COLUMNS:,} more" * (len(names) > _NAMED_COLUMNS)
        note(f"Read as {kind}: {', '.join(map(repr, names[:_NAMED_COLUMNS]))}{more}.")


def _roles(options: SimpleNamespace) -> Roles:
    named = given(options, *(name for name in Roles._fields if name in vars(options)))
    return Roles(**{"label": "label"} | named)


def _wanted(options: SimpleNamespace) -> reading.Wanted:
    roles, needed = _roles(options), [options.label] if options.label else []
    return reading.Wanted(
        roles.names, roles.label, (options.text or ["text"])[0], needed, options.header
    )


def _with_label(table: Table, options: SimpleNamespace) -> Table:
    if not options.label and table.format != "fasttext":
        raise UsageError(f"missing --label; the columns of {table.name} are {table.listed}")
    return table


def _is_table(file: File, options: SimpleNamespace) -> bool:
    """A corpus in two columns has breaks between sentences, and no heading or phrases for words."""
    if file.format != "tsv" or options.format:
        return False
    source = next(read_pieces(file.path, options.encoding), Source("", ""))
    rows = [line.split("\t") for _, line in source._replace(text=source.text.strip()).lines()]
    if len(rows) < 3 or any(len(row) < 2 for row in rows):
        return False
    tags = Counter(row[-1] for row in rows)
    has_heading = tags[rows[0][-1]] == 1 and (2 * len(tags) <= len(rows) or rows[1][-1].isdecimal())
    return len(rows[0]) > 2 or has_heading or 2 * sum(" " in row[0] for row in rows) > len(rows)


def _checked(paths: Paths, vocabulary: Vocabulary, examples: Examples) -> TrainingSet:
    if len(vocabulary.labels) < 2:
        raise ValueError(
            f"{paths}: has only one class, {vocabulary.labels[0]!r}; training needs two"
        )
    if not vocabulary.features:
        raise ValueError(f"{paths}: no row has a feature")
    return vocabulary, examples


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
    corpus = read_corpus(
        paths,
        format=options.format,
        tag_column=tag_column,
        input_columns=features.get("input_columns", ()),
        encoding=options.encoding,
    )
    vocabulary = Vocabulary.of_corpus(corpus, **features)
    return vocabulary, vocabulary.encode_corpus(corpus)
