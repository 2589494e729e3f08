"""The reduction to principal axes, which leaves an L2 penalty as it is.

Work is in rough nanoseconds.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hingejax._base.shapes import Scores, Weights
from hingejax._cpu.hessian import FLOPS, inner_products
from hingejax._cpu.reductions import Reduction, centred
from hingejax._problem import threads
from hingejax._problem.host_matrices import HostDense, dense
from hingejax._problem.host_problem import HostProblem

MOST_AXES = 1500  # of a rotation. Finding more takes longer than the fit that they speed up.
# Sparse data may be made dense up to so many entries; for a rotation, also if it grows this little.
MOST_DENSIFIED, MOST_GROWTH = 2e7, 4
SAMPLED_PER_FEATURE = 40  # examples, from which to find the axes
NULL = 1e-12  # of the largest singular value. An axis with less is taken for rounding, and dropped.
FAINT = 1e-6  # of the largest variance. With less, `X @ X.T` leaves an axis under ten digits.
# A feature's squared correlations sum to 1 if it has none but with itself. Up to this on average,
# besides what chance adds, we do not rotate.
NEARLY_DIAGONAL = 1.3
TURN_OPERATIONS, FEWEST_TURNED = 5e7, 256  # operations and rows, that a thread rotates at a time


def rotation_work(problem: HostProblem) -> float:
    """Infinite unless the penalty is L2 with one strength, which no rotation changes."""
    penalty, (examples, features) = problem.penalty, problem.features.shape
    if not penalty.smooth:
        return np.inf
    strengths = problem.by_feature(penalty.strengths)[: features - problem.has_intercept]
    rank, grows = min(examples, features), examples * features / max(problem.features.entries, 1)
    if (
        np.ptp(strengths)
        or not strengths[0]
        or rank > MOST_AXES
        or (grows > MOST_GROWTH and examples * features > MOST_DENSIFIED)
    ):
        return np.inf
    products = 1 if examples < features and problem.loss.smooth else 3
    return 3e5 + examples * features * (4 + products * rank / FLOPS) + rank**2 * (100 + rank / 5)


def rotated(problem: HostProblem) -> Reduction:
    """On the principal axes, a step size for each feature undoes all their correlations."""
    examples, features = problem.scores_shape[0], problem.weights_shape[0] - problem.has_intercept
    means = problem.means[:features]

    def less_means(rows: slice) -> np.ndarray:
        block = dense(problem.features.block(rows))[:, :features]
        return block - means if problem.has_intercept else block

    if features <= examples:
        # Any axes are exact, if orthogonal.
        sample = less_means(np.s_[:: max(examples // (SAMPLED_PER_FEATURE * features), 1)])
        products = inner_products(sample.__getitem__, sample.shape)
        if _nearly_diagonal(products, len(sample)):
            return centred(problem)
        axes, given = [np.linalg.eigh(products)[1]], None
    else:
        axes, given = _span_of_rows(less_means(np.s_[:]), problem.loss.smooth)
    if not (rank := axes[-1].shape[1]):
        return Reduction(problem)
    turned = np.empty((examples, rank + problem.has_intercept))

    def turn(rows: slice) -> None:
        turned[rows, rank:] = 1
        turned[rows, :rank] = less_means(rows) @ axes[0] if given is None else given[rows]

    threads.do(turn, threads.spans(examples, max(TURN_OPERATIONS / axes[-1].size, FEWEST_TURNED)))
    strengths = problem.penalty.strengths
    if np.ndim(strengths):
        strengths = np.vstack([np.full((rank, 1), strengths[0, 0]), strengths[features:]])

    def weights_in(weights: Weights) -> Weights:
        weights = dense(weights)
        along = np.linalg.multi_dot([weights[:features].T, *axes]).T
        return np.vstack([along, weights[features:] + means @ weights[:features]])

    def weights_out(weights: Weights) -> Weights:
        plain = np.linalg.multi_dot([*axes, weights[:rank]])
        return np.vstack([plain, weights[rank:] - means @ plain])

    def cleared(weights: Weights, residual: Scores) -> Weights:
        """At the optimum `W = G / (2 C)`, whose zeros are exact."""
        # Log loss has no residual of zero, so there they come only of empty columns.
        sums = (
            problem.moments[1] if problem.loss.structure.entropy else problem.correlation(residual)
        )
        is_zero = dense(sums)[:features] == 0
        blur = weights[:features] * is_zero
        return np.vstack([weights[:features] - blur, weights[features:] + means @ blur])

    changed = replace(
        problem, features=HostDense(turned), penalty=problem.penalty.with_strengths(strengths)
    )
    return Reduction(changed, weights_in, weights_out, cleared=cleared)


def _span_of_rows(X: np.ndarray, is_smooth: bool) -> tuple[list[np.ndarray], Any]:
    """Where the optimum lies: factors of its axes, and the rows along them if those come free."""
    variances, vectors = np.linalg.eigh(inner_products(X.T.__getitem__, X.T.shape))
    kept = variances > FAINT * variances[-1]
    # Repeated rows leave axes that are empty. A large offset leaves some that are only faint.
    if abs(X.T @ vectors[:, ~kept]).max(initial=0) > NULL * np.sqrt(variances[-1]):
        axes, lengths, _ = np.linalg.svd(X.T, full_matrices=False)
        return [axes[:, lengths > NULL * lengths[0]]], None
    vectors, lengths = vectors[:, kept], np.sqrt(variances[kept])
    if is_smooth:  # Multiplying out would double the time of a wide log + L2 fit.
        return [X.T, vectors / lengths], vectors * lengths
    # At a kink, rounding in `X @ X.T` would be an error of first order.
    return [X.T @ (vectors / lengths)], None


def _nearly_diagonal(products: np.ndarray, samples: int) -> bool:
    """Whether the features' correlations are little more than chance would make them."""
    norms = np.sqrt(products.diagonal()) + 1e-150
    mean_square = ((products / norms / norms[:, None]) ** 2).sum() / len(norms)
    return bool(mean_square < NEARLY_DIAGONAL + len(norms) / samples)
