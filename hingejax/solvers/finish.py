"""What `solver="auto"` does on the host: sweeps, with an interior-point finish when they drag.

Sweeps find the weights that matter long before they reach a tight tolerance. The interior-point
method then solves for just those, and again with any others that its dual shows to be wanted.
We turn to it once the sweeps have cost as much as it would, so a wrong guess at most doubles the
time. Costs are counted, never timed, so that the same seed gives the same weights.
"""

import math

import numpy as np

from hingejax.penalties import ElasticNet
from hingejax.problem import correlation
from hingejax.solvers.driver import Run, Solver, Start
from hingejax.solvers.interior_point import InteriorPoint

MAX_LIVE_WEIGHTS = 4_000
MAX_BLOCK_ENTRIES = 5e7  # examples times live weights, which the finish holds densely
COMPILING_NANOSECONDS = 3e9


def solve_with_finish(run: Run, solver: Solver, start: Start) -> None:
    state = solver.init(run.problem, run.C, start)
    patience = COMPILING_NANOSECONDS
    while run.unfinished(solver):
        state = run.step(solver, state)
        spent = solver.sweep_cost(run.problem, state) * run.record.iterations
        few = np.count_nonzero(np.asarray(run.record.weights)) <= MAX_LIVE_WEIGHTS
        if few and spent > patience and run.unfinished(solver):
            live = _live_weights(run, 0.9)
            patience = max(_cost(run, live) if _fits(run, live) else 2 * spent, spent / 2)
            if spent > patience:
                _finish(run, live)
                patience = 4 * spent


def _live_weights(run: Run, pressure: float) -> np.ndarray:
    """The flat indices of the weights that are nonzero, or pulled on hard enough to become so."""
    problem, record = run.problem, run.record
    assert isinstance(problem.penalty, ElasticNet)
    pull = np.asarray(correlation(problem, record.residual)) / run.C
    pressed = np.asarray(problem.penalty.pressure(pull)) > pressure
    return np.flatnonzero((np.asarray(record.weights) != 0) | pressed)


def _fits(run: Run, live: np.ndarray) -> bool:
    examples = run.problem.scores_shape[0]
    return len(live) <= MAX_LIVE_WEIGHTS and examples * len(live) <= MAX_BLOCK_ENTRIES


def _cost(run: Run, live: np.ndarray) -> float:
    """Nanoseconds, for 30 iterations at 30 operations a nanosecond."""
    return COMPILING_NANOSECONDS + len(live) ** 2 * (
        4 * run.problem.scores_shape[0] + len(live) / 3
    )


def _finish(run: Run, live: np.ndarray) -> None:
    problem, size = run.problem, math.prod(run.problem.weights_shape)
    assert isinstance(problem.penalty, ElasticNet)
    while _fits(run, live):
        if 2 * len(live) > size:
            live, solver = np.arange(size), InteriorPoint()
        else:
            solver = InteriorPoint(np.pad(live, (0, 128 - len(live) % 128), constant_values=size))
        state = solver.init(problem, run.C, run.start())
        # The record may be far ahead of this solver's first iterations, so ask the solver itself.
        while run.unfinished(solver):
            state = run.step(solver, state)
            if state.complementarity > 1e-3 * run.tol * run.record.objective:
                run.start()
        pull = np.asarray(correlation(problem, problem.targets - state.point.dual)) / run.C
        wanted = np.union1d(live, np.flatnonzero(np.asarray(problem.penalty.pressure(pull)) > 0.95))
        run.start()
        if len(wanted) == len(live) or not run.unfinished(solver):
            return
        live = wanted
