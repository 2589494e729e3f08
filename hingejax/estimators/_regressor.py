"""What makes an estimator a regressor."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

import hingejax
from hingejax import losses
from hingejax.estimators._base import Estimator, Task, parameters


@parameters
class Regressor(RegressorMixin, Estimator):
    _LOSSES: ClassVar = ("gaussian", "poisson", "quantile", "huber", "epsilon_insensitive")

    _: KW_ONLY
    loss: Any = "gaussian"
    quantile: float = 0.5
    delta: float = 1.0
    epsilon: float = 0.1

    def predict(self, X: Any) -> np.ndarray:
        """The expected value of `y`; or its quantile, or whatever else the loss aims at."""
        scores = self._scores(X).ravel()
        return np.exp(scores) if self.loss == "poisson" else scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def _checked_loss(self) -> Any:
        with_parameter = {
            "quantile": lambda: losses.Quantile(self.quantile),
            "huber": lambda: losses.Huber(self.delta),
            "epsilon_insensitive": lambda: losses.EpsilonInsensitive(self.epsilon),
        }
        loss = super()._checked_loss()
        return with_parameter[loss]() if isinstance(loss, str) and loss in with_parameter else loss

    def _task(self, X: Any, y: Any, sample_weight: Any) -> Task:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, y_numeric=True)
        return Task(X, y, self._options(sample_weight, len(y)))

    def _linear_form(self, solution: "hingejax.Solution", task: Task) -> tuple[Any, float]:
        return np.array(solution.weights[:, 0]), float(solution.intercept[0])
