"""The driver's loop under `jit`."""

from typing import Any

import jax.numpy as jnp
from jax import lax

from hingejax._base.arrays import is_traced
from hingejax._problem import faults
from hingejax._problem.problem import Problem
from hingejax._problem.solution import Solution, Status
from hingejax.solvers.driver import CERTIFY_EVERY, Record, Report, Solver, Start, certificate_work


def run(
    solver: Solver, problem: Problem, C: Any, tol: Any, max_iter: Any, start: Start
) -> Solution:
    def certified(record: Record, weights: Any, residual: Any) -> Record:
        record = record.with_weights(weights, problem.primal(weights, C))
        return record.with_bound(*problem.dual(residual, weights, C, record.weights))

    def one_round(carry: tuple[Any, Record, Any]) -> tuple[Any, Record, Any]:
        state, record, work = carry
        # Under `vmap`, a member that is done takes the round too, but has nothing to spend on it.
        budget = record.unfinished(solver, tol, max_iter) * (max_iter - record.iterations)
        report = Report(C, tol, record.objective, budget, record.gap)
        state, proposal = solver.step(problem, state, report)
        record = record._replace(iterations=record.iterations + proposal.iterations)
        offered = record, proposal.weights, proposal.residual
        if not is_traced(proposal.gap):  # The solver makes no guess.
            return state, certified(*offered), work
        work += proposal.work
        can_wait = proposal._replace(work=work).can_wait(
            report, CERTIFY_EVERY * certificate_work(problem)
        )
        record = lax.cond(can_wait, lambda record, *_: record, certified, *offered)
        return state, record, can_wait * work

    weights, objective = problem.empty_model()
    best = Record(
        weights, objective, jnp.zeros(problem.scores_shape), 0.0, *problem.floors(objective)
    )
    if start.weights is not None:
        best = certified(best, start.weights, start.residual)
    _, best, _ = lax.while_loop(
        lambda carry: carry[1].unfinished(solver, tol, max_iter),
        one_round,
        (solver.init(problem, C, start), best, 0.0),
    )
    if faults.are_possible(problem):
        is_wrong = faults.find(problem, best.weights, best.residual, C).any()
        best = best._replace(bound=jnp.where(is_wrong, jnp.inf, best.bound))
    features = problem.weights_shape[0] - problem.has_intercept
    return Solution(
        weights=best.weights[:features],
        intercept=best.weights[features:].sum(axis=0),
        dual=problem.targets - best.residual,
        objective=best.objective,
        gap=best.gap,
        status=best.status(problem, tol, max_iter, Status.STALLED),
        iterations=best.iterations,
    )
