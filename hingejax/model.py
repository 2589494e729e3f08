"""A trained model, and the one file that holds it.

The file is a zip archive of `model.json` and three NumPy arrays, which are the nonzero weights
in compressed sparse rows. Nothing in it is pickled, so loading runs no code.
"""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hingejax import _ranking
from hingejax._saving import FilePath, replacing
from hingejax._saving import check_writable as check_writable
from hingejax._stored_weights import StoredWeights, WeightsField, dense_weights

if TYPE_CHECKING:  # Predicting never needs JAX, and on words or tables not SciPy either.
    from scipy.sparse import csr_matrix

    from hingejax import Solution

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 2**33
WORD_FEATURES = "word_features"
# A model with one of these in its metadata would be misread as version 1.
_VERSION_2_METADATA = (WORD_FEATURES, "table")
_DENSE_ENTRIES = 2**23  # of weights or scores, that a prediction holds as one dense array
_FORMAT_NAME = "hingejax model"
_HEADER = "model.json"
_ARRAYS = ("data", "indices", "indptr")


class WordCounts(dict[str, int]):
    """A tagger's word counts, with the `record` of how its features are made.

    The two travel together, so that neither a model nor a featurizer can get one without the other.
    """

    def __init__(self, counts: Mapping[str, int], record: Mapping[str, Any] | None = None) -> None:
        super().__init__(counts)
        self.record = record or {}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Nonzero weights, with the names needed to use them and a record of their training.

    Attributes:
        weights: a SciPy CSR matrix, with a row for each of `features` and a column for each label.
        intercept: one number for each label.
        features: the names of the features that have a nonzero weight.
        labels: the classes, as strings or numbers.
        settings: what was asked for: the loss, penalty, C and so on.
        outcome: what came of it: objective, gap, converged and iterations.
        metadata: whatever else its maker needs, as JSON values. A tagger keeps word counts here.
    """

    weights: "csr_matrix"
    intercept: np.ndarray
    features: list[str]
    labels: list[Any]
    settings: Mapping[str, Any]
    outcome: Mapping[str, Any]
    metadata: Mapping[str, Any]

    def __post_init__(self) -> None:
        metadata, counts = dict(self.metadata), self.metadata.get("word_counts")
        if isinstance(counts, WordCounts):
            metadata |= counts.record
        elif counts is not None and WORD_FEATURES in metadata:
            metadata["word_counts"] = WordCounts(counts, {WORD_FEATURES: metadata[WORD_FEATURES]})
        object.__setattr__(self, "metadata", metadata)
        object.__setattr__(self, "labels", [_plain_label(label) for label in self.labels])

    @classmethod
    def from_solution(
        cls,
        solution: "Solution",
        *,
        features: Sequence[str],
        labels: Sequence[Any],
        settings: Mapping[str, Any],
        metadata: Mapping[str, Any] | None = None,
    ) -> Self:
        """Keeps the features that the solution uses. `features` names every column of X."""
        import scipy.sparse

        weights = getattr(solution, "sparse_weights", None)
        weights = scipy.sparse.csr_array(solution.weights) if weights is None else weights
        _require_classes(weights)
        if weights.shape != (len(features), len(labels)):
            raise ValueError(
                f"{len(features)} features and {len(labels)} labels "
                f"cannot name weights of shape {weights.shape}"
            )
        names = list(features)  # A pandas Series would take a row number for a key.
        weights.eliminate_zeros()
        weights.sort_indices()
        used = np.flatnonzero(np.diff(weights.indptr))
        outcome = {
            "objective": float(solution.objective),
            "gap": float(solution.gap),
            "converged": bool(solution.converged),
            "iterations": int(solution.iterations),
        }
        return cls(
            scipy.sparse.csr_matrix(weights[used]),
            np.asarray(solution.intercept),
            [str(names[row]) for row in used.tolist()],
            list(labels),
            settings,
            outcome,
            metadata or {},
        )

    @property
    def nonzero(self) -> int:
        return self.weights.nnz

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, as an index into `labels`. X has one column for each of `features`."""
        return np.concatenate([scores.argmax(axis=1) for scores in self._block_scores(X)])

    def top(self, X: Any, k: int) -> np.ndarray:
        """Each row's `k` best classes, the best first, as indices into `labels`."""
        return _ranking.top(self.scores(X), k)

    def probabilities(self, X: Any) -> np.ndarray:
        """A probability for each row and each of `labels`. It needs a model with log loss."""
        return _ranking.probabilities(self.scores(X), self.settings)

    def scores(self, X: Any) -> np.ndarray:
        """A score for each row and each of `labels`."""
        return np.concatenate(list(self._block_scores(X)))

    def _block_scores(self, X: Any) -> Iterator[np.ndarray]:
        import scipy.sparse

        _require_classes(self.weights)
        X = X.tocsr() if scipy.sparse.issparse(X) else np.asarray(X, dtype=float)
        if X.ndim != 2 or X.shape[1] != len(self.features):
            raise ValueError(
                f"X has shape {X.shape}, but needs a row for each example and "
                f"{len(self.features):,} columns: one for each of `model.features`, which are "
                "only the features that have a nonzero weight"
            )
        if not np.isfinite(X.data if scipy.sparse.issparse(X) else X).all():
            raise ValueError("X holds NaN or infinite values")
        is_small = len(self.features) * len(self.labels) <= _DENSE_ENTRIES
        weights = dense_weights(self) if is_small else self.weights
        step = max(_DENSE_ENTRIES // len(self.labels), 1)
        for first in range(0, max(X.shape[0], 1), step):
            product = (X[first : first + step] if X.shape[0] > step else X) @ weights
            product = product.toarray() if scipy.sparse.issparse(product) else product
            yield product + self.intercept

    def save(self, path: FilePath) -> None:
        """Writes the model. If that fails or is interrupted, any earlier file stays whole."""
        header = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        header = {"format": _FORMAT_NAME, "version": self._version} | header
        text = json.dumps(header | {"intercept": self.intercept}, default=_as_json)
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_HEADER), text, zipfile.ZIP_DEFLATED)
            for name in _ARRAYS:
                entry = zipfile.ZipInfo(f"{name}.npy")
                # Weights are all but random bits: deflating them takes seconds and saves little.
                entry.compress_type = zipfile.ZIP_STORED if name == "data" else zipfile.ZIP_DEFLATED
                with archive.open(entry, "w", force_zip64=True) as member:
                    np.save(member, getattr(self.weights, name), allow_pickle=False)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Reads a model. A truncated, foreign or newer file raises a ValueError."""
        with open(path, "rb") as file, _blaming(path), zipfile.ZipFile(file) as archive:
            header = _read_header(archive)
            arrays = {n: np.load(archive.open(f"{n}.npy"), allow_pickle=False) for n in _ARRAYS}
            shape = len(header["features"]), len(header["labels"])
            weights = StoredWeights(**arrays, shape=shape).checked()
            model = cls(
                weights,
                np.array(header["intercept"], dtype=float).reshape(shape[1]),
                [str(name) for name in header["features"]],
                [label if header["version"] > 1 else str(label) for label in header["labels"]],
                *(dict(header[name]) for name in ("settings", "outcome", "metadata")),
            )
            if not (np.isfinite(weights.data).all() and np.isfinite(model.intercept).all()):
                raise ValueError("its weights are not finite")
            return model

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"weights": self.weights}  # A pickle names no private class.

    @property
    def _version(self) -> int:
        """The oldest format that holds this model. Version 1 has only strings for labels."""
        plain = all(isinstance(label, str) for label in self.labels)
        return 1 if plain and self.metadata.keys().isdisjoint(_VERSION_2_METADATA) else 2


Model.weights = WeightsField()  # Set last, or `dataclass` would take it for a default.


def _plain_label(label: Any) -> str | int | float:
    label = label.item() if getattr(label, "ndim", None) == 0 else label
    return label if type(label) in (bool, int, float) else str(label)


def _as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):  # An array or a scalar of NumPy, JAX or pandas.
        return value.tolist()
    raise TypeError(f"a model's settings and metadata must be JSON values, not {value!r}")


class _Unsupported(Exception):
    """A sound file that this version will not read."""


def _read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise _Unsupported(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
    header = json.loads(archive.read(_HEADER))
    if header["format"] != _FORMAT_NAME:
        raise ValueError("it names another format")
    if header["version"] > FORMAT_VERSION:
        raise _Unsupported(
            f"its format version {header['version']} is newer than {FORMAT_VERSION}, "
            "the latest that this hingejax reads; upgrade hingejax"
        )
    return header


@contextmanager
def _blaming(path: FilePath) -> Iterator[None]:
    """Turns each way in which the containers report damage into one clear error."""
    try:
        yield
    except _Unsupported as error:
        raise ValueError(f"{path}: {error}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(
            f"{path}: not a hingejax model, or a truncated or damaged one ({error})"
        ) from error


def best_classes(X: Any, weights: Any, intercept: Any) -> np.ndarray:
    _require_classes(weights)
    return np.argmax(X @ weights + intercept, axis=1)


def _require_classes(weights: Any) -> None:
    if weights.shape[1] < 2:
        raise ValueError('this needs a score for each class, as "hinge" and "log" loss give')
