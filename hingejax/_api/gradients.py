"""Gradients through the optimum, by implicit differentiation.

On the support of `W`, the optimum balances the loss's gradient against the penalty:

    F = X^T (weight * R) - C * (threshold * sign(W) + curvature * W) = 0

A change `dF` of C, the strengths or the example weights moves the optimum by `dW = M dF`. `M` is
symmetric, so a cotangent of `W` goes back as one product `v = M cotangent` and the gradient of
`v . F`. Every product by `M` is conjugate gradients on products by `X` and `X^T`.

- For a smooth loss, `M` is the pseudo-inverse of the Hessian on the support.
- For hinge loss, the classes that share an example's dual must stay tied. `M` inverts the
  penalty's curvature among the changes of `W` that keep those ties.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.scipy.sparse.linalg import cg

from hingejax._core.problem import Problem
from hingejax._core.solution import Solution
from hingejax._shapes import PerExample, Scalar, Scores, Weights
from hingejax.losses import Hinge
from hingejax.penalties import BasePenalty, ElasticNet

T = TypeVar("T")
Linear = Callable[[Weights], Weights]

MAX_ITERATIONS = 10_000
FINEST_ACCURACY = 1e-12


def refusal(problem: Problem) -> str | None:
    """Why this problem's optimum has no gradient, if it has none."""
    if not isinstance(problem.penalty, ElasticNet):
        return "gradients through solve need an L1, L2 or elastic net penalty"
    if problem.penalty.is_norm and not problem.loss.smooth:
        return (
            "hinge loss with L1 has no useful gradient, since its solution is piecewise constant "
            "in C; use log loss, or a penalty with an L2 term"
        )
    if problem.unpenalized and not problem.loss.smooth:
        return "gradients of hinge loss need every feature strength to be above zero"
    return None


def constant(tree: T, reason: str) -> T:
    """The identity, except that differentiating it is an error."""

    def refuse(primals: Any, tangents: Any) -> Any:
        if not all(isinstance(tangent, SymbolicZero) for tangent in jax.tree.leaves(tangents)):
            raise ValueError(reason)
        return *primals, *tangents

    identity = jax.custom_jvp(lambda tree: tree)
    identity.defjvp(refuse, symbolic_zeros=True)
    return identity(tree)


def pull_back(
    problem: Problem, C: Any, tol: Any, solution: Solution, cotangent: Solution
) -> tuple[Scalar, BasePenalty, PerExample]:
    """The cotangents of C, of the penalty's strengths and of the example weights."""
    weights, wanted = (
        problem.stacked(solution.weights, solution.intercept),
        problem.stacked(cotangent.weights, cotangent.intercept),
    )
    scores = problem.features.times(weights)
    if isinstance(problem.loss, Hinge):
        residual = problem.targets - solution.dual
        response = _hinge_response(problem, C, tol, weights, scores, solution.dual, wanted)
    else:
        residual = problem.loss.residual(scores, problem.labels)
        response = _smooth_response(problem, C, tol, weights, scores, wanted)
    # The dual is not unique, so it has no derivative; zero would be a silent lie.
    used_dual = problem.features.total(jnp.count_nonzero(cotangent.dual)) > 0
    response = jnp.where(used_dual, jnp.nan, response)

    # At the optimum the objective is stationary in the weights, so they count as fixed in it.
    def penalty_terms(C: Any, penalty: ElasticNet) -> Scalar:
        slope = penalty.threshold * jnp.sign(weights) + penalty.curvature * weights
        return C * (cotangent.objective * penalty.value(weights) - jnp.vdot(response, slope))

    by_example = jnp.sum(residual * problem.features.times(response), axis=1)
    by_example += cotangent.objective * problem.loss.value(scores, problem.labels)
    return *jax.grad(penalty_terms, (0, 1))(C, problem.penalty), by_example


def _support(problem: Problem, weights: Weights) -> Any:
    """The weights that are free to move: all but those that L1 holds at zero."""
    assert isinstance(problem.penalty, ElasticNet)
    return (weights != 0) | (problem.penalty.threshold == 0)


def _smooth_response(
    problem: Problem, C: Any, tol: Any, weights: Weights, scores: Scores, force: Weights
) -> Weights:
    curvature = C * problem.penalty.curvature
    # Working in these units is the preconditioner, and it treats identical features alike.
    unit = _support(problem, weights) / jnp.sqrt(problem.feature_scale() + curvature)
    _, respond = jax.linearize(lambda s: problem.loss.residual(s, problem.labels), scores)

    @jax.jit  # traced once, not at each of its uses
    def hessian(change: Weights) -> Weights:
        correlation = problem.correlation(respond(problem.features.times(unit * change)))
        return unit * (curvature * unit * change - correlation)

    if not (problem.penalty.is_norm or problem.has_free_weights):
        return unit * _solve(hessian, unit * force, tol)
    # The Hessian may be singular, and conjugate gradients diverge on a force outside its range.
    return unit * _solve(hessian, _in_range(hessian, unit * force, tol), tol)


def _hinge_response(
    problem: Problem,
    C: Any,
    tol: Any,
    weights: Weights,
    scores: Scores,
    dual: Scores,
    force: Weights,
) -> Weights:
    curvature = C * problem.penalty.curvature
    # In these units the penalty's curvature is 1, so that inverting it is a projection.
    unit = _support(problem, weights) / jnp.sqrt(jnp.where(curvature > 0, curvature, C))
    tied = _active_set(problem, scores, dual)

    @jax.jit
    def untying(change: Weights) -> Weights:
        moves = tied * problem.features.times(unit * change)
        mean = moves.sum(axis=1, keepdims=True) / jnp.maximum(tied.sum(axis=1, keepdims=True), 1)
        return unit * problem.correlation(tied * (moves - mean))

    def keeping_ties(change: Weights) -> Weights:
        return change - _in_range(untying, change, tol)

    force = unit * force
    if problem.has_intercept:
        # The projection gave the intercept a curvature that it lacks: Woodbury takes it back.
        identity, nothing = jnp.eye(problem.num_classes), jnp.zeros_like(force)
        kept = jax.lax.map(lambda row: keeping_ties(nothing.at[-1].set(row))[-1], identity)
        inverse = jnp.linalg.pinv(identity - kept, rtol=1e-8, hermitian=True)
        force = force.at[-1].add(inverse @ keeping_ties(force)[-1])
    return unit * keeping_ties(force)


def _active_set(problem: Problem, scores: Scores, dual: Scores) -> Scores:
    """The classes that hold an example's dual. Of a dual entry and its slack, one is only error."""
    assert isinstance(problem.loss, Hinge)
    lines = problem.loss.lines(scores, problem.labels)
    slack = lines.max(axis=1, keepdims=True) - lines
    rivals = jnp.where(problem.targets, 0, dual) * jnp.sign(problem.example_weights)[:, None]
    largest = problem.features.largest(rivals.max())
    return 1.0 * (dual > largest * (slack + 1e-9))


def _in_range(matrix: Linear, vector: Weights, tol: Any) -> Weights:
    """The projection on the range of a positive semidefinite matrix, which is `A^+ A vector`."""
    # A product that is all rounding error lies outside the range, and must count as zero.
    probe = jnp.cos(jnp.arange(vector.size, dtype=float) ** 2).reshape(vector.shape)
    rounding = 1e-14 * jnp.linalg.norm(matrix(probe)) * jnp.sqrt(jnp.mean(vector**2))
    return _solve(matrix, matrix(vector), tol**2, rounding)


def _solve(matrix: Linear, target: Weights, accuracy: Any, rounding: Any = 0.0) -> Weights:
    """The solution of least norm, since it starts from zero; NaN if it does not converge."""
    size = jnp.linalg.norm(target)
    allowed = jnp.maximum(jnp.clip(accuracy, FINEST_ACCURACY, 1e-2) * size, rounding)
    found, _ = cg(matrix, target, tol=0.0, atol=allowed, maxiter=MAX_ITERATIONS)
    # The true residual drifts from the one that the method tracks.
    converged = jnp.linalg.norm(matrix(found) - target) <= 10 * allowed + 1e-6 * size
    return jnp.where(converged, found, jnp.nan)
