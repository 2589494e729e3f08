"""Poisson loss by sweeps, and with exposures."""

import numpy as np
import pytest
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
def test_sweeps_reach_the_optimum_of_newtons_method(is_dense, penalty, rate):
    X, y = counts(rate)
    X = X[:, :60].toarray() if is_dense else X
    options = {"loss": "poisson", "penalty": penalty, "C": rate**0.5, "fit_intercept": True}
    swept, best = (
        hingejax.fit(X, y, solver=solver, tol=1e-5, **options)
        for solver in ("dual_ascent", "newton")
    )
    assert swept.converged and swept.backend == "kernel"
    assert swept.objective == pytest.approx(best.objective, rel=1e-5)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_exposures_get_sweeps_and_the_optimum_of_scikit_learn(unit):
    exposure = unit * np.random.default_rng(1).lognormal(size=1500)
    (X, y), offset = counts(1 / unit, exposure), np.log(exposure)
    options = {"loss": "poisson", "penalty": "l2", "fit_intercept": True, "offset": offset}
    found = hingejax.fit(X, y, tol=1e-7, **options)
    assert found.converged and found.solver.startswith("dual_ascent")
    peer = PoissonRegressor(alpha=2 / exposure.sum(), solver="newton-cholesky", tol=1e-10 / unit)
    peer.fit(X, y / exposure, exposure)
    best = deviance(X, y, peer.coef_, peer.intercept_, offset) + peer.coef_ @ peer.coef_
    assert found.objective == pytest.approx(best, rel=2e-7)
    assert hingejax.fit(X, y, tol=1e-7, warm_start=found, **options).iterations == 0


def test_an_exposure_of_next_to_nothing_is_an_example_without_weight():
    X, y = counts()
    is_seen, options = np.arange(len(y)) % 3 > 0, {"loss": "poisson", "tol": 1e-6}
    found = hingejax.fit(X, y * is_seen, offset=np.where(is_seen, 0, -800), **options)
    plain = hingejax.fit(X[is_seen], y[is_seen], **options)
    assert found.converged and found.objective == pytest.approx(plain.objective, rel=2e-6)
