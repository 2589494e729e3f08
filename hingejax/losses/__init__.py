"""Losses, each with what a certificate needs of it.

A loss maps an example's scores `s = x W` and its label `y` to a number that is never negative.
Its dual variable is the *residual* `r`: the negative gradient at the optimum, which is the
target (a one-hot row, or `y` itself) minus the dual point `A`. For every `s`,

    loss(s, y) >= dual_value(r, y) - r . s

and that one inequality is the source of every lower bound in this library. Each formula takes its
array library `xp` from its arguments: NumPy in `fit`, and JAX in `solve`.
"""

from collections.abc import Callable

from hingejax._pytree import pytree, static
from hingejax._shapes import Array, Labels, PerExample, Scores
from hingejax.losses._base import Loss
from hingejax.losses._multiclass import Hinge, Log, SimplexLoss
from hingejax.losses._one_score import (
    BinaryHinge,
    BinaryLoss,
    Gaussian,
    Logistic,
    Poisson,
    SquaredHinge,
)
from hingejax.losses._one_vs_rest import OneVsRest

__all__ = [
    "LOSSES",
    "BinaryHinge",
    "BinaryLoss",
    "Gaussian",
    "Hinge",
    "Log",
    "Logistic",
    "Loss",
    "OneVsRest",
    "Poisson",
    "SimplexLoss",
    "SmoothLoss",
    "SquaredHinge",
]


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
    "squared_hinge": OneVsRest(SquaredHinge()),
    "logistic": Logistic(),
    "gaussian": Gaussian(),
    "poisson": Poisson(),
}
