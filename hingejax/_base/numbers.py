"""Numbers as users give them, checked. What JAX traces has no value yet, and passes."""

import math
from typing import Any

import numpy as np

from hingejax._base.arrays import is_traced

MAX_MAGNITUDE = 1e100  # its square must leave room in a float64
_NO_PENALTY = (
    '; for next to no penalty use penalty="l2" with a small C, such as 1e-6, and to leave only '
    "some features unpenalized give them feature_strengths of 0"
)


def number(name: str, value: Any, *, zero: bool = False, below: float = math.inf) -> Any:
    """A finite number above zero, or from zero up."""
    if is_traced(value):
        return value
    if np.ndim(value) != 0 or np.asarray(value).dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (math.isfinite(value) and (value > 0 or (zero and value == 0))):
        kind = "finite and not negative" if zero else "positive and finite"
        advice = _NO_PENALTY if name == "C" and value == 0 else ""
        raise ValueError(f"{name} must be {kind}, not {value}{advice}")
    if value >= below:
        raise ValueError(f"{name} must be less than {below:g}, not {value}")
    return float(value)


def finite_array(name: str, values: Any) -> Any:
    if is_traced(values):
        return values.astype(float)
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cSUmM":
            raise TypeError(f"its type is {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    # One pass clears nearly every array: no entry is larger than the root of the sum of squares.
    if array.flags.c_contiguous and np.vdot(array, array) <= MAX_MAGNITUDE**2:
        return array
    largest = max(array.max(initial=0), -array.min(initial=0))
    if not math.isfinite(largest):
        raise ValueError(f"{name} contains NaN or infinite values")
    if largest > MAX_MAGNITUDE:
        raise ValueError(f"{name} contains {largest:.3g}; the limit is {MAX_MAGNITUDE:g}")
    return array
