"""The sweeps of one round, each followed by a proximal step that moves the centre."""

import math

import numpy as np

from hingejax._cpu.iterate import Iterate
from hingejax._kernel import loops
from hingejax.solvers.driver import Report

PART_WORK = 1e8  # between two looks at the clock
# An example rests if its gap, or under hinge loss its step's gain, is this share of the mean.
NEGLIGIBLE_GAP, NEGLIGIBLE_GAIN = 0.1, 0.02
INTERCEPT_SHARE = 0.08  # of an example's curvature, at least. More would shorten the other steps.


class Sweeps:
    def __init__(self, point: Iterate, omega: float, is_informed: bool, seed: int, report: Report):
        self.point, self.report, self.seed, self.count, self.work = point, report, seed, 0, 0.0
        self.damping, self.weights = omega * point.scale, np.empty_like(point.centre)
        if is_informed and point.penalty.is_separable and point.penalty.is_norm:
            # Weights that the penalty holds at zero need not shorten everyone's steps.
            shares = point.penalty.share_of_threshold(point.correlation / report.C)
            self.damping[point.throughout_group((point.centre == 0) & (shares < 0.9))] *= 10
        if len(free := point.free_rows()):
            self._hasten_intercept(free)
        self.slopes = np.empty_like(self.damping)
        point.rests[:, 1] = 0
        if not point.problem.loss.smooth:
            point.measures[:] = 0
        by_example = point.residual, point.rests, point.measures
        self.sweeper = loops.Sweeper(
            point.problem.example_weights, self.slopes, *by_example, self.weights
        )
        self.parts = 1 + int(point.residual.size * (point.entries_per_score + 10) / PART_WORK)
        self.C, self.began = math.nan, self.weights
        self.set(1.0, report.C)

    def _hasten_intercept(self, free: np.ndarray) -> None:
        """Damped like any frequent feature, it creeps where indicators add up to a constant."""
        point = self.point
        curvature = point.by_row(self.report.C * point.penalty.curvature)
        parts = point.squares[:, 0] / (self.damping + curvature)
        if free_part := parts[free].sum():
            self.damping[free] /= max(INTERCEPT_SHARE * parts.sum() / free_part, 1)

    def set(self, temperature: float, C: float) -> None:
        point = self.point
        if C != self.C:
            self.C, self.curvature = C, point.by_row(C * point.penalty.curvature)
            self.threshold = point.by_row(C * point.penalty.threshold)
        self.sigma = temperature * self.damping
        np.divide(1, self.sigma + self.curvature, out=self.slopes)
        # Under a norm, cooling multiplies all the slopes alike, and the units can stay.
        self.speed = 1 / temperature if point.penalty.is_norm else 1.0
        if self.speed == 1:
            self.units = point.units(self.slopes)
        self._recentre(0, 0)

    def one(self, share: float, momentum: float) -> bool:
        """The average takes a `share` of the new weights. Returns whether the round must end."""
        point, is_smooth = self.point, self.point.problem.loss.smooth
        if is_smooth or self.count % 4 == 1:
            mean = point.measures[:, 1].sum() / max(np.count_nonzero(point.measures[:, 1]), 1)
            if is_smooth and mean:  # a few examples that return from a rest must not raise the bar
                mean = point.least_mean_gap = min(point.least_mean_gap, mean)
            self.sweeper.negligible = mean * (NEGLIGIBLE_GAP if is_smooth else NEGLIGIBLE_GAIN)
        for part, parts in self._parts():
            self.seed += 1
            scored = point.sweep(self.sweeper, self.speed, part, parts, self.seed)
            self.work += scored * point.work_per_score
            if must_stop := self.report.must_stop():
                break
        self._recentre(share, momentum)
        self.count += 1
        return must_stop

    def _parts(self) -> list[tuple[int, int]]:
        """Cut and ordered anew for each sweep: dual ascent is far slower in a repeating order."""
        if self.parts == 1:
            return [(0, 1)]
        random = np.random.default_rng(self.seed)
        parts = int(random.integers(self.parts, 2 * self.parts))
        return [(int(part), parts) for part in random.permutation(parts)]

    def _recentre(self, share: float, momentum: float) -> None:
        """With a share of zero, it only sets the weights that the next sweep starts from."""
        point = self.point
        if point.penalty.is_elastic:
            arrays = self.weights, point.centre, point.correlation, point.average
            loops.recentre(
                *arrays, self.sigma, self.threshold, self.slopes, self.units, share, momentum
            )
            self.work += 2e4 + 5 * self.weights.size
            return
        before = point.centre
        if share:
            moved = np.multiply(self.weights, self.units[:, None], out=self.weights)
            moved -= self.began
            point.correlation += np.divide(moved, self.slopes[:, None], out=moved)
            move = (found := self._best()) - point.average
            point.centre = np.where(found == 0, 0, found + momentum * move) if momentum else found
            point.average += share * move
        # Under a norm, repeating the centre's move is nearly the same as a second prox.
        repeats = share and point.penalty.is_norm
        self.began = point.centre - before + found if repeats else self._best()
        np.divide(self.began, self.units[:, None], out=self.weights)
        self.work += 2e5 + 60 * self.weights.size

    def _best(self) -> np.ndarray:
        point, penalty = self.point, self.point.penalty
        step = 1 / (self.sigma[:, None] if penalty.is_separable else self.sigma[0])
        return penalty.prox_near(
            point.centre + step * point.correlation, self.C * step, point.centre
        )
