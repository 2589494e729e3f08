"""The interior-point method on the host, on all the weights or on the live ones.

Other methods find the weights that matter long before they reach a tight tolerance. Given their
point, this solves for just those weights, and again with any others that its dual shows are wanted.
Work is in rough nanoseconds.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse

from hingejax._base.shapes import Scores
from hingejax._cpu import elimination
from hingejax._cpu.hessian import MAX_UNKNOWNS, gram_work
from hingejax._cpu.interior_system import HostSystem, is_eliminated
from hingejax._cpu.vertex import first_of_kind
from hingejax._problem import memory
from hingejax._problem.host_matrices import dense
from hingejax._problem.host_problem import HostProblem
from hingejax.losses import Loss
from hingejax.solvers.driver import Proposal, Report, Start, built
from hingejax.solvers.interior_point import REFINED_SOLVES, InteriorPointSolver, State

# That a solve takes, typically. Correctors save some, but with 18 it takes over too soon, and
# doubles the time of hinge + L2 on breast cancer and of log + L1 on wide dense data.
ITERATIONS = 22
# That it takes to find the live weights. Hinge loss takes another for each doubling of the classes
# past two: its dual is far from unique, so each solve calls for a few new weights.
SOLVES = 2
SCORE_ARRAYS, WEIGHT_ARRAYS, MATRICES = 30, 8, 5  # that a step holds at once
FINISHING_HORIZON = 0.5  # Unlike a solve for all the weights, this may have to start again.
CHEAP_STEP = 1e7  # work. If a step on all the weights takes no more, we leave none out.
REFINING_GAP = 1e-2  # of the objective: the complementarity from which solves are refined
# Centrality correctors in a step. Each costs a share of its work besides the matrix, and on average
# saves a share of the steps.
MOST_CORRECTORS, CORRECTOR_SHARE, CORRECTOR_SAVING = 4, 0.3, 0.15
# A step is idle unless the complementarity or the objective falls to this share of its lowest. So
# many end a solve.
PROGRESS, MOST_IDLE = 0.99, 10
GROWING_GAP = 0.5  # of the tolerance: the gap at which we look for more live weights
# The least gap that is aimed at: of the tolerance, and of what the dual's excess costs. Under a
# small C its feasibility lags, and with any less the steps would lack the digits to make that up.
LEAST_GAP, LEAD = 1e-6, 1e-2
MENDING_GAP = 1e-2  # of the tolerance. Mended sooner, a fit ends before it has found all its zeros.
# Of the tolerance: the gap at which costly zeros are given up, and fewer idle steps end a solve.
LAST_GAP, MOST_LAST_IDLE = 1e-5, 3
NEAR = 0.9  # of its threshold. A weight whose correlation reaches this is live.
# How many are live, as a multiple of those known and a number more: as expected, and at most.
LIKELY_GROWTH, LIKELY_EXTRA = 1.5, 100
MOST_GROWTH, MOST_EXTRA = 2, 200
NEARLY_ALL = 1.3  # If all the weights are at most this multiple of the live ones, we take them all.


@dataclass
class Progress:
    system: HostSystem
    state: State
    lowest: tuple[float, ...] = (math.inf, math.inf)  # the complementarity, and the objective
    idle_steps: int = 0


@dataclass(frozen=True)
class InteriorPoint(InteriorPointSolver):
    finishing: bool = False  # whether the start tells which weights are live
    losses = "hinge, log, quantile or epsilon-insensitive loss"

    @staticmethod
    def takes(loss: Loss) -> bool:
        return loss.on_simplex or loss.in_kernel == "two_hinges"  # by way of `forms.adapted`

    @property
    def horizon(self) -> float:  # type: ignore[override]
        return FINISHING_HORIZON if self.finishing else 0.0

    def init(self, problem: HostProblem, C: float, start: Start) -> Progress:
        live = np.ones(problem.weights_shape, bool)
        if self.finishing and start.residual is not None and _work(problem, live.size) > CHEAP_STEP:
            live = _or_all(problem, _live(problem, C, start.residual, dense(start.weights) != 0))
        system = HostSystem(problem, C, live)
        return Progress(system, system.start(dense(start.weights), dense(start.residual)))

    def step(
        self, problem: HostProblem, now: Progress, report: Report
    ) -> tuple[Progress, Proposal]:
        system, unknowns = now.system, len(now.system.support.classes)
        system.must_stop = report.must_stop
        # The last digits need refinement, and the first do not.
        is_far = now.state.complementarity > REFINING_GAP * report.objective
        system.solves = 1 if is_far else REFINED_SOLVES
        least = max(LEAST_GAP * report.tol, LEAD * system.excess(now.state.point))
        least = min(least * min(now.lowest[1], report.objective), now.state.complementarity)
        now.state = state = system.corrected_step(now.state, _correctors(problem, unknowns), least)
        point, complementarity, _ = state
        objective = problem.primal(system.weights(point.weights), report.C)
        gap, latest = complementarity / objective, np.array([complementarity, objective])
        now.idle_steps = 0 if (latest / now.lowest < PROGRESS).any() else now.idle_steps + 1
        now.lowest = tuple(np.fmin(now.lowest, latest))
        is_last = gap <= LAST_GAP * report.tol
        exhausted = now.idle_steps >= (MOST_LAST_IDLE if is_last else MOST_IDLE) or not gap > 0

        is_done = exhausted or gap < GROWING_GAP * report.tol
        if is_done and unknowns < math.prod(problem.weights_shape):
            live = system.weights(np.ones(unknowns)) > 0
            wanted = _live(problem, report.C, system.residual(point), live)
            if (wanted > live).any() and wanted.sum() <= MAX_UNKNOWNS:
                grown = HostSystem(problem, report.C, _or_all(problem, wanted | live))
                now, gap, exhausted = Progress(grown, grown.start()), 0.0, False
        weights, residual = partial(system.sparse_weights, point), partial(system.residual, point)
        if 0 < gap <= (1 if now.idle_steps else MENDING_GAP) * report.tol:
            weights = partial(system.mended_weights, state, report.tol, is_last)
        return now, Proposal(weights, residual, 1, gap, _work(problem, unknowns), exhausted)

    def expected_work(self, problem: HostProblem, start: Start) -> float:
        unknowns = size = math.prod(problem.weights_shape)
        has_zeros = problem.penalty.l1 is not None or not problem.loss.smooth
        if start.weights is not None and self.finishing and has_zeros:
            weights = built(start.weights)
            nonzero = (
                weights.count_nonzero()
                if scipy.sparse.issparse(weights)
                else np.count_nonzero(weights)
            )
            unknowns = min(unknowns, int(LIKELY_GROWTH * nonzero) + LIKELY_EXTRA)
        return min(_solve_work(problem, unknowns), _solve_work(problem, size))


def _solve_work(problem: HostProblem, unknowns: int) -> float:
    """Infinite if it would not fit in memory."""
    size = math.prod(problem.weights_shape)
    needed = SCORE_ARRAYS * math.prod(problem.scores_shape) + WEIGHT_ARRAYS * size
    if not is_eliminated(problem, unknowns):
        needed += MATRICES * unknowns**2
    if 8 * needed >= memory.limit() / 2:
        return math.inf
    solves = SOLVES + (not problem.loss.smooth) * math.log2(max(problem.num_classes / 2, 1))
    return (solves if unknowns < size else 1) * ITERATIONS * _work(problem, unknowns)


def _work(problem: HostProblem, unknowns: int) -> float:
    by_matrix, besides = _matrix_work(problem, unknowns), _other_work(problem)
    return by_matrix + besides * (1 + CORRECTOR_SHARE * _correctors(problem, unknowns))


def _correctors(problem: HostProblem, unknowns: int) -> int:
    affordable = CORRECTOR_SAVING * _matrix_work(problem, unknowns) / _other_work(problem)
    return int(min(affordable / CORRECTOR_SHARE, MOST_CORRECTORS))


def _matrix_work(problem: HostProblem, unknowns: int) -> float:
    is_sparse = is_eliminated(problem, unknowns)
    return elimination.work(problem) if is_sparse else gram_work(problem, unknowns)


def _other_work(problem: HostProblem) -> float:
    scores = problem.scores_shape[0] * max(problem.num_classes, 2)
    products = problem.features.entries * (6 + problem.num_classes)
    return 1e6 + 200 * scores + 50 * math.prod(problem.weights_shape) + 2 * products


def _or_all(problem: HostProblem, live: np.ndarray) -> np.ndarray:
    """On very sparse data, a solve for all the weights can be the cheaper."""
    is_cheaper = _solve_work(problem, int(live.sum())) < _solve_work(problem, live.size)
    return live if is_cheaper else np.ones_like(live)


def _live(problem: HostProblem, C: float, residual: Scores, known: np.ndarray) -> np.ndarray:
    """`known`, and the weights whose correlation is nearly enough for them to leave zero."""
    penalty = problem.penalty
    shares = penalty.share_of_threshold(dense(problem.correlation(residual)) / C)
    # Far from the optimum too many are, and the strongest must do.
    most = min(MOST_GROWTH * known.sum() + MOST_EXTRA, MAX_UNKNOWNS, known.size) - known.sum()
    others = np.where(known, 0, shares).ravel()
    cutoff = (
        np.partition(others, -most)[-most] if 0 < most < others.size else 0 if most > 0 else np.inf
    )
    live = known | (shares >= max(NEAR, cutoff)) | (np.asarray(penalty.strengths) == 0)
    if live.size <= min(NEARLY_ALL * live.sum(), MAX_UNKNOWNS) or not live.any():
        return np.ones_like(live) if live.size <= MAX_UNKNOWNS else shares == shares.max()
    return _one_of_each_kind(problem, live) if penalty.is_norm else live


def _one_of_each_kind(problem: HostProblem, live: np.ndarray) -> np.ndarray:
    """Under L1 one of several identical features can stand for all."""
    features, classes = np.nonzero(live)
    merged = np.zeros_like(live)
    merged[first_of_kind(problem)[features], classes] = True
    return merged
