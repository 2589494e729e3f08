"""The work behind `choose_C` and the estimators: fit the candidates, and judge them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy.sparse

import hingejax
from hingejax import metrics
from hingejax.selection._candidates import Candidates, Size
from hingejax.selection._folds import Split, cross_validate, make_splits
from hingejax.selection._held_out import Judged, Scorer, combine, held_out_weights, judge


def search(
    X: Any,
    y: Any,
    options: Mapping[str, Any],
    dev: tuple[Any, Any] | None,
    folds: int | Iterable[Split],
    metric: str | Scorer,
    max_nonzero: int | None,
    default_grid: bool = False,
    size: Size = lambda solution: int(solution.nonzero),
) -> tuple[Candidates, np.ndarray, np.ndarray]:
    """The candidates, and the held-out accuracy and metric of each."""
    X, y = _as_rows(X), np.asarray(y)
    _check_metric(metric, options.get("loss", "hinge"))
    if dev is None:
        splits = make_splits(y, folds, options.get("seed", 0))
    else:
        dev_X, dev_y = _checked_dev(X, *dev)
        if not callable(metric) and np.any(dev_y % 1 != 0):
            raise ValueError("the dev labels must be class indices")

    candidates = Candidates(X, y, options, max_nonzero, default_grid, size)
    has_classes = candidates.has_classes
    if not (has_classes or callable(metric)):
        raise ValueError(f'{metric} needs a score for each class, as "hinge" and "log" loss give')

    class_weight, sample_weight = options.get("class_weight"), options.get("sample_weight")
    weights = held_out_weights(y if dev is None else dev_y, y, class_weight, sample_weight)
    if dev is None:
        weights *= 1 if sample_weight is None else np.asarray(sample_weight, dtype=float)

        def judge_fold(path: "hingejax.Path", held: np.ndarray) -> Judged:
            return judge(path, X[held], y[held], weights[held], metric)

        judged = cross_validate(X, y, splits, judge_fold, **{**options, "Cs": candidates.Cs})
    else:
        judged = [judge(candidates, dev_X, dev_y, weights, metric)]
    values = combine(judged, metric)
    accuracies = combine(judged, "accuracy") if has_classes else np.full_like(values, np.nan)
    return candidates, accuracies, values


def _as_rows(X: Any) -> Any:
    return X.tocsr() if scipy.sparse.issparse(X) else np.asarray(X)


def _check_metric(metric: str | Scorer, loss: Any) -> None:
    if not callable(metric):
        metrics.check_name(metric)
    if metric == "log_loss" and isinstance(loss, str) and loss != "log":
        raise ValueError(f"the metric log_loss needs the probabilities of log loss, not {loss}")


def _checked_dev(X: Any, dev_X: Any, dev_y: Any) -> tuple[Any, np.ndarray]:
    dev_X, dev_y = _as_rows(dev_X), np.asarray(dev_y)
    if dev_y.ndim != 1 or not dev_y.size or dev_X.shape != (dev_y.size, *X.shape[1:]):
        raise ValueError(
            "dev needs at least one example, a label for each, and the features of X: "
            f"its shapes are {dev_X.shape} and {dev_y.shape}, and X has shape {X.shape}"
        )
    if not np.isfinite(dev_X.data if scipy.sparse.issparse(dev_X) else dev_X).all():
        raise ValueError("the dev features hold NaN or infinite values")
    if dev_y.dtype.kind not in "biuf" or not np.isfinite(dev_y).all():
        raise ValueError("the dev labels must be finite numbers, such as class indices")
    return dev_X, dev_y
