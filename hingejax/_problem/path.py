"""Solutions for many values of C, and what they prove of the values between.

The optimum is concave in C. Between two fits, the mixture of their duals that has the right C is
feasible, and its value is at least the chord between their bounds. Either fit's weights have an
objective that is a straight line in C. So the gap between two fits is known without solving.
"""

import json
import zipfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, overload

import numpy as np
import scipy.sparse

from hingejax._display import plots, summaries
from hingejax._problem import storage
from hingejax._problem.host_matrices import dense
from hingejax._problem.solution import Solution, Status, held, with_fields
from hingejax.model.saving import FilePath, replacing

FORMAT_VERSION = 1
_MOST_LINES = 300  # of weights in a plot


class Terms(NamedTuple):
    """What `at` needs besides the solutions: each one's penalty, the gap's floor, and `tol`."""

    penalties: np.ndarray
    floor: float
    tol: float


class Path(summaries.Shown, Sequence[Solution]):
    """`path[i]` is the solution for `path.Cs[i]`, which took `path.seconds[i]`.

    Weights and duals are kept exactly but compactly, and are rebuilt at each access.
    """

    _terms: Terms | None = None
    features: list[str] | None = None

    def __init__(
        self,
        Cs: np.ndarray,
        seconds: np.ndarray,
        stored: list[Solution],
        terms: Terms | None = None,
        features: list[str] | None = None,
    ) -> None:
        self.Cs, self.seconds, self._stored = Cs, seconds, stored
        self._terms, self.features = terms, features

    def __len__(self) -> int:
        return len(self._stored)

    @overload
    def __getitem__(self, index: int) -> Solution: ...
    @overload
    def __getitem__(self, index: slice) -> "Path": ...
    def __getitem__(self, index: int | slice) -> "Solution | Path":
        if not isinstance(index, slice):
            return storage.restored(self._stored[index])
        terms = self._terms and self._terms._replace(penalties=self._terms.penalties[index])
        return Path(self.Cs[index], self.seconds[index], self._stored[index], terms, self.features)

    @property
    def weights(self) -> np.ndarray:
        """Values of C by features by classes, as one dense array."""
        return np.stack([dense(held(solution, "weights")) for solution in self._stored])

    @property
    def intercepts(self) -> np.ndarray:
        return self._stacked("intercept")

    @property
    def nonzeros(self) -> np.ndarray:
        return self._stacked("nonzero")

    @property
    def objectives(self) -> np.ndarray:
        return self._stacked("objective")

    @property
    def gaps(self) -> np.ndarray:
        return self._stacked("gap")

    def to_dict(self) -> dict[str, np.ndarray]:
        """A column for each figure, as `pandas.DataFrame` takes them."""
        names = "nonzero", "objective", "gap", "converged", "iterations"
        return {
            "C": self.Cs,
            **{name: self._stacked(name) for name in names},
            "seconds": self.seconds,
        }

    def at(self, C: float) -> Solution:
        """A solution for any C within the path's range, without solving again.

        It has the weights of the better of the two fits beside C, and a mixture of their duals.
        On a path that was fitted `between` two values, its gap is within `tol`.
        """
        if not self.Cs.min() <= C <= self.Cs.max():
            raise ValueError(
                f"C={C:g} lies outside this path, from {self.Cs.min():g} to {self.Cs.max():g}"
            )
        order = np.argsort(self.Cs, kind="stable")
        place = int(np.searchsorted(self.Cs[order], C))
        if self.Cs[order[place]] == C:
            return self[int(order[place])]
        low, high = order[place - 1 : place + 1].tolist()
        best, objective, gap, share = self._between(low, high, C)
        duals = [held(self[index], "dual") for index in (low, high)]
        duals = duals if all(map(scipy.sparse.issparse, duals)) else list(map(dense, duals))
        status = (
            Status.CONVERGED
            if gap <= self._known_terms.tol
            else self._stored[best].status or Status.STALLED
        )
        changes = {
            "objective": objective,
            "gap": gap,
            "status": status,
            "iterations": 0,
            "history": None,
        }
        return with_fields(self[best], dual=(1 - share) * duals[0] + share * duals[1], **changes)

    def worst_between(self) -> tuple[np.ndarray, np.ndarray]:
        """Between each two fits, from small C up: where `at` has its worst gap, and that gap."""
        order, slopes, places, gaps = np.argsort(self.Cs), self._known_terms.penalties, [], []
        for low, high in zip(order[:-1].tolist(), order[1:].tolist(), strict=True):
            # The gap is worst at an end, or where the two fits' lines cross.
            ends = self.Cs[[low, high]]
            losses = [
                self._stored[index].objective - self.Cs[index] * slopes[index]
                for index in (low, high)
            ]
            fall = slopes[low] - slopes[high]
            crossing = np.clip((losses[1] - losses[0]) / fall, *ends) if fall else ends[0]
            gap, place = max((self._between(low, high, C)[2], C) for C in (crossing, *ends))
            places.append(place)
            gaps.append(gap)
        return np.array(places), np.array(gaps)

    def _between(self, low: int, high: int, C: float) -> tuple[int, float, float, float]:
        """The better fit at C, its objective and gap there, and the share of `high` in the dual."""
        (slopes, floor, _), ends = self._known_terms, [self._stored[low], self._stored[high]]
        share = (
            (C - self.Cs[low]) / (self.Cs[high] - self.Cs[low])
            if self.Cs[high] > self.Cs[low]
            else 0.0
        )
        bounds = [end.objective - end.gap * max(end.objective, floor) for end in ends]
        objective, best = min(
            (self._stored[i].objective + (C - self.Cs[i]) * slopes[i], i) for i in (low, high)
        )
        gap = abs(objective - (1 - share) * bounds[0] - share * bounds[1]) / max(objective, floor)
        return best, float(objective), float(gap), float(share)

    @property
    def _known_terms(self) -> Terms:
        if self._terms is None:
            raise ValueError(
                "this path is from before version 0.3, and knows only its own values of C"
            )
        return self._terms

    def _stacked(self, name: str) -> np.ndarray:
        return np.array([getattr(solution, name) for solution in self._stored])

    def plot(
        self,
        what: str | Callable[[Solution], float] = "weights",
        *,
        features: Sequence[str] | None = None,
        top: int = 10,
        ax: Any = None,
    ) -> Any:
        """Draws against C, and returns matplotlib's axes.

        Args:
            what: "weights", "nonzero", "objective" or "gap"; or a function of a solution, such as
                its score on held-out data.
            features: their names, if `X` was no data frame.
            top: how many of the largest weights to name.
            ax: the axes to draw on. By default, new ones.
        """
        if callable(what):
            name = getattr(what, "__name__", "").replace("<lambda>", "").replace("_", " ")
            return plots.curve(
                self.Cs, np.array([what(each) for each in self]), name.capitalize() or "Score", ax
            )
        if what in ("nonzero", "objective", "gap"):
            return plots.curve(
                self.Cs, self._stacked(what), what.capitalize().replace("zero", "zero weights"), ax
            )
        if what != "weights":
            raise ValueError(
                f"cannot plot {what!r}; choose weights, nonzero, objective, gap or a function"
            )
        order = np.argsort(self.Cs)
        count, classes = held(self._stored[0], "weights").shape
        names = (
            list(features)
            if features is not None
            else self.features or [f"x{j}" for j in range(count)]
        )
        if len(names) != count:
            raise ValueError(f"there are {len(names)} names for {count} features")
        rows = scipy.sparse.vstack(
            [self._stored[index].sparse_weights.reshape(1, -1) for index in order], "csc"
        )
        sizes = abs(rows).max(axis=0).toarray().ravel()
        shown = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_LINES)]
        labels = [
            f"{names[at // classes]}" + f" → {at % classes}" * (classes > 1) for at in shown[:top]
        ]
        return plots.weight_paths(self.Cs[order], rows[:, shown].toarray(), labels, ax)

    def facts(self) -> dict[str, str]:
        """What it prints as."""
        if not len(self):
            return {"fits": "0"}
        proven = int(self._stacked("converged").sum())
        facts = {
            "status": "CONVERGED" if proven == len(self) else f"{len(self) - proven} NOT CONVERGED",
            "gap": f"at most {self.gaps.max():.1e}",
            "fits": str(len(self)),
            "C": summaries.span(self.Cs, ".4g"),
            "nonzero": summaries.span(self.nonzeros, ","),
            "seconds": f"{self.seconds.sum():.3g}",
        }
        if self._terms and len(self) > 1:
            facts["gap between fits"] = f"at most {self.worst_between()[1].max():.1e}"
        return facts

    def _repr_html_(self) -> str:
        rows = [
            (
                f"{C:.4g}",
                Status(each.status).name,
                f"{each.gap:.1e}",
                f"{each.objective:.7g}",
                f"{each.nonzero:,}",
            )
            for C, each in zip(self.Cs, self._stored, strict=True)
        ]
        return super()._repr_html_() + summaries.html_table(
            ["C", "status", "gap", "objective", "nonzero"], rows
        )

    def save(self, path: FilePath) -> None:
        """Writes an archive of NumPy arrays, whole or not at all. What is sparse stays so."""
        names = "objective", "gap", "status", "iterations", "solver", "backend", "intercept"
        arrays = {"Cs": self.Cs, "seconds": self.seconds} | {
            name: self._stacked(name) for name in names
        }
        header = {"format": "hingejax path", "version": FORMAT_VERSION, "features": self.features}
        arrays |= {"header": np.array(json.dumps(header))} | (
            self._terms._asdict() if self._terms else {}
        )
        for index, solution in enumerate(self._stored):
            for name in "weights", "dual":
                arrays |= storage.packed(f"{name}{index}", held(solution, name))
        with replacing(path) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Reads what `save` wrote. It runs no code."""
        try:
            with np.load(path, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].item())
                if header["format"] != "hingejax path" or header["version"] > FORMAT_VERSION:
                    raise ValueError("it has another format, or a newer version of this one")
                terms = (
                    Terms(*(arrays[name][()] for name in Terms._fields))
                    if "tol" in arrays
                    else None
                )
                stored = [_stored_solution(arrays, index) for index in range(len(arrays["Cs"]))]
                return cls(arrays["Cs"], arrays["seconds"], stored, terms, header["features"])
        except (zipfile.BadZipFile, EOFError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{path}: not a hingejax path, or a damaged one ({error})") from error


def _stored_solution(arrays: Any, index: int) -> Solution:
    weights, dual = (storage.unpacked(f"{name}{index}", arrays) for name in ("weights", "dual"))
    names = "objective", "gap", "status", "iterations", "solver", "backend"
    objective, gap, status, *rest = (arrays[name][index].item() for name in names)
    return storage.compacted(
        Solution(weights, arrays["intercept"][index], dual, objective, gap, Status(status), *rest)
    )
