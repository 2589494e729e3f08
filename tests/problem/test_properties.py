"""Seeded properties of the line search, the prox operators and the dual bound."""

import itertools

import jax
import numpy as np
import pytest
import scipy.sparse

import hingejax
from hingejax._fitting.input import as_host_problem
from hingejax.penalties import PENALTIES
from tests.numpy_certificate import L1_AND_L2, Objective

pytestmark = pytest.mark.usefixtures("float64")

EXAMPLES, FEATURES, CLASSES = 7, 3, 4
SHAPE = FEATURES, CLASSES


def draw(random, shape, tied):
    """Small whole numbers make breakpoints coincide and lines run parallel."""
    if tied:
        return random.integers(-2, 3, shape).astype(float)
    return random.normal(size=shape) * (random.random(shape) < 0.8)


def brute_force_minimum(objective, weights, direction):
    """Tries every crossing of two lines, every kink, and the vertex between each two of those."""
    own = objective.y[:, None] == np.arange(CLASSES)
    offsets, slopes = objective.X @ weights + ~own, objective.X @ direction
    with np.errstate(all="ignore"):
        crossings = (offsets[:, :, None] - offsets[:, None]) / (
            slopes[:, None] - slopes[:, :, None]
        )
        places = np.r_[crossings.ravel(), (-weights / direction).ravel(), 0]
    places = np.unique(places[np.isfinite(places)])
    places = np.r_[places[0] - 1e3, places, places[-1] + 1e3]

    def along(t):
        return objective.value(weights + t * direction)

    values = [along(t) for t in places]
    bend = objective.C * L1_AND_L2[objective.penalty][1] * np.sum(direction**2)
    if bend:
        vertices = (places[1:] + places[:-1]) / 2 - np.diff(values) / np.diff(places) / (2 * bend)
        values += [along(t) for t in vertices[(places[:-1] < vertices) & (vertices < places[1:])]]
    return min(values)


@pytest.mark.parametrize("penalty", ["l1", "l2", "elastic_net"])
@pytest.mark.parametrize("tied", [False, True])
def test_the_line_search_matches_brute_force(penalty, tied):
    for seed in range(40):
        random = np.random.default_rng(seed)
        X, y = draw(random, (EXAMPLES, FEATURES), tied), random.integers(CLASSES, size=EXAMPLES)
        weights, direction = draw(random, SHAPE, tied), draw(random, SHAPE, tied)
        C = float(random.choice([0.01, 0.5, 1, 20]))
        shares = random.integers(1, 4, EXAMPLES) * (np.arange(EXAMPLES) != seed % 10)
        problem = hingejax.make_problem(
            X, y, penalty=penalty, sample_weight=shares, num_classes=CLASSES
        )
        step = float(hingejax.line_search(problem, C, weights, direction))
        objective = Objective(X, y, "hinge", penalty, C, shares)
        expected = brute_force_minimum(objective, weights, direction)
        assert objective.value(weights + step * direction) == pytest.approx(expected, 1e-10), seed


def test_the_line_search_maps_over_C_on_sparse_data():
    random = np.random.default_rng(0)
    X, y = draw(random, (EXAMPLES, FEATURES), False), np.arange(EXAMPLES) % CLASSES
    weights, direction = random.normal(size=(2, *SHAPE))
    problem, Cs = hingejax.make_problem(scipy.sparse.csr_array(X), y), np.geomspace(1e-3, 1e3, 9)
    steps = jax.vmap(lambda C: hingejax.line_search(problem, C, weights, direction))(Cs)
    assert len(set(steps.tolist())) > 1
    for C, step in zip(Cs, steps.tolist(), strict=True):
        objective = Objective(X, y, "hinge", "l1", C)
        expected = brute_force_minimum(objective, weights, direction)
        assert objective.value(weights + step * direction) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_the_line_search_stays_put_along_no_direction(penalty):
    X, y = np.ones((EXAMPLES, FEATURES)), np.arange(EXAMPLES) % CLASSES
    problem = hingejax.make_problem(X, y, penalty=penalty)
    assert hingejax.line_search(problem, 1.0, np.ones(SHAPE), np.zeros(SHAPE)) == 0


@pytest.mark.parametrize("name", PENALTIES)
def test_the_prox_beats_every_point_near_it(name):
    # With no examples, the objective is the penalty alone.
    nothing = np.zeros((0, FEATURES)), np.zeros(0, int)
    prox, value = jax.jit(PENALTIES[name].prox), jax.jit(PENALTIES[name].value)
    for seed in range(25):
        random = np.random.default_rng(seed)
        point, step = draw(random, SHAPE, tied=seed % 2), 10 ** random.uniform(-2, 1)
        penalty = Objective(*nothing, "hinge", name, step).value
        found = np.asarray(prox(point, step))
        assert step * float(value(point)) == pytest.approx(penalty(point), rel=1e-12)
        least = penalty(found) + np.sum((found - point) ** 2) / 2
        units = np.eye(found.size).reshape(-1, *SHAPE)
        for size, move in itertools.product((-1e-4, 1e-4, 1), [*units, found, point]):
            other = found + size * move
            # The prox objective is strongly convex, so it must rise by at least this much.
            rise = np.sum((other - found) ** 2) / 2
            assert penalty(other) + np.sum((other - point) ** 2) / 2 >= least + rise - 1e-12, seed


@pytest.mark.parametrize("name", ["l1", "l2", "elastic_net", "group"])
@pytest.mark.parametrize("loss", ["hinge", "log"])
@pytest.mark.parametrize("intercept", [False, True])
def test_any_residual_gives_a_true_bound(intercept, loss, name):
    """`Problem.dual`, on the host and traced, with the certificate in plain NumPy as the judge."""
    traced_dual = jax.jit(hingejax.Problem.dual)
    for seed in range(25):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(EXAMPLES, FEATURES)), random.integers(CLASSES, size=EXAMPLES)
        C, shares = 10 ** random.uniform(-2, 2), random.uniform(0.1, 3, EXAMPLES)
        objective = Objective(X, y, loss, name, C, shares, intercept)
        options = {"sample_weight": shares, "fit_intercept": intercept, "num_classes": CLASSES}
        problem = hingejax.make_problem(X, y, loss=loss, penalty=name, **options)
        given = random.normal(size=(EXAMPLES, CLASSES)), np.zeros(problem.weights_shape), C
        with np.errstate(all="ignore"):
            on_host = as_host_problem(problem).dual(*given)
        for bound, residual in traced_dual(problem, *given), on_host:
            dual = np.eye(CLASSES)[y] - np.asarray(residual)
            assert float(bound) == pytest.approx(objective.bound(dual), rel=1e-10, abs=1e-12), seed
            # Weights along the dual's own correlation come nearest to the bound.
            along = X.T @ objective.residual(dual) / C
            for weights in along / 10, along / 2, 2 * along, draw(random, SHAPE, False):
                assert float(bound) <= objective.value(weights) + 1e-12, seed


@pytest.mark.parametrize("name", ["l1", "l2", "elastic_net", "group"])
def test_a_correlation_that_is_not_a_number_gives_no_bound(monkeypatch, name):
    problem = hingejax.make_problem(np.eye(3), [0, 1, 2], penalty=name)
    given = problem.targets - 1 / 3, np.zeros((3, 3)), 0.1
    assert np.isfinite(problem.dual(*given)[0])
    monkeypatch.setattr(hingejax.Problem, "correlation", lambda *_: np.diag(np.full(3, np.nan)))
    assert not problem.dual(*given)[0] > -np.inf


@pytest.mark.parametrize("loss", ["gaussian", "poisson"])
def test_with_an_intercept_a_regressions_dual_is_centred(loss):
    random = np.random.default_rng(0)
    X, y, shares = random.normal(size=(20, 3)), random.poisson(3, 20), random.uniform(1, 2, 20)
    problem = hingejax.make_problem(X, y, loss=loss, fit_intercept=True, sample_weight=shares)
    with np.errstate(all="ignore"):
        given = random.normal(0.5, size=(20, 1)), np.zeros((4, 1)), 1.0
        _, residual = as_host_problem(problem).dual(*given)
    assert residual.any() and abs(shares @ residual[:, 0]) < 1e-12
