"""The scikit-learn estimators."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import hingejax
from hingejax.estimators import (
    SparseLinearClassifier,
    SparseLinearClassifierCV,
    SparseLinearRegressor,
    SparseLinearRegressorCV,
)

IRIS = load_iris(as_frame=True)
X, SPECIES = IRIS.data, IRIS.target_names[IRIS.target]
STOPS_AT_TOL = "each fit stops at its tolerance, so two agree to less than 1e-7"


@parametrize_with_checks(
    [
        SparseLinearClassifier(),
        SparseLinearClassifierCV([1.0], cv=2),
        SparseLinearRegressor(),
        SparseLinearRegressorCV([1.0], cv=2),
        SparseLinearRegressor(loss="poisson"),
        SparseLinearRegressorCV([1.0], cv=2, loss="poisson"),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": STOPS_AT_TOL,
        "check_sample_weight_equivalence_on_sparse_data": STOPS_AT_TOL,
    },
)
@pytest.mark.filterwarnings("ignore:the chosen model")
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("rows", "their_C"), [(slice(None), 1 / 4), (slice(50, None), 1 / 2)])
def test_alpha_is_our_C_and_probabilities_match_scikit_learn(rows, their_C):
    class_weight = {"virginica": 3}
    ours = SparseLinearClassifier(2, loss="log", penalty="l2", class_weight=class_weight, tol=1e-8)
    theirs = LogisticRegression(C=their_C, class_weight=class_weight, tol=1e-10, max_iter=10_000)
    for classifier in ours, theirs:
        classifier.fit(X[rows], SPECIES[rows])
    assert ours.gap_ <= 1e-8
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-2)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-2)


def test_a_searched_pipeline_survives_pickling():
    pipeline = make_pipeline(StandardScaler(), SparseLinearClassifier())
    search = GridSearchCV(pipeline, {"sparselinearclassifier__alpha": [1e4, 1]}, cv=3)
    search = pickle.loads(pickle.dumps(search.fit(X, SPECIES)))
    assert search.best_estimator_[-1].alpha == 1
    assert np.mean(search.predict(X) == SPECIES) > 0.9
    assert not hasattr(search, "predict_proba")


@pytest.mark.parametrize("their_ratio", [1, 0.4, 0])
def test_least_squares_matches_scikit_learns_elastic_net(their_ratio):
    features, target, their_alpha = X.iloc[:, :3], X.iloc[:, 3], 0.05
    theirs = ElasticNet(their_alpha, l1_ratio=their_ratio, tol=1e-10, max_iter=100_000)
    ours = SparseLinearRegressor(
        len(X) * their_alpha * (1 + their_ratio) / 2,
        penalty="elasticnet",
        l1_ratio=2 * their_ratio / (1 + their_ratio),
        tol=1e-9,
    )
    for regressor in ours, theirs:
        regressor.fit(features, target)
    assert ours.gap_ <= 1e-9 and isinstance(ours.intercept_, float)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    np.testing.assert_allclose(ours.predict(features), theirs.predict(features), atol=1e-3)


def test_poisson_regression_matches_scikit_learns():
    features, counts = X.iloc[:, :3], np.random.default_rng(0).poisson(X.iloc[:, 3])
    ours = SparseLinearRegressor(len(X) * 0.1 / 2, loss="poisson", penalty="l2", tol=1e-9)
    theirs = PoissonRegressor(alpha=0.1, tol=1e-10)
    for regressor in ours, theirs:
        regressor.fit(features, counts)
    np.testing.assert_allclose(ours.predict(features), theirs.predict(features), rtol=1e-3)


@pytest.mark.parametrize(("l1_ratio", "penalty"), [(0, "l2"), (1, "l1")])
def test_the_ends_of_the_elastic_net_are_l1_and_l2(l1_ratio, penalty):
    end = SparseLinearClassifier(penalty="elasticnet", l1_ratio=l1_ratio).fit(X, SPECIES)
    pure = SparseLinearClassifier(penalty=penalty).fit(X, SPECIES)
    assert end.gap_ <= 1e-3 and end.objective_ == pytest.approx(pure.objective_, rel=1e-3)


def test_one_number_weighs_every_example():
    doubled = SparseLinearClassifier(2).fit(X, SPECIES, sample_weight=2)
    plain = SparseLinearClassifier(1).fit(X, SPECIES)
    assert doubled.objective_ == pytest.approx(2 * plain.objective_, rel=1e-3)


@pytest.mark.parametrize("estimator", [SparseLinearClassifier(), SparseLinearRegressor()])
@pytest.mark.parametrize("classes", [2, 3])
def test_sparsify_shrinks_a_pickle_and_changes_no_answer(estimator, classes):
    wide = scipy.sparse.csr_matrix(np.pad(X, [(0, 0), (0, 5000)]))
    fitted = clone(estimator).fit(wide, IRIS.target.clip(upper=classes - 1))
    coef, predicted = fitted.coef_, fitted.predict(wide)
    stored = pickle.dumps(fitted.sparsify())
    assert len(stored) < 2000 < coef.nbytes / 10
    for rows in wide, scipy.sparse.csr_array(wide), wide.toarray():
        np.testing.assert_allclose(pickle.loads(stored).predict(rows), predicted, strict=True)
    np.testing.assert_array_equal(fitted.densify().coef_, coef, strict=True)


@pytest.mark.parametrize("rows", [slice(None), slice(50, None)])
def test_a_saved_model_predicts_as_the_classifier_does(rows, tmp_path):
    search = SparseLinearClassifierCV([5], cv=2, class_weight={"virginica": np.int64(2)})
    nonzero = np.count_nonzero(search.fit(X[rows], SPECIES[rows]).coef_)
    search.sparsify().to_model().save(tmp_path / "iris.model")
    model = hingejax.Model.load(tmp_path / "iris.model")
    predicted = np.array(model.labels)[model.predict(X[model.features].to_numpy())]
    assert predicted.tolist() == search.predict(X).tolist()
    assert model.nonzero == nonzero and model.settings["C"] == 5 and model.outcome["converged"]
    with pytest.raises(ValueError, match="no two may share"):
        search.to_model(features="aabc")


def test_the_commands_serve_a_model_of_scikit_learns_svmlight_rows(tmp_path):
    labels, paths = IRIS.target.astype(float), (tmp_path / "iris.model", tmp_path / "iris.svm")
    classifier = SparseLinearClassifier().fit(X.to_numpy(), labels)
    classifier.to_model().save(paths[0])
    dump_svmlight_file(X, labels, str(paths[1]))
    command = f"--model={paths[0]}", f"--input={paths[1]}"
    printed = subprocess.check_output([sys.executable, "-m", "hingejax", "predict", *command])
    assert printed.split() == [b"%d" % label for label in classifier.predict(X.to_numpy())]


def test_a_pickle_older_than_a_parameter_takes_its_default():
    older = SparseLinearClassifierCV([2.0])
    del older.scoring
    assert clone(pickle.loads(pickle.dumps(older))).get_params()["scoring"] is None


@pytest.mark.parametrize("category", [ConvergenceWarning, hingejax.ConvergenceWarning])
def test_stopping_short_warns_once_in_either_librarys_terms(category):
    with pytest.warns(category, match="gap") as caught:
        classifier = SparseLinearClassifier(max_iter=1, tol=1e-9).fit(X, SPECIES)
    assert classifier.gap_ > 1e-9 and len(caught) == 1
    assert isinstance(pickle.loads(pickle.dumps(caught[0].message)), category)


def test_a_fit_runs_under_the_programs_own_warning_filters(monkeypatch):
    """`catch_warnings` swaps them for every thread, and overlapping fits restore the wrong ones."""
    fit, seen = hingejax.fit, []

    def spy(*arguments, **options):
        seen.append(warnings.filters)
        return fit(*arguments, **options)

    monkeypatch.setattr(hingejax, "fit", spy)
    SparseLinearClassifier().fit(X, SPECIES)
    assert seen[0] is warnings.filters


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (SparseLinearClassifier(0), 'use penalty="l2" with a small alpha'),
        (SparseLinearRegressorCV([1, 0]), 'use penalty="l2" with a small alpha'),
        (SparseLinearClassifier(-1), "alpha must be positive and finite"),
        (SparseLinearClassifier(loss="poisson"), 'loss must be "hinge" or "log"'),
        (SparseLinearRegressor(loss="log"), 'loss must be "gaussian" or "poisson"'),
        (SparseLinearClassifier(l1_ratio=2), "l1_ratio"),
        (SparseLinearClassifierCV(scoring="auk"), "auk"),
        (SparseLinearClassifierCV(scoring=["accuracy", "f1"]), "one scorer"),
    ],
)
def test_bad_parameters_are_named(estimator, cause):
    with pytest.raises(ValueError, match=cause):
        estimator.fit(X, IRIS.target)
