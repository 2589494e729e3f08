"""Constraints: penalties that are infinite outside a set."""

from typing import Any

import numpy as np

from hingejax._base.arrays import is_traced, level_for, namespace
from hingejax._base.numbers import number
from hingejax._base.records import Formula, given
from hingejax._base.shapes import Array, Scalar, Weights
from hingejax.penalties.norms import elastic_net, elastic_prox, root, soft_threshold, strength
from hingejax.penalties.record import Penalty

_ROUNDING = 1 + 1e-12  # A projection lands on the boundary only so nearly.


class L1Ball(Penalty):
    """The constraint `sum |w| <= bound`, under which C has no effect."""

    def __init__(self, bound: Any) -> None:
        bound = number("the bound", bound, zero=True)
        super().__init__(
            given(_in_l1_ball, bound),
            given(_onto_l1_ball, bound),
            conjugate=given(_l1_support, bound),
        )
        self._set(built_in=True, kernel="l1_ball", constraint=True, bound=bound)


def _in_l1_ball(weights: Weights, bound: Any) -> Scalar:
    return _zero_if(abs(weights).sum() <= bound * _ROUNDING)


def _onto_l1_ball(weights: Weights, step: Any, bound: Any) -> Weights:
    xp = namespace(weights)
    projected = soft_threshold(weights, xp.maximum(level_for(abs(weights), bound, axis=None), 0))
    return _within(projected, abs(projected).sum(), bound * (1 + 1e-14))


def _l1_support(correlation: Weights, bound: Any) -> Scalar:
    return bound * abs(correlation).max()


class L2Ball(Penalty):
    """The constraint `sum w^2 <= bound`, under which C has no effect."""

    def __init__(self, bound: Any) -> None:
        bound = number("the bound", bound, zero=True)
        super().__init__(
            given(_in_l2_ball, bound),
            given(_onto_l2_ball, bound),
            conjugate=given(_l2_support, bound),
        )
        self._set(built_in=True, kernel="l2_ball", constraint=True, bound=bound)


def _in_l2_ball(weights: Weights, bound: Any) -> Scalar:
    return _zero_if((weights**2).sum() <= bound * _ROUNDING)


def _onto_l2_ball(weights: Weights, step: Any, bound: Any) -> Weights:
    return _within(weights, root((weights**2).sum()), bound**0.5)


def _l2_support(correlation: Weights, bound: Any) -> Scalar:
    return bound**0.5 * namespace(correlation).linalg.norm(correlation)


class Bounds(Penalty):
    """The constraint `lower <= w <= upper`, with an elastic net if `l1` or `l2` is given.

    Each bound is a number, or has one for each feature or each weight. It may be infinite, and
    zero must lie between the two. `Bounds(lower=0)` makes least squares non-negative.
    """

    def __init__(
        self, lower: Any = -np.inf, upper: Any = np.inf, l1: Any = None, l2: Any = None
    ) -> None:
        lower, upper = (namespace(side).asarray(side, float) for side in (lower, upper))
        lower, upper = (side[:, None] if side.ndim == 1 else side for side in (lower, upper))
        if not (is_traced((lower, upper)) or ((lower <= 0).all() and (upper >= 0).all())):
            raise ValueError("zero must lie between the lower and the upper bound")
        l1, l2 = strength("l1", l1), strength("l2", l2)
        parameters = lower, upper, 0.0 if l1 is None else l1, l2
        super().__init__(
            given(_in_bounds, *parameters),
            given(_into_bounds, *parameters),
            conjugate=given(_bounds_conjugate, *parameters),
            dual_norm=given(_unbounded_share, *parameters)
            if l2 is None and l1 is not None
            else None,
            separable="weights",
        )
        self._set(built_in=True, constraint=l1 is None and l2 is None)


def _in_bounds(weights: Weights, lower: Array, upper: Array, l1: Any, l2: Any) -> Weights:
    return elastic_net(weights, l1, l2) + _zero_if((lower <= weights) & (weights <= upper))


def _into_bounds(
    weights: Weights, step: Any, lower: Array, upper: Array, l1: Any, l2: Any
) -> Weights:
    return namespace(weights).clip(elastic_prox(weights, step, l1, l2), lower, upper)


def _bounds_conjugate(
    correlation: Weights, lower: Array, upper: Array, l1: Any, l2: Any
) -> Weights:
    xp, excess = namespace(correlation), soft_threshold(correlation, l1)
    if l2 is None:
        return xp.where(excess == 0, 0, excess * xp.where(excess > 0, upper, lower))
    best = xp.clip(excess / (2 * l2), lower, upper)
    return excess * best - l2 * best**2


def _unbounded_share(correlation: Weights, lower: Array, upper: Array, l1: Any, l2: Any) -> Weights:
    xp = namespace(correlation)
    return xp.where(xp.isinf(xp.where(correlation > 0, upper, lower)), abs(correlation) / l1, 0)


class Positive(Penalty):
    """A penalty that ignores signs, with the constraint `w >= 0`. `positive=True` stands for it."""

    def __init__(self, penalty: Penalty) -> None:
        duals = {name: getattr(penalty, name) for name in ("conjugate", "dual_norm")}
        super().__init__(
            given(_if_positive, penalty.terms),
            given(_prox_of_positive_part, penalty.prox),
            separable=penalty.separable,
            **{name: dual and given(_of_positive_part, dual) for name, dual in duals.items()},
        )
        self._set(built_in=penalty.built_in, constraint=penalty.constraint)


def _if_positive(weights: Weights, terms: Formula) -> Array:
    return terms(weights) + _zero_if((weights >= 0).all())


def _prox_of_positive_part(weights: Weights, step: Any, prox: Formula) -> Weights:
    return prox(namespace(weights).maximum(weights, 0), step)


def _of_positive_part(correlation: Weights, formula: Formula) -> Array:
    return formula(namespace(correlation).maximum(correlation, 0))


def _zero_if(holds: Array) -> Array:
    return namespace(holds).where(holds, 0.0, np.inf)


def _within(weights: Weights, norm: Scalar, radius: Any) -> Weights:
    xp = namespace(weights)
    return weights * xp.where(norm > radius, radius / xp.where(norm > radius, norm, 1), 1)
