"""Sweeps on separable data at a tiny C, where the residuals say little of the examples' weights."""

import numpy as np
import pytest
import scipy.sparse

import hingejax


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
