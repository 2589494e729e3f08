"""The blocks `X^T diag(bends) X` of a Hessian, which are most of a second-order step's work."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hingejax._base.shapes import Array, Scores

MOST_BENDS = 2**25  # held at once. With more, the classes take turns.
# From so many blocks, the examples' outer products save more than they cost: half the time of a
# step on digits. With more features they save little, and take much memory.
MANY_BLOCKS, MOST_FEATURES = 10, 200
# Outer products at a time: entries that stay in the cache, but enough rows to repay each sum.
ENTRIES_AT_ONCE, FEWEST_ROWS = 2**20, 256


def by_classes(
    X: Array,
    bends_of: Callable[[Array], Scores],
    classes: int,
    with_diagonal: bool = True,
    is_small: bool = False,
) -> Array:
    """Classes by classes by features by features.

    `bends_of(k)` is row `k` of each example's symmetric matrix. Without `with_diagonal`, the
    block of a class with itself is left undefined.
    """
    every = jnp.arange(classes)
    if len(X) * classes**2 > MOST_BENDS:
        return lax.map(lambda k: grams(X, bends_of(k).T), every)
    first, second, places = _triangle(classes, with_diagonal)
    return grams(X, jax.vmap(bends_of)(every)[first, :, second], is_small)[places]


def grams(X: Array, bends: Array, is_small: bool = False) -> Array:
    """A block for each row of `bends`. If `X` is small, a `vmap` is likely to bring more."""
    (examples, features), blocks = X.shape, len(bends)
    if not is_small and (blocks < MANY_BLOCKS or features > MOST_FEATURES):
        return lax.map(lambda own: (X.T * own) @ X, bends)

    # One product with half of each outer product serves all the blocks, and all of a `vmap`.
    first, second, places = _triangle(features)
    parts = -(-examples // max(ENTRIES_AT_ONCE // len(first), FEWEST_ROWS))

    def by_part(rows: Array) -> Array:
        padded = jnp.pad(rows, ((0, 0), (0, -examples % parts)))
        return padded.reshape(len(rows), parts, -1).swapaxes(0, 1)

    def add(sums: Array, part: tuple[Array, Array]) -> tuple[Array, None]:
        columns, own = part
        return sums + own @ (columns[first] * columns[second]).T, None

    sums, _ = lax.scan(add, jnp.zeros((blocks, len(first))), (by_part(X.T), by_part(bends)))
    return sums[:, places]


def _triangle(size: int, with_diagonal: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and columns of half of a symmetric matrix, and each entry's place among them."""
    first, second = np.triu_indices(size, 0 if with_diagonal else 1)
    places = np.zeros((size, size), int)
    places[first, second] = places[second, first] = np.arange(len(first))
    return first, second, places
