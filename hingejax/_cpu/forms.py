"""The forms in which the kernel's methods take a loss: with few scores, and weights near 1."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from hingejax._cpu.reductions import Reduced, Reduction
from hingejax._problem import memory
from hingejax._problem.host_matrices import HostMatrix, HostSparse, dense
from hingejax._problem.host_problem import HostProblem
from hingejax.losses import Loss
from hingejax.losses.binary import BinaryHinge
from hingejax.penalties import ElasticNet
from hingejax.solvers.driver import Solver, Start, built

ENTRY_BYTES = 40  # that a new form of the features may take for each entry: several copies of it
# Of a sparse matrix's entries. With so many nonzero, a fit takes 1.2 to 10 times as long as dense.
DENSE_SHARE = 0.5
MOST_LOG_EXPOSURE = 50  # either way. Past it, a rate's powers would near the ends of float64.
SEPARATED_LOSS = 1e-3  # of an example on average, where the empty model's is 1
KINK_PRICE = 10  # Sweeps for a kink are so many more, as they are for hinge loss under L1.


def dense_if_full(problem: HostProblem) -> HostProblem:
    """As where dense data was read from an svmlight file."""
    X, size = problem.features, math.prod(problem.features.shape)
    is_full = isinstance(X, HostSparse) and X.entries >= DENSE_SHARE * size
    if not is_full or ENTRY_BYTES * size > memory.limit() / 2:
        return problem
    return replace(problem, features=HostMatrix.of(dense(X.values)))


def simplest(problem: HostProblem) -> Reduction:
    if problem.num_classes == 1 and problem.penalty.formula.kernel == "group":
        problem = replace(problem, penalty=replace(problem.penalty, formula=ElasticNet(1.0, None)))
    if problem.loss.band:
        return _from_the_middle(problem)
    has_exposure = problem.loss.in_kernel == "poisson" and problem.offset is not None
    if has_exposure and abs(problem.offset).max() < MOST_LOG_EXPOSURE:
        return _as_rates(problem)
    return _one_score(problem) if problem.num_classes == 2 else _with_unit_weights(problem)


def _with_unit_weights(problem: HostProblem, **maps: Any) -> Reduction:
    problem, unit = problem.with_unit_weights()
    return Reduction(problem, unit=unit, **maps)


def _one_score(problem: HostProblem) -> Reduction:
    """Two classes need one weight vector: the second class's lead, which is split evenly."""
    loss, penalty = problem.loss.binary, problem.penalty.for_two_classes()
    offset = None if problem.offset is None else np.diff(problem.offset)
    return _with_unit_weights(
        replace(problem, loss=loss, penalty=penalty, num_classes=1, offset=offset),
        weights_in=lambda weights: np.diff(dense(weights)),
        weights_out=lambda weights: dense(weights) * [-0.5, 0.5] + 0,
        residual_in=lambda residual: dense(residual)[:, 1:],
        residual_out=lambda residual: np.vstack([-residual.T, residual.T]).T,
    )


def _from_the_middle(problem: HostProblem) -> Reduction:
    """A regression's labels take in any offset, and leave their median to any intercept."""
    labels = problem.labels if problem.offset is None else problem.labels - problem.offset[:, 0]
    shift = np.zeros(problem.weights_shape)
    shift[-1] = np.median(labels[problem.example_weights > 0]) if problem.has_intercept else 0
    return _with_unit_weights(
        replace(problem, labels=labels - shift[-1], offset=None),
        weights_in=lambda weights: dense(weights) - shift,
        weights_out=lambda weights: dense(weights) + shift,
    )


def _as_rates(problem: HostProblem) -> Reduction:
    """Poisson loss with an offset is that of each count over its exposure, weighted by that."""
    exposure = np.exp(problem.offset)
    labels, weights = problem.labels / exposure[:, 0], problem.example_weights * exposure[:, 0]
    return _with_unit_weights(
        replace(problem, labels=labels, example_weights=weights, offset=None),
        residual_in=lambda residual: dense(residual) / exposure,
        residual_out=lambda residual: residual * exposure,
    )


def label_size(problem: HostProblem) -> float:
    """What a margin of 1 is to hinge loss."""
    if not problem.loss.band:
        return 1.0
    return np.average(abs(problem.labels), weights=problem.example_weights) or 1.0


def adapted(method: Solver, loss: Loss) -> Solver:
    """Methods that were made for hinge loss take a regression's band in a form that is like it."""
    if method.name == "interior_point" and loss.band:
        return _AsHinges(method)
    return Reduced(method, as_kinked) if method.name == "dual_ascent" and loss.band else method


def as_kinked(problem: HostProblem) -> Reduction:
    """A loss's bend may be so sharp that sweeps must treat it as a kink."""
    return Reduction(replace(problem, loss=problem.loss.changed(smooth=False)))


class AsHardMargin(Reduced):
    """Sweeps for squared hinge loss, once the examples are all but separated.

    Their errors are then far smaller than the jitter of their scores, so the loss acts as a wall.
    Without this, L1 on 4,000 sparse rows at a C of 1e-5 takes 40 times as long.
    """

    def __init__(self, solver: Solver) -> None:
        super().__init__(solver, as_kinked)

    def expected_work(self, problem: HostProblem, start: Start) -> float:
        loss = problem.loss_at(built(start.weights))
        is_separated = loss < SEPARATED_LOSS * problem.example_weights.sum()
        return KINK_PRICE * super().expected_work(problem, start) if is_separated else math.inf


class _AsHinges(Reduced):
    """A solver of binary hinge loss with offsets, for a regression with kinks.

    Each example becomes two. One pays if the score is too low, and the other if it is too high.
    """

    def __init__(self, solver: Solver) -> None:
        super().__init__(solver, _two_hinges)

    def expected_work(self, problem: HostProblem, start: Start) -> float:
        fits = ENTRY_BYTES * problem.features.entries < memory.limit() / 2
        return 2 * super().expected_work(problem, start) if fits else math.inf


def _two_hinges(problem: HostProblem) -> Reduction:
    assert problem.loss.band
    lowest, highest, epsilon, _ = problem.loss.band
    X, y, shares = problem.features.values, problem.labels, problem.example_weights
    size, units = label_size(problem), np.ones(problem.weights_shape)
    units[-1] = size if problem.has_intercept else 1  # whose column must stay one of ones
    X = X * (units.T / size)
    hinges = replace(
        problem,
        features=HostMatrix.of(
            scipy.sparse.vstack([X, X], "csr") if scipy.sparse.issparse(X) else np.vstack([X, X])
        ),
        labels=np.repeat([1.0, 0.0], len(y)),
        example_weights=size * np.append(highest * shares, -lowest * shares),
        loss=BinaryHinge(),
        offset=np.append(1 - (y - epsilon) / size, -1 - (y + epsilon) / size)[:, None],
    )
    return _with_unit_weights(
        hinges,
        weights_in=lambda weights: dense(weights) / units,
        weights_out=lambda weights: dense(weights) * units,
        residual_in=lambda R: np.vstack([np.maximum(R, 0) / highest, np.minimum(R, 0) / -lowest]),
        residual_out=lambda R: highest * R[: len(y)] - lowest * R[len(y) :],
    )
