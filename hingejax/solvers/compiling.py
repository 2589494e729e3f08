"""Compiler options for the rounds that `fit` runs from the host. None changes what is computed."""

import functools
from collections.abc import Callable
from typing import Any

import jax

Options = tuple[tuple[str, Any], ...]

# On a tiny problem, optimizing the machine code takes longer than it could ever save.
HASTY: Options = (("xla_backend_optimization_level", 0),)
# A sweep is thousands of short steps, and passing one between threads costs more than the step.
_ONE_THREAD: Options = (
    ("xla_disable_hlo_passes", "cpu-parallel-task-assigner"),
    ("xla_cpu_scheduler_type", "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"),
)


@functools.cache
def compiled(
    function: Callable[..., Any], options: Options, donate: str | None = None
) -> Callable[..., Any]:
    return jax.jit(function, compiler_options=dict(options), donate_argnames=donate)


@functools.cache
def for_sweeps() -> Options:
    try:
        compiled(lambda: None, _ONE_THREAD)()
    except jax.errors.JaxRuntimeError:  # XLA renames options, and refuses those it does not know
        return ()
    return _ONE_THREAD
