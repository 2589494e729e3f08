"""Sweeps on separable data at a tiny C, where the residuals say little of the examples' weights."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

import hingejax
from experiments.benchmark import campaign
from hingejax._cpu import rounds


def sweeps(seed, decades, **options):
    random = np.random.default_rng(seed)
    X = scipy.sparse.csr_array(random.normal(size=(600, 300)) * (random.random((600, 300)) < 0.1))
    y, weights = X @ random.normal(size=300) > 0, 10 ** (decades * (random.random(600) - 0.5))
    solution = hingejax.fit(
        X,
        y,
        C=1e-4,
        sample_weight=weights,
        solver="dual_ascent",
        tol=1e-4,
        max_iter=3000,
        **options,
    )
    assert solution.converged
    return solution.iterations


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("penalty", ["l2", "elastic_net"])
def test_squared_hinge_takes_no_longer_than_hinge(seed, penalty):
    squared, plain = (
        sweeps(seed, 0, loss=loss, penalty=penalty) for loss in ("squared_hinge", "hinge")
    )
    assert squared < 2 * plain


@pytest.mark.parametrize(
    ("loss", "backend"),
    [
        pytest.param("squared_hinge", "kernel", marks=pytest.mark.kernel),
        pytest.param("hinge", "kernel", marks=pytest.mark.kernel),
        ("hinge", "jax"),
    ],
)
def test_very_unequal_weights_cost_few_more_sweeps(loss, backend):
    even, uneven = (
        sweeps(0, decades, loss=loss, penalty="l2", backend=backend) for decades in (0, 5)
    )
    assert uneven < (3 if backend == "kernel" else 10) * even


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(3))
def test_a_heavy_class_does_not_keep_squared_hinge_jittering(seed):
    random = np.random.default_rng(seed)
    X = scipy.sparse.csr_array(random.normal(size=(100, 200)) * (random.random((100, 200)) < 0.1))
    options = {"loss": "squared_hinge", "C": 0.3, "class_weight": {0: 100}, "fit_intercept": True}
    y = random.integers(2, size=100)
    assert hingejax.fit(X, y, solver="dual_ascent", max_iter=2000, **options).converged


@pytest.mark.kernel
def test_squared_hinge_is_fitted_as_a_hard_margin_once_it_separates():
    X, y, options = campaign.generate(campaign.draw(43304))
    assert hingejax.fit(X, y, C=7.3e-6, max_iter=5000, **options).converged


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(5))
def test_the_best_multiple_under_squared_hinge(seed):
    random = np.random.default_rng(seed)
    margins, counts = random.normal(1, 1, 50), random.random(50)
    linear, quadratic = random.random(2) * [seed % 2, 1]

    def objective(t):
        return counts @ np.maximum(1 - t * margins, 0) ** 2 + linear * t + quadratic * t**2

    best = scipy.optimize.minimize_scalar(objective, bounds=(0, 100), method="bounded").fun
    found = rounds._best_multiple_if_squared(margins, counts, linear, quadratic)
    assert objective(found) == pytest.approx(best, rel=1e-5)
