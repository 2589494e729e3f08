"""Least squares on tall data, which is solved from `X^T X` and certified on `X`."""

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, Ridge

import hingejax
from hingejax._cpu import reductions

pytestmark = pytest.mark.kernel


@pytest.fixture
def compressions(monkeypatch):
    calls, compressed = [], reductions.compressed
    monkeypatch.setattr(reductions, "compressed", lambda data: calls.append(1) or compressed(data))
    return calls


def tall(seed):
    """With features of unlike scales, two that are twins, and one that is empty."""
    random = np.random.default_rng(seed)
    X = (random.normal(size=(300, 12)) + random.normal(size=(300, 1))) * random.lognormal(size=12)
    X[:, 0], X[:, 1] = 0, X[:, 2]
    y = X[:, 2:6] @ random.normal(size=4) + random.normal(size=300)
    return X + seed % 2 * 5, y, random.choice([0, 0.5, 2], 300)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("l2", [0, 0.5])
@pytest.mark.parametrize("seed", range(4))
def test_a_path_reaches_scikit_learns_optima(compressions, seed, l2, fit_intercept):
    X, y, shares = tall(seed)
    options = {"fit_intercept": fit_intercept, "sample_weight": shares, "tol": 1e-8}
    penalty = hingejax.ElasticNet(1.0, l2)
    path = hingejax.fit_path(X, y, loss="gaussian", penalty=penalty, Cs=[99, 10, 1], **options)
    assert len(compressions) == 1
    for C, solution in zip(path.Cs, path, strict=True):
        alpha, ratio = C * (1 + 2 * l2) / shares.sum(), 1 / (1 + 2 * l2)
        peer = ElasticNet(alpha, l1_ratio=ratio, fit_intercept=fit_intercept, tol=1e-10)
        w = peer.set_params(max_iter=10**6).fit(X, y, shares).coef_
        optimum = shares @ (peer.predict(X) - y) ** 2 / 2 + C * (abs(w).sum() + l2 * w @ w)
        assert solution.converged and solution.objective == pytest.approx(optimum, rel=1e-7)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("rows", [20, 300])
@pytest.mark.parametrize("seed", range(2))
def test_ridge_regression_has_scikit_learns_weights(compressions, seed, rows, fit_intercept):
    X, y, shares = (each[:rows] for each in tall(seed))
    options = {"fit_intercept": fit_intercept, "sample_weight": shares, "tol": 1e-11}
    found = hingejax.fit(X, y, loss="gaussian", penalty="l2", C=0.5, **options)
    peer = Ridge(1.0, fit_intercept=fit_intercept).fit(X, y, shares)
    assert compressions and found.converged
    np.testing.assert_allclose(found.weights[:, 0], peer.coef_, atol=1e-4)
    np.testing.assert_allclose(found.intercept, peer.intercept_, atol=1e-3)


def test_digits_that_the_products_lose_come_from_the_whole_problem(compressions):
    X, y, _ = tall(0)
    shifted = hingejax.fit(X, y + 1e9, loss="gaussian", fit_intercept=True, tol=1e-4)
    plain = hingejax.fit(X, y, loss="gaussian", fit_intercept=True, tol=1e-8)
    assert compressions and shifted.converged
    assert shifted.objective == pytest.approx(plain.objective, rel=1e-4)


@pytest.mark.parametrize("mean", [1e6, 1e9])
@pytest.mark.parametrize("penalty", ["l2", "elastic_net"])
def test_an_intercept_takes_a_large_mean_and_the_proof_holds(penalty, mean):
    X, y, _ = tall(0)
    options = {"loss": "gaussian", "penalty": penalty, "fit_intercept": True}
    best = hingejax.fit(X, y, tol=1e-12, **options).objective
    found = hingejax.fit(X, y + mean, tol=1e-6, **options)
    assert found.converged and found.objective == pytest.approx(best, rel=1e-6)
