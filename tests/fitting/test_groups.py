"""How `vmap` and `solve_path` divide a batch into groups."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hingejax
from hingejax._fitting import groups
from hingejax._problem import platforms
from hingejax.solvers import Proposal, Solver
from hingejax.solvers.proximal_gradient import ProximalGradient
from hingejax.solvers.sweeps import Round
from tests.core_cases import DATA
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("most", [1, 2, 3, 7, 100])
@pytest.mark.parametrize("shape", [(0,), (1,), (7,), (2, 5), (5, 2)])
def test_groups_change_no_result_and_keep_to_their_size(shape, most):
    sizes = []

    @jax.custom_batching.custom_vmap
    def counted(value):
        return value

    @counted.def_vmap
    def _(size, is_batched, value):
        sizes.append(value.size)
        return counted(value), True

    def function(shared, own):
        return {"sum": shared.sum() + counted(own["value"]), "shared": shared}

    grouped = groups.under_vmap(function, most)
    for _ in shape:
        grouped = jax.vmap(grouped, (None, 0))
    values = np.arange(np.prod(shape), dtype=float).reshape(shape)
    found = grouped(jnp.ones(3), {"value": values})
    np.testing.assert_array_equal(found["sum"], values + 3)
    np.testing.assert_array_equal(found["shared"], np.ones((*shape, 3)))
    assert max(sizes, default=1) <= most
    assert most < values.size or max(sizes, default=1) == values.size


@dataclass(frozen=True, eq=False)
class Counted(ProximalGradient):
    steps: list = field(default_factory=list)

    def step(self, problem, state, report):
        state, proposal = super().step(problem, state, report)
        jax.debug.callback(self.steps.append, proposal.iterations)
        return state, proposal


def test_on_a_cpu_a_member_of_a_vmap_that_is_done_takes_no_more_steps(on_cpu):
    X = np.random.default_rng(0).normal(size=(30, 300))
    problem, solver = hingejax.make_problem(X, X[:, :3].argmax(axis=1), loss="log"), Counted()
    batch = jax.vmap(lambda C: hingejax.solve(problem, C, solver=solver))(np.array([9, 0.1]))
    assert batch.converged.all() and batch.iterations[1] > 2 * batch.iterations[0]
    jax.effects_barrier()
    assert sum(map(int, solver.steps)) == batch.iterations.sum()


def test_a_solver_may_hold_what_is_mapped_over():
    class Descent(Solver):
        def __init__(self, rate):
            self.rate = rate

        def init(self, problem, C, start):
            return start.weights_or_zeros(problem)

        def step(self, problem, weights, report):
            weights -= self.rate * (jax.grad(problem.smooth_loss)(weights) + 2 * report.C * weights)
            return weights, Proposal(weights, None, 1)

    X = np.random.default_rng(0).normal(size=(30, 300))
    problem = hingejax.make_problem(X, X[:, :3].argmax(axis=1), loss="log", penalty="l2")
    batch = jax.vmap(lambda rate: hingejax.solve(problem, solver=Descent(rate)))(
        np.array([1e-3, 3e-3])
    )
    assert batch.converged.all() and batch.iterations[0] > 2 * batch.iterations[1]


def test_on_an_accelerator_a_member_that_is_done_has_no_entries_to_sweep(
    as_accelerator, monkeypatch
):
    lines, run = [], Round.run

    def counted(self, point, count, seed):
        jax.debug.callback(lambda *own: lines.append(own), count, self.batches.starts[-1])
        return run(self, point, count, seed)

    monkeypatch.setattr(Round, "run", counted)
    problem = hingejax.make_problem(*DATA["sparse"], loss="log", penalty="l2")
    path = hingejax.solve_path(problem, [100, 0.01], solver="dual_ascent")
    assert path.converged.all() and path.iterations[1] > 2 * path.iterations[0]
    jax.effects_barrier()
    assert sum(count for count, held in lines if held) == path.iterations.sum()
    assert {bool(held) for count, held in lines if not count} == {False}


@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_a_path_that_an_accelerator_cannot_hold_at_once_is_solved_in_groups(
    as_accelerator, monkeypatch, loss
):
    (X, y), Cs = DATA["sparse"], np.array([1, 3, 0.3, 2, 0.5])
    problem = hingejax.make_problem(X, y, loss=loss)
    each = platforms.device_bytes() / groups.most_members(problem)
    monkeypatch.setattr(platforms, "device_bytes", lambda: 2.5 * each)
    assert groups.most_members(problem) == 2
    path = jax.device_get(hingejax.solve_path(problem, Cs, solver="dual_ascent"))
    for index, C in enumerate(Cs):
        solution = jax.tree.map(lambda stacked, index=index: stacked[index], path)
        Objective(X, y, loss, "l1", C).assert_solved(solution, 1e-3)
