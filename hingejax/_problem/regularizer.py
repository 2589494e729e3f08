"""A penalty as a problem applies it: with each feature's strength, and without the intercept."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from hingejax._base.arrays import namespace, pytree, static
from hingejax._base.shapes import Array, PerFeature, Scalar, Weights
from hingejax.penalties import ElasticNet, L2Ball, Penalty


@pytree
class Regularizer:
    """A strength multiplies a separable penalty's term, and otherwise the feature's weights.

    A strength of zero leaves a weight free. Its dual condition, a correlation of zero, is left to
    the certificate.

    Attributes:
        strengths: a number, a column, or one for each weight.
        held: the weights whose strength is infinite, if there are any.
        skips_last: whether the last row is an intercept that the formula must not see. For the
            kernel's separable penalties, a strength of zero does as well.
    """

    formula: Penalty
    strengths: Any = 1.0
    held: Any = None
    skips_last: bool = static(default=False)

    @property
    def is_elastic(self) -> bool:
        """Whether it is L1, L2 or both."""
        return self.formula.kernel == "elastic_net" and self.held is None

    @property
    def in_kernel(self) -> bool:
        is_by_feature = np.ndim(self.strengths) == 0 or (
            self.is_separable and self.strengths.shape[1] == 1
        )
        return (
            bool(self.formula.kernel)
            and is_by_feature
            and self.held is None
            and not self.skips_last
        )

    @property
    def is_separable(self) -> bool:
        return self.formula.separable is not None

    @property
    def elementwise(self) -> bool:
        return self.formula.separable == "weights"

    @property
    def is_norm(self) -> bool:
        """Whether the dual has a constraint, `dual_norm <= 1`, in place of a term."""
        return self.formula.conjugate is None and self.formula.dual_norm is not None

    @property
    def has_dual(self) -> bool:
        return self.formula.conjugate is not None or self.formula.dual_norm is not None

    @property
    def smooth(self) -> bool:
        return self.is_elastic and self.l1 is None

    @property
    def constraint(self) -> bool:
        return self.formula.constraint

    @property
    def l1(self) -> Any:
        return self.formula.l1

    @property
    def threshold(self) -> Any:
        """Of an elastic net: the correlation under which a weight is zero."""
        return 0.0 if self.l1 is None else self.l1 * self.strengths

    @property
    def curvature(self) -> Any:
        """A lower bound on the second derivative in each weight."""
        return 0.0 if self.formula.l2 is None else 2 * self.formula.l2 * self.strengths

    def with_strengths(self, strengths: Any) -> Self:
        return replace(self, strengths=strengths)

    def terms(self, weights: Weights) -> Array:
        """For each weight, for each feature, or just one; but none for a row that it skips."""
        if not self.is_separable:
            return self.formula.terms(self._seen(weights * self.strengths))
        terms = self.formula.terms(self._seen(weights))
        return terms if _is_one(self.strengths) else self._seen(self.strengths) * terms

    def value(self, weights: Weights) -> Scalar:
        value = namespace(weights).sum(self.terms(weights))
        return (
            value
            if self.held is None
            else namespace(weights).where((self.held * weights).any(), np.inf, value)
        )

    def prox(self, weights: Weights, step: Any) -> Weights:
        """The minimizer of `r(W) + sum (W - weights)^2 / (2 step)`, for steps `1 / metric`."""
        xp, strengths, seen = (
            namespace(weights),
            self._seen(self.strengths),
            self._seen(self._free(weights)),
        )
        if self.is_separable:
            found = self.formula.prox(seen, self._seen(step) * strengths)
        else:
            found = (
                self.formula.prox(seen * strengths, xp.ravel(self._seen(step) * strengths**2)[0])
                / strengths
            )
        return xp.vstack([found, weights[-1:]]) if self.skips_last else found

    @property
    def prox_work(self) -> float:
        """In rough nanoseconds, besides what goes with the number of weights."""
        return 2e5

    def prox_near(self, weights: Weights, step: Any, guess: Weights) -> Weights:
        """`prox`, which may gain from a guess at the result."""
        return self.prox(weights, step)

    def metric(self, scale: PerFeature) -> PerFeature:
        """The nearest to this scale of the features that the prox can work in."""
        if self.is_separable:
            return scale
        xp, squares = namespace(scale), self._seen(self.strengths) ** 2
        shared = xp.mean(self._seen(scale) / squares) * squares + 0 * self._seen(scale)
        return xp.vstack([shared, scale[-1:]]) if self.skips_last else shared

    def conjugate(self, correlation: Weights) -> Any:
        return (
            0.0
            if self.formula.conjugate is None
            else namespace(correlation).sum(self.conjugate_terms(correlation))
        )

    def conjugate_terms(self, correlation: Weights) -> Array:
        terms = self.formula.conjugate(self._per_strength(correlation))
        return (
            self._seen(self.strengths) * terms
            if self.is_separable and not _is_one(self.strengths)
            else terms
        )

    def dual_norm(self, correlation: Weights) -> Any:
        if self.formula.dual_norm is None:
            return 0.0
        return namespace(correlation).max(self.formula.dual_norm(self._per_strength(correlation)))

    def dual_norms(self, correlation: Weights) -> PerFeature | Scalar:
        """A norm's `dual_norm`: of each feature, if it is a sum over them."""
        xp, norms = namespace(correlation), self.formula.dual_norm(self._per_strength(correlation))
        if not (self.is_separable and np.ndim(norms)):
            return xp.max(norms)
        norms = norms.reshape(len(norms), -1).max(axis=1, keepdims=True)
        return xp.vstack([norms, 0 * norms[:1]]) if self.skips_last else norms

    def share_of_threshold(self, correlation: Weights) -> Weights:
        """For the kernel's separable penalties. Below 1, the weight is zero."""
        if self.is_elastic:
            return abs(correlation) / (self.threshold + 1e-300)
        shares = self.formula.dual_norm(correlation) / (self.strengths + 1e-300)
        return namespace(shares).broadcast_to(shares, correlation.shape)

    def along_ray(self, weights: Weights) -> tuple[Any, Any] | None:
        """`a` and `b`, if `r(t W) = a t + b t^2` for `t >= 0`."""
        if self.is_norm or self.smooth:
            return (self.value(weights), 0.0) if self.is_norm else (0.0, self.value(weights))
        if not self.is_elastic:
            return None
        return (self.threshold * abs(weights)).sum(), (self.curvature / 2 * weights**2).sum()

    def for_two_classes(self) -> Self:
        """The penalty of `W = [-w / 2, w / 2]` as one of `w`. No other split of `w` costs less."""
        formula = self.formula
        if formula.kernel == "group":
            formula = ElasticNet(0.5**0.5, None)
        elif formula.kernel == "l2_ball":
            formula = L2Ball(2 * formula.bound)
        elif formula.l2 is not None:
            formula = ElasticNet(formula.l1, formula.l2 / 2)
        return replace(self, formula=formula)

    def as_seen(self, weights: Weights, correlation: Weights) -> tuple[Weights, Weights]:
        """As the formula gets them."""
        weights = weights if self.is_separable else weights * self.strengths
        return self._seen(weights), self._per_strength(correlation)

    def _seen(self, values: Any) -> Any:
        return values[:-1] if self.skips_last and np.ndim(values) else values

    def _free(self, values: Weights) -> Weights:
        return values if self.held is None else namespace(values).where(self.held, 0, values)

    def _per_strength(self, correlation: Weights) -> Weights:
        if _is_one(self.strengths):
            return self._seen(self._free(correlation))
        inverse = 1 / namespace(self.strengths).where(self.strengths > 0, self.strengths, np.inf)
        return self._seen(self._free(correlation) * inverse)


def _is_one(strengths: Any) -> bool:
    return isinstance(strengths, float) and strengths == 1
