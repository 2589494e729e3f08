"""From what a user names (files, folders, globs) to files, each with its format."""

import errno
import glob
import os
from dataclasses import dataclass
from itertools import takewhile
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
    "json": (".json",),
    "fasttext": (".ft",),
    "parquet": (".parquet",),
    "excel": (".xlsx", ".xlsm", ".xls", ".ods"),
}
TABLE_FORMATS = {"csv", "jsonl", "json", "fasttext", "parquet", "excel"}
UNKNOWN = "unknown"  # The format of a table whose name tells nothing.
_FORMATS = {extension: name for name, known in EXTENSIONS.items() for extension in known}
# These tell nothing of the format. Data sets have names like rcv1_train.binary and cooking.valid.
_SPLITS = (".t", ".tr", ".train", ".val", ".valid", ".dev", ".test")
_BARE = ("", ".txt", ".scale", ".binary", ".multiclass", ".data", ".dat", *_SPLITS)


class File(NamedTuple):
    path: str
    format: str


class Item(NamedTuple):
    """One entry of a list of paths. `root` is where a folder or glob starts to look for files."""

    text: str
    root: str | None
    files: list[File]


@dataclass(frozen=True)
class Chosen:
    """Some of the files that a list of paths finds. It stands wherever that list could."""

    text: str
    files: tuple[File, ...]

    def __str__(self) -> str:
        return self.text


Paths = str | os.PathLike[str] | Chosen


def find_files(paths: Paths, format: str | None = None, bare: str = "svmlight") -> list[File]:
    """Lists the files that `paths` names. Those whose name tells nothing have the format `bare`."""
    return [file for item in items_of(paths, format, bare) for file in item.files]


def items_of(paths: Paths, format: str | None, bare: str) -> list[Item]:
    if format is not None and format not in EXTENSIONS:
        raise ValueError(f"unknown format {format!r}; choose from {', '.join(EXTENSIONS)}")

    def item(text: str, root: str | None, found: list[str]) -> Item:
        return Item(text, root, [File(path, format or _format_of(path, bare)) for path in found])

    if isinstance(paths, Chosen):
        return [item(file.path, None, [file.path]) for file in paths.files]
    paths = os.fspath(paths)
    # A real name wins over its reading as a list or, below, as a pattern.
    texts = [paths] if os.path.exists(paths) else [text.strip() for text in paths.split(",")]
    if not any(texts):
        raise ValueError(f"{paths!r} names no file")
    return [item(text, *_expand(text, format, bare)) for text in texts if text]


def _expand(text: str, format: str | None, bare: str) -> tuple[str | None, list[str]]:
    pattern = text if os.path.exists(text) else os.path.expanduser(text)
    if os.path.isdir(pattern):
        return pattern, _data_in(pattern, format, bare)
    if text == STANDARD_INPUT or os.path.exists(pattern):
        return None, [pattern]
    matches = sorted(glob.glob(pattern, recursive=True))
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "no such file or folder", text)
    files = (
        _data_in(match, format, bare) if os.path.isdir(match) else [match] for match in matches
    )
    root = Path(*takewhile(lambda part: glob.escape(part) == part, Path(pattern).parts))
    # `**` matches both a folder and the files in it.
    return str(root), list(dict.fromkeys(path for group in files for path in group))


def _data_in(folder: str, format: str | None, bare: str) -> list[str]:
    """The data files at any depth, leaving out the READMEs and licences that corpora ship with."""
    names = glob.glob(os.path.join(glob.escape(folder), "**"), recursive=True)
    present = {name for name in names if os.path.isfile(name)}
    # An archive beside its unpacked copy would count each example twice.
    files = sorted(
        name for name in present if _unpacked(name) == name or _unpacked(name) not in present
    )
    # Beside a treebank, files of columns are usually the same sentences, and tables are no data.
    tables = TABLE_FORMATS - {"json"}  # A .json file among data usually describes it.
    choices = [set(EXTENSIONS) - {"text", "columns"} - TABLE_FORMATS, {"columns"}, tables]
    if bare == UNKNOWN:
        choices = [tables | {"tsv"}]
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
    if extension in _FORMATS and extension not in _BARE:
        return _FORMATS[extension]
    # A table or svmlight rows show in the first line, but anything at all would pass for text.
    if bare == "text" and extension not in _BARE:
        raise FormatError(
            f"{path}: unknown extension {extension}; pass --format={'|'.join(EXTENSIONS)}"
        )
    return bare
