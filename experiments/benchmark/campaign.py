"""Seeded problems of many kinds, to show that `solver="auto"` suits data it was not tuned on."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

OBJECTIVES = ("hinge+l1", "hinge+l2", "log+l1", "log+l2")
MAX_ENTRIES = 1e6
FIRST_SEED = 2000  # the solvers were tuned on lower ones


class Draw(NamedTuple):
    seed: int
    objective: str
    C: float
    examples: int
    features: int
    classes: int
    density: float
    factors: int  # that the features are mixed from; 0 if they are independent
    offset: float
    decades: float  # between the smallest feature's scale and the largest
    imbalance: float  # the commonest class's share over the rarest's, roughly
    noise: float  # the share of labels that are random


def draw(seed: int) -> Draw:
    random = np.random.default_rng([seed, 0])

    def between(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    def sometimes(value: float) -> float:
        return value if random.random() < 0.4 else 0

    examples, is_sparse = round(between(20, 20_000)), random.random() < 0.5
    features = round(between(50, 20_000) if is_sparse else between(2, 1_000))
    density = min(between(3, 100) / features, 0.3) if is_sparse else 1.0
    return Draw(
        seed=seed,
        objective=OBJECTIVES[seed % 4],
        C=float(f"{between(1e-3, 30):.2g}"),
        examples=min(examples, round(MAX_ENTRIES / (features * density))),
        features=features,
        classes=int(random.choice([2, 2, 3, 5, 10, 20])),
        density=density,
        factors=round(sometimes(between(1, 20))),
        offset=sometimes(between(0.5, 20)),
        decades=sometimes(random.uniform(1, 6)),
        imbalance=1 + sometimes(between(2, 100)),
        noise=sometimes(between(0.02, 1)),
    )


def generate(of: Draw) -> tuple[Any, np.ndarray]:
    random, shape = np.random.default_rng([of.seed, 1]), (of.examples, of.features)
    rows, columns = np.indices(shape).reshape(2, -1) if of.density == 1 else _zipf(of, random)
    values = random.normal(size=len(rows))
    if of.factors:
        left, right = (random.normal(size=(size, of.factors)) for size in shape)
        values = 0.1 * values + (left[rows] * right[columns]).sum(axis=1) / of.factors**0.5
    places = rows.astype(np.int32), columns.astype(np.int32)
    signal = scipy.sparse.csr_array((values, places), shape)
    weights = random.normal(size=(of.features, of.classes))
    scores = signal @ (weights * (random.random((of.features, 1)) < 0.3 + 1 / of.features))
    scores = 2 * scores / (scores.std() or 1) - np.linspace(0, math.log(of.imbalance), of.classes)
    y = np.argmax(scores + 0.5 * random.gumbel(size=scores.shape), axis=1)
    y = np.where(random.random(len(y)) < of.noise, random.integers(of.classes, size=len(y)), y)
    y[: of.classes] = np.arange(of.classes)
    scales = 10 ** (of.decades * random.uniform(-0.5, 0.5, of.features))
    X = scipy.sparse.csr_array(((values + of.offset) * scales[columns], places), shape)
    return X.toarray() if of.density == 1 else X, y


def _zipf(of: Draw, random: np.random.Generator) -> np.ndarray:
    """The places of a sparse matrix's entries, in columns as unequal as words are."""
    count = round(of.examples * of.features * of.density)
    frequency = 1 / np.arange(5, of.features + 5)
    columns = random.choice(of.features, count, p=frequency / frequency.sum())
    places = np.unique(random.integers(of.examples, size=count) * of.features + columns)
    return np.array(np.divmod(places, of.features))


def hard_case(name: str) -> tuple[Any, np.ndarray]:
    """3,000 rows and 10 classes, of a kind on which plain sweeps crawl."""
    random, X = np.random.default_rng(0), None
    if name == "factors":
        signal = random.normal(size=(3_000, 5)) @ random.normal(size=(5, 200))
        X = signal + 0.05 * random.normal(size=signal.shape) + 3
    elif name == "scales":
        signal = random.normal(size=(3_000, 200))
        X = signal * np.geomspace(1e-3, 1e4, 200)
    elif name == "random_labels":
        X = scipy.sparse.random_array((3_000, 300), density=0.03, format="csr", rng=random)
        return X, random.integers(10, size=3_000)
    else:
        short = scipy.sparse.random_array((2_999, 50_000), density=10 / 50_000, rng=random)
        signal = X = scipy.sparse.vstack([short, random.random((1, 50_000))], format="csr")
    scores = signal @ random.normal(size=(signal.shape[1], 10))
    return X, np.argmax(scores / scores.std() + 0.2 * random.gumbel(size=scores.shape), axis=1)
