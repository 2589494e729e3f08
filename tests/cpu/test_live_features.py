"""Sweeps on wide dense data keep to a working set of features, and are certified on them all."""

import numpy as np
import pytest

import hingejax
from experiments.benchmark import campaign
from hingejax._cpu.live_features import LiveFeatures
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.kernel


@pytest.fixture
def sets(monkeypatch):
    chosen, reduction = [], LiveFeatures._reduction
    monkeypatch.setattr(
        LiveFeatures, "_reduction", lambda *given: chosen.append(given[-1]) or reduction(*given)
    )
    return chosen


def profiles(classes, seed=0):
    """Genes with a few strong factors and large means, of which one in a hundred tells."""
    random = np.random.default_rng(seed)
    y, tells = np.arange(120) % classes, random.random(4_000) < 0.01
    X = random.normal(size=(120, 3)) @ random.normal(size=(3, 4_000)) + random.normal(7, 2, 4_000)
    return X + random.normal(size=X.shape) + (random.normal(size=(classes, 4_000)) * tells)[y], y


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 6])
def test_hinge_with_l1_never_sweeps_most_features(sets, classes, fit_intercept):
    X, y = profiles(classes)
    options = {"loss": "hinge", "penalty": "l1", "C": 3.0, "fit_intercept": fit_intercept}
    Objective(X, y, **options).assert_solved(hingejax.fit(X, y, **options), 1e-3)
    assert 0 < max(map(np.mean, sets)) < 0.5


def test_a_feature_that_tells_only_beside_another_joins_later(sets):
    """The second feature measures the first one's noise, and alone says nothing of the label."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 3_000)), np.arange(200) % 2
    X[:, 1] -= np.where(y, X[y == 1, 1].mean(), X[y == 0, 1].mean())
    X[:, 0] = X[:, 1] + y - 0.5
    solution = hingejax.fit(X, y, loss="hinge", penalty="l1", C=5.0)
    Objective(X, y, "hinge", "l1", 5.0).assert_solved(solution, 1e-3)
    assert not sets[0][1] and solution.weights[:2].all()


def test_a_warm_start_keeps_its_weights_in_the_first_set(sets):
    X, y = profiles(3)
    start = hingejax.fit(X, y, C=6.0)
    sets.clear()
    Objective(X, y, "hinge", "l1", 3.0).assert_solved(
        hingejax.fit(X, y, C=3.0, warm_start=start), 1e-3
    )
    assert sets[0][start.weights.any(axis=1)].all()


@pytest.mark.parametrize("penalty", ["l1", "elastic_net", "group"])
@pytest.mark.parametrize("loss", ["hinge", "quantile"])
def test_with_free_features_and_unequal_weights(sets, loss, penalty):
    drawn = campaign.draw(1)._replace(loss=loss, penalty=penalty, C=2.0, tol=1e-3, call="fit")
    drawn = drawn._replace(examples=80, features=1_500, classes=4, density=1.0, intercept=True)
    drawn = drawn._replace(offset=3.0, decades=2.0, sample_decades=2.0, class_decades=0, free=2)
    found = campaign.attempt(drawn, time_limit=np.inf)
    assert found["status"] == hingejax.Status.CONVERGED and found["gap"] <= 1e-3
    assert sets and all(kept[[0, 1, -1]].all() for kept in sets)
