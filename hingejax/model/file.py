"""A model's file: a zip archive of `model.json` and NumPy arrays. Loading it runs no code.

The arrays are the nonzero weights, in compressed sparse rows. Weights that are whole multiples of
a step are packed instead, with their features' names, into as few bytes as is simple.
"""

import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from os.path import commonprefix
from typing import IO, Any

import numpy as np

from hingejax.model.saving import FilePath
from hingejax.model.weights import StoredWeights

FORMAT_VERSION = 3
MAX_UNPACKED_BYTES = 2**33
WORD_FEATURES = "word_features"
# An earlier version's reader would misread a model that has one of these.
_VERSION_2_METADATA = (WORD_FEATURES,)
_VERSION_3_METADATA = ("table",)
_VERSION_3_SETTINGS = ("threshold", "offset", "step")
_FORMAT_NAME = "hingejax model"
_HEADER = "model.json"

Header = dict[str, Any]
_Arrays = Mapping[str, np.ndarray]


def write(file: IO[bytes], header: Header, weights: StoredWeights) -> None:
    header = {"format": _FORMAT_NAME, "version": _oldest_version(header), **header}
    arrays: _Arrays = {name: getattr(weights, name) for name in ("data", "indices", "indptr")}
    compression = zipfile.ZIP_DEFLATED
    if _are_multiples(weights.data, header["settings"].get("step")):
        (header, arrays), compression = _packed(header, weights), zipfile.ZIP_LZMA
    text = json.dumps(header, separators=(",", ":"), default=_as_json)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text, compression)
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            # Floats are all but random bits: deflating them takes seconds and saves little.
            entry.compress_type = zipfile.ZIP_STORED if name == "data" else compression
            with archive.open(entry, "w", force_zip64=array.nbytes > 2**30) as member:
                np.save(member, array, allow_pickle=False)


def read(file: IO[bytes]) -> tuple[Header, StoredWeights]:
    with zipfile.ZipFile(file) as archive:
        header = _read_header(archive)
        arrays = {
            name.removesuffix(".npy"): np.load(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
            if name.endswith(".npy")
        }
    if "multiples" in arrays:
        header, arrays = _unpacked(header, arrays)
    shape = len(header["features"]), len(header["labels"])
    weights = StoredWeights(arrays["data"], arrays["indices"], arrays["indptr"], shape)
    return header, weights.checked()


def _oldest_version(header: Header) -> int:
    """Of those that hold this model. Version 1 has only strings for labels."""
    settings, metadata = header["settings"], header["metadata"]
    if (
        settings.get("task", "classification") != "classification"
        or any(settings.get(name) is not None for name in _VERSION_3_SETTINGS)
        or any(name in metadata for name in _VERSION_3_METADATA)
    ):
        return 3
    plain = all(isinstance(label, str) for label in header["labels"])
    return 1 if plain and metadata.keys().isdisjoint(_VERSION_2_METADATA) else 2


def _are_multiples(data: np.ndarray, step: float | None) -> bool:
    if not step:
        return False
    multiples = np.rint(data / step)
    return bool(np.all((multiples * step == data) & (np.abs(multiples) < 2**31)))


def _packed(header: Header, weights: StoredWeights) -> tuple[Header, dict[str, np.ndarray]]:
    """Small numbers compress best, so each name and each place is told by how it differs."""
    data, indices, indptr, _ = weights
    names, lengths = header["features"], np.diff(indptr)
    shared = [len(commonprefix(pair)) for pair in pairwise(["", *names])]  # noqa: RUF071
    gaps, firsts = np.diff(indices, prepend=0), indptr[:-1][lengths > 0]
    gaps[firsts] = indices[firsts]
    multiples = np.rint(data / header["settings"]["step"])
    arrays = {"multiples": multiples, "gaps": gaps, "lengths": lengths, "shared": shared}
    endings = [name[length:] for name, length in zip(names, shared, strict=True)]
    return header | {"features": endings}, {name: _narrow(arrays[name]) for name in arrays}


def _unpacked(header: Header, arrays: _Arrays) -> tuple[Header, dict[str, np.ndarray]]:
    endings = zip(arrays["shared"].tolist(), header["features"], strict=True)
    _, *names = accumulate(endings, lambda last, end: last[: end[0]] + end[1], initial="")
    indptr, sums = (np.append(0, arrays[n].cumsum(dtype=np.int64)) for n in ("lengths", "gaps"))
    indices = sums[1:] - np.repeat(sums[indptr[:-1]], arrays["lengths"])
    data = arrays["multiples"] * float(header["settings"]["step"])
    return header | {"features": names}, {"data": data, "indices": indices, "indptr": indptr}


def _narrow(numbers: Sequence[int] | np.ndarray) -> np.ndarray:
    largest = int(np.abs(numbers).max(initial=0))
    return np.asarray(numbers).astype(np.min_scalar_type(-largest - 1))


def _as_json(value: Any) -> Any:
    if hasattr(value, "tolist"):  # An array or a scalar of NumPy, JAX or pandas.
        return value.tolist()
    raise TypeError(f"a model's settings and metadata must be JSON values, not {value!r}")


class _Unsupported(Exception):
    """A sound file that this version will not read."""


def _read_header(archive: zipfile.ZipFile) -> Header:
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
def blaming(path: FilePath) -> Iterator[None]:
    """Turns each way in which the containers report damage into one clear error."""
    try:
        yield
    except _Unsupported as error:
        raise ValueError(f"{path}: {error}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        LookupError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(
            f"{path}: not a hingejax model, or a truncated or damaged one ({error})"
        ) from error
