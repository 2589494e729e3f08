"""Choosing C by held-out accuracy, on a dev set or by cross-validation."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import hingejax
from hingejax.model import best_classes

Split = tuple[np.ndarray, np.ndarray]


class Selection(NamedTuple):
    """The chosen C and its solution, with the held-out accuracy and the size at every C tried."""

    C: float
    solution: "hingejax.Solution"
    Cs: np.ndarray
    accuracies: np.ndarray
    nonzeros: np.ndarray


def choose_C(
    X: Any,
    y: Any,
    *,
    dev: tuple[Any, Any] | None = None,
    folds: int | Iterable[Split] = 5,
    max_nonzero: int | None = None,
    **options: Any,
) -> Selection:
    """Fits a path and picks its most accurate model, preferring the larger C in a tie.

    Args:
        X: the features, as for `fit`.
        y: the class indices.
        dev: held-out `(X, y)`. A class index of -1 marks a class unseen in training.
        folds: without `dev`, the number of stratified folds, or (training rows, held-out rows)
            pairs. Held-out examples count by their `sample_weight`.
        max_nonzero: choose only among the models with at most this many nonzero weights.
        **options: passed to `fit_path`: `Cs`, `loss`, `penalty`, `tol` and the rest.
    """
    if max_nonzero is not None and not (isinstance(max_nonzero, Integral) and max_nonzero >= 0):
        raise ValueError(f"max_nonzero must be a whole number, 0 or more, not {max_nonzero!r}")
    X, y = _as_rows(X), np.asarray(y)
    if dev is None:
        splits = _splits(y, folds, options.get("seed", 0))
    else:
        dev = _checked_dev(X, *dev)

    path = hingejax.fit_path(X, y, **options)
    Cs = np.asarray(path.Cs, dtype=float)
    nonzeros = np.array([path[i].nonzero for i in range(len(path))])
    affordable = np.flatnonzero(nonzeros <= (np.inf if max_nonzero is None else max_nonzero))
    if not affordable.size:
        raise ValueError(
            f"no model has at most {max_nonzero:,} nonzero weights: the smallest has "
            f"{nonzeros.min():,}; use an L1 or group penalty, or larger values of C"
        )
    if dev is None:
        accuracies = _cross_validate(X, y, splits, **options | {"Cs": Cs})
    else:
        accuracies = _path_hits(path, *dev).mean(axis=1)
    best = max(affordable.tolist(), key=lambda i: (accuracies[i], Cs[i]))
    return Selection(float(Cs[best]), path[best], Cs, accuracies, nonzeros)


def _as_rows(X: Any) -> Any:
    return X.tocsr() if scipy.sparse.issparse(X) else np.asarray(X)


def _checked_dev(X: Any, dev_X: Any, dev_y: Any) -> tuple[Any, np.ndarray]:
    dev_X, dev_y = _as_rows(dev_X), np.asarray(dev_y)
    if dev_y.ndim != 1 or not dev_y.size or dev_X.shape != (dev_y.size, *X.shape[1:]):
        raise ValueError(
            "dev needs at least one example, a label for each, and the features of X: "
            f"its shapes are {dev_X.shape} and {dev_y.shape}, and X has shape {X.shape}"
        )
    if not np.isfinite(dev_X.data if scipy.sparse.issparse(dev_X) else dev_X).all():
        raise ValueError("the dev features hold NaN or infinite values")
    if dev_y.dtype.kind not in "biuf" or np.any(dev_y % 1 != 0):
        raise ValueError("the dev labels must be class indices")
    return dev_X, dev_y


def _splits(y: np.ndarray, folds: int | Iterable[Split], seed: int) -> list[Split]:
    """Deals each class's examples round the folds, so that every class is always trained on."""
    if isinstance(folds, Iterable):
        if splits := list(folds):
            return splits
        raise ValueError("folds holds no (training rows, held-out rows) pair")
    if not isinstance(folds, Integral) or folds < 2:
        raise ValueError(f"folds must be a whole number, 2 or more, not {folds!r}")
    _, classes, sizes = np.unique(y.ravel(), return_inverse=True, return_counts=True)
    rows = np.random.default_rng(seed).permutation(y.size)
    rows = rows[sizes[classes[rows]] > 1]  # Held out, a class's only example could never be right.
    if not rows.size:
        raise ValueError("cross-validation needs a class with more than one example")
    rows = rows[np.argsort(classes[rows], kind="stable")]
    held_out = (np.sort(rows[fold::folds]) for fold in range(min(folds, rows.size)))
    return [(np.setdiff1d(np.arange(y.size), held), held) for held in held_out]


def _cross_validate(
    X: Any, y: np.ndarray, splits: Sequence[Split], sample_weight: Any = None, **options: Any
) -> np.ndarray:
    """The accuracy at each C, pooled over the folds."""
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    rows, correct = np.arange(len(y)), np.zeros(len(options["Cs"]))
    for kept, held in splits:
        # Held-out rows stay, with no weight: a new shape would cost each fold a compilation.
        in_fold = weights * np.bincount(rows[kept], minlength=len(y))
        path = hingejax.fit_path(X, y, sample_weight=in_fold, **options)
        correct += _path_hits(path, X[held], y[held]) @ weights[held]
    return correct / sum(weights[held].sum() for _, held in splits)


def _path_hits(path: "hingejax.Path", X: Any, y: np.ndarray) -> np.ndarray:
    return np.array([hits(path[i], X, y) for i in range(len(path))])


def hits(solution: "hingejax.Solution", X: Any, y: np.ndarray) -> np.ndarray:
    """Whether the solution gets each example right."""
    return best_classes(X, solution.weights, solution.intercept) == y
