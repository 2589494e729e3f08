"""Seeded dense data sets of the shapes that the real ones leave out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse


def _features(random: np.random.Generator, shape: tuple[int, int], rho: float) -> np.ndarray:
    """Gaussian, with correlation `rho` between neighbouring columns."""
    X = random.normal(size=shape)
    for column in range(1, shape[1]):
        X[:, column] = rho * X[:, column - 1] + (1 - rho**2) ** 0.5 * X[:, column]
    return X


def _scores(random: np.random.Generator, X: np.ndarray, columns: int) -> np.ndarray:
    """Of unit variance, from at most 50 of the features."""
    used = random.permutation(X.shape[1])[:50]
    scores = X[:, used] @ random.normal(size=(len(used), columns))
    return scores / scores.std()


def _classes(
    shape: tuple[int, int], classes: int, rho: float = 0.0, head_start: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """`head_start` is added to the first class's score, and a constant feature can learn it."""
    random = np.random.default_rng(0)
    X = _features(random, shape, rho)
    scores = _scores(random, X, classes) + 0.3 * random.gumbel(size=(len(X), classes))
    if head_start:
        scores[:, 0] += head_start
        X[:, 0] = 1
    return X, scores.argmax(axis=1)


def targets(shape: tuple[int, int], rho: float) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    X = _features(random, shape, rho)
    return X, _scores(random, X, 1)[:, 0] + 0.3 * random.normal(size=len(X))


def _separable() -> tuple[np.ndarray, np.ndarray]:
    """Whether 200,000 points in 10 dimensions lie in a ball, from their entries and squares."""
    X = np.random.default_rng(0).normal(size=(200_000, 10))
    radii = (X**2).sum(axis=1)
    return np.hstack([X, X**2, np.ones((len(X), 1))]), 1 * (radii > np.median(radii))


def _wide() -> tuple[np.ndarray, np.ndarray]:
    """100 examples of 5,000 Gaussian features, 20 of which decide among 4 classes."""
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 5_000))
    return X, np.argmax(X[:, :20] @ random.normal(size=(20, 4)), axis=1)


def _sparse() -> tuple[Any, np.ndarray]:
    """50,000 rows of up to 20 indicators among 10,000, with Zipf's frequencies, in 10 classes."""
    random, frequencies = np.random.default_rng(0), 1 / np.arange(10, 10_010)
    columns = random.choice(10_000, 10**6, p=frequencies / frequencies.sum())
    X = scipy.sparse.csr_matrix((np.ones(10**6), (np.arange(10**6) // 20, columns))).sign()
    scores = X @ random.normal(size=(10_000, 10))
    return X, np.argmax(scores + random.gumbel(size=scores.shape), axis=1)


DATASETS: dict[str, Callable[[], tuple[Any, np.ndarray]]] = {
    "sparse": _sparse,
    "tall": partial(_classes, (100_000, 50), 2),
    "tall-classes": partial(_classes, (50_000, 100), 10, rho=0.5),
    "tall-target": partial(targets, (20_000, 200), rho=0.5),
    "imbalanced": partial(_classes, (50_000, 100), 2, rho=0.5, head_start=3.5),
    "separable": _separable,
    "large": partial(_classes, (100_000, 1_000), 20, rho=0.5),
    "wide": _wide,
    "wide-binary": partial(_classes, (500, 10_000), 2, rho=0.5),
    "wide-target": partial(targets, (500, 10_000), rho=0.5),
}
