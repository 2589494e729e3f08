"""Moore and DeNero's two losses. In both, an example's dual is a distribution over classes."""

from typing import Any

import numpy as np

from hingejax._base.arrays import level_for, namespace
from hingejax._base.shapes import Array, Labels, PerExample, Scores
from hingejax.losses.binary import BinaryHinge, Logistic
from hingejax.losses.record import Loss, Structure, cancelling, entropy_terms, finite_log, one_hot


class Hinge(Loss):
    """Crammer and Singer's loss: `max(0, 1 + max_{k != y} s[k] - s[y])`."""

    def __init__(self) -> None:
        super().__init__(
            hinge,
            _hinge_prox,
            residual=_hinge_residual,
            dual_value=_hinge_dual_value,
            feasible=on_simplex,
            dual_step=_hinge_dual_step,
            structure=Structure("hinge", margin=1.0, best_constant=_majority, room=dual_point),
        )
        self.binary = BinaryHinge()


def lines(scores: Scores, labels: Labels) -> Scores:
    """What hinge loss would be if each class were the best rival."""
    return scores - _own(scores, labels) + ~one_hot(labels, scores.shape[1])


def hinge(scores: Scores, labels: Labels) -> PerExample:
    return lines(scores, labels).max(axis=1)


def _hinge_prox(scores: Scores, labels: Labels, step: Any) -> Scores:
    """The label's score gains `step`, and the highest lines come down to one level by as much."""
    scores = scores + step * one_hot(labels, scores.shape[1])
    heights = lines(scores, labels)
    excess = heights - level_for(heights, step, axis=1)
    return scores - namespace(scores).where(excess > 0, excess, 0)


def _hinge_residual(scores: Scores, labels: Labels) -> Scores:
    heights = lines(scores, labels)
    highest = 1.0 * (heights == heights.max(axis=1, keepdims=True))
    return one_hot(labels, scores.shape[1]) - highest / row_sums(highest)


def _hinge_dual_value(residual: Scores, labels: Labels) -> PerExample:
    return _own(residual, labels)[:, 0]


def _hinge_dual_step(dual: Scores, scores: Scores, targets: Scores, curvature: Array) -> Scores:
    """Each score falls by at most `curvature` for each unit that its dual entry rises."""
    # The projection on the simplex levels the gains of the classes that end up with mass.
    # Guessing those classes spares a sort, and is exact once they stop changing.
    gain = scores + ~targets
    reach = ((dual > 0) | (gain > row_sums(dual * gain))) / curvature
    level = row_sums(reach * gain) / row_sums(reach)
    return _summing_to_zero(namespace(dual).maximum((gain - level) / curvature, -dual))


def _majority(mean: Array) -> Array:
    return 1.0 * (mean > 0.5)


class Log(Loss):
    """Multinomial log loss: `log(sum_k exp(s[k])) - s[y]`."""

    def __init__(self) -> None:
        super().__init__(
            log,
            smooth=True,
            residual=_log_residual,
            dual_value=_log_dual_value,
            feasible=on_simplex,
            dual_step=_log_dual_step,
            structure=Structure("log", entropy=1.0, best_constant=finite_log, room=dual_point),
        )
        self.binary = Logistic()


def log(scores: Scores, labels: Labels) -> PerExample:
    # Leaving the label out of the sum keeps the digits of a loss far below 1e-16.
    xp = namespace(scores)
    rivals = xp.where(one_hot(labels, scores.shape[1]), -np.inf, scores)
    best = rivals.max(axis=1, keepdims=True)
    lead = best - _own(scores, labels) + xp.log(row_sums(xp.exp(rivals - best)))
    return xp.logaddexp(0, lead[:, 0])


def _log_residual(scores: Scores, labels: Labels) -> Scores:
    xp, targets = namespace(scores), one_hot(labels, scores.shape[1])
    rivals = xp.where(targets, 0, _softmax(scores))
    return xp.where(targets, row_sums(rivals), -rivals)


def _log_dual_value(residual: Scores, labels: Labels) -> PerExample:
    """The entropy of the dual point."""
    xp, lost = namespace(residual), _own(residual, labels)[:, 0]
    own = xp.where(lost < 1, (lost - 1) * xp.log1p(-lost), 0)
    return own + entropy_terms(xp.maximum(-residual, 0)).sum(axis=1)


def _log_dual_step(dual: Scores, scores: Scores, targets: Scores, curvature: Array) -> Scores:
    # A Newton step, in which `1 / softness` stands for the entropy's curvature. A class with
    # far too much mass must fall in proportion to the logarithm of its excess.
    xp, predicted = namespace(dual), _softmax(scores)
    excess = xp.log(dual) - (scores - scores.max(axis=1, keepdims=True))
    softness = xp.maximum(predicted, dual / xp.maximum(excess, 1))
    free = (predicted - dual) / (1 + curvature * softness)
    reach = softness / (1 + curvature * softness)
    change = free - reach * row_sums(free) / row_sums(reach)
    return _summing_to_zero(xp.maximum(change, -dual))


def dual_point(residual: Scores, labels: Labels) -> Scores:
    return one_hot(labels, residual.shape[1]) - residual


def on_simplex(residual: Scores, labels: Labels) -> Scores:
    """A residual near this one whose dual point is a distribution."""
    xp, targets = namespace(residual), one_hot(labels, residual.shape[1])
    rivals = xp.where(targets, 0, xp.minimum(residual, 0))
    mass = -row_sums(rivals)
    return xp.where(targets, mass, rivals) / xp.maximum(mass, 1)


def row_sums(values: Scores) -> Array:
    return values.sum(axis=1, keepdims=True)


def _summing_to_zero(values: Scores) -> Scores:
    xp = namespace(values)
    return cancelling(values, row_sums(xp.maximum(values, 0)), row_sums(xp.maximum(-values, 0)))


def _own(values: Scores, labels: Labels) -> Array:
    """Each row's value for its label, as a column."""
    return values[np.arange(len(labels)), labels][:, None]


def _softmax(scores: Scores) -> Scores:
    powers = namespace(scores).exp(scores - scores.max(axis=1, keepdims=True))
    return powers / row_sums(powers)
