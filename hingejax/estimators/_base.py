"""What all the estimators share: the parameters, checked input, and the fitted weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import Tags, check_array, check_random_state, gen_batches
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

import hingejax
from hingejax._problem.host_matrices import dense
from hingejax.losses import Loss

T = TypeVar("T")

BLOCK_SCORES = 2**22  # that a prediction holds at once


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

    @property
    def has_one_class_each(self) -> bool:
        return self.classes is not None and self.y.ndim == 1


@parameters
class Estimator(BaseEstimator, ABC):
    """A subclass for the kind of target joins one for the source of `alpha`."""

    _LOSSES: ClassVar[tuple[str, ...]]
    _sparse_coef: ClassVar[Any]

    _: KW_ONLY
    loss: Any = ""
    penalty: Any = "l1"
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    positive: bool = False
    tol: float = 1e-3
    solver: str = "auto"
    backend: str = "auto"
    sparsest: bool = False
    max_iter: int | None = None
    random_state: Any = 0
    n_jobs: int | None = None

    @cached_property
    def coef_(self) -> Any:
        """The weights. Those that a solver kept sparse stay so, until they are asked for here."""
        return self._sparse_coef.toarray()

    @property
    def _coef(self) -> Any:
        """`coef_` as it is held."""
        check_is_fitted(self, "intercept_")
        return vars(self)["coef_" if "coef_" in vars(self) else "_sparse_coef"]

    def _hold(self, name: str, coef: Any) -> Self:
        for old in "coef_", "_sparse_coef":
            self.__dict__.pop(old, None)
        setattr(self, name, coef)
        return self

    def sparsify(self) -> Self:
        """Stores `coef_` as a sparse matrix, so that a pickle holds only the nonzero weights."""
        return self._hold("coef_", scipy.sparse.csr_array(self._coef))

    def densify(self) -> Self:
        """Undoes `sparsify`."""
        return self._hold("coef_", dense(self._coef))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _task(self, X: Any, y: Any, sample_weight: Any) -> Task: ...

    @abstractmethod
    def _linear_form(self, solution: "hingejax.Solution", task: Task) -> tuple[Any, Any]:
        """`coef_`, dense or sparse, and `intercept_`."""

    def _adopt(self, solution: "hingejax.Solution", task: Task) -> Self:
        coef, self.intercept_ = self._linear_form(solution, task)
        self._hold("_sparse_coef" if scipy.sparse.issparse(coef) else "coef_", coef)
        if task.classes is not None:
            self.classes_ = task.classes
        self.gap_ = float(solution.gap)
        self.objective_ = float(solution.objective)
        self.n_iter_ = int(solution.iterations)
        return self

    def _scores(self, X: Any, then: Callable[[np.ndarray], Any] = np.asarray) -> np.ndarray:
        """One column for each row of `coef_`; or what `then` makes of each block of their rows."""
        coef = self._coef
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        weights = coef.reshape(-1, X.shape[1]).T
        blocks = list(gen_batches(X.shape[0], max(BLOCK_SCORES // weights.shape[1], 1)))
        if len(blocks) > 1:  # or each product would rearrange them
            is_sparse = scipy.sparse.issparse(weights)
            weights = weights.tocsr() if is_sparse else np.ascontiguousarray(weights)
        parts = (X[rows] for rows in blocks) if len(blocks) > 1 else [X]
        products = (safe_sparse_dot(part, weights, dense_output=True) for part in parts)
        return np.concatenate([then(product + self.intercept_) for product in products])

    def _options(self, sample_weight: Any, examples: int) -> dict[str, Any]:
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise ValueError(f"l1_ratio must be from 0 to 1, not {self.l1_ratio!r}")
        elastic_net = hingejax.ElasticNet(l1=self.l1_ratio, l2=1 - self.l1_ratio)
        return {
            "loss": self._checked_loss(),
            "penalty": elastic_net if self._is_elastic_net() else self.penalty,
            "fit_intercept": self.fit_intercept,
            "sample_weight": _checked_weights(sample_weight, examples),
            "positive": self.positive,
            "backend": self.backend,
            "tol": self.tol,
            "solver": self.solver,
            "sparsest": self.sparsest,
            "max_iter": self.max_iter,
            "n_jobs": self.n_jobs,
            "seed": int(check_random_state(self.random_state).randint(2**31 - 1)),
        }

    def _checked_loss(self) -> Any:
        loss, regression = self.loss, is_regressor(self)
        if callable(loss):
            return Loss(loss, regression=regression)
        if isinstance(loss, Loss) and loss.regression != regression:
            raise ValueError(f"this estimator needs a Loss with regression={regression}")
        if not isinstance(loss, Loss) and loss not in self._LOSSES:
            names = " or ".join(f'"{name}"' for name in self._LOSSES)
            raise ValueError(f"loss must be {names}, or a function, not {loss!r}")
        return loss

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
