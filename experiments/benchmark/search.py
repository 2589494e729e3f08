"""Finds a peer's cheapest setting that comes near the optimum, in as few runs as possible."""

import math
from dataclasses import replace
from typing import NamedTuple

from experiments.benchmark.bench import Bench
from experiments.benchmark.trial import NEAR, Result, Trial

_MAX_RUNS = 4
_CLOSE_ENOUGH = 1.25  # the ratio of times at which a hit and a miss need nothing between them


class Run(NamedTuple):
    trial: Trial
    result: Result
    error: float  # relative to the optimum; infinite if there were no weights to judge

    @property
    def reached(self) -> bool:
        if self.trial.method == "cyanure":  # it goes by its own certificate, as we do by ours
            return self.error <= NEAR / (1 - NEAR)
        return self.error <= NEAR


def runs(bench: Bench, trial: Trial) -> list[Run]:
    """The stored runs of the trial's method on its problem, quickest first."""
    optimum = bench.optimum(trial)
    found = [
        Run(other, result, result.objectives[0] / optimum - 1 if result.objectives else math.inf)
        for other, result in bench.fits(trial).items()
        if other.method == trial.method
    ]
    return sorted(found, key=lambda run: run.result.seconds)


def cheapest(bench: Bench, trial: Trial) -> Run | None:
    """Searches from the trial's setting. Gives the quickest run that got there, or the longest."""
    tried: list[Run] = []
    step: Trial | None = trial
    while step and len(tried) < _MAX_RUNS and bench.result(step):
        tried += [run for run in runs(bench, trial) if run.trial == step]
        setting = _next_setting(tried, bench.cap(trial))
        repeated = any(run.trial.setting == setting for run in tried)
        step = None if setting is None or repeated else replace(trial, setting=setting)
    known = runs(bench, trial)
    return next((run for run in known if run.reached), known[-1] if known else None)


def _next_setting(tried: list[Run], cap: float) -> float | None:
    last = tried[-1]
    by_epochs = last.trial.method == "sklearn-saga-epochs"
    setting = last.trial.setting
    if not (setting and last.result.finished and (by_epochs or last.trial.method == "LIBLINEAR")):
        return None
    hits = [run for run in tried if run.reached]
    misses = [run for run in tried if not run.reached]
    if hits and misses:
        # The search only ever narrows, so the latest of each are the closest.
        hit, miss = hits[-1], misses[-1]
        if hit.result.seconds < _CLOSE_ENOUGH * miss.result.seconds or hit.error > 0.7 * NEAR:
            return None
        setting = math.sqrt((hit.trial.setting or 0) * (miss.trial.setting or 0))
    elif by_epochs:
        # As many as fit under the cap: if those fall short, so would fewer.
        affordable = math.floor(0.9 * setting * cap / last.result.seconds)
        return min(affordable, 1_000) if misses and affordable > _CLOSE_ENOUGH * setting else None
    else:
        # LIBLINEAR's error is roughly in proportion to its tolerance.
        setting *= min(0.9 * NEAR / max(last.error, 1e-12), 10)
    return round(setting) if by_epochs else float(f"{setting:.2g}")
