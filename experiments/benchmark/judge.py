"""The objective and its lower bound in plain NumPy, so that no solver marks its own work.

Weights and duals may be dense or sparse, and no more than a block of scores is ever held.
"""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import entr, huber, kl_div, logsumexp, xlog1py

_BLOCK = 2**23  # scores
_L1_AND_L2 = {"l1": (1, 0), "l2": (0, 1), "elastic_net": (0.5, 0.5), "group": (1, 0)}
_ROUNDING = 1e-9  # of C, or for a free feature of the sizes of its correlation's terms
_DELTA, _EPSILON = 1.0, 0.1  # the defaults of the losses "huber" and "epsilon_insensitive"
_PER_CLASS = "hinge", "log", "squared_hinge"


def _dense(array: Any) -> np.ndarray:
    return array.toarray() if scipy.sparse.issparse(array) else array


def _losses(scores: np.ndarray, y: np.ndarray, loss: str) -> np.ndarray:
    if loss not in _PER_CLASS:
        score, miss = scores[:, 0], abs(scores[:, 0] - y)
        return {
            "gaussian": lambda: miss**2 / 2,
            "logistic": lambda: np.logaddexp(0, (1 - 2 * y) * score),
            "poisson": lambda: kl_div(y, np.exp(score)),
            "quantile": lambda: miss / 2,
            "huber": lambda: huber(_DELTA, miss),
            "epsilon_insensitive": lambda: np.maximum(miss - _EPSILON, 0),
        }[loss]()
    own = np.arange(len(y)), y
    if loss == "squared_hinge":
        scores[own] *= -1
        return (np.maximum(1 + scores, 0) ** 2).sum(axis=1)
    scores -= scores[own][:, None]
    scores[own] = -np.inf
    if loss == "log":
        return np.logaddexp(0, logsumexp(scores, axis=1))
    return np.maximum(1 + scores.max(axis=1), 0)


def _gains(dual: Any, residual: Any, y: np.ndarray, loss: str) -> np.ndarray:
    """Each example's term of the bound, which is minus infinity outside the loss's domain."""
    if loss in ("hinge", "log"):
        is_allowed = dual.min() >= -1e-12 and abs(dual.sum(axis=1) - 1).max() <= 1e-12
        lost = -scipy.sparse.csr_array(residual).minimum(0).sum(axis=1)
        if loss == "log":
            rivals = entr(np.maximum(-_dense(residual), 0)).sum(axis=1)
            lost = rivals - xlog1py(np.maximum(1 - lost, 0), -np.minimum(lost, 1))
        return np.where(is_allowed, lost, -np.inf)
    if loss == "squared_hinge":
        mass = _dense(residual) * np.where(np.arange(dual.shape[1]) == y[:, None], 1, -1)
        return np.where(mass >= 0, mass - mass**2 / 4, -np.inf).sum(axis=1)
    r, mean = _dense(residual)[:, 0], _dense(dual)[:, 0]

    def within(limit: float, gains: np.ndarray) -> np.ndarray:
        return np.where(abs(r) <= limit * (1 + _ROUNDING), gains, -np.inf)

    return {
        "gaussian": lambda: r * (y - r / 2),
        "logistic": lambda: entr(mean) + entr(1 - mean),
        "poisson": lambda: entr(mean) - entr(y) - r,
        "quantile": lambda: within(0.5, r * y),
        "huber": lambda: within(_DELTA, r * (y - r / 2)),
        "epsilon_insensitive": lambda: within(1, r * y - _EPSILON * abs(r)),
    }[loss]()


def _sizes(array: Any, penalty: str, strengths: Any) -> tuple[np.ndarray, Any]:
    """Of each stored entry, or for the group penalty of each row; and its feature's strength."""
    strengths = np.broadcast_to(strengths, array.shape[0])
    if penalty == "group":
        return np.sqrt(scipy.sparse.csr_array(array).power(2).sum(axis=1)), strengths
    if not scipy.sparse.issparse(array):
        return abs(array), strengths[:, None]
    entries = array.tocoo()
    return abs(entries.data), strengths[entries.row]


def objective(
    X: Any,
    y: np.ndarray,
    loss: str,
    penalty: str,
    C: float,
    W: Any,
    counts: Any = 1.0,
    strengths: Any = 1.0,
) -> float:
    """`counts` weigh the examples, and `strengths` the features' penalties."""
    step = _BLOCK // W.shape[1]
    blocks = [slice(start, start + step) for start in range(0, len(y), step)]
    losses = np.concatenate([_losses(_dense(X[rows] @ W), y[rows], loss) for rows in blocks])
    (l1, l2), (sizes, strengths) = _L1_AND_L2[penalty], _sizes(W, penalty, strengths)
    total = np.sum(counts * losses, where=np.asarray(counts) > 0)
    return float(total + C * np.sum(strengths * sizes * (l1 + l2 * sizes)))


def bound(
    X: Any,
    y: np.ndarray,
    loss: str,
    penalty: str,
    C: float,
    dual: Any,
    counts: Any = 1.0,
    strengths: Any = 1.0,
) -> float:
    """No weights have an objective below this. An infeasible `dual` proves nothing."""
    counts, rows = np.broadcast_to(counts, len(y)), np.arange(len(y))
    if loss in _PER_CLASS:
        targets = scipy.sparse.csr_array((np.ones(len(y)), (rows, y)), dual.shape)
        residual = targets - dual
    else:
        residual = y[:, None] - _dense(dual)
    gain = np.sum(counts * _gains(dual, residual, y, loss), where=counts > 0)
    if loss in ("hinge", "log"):  # The rivals' entries keep digits that `1 - A` has lost.
        residual = residual - targets * residual.sum(axis=1)[:, None]
    residual = residual * counts[:, None]
    G, free = X.T @ residual, np.flatnonzero(np.broadcast_to(strengths, X.shape[1]) == 0)
    if len(free):  # A dual is stored as the complement of its residual, and so to about 1e-16.
        terms = abs(X[:, free]).T @ (abs(residual).sum(axis=1) + 1e-6 * counts * (1 + abs(y)))
        if (abs(_dense(G)[free]) > _ROUNDING * terms[:, None]).any():
            return 0.0
    if loss not in (*_PER_CLASS, "logistic") and not _L1_AND_L2[penalty][1]:
        rounding = abs(X).T @ (counts * np.spacing(abs(_dense(dual)[:, 0])))[:, None]
        G = np.maximum(abs(G) - rounding / 2, 0)  # as far as the stored dual's digits can tell
    (l1, l2), (sizes, strengths) = _L1_AND_L2[penalty], _sizes(G, penalty, strengths)
    shares = sizes / np.where(strengths > 0, C * strengths, np.inf)
    if l2:
        gain -= C * np.sum(strengths * np.maximum(shares - l1, 0) ** 2) / (4 * l2)
    is_feasible = np.isfinite(gain) and (l2 or shares.max(initial=0) <= 1 + _ROUNDING)
    return float(gain) if is_feasible else 0.0
