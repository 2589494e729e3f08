"""The column to predict: whether it holds classes, amounts or sets of labels, and their values."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from hingejax.formats.source import FormatError
from hingejax.tables.columns import kind_of, warn_of_twins
from hingejax.tables.encoders import as_list, as_value
from hingejax.tables.numbers import MISSING, Spelling, plain
from hingejax.tables.table import Cell, Table, folded, tidied

TASKS = ("classification", "regression", "multilabel")
_FEW_CLASSES = 10  # Numbers that take no more values, as ratings do, are classes.


class Target(NamedTuple):
    """`labels` are the classes in order; for a regression, just the column's name."""

    column: str
    task: str
    labels: list[str]

    @classmethod
    def of(cls, table: Table, column: str, task: str) -> Self:
        if task == "regression":
            return cls(column, task, [column])
        counts = Counter[str]()
        for cell, count in Counter(table.cells(column)).items():
            counts.update(
                dict.fromkeys(_items(cell) if task == "multilabel" else [_one(cell)], count)
            )
        spellings: dict[str, str] = {}
        for label, _ in counts.most_common():
            spellings.setdefault(_key(label), label)
        labels = sorted(spellings.values())
        warn_of_twins(labels, column)
        if len(labels) < 2:
            raise FormatError(
                f"{table.name}: has only one class, {''.join(labels)!r}; training needs two"
            )
        are_whole = all(re.fullmatch(r"-?[0-9]{1,18}", label) for label in labels)
        return cls(column, task, sorted(labels, key=int) if are_whole else labels)

    def names(self, table: Table) -> list[Any]:
        """Each row's label, or its list of them, spelt as the model's are where it has them."""
        # A spreadsheet saves `true` as `TRUE`, and pandas `007` as `7`.
        spelt = {spell(label): label for spell in (_value, _key, str) for label in self.labels}

        def name(label: str) -> str:
            return spelt.get(label) or spelt.get(_key(label)) or spelt.get(_value(label), label)

        cells = table.cells(self.column)
        if self.task == "multilabel":
            return [sorted(set(map(name, _items(cell)))) for cell in cells]
        name_of = {cell: name(_one(cell)) for cell in set(cells)}
        return [name_of[cell] for cell in cells]

    def values(self, table: Table) -> np.ndarray:
        """Amounts; class indices, with -1 for a new class; or a row of 0s and 1s for each row."""
        if self.task == "regression":
            return Spelling.of(table, self.column).read(table, self.column)
        index_of = {label: index for index, label in enumerate(self.labels)}
        if self.task == "classification":
            return np.array([index_of.get(name, -1) for name in self.names(table)], int)
        y = np.zeros((len(table), len(self.labels)), np.int8)
        for row, names in zip(y, self.names(table), strict=True):
            row[[index_of[name] for name in names if name in index_of]] = 1
        return y


def task_of(table: Table, column: str) -> str:
    kind = kind_of(table, column)
    if kind == "lists":
        return "multilabel"
    if kind != "numbers":
        return "classification"
    if len(set(table.texts(column))) <= min(_FEW_CLASSES, max(len(table) / 2, 2)):
        return "classification"
    values = Spelling.of(table, column).read(table, column, "; or pass --task=classification")
    values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if np.any(values % 1):
        return "regression"
    # Classes are numbered without a gap from 0 or 1, or have codes that are far apart and repeat.
    are_indices = values[0] in (0, 1) and np.ptp(values) < len(values) and np.median(counts) > 1
    are_codes = np.ptp(values) > 2 * len(values) and np.mean(counts == 1) < 0.1
    is_tiny = len(values) <= _FEW_CLASSES and np.ptp(values) < 2 * len(values)
    return "classification" if are_indices or are_codes or is_tiny else "regression"


def labelled(tables: Iterable[Table], column: str, task: str | None = None) -> Iterator[Table]:
    """The rows that have a label. At their end, it warns of the others."""
    rows, left_out, first, name = 0, 0, None, ""
    for table in tables:
        cells, name = table.cells(column), table.name
        lacking = {cell for cell in set(cells) if _is_missing(cell, task)}
        for row in (row for row, cell in enumerate(cells) if cell in lacking) if lacking else ():
            if any(str(others[row]).strip() for others in table.data):  # or else it is no row
                left_out, first = left_out + 1, first or table.places[row]
        if lacking:
            table = table.only([row for row, cell in enumerate(cells) if cell not in lacking])
        rows += len(table)
        if len(table):
            yield table
    if not rows:
        raise FormatError(f"{name}: no row has a value in the column {column!r}")
    if left_out:
        warnings.warn(
            f"left out {left_out:,} of {rows + left_out:,} rows for having no {column!r}; "
            f"the first is at {first}",
            stacklevel=2,
        )


def _is_missing(cell: Cell, task: str | None) -> bool:
    return plain(str(cell)) in MISSING if task == "regression" else not str(cell).strip()


def _one(cell: Cell) -> str:
    if isinstance(cell, tuple) and len(cell) != 1:
        raise FormatError(f"a row has the labels {list(cell)}, and this task takes one for each")
    return cell[0] if isinstance(cell, tuple) else tidied(str(cell))


def _items(cell: Cell) -> Sequence[str]:
    items = as_list(cell)
    return list(filter(None, map(tidied, re.split("[,;|]", str(cell))))) if items is None else items


def _key(label: str) -> str:
    """`Yes` is `yes`, but in the classes of an alphabet `A` is not `a`."""
    return folded(label) if len(label) > 1 else label


def _value(label: str) -> str:
    return as_value(folded(label))
