"""Weights for a whole path of least squares with an L1 term, by coordinate descent alone.

Least squares is its own quadratic model, so there is nothing to expand or to search, and between
two kinks of the path everything is linear in C. By `newton.py`, a lasso path on tall or sparse data
takes two to six times as long. Where coordinate descent is slow, this leaves the rest to that.

Source: Friedman, Hastie and Tibshirani, "Regularization paths for generalized linear models via
coordinate descent" (2010).
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hingejax._base.shapes import Weights
from hingejax._cpu import forms, reductions
from hingejax._cpu.coordinate_descent import (
    EXTRAPOLATE_EVERY,
    FEWEST_CANDIDATES,
    extrapolated,
)
from hingejax._kernel import loops
from hingejax._problem.host_matrices import HostDense, HostMatrix, HostSparse
from hingejax._problem.host_problem import HostProblem

NEAR = 0.95  # of its threshold. A zero weight whose correlation is foreseen to pass this may move.
AIM = 0.9  # of `tol`. The rest is for what the certificate allows for rounding.
MOST_STEPS = 20  # working sets for one C
MOST_PASSES = 120  # for one C. With more, on correlated features, Newton's method is the quicker.


def suits(problem: HostProblem) -> bool:
    penalty = problem.penalty
    is_lasso = penalty.is_elastic and penalty.in_kernel and penalty.l1 is not None
    is_plain = problem.offset is None and not problem.unpenalized
    return problem.loss.in_kernel == "gaussian" and is_lasso and is_plain


class Point(NamedTuple):
    C: float
    weights: np.ndarray
    slopes: np.ndarray  # of the loss in each score
    gradient: np.ndarray  # of the loss in each weight

    def toward(self, C: float, older: "Point") -> "Point":
        """On the line from an older point through this one."""
        reach = min((C - self.C) / (self.C - older.C), 1) if self.C != older.C else 0
        pairs = zip(self[1:], older[1:], strict=True)
        return Point(C, *(now + reach * (now - before) for now, before in pairs))


def propose(
    problem: HostProblem,
    Cs: np.ndarray,
    tol: float,
    max_iter: int | None,
    must_stop: Callable[[], bool],
) -> Iterator[tuple[Weights, int]]:
    """The weights and the steps for each of the falling `Cs`, until one is too hard."""
    centring = reductions.centred(forms.dense_if_full(problem))
    problem, (empty, _) = centring.problem, problem.empty_model()
    fewer = reductions.compressed(problem).problem if reductions.is_tall(problem) else problem
    descent = _Descent(fewer, AIM * tol, must_stop)
    most_steps = MOST_STEPS if max_iter is None else min(max_iter, MOST_STEPS)
    slopes = fewer.example_weights * (fewer.scores(empty)[:, 0] - fewer.labels)
    older = last = descent.point(Cs[0], empty[:, 0], slopes)
    for index, C in enumerate(Cs):
        point, steps = descent.solve(last.toward(C, older), most_steps)
        if point is None:
            return
        older, last = (last if index else point), point
        yield centring.weights_out(point.weights[:, None]), steps


class _Descent:
    def __init__(self, problem: HostProblem, tol: float, must_stop: Callable[[], bool]) -> None:
        self.problem, self.tol, self.must_stop = problem, tol, must_stop
        self.columns = _Columns(problem.features)
        penalty, counts = problem.penalty, problem.example_weights
        self.threshold = problem.by_feature(penalty.threshold)
        self.curvature = problem.by_feature(penalty.curvature)
        self.free = np.flatnonzero(self.threshold == 0)
        self.per_threshold = np.where(self.threshold > 0, 1 / self.threshold, 0)
        self.per_count, self.ones = np.where(counts > 0, 1 / counts, 0), np.ones(len(counts))

    def point(self, C: float, weights: np.ndarray, slopes: np.ndarray) -> Point:
        gradient = self.problem.features.transposed_times(slopes[:, None], self.ones)
        return Point(C, weights, slopes, gradient[:, 0])

    def solve(self, point: Point, most_steps: int) -> tuple[Point | None, int]:
        """From a point that it may overwrite. A step is a working set, and a look at the rest."""
        shares, passes = abs(point.gradient) * self.per_threshold, 0
        for step in range(most_steps):
            live = self._live(point.weights, shares, point.C)
            for excess in self._passes(point, live):
                if (passes := passes + 1) > MOST_PASSES or self.must_stop():
                    return None, step
                if not excess > self.tol / 2**step:
                    break
            point = self.point(*point[:3])
            shares = abs(point.gradient) * self.per_threshold
            if self._gap(point, shares, live) <= self.tol:
                return point, step + 1
        return None, most_steps

    def _passes(self, point: Point, live: np.ndarray) -> Iterator[float]:
        """After each, the likely gap: the worst violation, times the L1 term's share."""
        (C, weights, slopes, _), counts = point, self.problem.example_weights
        matrix, places = self.columns.of(live)
        starts, found, loss = np.array([0, len(live)]), weights[live], self._loss(slopes)
        threshold, curvature = C * self.threshold[live], C * self.curvature[live]
        diagonal, history = self.problem.moments[0][live, 0], []
        given = matrix, starts, places, 0 * found, threshold, curvature, diagonal, found

        def objective(weights: np.ndarray, slopes: np.ndarray) -> float:
            return self._loss(slopes) + threshold @ abs(weights) + curvature @ weights**2 / 2

        while True:
            worst, _ = loops.coordinate_pass(*given, counts, counts, slopes)
            weights[live], norm = found, threshold @ abs(found)
            yield worst * norm / (loss + norm)
            history.append((found.copy(), slopes.copy()))
            if len(history) > EXTRAPOLATE_EVERY:
                mixed, history = extrapolated(history, diagonal), []
                if objective(*mixed) < objective(found, slopes):
                    found[:], slopes[:] = mixed

    def _loss(self, slopes: np.ndarray) -> float:
        return slopes**2 @ self.per_count / 2

    def _live(self, weights: np.ndarray, shares: np.ndarray, C: float) -> np.ndarray:
        """The weights that may move, in order. So an intercept is last, and ends a pass exact."""
        is_live = weights != 0
        is_live[self.free] = True
        near = np.flatnonzero((shares > NEAR * C) & ~is_live)
        if len(near) > (most := max(int(np.count_nonzero(is_live)), FEWEST_CANDIDATES)):
            near = near[np.argpartition(-shares[near], most)[:most]]
        is_live[near] = True
        return np.flatnonzero(is_live)

    def _gap(self, point: Point, shares: np.ndarray, live: np.ndarray) -> float:
        C, weights, slopes, gradient = point
        found, loss, shrink, cost = weights[live], self._loss(slopes), 1.0, 0.0
        value = C * (self.threshold[live] @ abs(found) + self.curvature[live] @ found**2 / 2)
        if self.problem.penalty.is_norm:
            shrink = C / max(shares.max(), C)
        else:
            cost = C * self.problem.penalty.conjugate(gradient[:, None] / C)
        gap = value + cost + shrink * (gradient[live] @ found) + (1 - shrink) ** 2 * loss
        return gap / (loss + value + 1e-300)


class _Columns:
    """The features as rows. Dense ones are copied only when they are first needed."""

    def __init__(self, features: HostMatrix) -> None:
        self.features, (examples, count) = features, features.shape
        self.places, self.count = np.arange(count, dtype=np.int32), 0
        if isinstance(features, HostSparse):
            self.rows: HostMatrix = HostSparse(features.transposed)
        else:  # Untouched, its pages take no memory.
            self.rows, self.places[:] = HostDense(np.empty((count, examples))), -1

    def of(self, chosen: np.ndarray) -> tuple[Any, np.ndarray]:
        """A matrix for the kernel, and their places in it."""
        if len(new := chosen[self.places[chosen] < 0]):
            self.places[new] = self.count + np.arange(len(new))
            self.rows.values[self.places[new]] = self.features.columns(new).values
            self.count += len(new)
        return self.rows.in_kernel, self.places[chosen]
