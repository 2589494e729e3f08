"""The objective and its lower bound in plain NumPy, so that no solver marks its own work.

Weights and duals may be dense or sparse, and no more than a block of scores is ever held.
"""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import entr, logsumexp

_BLOCK = 2**23  # scores
_L1_AND_L2 = {"l1": (1, 0), "l2": (0, 1), "elastic_net": (0.5, 0.5)}


def _entries(array: Any) -> np.ndarray:
    return array.data if scipy.sparse.issparse(array) else array


def _row_norms(array: Any) -> np.ndarray:
    return np.sqrt(scipy.sparse.csr_array(array).power(2).sum(axis=1))


def _total_loss(scores: Any, y: np.ndarray, loss: str) -> float:
    scores, rows = scores.toarray() if scipy.sparse.issparse(scores) else scores, np.arange(len(y))
    if loss == "gaussian":
        return ((scores[:, 0] - y) ** 2).sum() / 2
    scores -= scores[rows, y][:, None]
    if loss == "log":
        return logsumexp(scores, axis=1).sum()
    scores[rows, y] = -1
    return (1 + scores.max(axis=1)).sum()


def objective(X: Any, y: np.ndarray, loss: str, penalty: str, C: float, W: Any) -> float:
    step = _BLOCK // W.shape[1]
    blocks = [slice(start, start + step) for start in range(0, len(y), step)]
    losses = sum(_total_loss(X[rows] @ W, y[rows], loss) for rows in blocks)
    if penalty == "group":
        return float(losses + C * _row_norms(W).sum())
    (l1, l2), entries = _L1_AND_L2[penalty], _entries(W)
    return float(losses + C * (l1 * np.abs(entries).sum() + l2 * (entries**2).sum()))


def bound(X: Any, y: np.ndarray, loss: str, penalty: str, C: float, dual: Any) -> float:
    """No weights have an objective below this. An infeasible `dual` proves nothing."""
    if loss == "gaussian":
        residual = y[:, None] - dual
        gain = residual[:, 0] @ (y - residual[:, 0] / 2)
    else:
        if not (dual.min() >= -1e-12 and np.abs(dual.sum(axis=1) - 1).max() <= 1e-12):
            return 0.0
        rows = np.arange(len(y))
        residual = scipy.sparse.csr_array((np.ones(len(y)), (rows, y)), dual.shape) - dual
        entropy = entr(np.maximum(_entries(dual), 0)).sum()
        gain = residual[rows, y].sum() if loss == "hinge" else entropy
    G = X.T @ residual
    sizes = _row_norms(G) if penalty == "group" else np.abs(_entries(G))
    l1, l2 = _L1_AND_L2["l1" if penalty == "group" else penalty]
    if l2:
        return float(gain - (np.maximum(sizes - C * l1, 0) ** 2).sum() / (4 * C * l2))
    return float(gain) if sizes.max(initial=0) <= C * (1 + 1e-9) else 0.0
