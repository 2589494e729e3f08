"""What all the estimators share: the parameters, checked input, and the fitted weights."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

import hingejax

T = TypeVar("T")


@dataclass_transform(eq_default=False)
def parameters(cls: type[T]) -> type[T]:
    """Writes the `__init__` that scikit-learn reads parameters from.

    The defaults stay on the class, so a pickle that is older than a parameter finds its default.
    """
    return dataclass(eq=False, repr=False)(cls)


class Task(NamedTuple):
    """Checked data, and the parameters, in the terms of `hingejax.fit`."""

    X: Any
    y: np.ndarray
    options: dict[str, Any]
    classes: Any = None  # the labels that `y` indexes, in classification


@parameters
class Estimator(BaseEstimator, ABC):
    """A subclass for the kind of target joins one for the source of `alpha`."""

    _LOSSES: ClassVar[tuple[str, ...]]

    _: KW_ONLY
    loss: str = ""
    penalty: str = "l1"
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    tol: float = 1e-3
    solver: str = "auto"
    max_iter: int | None = None
    random_state: Any = 0

    def sparsify(self) -> Self:
        """Stores `coef_` as a sparse matrix, so that a pickle holds only the nonzero weights."""
        check_is_fitted(self, "coef_")
        self.coef_: Any = scipy.sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undoes `sparsify`."""
        check_is_fitted(self, "coef_")
        self.coef_ = self._dense_coef()
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _task(self, X: Any, y: Any, sample_weight: Any) -> Task: ...

    @abstractmethod
    def _linear_form(self, solution: "hingejax.Solution") -> tuple[np.ndarray, Any]:
        """`coef_` and `intercept_`."""

    def _adopt(self, solution: "hingejax.Solution", task: Task) -> Self:
        self.coef_, self.intercept_ = self._linear_form(solution)
        if task.classes is not None:
            self.classes_ = task.classes
        self.gap_ = float(solution.gap)
        self.objective_ = float(solution.objective)
        self.n_iter_ = int(solution.iterations)
        return self

    def _dense_coef(self) -> np.ndarray:
        return self.coef_.toarray() if scipy.sparse.issparse(self.coef_) else self.coef_

    def _scores(self, X: Any) -> np.ndarray:
        """One column for each row of `coef_`."""
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        weights = self.coef_.reshape(-1, X.shape[1]).T
        return safe_sparse_dot(X, weights, dense_output=True) + self.intercept_

    def _options(self, sample_weight: Any, examples: int) -> dict[str, Any]:
        if self.loss not in self._LOSSES:
            names = " or ".join(f'"{name}"' for name in self._LOSSES)
            raise ValueError(f"loss must be {names}, not {self.loss!r}")
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise ValueError(f"l1_ratio must be from 0 to 1, not {self.l1_ratio!r}")
        elastic_net = hingejax.ElasticNet(l1=self.l1_ratio, l2=1 - self.l1_ratio)
        return {
            "loss": self.loss,
            "penalty": elastic_net if self._is_elastic_net() else self.penalty,
            "fit_intercept": self.fit_intercept,
            "sample_weight": _checked_weights(sample_weight, examples),
            "tol": self.tol,
            "solver": self.solver,
            "max_iter": self.max_iter,
            "seed": int(check_random_state(self.random_state).randint(2**31 - 1)),
        }

    def _is_elastic_net(self) -> bool:
        return self.penalty in ("elastic_net", "elasticnet")


@parameters
class AtAlpha(Estimator):
    """An estimator that is given its strength."""

    alpha: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains until the relative duality gap is at most `tol`, or warns that it is not."""
        check_alpha(self.alpha)
        task = self._task(X, y, sample_weight)
        return self._adopt(hingejax.fit(task.X, task.y, C=self.alpha, **task.options), task)


def check_alpha(alpha: Any) -> None:
    if isinstance(alpha, Real) and alpha == 0:
        raise ValueError(
            "alpha must be positive: with no penalty there may be no optimum to certify. "
            'For next to none, use penalty="l2" with a small alpha, such as 1e-4'
        )
    if not (isinstance(alpha, Real) and 0 < float(alpha) < np.inf):
        raise ValueError(f"alpha must be positive and finite, not {alpha!r}")


def _checked_weights(given: Any, examples: int) -> np.ndarray | None:
    if given is None:
        return None
    if isinstance(given, Real):
        given = np.full(examples, given)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (examples,):
        raise ValueError(f"sample_weight must have shape ({examples},), not {weights.shape}")
    check_non_negative(weights, "sample_weight")
    return weights
