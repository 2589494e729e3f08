"""A user's functions, made ready for the solvers, and checked before and after a fit."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hingejax._base.arrays import is_traced
from hingejax._base.records import Formula, given
from hingejax._fitting.float64 import in_float64
from hingejax._problem import faults
from hingejax._problem.problem import Problem
from hingejax._problem.regularizer import Regularizer
from hingejax.losses import Loss
from hingejax.penalties.record import total


def prepared(
    loss: Loss, penalty: Regularizer, labels: Any, shape: tuple[int, int]
) -> tuple[Loss, Regularizer]:
    """Functions of one example take all of them, and are passed the tracers they close over."""
    with jax.enable_x64():
        number, scores = np.zeros(()), np.zeros(shape[1])
        label = np.zeros(labels.shape[1:], np.int32 if loss.per_class else float)
        weights = np.zeros((shape[0] - penalty.skips_last, shape[1]))
        if not loss.built_in:
            examples: dict[str, tuple[Any, ...]] = {
                "value": (scores, label),
                "residual": (scores, label),
                "dual_value": (scores, label),
                "feasible": (scores, label),
            }
            examples |= {
                "prox": (scores, label, number),
                "dual_step": (scores, scores, scores > 0, scores[:1]),
            }  # type: ignore[dict-item]
            own = {
                name: _opened(getattr(loss, name), *examples[name])
                for name in examples
                if getattr(loss, name)
            }
            loss = loss.changed(
                **{name: given(_FOR_ALL.get(name, _for_all), own[name]) for name in own}
            )
        if not (formula := penalty.formula).built_in:
            own = {
                name: _opened(getattr(formula, name), weights)
                for name in ("terms", "conjugate", "dual_norm")
                if getattr(formula, name)
            }
            step = weights[:, :1] if formula.separable else number
            value = given(total, own["terms"]) if formula.separable else own["terms"]
            formula = formula.changed(**own, value=value, prox=_opened(formula.prox, weights, step))
    return loss, replace(penalty, formula=formula)


def _opened(formula: Any, *examples: Any) -> Formula:
    """If it closes over nothing traced it stays as it is, so that a second fit compiles nothing."""
    traced, shapes = jax.make_jaxpr(formula, return_shape=True)(*examples)
    places = [index for index, constant in enumerate(traced.consts) if is_traced(constant)]
    if not places:
        return formula
    fixed = [None if index in places else constant for index, constant in enumerate(traced.consts)]

    def opened(*arguments: Any) -> Any:
        constants = list(fixed)
        for index, value in zip(places, arguments[len(examples) :], strict=True):
            constants[index] = jnp.asarray(value, traced.jaxpr.constvars[index].aval.dtype)
        own = (
            jnp.broadcast_to(jnp.asarray(value, like.dtype), like.shape)
            for value, like in zip(arguments, examples, strict=False)
        )
        return jax.tree.unflatten(
            jax.tree.structure(shapes), jax.core.eval_jaxpr(traced.jaxpr, constants, *own)
        )

    return given(opened, *(traced.consts[index] for index in places))


def _for_all(*arguments: Any) -> Any:
    return jax.vmap(arguments[-1])(*arguments[:-1])


def _numbers_for_all(values: Any, labels: Any, formula: Formula) -> Any:
    found = jax.vmap(formula)(values, labels)
    if found.size != len(labels):
        raise ValueError(
            f"a loss must give one number for an example, not an array of shape {found.shape[1:]}; "
            "for a loss of one score, pass Loss(function, regression=True)"
        )
    return found.reshape(len(labels)).astype(values.dtype)


def _prox_for_all(scores: Any, labels: Any, step: Any, formula: Formula) -> Any:
    return jax.vmap(formula, (0, 0, None))(scores, labels, step).reshape(scores.shape)


_FOR_ALL: dict[str, Any] = {
    "value": _numbers_for_all,
    "dual_value": _numbers_for_all,
    "prox": _prox_for_all,
}


def examined(problem: Problem) -> Problem:
    """Refuses formulas that are wrong. A loss of several scores is smooth if no kink is found."""
    loss = problem.loss
    is_in_doubt = not (loss.smooth or loss.prox or loss.built_in) and problem.num_classes > 1
    if faults.are_possible(problem) and not is_traced(problem):
        with jax.core.eval_context():
            found, has_kinks = jax.device_get(in_float64(_first_look)(problem))
        faults.refuse(found)
        if is_in_doubt and has_kinks:
            raise ValueError(
                "this loss has kinks and several scores, so it needs its prox: "
                "pass hingejax.Loss(value, prox), where prox(scores, label, step) minimizes "
                "step * value(z, label) + |z - scores|^2 / 2"
            )
    return replace(problem, loss=loss.changed(smooth=True)) if is_in_doubt else problem


@jax.jit
def _first_look(problem: Problem) -> tuple[Any, Any]:
    weights = faults.noise(problem.weights_shape, 0) / jnp.sqrt(
        problem.feature_scale() * problem.weights_shape[0]
    )
    residual = problem.residual_of(problem.scores(weights))
    is_in_doubt = not (problem.loss.smooth or problem.loss.prox) and problem.num_classes > 1
    return faults.find(problem, weights, residual, 1.0), is_in_doubt and faults.has_kinks(problem)
