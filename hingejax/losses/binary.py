"""Losses of the margin of one score, for labels 0 and 1; and their sums over classes."""

from typing import Any

from hingejax._base.arrays import namespace
from hingejax._base.records import given
from hingejax._base.shapes import Array, Labels, PerExample, Scores
from hingejax.losses.record import Function, Loss, Structure, entropy_terms, finite_log, one_hot

BINARY = "0 or 1"


def margins(scores: Scores, labels: Labels) -> PerExample:
    return (2 * labels - 1) * scores[:, 0]


class BinaryHinge(Loss):
    """`max(0, 1 - margin)`."""

    def __init__(self) -> None:
        structure = Structure("hinge", 1.0, 0.0, BINARY, _majority, _room_in_unit)
        formulas: dict[str, Any] = {
            "residual": _hinge_residual,
            "dual_value": _size,
            "feasible": _within_unit,
        }
        super().__init__(hinge, regression=True, structure=structure, **formulas)


def hinge(scores: Scores, labels: Labels) -> PerExample:
    return namespace(scores).maximum(1 - margins(scores, labels), 0)


def _hinge_residual(scores: Scores, labels: Labels) -> Scores:
    return ((2.0 * labels - 1) * (margins(scores, labels) < 1))[:, None]


def _size(residual: Scores, labels: Labels) -> PerExample:
    return abs(residual[:, 0])


def _majority(mean: Array) -> Array:
    return 2.0 * (mean > 0.5) - 1


class SquaredHinge(Loss):
    """`max(0, 1 - margin)^2`."""

    def __init__(self) -> None:
        super().__init__(
            squared_hinge,
            regression=True,
            smooth=True,
            residual=_squared_residual,
            dual_value=_squared_dual_value,
            feasible=_of_the_labels_sign,
            structure=Structure(
                "squared_hinge", labels=BINARY, best_constant=_mean_sign, room=_room_from_zero
            ),
        )


def squared_hinge(scores: Scores, labels: Labels) -> PerExample:
    return hinge(scores, labels) ** 2


def _squared_residual(scores: Scores, labels: Labels) -> Scores:
    return (2 * (2 * labels - 1) * hinge(scores, labels))[:, None]


def _squared_dual_value(residual: Scores, labels: Labels) -> PerExample:
    return abs(residual[:, 0]) - residual[:, 0] ** 2 / 4


def _of_the_labels_sign(residual: Scores, labels: Labels) -> Scores:
    return namespace(residual).where((residual > 0) == (labels[:, None] > 0), residual, 0)


def _mean_sign(mean: Array) -> Array:
    return 2 * mean - 1


def _room_from_zero(residual: Scores, labels: Labels) -> Scores:
    return abs(residual)


class Logistic(Loss):
    """Binary log loss: `log(1 + exp(s)) - y s`."""

    def __init__(self) -> None:
        super().__init__(
            logistic,
            regression=True,
            smooth=True,
            residual=_logistic_residual,
            dual_value=_binary_entropy,
            feasible=_within_unit,
            structure=Structure("log", 0.0, 1.0, BINARY, _log_odds, _room_in_unit),
        )


def logistic(scores: Scores, labels: Labels) -> PerExample:
    return namespace(scores).logaddexp(0, -margins(scores, labels))


def _logistic_residual(scores: Scores, labels: Labels) -> Scores:
    xp = namespace(scores)
    return ((2 * labels - 1) * xp.exp(-xp.logaddexp(0, margins(scores, labels))))[:, None]


def _binary_entropy(residual: Scores, labels: Labels) -> PerExample:
    xp, wrong = namespace(residual), abs(residual[:, 0])
    return entropy_terms(wrong) + xp.where(wrong < 1, (wrong - 1) * xp.log1p(-wrong), 0)


def _log_odds(mean: Array) -> Array:
    return finite_log(mean) - finite_log(1 - mean)


def _within_unit(residual: Scores, labels: Labels) -> Scores:
    return namespace(residual).clip(residual, labels[:, None] - 1, labels[:, None])


def _room_in_unit(residual: Scores, labels: Labels) -> Scores:
    return abs(residual) * (1 - abs(residual))


class OneVsRest(Loss):
    """The sum over classes of a binary loss, each of one class's score.

    Its formulas take class indices. With several labels, `fit` solves each class on its own.
    """

    def __init__(self, binary: Loss, multilabel: bool = False) -> None:
        kernel = f"ovr_{binary.in_kernel}" if binary.smooth and not multilabel else None
        super().__init__(
            given(_summed, binary.value),
            regression=multilabel,
            smooth=binary.smooth,
            residual=given(by_class, binary.residual),
            dual_value=given(_summed, binary.dual_value),
            feasible=given(by_class, binary.feasible),
            structure=Structure(kernel, best_constant=binary.structure.best_constant),
        )
        self.each_class = binary


def by_class(values: Scores, labels: Labels, formula: Function) -> Scores:
    """Each class of each example is an example to the binary loss."""
    targets = namespace(values).where(one_hot(labels, values.shape[1]), 1.0, 0.0)
    return formula(values.reshape(-1, 1), targets.ravel()).reshape(values.shape)


def _summed(values: Scores, labels: Labels, formula: Function) -> PerExample:
    return by_class(values, labels, formula).sum(axis=1)
