"""The progress of one class against the rest, added up from that of each class."""

import threading
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from hingejax._fitting.run import PROGRESS_SECONDS, Limits
from hingejax._problem.solution import Progress, Solution

if TYPE_CHECKING:
    from hingejax._fitting.one_vs_rest import OneVsRestFitter


class Tally:
    """A class that has yet to begin has the empty model."""

    def __init__(
        self, fitter: "OneVsRestFitter", limits: Limits, began: float, so_far: Solution | None
    ) -> None:
        self._fitter, self._began, self._so_far = fitter, began, so_far
        self._listener: Any = limits.progress
        problem, count = fitter.problem, len(fitter.classes)
        self._objectives, self._gaps = fitter.empty_objectives.copy(), np.ones(count)
        features = problem.weights_shape[0] - problem.has_intercept
        self._weights = np.zeros((features if limits.shows_weights else 0, count))
        self._iterations, self._due, self._lock = 0, 0.0, threading.Lock()

    def update(self, k: int, now: Progress) -> None:
        with self._lock:
            index, weights = self._fitter.classes.index(k), now.weights
            self._objectives[index], self._gaps[index] = now.objective, now.gap
            if weights.size:
                self._weights[:, [index]] = weights
            self._iterations = max(self._iterations, now.iterations)
            if time.monotonic() >= self._due:
                self._report(now.C, *self._best())

    def add_finished(self, C: float, classes: dict[int, Solution]) -> None:
        for k, found in classes.items():
            weights = found.weights[: len(self._weights)]
            self.update(k, Progress(C, 0, found.objective, found.gap, 0.0, weights))

    def finish(self, C: float, found: Solution) -> None:
        weights = found.sparse_weights[: len(self._weights)].toarray()
        self._report(C, found.iterations, found.objective, found.gap, weights)

    def _best(self) -> tuple[int, float, float, np.ndarray]:
        objective, gap = self._fitter.totals(self._objectives, self._gaps)
        iterations = self._iterations + (self._so_far.iterations if self._so_far else 0)
        if self._so_far and self._so_far.gap < gap:
            weights = self._so_far.weights[: len(self._weights)]
            return iterations, self._so_far.objective, self._so_far.gap, weights
        return iterations, objective, gap, self._fitter.whole(self._weights)

    def _report(
        self, C: float, iterations: int, objective: float, gap: float, weights: Any
    ) -> None:
        seconds = time.monotonic() - self._began
        self._listener(Progress(C, iterations, objective, gap, seconds, weights))
        self._due = time.monotonic() + PROGRESS_SECONDS
