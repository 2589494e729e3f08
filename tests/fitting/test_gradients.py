"""Gradients through the optimum, against central differences of tightly solved problems."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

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


def assert_matches_differences(function, settings, rtol=1e-5, step=1e-4):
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


def test_identical_features_share_the_change_under_l1():
    twins = np.column_stack([X[:, :5], X[:, 0]])

    def weights(C):
        return solved(
            twins, **SETTINGS | {"C": C, "feature_strengths": np.ones(6)}, loss="log"
        ).weights

    C = SETTINGS["C"]
    assert np.any(weights(C)[0]) and not np.all(weights(C))
    found, expected = jax.jacrev(weights)(C), (weights(C + 1e-4) - weights(C - 1e-4)) / 2e-4
    np.testing.assert_allclose(found[0], found[5], atol=1e-9)
    np.testing.assert_allclose(found[0] + found[5], expected[0] + expected[5], atol=1e-6)
    np.testing.assert_allclose(found[1:5], expected[1:5], atol=1e-6)


def test_a_sum_that_never_changes_has_a_gradient_of_zero():
    def total(C):
        return solved(X, **SETTINGS | {"C": C}, loss="hinge", penalty="l2").weights.sum()

    assert jax.grad(total)(SETTINGS["C"]) == pytest.approx(0, abs=1e-9)


def test_the_dual_gives_nan_rather_than_a_false_zero():
    def entry(C):
        return solved(X, **SETTINGS | {"C": C}, loss="hinge", penalty="l2").dual[0, 0]

    assert np.isnan(jax.grad(entry)(SETTINGS["C"]))


def test_sweeps_under_jit_and_vmap_give_the_same_gradient():
    def mix(C, solver):
        return score_mix(solved(X, **SETTINGS | {"C": C}, solver=solver, penalty="l2"))

    Cs = np.array([1.5, 6.0])
    found = jax.jit(jax.vmap(jax.grad(lambda C: mix(C, "dual_ascent"))))(Cs)
    np.testing.assert_allclose(found, [jax.grad(mix)(C, "auto") for C in Cs], rtol=1e-4)


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("loss", "penalty", "message"),
    [("hinge", "l1", "piecewise constant"), ("log", "group", "L1, L2 or elastic net")],
)
def test_pairs_without_a_gradient_are_refused(wrap, loss, penalty, message):
    with pytest.raises(ValueError, match=message):
        jax.grad(wrap(lambda C: solved(X, C, loss=loss, penalty=penalty).objective))(1.0)


def test_the_data_has_no_gradient():
    with pytest.raises(ValueError, match="with respect to X or y"):
        jax.grad(lambda X: solved(X, 1.0, loss="log").objective)(X)
