"""A training table as arrays, and its division into rows to fit and rows to judge by."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from hingejax.formats.source import FormatError
from hingejax.selection.folds import make_splits
from hingejax.tables import reading
from hingejax.tables.columns import kind_of, read_columns, reader
from hingejax.tables.encoders import Numbers, as_value
from hingejax.tables.featurizer import Featurizer, Values
from hingejax.tables.labels import Target, labelled, task_of
from hingejax.tables.table import Table, folded, tidied
from hingejax.training.settings import CLASS_LOSSES, Settings

FOLDS = 5
# Above so many cells times classes, one fold of the five judges closely enough.
_MOST_CROSS_VALIDATED = 1e6
# More rows than this change little in the best C, which is the strength of a prior.
MOST_TUNED_ROWS = 60_000


class Rows(NamedTuple):
    """Labelled rows, read but not yet featurized."""

    values: Values
    y: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | None

    def only(self, rows: np.ndarray) -> Self:
        values = {
            name: cells[rows]
            if isinstance(cells, np.ndarray)
            else [cells[row] for row in rows.tolist()]
            for name, cells in self.values.items()
        }
        offsets = None if self.offsets is None else self.offsets[rows]
        return type(self)(values, self.y[rows], self.weights[rows], offsets)


Split = tuple[Rows, Rows]  # to fit, and to judge by


@dataclass(frozen=True)
class Data:
    """`featurizer` is yet to be fitted. `splits` is empty if no rows can be held out."""

    name: str
    featurizer: Featurizer
    target: Target
    rows: Rows
    splits: list[Split]
    held_out_by: str
    positive: int

    @classmethod
    def of(cls, table: Table, dev: Table | None, settings: Settings, headerless: bool) -> Self:
        task = settings.task_asked
        table = reading.whole(labelled([table], settings.label, task))
        if task is None:
            task = task_of(table, settings.label)
            if task == "regression" and settings.loss in CLASS_LOSSES:
                task = "classification"
            if task == "regression":
                table = reading.whole(labelled([table], settings.label, task))
        roles = settings.roles
        if table.format == "fasttext" and not roles.text:
            roles = roles._replace(text=["text"])
        featurizer, values = read_columns(
            table, roles, settings.ngrams or "all", len(table.columns) if headerless else None
        )
        target = Target.of(table, featurizer.label, task)
        if settings.offset and len(target.labels) > 2 - (task == "multilabel"):
            raise ValueError(
                "an offset is added to one score, so it needs an amount or two classes"
            )
        rows = Rows(
            values, target.values(table), _weights(table, settings), featurizer.offsets(table)
        )
        if dev is None:
            splits, how = _splits(table, rows, target, settings)
        else:
            dev = reading.whole(labelled([dev], settings.label, task))
            weights = _weights(dev, settings)
            held = Rows(featurizer.read(dev), target.values(dev), weights, featurizer.offsets(dev))
            splits, how = [(rows, held)], "the dev rows"
        return cls(
            table.name, featurizer, target, rows, splits, how, _positive(target, rows, settings)
        )

    def class_weight(self, given: Any) -> Any:
        """As `fit` takes it."""
        if given is not None and self.target.task != "classification":
            raise ValueError("class_weight is for classification; give a column as weights")
        if not isinstance(given, Mapping):
            return given
        return {
            class_of(self.target, label, "class_weight"): factor for label, factor in given.items()
        }


def class_of(target: Target, label: Any, option: str) -> int:
    for spell in str, lambda name: as_value(folded(name)):
        spelt = list(map(spell, target.labels))
        if spell(tidied(str(label))) in spelt:
            return spelt.index(spell(tidied(str(label))))
    raise ValueError(f"{option} names {label!r}, which is not a label in the training set")


def _positive(target: Target, rows: Rows, settings: Settings) -> int:
    if target.task != "classification" or len(target.labels) != 2:
        if settings.positive is not None or settings.threshold is not None:
            raise ValueError("positive and threshold are for a classifier of two classes")
        return len(target.labels) - 1
    if settings.positive is not None:
        return class_of(target, settings.positive, "positive")
    are_yes = [as_value(folded(label)) in ("1", "yes", "y") for label in target.labels]
    return are_yes.index(True) if any(are_yes) else int(2 * rows.y.sum() <= len(rows.y))


def _weights(table: Table, settings: Settings) -> np.ndarray:
    if settings.weights is None:
        return np.ones(len(table))
    weights = reader(table, settings.weights, "numbers").read(table)
    if not (weights >= 0).all():
        place = table.places[int(np.argmin(weights >= 0))]
        raise FormatError(f"{place}: the weight in {settings.weights!r} is missing or negative")
    return weights


def _splits(
    table: Table, rows: Rows, target: Target, settings: Settings
) -> tuple[list[Split], str]:
    folds, random = settings.folds or FOLDS, np.random.default_rng(settings.seed)
    if settings.time:
        kind = "dates" if kind_of(table, settings.time) == "dates" else "numbers"
        times = reader(table, settings.time, kind).read(table)
        if np.isnan(times).any():
            raise FormatError(f"{table.places[np.isnan(times).argmax()]}: has no {settings.time!r}")
        pairs, how = _by_time(times, folds), f"later rows by {settings.time!r}"
    elif settings.groups:
        names = [folded(tidied(text)) for text in table.texts(settings.groups)]
        groups = np.unique(np.array(names, object), return_inverse=True)[1]
        pairs, how = _by_group(groups, folds, random), f"whole groups of {settings.groups!r}"
    else:
        strata = rows.y if target.task == "classification" else np.zeros(len(table))
        can_split = len(np.unique(strata)) < len(table)
        pairs, how = (
            make_splits(strata, folds, settings.seed) if can_split else [],
            "rows at random",
        )
    pairs = [
        (kept, held)
        for kept, held in pairs
        if rows.weights[kept].any() and rows.weights[held].any()
    ]
    if not pairs and (settings.time or settings.groups):
        raise ValueError(f"{settings.time or settings.groups!r} has one value, so it parts no rows")
    if settings.folds is None:
        if (
            _cells(rows.values.values()) * len(target.labels) > _MOST_CROSS_VALIDATED
            or settings.loss_for(target.task) == "quantile"
        ):  # JAX compiles for each fold
            pairs = pairs[-1:]
        pairs = [(_at_most(kept, 1, random), _at_most(held, 0.5, random)) for kept, held in pairs]
    return [(rows.only(kept), rows.only(held)) for kept, held in pairs], how


def _cells(columns: Iterable[Sequence[Any]]) -> float:
    """A text counts by its length, as its n-grams do."""
    return sum(
        len(cells)
        if isinstance(cells, np.ndarray)
        else sum(max(len(cell) / 4, 1) for cell in cells)
        for cells in columns
    )


def _at_most(rows: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    most = int(share * MOST_TUNED_ROWS)
    return rows if len(rows) <= most else np.sort(random.choice(rows, most, replace=False))


def _by_time(times: np.ndarray, folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The later half in spans, each judged by a model of all before it. No moment is cut."""
    cuts = np.unique(np.quantile(times, np.linspace(0.5, 1, folds + 1)[:-1], method="higher"))
    spans = pairwise([*cuts, np.inf])
    return [
        (np.flatnonzero(times < low), np.flatnonzero((times >= low) & (times < high)))
        for low, high in spans
    ]


def _by_group(
    groups: np.ndarray, folds: int, random: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    fold_of = random.permutation(groups.max() + 1)[groups] % folds
    return [
        (np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(folds)
    ]


def with_curves(featurizer: Featurizer, curve: str | None) -> Featurizer:
    encoders = [
        replace(encoder, curve=curve) if type(encoder) is Numbers else encoder
        for encoder in featurizer.encoders
    ]
    return replace(featurizer, encoders=encoders)
