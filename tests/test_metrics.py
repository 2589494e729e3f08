"""The metrics, against scikit-learn's."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.special
import sklearn.metrics as theirs

from hingejax import metrics


def examples(classes, weighted):
    """Few distinct rows of scores, so that many examples tie."""
    rng = np.random.default_rng(classes)
    scores = rng.normal(size=(12, classes))[rng.integers(12, size=200)]
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return y, scores, rng.integers(4, size=200) / 3 if weighted else None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 5])
def test_each_metric_equals_scikit_learns(classes, weighted):
    y, scores, weights = examples(classes, weighted)
    predicted, probabilities = scores.argmax(axis=1), scipy.special.softmax(scores, axis=1)
    ranked = probabilities[:, 1] if classes == 2 else probabilities
    expected = {
        "accuracy": theirs.accuracy_score(y, predicted, sample_weight=weights),
        "balanced_accuracy": theirs.balanced_accuracy_score(y, predicted, sample_weight=weights),
        "macro_f1": theirs.f1_score(y, predicted, average="macro", sample_weight=weights),
        "log_loss": theirs.log_loss(y, probabilities, sample_weight=weights),
        "auc": theirs.roc_auc_score(y, ranked, multi_class="ovr", sample_weight=weights),
    }
    measured = {name: metrics.measure(name, y, scores, weights) for name in metrics.NAMES}
    assert measured == pytest.approx(expected)


def test_per_class_takes_names_that_are_never_true_or_never_predicted():
    y, predicted, weights = list("aabbc"), list("abbdd"), [1, 2, 3, 4, 5]
    table = metrics.per_class(y, predicted, weights)
    assert table.classes.tolist() == list("abcd")
    expected = theirs.precision_recall_fscore_support(
        y, predicted, sample_weight=weights, zero_division=0
    )
    np.testing.assert_allclose(table[1:], expected)
    assert metrics.balanced_accuracy(y, predicted, weights) == pytest.approx((1 / 3 + 3 / 7) / 3)


def test_an_unseen_label_is_always_wrong_but_leaves_log_loss_finite():
    y, scores = [0, 1, -1], np.log([[0.8, 0.2], [0.4, 0.6], [0.1, 0.9]])
    assert metrics.measure("balanced_accuracy", y, scores) == pytest.approx(2 / 3)
    assert metrics.log_loss(y, scores) == pytest.approx(-np.log(0.8 * 0.6) / 2)
    assert metrics.auc(y, scores) == pytest.approx((1 + 0.5) / 2)


def test_auc_ranks_examples_whose_probabilities_round_to_one():
    assert metrics.auc([0, 0, 1, 1], [[0, 50], [0, 900], [0, 901], [0, 2000]]) == 1


@pytest.mark.parametrize("name", metrics.NAMES)
def test_a_metric_of_no_weight_is_nan(name):
    assert np.isnan(metrics.measure(name, [0, 1], np.eye(2), [0, 0]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("f1", [0, 1], np.eye(2)), "choose from accuracy"),
        (("accuracy", [0], np.eye(2)), "shapes are"),
        (("auc", [0, 1], [0.2, 0.8]), "a row of scores"),
        (("auc", [0, 1], [[0.2], [0.8]]), "a score for each class"),
        (("auc", [0, 1], np.eye(2), [1, -1]), "not negative"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        metrics.measure(*arguments)


def test_metrics_need_neither_jax_nor_scikit_learn():
    code = "import sys, hingejax.metrics; assert not {'jax', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
