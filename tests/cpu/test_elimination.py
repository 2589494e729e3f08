"""A sparse factorization solves Newton's systems, and ends very sparse problems at a small C."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import hingejax
from experiments.benchmark import campaign
from hingejax._cpu import barrier_step, choice, elimination, finishing
from hingejax._cpu.sides import Side
from tests.core_cases import host_problem
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.kernel


def very_sparse(examples, features, classes, in_row=3):
    random = np.random.default_rng(0)
    X = scipy.sparse.random_array((examples, features), density=in_row / features, rng=random)
    return X.tocsr(), random.permutation(examples) % classes


@pytest.mark.parametrize("shape", [(40, 15), (15, 40)])
@pytest.mark.parametrize("classes", [1, 4])
def test_it_solves_the_system_that_numpy_does(shape, classes):
    X, y = very_sparse(*shape, max(classes, 2))
    problem = host_problem(X, y, loss="logistic" if classes == 1 else "log")
    random = np.random.default_rng(1)
    a, (force, own) = random.random((shape[0], classes)), random.random((2, shape[1], classes))
    found = elimination.inverse(problem, Side.of_loss(0 * a, a), Side(0 * own, own, 0 * own))(force)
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
    for module, name in (finishing, "cholesky"), (barrier_step, "solved"):  # the dense ways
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


def test_an_intercept_is_left_out_of_the_search_for_an_order(monkeypatch):
    """It neighbours every feature, which would make that search quadratic."""
    sizes, factorized = [], elimination._factorized
    monkeypatch.setattr(
        elimination, "_factorized", lambda A, way: sizes.append(A.shape[0]) or factorized(A, way)
    )
    problem = host_problem(*very_sparse(500, 400, 2), fit_intercept=True)
    order = elimination._pattern(problem.features).order
    assert sizes == [400] and order[-1] == 400 and sorted(order) == list(range(401))


def test_hinge_loss_with_next_to_no_penalty_is_proven_on_thousands_of_rare_features():
    X, y, options = campaign.generate(drawn := campaign.draw(17296))
    solution = hingejax.fit(X, y, C=drawn.C, max_iter=20_000, **options)
    assert solution.converged and "interior_point" in solution.solver
