"""Losses, each with what a certificate needs of it.

A loss maps an example's scores `s = x W` and its label `y` to a number that is never negative.
Its dual variable is the *residual* `r`: the negative gradient at the optimum, which is the
target (a one-hot row, or `y` itself) minus the dual point `A`. For every `s`,

    loss(s, y) >= dual_value(r, y) - r . s

and that one inequality is the source of every lower bound in this library.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr, logsumexp, xlogy
from jaxtyping import Array, Float, Shaped

from hingejax._pytree import pytree, static

Scores = Float[Array, "examples classes"]
Labels = Shaped[Array, " examples"]
PerExample = Float[Array, " examples"]
# Sums over each example's classes, broadcast back; the solver knows how they are laid out.
ClassTotal = Callable[[Array], Array]
# Sums over all examples, on whichever devices they are.
ExampleTotal = Callable[[Array], Array]


class Loss:
    """The defaults suit a smooth loss of one score per example."""

    smooth: ClassVar[bool] = True
    allowed: ClassVar[str]  # the labels that `allows` accepts, in words

    @property
    def per_class(self) -> bool:
        """Whether labels are class indices, with one score for each class."""
        return False

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        raise NotImplementedError

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        raise NotImplementedError

    def best_constant(self, mean: Array) -> Array:
        """The best scores for all examples at once, from the mean of their targets."""
        raise NotImplementedError

    def allows(self, labels: np.ndarray) -> bool:
        return True

    def targets(self, labels: Any, columns: int) -> Any:
        return labels[:, None] == np.arange(columns) if self.per_class else labels[:, None]

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        return -jax.grad(lambda scores: self.value(scores, labels).sum())(scores)

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        """Moves a residual into the domain of `dual_value`, which rounding may have left."""
        return residual

    def centred(self, residual: Scores, labels: Labels, total: ExampleTotal) -> Scores:
        """Makes each column sum to zero, as the dual of a free intercept demands."""
        return cancelling(residual, total)


def cancelling(values: Array, total: Callable[[Array], Array]) -> Array:
    """Shrinks the larger of the positive and the negative part, so that the total is zero."""
    rise, fall = total(jnp.maximum(values, 0)), total(jnp.maximum(-values, 0))
    own = jnp.where(values > 0, rise, fall)
    return values * jnp.where(own > 0, jnp.minimum(rise, fall) / own, 0)


def _finite_log(values: Array) -> Array:
    return jnp.log(jnp.maximum(values, 1e-30))


class SimplexLoss(Loss):
    """A loss whose dual point is a distribution over the classes.

    `loss(s, y) = max_A  A . (s + margin * (1 - Y)) + entropy * H(A) - s[y]`
    """

    margin: ClassVar[float]
    entropy: ClassVar[float]

    @property
    def per_class(self) -> bool:
        return True

    def dual_step(
        self, dual: Array, scores: Array, targets: Array, curvature: Array, total: ClassTotal
    ) -> Array:
        """A change of `dual` that raises the dual objective.

        Each score falls by at most `curvature` for each unit that its dual entry rises.
        """
        raise NotImplementedError

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        targets = self.targets(labels, residual.shape[1])
        rivals = jnp.where(targets, 0, jnp.minimum(residual, 0))
        mass = -rivals.sum(axis=1, keepdims=True)
        return jnp.where(targets, mass, rivals) / jnp.maximum(mass, 1)

    def centred(self, residual: Scores, labels: Labels, total: ExampleTotal) -> Scores:
        # Classes that hold too much of the dual give up a share of it in every example, and the
        # others divide that by their need. Unlike scaling rows, this copes with empty classes.
        dual = self.targets(labels, residual.shape[1]) - residual
        imbalance = total(residual)
        excess, need = jnp.maximum(-imbalance, 0), jnp.maximum(imbalance, 0)
        given = dual * jnp.where(excess > 0, excess / jnp.maximum(total(dual), excess), 0)
        share = jnp.where(need > 0, need / need.sum(), 0)
        return self.feasible(residual + given - given.sum(axis=1, keepdims=True) * share, labels)


@pytree
class Hinge(SimplexLoss):
    """Crammer and Singer's loss: `max(0, 1 + max_{k != y} s[k] - s[y])`."""

    smooth = False
    margin = 1.0
    entropy = 0.0

    def lines(self, scores: Scores, labels: Labels) -> Scores:
        """What the loss would be if each class were the best rival; the loss is their maximum."""
        targets = self.targets(labels, scores.shape[1])
        own = jnp.take_along_axis(scores, labels[:, None], axis=1, mode="clip")
        return jnp.where(targets, 0, 1 + (scores - own))

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return self.lines(scores, labels).max(axis=1)

    def best_constant(self, mean: Array) -> Array:
        return jnp.where(mean > 0.5, 1.0, 0.0)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return jnp.where(self.targets(labels, residual.shape[1]), residual, 0).sum(axis=1)

    def dual_step(
        self, dual: Array, scores: Array, targets: Array, curvature: Array, total: ClassTotal
    ) -> Array:
        # The projection on the simplex levels the gains of the classes that end up with mass.
        # Guessing those classes spares a sort, and is exact once they stop changing.
        gain = scores + ~targets
        reach = jnp.where((dual > 0) | (gain > total(dual * gain)), 1 / curvature, 0)
        level = total(reach * gain) / total(reach)
        return cancelling(jnp.maximum((gain - level) / curvature, -dual), total)


@pytree
class Log(SimplexLoss):
    """Multinomial log loss: `log(sum_k exp(s[k])) - s[y]`."""

    margin = 0.0
    entropy = 1.0

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        own = jnp.take_along_axis(scores, labels[:, None], axis=1, mode="clip")
        # Leaving the label out of the sum keeps the digits of a loss far below 1e-16.
        rivals = jnp.where(self.targets(labels, scores.shape[1]), -jnp.inf, scores - own)
        return jnp.logaddexp(0, logsumexp(rivals, axis=1))

    def best_constant(self, mean: Array) -> Array:
        return _finite_log(mean)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        targets = self.targets(labels, residual.shape[1])
        lost = jnp.where(targets, residual, 0).sum(axis=1)
        own = jnp.where(lost < 1, (lost - 1) * jnp.log1p(-lost), 0)
        return own + entr(jnp.maximum(-residual, 0)).sum(axis=1)

    def dual_step(
        self, dual: Array, scores: Array, targets: Array, curvature: Array, total: ClassTotal
    ) -> Array:
        # A Newton step, in which `1 / softness` bounds the entropy's curvature. A class with far
        # too much mass must fall in proportion to its log ratio, for which float32 is enough.
        predicted = jax.nn.softmax(scores)
        ratio = jnp.log(dual.astype(jnp.float32)) - (scores - scores.max(axis=1, keepdims=True))
        softness = jnp.maximum(predicted, dual / jnp.maximum(ratio, 1))
        free = (predicted - dual) / (1 + curvature * softness)
        reach = softness / (1 + curvature * softness)
        return cancelling(jnp.maximum(free - reach * total(free) / total(reach), -dual), total)


@pytree
class Logistic(Loss):
    """Binary log loss of one score, for labels 0 and 1: `log(1 + exp(s)) - y s`."""

    allowed = "labels that are 0 or 1"

    def allows(self, labels: np.ndarray) -> bool:
        return bool(np.isin(labels, (0, 1)).all())

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return jax.nn.softplus((1 - 2 * labels) * scores[:, 0])

    def best_constant(self, mean: Array) -> Array:
        return _finite_log(mean) - _finite_log(1 - mean)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        wrong = jnp.abs(residual[:, 0])
        return entr(wrong) + entr(1 - wrong)

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        return jnp.clip(residual, labels[:, None] - 1, labels[:, None])


@pytree
class Gaussian(Loss):
    """Least squares: `(s - y)^2 / 2`."""

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return (scores[:, 0] - labels) ** 2 / 2

    def best_constant(self, mean: Array) -> Array:
        return mean

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return residual[:, 0] * (labels - residual[:, 0] / 2)


@pytree
class Poisson(Loss):
    """Half the Poisson deviance, for counts: `exp(s) - y s + y log(y) - y`."""

    allowed = "labels that are not negative"

    def allows(self, labels: np.ndarray) -> bool:
        return bool((labels >= 0).all())

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return jnp.exp(scores[:, 0]) - labels * scores[:, 0] + xlogy(labels, labels) - labels

    def best_constant(self, mean: Array) -> Array:
        return _finite_log(mean)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return entr(labels - residual[:, 0]) - entr(labels) - residual[:, 0]

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        return jnp.minimum(residual, labels[:, None])


@pytree
class SmoothLoss(Loss):
    """A loss of your own: `function(scores, label)` for one example.

    It must be convex and differentiable in the scores, and never negative; the certificate
    then needs nothing more. With `regression=True` the label is any real number, and `scores`
    has one element.

    >>> def squared_hinge(scores, label):
    ...     shortfall = jnp.maximum(0, 1 + scores - scores[label])
    ...     return jnp.sum(shortfall.at[label].set(0) ** 2)
    >>> X, y = np.array([[1.0, 0.2], [0.1, 1.0]]), np.array([0, 1])
    >>> hingejax.fit(X, y, loss=hingejax.SmoothLoss(squared_hinge), C=0.1).converged
    True
    """

    function: Callable[[Array, Array], Array] = static()
    regression: bool = static(default=False)

    @property
    def per_class(self) -> bool:
        return not self.regression

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return jax.vmap(self.function)(scores, labels).reshape(len(labels))


LOSSES: dict[str, Loss] = {
    "hinge": Hinge(),
    "log": Log(),
    "logistic": Logistic(),
    "gaussian": Gaussian(),
    "poisson": Poisson(),
}
