"""Cross-validation: dividing the examples, and fitting a path without each part."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from hingejax._fitting.arguments import Method
from hingejax._fitting.continuation import follow, side_by_side
from hingejax._fitting.fit import warn_if_short
from hingejax._fitting.input import with_class_weights
from hingejax._fitting.one_vs_rest import fitter_for
from hingejax._fitting.run import Limits
from hingejax._problem.host_matrices import HostMatrix
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.solution import Solution, with_fields

# The training rows and the held-out ones; and perhaps the features of each, made for this fold.
Split = tuple[Any, ...]
T = TypeVar("T")


def are_amounts(y: Any) -> bool:
    return np.ndim(y) == 1 and np.asarray(y).dtype.kind == "f" and bool((np.asarray(y) % 1).any())


def make_splits(y: np.ndarray, folds: int | Iterable[Split], seed: int) -> list[Split]:
    """Deals each class's examples round the folds, so that every class is always trained on."""
    y = np.zeros(len(y)) if y.ndim > 1 or are_amounts(y) else y  # Those are dealt at random.
    if isinstance(folds, Iterable):
        rows = np.arange(y.size)
        if splits := [(rows[kept], rows[held], *features) for kept, held, *features in folds]:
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
    problem: HostProblem,
    class_weight: Any,
    splits: Sequence[Split],
    Cs: np.ndarray,
    look: Callable[[int, Solution], T],
    beside: Sequence[Callable[[Limits], Any]],
    method: Method,
    device: Any,
) -> list[list[T]]:
    """`look(fold, solution)` for each fold and each C, on the fit's threads.

    `class_weight` is yet to be applied, since "balanced" depends on the fold. The jobs `beside`
    share the threads with the folds.
    """
    short = list[tuple[int, float, Solution]]()

    def fit_fold(fold: int, limits: Limits) -> list[T]:
        training = with_class_weights(_training(problem, splits[fold]), class_weight)
        fitter = fitter_for(training, method, device)
        fitter.limits = limits
        seen: list[Any] = [None] * len(Cs)

        def keep(index: int, solution: Solution, _: float) -> None:
            seen[index] = look(fold, solution)
            if not solution.converged:
                short.append((fold, Cs[index], with_fields(solution, weights=None, dual=None)))

        follow(fitter, Cs, keep, alone=False)
        return seen

    whole = fitter_for(problem, method, device)
    jobs = [*beside, *(partial(fit_fold, fold) for fold in range(len(splits)))]
    results = side_by_side(whole, lambda job, limits: job(limits), jobs)[len(beside) :]
    for _, C, solution in sorted(short, key=lambda entry: entry[:2]):
        warn_if_short(solution, C, whole.limits.tol)
    return results


def _training(problem: HostProblem, split: Split) -> HostProblem:
    rows, _, *own = split
    X = own[0] if own else problem.features.block(rows)
    if own and problem.has_intercept:
        X = scipy.sparse.hstack([X, np.ones((len(rows), 1))], "csr")
    return problem.of_rows(rows, HostMatrix.of(X))
