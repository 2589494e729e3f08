"""Fits over many values of C."""

import mmap
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
import scipy.sparse

from hingejax._api import checks
from hingejax._api.building import ClassWeight, GivenLoss, build
from hingejax._api.continuation import follow
from hingejax._api.fitter import Fitter, device_of, working
from hingejax._api.fitting import warn_if_short
from hingejax._api.grid import grid_for
from hingejax._api.one_vs_rest import fitter_for
from hingejax._core.host_matrices import sparse
from hingejax._core.host_problem import HostProblem
from hingejax._core.solution import Progress, Solution, held, with_fields
from hingejax.penalties import BasePenalty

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
        return restored(self._stored[index])


def _mapped(change: Callable[[Any], Any], solution: Solution) -> Solution:
    arrays = {name: change(held(solution, name)) for name in ("weights", "dual")}
    return with_fields(solution, **arrays)


def compacted(solution: Solution) -> Solution:
    return _mapped(_compact, solution)


def restored(solution: Solution) -> Solution:
    return _mapped(_restored, solution)


def _compact(array: Any) -> Any:
    if scipy.sparse.issparse(array):
        return scipy.sparse.csr_array(array)
    if 4 * np.count_nonzero(array) < array.size:
        return sparse(array)
    if array.nbytes <= MAX_BYTES_IN_MEMORY:
        return array
    with tempfile.TemporaryFile() as file:
        array.tofile(file)
        return np.memmap(file, array.dtype, "r", shape=array.shape)


def _restored(stored: Any) -> Any:
    if scipy.sparse.issparse(stored):
        return stored.copy()
    array = np.array(stored)
    if isinstance(stored.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        stored.base.madvise(mmap.MADV_DONTNEED)  # or the pages just read would stay resident
    return array


def fit_path(
    X: Any,
    y: Any = None,
    *,
    loss: GivenLoss = "hinge",
    penalty: str | BasePenalty = "l1",
    Cs: Any = None,
    tol: float = 1e-3,
    solver: str = "auto",
    multi_class: str = "auto",
    sparsest: bool = False,
    fit_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    feature_strengths: Any = None,
    num_classes: int | None = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
    n_jobs: int | None = None,
) -> Path:
    """`fit` for each of `Cs`, in any order; by default, for those of `default_Cs`.

    The fits go in runs of neighbouring C, each starting from the last, and the runs share the
    threads. The limits apply to each C.

    >>> path = hingejax.fit_path(np.eye(3), [0, 1, 2], loss="log", penalty="l1", Cs=[1, 0.25])
    >>> [int(solution.nonzero) for solution in path]
    [0, 3]
    """
    with working(n_jobs):
        data = loss, penalty, fit_intercept, sample_weight, class_weight, feature_strengths
        problem = build(X, y, *data, num_classes, multi_class)
        limits = {"tol": tol, "max_iter": max_iter, "time_limit": time_limit, "progress": progress}
        fitter = fitter_for(
            problem, solver=solver, seed=seed, device=device_of(X), sparsest=sparsest, **limits
        )
        path = path_of(fitter, grid(problem, Cs))
    for C, solution in zip(path.Cs, path._stored, strict=True):
        warn_if_short(solution, C, tol)
    return path


def path_of(fitter: Fitter, Cs: np.ndarray) -> Path:
    stored: list[Any] = [None] * len(Cs)
    seconds = np.zeros(len(Cs))

    def keep(index: int, solution: Solution, took: float) -> None:
        stored[index], seconds[index] = compacted(solution), took

    follow(fitter, Cs, keep)
    return Path(Cs, seconds, stored)


def grid(problem: HostProblem, Cs: Any) -> np.ndarray:
    """The user's values of C, checked, or else the default ones."""
    if Cs is None:
        return grid_for(problem, 12)
    if np.ndim(Cs) != 1 or len(Cs) == 0:
        raise ValueError(f"Cs must be a list of at least one value of C, not {Cs!r}")
    return np.array([checks.number("C", C) for C in np.asarray(Cs).tolist()])
