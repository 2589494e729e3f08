"""Lays a SciPy matrix out as a `Sparse`. Index arithmetic only, on the host."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hingejax.matrices import Sparse

CHUNK_WIDTH = 8


class Layout(NamedTuple):
    """The room in each batch."""

    chunks: int
    rows: int


def chunks_per_row(matrix: csr_array) -> np.ndarray:
    return -(-np.diff(matrix.indptr) // CHUNK_WIDTH)


def example_layout(matrix: csr_array) -> Layout:
    """About 64 rows a batch, fewer for little data, and more if one row would fill it."""
    chunks = chunks_per_row(matrix)
    mean = max(chunks.mean(), 1)
    room = int(max(mean * np.clip(len(chunks) / 32, 1, 64), chunks.max()))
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

    def laid_out(data: np.ndarray, counts: np.ndarray, width: int, dtype: type) -> np.ndarray:
        places = np.repeat(first_chunk * width - (np.cumsum(counts) - counts), counts)
        places += np.arange(len(places))
        result: np.ndarray = np.zeros(batches * layout.chunks * width, dtype)
        result[places] = data
        return result.reshape(batches, layout.chunks, width)

    lengths = np.diff(matrix.indptr)
    rows = np.full((batches, layout.rows), shape[0], np.int32)
    rows[batch, slot] = names
    arrays = (
        laid_out(matrix.indices, lengths, CHUNK_WIDTH, np.int32),
        laid_out(matrix.data, lengths, CHUNK_WIDTH, np.float64),
        laid_out(np.repeat(slot, chunks), chunks, 1, np.int32)[:, :, 0],
        rows,
        np.int32(len(cuts) - 1),
    )
    return Sparse(*arrays, size=shape)  # type: ignore[arg-type]


def pack_examples(matrix: csr_array, seed: int) -> Sparse:
    """Packs examples in random order, since neighbours in real data are alike."""
    order = np.random.default_rng(seed).permutation(matrix.shape[0])
    shuffled, layout = matrix[order], example_layout(matrix)
    cuts = cut(chunks_per_row(shuffled), np.arange(len(order) + 1), layout)
    return pack(shuffled, order, cuts, layout, len(cuts) - 1, matrix.shape)
