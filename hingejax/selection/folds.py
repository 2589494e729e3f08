"""Cross-validation: dividing the examples, and fitting a path without each part."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from hingejax._api.building import ClassWeight, with_class_weights
from hingejax._api.continuation import follow, side_by_side
from hingejax._api.fitting import warn_if_short
from hingejax._api.one_vs_rest import fitter_for
from hingejax._core.host_matrices import HostMatrix
from hingejax._core.host_problem import HostProblem
from hingejax._core.solution import Solution, with_fields
from hingejax._solvers.run import Limits

# The training rows and the held-out ones; and perhaps the features of each, made for this fold.
Split = tuple[Any, ...]
T = TypeVar("T")


def make_splits(y: np.ndarray, folds: int | Iterable[Split], seed: int) -> list[Split]:
    """Deals each class's examples round the folds, so that every class is always trained on."""
    y = np.zeros(len(y)) if y.ndim > 1 else y  # Sets of labels are dealt at random.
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
    class_weight: ClassWeight,
    splits: Sequence[Split],
    Cs: np.ndarray,
    look: Callable[[int, Solution], T],
    beside: Sequence[Callable[[Limits], Any]],
    **settings: Any,
) -> list[list[T]]:
    """`look(fold, solution)` for each fold and each C, on the fit's threads.

    `class_weight` is yet to be applied, since "balanced" depends on the fold. The jobs `beside`
    share the threads with the folds.
    """
    short = list[tuple[int, float, Solution]]()

    def fit_fold(fold: int, limits: Limits) -> list[T]:
        training = with_class_weights(_training(problem, splits[fold]), class_weight)
        fitter = fitter_for(training, **settings)
        fitter.limits = limits
        seen: list[Any] = [None] * len(Cs)

        def keep(index: int, solution: Solution, _: float) -> None:
            seen[index] = look(fold, solution)
            if not solution.converged:
                short.append((fold, Cs[index], with_fields(solution, weights=None, dual=None)))

        follow(fitter, Cs, keep, alone=False)
        return seen

    whole = fitter_for(problem, **settings)
    jobs = [*beside, *(partial(fit_fold, fold) for fold in range(len(splits)))]
    results = side_by_side(whole, lambda job, limits: job(limits), jobs)[len(beside) :]
    for _, C, solution in sorted(short, key=lambda entry: entry[:2]):
        warn_if_short(solution, C, whole.limits.tol)
    return results


def _training(problem: HostProblem, split: Split) -> HostProblem:
    rows, _, *own = split
    X = own[0] if own else problem.features.values[rows]
    if own and problem.has_intercept:
        X = scipy.sparse.hstack([X, np.ones((len(rows), 1))], "csr")
        problem = replace(
            problem,
            penalty=problem.penalty.with_strengths(np.append(np.ones(X.shape[1] - 1), 0)[:, None]),
        )
    return replace(
        problem,
        features=HostMatrix.of(X),
        labels=problem.labels[rows],
        example_weights=problem.example_weights[rows],
    )
