"""From a score for each class to probabilities, the best classes and a model's answer."""

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from hingejax.model import Model


def task(settings: Mapping[str, Any]) -> str:
    return settings.get("task", "classification")


def chosen(scores: np.ndarray, model: "Model") -> np.ndarray:
    """For each row the index of its class, or its amount, or whether it has each label."""
    settings = model.settings
    if task(settings) == "regression":
        return np.exp(scores[:, 0]) if settings.get("loss") == "poisson" else scores[:, 0]
    if task(settings) == "multilabel":
        return scores > 0
    if settings.get("threshold") is None:
        return scores.argmax(axis=1)
    yes = positive(model)
    is_likely = probabilities(scores, settings)[:, yes] >= settings["threshold"]
    return np.where(is_likely, yes, 1 - yes)


def directions(answers: np.ndarray, model: "Model") -> np.ndarray:
    """For each row, the mixture of its scores that speaks for its answer."""
    count = len(model.labels)
    if task(model.settings) == "classification":
        return (answers[:, None] == np.arange(count)) - 1 / count
    if task(model.settings) == "multilabel":
        return np.where(answers.any(axis=1, keepdims=True), answers, -1.0)
    return np.ones((len(answers), 1))


def leads(weights: Any, model: "Model") -> Any:
    """Weights as people read them. Of two classes each has its lead, or log-odds."""
    is_split = (
        model.settings.get("multi_class") != "ovr" and model.settings.get("loss") != "squared_hinge"
    )
    if len(model.labels) == 2 and task(model.settings) == "classification" and is_split:
        return weights @ np.array([[1.0, -1.0], [-1.0, 1.0]])
    return weights


def positive(model: "Model") -> int:
    """Of two classes, the one that a threshold and an offset speak of."""
    names = [str(label) for label in model.labels]
    return names.index(str(model.settings.get("positive", names[-1])))


def has_probabilities(settings: Mapping[str, Any]) -> bool:
    return settings.get("loss") == "log"


def require_probabilities(settings: Mapping[str, Any]) -> None:
    if not has_probabilities(settings):
        raise ValueError(
            "only a model trained with log loss gives probabilities, and this one's loss is "
            f"{settings.get('loss', 'not recorded')}; ask for scores, or train with log loss"
        )


def has_sigmoids(settings: Mapping[str, Any]) -> bool:
    """Whether each score is its class's log odds against the rest."""
    return has_probabilities(settings) and settings.get("multi_class") == "ovr"


def logits(scores: np.ndarray, settings: Mapping[str, Any]) -> np.ndarray:
    """What the probabilities are the softmax of. Sigmoids are divided by their sum."""
    return -np.logaddexp(0, -scores) if has_sigmoids(settings) else scores


def probabilities(scores: np.ndarray, settings: Mapping[str, Any]) -> np.ndarray:
    require_probabilities(settings)
    if task(settings) == "multilabel":
        return np.exp(-np.logaddexp(0, -scores))
    scores = logits(scores, settings)
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def ranked(scores: np.ndarray, model: "Model", k: int) -> np.ndarray:
    """Each row's best `k` classes, or all if there are fewer. Of equals the first leads."""
    check_count(k)
    if model.settings.get("threshold") is not None:  # The answer need not be the likeliest.
        scores = np.eye(2)[chosen(scores, model)]
    return np.argsort(-scores, axis=1, kind="stable")[:, :k]


def check_count(k: int) -> None:
    if not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be a whole number, 1 or more, not {k!r}")
