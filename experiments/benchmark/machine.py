"""The clock, the memory gauge and the cores, as one process sees them."""

import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from experiments.benchmark.trial import Result


def cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def peak_bytes() -> int | None:
    """This process's own peak, on Linux. `ru_maxrss` would include that of its parent."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+) kB", status.read_text()) if status.exists() else None
    return 1024 * int(found[1]) if found else None


@contextmanager
def timed(result: Result, cap: float) -> Iterator[None]:
    """Times the block. Past the cap an unhandled SIGALRM ends the process, even inside C code."""
    signal.setitimer(signal.ITIMER_REAL, cap)
    began = time.perf_counter()
    yield
    result.seconds = time.perf_counter() - began
    signal.setitimer(signal.ITIMER_REAL, 0)
    result.peak_bytes = peak_bytes()
