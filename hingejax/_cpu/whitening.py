"""Only L2 allows a rotation. Other penalties take a few strong directions into the proximal metric.

With standardized features, that metric is `M = I + B B^T`, where `B` has a column for each strong
direction. In the variables `M^(1/2) W` the features are nearly uncorrelated, and sweeps are quick.
The price is a prox that couples the features, which Newton's method finds in a few dimensions.
Without it, dense data that has a few strong factors takes over twenty times as long.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hingejax._base.shapes import Weights
from hingejax._cpu.coupled_prox import group_prox
from hingejax._cpu.reductions import Reduction
from hingejax._kernel import loops
from hingejax._problem import threads
from hingejax._problem.host_matrices import HostDense, dense
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.problem import metric
from hingejax._problem.regularizer import Regularizer
from hingejax.penalties import Penalty

MOST_DIRECTIONS = 24  # the prox costs their square
# The group penalty ties the classes together, so its prox solves for directions times classes. It
# gets about so many unknowns, and no direction at all with more than so many classes.
TIED_UNKNOWNS, MOST_TIED = 150, 400
STRONG = 6.0  # a direction's variance over the mean of the weaker ones
GROUP_PROX_WORK = 8e5  # rough nanoseconds, for a few Newton steps in Python
SAMPLE_ENTRIES, FEWEST_SAMPLED = 500_000, 50  # entries and rows, from which to find the directions
EXTRA_DIRECTIONS, ITERATIONS = 4, 2  # of the subspace iteration; the extra ones sharpen the rest
# Directions stay this much stronger than all the rest together. Each would otherwise magnify what
# cooling leaves of `G`'s excess.
KEPT = 4.0
NEARLY_KEPT = 0.5  # A direction with under this share of that strength does not count as strong.
LEAST_RATIO = 2  # by which a direction's variance must shrink, for it to enter the metric
# The weaker ones' mean is zero at low rank. It counts as at least these shares: of the variance
# beside the strongest direction, which may be a mere offset, and of the total.
LEAST_REST, ROUNDED_REST = 1e-6, 1e-16
BLUR = 1e-12  # of a class's largest weight. What is smaller is taken for a rounded zero.
PART_ENTRIES, FEWEST_ROWS = 2**17, 16  # that a thread whitens at a time


def whitened(problem: HostProblem) -> Reduction:
    most, classes = MOST_DIRECTIONS, problem.num_classes
    if not problem.penalty.is_elastic:
        most = min(most, max(TIED_UNKNOWNS // classes, 1))
        if not problem.penalty.is_separable or classes > MOST_TIED:
            return Reduction(problem)
    X, unit = problem.features, np.sqrt(metric(*problem.moments))
    sampled = max(SAMPLE_ENTRIES // X.shape[1], FEWEST_SAMPLED)
    sample = dense(X.block(np.s_[:: -(-X.shape[0] // sampled)]))
    axes, variances = _strong_directions(sample / unit.T, most)
    if not len(variances):
        return Reduction(problem)
    penalty, white = Whitened(problem.penalty, unit, axes, variances), np.empty(X.shape)

    def fill(rows: slice) -> None:
        block = np.divide(dense(X.block(rows)), unit.T, out=white[rows])
        block += (block @ axes * (variances**-0.5 - 1)) @ axes.T

    threads.do(fill, threads.spans(len(white), max(PART_ENTRIES / white.shape[1], FEWEST_ROWS)))
    changed = replace(
        problem, features=HostDense(white), penalty=penalty, has_intercept=False, unpenalized=()
    )
    return Reduction(
        changed,
        weights_in=lambda weights: penalty.power(0.5, unit * dense(weights)),
        weights_out=penalty.original,
    )


def _strong_directions(sample: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """By subspace iteration; with each one's variance as a multiple of the rest's."""
    rank = min(sample.shape)
    most = min(most, rank - 1)
    axes = np.random.default_rng(0).normal(
        size=(sample.shape[1], min(most + EXTRA_DIRECTIONS, rank))
    )
    for _ in range(ITERATIONS):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    projected = sample @ axes
    variances, turn = np.linalg.eigh(projected.T @ projected)
    variances, axes = variances[::-1][:most], axes @ turn[:, ::-1]
    total = np.vdot(sample, sample)
    weaker = rank - 1 - np.arange(most)
    least = LEAST_REST * (total - variances[:1]) + ROUNDED_REST * total
    rest = np.maximum((total - variances.cumsum()) / weaker, least)
    kept = KEPT * rest * weaker / np.arange(1, most + 1)
    is_strong = variances > np.maximum(STRONG * rest, NEARLY_KEPT * kept)
    count = np.flatnonzero(is_strong).max(initial=-1) + 1
    ratios = variances[:count] / np.maximum(kept, rest)[count - 1 : count]
    return axes[:, :count][:, ratios > LEAST_RATIO], ratios[ratios > LEAST_RATIO]


class Whitened(Regularizer):
    """An elastic net or the group penalty, of the weights that `original` gives."""

    def __init__(
        self, penalty: Regularizer, unit: np.ndarray, axes: np.ndarray, variances: np.ndarray
    ):
        super().__init__(
            Penalty(self.value, self.prox)
        )  # It has none of the elastic net's structure.
        self.penalty, self.unit, self.axes, self.variances = penalty, unit, axes, variances
        self.factor = HostDense(axes * np.sqrt(variances - 1))

    def power(self, exponent: float, values: Weights) -> Weights:
        """`M^exponent @ values`."""
        return (
            self.axes @ ((self.variances[:, None] ** exponent - 1) * (self.axes.T @ values))
            + values
        )

    def original(self, weights: Weights) -> Weights:
        """With the zeros that the two changes of variables have blurred."""
        plain = self.power(-0.5, weights)
        return np.where(abs(plain) > BLUR * abs(weights).max(axis=0), plain, 0) / self.unit

    @property
    def is_norm(self) -> bool:
        return self.penalty.is_norm

    def value(self, weights: Weights) -> Any:
        return self.penalty.value(self.original(weights))

    def along_ray(self, weights: Weights) -> Any:
        return self.penalty.along_ray(self.original(weights))

    def conjugate(self, correlation: Weights) -> Any:
        return self.penalty.conjugate(self.unit * self.power(0.5, correlation))

    def dual_norm(self, correlation: Weights) -> Any:
        return self.penalty.dual_norm(self.unit * self.power(0.5, correlation))

    @property
    def prox_work(self) -> float:
        return super().prox_work if self.penalty.is_elastic else GROUP_PROX_WORK

    def prox(self, weights: Weights, step: Any) -> Weights:
        return self.prox_near(weights, step, weights)

    def prox_near(self, weights: Weights, step: Any, guess: Weights) -> Weights:
        given, found = self.power(-0.5, weights), self.original(guess)
        if not self.penalty.is_elastic:
            thresholds = step * self.penalty.strengths / self.unit
            found = group_prox(self.factor.values, thresholds, given, self.unit * found)
            return self.power(0.5, found)
        threshold = step * self.penalty.threshold / self.unit
        shrink = 1 / (1 + step * self.penalty.curvature / self.unit**2)
        given, found = given.T.copy(), found.T.copy()
        loops.coupled_prox(self.factor.in_kernel, threshold, shrink, given, found)
        return self.power(0.5, found.T)
