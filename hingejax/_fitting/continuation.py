"""Follows a path in runs of neighbouring C: warm starts within a run, and runs side by side.

A sweep keeps to one core, so more cores are best spent on more values of C. The runs depend on the
problem alone, never on the machine, so that the same seed gives the same weights.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from hingejax._fitting import lasso
from hingejax._fitting.fitter import Fitter
from hingejax._fitting.run import Limits
from hingejax._problem import threads
from hingejax._problem.problem import Problem
from hingejax._problem.solution import Progress, Solution, held

SHARED_BYTES = 2**30  # fits run side by side only while together they need no more than this
THREAD_WORK = 3e5  # products in a pass, under which threads would only wait for each other's GIL

T = TypeVar("T")
# Takes a finished fit: its index among the values of C, its solution and its seconds.
Keeper = Callable[[int, Solution, float], None]


def at_once(fitter: Fitter) -> int:
    """How many fits of this size may run side by side."""
    problem = fitter.problem
    if problem.features.entries * problem.num_classes < THREAD_WORK:
        return 1
    entries = sum(problem.features.shape) * problem.num_classes
    return max(int(SHARED_BYTES // (8 * fitter.copies * entries)), 1)


def side_by_side(fitter: Fitter, job: Callable[[Any, Limits], T], parts: Sequence[Any]) -> list[T]:
    """`job(part, limits)` for each part. An error in one, or Ctrl-C, stops the others soon."""
    given, errors = fitter.limits, list[BaseException]()
    reporting, room = threading.Lock(), threading.Semaphore(most := at_once(fitter))

    def check() -> None:
        given.check()
        if errors:
            raise CancelledError

    def progress(progress: Progress) -> None:
        with reporting:
            check()
            given.progress(progress)  # type: ignore[misc]

    def guarded(part: Any) -> T:
        with room:
            try:
                check()
                return job(part, given._replace(check=check, progress=given.progress and progress))
            except BaseException as error:
                errors.append(error)
                raise

    try:
        return list((threads.each if most > 1 else map)(guarded, parts))
    except BaseException as error:
        errors.append(error)
        raise errors[0] from errors[0].__cause__


def follow(fitter: Fitter, Cs: np.ndarray, keep: Keeper, alone: bool = True) -> None:
    """Fits each of `Cs`. A path that has others beside it is one run."""
    order, done = np.argsort(-Cs, kind="stable"), list[tuple[float, Solution]]()
    for solution, seconds in lasso.solutions(fitter, Cs[order]):
        keep(order[0], solution, seconds)
        done = [*done[-1:], (Cs[order[0]], solution)]
        order = order[1:]
    if not len(order):
        return
    # Each run costs a cold start, and can use another core: 2 for 12 values, and 4 for 50.
    count = round(math.sqrt(len(order) / 3)) if alone and at_once(fitter) > 1 else 1
    # Runs of about equal work. Under a norm, the last fit takes some four times the first's.
    work = np.geomspace(1, 4 if fitter.problem.penalty.is_norm else 1, len(order))
    middles = work.cumsum() - work / 2
    cuts = np.searchsorted(middles, np.arange(1, count) * work.sum() / count)
    runs = np.split(order, cuts)

    def fit_run(run: np.ndarray, limits: Limits) -> None:
        recent = done if run is runs[0] else []
        for index in run:
            C, began = float(Cs[index]), time.monotonic()
            start = fitter.start_at(*_predicted(fitter.problem, recent, C)) if recent else None
            # Only an empty model is likely to stay optimal, and so worth certifying at once.
            certify = bool(recent) and not recent[-1][1].nonzero
            solution = fitter.fit(C, start, began, limits, certify)
            recent = [*recent[-1:], (C, solution)]
            keep(index, solution, time.monotonic() - began)

    side_by_side(fitter, fit_run, runs[::-1])  # small C is slowest, so it starts first


def _predicted(problem: Problem, recent: list[tuple[float, Solution]], C: float) -> tuple:
    """Weights, intercept and dual for the next C, on the line through the last two solutions."""
    (older_C, older), (last_C, last) = recent[0], recent[-1]
    weights, dual = held(last, "weights"), held(last, "dual")
    if older_C == last_C:
        return weights, last.intercept, dual
    reach = min((C - last_C) / (last_C - older_C), 1)

    def ahead(now: Any, before: Any) -> Any:
        same_kind = scipy.sparse.issparse(now) == scipy.sparse.issparse(before)
        return now + reach * (now - before) if same_kind else now

    # The weights of a linear program jump from vertex to vertex, along no line.
    if problem.loss.smooth or not problem.penalty.is_norm:
        weights = ahead(weights, held(older, "weights")) * (weights != 0)
    return weights, last.intercept, ahead(dual, held(older, "dual"))
