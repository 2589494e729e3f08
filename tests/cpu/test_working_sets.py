"""Sweeps on some of the features, and annealed sweeps, reach the optimum of the whole problem."""

import numpy as np
import pytest
import scipy.sparse

import hingejax
from hingejax._cpu import live_weights, sweeps
from hingejax._cpu.live_weights import LiveWeights
from hingejax._cpu.restricted import Restricted
from hingejax.solvers import proximal_point, schedule
from tests.core_cases import indicators
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.kernel
X, Y = indicators(1500, 900, 6)
ONES = np.ones(len(Y))


@pytest.fixture
def kept(monkeypatch):
    """The features in each working set, with its C."""
    sizes, choose = [], LiveWeights._choose

    def watched(point, C):
        choose(point, C)
        sizes.append((C, np.count_nonzero(point.weights(1 + 0 * point.centre).sum(axis=1))))

    monkeypatch.setattr(LiveWeights, "_choose", watched)
    return sizes


def test_a_path_screens_features_before_the_first_sweep_of_each_warm_fit(kept):
    Cs = [3, 2.5, 2]
    path = hingejax.fit_path(X, Y, loss="log", penalty="l1", Cs=Cs, solver="dual_ascent")
    for C, solution in zip(Cs, path, strict=True):
        Objective(X, Y, "log", "l1", C, ONES).assert_solved(solution, 1e-3)
    often_enough = np.count_nonzero(X.sum(axis=0) > 2)
    first_at_2 = next(size for C, size in kept if C == 2)
    assert path[2].weights.any(axis=1).sum() <= first_at_2 < often_enough / 2


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("penalty", ["l1", "group"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_screened_sweeps_find_newtons_optimum_with_uneven_strengths(
    kept, classes, penalty, fit_intercept
):
    strengths = np.random.default_rng(0).lognormal(size=X.shape[1])
    strengths[5] = 0
    options = {"loss": "log", "penalty": penalty, "C": 2, "tol": 1e-4}
    options |= {"feature_strengths": strengths, "fit_intercept": fit_intercept}
    swept = hingejax.fit(X, Y % classes, solver="dual_ascent", **options)
    newton = hingejax.fit(X, Y % classes, solver="newton", **options)
    assert swept.converged and kept[-1][1] < X.shape[1] / 2
    assert swept.objective == pytest.approx(newton.objective, rel=1e-4)


def test_a_working_set_that_is_too_narrow_is_caught_and_widened(monkeypatch, kept):
    """At first it readmits only features far past their threshold, so its own bound is false."""
    monkeypatch.setattr(live_weights, "NEAR", 2.0)
    solution = hingejax.fit(X, Y, loss="log", penalty="l1", C=1, solver="dual_ascent")
    Objective(X, Y, "log", "l1", 1, ONES).assert_solved(solution, 1e-3)
    sizes = [size for _, size in kept]
    assert min(sizes) < solution.weights.any(axis=1).sum() <= sizes[-1]


@pytest.mark.parametrize("few_weights", [0, live_weights.FEW_WEIGHTS])
def test_screened_sweeps_start_from_weights_alone_and_skip_examples(monkeypatch, kept, few_weights):
    """With no weights counted as few, this set is too large for a step size each."""
    monkeypatch.setattr(live_weights, "FEW_WEIGHTS", few_weights)
    shares = np.random.default_rng(0).choice([0, 1, 3], len(Y))
    objective = Objective(X, Y, "log", "l1", 0.05, shares)
    start = np.random.default_rng(0).normal(size=(X.shape[1], 6))
    solution = hingejax.fit(**vars(objective), solver="dual_ascent", warm_start=start)
    objective.assert_solved(solution, 1e-3)
    assert kept[-1][1] > sum(X.shape) / 4


def test_screened_sweeps_find_newtons_optimum_under_the_squared_hinge(kept):
    options = {"loss": "squared_hinge", "penalty": "l1", "C": 3, "tol": 1e-4}
    swept, newton = (hingejax.fit(X, Y, solver=s, **options) for s in ("dual_ascent", "newton"))
    assert kept and swept.objective == pytest.approx(newton.objective, rel=1e-4)


def test_heating_spares_sweeps_of_hinge_loss_with_l1(monkeypatch):
    def iterations():
        options = {"loss": "hinge", "penalty": "l1", "C": 0.2, "solver": "dual_ascent"}
        solutions = [hingejax.fit(X, Y, seed=seed, **options) for seed in range(3)]
        for solution in solutions:
            Objective(X, Y, "hinge", "l1", 0.2, ONES).assert_solved(solution, 1e-3)
        return sum(solution.iterations for solution in solutions)

    heated = iterations()
    monkeypatch.setattr(schedule, "HEATING", 1)
    assert heated < 0.8 * iterations()


def test_heating_keeps_tiny_weights_out(monkeypatch):
    def nonzero():
        solution = hingejax.fit(X, Y, loss="hinge", penalty="l1", C=0.2, solver="dual_ascent")
        Objective(X, Y, "hinge", "l1", 0.2, ONES).assert_solved(solution, 1e-3)
        return solution.nonzero

    guarded = nonzero()
    monkeypatch.setattr(proximal_point, "ENTRY_FACTOR", 1)
    assert guarded < 0.99 * nonzero()


@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_a_faster_intercept_spares_sweeps_where_features_can_stand_in_for_it(loss, monkeypatch):
    features = scipy.sparse.hstack([X, np.ones((len(Y), 3))], format="csr")
    labels = np.where(np.arange(len(Y)) % 10, 0, Y)

    def iterations():
        options = {"loss": loss, "penalty": "l2", "C": 0.5, "solver": "dual_ascent", "tol": 1e-4}
        solution = hingejax.fit(features, labels, fit_intercept=True, **options)
        assert solution.converged
        return solution.iterations

    monkeypatch.setattr(schedule, "SMOOTH_JITTER_RATIO", -np.inf)  # Less damping hastens it too.
    hastened = iterations()
    monkeypatch.setattr(proximal_point, "INTERCEPT_SHARE", 0)
    assert hastened < 0.7 * iterations()


@pytest.mark.parametrize("seed", range(3))
def test_a_large_features_weight_is_not_taken_for_unused(seed):
    """Its correlation is often zero for a while. Zeroing the weight then undoes the fit."""
    features, labels = indicators(300, 900, 10, seed)
    scales = 10 ** np.random.default_rng(seed).uniform(-2.5, 2.5, 900)
    features = features.multiply(scales).tocsr()
    solution = hingejax.fit(
        features, labels, penalty="l2", C=1, solver="dual_ascent", max_iter=2000
    )
    Objective(features, labels, "hinge", "l2", 1, np.ones(300)).assert_solved(solution, 1e-3)


def test_a_sweep_in_many_parts_is_about_as_good_as_one(monkeypatch):
    """Parts in a fixed order would make it cyclic, which takes over 50 times the sweeps here."""
    features, labels = indicators(6000, 300, 6)
    features = scipy.sparse.hstack([features, np.ones((len(labels), 3))], format="csr")
    options = {"loss": "log", "penalty": "l2", "C": 0.1, "tol": 1e-5, "solver": "dual_ascent"}
    whole = hingejax.fit(features, labels, **options)
    monkeypatch.setattr(sweeps, "PART_WORK", 2e4)
    in_parts = hingejax.fit(features, labels, **options)
    assert in_parts.converged and in_parts.iterations <= 1.5 * whole.iterations


def test_less_damping_spares_sweeps_of_log_loss_with_l1_to_many_digits(monkeypatch):
    """In all: on the first of these it spares none."""
    cases = indicators(3000, 3000, 10), indicators(2500, 3000, 10), indicators(3000, 2000, 8)
    options = {"loss": "log", "penalty": "l1", "C": 0.1, "tol": 1e-7, "solver": "dual_ascent"}
    eased = [hingejax.fit(*case, **options) for case in cases]
    for case, solution in zip(cases, eased, strict=True):
        Objective(*case, "log", "l1", 0.1).assert_solved(solution, 1e-7)
    monkeypatch.setattr(schedule, "SMOOTH_JITTER_RATIO", -np.inf)
    usual = sum(hingejax.fit(*case, **options).iterations for case in cases)
    assert sum(solution.iterations for solution in eased) < 0.7 * usual


@pytest.mark.parametrize("penalty", ["l1", "l2", "group"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_first_round_leaves_out_the_examples_that_the_cold_sweep_settled(
    monkeypatch, penalty, fit_intercept
):
    """Each label follows from the one word of its example, so after a sweep most are settled."""
    random, rows, in_play = np.random.default_rng(0), np.arange(6000), []
    words, others = random.integers(60, size=6000), 60 + random.integers(3000, size=(3, 6000))
    places = np.tile(rows, 4), np.vstack([words, others]).ravel()
    X, prepare = scipy.sparse.csr_array((np.ones(24_000), places)), Restricted.prepare

    def watched(iterate, *given):
        in_play.append(iterate.first_margins[iterate.sizes > 0])
        return prepare(iterate, *given)

    monkeypatch.setattr(Restricted, "prepare", watched)
    objective = Objective(X, words % 12, "hinge", penalty, 0.05, np.ones(6000), fit_intercept)
    objective.assert_solved(hingejax.fit(**vars(objective)), 1e-3)
    assert in_play[0].max(initial=0) <= 1
