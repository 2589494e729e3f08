"""From a table to a tuned model that takes raw rows."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import hingejax
from hingejax._base.signatures import taking
from hingejax.formats.finding import UNKNOWN, Chosen, find_files
from hingejax.formats.splits import separate
from hingejax.model import EMPTY_ADVICE, Model, answers
from hingejax.model.scorecard import Scorecard, baseline
from hingejax.tables import TableClassifier, frames, reading
from hingejax.tables.table import Table
from hingejax.training import search, sizes, thresholds
from hingejax.training.data import Data
from hingejax.training.settings import Settings
from hingejax.training.trials import Features, Fitting, Judge, Judged, Recipe

__all__ = ["Settings", "train"]


class Trained(NamedTuple):
    """A model, and for each C that was tried with its recipe: C, the nonzeros and the metric."""

    model: Model
    metric: str | None = None
    choices: tuple[tuple[float, int, float], ...] = ()


@dataclass(frozen=True)
class _Table:
    """
    Args:
        table: a pandas, Polars or Arrow table, a list of dictionaries, or the path of a file.
        dev: the same, of held-out rows. By default some of the table's are held out in turn.
    """

    table: Any
    dev: Any = None


@dataclass(frozen=True)
class _Arguments(Settings, _Table):
    pass


@taking(_Arguments)
def train(given: _Arguments) -> TableClassifier:
    """Trains on a table as `hingejax train` does, and returns the model that serves.

    >>> rows = [{"kg": kg, "pet": "cat" if kg < 8 else "dog"} for kg in [3, 4, 5, 9, 20, 30] * 5]
    >>> model = hingejax.train(rows, label="pet")
    >>> model.predict([{"kg": 4.5}, {"kg": 25}])
    ['cat', 'dog']
    """
    table, dev = given.table, given.dev
    if _is_path(table) and (dev is None or _is_path(dev)):
        table, dev, _ = separate(table, dev, bare=UNKNOWN)
    return TableClassifier(
        train_on(read(table, given), None if dev is None else read(dev, given), given).model
    )


def read(
    source: Any,
    settings: Settings,
    format: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> Table:
    if frames.is_frame(source):
        return frames.of_frame(source)
    if not (_is_path(source) or isinstance(source, Chosen)):
        records = [] if isinstance(source, Mapping) else list(source)
        if not (records and all(isinstance(record, Mapping) for record in records)):
            raise TypeError("a table is a data frame, a list of dictionaries or a file's path")
        return Table.of_records("the rows", records, [f"row {n}" for n in range(len(records))])
    roles = settings.roles
    text = next((name for role, name in roles.named if role == "text"), "text")
    wanted = reading.Wanted(roles.names, roles.label, text, [roles.label], header)
    files = find_files(source, format, bare=UNKNOWN)
    tables = (table for file in files for table in reading.read_file(file, wanted, encoding))
    return reading.whole(tables, [name for role, name in roles.named if role == "ignore"])


def train_on(
    table: Table, dev: Table | None, settings: Settings, headerless: bool = False
) -> Trained:
    """With `headerless`, the model takes later files to have no header too."""
    aim = None if settings.threshold is None else thresholds.Aim.of(settings.threshold)
    if dev is not None and any(
        value is not None for value in (settings.folds, settings.groups, settings.time)
    ):
        raise ValueError("dev cannot go with folds, groups or time, which hold out other rows")
    table.index(settings.label)
    data = Data.of(table, dev, settings, headerless)
    if aim and settings.loss_for(data.target.task) != "log":
        raise ValueError("a threshold is a probability, so it needs log loss")
    if not data.splits:
        return _without_held_out_rows(data, settings, aim)

    with warnings.catch_warnings():  # A trial's model may well be empty.
        warnings.simplefilter("ignore", hingejax.EmptyModelWarning)
        judge, best, curve = search.choose(data, settings)
        if settings.max_size is not None:
            judge, best = sizes.choose(judge, best, int(settings.max_size))
        is_whole = data.splits[0][0] is data.rows
        whole = (
            judge.fittings[0] if is_whole else Fitting(data, settings, judge.features, data.rows)
        )
        if settings.max_nonzero is not None:
            model, best = search.within_count(whole, judge, curve, settings.max_nonzero)
        elif settings.max_size is None:
            model = whole.model(best.recipe)
        if settings.max_size is None:
            model = _finished(whole.described(model), judge, best, aim)
        else:
            model = _within_size(whole, judge, best, aim, int(settings.max_size))
    _warn_of_doubts(model, judge)
    rows = sorted(
        ((each.recipe.C, each.nonzero, judge.value(each.cost)) for each in curve), reverse=True
    )
    return Trained(
        model,
        judge.metric,
        tuple(rows) if len(rows) > 1 and any(best is each for each in curve) else (),
    )


def _within_size(
    whole: Fitting, judge: Judge, best: Judged, aim: thresholds.Aim | None, size: int
) -> Model:
    model = sizes.fitted(
        whole, best.recipe, size, lambda m: _finished(whole.described(m), judge, best, aim)
    )
    if (least := len(model.to_bytes())) > size:
        raise ValueError(
            f"no model fits in {size:,} bytes: with no weights, its file has {least:,}"
        )
    return model


def _without_held_out_rows(data: Data, settings: Settings, aim: thresholds.Aim | None) -> Trained:
    if any(
        value is not None
        for value in (settings.Cs, settings.folds, settings.max_nonzero, settings.max_size)
    ) or (aim and aim.name != "given"):
        raise ValueError("cross-validation needs a class with more than one example")
    features = Features(None if settings.curves == "none" else settings.curves)
    whole = Fitting(data, settings, features, data.rows)
    model = whole.described(
        whole.model(Recipe(features, search.penalties(data, settings)[0], settings.C or 1.0))
    )
    return Trained(
        replace(model, settings={**model.settings, "threshold": aim.level}) if aim else model
    )


def _finished(model: Model, judge: Judge, best: Judged, aim: thresholds.Aim | None) -> Model:
    """With its threshold, and the figures of its recipe on held-out rows."""
    data = judge.data
    if aim:
        likely = answers.probabilities(best.scores, model.settings)[:, data.positive]
        threshold = thresholds.choose(aim, likely, judge.y == data.positive, judge.weights)
        model = replace(model, settings={**model.settings, "threshold": threshold})
    card = Scorecard(model).add(judge.y, best.scores, judge.weights)
    constant = baseline(model, data.rows.y, data.rows.weights)
    guess = Scorecard(replace(model, settings={**model.settings, "threshold": None}))
    guess.add(judge.y, np.broadcast_to(constant, best.scores.shape), judge.weights)
    outcome = {
        "examples": len(data.rows.y),
        "held_out": {"by": data.held_out_by, "examples": len(judge.y), **_short(card.figures)},
        "baseline": _short(guess.figures),
        **({"calibration": card.calibration} if card.calibration else {}),
    }
    return replace(model, outcome={**model.outcome, **outcome})


def _short(figures: Mapping[str, float]) -> dict[str, float]:
    return {name: float(f"{value:.5g}") for name, value in figures.items() if np.isfinite(value)}


def _warn_of_doubts(model: Model, judge: Judge) -> None:
    settings, held_out = judge.settings, model.outcome["held_out"]
    if not model.nonzero and settings.max_nonzero != 0:
        advice = EMPTY_ADVICE if settings.C or settings.Cs else "no column helped on held-out rows"
        advice = "give a larger max_size" if settings.max_size else advice
        warnings.warn(
            f"the model is empty, and gives every row the same answer: {advice}",
            hingejax.EmptyModelWarning,
            stacklevel=3,
        )
    elif held_out.get("recall") == 0 and answers.has_probabilities(model.settings):
        warnings.warn(
            f"no held-out row was likelier {model.settings['positive']!r} than not; rank rows by "
            "their probabilities, or train with a threshold such as --threshold=f1",
            stacklevel=3,
        )


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)
