"""A problem with its solver and limits, ready to be fitted at any C."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import scipy.sparse

from hingejax import _kernel
from hingejax._api import checks
from hingejax._api.penalty_checks import check_parts
from hingejax._api.sparsest import sparsest
from hingejax._core import memory, threads
from hingejax._core.host_matrices import HostSparse, dense
from hingejax._core.host_problem import HostProblem
from hingejax._core.problem import Problem
from hingejax._core.solution import Progress, Solution
from hingejax._pytree import loaded_jax, namespace
from hingejax._solvers import choice
from hingejax._solvers.driver import Start
from hingejax._solvers.run import Limits, Run, WithoutWeights, complement
from hingejax.penalties import ElasticNet

DENSE_COPIES = 6  # of the weights and the dual, that a fit on the host holds if they are dense


@contextmanager
def working(n_jobs: Any) -> Iterator[None]:
    with memory.advising(), threads.using(checks.jobs(n_jobs)):
        yield


def in_float64(problem: Problem) -> AbstractContextManager:
    """For formulas on the host, of which a user's own are JAX's."""
    if problem.loss.in_kernel and problem.penalty.takes_numpy:
        return nullcontext()
    import jax

    return jax.enable_x64()


def device_of(X: Any) -> Any:
    """The device that holds `X`, or else the one that `jax.default_device` names, if any."""
    if namespace(X) is not np:
        return next(iter(X.devices()))
    return (jax := loaded_jax()) and jax.default_device.value


def _suits_kernel(problem: Problem, solver: str, device: Any) -> bool:
    on_cpu = getattr(device, "platform", device) in (None, "cpu")
    return choice.suits_kernel(problem, solver) and on_cpu


def runs_on_host(problem: Problem, solver: str, device: Any) -> bool:
    return _suits_kernel(problem, solver, device) and _kernel.available


class Fitter:
    def __init__(
        self,
        problem: HostProblem,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        time_limit: float | None = None,
        seed: int = 0,
        progress: Callable[[Progress], None] | None = None,
        device: Any = None,
        sparsest: bool = False,
    ) -> None:
        if progress is not None and not callable(progress):
            raise TypeError("progress must be a function that takes a hingejax.Progress")
        unlimited = time_limit is None or time_limit == math.inf
        self.limits = Limits(
            checks.number("tol", tol),
            None if max_iter is None else checks.whole_number("max_iter", max_iter),
            math.inf if unlimited else checks.number("time_limit", time_limit, zero=True),
            progress,
            shows_weights=not isinstance(progress, WithoutWeights),
        )
        self.problem, self.seed, self.device = problem, checks.whole_number("seed", seed), device
        self.sparsest = checks.flag("sparsest", sparsest)
        self.on_host = runs_on_host(problem, solver, device)
        self._solved: Problem = problem
        self.copies = _copies(problem, solver) if self.on_host else checks.COPIES
        if self.on_host:
            self.solver = choice.on_host(problem, solver)
            checks.size(problem.features.shape, problem.num_classes, self.copies)
            return
        if _suits_kernel(problem, solver, device):
            _warn_of_missing_kernel()
        from hingejax._api.making import on_device

        with self._in_jax():
            self._solved = on_device(problem, problem.features.values)
            self.solver = choice.on_device(self._solved, solver)
            check_parts(problem.penalty, problem.weights_shape)

    @contextmanager
    def _in_jax(self) -> Iterator[None]:
        """JAX's settings belong to a thread, so each fit makes its own."""
        with ExitStack() as settings:
            if not self.on_host:
                import jax

                settings.enter_context(jax.enable_x64())
                settings.enter_context(jax.default_device(self.device))
            yield

    def fit(
        self,
        C: float,
        start: Start | None,
        began: float,
        limits: Limits | None = None,
        certify: bool = True,
    ) -> Solution:
        """With `certify`, a start that is good enough ends the fit before any iteration."""
        with self._in_jax():
            run = Run(self._solved, C, self.solver, limits or self.limits, began)
            if not self.on_host:
                start = start and Start(dense(start.weights), dense(start.residual), self.seed)
            if start and certify:
                run.certify(start.weights, start.residual)
            solution = run.complete(start or Start(None, None, self.seed))
            if self.sparsest:
                solution = sparsest(self.problem, C, solution, run.limits.tol)
            return solution

    def start_at(self, weights: Any, intercept: np.ndarray, dual: Any) -> Start:
        problem, residual = self.problem, None
        if problem.has_intercept and scipy.sparse.issparse(weights):
            weights = scipy.sparse.vstack([weights, scipy.sparse.csr_array(intercept[None])], "csr")
        else:
            weights = problem.stacked(weights, intercept).copy()
        if dual is not None:
            residual = problem.feasible(complement(problem, dual))
        return Start(weights, residual, self.seed)


def _copies(problem: HostProblem, solver: str) -> float:
    """Of the weights and the dual, that a fit on the host holds at once."""
    if solver == "interior_point":
        return 30
    compact = isinstance(problem.features, HostSparse) and isinstance(problem.penalty, ElasticNet)
    if not (problem.loss.has_sparse_dual and compact) or problem.unpenalized:
        return DENSE_COPIES
    return min(200 / problem.num_classes, 1)


@functools.cache
def _warn_of_missing_kernel() -> None:
    warnings.warn(
        "hingejax is running without its C++ kernel, so fits are many times slower. For the speed, "
        "install a C++ compiler (GCC 11 or Clang 14, or later) and then reinstall hingejax, with "
        "pip's --no-cache-dir; and leave HINGEJAX_NO_KERNEL unset.",
        RuntimeWarning,
        stacklevel=5,
    )
