"""Runs trials, each in a fresh process, and keeps their results on disk."""

import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from experiments.benchmark.machine import cores
from experiments.benchmark.trial import OURS, Result, Trial

_ROOT = Path(__file__).parents[2]
# A trial ends itself at its cap. This is for a process that hangs before or after the clock.
_SPARE_SECONDS = 900
# Unfiltered, a traceback ends in the error itself, which is the line that a table shows.
_ENVIRONMENT = {"JAX_ENABLE_COMPILATION_CACHE": "false", "JAX_TRACEBACK_FILTERING": "off"}


class Bench:
    """Suites ask it for results. Unless it `runs`, it answers from `out` alone."""

    def __init__(
        self,
        out: Path,
        data: Path = Path(),
        runs: bool = False,
        cases: str = "",
        rerun: bool = False,
        cap_scale: float = 1.0,
        time_limit: float = 120.0,
        adelie_python: str | None = None,
    ) -> None:
        self.out, self.data = out.resolve(), data.resolve()
        self.runs, self.cases = runs, re.compile(cases)
        self.rerun, self.cap_scale, self.time_limit = rerun, cap_scale, time_limit
        self._pythons = {"adelie": adelie_python}  # it needs an older NumPy than hingejax takes
        for folder in ("trials", "matrices"):
            (out / folder).mkdir(parents=True, exist_ok=True)
        self.results: dict[Trial, Result] = {}
        self.core_counts: set[int] = set()
        self._fresh: set[Trial] = set()
        for file in sorted(out.glob("trials/*.json")):
            stored = json.loads(file.read_text())
            self.results[Trial.from_json(stored["trial"])] = Result(**stored["result"])
            self.core_counts.add(stored["cores"])

    def result(self, trial: Trial) -> Result | None:
        """The stored result, after running the trial if it is wanted."""
        trial = replace(trial, cap=self.cap(trial))
        if self.runs and self.cases.search(trial.name) and self._is_due(trial):
            if trial.objective:
                self.prepared(trial.dataset)
            self._run(trial)
        return self.results.get(trial)

    def prepared(self, dataset: str) -> Result | None:
        """The data set's description, once its matrix is on disk."""
        trial = Trial("prepare", dataset, cap=_SPARE_SECONDS)
        stored = trial in self.results and (self.out / f"matrices/{dataset}.npz").exists()
        if self.runs and not stored and trial not in self._fresh:
            self._run(trial)
        return self.results.get(trial)

    def cap(self, trial: Trial) -> float:
        if trial.method == OURS:
            return trial.cap or self.time_limit
        return trial.cap * self.cap_scale

    def optimum(self, trial: Trial) -> float:
        """The least objective known. It is never below the true optimum, which favours peers."""
        fits = [result for other, result in self.results.items() if other.problem == trial.problem]
        found = [value for result in fits for value in result.objectives]
        return min(filter(math.isfinite, found), default=math.nan)

    def _is_due(self, trial: Trial) -> bool:
        if trial in self._fresh:
            return False
        known = self.results.get(trial)
        if known is None or self.rerun:
            return True
        # Some caps follow our own time, whose noise is no reason to run a peer again.
        return 1.5 * known.seconds < trial.cap if known.outcome == "capped" else not known.finished

    def _run(self, trial: Trial) -> None:
        print(f"{trial.name} ... ", end="", file=sys.stderr, flush=True)
        result = self.results[trial] = self._in_fresh_process(trial)
        self._fresh.add(trial)
        gap = "" if result.gap is None else f"gap {result.gap:.1e}"
        print(result.outcome, f"{result.seconds:.2f} s", gap, result.note, file=sys.stderr)
        stored = {"trial": asdict(trial), "result": asdict(result), "cores": len(cores())}
        draft = self.out / f"trials/{trial.name}.draft"
        draft.write_text(json.dumps(stored))
        draft.replace(draft.with_suffix(".json"))

    def _in_fresh_process(self, trial: Trial) -> Result:
        with tempfile.NamedTemporaryFile("r") as answer, tempfile.TemporaryFile("w+") as log:
            arguments = json.dumps(asdict(trial)), self.data, self.out / "matrices", answer.name
            python = self._pythons.get(trial.method) or sys.executable
            child = subprocess.Popen(
                [python, "-m", "experiments.benchmark.measures", *map(str, arguments)],
                cwd=_ROOT,
                env=os.environ | _ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
            try:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(2 * trial.cap + _SPARE_SECONDS)
            finally:
                with suppress(ProcessLookupError):  # the group includes a sweep's processes
                    os.killpg(child.pid, signal.SIGKILL)
            if child.wait() == 0:
                return Result(**json.load(answer))
            if child.returncode == -signal.SIGALRM:
                return Result("capped", seconds=trial.cap)
            log.seek(0)
            last_words = log.read().strip().rpartition("\n")[2]
            return Result("failed", note=f"exit status {child.returncode}: {last_words}")
