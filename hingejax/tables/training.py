"""What a training table settles: its classes, and how each of its columns is read."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hingejax.formats.source import FormatError, quoted
from hingejax.tables.encoders import Categories, Characters, Numbers, Words
from hingejax.tables.featurizer import AnyEncoder, Featurizer, texts_of
from hingejax.tables.numbers import MISSING, decimal_mark, holds_numbers, read_numbers
from hingejax.tables.table import Table, column_key, folded, tidied

_ENOUGH_TO_JUDGE = 10  # In fewer rows, any column's values may all differ.
_IDENTIFIER_NAME = re.compile(r"(?i:\b(id|uuid|key|index)\b)|[a-z]I[dD]$")


class Roles(NamedTuple):
    """The columns that the user named. Every other holds numbers or categories."""

    label: str
    text: Sequence[str] = ()
    categories: Sequence[str] = ()
    ignore: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [self.label, *self.text, *self.categories, *self.ignore]


def labelled_rows(table: Table, label: str) -> tuple[Table, list[str]]:
    """The rows that have a label, and their labels."""
    labels = [tidied(cell) for cell in table.cells(label)]
    kept = [row for row, value in enumerate(labels) if value]
    if not kept:
        raise FormatError(f"{table.name}: no row has a value in the column {label!r}")
    if len(kept) < len(labels):
        _warn(
            f"left out {len(labels) - len(kept):,} of {len(labels):,} rows for having no "
            f"{label!r}; the first is at {table.places[labels.index('')]}"
        )
    return table.only(kept), [labels[row] for row in kept]


def classes_of(labels: Iterable[str], column: str) -> list[str]:
    """The distinct labels in order, which for whole numbers is their order as numbers."""
    classes = sorted(set(labels))
    _warn_of_twins(classes, column)
    numbered = all(re.fullmatch(r"-?[0-9]{1,18}", label) for label in classes)
    return sorted(classes, key=int) if numbered else classes


def fit_featurizer(table: Table, roles: Roles) -> Featurizer:
    role_of = _role_of(table, roles)
    mark = decimal_mark(table)
    columns: dict[str, str] = {}
    encoders: list[AnyEncoder] = []
    for index, heading in enumerate(table.columns):
        name, role = " ".join(heading.split()), role_of.get(index)
        if role in ("label", "ignore"):
            continue
        if not name:
            if any(row[index].strip() for row in table.rows):
                _warn(f"{table.name}: left out column {index + 1}, which has no name")
        elif fitted := _fit_column(table, name, role, mark):
            kind = "numbers" if isinstance(fitted[0], Numbers) else "categories"
            columns[name] = role or kind
            encoders += (encoder for encoder in fitted if encoder.keys)
    # In order of name, so that the order of the file's columns changes no weight.
    encoders.sort(key=lambda encoder: column_key(encoder.column))
    featurizer = Featurizer(table.columns[table.index(roles.label)].strip(), columns, encoders)
    if not encoders:
        raise FormatError(f"{table.name}: no column gives a feature; name any texts with --text")
    name, count = Counter(featurizer.names).most_common(1)[0]
    if count > 1:
        raise FormatError(f"{table.name}: two columns give a feature named {name!r}; rename one")
    return featurizer


def _role_of(table: Table, roles: Roles) -> dict[int, str]:
    role_of: dict[int, str] = {}
    for role, names in (roles._asdict() | {"label": [roles.label]}).items():
        for name in names:
            if (other := role_of.setdefault(table.index(name), role)) != role:
                raise ValueError(f"the column {name!r} is named by both --{other} and --{role}")
    return role_of


def _fit_column(table: Table, name: str, role: str | None, mark: str | None) -> list[AnyEncoder]:
    cells = texts_of(table, name)
    if role == "text":
        return [Words.fit(name, cells), Characters.fit(name, cells)]
    if role is None and holds_numbers(cells):
        advice = f"; or else pass --categories={name} or --ignore={name}"
        values = read_numbers(table, name, mark, advice)
        if _numbers_identify(name, values):
            _warn(
                f"the column {name!r} has another whole number in every row, like an identifier; "
                f"if it is one, pass --ignore={name}"
            )
        return [Numbers.fit(name, values)]
    present = [value for value in map(folded, cells) if value not in MISSING]
    if role is None and _categories_identify(name, present):
        _warn(
            f"left out the column {name!r}, whose values are nearly all unique, like identifiers "
            f"or texts; pass --ignore={name}, --text={name} or --categories={name}"
        )
        return []
    encoder = Categories.fit(name, cells)
    _warn_of_twins(encoder.keys, name)
    return [encoder]


def _numbers_identify(name: str, values: np.ndarray) -> bool:
    """Incomes may all differ too, but are neither consecutive nor in order."""
    if np.any(values % 1 != 0) or len(np.unique(values)) < len(values):
        return False
    counting = np.ptp(values) < 2 * len(values) or bool(np.all(np.diff(values) > 0))
    return _named_as_identifier(name) or (counting and len(values) >= _ENOUGH_TO_JUDGE)


def _categories_identify(name: str, values: Sequence[str]) -> bool:
    judged = len(values) >= _ENOUGH_TO_JUDGE or _named_as_identifier(name)
    return judged and len(set(values)) > 0.9 * len(values)


def _named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name.replace("_", " ")))


def _warn_of_twins(values: Iterable[str], column: str) -> None:
    """`Yes`, `yes` and `yes.` are likely one value typed three ways, but may be meant to differ."""
    first: dict[str, str] = {}
    for value in values:
        if (twin := first.setdefault(folded(value).rstrip(".,;") or value, value)) != value:
            _warn(f"the column {column!r} has both {quoted(twin)} and {quoted(value)}, kept apart")
            return


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)
