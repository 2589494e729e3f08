"""Fits over many values of C."""

import math
import mmap
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, overload

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from hingejax import checks
from hingejax.building import ClassWeight, GivenLoss, build
from hingejax.fitting import Fitter, warn_if_short
from hingejax.penalties import BasePenalty, ElasticNet
from hingejax.problem import Problem
from hingejax.solution import Progress, Solution, Status
from hingejax.solvers.choice import choose
from hingejax.solvers.interior_point import InteriorPoint
from hingejax.solving import solve

# A dense array larger than this waits in a temporary file.
MAX_BYTES_IN_MEMORY = 2**25


class Path(Sequence[Solution]):
    """`path[i]` is the solution for `path.Cs[i]`, which took `path.seconds[i]`.

    Weights and duals are kept exactly but compactly, and are rebuilt at each access.
    """

    def __init__(self, Cs: np.ndarray, seconds: np.ndarray, stored: list[Solution]) -> None:
        self.Cs, self.seconds, self._stored = Cs, seconds, stored

    def __len__(self) -> int:
        return len(self._stored)

    @overload
    def __getitem__(self, index: int) -> Solution: ...
    @overload
    def __getitem__(self, index: slice) -> "Path": ...
    def __getitem__(self, index: int | slice) -> "Solution | Path":
        if isinstance(index, slice):
            return Path(self.Cs[index], self.seconds[index], self._stored[index])
        stored = self._stored[index]
        return replace(stored, weights=_restored(stored.weights), dual=_restored(stored.dual))


def _compact(array: np.ndarray) -> Any:
    if 4 * np.count_nonzero(array) < array.size:
        return scipy.sparse.csr_array(array)
    if array.nbytes <= MAX_BYTES_IN_MEMORY:
        return array
    with tempfile.TemporaryFile() as file:
        array.tofile(file)
        return np.memmap(file, array.dtype, "r", shape=array.shape)


def _restored(stored: Any) -> np.ndarray:
    if scipy.sparse.issparse(stored):
        return stored.toarray()
    array = np.array(stored)
    if isinstance(stored.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        stored.base.madvise(mmap.MADV_DONTNEED)  # or the pages just read would stay resident
    return array


def fit_path(
    X: Any,
    y: Any,
    *,
    loss: GivenLoss = "hinge",
    penalty: str | BasePenalty = "l1",
    Cs: Any = None,
    tol: float = 1e-3,
    solver: str = "auto",
    fit_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    feature_strengths: Any = None,
    num_classes: int | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
) -> Path:
    """`fit` for each of `Cs`, in any order; by default, for those of `default_Cs`.

    Tiny problems are solved all at once under `vmap`. Others go from large C to small, each
    starting from the last. The limits apply to each C.

    >>> path = hingejax.fit_path(np.eye(3), [0, 1, 2], loss="log", penalty="l1", Cs=[1, 0.25])
    >>> [int(solution.nonzero) for solution in path]
    [0, 3]
    """
    began = time.monotonic()
    with jax.enable_x64():
        problem, matrix = build(
            X,
            y,
            loss,
            penalty,
            fit_intercept,
            sample_weight,
            class_weight,
            feature_strengths,
            num_classes,
            seed,
        )
        fitter = Fitter.checked(problem, matrix, solver, tol, max_iter, time_limit, seed, progress)
        Cs = _grid(problem, 12) if Cs is None else _checked_Cs(Cs)
        stored: list[Any] = [None] * len(Cs)
        seconds = np.zeros(len(Cs))
        if _all_at_once_pays(fitter, len(Cs)):
            stored = _all_at_once(fitter, Cs)
            seconds += (time.monotonic() - began) / len(Cs)
        else:
            recent: list[tuple[float, Solution]] = []
            for index in np.argsort(-Cs, kind="stable"):
                C = float(Cs[index])
                solution = fitter.fit(C, _predicted(problem, recent, C), began)
                recent = [*recent[-1:], (C, solution)]
                stored[index] = replace(
                    solution, weights=_compact(solution.weights), dual=_compact(solution.dual)
                )
                seconds[index], began = time.monotonic() - began, time.monotonic()
    for C, solution in zip(Cs, stored, strict=True):
        warn_if_short(solution, C, tol)
    return Path(Cs, seconds, stored)


def _predicted(problem: Problem, recent: list[tuple[float, Solution]], C: float) -> Solution | None:
    """A start for the next C, on the line through the last two solutions."""
    if len(recent) < 2 or recent[0][0] == recent[1][0]:
        return recent[-1][1] if recent else None
    (older_C, older), (last_C, last) = recent
    reach = min((C - last_C) / (last_C - older_C), 1)
    weights = last.weights
    # The weights of a linear program jump from vertex to vertex, along no line.
    if problem.loss.smooth or not problem.penalty.is_norm:
        weights = weights + reach * (weights - older.weights) * (weights != 0)
    dual = last.dual - older.dual
    dual *= reach
    dual += last.dual
    # Only an empty model is likely to stay optimal, and so worth certifying before any work.
    objective = 0.0 if last.weights.any() else last.objective
    return replace(last, weights=weights, dual=dual, objective=objective)


def _checked_Cs(Cs: Any) -> np.ndarray:
    if np.ndim(Cs) != 1 or len(Cs) == 0:
        raise ValueError(f"Cs must be a list of at least one value of C, not {Cs!r}")
    return np.array([checks.number("C", C) for C in np.asarray(Cs).tolist()])


def _all_at_once_pays(fitter: Fitter, count: int) -> bool:
    """The interior-point method gains nothing from a warm start, and tiny rounds are all overhead.

    One compiled loop can neither report progress nor watch the clock.
    """
    examples, weights = fitter.problem.scores_shape[0], math.prod(fitter.problem.weights_shape)
    watched = fitter.progress is not None or fitter.time_limit < np.inf
    tiny = examples * weights**2 <= 5e6 and count * examples * weights <= 1e7
    return isinstance(fitter.solver, InteriorPoint) and tiny and count > 1 and not watched


def _all_at_once(fitter: Fitter, Cs: np.ndarray) -> list[Solution]:
    def one(C: Any) -> Solution:
        return solve(
            fitter.problem, C, tol=fitter.tol, solver="interior_point", max_iter=fitter.max_iter
        )

    def pick(stacked: np.ndarray, index: int) -> Any:
        return stacked[index].item() if stacked.ndim == 1 else stacked[index]

    batch = jax.tree.map(np.array, jax.vmap(one)(Cs))
    solutions = [jax.tree.map(partial(pick, index=index), batch) for index in range(len(Cs))]
    return [replace(solution, status=Status(solution.status)) for solution in solutions]


def default_Cs(X: Any, y: Any, *, count: int = 12, **options: Any) -> np.ndarray:
    """A descending geometric grid that starts where the L1 model becomes empty.

    `options` are those of `make_problem`, but `mesh`. The grid falls 10,000-fold, or further where
    that would stop above the C at which a single example can earn a weight. For hinge loss on
    a large problem, its start is only an upper bound, so the first few models may be empty.

    >>> hingejax.default_Cs(np.eye(2), [0, 1], loss="log", count=3).round(5)
    array([5.005e-01, 5.010e-03, 5.000e-05])
    """
    if checks.whole_number("count", count) == 0:
        raise ValueError("count must be at least 1")
    with jax.enable_x64():
        return _grid(build(X, y, **options)[0], count)


def _grid(problem: Problem, count: int) -> np.ndarray:
    if problem.penalty.constraint:
        raise ValueError("C has no effect under a constraint, so there is no default grid")
    top, single = map(float, _landmarks(problem))
    if top < 1e-150:
        top = 1.0
    elif problem.penalty.is_norm and not problem.loss.smooth:
        top = _tightened(problem, top)
    top *= 1.001  # at the threshold itself, the empty model is one optimum of several
    return np.geomspace(top, np.clip(single / 8, top * 1e-8, top * 1e-4), count)


def _tightened(problem: Problem, top: float) -> float:
    """The hinge threshold, which `top` only bounds, since the empty model has many duals.

    Below it the optimum is a concave, piecewise linear function of C, so Newton's method climbs
    to it in a few fits. We spend those only where they are cheap.
    """
    if not isinstance(choose(problem, "auto"), InteriorPoint):
        return top
    fitter, C, lower = (
        Fitter.checked(problem, None, "auto", 1e-7, None, None, 0, None),
        top / 2,
        0.0,
    )
    empty = float(jax.jit(Problem.empty_model)(problem)[1])
    for _ in range(12):
        solution = fitter.fit(C, None, 0.0)
        saving = empty - solution.objective
        if saving > 1e-6 * empty:
            weights = problem.stacked(solution.weights, solution.intercept)
            C = lower = C + saving / float(problem.penalty.value(weights))
        elif lower:
            return lower
        else:
            C /= 2
    return top


@jax.jit
def _landmarks(problem: Problem) -> tuple[Any, Any]:
    """The C from which the empty model is optimal, and the pull of one typical entry."""
    penalty = problem.penalty
    if not penalty.is_norm:
        # Without a threshold of its own, a penalty borrows that of L1.
        l1, strengths = getattr(penalty, "l1", None), getattr(penalty, "strengths", 1.0)
        penalty = ElasticNet(1.0 if l1 is None else l1, None, strengths)
    top = penalty.dual_norm(problem.correlation(problem.empty_residual()))
    squares, counts = problem.features.column_moments(problem.example_weights)
    return top, jnp.sqrt(squares.sum() / jnp.maximum(counts.sum(), 1))
