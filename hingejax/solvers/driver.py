"""What a solver is, and the record that every loop around one keeps.

A solver only proposes weights and a residual. The driver evaluates them on the whole problem, and
keeps the best objective and the best bound, which need not come from one round. `loop.py` is that
loop under `jit`. `fit` has the same loop on the host, where it can watch a clock.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from hingejax._base.arrays import select
from hingejax._base.shapes import Scores, Weights
from hingejax._problem.problem import Problem
from hingejax._problem.solution import Status

BOUND_SLACK = 1e-9  # of the objective, by which a bound may exceed it before a formula is blamed
LEAST_PROGRESS = 1e-14  # of the objective. A round that gains no more on either side is idle.
# A proposal that is unlikely to end the run is certified only after this many certificates' work.
CERTIFY_EVERY = 20


class Start(NamedTuple):
    """The weights and the residual to start from. Either is `None` at a cold start."""

    weights: Weights | None
    residual: Scores | None
    seed: Any

    def weights_or_zeros(self, problem: Problem) -> Weights:
        return problem.xp.zeros(problem.weights_shape) if self.weights is None else self.weights


class Proposal(NamedTuple):
    """What a step offers: weights, perhaps a residual, and how many iterations it took.

    On the host, `weights` and `residual` may be functions, to be called only if needed.
    """

    weights: Any
    residual: Any  # None asks for the loss's negative gradient
    iterations: Any
    gap: Any = 0.0  # the solver's own guess, which decides only when the true one is worked out
    work: float = 0.0  # roughly in nanoseconds, but counted, so that no result depends on a clock
    exhausted: bool = False  # whether the method can do no better
    # Whether the residual is one to keep though the gap is still wide, or not worth judging at all.
    has_bound: bool | None = None

    def can_wait(self, report: "Report", most_work: Any) -> Any:
        """For its certificate, under `jit`. A solver that counts no work would wait for ever."""
        is_early = (self.work > 0) & (self.work <= most_work) & (self.iterations < report.budget)
        has_none = True if self.has_bound is None else self.has_bound == 0
        return (self.gap > report.tol) & is_early & has_none


def built(part: Any) -> Any:
    return part() if callable(part) else part


def certificate_work(problem: Problem) -> float:
    scores = math.prod(problem.scores_shape)
    return 3e5 + 30 * scores + problem.features.entries * problem.num_classes


class Report(NamedTuple):
    """What a solver may know of the run."""

    C: Any
    tol: Any
    objective: Any  # the best so far
    budget: Any  # iterations left
    gap: Any = 1.0  # as last certified
    # A host solver calls this a few times a second, and ends its round if the answer is true.
    must_stop: Callable[[], bool] = None  # type: ignore[assignment]
    leeway: Any = 0.0  # the work after which the host wants a certificate
    idle_rounds: int = 0  # on the host: certificates in a row that showed no progress

    @property
    def bound(self) -> Any:
        return self.objective * (1 - self.gap)

    def in_units(self, unit: Any) -> "Report":
        """For the problem whose examples' weights are divided by `unit`."""
        return self._replace(C=self.C / unit, objective=self.objective / unit)


class Solver:
    """A method: `init` and `step`, as pure functions of JAX arrays. Pass one as `solver=`."""

    name: ClassVar[str] = "custom"
    # Iterations allowed by default, and rounds without progress before the solver has stalled.
    max_iter: ClassVar[int] = 100_000
    patience: ClassVar[int] = 100
    # The most work that it is thought to have left, as a multiple of the work that it has had.
    horizon: ClassVar[float] = 3.0

    def refusal(self, problem: Problem) -> str | None:
        """Why this method cannot solve the problem, if it cannot."""
        return None

    def init(self, problem: Any, C: Any, start: Start) -> Any:
        """The first state, which is any tree of arrays."""
        raise NotImplementedError

    def step(self, problem: Any, state: Any, report: Report) -> tuple[Any, Proposal]:
        """The next state, and what it proposes."""
        raise NotImplementedError

    def expected_work(self, problem: Any, start: Start) -> float:
        """Roughly the nanoseconds to finish, if another method is to hand over to this one.

        The start's weights may be a function, as in a `Proposal`.
        """
        return math.inf

    def overhead(self, problem: Any) -> float:
        """The work in a step that its proposal does not count. If known, steps can share a call."""
        return math.inf

    def names(self, state: Any) -> list[str]:
        """Of the methods that have run."""
        return [self.name]


class Record(NamedTuple):
    """The best of each side so far. Its arithmetic serves host numbers and tracers alike.

    It starts with the empty model, and the bound of zero that a residual of zero gives.
    """

    weights: Weights
    objective: Any
    residual: Scores
    bound: Any
    floor: Any  # of the gap's denominator
    rounding: Any  # how far rounding alone can put the bound above the objective
    iterations: Any = 0
    idle_rounds: Any = 0

    @property
    def disproved(self) -> Any:
        """Whether the bound exceeds the objective, which only a wrong formula can bring about."""
        return self.bound > self.objective * (1 + BOUND_SLACK) + self.rounding

    @property
    def gap(self) -> Any:
        """Within rounding of zero, the size of the difference is all that is known of it."""
        scale = select(self.objective > self.floor, self.objective, self.floor)
        return select(self.disproved, float("nan"), abs(self.objective - self.bound) / scale)

    # Comparisons with NaN are false, so a solver that breaks down cannot spoil the record.

    def with_weights(self, weights: Weights, objective: Any) -> "Record":
        weights, objective = select(
            objective <= self.objective, (weights, objective), (self.weights, self.objective)
        )
        idle_rounds = self._idle(self.objective - objective, self.idle_rounds + 1)
        return self._replace(weights=weights, objective=objective, idle_rounds=idle_rounds)

    def with_bound(self, bound: Any, residual: Scores) -> "Record":
        bound, residual = select(bound > self.bound, (bound, residual), (self.bound, self.residual))
        idle_rounds = self._idle(bound - self.bound, self.idle_rounds)
        return self._replace(bound=bound, residual=residual, idle_rounds=idle_rounds)

    def _idle(self, progress: Any, otherwise: Any) -> Any:
        return select(progress > LEAST_PROGRESS * self.objective, 0, otherwise)

    def unfinished(self, solver: Solver, tol: Any, max_iter: Any) -> Any:
        return (
            (self.gap > tol) & (self.iterations < max_iter) & (self.idle_rounds < solver.patience)
        )

    def status(self, problem: Problem, tol: Any, max_iter: Any, otherwise: Status) -> Any:
        if otherwise == Status.STALLED and not problem.penalty.has_dual:
            otherwise = Status.UNPROVEN
        short = select(self.iterations >= max_iter, Status.ITERATION_LIMIT.value, otherwise.value)
        return select(self.gap <= tol, Status.CONVERGED.value, short)
