"""`hingejax evaluate`: accuracy overall, on unseen words and by class, and the main confusions."""

import json
from collections import Counter
from types import SimpleNamespace
from typing import Any

import numpy as np

from hingejax.cli.data import Examples, Vocabulary, define_format_flag, define_model_flag
from hingejax.cli.display import percent, print_facts, print_table
from hingejax.cli.flagset import FlagSet
from hingejax.model import Model

USAGE = "--model=FILE --input=FILES [--format=NAME] [--json]"
_CONFUSIONS = 10


def define_flags(flags: FlagSet) -> None:
    define_model_flag(flags)
    flags.add("input=FILES", "Labelled data; - is standard input.", required=True)
    define_format_flag(flags)
    flags.add("json", "Print JSON instead of tables.")


def run(options: SimpleNamespace) -> None:
    model = Model.load(options.model)
    report = _report(model, Vocabulary.of_model(model).read(options.input, options.format))
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        _print(report)


def _report(model: Model, examples: Examples) -> dict[str, Any]:
    predicted = model.predict(examples.X)
    hits = predicted == examples.y
    pairs = Counter(zip(examples.labels, (model.labels[i] for i in predicted), strict=True))
    errors = [(pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]]
    return {
        **_score(hits),
        "unseen_words": None if examples.unseen is None else _score(hits[examples.unseen]),
        "classes": {
            label: {"accuracy": pairs[label, label] / count, "examples": count}
            for label, count in Counter(examples.labels).most_common()
        },
        "confusions": [
            {"label": label, "predicted": guess, "count": count}
            for (label, guess), count in errors[:_CONFUSIONS]
        ],
    }


def _score(hits: np.ndarray) -> dict[str, Any]:
    return {"accuracy": float(hits.mean()) if hits.size else None, "examples": hits.size}


def _print(report: dict[str, Any]) -> None:
    scores = {"accuracy": report, "on unseen words": report["unseen_words"]}
    print_facts(
        {
            name: f"{percent(score['accuracy'])} of {score['examples']:,}"
            for name, score in scores.items()
            if score and score["examples"]
        }
    )
    print()
    classes = report["classes"].items()
    rows = [(label, f"{c['examples']:,}", percent(c["accuracy"])) for label, c in classes]
    print_table(("Class", "Examples", "Accuracy"), rows, "<>>")
    if report["confusions"]:
        print()
        rows = [(c["label"], c["predicted"], f"{c['count']:,}") for c in report["confusions"]]
        print_table(("Class", "Mistaken for", "Times"), rows, "<<>")
