"""Judging models on held-out examples, and combining the folds' results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import hingejax
from hingejax import metrics

Scorer = Callable[["hingejax.Solution", Any, np.ndarray, np.ndarray], float]


def held_out_weights(
    held_y: Any, y: Any, class_weight: Any = None, sample_weight: Any = None
) -> np.ndarray:
    """The factor of each held-out example's class, as `fit` weighs that class in training on `y`.

    `class_weight` and `sample_weight` are those of the training. An unseen class has the factor 1.

    >>> held_out_weights([0, 1, -1], y=[0, 0, 0, 0, 1], class_weight="balanced").tolist()
    [0.625, 2.5, 1.0]
    """
    factors = class_weight or {}
    if not isinstance(factors, Mapping):
        totals = np.bincount(np.asarray(y, dtype=int), sample_weight)
        share = totals.sum() / np.count_nonzero(totals)
        factors = {k: share / total for k, total in enumerate(totals) if total}
    classes, indices = np.unique(held_y, return_inverse=True)
    return np.array([factors.get(k, 1) for k in classes.tolist()], dtype=float)[indices]


class Judged(NamedTuple):
    """What a list of models made of one set of held-out examples."""

    y: np.ndarray
    weights: np.ndarray
    predicted: np.ndarray  # (models, examples)
    values: np.ndarray  # each model's, unless the metric waits for every fold's predictions


def judge(
    solutions: Iterable["hingejax.Solution"],
    X: Any,
    y: np.ndarray,
    weights: np.ndarray,
    metric: str | Scorer,
) -> Judged:
    predicted, values = [], []
    for solution in solutions:
        scores = X @ solution.weights + solution.intercept
        predicted.append(scores.argmax(axis=1).astype(np.int32))
        if callable(metric):
            values.append(metric(solution, X, y, weights) if weights.any() else np.nan)
        elif metric in metrics.OF_SCORES:
            values.append(metrics.measure(metric, y, scores, weights))
    return Judged(y, weights, np.array(predicted), np.array(values, dtype=float))


def combine(folds: Sequence[Judged], metric: str | Scorer) -> np.ndarray:
    """Each model's metric over all the folds.

    Predictions are pooled, since one fold may lack a rare class. Scores of different fits are not
    comparable, so their metrics are averaged, over the folds in which they are defined.
    """
    if isinstance(metric, str) and metric in metrics.OF_PREDICTIONS:
        y = np.concatenate([fold.y for fold in folds])
        weights = np.concatenate([fold.weights for fold in folds])
        pooled = np.concatenate([fold.predicted for fold in folds], axis=1)
        return np.array([metrics.OF_PREDICTIONS[metric](y, row, weights) for row in pooled])
    defined = [fold for fold in folds if not np.isnan(fold.values).all()]
    if not defined:
        return folds[0].values
    totals = [fold.weights.sum() for fold in defined]
    return np.average([fold.values for fold in defined], axis=0, weights=totals)
