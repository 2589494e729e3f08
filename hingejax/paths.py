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
import numpy as np
import scipy.sparse

from hingejax import checks
from hingejax.building import ClassWeight, GivenLoss, build
from hingejax.continuation import follow
from hingejax.fitting import Fitter, warn_if_short
from hingejax.grid import grid_for
from hingejax.penalties import BasePenalty
from hingejax.solution import Progress, Solution, Status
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

    Tiny problems are solved all at once under `vmap`. Others go in runs of neighbouring C, each
    fit starting from the last, with a thread for each core. The limits apply to each C.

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
        Cs = grid_for(problem, 12) if Cs is None else _checked_Cs(Cs)
        stored: list[Any] = [None] * len(Cs)
        seconds = np.zeros(len(Cs))

        def keep(index: int, solution: Solution, took: float) -> None:
            weights, dual = _compact(solution.weights), _compact(solution.dual)
            stored[index], seconds[index] = replace(solution, weights=weights, dual=dual), took

        if _all_at_once_pays(fitter, len(Cs)):
            stored = _all_at_once(fitter, Cs)
            seconds += (time.monotonic() - began) / len(Cs)
        else:
            follow(fitter, Cs, keep)
    for C, solution in zip(Cs, stored, strict=True):
        warn_if_short(solution, C, tol)
    return Path(Cs, seconds, stored)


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
