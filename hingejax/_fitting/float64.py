"""Float64 inside a float32 program, without a change to the caller's settings.

JAX's own `enable_x64` block fails inside `jit` and `grad`, which finish their work after it has
ended. A primitive is opaque to them, and turns float64 on whenever it is traced or lowered.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_primitive = Primitive("in_float64")
_primitive.multiple_results = True


def in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    """Its arguments are widened and its results narrowed. If it is linear, it can be transposed."""

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if jax.enable_x64.value:
            return function(*arguments)
        leaves, structure = jax.tree.flatten(arguments)
        results = []

        def flat(*narrow: Any) -> list[Any]:
            wide = jax.tree.unflatten(structure, [_as(jnp.float64, leaf) for leaf in narrow])
            found, kind = jax.tree.flatten(function(*wide))
            results.append(kind)
            return [_as(jnp.int32, _as(jnp.float32, leaf), jnp.integer) for leaf in found]

        leaves = [jnp.asarray(leaf) for leaf in leaves]
        found = _primitive.bind(*leaves, function=flat)
        return jax.tree.unflatten(results[0], found)

    return call


def _as(dtype: Any, value: Any, kind: Any = jnp.floating) -> Any:
    value = jnp.asarray(value)
    return value.astype(dtype) if jnp.issubdtype(value.dtype, kind) else value


def _run(*arguments: Any, function: Callable[..., Any]) -> Any:
    with jax.enable_x64():
        return function(*arguments)


def _shapes(*arguments: Any, function: Callable[..., Any]) -> list[Any]:
    with jax.enable_x64():
        found = jax.eval_shape(
            function, *(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in arguments)
        )
    return [jax.core.ShapedArray(each.shape, each.dtype) for each in found]


def _lowered(context: Any, *arguments: Any, function: Callable[..., Any]) -> Any:
    with jax.enable_x64():
        return mlir.lower_fun(function, multiple_results=True)(context, *arguments)


def _batched(arguments: Any, axes: Any, *, function: Callable[..., Any]) -> tuple[Any, list[int]]:
    found = _primitive.bind(*arguments, function=jax.vmap(function, tuple(axes)))
    return found, [0] * len(found)


def _transposed(cotangents: Any, *arguments: Any, function: Callable[..., Any]) -> list[Any]:
    linear = [ad.is_undefined_primal(argument) for argument in arguments]
    known = [
        argument for argument, is_linear in zip(arguments, linear, strict=True) if not is_linear
    ]
    shapes = [
        argument.aval for argument, is_linear in zip(arguments, linear, strict=True) if is_linear
    ]

    def merged(known: Any, *unknown: Any) -> Any:
        sources = iter(known), iter(unknown)
        return function(*(next(sources[is_linear]) for is_linear in linear))

    def transpose(*given: Any) -> Any:
        zeros = (jnp.zeros(shape.shape, shape.dtype) for shape in shapes)
        return jax.vjp(partial(merged, given[: len(known)]), *zeros)[1](list(given[len(known) :]))

    found = iter(
        _primitive.bind(*known, *map(ad.instantiate_zeros, cotangents), function=transpose)
    )
    return [next(found) if is_linear else None for is_linear in linear]


def _with_tangent(*given: Any, function: Callable[..., Any]) -> Any:
    raise NotImplementedError(
        "this derivative of hingejax, such as a second one of solve, needs float64: "
        "call jax.config.update('jax_enable_x64', True) first"
    )


_primitive.def_impl(_run)
_primitive.def_abstract_eval(_shapes)
mlir.register_lowering(_primitive, _lowered)
batching.primitive_batchers[_primitive] = _batched
ad.primitive_jvps[_primitive] = _with_tangent
ad.primitive_transposes[_primitive] = _transposed
