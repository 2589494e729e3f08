"""Frozen dataclasses that pass through `jit` and `vmap`."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp

T = TypeVar("T")


def static(**options: Any) -> Any:
    """A field that is part of the compiled program, not of its input."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Like `register_dataclass`, but with the class itself in the tree's structure.

    JAX compares dataclasses by their fields alone. `Hinge()` would equal `Log()`, and once in a
    hundred times `jit` would answer for one with the code that it compiled for the other.
    """
    fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]

    def flatten(node: T) -> tuple[list, tuple]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(node, name)) for name in traced]
        return children, (cls, *(getattr(node, name) for name in fixed))

    def unflatten(structure: tuple, children: Any) -> T:
        return cls(**dict(zip(fixed + traced, (*structure[1:], *children), strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    return cls


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def select(condition: Any, if_true: T, if_false: T) -> T:
    """`where` over pytrees, which copies nothing when the condition is already known."""
    if not is_traced(condition):
        return if_true if condition else if_false
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
