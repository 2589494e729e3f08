"""Several methods for one problem. The one that seems nearest to the end has the next turn.

A method that has not begun is judged by its expected work, and starts from the present point. One
that has is judged by the rate at which its gap closes, within bounds that grow with the work it
has had, so that no wrong guess is ruinous. Work is counted, never timed, so that the same seed
gives the same weights.
"""

import math
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from hingejax._problem import rounding
from hingejax._problem.problem import Problem
from hingejax.solvers.driver import Proposal, Report, Solver, Start, built

FIRST_REVIEW = 3e7  # work; before this, looking for a better method would cost more than it saved
REVIEW_GROWTH = 1.2  # A method that keeps its turn is reviewed when its work has grown by this.
LEVEL = 2  # Methods whose work left is within this factor will both get more turns.
HORIZON_RANGE = 6  # the most work that a method is thought to have left, over the least

History = list[tuple[float, float]]  # a method's work so far, and the gap then


@dataclass
class Attempt:
    state: Any
    guessed: History = field(default_factory=lambda: [(0.0, math.inf)])
    # While sweeps wait for a proof their guess stands still, though the proven gap may be closing.
    # Without this, squared hinge + L1 on a forest's leaves hands over, and takes six times as long.
    proven: History = field(default_factory=lambda: [(0.0, math.inf)])
    work_left: float = 0.0
    iterations: int = 0


@dataclass
class Turns:
    attempts: dict[int, Attempt]
    seed: int
    index: int = 0
    start: Start | None = None  # for a method that is about to begin
    next_review: float = FIRST_REVIEW


@dataclass(frozen=True)
class Succession(Solver):
    methods: list[Any]

    # The limits of one method are no reason to leave the others untried.

    @property
    def max_iter(self) -> int:  # type: ignore[override]
        return Solver.max_iter * len(self.methods)

    @property
    def patience(self) -> int:  # type: ignore[override]
        return Solver.patience * (len(self.methods) + 1)

    def init(self, problem: Problem, C: float, start: Start) -> Turns:
        return Turns({0: Attempt(self.methods[0].init(problem, C, start))}, start.seed)

    def names(self, turns: Turns | None) -> list[str]:
        attempts = (turns.attempts if turns else {0: Attempt(None)}).items()
        return [
            name for index, attempt in attempts for name in self.methods[index].names(attempt.state)
        ]

    def step(self, problem: Problem, turns: Turns, report: Report) -> tuple[Turns, Proposal]:
        method = self.methods[turns.index]
        if turns.start:
            turns.attempts[turns.index] = Attempt(method.init(problem, report.C, turns.start))
            turns.start = None
        attempt = turns.attempts[turns.index]
        attempt.state, proposal = method.step(problem, attempt.state, report)
        spent, gap = attempt.guessed[-1]
        spent, gap = spent + float(proposal.work), min(gap, float(proposal.gap) or report.gap)
        attempt.guessed.append((spent, gap))
        attempt.proven.append((spent, report.gap))
        most = method.horizon * spent
        likely = min(_work_left(gaps, report.tol) for gaps in (attempt.guessed, attempt.proven))
        attempt.work_left = min(max(likely, most / HORIZON_RANGE), most)
        allowed = report.budget + sum(other.iterations for other in turns.attempts.values())
        attempt.iterations += int(proposal.iterations)
        has_had_share = attempt.iterations >= max(allowed / len(self.methods), Solver.max_iter)
        retired = sum(other.work_left == math.inf for other in turns.attempts.values())
        is_idle = report.idle_rounds >= Solver.patience * (retired + 1)
        if proposal.exhausted or is_idle or has_had_share:
            attempt.state, attempt.work_left = None, math.inf
            proposal = proposal._replace(has_bound=True)  # or its last point would go unjudged
            # The last method is the surest. If rounding puts `tol` past it, the others only idle.
            if method is self.methods[-1] and rounding.margin(problem, report.C) > report.tol:
                return turns, proposal._replace(exhausted=True)
        elif most <= turns.next_review:
            return turns, proposal

        start = Start(cache(partial(built, proposal.weights)), None, turns.seed)
        left = self._works_left(problem, turns, start)
        index = left.index(min(left))
        turns.next_review = REVIEW_GROWTH * most if index == turns.index else 0.0
        if index not in turns.attempts:
            turns.start = Start(built(start.weights), built(proposal.residual), turns.seed)
        turns.index = index
        return turns, proposal._replace(exhausted=min(left) == math.inf)

    def _works_left(self, problem: Problem, turns: Turns, start: Start) -> list[float]:
        """Methods that are level will go on taking turns, so a new one has their sum to beat."""
        begun = {index: attempt.work_left for index, attempt in turns.attempts.items()}
        level = sum(left <= LEVEL * min(begun.values()) for left in begun.values())
        return [
            begun[index] if index in begun else method.expected_work(problem, start) / level
            for index, method in enumerate(self.methods)
        ]


def _work_left(history: History, tol: float) -> float:
    """If the gap goes on closing at the rate of the latter half of the work."""
    spent, gap = history[-1]
    earlier, then = next((point for point in history[:0:-1] if point[0] <= spent / 2), history[1])
    if gap <= tol:  # A guess that no proof has followed for so long was wrong.
        return math.inf if then <= tol and earlier <= spent / 2 else 0.0
    return (
        (spent - earlier) * math.log(gap / tol) / math.log(then / gap) if gap < then else math.inf
    )
