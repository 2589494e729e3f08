"""Cross-validation: dividing the examples, and fitting a path without each part."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

import hingejax

Split = tuple[np.ndarray, np.ndarray]
T = TypeVar("T")


def make_splits(y: np.ndarray, folds: int | Iterable[Split], seed: int) -> list[Split]:
    """Deals each class's examples round the folds, so that every class is always trained on."""
    if isinstance(folds, Iterable):
        rows = np.arange(y.size)
        if splits := [(rows[kept], rows[held]) for kept, held in folds]:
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


def cross_validate(
    X: Any,
    y: np.ndarray,
    splits: Sequence[Split],
    judge: Callable[["hingejax.Path", np.ndarray], T],
    sample_weight: Any = None,
    **options: Any,
) -> list[T]:
    """`judge(path, held-out rows)` for each fold's path."""
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=float)

    def one(kept: np.ndarray, held: np.ndarray) -> T:
        # Held-out rows stay, with no weight: a new shape would cost each fold a compilation.
        in_fold = weights * np.bincount(kept, minlength=len(y))
        return judge(hingejax.fit_path(X, y, sample_weight=in_fold, **options), held)

    return [one(kept, held) for kept, held in splits]
