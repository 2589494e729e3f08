"""Choosing the strength on five folds, with each library's estimator as it comes."""

import importlib
import warnings
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import LinearSVC

import hingejax
from experiments.benchmark.machine import cores, timed
from experiments.benchmark.trial import OURS, Result, Trial

_MULTI_CLASS = {"GridSearchCV": "ovr", "GridSearchCV-crammer_singer": "crammer_singer"}


def _estimator(trial: Trial) -> Any:
    folds, jobs = StratifiedKFold(5, shuffle=True, random_state=0), len(cores())
    if trial.method == OURS:
        _ = hingejax.fit_path  # imported before the clock starts
        given = {"alphas": trial.Cs, "loss": trial.loss, "penalty": trial.penalty, "cv": folds}
        return hingejax.estimators.SparseLinearClassifierCV(**given if trial.Cs else {})
    # So are the workers' modules.
    Parallel(jobs)(delayed(_load)() for _ in range(2 * jobs))
    Cs = 1 / (2 * np.array(trial.Cs))
    if trial.method in _MULTI_CLASS:
        svm = LinearSVC(multi_class=_MULTI_CLASS[trial.method])
        return GridSearchCV(svm, {"C": Cs}, cv=folds, n_jobs=jobs)
    return LogisticRegressionCV(Cs=Cs, l1_ratios=[0], cv=folds, scoring="accuracy", n_jobs=jobs)


def _load() -> None:
    importlib.import_module(__name__)


def _accuracy(model: Any) -> float:
    """The best mean over the folds."""
    if isinstance(model, GridSearchCV):
        return model.best_score_
    if isinstance(model, LogisticRegressionCV):
        return next(iter(model.scores_.values())).mean(axis=0).max()
    return np.max(model.accuracies_)


def cross_validate(X: Any, y: np.ndarray, trial: Trial) -> Result:
    """A trial with no values of C leaves every parameter of ours at its default."""
    model, result = _estimator(trial), Result()
    with warnings.catch_warnings(record=True) as caught, timed(result, trial.cap):
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(X, y)
    short = sum(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    result.details = [{"accuracy": float(_accuracy(model)), "warnings": short}]
    return result
