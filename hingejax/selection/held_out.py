"""Judging models on held-out examples, and combining the folds' results."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import hingejax
from hingejax import metrics
from hingejax._fitting import checks
from hingejax._problem.host_matrices import HostMatrix
from hingejax._problem.solution import held
from hingejax.model import answers

Scorer = Callable[..., float]  # of a solution, X, y and the weights, and any `offset=`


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


def scores_in_blocks(solution: "hingejax.Solution", X: HostMatrix) -> Iterator[np.ndarray]:
    """Neither the weights nor all the scores are ever held as one dense array."""
    weights, intercept = held(solution, "weights"), np.asarray(solution.intercept)
    if X.shape[1] != weights.shape[0]:
        raise ValueError(f"X has {X.shape[1]} features, but the solution has {weights.shape[0]}")
    scores_of = X.scorer(weights if scipy.sparse.issparse(weights) else np.asarray(weights))
    return (scores_of(rows) + intercept for rows in X.blocks(len(intercept)))


def best_classes(solution: "hingejax.Solution", X: HostMatrix) -> np.ndarray:
    blocks = scores_in_blocks(solution, X)
    return np.concatenate([scores.argmax(axis=1).astype(np.int32) for scores in blocks])


class HeldOut:
    """Examples that judge models by a metric. `settings` say what the scores stand for."""

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray,
        metric: str | Scorer,
        settings: Mapping[str, Any],
        offset: Any = None,
    ) -> None:
        self._offset = offset
        self._X, self._y, self._weights = X, y, weights
        self._metric, self._settings = metric, settings
        self._features = HostMatrix.of(checks.features(X)) if len(y) else None

    def verdict(self, solution: "hingejax.Solution") -> tuple[np.ndarray, float]:
        """The predictions, and the metric unless it waits for every fold's."""
        X, y, weights, metric = self._features, self._y, self._weights, self._metric
        if X is None:
            return np.zeros(0, np.int32), np.nan
        value = np.nan
        if callable(metric) and weights.any():
            value = metric(
                solution,
                self._X,
                y,
                weights,
                **({} if self._offset is None else {"offset": self._offset}),
            )
        if (
            y.ndim == 1
            and self._offset is None
            and (callable(metric) or metric not in metrics.OF_SCORES)
        ):
            return best_classes(solution, X), value
        scores = np.vstack(list(scores_in_blocks(solution, X))) + (
            0 if self._offset is None else self._offset
        )
        if y.ndim > 1:  # A set of labels is right only as a whole.
            return ((scores > 0) == y).all(axis=1), value
        if metric in metrics.OF_SCORES:
            value = metrics.measure(str(metric), y, answers.logits(scores, self._settings), weights)
        return scores.argmax(axis=1).astype(np.int32), value

    def judged(self, verdicts: Iterable[tuple[np.ndarray, float]]) -> Judged:
        predicted, values = zip(*verdicts, strict=True)
        y = self._y if self._y.ndim == 1 else np.ones(len(self._y), bool)
        return Judged(y, self._weights, np.array(predicted), np.array(values, dtype=float))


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


def standard_errors(folds: Sequence[Judged], metric: str | Scorer) -> np.ndarray:
    """Of each model's metric, from its spread over the folds."""
    values = np.array([combine([fold], metric) for fold in folds if len(fold.y)])
    values = values[~np.isnan(values).all(axis=1)]
    if len(values) < 2:
        return np.full(len(folds[0].values), np.nan)
    return values.std(axis=0, ddof=1) / np.sqrt(len(values))
