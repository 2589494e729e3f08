"""What every solver returns."""

import enum
import sys
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from hingejax._base.arrays import is_traced, pytree, static
from hingejax._base.shapes import Weights
from hingejax._display import plots, summaries


class Status(enum.IntEnum):
    """Why a solver stopped. Under `jit` and `vmap` it is an array of these numbers."""

    CONVERGED = 0
    ITERATION_LIMIT = 1
    TIME_LIMIT = 2
    STALLED = 3
    UNPROVEN = 4
    PRECISION_LIMIT = 5


REMEDIES = {
    Status.ITERATION_LIMIT: "it reached the iteration limit; raise max_iter, or loosen tol",
    Status.TIME_LIMIT: "it reached the time limit; raise time_limit, or loosen tol",
    Status.STALLED: "it stalled; try another solver, scale the features, or loosen tol",
    Status.UNPROVEN: "the objective no longer falls, but without the penalty's conjugate or "
    "dual_norm nothing proves that it is the least",
    Status.PRECISION_LIMIT: "rounding lets it come no nearer; centre and scale the features, raise "
    "C or loosen tol, and under `solve` enable float64",
}


class ConvergenceWarning(UserWarning):
    """A fit stopped short of its tolerance. The gap that it reports is still true."""


class NoMinimumWarning(UserWarning):
    """Weights without a penalty can lower the objective for ever, so their size means nothing."""


def convergence_category() -> type[ConvergenceWarning]:
    """The class to warn with: scikit-learn's too, once the program could be filtering on that."""
    if sys.modules.get("sklearn.exceptions") is None:
        return ConvergenceWarning
    from hingejax._problem import sklearn_warning

    return sklearn_warning.ConvergenceWarning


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
class Solution(summaries.Shown):
    """The best weights found, and the dual point that proves how good they are.

    Whatever the status, the optimum lies between `objective * (1 - gap)` and `objective`. Only
    where the objective is under a floor near zero is the gap a share of that floor instead; the
    manual's page on the certificate says when.

    Attributes:
        weights: features by classes, with exact zeros.
        intercept: one for each class; zero unless it was fitted.
        dual: examples by classes, from which the bound follows.
        objective: the value at these weights.
        gap: `(objective - bound) / objective`. For one class against the rest, the worst class's.
        status: a `Status`.
        iterations: sweeps, steps or passes, as the solver counts them.
        solver: the name of the method that ran, or of each, in order.
        backend: "kernel" or "jax".
        history: a `History`, if one was asked for.
    """

    weights: Any = _DenseWhenRead()
    intercept: Any  # type: ignore[misc]
    dual: Any = _DenseWhenRead()
    objective: Any  # type: ignore[misc]
    gap: Any  # type: ignore[misc]
    status: Any  # type: ignore[misc]
    iterations: Any  # type: ignore[misc]
    solver: str = static(default="")
    backend: str = static(default="")
    history: "History | None" = None

    def facts(self) -> dict[str, str]:
        """What it prints as."""
        if is_traced(self.gap) or not hasattr(held(self, "weights"), "shape") or self.gap is None:
            return {"status": "not known yet"}
        statuses, counts = np.unique(np.asarray(self.status), return_counts=True)
        names = (
            f"{count} " * bool(np.ndim(self.status)) + Status(status).name
            for status, count in zip(statuses, counts, strict=True)
        )
        facts = {
            "status": " and ".join(names),
            "gap": summaries.span(self.gap, ".1e"),
            "objective": summaries.span(self.objective, ".7g"),
            "nonzero": summaries.span(self.nonzero, ","),
            "weights": " x ".join(map(str, held(self, "weights").shape)),
            "iterations": summaries.span(self.iterations, ","),
        }
        return facts | ({"solver": f"{self.solver} ({self.backend})"} if self.solver else {})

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
    """The best point certified so far, as `progress` sees it. The weights are read-only."""

    C: float
    iterations: int
    objective: float
    gap: float
    seconds: float
    weights: Weights


class History(NamedTuple):
    """The best objective and bound at each certificate. `seconds` leaves out `compile_seconds`."""

    seconds: np.ndarray
    objective: np.ndarray
    bound: np.ndarray
    iterations: np.ndarray
    compile_seconds: float

    def plot(self, ax: Any = None) -> Any:
        """Draws how the objective and the bound close in, and returns matplotlib's axes."""
        return plots.closing_in(self.seconds, self.objective, self.bound, ax)
