"""An intercept's column, and centring, without a copy of dense features."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import hingejax
from experiments.benchmark import judge
from hingejax._problem import threads
from hingejax._problem.host_matrices import HostDense
from hingejax._problem.shifted import Shifted


def kinds(X):
    """Each shifted matrix, with the array that it stands for."""
    whole, means = np.column_stack([X, np.ones(len(X))]), np.append(X.mean(axis=0), 0)
    return {
        "ones": (Shifted.with_ones(X), whole),
        "ones, then centred": (Shifted.less(Shifted.with_ones(X), means), whole - means),
        "centred": (Shifted.less(HostDense(whole), means), whole - means),
    }


@pytest.mark.parametrize("kind", ["ones", "ones, then centred", "centred"])
@pytest.mark.parametrize("seed", range(4))
def test_it_acts_as_the_array_that_it_stands_for(kind, seed):
    random = np.random.default_rng(seed)
    examples, features, classes = random.integers([2, 1, 1], [400, 60, 6])
    X = random.normal(3, size=(examples, features)) * (random.random((examples, features)) < 0.7)
    before = X.copy()
    matrix, array = kinds(X)[kind]
    weights = random.normal(size=(features + 1, classes)) * (random.random((features + 1, 1)) < 0.2)
    residual = random.normal(size=(examples, classes)) * (random.random((examples, classes)) < 0.1)
    counts, rows = random.choice([0, 0.5, 2], examples), random.integers(examples, size=9)
    columns = np.append(random.integers(features, size=5), features)

    def assert_close(found, expected):
        np.testing.assert_allclose(found, expected, atol=1e-9, strict=True)

    for form in (np.asarray, scipy.sparse.csr_array):
        assert_close(matrix.times(form(weights)), array @ weights)
        assert_close(matrix.transposed_times(form(residual), counts), array.T * counts @ residual)
    assert_close(
        matrix.column_moments(counts),
        np.array([counts @ array**2, counts @ (array != 0)])[..., None],
    )
    assert np.array_equal(matrix.block(rows), array[rows])
    assert np.array_equal(matrix.block(np.s_[::3], columns), array[::3, columns])
    assert np.array_equal(matrix.columns(columns).values, array[:, columns].T)
    assert np.array_equal(matrix.values, array) and np.array_equal(X, before)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("shape", "loss", "penalty", "copies"),
    [
        ((40_000, 100), "gaussian", "l2", 0),
        ((40_000, 100), "gaussian", "l1", 0),
        ((400, 10_000), "log", "l1", 0),
        ((2_000, 2_000), "hinge", "l1", 1),
    ],
)
def test_an_intercept_costs_no_copy_but_one_for_sweeps(monkeypatch, shape, loss, penalty, copies):
    monkeypatch.setattr(threads, "RECYCLED_BYTES", 0)  # which are never touched
    random = np.random.default_rng(0)
    X = random.normal(2, size=shape)
    y = X[:, 0] - X[:, 1] + 0.3 * random.normal(size=len(X))
    y = y if loss == "gaussian" else (y > 0).astype(int)
    options = {"loss": loss, "penalty": penalty, "C": 40.0, "fit_intercept": True}
    tracemalloc.start()
    try:
        solution = hingejax.fit(X, y, **options)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    problem = np.column_stack([X, np.ones(len(X))]), y, loss, penalty, options["C"]
    factors = np.ones(len(y)), np.append(np.ones(shape[1]), 0)
    value = judge.objective(*problem, np.vstack([solution.weights, solution.intercept]), *factors)
    assert judge.bound(*problem, solution.dual, *factors) >= (1 - 1e-3) * value
    assert peak < (copies + 0.7) * X.nbytes


def test_no_progress_function_runs_under_a_cached_propertys_lock():
    matrix, calls = Shifted.with_ones(np.ones((3, 2))), []
    with threads.between_parts(lambda: calls.append(1)):
        assert matrix.values.all() and not calls
        matrix.columns(np.arange(2))
    assert calls
