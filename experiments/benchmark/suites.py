"""The comparisons. Each asks the bench for its trials and yields the rows of one table.

A suite's docstring is its table's caption.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from experiments.benchmark import cells
from experiments.benchmark.bench import Bench
from experiments.benchmark.cells import ABSENT, Row
from experiments.benchmark.search import Run, cheapest
from experiments.benchmark.trial import NEAR, OURS, Result, Trial

Rows = Iterator[Row]

PAPER_C = {"hinge+l2": 0.125, "hinge+l1": 0.125, "log+l2": 1.0, "log+l1": 1.0}
LIBLINEAR_DEFAULT = 0.1
# For each case on EWT, the peers with their first setting and their cap in seconds.
EWT_CASES: dict[tuple[str, float], list[tuple[str, float | None, float]]] = {
    ("hinge+l2", 0.125): [("LIBLINEAR", LIBLINEAR_DEFAULT, 600)],
    ("hinge+l2", 4.0): [("LIBLINEAR", LIBLINEAR_DEFAULT, 60)],
    ("hinge+l1", 0.125): [],
    ("hinge+l1", 4.0): [],
    ("log+l2", 1.0): [("cyanure", NEAR, 120), ("sklearn-lbfgs-iterations", None, 60)],
    ("log+l1", 1.0): [("sklearn-saga-epochs", 1, 720)],
}
HIGHS = ["HiGHS-simplex", "HiGHS-ipm"]
LOOP_PEERS = {
    "hinge+l2": ["LIBLINEAR"],
    "hinge+l1": HIGHS,
    "log+l2": ["cyanure", "sklearn-lbfgs", "sklearn-newton-cholesky"],
    "log+l1": ["cyanure", "sklearn-saga"],
}


def fit(dataset: str, objective: str, C: float | None = None, tol: float = NEAR) -> Trial:
    return Trial("fit", dataset, objective, (C or PAPER_C[objective],), setting=tol)


def grid(count: int) -> tuple[float, ...]:
    return tuple(np.geomspace(16, 0.125, count).round(6).tolist())


def _case(trial: Trial) -> Row:
    return {"Problem": trial.objective, "C": f"{trial.Cs[0]:g}"}


def _shape(bench: Bench, dataset: str) -> str:
    prepared = bench.results.get(Trial("prepare", dataset))
    return prepared.note if prepared else ABSENT


def _contest(bench: Bench, ours: Trial, peer: str, first: float | None, cap: float) -> Run | None:
    if np.isnan(optimum := bench.optimum(ours)):
        return None
    goals = (optimum * (1 + NEAR),)
    return cheapest(bench, replace(ours, method=peer, setting=first, cap=cap, goals=goals))


def ewt(bench: Bench) -> Rows:
    """EWT, to within 1e-3 of the optimum. "Over" marks a peer that did not get there."""
    for (objective, C), peers in EWT_CASES.items():
        trial = fit("ewt", objective, C)
        ours = bench.result(trial)
        yield _case(trial) | {"Solver": OURS} | cells.summary(ours)
        if peers:
            bench.result(replace(trial, setting=NEAR / 10))  # pins down the optimum
        for peer, first, cap in peers:
            if run := _contest(bench, trial, peer, first, cap):
                setting = run.trial.setting or run.result.iterations
                yield (
                    _case(trial)
                    | {"Solver": f"{peer} ({setting:g})"}
                    | cells.summary(run.result)
                    | {"Error": f"{run.error:.1e}" if run.result.finished else ABSENT}
                    | {"Their time / ours": cells.speedup(ours, NEAR, run.result, run.reached)}
                )


def yardsticks(bench: Bench) -> Rows:
    """EWT, against a peer's time on the L2 problem of the same loss, at its default tolerance."""
    liblinear = replace(fit("ewt", "hinge+l2"), method="LIBLINEAR", setting=LIBLINEAR_DEFAULT)
    cyanure = replace(fit("ewt", "log+l2"), method="cyanure")
    for trial, peer in [
        (fit("ewt", "hinge+l2"), liblinear),
        (fit("ewt", "hinge+l1", tol=1e-2), liblinear),
        (fit("ewt", "hinge+l1"), liblinear),
        (fit("ewt", "hinge+l1", C=4.0), liblinear),
        (fit("ewt", "log+l1"), cyanure),
    ]:
        ours, theirs = bench.result(trial), bench.result(replace(peer, cap=300))
        finished = bool(theirs and theirs.finished)
        yield _case(trial) | {
            "Tolerance": f"{trial.setting:g}",
            "Seconds": cells.seconds(ours),
            "Gap": cells.gap(ours),
            "Against": f"{peer.method}, {peer.objective}, C = {peer.Cs[0]:g}",
            "Their seconds": cells.seconds(theirs),
            "Their time / ours": cells.speedup(ours, trial.setting or NEAR, theirs, finished),
        }


def sparsity(bench: Bench) -> Rows:
    """Nonzero weights on EWT at the default tolerance, and at one ten times tighter."""
    for objective in ("hinge+l2", "hinge+l1", "log+l1"):
        loose, tight = (bench.result(fit("ewt", objective, tol=tol)) for tol in (NEAR, NEAR / 10))
        yield _case(fit("ewt", objective)) | {
            "At 1e-3": cells.count(loose),
            "At 1e-4": cells.count(tight),
            "Ratio": cells.ratio(loose, tight, "nonzero"),
            "Tighter gap": cells.gap(tight),
            "Its seconds": cells.seconds(tight),
        }


def highs(bench: Bench) -> Rows:
    """Hinge + L1 at C = 0.125 on slices of EWT, in seconds. HiGHS solves its LP exactly."""
    standing = list(HIGHS)
    for stride in (3200, 1600, 800, 400, 200, 100):
        trial = fit(f"ewt~{stride}", "hinge+l1")
        ours = bench.result(trial)
        row = {"Tokens x features x tags": _shape(bench, trial.dataset)}
        row |= {
            OURS: cells.seconds(ours),
            "Compilation aside": cells.seconds(ours, compilation=False),
        }
        row |= {"Gap": cells.gap(ours)}
        for peer in list(standing):
            theirs = bench.result(replace(trial, method=peer, setting=None, cap=20))
            row[peer] = cells.seconds(theirs)
            if theirs and not theirs.finished:
                standing.remove(peer)
        yield row
        if not standing:
            return


def paths(bench: Bench) -> Rows:
    """12 values of C from 16 to 0.125 on a fifth of EWT, in seconds, compilation aside."""
    for objective in PAPER_C:
        path, separate = (
            bench.result(Trial(measure, "ewt~5", objective, grid(12), setting=NEAR))
            for measure in ("compiled_path", "separate")
        )
        yield {
            "Problem": objective,
            "Path": cells.seconds(path, compilation=False),
            "Separate fits": cells.seconds(separate, compilation=False),
            "Ratio": cells.ratio(path, separate, "running"),
            "Path's worst gap": cells.gap(path),
            "Separate worst gap": cells.gap(separate),
        }


def vmap(bench: Bench) -> Rows:
    """64 values of C from 16 to 0.125, to 1e-6: one `vmap` against the fastest peer's loop."""
    for dataset in ("wine", "breast_cancer"):
        for objective, peers in LOOP_PEERS.items():
            trial = Trial("vmap", dataset, objective, grid(64), setting=1e-6)
            if not (ours := bench.result(trial)):
                continue
            if dataset == "breast_cancer" and trial.loss == "log":
                peers = [*peers, "LIBLINEAR"]  # its log loss is ours when there are two classes
            row = {
                "Data": dataset,
                "Problem": objective,
                "Seconds": cells.seconds(ours, compilation=False),
                "Compiling": cells.figure(ours.compiling),
                "Worst gap": cells.gap(ours),
            }
            yield row | (_fastest_loop(bench, trial, ours, peers) if ours.finished else {})


def _fastest_loop(bench: Bench, trial: Trial, ours: Result, peers: list[str]) -> Row:
    # Our objectives are at least the optima, so these goals are no harder than our own.
    goals = np.array(ours.objectives) * (1 + 1e-6)
    cap = 10 if trial.objective == "hinge+l1" else 3
    loop = replace(trial, measure="loop", setting=None, cap=cap, goals=tuple(goals))
    loops = {peer: bench.result(replace(loop, method=peer)) for peer in peers}
    ran = {peer: result for peer, result in loops.items() if result and result.seconds}
    absent = [f"{peer}: {cells.seconds(loops[peer])}" for peer in peers if peer not in ran]
    row = {"No time from": "; ".join(absent)} if absent else {}
    if not ran:
        return row
    peer, best = min(ran.items(), key=lambda item: item[1].seconds)
    return {
        "Fastest peer": f"{peer} {best.note}".strip(),
        "Its seconds": cells.seconds(best),
        "Their time / ours": cells.speedup(ours, 1e-6, best, best.finished, "running"),
    } | row


def paper(bench: Bench) -> Rows:
    """CRAFT and EWT together, the size of the paper's corpus, to a gap of 1e-3."""
    reading = bench.result(Trial("read", "paper"))
    yield {"Problem": "read and featurize", "C": ABSENT} | cells.summary(reading)
    for objective in PAPER_C:
        large, small = (bench.result(fit(dataset, objective)) for dataset in ("paper", "ewt"))
        row = _case(fit("paper", objective)) | cells.summary(large)
        yield row | {"Time / EWT's": cells.ratio(large, small)}


def paper_path(bench: Bench) -> Rows:
    """12 values of C from 16 to 0.125 on CRAFT and EWT. Log + L2 has the most to keep."""
    result = bench.result(Trial("path", "paper", "log+l2", grid(12), setting=NEAR))
    yield {"Problem": "log+l2"} | cells.summary(result)


def growth(bench: Bench) -> Rows:
    """From a tenth of CRAFT and EWT to all of it. Each growth is a multiple of the tenth's."""
    datasets = ["paper~10", "paper~3", "paper"]
    for objective in PAPER_C:
        results = [bench.result(fit(dataset, objective)) for dataset in datasets]
        sizes = [bench.results.get(Trial("prepare", dataset)) for dataset in datasets]
        passes = [
            Result(seconds=result.running / result.iterations)
            if result and result.iterations
            else None
            for result in results
        ]
        for dataset, result, size, one_pass in zip(datasets, results, sizes, passes, strict=True):
            yield {
                "Problem": objective,
                "Tokens x features x tags": _shape(bench, dataset),
                "Seconds a pass": cells.seconds(one_pass),
                "Peak GiB": cells.memory(result),
                "Gap": cells.gap(result),
                "Data growth": cells.ratio(size, sizes[0], "nonzero"),
                "Pass growth": cells.ratio(one_pass, passes[0]),
                "Memory growth": cells.ratio(result, results[0], "peak_bytes"),
            }


def others(bench: Bench) -> Rows:
    """The same defaults on other data, to a gap of 1e-3."""
    for dataset in ("banking77", "vietnamese", "wolof", "digits", "wide"):
        for objective in PAPER_C:
            result = bench.result(trial := fit(dataset, objective))
            row = {"Data": dataset, "Examples x features x classes": _shape(bench, dataset)}
            yield row | _case(trial) | cells.summary(result)


def small(bench: Bench) -> Rows:
    """The first fit of a process on iris, a second at another C, and the command's help."""
    for objective in PAPER_C:
        trial = fit("iris", objective, C=1.0)
        first, second = bench.result(trial), bench.result(replace(trial, measure="refit"))
        yield {"Task": objective, "Seconds": cells.seconds(first), "Again": cells.seconds(second)}
    yield {"Task": "hingejax --help", "Seconds": cells.seconds(bench.result(Trial("help")))}


def cluster(bench: Bench) -> Rows:
    """`hingejax sweep` on EWT, four objectives at C = 4 and 2, each process pinned to a core."""
    results = [bench.result(Trial("sweep", "ewt", Cs=(4.0, 2.0), setting=n)) for n in (1, 2)]
    for processes, result in enumerate(results, start=1):
        yield {
            "Processes": str(processes),
            "Seconds": cells.seconds(result),
            "Worst gap": cells.gap(result),
            "Speed-up": cells.ratio(results[0], result),
        }


_ALL = ewt, yardsticks, sparsity, highs, paths, vmap, paper, paper_path, growth, others, small
SUITES: dict[str, Callable[[Bench], Rows]] = {suite.__name__: suite for suite in (*_ALL, cluster)}
