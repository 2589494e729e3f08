"""Sweeps that two threads share, each with a copy of the weights."""

import numpy as np
import pytest

import hingejax
from hingejax._cpu import sweeps
from hingejax._cpu.iterate import Iterate
from hingejax._fitting import continuation
from tests.core_cases import indicators
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.kernel


@pytest.fixture(autouse=True)
def copies(monkeypatch):
    """How many each round has had. Small problems are cut up as large ones are."""
    counts, sweepers = set(), Iterate.sweepers

    def watched(iterate, slopes, copies):
        counts.add(len(copies))
        return sweepers(iterate, slopes, copies)

    monkeypatch.setattr(Iterate, "sweepers", watched)
    monkeypatch.setattr(sweeps, "SHARED_EXAMPLES", 1)
    monkeypatch.setattr(sweeps, "PART_WORK", 3e4)
    monkeypatch.setattr(sweeps, "PART_WEIGHTS", 200)
    return counts


@pytest.mark.parametrize("layout", ["sparse", "dense"])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("penalty", ["l1", "l2", "group"])
@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_they_reach_the_same_optimum_on_any_threads(loss, penalty, classes, layout, copies):
    X, y = indicators(600, 150, classes)
    X = X.toarray() if layout == "dense" else X
    shares = np.random.default_rng(0).random(len(y))
    options = {"loss": loss, "penalty": penalty, "sample_weight": shares, "solver": "dual_ascent"}
    one, three = (hingejax.fit(X, y, C=0.5, n_jobs=n_jobs, **options) for n_jobs in (1, 3))
    assert copies == {2}
    Objective(X, y, loss, penalty, 0.5, shares).assert_solved(three, 1e-3)
    np.testing.assert_array_equal(one.weights, three.weights)


@pytest.mark.parametrize(
    ("layout", "loss", "expected"),
    [("dense", "log", 2), ("sparse", "log", 1), ("dense", "hinge", 1)],
)
def test_fewer_examples_do_for_a_smooth_loss_on_dense_data(
    layout, loss, expected, copies, monkeypatch
):
    monkeypatch.setattr(sweeps, "SHARED_EXAMPLES", 6000)
    monkeypatch.setattr(sweeps, "SHARED_PRODUCTS", 1)
    X, y = indicators(600, 150, 5)
    X = X.toarray() if layout == "dense" else X
    assert hingejax.fit(X, y, loss=loss, penalty="l2", solver="dual_ascent").converged
    assert copies == {expected}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_fits_that_can_run_side_by_side_keep_to_one_copy(n_jobs, copies, monkeypatch):
    monkeypatch.setattr(continuation, "THREAD_WORK", 0)
    Cs = np.geomspace(4, 1, 12)
    hingejax.fit_path(*indicators(600, 150, 5), Cs=Cs, solver="dual_ascent", n_jobs=n_jobs)
    assert copies == {1}


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_two_copies_reach_many_digits_of_log_loss(penalty, copies):
    options = {"loss": "log", "penalty": penalty, "tol": 1e-6, "solver": "dual_ascent"}
    assert hingejax.fit(*indicators(600, 150, 5), **options).converged
    assert copies == {2}
