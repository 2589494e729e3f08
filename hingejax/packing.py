"""Lays a SciPy matrix out as a `Sparse`. Index arithmetic only, on the host."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hingejax.matrices import Sparse

CHUNK_WIDTH = 8


class Layout(NamedTuple):
    """The room in each batch."""

    chunks: int
    rows: int


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any = np.float64) -> Any:
    """Zeros on a 64-byte boundary, which JAX on a CPU can use without copying them."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def chunks_per_row(matrix: csr_array) -> np.ndarray:
    return -(-np.diff(matrix.indptr) // CHUNK_WIDTH)


def example_layout(matrix: csr_array, classes: int) -> Layout:
    """Small batches allow long steps, but each must be worth its overhead, and hold any row."""
    chunks = chunks_per_row(matrix)
    mean = max(chunks.mean(), 1)
    room = int(max(mean * np.clip(len(chunks) / 32, 1, max(16, 400 // classes)), chunks.max()))
    return Layout(room, int(np.ceil(1.05 * room / mean)))


def cut(chunks: np.ndarray, allowed: np.ndarray, layout: Layout) -> np.ndarray:
    """The first row of each batch, and then the end: as late as fits, among the `allowed`."""
    chunks_before = np.concatenate([[0], np.cumsum(chunks)])[allowed]
    furthest = np.minimum(
        np.searchsorted(chunks_before, chunks_before + layout.chunks, side="right"),
        np.searchsorted(allowed, allowed + layout.rows, side="right"),
    )
    cuts = [0]
    while cuts[-1] < len(allowed) - 1:
        cuts.append(furthest[cuts[-1]] - 1)
    return allowed[cuts]


def pack(
    matrix: csr_array,
    names: np.ndarray,
    cuts: np.ndarray,
    layout: Layout,
    batches: int,
    shape: tuple[int, int],
) -> Sparse:
    """Packs the rows in their order; row `i` of `matrix` is row `names[i]` of the result."""
    chunks = chunks_per_row(matrix)
    batch = np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
    slot = np.arange(len(chunks)) - cuts[batch]
    chunks_before = np.concatenate([[0], np.cumsum(chunks)])
    first_chunk = batch * layout.chunks + chunks_before[:-1] - chunks_before[cuts[batch]]

    places = np.repeat(first_chunk - chunks_before[:-1], chunks) + np.arange(chunks_before[-1])
    # Only a row's last chunk can be short. A mask of the entries is far smaller than their indices.
    lengths = np.zeros(batches * layout.chunks, np.int8)
    lengths[places] = CHUNK_WIDTH
    short = np.diff(matrix.indptr) % CHUNK_WIDTH
    lengths[(first_chunk + chunks - 1)[short > 0]] = short[short > 0]
    entries = np.tri(CHUNK_WIDTH + 1, CHUNK_WIDTH, -1, bool).take(lengths, axis=0).ravel()

    def laid_out(data: np.ndarray, where: np.ndarray, dtype: type, *width: int) -> np.ndarray:
        result = aligned_zeros((batches, layout.chunks, *width), dtype)
        result.ravel()[where] = data
        return result

    rows = np.full((batches, layout.rows), shape[0], np.int32)
    rows[batch, slot] = names
    arrays = (
        laid_out(matrix.indices, entries, np.int32, CHUNK_WIDTH),
        laid_out(matrix.data, entries, np.float64, CHUNK_WIDTH),
        laid_out(np.repeat(slot, chunks), places, np.int32),
        rows,
        np.int32(len(cuts) - 1),
        np.int32(matrix.shape[1]),
    )
    return Sparse(*arrays, size=shape)  # type: ignore[arg-type]


def pack_examples(matrix: csr_array, seed: int, classes: int) -> Sparse:
    """Packs examples in random order, since neighbours in real data are alike."""
    order = np.random.default_rng(seed).permutation(matrix.shape[0])
    shuffled, layout = matrix[order], example_layout(matrix, classes)
    cuts = cut(chunks_per_row(shuffled), np.arange(len(order) + 1), layout)
    return pack(shuffled, order, cuts, layout, len(cuts) - 1, matrix.shape)
