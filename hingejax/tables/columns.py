"""What each column of a training table holds, where the user has not said."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hingejax.formats.source import FormatError, quoted
from hingejax.tables.dates import has_day_first, is_date
from hingejax.tables.encoders import Categories, Dates, Encoder, Lists, Numbers, as_list
from hingejax.tables.featurizer import Featurizer, Values
from hingejax.tables.ngrams import IDEOGRAPH, NGRAMS
from hingejax.tables.numbers import MISSING, Spelling, is_number, plain
from hingejax.tables.table import Cell, Table, column_key, folded, tidied

_JUDGED = 5_000  # rows, spread over the table, by which a column's kind is told
_ENOUGH_TO_JUDGE = 10  # In fewer rows, any column's values may all differ.
_FEW_VALUES = 12  # as on a scale of ratings. As categories, so few lose nothing.
_STRAYS = 0.05  # of the different values. If no more are not numbers, they are mistakes.
_IDENTIFIER_NAME = re.compile(r"(?i:\b(id|uuid|key|index)\b)|[a-z]I[dD]$")
_REFERENCE_NAME = re.compile(r"(?i:\bid$)|[a-z]I[dD]$")
_GRADE = re.compile(r"[<>\u2264\u2265]?=?[0-9]+[+a-z]{0,2}")  # such as 3+, <5 and 4G
# A number with a currency, a unit or an accountant's minus; not `1st`.
_DRESSED_NUMBER = re.compile(
    r"[(+$€£¥ -]*[.,]?[0-9][0-9.,' ]*+(e[+-]?[0-9]+|(?!st$|nd$|rd$|th$)[a-z%$€£¥°/]{1,5})?[)-]?"
)


class Roles(NamedTuple):
    """The columns that the user named."""

    label: str
    text: Sequence[str] = ()
    numbers: Sequence[str] = ()
    categories: Sequence[str] = ()
    ignore: Sequence[str] = ()
    weights: str | None = None
    offset: str | None = None
    groups: str | None = None
    time: str | None = None

    @property
    def named(self) -> list[tuple[str, str]]:
        """Pairs of a role and a column."""
        lists = (
            (role, [names] if isinstance(names, str) else names or ())
            for role, names in self._asdict().items()
        )
        return [(role, name) for role, names in lists for name in names]

    @property
    def names(self) -> list[str]:
        return [name for _, name in self.named]


def read_columns(
    table: Table, roles: Roles, ngrams: str = "all", headerless: int | None = None
) -> tuple[Featurizer, Values]:
    """A featurizer that is yet to be fitted, and the values that it has read."""
    role_of = _role_of(table, roles)
    columns, encoders, values = dict[str, str](), list[Encoder](), {}
    for index, heading in enumerate(table.columns):
        name, role = " ".join(heading.split()), role_of.get(index)
        if not name and any(str(cell).strip() for cell in table.data[index]):
            _warn(f"{table.name}: left out column {index + 1}, which has no name")
        if not name or role not in (None, "text", "numbers", "categories"):
            continue
        kind = role or kind_of(table, name)
        own = (
            [ngram(name) for ngram in NGRAMS[ngrams]]
            if kind == "text"
            else [reader(table, name, kind)]
        )
        if isinstance(own[0], Numbers):
            found = own[0].read(table, f"; or else pass --categories={name} or --ignore={name}")
            kind = (
                "identifiers" if kind == "numbers" and not role and _identify(name, found) else kind
            )
        if kind == "identifiers":
            flags = f"--numbers={name}" if isinstance(own[0], Numbers) else f"--text={name}"
            _warn(
                f"left out the column {name!r}, whose values are nearly all unique, like "
                f"identifiers; to use it, pass {flags} or --categories={name}"
            )
            continue
        values[name] = found if isinstance(own[0], Numbers) else own[0].read(table)
        if kind == "categories":
            warn_of_twins(sorted(set(map(tidied, set(values[name])))), name)
        columns[name] = kind
        encoders += own
    # In order of name, so that the order of the file's columns changes no weight.
    encoders.sort(key=lambda encoder: column_key(encoder.column))
    offset = reader(table, roles.offset, "numbers") if roles.offset else None
    label = table.columns[table.index(roles.label)].strip()
    return Featurizer(label, columns, encoders, offset, headerless), values


def reader(table: Table, name: str, kind: str) -> Any:
    """An encoder that knows how this column spells its values."""
    if kind == "numbers":
        return Numbers(name, **Spelling.of(table, name)._asdict())
    if kind == "dates":
        return Dates(name, day_first=has_day_first(map(plain, set(table.texts(name)))))
    return Lists(name) if kind == "lists" else Categories(name)


def kind_of(table: Table, name: str) -> str:
    """One of "numbers", "dates", "text", "lists", "categories" and "identifiers"."""
    cells = table.cells(name)
    if len(cells) > _JUDGED:
        cells = [cells[row] for row in np.random.default_rng(0).permutation(len(cells))[:_JUDGED]]
    if name in table.categorical:
        return "categories"
    if _are_lists(cells):
        return "lists"
    counts = Counter(text for cell in cells if (text := plain(tidied(str(cell)))) not in MISSING)
    if not counts:
        return "categories"
    dates = sum(count for text, count in counts.items() if is_date(text))
    numbers = [text for text in counts if is_number(text)]
    if 2 * dates > counts.total() and all(map(is_date, numbers)) and not _are_versions(counts):
        return "dates"
    is_named = bool(_REFERENCE_NAME.search(name.replace("_", " ")))
    if _are_numbers(counts, numbers) and not (is_named and len(counts) <= 0.9 * counts.total()):
        return "numbers"
    if _are_texts(counts):
        return "text"
    judged = counts.total() >= _ENOUGH_TO_JUDGE or _named_as_identifier(name)
    if judged and len(counts) > 0.9 * counts.total():
        # The letters of a word or a name tell something, and those of a code or an address do not.
        codes = sum(bool(re.search(r"[0-9@_/]", text)) for text in counts)
        return "identifiers" if 2 * codes > len(counts) or _named_as_identifier(name) else "text"
    return "categories"


def _are_lists(cells: Iterable[Cell]) -> bool:
    present = [cell for cell in cells if cell != ""]
    has_type = any(isinstance(cell, tuple) for cell in present)
    return has_type or (bool(present) and all(as_list(cell) is not None for cell in present))


def _are_versions(texts: Iterable[str]) -> bool:
    return any(re.fullmatch(r"([0-9]\.[0-9]+|[0-9]+\.[0-9])\.[0-9]{1,2}", text) for text in texts)


def _are_numbers(counts: Counter[str], numbers: Sequence[str]) -> bool:
    """Whether the values are meant as amounts. Any that is not a number is then a mistake."""
    if len(numbers) == len(counts):
        return not any(re.fullmatch(r"0[0-9]{2,}", text) for text in numbers)  # as in postcodes
    strays = [text for text in counts if not _DRESSED_NUMBER.fullmatch(text)]
    if 2 * sum(counts[text] for text in strays) >= counts.total() or _are_versions(counts):
        return False
    are_grades = 2 * len(counts) <= counts.total() or all(map(_GRADE.fullmatch, counts))
    if len(counts) <= _FEW_VALUES and are_grades:
        return False
    has_fractions = 2 * sum(not text.isdecimal() for text in numbers) > len(numbers)
    return has_fractions or len(strays) <= max(1, _STRAYS * len(counts))


def _are_texts(counts: Counter[str]) -> bool:
    """Phrases that seldom repeat, or sentences of which there are many."""
    words = np.mean([len(text.split()) + len(IDEOGRAPH.findall(text)) / 2 for text in counts])
    has_letters = 2 * sum(bool(re.search(r"[^\W0-9]{2}", text)) for text in counts) > len(counts)
    are_varied = words >= 2 and 2 * len(counts) > counts.total()
    return has_letters and bool(are_varied or (words >= 4 and len(counts) > 2 * _FEW_VALUES))


def _identify(name: str, values: np.ndarray) -> bool:
    """Incomes may all differ too, but are neither consecutive nor in order."""
    if np.any(values % 1 != 0) or len(np.unique(values)) <= 0.9 * len(values):
        return False
    counts = len(np.unique(values)) == len(values) >= _ENOUGH_TO_JUDGE
    is_counter = counts and (np.ptp(values) < 2 * len(values) or bool(np.all(np.diff(values) > 0)))
    return is_counter or _named_as_identifier(name)


def _named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name.replace("_", " ")))


def _role_of(table: Table, roles: Roles) -> dict[int, str]:
    role_of: dict[int, str] = {}
    for role, name in roles.named:
        other = role_of.setdefault(table.index(name), role)
        # A column that parts the rows comes last, and is a feature too if it is named as one.
        if other != role and role not in ("groups", "time"):
            raise ValueError(f"the column {name!r} is named by both --{other} and --{role}")
    return role_of


def warn_of_twins(values: Iterable[str], column: str) -> None:
    """`yes` and `yes.` are likely one value typed two ways, but may be meant to differ."""
    first: dict[str, str] = {}
    for value in values:
        twin = first.setdefault(folded(value).rstrip(".,;") or value, value)
        if folded(twin) != folded(value):
            _warn(f"the column {column!r} has both {quoted(twin)} and {quoted(value)}, kept apart")
            return


def require_features(featurizer: Featurizer, name: str) -> None:
    if not featurizer.encoders:
        raise FormatError(f"{name}: no column gives a feature")


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)
