"""What the solvers and the certificate may ask of a loss."""

from typing import ClassVar

import numpy as np

from hingejax._pytree import namespace
from hingejax._shapes import FEW_COLUMNS, Array, Labels, PerExample, Scores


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

    @property
    def has_sparse_dual(self) -> bool:
        """Whether an example gives dual mass to only a few of many classes."""
        return self.per_class and bool(self.margin)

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
        return cancelling(residual, *totals)


def cancelling(values: Array, rise: Array, fall: Array) -> Array:
    """Shrinks the larger of the positive and the negative part, whose totals are given."""
    xp = namespace(values)
    own = xp.where(values > 0, rise, fall)
    return values * xp.where(own > 0, xp.minimum(rise, fall) / own, 0)


def finite_log(values: Array) -> Array:
    xp = namespace(values)
    return xp.log(xp.maximum(values, 1e-30))


def entropy_terms(values: Array) -> Array:
    """`-x log x`, which is zero at zero."""
    xp = namespace(values)
    return -values * xp.log(xp.maximum(values, 1e-300))
