"""A batch of problems in JAX goes in groups, whose members take their steps together.

They share each product with `X`, but all wait for the slowest, and each needs its own memory.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from hingejax._problem import platforms
from hingejax._problem.problem import Problem
from hingejax.solvers import choice, grams
from hingejax.solvers.newton_system import factorizes

TINY_FACTORIZATION = 5e6  # operations, up to which a CPU's time goes to the loops' own turns
UNLIMITED = 2**31
# Arrays that a solver is taken to hold: like the weights and the dual, like `X`, and like the
# Hessian. XLA's own count was at most 1.2 times this on ten problems.
COPIES, DATA_COPIES, HESSIANS = 40, 8, 6
MEMORY_SHARE = 0.5  # of an accelerator's, for a group
MESH_BYTES = 2**34  # is taken for that memory on a mesh, whose processes must agree on the groups

T = TypeVar("T")


def is_tiny(problem: Problem) -> bool:
    return choice.factorization_work(problem) <= TINY_FACTORIZATION


def most_members(problem: Problem) -> int:
    """On a CPU, eight fits to 4,000 tokens take 3 to 6 times as long in step as in turn."""
    if not platforms.on_accelerator():
        return UNLIMITED if is_tiny(problem) else 1
    entries = COPIES * sum(problem.features.shape) * problem.num_classes
    entries += DATA_COPIES * problem.features.entries
    if factorizes(problem):
        entries += HESSIANS * math.prod(problem.weights_shape) ** 2
        entries += math.prod(problem.features.shape) + grams.ENTRIES_AT_ONCE
    room = MESH_BYTES if problem.features.axis else platforms.device_bytes()
    return max(int(MEMORY_SHARE * room / (8 * entries)), 1)


def divided(members: Any, most: int) -> Any:
    """As rows of equal length, so that one program serves all. The last member fills the last."""
    count = -(-len(members) // most)
    return jnp.pad(members, (0, -len(members) % count), "edge").reshape(count, -1)


def joined(groups: T, members: Any) -> T:
    """These members of results whose first two axes are those of `divided`."""
    return jax.tree.map(lambda rows: rows.reshape(-1, *rows.shape[2:])[members], groups)


def under_vmap(function: Callable[..., T], most: int) -> Callable[..., T]:
    """The same function, of which `vmap` runs no more than so many calls in step."""
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def in_groups(size: int, is_batched: Any, *arguments: Any) -> tuple[T, Any]:
        groups = divided(jnp.arange(max(size, 1)), most)
        width = size and groups.shape[1]
        axes = jax.tree.map(lambda batched: 0 if batched else None, tuple(is_batched))
        # A `vmap` outside this one shares the limit.
        step = under_vmap(
            jax.vmap(function, axes) if width != 1 else function, most // max(width, 1)
        )

        def of_group(members: Any) -> T:
            def own(batched: bool, values: Any) -> Any:
                return jnp.asarray(values)[members] if batched else values

            return step(*jax.tree.map(own, tuple(is_batched), arguments))

        if size == width != 1:
            found = step(*arguments)
        elif width > 1:
            found = joined(lax.map(of_group, groups), slice(size))
        else:
            found = lax.map(of_group, groups[:, 0])
        return found, jax.tree.map(lambda _: True, found)

    return function if most >= UNLIMITED else wrapped
