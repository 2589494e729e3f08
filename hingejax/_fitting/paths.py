"""Fits over many values of C: those given, or enough to prove a whole range."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hingejax._base.signatures import taking
from hingejax._fitting import checks
from hingejax._fitting.arguments import Examples, Method, Objective
from hingejax._fitting.continuation import follow, side_by_side
from hingejax._fitting.fit import warn_if_short
from hingejax._fitting.fitter import Fitter, device_of, with_jax_formulas, working
from hingejax._fitting.grid import DEFAULT_COUNT, grid_for
from hingejax._fitting.input import build
from hingejax._fitting.one_vs_rest import fitter_for, independent_problems
from hingejax._fitting.run import Limits
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.path import Path, Terms
from hingejax._problem.solution import Solution, held
from hingejax._problem.storage import compacted

# Of `tol`, that the fits of a range may use. The rest allows for the optimum's curve between them.
FITS_SHARE = 0.4
FIRST_RATIO = 4.0  # between the first fits of a range, whose gaps tell how many more it needs
_SPARE = 1.15  # of the fits that a smooth curve would need, since a miss costs a whole fit
_MOST_AT_ONCE, _MOST_ROUNDS = 64, 40  # of new fits between two, and of rounds of them


@dataclass(frozen=True, kw_only=True)
class _Arguments(Method, Objective, Examples):
    """
    Args:
        Cs: the values of C, in any order. By default, those of `default_Cs`.
        between: in their place, `(low, high)`: a range in which `at` is to serve every C.
    """

    Cs: Any = None
    between: tuple[float, float] | None = None


@taking(_Arguments)
def fit_path(given: _Arguments) -> Path:
    """`fit` for many values of C.

    The fits go in runs of neighbouring C, each starting from the last, and the runs share the
    threads. The limits apply to each C. The fits of a lasso path may reach `progress` together.

    >>> path = hingejax.fit_path(np.eye(3), [0, 1, 2], loss="log", penalty="l1", Cs=[1, 0.25])
    >>> path.nonzeros.tolist()
    [0, 3]
    >>> hingejax.fit_path(np.eye(3), [0, 1, 2], loss="log", between=(0.1, 1)).at(0.37).converged
    True
    """
    if given.between is not None and given.Cs is not None:
        raise ValueError("give Cs or between, not both")
    with working(given.n_jobs):
        problem, device = build(given.X, given.y, given), device_of(given.X)
        if given.between is None:
            path = path_of(fitter_for(problem, given, device), grid(problem, given.Cs))
        else:
            method = replace(given, tol=FITS_SHARE * checks.number("tol", given.tol))
            path = _covering(fitter_for(problem, method, device), *_range(given.between), given.tol)
    if hasattr(given.X, "columns"):
        path.features = list(map(str, getattr(given.X, "column_names", given.X.columns)))
    for C, solution in zip(path.Cs, path._stored, strict=True):
        warn_if_short(solution, C, given.tol if given.between is None else method.tol, stacklevel=4)
    return path


class _Fits(dict[int, tuple[float, float, Solution, float]]):
    """Each one's C, seconds, solution and penalty."""

    def __init__(self, problem: HostProblem) -> None:
        self._problem = problem

    def keep(self, key: int, C: float, solution: Solution, seconds: float) -> None:
        problem, weights = self._problem, held(solution, "weights")
        with with_jax_formulas(problem):
            value = problem.of_penalty(
                lambda r, W: r.value(W), problem.stacked(weights, solution.intercept)
            )
        self[key] = C, seconds, compacted(solution), float(value)

    def path(self, tol: float, is_sorted: bool = False) -> Path:
        keys = sorted(self, key=lambda key: -self[key][0] if is_sorted else key)
        Cs, seconds, stored, penalties = zip(*map(self.__getitem__, keys), strict=True)
        with with_jax_formulas(self._problem):
            parts = (
                independent_problems(self._problem)
                if self._problem.unpenalized or not self._problem.loss.each_class
                else ()
            )
            floor = sum(float(part.floors(part.empty_model()[1])[0]) for part in parts)
        return Path(
            np.array(Cs),
            np.array(seconds),
            list(stored),
            Terms(np.array(penalties), floor or 1e-300, tol),
        )

    def follow(self, fitter: Fitter, Cs: np.ndarray) -> None:
        first = len(self)
        follow(fitter, Cs, lambda index, *fit: self.keep(first + index, float(Cs[index]), *fit))


def path_of(fitter: Fitter, Cs: np.ndarray) -> Path:
    fits = _Fits(fitter.problem)
    fits.follow(fitter, Cs)
    return fits.path(fitter.limits.tol)


def _covering(fitter: Fitter, low: float, high: float, tol: float) -> Path:
    """A few fits, then as many as their gaps call for, and then one at each place that is left."""
    fits = _Fits(fitter.problem)
    fits.follow(fitter, np.geomspace(high, low, 1 + math.ceil(math.log(high / low, FIRST_RATIO))))
    for _ in range(_MOST_ROUNDS):
        path = fits.path(tol, is_sorted=True)
        (places, gaps), Cs, own = path.worst_between(), path.Cs[::-1], path.gaps[::-1]
        # More fits cannot mend the gap beside one that stopped short.
        is_open = (gaps > tol) & (np.maximum(own[1:], own[:-1]) <= fitter.limits.tol)
        # Where the optimum is smooth in C, the gap falls as the square of the spacing.
        parts = np.minimum(
            np.ceil(_SPARE * np.sqrt(gaps / (tol - fitter.limits.tol))), _MOST_AT_ONCE
        )
        if (is_wide := is_open & (gaps > 3 * tol)).any():
            spans = zip(Cs[:-1][is_wide], Cs[1:][is_wide], parts[is_wide].astype(int), strict=True)
            fits.follow(
                fitter,
                np.concatenate([np.geomspace(a, b, count + 1)[1:-1] for a, b, count in spans]),
            )
        elif is_open.any():
            _fit_at(fitter, fits, path, places[is_open])
        else:
            break
    return fits.path(tol, is_sorted=True)


def _fit_at(fitter: Fitter, fits: _Fits, path: Path, Cs: np.ndarray) -> None:
    def fit_one(job: tuple[int, float], limits: Limits) -> None:
        (key, C), began = job, time.monotonic()
        near = path.at(C)
        start = fitter.start_at(held(near, "weights"), near.intercept, held(near, "dual"))
        fits.keep(key, C, fitter.fit(C, start, began, limits), time.monotonic() - began)

    side_by_side(fitter, fit_one, list(enumerate(Cs.tolist(), len(fits))))


def _range(between: Any) -> tuple[float, float]:
    if np.shape(between) != (2,):
        raise ValueError(f"between must be two values of C, (low, high), not {between!r}")
    low, high = sorted(checks.number("C", C) for C in np.asarray(between).tolist())
    return low, high


def grid(problem: HostProblem, Cs: Any) -> np.ndarray:
    """The user's values of C, checked, or else the default ones."""
    if Cs is None:
        return grid_for(problem, DEFAULT_COUNT)
    if np.ndim(Cs) != 1 or len(Cs) == 0:
        raise ValueError(f"Cs must be a list of at least one value of C, not {Cs!r}")
    return np.array([checks.number("C", C) for C in np.asarray(Cs).tolist()])
