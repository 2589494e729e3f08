"""Stability selection, after Meinshausen and Bühlmann (2010): how often each feature is chosen.

An L1 optimum need not be unique, and which of several a solver finds says nothing of the data. So a
small L2 term picks the one of least norm. The gap then bounds each weight's distance from it, which
tells the features that are surely chosen from those that are in doubt.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hingejax._base.signatures import taking
from hingejax._display import plots, summaries
from hingejax._fitting import checks
from hingejax._fitting.arguments import Examples, Method, Objective
from hingejax._fitting.continuation import follow, side_by_side
from hingejax._fitting.fit import warn_if_short
from hingejax._fitting.fitter import working
from hingejax._fitting.grid import grid_for
from hingejax._fitting.input import build
from hingejax._fitting.one_vs_rest import fitter_for
from hingejax._fitting.paths import grid
from hingejax._fitting.run import Limits, complement
from hingejax._problem.host_matrices import HostMatrix, dense
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.solution import Solution
from hingejax.penalties import ElasticNet

_TIE_BREAK = 0.01  # of L2 beside L1, for features of unit size
_LOWEST = 0.05  # of the C that empties the model. Under it, most features of any data are chosen.
_NEAR = 1e-4  # to its threshold, from which a weight that is zero may not be so at the optimum


@dataclass(frozen=True, repr=False)
class Stability(summaries.Shown):
    """For each of `Cs` and each feature, the share of the resamples that chose it.

    Attributes:
        Cs: the values of C, as for all the examples.
        frequencies: values of C by features: the share whose optimum surely has the feature.
        at_most: the same, with the fits that are too near a tie to tell.
        features: their names, if `X` was a data frame.
    """

    Cs: np.ndarray
    frequencies: np.ndarray
    at_most: np.ndarray
    features: list[str] | None = None

    def stable(self, threshold: float = 0.75) -> np.ndarray:
        """The indices of the features that are chosen this often at some C."""
        return np.flatnonzero(self.frequencies.max(axis=0) >= threshold)

    def in_doubt(self, threshold: float = 0.75) -> np.ndarray:
        """Those of the others that the gap cannot rule out. A smaller `tol` leaves fewer."""
        return np.setdiff1d(
            np.flatnonzero(self.at_most.max(axis=0) >= threshold), self.stable(threshold)
        )

    def plot(self, top: int = 10, ax: Any = None) -> Any:
        """Draws each feature's frequency against C, and returns matplotlib's axes."""
        order = np.argsort(-self.frequencies.sum(axis=0), kind="stable")[
            : np.count_nonzero(self.frequencies.any(axis=0))
        ]
        ax = plots.weight_paths(self.Cs, self.frequencies[:, order], self._names(order[:top]), ax)
        ax.set_ylabel("Share of resamples")
        return ax

    def facts(self) -> dict[str, str]:
        """What it prints as."""
        sets = {"stable": self.stable(), "in doubt": self.in_doubt()}
        named = {
            name: f"{len(found)} [{' '.join(self._names(found))}]" for name, found in sets.items()
        }
        return named | {"C": summaries.span(self.Cs, ".4g")}

    def _names(self, indices: np.ndarray) -> list[str]:
        return [self.features[index] if self.features else f"x{index}" for index in indices]


@dataclass(frozen=True, kw_only=True)
class _Arguments(Method, Objective, Examples):
    """
    Args:
        Cs: the values of C. By default 8, over which the first features enter.
        resamples: how many random halves of the examples to fit. Each counts its examples twice.
    """

    Cs: Any = None
    resamples: int = 50
    tol: float = 1e-9


@taking(_Arguments)
def stability(given: _Arguments) -> Stability:
    """Fits a path to each of many halves of the examples, which share the threads.

    >>> X = np.random.default_rng(0).normal(size=(200, 10))
    >>> found = hingejax.stability(X, X[:, 3] > X[:, 7], loss="log", Cs=[30], resamples=10)
    >>> found.stable().tolist()
    [3, 7]
    """
    if checks.whole_number("resamples", given.resamples) == 0:
        raise ValueError("resamples must be at least 1")
    with working(given.n_jobs):
        problem = build(given.X, given.y, given)
        if not (problem.penalty.is_elastic and problem.penalty.l1):
            raise ValueError("stability selection needs an L1 or elastic net penalty")
        Cs = (
            grid_for(problem, 1) * np.geomspace(1, _LOWEST, 8)
            if given.Cs is None
            else grid(problem, given.Cs)
        )
        problem, examples = _with_one_optimum(problem), np.flatnonzero(problem.example_weights)
        random, short = np.random.default_rng(given.seed), list[tuple[float, Solution]]()
        halves = [
            np.sort(random.permutation(examples)[: -(-len(examples) // 2)])
            for _ in range(given.resamples)
        ]

        def choices(rows: np.ndarray, limits: Limits) -> np.ndarray:
            half = problem.of_rows(rows, HostMatrix.of(problem.features.block(rows)))
            half = replace(half, example_weights=2 * half.example_weights)
            fitter, chosen = (
                fitter_for(half, given),
                np.zeros((2, len(Cs), half.weights_shape[0] - half.has_intercept), bool),
            )
            fitter.limits = limits

            def keep(index: int, solution: Solution, _: float) -> None:
                chosen[:, index] = _chosen(half, Cs[index], solution)
                if not (solution.converged or short):
                    short.append((Cs[index], solution))

            follow(fitter, Cs, keep, alone=False)
            return chosen

        surely, perhaps = np.mean(side_by_side(fitter_for(problem, given), choices, halves), axis=0)
    for C, solution in short:
        warn_if_short(solution, C, given.tol, stacklevel=4)
    names = list(map(str, given.X.columns)) if hasattr(given.X, "columns") else None
    return Stability(Cs, surely, perhaps, names)


def _with_one_optimum(problem: HostProblem) -> HostProblem:
    formula, (squares, counts) = problem.penalty.formula, problem.moments
    if formula.l2 is not None:
        return problem
    size = np.median(np.sqrt(squares[counts > 0] / counts[counts > 0])) if counts.any() else 1.0
    size /= (
        1.0
        if problem.loss.per_class or problem.loss.structure.labels
        else np.std(problem.labels) or 1.0
    )
    tied = ElasticNet(formula.l1, _TIE_BREAK * formula.l1 * float(size))
    return replace(problem, penalty=replace(problem.penalty, formula=tied))


def _chosen(problem: HostProblem, C: float, solution: Solution) -> np.ndarray:
    """Which features surely have a weight at the optimum, and which may."""
    penalty, sizes = problem.penalty, abs(solution.weights)
    curvature = problem.by_feature(C * penalty.curvature)[: len(sizes), None]
    radius = np.where(curvature > 0, np.sqrt(2 * solution.gap * solution.objective / curvature), 0)
    correlation = dense(problem.correlation(complement(problem, solution.dual)))
    is_near = penalty.share_of_threshold(correlation / C)[: len(sizes)] >= 1 - _NEAR
    return np.array([(sizes > radius).any(axis=1), ((sizes > 0) | is_near).any(axis=1)])
