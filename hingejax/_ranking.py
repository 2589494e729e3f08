"""From a score for each class to probabilities, the best classes and a model's answer."""

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from hingejax.model import Model


def task(settings: Mapping[str, Any]) -> str:
    return settings.get("task", "classification")


def answers(scores: np.ndarray, model: "Model") -> np.ndarray:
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


def top(scores: np.ndarray, k: int) -> np.ndarray:
    """Each row's best `k` classes, or all if there are fewer. Of equals the first leads."""
    if not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be a whole number, 1 or more, not {k!r}")
    return np.argsort(-scores, axis=1, kind="stable")[:, :k]
