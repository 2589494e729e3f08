"""Checks the parts of a user's own penalty against each other, and names the one at fault.

`W = prox(V, step)` makes `G = (V - W) / step` a subgradient at `W`. There Fenchel's inequality
`value(W) + conjugate(G) >= G . W` is an equality, and a norm has `dual_norm(G) = 1` unless `W = 0`.
"""

import functools
import math

import numpy as np

from hingejax.penalties import BasePenalty, CustomPenalty

SLACK = 1e-4  # relative; a prox may be iterative
SIZES = (30.0, 1.0, 0.03)  # of the points tried, so that some lie on each side of a threshold


def check_parts(penalty: BasePenalty, shape: tuple[int, int]) -> None:
    if isinstance(penalty, CustomPenalty) and (fault := _fault(penalty, shape)):
        raise ValueError(f"the penalty's {fault}")


@functools.lru_cache(maxsize=16)
def _fault(penalty: CustomPenalty, shape: tuple[int, int]) -> str | None:
    import jax

    @jax.jit
    def measure(given: jax.Array) -> tuple:
        found = penalty.prox(given, 0.5)
        slope = (given - found) / 0.5
        values = [
            penalty.value(point) for point in (found, 0 * found, given, 1.01 * found, found / 2)
        ]
        products = [
            (slope * point).sum() for point in (found, 0 * found, given, 1.01 * found, found / 2)
        ]
        return values, products, penalty.conjugate(slope), penalty.dual_norm(slope)

    random = np.random.default_rng(0)
    for size in SIZES:
        with jax.core.eval_context():
            measured = jax.device_get(measure(size * random.normal(size=shape)))
        (values, products), (conjugate, dual_norm) = map(np.array, measured[:2]), measured[2:]
        allowed = SLACK * (abs(values[0]) + abs(products[0])) + 1e-12 * size * math.prod(shape)
        if values[1] != 0 or not values.min() >= 0:
            return "value must be zero at W = 0, and never negative"
        if not (values - values[0] >= products - products[0] - allowed).all():
            return "prox does not minimize step * value(W) + |W - V|^2 / 2, so one of them is wrong"
        on_boundary = penalty.given_conjugate is None and values[0] > 0
        if not dual_norm <= 1 + SLACK or (on_boundary and dual_norm < 1 - SLACK):
            return f"dual_norm does not match its value and prox: it is {dual_norm:.4g}, not 1"
        if not abs(values[0] + conjugate - products[0]) <= allowed:
            if penalty.given_conjugate is None:
                return "value is not a norm, so it needs a conjugate"
            wanted = products[0] - values[0]
            return f"conjugate does not match its value and prox: {conjugate:.4g}, not {wanted:.4g}"
    return None
