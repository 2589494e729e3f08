"""Does one L2 strength per feature template make a better tagger than the best single C?

    python -m experiments.tune_strengths --train=PATHS --dev=PATHS --test=PATHS --out=DIR

Both are chosen by the dev set's log loss: C by a scalar search, and the strengths by Adam on the
gradient through `hingejax.solve`, starting from that C. Without corpora it takes the demo corpus.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags
from jax.experimental.sparse import BCOO
from scipy.optimize import minimize_scalar

import hingejax
from experiments import plotting, running
from hingejax.formats import Sentence, demo_corpus, read_splits
from hingejax.tagging import Featurizer

TRAIN = flags.DEFINE_string("train", None, "The training corpus.")
DEV = flags.DEFINE_string("dev", None, "The corpus whose loss chooses C and the strengths.")
TEST = flags.DEFINE_string("test", None, "The corpus on which the two are compared.")
EVERY = flags.DEFINE_integer("every", 1, "Train on every Nth sentence.", lower_bound=1)
STEPS = flags.DEFINE_integer("steps", 15, "Of Adam.", lower_bound=1)
for shared in running.OUT, running.SEED, running.QUICK:
    flags.declare_key_flag(shared)

TOL = 1e-4
LEARNING_RATE = 0.5
C_RANGE = 2.0**-7, 2.0**3


class HeldOut(NamedTuple):
    X: BCOO
    y: np.ndarray
    sentence: np.ndarray  # of each token

    @classmethod
    def of(cls, sentences: Sequence[Sentence], featurizer: Featurizer) -> "HeldOut":
        X, y = featurizer.examples(sentences)
        lengths = [sum(tag is not None for tag in sentence.tags) for sentence in sentences]
        return cls(BCOO.from_scipy_sparse(X), y, np.repeat(np.arange(len(lengths)), lengths))


@jax.jit
def token_losses(weights: jax.Array, data: HeldOut) -> tuple[jax.Array, jax.Array]:
    """Log losses and errors. A tag unseen in training is an error, and is left out of the loss."""
    scores, seen = data.X @ weights, data.y >= 0
    losses = optax.softmax_cross_entropy_with_integer_labels(scores, data.y * seen)
    return losses * seen / seen.mean(dtype=float), 1.0 * (scores.argmax(axis=1) != data.y)


@dataclass(frozen=True)
class Tuning:
    X: Any
    y: np.ndarray
    template_of: np.ndarray  # each feature's
    dev: HeldOut
    seed: int

    def dev_loss(self, log_strengths: Any) -> tuple[jax.Array, hingejax.Solution]:
        strengths = jnp.exp(log_strengths)[self.template_of]
        problem = hingejax.make_problem(
            self.X, self.y, loss="log", penalty="l2", feature_strengths=strengths
        )
        solution = hingejax.solve(problem, 1.0, tol=TOL, seed=self.seed)
        return token_losses(solution.weights, self.dev)[0].mean(), solution


class Trial(NamedTuple):
    dev_loss: float
    log_strengths: np.ndarray
    gap: float


def logged(label: str, loss: Any, log_strengths: Any, solution: hingejax.Solution) -> Trial:
    print(f"{label}: dev loss {loss:.4f}, gap {solution.gap:.1e}", file=sys.stderr)
    if not solution.converged:
        raise RuntimeError(f"a fit stopped at a gap of {solution.gap:.1e}, above {TOL:g}")
    return Trial(float(loss), np.asarray(log_strengths), float(solution.gap))


def search_C(tuning: Tuning) -> list[Trial]:
    trials = []

    def dev_loss(log_C: float) -> float:
        log_strengths = np.full(tuning.template_of.max() + 1, log_C)
        loss, solution = tuning.dev_loss(log_strengths)
        trials.append(logged(f"C = {np.exp(log_C):.3g}", loss, log_strengths, solution))
        return float(loss)

    minimize_scalar(dev_loss, bounds=np.log(C_RANGE), options={"xatol": 0.1})
    return trials


def descend(tuning: Tuning, log_strengths: Any, steps: int) -> list[Trial]:
    optimizer = optax.adam(optax.linear_schedule(LEARNING_RATE, LEARNING_RATE / 5, steps), b1=0.5)
    state, trials = optimizer.init(log_strengths), []
    for step in range(steps):
        (loss, solution), gradient = jax.value_and_grad(tuning.dev_loss, has_aux=True)(
            log_strengths
        )
        trials.append(logged(f"step {step}", loss, log_strengths, solution))
        change, state = optimizer.update(gradient, state)
        log_strengths = log_strengths + np.asarray(change)
    return trials


def paired(differences: np.ndarray, sentence: np.ndarray) -> dict[str, float]:
    """The mean over tokens, and its standard error with sentences as the independent draws."""
    mean = differences.mean()
    error = np.linalg.norm(np.bincount(sentence, differences - mean)) / len(differences)
    return {"mean": float(mean), "standard_error": float(error)}


def compare(splits: Sequence[Sequence[Sentence]], steps: int, seed: int) -> dict[str, Any]:
    featurizer = Featurizer.fit(splits[0])
    X, y = featurizer.examples(splits[0])
    dev, test = (HeldOut.of(split, featurizer) for split in splits[1:])
    templates, template_of = np.unique(featurizer.templates, return_inverse=True)
    tuning = Tuning(X, y, template_of, dev, seed)

    search = search_C(tuning)
    single = min(search, key=lambda trial: trial.dev_loss)
    descent = descend(tuning, single.log_strengths, steps)
    tuned = min(descent, key=lambda trial: trial.dev_loss)

    models, tests = {}, []
    for name, trial in {"single C": single, "per template": tuned}.items():
        tests.append(np.array(token_losses(tuning.dev_loss(trial.log_strengths)[1].weights, test)))
        loss, error = tests[-1].mean(axis=1).tolist()
        models[name] = dict(
            dev_loss=trial.dev_loss, test_loss=loss, test_error=error, gap=trial.gap
        )
    losses, errors = tests[1] - tests[0]
    return {
        "tokens": len(y),
        "features": X.shape[1],
        "C": float(np.exp(single.log_strengths[0])),
        "strengths": dict(zip(templates, np.exp(tuned.log_strengths).tolist(), strict=True)),
        "dev_losses": [trial.dev_loss for trial in descent],
        "largest_gap": max(trial.gap for trial in search + descent),
        "models": models,
        "test_loss_change": paired(losses, test.sentence),
        "test_error_change": paired(errors, test.sentence),
    }


def report(results: dict[str, Any], out: Path) -> None:
    rows = [
        [name, *(f"{model[key]:{form}}" for key, form in _COLUMNS.items())]
        for name, model in results["models"].items()
    ]
    title = f"{len(results['strengths'])} strengths against C = {results['C']:.3g}"
    running.show(title, ["penalty", *(key.replace("_", " ") for key in _COLUMNS)], rows)
    for key in "test_loss", "test_error":
        mean, error = results[f"{key}_change"].values()
        print(f"{key.replace('_', ' ')} changes by {mean:+.4f}, standard error {error:.4f}")

    figure, (descent, strengths) = plotting.panels(1, 2, width=4.5)
    descent.plot(results["dev_losses"], "k.-")
    descent.set(xlabel="step of Adam", ylabel="dev log loss per token")
    descent.locator_params(axis="x", integer=True)
    kinds = sorted({template.split(".")[1] for template in results["strengths"]})
    for index, position in enumerate(("previous", "current", "next")):
        values = [results["strengths"].get(f"{position}.{kind}", np.nan) for kind in kinds]
        strengths.plot(values, kinds, linestyle="", label=position, **plotting.style(index))
    strengths.axvline(results["C"], color="grey", linestyle="--", label="best single C")
    strengths.set(xscale="log", xlabel="L2 strength")
    plotting.save(figure, out / "strengths")


_COLUMNS = {"dev_loss": ".4f", "test_loss": ".4f", "test_error": ".2%", "gap": ".1e"}


def sentences_of_splits() -> list[list[Sentence]]:
    train, dev, test = TRAIN.value, DEV.value, TEST.value
    if not (train or dev or test):
        return [corpus.sentences for corpus in demo_corpus()]
    if not (train and dev and test):
        raise app.UsageError("give all of --train, --dev and --test, or none")
    return [corpus.sentences for corpus in read_splits(train, dev, test)]


def main(argv: Sequence[str]) -> None:
    out, seed, quick = running.out_folder(argv), running.SEED.value, running.QUICK.value
    jax.config.update("jax_enable_x64", True)
    splits = sentences_of_splits()
    splits[0] = splits[0][:: EVERY.value]
    if quick:
        splits = [split[:: max(len(split) // 100, 1)] for split in splits]
    out.mkdir(parents=True, exist_ok=True)
    results = {"seed": seed, "quick": quick} | compare(splits, 5 if quick else STEPS.value, seed)
    (out / "strengths.json").write_text(json.dumps(results, indent=1))
    report(results, out)


if __name__ == "__main__":
    app.run(main)
