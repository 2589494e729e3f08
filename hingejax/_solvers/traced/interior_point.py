"""The interior-point method's linear algebra in JAX."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve

from hingejax._core import memory
from hingejax._core.problem import Problem
from hingejax._pytree import pytree
from hingejax._shapes import Array, Scalar, Scores
from hingejax._solvers.driver import Proposal, Report, Start
from hingejax._solvers.interior_point import InteriorPointSolver, State, System


@pytree
class InteriorPoint(InteriorPointSolver):
    @jax.jit
    def init(self, problem: Problem, C: Any, start: Start) -> State:
        # A weakly typed state would have the step compiled twice.
        return _System(problem, jnp.float64(C)).start()

    @jax.jit
    def step(self, problem: Problem, state: State, report: Report) -> tuple[State, Proposal]:
        system = _System(problem, report.C)
        state = system.step(state)
        return state, Proposal(system.sparse_weights(state.point), system.residual(state.point), 1)

    def expected_work(self, problem: Problem, start: Start) -> float:
        (examples, features), weights = problem.features.shape, math.prod(problem.weights_shape)
        if 8 * (3 * examples * features + 6 * weights**2) > memory.limit() / 2:
            return math.inf
        return 2e9 + 2 * weights**2 * (examples + weights)  # the first is for compiling


class _System(System):
    def class_sum(self, values: Scores) -> Array:
        """XLA's reductions are slow along a very short axis."""
        if values.shape[1] > 4:
            return values.sum(axis=1, keepdims=True)
        return functools.reduce(jnp.add, jnp.split(values, values.shape[1], axis=1))

    def factorized(self, a: Scores, diagonal: Array, ridge: Scalar) -> Callable[[Array], Array]:
        matrix = self.problem.features.total(self._gram(a)) + jnp.diag(diagonal)
        matrix = self.definite(matrix, np.arange(len(matrix)) // self.problem.num_classes, ridge)
        factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
        return lambda vector: cho_solve((factor, True), vector)

    def _gram(self, a: Scores) -> Array:
        """`X^T J X`, from a block for each pair of classes."""
        problem, classes, X = self.problem, self.classes, self.problem.features.to_dense()
        examples, features = X.shape
        shares = problem.example_weights[:, None] * a / self.class_sum(a)
        first, second = np.triu_indices(classes, 1)
        if examples * max(features**2, len(first)) > 2e6:
            blocks = jax.lax.map(
                lambda pair: (X.T * shares[:, pair[0]] * a[:, pair[1]]) @ X, (first, second)
            )
        else:
            # One product serves all the pairs, and under `vmap` all the values of C.
            outer = (X[:, :, None] * X[:, None, :]).reshape(examples, -1)
            blocks = ((shares[:, first] * a[:, second]).T @ outer).reshape(-1, features, features)
        if problem.num_classes == 1:
            return blocks[0]
        block = np.zeros((classes, classes), int)
        block[first, second] = block[second, first] = np.arange(len(first))
        # J's rows sum to zero. Its diagonal is the sum of the rest, which avoids cancellation.
        same = np.eye(classes, dtype=bool)[:, :, None, None]
        across = jnp.where(same, 0, blocks[block])
        gram = jnp.where(same, across.sum(axis=1, keepdims=True), -across)
        return gram.transpose(2, 0, 3, 1).reshape(features * classes, -1)
