"""`hingejax inspect`: a model's settings, gap and size, and each class's strongest features."""

import json
from os.path import expanduser, realpath
from types import SimpleNamespace
from typing import Any

import numpy as np

from hingejax._display.summaries import metric_name, metric_value
from hingejax.cli import page
from hingejax.cli.data import define_model_flag, load_model
from hingejax.cli.display import describe_gap, print_facts, print_table
from hingejax.cli.flagset import FlagSet, forbid, whole
from hingejax.cli.notes import note
from hingejax.model import EMPTY_ADVICE, Model, answers
from hingejax.model.saving import replacing
from hingejax.tables.featurizer import Featurizer

USAGE = "--model=FILE [--top=N] [--json | --html=FILE]"
_BASELINES = {"classification": "Always the commonest", "multilabel": "Always the commonest"}


def define_flags(flags: FlagSet) -> None:
    define_model_flag(flags)
    flags.add("top=N", "How many features to show for each class.", whole(1), "5")
    flags.add("json", "Print JSON instead of tables.")
    flags.add(
        "html=FILE",
        "Write a page that shows each column's effect. It needs no network.",
        expanduser,
    )


def run(options: SimpleNamespace) -> None:
    forbid(options, "html", "json")
    model = load_model(options.model)
    if options.html:
        if realpath(options.html) == realpath(options.model):
            raise ValueError("--html would overwrite the model")
        text = page.write(model, summary(model), held_out(model), options.top)
        with replacing(options.html) as file:
            file.write(text.encode(errors="replace"))
        note(f"Saved {options.html}.")
    elif options.json:
        print(json.dumps(report(model) | {"strongest": strongest(model, options.top)}, indent=2))
    else:
        print_facts(summary(model))
        print_held_out(model)
        print()
        rows = [
            ("" if rank else label, f"{weight:+.4g}", feature)
            for label, weights in strongest(model, options.top).items()
            for rank, (feature, weight) in enumerate(weights.items())
        ]
        print_table(
            ("Class" if model.task != "regression" else "Amount", "Weight", "Feature"), rows, "<><"
        )


def report(model: Model) -> dict[str, Any]:
    return {
        **model.settings,
        **model.outcome,
        "task": model.task,
        "nonzero": model.nonzero,
        "features": len(model.features),
        "labels": model.labels,
        "intercept": answers.leads(model.intercept, model).tolist(),
        **({"columns": _columns(model)} if "table" in model.metadata else {}),
    }


def summary(model: Model) -> dict[str, str]:
    empty = f"0: the model is empty; {EMPTY_ADVICE}"
    return {
        **{name: str(value) for name, value in model.settings.items() if value is not None},
        "objective": f"{model.outcome['objective']:,.8g}",
        "gap": describe_gap(model.outcome),
        "nonzero weights": f"{model.nonzero:,}" if model.nonzero else empty,
        "features in use": f"{len(model.features):,}",
        **({"classes": f"{len(model.labels):,}"} if model.task != "regression" else {}),
        **({"columns in use": ", ".join(_columns(model))} if "table" in model.metadata else {}),
    }


def held_out(model: Model) -> list[list[str]]:
    """A table, with its headings, of the figures beside those of a model that ignores the row."""
    if not (ours := model.outcome.get("held_out")):
        return []
    constant = "Always one quantile" if model.settings.get("quantile") else "Always the mean"
    headings = [
        f"Held out: {ours['examples']:,}, {ours['by']}",
        "This model",
        _BASELINES.get(model.task, constant),
    ]
    names = [name for name in ours if name not in ("by", "examples")]
    theirs = model.outcome["baseline"]
    rows = (
        [metric_name(n), metric_value(n, ours[n]), metric_value(n, theirs.get(n))] for n in names
    )
    return [headings, *rows]


def print_held_out(model: Model) -> None:
    if table := held_out(model):
        print()
        print_table(table[0], table[1:], "<>>")


def strongest(model: Model, count: int) -> dict[str, dict[str, float]]:
    """Each class's weights of greatest magnitude, by feature name."""
    weights, found = answers.leads(model.weights, model), {}
    for index, label in enumerate(model.labels):
        column = weights[:, [index]]
        column = (column.toarray() if hasattr(column, "toarray") else column).ravel()
        order = np.argsort(-np.abs(column), kind="stable")[: min(count, np.count_nonzero(column))]
        found[label] = {model.features[row]: float(column[row]) for row in order}
    return found


def _columns(model: Model) -> dict[str, str]:
    """How each column that a row must have is read."""
    featurizer = Featurizer.of_model(model)
    return {name: featurizer.columns.get(name, "offset") for name in featurizer.needed_columns}
