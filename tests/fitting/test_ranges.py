"""A path that is proven for every C, and what results show of themselves."""

import matplotlib.figure
import numpy as np
import pandas
import pytest
import scipy.sparse

import hingejax
from tests.core_cases import DATA, OBJECTIVES
from tests.numpy_certificate import Objective

X, y = DATA["standardized"]
NAMES = ["<b>$a$</b>", *"bcdefghijklm"]


@pytest.mark.parametrize(("loss", "penalty"), [*OBJECTIVES, ("log", "group")])
@pytest.mark.parametrize("name", ["standardized", "sparse"])
def test_every_C_in_a_range_has_a_certificate(name, loss, penalty):
    rows, labels = DATA[name]
    weights, intercept = 1 + np.arange(len(labels)) % 3, name == "standardized"
    options = {
        "loss": loss,
        "penalty": penalty,
        "sample_weight": weights,
        "fit_intercept": intercept,
    }
    path = hingejax.fit_path(rows, labels, between=(0.3, 30), **options)
    assert len(path) < 90
    for C in [0.3, 30, *path.worst_between()[0], *np.random.default_rng(0).uniform(0.3, 30, 10)]:
        solution, objective = (
            path.at(C),
            Objective(rows, labels, loss, penalty, C, weights, intercept),
        )
        value = objective.value(solution.weights, solution.intercept)
        assert solution.converged and value == pytest.approx(solution.objective, rel=1e-10)
        assert 1 - objective.bound(solution.dual) / value <= solution.gap + 1e-10 <= 1e-3 + 1e-10
    with pytest.raises(ValueError, match="outside this path"):
        path.at(31)


def test_a_range_takes_a_loss_that_has_only_a_value():
    options = {"loss": "quantile", "fit_intercept": True}
    path = hingejax.fit_path(X[:, 1:], X[:, 0], between=(2, 5), **options)
    between, own = path.at(3.3), hingejax.fit(X[:, 1:], X[:, 0], C=3.3, tol=1e-8, **options)
    assert (
        between.converged
        and between.objective * (1 - between.gap) <= own.objective <= between.objective
    )


def test_a_coarse_grid_does_not_claim_the_values_between():
    assert not hingejax.fit_path(X, y, loss="log", Cs=[0.1, 10]).at(1).converged


def test_a_saved_path_is_the_same_and_stays_sparse(tmp_path):
    path = hingejax.fit_path(*DATA["large"], between=(2, 4))
    path.save(tmp_path / "p")
    loaded = hingejax.Path.load(tmp_path / "p")
    assert scipy.sparse.issparse(vars(loaded[0])["weights"])
    assert pandas.DataFrame(loaded.to_dict()).equals(pandas.DataFrame(path.to_dict()))
    np.testing.assert_array_equal(loaded.weights, path.weights)
    np.testing.assert_array_equal(loaded.at(3.01).dual, path.at(3.01).dual)
    (tmp_path / "p").write_bytes((tmp_path / "p").read_bytes()[:-99])
    with pytest.raises(ValueError, match="damaged"):
        hingejax.Path.load(tmp_path / "p")


def test_the_one_standard_error_rule_and_a_refit():
    options = {
        "loss": "log",
        "metric": "log_loss",
        "Cs": np.geomspace(30, 0.03, 13),
        "fit_intercept": True,
    }
    best, simple = (
        hingejax.choose_C(X, y, **options),
        hingejax.choose_C(X, y, rule="one_se", **options),
    )
    at = best.Cs == best.C
    assert (
        simple.C
        == best.Cs[best.metric_values <= best.metric_values[at] + best.standard_errors[at]].max()
        > best.C
    )

    def error(solution, rows, labels, _):
        return -np.mean((rows @ solution.weights[:, 0] + solution.intercept - labels) ** 2)

    options = {"loss": "gaussian", "Cs": [40], "fit_intercept": True, "metric": error}
    refitted = hingejax.choose_C(X[:, 1:], X[:, 0], refit=True, **options).solution.weights[:, 0]
    used = np.flatnonzero(hingejax.choose_C(X[:, 1:], X[:, 0], **options).solution.weights)
    assert np.flatnonzero(refitted).tolist() == used.tolist()
    np.testing.assert_allclose(
        refitted[used], np.linalg.lstsq(X[:, 1 + used], X[:, 0])[0], atol=1e-3
    )


def test_the_stable_features_do_not_depend_on_the_route():
    rows, labels = DATA["sparse"]
    options = {"Cs": [8, 4], "resamples": 8}
    one = hingejax.stability(rows, labels, solver="interior_point", **options)
    other = hingejax.stability(rows[:, ::-1], labels, **options)
    assert len(one.stable()) > 1 and set(one.stable()) == set(23 - other.stable())
    assert (one.frequencies <= one.at_most).all() and not set(one.in_doubt()) & set(one.stable())
    np.testing.assert_array_equal(one.frequencies[:, 1], one.frequencies[:, 2])  # They are twins.


@pytest.fixture(scope="module")
def results():
    frame, solution = (
        pandas.DataFrame(X, columns=NAMES),
        hingejax.fit(X, y, loss="log", history=True),
    )
    model = hingejax.Model.from_solution(solution, features=NAMES, labels=NAMES[:3], settings={})
    return {
        "solution": solution,
        "history": solution.history,
        "model": model,
        "path": hingejax.fit_path(frame, y, loss="log"),
        "selection": hingejax.choose_C(X, y, loss="log", Cs=[30, 3, 0.3]),
        "stability": hingejax.stability(frame, y, loss="log", resamples=4),
        "problem": hingejax.make_problem(X, y),
    }


@pytest.mark.parametrize("name", ["solution", "model", "path", "selection", "stability", "problem"])
def test_a_result_prints_briefly_and_escapes_names(results, name):
    text, html = repr(results[name]), results[name]._repr_html_()
    assert len(text) < 600 and html.startswith("<table>") and "<b>" not in html
    assert name in ("stability", "problem") or text.lower().split("(")[1].startswith(
        "status: converged, gap"
    )


@pytest.mark.parametrize("name", ["history", "model", "path", "selection", "stability"])
def test_a_result_plots_on_the_axes_that_it_is_given(results, name):
    figure = matplotlib.figure.Figure()
    assert results[name].plot(ax=(ax := figure.subplots())) is ax and ax.has_data()
    figure.draw_without_rendering()


def test_a_history_closes_in_on_the_solution(results):
    solution, history = results["solution"], results["history"]
    assert (
        len(history.seconds) > 2
        and (np.diff(history.objective) <= 0).all()
        and history.compile_seconds == 0
    )
    assert 1 - history.bound[-1] / history.objective[-1] == pytest.approx(solution.gap)
    assert hingejax.fit(X[:, :7], y, backend="jax", history=True).history.compile_seconds > 0
