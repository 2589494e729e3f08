"""The group penalty's prox in the metric `I + B B^T`, where `B` has few columns.

With multipliers `Z = B^T (U - V)`, the result `U` is the plain prox of `V - B Z`. The dual in `Z`
is smooth and concave, so Newton's method finds them. `coupled_prox.hpp` has the elastic net's.
"""

import numpy as np

from hingejax._base.shapes import PerFeature, Weights
from hingejax._cpu.hessian import definite_factor, solved

MOST_STEPS, MOST_TRIES = 50, 40  # of Newton's method, and of lengths along a line
SETTLED = 1e-9  # of the multipliers' size: a step that ends it, since the next would be its square
FLAT_ENOUGH = 0.3  # of the first slope along a line


def group_prox(B: np.ndarray, thresholds: PerFeature, given: Weights, guess: Weights) -> Weights:
    def shares_kept(moved: Weights) -> tuple[PerFeature, PerFeature]:
        norms = _norms(moved)
        return np.maximum(1 - thresholds / norms, 0), norms

    def gradient(Z: np.ndarray) -> np.ndarray:
        moved = given - B @ Z
        return B.T @ (shares_kept(moved)[0] * moved - given) - Z

    # The first multipliers would be exact if each row kept the share that the guess implies.
    kept = 1 / (1 + thresholds / _norms(guess))
    Z = np.linalg.solve(np.eye(B.shape[1]) + B.T @ (kept * B), B.T @ ((kept - 1) * given))
    rise = gradient(Z)
    for _ in range(MOST_STEPS):
        kept, norms = shares_kept(moved := given - B @ Z)
        used = kept[:, 0] > 0
        along = (B * np.sqrt(1 - kept) / norms)[used, :, None] * moved[used, None]
        along = along.reshape(-1, Z.size)
        across = np.eye(len(Z)) + B.T @ (kept * B)
        hessian = np.kron(across, np.eye(Z.shape[1])) + along.T @ along
        step = solved(definite_factor(hessian, bool), rise.ravel()).reshape(Z.shape)
        first, low, high, length = np.vdot(rise, step), 0.0, 1.0, 1.0
        if not abs(step).max() > SETTLED * abs(Z).max():
            Z += step
            break
        for _ in range(MOST_TRIES):
            slope = np.vdot(rise := gradient(Z + length * step), step)
            if -FLAT_ENOUGH * first <= slope and (length == 1 or slope <= FLAT_ENOUGH * first):
                break
            low, high = (length, high) if slope > 0 else (low, length)
            length = (low + high) / 2
        Z += length * step
    return shares_kept(moved := given - B @ Z)[0] * moved


def _norms(weights: Weights) -> PerFeature:
    return np.sqrt(np.einsum("jk,jk->j", weights, weights))[:, None] + 1e-150
