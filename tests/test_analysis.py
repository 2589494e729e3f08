"""Section 6's measurements, against finite differences and the paper's own wording."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

import hingejax
from hingejax import analysis
from hingejax.model import Model


def hinge(weights, X, y):
    scores = X @ weights
    rows = np.arange(len(y))
    return np.sum((scores + (np.arange(weights.shape[1]) != y[:, None])).max(1) - scores[rows, y])


@pytest.fixture(params=[(0, 1), (-2, -1, 1, 2)], ids=["indicators", "signed"])
def tied(request):
    """Whole numbers throughout, so that exact ties abound and differences are exact."""
    random = np.random.default_rng(0)
    X = random.choice(request.param, (40, 60)) * (random.random((40, 60)) < 0.1) * 1.0
    weights = random.integers(-2, 3, (60, 4)) * (random.random((60, 4)) < 0.5) * 1.0
    y = np.where(random.random(40) < 0.7, (X @ weights).argmax(1), random.integers(0, 4, 40))
    return weights, X, y


def differences(weights, X, y, step):
    moves = step * np.eye(weights.size).reshape(-1, *weights.shape)
    slopes = [(hinge(weights + move, X, y) - hinge(weights, X, y)) / step for move in moves]
    return np.reshape(slopes, weights.shape)


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix])
def test_derivatives_are_one_sided_differences(tied, layout):
    weights, X, y = tied
    left, right = analysis.hinge_derivatives(weights, layout(X), y)
    np.testing.assert_array_equal(left, differences(*tied, -1 / 8))
    np.testing.assert_array_equal(right, differences(*tied, 1 / 8))
    assert (left < right).any()


def test_census_follows_the_three_conditions(tied):
    weights, X, y = tied
    touched, support = np.zeros(weights.shape, bool), []
    for index, (x, label) in enumerate(zip(X, y, strict=True)):
        scores = x @ weights
        rival = np.delete(scores, label).max()
        if scores[label] - rival <= 1:
            support.append(index)
            touched |= np.outer(x != 0, (scores == rival) | (np.arange(4) == label))
    left, right = differences(*tied, -1 / 8), differences(*tied, 1 / 8)
    zero = weights == 0
    expected = analysis.Census(
        untouched=np.sum(zero & ~touched),
        cancelled=np.sum(zero & touched & (left == 0) & (right == 0)),
        kinked=np.sum(zero & (left < right) & (left <= 0) & (right >= 0)),
        sloped=np.sum(zero & ((left > 0) | (right < 0))),
        nonzero=np.sum(~zero),
    )
    assert analysis.census(weights, scipy.sparse.csr_array(X), y) == expected
    assert sum(expected) == weights.size
    assert analysis.support_vectors(*tied).tolist() == support


def test_examples_of_opposite_labels_cancel():
    assert analysis.census(np.zeros((1, 2)), [[0.1], [0.2], [0.3]], [0, 0, 1]).cancelled == 2


def test_tolerance_decides_a_margin_of_one():
    arguments = np.array([[1.005, 0.0]]), [[1.0]], [0]
    assert len(analysis.support_vectors(*arguments)) == 1
    assert len(analysis.support_vectors(*arguments, tolerance=1e-3)) == 0


def test_every_kind_of_model_counts_its_intercept():
    weights, intercept, X, y = np.eye(3), np.array([5.0, 0, 0]), np.eye(3), [0, 1, 2]
    for model in (
        hingejax.Solution(weights, intercept, None, 0, 0, 0, 0),
        Model(scipy.sparse.csr_matrix(weights), intercept, [], [], {}, {}, {}),
        SimpleNamespace(coef_=weights.T, intercept_=intercept),
    ):
        assert analysis.support_vectors(model, X, y).tolist() == [1, 2]


def test_only_l1_drops_features_seen_fewer_than_C_times():
    random = np.random.default_rng(1)
    X = 1.0 * (random.random((60, 20)) < np.geomspace(0.02, 0.4, 20))
    y = (X @ random.normal(size=(20, 3))).argmax(1)
    l1, l2 = (hingejax.fit(X, y, penalty=name, C=2.5, tol=1e-6) for name in ("l1", "l2"))
    assert l1.nonzero > 0
    assert analysis.count_cutoff(l1, X, 2.5) == (np.sum(X.sum(0) <= 2), 0)
    assert analysis.count_cutoff(l2, X, 2.5).nonzero > 0


def test_identical_features_must_match_in_value():
    X = scipy.sparse.csr_array([[1.0, 2, 1, 0, 0], [1, 2, 1, 0, 0]])
    assert (analysis.identical_features(X) @ [1, 2, 4, 8, 16]).tolist() == [5, 2, 24]


@pytest.mark.parametrize(
    ("weights", "y", "tolerance", "message"),
    [
        (np.ones((3, 2)), [0, 1], 0.1, "X has 2 features"),
        (np.ones((2, 1)), [0, 1], 0.1, "for each class"),
        (np.ones((2, 2)), [0, 2], 0.1, "label 2"),
        (np.ones((2, 2)), [0, 1], -1, "tolerance"),
    ],
)
def test_bad_input_is_explained(weights, y, tolerance, message):
    with pytest.raises(ValueError, match=message):
        analysis.census(weights, np.eye(2), y, tolerance=tolerance)
