"""Data, a loss and a penalty: the objective, and the bound that certifies it.

    P(W) = sum_i weight_i * loss(x_i W, y_i) + C * r(W)
    D(R) = sum_i weight_i * dual_value(R_i, y_i) - C * conjugate(G / C),   G = X^T (weight * R)

`D(R) <= P(W)` for every `W` and every feasible residual `R`, so `P - D` bounds the error of both.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hingejax._pytree import pytree, static
from hingejax.losses import Labels, Loss, PerExample, Scores, SmoothLoss
from hingejax.matrices import Matrix
from hingejax.penalties import BasePenalty, Scalar, SeparablePenalty, Weights


@pytree
class Problem:
    """What `make_problem` returns and `solve` takes.

    An intercept is a last feature of ones, with a penalty strength of zero.
    """

    features: Matrix
    labels: Labels
    example_weights: PerExample
    loss: Loss
    penalty: BasePenalty
    num_classes: int = static()
    has_intercept: bool = static(default=False)

    @property
    def weights_shape(self) -> tuple[int, int]:
        return self.features.shape[1], self.num_classes

    @property
    def scores_shape(self) -> tuple[int, int]:
        return self.features.shape[0], self.num_classes

    @property
    def targets(self) -> Any:
        return self.loss.targets(self.labels, self.num_classes)

    def stacked(self, weights: Any, intercept: Any, xp: Any = np) -> Any:
        """A solution's two parts as one array of `weights_shape`."""
        return xp.vstack([weights, intercept]) if self.has_intercept else weights

    def total(self, values: Array) -> Array:
        """The weighted sum over examples."""
        return self.features.total(self.example_weights @ values)

    def total_loss(self, scores: Scores) -> Scalar:
        return self.total(self.loss.value(scores, self.labels))

    def correlation(self, residual: Scores) -> Weights:
        """`G`: the pull of the data on each weight."""
        return self.features.transposed_times(residual, self.example_weights)

    def smooth_loss(self, weights: Weights) -> Scalar:
        """The total loss, with a gradient that takes one product by `X^T` on any matrix."""

        def forward(weights: Weights) -> tuple[Scalar, Scores]:
            scores = self.features.times(weights)
            return self.total_loss(scores), scores

        def backward(scores: Scores, cotangent: Scalar) -> tuple[Weights]:
            return (-cotangent * self.correlation(self.loss.residual(scores, self.labels)),)

        loss = jax.custom_vjp(lambda weights: forward(weights)[0])
        loss.defvjp(forward, backward)
        return loss(weights)

    def primal(self, weights: Weights, C: Any) -> tuple[Scalar, Scores]:
        """`P(W)`, and the scores behind it."""
        scores = self.features.times(weights)
        return self.total_loss(scores) + C * self.penalty.value(weights), scores

    def dual(self, residual: Scores | None, scores: Scores, C: Any) -> tuple[Scalar, Scores]:
        """`D(R)`, and the feasible `R` behind it, which is made from `residual`.

        Without a residual, the negative gradient of the loss at `scores` serves.
        """
        if residual is None or isinstance(self.loss, SmoothLoss):
            residual = self.loss.residual(scores, self.labels)
        residual = self.loss.feasible(residual, self.labels)
        if self.has_intercept:
            residual = self.loss.centred(residual, self.labels, self.total)
        pull = self.correlation(residual) / C
        # Shrinking the residual meets the penalty's constraint; the margin absorbs rounding.
        shrink = 1 / jnp.maximum(1, self.penalty.dual_norm(pull) * (1 + 1e-12))
        if isinstance(self.loss, SmoothLoss):
            # Fenchel-Young gives the dual value at a gradient. It is concave, and not negative
            # at zero, so shrinking the residual shrinks it at most in proportion.
            losses = self.loss.value(scores, self.labels)
            values = shrink * (losses + jnp.sum(residual * scores, axis=1))
            values = jnp.where(losses < -1e-12, -jnp.inf, values)
        else:
            values = self.loss.dual_value(shrink * residual, self.labels)
        return self.total(values) - C * self.penalty.conjugate(shrink * pull), shrink * residual

    def empty_model(self) -> tuple[Weights, Scalar]:
        """No weights but for the best intercept, if there is one; and its objective."""
        weights = jnp.zeros(self.weights_shape)
        if self.has_intercept:
            weights = weights.at[-1].set(self.loss.best_constant(self._mean_targets()))
        return weights, self.total_loss(jnp.broadcast_to(weights[-1], self.scores_shape))

    def _mean_targets(self) -> Float[Array, " classes"]:
        return self.total(1.0 * self.targets) / self.total(jnp.ones(self.scores_shape[0]))

    def empty_residual(self) -> Scores:
        """An optimal residual of the model that has no weights, but may have an intercept."""
        if not self.has_intercept:
            return self.loss.residual(jnp.zeros(self.scores_shape), self.labels)
        counts = self._mean_targets()
        if self.loss.smooth:
            return self.targets - counts
        # The hinge dual gives each example to other classes, as far as they can take it: half
        # the classes' totals round a circle, unless one class outweighs all the rest.
        rest = counts.sum() - counts
        ends = jnp.cumsum(jnp.minimum(counts, rest))
        starts, half = ends - jnp.minimum(counts, rest), ends[-1] / 2
        flow = sum(
            jnp.maximum(
                jnp.minimum(ends[:, None] + shift, ends)
                - jnp.maximum(starts[:, None] + shift, starts),
                0,
            )
            for shift in (-half, half)
        )
        given = flow / jnp.where(counts > 0, counts, 1)[:, None]
        return self.loss.feasible(-given[self.labels], self.labels)

    @property
    def gap_floor(self) -> float:
        """The share of the empty model's objective that the gap's denominator never goes under.

        Only a constraint or a regression lets the optimum reach zero, where no relative gap exists.
        """
        if self.penalty.constraint:
            return 1e-6
        return 0.0 if self.loss.per_class else 1e-12

    def feature_scale(self) -> Float[Array, "features 1"]:
        """`sum_i x_ij^2 / sqrt(count_j)`: the metric in which first-order methods move weights.

        It makes them indifferent to each feature's unit, and is a compromise between moving
        rare features as freely as frequent ones and as their curvature would allow.
        """
        squares, counts = self.features.column_moments(self.example_weights)
        scale = squares / jnp.sqrt(jnp.where(counts > 0, counts, 1))
        if not isinstance(self.penalty, SeparablePenalty):
            scale = jnp.full_like(scale, scale.mean())
        return jnp.where(scale > 1e-100, scale, 1.0)


correlation = jax.jit(Problem.correlation)
