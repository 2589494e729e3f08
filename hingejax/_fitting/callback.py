"""How `solve` reaches the kernel: a callback to the host from the compiled program."""

import time
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hingejax._fitting.arguments import Method
from hingejax._fitting.fitter import Fitter, working
from hingejax._fitting.input import as_host_problem
from hingejax._problem import threads
from hingejax._problem.problem import Problem
from hingejax._problem.solution import Solution
from hingejax.solvers.driver import Start


def solve(name: str, problem: Problem, C: Any, tol: Any, max_iter: Any, start: Start) -> Solution:
    """Under `vmap`, the members of a batch share the cores, and a problem that is not batched."""
    leaves, structure = jax.tree.flatten((problem, (C, tol, max_iter, start)))
    given = [jnp.asarray(leaf) for leaf in leaves]
    kinds = [(leaf.dtype, leaf.shape) for leaf in given]
    results = jax.pure_callback(
        partial(_solve_batch, name, structure, kinds),
        [jax.ShapeDtypeStruct((*shape, 2), np.uint32) for shape in _shapes(problem)],
        *(lax.bitcast_convert_type(leaf, np.uint32).ravel() for leaf in given),
        vmap_method="expand_dims",
    )
    weights, intercept, dual, (objective, gap, status, iterations) = (
        lax.bitcast_convert_type(result, np.float64) for result in results
    )
    status, iterations = status.astype(int), iterations.astype(int)
    return Solution(weights, intercept, dual, objective, gap, status, iterations)


def _shapes(problem: Problem) -> list[tuple[int, ...]]:
    features = problem.weights_shape[0] - problem.has_intercept
    return [(features, problem.num_classes), (problem.num_classes,), problem.scores_shape, (4,)]


def _solve_batch(name: str, structure: Any, kinds: list[tuple], *given: Any) -> list[np.ndarray]:
    """Numbers cross as 32-bit words, since XLA's thread may not have float64 enabled."""
    words = [np.asarray(leaf) for leaf in given]
    batch = np.broadcast_shapes(*(leaf.shape[:-1] for leaf in words))

    def member(index: tuple[int, ...]) -> Any:
        return structure.unflatten(
            np.broadcast_to(leaf, (*batch, leaf.shape[-1]))[index].view(dtype).reshape(shape)[()]
            for leaf, (dtype, shape) in zip(words, kinds, strict=True)
        )

    indices = list(np.ndindex(batch))
    of_problem = words[: structure.children()[0].num_leaves]
    is_shared = all(np.prod(leaf.shape[:-1]) == 1 for leaf in of_problem)
    shared = as_host_problem(member(indices[0])[0]) if is_shared else None

    def solve_one(index: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        problem, (C, tol, max_iter, start) = member(index)
        if max_iter < 0:  # The input is not valid, and is not for the kernel to read.
            return tuple(np.zeros(shape) for shape in _shapes(problem))
        method = Method(solver=name, max_iter=max_iter, seed=start.seed)
        fitter = Fitter(shared or as_host_problem(problem), method)
        limits = fitter.limits._replace(tol=float(tol))
        warm = None if start.weights is None else start._replace(seed=fitter.seed)
        found = fitter.fit(float(C), warm, time.monotonic(), limits)
        numbers = np.array([found.objective, found.gap, found.status, found.iterations])
        return found.weights, found.intercept, found.dual, numbers

    with working(None):
        stacks = map(np.stack, zip(*threads.each(solve_one, indices), strict=True))
        return [
            np.ascontiguousarray(stack).view(np.uint32).reshape(*batch, *stack.shape[1:], 2)
            for stack in stacks
        ]
