"""One sweep of dual block ascent: every example takes a step, a batch at a time."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from hingejax.losses import ClassTotal, Scores, SimplexLoss
from hingejax.matrices import UNCHECKED, add_rows, take_rows
from hingejax.penalties import Weights
from hingejax.problem import Problem

# On a working set each row is one class of an example; this tells a batch's examples apart.
Owners = Int[Array, "batches rows"] | None


def sweep(
    problem: Problem,
    owners: Owners,
    curvature: Float[Array, "examples 1"],
    weights: Weights,
    residual: Scores,
    slope: Any,
    seed: Any,
) -> tuple[Weights, Scores]:
    """Raises the dual while the weights follow it as `weights += slope * X^T (change of R)`."""
    features, loss = problem.features, problem.loss
    assert isinstance(loss, SimplexLoss)
    order = shuffled(len(features.batch_rows), features.num_batches, seed)

    def apply(batch: Array, weights: Weights, residual: Scores, change: Array) -> tuple:
        rows = features.batch_rows[batch]
        pull = slope * take_rows(problem.example_weights, rows)[:, None] * change
        return features.batch_add(batch, weights, pull), add_rows(residual, rows, change)

    def visit(position: Array, carry: tuple) -> tuple:
        # Writing the last batch's change before reading for this one lets XLA work in place.
        # The other way round, it copies the weights at every step.
        weights, residual = apply(*carry)
        batch = order[position]
        rows = features.batch_rows[batch]
        targets = loss.targets(take_rows(problem.labels, rows), problem.num_classes)
        rise = loss.dual_step(
            jnp.maximum(targets - take_rows(residual, rows), 0),
            features.batch_times(batch, weights),
            targets,
            slope * take_rows(curvature, rows) + 1e-6,  # an empty row has none
            _class_total(None if owners is None else owners[batch]),
        )
        return batch, weights, residual, jnp.where(rows[:, None] < len(residual), -rise, 0)

    no_change = jnp.zeros((features.batch_rows.shape[1], problem.num_classes))
    carry = order[0], weights, residual, no_change
    return apply(*lax.fori_loop(0, features.num_batches, visit, carry))


def _class_total(owners: Int[Array, " rows"] | None) -> ClassTotal:
    if owners is None:
        return lambda values: values.sum(axis=1, keepdims=True)
    return lambda values: (
        jnp.zeros_like(values).at[owners].add(values, **UNCHECKED).at[owners].get(**UNCHECKED)
    )


def shuffled(room: int, count: Any, seed: Any) -> Int[Array, " room"]:
    """The first `count` numbers in random order. A hash compiles far faster than `jax.random`."""
    numbers = jnp.arange(room)
    keys = (numbers + 1 + room * seed).astype(jnp.uint64)
    for _ in range(2):
        keys *= jnp.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> 31
    return jnp.argsort(jnp.where(numbers < count, keys, ~jnp.uint64(0)))
