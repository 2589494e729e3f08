"""Quantile, Huber and epsilon-insensitive loss on both back ends, against CVXPY's Clarabel."""

import functools

import cvxpy as cp
import jax
import numpy as np
import pytest
import scipy.sparse

import hingejax
from hingejax._cpu import choice
from hingejax.losses import EpsilonInsensitive, Huber, Quantile
from tests.solvers.test_any_objective import assert_is, optimum

random = np.random.default_rng(0)
X = random.normal(size=(80, 6)) * (random.random((80, 6)) < 0.7) * [0.1, 0.5, 1, 2, 5, 1]
Y = X @ [9, -1, 0, 0, 1, 0] + random.standard_t(2, 80) + 100
OFFSET, COUNTS, FREE = random.normal(size=80), np.arange(80) % 3, [1, 1, 0, 1, 2, 1]
GIVEN = {"offset": OFFSET, "sample_weight": COUNTS, "fit_intercept": True, "C": 3, "tol": 1e-6}

LOSSES = {
    "quantile": (Quantile(0.9), lambda e: cp.maximum(0.9 * e, -0.1 * e)),
    "huber": (Huber(0.7), lambda e: cp.huber(e, 0.7) / 2),
    "tube": (EpsilonInsensitive(0.5), lambda e: cp.pos(cp.abs(e) - 0.5)),
}
PENALTIES = {
    "l1": ({"penalty": "l1"}, cp.norm1),
    "l2": ({"penalty": "l2"}, cp.sum_squares),
    "net": ({"penalty": "elastic_net"}, lambda w: (cp.norm1(w) + cp.sum_squares(w)) / 2),
    "free": ({"feature_strengths": FREE}, lambda w: cp.abs(w) @ FREE),
}


@functools.cache
def expected(loss, penalty):
    w, b, term = cp.Variable(6), cp.Variable(), PENALTIES[penalty][1]
    total = COUNTS @ LOSSES[loss][1](Y - X @ w - b - OFFSET)
    return optimum(total + 3 * term(w))


def check(loss, penalty, features=X, **options):
    found = hingejax.fit(
        features, Y, loss=LOSSES[loss][0], **PENALTIES[penalty][0], **GIVEN, **options
    )
    assert_is(found, expected(loss, penalty))
    return found


@pytest.mark.kernel
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_by_default_the_kernel_reaches_the_optimum(loss, penalty, form):
    assert check(loss, penalty, form(X), sparsest=True).backend == "kernel"


@pytest.mark.kernel
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("method", ["dual_ascent", "second order", "barrier"])
@pytest.mark.parametrize("loss", LOSSES)
def test_so_does_each_of_its_methods(loss, method, penalty, form, monkeypatch):
    monkeypatch.setattr(choice, "_automatic", lambda problem: [])
    if method == "second order":
        method = "newton" if loss == "huber" else "interior_point"
    solver = "auto" if method == "barrier" else method
    assert check(loss, penalty, form(X), solver=solver).solver == method


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("loss", LOSSES)
def test_within_a_ball(loss, norm):
    (ours, theirs), w = LOSSES[loss], cp.Variable(6)
    ball = hingejax.L1Ball(1.0) if norm == 1 else hingejax.L2Ball(1.0)
    found = hingejax.fit(X, Y - 100, loss=ours, penalty=ball, tol=1e-6)
    assert_is(found, optimum(cp.sum(theirs(Y - 100 - X @ w)), cp.norm(w, norm) <= 1))


@pytest.mark.parametrize("penalty", ["l1", "free"])
@pytest.mark.parametrize("loss", LOSSES)
def test_so_does_jax(loss, penalty):
    check(loss, penalty, backend="jax")


@pytest.mark.parametrize("loss", LOSSES)
def test_the_dual_value_is_the_least_height_over_any_line(loss):
    loss, scores = LOSSES[loss][0], np.linspace(-5, 5, 10_001)[:, None]
    labels = np.full(len(scores), 1.5)
    values = loss.value(scores, labels)
    for residual in loss.feasible(np.linspace(-2, 2, 21)[:, None], labels[:21]):
        least = (values + residual * scores[:, 0]).min()
        assert loss.dual_value(residual[None], labels[:1]) == pytest.approx(least, abs=1e-6)
    own = loss.residual(scores, labels)
    np.testing.assert_allclose(
        loss.dual_value(own, labels), values + (own * scores)[:, 0], atol=1e-12
    )


@pytest.mark.kernel
@pytest.mark.parametrize("solver", ["dual_ascent", "interior_point"])
def test_the_labels_unit_and_origin_do_not_change_the_work(solver):
    options = {"loss": Quantile(0.9), "fit_intercept": True, "solver": solver}
    plain = hingejax.fit(X, Y, **options)
    for unit, origin in (2.0**-40, 0), (2.0**40, 0), (1, 1e9):
        other = hingejax.fit(X, unit * Y + origin, **options)
        # Beside the largest labels the stored dual has four digits, which can cost one more round.
        most = 2 if unit > 1 else 1.2
        assert other.converged and other.iterations <= most * plain.iterations
        assert other.objective == pytest.approx(unit * plain.objective, rel=1e-3)


@pytest.mark.kernel
def test_with_a_sharp_bend_sweeps_take_over_from_newtons_method():
    wide = scipy.sparse.random_array((1500, 3000), density=0.004, rng=0, format="csr")
    prices = 1e5 * np.random.default_rng(0).lognormal(size=1500)
    found = hingejax.fit(wide, prices, loss="huber", C=0.5, fit_intercept=True, max_iter=2000)
    assert found.converged and "dual_ascent" in found.solver


@pytest.mark.kernel
def test_a_traced_quantile_reaches_the_kernel_in_float32():
    def best(quantile):
        problem = hingejax.make_problem(X, Y, loss=Quantile(quantile), fit_intercept=True)
        return hingejax.solve(problem, 3.0, tol=1e-4, backend="kernel")

    found = jax.vmap(best)(np.array([0.1, 0.9]))
    assert found.converged.all()
    for objective, quantile in zip(found.objective, (0.1, 0.9), strict=True):
        alone = hingejax.fit(X, Y, loss=Quantile(quantile), fit_intercept=True, C=3, tol=1e-6)
        assert objective == pytest.approx(alone.objective, rel=2e-4)


def test_sweeps_can_go_on_in_other_variables():
    """They begin on whitened features here, and end in the span of the rows."""
    random = np.random.default_rng(0)
    X = np.exp(2 * random.normal(size=(120, 360)))
    y = X[:, 0] / X[:, 0].std() + random.normal(size=120)
    for C in (0.01, 0.1, 1):
        solution = hingejax.fit(X, y, loss="quantile", penalty="l2", C=C, fit_intercept=True)
        assert solution.converged
