"""What makes an estimator a regressor."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

import hingejax
from hingejax.estimators._base import Estimator, Task, parameters


@parameters
class Regressor(RegressorMixin, Estimator):
    _LOSSES: ClassVar = ("gaussian", "poisson")

    _: KW_ONLY
    loss: Any = "gaussian"

    def predict(self, X: Any) -> np.ndarray:
        """The expected value of `y`."""
        scores = self._scores(X).ravel()
        return np.exp(scores) if self.loss == "poisson" else scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def _task(self, X: Any, y: Any, sample_weight: Any) -> Task:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, y_numeric=True)
        return Task(X, y, self._options(sample_weight, len(y)))

    def _linear_form(self, solution: "hingejax.Solution", task: Task) -> tuple[Any, float]:
        return np.array(solution.weights[:, 0]), float(solution.intercept[0])
