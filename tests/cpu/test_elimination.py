"""A sparse factorization solves Newton's systems, and ends very sparse problems at a small C."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import hingejax
from experiments.benchmark import campaign
from hingejax._cpu import barrier_step, choice, elimination, finishing, interior_system
from hingejax._cpu.sides import Side
from tests.core_cases import host_problem
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.kernel


def very_sparse(examples, features, classes, in_row=3):
    random = np.random.default_rng(0)
    X = scipy.sparse.random_array((examples, features), density=in_row / features, rng=random)
    return X.tocsr(), random.permutation(examples) % classes


def inverse(problem, a, own):
    sides = Side.of_loss(0 * a, a), Side(0 * own, own, 0 * own)
    return elimination.inverse(problem, *sides, lambda: False)


@pytest.mark.parametrize("shape", [(40, 15), (15, 40), (150, 200), (4, 300)])
@pytest.mark.parametrize("classes", [1, 4])
def test_it_solves_the_system_that_numpy_does(shape, classes):
    X, y = very_sparse(*shape, max(classes, 2))
    problem = host_problem(X, y, loss="logistic" if classes == 1 else "log")
    random = np.random.default_rng(1)
    a, (force, own) = random.random((shape[0], classes)), random.random((2, shape[1], classes))
    found = inverse(problem, a, own)(force)
    blocks = [np.diag(row) - (classes > 1) * np.outer(row, row) / row.sum() for row in a]
    spread = np.kron(X.toarray(), np.eye(classes))
    matrix = spread.T @ scipy.linalg.block_diag(*blocks) @ spread + np.diag(own.ravel())
    np.testing.assert_allclose(matrix @ found.ravel(), force.ravel(), atol=1e-10)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("method", "loss", "penalty"),
    [
        ("interior_point", "hinge", "l1"),
        ("interior_point", "log", "l2"),
        ("barrier", "hinge", "l1"),
        ("barrier", "hinge", "group"),
        ("barrier", "log", "elastic_net"),
    ],
)
def test_a_method_that_uses_it_proves_its_optimum(
    method, loss, penalty, classes, fit_intercept, monkeypatch
):
    X, y = very_sparse(90, 70, classes)
    weights = np.arange(90) % 3
    first = [finishing.InteriorPoint()] * (method == "interior_point")
    monkeypatch.setattr(choice, "_automatic", lambda problem: first)
    monkeypatch.setattr(elimination, "work", lambda problem: 0)
    monkeypatch.setattr(barrier_step, "QR_WORTH", 0)
    for module, name in (interior_system, "cholesky"), (barrier_step, "solved"):  # the dense ways
        monkeypatch.delattr(module, name)
    monkeypatch.delattr(barrier_step, "solve_triangular")
    options = {"loss": loss, "penalty": penalty, "fit_intercept": fit_intercept}
    solution = hingejax.fit(X, y, C=0.05, tol=1e-6, sample_weight=weights, **options)
    Objective(X, y, C=0.05, sample_weight=weights, **options).assert_solved(solution, 1e-6)
    assert solution.solver == method


def test_it_is_not_offered_where_the_factors_would_fill_in():
    assert elimination.work(host_problem(*very_sparse(20_000, 20_000, 2, in_row=1))) < np.inf
    assert elimination.work(host_problem(*very_sparse(20_000, 20_000, 2, in_row=5))) == np.inf
    assert elimination.work(host_problem(np.eye(5), np.arange(5))) == np.inf


def test_the_core_holds_an_intercept_and_is_about_as_large_as_foreseen():
    problem = host_problem(*very_sparse(2_000, 2_000, 2), fit_intercept=True)
    pattern = elimination._pattern(problem.features)
    order, rare = pattern.order
    assert sorted(order) == list(range(2_001)) and 2_000 in order[rare:]
    assert pattern.core / 1.5 < len(order) - rare < 1.5 * pattern.core


def test_features_that_share_no_example_are_all_rare():
    X, ones = scipy.sparse.eye_array(50, format="csr"), np.ones((50, 1))
    problem = host_problem(X, np.arange(50) % 2, loss="logistic")
    assert elimination._pattern(problem.features).order[1] == 49  # since a core cannot be empty
    np.testing.assert_allclose(inverse(problem, ones, ones)(ones), 0.5)


def test_a_core_that_would_not_fit_in_memory_is_avoided_or_only_fails_the_step(monkeypatch):
    problem, ones = host_problem(*very_sparse(50, 50, 2), loss="logistic"), np.ones((50, 1))
    monkeypatch.setattr(elimination.memory, "limit", lambda: 100)
    assert elimination.work(problem) == np.inf
    assert np.isnan(inverse(problem, ones, ones)(ones)).all()


def test_hinge_loss_with_next_to_no_penalty_is_proven_on_thousands_of_rare_features():
    X, y, options = campaign.generate(drawn := campaign.draw(17296))
    solution = hingejax.fit(X, y, C=drawn.C, max_iter=20_000, **options)
    assert solution.converged and "interior_point" in solution.solver
