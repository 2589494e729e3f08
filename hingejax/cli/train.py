"""`hingejax train`: one model, at a given C or at the best one on held-out data."""

import os
from types import SimpleNamespace

from absl.flags import Error as UsageError

import hingejax
from hingejax.cli import training
from hingejax.cli.display import (
    describe_metric,
    metric_value,
    percent,
    print_facts,
    print_table,
    showing_progress,
)
from hingejax.cli.flagset import FlagSet, forbid, given, one_of, require, whole
from hingejax.cli.inspect import summary
from hingejax.cli.notes import note
from hingejax.cli.training_set import read_training_set
from hingejax.formats.finding import UNKNOWN, find_files
from hingejax.model import check_writable
from hingejax.selection import Selection, choose_C

USAGE = "--train=FILES --model=FILE [--C=C | --dev=FILES | --folds=N] [FLAGS]"


def define_flags(flags: FlagSet) -> None:
    training.define_data_flags(flags)
    flags.add("model=FILE", "Where to save the model.", os.path.expanduser)
    flags.add("loss=NAME", "hinge, squared_hinge or log.", one_of(training.LOSSES), "hinge")
    penalty = training.spelled(one_of(training.PENALTIES))
    flags.add("penalty=NAME", "l1, l2, elastic_net or group.", penalty, "l1")
    flags.add(
        "C=C",
        "The penalty's strength: larger gives a smaller model. "
        "By default it is chosen by --dev or --folds, and without those is 1.",
        training.strength,
    )
    flags.add("folds=N", "Choose C by cross-validation.", whole(2))
    flags.add("max_nonzero=N", "Choose among models with at most N nonzero weights.", whole(0))
    training.define_fit_flags(flags)


def run(options: SimpleNamespace) -> None:
    require(options, "train", "model")
    forbid(options, "C", "Cs", "folds", "max_nonzero", "metric")
    forbid(options, "dev", "folds")
    training.check_objectives(options, [(options.loss, options.penalty)])
    choosing = options.C is None and bool(options.dev or options.folds)
    if not choosing and given(options, "Cs", "max_nonzero", "metric"):
        raise UsageError(
            "--Cs, --max_nonzero and --metric need --dev or --folds, by which to choose C"
        )
    metric = options.metric or "accuracy"
    _check_destination(options)

    vocabulary, train = read_training_set(options, training.feature_options(options))
    dev = vocabulary.read(options.dev, options.format) if options.dev else None
    training.note_size(train)
    settings = training.settings_from(options, options.loss, options.penalty, vocabulary)
    with showing_progress(f"{options.loss}+{options.penalty}") as progress:
        keywords = training.fit_options(settings, vocabulary)
        keywords |= {"progress": progress, "n_jobs": options.n_jobs}
        if choosing:
            selection = choose_C(
                train.X,
                train.y,
                Cs=options.Cs or training.default_grid(train, vocabulary, settings, options.n_jobs),
                dev=(dev.X, dev.y) if dev else None,
                folds=options.folds,
                metric=metric,
                max_nonzero=options.max_nonzero,
                default_grid=not options.Cs,
                **keywords,
            )
            C, solution = selection.C, selection.solution
        else:
            C = options.C or 1.0
            solution = hingejax.fit(train.X, train.y, C=C, **keywords)
    model = training.model_from(solution, C, settings, vocabulary)
    model.save(options.model)
    note(f"Saved {options.model}.")

    if choosing:
        _print_choices(selection, metric, weighted=bool(options.class_weight))
    facts = summary(model)
    if dev:
        facts["dev accuracy"] = percent(training.accuracy(solution, dev))
    print_facts(facts)


def _check_destination(options: SimpleNamespace) -> None:
    check_writable(options.model)
    for paths in filter(None, (options.train, options.dev)):
        for path, _ in find_files(paths, options.format, UNKNOWN if options.label else "svmlight"):
            if os.path.realpath(path) == os.path.realpath(options.model):
                raise ValueError(f"--model would overwrite the data in {path}")


def _print_choices(selection: Selection, metric: str, weighted: bool) -> None:
    rows = [
        (
            f"{C:g}",
            f"{nonzero:,}",
            metric_value(metric, value),
            "chosen" if C == selection.C else "",
        )
        for C, nonzero, value in zip(
            selection.Cs, selection.nonzeros, selection.metric_values, strict=True
        )
    ]
    heading = f"Held-out {describe_metric(metric, weighted)}"
    print_table(("C", "Nonzero weights", heading, ""), rows, ">>><")
    print()
