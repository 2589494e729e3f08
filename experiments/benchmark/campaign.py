"""Seeded problems of many kinds, to show that `solver="auto"` suits data it was not tuned on."""

import math
import time
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import hingejax
from experiments.benchmark import judge

OBJECTIVES = ("hinge+l1", "hinge+l2", "log+l1", "log+l2")
# How often each is drawn.
LOSSES = {"hinge": 24, "log": 20, "squared_hinge": 12, "logistic": 12, "gaussian": 12, "poisson": 8}
LOSSES |= {"quantile": 1, "huber": 1, "epsilon_insensitive": 1}
PENALTIES = {"l1": 4, "l2": 3, "elastic_net": 2, "group": 1}
CALLS = {"fit": 14, "sparsest": 2, "warm_start": 2, "path": 2}
MAX_ENTRIES = 1e6
LARGE_EVERY = 8  # seeds. The others have at most 200 rows and 40 features.
SMALL_SECONDS, LARGE_SECONDS = 5.0, 30.0
FIRST_SEED = 400_000  # the solvers were tuned on lower ones


class Draw(NamedTuple):
    seed: int
    loss: str
    penalty: str
    C: float
    tol: float
    call: str
    examples: int
    features: int
    classes: int
    intercept: bool
    density: float
    factors: int  # that the features are mixed from; 0 if they are independent
    offset: float
    decades: float  # between the smallest feature's scale and the largest
    imbalance: float  # the commonest class's share over the rarest's, roughly
    noise: float  # the share of labels that are random
    repeats: float  # the share of rows, and of columns, that are copies
    sample_decades: float  # that the examples' weights span. A fifth of them are then zero.
    class_decades: float
    free: int  # features without a penalty

    @property
    def seconds(self) -> float:
        return SMALL_SECONDS if self.seed % LARGE_EVERY else LARGE_SECONDS


def draw(seed: int) -> Draw:
    random = np.random.default_rng([seed, 0])

    def between(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    def sometimes(value: float, chance: float = 0.3) -> float:
        return value if random.random() < chance else 0

    def one_of(shares: dict[str, int]) -> str:
        return str(random.choice(np.repeat(list(shares), list(shares.values()))))

    loss, penalty, is_sparse = one_of(LOSSES), one_of(PENALTIES), random.random() < 0.4
    if seed % LARGE_EVERY:
        examples, features = round(between(20, 200)), round(between(2, 40))
    else:
        examples = round(between(200, 20_000))
        features = round(between(50, 20_000) if is_sparse else between(2, 1_000))
    density = min(between(3, 100) / features, 0.3) if is_sparse else 1.0
    has_classes = loss in ("hinge", "log", "squared_hinge")
    return Draw(
        seed=seed,
        loss=loss,
        penalty="l1" if (loss, penalty) == ("squared_hinge", "group") else penalty,
        C=float(f"{between(1e-6, 1e4):.2g}"),
        tol=float(random.choice([1e-3, 1e-6])),
        call=one_of(CALLS),
        examples=min(examples, round(MAX_ENTRIES / (features * density))),
        features=features,
        classes=int(random.choice([2, 2, 3, 5, 10, 20])) if has_classes else 2,
        intercept=random.random() < 0.5,
        density=density,
        factors=round(sometimes(between(1, 20))),
        offset=sometimes(between(0.5, 1e6)),
        decades=sometimes(random.uniform(1, 8)),
        imbalance=1 + sometimes(between(2, 100)),
        noise=sometimes(between(0.02, 1)),
        repeats=sometimes(between(0.05, 0.5), 0.2),
        sample_decades=sometimes(random.uniform(1, 6), 0.2),
        class_decades=has_classes * sometimes(random.uniform(1, 4), 0.2),
        free=min(round(sometimes(between(1, 3), 0.15)), features - 1),
    )


def generate(of: Draw) -> tuple[Any, np.ndarray, dict[str, Any]]:
    """The data, and the other arguments of `fit` that make up the problem."""
    random, shape = np.random.default_rng([of.seed, 1]), (of.examples, of.features)
    rows, columns = np.indices(shape).reshape(2, -1) if of.density == 1 else _zipf(of, random)
    values = random.normal(size=len(rows))
    if of.factors:
        left, right = (random.normal(size=(size, of.factors)) for size in shape)
        values = 0.1 * values + (left[rows] * right[columns]).sum(axis=1) / of.factors**0.5
    places = rows.astype(np.int32), columns.astype(np.int32)
    weights = random.normal(size=(of.features, of.classes))
    weights *= random.random((of.features, 1)) < 0.3 + 1 / of.features
    y = _labels(of, scipy.sparse.csr_array((values, places), shape) @ weights, random)
    scales = 10 ** (of.decades * random.uniform(-0.5, 0.5, of.features))
    X = scipy.sparse.csr_array(((values + of.offset) * scales[columns], places), shape)
    rows, columns = (
        np.where(random.random(size) < of.repeats, random.integers(size, size=size), range(size))
        for size in shape
    )
    rows[: of.classes] = range(of.classes)
    X, y = X[rows][:, columns], y[rows]
    options = {"loss": of.loss, "penalty": of.penalty, "fit_intercept": of.intercept}
    if of.sample_decades:
        sizes = 10 ** (of.sample_decades * random.uniform(-0.5, 0.5, len(y)))
        options["sample_weight"] = sizes * (random.random(len(y)) < 0.8)
    if of.class_decades:
        factors = 10 ** (of.class_decades * random.uniform(-0.5, 0.5, of.classes))
        options["class_weight"] = dict(enumerate(factors))
    if of.free:
        options["feature_strengths"] = 1.0 * (np.arange(of.features) >= of.free)
    return X.toarray() if of.density == 1 else X, y, options


def _labels(of: Draw, scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
    scores = 2 * scores / (scores.std() or 1) - np.linspace(0, math.log(of.imbalance), of.classes)
    if of.loss in ("hinge", "log", "squared_hinge", "logistic"):
        y = np.argmax(scores + 0.5 * random.gumbel(size=scores.shape), axis=1)
    elif of.loss == "poisson":
        y = random.poisson(np.exp(np.minimum(scores[:, 1] / 2, 10))).astype(float)
    else:
        y = scores[:, 1] + 0.5 * random.normal(size=len(scores))
    y = np.where(random.random(len(y)) < of.noise, random.permutation(y), y)
    y[: of.classes] = range(of.classes)
    return y


def attempt(of: Draw, time_limit: float | None = None) -> dict[str, float]:
    """The seconds, the status, and the gap as the judge finds it. A path ends at the drawn C."""
    X, y, options = generate(of)
    given: dict[str, Any] = options | {
        "tol": of.tol,
        "time_limit": time_limit or of.seconds,
        "sparsest": of.call == "sparsest",
    }
    fit, fit_path = hingejax.fit, hingejax.fit_path
    with warnings.catch_warnings(record=True, action="always") as caught:
        if of.call == "warm_start":
            given["warm_start"] = partial(fit, X, y, **given)(C=3 * of.C, time_limit=1)
        began = time.perf_counter()
        if of.call == "path":
            path = fit_path(X, y, Cs=[4 * of.C, 2 * of.C, of.C], **given)
            solution, seconds = path[-1], path.seconds[-1]
        else:
            solution, seconds = fit(X, y, C=of.C, **given), time.perf_counter() - began
    figures = {"seed": of.seed, "seconds": seconds, "status": int(solution.status)}
    figures["no_minimum"] = any(each.category is hingejax.NoMinimumWarning for each in caught)
    return figures | {"gap": _gap(of, X, y, options, solution)}


def _gap(of: Draw, X: Any, y: np.ndarray, options: dict[str, Any], solution: Any) -> float:
    counts, weights = options.get("sample_weight", np.ones(len(y))), solution.weights
    strengths = options.get("feature_strengths", np.ones(of.features))
    if of.class_decades:
        counts = counts * np.array(list(options["class_weight"].values()))[y]
    forms = [X]
    if of.intercept:
        # Centred features then have the same optimum, and so a bound for them will do too.
        forms += [X - counts @ X / counts.sum()] if of.density == 1 else []
        ones = np.ones((len(y), 1))
        forms = [scipy.sparse.hstack([scipy.sparse.csr_array(each), ones], "csr") for each in forms]
        weights, strengths = np.vstack([weights, solution.intercept]), np.append(strengths, 0)
    problem = y, of.loss, of.penalty, of.C
    value, empty = (
        judge.objective(forms[0], *problem, W, counts, strengths) for W in (weights, 0 * weights)
    )
    # The floor of the certificate page, but for an intercept in the empty model.
    floor = (1e-6 if of.free else 1e-12 * (of.loss not in ("hinge", "log"))) * empty
    if of.intercept and not np.ptp(y[counts > 0]):
        floor = max(floor, 1e-24 * counts.sum())
    bound = max(judge.bound(each, *problem, solution.dual, counts, strengths) for each in forms)
    return (value - bound) / max(value, floor, 1e-300)


def _zipf(of: Draw, random: np.random.Generator) -> np.ndarray:
    """The places of a sparse matrix's entries, in columns as unequal as words are."""
    count = round(of.examples * of.features * of.density)
    frequency = 1 / np.arange(5, of.features + 5)
    columns = random.choice(of.features, count, p=frequency / frequency.sum())
    places = np.unique(random.integers(of.examples, size=count) * of.features + columns)
    return np.array(np.divmod(places, of.features))


def hard_case(name: str) -> tuple[Any, np.ndarray]:
    """10 classes, and but for `genes` 3,000 rows, of a kind on which plain sweeps crawl."""
    random, X = np.random.default_rng(0), None
    if name == "factors":
        signal = random.normal(size=(3_000, 5)) @ random.normal(size=(5, 200))
        X = signal + 0.05 * random.normal(size=signal.shape) + 3
    elif name == "scales":
        signal = random.normal(size=(3_000, 200))
        X = signal * np.geomspace(1e-3, 1e4, 200)
    elif name == "genes":
        signal = random.normal(size=(300, 20_000))
        X = signal + random.normal(size=(300, 5)) @ random.normal(size=(5, 20_000)) + 3
        signal = signal[:, :30]
    elif name == "random_labels":
        X = scipy.sparse.random_array((3_000, 300), density=0.03, format="csr", rng=random)
        return X, random.integers(10, size=3_000)
    else:
        short = scipy.sparse.random_array((2_999, 50_000), density=10 / 50_000, rng=random)
        signal = X = scipy.sparse.vstack([short, random.random((1, 50_000))], format="csr")
    scores = signal @ random.normal(size=(signal.shape[1], 10))
    return X, np.argmax(scores / scores.std() + 0.2 * random.gumbel(size=scores.shape), axis=1)
