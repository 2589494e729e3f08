"""The objective and its lower bound in plain NumPy, so that no solver marks its own work."""

from typing import Any

import numpy as np
from scipy.special import entr, logsumexp


def objective(X: Any, y: np.ndarray, loss: str, penalty: str, C: float, W: np.ndarray) -> float:
    scores, rows = X @ W, np.arange(len(y))
    scores -= scores[rows, y][:, None]
    if loss == "hinge":
        scores[rows, y] = -1
        losses = 1 + scores.max(axis=1)
    else:
        losses = logsumexp(scores, axis=1)
    return float(losses.sum() + C * (np.abs(W) if penalty == "l1" else W**2).sum())


def bound(X: Any, y: np.ndarray, loss: str, penalty: str, C: float, dual: np.ndarray) -> float:
    """No weights have an objective below this. An infeasible `dual` proves nothing."""
    rows = np.arange(len(y))
    residual = -dual
    residual[rows, y] += 1
    G = X.T @ residual
    distributions = dual.min() >= -1e-12 and np.abs(dual.sum(axis=1) - 1).max() <= 1e-12
    if not distributions or (penalty == "l1" and np.abs(G).max() > C * (1 + 1e-9)):
        return 0.0
    gain = residual[rows, y].sum() if loss == "hinge" else entr(np.maximum(dual, 0)).sum()
    return float(gain - (0 if penalty == "l1" else (G**2).sum() / (4 * C)))
