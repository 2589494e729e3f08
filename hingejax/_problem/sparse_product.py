"""The loop inside every sparse product in JAX: `sums[target] += value * operand[source]`.

An accelerator takes thousands of lines in a turn. A CPU is two or three times as fast with one, in
a loop that XLA compiles as one function, which stores no terms and wakes no threads. Under `vmap`
and `grad` a CPU takes long turns too. A primitive lets each case have its own form.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from hingejax._base.arrays import pytree, static
from hingejax._base.shapes import Array
from hingejax._problem.indexing import add_rows, parts, rows_at, sliced

# Of a short turn, in entries times columns. Fewer would not repay the turn's own cost. With more it
# touches over a kilobyte, and XLA makes one function of the loop only if it is asked to.
FEWEST_TERMS, MOST_TERMS = 5, 26
# That request is not documented, so it is made only of the versions tried: 0.10 to 0.12.
CAN_ASK = jax.__version_info__ < (0, 13)


@pytree
class Entries:
    """Lines of equal width. If a line's entries share a source or a target, it is given once.

    Attributes:
        at_once: the lines in a long turn.
        span: the first line and the end, if not all of them count. Zeros are then padding.
        function: is applied to each value first.
        scales: a further factor for each target, of shape `(targets, 1)`.
    """

    values: Array
    sources: Array
    targets: Array
    at_once: int = static()
    span: tuple[Any, Any] | None = None
    function: Callable[[Array], Array] = static(default=jnp.positive)
    scales: Array | None = None


def add_product(sums: Array, entries: Entries, operand: Array) -> Array:
    leaves, structure = jax.tree.flatten((sums, entries, operand))
    return _primitive.bind(*leaves, structure=structure)


def _in_long_turns(sums: Array, entries: Entries, operand: Array) -> Array:
    lines, width = entries.values.shape
    length, (first, end) = min(entries.at_once, lines), entries.span or (0, lines)

    def turn(index: Array, sums: Array) -> Array:
        # The last turn may start early, to keep its length, and leaves out what it repeats.
        due = first + index * length
        start = jnp.minimum(due, lines - length)
        whole = entries.values, entries.sources, entries.targets
        values, sources, targets = sliced(whole, start, length)
        line = start + jnp.arange(length)[:, None]
        is_due = (due <= line) & (line < end)
        if entries.span:
            # Padding shares one target, to which a GPU adds one term at a time. Leaving it out
            # makes a sweep of 64 sparse fits three times as fast there.
            is_used = is_due & (values != 0) if targets.shape[1] == width else is_due
            targets = jnp.where(is_used, targets, len(sums))
        values = jnp.where(is_due, entries.function(values), 0)
        if entries.scales is not None:
            values *= rows_at(entries.scales[:, 0], targets)
        if targets.shape[1] < width:  # XLA vectorizes this sum only if it is written out.
            terms = sum(values[:, e, None] * rows_at(operand, sources[:, e]) for e in range(width))
        else:
            terms = (values[..., None] * rows_at(operand, sources)).reshape(targets.size, -1)
        return add_rows(sums, targets.ravel(), terms)

    turns = parts(end - first, length) if entries.span else -(-lines // length)
    return lax.fori_loop(0, turns, turn, sums)


def _in_short_turns(sums: Array, entries: Entries, operand: Array) -> Array:
    lines, width = entries.values.shape

    def turn(line: Array, sums: Array) -> Array:
        def entry(array: Array, e: int) -> Array:
            corner = _corner(line, e if array.shape[1] > 1 else 0)
            return lax.dynamic_slice(array, corner, (1, 1))[0, 0]

        def term(e: int) -> Array:
            value = entries.function(entry(entries.values, e))
            if entries.scales is not None:
                value *= _row(entries.scales, entry(entries.targets, e))
            return value * _row(operand, entry(entries.sources, e))

        terms = [term(e) for e in range(width)]
        for e, each in enumerate(terms if entries.targets.shape[1] > 1 else [sum(terms)]):
            target = entry(entries.targets, e)
            sums = lax.dynamic_update_slice(sums, _row(sums, target) + each, _corner(target, 0))
        return sums

    first, end = (jnp.asarray(line, int) for line in entries.span or (0, lines))
    return lax.fori_loop(first, end, turn, sums)


def _on_cpu(sums: Array, entries: Entries, operand: Array) -> Array:
    """Asking for one function nearly halves the time of log loss with a tagger's 49 classes."""
    (lines, width), columns = entries.values.shape, sums.shape[1]
    is_wide = width * columns > MOST_TERMS
    if width * columns < FEWEST_TERMS or lines >= 2**32 or (is_wide and not CAN_ASK):
        return _in_long_turns(sums, entries, operand)
    if not is_wide:
        return _in_short_turns(sums, entries, operand)
    # XLA aborts if the function leaves an argument unread, as it does the indices into a single
    # row. So it returns them all.
    whole = jax.jit(lambda sums, *rest: (_in_short_turns(sums, *rest), rest))
    found, _ = whole(sums, entries, operand)
    return set_xla_metadata(found, xla_cpu_small_call="true", inlineable="false")


def _corner(row: Any, column: Any) -> tuple[Array, Array]:
    """Unsigned, so that no time goes to negative indices."""
    return jnp.asarray(row, jnp.uint32), jnp.asarray(column, jnp.uint32)


def _row(array: Array, row: Array) -> Array:
    return lax.dynamic_slice(array, _corner(row, 0), (1, array.shape[1]))


def _of_leaves(form: Callable[..., Array], *leaves: Array, structure: Any) -> Array:
    return form(*jax.tree.unflatten(structure, map(jnp.asarray, leaves)))


_long, _short = partial(_of_leaves, _in_long_turns), partial(_of_leaves, _on_cpu)


def _of_some(leaves: Any, structure: Any, some: dict[int, Array]) -> Array:
    return _long(*(dict(enumerate(leaves)) | some).values(), structure=structure)


def _batched(leaves: Any, axes: Any, *, structure: Any) -> tuple[Array, int]:
    return jax.vmap(partial(_long, structure=structure), tuple(axes))(*leaves), 0


def _with_tangent(leaves: Any, tangents: Any, *, structure: Any) -> tuple[Array, Array]:
    moving = {at: each for at, each in enumerate(tangents) if not isinstance(each, ad.Zero)}
    primals = {at: leaves[at] for at in moving}
    return jax.jvp(partial(_of_some, leaves, structure), [primals], [moving])


def _transposed(cotangent: Any, *leaves: Any, structure: Any) -> list[Any]:
    linear = {at: each.aval for at, each in enumerate(leaves) if ad.is_undefined_primal(each)}
    zeros = {at: jnp.zeros(each.shape, each.dtype) for at, each in linear.items()}
    _, pull_back = jax.vjp(partial(_of_some, leaves, structure), zeros)
    (found,) = pull_back(ad.instantiate_zeros(cotangent))
    return [found.get(at) for at in range(len(leaves))]


_primitive = Primitive("add_product")
_primitive.def_impl(jax.jit(_long, static_argnames="structure"))
_primitive.def_abstract_eval(lambda sums, *others, structure: sums)
mlir.register_lowering(_primitive, mlir.lower_fun(_long, multiple_results=False))
mlir.register_lowering(_primitive, mlir.lower_fun(_short, multiple_results=False), platform="cpu")
batching.primitive_batchers[_primitive] = _batched
ad.primitive_jvps[_primitive] = _with_tangent
ad.primitive_transposes[_primitive] = _transposed
