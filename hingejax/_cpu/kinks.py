"""Losses and penalties whose kinks are rounded by a logarithmic barrier of weight `mu`.

A kink is a set of constraints, each with a slack and a dual whose product is `mu`. A constraint's
curvature is its dual over its slack. Where the last Newton step *foresaw* a dual, we use that one,
as primal-dual methods do, and the barrier method takes half the steps. Slopes are always exact.

Source: Nocedal and Wright, "Numerical Optimization" (2006), section 19.3.
"""

import math

import numpy as np

from hingejax._base.shapes import Scores, Weights
from hingejax._cpu.bisection import MOST_TRIES
from hingejax._cpu.expansion import loss_at
from hingejax._cpu.forms import label_size
from hingejax._cpu.hessian import others
from hingejax._cpu.sides import Side
from hingejax._problem.host_problem import HostProblem
from hingejax.losses.binary import margins
from hingejax.losses.multiclass import lines, row_sums

LEAST_FORESEEN = 0.15  # of the present dual. With much less, steps overshoot.
# A free weight costs `mu` for each time that it adds so many margins to a typical score. Otherwise
# the barrier can push it away for ever, as it would the intercept of a class without examples.
FREE_REACH = 1e4

Rounded = tuple[Scores, Scores]  # the residual, and `a` of the Hessian as in `gram`


def count(problem: HostProblem) -> int:
    in_loss = math.prod(problem.scores_shape) if problem.loss.in_kernel in _ROUNDED else 0
    return in_loss + 2 * math.prod(problem.weights_shape)


def of_loss(
    problem: HostProblem, scores: Scores, mu: float, foreseen: Scores | None = None
) -> Side:
    """`foreseen` is a residual."""
    counts = problem.example_weights[:, None]
    if rounded := _ROUNDED.get(str(problem.loss.in_kernel)):
        residual, second = rounded(problem, scores, mu / np.where(counts > 0, counts, 1), foreseen)
    else:
        _, _, residual, second = loss_at(problem, scores)
    return Side.of_loss(*(np.where(counts > 0, counts * part, 0) for part in (-residual, second)))


def _product(dual: np.ndarray, foreseen: np.ndarray) -> np.ndarray:
    """A constraint's curvature, times `mu`."""
    return dual * np.maximum(foreseen, LEAST_FORESEEN * dual)


def _rounded_hinge(
    problem: HostProblem, scores: Scores, mu: np.ndarray, foreseen: Scores | None
) -> Rounded:
    """`min_t t - mu sum_k log(t - line_k)`."""
    labels, is_binary = problem.labels.astype(int), problem.num_classes == 1
    heights = lines(scores * [0, 1] if is_binary else scores, labels)
    depths, level = (heights.max(axis=1, keepdims=True) - heights) / mu, np.ones_like(mu)
    for _ in range(MOST_TRIES):  # Newton's method, for the level at which the dual sums to 1
        total = row_sums(dual := 1 / (level + depths))
        if not total.max() > 1 + 1e-14:
            break
        level += total * (total - 1) / row_sums(dual**2)
    is_own, expected = np.arange(dual.shape[1]) == labels[:, None], dual
    if foreseen is not None:
        expected = is_own - (foreseen * [-1, 1] if is_binary else foreseen)
    second = _product(dual, expected) / mu
    residual = np.where(is_own, others(dual), -dual) / total
    if is_binary:
        return residual[:, 1:], second[:, :1] * second[:, 1:] / row_sums(second)
    return residual, second


def _rounded_square(
    problem: HostProblem, scores: Scores, mu: np.ndarray, foreseen: Scores | None
) -> Rounded:
    """`min_t t^2 - mu log(t - shortfall)`, for squared hinge loss, whose slope has a kink."""
    signs = 2.0 * problem.labels[:, None] - 1
    shortfall = 1 - margins(scores, problem.labels)[:, None]
    root = np.sqrt(shortfall**2 + 2 * mu)
    mass = np.where(shortfall > 0, shortfall + root, 2 * mu / (root + abs(shortfall)))
    product = _product(mass, mass if foreseen is None else signs * foreseen)
    return signs * mass, 2 * product / (product + 2 * mu)


def _rounded_huber(
    problem: HostProblem, scores: Scores, mu: np.ndarray, foreseen: Scores | None
) -> Rounded:
    """Its residual is `(|e + delta| - |e - delta|) / 2` at the error `e`. We round both."""
    assert problem.loss.band
    errors, delta = problem.labels[:, None] - scores, problem.loss.band.highest
    width = mu + (mu / delta) ** 2  # squared. It costs about `mu`, whichever is larger.
    above, below = (np.sqrt((errors + shift) ** 2 + width) for shift in (delta, -delta))
    total = above + below
    spread = delta**2 + width - errors**2
    # `(total^2 - 4 e^2) / 2`, without its cancellation
    slack = np.where(
        spread > 0, above * below + spread, 4 * errors**2 * width / (above * below - spread)
    )
    return 2 * delta * errors / total, delta * slack / (above * below * total)


def _rounded_hinges(
    problem: HostProblem, scores: Scores, mu: np.ndarray, foreseen: Scores | None
) -> Rounded:
    """For each side of a regression's loss, `min_t t - mu log(t) - mu log(t - line)`."""
    assert problem.loss.band
    lowest, highest, epsilon, _ = problem.loss.band
    slopes = np.array([lowest, highest])[:, None, None]
    heights = (slopes * (problem.labels[:, None] - scores) - abs(slopes) * epsilon) / mu
    lesser = 2 / (2 + abs(heights) + np.sqrt(heights**2 + 4))  # of its dual and the complement
    residual = slopes * np.where(heights > 0, 1 - lesser, lesser)
    second = (slopes * lesser) ** 2 / (1 + (lesser / (1 - lesser)) ** 2) / mu
    return residual.sum(axis=0), second.sum(axis=0)


_ROUNDED = {
    "hinge": _rounded_hinge,
    "squared_hinge": _rounded_square,
    "huber": _rounded_huber,
    "two_hinges": _rounded_hinges,
}


def of_penalty(
    problem: HostProblem, weights: Weights, C: float, mu: float, foreseen: Weights | None = None
) -> Side:
    """A norm's term becomes `min_t C t - mu log(t^2 - |w|^2)`. `foreseen` is that term's slope."""
    penalty = problem.penalty
    scaled = (
        C * weights * (threshold := penalty.threshold if penalty.is_elastic else penalty.strengths)
    )
    root = np.sqrt(mu**2 + (scaled**2 if penalty.is_elastic else row_sums(scaled**2)))
    bend, curvature = (C * threshold) ** 2 / (mu + root), C * penalty.curvature
    rest = 0 if penalty.is_elastic else others(scaled**2)
    own = bend * (mu + rest / (mu + root)) / root + curvature
    if foreseen is not None and penalty.is_elastic:
        own = _foreseen_bend(scaled, C * threshold, mu, foreseen) + curvature
    cross = (not penalty.is_elastic) * scaled * np.sqrt(bend / (root * (mu + root)))
    if problem.has_free_weights:
        mean_squares = problem.moments[0] / problem.example_weights.sum()
        unit = (penalty.strengths == 0) * mean_squares / (FREE_REACH * label_size(problem)) ** 2
        far = 1 + unit * weights**2
        curvature, own = curvature + mu * unit / far**0.5, own + mu * unit / far**1.5
    return Side((bend + curvature) * weights, own, cross)


def _foreseen_bend(scaled: Weights, threshold: Weights, mu: float, foreseen: Weights) -> Weights:
    """Of `|w|`, whose two constraints have duals that sum to 1, and differ by its slope's share."""
    root, share = np.hypot(mu, scaled), np.copysign(1, scaled) * foreseen / (threshold + 1e-300)
    lesser = (mu + mu**2 / (root + abs(scaled))) / (mu + root) / 2
    far, near = _product(lesser, (1 - share) / 2), _product(1 - lesser, (1 + share) / 2)
    return 4 * threshold**2 / mu * far * near / (far + near)
