"""What makes an estimator a classifier: labels, probabilities, and the model file."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
import scipy.special
from sklearn.base import ClassifierMixin
from sklearn.utils import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import hingejax
from hingejax.estimators._base import Estimator, Task, parameters


def _has_probabilities(estimator: "Classifier") -> bool:
    if estimator.loss != "log":
        raise AttributeError('only loss="log" gives probabilities')
    return True


@parameters
class Classifier(ClassifierMixin, Estimator):
    _LOSSES: ClassVar = ("hinge", "log")

    _: KW_ONLY
    loss: str = "hinge"
    class_weight: Any = None

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's score; with two classes, the second's lead over the first."""
        scores = self._scores(X)
        return scores.ravel() if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = self._class_scores(X).argmax(axis=1)
        return self.classes_[best]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        return scipy.special.softmax(self._class_scores(X), axis=1)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return scipy.special.log_softmax(self._class_scores(X), axis=1)

    def to_model(self, features: Sequence[str] | None = None) -> "hingejax.Model":
        """The classifier as a `hingejax.Model`, whose file holds no pickle.

        `features` names every column of X. By default they are the names of the data frame that
        was fitted, or else the columns' indices from 0.
        """
        check_is_fitted(self, "coef_")
        fitted_names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        names = [str(name) for name in (fitted_names if features is None else features)]
        if len(set(names)) < len(names):
            raise ValueError("a model finds its features by name, so no two may share one")
        converged = self.gap_ <= self.tol
        solution = hingejax.Solution(
            weights=_for_each_class(self._dense_coef().T),
            intercept=_for_each_class(self.intercept_[None])[0],
            dual=None,
            objective=self.objective_,
            gap=self.gap_,
            status=hingejax.Status.CONVERGED if converged else hingejax.Status.ITERATION_LIMIT,
            iterations=self.n_iter_,
        )
        labels = [_label_name(label) for label in self.classes_]
        return hingejax.Model.from_solution(
            solution, features=names, labels=labels, settings=self._settings()
        )

    def _settings(self) -> dict[str, Any]:
        """The parameters, as the `train` command records them."""
        weights = self.class_weight
        if isinstance(weights, dict):
            weights = {_label_name(label): float(weight) for label, weight in weights.items()}
        elastic_net = {"penalty": "elastic_net", "l1_ratio": float(self.l1_ratio)}
        return {
            "loss": self.loss,
            **(elastic_net if self._is_elastic_net() else {"penalty": str(self.penalty)}),
            "tol": float(self.tol),
            "fit_intercept": bool(self.fit_intercept),
            "class_weight": weights,
            "C": float(self.alpha_ if hasattr(self, "alpha_") else self.alpha),
        }

    def _class_scores(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return _for_each_class(scores.reshape(len(scores), -1))

    def _task(self, X: Any, y: Any, sample_weight: Any) -> Task:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        classes, indices = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y holds only one class; a classifier needs at least two")
        class_weight = self.class_weight
        if isinstance(class_weight, dict):
            class_weight = dict(enumerate(compute_class_weight(class_weight, classes=classes, y=y)))
        options = self._options(sample_weight, len(y)) | {"class_weight": class_weight}
        return Task(X, indices, options, classes)

    def _linear_form(self, solution: "hingejax.Solution") -> tuple[np.ndarray, np.ndarray]:
        coef, intercept = np.array(solution.weights.T), np.array(solution.intercept)
        if len(coef) == 2:  # scikit-learn expects one score, positive for the second class.
            return np.diff(coef, axis=0), np.diff(intercept)
        return coef, intercept


def _for_each_class(columns: np.ndarray) -> np.ndarray:
    """Two classes share one column, which is the second's lead over a first of zero."""
    return np.hstack([np.zeros_like(columns), columns]) if columns.shape[1] == 1 else columns


def _label_name(label: Any) -> str:
    """scikit-learn reads the svmlight label 1 as 1.0, and our commands read it as "1"."""
    return str(int(label) if isinstance(label, float | np.floating) else label)
