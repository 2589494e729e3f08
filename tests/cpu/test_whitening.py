"""The group penalty in a metric that undoes the features' strong directions."""

import numpy as np
import pytest

import hingejax
from hingejax._cpu.coupled_prox import group_prox
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("rank", [1, 4, 12])
@pytest.mark.parametrize("strength", [0.3, 30])
@pytest.mark.parametrize("threshold", [0, 1e-9, 3, 1e9])
def test_the_group_prox_is_optimal_from_any_guess(rank, strength, threshold):
    random = np.random.default_rng(rank)
    B, given = strength * random.normal(size=(30, rank)), random.normal(size=(30, 5))
    thresholds = threshold * random.random((30, 1)) * (np.arange(30) > 0)[:, None]
    for guess in 0 * given, 100 * random.normal(size=given.shape):
        found = group_prox(B, thresholds, given, guess)
        descent = given - found + B @ (B.T @ (given - found))
        norms = np.linalg.norm(found, axis=1, keepdims=True)
        used = norms[:, 0] > 0
        assert (np.linalg.norm(descent, axis=1) <= thresholds[:, 0] + 1e-5).all()
        np.testing.assert_allclose(
            descent[used], (thresholds * found)[used] / norms[used], atol=1e-5
        )


@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_an_offset_does_not_slow_the_sweeps_under_the_group_penalty(loss):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 100))
    y = (X[:, :5] + 0.5 * random.gumbel(size=(3000, 5))).argmax(axis=1)
    objective = Objective(X + 100, y, loss, "group", 1, np.ones(3000))
    solution = hingejax.fit(**vars(objective), max_iter=1000)
    objective.assert_solved(solution, 1e-3)
    assert solution.solver == "dual_ascent"
