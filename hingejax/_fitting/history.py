"""Keeping a fit's objective and bound as they close in, with JAX's compilation timed apart."""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from hingejax._base.arrays import loaded_jax
from hingejax._problem.solution import History, Progress, Solution

_recording = threading.local()


class Recorder:
    """A `progress` function that passes on what it is told."""

    def __init__(self, listener: Callable[[Progress], None] | None, began: float) -> None:
        self._listener, self._began, self._rows = listener, began, list[tuple[float, ...]]()
        self.compiling = list[tuple[float, float]]()  # Spans may lie within one another.

    def __enter__(self) -> Self:
        if loaded_jax():
            _listen_to_jax()
        _recording.recorder = self
        return self

    def __exit__(self, *_: Any) -> None:
        _recording.recorder = None

    def __call__(self, now: Progress) -> None:
        self._add(now)
        if self._listener:
            self._listener(now)

    def history(self, last: Solution) -> History:
        self._add(last)
        seconds, objective, bound, iterations = np.array(self._rows).T
        return History(seconds, objective, bound, iterations.astype(int), self._compile_seconds)

    @property
    def _compile_seconds(self) -> float:
        total = reached = 0.0
        for start, end in sorted(self.compiling):
            total, reached = total + max(end - max(start, reached), 0), max(end, reached)
        return total

    def _add(self, now: Progress | Solution) -> None:
        values = now.objective, now.objective * (1 - now.gap)
        if not self._rows or self._rows[-1][1:3] != values:
            seconds = max(time.monotonic() - self._began - self._compile_seconds, 0)
            self._rows.append((seconds, *values, now.iterations))


@functools.cache
def _listen_to_jax() -> None:
    def heard(event: str, seconds: float, **_: Any) -> None:
        if "/compile/" in event and (recorder := getattr(_recording, "recorder", None)):
            recorder.compiling.append((time.monotonic() - seconds, time.monotonic()))

    loaded_jax().monitoring.register_event_duration_secs_listener(heard)
