"""`solve` and `solve_path` inside other people's programs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import sparse

import hingejax
from tests.core_cases import DATA
from tests.numpy_certificate import Objective

X, y = DATA["standardized"]


@pytest.mark.parametrize("backend", ["jax", pytest.param("kernel", marks=pytest.mark.kernel)])
@pytest.mark.usefixtures("float64")
def test_a_path_is_one_solution_from_the_back_end_that_was_asked_for(backend):
    problem, Cs = hingejax.make_problem(X, y, loss="log"), np.array([1, 30, 0.1, 3, 10, 0.3])
    program = str(jax.make_jaxpr(lambda Cs: hingejax.solve_path(problem, Cs, backend=backend))(Cs))
    assert ("callback" in program) == (backend == "kernel")
    path = jax.device_get(hingejax.solve_path(problem, Cs, backend=backend))
    assert path.backend == backend == hingejax.fit(X, y, loss="log", backend=backend).backend
    assert len(repr(path)) < 600 and "6 CONVERGED" in repr(path)
    for index, C in enumerate(Cs):
        solution = jax.tree.map(lambda stacked, index=index: stacked[index], path)
        Objective(X, y, "log", "l1", C).assert_solved(solution, 1e-3)


def test_in_float32_the_gap_is_of_the_rounded_weights_and_names_its_floor():
    rows = X.astype(np.float32)
    problem, objective = (
        hingejax.make_problem(rows, y),
        Objective(rows.astype(float), y, "hinge", "l1", 1.0),
    )
    best = hingejax.fit(rows, y, tol=1e-10).objective
    for tol, status in (1e-5, hingejax.Status.CONVERGED), (1e-9, hingejax.Status.PRECISION_LIMIT):
        solution = hingejax.solve(problem, tol=tol)
        assert solution.weights.dtype == np.float32 and solution.status == status
        assert (
            1 - best / objective.value(np.asarray(solution.weights, float)) <= solution.gap < 1e-5
        )


@pytest.mark.parametrize("backend", ["jax", pytest.param("kernel", marks=pytest.mark.kernel)])
def test_traced_input_that_is_not_valid_gives_nan(backend):
    def weights(rows, labels):
        problem = hingejax.make_problem(rows, labels, num_classes=3)
        return hingejax.solve(problem, backend=backend).weights

    rows, labels = np.stack([X, X, X]), np.stack([y, y, y])
    rows[1, 5, 2], labels[2, 7] = np.nan, 3
    assert np.isnan(jax.vmap(weights)(rows, labels)).mean(axis=(1, 2)).tolist() == [0, 1, 1]


def test_a_bcoo_matrix_is_a_sparse_matrix():
    rows, labels = DATA["sparse"]
    matrix = sparse.BCOO.fromdense(jnp.asarray(rows.toarray()), nse=rows.nnz + 5)
    expected = hingejax.fit(rows, labels).objective
    assert hingejax.fit(matrix, labels).objective == expected
    assert hingejax.solve(hingejax.make_problem(matrix, labels)).objective == pytest.approx(
        expected, rel=1e-3
    )


def test_fit_under_a_transformation_names_solve():
    with pytest.raises(ValueError, match=r"use hingejax.solve"):
        jax.grad(lambda C: hingejax.fit(np.eye(2), [0, 1], C=C).objective)(1.0)
