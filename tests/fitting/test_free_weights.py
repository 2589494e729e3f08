"""Weights without a penalty absorb an offset of the features, which so changes no optimum."""

import numpy as np
import pytest

import hingejax
from experiments.benchmark import campaign

pytestmark = pytest.mark.kernel
LOSSES = ["hinge", "log", "logistic", "squared_hinge", "gaussian", "poisson"]
FREE = np.array([True, True, False, False, False, False])


def drawn(loss, seed, rows=60):
    """The features have so few digits that any offset here adds to them exactly."""
    random = np.random.default_rng(seed)
    X = np.round(1024 * random.normal(size=(rows, 6))) / 1024
    scores = X @ random.normal(size=(6, 3)) / 2 + random.gumbel(size=(rows, 3))
    labels = {
        "logistic": scores[:, 0] > scores[:, 1],
        "gaussian": scores[:, 0],
        "poisson": random.poisson(np.exp(scores[:, 0] / 3)),
    }
    return X, labels.get(loss, scores.argmax(axis=1))


def assert_true_bound(solution, best):
    assert solution.objective * (1 - solution.gap) <= best.objective * (1 + 1e-9)


@pytest.mark.parametrize("offset", [3e5, 1e7])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", LOSSES)
def test_free_features_with_a_large_offset_are_proven(loss, penalty, offset):
    options = {"loss": loss, "penalty": penalty, "feature_strengths": ~FREE, "fit_intercept": True}
    for seed, rows in enumerate([60, 200, 600]):
        X, y = drawn(loss, seed, rows)
        solution = hingejax.fit(X + offset * FREE, y, **options)
        assert solution.converged
        assert_true_bound(solution, hingejax.fit(X, y, tol=1e-9, **options))


@pytest.mark.filterwarnings("ignore::hingejax.ConvergenceWarning")
@pytest.mark.parametrize("offset", [1e9, 1e11])
@pytest.mark.parametrize("strengths", [~FREE, np.ones(6)], ids=["free", "intercept"])
@pytest.mark.parametrize("loss", LOSSES)
def test_an_offset_that_leaves_few_digits_gives_no_false_bound(loss, strengths, offset):
    options = {"loss": loss, "penalty": "l2", "feature_strengths": strengths, "fit_intercept": True}
    for seed in range(3):
        X, y = drawn(loss, seed)
        solution = hingejax.fit(X + offset * FREE, y, tol=1e-6, max_iter=60, **options)
        assert_true_bound(solution, hingejax.fit(X, y, tol=1e-9, **options))


@pytest.mark.filterwarnings("ignore::hingejax.ConvergenceWarning")
@pytest.mark.parametrize("offset", [2.0**45, 2.0**49])
@pytest.mark.parametrize("constant", ["intercept", "column", "dummies"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_feature_whose_last_bits_alone_vary_gives_no_false_bound(loss, constant, offset):
    X, y = drawn(loss, 0)
    is_odd = np.arange(60) % 2
    columns = {"intercept": [], "column": [0.3 + 0 * is_odd], "dummies": [is_odd, 1 - is_odd]}
    X = np.column_stack([np.round(2 * X) / 2, *columns[constant]])
    is_first = np.arange(X.shape[1]) == 0
    strengths = ~is_first & (np.arange(X.shape[1]) < 6)
    options = {"loss": loss, "feature_strengths": strengths}
    options["fit_intercept"] = constant == "intercept"
    solution = hingejax.fit(X + offset * is_first, y, max_iter=60, **options)
    assert_true_bound(solution, hingejax.fit(X, y, tol=1e-9, **options))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_tolerance_within_the_rounding_of_the_scores_is_named_as_the_limit(loss):
    X, y = drawn(loss, 0)
    options = {"loss": loss, "penalty": "l2", "fit_intercept": True, "tol": 1e-7}
    with pytest.warns(hingejax.ConvergenceWarning, match="float64"):
        solution = hingejax.fit(X + 1e12 * FREE, y, **options)
    assert solution.status == hingejax.Status.PRECISION_LIMIT and solution.gap < 1e-2


def test_weights_that_are_free_in_one_class_are_proven():
    (X, y), strengths = drawn("log", 0), np.ones((6, 3))
    strengths[0, 0] = strengths[1, 1] = 0
    options = {
        "loss": "log",
        "penalty": "l2",
        "feature_strengths": strengths,
        "fit_intercept": True,
    }
    solution = hingejax.fit(X + 1e7 * FREE, y, **options)
    assert solution.converged
    assert_true_bound(solution, hingejax.fit(X, y, tol=1e-9, **options))


def test_weights_that_hide_each_other_in_some_classes_are_proven():
    (X, y), strengths = drawn("log", 0), np.ones((6, 3))
    X[:, 0], strengths[:2, :2] = 1, 0
    options = {"loss": "log", "penalty": "l2", "feature_strengths": strengths}
    solution = hingejax.fit(X + 1e6 * np.eye(6)[1], y, **options)
    assert solution.converged
    assert_true_bound(solution, hingejax.fit(X + 1e6 * np.eye(6)[1], y, tol=1e-7, **options))


@pytest.mark.filterwarnings("ignore::hingejax.ConvergenceWarning")
def test_penalized_weights_may_cancel_each_others_offsets():
    random, options = np.random.default_rng(2), {"penalty": "l2", "fit_intercept": True}
    X = np.round(1024 * random.normal(size=(300, 2))) / 1024
    y = X[:, 0] - X[:, 1] + random.logistic(size=300) > 0
    solution = hingejax.fit(X + 1e11, y, tol=1e-6, max_iter=200, **options)
    assert_true_bound(solution, hingejax.fit(X, y, tol=1e-9, **options))


@pytest.mark.parametrize("unit", [1e-50, 1e50])
def test_the_allowance_for_rounding_has_the_unit_of_the_examples_weights(unit):
    X, y = drawn("log", 0)
    options = {"loss": "log", "feature_strengths": ~FREE, "fit_intercept": True, "tol": 1e-6}
    plain = hingejax.fit(X + 1e8 * FREE, y, **options)
    scaled = hingejax.fit(X + 1e8 * FREE, y, C=unit, sample_weight=np.full(60, unit), **options)
    assert scaled.converged and scaled.gap == pytest.approx(plain.gap, rel=0.5)


def test_free_features_that_differ_only_by_rounding_are_fitted_to_the_end():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 3))
    X[:, 2] = X[:, 0] + X[:, 1]
    options = {"loss": "logistic", "feature_strengths": [0, 0, 0], "fit_intercept": True}
    assert hingejax.fit(X.astype("f4"), random.random(60) < 0.5, **options).converged


@pytest.mark.parametrize("loss", LOSSES)
def test_a_free_feature_that_is_constant_but_for_rounding_changes_nothing(loss):
    X, y = drawn(loss, 0, 600)
    parts = np.random.default_rng(0).random((600, 7))
    total = (parts / parts.sum(axis=1, keepdims=True)).sum(axis=1)
    options = {"loss": loss, "fit_intercept": True}
    found = hingejax.fit(np.column_stack([X, total]), y, feature_strengths=[1] * 6 + [0], **options)
    assert np.ptp(total) and found.converged and abs(found.weights).max() < 100
    assert found.objective == pytest.approx(hingejax.fit(X, y, **options).objective, rel=1e-3)


@pytest.mark.filterwarnings("ignore::hingejax.NoMinimumWarning")
@pytest.mark.parametrize("seed", [26062, 27574])
def test_vast_free_weights_do_not_lift_the_bound_over_the_objective(seed):
    X, y, options = campaign.generate(problem := campaign.draw(seed))
    assert hingejax.fit(X, y, C=problem.C, tol=problem.tol, **options).converged


@pytest.mark.filterwarnings("ignore::hingejax.ConvergenceWarning")
@pytest.mark.parametrize(
    ("seed", "loss", "penalty", "offset", "C"),
    [
        (35, "logistic", "elastic_net", 1e4, 1e-6),
        (82, "gaussian", "l2", 10**6.5, 1e-4),
        (66, "squared_hinge", "l2", 10**5.5, 1e-5),
        (321, "squared_hinge", "elastic_net", 1e7, 1e-5),
        (675, "squared_hinge", "elastic_net", 10**5.5, 1e-6),
    ],
)
def test_beside_a_vast_intercept_the_stored_dual_proves_the_gap(seed, loss, penalty, offset, C):
    changes = {"loss": loss, "penalty": penalty, "offset": offset, "C": C, "tol": 1e-6}
    changes |= {"call": "fit", "classes": 2, "intercept": True, "class_decades": 0}
    found = campaign.attempt(campaign.draw(seed)._replace(**changes), time_limit=np.inf)
    assert found["gap"] <= 1e-6 or found["status"] == hingejax.Status.PRECISION_LIMIT


def test_an_outlier_does_not_hide_a_free_features_other_rows():
    X, y = drawn("logistic", 0)
    options = {"loss": "logistic", "feature_strengths": ~FREE, "fit_intercept": True}
    best = hingejax.fit(X, y, tol=1e-9, **options)
    outlier = 1e11 * np.sign(best.weights[0, 0]) * np.eye(1, 6)
    solution = hingejax.fit(np.vstack([X, outlier]), np.append(y, True), **options)
    assert solution.converged
    assert_true_bound(solution, best)


@pytest.mark.parametrize("backend", ["auto", "jax"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.filterwarnings("ignore::hingejax.EmptyModelWarning")
def test_if_one_class_has_all_the_weight_the_intercept_ends_the_fit(classes, penalty, backend):
    X, y = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % classes
    options = {"loss": "log", "penalty": penalty, "fit_intercept": True, "backend": backend}
    solution = hingejax.fit(X, y, sample_weight=1.0 * (y == 1), max_iter=5, **options)
    assert solution.converged and solution.objective < 1e-24
    assert not solution.nonzero and solution.intercept.argmax() == 1
