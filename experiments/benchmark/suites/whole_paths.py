"""Fits over many values of C."""

from dataclasses import replace

from experiments.benchmark import cells
from experiments.benchmark.bench import Bench
from experiments.benchmark.cells import ABSENT, Row, Rows
from experiments.benchmark.suites.cases import PAPER_C, data, grid, race
from experiments.benchmark.trial import NEAR, OURS, Result, Trial


def paths(bench: Bench) -> Rows:
    """12 values of C from 16 to 0.125 on a fifth of EWT, in seconds, with the same cores."""
    for objective in PAPER_C:
        path, separate = (
            bench.result(Trial(measure, "ewt~5", objective, grid(12), setting=NEAR))
            for measure in ("path", "separate")
        )
        yield {
            "Problem": objective,
            "Path": cells.seconds(path),
            "Separate fits": cells.seconds(separate),
            "Ratio": cells.ratio(path, separate),
            "Path's worst gap": cells.gap(path),
            "Separate worst gap": cells.gap(separate),
        }


def ranges(bench: Bench) -> Rows:
    """`fit_path(between=...)` over two decades of C, to 1e-3, in units of one fit in that range."""
    for dataset, top in ("breast_cancer", 30), ("digits", 1000), ("ewt~50", 16), ("ewt", 16):
        for objective in PAPER_C:
            trial = Trial("between", dataset, objective, grid(5, top, top / 100), setting=NEAR)
            whole, five = bench.result(trial), bench.result(replace(trial, measure="separate"))
            one = five and replace(five, seconds=five.seconds / len(trial.Cs))
            yield data(bench, dataset) | {
                "Problem": objective,
                "Seconds": cells.seconds(whole),
                "Its fits": f"{whole.details[0]['fits']}" if whole and whole.details else ABSENT,
                "Cost in separate fits": cells.ratio(whole, one),
                "Worst gap": cells.gap(whole),
            }


def _whole_path(bench: Bench, dataset: str, objective: str, peer: str, cap: float) -> Row:
    prepared = bench.prepared(dataset)
    if not (prepared and prepared.details):
        return data(bench, dataset)
    largest = prepared.details[0]["largest_C"]
    trial = Trial("path", dataset, objective, grid(50, largest, largest / 100), setting=NEAR)
    ours, tight, theirs = bench.result(trial), bench.result(replace(trial, setting=NEAR / 10)), None
    if tight and tight.finished:
        goals = [optimum * (1 + NEAR) for optimum in tight.objectives]
        theirs = bench.result(race(trial, [peer], cap, goals))
    return data(bench, dataset) | cells.contest(ours, theirs)


def specialists(bench: Bench) -> Rows:
    """Log + L1, each to within 1e-3: 50 values of C, from the empty model's to a hundredth."""
    for dataset in ("banking77-cards", "wide-binary"):
        yield _whole_path(bench, dataset, "log+l1", "celer", cap=10)
    for dataset in ("banking77", "wide"):
        yield _whole_path(bench, dataset, "log+l1", "adelie", cap=20)


def lasso(bench: Bench) -> Rows:
    """The lasso, each to within 1e-3: 50 values of C, from the empty model's to a hundredth."""
    for dataset in ("banking77-target", "wide-target", "tall-target"):
        for peer in ("sklearn-lasso_path", "celer"):
            yield _whole_path(bench, dataset, "gaussian+l1", peer, cap=8)


def _accuracy(result: Result | None) -> str:
    return f"{result.details[0]['accuracy']:.2%}" if result and result.details else ABSENT


def cv(bench: Bench) -> Rows:
    """Five folds, six values of C, and a refit. Peers keep their default tolerance."""
    contests = [
        ("log+l2", "LogisticRegressionCV"),
        ("hinge+l2", "GridSearchCV-crammer_singer"),
        ("squared_hinge+l2", "GridSearchCV"),
        ("hinge+l2", "GridSearchCV"),  # each with its default loss, which is not the same
    ]
    for dataset, Cs in [("banking77", grid(6, 5, 0.016)), ("digits", grid(6, 5_000, 0.05))]:
        for objective, peer in contests:
            ours, theirs = (
                bench.result(Trial("cv", dataset, objective, Cs, method, cap=60))
                for method in (OURS, peer)
            )
            speedup = ABSENT
            if ours and ours.finished and theirs and theirs.seconds:
                speedup = "over " * (not theirs.finished) + cells.figure(
                    theirs.seconds / ours.seconds
                )
                speedup = "not certified" if ours.details[0]["warnings"] else speedup
            yield {
                "Data": dataset,
                "Problem": objective,
                "Seconds": cells.seconds(ours),
                "Accuracy": _accuracy(ours),
                "Peer": peer.replace("GridSearchCV", "GridSearchCV over LinearSVC"),
                "Its seconds": cells.seconds(theirs),
                "Its accuracy": _accuracy(theirs),
                "Their time / ours": speedup,
            }
