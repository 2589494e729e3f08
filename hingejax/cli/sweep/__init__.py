"""`hingejax sweep`: objectives over a range of C, compared as in Moore and DeNero's Table 1."""

import threading
from collections.abc import Sequence
from itertools import groupby
from os.path import expanduser
from types import SimpleNamespace
from typing import Any

from hingejax.cli import NOT_PROVEN, training
from hingejax.cli.data import Vocabulary
from hingejax.cli.display import describe_gap, percent
from hingejax.cli.display import print_table as print_table
from hingejax.cli.flagset import FlagSet, forbid, list_of, one_of, require
from hingejax.cli.notes import note
from hingejax.cli.sweep import cluster as clusters
from hingejax.cli.sweep.cluster import Cluster
from hingejax.cli.sweep.fitting import Data, fit_jobs, fit_range
from hingejax.cli.sweep.journal import (
    Journal,
    differences,
    digest,
    feature_identity,
    has_fits,
    normalizes,
)
from hingejax.cli.sweep.journal import write_json as write_json
from hingejax.cli.sweep.plan import Job, owners
from hingejax.cli.sweep.results import Judge, Row, report, warn_of_doubtful_choices, with_selection
from hingejax.cli.training_set import TABLE_FLAGS, as_training_set, read_data, separate_files
from hingejax.formats import FormatError, demo_corpus
from hingejax.model import Model
from hingejax.model.saving import replacing
from hingejax.tables.table import Table
from hingejax.training.settings import CLASS_LOSSES, PENALTIES

USAGE = "(--train=FILES --dev=FILES [--test=FILES] --out=DIR | --demo) [FLAGS]"
_OBJECTIVES = [f"{loss}+{penalty}" for loss in CLASS_LOSSES for penalty in PENALTIES]
_DEMO_DEFAULTS = {"out": "out/demo", "Cs": [4.0, 1.0], "tol": 1e-2}


def define_flags(flags: FlagSet) -> None:
    training.define_common_flags(flags)
    flags.add("test=FILES", "Held-out data on which to report accuracy.")
    flags.add("out=DIR", "Where results go. Give the same one again to resume.", expanduser)
    flags.add("demo", "Use the demo treebank, with --Cs=4,1, --tol=1e-2 and --out=out/demo.")
    flags.add(
        "objectives=NAMES",
        "Each is hinge, squared_hinge or log, +, and l1, l2, elastic_net or group.",
        list_of(training.spelled(one_of(_OBJECTIVES))),
        "hinge+l1,hinge+l2,log+l1,log+l2",
    )
    training.define_fit_flags(flags)
    flags.group(training.HELD_OUT)
    flags.add(
        "between=LOW,HIGH", "In place of --Cs: as many fits as prove every C in this range.", _range
    )
    training.define_data_flags(flags)
    flags.group("Several processes")
    clusters.define_flags(flags)


def _range(text: str) -> list[float]:
    if len(ends := sorted(list_of(training.strength)(text))) != 2:
        raise ValueError("expected two different values of C, LOW,HIGH")
    return ends


def run(options: SimpleNamespace) -> int | None:
    forbid(options, "demo", "train", "dev", "test", "format", "tag_column", "input_columns")
    forbid(options, "demo", *TABLE_FLAGS)
    forbid(options, "between", "Cs", "coordinator", "distributed")
    if options.demo:
        vars(options).update({k: v for k, v in _DEMO_DEFAULTS.items() if not getattr(options, k)})
    else:
        require(options, "train", "dev", "out")
    training.check_objectives(options, [name.split("+") for name in options.objectives])
    features = training.feature_options(options) | {"normalize": normalizes(options.out)}
    data = _demo_data(features) if options.demo else _read_data(options, features)
    training.note_size(data.train)
    metric = options.metric or "accuracy"
    judge = Judge(metric, options.class_weight, data.vocabulary, data.train, data.dev)
    with clusters.joined(options) as cluster:
        jobs = _jobs(options, data)
        identity = _identity(options, data, jobs)
        shared = identity | {"--metric": metric}
        for process, theirs in enumerate(cluster.gather(shared)):
            if changed := differences(theirs, shared):
                raise ValueError(f"process {process} was started with different {changed}")
        journal = Journal(options.out, identity)
        if options.between:
            settings = (
                training.settings_from(options, loss, penalty, data.vocabulary)
                for loss, penalty in (name.split("+") for name in options.objectives)
            )
            jobs = [job for each in settings for job in fit_range(each, options, data, journal)]

        owner_of = owners(jobs, cluster.size)
        share = [job for job in jobs if owner_of[job] == cluster.process_id]
        shares = cluster.gather(_run_share(share, options, data, journal, judge))
        rows = with_selection(jobs, [row for share in shares for row in share], metric)
        selected = [job for job in jobs if rows[job]["selected"]]
        _collect_models(cluster, journal, {job: owner_of[job] for job in selected})
        journal.drop_drafts()
    if cluster.process_id == 0:
        report(journal.folder, list(rows.values()), judge.heading)
        warn_of_doubtful_choices(rows, default_grid=not (options.Cs or options.between))
    return None if all(row["converged"] for row in rows.values()) else NOT_PROVEN


def _read_data(options: SimpleNamespace, features: dict[str, Any]) -> Data:
    try:
        separate_files(options)
    except FormatError:
        if not has_fits(options.out):  # A folder's own record says what data it may go on with.
            raise
    data = read_data(options, features)
    vocabulary, train = as_training_set(data, options) if isinstance(data, Table) else data
    dev = vocabulary.read(options.dev, options)
    test = vocabulary.read(options.test, options) if options.test else None
    return Data(vocabulary, train, dev, test)


def _demo_data(features: dict[str, Any]) -> Data:
    corpora = demo_corpus()
    vocabulary = Vocabulary.of_corpus(corpora[0], **features)
    return Data(vocabulary, *map(vocabulary.encode_corpus, corpora))


def _jobs(options: SimpleNamespace, data: Data) -> list[Job]:
    """Each objective's path from large C to small, the order in which warm starts pay."""
    jobs = []
    for loss, penalty in (objective.split("+") for objective in options.objectives):
        settings = training.settings_from(options, loss, penalty, data.vocabulary)
        Cs = (
            options.between
            or options.Cs
            or training.default_grid(data.train, data.vocabulary, settings, options.n_jobs)
        )
        jobs += [Job(loss, penalty, C) for C in sorted(Cs, reverse=True)]
    return jobs


def _identity(options: SimpleNamespace, data: Data, jobs: Sequence[Job]) -> dict[str, Any]:
    """All that must be equal for two runs to be one sweep."""
    sets = {"--train": data.train, "--dev": data.dev, "--test": data.test}
    identity: dict[str, Any] = {
        f"{flag} data": digest(examples, data.vocabulary) if examples else None
        for flag, examples in sets.items()
    }
    identity |= feature_identity(data.vocabulary)
    for job in jobs:
        settings = training.settings_from(options, job.loss, job.penalty, data.vocabulary)
        identity |= {f"--{k}": v for k, v in settings.items() if k not in ("loss", "penalty")}
    Cs = sorted({job.C for job in jobs})
    return identity | {
        "--objectives": sorted(options.objectives),
        "--between" if options.between else "--Cs": Cs,
    }


def _run_share(
    share: Sequence[Job], options: SimpleNamespace, data: Data, journal: Journal, judge: Judge
) -> list[Row]:
    rows, lock = list[Row](), threading.Lock()

    def finished(job: Job, model: Model, how: str = "") -> None:
        row = judge.row(job, model)
        with lock:
            rows.append(row)
            note(
                f"[{len(rows)}/{len(share)}] {job.objective} C={job.C:g}: "
                f"gap {describe_gap(model.outcome)}, {model.nonzero:,} nonzero, "
                f"dev {percent(model.outcome['dev_accuracy'])}, "
                + (how or f"{model.outcome['seconds']:.1f} s")
            )

    for (loss, penalty), group in groupby(share, key=lambda job: (job.loss, job.penalty)):
        path = list(group)
        for job in path:
            if journal.path_of(job).exists():
                finished(job, Model.load(journal.path_of(job)), "already done")
        settings = training.settings_from(options, loss, penalty, data.vocabulary)
        fit_jobs(path, settings, options, data, journal, finished)
    return rows


def _collect_models(cluster: Cluster, journal: Journal, owner_of: dict[Job, int]) -> None:
    """Brings the selected models to process 0, which need not share a disk with the others."""
    for job, owner in sorted(owner_of.items()):  # Both ends must agree on the order.
        if cluster.process_id == 0:
            content = cluster.links[owner].receive() if owner else journal.path_of(job).read_bytes()
            with replacing(journal.folder / f"{job.objective}.model") as file:
                file.write(content)
        elif cluster.process_id == owner:
            cluster.links[0].send(journal.path_of(job).read_bytes())
