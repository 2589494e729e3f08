"""Which files are for training and which are held out, so that none serves on both sides."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest

from hingejax.formats.finding import Chosen, Item, Paths, items_of
from hingejax.formats.source import FormatError, opened

# What data sets call their parts. CoNLL-2003 has eng.testa and eng.testb, and LIBSVM a1a.t.
_MARKS = {
    "test": r"test(?:ing|b)?|held_?out|holdout|(?<=\.)t(?=\.|$)",
    "dev": r"dev(?:el|elopment|test)?|val(?:id|idation)?|testa",
    "train": r"train(?:ing)?|(?<=\.)tr(?=\.|$)",
}
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_OPENING_LINES = 64  # Files that differ nearly always do so by here, so few are read to the end.


def choose(paths: Paths, split: str, format: str | None = None, bare: str = "svmlight") -> Chosen:
    """The files for "train", "dev" or "test", or "all" of them.

    A file that is named is always taken. Of those that a folder or glob finds, the ones whose
    names mark them for another split are left out, and so are links to them and copies of them.
    """
    if isinstance(paths, Chosen):
        return paths
    if split not in (*_MARKS, "all"):
        raise ValueError(f"unknown split {split!r}; choose train, dev, test or all")
    return _choose(paths, split, format, bare, {})


def separate(
    train: Paths,
    dev: Paths | None = None,
    test: Paths | None = None,
    *,
    format: str | None = None,
    bare: str = "svmlight",
) -> tuple[Chosen, Chosen | None, Chosen | None]:
    """Each split's files, with none in two splits, whether as itself, a link or a copy.

    Where a folder or glob finds a file of a later split, it gives way. Otherwise that is refused.
    """
    taken: dict[str, str] = {}

    def take(paths: Paths, split: str) -> Chosen:
        chosen = _choose(paths, split, format, bare, taken)
        taken.update((file.path, split) for file in chosen.files)
        return chosen

    for_test = None if test is None else take(test, "test")
    for_dev = None if dev is None else take(dev, "dev")
    return take(train, "train"), for_dev, for_test


def _choose(
    paths: Paths, split: str, format: str | None, bare: str, taken: dict[str, str]
) -> Chosen:
    """`taken` has the files that later splits hold, each with its split."""
    files, left_out, held_out = [], [], _Contents(taken)
    for item in items_of(paths, format, bare):
        others = _marked_otherwise(item, split)
        copies = _Contents(others) if split == "train" else _Contents(())
        kept = [file for file in item.files if file.path not in others]
        kept = [file for file in kept if not copies.find(file.path)]
        twins = {file.path: twin for file in kept if (twin := held_out.find(file.path))}
        if twins and len(twins) == len(kept):
            path, twin = next(iter(twins.items()))
            also = "also" if path == twin else f"the same as {twin}, which is"
            raise FormatError(
                f"{path}: is {split} data, but {also} {taken[twin]} data, so the score would not "
                "be of held-out examples; give each its own file, or use --folds"
            )
        if not kept:
            raise FormatError(
                f"{item.text}: has no {split} file, only such as {next(iter(others))}, whose name "
                "marks it for another split; to use that all the same, name it"
            )
        kept_paths = {file.path for file in kept} - twins.keys()
        files += [file for file in item.files if file.path in kept_paths]
        left_out += [file.path for file in item.files if file.path not in kept_paths]
    # Who names a held-out set as well needs no telling that it is not trained on.
    if unused := [path for path in left_out if not taken and split == "train"]:
        more = f" and {len(unused) - 2:,} more" * (len(unused) > 2)
        warnings.warn(
            f"{paths}: left out {', '.join(unused[:2])}{more}, as dev or test data", stacklevel=4
        )
    return Chosen(str(paths), tuple(files))


def _marked_otherwise(item: Item, split: str) -> dict[str, str | None]:
    """The files that a folder or glob found, but whose names say that they are not for `split`."""
    if item.root is None or split == "all":
        return {}
    marks = {file.path: _mark(os.path.relpath(file.path, item.root)) for file in item.files}
    if split == "train":
        wanted = {"train", None}
    else:
        wanted = {split} if split in marks.values() else {"dev", "test", None}
    if wanted.isdisjoint(marks.values()):  # To write `*-dev.conllu` is to name those files.
        wanted = {_mark(os.path.basename(os.path.normpath(item.text)))}
    return {path: mark for path, mark in marks.items() if mark not in wanted}


def _mark(name: str) -> str | None:
    words = _CAMEL_HUMP.sub(" ", name).lower()
    for split, mark in _MARKS.items():
        if re.search(rf"(?<![a-z])(?:{mark})(?:set|data)?s?(?![a-z])", words):
            return split
    return None


class _Contents:
    """Finds a file's twin, whatever the compression, line endings or blank lines of each."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_opening: dict[object, list[str]] = {}
        for path in paths:
            self._by_opening.setdefault(_opening(path), []).append(path)

    def find(self, path: str) -> str | None:
        for other in self._by_opening.get(_opening(path), ()) if self._by_opening else ():
            if not os.path.isfile(path) or all(
                ours == theirs for ours, theirs in zip_longest(_lines(path), _lines(other))
            ):
                return other
        return None


def _opening(path: str) -> object:
    if not os.path.isfile(path):  # A pipe can be read only once.
        return os.path.realpath(path)
    return hash(tuple(islice(_lines(path), _OPENING_LINES)))


def _lines(path: str) -> Iterator[bytes]:
    with opened(path) as file:
        lines = (line for piece in file for line in piece.splitlines())
        yield from filter(None, (line.removeprefix(b"\xef\xbb\xbf").strip() for line in lines))
