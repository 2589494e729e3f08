"""Whether features without a penalty leave a loss of log-odds or of counts with no minimum.

Give each example and rival class a row of `A`, so that `A D` is how the margins change along a
direction `D` of the free weights. The loss falls for ever if `A D >= 0` and `A D != 0`. By
Stiemke's lemma there is no such `D` just when `A^T (1 + u) = 0` for some `u >= 0`. So we minimize
the norm of that vector, and what is left of it is the direction.

Source: Albert and Anderson, "On the existence of maximum likelihood estimates in logistic
regression models" (1984).
"""

import numpy as np
import scipy.linalg

from hingejax._problem.host_matrices import dense
from hingejax._problem.host_problem import HostProblem

MOST_CHECKED = 400  # free weights. The check takes their cube, and more would take seconds.
ROUNDING = 1e-9  # as a share of the largest margin, or of the length of `A^T 1`
MOST_ROUNDS = 50
MESSAGE = (
    "the objective has no minimum: the features with a strength of zero separate some examples "
    "from the rest, so their weights can grow for ever, and only tol decides where they stop; "
    "give them a small strength"
)


def is_separated(problem: HostProblem) -> bool:
    free = [*problem.unpenalized, *[-1] * problem.has_intercept]
    is_plain = problem.loss.in_kernel in ("log", "poisson") and problem.penalty.in_kernel
    if not is_plain or len(free) * problem.num_classes > MOST_CHECKED:
        return False
    kept = problem.example_weights > 0
    X, labels = dense(problem.features.values[:, free])[kept], problem.labels[kept]
    if problem.loss.in_kernel == "poisson":  # Any score may fall, but only if its count is zero.
        X, labels = np.vstack([X, X[labels > 0]]), np.arange(len(X) + (labels > 0).sum()) >= len(X)
    classes, labels = np.unique(labels, return_inverse=True)
    basis = scipy.linalg.orth(X / (abs(X).max(axis=0) + 1e-300), rcond=1e-12)
    return bool(basis.size) and _has_direction(basis, labels, max(len(classes), 2))


def _has_direction(X: np.ndarray, labels: np.ndarray, classes: int) -> bool:
    """Nonnegative least squares, on the rows of `A` that the direction so far violates most."""
    from scipy.optimize import nnls  # slow to import

    each = np.eye(classes)
    total = (X.T @ (classes * each[labels] - 1)).ravel()
    direction, rows = total, np.empty((0, total.size))
    for _ in range(MOST_ROUNDS):
        if np.linalg.norm(direction) <= ROUNDING * (1 + np.linalg.norm(total)):
            return False
        scores = X @ direction.reshape(-1, classes)
        margins = (scores[np.arange(len(X)), labels, None] - scores).ravel()
        if margins.min() >= -ROUNDING * margins.max():
            return True
        examples, rivals = np.divmod(np.argsort(margins)[: 4 * total.size], classes)
        new = X[examples, :, None] * (each[labels[examples]] - each[rivals])[:, None, :]
        rows = np.vstack([rows, new.reshape(len(new), -1)])
        masses = nnls(rows.T, -total, maxiter=100 * len(rows))[0]
        direction, rows = total + masses @ rows, rows[masses > 0]
    return False
