"""Bad input is refused by name, and awkward input is solved."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import hingejax
from tests.core_cases import DATA, OBJECTIVES, RAW_WINE, TIGHT, WINE, WINE_LABELS, fitted
from tests.numpy_certificate import Objective

every_objective = pytest.mark.parametrize(("loss", "penalty"), OBJECTIVES)


def changed(array, index, value):
    array = np.array(array, dtype=np.result_type(array, value))
    array[index] = value
    return array


GOOD = {"X": np.eye(4), "y": np.array([0, 1, 2, 0])}
BAD_PROBLEMS = [
    ({"X": changed(np.eye(4), (1, 2), np.nan)}, "X contains NaN"),
    ({"X": changed(np.eye(4), (1, 2), -np.inf)}, "X contains .*infinite"),
    ({"X": scipy.sparse.csr_matrix(changed(np.eye(4), (1, 2), np.nan))}, "X contains NaN"),
    ({"X": scipy.sparse.coo_array(changed(np.eye(4), (1, 2), np.inf))}, "X contains .*infinite"),
    ({"X": np.ones(4)}, "two-dimensional"),
    ({"X": np.ones((4, 2, 2))}, "two-dimensional"),
    ({"X": np.eye(4) * 1j}, "real numbers"),
    ({"X": [["a"]] * 4}, "real numbers"),
    ({"X": [[1], [1, 2], [3], [4]]}, "X must be an array"),
    ({"X": None}, "X"),
    ({"X": np.ones((0, 4)), "y": []}, "no examples"),
    ({"X": scipy.sparse.csr_matrix((0, 4)), "y": []}, "no examples"),
    ({"X": np.ones((4, 0))}, "no features"),
    ({"y": [0, 1, 2]}, "mismatched lengths"),
    ({"y": 2 * np.eye(4)}, "one-dimensional"),
    ({"y": [0, 0, 0, 0]}, "one class"),
    ({"y": [2, 2, 2, 2]}, "one class"),
    ({"y": [0, 1, 2, -1]}, "whole non-negative"),
    ({"y": [0, 1, 2, 0.5]}, "whole non-negative"),
    ({"y": [0, 1, 2, np.nan]}, "y contains NaN"),
    ({"y": list("abca")}, "labels"),
    ({"y": [0, 1, 2, 10**12]}, "classes"),
    ({"num_classes": 2}, "num_classes"),
    ({"loss": "hingle"}, "unknown loss 'hingle'"),
    ({"loss": 3}, "loss"),
    ({"penalty": "l3"}, "unknown penalty 'l3'"),
    ({"penalty": None}, "penalty"),
    ({"offset": np.zeros(2)}, "offset must have a number for each score"),
    ({"sample_weight": [1, 1, 1]}, "mismatched lengths"),
    ({"sample_weight": [1, 1, 1, -1]}, "sample_weight .*negative"),
    ({"sample_weight": [1, 1, 1, np.nan]}, "sample_weight contains NaN"),
    ({"sample_weight": [0, 0, 0, 0]}, "weight of zero"),
    ({"class_weight": "even"}, "class_weight"),
    ({"class_weight": {7: 1.0}}, "class_weight names 7"),
    ({"class_weight": {0: -1.0}}, "class_weight"),
]
BAD_CS = [0, -1.0, np.nan, np.inf, "1", None, True]
BAD_SETTINGS = [
    ({"backend": "gpu"}, "unknown backend"),
    ({"backend": "kernel", "solver": "lbfgs"}, "backend 'kernel' needs"),
    *(({"tol": tol}, "tol must") for tol in (0, -1e-3, np.nan, "tight")),
    *(({"max_iter": limit}, "max_iter must") for limit in (-1, 2.5)),
    *(({"seed": seed}, "seed must") for seed in (-1, 0.5)),
    ({"solver": "guess"}, "unknown solver 'guess'"),
    ({"solver": "lbfgs"}, "'lbfgs' does not support"),
    ({"solver": "proximal_gradient"}, "smooth loss"),
]
BAD_FITS = [
    *(({"C": C}, "C must") for C in (*BAD_CS, [1, 2])),
    *(({"time_limit": limit}, "time_limit must") for limit in (-1, np.nan)),
    ({"solver": "lbfgs", "loss": "log"}, "L2 penalty"),
    ({"solver": "coordinate_search", "loss": "log"}, "hinge loss"),
    ({"solver": "interior_point", "penalty": "group"}, "does not support"),
    ({"warm_start": np.zeros((3, 4))}, "warm_start .*shape"),
    ({"warm_start": np.full((4, 3), np.nan)}, "warm_start contains NaN"),
    ({"progress": True}, "progress"),
]


def refused(cause):
    return pytest.raises((ValueError, TypeError), match=cause)


@pytest.mark.parametrize(("bad", "cause"), BAD_PROBLEMS)
@pytest.mark.parametrize("function", ["fit", "fit_path", "make_problem", "default_Cs"])
def test_a_bad_problem_is_refused(float64, function, bad, cause):
    with refused(cause):
        getattr(hingejax, function)(**GOOD | bad)


@pytest.mark.parametrize(("bad", "cause"), BAD_SETTINGS + BAD_FITS)
def test_fit_refuses_bad_settings(bad, cause):
    with refused(cause):
        hingejax.fit(**GOOD | bad)


@pytest.mark.parametrize(("bad", "cause"), BAD_SETTINGS + [({"C": C}, "C must") for C in BAD_CS])
def test_solve_refuses_bad_settings(float64, bad, cause):
    problem = hingejax.make_problem(**GOOD)
    with refused(cause):
        hingejax.solve(problem, **bad)


@pytest.mark.parametrize("Cs", [[], 1.0, [[1, 2]], [1, 0], [1, np.nan], [np.inf], ["1"]])
def test_a_path_refuses_bad_Cs(Cs):
    with refused("Cs? must"):
        hingejax.fit_path(**GOOD, Cs=Cs)


def test_the_line_search_refuses_what_it_cannot_search(float64):
    weights = np.zeros((4, 3))
    with refused("hinge loss"):
        hingejax.line_search(hingejax.make_problem(**GOOD, loss="log"), 1, weights, weights)
    with refused("direction has shape"):
        hingejax.line_search(hingejax.make_problem(**GOOD), 1, weights, weights.T)


AWKWARD = {
    "raw wine": (RAW_WINE, WINE_LABELS),
    "empty rows": (changed(WINE, np.s_[::3], 0), WINE_LABELS),
    "empty columns": (changed(WINE, np.s_[:, ::3], 0), WINE_LABELS),
    "all zeros": (0 * WINE, WINE_LABELS),
    "identical columns": (WINE[:, np.arange(13) % 2], WINE_LABELS),
    "conflicting rows": (WINE[np.arange(178) % 5], WINE_LABELS),
    "a class of one": (WINE, changed(WINE_LABELS % 2, 7, 2)),
    "a class of none": (WINE, 2 * (WINE_LABELS % 2)),
    "values near 1e-200": (1e-200 * WINE, WINE_LABELS),
    "one column near 1e-200": (WINE * changed(np.ones(13), 0, 1e-200), WINE_LABELS),
}


@every_objective
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_converge(case, loss, penalty):
    solution = hingejax.fit(*AWKWARD[case], loss=loss, penalty=penalty, tol=TIGHT)
    Objective(*AWKWARD[case], loss, penalty, 1).assert_solved(solution, TIGHT)


@every_objective
@pytest.mark.parametrize("C", [1e-4, 1e6])
@pytest.mark.parametrize(("name", "tol"), [("unscaled", TIGHT), ("sparse", TIGHT), ("large", 1e-3)])
def test_extreme_C_converges(name, tol, C, loss, penalty):
    solution = hingejax.fit(*DATA[name], loss=loss, penalty=penalty, C=C, tol=tol)
    Objective(*DATA[name], loss, penalty, C).assert_solved(solution, tol)


@every_objective
def test_classes_of_one_example_and_none_converge_in_sweeps(loss, penalty):
    X, y = DATA["large"]
    y = changed(y % 2, 5, 3)
    solution = hingejax.fit(X, y, loss=loss, penalty=penalty)
    Objective(X, y, loss, penalty, 1).assert_solved(solution, 1e-3)


@every_objective
@pytest.mark.parametrize("scale", [1e-8, 1e8])
@pytest.mark.parametrize("name", ["standardized", "large"])
def test_a_change_of_units_changes_no_optimum(name, scale, loss, penalty):
    X, y = DATA[name]
    C = 0.5 * (scale if penalty == "l1" else scale**2)
    solution = hingejax.fit(scale * X, y, loss=loss, penalty=penalty, C=C)
    Objective(scale * X, y, loss, penalty, C).assert_solved(solution, 1e-3)
    assert solution.objective == pytest.approx(fitted(name, loss, penalty).objective, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "scale", "loss", "penalty"),
    [
        *(
            ("standardized", 1e8, *objective)
            for objective in OBJECTIVES
            if objective != ("hinge", "l2")
        ),
        *(("large", scale, "hinge", "l2") for scale in (1e-200, 1e8)),
    ],
)
def test_extreme_values_converge(name, scale, loss, penalty):
    X, y = DATA[name]
    solution = hingejax.fit(scale * X, y, loss=loss, penalty=penalty)
    Objective(scale * X, y, loss, penalty, 1).assert_solved(solution, 1e-3)


def test_a_dual_too_fine_for_its_labels_entry_is_proven_by_its_rivals():
    # Separable, so the optimal residual is about 1e-17, and the scale only divides the weights.
    X, y = DATA["standardized"]
    solution = hingejax.fit(1e8 * X, y, penalty="l2", max_iter=500)
    Objective(1e8 * X, y, "hinge", "l2", 1).assert_solved(solution, 1e-3)
    coarse = hingejax.fit(1e3 * X, y, penalty="l2", tol=1e-6)
    assert 1e16 * solution.objective == pytest.approx(1e6 * coarse.objective, rel=1e-3)


def read_only(array):
    return np.broadcast_to(array, array.shape)


def with_wide_indices(X):
    X = X.copy()
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_unsorted_indices(X):
    order = np.lexsort((-X.indices, X.tocoo().row))
    return scipy.sparse.csr_matrix((X.data[order], X.indices[order], X.indptr), X.shape)


def with_split_entries(X):
    """Each one is stored as a half, a half and a zero."""
    data = np.tile([0.5, 0.5, 0], X.nnz)
    return scipy.sparse.csr_matrix((data, np.repeat(X.indices, 3), 3 * X.indptr), X.shape)


SPARSE_FORMS = {
    "64-bit indices": with_wide_indices,
    "unsorted indices": with_unsorted_indices,
    "split entries": with_split_entries,
    "booleans": lambda X: X.astype(bool),
    "float32": lambda X: X.astype(np.float32),
    "read-only": lambda X: type(X)(tuple(map(read_only, (X.data, X.indices, X.indptr))), X.shape),
    "csr_array": scipy.sparse.csr_array,
    **{form: lambda X, form=form: X.asformat(form) for form in ("csc", "coo", "lil", "dok", "bsr")},
}


@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_every_form_of_a_sparse_matrix_gives_the_same_weights(form):
    X, y = DATA["sparse"]
    solution = hingejax.fit(SPARSE_FORMS[form](X), y, C=0.5, tol=TIGHT)
    np.testing.assert_array_equal(solution.weights, fitted("sparse", "hinge", "l1").weights)


@pytest.mark.parametrize("form", [with_unsorted_indices, with_split_entries])
def test_the_callers_matrix_is_left_as_it_was(form):
    X, y = DATA["sparse"]
    given, twin = form(X), form(X)
    hingejax.fit(given, y)
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(given, part), getattr(twin, part))


@pytest.mark.parametrize(
    "form", [jnp.asarray, np.asfortranarray, np.ndarray.tolist, np.int8, np.float32, read_only]
)
def test_every_form_of_dense_data_gives_the_same_weights(on_cpu, form):
    X = np.round(3 * WINE)
    solution = hingejax.fit(form(X), form(WINE_LABELS.astype(float)))
    np.testing.assert_array_equal(solution.weights, hingejax.fit(X, WINE_LABELS).weights)


def test_sparse_data_is_never_made_dense():
    size = 300_000  # 720 GB if it were
    X, y = scipy.sparse.eye(size, format="csr"), np.arange(size) % 2
    solution = hingejax.fit(X, y, loss="log", penalty="l2")
    Objective(X, y, "log", "l2", 1).assert_solved(solution, 1e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hingejax.ElasticNet(l1=-1, l2=1), "l1"),
        (lambda: hingejax.ElasticNet(l1=0, l2=0), "above zero"),
        (lambda: hingejax.L1Ball(-1), "the bound"),
        (lambda: hingejax.Bounds(1, 2), "zero must lie between"),
        (lambda: hingejax.SLOPE([1, 2]), "falls"),
        (lambda: hingejax.losses.Quantile(1), "less than 1"),
    ],
)
def test_a_bad_parameter_is_refused_as_it_is_given(make, message):
    with pytest.raises(ValueError, match=message):
        make()
