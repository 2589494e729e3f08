"""The barrier method finds the same optimum as the others, and ends problems that they cannot."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse

import hingejax
from experiments.benchmark import campaign
from hingejax._cpu import barrier, barrier_step, choice, finishing, kinks
from hingejax._cpu.bisection import flat_length
from hingejax._cpu.succession import Succession
from hingejax.losses.binary import SquaredHinge
from hingejax.solvers import Proposal, Report, Solver, Start
from tests.core_cases import DATA, assert_drawn_is_proven, host_problem

pytestmark = pytest.mark.kernel
X, Y = DATA["unscaled"]
LABELS = {"hinge": Y, "log": Y, "squared_hinge": Y % 2, "gaussian": X[:, 0] ** 2, "poisson": 3 * Y}


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("penalty", ["l1", "l2", "elastic_net", "group"])
@pytest.mark.parametrize("loss", LABELS)
def test_alone_it_finds_the_same_optimum_and_zeros(loss, penalty, fit_intercept, monkeypatch):
    if (loss, penalty) == ("squared_hinge", "group"):
        pytest.skip("one class against the rest takes no group penalty")
    options = {"loss": loss, "penalty": penalty, "fit_intercept": fit_intercept, "C": 3}
    options |= {"tol": 1e-8, "sample_weight": np.arange(len(Y)) % 3}
    usual = hingejax.fit(X, LABELS[loss], **options)
    monkeypatch.setattr(choice, "_automatic", lambda problem: [])
    alone = hingejax.fit(X, LABELS[loss], **options)
    assert alone.converged and alone.solver == "barrier"
    assert alone.objective == pytest.approx(usual.objective, rel=2e-8)
    assert alone.nonzero <= usual.nonzero + 2


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("penalty", ["l1", "l2", "group"])
@pytest.mark.parametrize(
    ("loss", "classes"),
    [
        ("hinge", 2),
        ("logistic", 2),
        ("squared_hinge", 2),
        ("gaussian", 2),
        ("hinge", 4),
        ("log", 4),
    ],
)
def test_on_wide_data_it_factorizes_by_examples(loss, classes, penalty, form, monkeypatch):
    if (loss, penalty) in (("logistic", "group"), ("squared_hinge", "group")):
        pytest.skip("one class against the rest takes no group penalty")
    random = np.random.default_rng(0)
    wide = random.normal(size=(30, 600)) * (random.random((30, 600)) < 0.2)
    given = form(wide), wide[:, :20].sum(axis=1).argsort().argsort() * classes // 30
    options = {"loss": loss, "penalty": penalty, "fit_intercept": True, "C": 0.3, "tol": 1e-7}
    options["sample_weight"] = np.arange(30) % 3
    usual = hingejax.fit(*given, **options)
    monkeypatch.setattr(choice, "_automatic", lambda problem: [])
    monkeypatch.delattr(barrier_step, "solve_triangular")  # which a step by weights needs
    alone = hingejax.fit(*given, **options)
    assert alone.converged and alone.solver == "barrier"
    assert alone.objective == pytest.approx(usual.objective, rel=2e-7)
    assert alone.nonzero <= usual.nonzero + 2


def test_steps_by_examples_that_lack_the_digits_for_a_proof_give_way_to_steps_by_weights():
    assert_drawn_is_proven(73592)


@pytest.mark.parametrize("seed", [20198, 20676, 23151, 28861])
def test_offsets_do_not_hide_the_penalty_on_a_shift_of_all_the_classes(seed):
    assert_drawn_is_proven(seed)


@pytest.mark.parametrize("seed", [22943, 45809, 46594, 47054])
def test_the_dual_keeps_its_digits_where_an_offset_cancels_in_the_scores(seed):
    assert_drawn_is_proven(seed)


@pytest.mark.parametrize("seed", [25092, 26118], ids=["rows", "rivals"])
def test_its_traces_on_what_a_free_feature_separates_do_not_spoil_the_proof(seed, monkeypatch):
    monkeypatch.setattr(choice, "_automatic", lambda problem: [])
    assert_drawn_is_proven(seed)


@pytest.mark.parametrize("iterations", [1, 50_000], ids=["idle", "at its limit"])
def test_a_method_that_gets_nowhere_leaves_it_a_turn(iterations, monkeypatch):
    class Stuck(Solver):
        def init(self, problem, C, start):
            return np.zeros(problem.weights_shape)

        def step(self, problem, weights, report):
            return weights, Proposal(weights, None, iterations, 0.5, work=1.0, has_bound=True)

    monkeypatch.setattr(choice, "_automatic", lambda problem: [Stuck()])
    solution = hingejax.fit(np.eye(3), [0, 1, 2], loss="log", penalty="l2")
    assert solution.converged and solution.solver == "custom, barrier"


@pytest.mark.parametrize(("max_iter", "steps"), [(None, 2), (10**6, 10)])
def test_a_larger_max_iter_gives_each_method_more(max_iter, steps, monkeypatch):
    taken = []

    class Slow(Solver):
        def init(self, problem, C, start):
            return np.zeros(problem.weights_shape)

        def step(self, problem, weights, report):
            taken.append(report.budget)
            return weights, Proposal(weights, None, 50_000, 0.5, work=1.0)

    monkeypatch.setattr(choice, "_automatic", lambda problem: [Slow()])
    assert hingejax.fit(np.eye(3), [0, 1, 2], loss="log", penalty="l2", max_iter=max_iter).converged
    assert len(taken) == steps


def test_a_fit_ends_with_it_if_rounding_allows_no_proof():
    X, y, options = campaign.generate(drawn := campaign.draw(12055))
    with pytest.warns(hingejax.ConvergenceWarning, match="centre and scale"):
        solution = hingejax.fit(X, y, C=drawn.C, tol=drawn.tol, **options)
    assert solution.status == hingejax.Status.PRECISION_LIMIT


@pytest.mark.parametrize("seed", [20423, 24785])
def test_a_free_weight_that_nothing_holds_stays_of_a_size_that_float32_can_score(seed, monkeypatch):
    monkeypatch.setattr(finishing.InteriorPoint, "expected_work", lambda *_: np.inf)
    X, y, options = campaign.generate(drawn := campaign.draw(seed))
    solution = hingejax.fit(X, y, C=drawn.C, tol=drawn.tol, **options)
    assert solution.converged and "barrier" in solution.solver
    assert max(abs(solution.weights).max(), abs(solution.intercept).max()) < 1e7


@pytest.mark.parametrize(
    "seed", [103, 318, 437, 526, 15231, 20218, 20272, 20423, 21963, 22706, 23201, 24450, 25092]
)
def test_an_awkward_problem_ends_in_a_proof(seed):
    assert_drawn_is_proven(seed)


@pytest.mark.parametrize("penalty", ["l1", "elastic_net"])
@pytest.mark.parametrize(("loss", "classes"), [("hinge", 3), ("hinge", 1), ("squared_hinge", 1)])
def test_foreseeing_the_present_slopes_gives_their_derivatives(loss, classes, penalty):
    problem = host_problem(X, Y % max(classes, 2), loss="hinge", penalty=penalty)
    if classes == 1:
        binary = problem.loss.binary if loss == "hinge" else SquaredHinge()
        problem = replace(problem, loss=binary, num_classes=1)
    random, mu, C, small = np.random.default_rng(0), 0.05, 0.7, 1e-6
    scores, weights = (random.normal(size=(size, classes)) for size in X.shape)
    residual = -kinks.of_loss(problem, scores, mu).slope
    pull = kinks.of_penalty(problem, weights, C, mu).slope - C * problem.penalty.curvature * weights
    for side, point, foreseen in [
        (partial(kinks.of_loss, problem, mu=mu), scores, residual),
        (partial(kinks.of_penalty, problem, C=C, mu=mu), weights, pull),
    ]:
        move = small * random.normal(size=point.shape)
        change = (side(point + move).slope - side(point - move).slope) / 2
        found = side(point, foreseen=foreseen).response(move)
        np.testing.assert_allclose(found, change, rtol=1e-4, atol=1e-6 * small)


def wide_and_separable():
    random = np.random.default_rng(0)
    wide = scipy.sparse.random_array((300, 2000), density=0.01, rng=random)
    return partial(hingejax.fit, wide, random.integers(2, size=300), C=1e-5, tol=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_foreseen_duals_and_a_warm_start_each_spare_it_steps(loss, monkeypatch):
    fit = partial(wide_and_separable(), loss=loss)
    rough = fit(tol=0.5)
    monkeypatch.setattr(choice, "_automatic", lambda problem: [])
    warm, cold = fit(warm_start=rough), fit()
    monkeypatch.setattr(kinks, "_product", lambda dual, foreseen: dual**2)
    primal = fit(warm_start=rough)
    assert warm.converged and 1.2 * warm.iterations < min(cold.iterations, primal.iterations)


def test_a_warm_start_may_shift_a_groups_weights(monkeypatch):
    fit = partial(hingejax.fit, X, Y, loss="log", penalty="group", C=3, tol=1e-8)
    best = fit()
    monkeypatch.setattr(choice, "_automatic", lambda problem: [])
    assert fit(warm_start=replace(best, weights=best.weights + 0.01)).converged


def test_it_begins_no_later_for_there_being_more_methods_that_get_nowhere(monkeypatch):
    def work_before(count):
        spent = []

        class Stuck(Solver):
            def init(self, problem, C, start):
                return np.zeros(problem.weights_shape)

            def step(self, problem, weights, report):
                spent.append(1e7)
                return weights, Proposal(weights, None, 1, 0.5, work=1e7, has_bound=False)

            def expected_work(self, problem, start):
                return 1.0

        solver = Succession([*(Stuck() for _ in range(count)), barrier.Barrier()])
        monkeypatch.setattr(choice, "choose", lambda problem, name: solver)
        assert hingejax.fit(np.eye(3), [0, 1, 2], loss="log", penalty="l2").converged
        return sum(spent)

    monkeypatch.setattr(barrier.Barrier, "expected_work", lambda *_: 2e9)
    assert 6e8 < work_before(3) < 1.3 * work_before(1)


def test_a_line_search_does_not_climb_a_gentle_rise_after_a_steep_fall():
    def slope(length):
        return -1.0 if length < 1e-6 else 0.01

    assert 0.9e-6 < flat_length(slope, enough=0.1) < 1e-4  # where the function is back at its start


@pytest.mark.parametrize("guess", [1.1, 0.5])
def test_a_method_keeps_its_turn_only_while_its_proof_closes_whatever_it_guesses(guess):
    class Waiting(Solver):
        def init(self, problem, C, start):
            return None

        def step(self, problem, state, report):
            return state, Proposal(None, None, 1, guess * report.tol, work=1e8)

        def expected_work(self, problem, start):
            return 2e9

    def methods_begun(gaps):
        solver = Succession([Waiting(), Waiting()])
        turns = solver.init(None, 1.0, Start(None, None, 0))
        for gap in gaps:
            turns, _ = solver.step(None, turns, Report(1.0, 1e-3, 1.0, 10**6, gap))
        return len(turns.attempts)

    assert methods_begun(np.geomspace(1, 2e-3, 15)) == 1
    assert methods_begun(np.ones(15)) == 2


@pytest.mark.parametrize("seed", [32, 38])
def test_a_large_features_small_weight_does_not_cost_the_others_their_zeros(seed, monkeypatch):
    random = np.random.default_rng(seed)
    wide = random.normal(size=(20, 40))
    y = 1e3 * (wide[:, :3].sum(axis=1) + random.normal(size=20))
    monkeypatch.setattr(choice, "_automatic", lambda problem: [])
    solution = hingejax.fit(wide * 10 ** random.uniform(0, 4, 40), y, loss="huber", C=0.01)
    assert solution.converged and solution.nonzero < 30
