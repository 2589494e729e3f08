"""Tall data under a loss with kinks, finished on few examples in place of many."""

import numpy as np
import pytest
import scipy.sparse

import hingejax
from experiments.benchmark import judge
from hingejax._cpu import aggregation, barrier, finishing, forms, rounds
from tests.core_cases import host_problem

pytestmark = pytest.mark.kernel
ROWS = 8_000


def tall(loss, classes=2, noise=0.3, is_sparse=False):
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, 8)) * (random.random((ROWS, 8)) < (0.4 if is_sparse else 1))
    scores = X @ random.normal(size=(8, classes)) + noise * random.gumbel(size=(ROWS, classes))
    y = scores.argmax(axis=1) if loss == "hinge" else scores[:, 0]
    return scipy.sparse.csr_array(X) if is_sparse else X, y


@pytest.fixture
def sizes(monkeypatch):
    """Of the problems that the second-order methods are given, after a few sweeps."""
    seen, one_round = [], rounds.one_round

    def few_rounds(*arguments):
        state, proposal = one_round(*arguments)
        return state, proposal._replace(exhausted=state.schedule.sweeps > 15)

    for kind in (finishing.InteriorPoint, barrier.Barrier):

        def counted(method, problem, *rest, init=kind.init):
            seen.append(len(problem.labels))
            return init(method, problem, *rest)

        monkeypatch.setattr(kind, "init", counted)
        monkeypatch.setattr(kind, "horizon", 0.0)
    monkeypatch.setattr(rounds, "one_round", few_rounds)
    monkeypatch.setattr(aggregation.Aggregated, "expected_work", lambda *_: 0.0)
    return seen


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
def test_groups_hide_loss_only_across_a_kink_and_their_bound_serves_all(classes, is_sparse):
    random = np.random.default_rng(1)
    shares = random.random(ROWS) * (random.random(ROWS) < 0.8)
    whole = host_problem(*tall("hinge", classes, 1, is_sparse), penalty="l2", sample_weight=shares)
    problem = forms.simplest(whole).problem
    weights, others = random.normal(size=(2, *problem.weights_shape))
    keys = [problem.labels, aggregation._sides(problem, weights)[0], random.integers(9, size=ROWS)]
    groups = np.unique(np.array(keys), axis=1, return_inverse=True)[1].ravel()
    few, _ = aggregation._means(problem, groups)
    assert few.primal(weights, 1.0) == pytest.approx(problem.primal(weights, 1.0), rel=1e-12)
    assert few.primal(others, 1.0) < 0.99 * problem.primal(others, 1.0)
    bound, residual = few.dual(None, weights, 1.0)
    assert problem.dual(residual[groups], weights, 1.0)[0] == pytest.approx(bound, rel=1e-12)


@pytest.mark.parametrize("is_sparse", [False, True], ids=["dense", "sparse"])
@pytest.mark.parametrize("penalty", ["l1", "l2", "group"])
@pytest.mark.parametrize(("loss", "classes"), [("hinge", 2), ("hinge", 3), ("quantile", 2)])
def test_few_examples_prove_the_whole_problem(loss, classes, penalty, is_sparse, sizes):
    X, y = tall(loss, classes, is_sparse=is_sparse)
    found = hingejax.fit(X, y, loss=loss, penalty=penalty, C=0.1, tol=1e-7)
    assert found.converged and max(sizes) < ROWS / 2
    objective = judge.objective(X, y, loss, penalty, 0.1, found.weights)
    assert judge.bound(X, y, loss, penalty, 0.1, found.dual) >= (1 - 1.01e-7) * objective


def test_groups_that_hide_loss_are_split_until_none_does(sizes, monkeypatch):
    monkeypatch.setattr(aggregation, "_first_apart", lambda problem: 10)
    assert hingejax.fit(*tall("hinge"), penalty="l1", C=0.1, tol=1e-7).converged
    assert len(sizes) > 2 and sizes == sorted(sizes) and sizes[-1] < ROWS / 4


def test_the_whole_problem_is_solved_if_the_groups_would_not_be_few(sizes, monkeypatch):
    monkeypatch.setattr(aggregation, "_first_apart", lambda problem: 10)
    monkeypatch.setattr(aggregation, "LEAST_MERGING", ROWS)
    assert hingejax.fit(*tall("hinge"), penalty="l1", C=0.1, tol=1e-7).converged
    assert len(sizes) == 2 and sizes[-1] == ROWS


def test_tall_separable_data_does_not_crawl_at_a_small_C():
    X = np.random.default_rng(0).normal(size=(50_000, 10))
    X, y = np.hstack([X, X**2]), (X**2).sum(axis=1) > 9.34
    found = hingejax.fit(X, y, penalty="l1", C=0.01, fit_intercept=True, max_iter=190)
    assert found.converged and found.solver == "dual_ascent, interior_point"
