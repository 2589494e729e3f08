"""The rounds of dual ascent: how long each is, what it proposes, and when to cool."""

import math
from typing import NamedTuple

import numpy as np

from hingejax._base.shapes import Weights
from hingejax._cpu.iterate import Iterate
from hingejax._cpu.restricted import Restricted
from hingejax._cpu.sweeps import Sweeps
from hingejax._kernel import loops
from hingejax.solvers import proximal_point as method
from hingejax.solvers.driver import Proposal, Report, Start

FEWEST_SWEEPS = 3  # in a round; a restricted matrix takes longer to build, and gets two more
COOLING_STAGES = 15  # after each, the bound is looked at


class Estimates(NamedTuple):
    """What a round knows of the optimum without a certificate."""

    lagrangian: float
    dual_loss: float
    length: float  # of the round's move, squared, as it would be without momentum


class Rounds:
    cooling_momentum, extra_damping = 0.0, 1.0

    def __init__(self, point: Iterate, start: Start, C: float, omega: float, age: int) -> None:
        self.point, self.problem, self.C, self.head_start = point, point.problem, C, age
        self.random, self.is_warm = np.random.default_rng(start.seed), start.weights is not None
        self.omega, self.sweeps, self.sweep_work = omega, 0, 1.0
        self.best: Weights | None = None  # of the weights so far, where their objective is known
        self.objective = math.inf
        self.gap = 0.3 if age else 1.0  # by this solver's own reckoning
        self.rate = 0.0  # at which it falls, in a sweep
        self.next_cooling, self.cooling_due = 0, False

    @property
    def age(self) -> int:
        return self.sweeps + self.head_start

    def round(self, report: Report) -> Proposal:
        point, overhead = self.point, 3e5 + self.point.prepare(self.C, self.cooling_due)
        if self.is_warm and not self.sweeps:
            self._balance()
        is_informed, seed = self.is_warm or self.sweeps > 0, int(self.random.integers(2**62))
        sweeps = Sweeps(point, self.omega, is_informed, seed, report)
        has_bound: bool | None
        if self.cooling_due:
            guess, has_bound = self._cool(sweeps, report), True
        else:
            guess = self._advance(sweeps, self._round_length(overhead, report), report)
            has_bound = False if point.penalty.is_norm and self.gap > 10 * report.gap else None
        point.end_round()
        work, residual = overhead + sweeps.work, point.whole_residual
        return Proposal(self._weights, residual, sweeps.count, guess, work, has_bound=has_bound)

    def _sweep(self, sweeps: Sweeps, index: int) -> bool:
        """Returns whether the round must end."""
        raise NotImplementedError

    def _review(self, length: float, count: int, value: float, terms: float) -> Estimates:
        """`value` is the penalty's, and `terms` are its part of the Lagrangian."""
        raise NotImplementedError

    def _propose(self) -> None:
        """Sets `best` and `objective`, if something beats the average as it is."""

    def _round_length(self, overhead: float, report: Report) -> int:
        """Long enough to be worth its overhead, and short enough to keep the working set fresh."""
        count = min(self.age / 2, 1.5 * overhead / self.sweep_work + self.age / 10)
        count = max(count, FEWEST_SWEEPS + 2 * isinstance(self.point, Restricted))
        if self.rate > 0 and not self.point.penalty.is_norm:
            needed = 1.3 * math.log(max(self.gap / report.tol, 1)) / self.rate + 1
            count = min(count, max(needed, self.sweeps / 6))  # a short average is a poor one
        return int(min(count, report.budget))

    def _advance(self, sweeps: Sweeps, count: int, report: Report) -> float:
        """Returns a guess at the gap."""
        point = self.point
        moved = point.begin_round()
        for index in range(count):
            self.sweeps += 1
            if self._sweep(sweeps, index):
                break
        self.sweep_work = sweeps.work / sweeps.count
        moved -= point.centre
        length = _size(moved, self.omega * point.scale)
        del moved
        value = self.C * point.of_penalty(lambda r, W: r.value(W), point.centre)
        terms = value - np.vdot(point.correlation, point.centre)
        lagrangian, dual_loss, length = self._review(length, sweeps.count, value, terms)
        self._balance()
        self._propose()
        gap = abs(1 - self._bound(dual_loss) / max(self.objective, 1e-300))
        self.rate = math.log(self.gap / gap) / sweeps.count if 0 < gap < self.gap < 0.5 else 0.0
        self.gap = gap
        return self._steer(Estimates(lagrangian, dual_loss, length), sweeps.count, report)

    def _steer(self, estimates: Estimates, count: int, report: Report) -> float:
        """Decides whether to cool next. Returns a guess at the gap."""
        lagrangian, _, length = estimates
        gap, is_norm = self.gap, self.point.penalty.is_norm
        error = method.primal_error(self.objective, lagrangian, length, count, self.sweeps)
        # Until it cools, a lagging bound says little about its progress.
        lags = is_norm or (gap > 10 * error and self.rate * self.sweeps < 1)
        is_ready = self.sweeps >= self.next_cooling
        self.cooling_due = lags and is_ready and method.is_time_to_cool(error, report)
        if not is_norm:
            return gap
        # A cooling that just missed has left a bound that better weights can still meet.
        by_record = 1 - report.bound / max(self.objective, 1e-300)
        return min(gap, abs(by_record), max(error, 1.1 * report.tol))

    def _balance(self) -> None:
        point = self.point
        curvature = point.by_row(self.C * point.penalty.curvature)
        unit = point.squares[:, 0] @ (1 / (self.omega * point.scale + curvature))
        sizes = (
            unit * point.mean_square(point.residual) * self.extra_damping**2,
            self.omega * _size(point.centre, point.scale),
        )
        self.omega = float(method.next_omega(self.problem, self.omega, *sizes))

    def _weights(self) -> Weights:
        return self.point.weights(self.point.average) if self.best is None else self.best

    def _bound(self, dual_loss: float) -> float:
        point, C = self.point, self.C
        if not point.centre.size:
            return dual_loss
        if point.penalty.is_norm:
            norm = point.of_penalty(lambda r, G: r.dual_norm(G), point.correlation, max)
            return dual_loss / max(norm / C, 1)
        free = point.free_rows()  # whose correlation the certificate removes, at about this cost
        dual_loss -= float(np.vdot(point.correlation[free], point.centre[free]))
        return dual_loss - C * point.of_penalty(lambda r, G: r.conjugate(G / C), point.correlation)

    def _cool(self, sweeps: Sweeps, report: Report) -> float:
        length = method.cooling_length(self.problem.loss, self.sweeps)
        return self._cool_towards(self.objective, length, sweeps, report)

    def _cool_towards(self, optimum: float, length: float, sweeps: Sweeps, report: Report) -> float:
        """Goes on until the bound is good, can get no better, or has lost too much of its value."""
        point, tol = self.point, report.tol
        kept = point.centre.copy(), point.average.copy()
        quadratic = self.C * (point.penalty.along_ray(point.centre) or (0, 0))[1]
        dual_loss, stage = optimum + quadratic, max(int(length / COOLING_STAGES), 1)

        def is_done() -> bool:
            bound = self._bound(dual_loss)
            self.gap = 1 - bound / self.objective
            return self.gap <= tol or bound >= (1 - 0.05 * tol) * dual_loss

        for index in range(1, int(min(2.5 * length, report.budget)) + 1):
            sweeps.set(method.COLDEST ** (index / length), method.cooling_C(report))
            if sweeps.one(1.0, self.cooling_momentum):
                break
            if index % stage == 0 and (is_done() or index % (5 * stage) == 0):
                dual_loss = point.dual_loss()  # which takes longer to find
                if is_done() or dual_loss - quadratic < (1 - 4 * tol) * optimum:
                    break
        point.centre, point.average = kept
        self.cooling_due, self.next_cooling = False, self.sweeps + sweeps.count
        return self.gap


class HingeRounds(Rounds):
    """The iterates jitter about the optimum, so it proposes their average, at its best multiple."""

    def _sweep(self, sweeps: Sweeps, index: int) -> bool:
        return sweeps.one(method.average_share(index), 0)

    def _review(self, length: float, count: int, value: float, terms: float) -> Estimates:
        dual_loss = self.point.dual_loss()
        return Estimates(dual_loss + terms, dual_loss, length)

    def _propose(self) -> None:
        point, problem, C = self.point, self.problem, self.C
        penalty, largest = point.penalty, abs(point.residual).max(initial=0)
        scale = point.scale[:, None]
        pace = C * penalty.curvature / (self.omega * scale), scale, self.sweeps
        unused = method.unused(penalty, point.centre, point.correlation, largest, *pace)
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


class SmoothRounds(Rounds):
    """Under a norm the weights creep along the loss's flat directions, and so get momentum."""

    momentum, most_momentum, loss_gap = 0.0, 0.8, math.inf
    cooling_momentum = 0.5  # shortens a cooling; more overshoots where features are near twins

    def _sweep(self, sweeps: Sweeps, index: int) -> bool:
        if not self.point.penalty.is_norm:
            return sweeps.one(method.average_share(index), 0)
        self.momentum = min(self.sweeps / (self.sweeps + 9), self.most_momentum)
        return sweeps.one(1.0, self.momentum)

    def _review(self, length: float, count: int, value: float, terms: float) -> Estimates:
        # What the sweeps met on their way spares a pass over the data.
        loss, loss_gap = (float(column.sum()) for column in self.point.measures.T)
        self.objective, self.best = loss + value, None
        if self.momentum:
            length, self.loss_gap = length * (1 - self.momentum) / 2, loss_gap
        return Estimates(self.objective - loss_gap, self.objective - loss_gap - terms, length)

    def _steer(self, estimates: Estimates, count: int, report: Report) -> float:
        drift = method.gain_to_come(estimates.length, count, self.sweeps)
        # Once the weights have all but arrived, momentum only feeds their jitter.
        if drift < min(report.tol * self.objective, self.loss_gap):
            self.most_momentum = min(self.most_momentum, max(2 * self.momentum - 1, 0.3))
        return super()._steer(estimates, count, report)

    def _cool(self, sweeps: Sweeps, report: Report) -> float:
        self.best = self._weights()
        self.objective = float(self.problem.primal(self.best, self.C))
        return super()._cool(sweeps, report)


def _size(weights: Weights, metric: np.ndarray) -> float:
    return metric @ np.einsum("jk,jk->j", weights, weights)
