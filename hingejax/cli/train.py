"""`hingejax train`: one model, at a given C or at the best one on held-out data."""

import json
import os
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from absl.flags import Error as UsageError

import hingejax
from hingejax._display.summaries import metric_value
from hingejax.cli import NOT_PROVEN, inspect, training
from hingejax.cli.data import Examples, Vocabulary
from hingejax.cli.display import (
    describe_metric,
    percent,
    print_facts,
    print_table,
    showing_progress,
)
from hingejax.cli.flagset import FlagSet, forbid, fraction, given, one_of, require, whole
from hingejax.cli.notes import note
from hingejax.cli.training_set import note_columns, read_data, read_table, separate_files
from hingejax.model import check_writable
from hingejax.selection import choose_C
from hingejax.tables.encoders import CURVES
from hingejax.tables.labels import TASKS
from hingejax.tables.ngrams import NGRAMS
from hingejax.tables.table import Table
from hingejax.tagging.folds import folds_of
from hingejax.training import Trained, settings, thresholds, train_on

USAGE = "--train=FILES [--label=COLUMN] --model=FILE [FLAGS]"
_FOR_TABLES = ("task", "weights", "offset", "groups", "time", "quantile", "curves", "ngrams")
_FOR_TABLES += ("max_size", "threshold", "positive")  # type: ignore[assignment]


def define_flags(flags: FlagSet) -> None:
    training.define_common_flags(flags)
    flags.add("model=FILE", "Where to save the model.", os.path.expanduser)
    flags.add("json", "Print JSON instead of tables.")

    flags.group("What to predict from a table")
    flags.add("task=NAME", f"{', '.join(TASKS)}. By default the labels tell.", one_of(TASKS))
    flags.add("quantile=SHARE", "Predict this quantile of an amount, such as 0.9.", fraction)
    flags.add("positive=LABEL", "Of two classes, the one to find. Default: yes, or the rarer.")
    help = f"Say yes from this probability; or choose it for {', '.join(thresholds.AIMS)} "
    help += "or precision:0.9."
    flags.add("threshold=AIM", help, _threshold)

    flags.group("A smaller model")
    flags.add(
        "max_size=BYTES",
        "For a table: the best model whose file fits, such as 30kB.",
        settings.size_in_bytes,
    )
    flags.add("max_nonzero=N", "The best model with at most N nonzero weights.", whole(0))

    flags.group(training.OBJECTIVE)
    losses = settings.CLASS_LOSSES + settings.AMOUNT_LOSSES
    help = f"{', '.join(losses)}. Default: hinge; "
    help += "but a table that is given no loss, penalty or C gets log."
    flags.add("loss=NAME", help, one_of(losses))
    help = "l1, l2, elastic_net or group. Default: l1; but for such a table, held-out rows choose."
    flags.add("penalty=NAME", help, training.spelled(one_of(settings.PENALTIES)))
    help = (
        "The penalty's strength: larger gives a smaller model. By default held-out rows choose it; "
    )
    flags.add(
        "C=C",
        help + "without --dev or --folds, a corpus or svmlight rows get 1.",
        training.strength,
    )

    flags.group(training.HELD_OUT)
    flags.add("folds=N", "Choose by cross-validation in N folds.", whole(2))
    flags.add("groups=COLUMN", "Hold out rows that share its value together.")
    flags.add("time=COLUMN", "Hold out rows that are later than those trained on.")
    training.define_fit_flags(flags)

    training.define_data_flags(flags)
    flags.group("More of a table")
    flags.add("weights=COLUMN", "A factor on each row.")
    flags.add("offset=COLUMN", "Added to the score, such as the logarithm of an exposure.")
    flags.add(
        "curves=KIND",
        f"How numbers may bend: none, {', '.join(CURVES)}.",
        one_of(("none", *CURVES)),
    )
    flags.add(
        "ngrams=KIND", "A text's features: all, words, or plain words for ONNX.", one_of(NGRAMS)
    )


def run(options: SimpleNamespace) -> int | None:
    require(options, "train", "model")
    forbid(options, "C", "Cs", "folds", "max_nonzero", "metric")
    forbid(options, "dev", "folds", "groups", "time")
    training.check_objectives(options, [(options.loss or "log", options.penalty or "l1")])
    check_writable(options.model)
    separate_files(options)
    for file in (file for paths in (options.train, options.dev) if paths for file in paths.files):
        if os.path.realpath(file.path) == os.path.realpath(options.model):
            raise ValueError(f"--model would overwrite the data in {file.path}")

    features = training.feature_options(options)
    data = read_data(options, features)
    with showing_progress("Fitting") as progress:
        if isinstance(data, Table):
            trained = _on_table(data, options, progress)
        else:
            trained = _on_matrix(*data, features, options, progress)
    trained.model.save(options.model)
    note(f"Saved {options.model}.")
    _report(trained, options)
    return None if trained.model.outcome["converged"] else NOT_PROVEN


def _threshold(text: str) -> str:
    thresholds.Aim.of(text)
    return text


def _on_table(table: Table, options: SimpleNamespace, progress: Any) -> Trained:
    asked = given(options, *(name for name in settings.NAMES if name in vars(options)))
    asked |= {"fit_intercept": options.fit_intercept is not False, "progress": progress}
    dev = read_table(options.dev, options) if options.dev else None
    trained = train_on(
        table,
        dev,
        settings.Settings(label=asked.pop("label", "label"), **asked),
        options.header is False,
    )
    model = trained.model
    note_columns(model.metadata["table"]["columns"])
    what = {"classification": "classes", "multilabel": "labels"}.get(model.task)
    count = f" with {len(model.labels):,} {what}" if what else ""
    note(f"Task: {model.task}{count}, from {model.outcome.get('examples', len(table)):,} examples.")
    return trained


def _on_matrix(
    vocabulary: Vocabulary,
    train: Examples,
    features: Mapping[str, Any],
    options: SimpleNamespace,
    progress: Any,
) -> Trained:
    for name in given(options, *_FOR_TABLES):
        raise UsageError(f"--{name} is for a table, with --label")
    loss, penalty = options.loss or "hinge", options.penalty or "l1"
    if loss not in settings.CLASS_LOSSES:
        raise UsageError(f"--loss={loss} is for a table of amounts, with --label")
    training.check_objectives(options, [(loss, penalty)])
    choosing = options.C is None and bool(options.dev or options.folds)
    if not choosing and given(options, "Cs", "max_nonzero", "metric"):
        raise UsageError(
            "--Cs, --max_nonzero and --metric need --dev or --folds, by which to choose C"
        )
    dev = vocabulary.read(options.dev, options) if options.dev else None
    training.note_size(train)
    recorded = training.settings_from(options, loss, penalty, vocabulary)
    keywords = training.fit_options(recorded, vocabulary) | {
        "progress": progress,
        "n_jobs": options.n_jobs,
        "backend": options.backend,
    }
    metric, choices = options.metric or "accuracy", ()
    if choosing:
        folds = options.folds
        if folds and train.sentences:
            folds = folds_of(train.sentences, vocabulary.labels, folds, options.seed, **features)
        selection = choose_C(
            train.X,
            train.y,
            Cs=options.Cs or training.default_grid(train, vocabulary, recorded, options.n_jobs),
            dev=(dev.X, dev.y) if dev else None,
            folds=folds,
            metric=metric,
            max_nonzero=options.max_nonzero,
            default_grid=not options.Cs,
            **keywords,
        )
        C, solution = selection.C, selection.solution
        choices = tuple(zip(selection.Cs, selection.nonzeros, selection.metric_values, strict=True))  # type: ignore[assignment]
    else:
        C = options.C or 1.0
        solution = hingejax.fit(train.X, train.y, C=C, **keywords)
    model = training.model_from(solution, C, recorded, vocabulary)
    if dev or choosing:
        accuracy = (
            training.accuracy(solution, dev) if dev else selection.accuracies[selection.Cs == C][0]
        )
        model = training.with_held_out(model, accuracy, train, dev)
    return Trained(model, metric, choices)


def _report(trained: Trained, options: SimpleNamespace) -> None:
    model, metric = trained.model, str(trained.metric)
    if options.json:
        choices = [
            {"C": float(C), "nonzero": int(n), metric: float(value)}
            for C, n, value in trained.choices
        ]
        size = os.path.getsize(options.model)
        print(json.dumps(inspect.report(model) | {"bytes": size, "choices": choices}, indent=2))
        return
    if trained.choices:
        heading = f"Held-out {describe_metric(metric, bool(options.class_weight))}"
        rows = [
            (
                f"{C:g}",
                f"{nonzero:,}",
                metric_value(metric, value),
                "chosen" * bool(model.settings["C"] == C),
            )
            for C, nonzero, value in trained.choices
        ]
        print_table(("C", "Nonzero weights", heading, ""), rows, ">>><")
        print()
    facts = inspect.summary(model) | {"file size": f"{os.path.getsize(options.model):,} bytes"}
    if options.dev and "accuracy" in model.outcome["held_out"]:
        facts["dev accuracy"] = percent(model.outcome["held_out"]["accuracy"])
    print_facts(facts)
    inspect.print_held_out(model)
