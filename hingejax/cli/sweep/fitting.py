"""One objective's path, with each fit recorded as it ends and none made twice."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import hingejax
from hingejax._fitting.arguments import Method, Objective, part
from hingejax._fitting.continuation import follow
from hingejax._fitting.fit import warn_if_short
from hingejax._fitting.fitter import Fitter, device_of, working
from hingejax._fitting.input import build
from hingejax._fitting.one_vs_rest import fitter_for
from hingejax._problem.solution import Solution, Status
from hingejax.cli import training
from hingejax.cli.data import Examples, Vocabulary
from hingejax.cli.display import showing_progress
from hingejax.cli.sweep.journal import Journal
from hingejax.cli.sweep.plan import Job
from hingejax.model import Model


class Data(NamedTuple):
    vocabulary: Vocabulary
    train: Examples
    dev: Examples
    test: Examples | None


def fit_jobs(
    jobs: Sequence[Job],
    settings: Mapping[str, Any],
    flags: SimpleNamespace,
    data: Data,
    journal: Journal,
    finished: Callable[[Job, Model], None],
) -> None:
    """Fits those of one objective's jobs, from large C to small, that the journal lacks."""
    done = {job for job in jobs if journal.path_of(job).exists()}
    if len(done) == len(jobs):
        return

    def keep(index: int, solution: Solution, seconds: float) -> None:
        if (job := jobs[index]) in done:
            return
        warn_if_short(solution, job.C, settings["tol"])
        model = measured(job, solution, seconds, settings, data)
        journal.record(job, model, None if job == jobs[-1] else solution)
        for older in range(max(index - 2, 0), index + 1):  # A fit starts from the last two.
            if all(journal.path_of(later).exists() for later in jobs[older + 1 : older + 3]):
                journal.drop_start(jobs[older])
        finished(job, model)

    with working(flags.n_jobs), showing_progress(jobs[0].objective) as progress:
        options = training.fit_options(settings, data.vocabulary) | {
            "progress": progress,
            "backend": flags.backend,
        }
        problem = build(data.train.X, data.train.y, part(Objective, options))
        fitter = fitter_for(problem, part(Method, options), device_of(None))
        follow(_Resuming(fitter, jobs, done, journal), np.array([job.C for job in jobs]), keep)


def measured(
    job: Job, solution: Solution, seconds: float, settings: Mapping[str, Any], data: Data
) -> Model:
    model = training.model_from(solution, job.C, settings, data.vocabulary)
    figures = {
        "dev_accuracy": training.accuracy(solution, data.dev),
        "test_accuracy": training.accuracy(solution, data.test) if data.test else None,
        "seconds": seconds,
    }
    return dataclasses.replace(model, outcome={**model.outcome, **figures})


def fit_range(
    settings: Mapping[str, Any], flags: SimpleNamespace, data: Data, journal: Journal
) -> list[Job]:
    """One objective's path over `--between`, which is saved, and recorded as its fits."""
    loss, penalty = settings["loss"], settings["penalty"]
    if (file := journal.folder / f"{loss}+{penalty}.path").exists():
        path = hingejax.Path.load(file)
    else:
        with showing_progress(f"{loss}+{penalty}") as progress:
            options = training.fit_options(settings, data.vocabulary) | {
                "n_jobs": flags.n_jobs,
                "backend": flags.backend,
            }
            path = hingejax.fit_path(
                data.train.X, data.train.y, between=flags.between, progress=progress, **options
            )
        path.features = data.vocabulary.features
        path.save(file)
    jobs = [Job(loss, penalty, C) for C in path.Cs.tolist()]
    for job, solution, seconds in zip(jobs, path, path.seconds.tolist(), strict=True):
        if not journal.path_of(job).exists():
            journal.record(job, measured(job, solution, seconds, settings, data), None)
    return jobs


class _Resuming(Fitter):
    """Recalls the fits that are done, so that the rest start just as if there had been no stop."""

    def __init__(self, fitter: Fitter, jobs: Sequence[Job], done: set[Job], journal: Journal):
        self.problem, self.limits, self.copies = fitter.problem, fitter.limits, fitter.copies
        self._fitter, self._journal = fitter, journal
        self._done = {job.C: job for job in done}
        self._cold = {
            job.C
            for previous, job in pairwise(jobs)
            if previous in done and not journal.has_start(previous)
        }

    def start_at(self, weights: Any, intercept: np.ndarray, dual: Any) -> Any:
        return [weights, intercept, dual]

    def fit(self, C: float, start: Any = None, *arguments: Any, **named: Any) -> Solution:
        if C in self._done:
            return self._journal.start(self._done[C]) or self._empty()
        if start:  # Emptied, so that its arrays are not held for the whole fit.
            start[:] = [] if C in self._cold else [self._fitter.start_at(*start)]
        return self._fitter.fit(C, start.pop() if start else None, *arguments, **named)

    def _empty(self) -> Solution:
        """Stands for a fit that no other will start from."""
        (examples, features), classes = self.problem.features.shape, self.problem.num_classes
        weights = scipy.sparse.csr_array((features - self.problem.has_intercept, classes))
        dual = scipy.sparse.csr_array((examples, classes))
        return Solution(weights, np.zeros(classes), dual, np.inf, 1.0, Status.STALLED, 0)
