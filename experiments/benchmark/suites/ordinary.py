"""The problems that people try first, and those on which a plain sweep crawls."""

from collections import Counter
from dataclasses import replace
from statistics import geometric_mean

from experiments.benchmark import cells
from experiments.benchmark.bench import Bench
from experiments.benchmark.campaign import draw
from experiments.benchmark.cells import ABSENT, Rows
from experiments.benchmark.datasets import HARD_CASES
from experiments.benchmark.suites.cases import EVERYDAY_PEERS, PAPER_C, case, data, fit, race
from experiments.benchmark.trial import IMPORTS, Result, Trial
from hingejax import Status

EVERYDAY = [
    ("breast_cancer", "hinge+l2", 1.0),
    ("digits", "hinge+l2", 1.0),
    ("digits", "log+l2", 1.0),
    ("banking77", "hinge+l2", 0.5),
    ("banking77", "log+l2", 0.05),
    ("banking77-few", "hinge+l2", 0.5),
    ("tall", "log+l1", 10.0),
    ("tall", "hinge+l2", 100.0),
    ("ewt-noun", "log+l1", 1.0),
    ("wide", "log+l2", 1.0),
    ("wide-binary", "hinge+l2", 1.0),
    ("wide-binary", "log+l1", 5.0),
    ("banking77-embedded", "hinge+l2", 0.5),
    ("banking77-embedded", "log+l2", 0.05),
    ("banking77-cards", "log+l1", 0.1),
    ("banking77-cards", "log+l2", 0.1),
    ("banking77-hashed", "log+l2", 0.1),
    ("separable", "hinge+l2", 0.1),
    ("separable", "log+l1", 1.0),
    ("imbalanced", "log+l2", 1.0),
    ("tall-classes", "log+l2", 1.0),
    ("tall-classes", "log+l1", 10.0),
    ("wolof", "hinge+l2", 0.5),
]
_INSTANT = 0.05  # seconds
_PATIENCE = 3.0  # seconds that a hard case may take before a peer is timed too
_CAMPAIGN = Trial("campaign", setting=4_000, cap=2_000)


def everyday(bench: Bench) -> Rows:
    """Our first call, against the best of scikit-learn and LIBLINEAR, to within 1e-3."""
    speedups, complete = [], True
    for dataset, objective, C in EVERYDAY:
        trial = fit(dataset, objective, C)
        ours = bench.result(replace(trial, cap=30))
        theirs = bench.result(race(trial, EVERYDAY_PEERS[objective], cap=8))
        yield data(bench, dataset) | case(trial) | cells.contest(ours, theirs)
        if not (ours and theirs and theirs.seconds and cells.certified(ours)):
            complete = False
        elif theirs.seconds > _INSTANT:
            speedups.append(theirs.seconds / ours.seconds)
    mean = cells.figure(geometric_mean(speedups)) if speedups else ABSENT
    yield {
        "Data": f"geometric mean of the {len(speedups)} where the peer takes over {_INSTANT} s",
        "Their time / ours": mean + ("" if complete else " (some cases are missing)"),
    }


def imports(bench: Bench) -> Rows:
    """Seconds to import, which no other table counts."""
    for library, statement in IMPORTS.items():
        result = bench.result(Trial("imports", method=library))
        yield {"Statement": f"`{statement}`", "Seconds": cells.seconds(result)}


def hard(bench: Bench) -> Rows:
    """Badly conditioned data, to a gap of 1e-3. Peers are timed where we take over 3 s."""
    for dataset in HARD_CASES:
        for objective in PAPER_C:
            trial = fit(dataset, objective, 1e-4 if dataset == "random_labels" else 1.0)
            ours, theirs = bench.result(replace(trial, cap=15)), None
            if ours and ours.seconds > _PATIENCE:
                # All that matters is whether a peer is faster.
                theirs = bench.result(race(trial, EVERYDAY_PEERS[objective], cap=ours.seconds))
            yield data(bench, dataset) | case(trial) | cells.contest(ours, theirs)
    blobs = bench.result(Trial("cv", "blobs", cap=30))
    warnings = f"{blobs.details[0]['warnings']} warnings" if blobs and blobs.details else ABSENT
    row = {"Data": "21 points of `make_blobs`", "Problem": "`SparseLinearClassifierCV()`"}
    yield row | {"Seconds": cells.seconds(blobs), "Gap": warnings}


def campaign(bench: Bench) -> Rows:
    """Drawn problems in one process: those that were not certified in time, and the totals."""
    result = bench.result(_CAMPAIGN)
    if not (result and result.details):
        yield {"Seed": "all", "Seconds": cells.seconds(result)}
        return
    verdicts = Counter[tuple[float, str]]()
    for one in result.details:
        drawn, status = draw(int(one["seed"])), Status(int(one["status"]))
        verdict = status.name.lower().replace("_", " ")
        if status == Status.CONVERGED and not cells.certified(Result(gap=one["gap"]), drawn.tol):
            verdict = "certified falsely"
        elif status == Status.CONVERGED and one["seconds"] > drawn.seconds:
            verdict = "late"
        elif status != Status.CONVERGED and one["no_minimum"]:
            verdict = "no minimum"
        verdicts[drawn.seconds, verdict] += 1
        if verdict != "converged":
            traits = dict(list(drawn._asdict().items())[drawn._fields.index("density") :])
            yield {
                "Seed": str(drawn.seed),
                "Problem": f"{drawn.loss}+{drawn.penalty}, C = {drawn.C:g}, tol = {drawn.tol:g}",
                "Examples x features x classes": (
                    f"{drawn.examples:,} x {drawn.features:,} x {drawn.classes}"
                ),
                "Traits": ", ".join(f"{name} {size:.2g}" for name, size in traits.items() if size),
                "Seconds": cells.figure(one["seconds"]),
                "Gap": f"{one['gap']:.1e}",
                "Outcome": verdict,
            }
    for (seconds, verdict), count in sorted(verdicts.items()):
        yield {"Seed": f"{count} of those with {seconds:g} s", "Outcome": verdict}


def shapes(bench: Bench) -> Rows:
    """500 fits of different shapes in one process."""
    result = bench.result(Trial("shapes", setting=500))
    if not (result and result.details):
        yield {"Fits": cells.seconds(result)}
    for point in result.details if result else []:
        yield {
            "Fits": str(point["fits"]),
            "Resident MiB": f"{point['bytes'] / 2**20:.1f}",
            "Mappings": str(point["mappings"]),
        }


def others(bench: Bench) -> Rows:
    """The paper's values of C on other data, to a gap of 1e-3."""
    for dataset in ("banking77", "vietnamese", "wolof", "digits", "wide"):
        for objective in PAPER_C:
            result = bench.result(trial := fit(dataset, objective))
            yield data(bench, dataset) | case(trial) | cells.summary(result)
