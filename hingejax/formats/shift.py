"""Noticing svmlight rows that count their features from 0 where training's counted from 1, or
the other way round. No file says which it does, so the evidence is in the indices that occur."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hingejax.formats.svmlight import Rows

_COMMONEST = 64
_ENOUGH_ROWS = 30  # With fewer, how often an index occurs is mostly chance.


def index_profile(shares: Mapping[int, float]) -> dict[str, float]:
    """Of the rows that have each index, in order: the first's share, the last's and the largest."""
    indices = list(shares)
    kept = {*indices[:1], *indices[-1:], *sorted(indices, key=lambda i: -shares[i])[:_COMMONEST]}
    return {str(index): round(shares[index], 4) for index in sorted(kept)}


def profile_of_columns(shares: np.ndarray) -> dict[str, float]:
    """The same for a matrix, from each column's share."""
    commonest = np.argsort(-shares, kind="stable")[:_COMMONEST]
    telling = np.union1d([0, len(shares) - 1], commonest[shares[commonest] > 0])
    return index_profile(dict(zip(telling.tolist(), shares[telling].tolist(), strict=True)))


def index_shift(rows: Rows, metadata: Mapping[str, Any], features: Sequence[str]) -> int:
    """1 or -1 if the rows' indices look that much higher than training's, and otherwise 0.

    Where a model's `metadata` has no profile of its training rows, its `features` give the range.
    """
    shares, profile = shares_of(rows), metadata.get("index_profile", {})
    known = [int(name) for name in profile or features if name.isdecimal()]
    if len(known) < 2 or not shares:
        return 0

    def misfit(shift: int) -> float:
        return sum((shares.get(int(i) + shift, 0) - share) ** 2 for i, share in profile.items())

    for shift in 1, -1:
        if (min(shares), max(shares)) == (min(known) + shift, max(known) + shift):
            return shift
        if len(rows.labels) >= _ENOUGH_ROWS and misfit(shift) < misfit(0) / 4:
            return shift
    # A loader made a matrix's columns, and may have taken 1 off each index. The rows must show it.
    if metadata.get("of_columns") and 0 not in shares:
        is_enough = len(rows.labels) >= _ENOUGH_ROWS and max(shares) <= max(known)
        return 0 if is_enough and misfit(0) < misfit(1) / 4 else 1
    return 0


def shares_of(rows: Rows) -> dict[int, float]:
    counts = np.bincount(rows.X.indices, minlength=rows.X.shape[1])
    return dict(zip(map(int, rows.feature_names), (counts / rows.X.shape[0]).tolist(), strict=True))
