"""The scikit-learn classifiers."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hingejax.estimators import SparseLinearClassifier, SparseLinearClassifierCV

IRIS = load_iris(as_frame=True)
X, SPECIES = IRIS.data, IRIS.target_names[IRIS.target]
STOPS_AT_TOL = "each fit stops at its tolerance, so two agree to less than 1e-7"


# The checks use dozens of shapes. With one alpha, the two classifiers share their compilations.
@parametrize_with_checks(
    [SparseLinearClassifier(), SparseLinearClassifierCV([1.0], cv=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": STOPS_AT_TOL,
        "check_sample_weight_equivalence_on_sparse_data": STOPS_AT_TOL,
    },
)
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


@pytest.mark.parametrize("cv", [3, StratifiedKFold(3)])
def test_cross_validation_keeps_to_a_budget(cv):
    search = SparseLinearClassifierCV([1000, 30, 1], loss="log", cv=cv, max_nonzero=2)
    search.fit(X, SPECIES)
    assert search.alpha_ == 30 and search.accuracies_.argmax() == 2
    assert np.count_nonzero(search.coef_) == search.nonzeros_[1]


def test_cross_validation_survives_classes_rarer_than_the_folds():
    labels = np.array(["only"] + ["common"] * 147 + ["pair"] * 2)
    search = SparseLinearClassifierCV([1000, 30, 1], loss="log", cv=3).fit(X, labels)
    assert search.coef_.shape == (3, 4) and search.accuracies_[0] == pytest.approx(147 / 149)


def test_stopping_short_warns_in_scikit_learns_terms():
    with pytest.warns(ConvergenceWarning, match="gap"):
        classifier = SparseLinearClassifier(max_iter=1, tol=1e-9).fit(X, SPECIES)
    assert classifier.gap_ > 1e-9


@pytest.mark.parametrize("parameter", [{"alpha": 0}, {"loss": "poisson"}, {"l1_ratio": 2}])
def test_bad_parameters_are_named(parameter):
    with pytest.raises(ValueError, match=next(iter(parameter))):
        SparseLinearClassifier(**parameter).fit(X, SPECIES)
