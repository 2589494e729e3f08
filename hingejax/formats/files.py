"""From what a user names (files, folders, globs) to sentences or rows, by way of each format."""

import errno
import glob
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hingejax.formats import columns, conllu, plain, slashed, svmlight, trees
from hingejax.formats.sentence import Sentence
from hingejax.formats.source import STANDARD_INPUT, FormatError, Source, read_source

EXTENSIONS = {
    "conllu": (".conllu",),
    "tree": (".mrg", ".tree", ".ptb"),
    "tsv": (".tsv",),
    "pos": (".pos",),
    "text": (".txt",),
    "svmlight": (".svm", ".libsvm", ".svmlight"),
}
_FORMATS = {extension: name for name, known in EXTENSIONS.items() for extension in known}
_SENTENCE_READERS: dict[str, Callable[[Source], list[Sentence]]] = {
    "tree": trees.read,
    "tsv": columns.read,
    "pos": slashed.read,
    "text": plain.read,
}

Paths = str | os.PathLike[str]


class File(NamedTuple):
    path: str
    format: str


class Corpus(NamedTuple):
    """Tagged sentences, and the CoNLL-U column that their tags came from, if any did."""

    sentences: list[Sentence]
    tag_column: str | None


def read_corpus(
    paths: Paths, *, format: str | None = None, tag_column: str | None = None
) -> Corpus:
    """Reads tagged sentences from a comma-separated list of files, folders or globs.

    Args:
        paths: what to read.
        format: "conllu", "tree", "tsv" or "pos". By default each file's extension decides.
        tag_column: "xpos" or "upos", for CoNLL-U. By default XPOS, if the corpus has it.
            Read dev and test sets with the training corpus's `tag_column`.
    """
    if tag_column is not None and tag_column not in conllu.TAG_COLUMNS:
        raise ValueError(f"unknown tag column {tag_column!r}; choose xpos or upos")
    sources = [(read_source(file.path), file.format) for file in find_files(paths, format)]
    treebanks = [source for source, its_format in sources if its_format == "conllu"]
    if treebanks and tag_column is None:
        tag_column = "xpos" if any(map(conllu.has_xpos, treebanks)) else "upos"
    sentences = []
    for source, its_format in sources:
        found = read_sentences(source, its_format, tag_column or "xpos")
        if found and not any(tag for sentence in found for tag in sentence.tags):
            where = f"in its {tag_column} column" if its_format == "conllu" else f"as {its_format}"
            raise FormatError(f"{source.name}: has no tags {where}")
        sentences += found
    if not sentences:
        raise FormatError(f"{paths}: no sentences found")
    return Corpus(sentences, tag_column)


def read_svmlight(paths: Paths, *, format: str | None = None) -> svmlight.Rows:
    """Reads svmlight rows from a comma-separated list of files, folders or globs."""
    files = find_files(paths, format)
    for file in files:
        if file.format != "svmlight":
            raise FormatError(f"{file.path}: expected svmlight rows, but this is {file.format}")
    rows = svmlight.read(read_source(file.path) for file in files)
    if not rows.labels:
        raise FormatError(f"{paths}: no examples found")
    return rows


def read_sentences(source: Source, format: str, tag_column: str) -> list[Sentence]:
    if format == "svmlight":
        raise FormatError(
            f"{source.name}: expected sentences, but its name means svmlight; pass --format"
        )
    return (
        conllu.read(source, tag_column) if format == "conllu" else _SENTENCE_READERS[format](source)
    )


def find_files(paths: Paths, format: str | None = None, bare: str = "svmlight") -> list[File]:
    """Lists the files that `paths` names. Those without an extension have the format `bare`."""
    if format is not None and format not in EXTENSIONS:
        raise ValueError(f"unknown format {format!r}; choose from {', '.join(EXTENSIONS)}")
    paths = os.fspath(paths)
    # A real name wins over its reading as a list or, below, as a pattern.
    items = [paths] if os.path.exists(paths) else [item.strip() for item in paths.split(",")]
    found = [path for item in items if item for path in _expand(item, format)]
    if not found:
        raise ValueError(f"{paths!r} names no file")
    return [File(path, format or _format_of(path, bare)) for path in found]


def _expand(item: str, format: str | None) -> list[str]:
    if item == STANDARD_INPUT:
        return [item]
    pattern = os.path.expanduser(item)
    matches = [item] if os.path.exists(item) else sorted(glob.glob(pattern, recursive=True))
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "no such file or folder", item)
    files = (_data_in(match, format) if os.path.isdir(match) else [match] for match in matches)
    # `**` matches both a folder and the files in it.
    return list(dict.fromkeys(path for group in files for path in group))


def _data_in(folder: str, format: str | None) -> list[str]:
    """The data files at any depth, leaving out the READMEs and licences that corpora ship with."""
    names = sorted(glob.glob(os.path.join(glob.escape(folder), "**"), recursive=True))
    files = [name for name in names if os.path.isfile(name)]
    wanted = {format} if format else set(EXTENSIONS) - {"text"}
    data = [name for name in files if _FORMATS.get(_extension(name)) in wanted]
    if format and not data:
        data = files
    if not data:
        raise FormatError(f"{folder}: no file in it has a known extension; pass --format")
    return data


def _extension(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def _format_of(path: str, bare: str) -> str:
    extension = _extension(path)
    if extension and extension not in _FORMATS:
        raise FormatError(
            f"{path}: unknown extension {extension}; pass --format={'|'.join(EXTENSIONS)}"
        )
    return _FORMATS.get(extension, bare)
