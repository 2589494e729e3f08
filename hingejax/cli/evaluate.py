"""`hingejax evaluate`: accuracy, precision, recall and F1, and the main confusions."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from hingejax import metrics
from hingejax.cli.data import (
    Examples,
    Vocabulary,
    define_format_flag,
    define_model_flag,
    load_model,
)
from hingejax.cli.display import percent, print_facts, print_table
from hingejax.cli.flagset import FlagSet
from hingejax.model import Model
from hingejax.tagging.spans import Span, are_bio, spans

USAGE = "--model=FILE --input=FILES [--format=NAME] [--json]"
_CONFUSIONS = 10
_RATES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}


def define_flags(flags: FlagSet) -> None:
    define_model_flag(flags)
    flags.add("input=FILES", "Labelled data; - is standard input.", required=True)
    define_format_flag(flags)
    flags.add("json", "Print JSON instead of tables.")


def run(options: SimpleNamespace) -> None:
    model = load_model(options.model)
    report = _report(model, Vocabulary.of_model(model).read(options.input, options.format))
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        _print(report)


def _report(model: Model, examples: Examples) -> dict[str, Any]:
    classes = model.predict(examples.X)
    hits, predicted = classes == examples.y, [model.labels[index] for index in classes]
    pairs = Counter(zip(examples.labels, predicted, strict=True))
    errors = [(pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]]
    table = metrics.per_class(examples.labels, predicted)
    rates = {
        label: {rate: float(getattr(table, rate)[row]) for rate in _RATES}
        for row, label in enumerate(table.classes.tolist())
    }
    return {
        **_score(hits),
        **{f"macro_{rate}": float(getattr(table, rate).mean()) for rate in _RATES},
        "unseen_words": None if examples.unseen is None else _score(hits[examples.unseen]),
        "spans": _span_report(model, examples, predicted),
        "classes": {
            label: {"accuracy": rates[label]["recall"], "examples": count, **rates[label]}
            for label, count in Counter(examples.labels).most_common()
        },
        "confusions": [
            {"label": label, "predicted": guess, "count": count}
            for (label, guess), count in errors[:_CONFUSIONS]
        ],
    }


def _score(hits: np.ndarray) -> dict[str, Any]:
    return {"accuracy": float(hits.mean()) if hits.size else None, "examples": hits.size}


def _span_report(
    model: Model, examples: Examples, predicted: Sequence[str]
) -> dict[str, Any] | None:
    if examples.starts is None or not are_bio({*model.labels, *examples.labels}):
        return None
    true, found = (set(spans(tags, examples.starts)) for tags in (examples.labels, predicted))
    types = {
        kind: _span_rates(*({span for span in side if span[0] == kind} for side in (true, found)))
        for kind in sorted({kind for kind, _, _ in true | found})
    }
    return _span_rates(true, found) | {"types": types}


def _span_rates(true: set[Span], found: set[Span]) -> dict[str, Any]:
    right = len(true & found)
    return {
        "precision": right / max(len(found), 1),
        "recall": right / max(len(true), 1),
        "f1": 2 * right / max(len(true) + len(found), 1),
        "examples": len(true),
    }


def _print(report: dict[str, Any]) -> None:
    scores = {"accuracy": report, "on unseen words": report["unseen_words"]}
    facts = {
        name: f"{percent(score['accuracy'])} of {score['examples']:,}"
        for name, score in scores.items()
        if score and score["examples"]
    }
    facts["macro F1"] = _with_its_parts(*(report[f"macro_{rate}"] for rate in _RATES))
    if report["spans"]:
        facts["span F1"] = _with_its_parts(*(report["spans"][rate] for rate in _RATES))
    print_facts(facts)
    if report["spans"] and report["spans"]["types"]:
        _print_rates(("Type", "Spans"), report["spans"]["types"])
    _print_rates(("Class", "Examples"), report["classes"])
    if report["confusions"]:
        print()
        rows = [(c["label"], c["predicted"], f"{c['count']:,}") for c in report["confusions"]]
        print_table(("Class", "Mistaken for", "Times"), rows, "<<>")


def _with_its_parts(precision: float, recall: float, f1: float) -> str:
    return f"{percent(f1)} (precision {percent(precision)}, recall {percent(recall)})"


def _print_rates(headings: Sequence[str], by_name: Mapping[str, Mapping[str, Any]]) -> None:
    rows = [
        (name, f"{entry['examples']:,}", *(percent(entry[rate]) for rate in _RATES))
        for name, entry in by_name.items()
    ]
    print()
    print_table((*headings, *_RATES.values()), rows, "<>>>>")
