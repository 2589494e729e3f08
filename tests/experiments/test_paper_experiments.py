"""The arithmetic between the fits and the verdicts."""

import numpy as np
import pytest
from scipy.special import expit

from experiments.moore_denero.measures import AROUND_WHOLE_NUMBERS
from experiments.moore_denero.tables import step_sizes
from experiments.ng.irrelevant import examples_needed, generalization


def test_quadrature_agrees_with_a_large_test_set():
    theta, weights, intercept = np.array([6.0, 8, 0]), np.array([2.0, 1, -1]), 0.4
    random = np.random.default_rng(0)
    X = random.normal(size=(500_000, 3))
    y, scores = random.random(len(X)) < expit(X @ theta), X @ weights + intercept
    sampled = np.mean((scores > 0) != y), np.mean(np.logaddexp(0, scores) - y * scores)
    np.testing.assert_allclose(generalization(theta, weights, intercept), sampled, atol=3e-3)


def test_examples_needed_interpolates_but_never_extrapolates():
    rows = [{"examples": 100, "mean_error": 0.3}, {"examples": 400, "mean_error": 0.1}]
    assert examples_needed(rows) == pytest.approx(200)
    assert np.isnan(examples_needed(rows[:1]))


def test_step_sizes_tell_a_staircase_from_a_slope():
    def path(size):
        return [{"C": C, "nonzero": size(C)} for C in AROUND_WHOLE_NUMBERS]

    falls, share, _ = step_sizes(path(lambda C: 2.0 ** -int(C)))
    assert (falls, share) == ([0.5] * 4, pytest.approx(1))
    _, share, smooth = step_sizes(path(lambda C: C**-1.5))
    assert share == pytest.approx(smooth) and smooth < 0.3
