"""Choosing C by a metric on held-out data: a dev set, or the folds of cross-validation."""

import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import hingejax
from hingejax._display import plots, summaries
from hingejax._fitting import checks
from hingejax._problem.host_matrices import HostMatrix
from hingejax.selection.candidates import best_index, check_rule
from hingejax.selection.folds import Split, are_amounts
from hingejax.selection.held_out import Scorer, best_classes, held_out_weights
from hingejax.selection.resampling import Stability, stability
from hingejax.selection.search import search

__all__ = [
    "Selection",
    "Stability",
    "best_index",
    "choose_C",
    "held_out_weights",
    "hits",
    "stability",
]


class _Fields(NamedTuple):
    C: float
    solution: "hingejax.Solution"
    Cs: np.ndarray
    accuracies: np.ndarray
    nonzeros: np.ndarray


class Selection(summaries.Shown, _Fields):
    """The chosen C and its solution, with the held-out accuracy and the size at every C tried.

    It unpacks as those five. `metric_values` and `standard_errors` are attributes only.
    """

    metric = "accuracy"

    @cached_property
    def metric_values(self) -> np.ndarray:
        """The metric by which C was chosen, at every C tried."""
        return self.accuracies

    @cached_property
    def standard_errors(self) -> np.ndarray:
        """Of the metric over the folds; NaN with a dev set."""
        return np.full(len(self.Cs), np.nan)

    def plot(self, ax: Any = None) -> Any:
        """Draws the metric against C with its errors and the sizes, and returns the axes."""
        return plots.choice(
            self.Cs,
            self.metric_values,
            self.standard_errors,
            self.nonzeros,
            self.C,
            self.metric,
            ax,
        )

    def facts(self) -> dict[str, str]:
        """What it prints as."""
        own, at = self.solution.facts(), int(np.argmax(self.Cs == self.C))
        value, error = self.metric_values[at], self.standard_errors[at]
        return {
            **{name: own[name] for name in ("status", "gap")},
            "C": f"{self.C:.4g}",
            f"held-out {summaries.metric_name(self.metric)}": f"{value:.4g}"
            + f" ± {error:.2g}" * bool(error >= 0),
            "nonzero": own["nonzero"],
            "tried": f"{len(self.Cs)} from {summaries.span(self.Cs, '.4g')}",
        }


def choose_C(
    X: Any,
    y: Any,
    *,
    dev: tuple[Any, Any] | None = None,
    folds: int | Iterable[Split] = 5,
    metric: str | Scorer = "accuracy",
    max_nonzero: int | None = None,
    rule: str = "best",
    refit: bool = False,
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
            pairs, each perhaps followed by the features of those two sets of rows.
        metric: "accuracy", "balanced_accuracy", "macro_f1", "log_loss" or "auc"; or a function of
            `(solution, X, y, sample_weight)` that is larger for a better model.
        max_nonzero: choose only among the models with at most this many nonzero weights. A default
            grid gains the C whose model comes nearest to it.
        rule: "one_se" takes the largest C whose metric is within a standard error of the best.
        refit: fit the chosen features again without the penalty, which has shrunk their weights.
            The solution's certificate is then of that fit.
        default_grid: treat `Cs` as a default grid, which the user did not ask for.
        **options: passed to `fit_path`: `Cs`, `loss`, `penalty`, `n_jobs` and the rest.
    """
    check_rule(rule)
    if isinstance(metric, str) and are_amounts(y):
        raise ValueError(f"{metric!r} is a metric of classes; for amounts, pass a function")
    candidates, accuracies, values, errors = search(
        X, y, options, dev, folds, metric, max_nonzero, default_grid
    )
    best = candidates.best(values, errors, metric, rule)
    for doubt in candidates.doubts(best, "C"):
        warnings.warn(doubt, stacklevel=2)
    Cs, solution = candidates.Cs, candidates.refitted(best) if refit else candidates[best]
    chosen = Selection(float(Cs[best]), solution, Cs, accuracies, candidates.nonzeros)
    chosen.metric_values, chosen.standard_errors = values, errors
    chosen.metric = metric if isinstance(metric, str) else "score"
    return chosen


def hits(solution: "hingejax.Solution", X: Any, y: np.ndarray) -> np.ndarray:
    """Whether the solution gets each example right."""
    if len(solution.intercept) < 2:
        raise ValueError('this needs a score for each class, as "hinge" and "log" loss give')
    if not len(y):
        return np.zeros(0, bool)
    return best_classes(solution, HostMatrix.of(checks.features(X))) == y
