"""The estimators that choose their own alpha."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import make_scorer
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, cross_val_score

from hingejax.estimators import (
    SparseLinearClassifier,
    SparseLinearClassifierCV,
    SparseLinearRegressor,
    SparseLinearRegressorCV,
)

IRIS = load_iris(as_frame=True)
X, SPECIES = IRIS.data, IRIS.target_names[IRIS.target]
rng = np.random.default_rng(0)
RARE = np.where(np.arange(150) % 15 == 0, "yes", "no")
RARE_X = rng.normal(size=(150, 4)) + 0.7 * (RARE == "yes")[:, None]

# A warning that a test does not expect fails it.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("cv", [3, StratifiedKFold(3)])
def test_cross_validation_keeps_to_a_budget(cv):
    search = SparseLinearClassifierCV([1000, 30, 1], loss="log", cv=cv, max_nonzero=2)
    search.fit(X, SPECIES)
    assert search.alpha_ == 30 and search.accuracies_.argmax() == 2
    assert np.count_nonzero(search.coef_) == search.nonzeros_[1]


def test_cross_validation_survives_classes_rarer_than_the_folds():
    labels = np.array(["only"] + ["common"] * 147 + ["pair"] * 2)
    with pytest.warns(UserWarning, match="is empty"):
        search = SparseLinearClassifierCV([1000, 30, 1], loss="log", cv=3).fit(X, labels)
    assert search.coef_.shape == (3, 4) and search.accuracies_[0] == pytest.approx(147 / 149)


def test_log_loss_scores_folds_that_lack_a_class():
    labels = np.where(np.arange(150) < 2, "pair", SPECIES)
    search = SparseLinearClassifierCV([1000, 1], loss="log", cv=3, scoring="neg_log_loss")
    assert search.fit(X, labels).alpha_ == 1 and -0.5 < search.scores_[1] < 0


def test_two_classes_count_each_weight_once():
    options = {"loss": "log", "penalty": "group", "cv": 2}
    nonzero = np.count_nonzero(
        SparseLinearClassifierCV([3], **options).fit(X[50:], SPECIES[50:]).coef_
    )
    search = SparseLinearClassifierCV([3], max_nonzero=nonzero, **options)
    assert search.fit(X[50:], SPECIES[50:]).nonzeros_ == [nonzero] != [0]


def test_a_rare_class_needs_a_scorer_or_weights_and_a_warning_says_so():
    search = SparseLinearClassifierCV([1000, 5], loss="log")
    with pytest.warns(UserWarning, match="alpha=1000, is empty") as caught:
        search.fit(RARE_X, RARE)
    assert caught[0].filename == __file__
    assert search.set_params(scoring="roc_auc").fit(RARE_X, RARE).alpha_ == 5
    for scoring in None, "accuracy":
        search.set_params(scoring=scoring, class_weight="balanced").fit(RARE_X, RARE)
        assert search.alpha_ == 5 and search.scores_[0] == pytest.approx(0.5)


def confidence(classifier, X, y):
    return classifier.predict_proba(X)[y == "setosa", 0].mean()


@pytest.mark.parametrize("scoring", ["f1_macro", "neg_log_loss", "roc_auc_ovr", confidence])
def test_scores_are_those_of_cross_val_score(scoring):
    options, cv = {"loss": "log", "penalty": "l2", "tol": 1e-9}, StratifiedKFold(2)
    search = SparseLinearClassifierCV([30], cv=cv, scoring=scoring, **options).fit(X, SPECIES)
    single = SparseLinearClassifier(30, **options)
    expected = cross_val_score(single, X, SPECIES, cv=cv, scoring=scoring).mean()
    assert search.scores_ == pytest.approx([expected], rel=1e-3)


@pytest.mark.parametrize("scoring", [confidence, make_scorer(lambda y, guess: np.mean(y == guess))])
def test_a_scorer_that_takes_no_weights_is_used_with_one_warning(scoring):
    search = SparseLinearClassifierCV([1000, 1], loss="log", cv=2, scoring=scoring)
    with pytest.warns(UserWarning, match="takes no sample_weight") as caught:
        search.fit(X, SPECIES, sample_weight=1 + IRIS.target)
    assert search.alpha_ == 1 and len(caught) == 1


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
@pytest.mark.parametrize("kind", [SparseLinearClassifierCV, SparseLinearRegressorCV])
def test_a_group_is_held_out_whole(kind, cv):
    groups, held_out = np.arange(150) % 6, []

    def scoring(estimator, X, y):
        held_out.append(X[:, 0])
        return 0.0

    features = np.column_stack([groups, X.iloc[:, 1:]])
    kind([1], cv=cv, scoring=scoring).fit(features, IRIS.target, groups=groups)
    assert sorted(group for fold in held_out for group in set(fold)) == list(range(6))
    assert sum(map(len, held_out)) == 150 and len(held_out) == 3


@pytest.mark.parametrize(
    ("loss", "scoring"),
    [("gaussian", "neg_mean_squared_error"), ("poisson", "neg_mean_poisson_deviance")],
)
def test_a_regressor_chooses_by_its_own_deviance(loss, scoring):
    cv = KFold(2, shuffle=True, random_state=0)
    search = SparseLinearRegressorCV([1000, 3], loss=loss, cv=cv, tol=1e-8).fit(X, IRIS.target)
    single = SparseLinearRegressor(3, loss=loss, tol=1e-8)
    expected = cross_val_score(single, X, IRIS.target, cv=cv, scoring=scoring).mean()
    assert search.alpha_ == 3 and search.scores_[1] == pytest.approx(expected, rel=1e-2)
    assert not hasattr(search, "accuracies_")


def test_a_regressor_fills_its_budget_with_the_true_features():
    target = RARE_X @ [3, 0, -2, 0] + np.random.default_rng(1).normal(size=150)
    search = SparseLinearRegressorCV(max_nonzero=2).fit(RARE_X, target)
    assert np.flatnonzero(search.coef_).tolist() == [0, 2] and search.score(RARE_X, target) > 0.9
