"""Choosing C on a dev set, by cross-validation and within a budget."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import sklearn.metrics

import hingejax
from hingejax.selection import Selection, best_index, choose_C
from hingejax.selection.folds import make_splits

rng = np.random.default_rng(0)
y = np.arange(60) % 3
X, DEV_X = (rng.normal(size=(60, 6)) + 2 * np.eye(3, 6)[y] for _ in range(2))
OPTIONS = {"loss": "log", "penalty": "l1", "Cs": [1, 1000, 15, 2000]}
RARE = (np.arange(60) % 10 == 0).astype(int)
RARE_X, RARE_DEV_X = (rng.normal(size=(60, 6)) + 0.8 * RARE[:, None] for _ in range(2))
RARE_OPTIONS = {"loss": "log", "fit_intercept": True, "Cs": [1000, 2.5]}

# A warning that a test does not expect fails it.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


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
    splits = make_splits(labels, folds, seed=0)
    assert sorted(row for _, held in splits for row in held) == list(range(13))
    for kept, held in splits:
        assert set(labels[kept]) == {0, 1, 3}
        assert sorted([*kept, *held]) == list(range(14)) and held.size


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"folds": 1}, "folds must be"),
        ({"folds": []}, "folds holds no"),
        ({"metric": "f1"}, "choose from accuracy"),
        ({"metric": "log_loss"}, "needs the probabilities"),
        ({"dev": (X, y + 0.5)}, "class indices"),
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


def test_a_function_judges_a_loss_with_one_score():
    def fit_of(solution, X, y, sample_weight):
        return -np.average((X @ solution.weights[:, 0] - y) ** 2, weights=sample_weight)

    dev = DEV_X, DEV_X[:, 0]
    chosen = choose_C(X, X[:, 0], dev=dev, loss="gaussian", Cs=[1000, 1], metric=fit_of)
    assert chosen.C == 1 and np.isnan(chosen.accuracies).all()
    assert chosen.metric_values[0] == pytest.approx(-np.mean(DEV_X[:, 0] ** 2))


@pytest.mark.parametrize("held_out", [{"folds": 3}, {"dev": (RARE_DEV_X, RARE)}])
class TestARareClass:
    def test_accuracy_chooses_the_empty_model_and_says_so(self, held_out):
        with pytest.warns(UserWarning, match="C=1000, is empty") as caught:
            chosen = choose_C(RARE_X, RARE, **held_out, **RARE_OPTIONS)
        assert chosen.accuracies[0] == pytest.approx(0.9)
        assert [warning.filename for warning in caught] == [__file__]

    @pytest.mark.parametrize("class_weight", ["balanced", {1: 9}])
    def test_held_out_examples_count_by_class_weights(self, held_out, class_weight):
        chosen = choose_C(RARE_X, RARE, class_weight=class_weight, **held_out, **RARE_OPTIONS)
        assert chosen.C == 2.5 and chosen.accuracies[0] == pytest.approx(0.5)

    def test_auc_sees_what_accuracy_misses(self, held_out):
        chosen = choose_C(RARE_X, RARE, metric="auc", **held_out, **RARE_OPTIONS)
        assert chosen.C == 2.5 and chosen.metric_values[0] == pytest.approx(0.5)
        assert chosen.accuracies[0] == pytest.approx(0.9)


def test_the_smallest_log_loss_wins():
    chosen = choose_C(X, y, dev=(DEV_X, y), metric="log_loss", **OPTIONS)
    assert chosen.C == 1 and chosen.metric_values[1] == pytest.approx(np.log(3))


def test_predictions_are_pooled_since_a_fold_may_lack_a_class():
    folds = [(np.arange(60), np.flatnonzero(y == k)) for k in range(3)]
    chosen = choose_C(X, y, folds=folds, metric="macro_f1", **OPTIONS)
    predicted = (X @ chosen.solution.weights).argmax(axis=1)
    expected = sklearn.metrics.f1_score(y, predicted, average="macro")
    assert chosen.metric_values.max() == pytest.approx(expected)
    with pytest.raises(ValueError, match="for AUC two classes"):
        choose_C(X, y, folds=folds, metric="auc", **OPTIONS)
    chosen = choose_C(X, y, folds=[*folds, (np.arange(60),) * 2], metric="auc", **OPTIONS)
    assert chosen.metric_values[1] == pytest.approx(0.5)


def test_values_that_differ_only_by_rounding_tie():
    assert best_index([1, 2, 4], [0.1 + 0.2, 0.3, np.nan]) == 1


def test_a_selection_is_still_a_tuple_of_five():
    chosen = pickle.loads(pickle.dumps(choose_C(X, y, dev=(X, y), metric="auc", **OPTIONS)))
    C, _, _, accuracies, _ = chosen
    assert C == 1 and accuracies[1] == pytest.approx(1 / 3)
    assert chosen.metric_values[1] == pytest.approx(0.5)
    assert Selection(*chosen).metric_values is accuracies


@pytest.mark.parametrize(("Cs", "advice"), [([1000, 15], "smaller"), ([1.001, 1], "larger")])
def test_a_choice_at_an_end_warns_only_on_a_default_grid(Cs, advice):
    choose_C(X, y, dev=(DEV_X, y), loss="log", Cs=Cs)
    with pytest.warns(UserWarning, match=f"end of the default grid; try {advice}"):
        choose_C(X, y, dev=(DEV_X, y), loss="log", Cs=Cs, default_grid=True)


@pytest.mark.parametrize(
    "grid",
    [{}, {"Cs": [1000, 0.1], "default_grid": True}, {"Cs": [0.2, 0.1], "default_grid": True}],
)
@pytest.mark.parametrize("held_out", [{"folds": 2}, {"dev": (X, y)}])
def test_a_default_grid_gains_the_C_that_fills_the_budget(grid, held_out):
    chosen = choose_C(X, y, loss="log", metric="log_loss", max_nonzero=7, **grid, **held_out)
    assert chosen.solution.nonzero == chosen.nonzeros[chosen.Cs == chosen.C] == 7
    assert len(chosen.Cs) == len(chosen.accuracies) and (np.diff(chosen.Cs) < 0).all()
    refitted = hingejax.fit(X, y, loss="log", C=chosen.C)
    assert chosen.solution.objective == pytest.approx(refitted.objective, rel=2e-3)


def test_a_users_grid_is_kept_with_a_warning_that_the_budget_goes_unused():
    with pytest.warns(UserWarning, match="budget of 9 nonzero weights goes unused.* has 3"):
        chosen = choose_C(X, y, dev=(X, y), loss="log", Cs=[15, 0.01], max_nonzero=9)
    assert chosen.Cs.tolist() == [15, 0.01]


def test_no_search_meets_a_budget_under_l2():
    with pytest.raises(ValueError, match="the smallest has 18; use an L1"):
        choose_C(X, y, dev=(X, y), loss="log", penalty="l2", max_nonzero=5)


def test_folds_give_the_same_values_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr("hingejax._fitting.continuation.THREAD_WORK", 0)
    one, three = (choose_C(X, y, metric="log_loss", n_jobs=n, **OPTIONS) for n in (1, 3))
    np.testing.assert_array_equal(one.metric_values, three.metric_values)


def test_a_fold_that_falls_short_warns():
    with pytest.warns(hingejax.ConvergenceWarning) as caught:
        choose_C(X, y, folds=3, loss="log", Cs=[1], max_iter=1, tol=1e-9)
    assert len(caught) == 4


def test_amounts_are_dealt_into_folds_and_need_a_metric_of_their_own():
    rows = np.random.default_rng(0).normal(size=(40, 3))
    options = {"X": rows, "y": rows[:, 0], "loss": "gaussian", "Cs": [100, 1], "folds": 2}

    def closeness(solution, X, y, weights):
        return -abs(X @ solution.weights[:, 0] - y).mean()

    assert choose_C(metric=closeness, **options).C == 1
    with pytest.raises(ValueError, match="for amounts, pass a function"):
        choose_C(**options)
