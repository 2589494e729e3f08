"""The group penalty's prox in the metric `I + B B^T`, where `B` has few columns.

With multipliers `Z = B^T (U - V)`, the result `U` is the plain prox of `V - B Z`. The dual in `Z`
is smooth and concave, so Newton's method finds them. `coupled_prox.hpp` has the elastic net's.
"""

import numpy as np

from hingejax._base.shapes import PerFeature, Weights
from hingejax._cpu.hessian import definite_factor, solved

MOST_STEPS, MOST_TRIES = 50, 40  # of Newton's method, and of lengths along a line
SETTLED = 1e-6  # of the multipliers' size: a step that ends it, since the next would be its square
FLAT_ENOUGH = 0.3  # of the first slope along a line


def group_prox(B: np.ndarray, thresholds: PerFeature, given: Weights, guess: Weights) -> Weights:
    metric = np.eye(B.shape[1]) + B.T @ B

    def at(Z: np.ndarray) -> tuple[Weights, PerFeature, np.ndarray]:
        """The prox's argument, the share of each row that it cuts, and the dual's gradient."""
        cut = np.minimum(thresholds / _norms(moved := given - B @ Z), 1)
        return moved, cut, -metric @ Z - B.T @ (cut * moved)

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
        first, low, high, length = np.vdot(rise, step), 0.0, 1.0, 1.0
        is_last = not abs(step).max() > SETTLED * abs(Z).max()
        for _ in range(MOST_TRIES):
            moved, cut, rise = at(Z + length * step)
            slope = np.vdot(rise, step)
            if is_last or abs(slope) <= FLAT_ENOUGH * first or (slope > 0 and length == 1):
                break
            low, high = (length, high) if slope > 0 else (low, length)
            length = (low + high) / 2
        Z += length * step
        if is_last:
            break
    return (1 - cut) * moved


def _norms(weights: Weights) -> PerFeature:
    return np.sqrt(np.einsum("jk,jk->j", weights, weights))[:, None] + 1e-150
