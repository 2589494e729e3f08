"""Choosing C on a dev set, by cross-validation and within a budget."""

import numpy as np
import pytest
import scipy.sparse

import hingejax
from hingejax.selection import _splits, choose_C

rng = np.random.default_rng(0)
y = np.arange(60) % 3
X, DEV_X = (rng.normal(size=(60, 6)) + 2 * np.eye(3, 6)[y] for _ in range(2))
OPTIONS = {"loss": "log", "penalty": "l1", "Cs": [1, 1000, 15, 2000]}


def correct(solution, X, y):
    return (X @ solution.weights).argmax(axis=1) == y


def test_the_most_accurate_model_on_the_dev_set_is_chosen():
    unseen = np.where(np.arange(60) < 6, -1, y)
    chosen = choose_C(X, y, dev=(scipy.sparse.coo_matrix(DEV_X), unseen), **OPTIONS)
    index = OPTIONS["Cs"].index(chosen.C)
    assert chosen.accuracies[index] == chosen.accuracies.max() > 0.6
    assert chosen.accuracies[index] == correct(chosen.solution, DEV_X[6:], y[6:]).sum() / 60
    assert chosen.nonzeros[index] == chosen.solution.nonzero


def test_a_budget_excludes_larger_models_and_ties_go_to_the_larger_C():
    sizes = choose_C(X, y, dev=(X, y), **OPTIONS).nonzeros
    assert choose_C(X, y, dev=(X, y), max_nonzero=sizes[2], **OPTIONS).C == 15
    assert choose_C(X, y, dev=(X, y), max_nonzero=0, **OPTIONS).C == 2000
    with pytest.raises(ValueError, match=f"the smallest has {sizes[2]}"):
        choose_C(X, y, dev=(X, y), max_nonzero=0, **OPTIONS | {"Cs": [1, 2, 3, 15]})


def test_cross_validation_pools_weighted_held_out_accuracy():
    halves = np.arange(30), np.arange(30, 60)
    weights = 1.0 + y
    chosen = choose_C(X, y, folds=[halves, halves[::-1]], sample_weight=weights, **OPTIONS)
    expected = 0
    for kept, held in halves, halves[::-1]:
        solution = hingejax.fit(X[kept], y[kept], loss="log", C=15, sample_weight=weights[kept])
        expected += correct(solution, X[held], y[held]) @ weights[held] / weights.sum()
    assert chosen.accuracies[2] == pytest.approx(expected)


@pytest.mark.parametrize("folds", [2, 5, 100])
def test_every_fold_trains_on_every_class_however_rare(folds):
    labels = np.array([0] * 11 + [1] * 2 + [3])
    splits = _splits(labels, folds, seed=0)
    assert sorted(row for _, held in splits for row in held) == list(range(13))
    for kept, held in splits:
        assert set(labels[kept]) == {0, 1, 3}
        assert sorted([*kept, *held]) == list(range(14)) and held.size


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"folds": 1}, "folds must be"),
        ({"folds": []}, "folds holds no"),
        ({"max_nonzero": -1}, "max_nonzero must be"),
        ({"dev": (X[:, :2], y)}, "the features of X"),
        ({"dev": (X, y[:5])}, "a label for each"),
        ({"dev": (X * np.nan, y)}, "NaN"),
        ({"dev": (X, y.astype(str))}, "class indices"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        choose_C(X, y, **arguments)


def test_a_loss_with_one_score_is_refused_and_not_scored_as_one_class():
    with pytest.raises(ValueError, match="a score for each class"):
        choose_C(X, y % 2, dev=(X, y % 2), loss="logistic", Cs=[1])
