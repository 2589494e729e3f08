"""Poisson loss and least squares by sweeps, and counts with exposures."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import PoissonRegressor

import hingejax
from tests.core_cases import indicators

pytestmark = pytest.mark.kernel


def counts(rate=1.0, exposure=1.0):
    X, random = indicators(1500, 1000, 2)[0], np.random.default_rng(0)
    return X, random.poisson(rate * exposure * np.exp(X @ random.normal(size=1000) / 4))


def deviance(X, y, weights, intercept, offset=0.0):
    scores = X @ weights + intercept + offset
    return np.sum(np.exp(scores) - y * scores + y * np.log(np.maximum(y, 1)) - y)


@pytest.mark.parametrize("rate", [0.01, 1, 100])
@pytest.mark.parametrize("penalty", ["l1", "l2", "elastic_net"])
@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("loss", ["poisson", "gaussian"])
def test_sweeps_reach_the_optimum_of_newtons_method(loss, is_dense, penalty, rate):
    X, y = counts(rate)
    X = X[:, :60].toarray() if is_dense else X
    options = {"loss": loss, "penalty": penalty, "C": rate**0.5, "fit_intercept": True}
    swept, best = (
        hingejax.fit(X, y, solver=solver, tol=1e-5, **options)
        for solver in ("dual_ascent", "newton")
    )
    assert swept.converged and swept.backend == "kernel"
    assert swept.objective == pytest.approx(best.objective, rel=1e-5)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_exposures_get_the_optimum_of_scikit_learn(unit):
    exposure = unit * np.random.default_rng(1).lognormal(size=1500)
    (X, y), offset = counts(1 / unit, exposure), np.log(exposure)
    options = {"loss": "poisson", "penalty": "l2", "fit_intercept": True, "offset": offset}
    found = hingejax.fit(X, y, tol=1e-7, **options)
    assert found.converged
    peer = PoissonRegressor(alpha=2 / exposure.sum(), solver="newton-cholesky", tol=1e-10 / unit)
    peer.fit(X, y / exposure, exposure)
    best = deviance(X, y, peer.coef_, peer.intercept_, offset) + peer.coef_ @ peer.coef_
    assert found.objective == pytest.approx(best, rel=2e-7)
    assert hingejax.fit(X, y, tol=1e-7, warm_start=found, **options).iterations == 0


def test_sweeps_take_over_where_newtons_method_crawls():
    random, frequency = np.random.default_rng(0), 1 / np.arange(1, 4001)
    X = scipy.sparse.csr_array(random.poisson(6 * frequency, (2000, 4000)) * 1.0)
    offset = random.normal(size=2000)
    y = random.poisson(np.exp(offset + X @ random.normal(size=4000) / 15))
    found = hingejax.fit(X, y, loss="poisson", penalty="elastic_net", C=0.3, offset=offset)
    assert found.converged and "dual_ascent" in found.solver


def test_an_exposure_of_next_to_nothing_is_an_example_without_weight():
    X, y = counts()
    is_seen, options = np.arange(len(y)) % 3 > 0, {"loss": "poisson", "tol": 1e-6}
    found = hingejax.fit(X, y * is_seen, offset=np.where(is_seen, 0, -800), **options)
    plain = hingejax.fit(X[is_seen], y[is_seen], **options)
    assert found.converged and found.objective == pytest.approx(plain.objective, rel=2e-6)
