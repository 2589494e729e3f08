"""The sweeps of one round, each followed by a proximal step that moves the centre."""

import math
import time

import numpy as np

from hingejax._kernel import loops
from hingejax._solvers.driver import Report
from hingejax._solvers.host.iterates import Iterate
from hingejax._solvers.proximal_point import T
from hingejax.penalties import ElasticNet, SeparablePenalty

PART_WORK = 1e8  # between two looks at the clock


class Sweeps:
    def __init__(
        self,
        point: Iterate,
        C: float,
        omega: float,
        is_informed: bool,
        random: np.random.Generator,
        report: Report,
    ) -> None:
        self.point, self.report, self.seed = point, report, int(random.integers(2**62))
        self.count, self.work, self.seconds, penalty = 0, 0.0, 0.0, point.penalty
        self.damping, self.weights = omega * point.scale, np.empty_like(point.centre)
        if is_informed and isinstance(penalty, SeparablePenalty) and penalty.is_norm:
            # Weights that the penalty holds at zero need not shorten everyone's steps.
            held = (point.centre == 0) & (
                penalty.share_of_threshold(point.correlation / C) < T("HT", 0.8)
            )
            self.damping[point.throughout_group(held)] *= T("HELD", 10)
        self.slopes = np.empty_like(self.damping)
        point.rests[:, 1] = 0
        if not point.problem.loss.smooth:
            point.measures[:] = 0
        given = (
            point.problem.example_weights,
            self.slopes,
            point.residual,
            point.rests,
            point.measures,
            self.weights,
        )
        self.sweeper = loops.Sweeper(*given)
        self.parts = math.ceil(
            max(point.residual.size * (point.entries_per_score + 10), 1) / PART_WORK
        )
        self.C = math.nan
        self.set(1.0, C)

    def set(self, temperature: float, C: float) -> None:
        point = self.point
        if C != self.C:
            self.C, self.curvature = C, point.by_row(C * point.penalty.curvature)
            self.threshold = point.by_row(C * getattr(point.penalty, "threshold", 0))
        self.sigma = temperature * self.damping
        np.divide(1, self.sigma + self.curvature, out=self.slopes)
        # Under a norm, cooling multiplies all the slopes alike, and the units can stay.
        self.speed = 1 / temperature if point.penalty.is_norm else 1.0
        if self.speed == 1:
            self.units = point.units(self.slopes)
        self._recentre(0, 0)

    def one(self, share: float, momentum: float) -> bool:
        """The average takes a `share` of the new weights. Returns whether the round must end."""
        point, t0 = self.point, time.perf_counter()
        part = T("NEG", 0.1) if point.problem.loss.smooth else T("NEGH", 0.02)
        if self.count % 4 == 1 or point.problem.loss.smooth:
            gaps = point.measures[:, 1]
            self.sweeper.negligible = part * gaps.sum() / max(np.count_nonzero(gaps), 1)
        for part in range(self.parts):
            self.seed += 1
            scored = point.sweep(self.sweeper, self.speed, part, self.parts, self.seed)
            self.work += scored * point.work_per_score
            if must_stop := self.report.must_stop():
                break
        self._recentre(share, momentum)
        self.count += 1
        self.seconds += time.perf_counter() - t0
        return must_stop

    def _recentre(self, share: float, momentum: float) -> None:
        """With a share of zero, it only sets the weights that the next sweep starts from."""
        point = self.point
        if isinstance(point.penalty, ElasticNet):
            arrays = self.weights, point.centre, point.correlation, point.average
            loops.recentre(
                *arrays, self.sigma, self.threshold, self.slopes, self.units, share, momentum
            )
            self.work += 2e4 + 5 * self.weights.size
            return
        if share:
            point.correlation += (self.weights * self.units[:, None] - self.began) / self.slopes[
                :, None
            ]
            move = (found := self._best()) - point.average
            point.centre = np.where(found == 0, 0, found + momentum * move) if momentum else found
            point.average += share * move
        self.began = self._best()
        np.divide(self.began, self.units[:, None], out=self.weights)
        self.work += 2e5 + 60 * self.weights.size

    def _best(self) -> np.ndarray:
        point, penalty = self.point, self.point.penalty
        step = 1 / (self.sigma[:, None] if isinstance(penalty, SeparablePenalty) else self.sigma[0])
        return penalty.prox_near(
            point.centre + step * point.correlation, self.C * step, point.centre
        )
