"""`hingejax inspect`: a model's settings, gap and size, and each class's strongest features."""

import json
from types import SimpleNamespace

import numpy as np

from hingejax.cli.data import define_model_flag, load_model
from hingejax.cli.display import describe_gap, print_facts, print_table
from hingejax.cli.flagset import FlagSet, whole
from hingejax.model import Model
from hingejax.tables.featurizer import Featurizer

USAGE = "--model=FILE [--top=N] [--json]"


def define_flags(flags: FlagSet) -> None:
    define_model_flag(flags)
    flags.add("top=N", "How many features to show for each class.", whole(1), "5")
    flags.add("json", "Print JSON instead of tables.")


def run(options: SimpleNamespace) -> None:
    model = load_model(options.model)
    strongest = _strongest(model, options.top)
    if options.json:
        report = {
            **model.settings,
            **model.outcome,
            "nonzero": model.nonzero,
            "features": len(model.features),
            "labels": model.labels,
            "intercept": model.intercept.tolist(),
            "strongest": strongest,
            **({"columns": _columns(model)} if "table" in model.metadata else {}),
        }
        print(json.dumps(report, indent=2))
        return
    print_facts(summary(model))
    print()
    rows = [
        ("" if rank else label, f"{weight:+.4g}", feature)
        for label, weights in strongest.items()
        for rank, (feature, weight) in enumerate(weights.items())
    ]
    print_table(("Class", "Weight", "Feature"), rows, "<><")


def summary(model: Model) -> dict[str, str]:
    return {
        **{name: str(value) for name, value in model.settings.items() if value is not None},
        "objective": f"{model.outcome['objective']:,.8g}",
        "gap": describe_gap(model.outcome),
        "nonzero weights": f"{model.nonzero:,}",
        "features in use": f"{len(model.features):,}",
        "classes": f"{len(model.labels):,}",
        **({"columns in use": ", ".join(_columns(model))} if "table" in model.metadata else {}),
    }


def _columns(model: Model) -> dict[str, str]:
    """How each column that a row must have is read."""
    featurizer = Featurizer.of_model(model)
    return {name: featurizer.columns[name] for name in featurizer.needed_columns}


def _strongest(model: Model, count: int) -> dict[str, dict[str, float]]:
    """Each class's weights of greatest magnitude, by feature name."""
    strongest = {}
    for label, row in zip(model.labels, model.weights.T.tocsr(), strict=True):
        order = np.argsort(-np.abs(row.data), kind="stable")[:count]
        strongest[label] = {model.features[row.indices[i]]: float(row.data[i]) for i in order}
    return strongest
