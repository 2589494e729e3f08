"""Penalties `r(W)`, each with its prox and its side of the certificate.

For any `G` whose `dual_norm` is at most 1, and for every `W`,

    r(W) >= G . W - conjugate(G)

A penalty's strengths are its pytree leaves, so they can be vmapped and differentiated.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from hingejax._pytree import iterate_while, namespace, pytree, static
from hingejax._shapes import Array, PerFeature, Scalar, Weights


class BasePenalty:
    """The defaults claim nothing about the penalty's structure."""

    # A constraint is zero where it holds and infinite elsewhere.
    constraint: ClassVar[bool] = False
    takes_numpy: ClassVar[bool] = True  # or else its formulas need JAX

    def value(self, weights: Weights) -> Scalar:
        raise NotImplementedError

    def prox(self, weights: Weights, step: Any) -> Weights:
        """The minimizer of `step * r(W) + |W - weights|^2 / 2`."""
        raise NotImplementedError

    def prox_near(self, weights: Weights, step: Any, guess: Weights) -> Weights:
        """`prox`, which may gain from a guess at the result."""
        return self.prox(weights, step)

    def conjugate(self, correlation: Weights) -> Any:
        return 0.0

    def dual_norm(self, correlation: Weights) -> Any:
        return 0.0

    def along_ray(self, weights: Weights) -> tuple[Any, Any] | None:
        """`a` and `b`, if `r(t W) = a t + b t^2` for `t >= 0`."""
        return (self.value(weights), 0.0) if self.is_norm else None

    @property
    def is_norm(self) -> bool:
        """Whether the dual has a constraint, `dual_norm <= 1`, in place of a term."""
        return False

    @property
    def curvature(self) -> Any:
        """A lower bound on the second derivative in each weight."""
        return 0.0

    def for_two_classes(self) -> Self:
        """The penalty of `W = [-w / 2, w / 2]` as one of `w`. No other split of `w` costs less."""
        raise NotImplementedError


class SeparablePenalty(BasePenalty):
    """A sum over features. Its prox takes a step per feature, and `strengths` scales each term.

    A strength of zero leaves a feature free, as the intercept is. Its dual condition, a correlation
    of zero, is left to the problem.
    """

    strengths: Any
    elementwise: ClassVar[bool] = False  # whether it is a sum over single weights too

    def share_of_threshold(self, correlation: Weights) -> Weights:
        """Each correlation as a share of its threshold. Below 1, the weight is zero."""
        raise NotImplementedError

    def dual_norm(self, correlation: Weights) -> Any:
        if not self.is_norm:
            return 0.0
        shares = self.share_of_threshold(correlation)
        return namespace(shares).where(self.strengths > 0, shares, 0).max()

    def with_strengths(self, strengths: Any) -> Self:
        return replace(self, strengths=strengths)  # type: ignore[type-var]


@pytree
class ElasticNet(SeparablePenalty):
    """`l1 * sum |w| + l2 * sum w^2`. Either term may be `None`.

    >>> float(hingejax.ElasticNet(l1=1.0, l2=0.5).value(jnp.array([[2.0, -1.0]])))
    5.5
    """

    elementwise = True
    l1: Any = 0.5
    l2: Any = 0.5
    strengths: Any = 1.0

    @property
    def threshold(self) -> Any:
        return 0.0 if self.l1 is None else self.l1 * self.strengths

    @property
    def curvature(self) -> Any:
        return 0.0 if self.l2 is None else 2 * self.l2 * self.strengths

    @property
    def is_norm(self) -> bool:
        return self.l2 is None

    def value(self, weights: Weights) -> Scalar:
        return sum(self.along_ray(weights))

    def along_ray(self, weights: Weights) -> tuple[Any, Any]:
        linear = 0.0 if self.l1 is None else (self.threshold * abs(weights)).sum()
        return linear, 0.0 if self.l2 is None else (self.curvature / 2 * weights**2).sum()

    def prox(self, weights: Weights, step: Any) -> Weights:
        return soft_threshold(weights, step * self.threshold) / (1 + step * self.curvature)

    def conjugate(self, correlation: Weights) -> Any:
        if self.is_norm:
            return 0.0
        xp, curvature = namespace(correlation, self.curvature), self.curvature
        excess = correlation if self.l1 is None else soft_threshold(correlation, self.threshold)
        return (excess**2 / (2 * xp.where(self.strengths > 0, curvature, np.inf))).sum()

    def share_of_threshold(self, correlation: Weights) -> Weights:
        return abs(correlation) / (self.threshold + 1e-300)

    def for_two_classes(self) -> Self:
        return replace(self, l2=None if self.l2 is None else self.l2 / 2)


def soft_threshold(values: Array, threshold: Any) -> Array:
    return values - namespace(values, threshold).clip(values, -threshold, threshold)


@pytree
class Group(SeparablePenalty):
    """`sum_j |W[j]|_2`, which drops a feature for all classes at once."""

    strengths: Any = 1.0

    @property
    def is_norm(self) -> bool:
        return True

    def norms(self, weights: Weights) -> PerFeature:
        return namespace(weights).linalg.norm(weights, axis=1, keepdims=True)

    def value(self, weights: Weights) -> Scalar:
        return (self.strengths * self.norms(weights)).sum()

    def prox(self, weights: Weights, step: Any) -> Weights:
        norms, cut = self.norms(weights), step * self.strengths
        return weights * namespace(weights).where(norms > cut, 1 - cut / norms, 0)

    def share_of_threshold(self, correlation: Weights) -> Weights:
        norms = self.norms(correlation) / (self.strengths + 1e-300)
        return namespace(norms).broadcast_to(norms, correlation.shape)

    def for_two_classes(self) -> Any:
        return ElasticNet(l1=0.5**0.5, l2=None, strengths=self.strengths)


# A projection lands on the boundary only up to rounding.
_ROUNDING = 1 + 1e-12


@pytree
class L1Ball(BasePenalty):
    """The constraint `sum |w| <= bound`, under which C has no effect."""

    bound: Any
    constraint = True

    def value(self, weights: Weights) -> Scalar:
        return namespace(weights).where(abs(weights).sum() <= self.bound * _ROUNDING, 0, np.inf)

    def prox(self, weights: Weights, step: Any) -> Weights:
        # Michelot's method: the threshold rises until the same entries stay above it.
        xp, sizes = namespace(weights), abs(weights)

        def raised(threshold: Scalar) -> Scalar:
            above = sizes > threshold
            return ((above * sizes).sum() - self.bound) / xp.maximum(above.sum(), 1)

        threshold, _ = iterate_while(
            lambda pair: pair[1] > pair[0],
            lambda pair: (pair[1], raised(pair[1])),
            (xp.zeros(()), raised(xp.zeros(()))),
        )
        projected = soft_threshold(weights, threshold)
        return _within(projected, abs(projected).sum(), self.bound)

    def conjugate(self, correlation: Weights) -> Scalar:
        return self.bound * abs(correlation).max()

    def for_two_classes(self) -> Self:
        return self


@pytree
class L2Ball(BasePenalty):
    """The constraint `sum w^2 <= bound`, under which C has no effect."""

    bound: Any
    constraint = True

    def value(self, weights: Weights) -> Scalar:
        return namespace(weights).where((weights**2).sum() <= self.bound * _ROUNDING, 0, np.inf)

    def prox(self, weights: Weights, step: Any) -> Weights:
        return _within(weights, namespace(weights).linalg.norm(weights), self.bound**0.5)

    def conjugate(self, correlation: Weights) -> Scalar:
        return self.bound**0.5 * namespace(correlation).linalg.norm(correlation)

    def for_two_classes(self) -> Self:
        return replace(self, bound=2 * self.bound)


def _within(weights: Weights, norm: Scalar, radius: Any) -> Weights:
    return weights * namespace(weights).where(norm > radius, radius / norm, 1)


@pytree
class CustomPenalty(BasePenalty):
    """What `Penalty` returns."""

    takes_numpy = False
    value: Callable[[Weights], Scalar] = static()  # type: ignore[assignment]
    prox: Callable[[Weights, Any], Weights] = static()  # type: ignore[assignment]
    given_conjugate: Callable[[Weights], Scalar] | None = static()
    given_dual_norm: Callable[[Weights], Scalar] | None = static()

    @property
    def is_norm(self) -> bool:
        return self.given_dual_norm is not None

    def conjugate(self, correlation: Weights) -> Any:
        return self.given_conjugate(correlation) if self.given_conjugate else 0.0

    def dual_norm(self, correlation: Weights) -> Any:
        return self.given_dual_norm(correlation) if self.given_dual_norm else 0.0


def Penalty(
    value: Callable[[Weights], Scalar],
    prox: Callable[[Weights, Scalar], Weights],
    *,
    conjugate: Callable[[Weights], Scalar] | None = None,
    dual_norm: Callable[[Weights], Scalar] | None = None,
) -> BasePenalty:
    """A convex penalty of your own, which is zero at `W = 0` and never negative.

    `prox(V, step)` minimizes `step * value(W) + |W - V|^2 / 2`. A norm gives its `dual_norm`;
    any other penalty gives its `conjugate`, `max_W G . W - value(W)`.

    >>> frobenius = hingejax.Penalty(
    ...     value=jnp.linalg.norm,
    ...     prox=lambda V, step: V * (1 - step / jnp.maximum(jnp.linalg.norm(V), step)),
    ...     dual_norm=jnp.linalg.norm,
    ... )
    >>> hingejax.fit(np.eye(3), [0, 1, 2], loss="log", penalty=frobenius, C=0.1).converged
    True
    """
    if conjugate is None and dual_norm is None:
        raise ValueError("a penalty needs its conjugate or its dual_norm, to be certified")
    return CustomPenalty(value, prox, conjugate, dual_norm)


PENALTIES: dict[str, BasePenalty] = {
    "l1": ElasticNet(l1=1.0, l2=None),
    "l2": ElasticNet(l1=None, l2=1.0),
    "elastic_net": ElasticNet(),
    "elasticnet": ElasticNet(),
    "group": Group(),
}
