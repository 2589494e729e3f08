"""Problems on which a method would run away, cycle or creep, but for a rule of its schedule."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse

import hingejax
from experiments.benchmark import campaign
from hingejax._cpu import newton
from hingejax.solvers import schedule
from tests.numpy_certificate import Objective

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore:at C=")]


def labels_for(X, classes, random):
    scores = X @ random.normal(size=(X.shape[1], classes))
    scores = scores - scores.mean(axis=0)
    return (2 * scores / scores.std() + 0.5 * random.gumbel(size=scores.shape)).argmax(axis=1)


def few_to_a_row(examples, features, random):
    frequency = 1 / np.arange(5, features + 5)
    columns = random.choice(features, 4 * examples, p=frequency / frequency.sum())
    places = random.integers(examples, size=len(columns)), columns
    return scipy.sparse.csr_array((random.normal(size=len(columns)), places), (examples, features))


def fitted(objective, **more):
    return hingejax.fit(**vars(objective) | {"sample_weight": None}, **more)


def swept(objective, max_iter, **more):
    return fitted(objective, solver="dual_ascent", max_iter=max_iter, **more)


def test_jitter_does_not_run_away_on_raw_pixels():
    random = np.random.default_rng(0)
    images = scipy.ndimage.gaussian_filter(random.normal(size=(2500, 16, 16)), (0, 1.5, 1.5))
    X = np.clip(1500 * images, 0, 255).round().reshape(2500, -1)
    objective = Objective(X, labels_for(X, 6, random), "log", "l1", 3)
    objective.assert_solved(swept(objective, 1000), 1e-3)


@pytest.mark.parametrize("backend", ["kernel", "jax"])
def test_the_dual_takes_longer_steps_until_a_weight_enters(backend):
    random = np.random.default_rng(0)
    X = 100 + random.normal(size=(1000, 2)) @ random.normal(size=(2, 300))
    X += 0.1 * random.normal(size=X.shape)
    objective = Objective(X, random.choice(3, 1000, p=[0.8, 0.15, 0.05]), "hinge", "l1", 3e4)
    objective.assert_solved(swept(objective, 300, backend=backend), 1e-3)


def test_large_features_do_not_creep_under_l2():
    random = np.random.default_rng(0)
    X = few_to_a_row(2000, 1500, random)
    y, scales = labels_for(X, 4, random), 10 ** random.uniform(-3, 3, 1500)
    objective = Objective(X.multiply(scales).tocsr(), y, "log", "l2", 1)
    objective.assert_solved(swept(objective, 1000), 1e-3)


def test_large_weights_do_not_creep_under_hinge_loss():
    """With steps that do not grow, this takes 5,000 sweeps."""
    random = np.random.default_rng(0)
    X = few_to_a_row(3000, 1000, random)
    objective = Objective(X, labels_for(X, 2, random), "hinge", "l1", 0.003)
    objective.assert_solved(swept(objective, 2500), 1e-3)


def test_a_working_set_of_pairs_does_not_cycle_under_a_tiny_C():
    random = np.random.default_rng(0)
    X = few_to_a_row(1000, 200, random)
    objective = Objective(X, labels_for(X, 3, random), "hinge", "l1", 1e-5)
    optimum = fitted(objective, solver="interior_point")
    objective.assert_solved(optimum, 1e-3)
    assert swept(objective, 3000).objective < 1.1 * optimum.objective


@pytest.mark.parametrize("penalty", ["l1", "elastic_net"])
@pytest.mark.parametrize("loss", ["squared_hinge", "poisson"])
def test_newtons_method_comes_to_a_small_C_in_steps_on_wide_data(loss, penalty, monkeypatch):
    random = np.random.default_rng(0)
    X = np.exp(3 + 2 * random.normal(size=1500) + 0.5 * random.normal(size=(100, 1500)))
    y = labels_for(np.log(X), 2, random) if loss == "squared_hinge" else random.poisson(2, 100)
    options = {"loss": loss, "penalty": penalty, "solver": "newton", "fit_intercept": True}
    work, step = [], newton.Newton.step

    def counting(*given):
        state, proposal = step(*given)
        work.append(proposal.work)
        return state, proposal

    monkeypatch.setattr(newton.Newton, "step", counting)
    in_steps, needed = hingejax.fit(X, y, **options), sum(work)
    monkeypatch.setattr(newton, "SMALL_C", np.inf)
    hingejax.fit(X, y, max_iter=in_steps.iterations, **options)
    assert in_steps.converged and sum(work) - needed > 1.5 * needed


@pytest.mark.parametrize("loss", ["log", "poisson"])
def test_those_steps_pass_over_values_of_C_at_which_no_weight_enters(loss):
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 60))
    y = 1 * (X[:, :5].sum(axis=1) + random.normal(size=100) > 0)
    strengths = np.append(1e-9, np.ones(59))
    options = {"loss": loss, "C": 3, "solver": "newton", "max_iter": 12}
    assert hingejax.fit(X, y, feature_strengths=strengths, **options).converged


def test_an_estimate_far_below_the_optimum_is_not_taken_for_a_relapse():
    random = np.random.default_rng(0)
    X = scipy.sparse.random_array((500, 600), density=0.2, rng=random, format="csr")
    y = (X @ random.normal(size=(600, 55))).argmax(axis=1)
    options = {"loss": "log", "multi_class": "ovr", "num_classes": 55, "solver": "dual_ascent"}
    assert hingejax.fit(X, y, C=9.5, tol=1e-6, max_iter=150, **options).converged


@pytest.mark.parametrize(("gap", "wait"), [(1.5e-3, 3 * 50), (1e-2, 50)])
def test_a_cooling_that_just_missed_leaves_the_weights_longer_to_meet_its_bound(gap, wait):
    problem = hingejax.make_problem(np.eye(2), [0, 1], loss="log", penalty="l1")
    now = schedule.Schedule(1.0, 1.0, 0, 1.0, sweeps=100, objective=1.0, cooling=20.0, cooled=50)
    report = SimpleNamespace(tol=1e-3)
    after = schedule.after_cooling(problem, now, 1 - gap, 1.0, 0.0, report)
    assert not after.cooling and after.next_cooling == 100 + wait


@pytest.mark.parametrize(("lagrangian", "rises"), [(1.0, True), (1.999, False)])
def test_swollen_weights_get_more_damping_only_while_they_jitter(lagrangian, rises):
    problem = hingejax.make_problem(np.eye(2), [0, 1], loss="log", penalty="l1")
    now = schedule.Schedule(1.0, 1.0, 0, 1.0, objective=2.0, relapse=2.0, lagrangian=lagrangian)
    assert (schedule.balanced(problem, now, dual_size=1.0, size=4.0).omega > 1) == rises


def test_a_cooling_aims_further_inside_where_the_penalty_is_next_to_nothing():
    """With the same aim as elsewhere, this takes over 20,000 sweeps."""
    X, y, options = campaign.generate(drawn := campaign.draw(103912))
    options |= {"C": drawn.C, "tol": 1e-6, "max_iter": 1_000, "solver": "dual_ascent"}
    assert hingejax.fit(X, y, **options).converged


def test_a_slight_jitter_that_never_fades_is_damped():
    random = np.random.default_rng(1)
    X = scipy.sparse.csr_array(random.random((500, 1000)) < 3 / np.arange(4, 1004), dtype=float)
    y = np.round(60 * np.exp(0.6 * random.normal(size=500)))
    options = {"loss": "poisson", "C": 0.1, "fit_intercept": True, "solver": "dual_ascent"}
    assert hingejax.fit(X, y, max_iter=2_500, **options).converged
