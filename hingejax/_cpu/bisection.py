"""A line search by slopes alone, which keep more digits than values do."""

import math
from collections.abc import Callable

MOST_TRIES = 60


def flat_length(slope: Callable[[float], float], enough: float, longest: float = math.inf) -> float:
    """Where a convex function's slope is within `enough` of zero, or else it is still falling."""
    low, high, length = 0.0, longest, 1.0
    for _ in range(MOST_TRIES):
        if -enough <= (now := slope(length)) <= 0 or (now < 0 and length == longest):
            return length
        # After a steep fall, a gentle rise can be long enough to undo it.
        if 0 < now <= enough and slope(length / 2) <= -now:
            return length
        low, high = (length, high) if now < 0 else (low, length)
        length = min(2 * length, (low + high) / 2)
    return low
