"""A second-order method on few examples in place of many, to finish a hinge fit on tall data.

Hinge loss is linear between its kinks, so examples on the same side of them all act as their mean.
Those near a kink stay apart. A mean's loss is never more than its members', and its residual serves
each of them, so the bound holds whatever the groups. If they hide some loss, they are split.
Without this, hinge + L1 on 200,000 rows that are nearly separable takes over ten times as long.

Source: Portnoy and Koenker, "The Gaussian hare and the Laplacian tortoise" (1997); for the
splitting, Park and Klabjan, "An aggregate and iterative disaggregate algorithm" (2016).
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse

from hingejax._base.shapes import PerExample, Scores, Weights
from hingejax._problem.host_matrices import HostMatrix, dense
from hingejax._problem.host_problem import HostProblem
from hingejax.losses import binary, multiclass
from hingejax.solvers.driver import Proposal, Report, Solver, Start, built, certificate_work

# Examples for each group: at first, for it to be worth trying; and later, for it to go on. Where
# rare classes tie, most examples lie on a kink, and the whole problem must be solved after all.
FIRST_MERGING, LEAST_MERGING = 8, 4
GROWTH = 1.5  # of those that a splitting sets apart, so that a poor start costs few splittings
AIM = 0.5  # of `tol`: for a solve's own gap, and for the loss that the groups hide
SOLVES, SPLITTING_PRICE = 3, 4  # that a fit takes, typically; a splitting's work, in certificates


@dataclass
class State:
    groups: np.ndarray  # of each example
    more: int  # examples, that the next splitting sets apart
    objective: float = math.inf  # of the best weights so far
    gap: float = 1.0
    distances: PerExample = field(init=False)  # from a kink, at those weights
    few: HostProblem = field(init=False)
    inner: Any = None  # the method's state


class Aggregated(Solver):
    """It needs another method's point to start from."""

    def __init__(self, method: Solver) -> None:
        self.method = method
        self.name, self.horizon = method.name, method.horizon  # type: ignore[misc]

    def init(self, problem: HostProblem, C: float, start: Start) -> State:
        state = State(problem.labels.astype(int), _first_apart(problem))
        self._split(problem, C, state, dense(start.weights), dense(start.residual))
        return state

    def step(self, problem: HostProblem, state: State, report: Report) -> tuple[State, Proposal]:
        state.inner, found = self.method.step(state.few, state.inner, report)
        groups, aim = state.groups, AIM * report.tol
        proposal = found._replace(residual=lambda: built(found.residual)[groups], gap=state.gap)
        if found.gap > aim and not found.exhausted:
            return state, proposal
        weights, work = built(found.weights), found.work + certificate_work(problem)
        hidden = 1 - state.few.primal(weights, report.C) / problem.primal(weights, report.C)
        proposal = proposal._replace(weights=weights, gap=found.gap + hidden, work=work)
        if not hidden > aim:
            return state, proposal
        if LEAST_MERGING * (len(state.few.labels) + state.more) > len(groups):
            return state, proposal._replace(exhausted=True)
        state.gap, work = proposal.gap, work + SPLITTING_PRICE * certificate_work(problem)
        self._split(problem, report.C, state, weights, built(proposal.residual))
        return state, proposal._replace(work=work, exhausted=False)

    def expected_work(self, problem: HostProblem, start: Start) -> float:
        rows = slice(_first_apart(problem))
        if FIRST_MERGING * rows.stop > len(problem.labels):
            return math.inf
        few = problem.of_rows(rows, HostMatrix.of(problem.features.block(rows)))
        splitting = SPLITTING_PRICE * certificate_work(problem)
        return SOLVES * (splitting + self.method.expected_work(few, start))

    def _split(
        self, problem: HostProblem, C: float, state: State, weights: Weights, residual: Scores
    ) -> None:
        """Divides each group by its sides at these weights, and starts a solve from them."""
        sides, distances = _sides(problem, weights)
        if not (objective := problem.primal(weights, C)) >= state.objective:
            state.objective, state.distances = objective, distances
        is_apart = np.bincount(state.groups)[state.groups] == 1
        is_passed_over = is_apart | (problem.example_weights == 0)
        nearest = np.where(is_passed_over, np.inf, state.distances).argpartition(state.more)
        keys = state.groups * max(problem.num_classes, 2) + sides
        keys[nearest[: state.more]] = keys.max() + 1 + np.arange(state.more)
        state.groups = (np.bincount(keys) > 0).cumsum()[keys] - 1
        state.more = int(GROWTH * state.more)
        state.few, mean = _means(problem, state.groups)
        state.inner = self.method.init(state.few, C, Start(weights, mean @ residual, None))


def _first_apart(problem: HostProblem) -> int:
    """The optimum has about one example on a kink for each weight, and a start is only near it."""
    return math.isqrt(len(problem.labels) * math.prod(problem.weights_shape))


def _sides(problem: HostProblem, weights: Weights) -> tuple[np.ndarray, PerExample]:
    """Which of each example's lines is on top, and by how much."""
    scores = problem.scores(weights)
    if problem.num_classes == 1:
        shortfalls = 1 - binary.margins(scores, problem.labels)
        return shortfalls > 0, abs(shortfalls)
    lines = multiclass.lines(scores, problem.labels)
    highest = np.partition(lines, -2, axis=1)
    return lines.argmax(axis=1), highest[:, -1] - highest[:, -2]


def _means(problem: HostProblem, groups: np.ndarray) -> tuple[HostProblem, scipy.sparse.csc_array]:
    """The problem with one example for each group, and the matrix that takes their means."""
    totals = np.bincount(groups, problem.example_weights)
    shares = problem.example_weights / (totals[groups] + 1e-300)
    mean = scipy.sparse.csc_array((shares, groups, np.arange(len(groups) + 1)))
    labels = np.empty(len(totals), problem.labels.dtype)
    labels[groups] = problem.labels
    few = replace(
        problem,
        features=HostMatrix.of(mean @ problem.features.values),
        labels=labels,
        example_weights=totals,
        offset=None if problem.offset is None else mean @ problem.offset,
    )
    return few, mean
