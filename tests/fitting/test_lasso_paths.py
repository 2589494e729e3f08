"""Least squares paths by coordinate descent, whose fits are certified together."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import lasso_path as peer_path

import hingejax
from hingejax._cpu import lasso_path
from hingejax._fitting import lasso

pytestmark = pytest.mark.kernel

SHAPES = {"tall": (400, 20), "wide": (40, 300), "sparse": (200, 300), "full": (100, 10)}


def data(shape, seed=0):
    """With an empty column, two that are twins, and an offset at odd seeds."""
    random = np.random.default_rng(seed)
    X = random.normal(size=SHAPES[shape]) * random.lognormal(0, 0.5, SHAPES[shape][1])
    X = X * (random.random(X.shape) < 0.05) if shape == "sparse" else X + seed % 2 / 2
    X[:, 0], X[:, 1] = 0, X[:, 2]
    y = X[:, 2:8] @ random.normal(size=6) + random.normal(size=len(X)) + seed % 2
    Cs = np.geomspace(2, 0.05, 16) * abs(X.T @ y).max()
    return scipy.sparse.csr_array(X) if shape in ("sparse", "full") else X, y, Cs


def fitted(shape="tall", **options):
    X, y, Cs = data(shape)
    return hingejax.fit_path(X, y, **{"loss": "gaussian", "Cs": Cs} | options)


def solvers(path):
    return [solution.solver for solution in path]


def assert_proven(path, X, y, tol, l2=0, shares=1.0, strengths=1.0, fit_intercept=False):
    for C, solution in zip(path.Cs, path, strict=True):
        w, residual = solution.weights[:, 0], y - solution.dual[:, 0]
        errors = X @ w + solution.intercept - y
        primal = np.sum(shares * errors**2) / 2 + C * np.sum(strengths * (abs(w) + l2 * w**2))
        dual = np.sum(shares * residual * (y - residual / 2))
        excess = np.maximum(abs(X.T @ (shares * residual)) - C * strengths, 0)
        assert l2 or not excess.any()
        dual -= np.sum(excess**2 / (4 * C * l2 * strengths)) if l2 else 0
        assert abs(np.sum(shares * residual)) < 1e-10 if fit_intercept else not solution.intercept
        assert solution.objective == pytest.approx(primal, rel=1e-12)
        assert solution.gap == pytest.approx(1 - dual / primal, abs=1e-12)
        assert solution.converged and solution.gap <= tol


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("l2", [0, 0.5])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", SHAPES)
def test_every_fit_passes_the_check_in_numpy(shape, seed, l2, fit_intercept):
    (X, y, Cs), random = data(shape, seed), np.random.default_rng(seed)
    shares, strengths = random.choice([0, 0.5, 2], len(y)), random.uniform(0.5, 2, X.shape[1])
    path = hingejax.fit_path(
        X,
        y,
        loss="gaussian",
        penalty=hingejax.ElasticNet(1.0, l2),
        Cs=random.permutation(np.append(Cs, Cs[8])),
        sample_weight=shares,
        feature_strengths=strengths,
        fit_intercept=fit_intercept,
        tol=1e-5,
    )
    assert set(solvers(path)) == {"coordinate_descent"}
    assert_proven(path, X, y, 1e-5, l2, shares, strengths, fit_intercept)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_predictions_are_scikit_learns(shape):
    X, y, Cs = data(shape)
    _, peer, _ = peer_path(X, y, alphas=Cs / len(y), tol=1e-12, max_iter=10**5)
    np.testing.assert_allclose(X @ fitted(shape, tol=1e-9).weights[..., 0].T, X @ peer, atol=1e-3)


def test_batches_of_any_size_give_the_same_weights(monkeypatch):
    whole = fitted()
    monkeypatch.setattr(lasso, "MOST_ENTRIES", 1500)
    in_threes = fitted()
    assert set(solvers(in_threes)) == {"coordinate_descent"}
    np.testing.assert_array_equal(in_threes.weights, whole.weights)


def test_newtons_method_takes_over_where_descent_is_slow(monkeypatch):
    monkeypatch.setattr(lasso_path, "MOST_PASSES", 3)
    monkeypatch.setattr(lasso, "MOST_ENTRIES", 1500)
    path = fitted("wide", tol=1e-6)
    assert solvers(path)[0] == "coordinate_descent" and "newton" in solvers(path)[-1]
    assert_proven(path, *data("wide")[:2], 1e-6)


def test_a_wrong_proposal_is_never_certified(monkeypatch):
    def spoiled(*given, propose=lasso_path.propose):
        for index, (weights, steps) in enumerate(propose(*given)):
            yield weights * (0.8 if index == 10 else 1), steps

    monkeypatch.setattr(lasso_path, "propose", spoiled)
    path = fitted()
    assert solvers(path) == 10 * ["coordinate_descent"] + 6 * ["newton"]
    assert_proven(path, *data("tall")[:2], 1e-3)


@pytest.mark.parametrize("limit", [{"max_iter": 0}, {"time_limit": 0}])
def test_the_limits_hold(limit):
    with pytest.warns(hingejax.ConvergenceWarning, match="limit"):
        assert not fitted(**limit).nonzeros.any()


def test_progress_sees_each_fit_and_changes_none():
    seen = []
    path = fitted(progress=seen.append)
    assert [(each.C, each.gap) for each in seen] == list(zip(path.Cs, path.gaps, strict=True))
    np.testing.assert_array_equal([each.weights for each in seen], fitted().weights)


@pytest.mark.parametrize("option", [{"history": True}, {"solver": "newton"}, {"sparsest": True}])
def test_what_it_cannot_do_is_left_to_single_fits(option):
    assert "coordinate_descent" not in solvers(fitted(**option))


def test_a_fit_pays_for_its_own_rounding_alone():
    (X, y, Cs), options = data("tall"), {"loss": "gaussian", "fit_intercept": True}
    few, many = (hingejax.fit_path(X + 1e10, y, Cs=[Cs[8]] * n, **options) for n in (6, 200))
    assert solvers(many)[0] == "coordinate_descent"
    assert many.gaps[0] == pytest.approx(few.gaps[0], rel=0.05)
