"""The clock, the memory gauge and the cores, as one process sees them."""

import os
import re
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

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


def streaming_bandwidth(threads: int) -> float:
    """Bytes a second, read and written, in the best of five passes over more than any cache."""
    parts, times = np.array_split(np.ones(2**27), threads), []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            began = time.perf_counter()
            list(pool.map(lambda part: np.negative(part, out=part), parts))
            times.append(time.perf_counter() - began)
    return 2 * sum(part.nbytes for part in parts) / min(times)
