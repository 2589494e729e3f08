"""What makes an estimator a classifier: labels, probabilities, and the model file."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
import scipy.special
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_is_fitted, validate_data

import hingejax
from hingejax._problem.host_matrices import dense
from hingejax._problem.solution import held
from hingejax.estimators._base import Estimator, Task, parameters
from hingejax.formats.shift import profile_of_columns
from hingejax.model import answers

_PROFILED_ROWS = 200  # by which a model file tells svmlight indices that are off by one


def _has_probabilities(estimator: "Classifier") -> bool:
    if estimator.loss != "log":
        raise AttributeError('only loss="log" gives probabilities')
    return True


@parameters
class Classifier(ClassifierMixin, Estimator):
    _LOSSES: ClassVar = ("hinge", "log", "squared_hinge")
    _multilabel = False

    _: KW_ONLY
    loss: Any = "hinge"
    multi_class: str = "auto"
    class_weight: Any = None

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's score; with two classes, the second's lead over the first."""
        scores = self._scores(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Each example's class; if `y` was a matrix, a 1 for each class with a positive score."""
        if self._multilabel:
            return self._scores(X, lambda scores: (scores > 0).astype(int))
        best = self._scores(X, lambda scores: self._for_each_class(scores).argmax(axis=1))
        return self.classes_[best]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability. A row sums to 1, unless `y` was a matrix."""
        if self._multilabel:
            return self._scores(X, scipy.special.expit)
        return scipy.special.softmax(self._logits(X), axis=1)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        if self._multilabel:
            return self._scores(X, scipy.special.log_expit)
        return scipy.special.log_softmax(self._logits(X), axis=1)

    def to_model(self, features: Sequence[str] | None = None) -> "hingejax.Model":
        """The classifier as a `hingejax.Model`, whose file holds no pickle.

        `features` names every column of X. By default they are the names of the data frame that
        was fitted, or else the columns' indices from 0.
        """
        check_is_fitted(self, "intercept_")
        if self._multilabel:
            raise ValueError("a Model gives each example one class, so it cannot be multilabel")
        fitted_names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        names = [str(name) for name in (fitted_names if features is None else features)]
        if len(set(names)) < len(names):
            raise ValueError("a model finds its features by name, so no two may share one")
        converged = self.gap_ <= self.tol
        solution = hingejax.Solution(
            weights=self._for_each_class(self._coef.T),
            intercept=self._for_each_class(self.intercept_[None])[0],
            dual=None,
            objective=self.objective_,
            gap=self.gap_,
            status=hingejax.Status.CONVERGED if converged else hingejax.Status.ITERATION_LIMIT,
            iterations=self.n_iter_,
        )
        labels, metadata = [_label_name(label) for label in self.classes_], {}
        if features is None and not hasattr(self, "feature_names_in_"):
            profile = getattr(self, "_index_profile", None)
            profile = profile or profile_of_columns(np.ones(self.n_features_in_))
            metadata = {"index_profile": profile, "of_columns": True}
        return hingejax.Model.from_solution(
            solution, features=names, labels=labels, settings=self._settings(), metadata=metadata
        )

    def _settings(self) -> dict[str, Any]:
        """The parameters, as the `train` command records them."""
        weights = self.class_weight
        if isinstance(weights, dict):
            weights = {_label_name(label): float(weight) for label, weight in weights.items()}
        elastic_net = {"penalty": "elastic_net", "l1_ratio": float(self.l1_ratio)}
        return {
            "loss": self.loss if isinstance(self.loss, str) else "custom",
            **({"multi_class": "ovr"} if self.multi_class == "ovr" else {}),
            **(elastic_net if self._is_elastic_net() else {"penalty": str(self.penalty)}),
            **({"positive_weights": True} if self.positive else {}),
            "tol": float(self.tol),
            "fit_intercept": bool(self.fit_intercept),
            "class_weight": weights,
            "C": float(self.alpha_ if hasattr(self, "alpha_") else self.alpha),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _is_one_vs_rest(self) -> bool:
        return self.multi_class == "ovr" or self.loss == "squared_hinge"

    def _logits(self, X: Any) -> np.ndarray:
        settings = {"loss": self.loss, "multi_class": self.multi_class}
        return answers.logits(self._scores(X, self._for_each_class), settings)

    def _for_each_class(self, columns: Any) -> Any:
        """Two classes share one column: the second's score against the rest, or else its lead."""
        if columns.shape[1] > 1:
            return columns
        second = dense(columns)
        return np.hstack([0 - second if self._is_one_vs_rest else np.zeros_like(second), second])

    def _task(self, X: Any, y: Any, sample_weight: Any) -> Task:
        multilabel = y is not None and is_multilabel(y)
        X, y = validate_data(
            self, X, y, accept_sparse="csr", dtype=np.float64, multi_output=multilabel
        )
        options = self._options(sample_weight, X.shape[0])
        options |= {"multi_class": self.multi_class, "class_weight": self.class_weight}
        if multilabel:
            return Task(X, y, options, np.arange(y.shape[1]))
        check_classification_targets(y)
        classes, indices = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y holds only one class; a classifier needs at least two")
        if isinstance(self.class_weight, dict):
            factors = compute_class_weight(self.class_weight, classes=classes, y=y)
            options["class_weight"] = dict(enumerate(factors))
        return Task(X, indices, options, classes)

    def _adopt(self, solution: "hingejax.Solution", task: Task) -> Self:
        self._multilabel = task.y.ndim > 1
        sample = task.X[:: max(task.X.shape[0] // _PROFILED_ROWS, 1)]
        shares = np.asarray((sample != 0).mean(axis=0)).ravel()
        self._index_profile = profile_of_columns(shares)
        return super()._adopt(solution, task)

    def _linear_form(self, solution: "hingejax.Solution", task: Task) -> tuple[Any, np.ndarray]:
        coef, intercept = held(solution, "weights").T, np.array(solution.intercept)
        if len(intercept) > 2 or task.y.ndim > 1:
            return coef.copy() if scipy.sparse.issparse(coef) else np.array(coef), intercept
        # scikit-learn expects one score, positive for the second class.
        if self._is_one_vs_rest:
            return dense(coef)[1:].copy(), intercept[1:]
        return np.diff(dense(coef), axis=0), np.diff(intercept)


def _label_name(label: Any) -> str:
    """scikit-learn reads the svmlight label 1 as 1.0, and our commands read it as "1"."""
    return str(int(label) if isinstance(label, float | np.floating) else label)
