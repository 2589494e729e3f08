"""The group penalty's prox in the metric `I + B B^T`, where `B` has few columns.

With multipliers `Z = B^T (U - V)`, the result `U` is the plain prox of `V - B Z`. The dual in `Z`
is smooth and concave, so Newton's method finds them. `coupled_prox.hpp` has the elastic net's.
"""

from functools import partial

import numpy as np

from hingejax._base.shapes import PerFeature, Weights
from hingejax._cpu.bisection import flat_length
from hingejax._cpu.hessian import definite_factor, solved

MOST_STEPS = 50  # of Newton's method
SETTLED = 1e-6  # of the multipliers' size: a step that ends it, since the next would be its square
FLAT_ENOUGH = 0.3  # of the first slope along a line


def group_prox(B: np.ndarray, thresholds: PerFeature, given: Weights, guess: Weights) -> Weights:
    metric = np.eye(B.shape[1]) + B.T @ B

    def at(Z: np.ndarray) -> tuple[Weights, PerFeature, np.ndarray]:
        """The prox's argument, the share of each row that it cuts, and the dual's gradient."""
        cut = np.minimum(thresholds / _norms(moved := given - B @ Z), 1)
        return moved, cut, -metric @ Z - B.T @ (cut * moved)

    def fall_along(Z: np.ndarray, step: np.ndarray, length: float) -> float:
        return -np.vdot(at(Z + length * step)[2], step)

    def across(cut: PerFeature) -> np.ndarray:
        return np.eye(B.shape[1]) + B.T @ ((1 - cut) * B)

    # The first multipliers would be exact if each row lost the share that the guess implies.
    cut = thresholds / (thresholds + _norms(guess))
    moved, cut, rise = at(Z := np.linalg.solve(across(cut), -B.T @ (cut * given)))
    for _ in range(MOST_STEPS):
        used = cut[:, 0] < 1
        along = (B * np.sqrt(cut) / _norms(moved))[used, :, None] * moved[used, None]
        along = along.reshape(-1, Z.size)
        hessian = np.kron(across(cut), np.eye(Z.shape[1])) + along.T @ along
        step = solved(definite_factor(hessian, bool), rise.ravel()).reshape(Z.shape)
        is_last = not abs(step).max() > SETTLED * abs(Z).max()
        if not is_last:
            enough = FLAT_ENOUGH * np.vdot(rise, step)
            step *= flat_length(partial(fall_along, Z, step), enough, longest=1)
        moved, cut, rise = at(Z := Z + step)
        if is_last:
            break
    return (1 - cut) * moved


def _norms(weights: Weights) -> PerFeature:
    return np.sqrt(np.einsum("jk,jk->j", weights, weights))[:, None] + 1e-150
