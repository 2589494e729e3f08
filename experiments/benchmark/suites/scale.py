"""The largest problems: thousands of classes, the paper's corpus, and several processes."""

from dataclasses import replace

from experiments.benchmark import cells
from experiments.benchmark.bench import Bench
from experiments.benchmark.cells import ABSENT, Rows
from experiments.benchmark.suites.cases import PAPER_C, case, data, fit, grid, race
from experiments.benchmark.trial import NEAR, Result, Trial


def classes(bench: Bench) -> Rows:
    """EWT labelled with XPOS, FEATS and DEPREL. LIBLINEAR has to reach our hinge + L2 objective."""
    trials = [replace(fit("ewt-fine", f"hinge+{name}", C=1.0), cap=300) for name in ("l2", "l1")]
    results, theirs = [bench.result(trial) for trial in trials], None
    if results[0] and cells.certified(results[0]):
        cap = 3.3 * max(result.seconds for result in results if result and cells.certified(result))
        theirs = bench.result(race(trials[0], ["LIBLINEAR"], cap, results[0].objectives))
    for trial, ours in zip(trials, results, strict=True):
        row = data(bench, trial.dataset) | case(trial)
        yield row | cells.summary(ours) | cells.contest(ours, theirs)


def paper(bench: Bench) -> Rows:
    """CRAFT and EWT together, the size of the paper's corpus, to a gap of 1e-3."""
    reading = bench.result(Trial("read", "paper"))
    yield {"Problem": "read and featurize", "C": ABSENT} | cells.summary(reading)
    for objective in PAPER_C:
        large, small = (bench.result(fit(dataset, objective)) for dataset in ("paper", "ewt"))
        row = case(fit("paper", objective)) | cells.summary(large)
        yield row | {"Time / EWT's": cells.ratio(large, small)}


def paper_path(bench: Bench) -> Rows:
    """12 values of C from 16 to 0.125 on CRAFT and EWT. Log + L2 has the most to keep."""
    result = bench.result(Trial("path", "paper", "log+l2", grid(12), setting=NEAR, cap=600))
    yield {"Problem": "log+l2"} | cells.summary(result)


def growth(bench: Bench) -> Rows:
    """From a tenth of CRAFT and EWT to all of it. Each growth is a multiple of the tenth's."""
    datasets = ["paper~10", "paper~3", "paper"]
    for objective in PAPER_C:
        results = [bench.result(fit(dataset, objective)) for dataset in datasets]
        sizes = [bench.results.get(Trial("prepare", dataset)) for dataset in datasets]
        passes = [
            Result(seconds=result.seconds / result.iterations)
            if result and result.iterations
            else None
            for result in results
        ]
        for dataset, result, size, one_pass in zip(datasets, results, sizes, passes, strict=True):
            yield {
                "Problem": objective,
                **data(bench, dataset),
                "Seconds a pass": cells.seconds(one_pass),
                "Peak GiB": cells.memory(result),
                "Gap": cells.gap(result),
                "Data growth": cells.ratio(size, sizes[0], "nonzero"),
                "Pass growth": cells.ratio(one_pass, passes[0]),
                "Memory growth": cells.ratio(result, results[0], "peak_bytes"),
            }


def cluster(bench: Bench) -> Rows:
    """`hingejax sweep` on EWT, four objectives at C = 4 and 2, each process pinned to a core."""
    results = [
        bench.result(Trial("sweep", "ewt", Cs=(4.0, 2.0), setting=n, cap=600)) for n in (1, 2)
    ]
    for processes, result in enumerate(results, start=1):
        yield {
            "Processes": str(processes),
            "Seconds": cells.seconds(result),
            "Worst gap": cells.gap(result),
            "Speed-up": cells.ratio(results[0], result),
        }
