"""The one loop around every solver. It owns the gap, the best point, the limits and the status.

A solver only proposes weights and a residual. The driver certifies each proposal on the whole
problem, and keeps the best objective and the best bound, which need not come from one round.
`run` is that loop under `jit`; `Run` is the same loop on the host, where it can watch a clock.
"""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hingejax._pytree import select
from hingejax.losses import Scores
from hingejax.packing import aligned_zeros
from hingejax.penalties import Weights
from hingejax.problem import Problem
from hingejax.solution import Progress, Solution, Status
from hingejax.solvers.compiling import HASTY, compiled

FIRST_CHECK = 32  # iterations before a bound is computed just to show progress


class Start(NamedTuple):
    weights: Weights
    residual: Scores
    seed: Any
    warm: bool = False


class Proposal(NamedTuple):
    weights: Weights
    # None asks for the loss's negative gradient. On the host, a function builds it if it is wanted.
    residual: Any
    iterations: Any
    promise: Any = np.inf  # the solver's own guess at the residual's bound, never too low


class Report(NamedTuple):
    """What a solver may know of the run."""

    C: Any
    tol: Any
    objective: Any  # the best so far
    gap: Any
    scores: Scores | None  # of its last proposal, if it `reads_scores`
    budget: Any  # iterations left

    def brief(self) -> "Report":
        return self._replace(scores=None)


class Solver:
    # Iterations allowed by default, and rounds without progress before the solver has stalled.
    max_iter: ClassVar[int]
    patience: ClassVar[int]
    reads_scores: ClassVar[bool] = False
    ends_soon: ClassVar[bool] = False  # in tens of iterations, whatever the data

    def refusal(self, problem: Problem) -> str | None:
        """Why this method cannot solve the problem, if it cannot."""
        raise NotImplementedError

    def init(self, problem: Problem, C: Any, start: Start) -> Any:
        raise NotImplementedError

    def step(self, problem: Problem, state: Any, report: Report) -> tuple[Any, Proposal]:
        raise NotImplementedError


class Record(NamedTuple):
    """The best of each side so far. Its arithmetic serves host numbers and tracers alike."""

    weights: Weights
    objective: Any
    residual: Scores
    bound: Any
    scores: Any
    floor: Any
    iterations: Any = 0
    idle_rounds: Any = 0

    @classmethod
    def empty(cls, problem: Problem, weights: Weights, objective: Any, zeros: Scores) -> "Record":
        """The empty model, and the bound of zero that a residual of zero gives."""
        return cls(weights, objective, zeros, 0.0, zeros, problem.gap_floor * objective + 1e-300)

    @property
    def gap(self) -> Any:
        scale = select(self.objective > self.floor, self.objective, self.floor)
        return abs(self.objective - self.bound) / scale

    # Comparisons with NaN are false, so a solver that breaks down cannot spoil the record.

    def with_weights(self, proposal: Proposal, objective: Any, scores: Scores) -> "Record":
        weights, objective = select(
            objective <= self.objective,
            (proposal.weights, objective),
            (self.weights, self.objective),
        )
        return self._replace(
            weights=weights,
            objective=objective,
            scores=scores,
            iterations=self.iterations + proposal.iterations,
            idle_rounds=self._idle(self.objective - objective, self.idle_rounds + 1),
        )

    def with_bound(self, bound: Any, residual: Scores) -> "Record":
        bound, residual = select(bound > self.bound, (bound, residual), (self.bound, self.residual))
        idle_rounds = self._idle(bound - self.bound, self.idle_rounds)
        return self._replace(bound=bound, residual=residual, idle_rounds=idle_rounds)

    def _idle(self, progress: Any, otherwise: Any) -> Any:
        return select(progress > 1e-14 * self.objective, 0, otherwise)

    def unfinished(self, solver: Solver, tol: Any, max_iter: Any) -> Any:
        return (
            (self.gap > tol) & (self.iterations < max_iter) & (self.idle_rounds < solver.patience)
        )

    def report(self, C: Any, tol: Any, max_iter: Any) -> Report:
        return Report(C, tol, self.objective, self.gap, self.scores, max_iter - self.iterations)

    def solution(self, problem: Problem, tol: Any, max_iter: Any, otherwise: Status) -> Solution:
        short = select(self.iterations >= max_iter, Status.ITERATION_LIMIT.value, otherwise.value)
        features = problem.weights_shape[0] - problem.has_intercept
        return Solution(
            weights=self.weights[:features],
            intercept=self.weights[features:].sum(axis=0),
            dual=problem.targets - self.residual,
            objective=self.objective,
            gap=self.gap,
            status=select(self.gap <= tol, Status.CONVERGED.value, short),
            iterations=self.iterations,
        )


def run(solver: Solver, problem: Problem, C: Any, tol: Any, max_iter: Any, seed: Any) -> Record:
    """Solves from the empty model, as one traced loop."""

    def one_round(carry: tuple[Any, Record]) -> tuple[Any, Record]:
        state, record = carry
        state, proposal = solver.step(problem, state, record.report(C, tol, max_iter))
        record = record.with_weights(proposal, *problem.primal(proposal.weights, C))
        return state, record.with_bound(*problem.dual(proposal.residual, record.scores, C))

    record = Record.empty(problem, *problem.empty_model(), jnp.zeros(problem.scores_shape))
    state = solver.init(problem, C, Start(jnp.zeros(problem.weights_shape), record.residual, seed))
    return lax.while_loop(
        lambda carry: carry[1].unfinished(solver, tol, max_iter), one_round, (state, record)
    )[1]


class Run:
    """Solves round by round, so that solvers can change shapes, and take turns."""

    def __init__(
        self,
        problem: Problem,
        C: float,
        tol: float,
        max_iter: int,
        time_limit: float,
        seed: int,
        progress: Callable[[Progress], None] | None,
        began: float,
    ) -> None:
        self.problem, self.C, self.tol, self.seed = problem, C, tol, seed
        self.max_iter, self.deadline = max_iter, began + time_limit
        self.progress, self.began = progress, began
        tiny = math.prod(problem.weights_shape) ** 2 * problem.scores_shape[0] <= 1e6
        self.options, self.next_check = HASTY if tiny else (), FIRST_CHECK
        weights, objective = compiled(Problem.empty_model, self.options)(problem)
        self.record = Record.empty(problem, weights, float(objective), self.start().residual)

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def unfinished(self, solver: Solver) -> bool:
        return self.record.unfinished(solver, self.tol, self.max_iter) and not self.out_of_time

    def _report(self, solver: Solver) -> Report:
        """Hands the scores over, so that the solver can free them when it has read them."""
        report = self.record.report(self.C, self.tol, self.max_iter)
        self.record = self.record._replace(scores=None)
        return report if solver.reads_scores else report.brief()

    def start(self) -> Start:
        """A cold start."""
        weights, residual = map(
            aligned_zeros, (self.problem.weights_shape, self.problem.scores_shape)
        )
        return Start(weights, residual, self.seed)

    def forgive(self) -> None:
        """Forgets the rounds without progress."""
        self.record = self.record._replace(idle_rounds=0)

    def offer(self, proposal: Proposal) -> None:
        proposal = proposal._replace(iterations=int(proposal.iterations))
        objective, scores = compiled(Problem.primal, self.options)(
            self.problem, proposal.weights, self.C
        )
        best = self.record = self.record.with_weights(proposal, float(objective), scores)
        # A bound costs as much as a round. Unless it may end the run, it waits for a doubling.
        promised = 1 - float(proposal.promise) / max(best.objective, best.floor)
        last = best.iterations >= self.max_iter or self.out_of_time
        news = best.iterations >= self.next_check and promised <= best.gap / 10
        if promised <= self.tol or news or last or best.idle_rounds > 5:
            residual = proposal.residual() if callable(proposal.residual) else proposal.residual
            bound, residual = compiled(Problem.dual, self.options)(
                self.problem, residual, scores, self.C
            )
            best = self.record = best.with_bound(float(bound), residual)
            self.next_check = max(FIRST_CHECK, 2 * best.iterations)
        if self.progress:
            weights = np.asarray(best.weights)[: len(best.weights) - self.problem.has_intercept]
            seconds = time.monotonic() - self.began
            self.progress(
                Progress(self.C, best.iterations, best.objective, best.gap, seconds, weights)
            )

    def _method(self, solver: Solver, name: str) -> Callable[..., Any]:
        if self.options and solver.ends_soon:
            return functools.partial(compiled(getattr(type(solver), name), self.options), solver)
        return getattr(solver, name)

    def step(self, solver: Solver, state: Any) -> Any:
        state, proposal = self._method(solver, "step")(self.problem, state, self._report(solver))
        self.offer(proposal)
        return state

    def complete(self, solver: Solver, start: Start) -> None:
        if self.unfinished(solver):
            state = self._method(solver, "init")(self.problem, self.C, start)
            while self.unfinished(solver):
                state = self.step(solver, state)

    def solution(self) -> Solution:
        record = jax.device_get(self.record._replace(scores=None))
        record = record._replace(weights=record.weights.copy())  # JAX lends it read-only
        on_host = replace(self.problem, labels=jax.device_get(self.problem.labels))
        otherwise = Status.TIME_LIMIT if self.out_of_time else Status.STALLED
        solution = record.solution(on_host, self.tol, self.max_iter, otherwise)
        return replace(solution, status=Status(solution.status))
