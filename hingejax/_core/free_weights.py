"""The dual condition of unpenalized features: the residual must have no correlation with them.

A solver meets it only nearly. These functions close the difference, and `is_met` checks them.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from hingejax._pytree import repeat
from hingejax._shapes import Array, Scores

if TYPE_CHECKING:
    from hingejax._core.problem import Problem

NEWTON_STEPS = 6  # from near the optimum, these reach rounding


def columns(problem: "Problem") -> Array:
    """The free features of every example, the intercept's among them."""
    features = problem.weights_shape[0]
    free = [*problem.unpenalized, *[features - 1] * problem.has_intercept]
    return problem.features.times(1.0 * (np.arange(features)[:, None] == free))


def _correlation(problem: "Problem", free: Array, residual: Scores) -> Array:
    return problem.features.total(free.T @ (problem.example_weights[:, None] * residual))


def is_met(problem: "Problem", free: Array, residual: Scores) -> Any:
    sizes = _correlation(problem, abs(free), abs(residual)).sum(axis=1, keepdims=True)
    return (abs(_correlation(problem, free, residual)) <= 1e-11 * sizes).all()


def projected(problem: "Problem", free: Array, residual: Scores) -> Scores:
    """Moves each entry in proportion to its room, so that a small move stays feasible."""
    xp, classes = problem.xp, problem.num_classes
    room = problem.loss.room(residual, problem.labels)
    spread = (free[:, :, None] * room[:, None, :]).reshape(len(free), -1)
    within = _correlation(problem, free, spread).reshape(free.shape[1], -1, classes)
    matrix = xp.einsum("fgk,kl->fkgl", within, xp.eye(classes)).reshape(spread.shape[1], -1)
    if classes > 1:  # the dual's rows keep their sum
        matrix -= _correlation(problem, spread, spread)
    for _ in range(2):  # the second mends the rounding of the first
        shift = free @ _solved(xp, matrix, _correlation(problem, free, residual))
        if classes > 1:
            shift -= (room * shift).sum(axis=1, keepdims=True)
        residual = problem.loss.feasible(residual - room * shift, problem.labels)
    return residual


def best_scores(problem: "Problem", free: Array, scores: Scores) -> Scores:
    """For a loss whose dual is known only at its gradients: Newton's method on the free weights."""
    import jax

    def correlation(weights: Array) -> Array:
        residual = problem.loss.residual(scores + free @ weights, problem.labels)
        return _correlation(problem, free, residual)

    def step(_: int, weights: Array) -> Array:
        matrix = -jax.jacfwd(correlation)(weights).reshape(weights.size, -1)
        return weights + _solved(jax.numpy, matrix, correlation(weights))

    zeros = jax.numpy.zeros((free.shape[1], problem.num_classes))
    return scores + free @ repeat(NEWTON_STEPS, step, zeros)


def _solved(xp: Any, matrix: Array, target: Array) -> Array:
    """The solution of least norm, in units that make the diagonal 1."""
    unit = xp.where(matrix.diagonal() > 1e-150, abs(matrix.diagonal()) ** -0.5, 0)
    scaled = xp.nan_to_num(unit[:, None] * matrix * unit)
    inverse = xp.linalg.pinv(scaled, rtol=1e-12, hermitian=True)
    return (unit * (inverse @ (unit * target.ravel()))).reshape(target.shape)
