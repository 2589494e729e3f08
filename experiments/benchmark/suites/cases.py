"""The trials and columns that several suites share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from experiments.benchmark.bench import Bench
from experiments.benchmark.cells import ABSENT, Row
from experiments.benchmark.trial import NEAR, Trial

PAPER_C = {"hinge+l2": 0.125, "hinge+l1": 0.125, "log+l2": 1.0, "log+l1": 1.0}
# The likely winner comes first, since it then cuts the others short.
EVERYDAY_PEERS = {
    "hinge+l2": ["LinearSVC", "LIBLINEAR-s3", "LIBLINEAR"],
    "hinge+l1": ["HiGHS-ipm", "HiGHS-simplex"],
    "log+l2": [
        *(f"sklearn-{solver}" for solver in ("newton-cg", "lbfgs-iterations", "newton-cholesky")),
        *("sklearn-liblinear", "LIBLINEAR", "LIBLINEAR-s7", "sklearn-saga"),
    ],
    "log+l1": ["sklearn-liblinear", "LIBLINEAR", "sklearn-saga"],
}


def fit(dataset: str, objective: str, C: float | None = None, tol: float = NEAR) -> Trial:
    return Trial("fit", dataset, objective, (C or PAPER_C[objective],), setting=tol)


def race(ours: Trial, peers: Sequence[str], cap: float, goals: Sequence[float] = ()) -> Trial:
    """The peers on our problem, each to come as near the optimum as our tolerance allows."""
    trial = replace(ours, measure="race", method=peers[0] if len(peers) == 1 else "peers", cap=cap)
    return replace(trial, peers=tuple(peers), goals=tuple(goals))


def grid(count: int, largest: float = 16, smallest: float = 0.125) -> tuple[float, ...]:
    return tuple(float(f"{C:.6g}") for C in np.geomspace(largest, smallest, count))


def case(trial: Trial) -> Row:
    return {"Problem": trial.objective, "C": f"{trial.Cs[0]:g}"}


def data(bench: Bench, dataset: str) -> Row:
    prepared = bench.results.get(Trial("prepare", dataset))
    return {"Data": dataset, "Examples x features x classes": prepared.note if prepared else ABSENT}
