"""Problems that have no minimum, or no proof in float64, say so."""

import warnings
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from scipy.optimize import linprog

import hingejax
from experiments.benchmark import campaign, judge
from hingejax import NoMinimumWarning, Status
from hingejax._problem import rounding
from tests.core_cases import assert_drawn_is_proven, host_problem

pytestmark = pytest.mark.kernel


def warns_of_no_minimum(X, y, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        hingejax.fit(X, y, max_iter=0, **options)
    return any(each.category is NoMinimumWarning for each in caught)


def can_be_separated(X, y, classes):
    each = np.eye(classes)
    rows = np.array(
        [np.outer(x, each[own] - k).ravel() for x, own in zip(X, y, strict=True) for k in each]
    )
    return linprog(-rows.sum(axis=0), -rows, np.zeros(len(rows)), bounds=(-1, 1)).fun < -1e-7


def test_separation_is_found_just_where_a_linear_program_finds_it():
    verdicts = []
    for seed in range(60):
        random, classes = np.random.default_rng(seed), 2 + seed % 3
        X = random.integers(-2, 3, size=(6 * classes, 3)) * 1.0
        y = (X @ random.normal(size=(3, classes)) + random.normal(size=(len(X), classes))).argmax(1)
        y[:classes] = range(classes)
        verdicts.append(can_be_separated(np.column_stack([X[:, :2], np.ones(len(X))]), y, classes))
        options = {"loss": "log", "feature_strengths": [0, 0, 1], "fit_intercept": True}
        assert warns_of_no_minimum((X + 1e3) * [1e-3, 1e3, 1], y, **options) == verdicts[-1], seed
    assert 10 < sum(verdicts) < 50


@pytest.mark.parametrize(
    ("loss", "y", "sample_weight", "is_warned"),
    [
        ("logistic", [1, 1, 0, 1], None, True),
        ("logistic", [1, 0, 0, 1], None, False),
        ("logistic", [1, 0, 0, 1], [1, 0, 1, 1], True),
        ("hinge", [1, 1, 0, 1], None, False),
        ("poisson", [0, 0, 2, 1], None, True),
        ("poisson", [0, 3, 2, 1], None, False),
    ],
)
def test_a_free_feature_that_marks_one_outcome_leaves_no_minimum(loss, y, sample_weight, is_warned):
    X = np.array([[1.0, 1], [1, 2], [0, 1], [0, 3]])
    options = {"loss": loss, "feature_strengths": [0, 1], "sample_weight": sample_weight}
    assert warns_of_no_minimum(X, y, **options) == is_warned


@pytest.mark.parametrize("seed", range(4))
def test_a_C_near_the_rounding_of_a_correlation_is_proven_or_ends_at_the_precision_limit(seed):
    random, options = np.random.default_rng(seed), {"loss": "hinge", "C": 1e-3, "tol": 1e-6}
    X = 1e9 * random.normal(size=(50, 3))
    assert hingejax.fit(X, X[:, 0] > 1e9 * random.normal(size=50), **options).converged
    # On separable data the penalty is all of the objective, and so C must be known to six digits.
    with pytest.warns(hingejax.ConvergenceWarning, match="rounding"):
        solution = hingejax.fit(X, X[:, 0] > 0, **options)
    # Each gain doubles the wait, and rounding decides how many come. The limit is 100,000.
    assert solution.status == Status.PRECISION_LIMIT and solution.iterations < 10_000
    assert solution.gap < 0.1


@pytest.mark.parametrize("penalty", ["l1", "group"])
@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_a_large_features_margin_for_rounding_is_not_charged_to_the_others(loss, penalty):
    random, C = np.random.default_rng(0), 1e-2
    X = random.normal(size=(100, 4))
    y = (X @ random.normal(size=(4, 3)) + random.gumbel(size=(100, 3))).argmax(axis=1)
    X[:, 0] *= 1e9
    solution = hingejax.fit(X, y, loss=loss, penalty=penalty, C=C, tol=1e-6)
    assert solution.converged
    assert judge.bound(X, y, loss, penalty, C, solution.dual) >= (1 - 1e-6) * solution.objective


@pytest.mark.parametrize(
    "seed", [24832, 28764, 130816], ids=["long", "of large residuals", "of the few largest"]
)
def test_the_margin_allows_for_the_rounding_of_a_sum(seed):
    assert_drawn_is_proven(seed)


@pytest.mark.parametrize("backend", ["jax", "kernel"])
def test_a_lasso_with_large_residuals_is_feasible_however_its_sums_are_ordered(backend):
    random, C = np.random.default_rng(0), 0.01
    X, y = 1e4 * random.normal(size=(150, 10)), 300 * random.normal(size=150)
    solution = hingejax.fit(X, y, loss="gaussian", C=C, tol=1e-6, backend=backend)
    terms = X * (y[:, None] - solution.dual)
    sums = [random.permutation(terms).cumsum(axis=0)[-1] for _ in range(20)]
    assert solution.converged and 0.999 * C < abs(np.array(sums)).max() <= C


def test_the_wider_margin_of_large_residuals_still_leaves_a_proof():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 6))
    y = 300 * (X.sum(axis=1) + random.normal(size=200))
    scales = np.array([1e7, *[1e-4] * 5])
    assert hingejax.fit(X * scales, y, loss="gaussian", C=1, tol=1e-6).converged


@pytest.mark.parametrize(
    "seed", [26262, 46040, 84957, 94143], ids=["gaussian", "logistic", "band", "all lost"]
)
def test_a_stall_that_comes_of_the_stored_duals_digits_ends_soon_and_says_so(seed):
    X, y, options = campaign.generate(drawn := campaign.draw(seed))
    with pytest.warns(hingejax.ConvergenceWarning, match="rounding"):
        solution = hingejax.fit(X, y, C=drawn.C, tol=drawn.tol, **options)
    assert solution.status == Status.PRECISION_LIMIT and solution.iterations < 20_000
    assert solution.gap >= 0.9 * campaign._gap(drawn, X, y, options, solution)


@pytest.mark.filterwarnings("ignore::hingejax.ConvergenceWarning")
@pytest.mark.parametrize("seed", [0, 49, 56, 90, 107, 112])
def test_under_l2_a_lucky_rounding_of_a_vast_features_correlation_is_no_proof(seed):
    random, C, exact = np.random.default_rng(seed), 1e-5, np.vectorize(Fraction)
    X = random.normal(size=(random.choice([300, 3000]), 4))
    y = X.sum(axis=1) + random.normal(size=len(X))
    X[:, 0] *= 10 ** random.uniform(8.5, 11.5)
    solution = hingejax.fit(X, y, loss="gaussian", penalty="l2", C=C, tol=1e-6, max_iter=200)
    R = exact(y) - exact(solution.dual[:, 0])
    G = R @ exact(X)
    bound = R @ (exact(y) - R / 2) - G @ G / (4 * C)
    assert bound >= (1 - 1e-6) * solution.objective or not solution.converged


def test_a_lasso_with_large_labels_and_a_large_feature_is_proven():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 5))
    y = 1e6 * (X.sum(axis=1) + random.normal(size=len(X)))
    assert hingejax.fit(X * [1e5, 1, 1, 1, 1], y, loss="gaussian").converged


def test_a_separable_norm_may_give_its_dual_norm_as_one_number():
    penalty = hingejax.Penalty(
        abs,
        lambda V, step: V - V.clip(-step, step),
        dual_norm=lambda G: abs(G).max(),
        separable="weights",
    )
    assert hingejax.fit(np.eye(3), [0, 1, 2], loss="log", penalty=penalty, C=0.1).converged


def test_the_gap_is_that_of_the_dual_as_it_is_returned():
    """The residual is far smaller than the labels, so `y - residual` keeps few of its digits."""
    random, C = np.random.default_rng(0), 1e-4
    X, y = 1e5 * random.normal(size=(4, 6)), 1e3 * random.normal(size=4)
    with warnings.catch_warnings(action="ignore"):
        solution = hingejax.fit(X, y, loss="gaussian", penalty="l2", C=C, tol=1e-9, max_iter=20)
    exact = np.vectorize(Fraction)
    residual = exact(y) - exact(solution.dual[:, 0])
    cost = ((exact(X).T @ residual) ** 2).sum() / (4 * Fraction(C))
    bound = float(residual @ (exact(y) - residual / 2) - cost)
    floor = max(solution.objective, 1e-12 * y @ y / 2)
    assert solution.gap == pytest.approx((solution.objective - bound) / floor, rel=1e-2, abs=1e-12)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_an_outlier_is_not_taken_for_separation(fit_intercept):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 2)), random.integers(2, size=200)
    X[0, 0] = 1e12
    options = {"loss": "log", "feature_strengths": [0, 1], "fit_intercept": fit_intercept}
    assert not warns_of_no_minimum(X, y, **options)


@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_a_timestamp_that_rules_out_a_proof_still_gets_the_best_weights(loss):
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(300, 8)), 1.7 + 0.01 * random.random(300)])
    y, units = X[:, 0] + random.normal(size=300) > 0, np.append(np.ones(8), 1e15)
    with pytest.warns(hingejax.ConvergenceWarning, match="rounding"):
        raw = hingejax.fit(X * units, y, loss=loss)
    scaled = hingejax.fit(X, y, loss=loss, feature_strengths=np.arange(9) < 8, tol=1e-6)
    assert raw.objective == pytest.approx(scaled.objective, rel=2e-3)


def test_large_labels_and_features_do_not_keep_the_lasso_from_a_proof():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 4)) + np.array([1e6, 0, 0, 0])
    y = X @ [30, 1, 0, 0] + random.normal(size=300)
    assert hingejax.fit(X, y, loss="gaussian", fit_intercept=True).converged


@pytest.mark.parametrize("backend", ["jax", "kernel"])
def test_the_dual_is_feasible_in_exact_arithmetic(backend):
    X, y = 1e3 * np.random.default_rng(2).normal(size=(20, 30)), np.arange(20) % 3
    options = {"loss": "log", "C": 1e-3, "tol": 1e-4, "solver": "dual_ascent", "backend": backend}
    solution, exact = hingejax.fit(X, y, **options), np.vectorize(Fraction)
    correlation = exact(X).T @ (np.eye(3, dtype=int)[y] - exact(solution.dual))
    assert solution.converged and abs(correlation).max() <= 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_a_dual_that_had_to_shrink_far_is_feasible_as_it_is_stored(seed):
    X, y = 1e6 * np.random.default_rng(seed).normal(size=(20, 30)), np.arange(20) % 3
    with pytest.warns(hingejax.ConvergenceWarning):
        solution = hingejax.fit(X, y, loss="squared_hinge", C=1e-2, max_iter=1)
    exact = np.vectorize(Fraction)
    correlation = exact(X).T @ (np.eye(3, dtype=int)[y] - exact(solution.dual))
    assert 0.99e-2 < abs(correlation).max() <= 1e-2


@pytest.mark.parametrize("seed", [2, 3, 15, 19, 22])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_tiny_objective_hides_no_loss_in_the_rounding_of_its_margins(seed, is_compiled):
    X, y = 1e4 * np.random.default_rng(seed).normal(size=(12, 20)), np.arange(12) % 3
    options = {"C": 1e-5, "solver": "dual_ascent"}
    if is_compiled:
        problem = hingejax.make_problem(X, y, penalty="l2")
        solution = hingejax.solve(problem, backend="jax", **options)
    else:
        solution = hingejax.fit(X, y, penalty="l2", **options)
    weights = np.asarray(solution.weights, float)
    exact, own = np.vectorize(Fraction), np.eye(3, dtype=int)[y]
    scores = exact(X) @ exact(weights)
    loss = ((scores + 1 - own).max(axis=1) - (scores * own).sum(axis=1)).sum()
    objective = float(loss) + 1e-5 * (weights**2).sum()
    assert solution.converged
    assert objective == pytest.approx(float(solution.objective), rel=1e-6, abs=0)


def test_a_free_feature_with_one_entry_beside_an_intercept_is_proven():
    drawn = campaign.draw(73186)
    assert np.count_nonzero(campaign.generate(drawn)[0].toarray()[:, 0]) == 1
    assert campaign.attempt(drawn, time_limit=np.inf)["gap"] <= drawn.tol


@pytest.mark.parametrize("seed", range(8))
def test_margins_clear_the_rounding_of_scores_whose_terms_cancel(seed):
    X, y = 1e9 + np.random.default_rng(seed).normal(size=(2, 1)), np.arange(2)
    problem = host_problem(X, y, fit_intercept=True, feature_strengths=[0])
    slope = 1 / (X[1, 0] - X[0, 0])
    at_margins = np.outer([slope, -slope * X.mean()], [-1, 1])
    primal = partial(problem.primal, C=1.0)
    objective, error = problem.primal_and_rounding(at_margins, 1.0)
    room = rounding.kink_room(objective, error, floor=2e-6, tol=1e-5)
    weights, objective = rounding.off_kinks(primal, at_margins, objective, room)
    exact = np.vectorize(Fraction)
    leads = np.diff(exact(X) @ exact(weights[:1]) + exact(weights[1])).ravel()
    assert objective == 0 and leads[0] <= -1 and leads[1] >= 1


@pytest.mark.parametrize("loss", ["hinge", "quantile"])
def test_vast_scores_far_from_any_kink_do_not_cost_a_fit_its_proof(loss):
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X @ [1.0, 2, 3] + np.random.default_rng(1).normal(size=40)
    if loss == "hinge":
        X[0], y = 1e11 * np.sign(y[0]), 1 * (y > 0)
    else:
        y *= 1e12
    assert hingejax.fit(
        X, y, loss=loss, penalty="l2" if loss == "hinge" else "l1", tol=1e-6, max_iter=5_000
    ).converged
