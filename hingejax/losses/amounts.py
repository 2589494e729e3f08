"""Losses for regression. The last three are given by their value alone, as a user's may be."""

from typing import Any

from hingejax._base.arrays import namespace
from hingejax._base.numbers import number
from hingejax._base.records import given
from hingejax._base.shapes import Array, Labels, PerExample, Scores
from hingejax.losses.record import Loss, Structure, entropy_terms, finite_log


class Gaussian(Loss):
    """Least squares: `(s - y)^2 / 2`, summed over the outputs if `y` is a matrix."""

    def __init__(self) -> None:
        structure = Structure("gaussian", best_constant=_mean, room=_unlimited)
        formulas: dict[str, Any] = {"residual": _errors, "dual_value": _gaussian_dual_value}
        super().__init__(gaussian, regression=True, smooth=True, structure=structure, **formulas)


def gaussian(scores: Scores, labels: Labels) -> PerExample:
    return _over_outputs(_errors(scores, labels) ** 2) / 2


def _errors(scores: Scores, labels: Labels) -> Scores:
    return labels.reshape(len(labels), -1) - scores


def _gaussian_dual_value(residual: Scores, labels: Labels) -> PerExample:
    return _over_outputs(residual * _errors(residual / 2, labels))


def _over_outputs(terms: Scores) -> PerExample:
    return terms[:, 0] if terms.shape[1] == 1 else terms.sum(axis=1)


def _mean(mean: Array) -> Array:
    return mean


def _unlimited(residual: Scores, labels: Labels) -> Scores:
    return namespace(residual).ones_like(residual)


class Poisson(Loss):
    """Half the Poisson deviance, for counts: `exp(s) - y s + y log(y) - y`."""

    def __init__(self) -> None:
        super().__init__(
            poisson,
            regression=True,
            smooth=True,
            residual=_poisson_residual,
            dual_value=_poisson_dual_value,
            feasible=_at_most_the_count,
            structure=Structure(
                "poisson", labels="not negative", best_constant=finite_log, room=_errors
            ),
        )


def poisson(scores: Scores, labels: Labels) -> PerExample:
    # In this form, the loss of a near miss keeps its digits.
    xp = namespace(scores)
    excess = scores[:, 0] - xp.log(xp.where(labels > 0, labels, 1))
    return xp.where(labels > 0, labels * (xp.expm1(excess) - excess), xp.exp(excess))


def _poisson_residual(scores: Scores, labels: Labels) -> Scores:
    return labels[:, None] - namespace(scores).exp(scores)


def _poisson_dual_value(residual: Scores, labels: Labels) -> PerExample:
    return entropy_terms(labels - residual[:, 0]) - entropy_terms(labels) - residual[:, 0]


def _at_most_the_count(residual: Scores, labels: Labels) -> Scores:
    return namespace(residual).minimum(residual, labels[:, None])


class Quantile(Loss):
    """The pinball loss, `max(q (y - s), (q - 1) (y - s))`, whose minimum is at the quantile `q`."""

    def __init__(self, quantile: Any = 0.5) -> None:
        quantile = number("quantile", quantile, below=1)
        super().__init__(given(pinball, quantile), regression=True, structure=Structure())


def pinball(scores: Scores, labels: Labels, quantile: Any) -> PerExample:
    errors = labels - scores[:, 0]
    return namespace(errors).maximum(quantile * errors, (quantile - 1) * errors)


class Huber(Loss):
    """`(y - s)^2 / 2` up to an error of `delta`, and a straight line beyond."""

    def __init__(self, delta: Any = 1.0) -> None:
        value = given(huber, number("delta", delta))
        super().__init__(value, regression=True, smooth=True, structure=Structure())


def huber(scores: Scores, labels: Labels, delta: Any) -> PerExample:
    errors = labels - scores[:, 0]
    is_near = abs(errors) < delta
    return namespace(errors).where(is_near, errors**2 / 2, delta * (abs(errors) - delta / 2))


class EpsilonInsensitive(Loss):
    """Support vector regression: `max(0, |y - s| - epsilon)`."""

    def __init__(self, epsilon: Any = 0.1) -> None:
        value = given(epsilon_insensitive, number("epsilon", epsilon, zero=True))
        super().__init__(value, regression=True, structure=Structure())


def epsilon_insensitive(scores: Scores, labels: Labels, epsilon: Any) -> PerExample:
    errors = labels - scores[:, 0]
    return namespace(errors).maximum(abs(errors) - epsilon, 0)
