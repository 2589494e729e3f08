"""Accelerated proximal gradient (FISTA), by jaxopt. The only module that imports it.

Problem: any smooth loss with any penalty; under a constraint, this is projected gradient.

jaxopt's own loop stops on the length of a step, which proves nothing, so the driver calls its
`update`. We add a restart of the momentum, and a change of variables that equalizes the features.

Update: `W = prox(V - step * gradient(V))`, where `V` runs ahead of `W` by the momentum.
Source: Beck and Teboulle (2009); the restart is O'Donoghue and Candès's (2015).
"""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from hingejax._base.arrays import select
from hingejax._base.shapes import Array, PerFeature, Weights
from hingejax._problem.problem import Problem
from hingejax.solvers.driver import Proposal, Report, Solver, Start

# jaxopt warns that it is no longer maintained. The filter is lifted at once, and set only here.
with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    import jaxopt

STEPS_PER_ROUND = 10


class State(NamedTuple):
    scaled: Weights  # the weights times `scale`
    scale: PerFeature
    inner: Any  # jaxopt's state


@dataclass(frozen=True)
class ProximalGradient(Solver):
    name = "proximal_gradient"
    max_iter = 100_000
    patience = 100

    def refusal(self, problem: Problem) -> str | None:
        return None if problem.loss.smooth else "it needs a smooth loss"

    def init(self, problem: Problem, C: Any, start: Start) -> State:
        scale = jnp.sqrt(problem.feature_scale())
        scaled = start.weights_or_zeros(problem) * scale
        return State(scaled, scale, _fista(problem, C, scale).init_state(scaled, None))

    def step(self, problem: Problem, state: State, report: Report) -> tuple[State, Proposal]:
        fista = _fista(problem, report.C, state.scale)

        def update(_: int, state: State) -> State:
            scaled, inner = fista.update(state.scaled, state.inner, None)
            uphill = jnp.vdot(state.inner.velocity - scaled, scaled - state.scaled) > 0
            restarted = inner._replace(velocity=scaled, t=jnp.ones_like(inner.t))
            return State(scaled, state.scale, select(uphill, restarted, inner))

        steps = jnp.minimum(STEPS_PER_ROUND, report.budget)
        state = lax.fori_loop(0, steps, update, state)
        weights = state.scaled / state.scale
        if problem.penalty.formula.conjugate:  # Undoing the scale may round a weight past a bound.
            weights = problem.penalty.prox(weights, 1e-300 / state.scale**2)
        return state, Proposal(weights, None, steps)


def _fista(problem: Problem, C: Any, scale: Array) -> Any:
    def prox(scaled: Weights, _: None, step: Any = 1.0) -> Weights:
        return problem.penalty.prox(scaled / scale, C * step / scale**2) * scale

    options = {
        "fun": lambda scaled: problem.smooth_loss(scaled / scale),
        "maxls": 100,  # after its default of 15 halvings, jaxopt takes the step regardless
        "implicit_diff": False,
        "unroll": False,
    }
    if problem.penalty.constraint:
        return jaxopt.ProjectedGradient(projection=prox, **options)
    return jaxopt.ProximalGradient(prox=prox, **options)
