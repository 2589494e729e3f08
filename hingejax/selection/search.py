"""The work behind `choose_C` and the estimators: fit the candidates, and judge them."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

import hingejax
from hingejax import metrics
from hingejax._fitting.arguments import Method, Objective, part
from hingejax._fitting.fitter import device_of, working
from hingejax._fitting.input import build, with_class_weights
from hingejax._problem.host_matrices import dense
from hingejax._problem.storage import compacted, restored
from hingejax.selection.candidates import Candidates, Size
from hingejax.selection.folds import Split, cross_validate, make_splits
from hingejax.selection.held_out import HeldOut, Scorer, combine, held_out_weights, standard_errors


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
) -> tuple[Candidates, np.ndarray, np.ndarray, np.ndarray]:
    """The candidates, and the held-out accuracy, metric and standard error of each."""
    inspect.signature(hingejax.fit_path).bind(X, y, **options)  # names a mistyped option
    if options.get("between") is not None:
        raise ValueError("choosing C takes Cs, not between")
    X, y = _as_rows(X), np.asarray(dense(y))
    _check_metric(metric, options.get("loss", "hinge"), y)
    if dev is None:
        splits = make_splits(y, folds, options.get("seed", 0))
    else:
        dev_X, dev_y = _checked_dev(X, y, *dev)
        if not callable(metric) and np.any(dev_y % 1 != 0):
            raise ValueError("the dev labels must be class indices")

    objective, method = part(Objective, options), part(Method, options)
    class_weight, Cs = objective.class_weight, options.get("Cs")
    if dev is not None and objective.offset is not None:
        raise ValueError("the dev set has no offset, so choose by folds")
    with working(method.n_jobs):
        problem = build(X, y, replace(objective, class_weight=None))
        has_classes = problem.num_classes > 1
        if not (has_classes or callable(metric)):
            raise ValueError(
                f'{metric} needs a score for each class, as "hinge" and "log" loss give'
            )
        whole = with_class_weights(problem, class_weight)
        candidates = Candidates(whole, Cs, method, max_nonzero, default_grid, size)
        # A budget can add a value of C, or rule out all of them, so then the folds must wait.
        if comes_first := dev is not None or max_nonzero is not None:
            candidates.fit()
        if dev is None:
            weights = whole.example_weights
            parts = [
                HeldOut(
                    own[1] if own else X[rows],
                    y[rows],
                    weights[rows],
                    metric,
                    options,
                    None if whole.offset is None else whole.offset[rows],
                )
                for _, rows, *own in splits
            ]

            def look(fold: int, solution: "hingejax.Solution") -> Any:
                # A user's function need not be safe in threads, so it waits for the caller's.
                return compacted(solution) if callable(metric) else parts[fold].verdict(solution)

            given = splits, candidates.Cs, look, [] if comes_first else [candidates.fit_path]
            seen = cross_validate(problem, class_weight, *given, method, device_of(X))
        if not comes_first:
            candidates.fit()

    if dev is not None:
        weights = np.ones(len(dev_y))
        if class_weight is not None:
            weights = held_out_weights(dev_y, y, class_weight, options.get("sample_weight"))
        held_out = HeldOut(dev_X, dev_y, weights, metric, options)
        judged = [held_out.judged(map(held_out.verdict, candidates))]
    else:
        judged = [
            each.judged(map(each.verdict, map(restored, found)) if callable(metric) else found)
            for each, found in zip(parts, seen, strict=True)
        ]
    values, errors = combine(judged, metric), standard_errors(judged, metric)
    if isinstance(metric, str) and metric == "accuracy":
        return candidates, values, values, errors
    accuracies = combine(judged, "accuracy") if has_classes else np.full_like(values, np.nan)
    return candidates, accuracies, values, errors


def _as_rows(X: Any) -> Any:
    return X.tocsr() if scipy.sparse.issparse(X) else np.asarray(X)


def _check_metric(metric: str | Scorer, loss: Any, y: np.ndarray) -> None:
    if callable(metric):
        return
    metrics.check_name(metric)
    if y.ndim > 1 and metric != "accuracy":
        raise ValueError(f"with a matrix as y, the metric is accuracy or a function, not {metric}")
    if metric == "log_loss" and isinstance(loss, str) and loss != "log":
        raise ValueError(f"the metric log_loss needs the probabilities of log loss, not {loss}")


def _checked_dev(X: Any, y: np.ndarray, dev_X: Any, dev_y: Any) -> tuple[Any, np.ndarray]:
    dev_X, dev_y = _as_rows(dev_X), np.asarray(dense(dev_y))
    alike = dev_y.ndim == y.ndim and dev_y.shape[1:] == y.shape[1:]
    if not (alike and dev_y.size and dev_X.shape == (len(dev_y), *X.shape[1:])):
        raise ValueError(
            "dev needs at least one example, a label for each, and the features of X: "
            f"its shapes are {dev_X.shape} and {dev_y.shape}, and X has shape {X.shape}"
        )
    if not np.isfinite(dev_X.data if scipy.sparse.issparse(dev_X) else dev_X).all():
        raise ValueError("the dev features hold NaN or infinite values")
    if dev_y.dtype.kind not in "biuf" or not np.isfinite(dev_y).all():
        raise ValueError("the dev labels must be finite numbers, such as class indices")
    return dev_X, dev_y
