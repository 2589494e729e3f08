"""The linear algebra of a Newton step in JAX: solving with `X^T H X + B + ridge`.

`H` is the loss's curvature and `B` the penalty's. With few weights we form the matrix and factorize
it; with many, conjugate gradients need only its products. The augmented Lagrangian method and the
derivatives of the optimum both solve this system.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jax.scipy.sparse.linalg import cg

from hingejax._base.shapes import Array, PerFeature, Scores, Weights
from hingejax._problem import faults
from hingejax._problem.matrices import Dense
from hingejax._problem.problem import Problem
from hingejax.solvers import grams

MOST_FACTORIZED = 2e10  # operations in forming a Hessian; beyond, conjugate gradients solve
# Of conjugate gradients in a solve: the first, unless the accuracy asked for is FINE or finer.
MOST_PRODUCTS, MOST_FINE_PRODUCTS, FINE = 500, 10_000, 1e-3
LEAST_SPREAD = 1e-12  # of a column's sum of squares, which taking out its mean can cancel wholly
ROUNDING_RIDGE = 1e-14  # of the Hessian's diagonal, added so that rounding leaves it definite


def centred(problem: Problem) -> tuple[Problem, Array]:
    """An intercept absorbs the means of dense features, which would all but hide their spread."""
    means = jnp.zeros(problem.weights_shape[0])
    if not (problem.has_intercept and factorizes(problem)):
        return problem, means
    X = problem.features.to_dense()
    means = (problem.total(X) / problem.total(X[:, -1])).at[-1].set(0)
    return replace(problem, features=Dense(X - means, problem.features.axis)), means


def column_scale(problem: Problem) -> PerFeature:
    """Each column's sum of squares; about its mean, if an intercept can absorb that."""
    squares, _ = problem.features.column_moments(problem.example_weights)
    if problem.has_intercept:
        sums = problem.correlation(jnp.ones((problem.scores_shape[0], 1)))
        centred = jnp.maximum(squares - sums**2 / sums[-1], LEAST_SPREAD * squares)
        squares = centred.at[-1].set(squares[-1])
    return jnp.where(squares > 1e-200, squares, 1.0)


def factorizes(problem: Problem) -> bool:
    """With more weights than scores, a smooth problem's Hessian takes few products to invert."""
    is_wide = (
        problem.loss.smooth
        and problem.penalty.smooth
        and problem.features.shape[0] < problem.features.shape[1]
    )
    return gram_operations(problem) <= MOST_FACTORIZED and not is_wide


def gram_operations(problem: Problem) -> float:
    """In forming the Hessian and factorizing it."""
    weights = math.prod(problem.weights_shape)
    return (problem.scores_shape[0] + weights / 3) * weights**2


def newton_solver(
    problem: Problem,
    of_loss: Callable[..., Any],
    of_penalty: Callable[..., Any],
    ridge: Array,
    accuracy: float,
) -> Callable[[Weights], Weights]:
    """Solves with `X^T H X + B + ridge`, given the products by `H` and by `B`."""
    (features, classes), matrix = problem.weights_shape, problem.features
    ridge = jnp.broadcast_to(ridge, problem.weights_shape)
    if factorizes(problem):
        X, size = matrix.to_dense(), features * classes

        def bends_of(k: Array) -> Scores:
            unit = jnp.broadcast_to(1.0 * (jnp.arange(classes) == k), problem.scores_shape)
            return problem.example_weights[:, None] * of_loss(unit)

        blocks = matrix.total(grams.by_classes(X, bends_of, classes))
        hessian = blocks.transpose(2, 0, 3, 1).reshape(size, size)
        if problem.penalty.elementwise:
            hessian += jnp.diag(of_penalty(jnp.ones_like(ridge)).ravel())
        else:
            hessian += jax.vmap(of_penalty)(jnp.eye(size).reshape(size, features, classes)).reshape(
                size, size
            )
        factor = lax.linalg.cholesky(
            hessian + jnp.diag(ridge.ravel() + ROUNDING_RIDGE * abs(hessian.diagonal()))
        )
        return lambda vector: cho_solve((factor, True), vector.ravel()).reshape(vector.shape)

    def product(change: Weights) -> Weights:
        return (
            problem.correlation(of_loss(matrix.times(change))) + of_penalty(change) + ridge * change
        )

    # Random signs give the diagonals exactly where there is nothing else, and otherwise roughly.
    signs = [
        jnp.sign(faults.noise(shape, 0)) for shape in (problem.scores_shape, problem.weights_shape)
    ]
    bends = abs(jnp.mean(signs[0] * of_loss(signs[0]), axis=1, keepdims=True))
    diagonal = matrix.map(jnp.square).transposed_times(bends, problem.example_weights)
    diagonal += abs(signs[1] * of_penalty(signs[1])) + ridge
    most = MOST_PRODUCTS if accuracy > FINE else MOST_FINE_PRODUCTS
    # In these units the residual that ends the iteration is one that the preconditioner sees.
    unit = lax.rsqrt(diagonal + 1e-300)

    def iterated(times: Callable[..., Any], vector: Weights) -> Weights:
        return cg(times, vector, tol=accuracy, maxiter=most)[0]

    # JAX cannot transpose `cg` alone, whose start seems to depend on the vector.
    solve = partial(lax.custom_linear_solve, lambda x: unit * product(unit * x), symmetric=True)
    return lambda vector: unit * solve(unit * vector, iterated)
