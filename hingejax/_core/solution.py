"""What every solver returns."""

import enum
import sys
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from hingejax._pytree import pytree
from hingejax._shapes import Weights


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


class _DenseWhenRead:
    """A field that may hold a sparse array, until someone asks for it as a dense one."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            raise AttributeError(self.name)  # tells `dataclass` that there is no default
        if scipy.sparse.issparse(held := vars(instance)[self.name]):
            held = vars(instance)[self.name] = held.toarray()
        return held

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.name] = value


@pytree
class Solution:
    """The best weights found, and the dual point that proves how good they are.

    `gap` is `(objective - bound) / objective`, where the bound comes from `dual` alone. So the
    optimum lies between `objective * (1 - gap)` and `objective`, whatever the status.
    """

    weights: Any = _DenseWhenRead()  # (features, classes)
    intercept: Any  # type: ignore[misc]  # (classes,), zero unless it was fitted
    dual: Any = _DenseWhenRead()  # (examples, classes)
    objective: Any  # type: ignore[misc]
    gap: Any  # type: ignore[misc]
    status: Any  # type: ignore[misc]
    iterations: Any  # type: ignore[misc]

    @property
    def converged(self) -> Any:
        return self.status == Status.CONVERGED.value

    @property
    def nonzero(self) -> Any:
        """The number of nonzero weights, without the intercept."""
        if scipy.sparse.issparse(weights := held(self, "weights")):
            return np.int64(weights.count_nonzero())
        return (weights != 0).sum(axis=(-2, -1))

    @property
    def sparse_weights(self) -> scipy.sparse.csr_array:
        """`weights` as a SciPy array. Where a solver kept them sparse, no dense array is built."""
        return scipy.sparse.csr_array(held(self, "weights"), copy=True)

    @property
    def sparse_dual(self) -> scipy.sparse.csr_array:
        """`dual` in the same way."""
        return scipy.sparse.csr_array(held(self, "dual"), copy=True)


def held(solution: Solution, name: str) -> Any:
    """The weights or the dual as they are held, sparse or dense."""
    return vars(solution)[name]


def with_fields(solution: Solution, **changes: Any) -> Solution:
    """`dataclasses.replace`, which would make the sparse fields dense."""
    return Solution(**vars(solution) | changes)


class Progress(NamedTuple):
    """The best point certified so far, as the `progress` callback sees it."""

    C: float
    iterations: int
    objective: float
    gap: float
    seconds: float
    weights: Weights
