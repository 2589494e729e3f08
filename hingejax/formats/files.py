"""From files to sentences or rows, by way of each format."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from hingejax.formats import columns, conllu, plain, slashed, svmlight, trees, tsv
from hingejax.formats.finding import TABLE_FORMATS, File, Paths, find_files
from hingejax.formats.sentence import Sentence
from hingejax.formats.source import FormatError, Source, read_source
from hingejax.formats.splits import choose, separate

_MANY_UNLABELLED = 0.05


class Corpus(NamedTuple):
    """Tagged sentences, and the name or number of their tag column, if there was a choice."""

    sentences: list[Sentence]
    tag_column: str | int | None


def read_corpus(
    paths: Paths,
    *,
    format: str | None = None,
    tag_column: str | int | None = None,
    input_columns: Sequence[int] = (),
    split: str = "train",
    encoding: str | None = None,
) -> Corpus:
    """Reads tagged sentences from a comma-separated list of files, folders or globs.

    Args:
        paths: what to read.
        format: "conllu", "tree", "tsv", "columns" or "pos". By default each file's extension
            decides.
        tag_column: for CoNLL-U "xpos" or "upos", by default XPOS unless it is mostly empty. For
            "columns" a number counted from 1, by default the last. Read dev and test sets with
            the training corpus's `tag_column`.
        input_columns: in those two formats, the columns to keep in each sentence's `columns`.
        split: which files to take from a folder or glob, by their names: "train", "dev", "test"
            or "all". A file that is named is always read.
        encoding: the files' encoding, by default UTF-8.
    """
    if not (tag_column is None or tag_column in conllu.TAG_COLUMNS or _is_column(tag_column)):
        raise ValueError(f"unknown tag column {tag_column!r}; choose xpos, upos or a number from 2")
    if not all(map(_is_column, input_columns)):
        raise ValueError(f"input columns are numbers from 2, not {input_columns!r}")
    files = find_files(choose(paths, split, format, bare="text"), format, bare="text")
    sources = [(read_source(file.path, encoding), file.format) for file in files]
    treebanks = [source for source, its_format in sources if its_format == "conllu"]
    number = tag_column if isinstance(tag_column, int) else None
    name = tag_column if isinstance(tag_column, str) else conllu.filled_column(treebanks)
    sentences = []
    for source, its_format in sources:
        if its_format == "conllu":
            found = conllu.read(source, name, input_columns)
        elif its_format == "columns":
            found = columns.read(source, number, input_columns)
        else:
            require_no_input_columns(source, its_format, input_columns)
            found = [sentence for sentence in read_sentences(source, its_format) if sentence.words]
        if found and not any(tag for sentence in found for tag in sentence.tags):
            where = f"in its {name} column" if its_format == "conllu" else f"as {its_format}"
            advice = "; pass --format" if its_format == "text" else ""
            raise FormatError(f"{source.name}: has no tags {where}{advice}")
        sentences += found
    if not sentences:
        raise FormatError(f"{paths}: no sentences found")
    _warn_of_unlabelled_words(paths, sentences, f" in the {name} column" if treebanks else "")
    return Corpus(sentences, tag_column or (name if treebanks else None))


def read_splits(train: Paths, dev: Paths, test: Paths, **options: Any) -> list[Corpus]:
    """A training, a dev and a test corpus, which share their tag column and no file.

    The keywords are those of `read_corpus`. All three may be the folder of one treebank.
    """
    training, *held_out = separate(train, dev, test, format=options.get("format"), bare="text")
    first = read_corpus(training, **options)
    options["tag_column"] = first.tag_column
    return [first, *(read_corpus(paths, **options) for paths in held_out if paths)]


def read_svmlight(
    paths: Paths, *, format: str | None = None, split: str = "train", encoding: str | None = None
) -> svmlight.Rows:
    """Reads svmlight rows. The arguments are as for `read_corpus`."""
    rows = svmlight.read(svmlight_sources(choose(paths, split, format), format, encoding))
    if not rows.labels:
        raise FormatError(f"{paths}: no examples found")
    return rows


def svmlight_sources(
    paths: Paths, format: str | None, encoding: str | None = None
) -> Iterator[Source]:
    return (read_source(file.path, encoding) for file in svmlight_files(paths, format))


def svmlight_files(paths: Paths, format: str | None) -> list[File]:
    files = find_files(paths, format)
    for file in files:
        if file.format != "svmlight":
            raise FormatError(f"{file.path}: expected svmlight rows, but this is {file.format}")
    return files


def read_sentences(source: Source, format: str) -> Iterable[Sentence]:
    """Reads a format that has only words and tags. A blank line or tree is an empty sentence."""
    if format == "svmlight" or format in TABLE_FORMATS:
        raise FormatError(
            f"{source.name}: expected sentences, but its name means {format}; pass --format"
        )
    return {"tree": trees, "tsv": tsv, "pos": slashed, "text": plain}[format].read(source)


def require_no_input_columns(source: Source, format: str, input_columns: Sequence[int]) -> None:
    if input_columns:
        raise FormatError(
            f"{source.name}: as {format} it has no input column {input_columns[0]}; "
            "only the formats conllu and columns have"
        )


def _is_column(number: object) -> bool:
    return isinstance(number, int) and number >= 2


def _warn_of_unlabelled_words(paths: Paths, sentences: list[Sentence], where: str) -> None:
    words = sum(len(sentence.tags) for sentence in sentences)
    unlabelled = sum(sentence.tags.count(None) for sentence in sentences)
    if unlabelled > _MANY_UNLABELLED * words:
        warnings.warn(
            f"{paths}: {unlabelled:,} of {words:,} words have no tag{where}, "
            "so they are not examples",
            stacklevel=3,
        )
