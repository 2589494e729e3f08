"""`hingejax evaluate`: a model's figures on labelled data, for whichever task it has."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from hingejax import metrics
from hingejax._display.summaries import metric_name, metric_value
from hingejax.cli.data import (
    Examples,
    Vocabulary,
    define_input_flags,
    define_model_flag,
    load_model,
    read_tables,
    warn_of_new_labels,
)
from hingejax.cli.display import percent, print_facts, print_table
from hingejax.cli.flagset import FlagSet
from hingejax.model import Model, answers
from hingejax.model.scorecard import Scorecard
from hingejax.tables import TableClassifier
from hingejax.tables.featurizer import Featurizer
from hingejax.tables.labels import Target, labelled
from hingejax.tagging.spans import Span, are_bio, spans

USAGE = "--model=FILE --input=FILES [--json] [FLAGS]"
_CONFUSIONS = 10
_SCORES_AT_ONCE = 2**22
_RATES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}

Batch = tuple[np.ndarray, Sequence[Any], np.ndarray]  # `y`, the labels as written, and the scores


def define_flags(flags: FlagSet) -> None:
    define_model_flag(flags)
    flags.add("input=FILES", "Labelled data; - is standard input.", required=True)
    flags.add("json", "Print JSON instead of tables.")
    define_input_flags(flags, later=True)


def run(options: SimpleNamespace) -> None:
    model = load_model(options.model)
    card, pairs, words = Scorecard(model), Counter[tuple[str, str]](), list[Examples]()
    is_table, predicted = "table" in model.metadata, list[str]()
    for y, labels, scores in (
        _of_tables(model, options) if is_table else _of_matrices(model, options, words)
    ):
        card.add(y, scores)
        if model.task == "classification":
            given = [model.labels[index] for index in answers.chosen(scores, model).tolist()]
            pairs.update(zip(labels, given, strict=True))
            predicted += given if words else []
    figures = {
        name: value if math.isfinite(value) else None for name, value in card.figures.items()
    }
    report: dict[str, Any] = figures | {"examples": card.examples}
    if model.task == "classification":
        report |= _of_classes(pairs) | _of_words(model, words, predicted)
    elif model.task == "multilabel":
        report["classes"] = dict(
            zip(model.labels, (_rates(*counts) for counts in card.by_label.T), strict=True)
        )
    if len(model.labels) == 2 and model.task == "classification":
        report["positive"] = model.labels[answers.positive(model)]
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        _print(report, figures)


def _of_tables(model: Model, options: SimpleNamespace) -> Iterator[Batch]:
    classifier, featurizer = TableClassifier(model), Featurizer.of_model(model)
    target, new, count = Target(featurizer.label, model.task, model.labels), Counter[str](), 0
    for table in labelled(
        read_tables(options.input, options, featurizer), target.column, model.task
    ):
        y, names = (
            target.values(table),
            target.names(table) if model.task == "classification" else [],
        )
        new.update(name for name, index in zip(names, y, strict=False) if index < 0)
        count += len(y)
        yield y, names, classifier.scores(table)
    warn_of_new_labels(options.input, new, count)


def _of_matrices(model: Model, options: SimpleNamespace, words: list[Examples]) -> Iterator[Batch]:
    """A corpus is also put in `words`."""
    step = max(_SCORES_AT_ONCE // len(model.labels), 1)
    for examples in Vocabulary.of_model(model).batches(options.input, options):
        words += [examples] if examples.sentences else []
        for rows in (slice(first, first + step) for first in range(0, len(examples.y), step)):
            yield examples.y[rows], examples.labels[rows], model.scores(examples.X[rows])


def _of_classes(pairs: Counter[tuple[str, str]]) -> dict[str, Any]:
    true, given = zip(*pairs, strict=True)
    table = metrics.per_class(true, given, list(pairs.values()))
    errors = [(pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]]
    classes = {
        table.classes[row].item(): {
            "accuracy": float(table.recall[row]),
            "examples": int(table.support[row]),
        }
        | {rate: float(getattr(table, rate)[row]) for rate in _RATES}
        for row in np.argsort(-table.support, kind="stable")
        if table.support[row]
    }
    return {
        **{f"macro_{rate}": float(getattr(table, rate).mean()) for rate in _RATES},
        "classes": classes,
        "confusions": [
            {"label": label, "predicted": guess, "count": count}
            for (label, guess), count in errors[:_CONFUSIONS]
        ],
    }


def _of_words(model: Model, words: list[Examples], predicted: list[str]) -> dict[str, Any]:
    if not words:
        return {"unseen_words": None, "spans": None}
    hits = np.array(predicted, object) == np.array(words[0].labels, object)
    return {
        "unseen_words": _score(hits[words[0].unseen]),
        "spans": _span_report(model, words[0], predicted),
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
    return _rates(len(true & found), len(true), len(found))


def _rates(right: float, true: float, given: float) -> dict[str, Any]:
    return {
        "precision": float(right / max(given, 1)),
        "recall": float(right / max(true, 1)),
        "f1": float(2 * right / max(true + given, 1)),
        "examples": int(true),
    }


def _print(report: dict[str, Any], figures: Mapping[str, float | None]) -> None:
    report = {"unseen_words": None, "spans": None, "confusions": None} | report
    scores = {"accuracy": report, "on unseen words": report["unseen_words"]}
    facts = {
        name: f"{percent(score['accuracy'])} of {score['examples']:,}"
        for name, score in scores.items()
        if score and score["examples"] and "accuracy" in score
    } or {"examples": f"{report['examples']:,}"}
    for name in (name for name in figures if name != "accuracy"):
        whose = f" of {report['positive']!r}" if name in ("average_precision", *_RATES) else ""
        facts[metric_name(name) + whose] = metric_value(name, figures[name])
    if "macro_recall" in report:
        facts["macro F1"] = _with_its_parts(*(report[f"macro_{rate}"] for rate in _RATES))
    if report["spans"]:
        facts["span F1"] = _with_its_parts(*(report["spans"][rate] for rate in _RATES))
    print_facts(facts)
    if report["spans"] and report["spans"]["types"]:
        _print_rates(("Type", "Spans"), report["spans"]["types"])
    if "classes" in report:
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
