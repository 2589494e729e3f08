"""Where JAX is about to run, and the numbers that differ between a CPU and an accelerator.

An accelerator waits for each turn of a loop, however little it does, so there the solvers take few
and large steps. The certificate is the same everywhere.
"""

from typing import Any, Generic, NamedTuple, TypeVar

from hingejax._problem import memory

T = TypeVar("T")


def device() -> Any:
    """`jit` keeps a program for each value of `jax.default_device`."""
    import jax

    chosen = jax.default_device.value
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def platform() -> str:
    return device().platform


def on_accelerator() -> bool:
    return platform() != "cpu"


def device_bytes() -> float:
    return (device().memory_stats() or {}).get("bytes_limit") or memory.limit()


class ByPlatform(NamedTuple, Generic[T]):
    cpu: T
    accelerator: T

    @property
    def here(self) -> T:
        return self.accelerator if on_accelerator() else self.cpu
