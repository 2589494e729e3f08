"""What happens inside a trial's process. Imports and loading come before the clock starts."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import hingejax
from experiments.benchmark import campaign, datasets, judge, programs
from experiments.benchmark.machine import cores, timed
from experiments.benchmark.trial import IMPORTS, NEAR, OURS, Result, Trial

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
        if y.dtype.kind == "f":
            classes, slope = 1, X.T @ y
        else:
            classes = int(y.max()) + 1
            by_class = scipy.sparse.csr_array((np.ones(len(y)), (y, np.arange(len(y))))) @ X
            sums = by_class.toarray() if scipy.sparse.issparse(by_class) else by_class
            slope = sums - sums.mean(axis=0)
        self.result.note = f"{X.shape[0]:,} x {X.shape[1]:,} x {classes:,}"
        self.result.nonzero = int(X.size)  # for a sparse matrix, the stored entries
        # From `largest_C` up, log or Gaussian loss with L1 leaves every weight zero.
        shape = {"examples": X.shape[0], "features": X.shape[1], "classes": classes}
        self.result.details = [shape | {"largest_C": float(np.abs(slope).max())}]

    def read(self) -> None:
        with timed(self.result, self.trial.cap):
            datasets.build(self.trial.dataset, self.data)

    def imports(self) -> None:
        """The best of two interpreters at importing what a fit needs, NumPy and SciPy included."""
        clock = "import time; began = time.perf_counter(); {}; print(time.perf_counter() - began)"
        command = [sys.executable, "-c", clock.format(IMPORTS[self.trial.method])]
        self.result.seconds = min(float(subprocess.check_output(command)) for _ in range(2))

    def fit(self, **options: Any) -> None:
        (X, y), (C,), cap = self.dataset, self.trial.Cs, self.trial.cap
        if self.trial.method != OURS:
            from experiments.benchmark import race  # kept out of our own trials' memory

            self.result = race.run(X, y, self.trial)
            return
        fit = partial(hingejax.fit, X, y, C=C, **self.options, **options)
        # Its own limit comes first, so that a slow fit still reports the gap that it reached.
        with timed(self.result, 2 * cap + 10):
            solution = fit(time_limit=cap)
        self._certify([solution])
        self.result.note = "imported JAX" if "jax" in sys.modules else ""

    def one_thread(self) -> None:
        self.fit(n_jobs=1)

    def watched(self) -> None:
        """A fit that logs its progress, which costs time of its own."""
        self.fit(progress=lambda now: self.result.trace.append((now.seconds, now.objective)))

    def separate(self) -> None:
        fit = partial(hingejax.fit, *self.dataset, **self.options)
        with timed(self.result, self.trial.cap):
            solutions = [fit(C=C) for C in self.trial.Cs]
        self._certify(solutions)

    def path(self) -> None:
        fit_path = partial(hingejax.fit_path, *self.dataset, **self.options)
        with timed(self.result, self.trial.cap):
            path = fit_path(Cs=self.trial.Cs)
        self._certify(path)

    def between(self) -> None:
        """A path over the range of `Cs`, which is judged at each of them."""
        fit_path, Cs = partial(hingejax.fit_path, *self.dataset, **self.options), self.trial.Cs
        with timed(self.result, self.trial.cap):
            path = fit_path(between=(min(Cs), max(Cs)))
        self._certify(map(path.at, Cs))
        self.result.details = [{"fits": len(path)}]

    def program(self) -> None:
        """The first call of the program that `dataset` names, and if it is quick the second."""
        call, again = getattr(programs, self.trial.dataset)(self.trial), Result()
        with timed(self.result, self.trial.cap):
            self.result.objectives = [float(call())]
        if self.trial.method == OURS or self.result.seconds < self.trial.cap / 5:
            with timed(again, self.trial.cap):
                call()
            self.result.details = [{"again": again.seconds}]

    def race(self) -> None:
        """Without goals of its own, it takes them from a fit of ours that is much tighter."""
        from experiments.benchmark import race

        (X, y), trial, near = self.dataset, self.trial, self.trial.setting or NEAR
        if not trial.goals:
            options: dict[str, Any] = self.options | {
                "tol": near / 20,
                "time_limit": trial.cap / len(trial.Cs),
            }
            path = hingejax.fit_path(X, y, Cs=trial.Cs, **options)
            fits = zip(trial.Cs, path, strict=True)
            optima = [_judged(X, y, trial.objective, *fit)[0] for fit in fits]
            trial = replace(trial, goals=tuple(optimum * (1 + near) for optimum in optima))
        self.result = race.fastest(X, y, trial)

    def on_device(self) -> None:
        """The second fit on JAX's first device. The first, which compiles, is in the details."""
        import jax

        device, first = jax.devices()[0], Result()
        fit = partial(hingejax.fit, *self.dataset, C=self.trial.Cs[0], **self.options)
        with jax.default_device(device):
            for result in (first, self.result):
                with timed(result, 2 * self.trial.cap):
                    solution = fit(time_limit=self.trial.cap, backend="jax")
        self._certify([solution])
        self.result.details = [{"compiling": max(first.seconds - self.result.seconds, 0)}]
        self.result.note = device.device_kind

    def vmap(self) -> None:
        import jax

        self._compiled(jax.vmap(partial(hingejax.solve, tol=self.trial.setting), in_axes=(None, 0)))

    def solve_path(self) -> None:
        self._compiled(partial(hingejax.solve_path, tol=self.trial.setting, backend="jax"))

    def solve_each(self) -> None:
        import jax

        solve = partial(hingejax.solve, tol=self.trial.setting, backend="jax")
        self._compiled(lambda problem, Cs: jax.lax.map(partial(solve, problem), Cs))

    def _compiled(self, solve_all: Callable[[Any, Any], Any]) -> None:
        """One call of a compiled program on JAX's first device, conversion included."""
        import jax

        jax.config.update("jax_enable_x64", True)
        trial, Cs, compiling = self.trial, np.array(self.trial.Cs), Result()
        make = partial(hingejax.make_problem, *self.dataset, loss=trial.loss, penalty=trial.penalty)
        with timed(compiling, trial.cap):
            compiled = jax.jit(solve_all).lower(make(), Cs).compile()
        with timed(self.result, trial.cap):
            batch = jax.device_get(compiled(make(), Cs))
        self._certify(jax.tree.map(lambda x, i=i: x[i], batch) for i in range(len(Cs)))
        self.result.details = [{"compiling": compiling.seconds}]
        self.result.note = jax.devices()[0].device_kind

    def cv(self) -> None:
        from experiments.benchmark.cross_validation import cross_validate

        self.result = cross_validate(*self.dataset, self.trial)

    def campaign(self) -> None:
        """As many seeds as `setting`, in one process."""
        for seed in range(campaign.FIRST_SEED, campaign.FIRST_SEED + int(self.trial.setting or 0)):
            self.result.details.append(campaign.attempt(campaign.draw(seed)))
        self.result.seconds = sum(one["seconds"] for one in self.result.details)

    def shapes(self) -> None:
        """`setting` fits, dense and sparse by turns, no two with the same number of rows."""
        import psutil

        count, random = int(self.trial.setting or 0), np.random.default_rng(0)
        process, fit = psutil.Process(), hingejax.fit
        with timed(self.result, self.trial.cap):
            for done, extra in enumerate(random.permutation(count), start=1):
                X = random.normal(size=(100 + extra, random.integers(5, 40)))
                y = X[:, : random.integers(2, 6)].argmax(axis=1)
                loss, penalty = campaign.OBJECTIVES[done % 4].split("+")
                X = scipy.sparse.csr_array(X * (X > 0.5)) if done % 8 < 4 else X
                fit(X, y, loss=loss, penalty=penalty)
                if done % max(count // 5, 1) == 0:
                    usage = {"bytes": process.memory_info().rss}
                    usage["mappings"] = len(process.memory_maps(grouped=False))
                    self.result.details.append({"fits": done} | usage)

    def plain_pass(self) -> None:
        """The best of three at SciPy's `X @ W` and `X.T @ R`, for all the classes."""
        X, y = self.dataset
        weights = np.ones((X.shape[1], y.max() + 1))
        self.result.seconds = min(timeit.repeat(lambda: X.T @ (X @ weights), repeat=3, number=1))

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

    def _certify(self, solutions: Iterable[Any]) -> None:
        for C, solution in zip(self.trial.Cs, solutions, strict=True):
            objective, gap = _judged(*self.dataset, self.trial.objective, C, solution)
            self.result.objectives.append(objective)
            self.result.gap = float(np.maximum(self.result.gap or 0.0, gap))  # which keeps a NaN
            self.result.nonzero = int(solution.nonzero)
            self.result.iterations += int(solution.iterations)


def _judged(X: Any, y: np.ndarray, objective: str, C: float, solution: Any) -> tuple[float, float]:
    """The objective and the gap."""
    loss, penalty = objective.split("+")
    if loss == "hinge":  # with thousands of classes, the dense arrays would not fit
        weights, dual = solution.sparse_weights, solution.sparse_dual
    else:
        weights, dual = solution.weights, solution.dual
    value = judge.objective(X, y, loss, penalty, C, weights)
    return value, 1 - judge.bound(X, y, loss, penalty, C, dual) / value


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
