"""Finds the fastest peer, at its cheapest tolerance that reaches the goals.

Each attempt is a fork of this process, so it imports and loads nothing, and it can be stopped
inside C code once it is slower than the best so far.
"""

import importlib
import math
import multiprocessing
import signal
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from experiments.benchmark import judge
from experiments.benchmark.machine import timed
from experiments.benchmark.peers import PEERS, suited
from experiments.benchmark.trial import Result, Trial

_QUICK = 0.5  # seconds under which a run that gets there is repeated, for its best warm time
_CLOSE_ENOUGH = 1.25  # the ratio of times at which a hit and a miss need nothing between them
_TIGHTEST = 1e-13
_RUNS_A_PEER = 4  # a search may last as long as this many runs that are stopped at the cap


def run(X: Any, y: np.ndarray, trial: Trial) -> Result:
    """One timed and judged run of `trial.method`, in this process."""
    peer, result = PEERS[trial.method], Result()
    importlib.import_module(peer.module)
    with timed(result, trial.cap):
        fits = list(peer.fit(X, y, trial, result))
    for C, weights in zip(trial.Cs, fits, strict=True):
        result.objectives.append(judge.objective(X, y, trial.loss, trial.penalty, C, weights))
    result.nonzero = int(np.count_nonzero(fits[-1]))
    return result


def fastest(X: Any, y: np.ndarray, race: Trial) -> Result:
    """The winner among `race.peers`, named in the note; or a capped result if none got there."""
    best, capped, absent = None, [], []
    for peer in race.peers:
        if not suited(peer, X, y, race):
            continue
        try:
            importlib.import_module(PEERS[peer].module)
        except ModuleNotFoundError:
            absent.append(f"{peer} is not installed")
            continue
        # The margin is for a cold start, which the repeats then take out.
        cap = min(race.cap, 1.1 * best.seconds + 0.05) if best else race.cap
        trial = replace(race, method=peer, cap=cap)
        found = cheapest(trial, PEERS[peer].loosest, lambda trial: _attempt(X, y, trial))
        if found.outcome == "capped":
            capped.append(peer)
        elif not found.finished:
            absent.append(f"{peer}: {found.note}")
        elif best is None or found.seconds < best.seconds:
            best = found
    if best is None:
        best = Result("capped", race.cap, note=", ".join(capped)) if capped else Result("failed")
    return replace(best, peak_bytes=None, note="; ".join(filter(None, [best.note, *absent])))


def cheapest(trial: Trial, loosest: float | None, attempt: Callable[[Trial], Result]) -> Result:
    """Tightens the tolerance until a run gets there or is stopped, and then bisects."""
    hits, spent, bisections = [], 0.0, 0
    setting, loose, tight = loosest, None, None
    while True:
        result = attempt(replace(trial, setting=setting))
        if result.outcome == "failed":
            break
        excess, spent = _excess(result, trial), spent + result.seconds
        if excess <= 0:
            label = trial.method + ("" if setting is None else f" ({setting:g})")
            hits.append(replace(result, note=label))
        if setting is None:
            break
        if result.finished and not excess <= 0:
            loose = setting, result.seconds
        else:
            tight = setting, result.seconds
        if loose and tight:
            if bisections == (2 if hits else 1) or tight[1] < _CLOSE_ENOUGH * loose[1]:
                break
            setting, bisections = math.sqrt(loose[0] * tight[0]), bisections + 1
        elif tight or setting < _TIGHTEST or spent > _RUNS_A_PEER * trial.cap:
            break
        else:
            setting /= 3 if excess < 10 * (trial.setting or 0) else 10
        setting = float(f"{setting:.2g}")
    if hits:
        return min(hits, key=lambda hit: hit.seconds)
    if tight or result.outcome == "capped":
        return Result("capped", trial.cap)
    return Result("failed", note=result.note or "fell short")


def _excess(result: Result, trial: Trial) -> float:
    """How far above its goal the worst objective lies."""
    return np.max(np.divide(result.objectives, trial.goals)) - 1 if result.finished else math.inf


def _attempt(X: Any, y: np.ndarray, trial: Trial) -> Result:
    def work(answer: Connection) -> None:
        answer.send(result := run(X, y, trial))
        if result.seconds < _QUICK and _excess(result, trial) <= 0:
            for _ in range(2):
                answer.send(run(X, y, trial))

    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=work, args=(writer,))
    child.start()
    writer.close()
    results = []
    try:
        while True:
            results.append(reader.recv())
    except EOFError:
        child.join()
    if results:
        return replace(results[0], seconds=min(result.seconds for result in results))
    if child.exitcode == -signal.SIGALRM:
        return Result("capped", trial.cap)
    return Result("failed", note=f"exit status {child.exitcode}")
