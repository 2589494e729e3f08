"""Each class against the rest: binary problems that share their features, and nothing else.

Their objectives add up. The gap is the worst class's, so no rare class hides behind a common one.
Under a smooth loss, one sweep or Newton step serves all the classes at once. Where that is too
large or proves slow, each class has a fit of its own.
"""

import math
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import scipy.sparse

from hingejax._cpu import choice
from hingejax._fitting import checks, separation
from hingejax._fitting.arguments import Method
from hingejax._fitting.continuation import SHARED_BYTES, at_once, side_by_side
from hingejax._fitting.fitter import DENSE_COPIES, SPARSE_CLASSES, Fitter, runs_on_host
from hingejax._fitting.run import Limits, complement
from hingejax._fitting.tally import Tally
from hingejax._problem import by_column, memory, threads
from hingejax._problem.host_matrices import dense, sparse
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.solution import (
    NoMinimumWarning,
    Progress,
    Solution,
    Status,
    held,
    with_fields,
)
from hingejax.losses.binary import by_class

# Of `tol`, that the sum is fitted to. Few classes are then left that need a fit of their own.
SHARED_MARGIN = 0.5
# Of the time limit. Until then no class is cut short, so that a quick fit does not depend on the
# clock. The classes that are left share the rest, or the last of them would get no weights at all.
UNSHARED_TIME = 0.3


def fitter_for(problem: HostProblem, method: Method, device: Any = None) -> Fitter:
    parts = independent_problems(problem) if separation.is_worth_checking(problem) else ()
    if any(map(separation.is_separated, parts)):
        warnings.warn(separation.MESSAGE, NoMinimumWarning, stacklevel=4)
    return (OneVsRestFitter if problem.loss.each_class else Fitter)(problem, method, device)


def independent_problems(problem: HostProblem) -> Iterator[HostProblem]:
    if problem.loss.each_class:
        return (_binary_problem(problem, k) for k in _solved_classes(problem))
    return iter([problem])


def _is_mirrored(problem: HostProblem) -> bool:
    """Of two classes, the first's problem is the second's with every sign changed."""
    return (
        problem.num_classes == 2
        and problem.loss.per_class
        and problem.offset is None
        and problem.penalty.is_elastic
    )


def _solved_classes(problem: HostProblem) -> range:
    return range(_is_mirrored(problem), problem.num_classes)


def _binary_problem(problem: HostProblem, k: int) -> HostProblem:
    labels = problem.labels == k if problem.loss.per_class else _column(problem.labels, k)[:, 0]
    binary = replace(
        problem,
        labels=1.0 * labels,
        loss=problem.loss.each_class,
        num_classes=1,
        offset=None if problem.offset is None else problem.offset[:, k : k + 1],
    )
    vars(binary)["moments"] = problem.moments  # cached, and the same for every class
    return binary


def _suits_one_fit(problem: HostProblem, method: Method, device: Any) -> bool:
    needed = 8 * DENSE_COPIES * sum(problem.features.shape) * problem.num_classes
    fits = needed <= min(SHARED_BYTES, memory.limit())
    is_free_to = (
        method.solver == "auto"
        and choice.suits(problem, "auto")
        and runs_on_host(problem, method, device)
    )
    return fits and is_free_to and choice.suits_one_fit(problem)


def _by_class(problem: HostProblem, C: float, found: Solution) -> tuple[np.ndarray, np.ndarray]:
    """Each class's own objective and bound, at a solution of them all."""
    binary, weights = problem.loss.each_class, problem.stacked(found.weights, found.intercept)
    value, dual_value = (partial(by_class, formula=f) for f in (binary.value, binary.dual_value))
    return (
        by_column.objectives(problem, value, problem.scores(weights), weights, C),
        by_column.bounds(problem, dual_value, complement(problem, found.dual), weights, C),
    )


class _Columns:
    """A warm start, of which each class takes its part when its turn comes."""

    def __init__(self, weights: Any, intercept: np.ndarray, dual: Any) -> None:
        self.intercept = intercept
        self.weights, self.dual = (
            part.tocsc() if scipy.sparse.issparse(part) else part for part in (weights, dual)
        )

    @classmethod
    def at(cls, solution: Solution) -> Self:
        return cls(held(solution, "weights"), solution.intercept, held(solution, "dual"))

    def of(self, k: int) -> tuple:
        dual = None if self.dual is None else _column(self.dual, k)
        return _column(self.weights, k), self.intercept[k : k + 1], dual


class OneVsRestFitter(Fitter):
    """A class's own fitter lasts for one fit, since its solver may hold a copy of the features."""

    def __init__(self, problem: HostProblem, method: Method, device: Any = None) -> None:
        self.problem, self.method, self.device = problem, method, device
        self.classes = _solved_classes(problem)
        first = Fitter(_binary_problem(problem, self.classes[0]), method, device)
        self.limits = first.limits
        # Only log loss has a dense dual.
        is_dense = problem.loss.each_class.structure.entropy
        self.copies = 4 if is_dense else min(SPARSE_CLASSES / problem.num_classes, 1)
        checks.size(problem.features.shape, problem.num_classes, self.copies)
        self._together = None
        if _suits_one_fit(problem, method, device):
            # `sparsest` works on one class at a time.
            self._together = Fitter(problem, replace(method, sparsest=False), device)
            self._iterations = choice.iterations_together(problem, first.problem)
            self.copies = DENSE_COPIES

    def _fitter(self, k: int) -> Fitter:
        return Fitter(_binary_problem(self.problem, k), self.method, self.device)

    def start_at(self, weights: Any, intercept: np.ndarray, dual: Any) -> Any:
        return weights, intercept, dual

    def _fit(self, C: float, start: Any, began: float, limits: Limits, certify: bool) -> Solution:
        if not self._together:
            return self._fit_apart(C, start and _Columns(*start), began, limits, certify, {})
        allowed = sys.maxsize if limits.max_iter is None else limits.max_iter
        budget = limits._replace(
            max_iter=min(allowed, self._iterations), tol=SHARED_MARGIN * limits.tol
        )
        start = start and self._together.start_at(*start)
        found = self._together._fit(C, start, began, budget, certify)
        objectives, bounds = _by_class(self.problem, C, found)
        gaps = abs(objectives - bounds) / np.maximum(objectives, self._floors)
        is_done = (gaps <= limits.tol) & (not self.method.sparsest)
        found = with_fields(found, gap=float(gaps.max()))
        if is_done.all():
            if limits.progress:
                numbers = found.iterations, found.objective, found.gap, time.monotonic() - began
                limits.progress(Progress(C, *numbers, found.weights))
            return with_fields(found, status=Status.CONVERGED)
        if limits.max_iter is not None:
            limits = limits._replace(max_iter=max(allowed - found.iterations, 0))
        start, done = _Columns.at(found), {}
        for k in np.flatnonzero(is_done).tolist():
            weights, bias, dual = start.of(k)
            done[k] = Solution(weights, bias, dual, objectives[k], gaps[k], Status.CONVERGED, 0)
        return self._fit_apart(C, start, began, limits, True, done, found)

    def _fit_apart(
        self,
        C: float,
        start: _Columns | None,
        began: float,
        limits: Limits,
        certify: bool,
        done: dict[int, Solution],
        so_far: Solution | None = None,
    ) -> Solution:
        first, parts = self._fitter(self.classes[0]), {k: _compact(done[k]) for k in done}
        first.limits, tally = limits, None
        if limits.progress:
            tally = Tally(self, limits, began, so_far)
            tally.add_finished(C, done)

        def fit_class(turn: tuple[int, int], limits: Limits) -> Solution:
            k, turns_left = turn
            fitter, before = first if k == self.classes[0] else self._fitter(k), parts.get(k)
            own = _Columns.at(before).of(0) if before else start and start.of(k)
            spent = before.iterations if before else 0
            limits = _for_class(fitter.problem, limits, spent, began, turns_left)
            if tally:
                limits = limits._replace(progress=partial(tally.update, k))
            own = own and fitter.start_at(*own)
            found = fitter._fit(C, own, began, limits, certify or bool(before))
            return _compact(with_fields(found, iterations=spent + found.iterations))

        waiting = [k for k in self.classes if k not in parts]
        at_a_time = min(at_once(first), threads.at_hand())
        while waiting:
            turns = [(k, math.ceil((len(waiting) - i) / at_a_time)) for i, k in enumerate(waiting)]
            parts |= zip(waiting, side_by_side(first, fit_class, turns), strict=True)
            has_time = time.monotonic() < began + limits.time_limit
            waiting = [k for k in waiting if has_time and parts[k].status == Status.TIME_LIMIT]

        solution = self._joined([parts[k] for k in self.classes], limits.tol)
        if so_far:
            solution = with_fields(solution, iterations=so_far.iterations + solution.iterations)
        if tally:
            tally.finish(C, solution)
        return solution

    @cached_property
    def empty_objectives(self) -> np.ndarray:
        return np.array([part.empty_model()[1] for part in independent_problems(self.problem)])

    @cached_property
    def _floors(self) -> Any:
        """Of the classes' denominators. Only unpenalized features let an objective fall so far."""
        if not self.problem.unpenalized:
            return 1e-300
        pairs = zip(independent_problems(self.problem), self.empty_objectives, strict=True)
        return np.array([part.floors(empty)[0] for part, empty in pairs])

    def totals(self, objectives: np.ndarray, gaps: np.ndarray) -> tuple[float, float]:
        """The objective of the whole, and the worst class's gap."""
        return float(objectives.sum() * (1 + _is_mirrored(self.problem))), float(gaps.max())

    def whole(self, values: np.ndarray) -> np.ndarray:
        """A new array for all the classes, from one for those that are solved."""
        return np.hstack([0 - values, values] if _is_mirrored(self.problem) else [values])

    def _joined(self, parts: list[Solution], tol: float) -> Solution:
        objective, gap = self.totals(*np.array([(p.objective, p.gap) for p in parts]).T)
        furthest = max(parts, key=lambda part: part.gap)
        status = Status.CONVERGED if gap <= tol else Status(furthest.status or Status.STALLED)
        weights, dual = _stacked(parts, "weights"), _stacked(parts, "dual")
        intercept = np.concatenate([part.intercept for part in parts])
        if _is_mirrored(self.problem):
            weights, intercept = self.whole(dense(weights)), self.whole(intercept)
            dual = np.hstack([1 - dense(dual), dense(dual)])
        iterations = max(part.iterations for part in parts)
        return Solution(
            weights, intercept, dual, objective, gap, status, iterations, *_names(parts)
        )


def _for_class(
    problem: HostProblem, limits: Limits, spent: int, began: float, turns: int
) -> Limits:
    """Its limits, once it has `spent` iterations and so many turns are left, with its own."""
    max_iter = None if limits.max_iter is None else limits.max_iter - spent
    seconds, whole = time.monotonic() - began, limits.time_limit
    share = max(UNSHARED_TIME * whole, seconds + (whole - seconds) / turns)
    return limits._replace(
        max_iter=0 if _intercept_suffices(problem) else max_iter, time_limit=min(share, whole)
    )


def _intercept_suffices(problem: HostProblem) -> bool:
    """For a class that no example has, or all do. Log loss has no optimum then, to search for."""
    return problem.has_intercept and not np.ptp(problem.labels[problem.example_weights > 0])


def _names(parts: Sequence[Solution]) -> tuple[str, str]:
    """Of the solvers that ran, and of their back end."""
    names = dict.fromkeys(name for part in parts for name in part.solver.split(", ") if name)
    return ", ".join(names), max(part.backend for part in parts)


def _column(matrix: Any, k: int) -> np.ndarray:
    """Of a dense or a CSC array."""
    return np.array(dense(matrix[:, k : k + 1]))


def _compact(part: Solution) -> Solution:
    return with_fields(part, weights=sparse(part.weights.T).T, dual=sparse(part.dual.T).T)


def _stacked(parts: Sequence[Solution], name: str) -> Any:
    """Their compact columns: sparse, if most of them is zero."""
    matrix = scipy.sparse.hstack([held(part, name) for part in parts], "csc")
    is_sparse = 4 * matrix.nnz < math.prod(matrix.shape)
    return matrix.tocsr() if is_sparse else matrix.toarray(order="C")
