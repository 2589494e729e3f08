"""Solutions at rest: compact in memory, and as plain arrays for a file that holds no pickle."""

import mmap
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from hingejax._problem.host_matrices import sparse
from hingejax._problem.solution import Solution, held, with_fields

MAX_BYTES_IN_MEMORY = 2**25  # A dense array that is larger waits in a temporary file.
_OF_CSR = ("data", "indices", "indptr", "shape")


def _mapped(change: Callable[[Any], Any], solution: Solution) -> Solution:
    arrays = {name: change(held(solution, name)) for name in ("weights", "dual")}
    return with_fields(solution, **arrays)


def compacted(solution: Solution) -> Solution:
    return _mapped(_compact, solution)


def restored(solution: Solution) -> Solution:
    return _mapped(_restored, solution)


def _compact(array: Any) -> Any:
    if scipy.sparse.issparse(array):
        return scipy.sparse.csr_array(array)
    # Of a single column, the rows' starts alone would take half as much room.
    if array.shape[1] > 1 and 4 * np.count_nonzero(array) < array.size:
        return sparse(array)
    if array.nbytes <= MAX_BYTES_IN_MEMORY:
        return array
    with tempfile.TemporaryFile() as file:
        array.tofile(file)
        return np.memmap(file, array.dtype, "r", shape=array.shape)


def _restored(stored: Any) -> Any:
    if scipy.sparse.issparse(stored):
        return stored.copy()
    array = np.array(stored)
    if isinstance(stored.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        stored.base.madvise(mmap.MADV_DONTNEED)  # or the pages just read would stay resident
    return array


def packed(name: str, array: Any) -> dict[str, Any]:
    if not scipy.sparse.issparse(array):
        return {name: array}
    return {f"{name}_{part}": getattr(array.tocsr(), part) for part in _OF_CSR}


def unpacked(name: str, arrays: Mapping[str, np.ndarray]) -> Any:
    if name in arrays:
        return arrays[name]
    *parts, shape = (arrays[f"{name}_{part}"] for part in _OF_CSR)
    matrix = scipy.sparse.csr_array(tuple(parts), shape=tuple(shape))
    matrix.check_format(full_check=True)  # SciPy trusts the indices that it is given.
    return matrix
