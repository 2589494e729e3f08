"""The quadratic model of a smooth loss, around the present weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hingejax._base.shapes import Scores, Weights
from hingejax._cpu.hessian import Support, gram, gram_work
from hingejax._kernel import loops
from hingejax._problem import threads
from hingejax._problem.host_matrices import BLOCK_ENTRIES, HostDense, HostMatrix
from hingejax._problem.host_problem import HostProblem

# Examples in a sample that stands for tall data: at least so many, and so many for each feature.
FEWEST_SAMPLED, SAMPLED_PER_FEATURE = 4_000, 50
LARGEST_SAMPLE = 0.5  # of the examples. Rather than draw more, we use them all.
PART_SCORES = BLOCK_ENTRIES / 2  # that a thread takes at a time, to find their two derivatives


class Derivatives(NamedTuple):
    scores: Scores
    total: float
    residual: Scores
    second: Scores


def loss_at(problem: HostProblem, scores: Scores) -> Derivatives:
    residual, second = np.empty_like(scores), np.empty_like(scores)
    which = str(problem.loss.in_kernel), float(band.highest) if (band := problem.loss.band) else 0.0

    def part(rows: slice) -> float:
        labels, weights = problem.labels[rows].astype(float), problem.example_weights[rows]
        return loops.derivatives(
            *which, scores[rows], labels, weights, residual[rows], second[rows]
        )

    parts = threads.spans(len(scores), PART_SCORES / scores.shape[1])
    return Derivatives(scores, sum(threads.each(part, parts)), residual, second)


class Expansion(NamedTuple):
    problem: HostProblem
    C: float
    weights: Weights
    correlation: Weights
    second: Scores  # the second derivative; for log loss with several scores, the probabilities
    damping: float  # Levenberg and Marquardt's, for where the loss has next to no curvature
    sampling: float = 1.0  # the factor on the size of a sample

    def hessian_times(self, change: Weights) -> Weights:
        scores = self.problem.features.times(change)
        if scores.shape[1] > 1:
            scores -= np.einsum("ik,ik->i", scores, self.second)[:, None]
        scores *= self.second
        return self.problem.correlation(scores)

    @property
    def curvatures(self) -> np.ndarray:
        """Each example's, weighted, and averaged over the classes."""
        second = self.second
        mean = second[:, 0] if second.shape[1] == 1 else (second * (1 - second)).mean(axis=1)
        return self.problem.example_weights * mean

    def hessian(self, support: Support) -> np.ndarray:
        """From the examples that have curvature, or if they are many, a sample drawn by it."""
        problem, shares = self.problem, self.curvatures
        count = sample_size(problem, len(support.classes), self.sampling)
        rows = np.flatnonzero(shares)
        weights = problem.example_weights[rows]
        if count < len(rows):
            # The golden ratio spreads the draws evenly, out of step with any period in the data.
            # None is zero, which would take the first example, however little its curvature.
            sums = shares.cumsum()
            draws = np.sort(np.arange(1, count + 1) * 0.6180339887498949 % 1) * sums[-1]
            rows, times = np.unique(sums.searchsorted(draws, "right"), return_counts=True)
            weights = problem.example_weights[rows] * times * sums[-1] / (count * shares[rows])
        elif not 0 < len(rows) < LARGEST_SAMPLE * len(shares):
            return gram(problem, support, self.second)
        features = HostMatrix.of(problem.features.block(rows))
        sample = replace(problem, features=features, example_weights=weights)
        return gram(sample, support, self.second[rows])

    def hessian_work(self, unknowns: int) -> float:
        return gram_work(self.problem, unknowns, sample_size(self.problem, unknowns, self.sampling))


def sample_size(problem: HostProblem, unknowns: int, factor: float = 1.0) -> int:
    """A sample can miss a rare feature, so sparse data gives none."""
    wanted = max(FEWEST_SAMPLED, SAMPLED_PER_FEATURE * min(unknowns, problem.weights_shape[0]))
    examples, is_dense = problem.scores_shape[0], isinstance(problem.features, HostDense)
    is_small = factor * wanted < LARGEST_SAMPLE * examples
    return int(factor * wanted) if is_dense and is_small else examples


def product_work(problem: HostProblem) -> float:
    """Roughly the nanoseconds of a product with the Hessian."""
    classes, is_dense = problem.num_classes, isinstance(problem.features, HostDense)
    products = problem.features.entries * (1 + classes / 6 if is_dense else 3 + classes / 1.5)
    return 1e5 + products + 10 * sum(problem.features.shape) * classes
