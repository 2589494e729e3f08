"""Dual block ascent on the host: `solvers/proximal_point.py`, with the kernel's sweeps."""

from typing import Any

import numpy as np

from hingejax._cpu import cold_start, rounds
from hingejax._cpu.forms import label_size
from hingejax._cpu.iterate import Iterate
from hingejax._cpu.live_weights import LiveWeights
from hingejax._cpu.pairs import Pairs
from hingejax._cpu.restricted import Restricted
from hingejax._problem.host_matrices import HostDense, HostSparse
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.problem import Problem
from hingejax.solvers import schedule
from hingejax.solvers.driver import Proposal, Report, Solver, Start

TYPICAL_SWEEPS = 40  # to finish from another method's point


class DualAscent(Solver):
    name = "dual_ascent"

    def refusal(self, problem: Problem) -> str | None:
        return None if problem.loss.in_kernel else "it takes a built-in loss"

    def init(self, problem: HostProblem, C: float, start: Start) -> Start:
        return start

    def step(
        self, problem: HostProblem, state: Start | rounds.State, report: Report
    ) -> tuple[Any, Proposal]:
        state = _first_state(problem, state, report) if isinstance(state, Start) else state
        return rounds.one_round(state, report)

    def sweep_work(self, problem: HostProblem) -> float:
        features, classes = problem.features, problem.num_classes
        per_entry = 3 if isinstance(features, HostSparse) else 0.7
        scored = 2 if problem.loss.has_sparse_dual else classes
        return (
            2e4
            + features.entries * per_entry * (1 + scored / 2)
            + features.shape[0] * (50 + 10 * scored)
        )

    def expected_work(self, problem: HostProblem, start: Start) -> float:
        return TYPICAL_SWEEPS * self.sweep_work(problem)


def _first_state(problem: HostProblem, start: Start, report: Report) -> rounds.State:
    kind, omega, has_dual = _iterate_for(problem), schedule.FIRST_OMEGA, start.residual is not None
    if band := problem.loss.band:  # `omega` is in units of a residual over a score
        size = label_size(problem)
        omega *= (band.highest - band.lowest) / 2 / (size + band.softness * band.highest)
    iterate: Iterate
    if kind is Restricted and start.weights is None:
        iterate, omega = cold_start.restricted(problem, start.seed, report)
    else:
        iterate = kind(problem, start)
    first = schedule.first(problem, omega, has_dual)
    return rounds.State(iterate, first, np.random.default_rng(start.seed))


def _iterate_for(problem: HostProblem) -> type[Iterate]:
    if not problem.loss.has_sparse_dual:
        return LiveWeights if LiveWeights.suits(problem) else Iterate
    if isinstance(problem.features, HostDense):
        return Pairs if problem.num_classes > 3 else Iterate  # too few rivals to leave any out
    return Restricted if problem.penalty.is_separable else Iterate
