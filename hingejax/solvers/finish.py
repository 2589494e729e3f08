"""What `solver="auto"` does on the host: sweeps, with an interior-point finish when they drag.

Sweeps find the weights that matter long before they reach a tight tolerance. The interior-point
method then solves for just those, and again with any others that its dual shows to be wanted.
We turn to it once the sweeps have cost about what it would (sooner if it is cheap), so that a
wrong guess is never ruinous. Costs are counted, never timed, so that the same seed gives the same
weights.
"""

import math
from typing import Any

import jax
import numpy as np

from hingejax.penalties import ElasticNet
from hingejax.problem import Problem, correlation
from hingejax.solvers.driver import Run, Start
from hingejax.solvers.dual_ascent import DualAscent
from hingejax.solvers.interior_point import InteriorPoint

MAX_LIVE_WEIGHTS = 5_000
MAX_BLOCK_ENTRIES = 5e7  # examples times live weights, which the finish holds densely
COMPILING_NANOSECONDS = 3e9


def solve_with_finish(run: Run, solver: DualAscent, start: Start) -> None:
    state, patience = solver.init(run.problem, run.C, start), COMPILING_NANOSECONDS / 2
    spent = 0.0
    while run.unfinished(solver):
        before, state = run.record.iterations, run.step(solver, state)
        spent += solver.sweep_cost(run.problem, state) * (run.record.iterations - before)
        if spent < patience or not run.unfinished(solver):
            continue
        patience = 2 * spent
        if np.count_nonzero(np.asarray(run.record.weights)) > 3 * MAX_LIVE_WEIGHTS:
            continue
        live = _live_weights(run, run.record.residual, np.flatnonzero(run.record.weights))
        if _cost(run.problem, live) < spent + min(3 * spent, 1e10) and _finish(run, live):
            return


def _live_weights(run: Run, residual: Any, known: np.ndarray) -> np.ndarray:
    """Flat indices: `known`, and the weights that are pulled on nearly enough to leave zero."""
    problem, penalty = run.problem, run.problem.penalty
    assert isinstance(penalty, ElasticNet)
    pressure = np.asarray(penalty.pressure(np.asarray(correlation(problem, residual)) / run.C))
    live = (pressure > 0.97) | (np.asarray(penalty.strengths) == 0)
    live.ravel()[known] = True
    if penalty.is_norm:
        # Under L1 one of several identical features can stand for all. A random sum tells them.
        probe = np.random.default_rng(0).random((len(residual), 1))
        strengths = np.broadcast_to(penalty.strengths, (len(live), 1))
        signature = np.hstack([correlation(problem, probe), strengths])
        _, first, kind = np.unique(signature, axis=0, return_index=True, return_inverse=True)
        features, classes = np.nonzero(live)
        return np.unique(first[kind[features]] * problem.num_classes + classes)
    return np.flatnonzero(live)


def _takes_all(problem: Problem, live: np.ndarray) -> bool:
    """The full matrix has a structure that makes it four times cheaper for its size."""
    return math.prod(problem.weights_shape) <= min(2 * len(live), MAX_LIVE_WEIGHTS)


def _cost(problem: Problem, live: np.ndarray) -> float:
    """Nanoseconds, for 30 iterations at 30 operations a nanosecond."""
    examples, size, products = problem.scores_shape[0], len(live), 4
    if size > MAX_LIVE_WEIGHTS or examples * size > MAX_BLOCK_ENTRIES:
        return math.inf
    if _takes_all(problem, live):
        size, products = math.prod(problem.weights_shape), 1
    elementwise = 30 * 600 * math.prod(problem.scores_shape)  # measured for each score
    return COMPILING_NANOSECONDS + elementwise + size**2 * (products * examples + size / 3)


def _finish(run: Run, live: np.ndarray) -> bool:
    """Solves for the live weights, adding any others that want in. True if that was all of them."""
    problem, size = run.problem, math.prod(run.problem.weights_shape)
    while _cost(problem, live) < math.inf:
        everything = _takes_all(problem, live)
        padded = np.pad(live, (0, 256 - len(live) % 256), constant_values=size)
        solver = InteriorPoint(None if everything else jax.device_put(padded))
        state, lowest = solver.init(problem, run.C, run.start()), math.inf
        # The record is far ahead of the first iterations, so their progress is judged apart.
        while run.unfinished(solver) and lowest > 1e-6 * run.tol * run.record.objective:
            state = run.step(solver, state)
            if state.complementarity < 0.99 * lowest:
                lowest = float(state.complementarity)
                run.forgive()
        run.forgive()
        if everything or not run.unfinished(solver):
            return True
        wanted = _live_weights(run, problem.targets - state.point.dual, live)
        if len(wanted) == len(live):
            break
        live = wanted
    return False
