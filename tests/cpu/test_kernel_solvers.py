"""The kernel's solvers against JAX's and HiGHS on seeded problems, and on any number of threads."""

import functools
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

import hingejax
from experiments.benchmark import campaign
from hingejax._cpu import choice, finishing
from hingejax._cpu.dual_ascent import DualAscent
from hingejax._problem import threads
from tests.core_cases import DATA, OBJECTIVES, TIGHT, indicators
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.kernel
every_objective = pytest.mark.parametrize(("loss", "penalty"), OBJECTIVES)
TOLERANCES = {"auto": TIGHT, "interior_point": TIGHT, "newton": TIGHT, "dual_ascent": 1e-3}


def drawn(seed, loss, penalty):
    """The seed's last three bits choose sparsity, an intercept and weights; 72 seeds give each
    choice with each number of classes."""
    random, classes = np.random.default_rng(seed), 2 + seed % 9
    is_sparse, has_intercept, is_weighted = (bool(seed & bit) for bit in (1, 2, 4))
    examples, features = random.integers(20, 90), random.integers(2, 30)
    X = (random.normal(size=(examples, features)) + random.random()) * random.lognormal(
        size=features
    )
    X *= random.random(X.shape) < (0.25 if is_sparse else 1)
    scores = X @ random.normal(size=(features, classes))
    y = np.argmax(scores + random.gumbel(size=scores.shape), axis=1)
    shares = random.choice([0, 0.3, 1, 4], examples) if is_weighted else np.ones(examples)
    y[:classes], shares[:classes] = range(classes), 1
    X, C = scipy.sparse.csr_array(X) if is_sparse else X, 10 ** random.uniform(-1, 1)
    return Objective(X, y, loss, penalty, C, shares, has_intercept)


def certified(objective, tol, **options):
    solution = hingejax.fit(**vars(objective), tol=tol, **options)
    objective.assert_solved(solution, tol)
    return solution


@functools.cache
def by_the_kernel(seed, loss, penalty):
    objective = drawn(seed, loss, penalty)
    solvers = [name for name in TOLERANCES if name != "newton" or loss == "log"]
    return {name: certified(objective, TOLERANCES[name], solver=name) for name in solvers}


def assert_near(solutions, optimum, accuracy):
    """Each solution's objective and bound must enclose the optimum."""
    for name, solution in solutions.items():
        assert solution.objective * (1 - solution.gap) <= optimum * (1 + 1e-9), name
        assert optimum * (1 - accuracy) <= solution.objective, name


def highs_optimum(objective):
    """Hinge + L1, in the weights' two signs, the intercept, and each example's loss."""
    X, y = scipy.sparse.csr_array(objective.X).toarray(), objective.y
    own = np.eye(y.max() + 1)[y]
    leads = np.eye(own.shape[1]) - own[:, None]  # of each class over the label
    by_weight = np.einsum("ij,ikl->ikjl", X, leads).reshape(own.size, -1)
    by_intercept = objective.fit_intercept * leads.reshape(own.size, -1)
    by_loss = -np.eye(len(y)).repeat(own.shape[1], axis=0)
    costs = np.full(2 * by_weight.shape[1], objective.C), np.zeros(own.shape[1])
    found = scipy.optimize.linprog(
        np.concatenate([*costs, objective.sample_weight]),
        np.hstack([by_weight, -by_weight, by_intercept, by_loss]),
        (own - 1).ravel(),
        method="highs",
    )
    assert found.success
    return found.fun


@pytest.mark.parametrize("seed", range(72))
def test_hinge_with_l1_reaches_the_optimum_of_highs(seed):
    assert_near(by_the_kernel(seed, "hinge", "l1"), highs_optimum(drawn(seed, "hinge", "l1")), 1e-8)


@pytest.mark.parametrize(
    ("loss", "penalty"), [*OBJECTIVES[1:], ("hinge", "elastic_net"), ("log", "elastic_net")]
)
@pytest.mark.parametrize("seed", range(24))
def test_the_solvers_certify_one_optimum(seed, loss, penalty):
    solutions = by_the_kernel(seed, loss, penalty)
    assert_near(solutions, solutions["interior_point"].objective, TIGHT)


@every_objective
@pytest.mark.parametrize("seed", [0, 7, 26, 13])
def test_jax_reaches_the_same_optimum(request, seed, loss, penalty):
    solutions = by_the_kernel(seed, loss, penalty)
    request.getfixturevalue("no_kernel")
    assert_near(solutions, certified(drawn(seed, loss, penalty), TIGHT).objective, TIGHT)


@pytest.fixture
def systems(monkeypatch):
    """The number of unknowns in each system that the interior-point method sets up."""
    sizes, build = [], finishing.HostSystem

    def counting(problem, C, live):
        sizes.append(live.sum())
        return build(problem, C, live)

    monkeypatch.setattr(finishing, "HostSystem", counting)
    return sizes


@pytest.mark.parametrize("loss", ["hinge", "log"])
@pytest.mark.parametrize(("start_C", "grows"), [(0.5, False), (8, True)])
def test_the_finish_solves_for_the_live_weights_alone(monkeypatch, systems, loss, start_C, grows):
    """From a start at another C, it must find the weights that the start lacks."""
    objective = Objective(*DATA["large"], loss, "l1", 0.5)
    start = hingejax.fit(*DATA["large"], loss=loss, C=start_C, solver="dual_ascent")
    monkeypatch.setattr(choice, "choose", lambda *_: finishing.InteriorPoint(finishing=True))
    monkeypatch.setattr(finishing.elimination, "MOST_FORMING", 0)  # which would solve for them all
    solution = hingejax.fit(*DATA["large"], loss=loss, C=0.5, tol=1e-8, warm_start=start)
    objective.assert_solved(solution, 1e-8)
    assert systems[0] < solution.weights.size / 2
    assert len(systems) > 1 or not grows


def test_auto_hands_slow_sweeps_to_the_finish(monkeypatch, systems):
    sweeps, step = [], DualAscent.step
    monkeypatch.setattr(DualAscent, "step", lambda *given: sweeps.append(1) or step(*given))
    solution = hingejax.fit(*DATA["large"], C=0.5, tol=1e-10)
    Objective(*DATA["large"], "hinge", "l1", 0.5).assert_solved(solution, 1e-10)
    assert sweeps and systems


@pytest.mark.parametrize("seed", range(3))
def test_sweeps_alone_take_log_loss_with_l1_to_six_digits_on_near_twins(seed):
    """The loss is almost flat along the difference of two such features."""
    X, y = indicators(1500, 60, 6, seed)
    twins = X.multiply(np.random.default_rng(seed).random(X.shape) < 0.98)
    X = scipy.sparse.hstack([X, twins], format="csr")
    objective = Objective(X, y, "log", "l1", 0.5, np.ones(len(y)))
    certified(objective, TIGHT, solver="dual_ascent", max_iter=10_000)


@pytest.mark.parametrize("seed", range(3))
def test_sweeps_alone_take_hinge_loss_with_l1_to_six_digits(seed):
    X, y = indicators(600, 150, 6, seed)
    objective = Objective(X, y, "hinge", "l1", 0.3, np.ones(len(y)))
    solution = certified(objective, 1e-6, solver="dual_ascent", max_iter=10_000)
    assert_near({"dual_ascent": solution}, highs_optimum(objective), 1e-8)


@functools.cache
def large(kind):
    random = np.random.default_rng(0)
    if kind == "sparse":
        X = scipy.sparse.random_array((8000, 2000), density=0.03, format="csr", random_state=random)
    else:
        X = random.normal(size=(20_000, 120) if kind == "tall" else (4000, 300))
    scores = X @ random.normal(size=(X.shape[1], {"sparse": 45, "tall": 2, "dense": 6}[kind]))
    return X, np.argmax(scores + random.gumbel(size=scores.shape), axis=1)


@pytest.mark.filterwarnings("ignore::hingejax.ConvergenceWarning")
@every_objective
@pytest.mark.parametrize("kind", ["sparse", "dense", "tall"])
def test_the_number_of_threads_changes_no_bit(monkeypatch, kind, loss, penalty):
    has_help, caller, each = threading.Event(), threading.get_ident(), threads.each

    def watched(function, parts):
        is_shared = len(parts) > 1 and threads.at_hand() > 1

        def one(part):
            if threading.get_ident() != caller:
                has_help.set()
            # On a busy machine the caller might otherwise take every part itself.
            assert not is_shared or has_help.wait(60)
            return function(part)

        return each(one, parts)

    monkeypatch.setattr(threads, "each", watched)
    options = {"loss": loss, "penalty": penalty, "C": 1, "max_iter": 12, "seed": 3}
    alone, *others = (hingejax.fit(*large(kind), **options, n_jobs=count) for count in (1, 2, 5))
    assert has_help.is_set() and alone.nonzero
    for other in others:
        np.testing.assert_array_equal(other.weights, alone.weights)
        np.testing.assert_array_equal(other.dual, alone.dual)
        assert other.gap == alone.gap


def test_fit_imports_no_jax():
    script = """
import sys
import hingejax, numpy as np, scipy.sparse
X, y = np.random.default_rng(0).normal(size=(40, 5)), np.arange(40) % 2
for data in X, scipy.sparse.csr_array(X):
    for loss in "hinge", "log", "logistic", "gaussian", "poisson":
        for penalty in "l1", "l2", "elastic_net", "group":
            assert hingejax.fit(data, y, loss=loss, penalty=penalty, fit_intercept=True).converged
    hingejax.fit(data, y, loss="logistic", penalty=hingejax.L1Ball(1.0))
    hingejax.fit_path(data, np.arange(40) % 3, class_weight="balanced", tol=1e-6)
assert not {"jax", "jaxlib", "jaxopt", "optax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


@pytest.mark.filterwarnings("ignore::hingejax.ConvergenceWarning")
@pytest.mark.parametrize("offset", [1e4, 1e6])
def test_sweeps_see_past_a_large_offset_without_an_intercept(offset):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 200))
    y = (X @ random.normal(size=(200, 10)) / 7 + random.gumbel(size=(3000, 10))).argmax(axis=1)
    options = {"loss": "log", "penalty": "l1", "max_iter": 100}
    found, plain = (hingejax.fit(X + shift, y, **options) for shift in (offset, 0))
    assert found.objective < 1.01 * plain.objective


def test_steps_that_are_cut_short_lead_to_the_hessian():
    X, y, options = campaign.generate(drawn := campaign.draw(22336))
    rows, columns = slice(2000), slice(1200)
    options |= {"sample_weight": options["sample_weight"][rows], "solver": "newton", "max_iter": 60}
    assert hingejax.fit(X[rows, columns], y[rows], C=drawn.C / 50, tol=1e-6, **options).converged


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_an_intercept_takes_the_offset_of_a_sparse_matrixs_full_columns(loss, penalty):
    X, y = indicators(2000, 1000, 5)
    year, constant = np.random.default_rng(0).integers(-15, 15, (len(y), 1)), np.ones((len(y), 1))
    options = {"loss": loss, "penalty": penalty, "fit_intercept": True}
    raw, plain = (
        hingejax.fit(scipy.sparse.hstack([X, numbers], format="csr"), y, **options)
        for numbers in (np.hstack([year + 2000, 0.3 * constant]), year)
    )
    assert raw.converged and raw.iterations <= 2 * plain.iterations and not raw.weights[-1].any()
    assert raw.objective == pytest.approx(plain.objective, rel=1e-3)


def test_an_intercept_takes_the_features_offset_at_no_cost():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 120))
    y = np.argmax(X @ random.normal(size=(120, 3)) + 5 * random.gumbel(size=(3000, 3)), axis=1)
    plain, shifted = (hingejax.fit(X + offset, y, C=0.05, fit_intercept=True) for offset in (0, 10))
    assert shifted.converged and shifted.objective == pytest.approx(plain.objective, rel=1e-3)
    assert shifted.iterations < 2 * plain.iterations


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_a_full_matrix_takes_the_same_steps_however_it_is_stored(loss, penalty):
    random = np.random.default_rng(0)
    X, y = random.normal(3, 1, (400, 300)), random.integers(5, size=400)
    options = {"loss": loss, "penalty": penalty, "C": 10, "fit_intercept": True}
    dense, sparse = (hingejax.fit(form, y, **options) for form in (X, scipy.sparse.csr_array(X)))
    assert sparse.converged and sparse.nonzero
    np.testing.assert_allclose(sparse.weights, dense.weights, rtol=1e-9)
