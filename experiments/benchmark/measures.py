"""What happens inside a trial's process. Imports and loading come before the clock starts."""

import importlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

import hingejax
from experiments.benchmark import datasets, judge
from experiments.benchmark.machine import cores, timed, timed_with_jax
from experiments.benchmark.trial import OURS, Result, Trial

_COMMAND = [sys.executable, "-m", "hingejax"]


@dataclass
class Measures:
    """Each public method is a `Trial.measure`, and fills in `result`."""

    trial: Trial
    data: Path
    cache: Path
    result: Result = field(default_factory=Result)

    @cached_property
    def dataset(self) -> datasets.Dataset:
        return datasets.load(self.trial.dataset, self.data, self.cache)

    @property
    def options(self) -> dict[str, Any]:
        return {"loss": self.trial.loss, "penalty": self.trial.penalty, "tol": self.trial.setting}

    def prepare(self) -> None:
        """Fills the cache, so that featurizing adds to no other trial's memory."""
        X, y = self.dataset
        self.result.note = f"{X.shape[0]:,} x {X.shape[1]:,} x {y.max() + 1}"
        self.result.nonzero = int(X.size)  # for a sparse matrix, the stored entries

    def read(self) -> None:
        with timed(self.result, self.trial.cap):
            datasets.build(self.trial.dataset, self.data)

    def fit(self) -> None:
        if self.trial.method != OURS:
            return self._peer(self.trial)
        (X, y), (C,), cap, fit = self.dataset, self.trial.Cs, self.trial.cap, hingejax.fit

        def record(progress: Any) -> None:
            self.result.trace.append((progress.seconds, progress.objective))

        # Its own limit comes first, so that a slow fit still reports the gap that it reached.
        with timed_with_jax(self.result, 2 * cap):
            solution = fit(X, y, C=C, time_limit=cap, progress=record, **self.options)
        self._certify([solution])

    def refit(self) -> None:
        """The second fit of a process, at another C."""
        fit = partial(hingejax.fit, *self.dataset, **self.options)
        fit(C=2 * self.trial.Cs[0])
        with timed_with_jax(self.result, self.trial.cap):
            solution = fit(C=self.trial.Cs[0])
        self._certify([solution])

    def separate(self) -> None:
        fit = partial(hingejax.fit, *self.dataset, **self.options)
        with timed_with_jax(self.result, self.trial.cap):
            solutions = [fit(C=C) for C in self.trial.Cs]
        self._certify(solutions)

    def compiled_path(self) -> None:
        """One thread may compile while another runs, so that time cannot be subtracted."""
        hingejax.fit_path(*self.dataset, Cs=self.trial.Cs[:2], **self.options)
        self.path()
        self.result.compiling = 0.0

    def path(self) -> None:
        fit_path = partial(hingejax.fit_path, *self.dataset, **self.options)
        with timed_with_jax(self.result, self.trial.cap):
            path = fit_path(Cs=self.trial.Cs)
        self._certify(path)

    def vmap(self) -> None:
        """The best of three calls, conversion included, after one that compiles."""
        import jax

        jax.config.update("jax_enable_x64", True)
        (X, y), trial, times = self.dataset, self.trial, []
        solve = partial(hingejax.solve, tol=trial.setting)
        solve_all = jax.jit(jax.vmap(solve, in_axes=(None, 0)))
        with timed_with_jax(self.result, trial.cap):
            for _ in range(4):
                began = time.perf_counter()
                problem = hingejax.make_problem(X, y, loss=trial.loss, penalty=trial.penalty)
                batch = jax.device_get(solve_all(problem, np.array(trial.Cs)))
                times.append(time.perf_counter() - began)
        self.result.seconds = self.result.compiling + min(times[1:])
        self._certify(jax.tree.map(lambda x, i=i: x[i], batch) for i in range(len(trial.Cs)))

    def loop(self) -> None:
        """A peer's best of three loops, at its loosest tolerance that reaches every goal."""
        for digits in range(1, 13):
            trial = replace(self.trial, setting=10.0**-digits)
            self._peer(trial)
            if np.all(np.array(self.result.objectives) <= trial.goals):
                times = [self.result.seconds]
                for _ in range(2):
                    self._peer(trial)
                    times.append(self.result.seconds)
                self.result.seconds = min(times)
                self.result.note = "" if "HiGHS" in trial.method else f"tol {trial.setting:g}"
                return
        self.result = Result("failed", note="short of the optimum at every tolerance")

    def help(self) -> None:
        with timed(self.result, self.trial.cap):
            subprocess.run([*_COMMAND, "--help"], check=True, capture_output=True)

    def sweep(self) -> None:
        """The whole command, as `setting` processes with a core each."""
        count = int(self.trial.setting or 1)
        if len(cores()) < count or not hasattr(os, "sched_setaffinity"):
            self.result.outcome, self.result.note = "skipped", f"cannot pin to {count} cores"
            return
        with tempfile.TemporaryDirectory(dir=self.cache) as out:
            command = [*_COMMAND, "sweep", f"--out={out}", *_cluster_flags(count)]
            command.append("--Cs=" + ",".join(map(str, self.trial.Cs)))
            for part in ("train", "dev"):
                command.append(f"--{part}={self.data / self.trial.dataset}/*-{part}.conllu")
            with timed(self.result, self.trial.cap):
                processes = [
                    subprocess.Popen(
                        command + [f"--process_id={index}"] * (count > 1),
                        preexec_fn=partial(os.sched_setaffinity, 0, [core]),
                    )
                    for index, core in enumerate(cores()[:count])
                ]
                if any(process.wait() for process in processes):
                    raise RuntimeError("hingejax sweep failed")
            rows = json.loads(Path(out, "results.json").read_text())
        self.result.objectives = [row["objective"] for row in rows]
        self.result.gap = max(row["gap"] for row in rows)

    def _peer(self, trial: Trial) -> None:
        from experiments.benchmark.peers import PEERS  # kept out of our own trials' memory

        (X, y), peer = self.dataset, PEERS[trial.method]
        importlib.import_module(peer.module)
        self.result = Result()
        with timed(self.result, trial.cap * (2 if peer.watches_clock else 1)):
            fits = list(peer.fit(X, y, trial, self.result))
        for C, weights in zip(trial.Cs, fits, strict=True):
            self._judge(C, weights)

    def _judge(self, C: float, weights: np.ndarray) -> float:
        objective = judge.objective(*self.dataset, self.trial.loss, self.trial.penalty, C, weights)
        self.result.objectives.append(objective)
        self.result.nonzero = int(np.count_nonzero(weights))
        return objective

    def _certify(self, solutions: Iterable[Any]) -> None:
        for C, solution in zip(self.trial.Cs, solutions, strict=True):
            objective = self._judge(C, solution.weights)
            bound = judge.bound(
                *self.dataset, self.trial.loss, self.trial.penalty, C, solution.dual
            )
            self.result.gap = max(self.result.gap or 0.0, 1 - bound / objective)
            self.result.iterations += int(solution.iterations)


def _cluster_flags(count: int) -> list[str]:
    if count == 1:
        return []
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", f"--num_processes={count}"]


def main(trial: str, data: str, cache: str, answer: str) -> None:
    warnings.simplefilter("ignore")  # the judge, not the solver, says what has converged
    measures = Measures(Trial.from_json(json.loads(trial)), Path(data), Path(cache))
    try:
        getattr(measures, measures.trial.measure)()
    except ModuleNotFoundError as error:
        measures.result = Result("skipped", note=f"{error.name} is not installed")
    Path(answer).write_text(json.dumps(asdict(measures.result)))


if __name__ == "__main__":
    main(*sys.argv[1:])
