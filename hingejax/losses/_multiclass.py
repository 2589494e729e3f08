"""Losses of one score for each class."""

import numpy as np

from hingejax._pytree import namespace, pytree
from hingejax._shapes import Array, Labels, PerExample, Scores
from hingejax.losses._base import Loss, cancelling, entropy_terms, finite_log
from hingejax.losses._one_score import BinaryHinge, BinaryLoss, Logistic


def _summing_to_zero(values: Scores) -> Scores:
    xp = namespace(values)
    return cancelling(values, _row_sums(xp.maximum(values, 0)), _row_sums(xp.maximum(-values, 0)))


def _row_sums(values: Scores) -> Array:
    return values.sum(axis=1, keepdims=True)


def _own(values: Scores, labels: Labels) -> Array:
    """Each row's value for its label, as a column."""
    return values[np.arange(len(labels)), labels][:, None]


class SimplexLoss(Loss):
    """A loss of one score for each class, whose dual point is a distribution over them."""

    def for_two_classes(self) -> BinaryLoss:
        """The same loss, of the second score's lead over the first."""
        raise NotImplementedError

    @property
    def per_class(self) -> bool:
        return True

    def dual_step(self, dual: Scores, scores: Scores, targets: Scores, curvature: Array) -> Scores:
        """A change of `dual` that raises the dual objective.

        Each score falls by at most `curvature` for each unit that its dual entry rises.
        """
        raise NotImplementedError

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        xp, targets = namespace(residual), self.targets(labels, residual.shape[1])
        rivals = xp.where(targets, 0, xp.minimum(residual, 0))
        mass = -_row_sums(rivals)
        return xp.where(targets, mass, rivals) / xp.maximum(mass, 1)

    def room(self, residual: Scores, labels: Labels) -> Scores:
        return self.targets(labels, residual.shape[1]) - residual

    def sides(self, residual: Scores, labels: Labels) -> tuple[Scores, Scores]:
        return residual, self.room(residual, labels)

    def centred(self, residual: Scores, labels: Labels, totals: Array) -> Scores:
        # Classes that hold too much of the dual give up a share of it in every example, and the
        # others divide that by their need. Unlike scaling rows, this copes with empty classes.
        xp, (imbalance, held) = namespace(residual), totals
        dual = self.targets(labels, residual.shape[1]) - residual
        excess, need = xp.maximum(-imbalance, 0), xp.maximum(imbalance, 0)
        given = dual * xp.where(excess > 0, excess / xp.maximum(held, excess), 0)
        share = xp.where(need > 0, need / need.sum(), 0)
        return self.feasible(residual + given - _row_sums(given) * share, labels)


@pytree
class Hinge(SimplexLoss):
    """Crammer and Singer's loss: `max(0, 1 + max_{k != y} s[k] - s[y])`."""

    smooth = False
    in_kernel = "hinge"
    margin = 1.0

    def for_two_classes(self) -> BinaryLoss:
        return BinaryHinge()

    def lines(self, scores: Scores, labels: Labels) -> Scores:
        """What the loss would be if each class were the best rival; the loss is their maximum."""
        return scores - _own(scores, labels) + ~self.targets(labels, scores.shape[1])

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return self.lines(scores, labels).max(axis=1)

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        lines = self.lines(scores, labels)
        highest = 1.0 * (lines == lines.max(axis=1, keepdims=True))
        return self.targets(labels, scores.shape[1]) - highest / _row_sums(highest)

    def best_constant(self, mean: Array) -> Array:
        return 1.0 * (mean > 0.5)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return _own(residual, labels)[:, 0]

    def dual_step(self, dual: Scores, scores: Scores, targets: Scores, curvature: Array) -> Scores:
        # The projection on the simplex levels the gains of the classes that end up with mass.
        # Guessing those classes spares a sort, and is exact once they stop changing.
        gain = scores + ~targets
        guessed = (dual > 0) | (gain > _row_sums(dual * gain))
        level = _row_sums(guessed * gain) / _row_sums(guessed)
        return _summing_to_zero(namespace(dual).maximum((gain - level) / curvature, -dual))


@pytree
class Log(SimplexLoss):
    """Multinomial log loss: `log(sum_k exp(s[k])) - s[y]`."""

    in_kernel = "log"
    entropy = 1.0

    def for_two_classes(self) -> BinaryLoss:
        return Logistic()

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        # Leaving the label out of the sum keeps the digits of a loss far below 1e-16.
        xp, targets = namespace(scores), self.targets(labels, scores.shape[1])
        rivals = xp.where(targets, -np.inf, scores)
        best = rivals.max(axis=1, keepdims=True)
        lead = best - _own(scores, labels) + xp.log(_row_sums(xp.exp(rivals - best)))
        return xp.logaddexp(0, lead[:, 0])

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        xp, targets = namespace(scores), self.targets(labels, scores.shape[1])
        rivals = xp.where(targets, 0, _softmax(scores))
        return xp.where(targets, _row_sums(rivals), -rivals)

    def best_constant(self, mean: Array) -> Array:
        return finite_log(mean)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        xp, lost = namespace(residual), _own(residual, labels)[:, 0]
        own = xp.where(lost < 1, (lost - 1) * xp.log1p(-lost), 0)
        return own + entropy_terms(xp.maximum(-residual, 0)).sum(axis=1)

    def dual_step(self, dual: Scores, scores: Scores, targets: Scores, curvature: Array) -> Scores:
        # A Newton step, in which `1 / softness` stands for the entropy's curvature. A class with
        # far too much mass must fall in proportion to the logarithm of its excess.
        xp, predicted = namespace(dual), _softmax(scores)
        excess = xp.log(dual) - (scores - scores.max(axis=1, keepdims=True))
        softness = xp.maximum(predicted, dual / xp.maximum(excess, 1))
        free = (predicted - dual) / (1 + curvature * softness)
        reach = softness / (1 + curvature * softness)
        change = free - reach * _row_sums(free) / _row_sums(reach)
        return _summing_to_zero(xp.maximum(change, -dual))


def _softmax(scores: Scores) -> Scores:
    powers = namespace(scores).exp(scores - scores.max(axis=1, keepdims=True))
    return powers / _row_sums(powers)
