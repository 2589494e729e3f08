"""Losses of a single score: for two classes, and for regression."""

import numpy as np

from hingejax._pytree import namespace, pytree
from hingejax._shapes import Array, Labels, PerExample, Scores
from hingejax.losses._base import Loss, entropy_terms, finite_log


class BinaryLoss(Loss):
    """A loss of the margin of one score, for labels 0 and 1."""

    allowed = "labels that are 0 or 1"

    def allows(self, labels: np.ndarray) -> bool:
        return bool(((labels == 0) | (labels == 1)).all())

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        return namespace(residual).clip(residual, labels[:, None] - 1, labels[:, None])

    def room(self, residual: Scores, labels: Labels) -> Scores:
        return abs(residual) * (1 - abs(residual))


def _margins(scores: Scores, labels: Labels) -> PerExample:
    return (2 * labels - 1) * scores[:, 0]


@pytree
class BinaryHinge(BinaryLoss):
    """`max(0, 1 - margin)`."""

    smooth = False
    in_kernel = "hinge"
    margin = 1.0

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return namespace(scores).maximum(1 - _margins(scores, labels), 0)

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        return ((2.0 * labels - 1) * (_margins(scores, labels) < 1))[:, None]

    def best_constant(self, mean: Array) -> Array:
        return 2.0 * (mean > 0.5) - 1

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return abs(residual[:, 0])


@pytree
class SquaredHinge(BinaryLoss):
    """`max(0, 1 - margin)^2`."""

    in_kernel = "squared_hinge"

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return BinaryHinge().value(scores, labels) ** 2

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        return (2 * (2 * labels - 1) * BinaryHinge().value(scores, labels))[:, None]

    def best_constant(self, mean: Array) -> Array:
        return 2 * mean - 1

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return abs(residual[:, 0]) - residual[:, 0] ** 2 / 4

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        return namespace(residual).where((residual > 0) == (labels[:, None] > 0), residual, 0)

    def room(self, residual: Scores, labels: Labels) -> Scores:
        return abs(residual)


@pytree
class Logistic(BinaryLoss):
    """Binary log loss: `log(1 + exp(s)) - y s`."""

    in_kernel = "log"
    entropy = 1.0

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return namespace(scores).logaddexp(0, -_margins(scores, labels))

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        xp = namespace(scores)
        return ((2 * labels - 1) * xp.exp(-xp.logaddexp(0, _margins(scores, labels))))[:, None]

    def best_constant(self, mean: Array) -> Array:
        return finite_log(mean) - finite_log(1 - mean)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        xp, wrong = namespace(residual), abs(residual[:, 0])
        return entropy_terms(wrong) + xp.where(wrong < 1, (wrong - 1) * xp.log1p(-wrong), 0)


@pytree
class Gaussian(Loss):
    """Least squares: `(s - y)^2 / 2`."""

    in_kernel = "gaussian"

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return (scores[:, 0] - labels) ** 2 / 2

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        return labels[:, None] - scores

    def best_constant(self, mean: Array) -> Array:
        return mean

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return residual[:, 0] * (labels - residual[:, 0] / 2)


@pytree
class Poisson(Loss):
    """Half the Poisson deviance, for counts: `exp(s) - y s + y log(y) - y`."""

    allowed = "labels that are not negative"
    in_kernel = "poisson"

    def allows(self, labels: np.ndarray) -> bool:
        return bool((labels >= 0).all())

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        # In this form, the loss of a near miss keeps its digits.
        xp = namespace(scores)
        excess = scores[:, 0] - xp.log(xp.where(labels > 0, labels, 1))
        return xp.where(labels > 0, labels * (xp.expm1(excess) - excess), xp.exp(excess))

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        return labels[:, None] - namespace(scores).exp(scores)

    def best_constant(self, mean: Array) -> Array:
        return finite_log(mean)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return entropy_terms(labels - residual[:, 0]) - entropy_terms(labels) - residual[:, 0]

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        return namespace(residual).minimum(residual, labels[:, None])

    def room(self, residual: Scores, labels: Labels) -> Scores:
        return labels[:, None] - residual
