"""The sweeps of one round, each followed by a proximal step that moves the centre."""

import numpy as np

from hingejax._cpu.iterate import Iterate, Point
from hingejax._kernel import loops
from hingejax.solvers import proximal_point as method
from hingejax.solvers.driver import Report
from hingejax.solvers.schedule import Pace, Schedule, present_C

PART_WORK = 1e8  # between two looks at the clock
GAINS_EVERY = 4  # sweeps, for hinge loss, between two looks at what a step gains


class Sweeps:
    """It takes over the arrays of `point`, and works in them."""

    def __init__(
        self, iterate: Iterate, point: Point, now: Schedule, seed: int, report: Report
    ) -> None:
        self.iterate, self.point, self.report, self.seed = iterate, point, report, seed
        self.count, self.work, self.C, penalty = 0, 0.0, present_C(now, report), iterate.penalty
        self.curvature = iterate.by_row(self.C * penalty.curvature)
        self.threshold = iterate.by_row(self.C * penalty.threshold)
        if now.temperature > 1:
            self.threshold[iterate.throughout_group(point.centre == 0)] *= method.ENTRY_FACTOR
        self.damping = now.omega * iterate.scale
        if penalty.is_separable and penalty.is_norm and point.correlation.any():
            shares = penalty.share_of_threshold(point.correlation / report.C)
            is_idle = iterate.throughout_group((point.centre == 0) & (shares < method.IDLE_SHARE))
            self.damping[is_idle] *= method.IDLE_DAMPING
        if (is_free := iterate.free_rows()).any():
            squares = iterate.squares[:, 0]
            self.damping = method.hastened(self.damping, is_free, squares, self.curvature)
        self.slopes, self.weights = np.empty_like(self.damping), np.empty_like(point.centre)
        self.sweeper, self.began = iterate.sweeper(self.slopes, self.weights), self.weights
        self.parts = 1 + int(iterate.residual.size * (iterate.entries_per_score + 10) / PART_WORK)
        self._set_temperature(1.0)

    def _set_temperature(self, temperature: float) -> None:
        self.temperature, self.sigma = temperature, temperature * self.damping
        np.divide(1, self.sigma + self.curvature, out=self.slopes)
        # Under a norm, cooling multiplies all the slopes alike, and the units can stay.
        self.speed = 1 / temperature if self.iterate.penalty.is_norm else 1.0
        if self.speed == 1:
            self.units = self.iterate.units(self.slopes)
        self._recentre(0, 0)

    def one(self, pace: Pace) -> bool:
        """Returns whether the round must end."""
        iterate = self.iterate
        if pace.temperature != self.temperature:
            self._set_temperature(pace.temperature)
        if iterate.problem.loss.smooth or self.count % GAINS_EVERY == 1:
            self.sweeper.negligible = iterate.negligible()
        for part, parts in self._parts():
            self.seed += 1
            scored = iterate.sweep(self.sweeper, self.speed, part, parts, self.seed)
            self.work += scored * iterate.work_per_score
            if must_stop := self.report.must_stop():
                break
        self._recentre(pace.share, pace.momentum)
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
        penalty, (before, correlation, average) = self.iterate.penalty, self.point
        if penalty.is_elastic:
            by_row = self.sigma, self.threshold, self.slopes, self.units
            loops.recentre(self.weights, *self.point, *by_row, share, momentum)
            self.work += 2e4 + 5 * self.weights.size
            return
        if share:
            moved = np.multiply(self.weights, self.units[:, None], out=self.weights)
            moved -= self.began
            correlation += np.divide(moved, self.slopes[:, None], out=moved)
            move = (found := self._best()) - average
            centre = np.where(found == 0, 0, found + momentum * move) if momentum else found
            average += share * move
            self.point = Point(centre, correlation, average)
        # Under a norm, repeating the centre's move is nearly the same as a second prox.
        self.began = centre - before + found if share and penalty.is_norm else self._best()
        np.divide(self.began, self.units[:, None], out=self.weights)
        self.work += 2e5 + 60 * self.weights.size

    def _best(self) -> np.ndarray:
        (centre, correlation, _), penalty = self.point, self.iterate.penalty
        step = 1 / (self.sigma[:, None] if penalty.is_separable else self.sigma[0])
        return penalty.prox_near(centre + step * correlation, self.C * step, centre)
