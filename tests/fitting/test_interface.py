"""`fit`, `solve` and `fit_path`: transformations, settings, limits, warm starts and seeds."""

import contextlib
import itertools
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import hingejax
from hingejax.losses import LOSSES
from tests.core_cases import DATA, OBJECTIVES, TIGHT, fitted
from tests.numpy_certificate import Objective

every_objective = pytest.mark.parametrize(("loss", "penalty"), OBJECTIVES)
CS = np.array([0.5, 1e-4, 1e6])


@contextlib.contextmanager
def compilations():
    events = []

    def listen(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def unstacked(batch):
    batch = jax.device_get(batch)
    return [jax.tree.map(lambda x, i=i: x[i], batch) for i in range(len(batch.gap))]


@every_objective
def test_solve_maps_over_C(float64, loss, penalty):
    X, y = DATA["unscaled"]
    problem = hingejax.make_problem(X, y, loss=loss, penalty=penalty)
    batch = jax.vmap(lambda C: hingejax.solve(problem, C, tol=TIGHT))(CS)
    for C, solution in zip(CS, unstacked(batch), strict=True):
        Objective(X, y, loss, penalty, C).assert_solved(solution, TIGHT)


@pytest.mark.parametrize(("loss", "penalty"), [("hinge", "l1"), ("log", "l2")])
def test_solve_under_jit_and_vmap_on_large_sparse_data(float64, loss, penalty):
    (X, y), Cs = DATA["large"], np.array([4.0, 1.0])
    problem = hingejax.make_problem(X, y, loss=loss, penalty=penalty)
    batch = jax.jit(jax.vmap(hingejax.solve, in_axes=(None, 0)))(problem, Cs)
    for C, solution in zip(Cs, unstacked(batch), strict=True):
        Objective(X, y, loss, penalty, C).assert_solved(solution, 1e-3)


def test_solve_compiles_once_for_any_C_tolerance_and_limit(float64):
    X, y = DATA["unscaled"][0][:20, :2], np.arange(20) % 2
    problem = hingejax.make_problem(X, y, loss="log", penalty="l2")
    with compilations() as first:
        hingejax.solve(problem, 1.0)
    with compilations() as later:
        solved = hingejax.solve(problem, 3, tol=TIGHT)
        cut_short = hingejax.solve(problem, np.float32(0.25), tol=1e-12, max_iter=1)
    assert first and not later
    Objective(X, y, "log", "l2", 3).assert_solved(solved, TIGHT)
    Objective(X, y, "log", "l2", 0.25).assert_honest(cut_short)
    assert cut_short.status == hingejax.Status.ITERATION_LIMIT and not cut_short.converged


@every_objective
def test_fit_compiles_nothing_for_a_new_C(loss, penalty):
    fitted("unscaled", loss, penalty)
    with compilations() as events:
        hingejax.fit(*DATA["unscaled"], loss=loss, penalty=penalty, C=7)
    assert not events


@pytest.mark.kernel
@pytest.mark.parametrize("tol", [1e-2, 1e-8])
@every_objective
def test_fit_compiles_nothing_at_all(loss, penalty, tol):
    with compilations() as events:
        for X, y in DATA.values():
            assert hingejax.fit(X[7:], y[7:], loss=loss, penalty=penalty, tol=tol).converged
        hingejax.fit_path(X[7:], y[7:], loss=loss, penalty=penalty, fit_intercept=True)
    assert not events


@pytest.mark.parametrize("solver", ["interior_point", "dual_ascent"])
@every_objective
def test_without_the_kernel_fit_compiles_each_function_once(no_kernel, loss, penalty, solver):
    X, y = DATA["unscaled"][0][:23, :2], np.arange(23) % 2
    with compilations() as events:
        hingejax.fit(X, y, loss=loss, penalty=penalty, solver=solver, tol=1e-2)
    names = [event["fun_name"] for event in events]
    assert names and len(names) == len(set(names))


def test_jit_can_tell_every_loss_and_penalty_apart():
    parts = [*LOSSES.values(), hingejax.L1Ball(1.0), hingejax.L2Ball(1.0)]
    for one, other in itertools.combinations(map(jax.tree.structure, parts), 2):
        assert one != other


@pytest.mark.parametrize("enabled", [False, True])
def test_fit_is_the_same_with_or_without_float64_and_leaves_the_setting(enabled):
    X, y = DATA["unscaled"]
    with jax.enable_x64(enabled):
        solution = hingejax.fit(X, y, C=0.5, tol=TIGHT)
        with pytest.raises(ValueError, match="unknown solver"):
            hingejax.fit(X, y, solver="guess")
        assert (jax.numpy.ones(1).dtype == np.float64) == enabled
    assert isinstance(solution.weights, np.ndarray) and isinstance(solution.dual, np.ndarray)
    np.testing.assert_array_equal(solution.weights, fitted("unscaled", "hinge", "l1").weights)


def test_importing_is_silent_and_changes_no_setting():
    script = """
import jax
before = dict(jax.config.values)
from hingejax import *
assert fit and solve and fit_path
assert before == {name: jax.config.values[name] for name in before}
"""
    command = [sys.executable, "-W", "always", "-c", script]
    # On a machine with a GPU but no plugin for it, JAX itself would speak.
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_without_the_kernel_there_is_one_warning():
    script = (
        "import hingejax\nfor C in 1, 2: assert hingejax.fit([[1], [-1]], [0, 1], C=C).converged"
    )
    command = [sys.executable, "-W", "always", "-c", script]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "HINGEJAX_NO_KERNEL": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0 and done.stderr.count("Warning:") == 1, done.stderr
    assert "C++ compiler" in done.stderr


@every_objective
@pytest.mark.parametrize("name", ["unscaled", "large"])
def test_the_iteration_limit_gives_the_best_point_with_its_true_gap(name, loss, penalty):
    X, y = DATA[name]
    with pytest.warns(hingejax.ConvergenceWarning, match="max_iter"):
        solution = hingejax.fit(X, y, loss=loss, penalty=penalty, C=0.5, tol=TIGHT, max_iter=2)
    objective = Objective(X, y, loss, penalty, 0.5)
    objective.assert_honest(solution)
    assert solution.status == hingejax.Status.ITERATION_LIMIT and not solution.converged
    assert solution.iterations == 2
    assert solution.objective <= objective.value(np.zeros_like(solution.weights)) * (1 + 1e-12)


@pytest.mark.parametrize("name", ["unscaled", "large"])
def test_the_time_limit_gives_a_true_gap(name):
    with pytest.warns(hingejax.ConvergenceWarning, match="time_limit"):
        solution = hingejax.fit(*DATA[name], C=0.5, time_limit=1e-9)
    Objective(*DATA[name], "hinge", "l1", 0.5).assert_honest(solution)
    assert solution.status == hingejax.Status.TIME_LIMIT and not solution.converged


def test_progress_never_worsens_and_ends_at_the_solution():
    seen = []
    solution = hingejax.fit(*DATA["large"], loss="log", penalty="l2", C=0.5, progress=seen.append)
    objectives = [progress.objective for progress in seen]
    assert len(seen) > 1 and objectives == sorted(objectives, reverse=True)
    assert (seen[-1].objective, seen[-1].gap) == (solution.objective, solution.gap)


@pytest.mark.parametrize("loss", ["log", "squared_hinge", "gaussian"])
def test_progress_cannot_change_the_solution(loss):
    seen, (X, y) = [], DATA["standardized"]
    hingejax.fit_path(X, y, loss=loss, Cs=[32, 16, 8, 4, 2], progress=seen.append)
    assert seen and not any(progress.weights.flags.writeable for progress in seen)


@every_objective
def test_a_warm_start_from_the_optimum_needs_no_iteration(loss, penalty):
    (X, y), optimum = DATA["large"], fitted("large", loss, penalty)
    before = optimum.weights.copy(), optimum.dual.copy()
    solution = hingejax.fit(X, y, loss=loss, penalty=penalty, C=0.5, warm_start=optimum)
    Objective(X, y, loss, penalty, 0.5).assert_solved(solution, TIGHT)
    assert solution.iterations == 0
    elsewhere = hingejax.fit(X, y, loss=loss, penalty=penalty, C=0.4, warm_start=optimum)
    Objective(X, y, loss, penalty, 0.4).assert_solved(elsewhere, 1e-3)
    np.testing.assert_equal((optimum.weights, optimum.dual), before)


@every_objective
def test_a_misleading_warm_start_still_converges(loss, penalty):
    X, y = DATA["large"]
    start = -3 * fitted("large", loss, penalty).weights
    solution = hingejax.fit(X, y, loss=loss, penalty=penalty, C=0.5, warm_start=start)
    Objective(X, y, loss, penalty, 0.5).assert_solved(solution, 1e-3)


@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_the_seed_decides_the_weights(loss):
    first, again, other = (
        hingejax.fit(
            *DATA["large"], loss=loss, penalty="l2", C=0.5, seed=seed, solver="dual_ascent"
        )
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first.weights, again.weights)
    assert not np.array_equal(first.weights, other.weights)
    assert other.objective == pytest.approx(first.objective, rel=1e-3)


@every_objective
@pytest.mark.parametrize(("name", "tol"), [("unscaled", TIGHT), ("large", 1e-3)])
def test_a_path_answers_in_the_order_asked(name, tol, loss, penalty):
    (X, y), Cs = DATA[name], [0.5, 2, 1]
    path = hingejax.fit_path(X, y, loss=loss, penalty=penalty, Cs=Cs, tol=tol)
    assert len(path) == len(path.seconds) == 3 and path.Cs.tolist() == Cs
    for C, solution in zip(Cs, path, strict=True):
        Objective(X, y, loss, penalty, C).assert_solved(solution, tol)
    assert path[-1].objective == path[1:][1].objective == path[2].objective
    path[0].weights[:] = 0  # a caller's copy, not the path's own
    assert path[0].nonzero > 0


@pytest.mark.parametrize("name", ["unscaled", "large"])
def test_a_path_warns_of_each_C_that_falls_short(name):
    with pytest.warns(hingejax.ConvergenceWarning) as caught:
        path = hingejax.fit_path(*DATA[name], Cs=[0.5, 2, 1], tol=TIGHT, max_iter=2)
    assert len(caught) == 3
    for C, solution in zip(path.Cs, path, strict=True):
        Objective(*DATA[name], "hinge", "l1", C).assert_honest(solution)
        assert solution.status == hingejax.Status.ITERATION_LIMIT
