"""From a column of numbers, dates or categories to features.

No feature's value depends on which other features exist. So a model can forget those that have no
weight, and still give every row the very scores that it had when it was fitted.
"""

import ast
import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hingejax.tables.dates import read_days
from hingejax.tables.numbers import TRUTHS, Spelling
from hingejax.tables.table import Cell, Table, as_cell, folded, tidied

MISSING = "(missing)"
CURVES = ("steps", "splines")
_ROUNDING = 1e-12  # of a column's size. Values that differ by less are one constant.
_DECIMAL = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?")


class Entries(NamedTuple):
    """A sparse matrix, in order of row. Serving needs no SciPy."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Encoder:
    """Its features are named `column + infix + key`, for each of `keys`.

    A column is `read` once. Each training set among its rows then gives a `fitted` encoder.
    """

    infix: ClassVar[str]
    column: str
    keys: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [self.column + self.infix + key for key in self.keys]

    def read(self, table: Table) -> Any:
        return table.texts(self.column)

    def fitted(self, values: Any) -> Self:
        raise NotImplementedError

    def encode(self, values: Any) -> Entries:
        raise NotImplementedError

    def only(self, kept: Sequence[int]) -> Self:
        return replace(self, keys=[self.keys[index] for index in kept])


@dataclass(frozen=True)
class Numbers(Encoder):
    """The standardized value, which is 0 if missing; whether it is missing; and perhaps a curve.

    Attributes:
        mark, grouped: the training rows' `Spelling`.
        incomplete: whether a training row lacked the value.
        curve: "steps" adds an indicator for each span that the `knots` part. "splines" adds a
            feature for each knot, which is 1 there and falls to 0 at the next on either side.
    """

    infix = ""
    VALUE = ""
    IS_MISSING = f"={MISSING}"
    mean: float = 0.0
    deviation: float = 1.0
    mark: str | None = None
    grouped: bool = False
    incomplete: bool = False
    curve: str | None = None
    knots: Sequence[float] = ()

    def read(self, table: Table, advice: str = "") -> np.ndarray:
        return Spelling(self.mark, self.grouped).read(table, self.column, advice)

    def fitted(self, values: np.ndarray) -> Self:
        present = values[~np.isnan(values)]
        if not len(present):
            return replace(self, keys=[])
        varies = np.ptp(present) > _ROUNDING * abs(present).max()
        knots = _knots(present, self.curve) if varies and self.curve else []
        fitted = replace(
            self,
            mean=float(present.mean()),
            deviation=float(present.std()) if varies else 1.0,
            incomplete=len(present) < len(values),
            curve=self.curve if knots else None,
            knots=knots,
        )
        is_used = {self.IS_MISSING: fitted.incomplete}
        return replace(fitted, keys=[key for key in fitted.all_keys if is_used.get(key, varies)])

    @property
    def all_keys(self) -> list[str]:
        knots = [f"{knot:.15g}" for knot in self.knots]
        if self.curve == "steps":
            spans = (f"={low}..{high}" for low, high in pairwise(["", *knots, ""]))
            return [self.VALUE, self.IS_MISSING, *spans]
        return [self.VALUE, self.IS_MISSING, *(f"~{knot}" for knot in knots)]

    def terms(self, values: np.ndarray) -> list[tuple[Any, Any]]:
        """Pairs of a place in `all_keys`, and the value there for a row that has a number."""
        terms: list[tuple[Any, Any]] = [(0, (values - self.mean) / self.deviation)]
        if self.curve == "steps":
            terms.append((2 + np.searchsorted(self.knots, values), 1.0))
        elif self.curve:
            place = np.interp(values, self.knots, range(len(self.knots)))
            left = np.minimum(place.astype(int), len(self.knots) - 2)
            terms += [(2 + left, left + 1 - place), (3 + left, place - left)]
        return terms

    def encode(self, values: np.ndarray) -> Entries:
        missing = np.isnan(values)
        terms = self.terms(np.where(missing, self.mean, values))
        columns, X = (
            np.empty((len(values), len(terms) + 1), int),
            np.empty((len(values), len(terms) + 1)),
        )
        for index, (place, value) in enumerate([*terms, (1, 0)]):
            columns[:, index], X[:, index] = self._column_at[place], value
        X[missing] = np.arange(len(terms) + 1) == len(terms)
        is_kept = (X != 0) & (columns >= 0)
        return Entries(is_kept.nonzero()[0], columns[is_kept], X[is_kept])

    @cached_property
    def _column_at(self) -> np.ndarray:
        column_of = {key: column for column, key in enumerate(self.keys)}
        return np.array([column_of.get(key, -1) for key in self.all_keys])


def _knots(values: np.ndarray, curve: str) -> list[float]:
    """Quantiles, as round numbers. The cube root of the rows is the usual count for a histogram."""
    count = int(np.clip(len(values) ** (1 / 3) / 1.5, 3, 24))
    shares = np.linspace(0.01, 0.99, count + 1)[slice(1, -1) if curve == "steps" else slice(None)]
    quantiles = np.unique(np.quantile(values, shares, method="lower"))
    if len(quantiles) < 3 - (curve == "steps") or len(np.unique(values)) < 3:
        return []
    digits = 1 - math.floor(math.log10(np.diff(quantiles).min()))
    return sorted({float(f"{round(knot, digits):.15g}") for knot in quantiles.tolist()})


@dataclass(frozen=True)
class Dates(Numbers):
    """Days since 1970 as a number, with a sine and a cosine for each of `cycles`."""

    DAYS: ClassVar = {"year": 365.2425, "week": 7.0, "day": 1.0}
    day_first: bool | None = None
    cycles: Sequence[str] = ()

    def read(self, table: Table, advice: str = "") -> np.ndarray:
        return read_days(table, self.column, self.day_first, advice)

    def fitted(self, values: np.ndarray) -> Self:
        cycles = [name for name in self.DAYS if name != "day" or (values % 1 > 0).any()]
        return Numbers.fitted(replace(self, cycles=cycles), values)

    @property
    def all_keys(self) -> list[str]:
        waves = (f".{cycle}_{wave}" for cycle in self.cycles for wave in ("sin", "cos"))
        return [*super().all_keys, *waves]

    def terms(self, values: np.ndarray) -> list[tuple[Any, Any]]:
        angles = (values * (2 * math.pi / self.DAYS[cycle]) for cycle in self.cycles)
        waves = (wave(angle) for angle in angles for wave in (np.sin, np.cos))
        return [*super().terms(values), *enumerate(waves, 2)]


@dataclass(frozen=True)
class Categories(Encoder):
    """An indicator for each value, in any letter case. A value unseen in training sets none.

    Attributes:
        shares: for each key, the share of the training rows that have it.
        by_value: whether `2134` finds `02134`, and `1` finds `TRUE`. Not if training had both.
    """

    infix = "="
    shares: Sequence[float] = ()
    by_value: bool = True

    @staticmethod
    def items(value: Any) -> Sequence[str]:
        return [tidied(value) or MISSING]

    def fitted(self, values: Sequence[Any]) -> Self:
        counts: Counter[str] = Counter()
        for value, count in Counter(values).items():
            counts.update(dict.fromkeys(self.items(value), count))
        spellings, totals = dict[str, str](), Counter[str]()
        for item, count in counts.most_common():
            spellings.setdefault(folded(item), item)
            totals[folded(item)] += count
        order = [key for key in sorted(spellings) if totals[key] < len(values)]
        return replace(
            self,
            keys=[spellings[key] for key in order],
            shares=[float(f"{totals[key] / len(values):.3g}") for key in order],
            by_value=len(set(map(as_value, spellings))) == len(spellings),
        )

    def encode(self, values: Sequence[Any]) -> Entries:
        found = {value: self.columns_of(value) for value in set(values)}
        by_row = [found[value] for value in values]
        columns = np.fromiter(chain.from_iterable(by_row), int)
        rows = np.arange(len(by_row)).repeat(list(map(len, by_row)))
        return Entries(rows, columns, np.ones(len(rows)))

    def columns_of(self, value: Any) -> list[int]:
        keys = (self.key_of(item) for item in self.items(value))
        return sorted({self._column_of[key] for key in keys if key in self._column_of})

    def key_of(self, item: str) -> str:
        return as_value(folded(item)) if self.by_value and self._are_distinct else folded(item)

    def only(self, kept: Sequence[int]) -> Self:
        return replace(super().only(kept), shares=[self.shares[i] for i in kept if self.shares])

    @cached_property
    def _are_distinct(self) -> bool:
        return len({as_value(folded(key)) for key in self.keys}) == len(self.keys)

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return {self.key_of(key): column for column, key in enumerate(self.keys)}


class Lists(Categories):
    """An indicator for each item of a list."""

    def read(self, table: Table) -> Any:
        return table.cells(self.column)

    @staticmethod
    def items(value: Any) -> Sequence[str]:
        return as_list(value) or ()


def as_list(cell: Cell) -> tuple[str, ...] | None:
    """The items of a list, or of a text that is one as JSON or Python writes it."""
    if isinstance(cell, str) and cell.lstrip().startswith("[") and len(cell) < 2**16:
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            cell = as_cell(ast.literal_eval(cell.strip()))
    return cell if isinstance(cell, tuple) else None


def as_value(text: str) -> str:
    """A folded text, as it is after a spreadsheet or pandas has taken it for a number."""
    if text in TRUTHS:
        return f"{TRUTHS[text]:g}"
    if not _DECIMAL.fullmatch(text):
        return text
    whole, _, fraction = text.lstrip("+-").partition(".")
    return "-" * text.startswith("-") + f"{whole.lstrip('0') or 0}.{fraction.rstrip('0')}".rstrip(
        "."
    )
