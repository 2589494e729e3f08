"""Follows a path in runs of neighbouring C: warm starts within a run, and runs side by side.

Sweeps keep to one core, so more cores are best spent on more values of C. The runs depend on the
problem alone, never on the machine, so that the same seed gives the same weights.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import replace

import jax
import numpy as np

from hingejax.fitting import Fitter
from hingejax.problem import Problem
from hingejax.solution import Progress, Solution

RUN_LENGTH = 6  # longer runs have more warm starts, and shorter ones share the cores more evenly
SHARED_BYTES = 2**31  # fits run side by side only while together they need no more than this

# Takes a finished fit: its index among the values of C, its solution and its seconds.
Keeper = Callable[[int, Solution, float], None]


def follow(fitter: Fitter, Cs: np.ndarray, keep: Keeper) -> None:
    """Fits each of `Cs`. An error in one fit, or Ctrl-C, stops the others after their round."""
    order, at_once = np.argsort(-Cs, kind="stable"), _fits_in_memory(fitter.problem)
    runs = np.array_split(order, math.ceil(len(Cs) / RUN_LENGTH) if at_once > 1 else 1)
    stopped, reporting = threading.Event(), threading.Lock()
    device = jax.default_device.value

    def watch(progress: Progress) -> None:
        with reporting:
            if stopped.is_set():
                raise CancelledError
            if fitter.progress:
                fitter.progress(progress)

    def fit_run(run: np.ndarray) -> None:
        watched, recent = replace(fitter, progress=watch), list[tuple[float, Solution]]()
        with jax.enable_x64(), jax.default_device(device):  # each thread has its own settings
            for index in run:
                C, began = float(Cs[index]), time.monotonic()
                solution = watched.fit(C, _predicted(fitter.problem, recent, C), began)
                recent = [*recent[-1:], (C, solution)]
                keep(index, solution, time.monotonic() - began)

    pool = ThreadPoolExecutor(min(at_once, _cores()))
    try:
        # Small C is slowest, so it starts first.
        for finished in as_completed([pool.submit(fit_run, run) for run in reversed(runs)]):
            finished.result()
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def _fits_in_memory(problem: Problem) -> int:
    """A fit holds some eight arrays of each of two shapes."""
    entries = math.prod(problem.weights_shape) + math.prod(problem.scores_shape)
    return max(SHARED_BYTES // (64 * entries), 1)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _predicted(problem: Problem, recent: list[tuple[float, Solution]], C: float) -> Solution | None:
    """A start for the next C, on the line through the last two solutions."""
    if len(recent) < 2 or recent[0][0] == recent[1][0]:
        return recent[-1][1] if recent else None
    (older_C, older), (last_C, last) = recent
    reach = min((C - last_C) / (last_C - older_C), 1)
    weights = last.weights
    # The weights of a linear program jump from vertex to vertex, along no line.
    if problem.loss.smooth or not problem.penalty.is_norm:
        weights = weights + reach * (weights - older.weights) * (weights != 0)
    dual = last.dual - older.dual
    dual *= reach
    dual += last.dual
    # Only an empty model is likely to stay optimal, and so worth certifying before any work.
    objective = 0.0 if last.weights.any() else last.objective
    return replace(last, weights=weights, dual=dual, objective=objective)
