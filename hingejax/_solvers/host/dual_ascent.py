"""Dual block ascent on the host: the method of `proximal_point.py`, with the kernel's sweeps."""

import math
from typing import Any

import numpy as np

from hingejax._core.host_matrices import HostSparse
from hingejax._core.host_problem import HostProblem
from hingejax._core.problem import Problem
from hingejax._kernel import loops
from hingejax._shapes import Weights
from hingejax._solvers import proximal_point as method
from hingejax._solvers.driver import Proposal, Report, Solver, Start
from hingejax._solvers.host.cold_start import first_sweep
from hingejax._solvers.host.iterates import Restricted, kind_for
from hingejax._solvers.host.sweeps import Sweeps

FEWEST_SWEEPS = 3  # in a round; a restricted matrix takes longer to build, and gets two more
COOLING_STAGES = 15  # after each, the bound is looked at
MOST_MOMENTUM = 0.8  # smooth iterates under L1 creep toward the optimum without it


class DualAscent(Solver):
    def refusal(self, problem: Problem) -> str | None:
        has_step = problem.loss.in_kernel in ("hinge", "log", "squared_hinge")
        return None if has_step else "it takes hinge, squared hinge or log loss"

    def init(self, problem: HostProblem, C: float, start: Start) -> Start:
        return start

    def step(
        self, problem: HostProblem, state: "Start | Ascent", report: Report
    ) -> tuple[Any, Proposal]:
        state = Ascent(problem, state, report) if isinstance(state, Start) else state
        return state, state.round(report)

    def sweep_work(self, problem: HostProblem) -> float:
        features, classes = problem.features, problem.num_classes
        per_entry = 3 if isinstance(features, HostSparse) else 0.7
        scored = classes if problem.loss.smooth else min(classes, 2)
        return (
            2e4
            + features.entries * per_entry * (1 + scored / 2)
            + features.shape[0] * (50 + 10 * scored)
        )

    def expected_work(self, problem: HostProblem, start: Start) -> float:
        return 40 * self.sweep_work(problem)


class Ascent:
    def __init__(self, problem: HostProblem, start: Start, report: Report) -> None:
        self.problem, self.C, self.random = problem, report.C, np.random.default_rng(start.seed)
        if (kind := kind_for(problem)) is Restricted and start.weights is None:
            start = first_sweep(problem, start.seed, report)
        self.point, self.is_warm = kind(problem, start), start.weights is not None
        self.omega, self.sweeps, self.sweep_work = method.FIRST_OMEGA, 0, 1.0
        self.best: Weights | None = None  # of the weights so far, where their objective is known
        self.objective = math.inf
        self.gap, self.rate = 1.0, 0.0  # by this solver's own reckoning; and its fall in a sweep
        self.next_cooling, self.cooling_due, self.momentum = 0, False, MOST_MOMENTUM
        self.loss_gap = math.inf

    def round(self, report: Report) -> Proposal:
        point, overhead = self.point, 3e5 + self.point.prepare(self.C)
        if self.is_warm and not self.sweeps:
            self._balance(0.0, report, times=3)
        is_informed, seed = self.is_warm or self.sweeps > 0, int(self.random.integers(2**62))
        sweeps = Sweeps(point, self.omega, is_informed, seed, report)
        if self.cooling_due:
            guess = self._cool(sweeps, report)
        else:
            guess = self._advance(sweeps, self._round_length(overhead, report), report)
        work = overhead + sweeps.work
        return Proposal(self._weights, point.whole_residual, sweeps.count, guess, work)

    def _round_length(self, overhead: float, report: Report) -> int:
        """Long enough to be worth its overhead, and short enough to keep the working set fresh."""
        count = min(self.sweeps / 2, 4 * overhead / self.sweep_work + self.sweeps / 10)
        count = max(count, FEWEST_SWEEPS + 2 * isinstance(self.point, Restricted))
        if self.rate > 0 and not self.point.penalty.is_norm:
            needed = 1.3 * math.log(max(self.gap / report.tol, 1)) / self.rate + 1
            count = min(count, max(needed, self.sweeps / 6))  # a short average is a poor one
        return int(min(count, report.budget))

    def _advance(self, sweeps: Sweeps, count: int, report: Report) -> float:
        """Returns a guess at the gap."""
        point, is_smooth, is_norm = self.point, self.problem.loss.smooth, self.point.penalty.is_norm
        moved, is_complete = point.begin_round(), point.is_complete
        for index in range(count):
            creeps, self.sweeps = is_smooth and is_norm, self.sweeps + 1
            momentum = creeps * min(self.sweeps / (self.sweeps + 9), self.momentum)
            if sweeps.one(1.0 if creeps else method.average_share(index), momentum):
                break
        self.sweep_work = sweeps.work / sweeps.count
        moved -= point.centre
        length = _size(moved, self.omega * point.scale) * ((1 - momentum) / 2 if momentum else 1)
        del moved
        value = self.C * point.of_penalty(lambda r, W: r.value(W), point.centre)
        penalty_terms = value - np.vdot(point.correlation, point.centre)
        if is_smooth:
            # What the sweeps met on their way spares a pass over the data.
            loss, loss_gap = point.measures.sum(axis=0)
            if loss_gap > self.loss_gap and self.sweeps >= 32:
                self.momentum *= 0.7  # or it could keep the weights circling for ever
            self.objective, self.loss_gap, self.best = loss + value, loss_gap, None
            lagrangian = self.objective - loss_gap
            bound = self._bound(lagrangian - penalty_terms)
            self._balance(value, report)
        else:
            dual_loss = point.dual_loss()
            lagrangian, bound = dual_loss + penalty_terms, self._bound(dual_loss)
            self._balance(value, report)
            self._propose()
        gap = 1 - bound / max(self.objective, 1e-300)
        self.rate = math.log(self.gap / gap) / sweeps.count if 0 < gap < self.gap < 0.5 else 0.0
        error = method.primal_error(self.objective, lagrangian, length, sweeps.count, self.sweeps)
        # Until it cools, a lagging bound says little about its progress.
        lags = is_norm or (gap > 10 * error and self.rate * self.sweeps < 1)
        self.gap, is_ready = gap, is_complete and self.sweeps >= self.next_cooling
        self.cooling_due = lags and is_ready and method.is_time_to_cool(error, report)
        return min(gap, max(error, 1.1 * report.tol)) if is_norm else gap

    def _balance(self, value: float, report: Report, times: int = 1) -> None:
        point = self.point
        share = value / min(report.objective, self.objective)
        residual, size = point.mean_square(point.residual), _size(point.centre, point.scale)
        curvature = point.by_row(self.C * point.penalty.curvature)
        for _ in range(times):
            unit = point.squares[:, 0] @ (1 / (self.omega * point.scale + curvature))
            sizes = unit * residual, self.omega * size
            self.omega = float(method.next_omega(self.problem, self.omega, *sizes, share))

    def _weights(self) -> Weights:
        return self.point.weights(self.point.average) if self.best is None else self.best

    def _propose(self) -> None:
        """Keeps the average at its best multiple, if that is the best so far."""
        point, problem, C = self.point, self.problem, self.C
        penalty, largest = point.penalty, abs(point.residual).max(initial=0)
        scale = point.scale[:, None]
        decay = C * penalty.curvature * self.sweeps / (self.omega * scale)
        unused = method.unused(penalty, point.centre, point.correlation, largest, decay, scale)
        point.centre[unused] = 0
        values = np.where(unused, 0, point.average)
        weights, multiple = point.weights(values), 1.0
        margins = point.margins(weights, int(self.random.integers(2**62)))
        if terms := penalty.along_ray(values):
            multiple = loops.best_multiple(
                margins, problem.example_weights, C * terms[0], C * terms[1]
            )
            weights *= multiple
        loss = problem.example_weights @ np.maximum(1 - multiple * margins, 0)
        if (objective := float(loss + C * penalty.value(multiple * values))) < self.objective:
            self.objective, self.best = objective, weights

    def _bound(self, dual_loss: float) -> float:
        point, C = self.point, self.C
        if not point.centre.size:
            return dual_loss
        if point.penalty.is_norm:
            norm = point.of_penalty(lambda r, G: r.dual_norm(G), point.correlation, max)
            return dual_loss / max(norm / C, 1)
        return dual_loss - C * point.of_penalty(lambda r, G: r.conjugate(G / C), point.correlation)

    def _cool(self, sweeps: Sweeps, report: Report) -> float:
        """Goes on until the bound is good, or the dual has lost too much of its value."""
        point, problem, tol = self.point, self.problem, report.tol
        if problem.loss.smooth:
            self.best = self._weights()
            self.objective = float(problem.primal(self.best, self.C))
        kept = point.centre.copy(), point.average.copy()
        length = method.cooling_length(problem.loss, self.sweeps)
        quadratic = self.C * (point.penalty.along_ray(point.centre) or (0, 0))[1]
        dual_loss, stage = self.objective + quadratic, max(int(length / COOLING_STAGES), 1)
        for index in range(1, int(min(2.5 * length, report.budget)) + 1):
            sweeps.set(method.COLDEST ** (index / length), method.cooling_C(report))
            if sweeps.one(1.0, 0.5 * problem.loss.smooth):
                break
            if index % stage:
                continue
            self.gap = 1 - self._bound(dual_loss) / self.objective
            if self.gap <= tol or index % (5 * stage) == 0:  # the dual's value takes longer to find
                dual_loss = point.dual_loss()
                self.gap = 1 - self._bound(dual_loss) / self.objective
                if self.gap <= tol or dual_loss - quadratic < (1 - tol) * self.objective:
                    break
        point.centre, point.average = kept
        self.cooling_due, self.next_cooling = False, self.sweeps + sweeps.count
        return self.gap


def _size(weights: Weights, metric: np.ndarray) -> float:
    return metric @ np.einsum("jk,jk->j", weights, weights)
