"""The hold-out algorithm among irrelevant features: three experiments, and sample complexity.

Inputs are standard normal, and `p(y = 1 | x) = sigmoid(theta . x)`.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

import hingejax
from experiments.running import Row

PENALTIES = ("l1", "l2")
THETAS = {
    "one relevant feature": np.array([10.0]),
    "three relevant features": np.full(3, 10 / math.sqrt(3)),
    "exponentially decaying": math.sqrt(75) * 0.5 ** np.arange(64),
}
# Each grid doubles until its ball is three times as wide as any true theta needs. In a far wider
# one, a hold-out set that happens to be separable picks a wildly overconfident model.
BOUNDS = {"l1": (0, *2 ** np.arange(7)), "l2": (0, *2 ** np.arange(11))}
EXAMPLES = 100
TARGET_ERROR = 0.2
# A vmapped loop lasts as long as its slowest trial, and large batches fall out of the cache.
TRIALS_AT_ONCE = 2
# Features are padded with zeros, which change no fit, so that few shapes need compiling.
NARROWEST = 30


def three_experiments(features: Sequence[int], trials: int, seed: int) -> Iterator[Row]:
    for name, count, penalty in itertools.product(THETAS, features, PENALTIES):
        # With fewer features than its relevant ones, an experiment would be another experiment.
        if count >= 3 or name == "one relevant feature":
            found = _trials(THETAS[name], count, EXAMPLES, penalty, trials, seed)
            yield {"experiment": name, **found}


def sample_complexity(features: Sequence[int], trials: int, seed: int) -> Iterator[Row]:
    """Doubles the examples until the mean error meets the target, with one relevant feature."""
    theta = THETAS["one relevant feature"]
    for penalty in PENALTIES:
        level = -3
        for count in features:
            met: dict[int, bool] = {}
            # Walk up or down from where the last search ended, until two levels span the target.
            while len(set(met.values())) < 2 and -5 < level < 8:
                examples = int(EXAMPLES * 2.0**level)
                # Large samples vary little, and cost much.
                repeats = min(trials, max(10, 4_000_000 // (examples * count)))
                row = _trials(theta, count, examples, penalty, repeats, seed)
                yield row
                met[level] = row["mean_error"] <= TARGET_ERROR
                level += -1 if met[level] else 1
            level = min(max(met), 7)


def examples_needed(rows: Sequence[Row]) -> float:
    """Where the mean error crosses the target, by interpolating in the logarithm of the size."""
    curve = sorted((row["examples"], row["mean_error"]) for row in rows)
    for (fewer, above), (more, below) in itertools.pairwise(curve):
        if below <= TARGET_ERROR < above:
            return fewer * (more / fewer) ** ((above - TARGET_ERROR) / (above - below))
    return math.nan


def _trials(
    theta: np.ndarray, features: int, examples: int, penalty: str, trials: int, seed: int
) -> Row:
    live = np.arange(max(features, NARROWEST)) < features
    theta = np.pad(theta, (0, len(live)))[: len(live)] * live
    # Both penalties see the same data.
    random, batches = np.random.default_rng([seed, features, examples]), []
    for _ in range(math.ceil(trials / TRIALS_AT_ONCE)):
        X = random.normal(size=(TRIALS_AT_ONCE, examples, len(live))) * live
        y = 1.0 * (random.logistic(size=X.shape[:2]) < X @ theta)
        batches.append(_learn(X, y, theta, penalty))
    found = {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    converged = found.pop("converged")
    return {
        "penalty": penalty,
        "features": features,
        "examples": examples,
        "mean_error": float(found["error"].mean()),
        "unconverged": int((~converged).sum()),
        **{key: values.tolist() for key, values in found.items()},
    }


@partial(jax.jit, static_argnames="penalty")
def _learn(X: Array, y: Array, theta: Array, penalty: str) -> dict[str, Array]:
    learn = partial(hingejax.solve_holdout, penalty=penalty, bounds=BOUNDS[penalty])
    chosen = jax.vmap(learn)(X, y)
    weights, intercept = chosen.solution.weights[..., 0], chosen.solution.intercept[..., 0]
    error, log_loss = jax.vmap(partial(generalization, theta))(weights, intercept)
    return {
        "error": error,
        "log_loss": log_loss,
        "bound": chosen.bound,
        "gaps": chosen.gaps,
        "converged": chosen.converged,
    }


def generalization(theta: Array, weights: Array, intercept: Array) -> tuple[Array, Array]:
    """The expected misclassification and log loss, by quadrature in place of a test set.

    Only two components of an input matter: along `theta`, and along the rest of `weights`.
    """
    along, across = (ndtri((jnp.arange(size) + 0.5) / size) for size in (400, 100))
    length = jnp.linalg.norm(theta)
    aligned = weights @ theta / length
    stray = jnp.linalg.norm(weights - aligned * theta / length)
    scores = aligned * along[:, None] + stray * across + intercept
    positive = jax.nn.sigmoid(length * along)[:, None]
    error = jnp.where(scores >= 0, 1 - positive, positive)
    return error.mean(), (jax.nn.softplus(scores) - positive * scores).mean()
