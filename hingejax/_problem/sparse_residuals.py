"""A multiclass loss's formulas on a sparse residual, at a cost that follows its nonzeros.

A formula that treats all rivals alike, and ignores those without mass, gives the same result on a
*packed* row: the label's entry first, then the rivals' entries, then zeros.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from hingejax._base.shapes import Labels, PerExample
from hingejax._problem.problem import ByExample


def _packed(residual: csr_array, labels: Labels) -> Iterator[tuple[np.ndarray, ...]]:
    """Groups of rows of about one length: the rows, their packed values, and each one's class."""
    sizes = np.diff(residual.indptr)
    powers = np.frexp(sizes)[1]
    for power in np.unique(powers):
        rows = np.flatnonzero(powers == power)
        slots = np.arange(sizes[rows].max())
        is_stored = slots < sizes[rows, None]
        places = (residual.indptr[rows, None] + slots) * is_stored
        values, classes = np.where(is_stored, residual.data[places], 0), residual.indices[places]
        is_own = classes == labels[rows, None]
        own = np.where(is_own, values, 0).sum(axis=1, keepdims=True)
        values[is_own] = 0
        yield rows, np.hstack([own, values]), np.hstack([labels[rows, None], classes])


def by_example(formula: ByExample, residual: csr_array, labels: Labels) -> PerExample:
    result = np.empty(len(labels))
    for rows, values, _ in _packed(residual, labels):
        result[rows] = formula(values, np.zeros_like(rows))
    return result


def mapped(formula: ByExample, residual: csr_array, labels: Labels) -> csr_array:
    parts = []
    for rows, values, classes in _packed(residual, labels):
        values = formula(values, np.zeros_like(rows))
        kept = np.nonzero(values)
        parts.append((values[kept], rows[kept[0]], classes[kept]))
    values, rows, classes = map(np.concatenate, zip(*parts, strict=True))
    return _from_entries(values, rows, classes, residual.shape)


def balanced(residual: csr_array, labels: Labels, example_weights: PerExample) -> csr_array:
    """`free_weights.centred`, but what an example gives up goes to a few classes, not to all."""
    examples = np.arange(len(labels))
    dual = _from_entries(np.ones(len(labels)), examples, labels, residual.shape) - residual
    imbalance, held = example_weights @ residual, example_weights @ dual
    excess, need = np.maximum(-imbalance, 0), np.maximum(imbalance, 0)
    if not (excess.any() and need.any()):
        return residual
    given = (dual * np.where(excess > 0, excess / np.maximum(held, excess), 0)).tocsr()
    # The north-west corner rule: supplies and demands lie end to end, and each overlap moves.
    supplies, demands = np.cumsum(example_weights * given.sum(axis=1)), np.cumsum(need)
    demands = np.minimum(demands * (supplies[-1] / demands[-1]), supplies[-1])
    ends = np.union1d(supplies, demands)
    ends = ends[(ends > 0) & (ends <= demands[-1])]
    givers, takers = np.searchsorted(supplies, ends), np.searchsorted(demands, ends)
    passed = np.diff(ends, prepend=0) / example_weights[givers]
    return residual + given - _from_entries(passed, givers, takers, residual.shape)


def _from_entries(
    values: np.ndarray, rows: np.ndarray, classes: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    return csr_array((values, (rows.astype(np.int32), classes.astype(np.int32))), shape=shape)
