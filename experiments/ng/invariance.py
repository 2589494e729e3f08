"""Rotational invariance, and what irrelevant features do to a support vector machine."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import jax
import numpy as np
from jax import Array
from scipy.stats import special_ortho_group

import hingejax
from experiments.ng.irrelevant import EXAMPLES
from experiments.running import Row

TEST_EXAMPLES = 2_000
ROTATED_FEATURES = 50
HARD_MARGIN_C = 0.01


def rotation(trials: int, seed: int) -> Iterator[Row]:
    """Compares `L[S](x)` with `L[MS](Mx)` at C = 1, with one relevant feature."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(trials, EXAMPLES + TEST_EXAMPLES, ROTATED_FEATURES))
    y = 1 * (random.logistic(size=X.shape[:2]) < 10 * X[..., 0])
    rotations = special_ortho_group.rvs(ROTATED_FEATURES, trials, random_state=random)
    for loss, penalty in itertools.product(("log", "hinge"), ("l2", "l1")):
        (plain, first), (rotated, second) = (
            _test_scores(inputs, y, loss, penalty, 1.0, 1e-9) for inputs in (X, X @ rotations)
        )
        yield {
            "loss": loss,
            "penalty": penalty,
            "largest_score_change": float(np.abs(plain - rotated).max()),
            "predictions_changed": float(np.mean((plain > 0) != (rotated > 0))),
            "error": _errors(plain, y).tolist(),
            "rotated_error": _errors(rotated, y).tolist(),
            "scores": [plain[0, :300].tolist(), rotated[0, :300].tolist()],
            "unconverged": int(np.sum(~first.converged) + np.sum(~second.converged)),
            "gaps": [first.gap.tolist(), second.gap.tolist()],
        }


def radius(features: Sequence[int], trials: int, seed: int) -> Iterator[Row]:
    """Hinge + L2, where the first feature alone separates the classes by a margin of 1/2."""
    for count in features:
        random = np.random.default_rng([seed, count])
        X = random.normal(size=(trials, EXAMPLES + TEST_EXAMPLES, count))
        X[..., 0] += np.sign(X[..., 0]) / 2
        y = 1 * (X[..., 0] > 0)
        scores, solutions = _test_scores(X, y, "hinge", "l2", HARD_MARGIN_C, 1e-3)
        normal = np.diff(np.asarray(solutions.weights))
        distances = (X[:, :EXAMPLES] @ normal)[..., 0] / np.linalg.norm(normal, axis=1)
        yield {
            "features": count,
            "radius": np.linalg.norm(X[:, :EXAMPLES], axis=2).max(axis=1).tolist(),
            "margin": (distances * (2 * y[:, :EXAMPLES] - 1)).min(axis=1).tolist(),
            "error": _errors(scores, y).tolist(),
            "unconverged": int(np.sum(~solutions.converged)),
            "gaps": solutions.gap.tolist(),
        }


def _test_scores(
    X: np.ndarray, y: np.ndarray, loss: str, penalty: str, C: float, tol: float
) -> tuple[np.ndarray, hingejax.Solution]:
    """Fits each trial's first examples, and scores its others: above zero means class 1."""
    solutions = _solve_each(X[:, :EXAMPLES], y[:, :EXAMPLES], loss, penalty, C, tol)
    return (X[:, EXAMPLES:] @ np.diff(np.asarray(solutions.weights)))[..., 0], solutions


@partial(jax.jit, static_argnames=("loss", "penalty"))
def _solve_each(
    X: Array, y: Array, loss: str, penalty: str, C: float, tol: float
) -> hingejax.Solution:
    def one(X: Array, y: Array) -> hingejax.Solution:
        problem = hingejax.make_problem(X, y, loss=loss, penalty=penalty, num_classes=2)
        return hingejax.solve(problem, C, tol=tol)

    return jax.vmap(one)(X, y)


def _errors(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.mean((scores > 0) != y[:, EXAMPLES:], axis=1)
