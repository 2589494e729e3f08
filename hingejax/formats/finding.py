"""From what a user names (files, folders, globs) to files, each with its format."""

import errno
import glob
import os
from pathlib import Path
from typing import NamedTuple

from hingejax.formats.source import COMPRESSIONS, STANDARD_INPUT, FormatError

EXTENSIONS = {
    "conllu": (".conllu",),
    "tree": (".mrg", ".tree", ".ptb"),
    "tsv": (".tsv",),
    "columns": (".conll", ".iob"),
    "pos": (".pos",),
    "text": (".txt",),
    "svmlight": (".svm", ".libsvm", ".svmlight"),
    "csv": (".csv",),
    "jsonl": (".jsonl", ".ndjson"),
    "fasttext": (".ft",),
}
TABLE_FORMATS = {"csv", "jsonl", "fasttext"}
UNKNOWN = "unknown"  # The format of a table whose name tells nothing.
_FORMATS = {extension: name for name, known in EXTENSIONS.items() for extension in known}
# These tell nothing of the format. Data sets have names like rcv1_train.binary and cooking.valid.
_SPLITS = (".t", ".tr", ".train", ".val", ".valid", ".dev", ".test")
_BARE = ("", ".txt", ".scale", ".binary", ".multiclass", *_SPLITS)

Paths = str | os.PathLike[str]


class File(NamedTuple):
    path: str
    format: str


def find_files(paths: Paths, format: str | None = None, bare: str = "svmlight") -> list[File]:
    """Lists the files that `paths` names. Those whose name tells nothing have the format `bare`."""
    if format is not None and format not in EXTENSIONS:
        raise ValueError(f"unknown format {format!r}; choose from {', '.join(EXTENSIONS)}")
    paths = os.fspath(paths)
    # A real name wins over its reading as a list or, below, as a pattern.
    items = [paths] if os.path.exists(paths) else [item.strip() for item in paths.split(",")]
    found = [path for item in items if item for path in _expand(item, format, bare)]
    if not found:
        raise ValueError(f"{paths!r} names no file")
    return [File(path, format or _format_of(path, bare)) for path in found]


def _expand(item: str, format: str | None, bare: str) -> list[str]:
    if item == STANDARD_INPUT:
        return [item]
    pattern = os.path.expanduser(item)
    matches = [item] if os.path.exists(item) else sorted(glob.glob(pattern, recursive=True))
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "no such file or folder", item)
    files = (
        _data_in(match, format, bare) if os.path.isdir(match) else [match] for match in matches
    )
    # `**` matches both a folder and the files in it.
    return list(dict.fromkeys(path for group in files for path in group))


def _data_in(folder: str, format: str | None, bare: str) -> list[str]:
    """The data files at any depth, leaving out the READMEs and licences that corpora ship with."""
    names = glob.glob(os.path.join(glob.escape(folder), "**"), recursive=True)
    present = {name for name in names if os.path.isfile(name)}
    # An archive beside its unpacked copy would count each example twice.
    files = sorted(
        name for name in present if _unpacked(name) == name or _unpacked(name) not in present
    )
    # Beside a treebank, files of columns are usually the same sentences, and tables are no data.
    choices = [set(EXTENSIONS) - {"text", "columns"} - TABLE_FORMATS, {"columns"}, TABLE_FORMATS]
    if bare == UNKNOWN:
        choices = [TABLE_FORMATS | {"tsv"}]
    for wanted in [{format}] if format else choices:
        if data := [name for name in files if _FORMATS.get(_extension(name)) in wanted]:
            return data
    if not (format and files):
        raise FormatError(f"{folder}: no file in it has a known extension; pass --format")
    return files


def _unpacked(path: str) -> str:
    stem, extension = os.path.splitext(path)
    return stem if any(extension.lower() == kind.extension for kind in COMPRESSIONS) else path


def _extension(path: str) -> str:
    return Path(_unpacked(path)).suffix.lower()


def _format_of(path: str, bare: str) -> str:
    extension = _extension(path)
    if extension in _BARE:
        return bare
    if extension not in _FORMATS:
        raise FormatError(
            f"{path}: unknown extension {extension}; pass --format={'|'.join(EXTENSIONS)}"
        )
    return _FORMATS[extension]
