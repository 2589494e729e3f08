"""svmlight and LIBSVM rows: `label [qid:N] index:value ... [# comment]`."""

import math
import re
from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hingejax.formats.source import Source, quoted

if TYPE_CHECKING:  # SciPy is slow to import, and other formats do without it.
    from scipy.sparse import csr_matrix

MAX_INDEX = 2**63 - 1
_MAX_LABEL = 2**53  # Past this, different whole numbers are the same float.
_NUMBER = r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
_LABEL = re.compile(_NUMBER)
_ENTRY = re.compile(rf"([0-9]{{1,30}}):({_NUMBER})")
_QUERY = re.compile(r"qid:[+-]?[0-9]+")


class Rows(NamedTuple):
    """Labelled rows, with a column only for each feature index that occurs in them."""

    X: "csr_matrix"
    labels: list[str]
    feature_names: list[str]

    def features(self, names: list[str]) -> "csr_matrix":
        """The rows with one column for each of `names`, in order. Other features are dropped."""
        from scipy.sparse import csr_matrix

        own = {name: column for column, name in enumerate(self.feature_names)}
        absent = len(own)
        padded = csr_matrix(
            (self.X.data, self.X.indices, self.X.indptr), shape=(len(self.labels), absent + 1)
        )
        return padded[:, [own.get(name, absent) for name in names]].sorted_indices()


def read(sources: Iterable[Source], need_labels: bool = True) -> Rows:
    """The rows of all the files. A row that may go without a label, and does, gets ""."""
    from scipy.sparse import csr_matrix

    labels = []
    indices, values, row_ends = array("q"), array("d"), array("q", [0])
    for source in sources:
        for number, line in source.lines():
            if pieces := row_in(line).split():
                try:
                    labelled = need_labels or ":" not in pieces[0]
                    labels.append(_label(pieces.pop(0)) if labelled else "")
                    entries = _entries(pieces)
                except ValueError as error:
                    raise source.error(number, str(error)) from None
                indices.extend(entries)
                values.extend(entries.values())
                row_ends.append(len(indices))
    used, columns = np.unique(np.asarray(indices), return_inverse=True)
    X = csr_matrix((values, columns, row_ends), shape=(len(labels), len(used)))
    X.sort_indices()
    return Rows(X, labels, [str(index) for index in used.tolist()])


def row_in(line: str) -> str:
    """A line without its comment, which is empty if the line is no row."""
    return line.partition("#")[0].strip()


def _label(piece: str) -> str:
    """One spelling for each class: `+1`, `1.0` and `1` are all `1`."""
    if _LABEL.fullmatch(piece) and float(piece).is_integer() and abs(float(piece)) < _MAX_LABEL:
        return str(int(float(piece)))
    advice = (
        ""
        if piece.lstrip("+-")[:1].isdigit()
        else "; for a table pass --label, and for another format --format"
    )
    raise ValueError(
        f"an svmlight row starts with a whole-number label, not {quoted(piece)}{advice}"
    )


def _entries(pieces: list[str]) -> dict[int, float]:
    entries = {}
    for piece in pieces:
        match = _ENTRY.fullmatch(piece)
        if not match:
            if _QUERY.fullmatch(piece):
                continue
            raise ValueError(f"expected index:value with a finite value, found {quoted(piece)}")
        index, value = int(match[1]), float(match[2])
        if index > MAX_INDEX:
            raise ValueError(f"feature index {index} is over the limit of {MAX_INDEX}")
        if index in entries:
            raise ValueError(f"feature index {index} occurs twice")
        if math.isinf(value):
            raise ValueError(f"the value in {quoted(piece)} is too large for float64")
        entries[index] = value
    return entries
