"""What lets the same code serve NumPy and JAX, without importing JAX before someone needs it."""

import dataclasses
import sys
from functools import partial
from typing import Any, TypeVar, dataclass_transform

import numpy as np
import wrapt

T = TypeVar("T")


def static(**options: Any) -> Any:
    """A field that is part of the compiled program, not of its input."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """A frozen dataclass that passes through `jit` and `vmap`, once anyone has imported JAX."""
    wrapt.register_post_import_hook(
        partial(
            _register, dataclasses.dataclass(frozen=True, repr=cls.__repr__ is object.__repr__)(cls)
        ),
        "jax",
    )
    return cls


def _register(cls: Any, jax: Any) -> None:
    """Like `register_dataclass`, but with the class itself in the tree's structure.

    JAX compares dataclasses by their fields alone. `Hinge()` would equal `Log()`, and once in a
    hundred times `jit` would answer for one with the code that it compiled for the other.
    """
    fields = dataclasses.fields(cls)
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]

    def flatten(node: Any) -> tuple[list, tuple]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(node, name)) for name in traced]
        return children, (cls, *(getattr(node, name) for name in fixed))

    def unflatten(structure: tuple, children: Any) -> Any:
        return cls(**dict(zip(fixed + traced, (*structure[1:], *children), strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)


def loaded_jax() -> Any:
    """JAX if it is fully imported. Until then there can be no JAX array."""
    jax = sys.modules.get("jax")
    return jax if hasattr(jax, "numpy") and hasattr(jax, "tree") else None


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of these is a JAX array, and otherwise NumPy."""
    if jax := loaded_jax():
        for array in arrays:
            if type(array) is not np.ndarray and isinstance(array, jax.Array):
                return jax.numpy
    return np


def is_traced(tree: Any) -> bool:
    jax = loaded_jax()
    if jax is None or isinstance(tree, bool | float | np.generic | np.ndarray):
        return False
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def select(condition: Any, if_true: T, if_false: T) -> T:
    """`where` over pytrees, which copies nothing when the condition is already known."""
    if not is_traced(condition):
        return if_true if condition else if_false
    jax = loaded_jax()
    return jax.tree.map(lambda a, b: jax.numpy.where(condition, a, b), if_true, if_false)


def repeat(count: Any, body: Any, carry: T) -> T:
    """`fori_loop` from zero, which compiles its body once; a plain loop if nothing is traced."""
    if is_traced((count, carry)):
        return loaded_jax().lax.fori_loop(0, count, body, carry)
    for index in range(count):
        carry = body(index, carry)
    return carry


def iterate_while(condition: Any, body: Any, carry: T) -> T:
    """`while_loop`; a plain loop if nothing is traced."""
    if is_traced(carry):
        return loaded_jax().lax.while_loop(condition, body, carry)
    while condition(carry):
        carry = body(carry)
    return carry


def level_for(values: Any, total: Any, axis: int | None) -> Any:
    """The level above which `total` of the values lies, by Michelot's method (1986)."""
    xp = namespace(values)

    def level(above: Any) -> Any:
        over = partial(xp.sum, axis=axis, keepdims=axis is not None)
        return (over(above * values) - total) / over(above)

    def narrowed(pair: tuple[Any, Any]) -> tuple[Any, Any]:
        return pair[0] & ((values > level(pair[0])) | is_highest), pair[0]

    is_highest, every = values == values.max(axis=axis, keepdims=True), xp.ones_like(values, bool)
    above, _ = iterate_while(
        lambda pair: (pair[0] != pair[1]).any(), narrowed, narrowed((every, every))
    )
    return level(above)
