"""`solve` on one CPU reaches the kernel under `jit`, `vmap` and `grad`, and agrees with `fit`."""

import jax
import numpy as np
import pytest

import hingejax
from hingejax._fitting import callback
from tests.core_cases import DATA, OBJECTIVES
from tests.numpy_certificate import Objective

pytestmark = [pytest.mark.kernel, pytest.mark.usefixtures("float64", "on_cpu")]
X, y = DATA["large"]
SHARES = np.random.default_rng(0).uniform(0.5, 2, (2, len(y)))


@pytest.fixture
def kernel_fits(monkeypatch):
    """The C of each fit that the callback runs."""
    Cs = []

    class Counting(callback.Fitter):
        def fit(self, C, *rest):
            Cs.append(C)
            return super().fit(C, *rest)

    monkeypatch.setattr(callback, "Fitter", Counting)
    return Cs


@pytest.mark.parametrize(("loss", "penalty"), OBJECTIVES)
@pytest.mark.parametrize("data", [X, X.toarray()], ids=["sparse", "dense"])
def test_under_jit_and_vmap_it_gives_what_fit_gives(kernel_fits, data, loss, penalty):
    options = {"loss": loss, "penalty": penalty, "fit_intercept": True}
    problem, Cs = hingejax.make_problem(data, y, **options), np.array([1.0, 4.0])
    solve = jax.jit(jax.vmap(lambda problem, C: hingejax.solve(problem, C, seed=5), (None, 0)))
    batch = jax.device_get(solve(problem, Cs))
    assert sorted(kernel_fits) == [1, 4]
    for index, C in enumerate(Cs):
        expected = hingejax.fit(data, y, C=C, seed=5, **options)
        for field in "weights", "intercept", "dual", "objective", "gap", "status", "iterations":
            np.testing.assert_array_equal(getattr(batch, field)[index], getattr(expected, field))


def test_nested_maps_over_problems_and_C(kernel_fits):
    def path(shares):
        problem = hingejax.make_problem(X, y, penalty="l2", sample_weight=shares)
        return jax.vmap(lambda C: hingejax.solve(problem, C))(Cs)

    Cs = np.array([1.0, 2.0, 4.0])
    batch = jax.device_get(jax.vmap(path)(SHARES))
    assert len(kernel_fits) == 6
    for index in np.ndindex(2, 3):
        solution = jax.tree.map(lambda leaf, index=index: leaf[index], batch)
        Objective(X, y, "hinge", "l2", Cs[index[1]], SHARES[index[0]]).assert_solved(solution, 1e-3)


@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_the_gradient_equals_a_difference_of_fits(kernel_fits, loss):
    options = {"loss": loss, "penalty": "l2"}
    problem = hingejax.make_problem(X, y, **options)
    slope = float(
        jax.grad(lambda C: (hingejax.solve(problem, C, tol=1e-12).weights ** 2).sum())(2.0)
    )
    assert kernel_fits == [2]
    low, high = (hingejax.fit(X, y, C=C, tol=1e-13, **options).weights for C in (1.999, 2.001))
    assert slope == pytest.approx(np.sum(high**2 - low**2) / 0.002, rel=1e-3)


def test_limits_and_warm_starts_cross_over(kernel_fits):
    problem = hingejax.make_problem(X, y)
    short = hingejax.solve(problem, max_iter=2)
    assert (short.status, short.iterations) == (hingejax.Status.ITERATION_LIMIT, 2)
    again = hingejax.solve(problem, warm_start=hingejax.solve(problem, tol=1e-5))
    assert again.converged and again.iterations == 0 and len(kernel_fits) == 3


def test_a_tiny_problem_stays_in_jax(kernel_fits):
    assert hingejax.solve(hingejax.make_problem(*DATA["unscaled"])).converged
    assert not kernel_fits


@pytest.mark.parametrize("asked", [{"backend": "kernel"}, {"solver": "newton"}, {}])
def test_an_accelerator_calls_it_only_if_asked(as_accelerator, kernel_fits, asked):
    with jax.default_device(jax.devices()[0]):
        found = hingejax.solve(hingejax.make_problem(X, y, loss="log", penalty="l2"), **asked)
    assert found.converged and len(kernel_fits) == len(asked)


def overlapping_classes():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 20))
    return X, 1 * (X[:, :5].sum(axis=1) + random.normal(size=3000) > 0)


def test_a_gradient_asks_for_no_gap_that_the_certificate_cannot_give():
    def objective(C):
        found = hingejax.solve(problem, C, backend="kernel", max_iter=5000)
        return found.objective, found

    problem = hingejax.make_problem(*overlapping_classes(), fit_intercept=True)
    slope, found = jax.grad(objective, has_aux=True)(3.0)
    assert found.iterations < 100
    np.testing.assert_allclose(slope, abs(found.weights).sum(), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::hingejax.ConvergenceWarning")
@pytest.mark.parametrize(("tol", "status"), [(1e-12, "CONVERGED"), (1e-16, "PRECISION_LIMIT")])
def test_a_tolerance_within_the_certificates_margin_ends_soon(tol, status):
    found = hingejax.fit(*overlapping_classes(), C=3, fit_intercept=True, tol=tol, max_iter=5000)
    assert found.status == hingejax.Status[status]
