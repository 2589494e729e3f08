"""The interior-point method on the host ends awkward problems, with zeros that cost little."""

import numpy as np
import pytest

import hingejax
from hingejax._cpu import barrier, choice, finishing, reductions
from hingejax._cpu.hessian import Support, gram
from hingejax._cpu.offsets import Centred
from tests.core_cases import assert_drawn_is_proven, host_problem, indicators
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("penalty", ["l1", "elastic_net"])
def test_the_other_weights_make_up_for_zeros_that_an_offset_makes_costly(penalty):
    random, C = np.random.default_rng(0), 1e-3
    X = random.normal(size=(400, 20))
    y = (X @ random.normal(size=(20, 5)) + 3 * random.gumbel(size=(400, 5))).argmax(axis=1)
    problem = host_problem(X + 30, y, loss="hinge", penalty=penalty, fit_intercept=True)
    system = finishing.HostSystem(problem, C, np.ones(problem.weights_shape, bool))
    state, system.must_stop = system.start(), lambda: False
    with np.errstate(all="ignore"):
        while state.complementarity > 1e-4:
            state = system.step(state)
        cleared, mended = system.sparse_weights(state.point), system.mended_weights(state, 0)
    plain = problem.primal(system.weights(state.point.weights), C)
    assert np.array_equal(mended == 0, cleared == 0) and (mended == 0).sum() > 10
    assert 100 * (problem.primal(mended, C) - plain) < problem.primal(cleared, C) - plain


@pytest.fixture
def alone(monkeypatch):
    method = reductions.Reduced(finishing.InteriorPoint(), reductions.centred)
    monkeypatch.setattr(choice, "_automatic", lambda problem: [method])
    monkeypatch.setattr(barrier.Barrier, "expected_work", lambda *_: np.inf)


AWKWARD = {
    "log loss, whose complementarity rises at first": 301096,
    "an offset of 400,000 and no intercept": 301704,
    "the same under L2": 303120,
    "the same with two classes": 309984,
    "a dual whose feasibility lags": 305432,
    "an elastic net whose needed duals are tiny": 305768,
    "residuals of 1e-15": 308016,
}


@pytest.mark.parametrize("seed", AWKWARD.values(), ids=AWKWARD)
def test_alone_it_ends_an_awkward_problem_in_a_proof(seed, alone):
    assert_drawn_is_proven(seed)


@pytest.mark.parametrize("free", [0, 1])
def test_an_offset_leaves_it_the_zeros_and_a_constant_of_the_users_own(free):
    random = np.random.default_rng(0)
    X = random.normal(size=(150, 12))
    y = (X[:, :3] + random.gumbel(size=(150, 3))).argmax(axis=1)
    X, strengths = np.c_[X + 1e4, np.ones(150)], np.r_[np.ones(12), 1 - free]
    options = {"C": 4.0, "tol": 1e-6, "feature_strengths": strengths}
    solution = hingejax.fit(X, y, solver="interior_point", **options)
    assert solution.converged and (solution.weights == 0).sum() > 12
    assert solution.objective == pytest.approx(hingejax.fit(X, y, **options).objective, rel=2e-6)


@pytest.mark.parametrize("share", [1, 0.6, 0.1])
@pytest.mark.parametrize("classes", [1, 4])
def test_the_centred_hessian_is_the_plain_one_in_another_basis(classes, share):
    random = np.random.default_rng(3)
    X = random.normal(size=(30, 8)) + random.uniform(-40, 40, 8)
    loss = "logistic" if classes == 1 else "log"
    problem = host_problem(X, np.arange(30) % max(classes, 2), loss=loss)
    live, a = random.random((8, classes)) < share, random.random((30, classes))
    diagonal = random.random(live.sum())
    centred = Centred.if_needed(problem, live)
    matrix, basis = centred.hessian(a, diagonal)
    basis = basis[centred.is_given]
    plain = gram(problem, Support.of(live), a) + np.diag(diagonal)
    np.testing.assert_allclose(matrix, basis.T @ plain @ basis, atol=1e-7)
    assert np.linalg.matrix_rank(basis.toarray()) == live.sum() > 0


def test_correctors_save_steps(monkeypatch):
    (X, y), steps = indicators(400, 60, 8), []
    for correctors in (0, finishing.MOST_CORRECTORS):
        monkeypatch.setattr(finishing, "_correctors", lambda *_, count=correctors: count)
        solution = hingejax.fit(X, y, C=1e-3, tol=1e-6, solver="interior_point")
        Objective(X, y, "hinge", "l1", 1e-3).assert_solved(solution, 1e-6)
        steps.append(solution.iterations)
    assert steps[1] < 0.85 * steps[0]
