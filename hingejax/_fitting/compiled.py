"""A method in JAX for `fit`, whose loop is on the host and so can change methods on the way."""

from functools import partial
from typing import Any

import jax

from hingejax._cpu.succession import Succession
from hingejax._problem.problem import Problem
from hingejax.solvers import Proposal, Report, Solver, Start, choice

CALL_WORK = 2e9  # after which a call takes no further step, so that limits and Ctrl-C are noticed


class Compiled(Solver):
    def __init__(self, method: Solver) -> None:
        self.method = method
        vars(self).update(
            {name: getattr(method, name) for name in ("name", "max_iter", "patience", "horizon")}
        )

    def init(self, problem: Problem, C: Any, start: Start) -> Any:
        return _init(self.method, problem, C, start)

    def step(self, problem: Problem, state: Any, report: Report) -> tuple[Any, Proposal]:
        step = _steps if self.method.overhead(problem) < CALL_WORK else _step
        return step(self.method, problem, state, report)

    def expected_work(self, problem: Problem, start: Start) -> float:
        return self.method.expected_work(problem, start)


def choose(problem: Problem, solver: str | Solver) -> Solver:
    first, finish = choice.choose(problem, solver), choice.load("interior_point")
    if solver == "auto" and first != finish and finish.refusal(problem) is None:
        return Succession([Compiled(first), Compiled(finish)])
    return Compiled(first)


@partial(jax.jit, static_argnums=0)
def _init(method: Solver, problem: Problem, C: Any, start: Start) -> Any:
    # A weakly typed state would have the step compiled twice.
    return jax.tree.map(_strongly_typed, method.init(problem, _strongly_typed(C), start))


@partial(jax.jit, static_argnums=0)
def _step(method: Solver, problem: Problem, state: Any, report: Report) -> tuple[Any, Proposal]:
    return jax.tree.map(_strongly_typed, method.step(problem, state, report))


@partial(jax.jit, static_argnums=0)
def _steps(method: Solver, problem: Problem, state: Any, report: Report) -> tuple[Any, Proposal]:
    """As many as need no certificate, as one.

    Each call of a compiled program maps its memory anew. On a CPU, a call for each round of hinge
    + L1 on 4,000 tokens took 1.4 times as long.
    """

    def another(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        state, before, spent, _ = carry
        budget = report.budget - before.iterations
        state, own = _step(method, problem, state, report._replace(budget=budget))
        both = own._replace(
            iterations=before.iterations + own.iterations, work=before.work + own.work
        )
        spent += own.work + method.overhead(problem)
        return state, both, spent, both.can_wait(report, report.leeway) & (spent < CALL_WORK)

    report = jax.tree.map(_strongly_typed, report)
    _, shapes = _step.eval_shape(method, problem, state, report)
    start = state, jax.tree.map(jax.numpy.zeros_like, shapes), _strongly_typed(0.0), True
    return jax.lax.while_loop(lambda carry: carry[-1], another, start)[:2]


def _strongly_typed(value: Any) -> Any:
    return jax.numpy.asarray(value, jax.numpy.result_type(value))
