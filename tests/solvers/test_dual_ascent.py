"""Dual ascent in JAX: its batches, its working set, and the schedule that it shares."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import hingejax
from hingejax._fitting import compiled
from hingejax._problem.matrices import Dense, Sparse
from hingejax.solvers import Proposal, Report, Solver, Start, batches, dual_ascent, schedule
from tests.core_cases import DATA, indicators
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("split", [1, 3])
def test_sparse_batches_hold_each_pair_in_play_once(split):
    random = np.random.default_rng(0)
    X = random.normal(size=(70, 90)) * (random.random((70, 90)) < random.random((70, 1)) ** 4)
    in_play, weights = random.random((70, split)) < 0.6, random.normal(size=(90, 3))
    features = jax.tree.map(jnp.asarray, Sparse.of(scipy.sparse.csr_array(X)))
    held, scores = batches.SparseBatches.of(features, jnp.asarray(in_play), 0), np.zeros((71, 3))
    for batch in range(held.count):
        scores[held.rows[batch]] += held.times(batch, jnp.asarray(weights.reshape(90 * split, -1)))
    np.testing.assert_allclose(scores[:70], in_play * (X @ weights), atol=1e-12)


def test_a_settled_example_leaves_the_working_set_whatever_rounding_left_behind():
    problem = hingejax.make_problem(
        scipy.sparse.eye_array(3), [0, 1, 2], loss="hinge", penalty="l1"
    )
    with jax.enable_x64():
        start = Start(np.diag([5.0, 5.0, 0.0]), -1e-17 * jnp.eye(3), 0)
        state = dual_ascent.DualAscent().init(problem, 1.0, start)
    assert state.in_play.any(axis=1).tolist() == [False, False, True]


def test_a_working_set_that_overflows_its_room_still_reaches_the_optimum(monkeypatch):
    X, y = indicators(150, 40, 7)
    options = {"loss": "hinge", "penalty": "l2", "C": 1, "solver": "dual_ascent", "backend": "jax"}
    monkeypatch.setattr(batches, "LEAST_ROOM", 0)
    monkeypatch.setattr(batches, "MOST_PAIRS", 1)
    solution = hingejax.fit(X, y, **options)
    assert np.count_nonzero(solution.dual) > len(y) + X.nnz // batches.WIDTH
    Objective(X, y, "hinge", "l2", 1).assert_solved(solution, 1e-3)


def test_a_batch_that_is_larger_than_the_room_is_swept_in_part(monkeypatch):
    monkeypatch.setattr(batches, "LEAST_ROOM", 0)
    X, y = scipy.sparse.random_array((12, 500), density=0.9, format="csr", rng=0), np.arange(12) % 6
    solution = hingejax.fit(X, y, penalty="l2", C=1, solver="dual_ascent", backend="jax")
    Objective(X, y, "hinge", "l2", 1).assert_solved(solution, 1e-3)


@pytest.mark.parametrize("loss", ["hinge", "log"])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_an_accelerators_few_batches_reach_the_optimum(as_accelerator, kind, loss):
    X, y = indicators(3200, 60, 4)
    X = kind(X.toarray())
    problem = hingejax.make_problem(X, y, loss=loss, penalty="l1")
    held = batches.Batches if kind is np.asarray else batches.SparseBatches
    assert held.of(problem.features, jnp.ones((3200, 1), bool), 0).rows.shape == (32, 100)
    solution = hingejax.solve(problem, 3.0, solver="dual_ascent")
    Objective(X, y, loss, "l1", 3.0).assert_solved(solution, 1e-3)


def test_the_overlap_of_dense_rows_bounds_each_classs_curvature():
    random = np.random.default_rng(0)
    X, slopes = random.normal(size=(40, 2000)) + 1, random.random((2000, 1))
    in_play = jnp.asarray(random.random((40, 5)) < 0.4)
    held = batches.Batches.of(Dense(jnp.asarray(X)), in_play, 0)
    rows, own = held.rows[0], held.by_batch(in_play)
    bounds = held.overlap(1.0 * own, jnp.asarray(slopes))[0]
    for used, bound in zip(own[0].T, bounds.T, strict=True):
        block = X[rows[used]]
        assert np.linalg.eigvalsh(np.diag(bound[used]) - block @ (slopes * block.T)).min() > -1e-9
    assert (bounds < held.overlap(jnp.ones((*held.rows.shape, 1)), jnp.asarray(slopes))[0]).all()


def test_fit_takes_the_same_sweeps_however_many_rounds_share_a_call(monkeypatch):
    calls, steps = [], compiled._steps
    monkeypatch.setattr(compiled, "_steps", lambda *given: calls.append(1) or steps(*given))
    fit = partial(hingejax.fit, *DATA["sparse"], solver="dual_ascent", backend="jax")
    together, few = fit(), len(calls)
    monkeypatch.setattr(compiled, "CALL_WORK", 0)
    apart = fit()
    assert 0 < few == len(calls) < 5
    assert together.converged and together.iterations == apart.iterations
    np.testing.assert_allclose(together.weights, apart.weights, atol=1e-9)


def test_a_users_loss_with_a_dual_step_is_swept():
    def loss(scores, label):
        return (scores[0] - label) ** 2 / 2

    def dual_step(dual, scores, targets, curvature):
        return (scores - dual) / (1 + curvature)

    own = hingejax.Loss(
        loss,
        regression=True,
        smooth=True,
        dual_value=lambda residual, label: residual[0] * (label - residual[0] / 2),
        dual_step=dual_step,
    )
    X = DATA["sparse"][0]
    y, options = X @ np.cos(np.arange(24)), {"penalty": "l1", "tol": 1e-5}
    swept = hingejax.fit(X, y, loss=own, solver="dual_ascent", max_iter=2000, **options)
    assert swept.converged
    assert swept.objective == pytest.approx(
        hingejax.fit(X, y, loss="gaussian", **options).objective, rel=1e-5
    )


def test_each_member_of_a_batch_has_its_own_working_set():
    (X, y), Cs = DATA["sparse"], np.array([0.3, 3.0])
    problem = hingejax.make_problem(X, y, loss="hinge", penalty="l1")
    both = jax.vmap(lambda C: hingejax.solve(problem, C, solver="dual_ascent", backend="jax"))(Cs)
    for index, C in enumerate(Cs):
        solution = jax.tree.map(lambda stacked, index=index: stacked[index], both)
        Objective(X, y, "hinge", "l1", C).assert_solved(solution, 1e-3)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_the_schedule_is_the_same_on_the_host_and_under_jit(loss, penalty):
    problem = hingejax.make_problem(*DATA["sparse"], loss=loss, penalty=penalty)
    now = schedule.Schedule(*map(np.float64, schedule.first(problem, 0.4, False)))

    def after(now, found):
        return schedule.after_round(problem, now, found, Report(1.0, 1e-3, 10.0, 1000))

    compiled, coolings = jax.jit(after), 0
    for error in 0.5 ** np.arange(1, 16):
        found = schedule.Estimates(10, 10 + error, 5, 10 + error / 2, 9 - error, error)
        np.testing.assert_allclose(compiled(now, found), now := after(now, found))
        coolings += now.cooling > 0
    assert coolings


@dataclass(frozen=True)
class Pessimist(Solver):
    """Gradient descent, which always guesses that it is far from the end."""

    work: float

    def init(self, problem, C, start):
        return start.weights_or_zeros(problem)

    def step(self, problem, weights, report):
        weights -= 0.3 * jax.grad(problem.primal)(weights, report.C)
        return weights, Proposal(weights, None, 1, 1 + 0 * report.gap, self.work)


@pytest.mark.parametrize(
    ("work", "max_iter", "iterations"), [(0, 500, 3), (1e6, 500, 7), (1, 9, 9)]
)
def test_under_jit_a_wide_guess_puts_off_the_certificate_but_not_for_ever(
    work, max_iter, iterations
):
    problem = hingejax.make_problem(np.eye(3), [0, 1, 2], loss="log", penalty="l2")
    solution = hingejax.solve(problem, solver=Pessimist(work), max_iter=max_iter)
    assert solution.converged
    assert solution.iterations == iterations
