"""What every solver returns."""

import enum
import sys
from typing import Any, NamedTuple

from jaxtyping import ArrayLike, Float

from hingejax._pytree import pytree


class Status(enum.IntEnum):
    """Why a solver stopped. Under `jit` and `vmap` it is an array of these numbers."""

    CONVERGED = 0
    ITERATION_LIMIT = 1
    TIME_LIMIT = 2
    STALLED = 3


REMEDIES = {
    Status.ITERATION_LIMIT: "it reached the iteration limit; raise max_iter, or loosen tol",
    Status.TIME_LIMIT: "it reached the time limit; raise time_limit, or loosen tol",
    Status.STALLED: "it stalled; try another solver, scale the features, or loosen tol",
}


class ConvergenceWarning(UserWarning):
    """A fit stopped short of its tolerance. The gap that it reports is still true."""


def convergence_category() -> type[ConvergenceWarning]:
    """The class to warn with: scikit-learn's too, once the program could be filtering on that."""
    if sys.modules.get("sklearn.exceptions") is None:
        return ConvergenceWarning
    from hingejax import _sklearn_warning

    return _sklearn_warning.ConvergenceWarning


@pytree
class Solution:
    """The best weights found, and the dual point that proves how good they are.

    `gap` is `(objective - bound) / objective`, where the bound comes from `dual` alone. So the
    optimum lies between `objective * (1 - gap)` and `objective`, whatever the status.
    """

    weights: Any  # (features, classes)
    intercept: Any  # (classes,), zero unless it was fitted
    dual: Any  # (examples, classes)
    objective: Any
    gap: Any
    status: Any
    iterations: Any

    @property
    def converged(self) -> Any:
        return self.status == Status.CONVERGED.value

    @property
    def nonzero(self) -> Any:
        """The number of nonzero weights, without the intercept."""
        return (self.weights != 0).sum(axis=(-2, -1))


class Progress(NamedTuple):
    """The best point so far, as the `progress` callback sees it after each round."""

    C: float
    iterations: int
    objective: float
    gap: float
    seconds: float
    weights: Float[ArrayLike, "features classes"]
