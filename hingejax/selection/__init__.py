"""Choosing C by a metric on held-out data: a dev set, or the folds of cross-validation."""

import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import hingejax
from hingejax._api import checks
from hingejax._core.host_matrices import HostMatrix
from hingejax.selection.candidates import best_index
from hingejax.selection.folds import Split
from hingejax.selection.held_out import Scorer, best_classes, held_out_weights
from hingejax.selection.search import search

__all__ = ["Selection", "best_index", "choose_C", "held_out_weights", "hits"]


class _Fields(NamedTuple):
    C: float
    solution: "hingejax.Solution"
    Cs: np.ndarray
    accuracies: np.ndarray
    nonzeros: np.ndarray


class Selection(_Fields):
    """The chosen C and its solution, with the held-out accuracy and the size at every C tried.

    It unpacks as those five. `metric_values` is an attribute only.
    """

    @cached_property
    def metric_values(self) -> np.ndarray:
        """The metric by which C was chosen, at every C tried."""
        return self.accuracies


def choose_C(
    X: Any,
    y: Any,
    *,
    dev: tuple[Any, Any] | None = None,
    folds: int | Iterable[Split] = 5,
    metric: str | Scorer = "accuracy",
    max_nonzero: int | None = None,
    default_grid: bool = False,
    **options: Any,
) -> Selection:
    """Fits a path and picks its best model on held-out data, preferring the larger C in a tie.

    Held-out examples count as training ones do, by `class_weight` and `sample_weight`. A warning
    says if the choice is empty, lies at an end of a default grid, or leaves most of `max_nonzero`
    unused for want of a C.

    Args:
        X: the features, as for `fit`.
        y: the class indices, or a matrix of 0s and 1s, whose rows are right only as a whole.
        dev: held-out `(X, y)`. A class index of -1 marks a class unseen in training.
        folds: without `dev`, the number of stratified folds, or (training rows, held-out rows)
            pairs.
        metric: "accuracy", "balanced_accuracy", "macro_f1", "log_loss" or "auc"; or a function of
            `(solution, X, y, sample_weight)` that is larger for a better model.
        max_nonzero: choose only among the models with at most this many nonzero weights. A default
            grid gains the C whose model comes nearest to it.
        default_grid: treat `Cs` as a default grid, which the user did not ask for.
        **options: passed to `fit_path`: `Cs`, `loss`, `penalty`, `n_jobs` and the rest.
    """
    candidates, accuracies, values = search(
        X, y, options, dev, folds, metric, max_nonzero, default_grid
    )
    best = candidates.best(values, metric)
    for doubt in candidates.doubts(best, "C"):
        warnings.warn(doubt, stacklevel=2)
    Cs = candidates.Cs
    chosen = Selection(float(Cs[best]), candidates[best], Cs, accuracies, candidates.nonzeros)
    chosen.metric_values = values
    return chosen


def hits(solution: "hingejax.Solution", X: Any, y: np.ndarray) -> np.ndarray:
    """Whether the solution gets each example right."""
    if len(solution.intercept) < 2:
        raise ValueError('this needs a score for each class, as "hinge" and "log" loss give')
    if not len(y):
        return np.zeros(0, bool)
    return best_classes(solution, HostMatrix.of(checks.features(X))) == y
