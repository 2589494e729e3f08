"""How good a classifier's answers are. The definitions are scikit-learn's, which is not needed.

`y` holds the true classes, `predicted` the chosen ones, and `scores` one column for each class. A
class index with no column, such as -1, marks a label that was unseen in training. A measure that
the examples leave undefined is NaN.

>>> from hingejax import metrics
>>> y, predicted = [0, 0, 0, 1], [0, 0, 0, 0]
>>> metrics.accuracy(y, predicted), metrics.balanced_accuracy(y, predicted)
(0.75, 0.5)
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

__all__ = [
    "NAMES",
    "PerClass",
    "accuracy",
    "auc",
    "average_precision",
    "balanced_accuracy",
    "log_loss",
    "macro_f1",
    "measure",
    "per_class",
]


class PerClass(NamedTuple):
    """One entry for each class that is true of some example or predicted for one."""

    classes: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    support: np.ndarray  # the total weight of the class's examples


def per_class(y: Any, predicted: Any, sample_weight: Any = None) -> PerClass:
    """Precision, recall and F1, where 0/0 is 0. The classes may be indices or names."""
    y, predicted, weights = _counted(y, predicted, sample_weight, ndim=1)
    classes, indices = np.unique(np.concatenate([y, predicted]), return_inverse=True)
    y, predicted = np.split(indices, 2)
    support = np.bincount(y, weights, len(classes))
    claimed = np.bincount(predicted, weights, len(classes))
    right = np.bincount(y, weights * (y == predicted), len(classes))
    precision, recall = (right / np.where(total > 0, total, 1) for total in (claimed, support))
    return PerClass(classes, precision, recall, 2 * right / (claimed + support), support)


def accuracy(y: Any, predicted: Any, sample_weight: Any = None) -> float:
    """The share of the examples that are right."""
    y, predicted, weights = _counted(y, predicted, sample_weight, ndim=1)
    return _mean(y == predicted, weights)


def balanced_accuracy(y: Any, predicted: Any, sample_weight: Any = None) -> float:
    """The mean recall of the classes in `y`."""
    table = per_class(y, predicted, sample_weight)
    return _mean(table.recall[table.support > 0])


def macro_f1(y: Any, predicted: Any, sample_weight: Any = None) -> float:
    """The mean F1 of the classes in `y` or `predicted`."""
    return _mean(per_class(y, predicted, sample_weight).f1)


def log_loss(y: Any, scores: Any, sample_weight: Any = None) -> float:
    """The mean of `-log softmax(scores)[y]`, so smaller is better.

    Unseen labels are left out, since they would make it infinite for every model.
    """
    y, scores, weights = _counted(y, scores, sample_weight, ndim=2)
    seen = np.flatnonzero((y >= 0) & (y < scores.shape[1]))
    log_probabilities = log_softmax(scores)
    return _mean(-log_probabilities[seen, y[seen].astype(int)], weights[seen])


def auc(y: Any, scores: Any, sample_weight: Any = None) -> float:
    """The area under the ROC curve of `softmax(scores)`: each class against the rest, averaged."""
    y, scores, weights = _counted(y, scores, sample_weight, ndim=2)
    areas = [
        area(*_by_level(log_odds, y == k, weights))
        for k, log_odds in enumerate(_log_odds(scores).T)
        if 0 < np.count_nonzero(y == k) < len(y)
    ]
    return _mean(np.array(areas))


def average_precision(y: Any, scores: Any, sample_weight: Any = None) -> float:
    """For two classes: the precision in finding the second, averaged over its recall."""
    y, scores, weights = _counted(y, scores, sample_weight, ndim=2)
    if scores.shape[1] != 2:
        raise ValueError("average precision is for two classes")
    sides = _by_level(scores[:, 1] - scores[:, 0], y == 1, weights)
    return precision_area(*sides) if sides[0].any() else math.nan


Metric = Callable[[Any, Any, Any], float]
OF_PREDICTIONS: dict[str, Metric] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "macro_f1": macro_f1,
}
OF_SCORES: dict[str, Metric] = {"log_loss": log_loss, "auc": auc}
NAMES = (*OF_PREDICTIONS, *OF_SCORES)
LARGER_IS_BETTER = frozenset(NAMES) - {"log_loss"}


def measure(metric: str, y: Any, scores: Any, sample_weight: Any = None) -> float:
    """Any metric in `NAMES`, from the scores."""
    check_name(metric)
    if metric in OF_SCORES:
        return OF_SCORES[metric](y, scores, sample_weight)
    return OF_PREDICTIONS[metric](y, np.argmax(scores, axis=1), sample_weight)


def check_name(metric: str) -> None:
    if metric not in NAMES:
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(NAMES)}")


def _counted(y: Any, answers: Any, sample_weight: Any, ndim: int) -> tuple[np.ndarray, ...]:
    """The arguments as arrays, without the examples that have no weight."""
    y, answers = np.asarray(y), np.asarray(answers, float if ndim == 2 else None)
    weights = np.ones(y.shape) if sample_weight is None else np.asarray(sample_weight, float)
    if answers.ndim != ndim or not y.shape == weights.shape == answers.shape[:1]:
        answer = "a row of scores" if ndim == 2 else "a prediction"
        raise ValueError(
            f"each example needs a class, {answer} and a weight, "
            f"but their shapes are {y.shape}, {answers.shape} and {weights.shape}"
        )
    if ndim == 2 and answers.shape[1] < 2:
        raise ValueError('this needs a score for each class, as "hinge" and "log" loss give')
    if not np.all((weights >= 0) & (weights < np.inf)):
        raise ValueError("sample_weight must be finite and not negative")
    counted = weights > 0
    return y[counted], answers[counted], weights[counted]


def _mean(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    return float(np.average(values, weights=weights)) if values.size else math.nan


def _log_odds(scores: np.ndarray) -> np.ndarray:
    """These rank examples as probabilities do, but confident ones do not tie by rounding to 1."""
    top = np.arange(len(scores)), scores.argmax(axis=1)
    log_probabilities = log_softmax(scores)
    log_top, log_probabilities[top] = log_probabilities[top], -np.inf
    log_odds = log_probabilities - np.log1p(-np.exp(log_probabilities))
    log_odds[top] = log_top - np.logaddexp.reduce(log_probabilities, axis=1)
    return log_odds


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def _by_level(values: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """The weight of the positive and of the negative examples at each value, from the lowest."""
    _, ranks = np.unique(values, return_inverse=True)
    return [np.bincount(ranks, weights * side) for side in (positive, ~positive)]


def area(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive example outranks a negative one, with a tie as a half."""
    outranked = np.cumsum(negatives) - negatives / 2
    return positives @ outranked / (positives.sum() * negatives.sum())


def precision_area(positives: np.ndarray, negatives: np.ndarray) -> float:
    found, given = np.cumsum(positives[::-1]), np.cumsum((positives + negatives)[::-1])
    return positives[::-1] @ (found / np.maximum(given, 1e-300)) / found[-1]
