"""Choosing `alpha` with scikit-learn's splitters and scorers."""

import copy
import warnings
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer, log_loss, make_scorer, mean_pinball_loss
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, check_cv

import hingejax
from hingejax._display import plots
from hingejax.estimators._base import Estimator, Task, check_alpha, parameters
from hingejax.selection.candidates import check_rule
from hingejax.selection.search import search


@parameters
class CrossValidated(Estimator):
    """An estimator that chooses its strength."""

    alphas: Any = None
    _: KW_ONLY
    cv: Any = 5
    scoring: Any = None
    max_nonzero: int | None = None
    rule: str = "best"
    refit_unpenalized: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Chooses `alpha`, and trains on all the data. `groups` labels rows that stay together."""
        for alpha in () if self.alphas is None else np.ravel(self.alphas).tolist():
            check_alpha(alpha)
        check_rule(self.rule)
        task = self._task(X, y, sample_weight)
        scoring = self.scoring
        if scoring is None and task.classes is None:
            scoring = (
                "neg_mean_poisson_deviance" if self.loss == "poisson" else "neg_mean_squared_error"
            )
            if self.loss == "quantile":
                scoring = make_scorer(
                    mean_pinball_loss, greater_is_better=False, alpha=self.quantile
                )
            elif self.loss in ("huber", "epsilon_insensitive"):
                scoring = "neg_mean_absolute_error"
        scorer = None if scoring is None else _Scorer(self, scoring, task)
        candidates, accuracies, scores, errors = search(
            task.X,
            task.y,
            task.options | {"Cs": self.alphas},
            dev=None,
            folds=self._folds(task, groups),
            metric=scorer or "accuracy",
            max_nonzero=self.max_nonzero,
            size=lambda solution: int((self._linear_form(solution, task)[0] != 0).sum()),
        )
        best = candidates.best(scores, errors, scorer, self.rule)
        self.alpha_, self.alphas_ = float(candidates.Cs[best]), candidates.Cs
        self.scores_, self.standard_errors_, self.nonzeros_ = scores, errors, candidates.nonzeros
        if task.classes is not None:
            self.accuracies_ = accuracies
        self._adopt(candidates.refitted(best) if self.refit_unpenalized else candidates[best], task)
        for doubt in [*(scorer.doubts if scorer else ()), *candidates.doubts(best, "alpha")]:
            warnings.warn(doubt, stacklevel=2)
        return self

    def plot(self, ax: Any = None) -> Any:
        """Draws the score against `alpha` with its errors, and returns matplotlib's axes."""
        errors = getattr(self, "standard_errors_", np.nan * self.scores_)
        return plots.choice(
            self.alphas_, self.scores_, errors, self.nonzeros_, self.alpha_, "score", ax
        )

    def _folds(self, task: Task, groups: Any) -> Any:
        cv: Any = 5 if self.cv is None else self.cv
        if isinstance(cv, Integral):
            if groups is not None:
                cv = StratifiedGroupKFold(cv) if task.has_one_class_each else GroupKFold(cv)
            elif task.classes is None:
                cv = KFold(cv, shuffle=True, random_state=task.options["seed"])
            else:
                return cv  # Unlike StratifiedKFold, our folds keep a rare class in training.
        return check_cv(cv).split(task.X, task.y, *(() if groups is None else (groups,)))


class _Scorer:
    """A scikit-learn scorer, as a metric of solutions."""

    def __init__(self, estimator: Estimator, scoring: Any, task: Task) -> None:
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be one scorer or its name, not {scoring!r}")
        if scoring == "neg_log_loss":  # The stock scorer refuses a fold that lacks a class.
            scoring = make_scorer(
                log_loss,
                greater_is_better=False,
                response_method="predict_proba",
                labels=task.classes,
            )
        self._scorer, self._task = get_scorer(scoring), task
        self._estimator = copy.copy(estimator)
        if hasattr(estimator, "feature_names_in_"):
            del self._estimator.feature_names_in_  # It will be given plain arrays.
        self.doubts: set[str] = set()

    def __call__(
        self, solution: "hingejax.Solution", X: Any, y: np.ndarray, weights: np.ndarray
    ) -> float:
        fitted = copy.copy(self._estimator)._adopt(solution, self._task)
        labels = self._task.classes[y] if self._task.has_one_class_each else y
        if np.any(weights != 1):
            try:
                return self._scorer(fitted, X, labels, sample_weight=weights)
            except TypeError as error:  # A scorer's signature hides that of its function.
                if "sample_weight" not in str(error):
                    raise
                self.doubts.add("scoring takes no sample_weight, so it counted all examples alike")
        return self._scorer(fitted, X, labels)
