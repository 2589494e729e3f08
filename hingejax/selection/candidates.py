"""The models to choose among, the rule that picks one, and the reasons to doubt the pick."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np

import hingejax
from hingejax._api.fitter import device_of
from hingejax._api.fitting import warn_if_short
from hingejax._api.one_vs_rest import fitter_for
from hingejax._api.paths import Path, grid, path_of
from hingejax._core.host_problem import HostProblem
from hingejax._solvers.run import Limits

Size = Callable[["hingejax.Solution"], int]

# The search for a C that fills the budget ends at this share of it, or after this many fits.
_FULL = 0.98
_MAX_FITS = 12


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


class Candidates:
    """A path on all the training data. On a default grid, one more model may fill the budget."""

    def __init__(
        self,
        problem: HostProblem,
        Cs: Any,
        options: Mapping[str, Any],
        max_nonzero: int | None,
        default_grid: bool,
        size: Size,
    ) -> None:
        if max_nonzero is not None and not (isinstance(max_nonzero, Integral) and max_nonzero >= 0):
            raise ValueError(f"max_nonzero must be a whole number, 0 or more, not {max_nonzero!r}")
        self._budget = math.inf if max_nonzero is None else max_nonzero
        self._default_grid = default_grid or Cs is None
        inspect.signature(hingejax.fit_path).bind(problem, **options)  # names a mistyped option
        self._problem, self._options, self._size = problem, options, size
        self._path: Path | None = None
        self._added: dict[float, hingejax.Solution] = {}
        self.Cs = grid(problem, Cs)
        self.has_classes = problem.num_classes > 1

    def fit_path(self, limits: Limits | None = None) -> None:
        """The part of `fit` that may run beside other jobs, under their `limits`."""
        fitter = fitter_for(self._problem, device=device_of(self._problem), **self._options)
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

    def best(self, values: np.ndarray, metric: Any) -> int:
        return best_index(self.Cs, np.where(self._affordable, values, np.nan), metric)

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
            solution = hingejax.fit(self._problem, C=C, warm_start=solution, **self._options)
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
