"""Data, a loss and a penalty: the objective, and the bound that certifies it.

    P(W) = sum_i weight_i * loss(x_i W, y_i) + C * r(W)
    D(R) = sum_i weight_i * dual_value(R_i, y_i) - C * conjugate(G / C),   G = X^T (weight * R)

`D(R) <= P(W)` for every `W` and every feasible residual `R`, so `P - D` bounds the error of both.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hingejax._core import free_weights
from hingejax._core.host_matrices import dense
from hingejax._pytree import namespace, pytree, static
from hingejax._shapes import Array, Labels, PerExample, PerFeature, Scalar, Scores, Weights
from hingejax.losses import BinaryLoss, Loss, SmoothLoss
from hingejax.penalties import BasePenalty, SeparablePenalty

ByExample = Callable[[Scores, Labels], Any]
ByFeature = Callable[[BasePenalty, Weights], Any]


@pytree
class Problem:
    """What `make_problem` returns and `solve` takes.

    An intercept is a last feature of ones, with a penalty strength of zero.
    """

    features: Any  # a Matrix, or in a HostProblem a HostMatrix
    labels: Labels
    example_weights: PerExample
    loss: Loss
    penalty: BasePenalty
    num_classes: int = static()
    has_intercept: bool = static(default=False)
    unpenalized: tuple[int, ...] = static(default=())  # other features with a strength of zero

    @property
    def weights_shape(self) -> tuple[int, int]:
        return self.features.shape[1], self.num_classes

    @property
    def scores_shape(self) -> tuple[int, int]:
        return self.features.shape[0], self.num_classes

    @property
    def has_free_weights(self) -> bool:
        return self.has_intercept or bool(self.unpenalized)

    @property
    def targets(self) -> Scores:
        return self.loss.targets(self.labels, self.num_classes)

    @property
    def xp(self) -> Any:
        return namespace(self.labels)

    @property
    def rounding_of_norm(self) -> float:
        """How far storing the dual, and summing in another order, can move `dual_norm(G)`."""
        return 0.0

    def stacked(self, weights: Weights, intercept: Array) -> Weights:
        """A solution's two parts as one array of `weights_shape`."""
        return namespace(weights).vstack([weights, intercept]) if self.has_intercept else weights

    def smooth_loss(self, weights: Weights) -> Scalar:
        """`loss_at`, for JAX to differentiate. Its gradient is complete on every device."""
        import jax

        @jax.custom_vjp
        def loss(weights: Weights) -> Scalar:
            return self.loss_at(weights)

        def forward(weights: Weights) -> tuple[Scalar, Scores]:
            scores = self.features.times(weights)
            return self.total_of(self.loss.value, scores), self.mapped(self.loss.residual, scores)

        loss.defvjp(forward, lambda residual, scale: (-scale * self.correlation(residual),))
        return loss(weights)

    def total(self, values: Array) -> Array:
        """The weighted sum over examples."""
        return self.features.total(self.example_weights @ values)

    # A HostProblem does these in blocks, and keeps what is sparse so.

    def loss_at(self, weights: Weights) -> Scalar:
        return self.total_of(self.loss.value, self.features.times(weights))

    def total_of(self, formula: ByExample, values: Scores) -> Array:
        return self.total(formula(values, self.labels))

    def mapped(self, formula: ByExample, values: Scores) -> Scores:
        return formula(values, self.labels)

    def feasible(self, residual: Scores) -> Scores:
        return self.mapped(self.loss.feasible, residual)

    def dual_loss(self, residual: Scores) -> Scalar:
        return self.total_of(self.loss.dual_value, residual)

    def of_penalty(self, formula: ByFeature, values: Weights, combine: Any = sum) -> Scalar:
        return formula(self.penalty, values)

    def correlation(self, residual: Scores) -> Weights:
        """`G`, the negative gradient of the loss if the residual is the weights' own."""
        return self.features.transposed_times(residual, self.example_weights)

    def residual_at(self, weights: Weights) -> Scores:
        return self.mapped(self.loss.residual, self.features.times(weights))

    def primal(self, weights: Weights, C: Any) -> Scalar:
        """`P(W)`."""
        return self.loss_at(weights) + C * self.of_penalty(lambda r, W: r.value(W), weights)

    def dual(self, residual: Scores | None, weights: Weights, C: Any) -> tuple[Scalar, Scores]:
        """`D(R)`, and the feasible `R` behind it, which is made from `residual`.

        Without a residual, the negative gradient of the loss at `weights` serves.
        """
        xp, loss, is_valid = self.xp, self.loss, True
        by_gradient = isinstance(loss, SmoothLoss)
        has_free = self.unpenalized or (by_gradient and self.has_intercept)
        free = free_weights.columns(self) if has_free else None
        if by_gradient:
            scores = self.features.times(weights)
            scores = free_weights.best_scores(self, free, scores) if has_free else scores
            residual = loss.residual(scores, self.labels)
        else:
            residual = self.residual_at(weights) if residual is None else residual
            residual = self.balanced(self.feasible(residual))
            residual = free_weights.projected(self, free, dense(residual)) if has_free else residual
        if has_free:
            is_valid = free_weights.is_met(self, free, residual)
        correlation = self.correlation(residual)
        # Shrinking the residual meets the penalty's constraint; the margin absorbs rounding.
        excess = self.of_penalty(lambda r, G: r.dual_norm(G / C), correlation, np.max)
        shrink = 1 / xp.maximum(1, excess * (1 + 1e-12) + self.rounding_of_norm / C)
        cost = C * self.of_penalty(lambda r, G: r.conjugate(G * (shrink / C)), correlation)
        cost = xp.where(is_valid, cost, np.inf)
        if by_gradient:
            # Fenchel-Young gives the dual value at a gradient. It is concave, and not negative
            # at zero, so shrinking the residual shrinks it at most in proportion.
            losses = loss.value(scores, self.labels)
            values = shrink * (losses + xp.sum(residual * scores, axis=1))
            return self.total(xp.where(losses < -1e-12, -np.inf, values)) - cost, shrink * residual
        residual *= shrink
        return self.dual_loss(residual) - cost, residual

    def balanced(self, residual: Scores) -> Scores:
        """A feasible residual near this one that has no correlation with the intercept."""
        if not self.has_intercept:
            return residual
        loss, xp = self.loss, self.xp
        totals = self.total_of(lambda R, y: xp.hstack(loss.sides(R, y)), residual).reshape(2, -1)
        return self.mapped(lambda R, y: loss.centred(R, y, totals), residual)

    def empty_model(self) -> tuple[Weights, Scalar]:
        """No weights but for the best intercept, if there is one; and its objective."""
        xp, (features, classes) = self.xp, self.weights_shape
        constant = self.best_constant()
        weights = self.stacked(xp.zeros((features - self.has_intercept, classes)), constant)
        return weights, self.total_of(self.loss.value, xp.broadcast_to(constant, self.scores_shape))

    def best_constant(self) -> Array:
        if self.has_intercept and self.loss.in_kernel:
            return self.loss.best_constant(self.mean_targets())
        return self.xp.zeros(self.num_classes)

    def mean_targets(self) -> Array:
        return self.total(1.0 * self.targets) / self.total(self.xp.ones(self.scores_shape[0]))

    def empty_residual(self) -> Scores:
        """An optimal residual of the model that has no weights, but may have an intercept."""
        xp = self.xp
        zeros = xp.broadcast_to(0.0, self.scores_shape)
        if not self.has_intercept:
            return self.mapped(self.loss.residual, zeros)
        if isinstance(self.loss, SmoothLoss):
            scores = free_weights.best_scores(self, free_weights.columns(self), zeros)
            return self.mapped(self.loss.residual, scores)
        if isinstance(self.loss, BinaryLoss):
            # At the hinge's kink, the larger class takes the residual that balances the other.
            scores = zeros + self.best_constant() if self.loss.smooth else zeros
            return self.balanced(self.mapped(self.loss.residual, scores))
        counts = self.mean_targets()
        if self.loss.smooth:
            return self.targets - counts
        # The hinge dual gives each example to other classes, as far as they can take it: half
        # the classes' totals round a circle, unless one class outweighs all the rest.
        rest = counts.sum() - counts
        ends = xp.cumsum(xp.minimum(counts, rest))
        starts, half = ends - xp.minimum(counts, rest), ends[-1] / 2
        flow = sum(
            xp.maximum(
                xp.minimum(ends[:, None] + shift, ends)
                - xp.maximum(starts[:, None] + shift, starts),
                0,
            )
            for shift in (-half, half)
        )
        given = flow / xp.where(counts > 0, counts, 1)[:, None]
        return self.feasible(-given[self.labels])

    def floors(self, empty_objective: Scalar) -> tuple[Scalar, Scalar]:
        """What the gap's denominator never goes under, and how far rounding can move a sum.

        Only free weights or a regression let the optimum reach zero, where no relative gap exists.
        """
        share = 1e-6 if self.penalty.constraint or self.unpenalized else 0.0
        if self.loss.per_class:
            return share * empty_objective + 1e-300, 1e-12 * empty_objective
        # A regression's rounding grows with its labels. If they are constant, it is all there is.
        labels = self.total(self.labels**2 + abs(self.labels))
        floor = max(share, 1e-12) * empty_objective + 1e-24 * labels + 1e-300
        return floor, 1e-12 * (empty_objective + labels)

    def feature_scale(self) -> PerFeature:
        """The metric in which first-order methods move weights."""
        scale = metric(*self.features.column_moments(self.example_weights))
        if isinstance(self.penalty, SeparablePenalty):
            return scale
        return self.xp.full_like(scale, scale.mean())  # its prox takes one step for all


def metric(squares: Array, counts: Array) -> Array:
    """`sum_i x_ij^2 / sqrt(count_j)`, which makes a method indifferent to each feature's unit.

    It is a compromise between moving rare features as freely as frequent ones, and as their
    curvature would allow.
    """
    xp = namespace(squares)
    scale = squares / xp.sqrt(xp.where(counts > 0, counts, 1))
    return xp.where(scale > 1e-100, scale, 1.0)
