"""Dual ascent on a working set of wide dense features, under a penalty that leaves most out.

The set holds the features in use, and those whose correlation is near its threshold. It is centred
and whitened as a problem of its own, and the schedule runs on from one set to the next. Without
this, hinge + L1 on 400 profiles of 20,000 genes takes twenty times as long.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hingejax._base.shapes import Scores, Weights
from hingejax._cpu.dual_ascent import DualAscent
from hingejax._cpu.expansion import product_work
from hingejax._cpu.reductions import Once, Reduction, centred
from hingejax._cpu.screening import keeping
from hingejax._cpu.whitening import whitened
from hingejax._problem.host_matrices import dense, nonzeros_by_row
from hingejax._problem.host_problem import HostProblem
from hingejax.solvers.driver import Proposal, Report, Start, built

# Features for each example, and in all. With fewer, copying the sets costs what they save.
WIDE, FEWEST_FEATURES = 2, 500
NEAR = 0.85  # of its threshold. An unused feature whose correlation passes this may join the set.
# One outside that passes this calls for a new set. A cooling moves the dual, so it looks further.
WANTED, WANTED_IN_COOLING = 1.0, 0.9
# Far from the optimum nearly all are near. The strongest join: so many for each in use, and some
# extra, who grow by a factor with each set so that features cannot come and go for ever.
PER_USED, EXTRA, WIDENING = 1.5, 200, 1.2
FIRST_PER_EXAMPLE = 0.5  # that join at a cold start: about as many as L1 ends up using
MOST_KEPT = 0.5  # of the features, or of the present set. To keep more is not worth a copy.
LOOK_EVERY = 2  # the sweeps' work between two looks at all the features, in `product_work`


@dataclass
class State:
    is_kept: np.ndarray
    reduction: Reduction
    inner: Any
    extra: float = EXTRA
    work: float = 0.0  # since the last look


class LiveFeatures(DualAscent):
    def __init__(self) -> None:
        self._of_all = Once(lambda problem: centred(problem).then(whitened))

    @staticmethod
    def suits(problem: HostProblem) -> bool:
        penalty, (examples, features) = problem.penalty, problem.features.shape
        is_selective = penalty.is_separable and (penalty.is_norm or penalty.l1 is not None)
        return is_selective and features >= max(WIDE * examples, FEWEST_FEATURES)

    def step(self, problem: HostProblem, state: Any, report: Report) -> tuple[State, Proposal]:
        looking = product_work(problem)
        if isinstance(state, Start):
            state = self._first(problem, state, report.C)
        elif state.inner.schedule.cooling or state.work > LOOK_EVERY * looking:
            state = self._reviewed(problem, state, report.C)
        else:
            looking = 0.0
        reduction = state.reduction
        state.inner, found = super().step(reduction.problem, state.inner, report)
        state.work += found.work
        return state, found._replace(
            weights=lambda: reduction.weights_out(built(found.weights)), work=found.work + looking
        )

    def _first(self, problem: HostProblem, start: Start, C: float) -> State:
        weights, residual, extra = start.weights, start.residual, float(EXTRA)
        if weights is None:
            weights = problem.empty_model()[0]
            extra = max(extra, FIRST_PER_EXAMPLE * problem.scores_shape[0])
        if residual is None:
            residual = problem.residual_of(problem.scores(weights))
        is_kept = _chosen(problem, _shares(problem, residual, C), extra, [weights])
        reduction = self._reduction(problem, is_kept)
        if start.weights is not None:
            start = start._replace(weights=reduction.weights_in(weights))
        return State(is_kept, reduction, start)

    def _reviewed(self, problem: HostProblem, state: State, C: float) -> State:
        """With a new set, if this one lacks a feature or has far too many."""
        iterate, best, state.work = state.inner.iterate, state.inner.best, 0.0
        held = [iterate.centre] if best is None else [iterate.centre, best]
        held, residual = [*map(state.reduction.weights_out, held)], iterate.whole_residual()
        shares = _shares(problem, residual, C)
        is_kept = _chosen(problem, shares, state.extra, held)
        wanted = WANTED_IN_COOLING if state.inner.schedule.cooling else WANTED
        is_lacking = (shares[~state.is_kept] > wanted).any()
        if not (is_lacking or is_kept.sum() < MOST_KEPT * state.is_kept.sum()):
            return state
        reduction = self._reduction(problem, is_kept)
        held = [*map(reduction.weights_in, held)]
        iterate = type(iterate)(reduction.problem, Start(held[0], residual, 0))
        inner = state.inner._replace(iterate=iterate, best=None if best is None else held[1])
        return State(is_kept, reduction, inner, WIDENING * state.extra)

    def _reduction(self, problem: HostProblem, is_kept: np.ndarray) -> Reduction:
        if is_kept.all():  # A path's fits then share one copy.
            return self._of_all(problem)
        return keeping(problem, is_kept).then(centred).then(whitened)


def _shares(problem: HostProblem, residual: Scores, C: float) -> np.ndarray:
    """Of its threshold, that each feature's correlation would reach if it were centred."""
    correlation = problem.correlation(residual)
    correlation -= np.outer(problem.means, correlation[-1])
    return problem.penalty.share_of_threshold(correlation / C).max(axis=1)


def _chosen(
    problem: HostProblem, shares: np.ndarray, extra: float, held: list[Weights]
) -> np.ndarray:
    is_used = problem.by_feature(problem.penalty.strengths) == 0
    for weights in held:
        is_used |= nonzeros_by_row(dense(weights)) > 0
    others = np.where(is_used, 0, shares)
    most = int(min(PER_USED * is_used.sum() + extra, len(others) - 1))
    strongest = np.argpartition(-others, most)[:most]
    is_used[strongest[others[strongest] > NEAR]] = True
    return is_used | (is_used.mean() > MOST_KEPT)
