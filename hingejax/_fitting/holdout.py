"""Ng's (2004) hold-out algorithm: fit within each bound on the norm, and keep the best.

    minimize  sum_i loss(x_i theta, y_i)   subject to   R(theta) <= B

`R` is `sum |theta|` or `sum theta^2`. Each `x` ends in a constant 1, whose weight counts in `R`.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hingejax._fitting import checks
from hingejax._fitting.devices import make_problem
from hingejax._fitting.solve import solve
from hingejax._problem.regularizer import Regularizer
from hingejax._problem.solution import Solution
from hingejax.penalties import L1Ball, L2Ball

_BALLS = {"l1": L1Ball, "l2": L2Ball}
_DOUBLING = (0, *2 ** np.arange(11))


class HoldOut(NamedTuple):
    """The chosen bound with its solution; then, for each bound tried, how its fit went."""

    bound: Any
    solution: Solution
    losses: Any  # the mean loss on the held-out examples
    gaps: Any
    converged: Any


def solve_holdout(
    X: Any,
    y: Any,
    *,
    loss: str = "logistic",
    penalty: str = "l1",
    bounds: Any = None,
    held_out: float = 0.3,
    tol: Any = 1e-3,
    max_iter: Any = None,
) -> HoldOut:
    """Fits the first examples within every bound, and judges by the loss on the last.

    Like `solve`, it never warns, and works under `jit` and `vmap`.

    >>> X = np.random.default_rng(0).normal(size=(40, 5))
    >>> with jax.enable_x64():
    ...     chosen = hingejax.solve_holdout(X, 3 * X[:, 0], loss="gaussian", bounds=[0, 1, 3])
    ...     print(chosen.bound, chosen.solution.nonzero)
    3.0 1

    Args:
        X: a dense array of examples by features, in random order and without the constant.
        y: the values to predict.
        loss: "logistic", "gaussian" or "poisson".
        penalty: "l1" or "l2", the norm to bound.
        bounds: the values of B; by default 0, 1, 2, 4, ..., 1024. Of equals, the first wins.
        held_out: the share of the examples that chooses the bound. They are never fitted.
        tol, max_iter: as for `solve`, for each bound.
    """
    if loss not in ("logistic", "gaussian", "poisson"):
        raise ValueError(f"loss must be 'logistic', 'gaussian' or 'poisson', not {loss!r}")
    if penalty not in _BALLS:
        raise ValueError(f"penalty must be 'l1' or 'l2', not {penalty!r}")
    bounds = checks.finite_array("bounds", _DOUBLING if bounds is None else bounds)
    if bounds.ndim != 1 or len(bounds) == 0:
        raise ValueError("bounds must be a list of at least one number")
    if isinstance(bounds, np.ndarray) and bounds.min() < 0:
        raise ValueError("bounds must not be negative")
    X = checks.features(checks.finite_array("X", X))
    y = checks.vector("y", y, len(X), "examples")
    cut = len(X) - round(checks.number("held_out", held_out) * len(X))
    if not 0 < cut < len(X):
        raise ValueError(f"held_out={held_out} of {len(X)} examples leaves one part empty")

    X = jnp.pad(X, ((0, 0), (0, 1)), constant_values=1)
    training = make_problem(X[:cut], y[:cut], loss=loss)
    judge = make_problem(X[cut:], y[cut:], loss=loss)

    def within(bound: Any) -> tuple[Solution, Any]:
        problem = replace(training, penalty=Regularizer(_BALLS[penalty](bound)))
        # Its iterates lie on the ball's faces, so they are sparse even at a loose gap.
        solution = solve(problem, tol=tol, max_iter=max_iter, solver="proximal_gradient")
        return solution, judge.loss_at(solution.weights) / (len(X) - cut)

    # A vmapped loop runs until its slowest member ends, and only neighbouring bounds take about
    # equally long. A divisor leaves no remainder, which would be compiled separately.
    together = max(size for size in (1, 2, 3) if len(bounds) % size == 0)
    solutions, losses = jax.lax.map(within, jnp.asarray(bounds), batch_size=together)
    best = jnp.argmin(losses)
    chosen = jax.tree.map(lambda stacked: stacked[best], solutions)
    chosen = replace(chosen, weights=chosen.weights[:-1], intercept=chosen.weights[-1])
    return HoldOut(jnp.asarray(bounds)[best], chosen, losses, solutions.gap, solutions.converged)
