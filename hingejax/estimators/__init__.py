"""scikit-learn classifiers. They need the `sklearn` extra.

The penalty's strength is called `alpha` here, as in `RidgeClassifier`. It equals hingejax's C;
scikit-learn's own `C` means the opposite.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import scipy.special

import hingejax
from hingejax.selection import choose_C

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.model_selection import check_cv
    from sklearn.utils import Tags, check_random_state, compute_class_weight
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("hingejax.estimators needs hingejax's [sklearn] extra") from error

__all__ = ["SparseLinearClassifier", "SparseLinearClassifierCV"]


def _has_probabilities(estimator: "_Classifier") -> bool:
    if estimator.loss != "log":
        raise AttributeError('only loss="log" gives probabilities')
    return True


class _Classifier(ClassifierMixin, BaseEstimator, ABC):
    """All that the two classifiers share, which is all but where `alpha` comes from."""

    def __init__(
        self,
        loss: str,
        penalty: str,
        l1_ratio: float,
        fit_intercept: bool,
        class_weight: Any,
        tol: float,
        solver: str,
        max_iter: int | None,
        random_state: Any,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.solver = solver
        self.max_iter = max_iter
        self.random_state = random_state

    @abstractmethod
    def _solve(self, X: Any, y: np.ndarray, **options: Any) -> "hingejax.Solution": ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains until the relative duality gap is at most `tol`, or warns that it is not."""
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        classes, indices = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y holds only one class; a classifier needs at least two")
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        with _warning_as_scikit_learn():
            solution = self._solve(
                X, indices, sample_weight=sample_weight, **self._options(classes, y)
            )
        self.classes_ = classes
        self.coef_, self.intercept_ = np.array(solution.weights.T), np.array(solution.intercept)
        if len(classes) == 2:  # scikit-learn expects one score, positive for the second class.
            self.coef_, self.intercept_ = np.diff(self.coef_, axis=0), np.diff(self.intercept_)
        self.gap_ = float(solution.gap)
        self.objective_ = float(solution.objective)
        self.n_iter_ = int(solution.iterations)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's score; with two classes, the second's lead over the first."""
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        scores = X @ self.coef_.T + self.intercept_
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _class_scores(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores

    def _options(self, classes: np.ndarray, y: np.ndarray) -> dict[str, Any]:
        """The parameters, in the terms of `hingejax.fit`."""
        if self.loss not in ("hinge", "log"):
            raise ValueError(f'loss must be "hinge" or "log", not {self.loss!r}')
        if not (isinstance(self.l1_ratio, Real) and 0 < self.l1_ratio < 1):
            raise ValueError(f"l1_ratio must lie strictly between 0 and 1, not {self.l1_ratio!r}")
        elastic_net = hingejax.ElasticNet(l1=self.l1_ratio, l2=1 - self.l1_ratio)
        class_weight = self.class_weight
        if isinstance(class_weight, dict):
            class_weight = dict(enumerate(compute_class_weight(class_weight, classes=classes, y=y)))
        return {
            "loss": self.loss,
            "penalty": elastic_net if self.penalty == "elastic_net" else self.penalty,
            "fit_intercept": self.fit_intercept,
            "class_weight": class_weight,
            "tol": self.tol,
            "solver": self.solver,
            "max_iter": self.max_iter,
            "seed": int(check_random_state(self.random_state).randint(2**31 - 1)),
        }


class SparseLinearClassifier(_Classifier):
    """A multiclass linear classifier, trained to a certified optimum.

    It minimizes the sum of the examples' losses plus `alpha` times the penalty.

    Args:
        alpha: the penalty's strength, which is hingejax's C. Larger gives a smaller model.
        loss: "hinge" (Crammer-Singer) or "log" (multinomial, which gives probabilities).
        penalty: "l1", "l2", "elastic_net" or "group".
        l1_ratio: the elastic net is `l1_ratio * sum |w| + (1 - l1_ratio) * sum w^2`.
        fit_intercept: whether to learn an unpenalized intercept.
        class_weight: None, "balanced", or a dictionary from labels to weights.
        tol: the relative duality gap at which to stop.
        solver: a solver's name, as for `hingejax.fit`.
        max_iter: the most iterations to spend on one fit.
        random_state: seeds the order in which examples are visited.

    Attributes:
        coef_: (classes, features), or (1, features) for two classes.
        intercept_: one number for each row of `coef_`.
        classes_: the labels, in order.
        gap_: the relative duality gap, which bounds how far `objective_` is from the optimum.
        objective_: the value reached.
        n_iter_: the iterations spent.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        loss: str = "hinge",
        penalty: str = "l1",
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-3,
        solver: str = "auto",
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        super().__init__(
            loss,
            penalty,
            l1_ratio,
            fit_intercept,
            class_weight,
            tol,
            solver,
            max_iter,
            random_state,
        )

    def _solve(self, X: Any, y: np.ndarray, **options: Any) -> "hingejax.Solution":
        if not (isinstance(self.alpha, Real) and 0 < self.alpha < np.inf):
            raise ValueError(f"alpha must be positive and finite, not {self.alpha!r}")
        return hingejax.fit(X, y, C=self.alpha, **options)


class SparseLinearClassifierCV(_Classifier):
    """A `SparseLinearClassifier` that chooses `alpha` by cross-validated accuracy.

    It has that class's other parameters and attributes, and these.

    Args:
        alphas: the strengths to try. By default, 12 that start where the L1 model is empty.
        cv: a number of stratified folds, which may exceed the size of the rarest class; or a
            scikit-learn splitter; or (training rows, held-out rows) pairs.
        max_nonzero: choose only among models with at most this many nonzero weights.

    Attributes:
        alpha_: the chosen strength.
        alphas_: the strengths tried.
        accuracies_: the cross-validated accuracy of each.
        nonzeros_: the number of nonzero weights of each, trained on all the data.
    """

    def __init__(
        self,
        alphas: Any = None,
        *,
        cv: Any = 5,
        max_nonzero: int | None = None,
        loss: str = "hinge",
        penalty: str = "l1",
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-3,
        solver: str = "auto",
        max_iter: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.alphas = alphas
        self.cv = cv
        self.max_nonzero = max_nonzero
        super().__init__(
            loss,
            penalty,
            l1_ratio,
            fit_intercept,
            class_weight,
            tol,
            solver,
            max_iter,
            random_state,
        )

    def _solve(self, X: Any, y: np.ndarray, **options: Any) -> "hingejax.Solution":
        folds: Any = 5 if self.cv is None else self.cv
        if not isinstance(folds, Integral):
            folds = check_cv(folds).split(X, y)
        self.alpha_, solution, self.alphas_, self.accuracies_, self.nonzeros_ = choose_C(
            X, y, Cs=self.alphas, folds=folds, max_nonzero=self.max_nonzero, **options
        )
        return solution


@contextmanager
def _warning_as_scikit_learn() -> Iterator[None]:
    """Reissues hingejax's ConvergenceWarning as scikit-learn's, which its users filter on."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", hingejax.ConvergenceWarning)
        yield
    for warning in caught:
        is_ours = issubclass(warning.category, hingejax.ConvergenceWarning)
        category = ConvergenceWarning if is_ours else warning.category
        warnings.warn(str(warning.message), category, stacklevel=4)
