"""A trained model, and the one file that holds it.

The file is a zip archive of `model.json` and three NumPy arrays, which are the nonzero weights
in compressed sparse rows. Nothing in it is pickled, so loading runs no code.
"""

import errno
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse

if TYPE_CHECKING:  # Predicting never needs JAX.
    from hingejax import Solution

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 2**33
_FORMAT_NAME = "hingejax model"
_HEADER = "model.json"
_ARRAYS = ("data", "indices", "indptr")

FilePath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Nonzero weights, with the names needed to use them and a record of their training.

    Attributes:
        weights: one row for each of `features` and one column for each of `labels`.
        intercept: one number for each label.
        features: the names of the features that have a nonzero weight.
        labels: the names of the classes.
        settings: what was asked for: the loss, penalty, C and so on.
        outcome: what came of it: objective, gap, converged and iterations.
        metadata: whatever else its maker needs, as JSON values. A tagger keeps word counts here.
    """

    weights: scipy.sparse.csr_matrix
    intercept: np.ndarray
    features: list[str]
    labels: list[str]
    settings: Mapping[str, Any]
    outcome: Mapping[str, Any]
    metadata: Mapping[str, Any]

    @classmethod
    def from_solution(
        cls,
        solution: "Solution",
        *,
        features: Sequence[str],
        labels: Sequence[str],
        settings: Mapping[str, Any],
        metadata: Mapping[str, Any] | None = None,
    ) -> Self:
        """Keeps the features that the solution uses. `features` names every column of X."""
        weights = np.asarray(solution.weights)
        _require_classes(weights)
        if weights.shape != (len(features), len(labels)):
            raise ValueError(
                f"{len(features)} features and {len(labels)} labels "
                f"cannot name weights of shape {weights.shape}"
            )
        used = np.flatnonzero(weights.any(axis=1))
        outcome = {
            "objective": float(solution.objective),
            "gap": float(solution.gap),
            "converged": bool(solution.converged),
            "iterations": int(solution.iterations),
        }
        return cls(
            scipy.sparse.csr_matrix(weights[used]),
            np.asarray(solution.intercept),
            [features[row] for row in used.tolist()],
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
        return best_classes(X, self.weights.toarray(), self.intercept)

    def save(self, path: FilePath) -> None:
        """Writes the model. If that fails or is interrupted, any earlier file stays whole."""
        header = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        header |= {"intercept": self.intercept.tolist()}
        text = json.dumps({"format": _FORMAT_NAME, "version": FORMAT_VERSION} | header)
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
            arrays = [np.load(archive.open(f"{n}.npy"), allow_pickle=False) for n in _ARRAYS]
            shape = len(header["features"]), len(header["labels"])
            model = cls(
                scipy.sparse.csr_matrix(tuple(arrays), shape=shape, dtype=float),
                np.array(header["intercept"], dtype=float).reshape(shape[1]),
                [str(name) for name in header["features"]],
                [str(name) for name in header["labels"]],
                *(dict(header[name]) for name in ("settings", "outcome", "metadata")),
            )
            model.weights.check_format(full_check=True)  # SciPy trusts indices from here on.
            if not (np.isfinite(model.weights.data).all() and np.isfinite(model.intercept).all()):
                raise ValueError("its weights are not finite")
            return model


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


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `path` only once all of it is on disk."""
    with _draft_beside(path) as draft:
        with open(draft, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, os.path.realpath(path))


def best_classes(X: Any, weights: Any, intercept: Any) -> np.ndarray:
    _require_classes(weights)
    return np.argmax(X @ weights + intercept, axis=1)


def _require_classes(weights: Any) -> None:
    if weights.shape[1] < 2:
        raise ValueError('this needs a score for each class, as "hinge" and "log" loss give')


def check_writable(path: FilePath) -> None:
    """Raises now the OSError that saving to `path` would raise after hours of training."""
    with _draft_beside(path) as draft:
        draft.touch()


@contextmanager
def _draft_beside(path: FilePath) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        # A rename would replace a device or a read-only file without complaint.
        if os.fspath(path).endswith(os.sep) or (target.exists() and not target.is_file()):
            raise OSError(errno.EINVAL, "Not a regular file")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "Permission denied")
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, f"cannot write it ({error.strerror})", os.fspath(path)) from None
