"""The models to choose among, the rule that picks one, and the reasons to doubt the pick."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse

import hingejax
from hingejax._fitting.arguments import Method
from hingejax._fitting.fit import warn_if_short
from hingejax._fitting.fitter import device_of, working
from hingejax._fitting.one_vs_rest import fitter_for
from hingejax._fitting.paths import grid, path_of
from hingejax._fitting.run import Limits
from hingejax._problem.host_matrices import HostMatrix
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.path import Path
from hingejax._problem.regularizer import Regularizer
from hingejax._problem.solution import held, with_fields
from hingejax.penalties import PENALTIES

Size = Callable[["hingejax.Solution"], int]

# The search for a C that fills the budget ends at this share of it, or after this many fits.
_FULL = 0.98
_MAX_FITS = 12
REFIT_C = 1e-6  # of L2, on standardized features
RULES = ("best", "one_se")


def best_index(Cs: Any, values: Any, metric: Any = "accuracy") -> int:
    """The position of the best of a metric's held-out `values`. A tie goes to the larger C.

    >>> best_index([4, 2, 1], [0.7, 0.9, 0.9]), best_index([4, 2, 1], [0.7, 0.9, 0.9], "log_loss")
    (1, 0)
    """
    merits = np.asarray(values, dtype=float) * (-1 if metric == "log_loss" else 1)
    if np.isnan(merits).all():
        raise ValueError(
            "the metric is undefined on the held-out examples: they need some weight, "
            "a class seen in training, and for AUC two classes in one fold"
        )
    # Sums of weights that are equal but for rounding are a tie.
    tied = np.flatnonzero(np.isclose(merits, np.nanmax(merits), rtol=1e-12, atol=0))
    return int(tied[np.argmax(np.asarray(Cs)[tied])])


def check_rule(rule: str) -> None:
    if rule not in RULES:
        raise ValueError(f"unknown rule {rule!r}; choose from {', '.join(RULES)}")


class Candidates:
    """A path on all the training data. On a default grid, one more model may fill the budget."""

    def __init__(
        self,
        problem: HostProblem,
        Cs: Any,
        method: Method,
        max_nonzero: int | None,
        default_grid: bool,
        size: Size,
    ) -> None:
        if max_nonzero is not None and not (isinstance(max_nonzero, Integral) and max_nonzero >= 0):
            raise ValueError(f"max_nonzero must be a whole number, 0 or more, not {max_nonzero!r}")
        self._budget = math.inf if max_nonzero is None else max_nonzero
        self._default_grid = default_grid or Cs is None
        self._problem, self._method, self._size = problem, method, size
        self._path: Path | None = None
        self._added: dict[float, hingejax.Solution] = {}
        self.Cs = grid(problem, Cs)
        self.has_classes = problem.num_classes > 1

    def fit_path(self, limits: Limits | None = None) -> None:
        """The part of `fit` that may run beside other jobs, under their `limits`."""
        fitter = fitter_for(self._problem, self._method, device_of(None))
        fitter.limits = limits or fitter.limits
        self._path, self._tol = path_of(fitter, self.Cs), fitter.limits.tol

    def fit(self) -> None:
        if self._path is None:
            self.fit_path()
        self.nonzeros = np.zeros(len(self.Cs), int)
        for index, solution in enumerate(self):
            warn_if_short(solution, self.Cs[index], self._tol)
            self.nonzeros[index] = self._size(solution)
        if self._default_grid and not self._affordable.all():
            self._fill_budget()
        if not self._affordable.any():
            raise ValueError(
                f"no model has at most {self._budget:,} nonzero weights: the smallest has "
                f"{self.nonzeros.min():,}; use an L1 or group penalty, or a stronger one"
            )

    def __getitem__(self, index: int) -> "hingejax.Solution":
        C = self.Cs[index]
        if C in self._added:
            return self._added[C]
        assert self._path is not None
        return self._path[int(np.argmax(np.asarray(self._path.Cs) == C))]

    def __iter__(self) -> Iterator["hingejax.Solution"]:
        return (self[index] for index in range(len(self.Cs)))

    def best(self, values: np.ndarray, errors: np.ndarray, metric: Any, rule: str) -> int:
        best = best_index(self.Cs, np.where(self._affordable, values, np.nan), metric)
        if rule == "best":
            return best
        if np.isnan(errors[best]):
            raise ValueError("the rule 'one_se' needs a standard error, and so at least two folds")
        is_near = self._affordable & (abs(values - values[best]) <= errors[best])
        return int(np.argmax(self.Cs * is_near))

    def refitted(self, index: int) -> "hingejax.Solution":
        """The same features, with only as much L2 as keeps separable classes' weights finite."""
        problem, chosen = self._problem, self[index]
        used = np.flatnonzero(np.diff(chosen.sparse_weights.indptr))
        if not len(used):
            return chosen
        columns = np.append(used, [problem.weights_shape[0] - 1] * problem.has_intercept).astype(
            int
        )
        # In proportion to each feature's spread, so that no unit of measure matters.
        spread = problem.moments[0][columns] / problem.example_weights.sum()
        if problem.has_intercept:
            spread = np.maximum(spread - problem.means[columns, None] ** 2, 1e-12 * spread)
            spread[-1] = 0
        features, penalty = (
            HostMatrix.of(problem.features.block(np.s_[:], columns)),
            Regularizer(PENALTIES["l2"], spread),
        )
        narrow = replace(problem, features=features, penalty=penalty, unpenalized=())
        method = replace(self._method, tol=min(self._tol, 1e-6), solver="auto")
        with working(method.n_jobs):
            found = fitter_for(narrow, method, device_of(None)).fit(REFIT_C)
        spreading = scipy.sparse.eye_array(held(chosen, "weights").shape[0], format="csc")[:, used]
        status = hingejax.Status.CONVERGED if found.gap <= self._tol else found.status
        found = with_fields(
            found, weights=(spreading @ found.sparse_weights).tocsr(), status=status
        )
        warn_if_short(found, REFIT_C, self._tol)
        return found

    def doubts(self, best: int, name: str) -> Iterator[str]:
        """Why this choice may not be the model that the user wants. They call C by `name`."""
        C, budget = self.Cs[best], self._budget
        chosen, largest = f"the chosen model, at {name}={C:g},", self._largest_affordable
        if self.nonzeros[best] == 0 < budget:
            yield (
                f"{chosen} is empty: it gives every example the same answer, and no other "
                f"{'' if self._affordable.all() else 'within the budget '}did better on held-out "
                f"data. Try smaller values of {name}"
                + (" or, if a class is rare, class weights or AUC" if self.has_classes else "")
            )
        elif self._default_grid and self._affordable.sum() > 1:
            if self.Cs.min() == C:
                yield f"{chosen} is at the end of the default grid; try smaller values of {name}"
            elif self.Cs.max() == C and self.nonzeros[best]:
                yield f"{chosen} is at the end of the default grid; try larger values of {name}"
        cut_short = self.Cs.min() == C or not self._affordable.all()
        if not self._default_grid and cut_short and 2 * largest < budget < math.inf:
            yield (
                f"most of the budget of {budget:,} nonzero weights goes unused: the largest model "
                f"within it has {largest:,}. Give more values of {name}, or none, so that one "
                "is searched for"
            )

    @property
    def _affordable(self) -> np.ndarray:
        return self.nonzeros <= self._budget

    @property
    def _largest_affordable(self) -> int:
        return int(self.nonzeros[self._affordable].max(initial=0))

    def _fill_budget(self) -> None:
        """Bisects between the C's that straddle the budget, or climbs above a grid that is over."""
        within = self.Cs[self._affordable].min(initial=math.inf)
        below = np.flatnonzero(self.Cs < within)
        if not below.size:
            return
        nearest = below[self.Cs[below].argmax()]
        over, excess, solution = self.Cs[nearest], self.nonzeros[nearest], self[nearest]
        largest = self._largest_affordable if within < math.inf else -1
        for _ in range(_MAX_FITS):
            C = math.sqrt(over * within) if within < math.inf else 4 * over
            C = float(f"{C:.3g}")  # so that the C in a table can be typed back in
            if largest >= _FULL * self._budget or not over < C < within:
                break
            fitter = fitter_for(self._problem, self._method, device_of(None))
            start = fitter.start_at(
                held(solution, "weights"), solution.intercept, held(solution, "dual")
            )
            warn_if_short(solution := fitter.fit(C, start), C, self._tol)
            nonzero = self._size(solution)
            if nonzero <= self._budget:
                within = C
                if nonzero > largest:
                    largest, self._added = nonzero, {C: solution}
            elif within == math.inf and nonzero >= excess:
                break  # This penalty makes no zeros.
            else:
                over, excess = C, nonzero
        for C in self._added:
            place = np.count_nonzero(self.Cs > C)
            self.Cs = np.insert(self.Cs, place, C)
            self.nonzeros = np.insert(self.nonzeros, place, largest)
