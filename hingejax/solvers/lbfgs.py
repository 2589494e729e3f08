"""L-BFGS, by optax.

Problem: any smooth loss with the L2 penalty, so that the whole objective has a gradient.
It works on rescaled weights, since a few stored steps cannot undo unequal features.

Update: `W -= H gradient`, where `H` is built from the last steps and their changes of gradient.
Source: Liu and Nocedal, "On the limited memory BFGS method for large scale optimization" (1989).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from hingejax._base.shapes import PerFeature, Scalar, Weights
from hingejax._problem.problem import Problem
from hingejax.solvers.driver import Proposal, Report, Solver, Start

STEPS_PER_ROUND = 5  # between two checks of the gap


class State(NamedTuple):
    scaled: Weights  # the weights times `scale`
    scale: PerFeature
    inner: Any  # optax's state


@dataclass(frozen=True)
class LBFGS(Solver):
    name = "lbfgs"
    max_iter = 50_000
    patience = 50

    def refusal(self, problem: Problem) -> str | None:
        if problem.loss.smooth and problem.penalty.smooth:
            return None
        return "it needs a smooth loss and the L2 penalty"

    def init(self, problem: Problem, C: Any, start: Start) -> State:
        import optax  # slow to import, and most fits never need it

        scale = jnp.sqrt(problem.feature_scale() + C * problem.penalty.curvature)
        scaled = start.weights_or_zeros(problem) * scale
        return State(scaled, scale, optax.lbfgs().init(scaled))

    def step(self, problem: Problem, state: State, report: Report) -> tuple[State, Proposal]:
        import optax

        def objective(scaled: Weights) -> Scalar:
            weights = scaled / state.scale
            ridge = jnp.sum(problem.penalty.curvature * weights**2) / 2
            return problem.smooth_loss(weights) + report.C * ridge

        def update(_: int, state: State) -> State:
            scaled, scale, inner = state
            value, gradient = optax.value_and_grad_from_state(objective)(scaled, state=inner)
            change, inner = optax.lbfgs().update(
                gradient, inner, scaled, value=value, grad=gradient, value_fn=objective
            )
            return State(scaled + change, scale, inner)

        steps = jnp.minimum(STEPS_PER_ROUND, report.budget)
        state = lax.fori_loop(0, steps, update, state)
        return state, Proposal(state.scaled / state.scale, None, steps)
