"""Whether features without a penalty leave a loss of log-odds or of counts with no minimum.

Give each example and rival class a row of `A`, so that `A D` is how the margins change along a
direction `D` of the free weights. The loss falls for ever if `A D >= 0` and `A D != 0`. A
linear program finds such a direction: maximize the sum of `A D`, with `A D >= 0` and `|D| <= 1`.

Source: Albert and Anderson, "On the existence of maximum likelihood estimates in logistic
regression models" (1984).
"""

import numpy as np
import scipy.linalg

from hingejax._problem.host_matrices import dense
from hingejax._problem.host_problem import HostProblem

MOST_CHECKED, MOST_ROUNDS = 200, 50  # free weights, and programs. More would take many seconds.
# For features of size 1: the violation that the program's solver allows, and a margin far above it.
SLACK, CLEAR_MARGIN = 2e-7, 1e-3
MESSAGE = (
    "the objective has no minimum: the features with a strength of zero separate some examples "
    "from the rest, so their weights can grow for ever, and only tol decides where they stop; "
    "give them a small strength"
)


def is_worth_checking(problem: HostProblem) -> bool:
    free = len(problem.unpenalized)
    return free > 0 and (free + problem.has_intercept) * problem.num_classes <= MOST_CHECKED


def is_separated(problem: HostProblem) -> bool:
    free = np.array([*problem.unpenalized, *[problem.weights_shape[0] - 1] * problem.has_intercept])
    if not (problem.loss.in_kernel in ("log", "poisson") and problem.penalty.in_kernel):
        return False
    kept = problem.example_weights > 0
    X, labels = dense(problem.features.block(np.s_[:], free))[kept], problem.labels[kept]
    if problem.loss.in_kernel == "poisson":  # Any score may fall, but only if its count is zero.
        X, labels = np.vstack([X, X[labels > 0]]), np.arange(len(X) + (labels > 0).sum()) >= len(X)
    classes, labels = np.unique(labels, return_inverse=True)
    # No scale of a row or a column changes the answer. These keep an outlier from hiding the rest.
    X = X / np.ma.median(np.ma.masked_equal(abs(X), 0), axis=0).filled(1)
    X /= abs(X).max(axis=1, keepdims=True) + 1e-300
    basis = scipy.linalg.orth(X, rcond=1e-12) * len(X) ** 0.5
    return bool(basis.size) and _has_direction(basis, labels, max(len(classes), 2))


def _has_direction(X: np.ndarray, labels: np.ndarray, classes: int) -> bool:
    """By cutting planes: a row of `A` joins the program once a direction has violated it."""
    from scipy.optimize import linprog  # slow to import

    each = np.eye(classes)
    total = (X.T @ (classes * each[labels] - 1)).ravel()
    direction, rows = np.sign(total), np.empty((0, total.size))
    for _ in range(MOST_ROUNDS):
        scores = X @ direction.reshape(-1, classes)
        margins = (scores[np.arange(len(X)), labels, None] - scores).ravel()
        if margins.min() >= -SLACK:
            return bool(margins.max() > CLEAR_MARGIN)
        examples, rivals = np.divmod(np.argsort(margins)[: 2 * total.size], classes)
        new = X[examples, :, None] * (each[labels[examples]] - each[rivals])[:, None, :]
        rows = np.vstack([rows, new.reshape(len(new), -1)])
        program = linprog(-total, -rows, np.zeros(len(rows)), bounds=(-1, 1))
        if not program.success:
            break
        direction = program.x
    return False
