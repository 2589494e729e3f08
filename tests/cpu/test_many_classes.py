"""With many classes, the weights and the dual stay sparse from the first sweep to the tagger."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import hingejax
from hingejax._cpu import cold_start
from hingejax._fitting import arguments
from hingejax._fitting.input import build
from hingejax._problem.solution import held
from hingejax.losses import Hinge, Log
from hingejax.model import Model
from hingejax.tagging import Tagger
from tests.numpy_certificate import Objective


def many_classes(examples, features, classes, seed=0):
    """Each class has a feature of its own, among others that are noise."""
    random = np.random.default_rng(seed)
    y = np.append(np.arange(classes), random.integers(classes, size=examples - classes))
    columns = np.c_[y, random.integers(classes, features, size=(examples, 4))]
    entries = np.ones(columns.size), (np.arange(examples).repeat(5), columns.ravel())
    return scipy.sparse.csr_array(entries, shape=(examples, features)), y


def problem_and_residual(seed, loss):
    """From empty rows to full ones, with entries of the wrong sign and size."""
    random, (X, y) = np.random.default_rng(seed), many_classes(60, 30, 20)
    shares = random.choice([0, 0.5, 3], len(y))
    problem = replace(
        build(X, y, arguments.Objective(fit_intercept=True, sample_weight=shares)), loss=loss
    )
    is_stored = random.random(problem.scores_shape) < np.linspace(0, 1, len(y))[:, None] ** 3
    return problem, is_stored * random.normal(-0.1, 0.2, problem.scores_shape)


@pytest.mark.parametrize("loss", [Hinge(), Log()], ids=repr)
@pytest.mark.parametrize("seed", range(5))
def test_the_formulas_give_the_same_on_a_sparse_residual(seed, loss):
    problem, residual = problem_and_residual(seed, loss)
    with np.errstate(all="ignore"):
        expected = loss.feasible(residual, problem.labels)
        feasible = problem.feasible(scipy.sparse.csr_array(residual))
        np.testing.assert_allclose(feasible.toarray(), expected, atol=1e-15)
        value = problem.example_weights @ loss.dual_value(expected, problem.labels)
        assert problem.dual_loss(feasible) == pytest.approx(value, rel=1e-13)


@pytest.mark.parametrize("seed", range(20))
def test_balancing_keeps_a_residual_sparse_and_moves_no_more_than_it_must(seed):
    problem, residual = problem_and_residual(seed, Hinge())
    before = problem.feasible(scipy.sparse.csr_array(residual))
    after, shares = problem.balanced(before), problem.example_weights
    np.testing.assert_allclose(shares @ after, 0, atol=1e-12)
    assert (problem.targets - after.toarray()).min() >= -1e-15
    assert after.nnz <= before.nnz + 2 * len(shares) + problem.num_classes
    assert (shares @ abs(after - before)).sum() == pytest.approx(abs(shares @ before).sum())


@pytest.mark.kernel
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_fit_with_too_many_weights_for_a_dense_start_certifies(
    monkeypatch, penalty, fit_intercept
):
    monkeypatch.setattr(cold_start, "MOST_WEIGHTS", 0)
    X, y = many_classes(1500, 3000, 300)
    objective = Objective(X, y, "hinge", penalty, 0.7, np.ones(len(y)), fit_intercept)
    solution = hingejax.fit(**vars(objective))
    assert all(scipy.sparse.issparse(held(solution, name)) for name in ("weights", "dual"))
    # By complementary slackness an optimal dual has mass only on the lines that tie for highest.
    # Under L1 most rivals have no weight on an example's features, so they tie and may all share.
    lines = (
        X @ solution.sparse_weights.toarray() + solution.intercept + (y[:, None] != np.arange(300))
    )
    ties = np.count_nonzero(lines >= lines.max(axis=1, keepdims=True) - 0.01)
    assert solution.sparse_dual.nnz < max(1500 * 300 / 4, min(ties, 1500 * 300 / 2))
    objective.assert_solved(solution, 1e-3)


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("as_column", [False, True])
def test_the_intercepts_of_many_classes_settle_in_few_sweeps(monkeypatch, as_column, seed):
    """With only the best rivals in the working set, they take thousands."""
    monkeypatch.setattr(cold_start, "MOST_WEIGHTS", 0)
    (X, y), options = many_classes(1500, 3000, 300, seed), {"fit_intercept": True}
    if as_column:
        options = {"feature_strengths": np.append(np.ones(X.shape[1]), 0)}
        X = scipy.sparse.hstack([X, np.ones((len(y), 1))], format="csr")
    assert hingejax.fit(X, y, loss="hinge", penalty="l1", C=0.7, max_iter=500, **options).converged


def test_a_tagger_of_many_tags_holds_no_dense_weights():
    words, tags = [f"w{index}" for index in range(10_000)], 2_000
    entries = np.ones(len(words)), (np.arange(len(words)), np.arange(len(words)) % tags)
    names = [f"current.lower={word}" for word in words], [f"T{tag}" for tag in range(tags)]
    metadata = {"word_counts": dict.fromkeys(words, 1)}
    model = Model(scipy.sparse.csr_matrix(entries), np.zeros(tags), *names, {}, {}, metadata)
    tracemalloc.start()
    try:
        assert Tagger(model).tag(["w7", "w4321", "new"]) == ["T7", "T321", "T0"]
        assert tracemalloc.get_traced_memory()[1] < len(words) * tags  # an eighth of the array
    finally:
        tracemalloc.stop()
