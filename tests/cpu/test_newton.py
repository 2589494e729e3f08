"""Newton's line search, and the examples from which it forms a Hessian."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import make_blobs

import hingejax
from hingejax._cpu import newton
from hingejax._cpu.expansion import Expansion
from hingejax._cpu.hessian import Support
from tests.core_cases import host_problem

pytestmark = pytest.mark.kernel
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(500, 8))


def test_stretched_steps_spare_some_where_the_loss_flattens_out(monkeypatch):
    options = {"loss": "log", "penalty": "l2", "C": 1e-3, "solver": "newton"}
    stretched = hingejax.fit(X, X[:, 0] > 0, **options)
    monkeypatch.setattr(newton, "AMPLE_FALL", np.inf)
    plain = hingejax.fit(X, X[:, 0] > 0, **options)
    assert stretched.converged and stretched.iterations < plain.iterations
    assert stretched.objective == pytest.approx(plain.objective, rel=1e-3)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_hessian_is_exact_however_few_examples_have_curvature(share, form):
    counts, second = np.arange(500) % 3, 2.0 * (np.linspace(0, 1, 500) < share)
    given = host_problem(form(X), X[:, 0] > 0, loss="logistic", sample_weight=counts)
    zeros = np.zeros((8, 1))
    model = Expansion(given, 1.0, zeros, zeros, second[:, None], 0.0)
    np.testing.assert_allclose(model.hessian(Support.of(zeros == 0)), X.T * (counts * second) @ X)


def test_a_sampled_hessian_passes_over_a_far_example_that_has_next_to_no_curvature():
    tall = np.random.default_rng(1).normal(size=(20_000, 8))
    second, zeros = np.ones((len(tall), 1)), np.zeros((8, 1))
    tall[0], second[0] = 1e3, 1e-100
    given = host_problem(tall, tall[:, 0] > 0, loss="logistic")
    sampled = Expansion(given, 1.0, zeros, zeros, second, 0.0).hessian(Support.of(zeros == 0))
    np.testing.assert_allclose(sampled, tall.T @ (second * tall), atol=0.1 * len(tall))


def test_a_sample_grows_if_it_misses_the_few_examples_between_two_classes():
    blobs = make_blobs(40_000, 10, centers=8, cluster_std=2.5, random_state=0)
    options = {"loss": "log", "penalty": "l2", "C": 0.01, "fit_intercept": True}
    assert hingejax.fit(*blobs, solver="newton", max_iter=22, **options).converged
