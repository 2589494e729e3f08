"""Gradients through the optimum, against central differences of tightly solved problems."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental import sparse
from sklearn.datasets import load_breast_cancer

import hingejax

pytestmark = pytest.mark.usefixtures("float64")

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 6)) * (rng.random((40, 6)) < 0.7)
y = np.argmax(X @ rng.normal(size=(6, 3)) + rng.normal(size=(40, 3)), axis=1)
X_NEW, MIX = rng.normal(size=(10, 6)), rng.normal(size=(10, 3))
SETTINGS = {
    "C": np.float64(1.5),
    "feature_strengths": rng.uniform(0.5, 2, 6),
    "sample_weight": rng.uniform(0.5, 2, 40),
}


def solved(X, C, solver="auto", **options):
    problem = hingejax.make_problem(X, y, **options)
    return hingejax.solve(problem, C, tol=1e-13, solver=solver)


def score_mix(solution):
    """A function of new examples' scores that ignores a shift of all the classes."""
    scores = X_NEW @ solution.weights + solution.intercept
    return jnp.sum(MIX * (scores - scores.mean(axis=1, keepdims=True)))


def assert_matches_differences(function, settings, rtol=1e-5, step=3e-4):
    gradients = jax.jacrev(function)(settings)
    for name, value in settings.items():
        direction = np.random.default_rng(1).normal(size=np.shape(value))
        above, below = (function(settings | {name: value + h * direction}) for h in (step, -step))
        expected = (above - below) / (2 * step)
        assert np.all(np.abs(expected) > 1e-4)
        found = np.tensordot(gradients[name], direction, np.ndim(value))
        np.testing.assert_allclose(found, expected, rtol=rtol, err_msg=name)


@pytest.mark.parametrize(
    ("matrix", "options"),
    [
        (scipy.sparse.csr_array, {"loss": "log", "penalty": "l2"}),
        (np.asarray, {"loss": "log", "penalty": "l1"}),
        (np.asarray, {"loss": "log", "penalty": "elastic_net", "fit_intercept": True}),
        (np.asarray, {"loss": "hinge", "penalty": "l2"}),
        (np.asarray, {"loss": "hinge", "penalty": "elastic_net", "fit_intercept": True}),
    ],
    ids=["log-l2-sparse", "log-l1", "log-elastic-intercept", "hinge-l2", "hinge-elastic-intercept"],
)
def test_scores_and_objective_match_finite_differences(matrix, options):
    def outputs(settings):
        solution = solved(matrix(X), **options, **settings, class_weight="balanced")
        return jnp.stack([score_mix(solution), solution.objective])

    assert_matches_differences(outputs, SETTINGS)


@pytest.mark.parametrize("loss", ["log", "hinge"])
def test_a_problem_too_large_to_factorize_has_the_same_gradient(loss, monkeypatch):
    def mix(C):
        return score_mix(solved(scipy.sparse.csr_array(X), C, loss=loss, penalty="l2"))

    expected = float(jax.grad(mix)(1.5))
    monkeypatch.setattr("hingejax.solvers.newton_system.MOST_FACTORIZED", 0)
    jax.clear_caches()
    found = float(jax.grad(mix)(1.5))
    jax.clear_caches()
    assert found == pytest.approx(expected, rel=1e-3)


def test_identical_features_share_the_change_under_l1():
    twins = np.column_stack([X[:, :5], X[:, 0]])

    def weights(C):
        return solved(
            twins, **SETTINGS | {"C": C, "feature_strengths": np.ones(6)}, loss="log"
        ).weights

    C = SETTINGS["C"]
    assert np.any(weights(C)[0]) and not np.all(weights(C))
    # The weights are good to about 1e-8, which asks for long steps, and those for extrapolation.
    near, far = ((weights(C + step) - weights(C - step)) / (2 * step) for step in (0.01, 0.02))
    found, expected = jax.jacrev(weights)(C), (4 * near - far) / 3
    np.testing.assert_allclose(found[0], found[5], atol=1e-9)
    np.testing.assert_allclose(found[0] + found[5], expected[0] + expected[5], atol=1e-6)
    np.testing.assert_allclose(found[1:5], expected[1:5], atol=1e-6)


def test_a_sum_that_never_changes_has_a_gradient_of_zero():
    def total(C):
        return solved(X, **SETTINGS | {"C": C}, loss="hinge", penalty="l2").weights.sum()

    assert jax.grad(total)(SETTINGS["C"]) == pytest.approx(0, abs=1e-9)


def test_the_dual_and_forward_mode_match_finite_differences():
    def parts(C):
        solution = solved(X, **SETTINGS | {"C": C}, loss="log", penalty="group")
        return jnp.append(solution.dual, solution.weights)

    _, found = jax.jvp(parts, (1.5,), (1.0,))
    np.testing.assert_allclose(found, (parts(1.501) - parts(1.499)) / 0.002, atol=1e-4)


@pytest.mark.parametrize(
    ("backend", "loss", "penalty"),
    [("jax", "hinge", "l2"), pytest.param("kernel", "log", "l1", marks=pytest.mark.kernel)],
)
def test_a_second_derivative_is_the_gradients_own(backend, loss, penalty):
    problem = hingejax.make_problem(X, y, loss=loss, penalty=penalty)
    slope = jax.grad(lambda C: score_mix(hingejax.solve(problem, C, backend=backend)))
    expected = float(slope(1.501) - slope(1.499)) / 0.002
    assert abs(expected) > 1e-2
    assert jax.jacfwd(slope)(1.5) == pytest.approx(expected, rel=1e-3)


def test_a_second_derivative_in_float32_names_its_remedy():
    with jax.enable_x64(False), pytest.raises(NotImplementedError, match="jax_enable_x64"):
        problem = hingejax.make_problem(X, y, loss="log", penalty="l2")
        jax.hessian(lambda C: hingejax.solve(problem, C).objective)(1.0)


def test_sweeps_under_jit_and_vmap_give_the_same_gradient():
    def mix(C, solver):
        return score_mix(solved(X, **SETTINGS | {"C": C}, solver=solver, penalty="l2"))

    Cs = np.array([1.5, 6.0])
    found = jax.jit(jax.vmap(jax.grad(lambda C: mix(C, "dual_ascent"))))(Cs)
    np.testing.assert_allclose(found, [jax.grad(mix)(C, "auto") for C in Cs], rtol=1e-4)


def test_hinge_with_l1_is_piecewise_constant_in_C():
    found = jax.jacfwd(lambda C: solved(X, C, loss="hinge", penalty="l1").weights)(1.37)
    np.testing.assert_allclose(found, 0, atol=1e-6)


@pytest.mark.parametrize(("loss", "penalty", "C"), [("hinge", "l2", 30.0), ("log", "l1", 3.0)])
def test_the_default_tolerance_gives_the_right_gradient(loss, penalty, C):
    rows, labels = load_breast_cancer(return_X_y=True)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    problem = hingejax.make_problem(rows[::2], labels[::2], loss=loss, penalty=penalty)

    def held_out(C, **options):
        scores = rows[1::2] @ hingejax.solve(problem, C, **options).weights
        return -jax.nn.log_softmax(scores)[np.arange(len(scores)), labels[1::2]].mean()

    expected = (held_out(C * 1.001, tol=1e-12) - held_out(C * 0.999, tol=1e-12)) / (C * 0.002)
    assert jax.grad(held_out)(C) == pytest.approx(float(expected), rel=0.01)


def test_the_data_and_what_a_formula_closes_over_have_gradients():
    def outputs(given):
        def pinball(scores, label):
            return jnp.maximum(
                given["level"] * (label - scores[0]), (given["level"] - 1) * (label - scores[0])
            )

        ridge = hingejax.Penalty(
            lambda W: given["factor"] * jnp.sum(W**2),
            lambda V, step: V / (1 + 2 * step * given["factor"]),
            conjugate=lambda G: jnp.sum(G**2) / (4 * given["factor"]),
        )
        loss, rows = (
            hingejax.Loss(pinball, regression=True),
            sparse.BCOO((given["X"], np.argwhere(X)), shape=X.shape),
        )
        problem = hingejax.make_problem(
            rows, given["y"], loss=loss, penalty=ridge, offset=given["offset"]
        )
        solution = hingejax.solve(problem, tol=1e-12)
        return jnp.stack([(X_NEW @ solution.weights)[:, 0] @ MIX[:, 0], solution.objective])

    given = {
        "X": X[X != 0],
        "y": X @ np.arange(6.0) + np.cos(np.arange(40)),
        "offset": np.sin(np.arange(40.0)),
    }
    assert_matches_differences(jax.jit(outputs), given | {"level": 0.3, "factor": 7.0}, 1e-3, 1e-5)


def test_a_float32_program_trains_through_the_optimum():
    def step(rows, _):
        def outer(rows):
            solution = hingejax.solve(hingejax.make_problem(rows, y, penalty="l2"), 1.5)
            return score_mix(solution), solution.converged

        gradient, converged = jax.grad(outer, has_aux=True)(rows)
        return rows - 1e-3 * gradient, (gradient, converged)

    expected = jax.grad(lambda rows: score_mix(solved(rows, 1.5, penalty="l2")))(X)
    with jax.enable_x64(False):
        both = jnp.asarray(np.stack([X, 2 * X]))
        _, (found, converged) = jax.jit(jax.vmap(lambda rows: jax.lax.scan(step, rows, length=2)))(
            both
        )
        assert found.dtype == np.float32 and converged.all() and not jax.enable_x64.value
    np.testing.assert_allclose(found[0, 0], expected, atol=1e-3)
