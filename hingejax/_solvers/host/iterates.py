"""What dual ascent moves: the weights and the residual, whole or on a working set.

At the optimum, multiclass hinge loss gives dual mass to few (example, class) pairs. A working set
holds those that have mass or are close to earning it, and is chosen again after every round. On
sparse data it also holds only the weights that those pairs touch, so memory follows the nonzeros.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from hingejax._core import threads
from hingejax._core.host_matrices import HostDense, dense
from hingejax._core.host_problem import HostProblem, in_blocks
from hingejax._core.problem import ByFeature, metric
from hingejax._kernel import loops
from hingejax._shapes import Scores, Weights
from hingejax._solvers.driver import Start
from hingejax.penalties import BasePenalty, Group, SeparablePenalty

FIRST_EXAMPLES = 2_000  # of a cold start; each round admits four times as many
SCREENING = 0.7  # of its threshold. A weight whose correlation cannot reach this is left out.


def kind_for(problem: HostProblem) -> type["Iterate"]:
    if problem.loss.smooth or problem.num_classes == 1:
        return Iterate
    if isinstance(problem.features, HostDense):
        return Pairs if problem.num_classes > 3 else Iterate  # too few rivals to leave any out
    return Restricted if isinstance(problem.penalty, SeparablePenalty) else Iterate


class Iterate:
    """Every weight, and a residual for every class of every example."""

    penalty: BasePenalty  # of the rows of the arrays below
    centre: Weights
    correlation: Weights
    average: Weights
    residual: Scores
    squares: np.ndarray  # of each row's feature, over the examples in play
    counts: np.ndarray

    def __init__(self, problem: HostProblem, start: Start) -> None:
        self.problem, self.penalty = problem, problem.penalty
        self.labels = problem.labels.astype(np.int32, copy=False)
        self.entries_per_score = problem.features.entries / problem.scores_shape[0]
        self.work_per_score = 30 + self.entries_per_score * self._work_per_entry
        self.is_complete, self.rests = True, np.zeros((len(self.labels), 2), np.uint8)
        self.measures = np.zeros((len(self.labels), 2))  # see `Examples` in sweep.hpp
        self.least_mean_gap = math.inf
        self._start_weights(start)
        self._start_residual(start)

    @property
    def _work_per_entry(self) -> float:
        is_vector = self.problem.num_classes == 1 and not isinstance(
            self.problem.features, HostDense
        )
        return 10.0 if is_vector else 1.2

    def _start_weights(self, start: Start) -> None:
        self.centre = _own_copy(start.weights, self.problem.weights_shape)
        self.average = _own_copy(start.weights, self.problem.weights_shape)

    def _start_residual(self, start: Start) -> None:
        self.residual = _own_copy(start.residual, self.problem.scores_shape)
        self.squares, self.counts = self.problem.moments
        self.correlation = np.zeros(self.problem.weights_shape)
        if start.residual is not None:
            self.correlation = self.problem.correlation(self.residual)

    @cached_property
    def scale(self) -> np.ndarray:
        scale = metric(self.squares, self.counts).ravel()
        if isinstance(self.penalty, SeparablePenalty):
            return scale
        return np.full_like(scale, scale.mean())  # its prox takes one step for all

    def prepare(self, C: float) -> float:
        """Gets ready for a round, and returns the work that goes with one, besides its sweeps."""
        return math.prod(self.problem.scores_shape) * (20 + self.entries_per_score / 2)

    def of_penalty(self, formula: ByFeature, values: Weights, combine: Any = sum) -> float:
        if isinstance(self.penalty, _ListedGroup):
            return float(formula(self.penalty, values))
        return float(in_blocks(self.penalty, formula, values, combine))

    def begin_round(self) -> Weights:
        """Returns a copy of the centre."""
        return self.centre.copy()

    def by_row(self, values: Any) -> np.ndarray:
        """A number, or a column with one for each row of the weights, as a new vector."""
        return np.full((len(self.centre), 1), values, float).ravel()

    def throughout_group(self, holds: np.ndarray) -> np.ndarray:
        """For each row, whether something holds for all the weights that share its step size."""
        return np.asarray(holds.all(axis=1))

    def units(self, slopes: np.ndarray) -> np.ndarray:
        """What a 1 stands for in each row of the weights that this round's sweeps will take."""
        return np.ones_like(slopes)

    def sweep(self, sweeper: Any, slope: float, *part: int) -> int:
        matrix, loss = self.problem.features.in_kernel, self.problem.loss.in_kernel
        return sweeper.all_classes(matrix, loss, self.labels, *part)

    def weights(self, values: Weights) -> Weights:
        """As a new array of the whole problem's shape."""
        return values.copy()

    def whole_residual(self) -> Scores:
        return self.residual

    def dual_loss(self) -> float:
        return float(self.problem.total_of(self.problem.loss.dual_value, self.residual))

    def mean_square(self, residual: Scores) -> float:
        """Of an example's residual, among the examples that `counts` counts."""
        weights = self.problem.example_weights
        return float(weights @ np.einsum("ik,ik->i", residual, residual) / weights.sum())

    def margins(self, weights: Weights, seed: int) -> np.ndarray:
        """Each example's lead over its best rival."""
        scores = self.problem.features.times(weights)
        if self.problem.num_classes == 1:
            return (2 * self.labels - 1) * scores[:, 0]
        own = np.arange(len(scores)), self.labels
        margins, scores[own] = scores[own], -np.inf
        return margins - scores.max(axis=1)


class Pairs(Iterate):
    """Every weight, and a residual for some pairs: example `i` has `starts[i]:starts[i + 1]`."""

    def _start_residual(self, start: Start) -> None:
        examples = self.problem.scores_shape[0]
        self.starts, self.classes = np.zeros(examples + 1, np.int64), np.zeros(0, np.int32)
        self.residual, self.drift = np.zeros(0), 1.0  # how far a margin moved in the last round
        self.last_margins: np.ndarray | None = None
        # A cold start learns from a few examples first, and so knows the rivals of the rest.
        self.admitted = 1.0 if start.weights is not None else min(FIRST_EXAMPLES / examples, 1.0)
        self.turns = np.random.default_rng(start.seed).random(examples)
        if start.residual is not None:
            rivals = scipy.sparse.csr_array(start.residual).minimum(0)
            self.starts = rivals.indptr + np.arange(examples + 1)
            self.classes = np.insert(
                rivals.indices.astype(np.int32), rivals.indptr[:-1], self.labels
            )
            self.residual = np.insert(rivals.data, rivals.indptr[:-1], 0)
        self.margins(
            self.weights(self.average) if start.weights is None else start.weights, start.seed
        )
        self.last_margins, self.drift = None, 1.0 if start.weights is None else 0.2

    def margins(self, weights: Weights, seed: int) -> np.ndarray:
        """Also chooses the next working set."""
        features, margins = self.problem.features, np.empty(len(self.labels))
        scores_of = features.scorer(weights)
        # The further the scores moved in the last round, the wider the net.
        slack = float(np.clip(2.0 * self.drift, 0.02, 0.25))

        def choose(rows: slice) -> tuple[np.ndarray, ...]:
            starts = self.starts[rows.start : rows.stop + 1]
            old = slice(starts[0], starts[-1])
            given = self.labels[rows], starts - starts[0], self.classes[old], self.residual[old]
            most = max(self.problem.num_classes.bit_length() - 5, 2) if self.admitted == 1 else 1
            return loops.choose_pairs(
                scores_of(rows), *given, slack, most, seed + rows.start, margins[rows]
            )

        chosen = threads.each(choose, features.blocks(self.problem.num_classes))
        sizes, self.classes, self.residual = map(np.concatenate, zip(*chosen, strict=True))
        left_out = self.problem.example_weights == 0
        self.is_complete = self.admitted == 1
        if not self.is_complete:
            left_out |= self.turns >= self.admitted
            self.admitted = min(4 * self.admitted, 1.0)
        if left_out.any():
            kept = ~left_out.repeat(sizes)
            self.classes, self.residual, sizes[left_out] = (
                self.classes[kept],
                self.residual[kept],
                0,
            )
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.sizes, self.pair_weights = sizes, self.problem.example_weights.repeat(sizes)
        if self.last_margins is not None and len(self.classes):
            self.drift = float(np.sqrt(np.mean((margins - self.last_margins)[sizes > 0] ** 2)))
        self.last_margins = margins
        return margins

    def prepare(self, C: float) -> float:
        features, classes = self.problem.features, self.problem.num_classes
        self.correlation = self.problem.correlation(self.whole_residual())
        shares = self.problem.example_weights * self.sizes / classes
        self.squares, self.counts = features.column_moments(shares)
        vars(self).pop("scale", None)
        return features.entries * (2 + classes / 2) + 30 * len(self.classes)

    def sweep(self, sweeper: Any, slope: float, *part: int) -> int:
        matrix = self.problem.features.in_kernel
        return sweeper.pairs(matrix, self.starts, self.classes, *part)

    def whole_residual(self) -> Scores:
        starts = self.starts.astype(np.int32) if len(self.classes) < 2**31 else self.starts
        return scipy.sparse.csr_array(
            (self.residual, self.classes, starts), shape=self.problem.scores_shape, copy=True
        )

    def dual_loss(self) -> float:
        return float(self.pair_weights @ np.maximum(self.residual, 0))

    def mean_square(self, residual: Scores) -> float:
        total = self.pair_weights @ residual**2
        return float(total * self.centre.shape[1] / max(self.pair_weights.sum(), 1e-300))


class Restricted(Pairs):
    """Some pairs, and the weights that they touch, as a column in order of class."""

    def _start_weights(self, start: Start) -> None:
        weights = self.problem.weights_shape if start.weights is None else start.weights
        given = scipy.sparse.csc_array(weights).tocoo()
        self.features, self.weight_classes = given.row.astype(np.int32), given.col.astype(np.int32)
        self.centre, self.average = given.data[:, None].copy(), given.data[:, None].copy()
        self.movement = 1.0 if start.weights is None else 0.2
        self.residual_before = None

    _work_per_entry = 6.0

    def begin_round(self) -> Weights:
        self.residual_before = self.residual.copy()
        return super().begin_round()

    def margins(self, weights: Weights, seed: int) -> np.ndarray:
        if self.residual_before is not None:
            self.movement = math.sqrt(self.mean_square(self.residual - self.residual_before))
        return super().margins(weights, seed)

    def prepare(self, C: float) -> float:
        problem, needed = self.problem, self.centre != 0
        self.present_units: Any = 1.0
        self.matrix: Any = None  # so that two are never held at once
        self.matrix = loops.Restriction(
            problem.features.in_kernel, self.starts, self.classes, problem.num_classes
        )
        thresholds = problem.by_feature(SCREENING * C * getattr(problem.penalty, "threshold", 0))
        given = (
            self.residual,
            problem.example_weights,
            self.features,
            self.weight_classes,
            needed,
            thresholds,
            self.movement,
        )
        # Parts of the classes with about as many pairs each.
        pairs = np.bincount(self.classes, minlength=problem.num_classes).cumsum()
        cuts = np.searchsorted(pairs, [span.start for span in self._spans()[1:]]).tolist()
        spans = list(itertools.pairwise([0, *cuts, problem.num_classes]))
        parts = threads.each(lambda span: self.matrix.fill(*span, *given), spans)
        self.features, self.weight_classes, origins, *sums = map(
            np.concatenate, zip(*parts, strict=True)
        )
        self.correlation, self.squares, self.counts = (part[:, None] for part in sums)
        # A weight that no pair touches fades as if one typical entry did.
        untouched = np.flatnonzero(self.counts == 0)
        squares, counts = (moment[self.features[untouched]] for moment in problem.moments)
        self.counts[untouched], self.squares[untouched] = 1, squares / np.maximum(counts, 1e-300)
        # An origin of -1 takes the zero at the end.
        self.centre = np.append(self.centre, 0)[origins, None]
        self.average = np.append(self.average, 0)[origins, None]
        strengths = problem.penalty.strengths
        self.penalty = problem.penalty.with_strengths(
            strengths[self.features] if np.ndim(strengths) else strengths
        )
        self.scale = metric(self.squares, self.counts).ravel()
        if isinstance(self.penalty, Group):  # a feature's weights share one step size
            self.penalty = _ListedGroup(self.penalty.strengths, self.features)
            self.scale = metric(*map(self.penalty.totals, (self.squares, self.counts))).ravel()
        return self.entries_per_score * (
            40 * len(self.classes) + len(self.labels) * problem.num_classes / 2
        ) + 100 * len(self.centre)

    def _spans(self) -> list[slice]:
        """Of the pairs. Each is worth a thread, and a table of all the features."""
        least = max(2e5, 2 * self.problem.weights_shape[0]) / (self.entries_per_score + 1)
        return threads.spans(len(self.classes), max(least, len(self.classes) / 6))

    def throughout_group(self, holds: np.ndarray) -> np.ndarray:
        return (
            self.penalty.totals(~holds) == 0 if isinstance(self.penalty, _ListedGroup) else holds
        )[:, 0]

    def units(self, slopes: np.ndarray) -> np.ndarray:
        before, self.present_units = self.present_units, np.sqrt(slopes)
        change = self.present_units / before
        threads.do(lambda span: self.matrix.scale(span.start, span.stop, change), self._spans())
        return self.present_units

    def sweep(self, sweeper: Any, slope: float, *part: int) -> int:
        return sweeper.restricted(self.matrix, slope, *part)

    def weights(self, values: Weights) -> Weights:
        kept = np.flatnonzero(values)
        starts = np.searchsorted(self.weight_classes[kept], np.arange(self.problem.num_classes + 1))
        parts = values[kept, 0], self.features[kept], starts.astype(np.int32)
        return scipy.sparse.csc_array(parts, shape=self.problem.weights_shape).tocsr()


@dataclass(frozen=True)
class _ListedGroup(Group):
    """For weights in a column, each with its feature."""

    features: Any = None

    def totals(self, values: Weights) -> Weights:
        """Over each weight's feature."""
        return np.bincount(self.features, values[:, 0]).take(self.features)[:, None]

    def norms(self, weights: Weights) -> Weights:
        return np.sqrt(self.totals(weights**2))

    def value(self, weights: Weights) -> Any:
        return (self.strengths * weights**2 / (self.norms(weights) + 1e-300)).sum()


def _own_copy(array: Any, shape: tuple[int, int]) -> np.ndarray:
    return np.zeros(shape) if array is None else np.array(dense(array), order="C")
