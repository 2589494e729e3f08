"""The driver's loop under `jit`."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax

from hingejax._base.arrays import is_traced, select
from hingejax._problem import faults, rounding
from hingejax._problem.problem import Problem
from hingejax._problem.solution import Solution, Status
from hingejax.solvers.driver import CERTIFY_EVERY, Record, Report, Solver, Start, certificate_work


def run(
    solver: Solver, problem: Problem, C: Any, tol: Any, max_iter: Any, start: Start
) -> Solution:
    primal = partial(problem.primal, C=C)
    empty, empty_objective = problem.empty_model()

    def recorded(record: Record, weights: Any, objective: Any, residual: Any) -> Record:
        record = record.with_weights(weights, objective)
        return record.with_bound(*problem.dual(residual, weights, C, record.weights))

    def certified(record: Record, weights: Any, residual: Any) -> Record:
        objective, error = problem.primal_and_rounding(weights, C)
        found = weights, objective
        if not problem.loss.smooth:
            is_tiny = rounding.may_hide_loss(objective, error, empty_objective, tol)
            room = rounding.kink_room(objective, error, record.floor, tol)
            # Not a `cond`, whose sum over devices could overlap the bound's.
            found = select(is_tiny, rounding.off_kinks(primal, *found, room), found)
        return recorded(record, *found, residual)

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

    floors = problem.floors(empty_objective)
    best = Record(empty, empty_objective, jnp.zeros(problem.scores_shape), 0.0, *floors)
    if start.weights is not None:
        best = recorded(best, start.weights, primal(start.weights), start.residual)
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
