"""How much memory a fit may use, and what to tell someone who runs out."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ADVICE = (
    "use fewer examples, features or classes, a sparse X, or hinge loss with an L1 or L2 penalty, "
    "whose memory on sparse data follows the nonzeros"
)


class TooLarge(ValueError, MemoryError):
    """A problem that is refused beforehand, since it would not fit."""


def limit() -> float:
    """Bytes: the least of the machine's memory, the control group's limit and `ulimit`'s."""
    limits = [_fixed_limit()]
    if os.name == "posix":
        import resource

        for kind, used in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "rss")):
            if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                limits.append(most - getattr(psutil.Process().memory_info(), used))
    return min(limits)


@functools.cache
def _fixed_limit() -> float:
    return min([psutil.virtual_memory().total, *control_group_limits(Path("/"))])


def control_group_limits(root: Path) -> Iterator[int]:
    """Containers and Slurm set these, on the process's own group or on one above it."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, group = line.split(":", 2)
        folder, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        if not controllers or "memory" in controllers.split(","):
            for above in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no such file, or it says "max"
                    yield int(
                        Path(root, "sys/fs/cgroup", folder, *above.parts[1:], name).read_text()
                    )


@contextmanager
def advising() -> Iterator[None]:
    """Turns NumPy's, the kernel's and XLA's ways of running out into one error with advice."""
    try:
        yield
    except TooLarge:
        raise
    except (MemoryError, RuntimeError) as error:
        signs = "RESOURCE_EXHAUSTED", "Out of memory", "can't start new thread"
        if isinstance(error, RuntimeError) and not any(sign in str(error) for sign in signs):
            raise
        raise MemoryError(f"the fit ran out of memory; {ADVICE}") from error
