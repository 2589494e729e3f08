"""Losses, each with what a certificate needs of it.

A loss maps an example's scores `s = x W` and its label `y` to a number that is never negative.
Its dual variable is the *residual* `r`: the negative gradient at the optimum, which is the
target (a one-hot row, or `y` itself) minus the dual point `A`. For every `s`,

    loss(s, y) >= dual_value(r, y) - r . s

and that one inequality is the source of every lower bound in this library. Each formula takes its
array library `xp` from its arguments: NumPy in `fit`, and JAX in `solve`.
"""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from hingejax._pytree import namespace, pytree, static
from hingejax._shapes import Array, Labels, PerExample, Scores


class Loss:
    """The defaults suit a smooth loss of one score per example."""

    smooth: ClassVar[bool] = True
    allowed: ClassVar[str]  # the labels that `allows` accepts, in words
    in_kernel: ClassVar[str | None] = None  # its name there, if the kernel has it
    # A loss whose dual point is a distribution over the classes, with one score or several, is
    #     loss(s, y) = max_A  A . (s + margin * (1 - Y)) + entropy * H(A) - s[y]
    margin: ClassVar[float] = 0.0
    entropy: ClassVar[float] = 0.0

    @property
    def on_simplex(self) -> bool:
        return bool(self.margin or self.entropy)

    @property
    def per_class(self) -> bool:
        """Whether labels are class indices, with one score for each class."""
        return False

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        raise NotImplementedError

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        """The negative gradient of `value`."""
        raise NotImplementedError

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        raise NotImplementedError

    def best_constant(self, mean: Array) -> Array:
        """The best scores for all examples at once, from the mean of their targets."""
        raise NotImplementedError

    def allows(self, labels: np.ndarray) -> bool:
        return True

    def targets(self, labels: Labels, columns: int) -> Scores:
        # Transposed, few columns lie one after another, and NumPy's loops run down them.
        if self.per_class and columns < FEW_COLUMNS:
            return (np.arange(columns)[:, None] == labels).T
        return labels[:, None] == np.arange(columns) if self.per_class else labels[:, None]

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        """Moves a residual into the domain of `dual_value`, which rounding may have left."""
        return residual

    def room(self, residual: Scores, labels: Labels) -> Scores:
        """How far, in proportion, each entry can move either way within that domain."""
        return namespace(residual).ones_like(residual)

    def sides(self, residual: Scores, labels: Labels) -> tuple[Scores, Scores]:
        """Two arrays whose totals over the examples are what `centred` needs to know."""
        xp = namespace(residual)
        return xp.maximum(residual, 0), xp.maximum(-residual, 0)

    def centred(self, residual: Scores, labels: Labels, totals: Array) -> Scores:
        """Makes each column sum to zero, as the dual of a free intercept demands."""
        return _cancelling(residual, *totals)


FEW_COLUMNS = 16


def _cancelling(values: Array, rise: Array, fall: Array) -> Array:
    """Shrinks the larger of the positive and the negative part, whose totals are given."""
    xp = namespace(values)
    own = xp.where(values > 0, rise, fall)
    return values * xp.where(own > 0, xp.minimum(rise, fall) / own, 0)


def _summing_to_zero(values: Scores) -> Scores:
    xp = namespace(values)
    return _cancelling(values, _row_sums(xp.maximum(values, 0)), _row_sums(xp.maximum(-values, 0)))


def _row_sums(values: Scores) -> Array:
    return values.sum(axis=1, keepdims=True)


def _own(values: Scores, labels: Labels) -> Array:
    """Each row's value for its label, as a column."""
    return values[np.arange(len(labels)), labels][:, None]


def _finite_log(values: Array) -> Array:
    xp = namespace(values)
    return xp.log(xp.maximum(values, 1e-30))


def _entropy(values: Array) -> Array:
    """`-x log x`, which is zero at zero."""
    xp = namespace(values)
    return -values * xp.log(xp.maximum(values, 1e-300))


class SimplexLoss(Loss):
    """A loss of one score for each class, whose dual point is a distribution over them."""

    def for_two_classes(self) -> "BinaryLoss":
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

    def for_two_classes(self) -> "BinaryLoss":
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

    def for_two_classes(self) -> "BinaryLoss":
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
        return _finite_log(mean)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        xp, lost = namespace(residual), _own(residual, labels)[:, 0]
        own = xp.where(lost < 1, (lost - 1) * xp.log1p(-lost), 0)
        return own + _entropy(xp.maximum(-residual, 0)).sum(axis=1)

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
    """`max(0, 1 - margin)`: as much of it as a solver needs for `Hinge` with two classes."""

    smooth = False
    in_kernel = "hinge"
    margin = 1.0

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return namespace(scores).maximum(1 - _margins(scores, labels), 0)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return abs(residual[:, 0])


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
        return _finite_log(mean) - _finite_log(1 - mean)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        xp, wrong = namespace(residual), abs(residual[:, 0])
        return _entropy(wrong) + xp.where(wrong < 1, (wrong - 1) * xp.log1p(-wrong), 0)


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
        return _finite_log(mean)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return _entropy(labels - residual[:, 0]) - _entropy(labels) - residual[:, 0]

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        return namespace(residual).minimum(residual, labels[:, None])

    def room(self, residual: Scores, labels: Labels) -> Scores:
        return labels[:, None] - residual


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
        import jax

        return jax.vmap(self.function)(scores, labels).reshape(len(labels))

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        import jax

        return -jax.grad(lambda scores: self.value(scores, labels).sum())(scores)


LOSSES: dict[str, Loss] = {
    "hinge": Hinge(),
    "log": Log(),
    "logistic": Logistic(),
    "gaussian": Gaussian(),
    "poisson": Poisson(),
}
