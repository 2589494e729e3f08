"""What goes through JAX: `solve` under `vmap`, and accelerators."""

from dataclasses import replace

from experiments.benchmark import cells
from experiments.benchmark.bench import Bench
from experiments.benchmark.cells import ABSENT, Row, Rows
from experiments.benchmark.suites.cases import EVERYDAY_PEERS, PAPER_C, data, fit, grid, race
from experiments.benchmark.trial import NEAR, Result, Trial

_LOOP_PEERS = EVERYDAY_PEERS | {
    "log+l2": ["sklearn-newton-cholesky", "cyanure", "sklearn-lbfgs", "LIBLINEAR"],
    "log+l1": ["LIBLINEAR", "cyanure", "sklearn-saga"],
}


def _compiling(result: Result | None) -> str:
    return cells.figure(result.details[0]["compiling"]) if result and result.details else ABSENT


def vmap_ewt(bench: Bench) -> Rows:
    """C = 4, 1 and 0.25 on a fifth of EWT: `solve` under `vmap`, against a loop of `fit`."""
    for objective in ("hinge+l1", "log+l2"):
        trial = Trial("vmap", "ewt~5", objective, grid(3, 4, 0.25), setting=NEAR)
        batch, loop = bench.result(trial), bench.result(replace(trial, measure="separate"))
        yield {
            "Problem": objective,
            "vmap": cells.seconds(batch),
            "Compiling before": _compiling(batch),
            "Loop": cells.seconds(loop),
            "Ratio": cells.ratio(batch, loop),
            "Worst gap": cells.gap(batch),
        }


def vmap(bench: Bench) -> Rows:
    """64 values of C from 16 to 0.125, to 1e-6: one `vmap` against the fastest peer's loop."""
    for dataset in ("wine", "breast_cancer"):
        for objective, peers in _LOOP_PEERS.items():
            trial = Trial("vmap", dataset, objective, grid(64), setting=1e-6)
            if not ((ours := bench.result(trial)) and ours.finished):
                continue
            # Our objectives are at least the optima, so these goals are no harder than our own.
            goals = [objective * (1 + 1e-6) for objective in ours.objectives]
            theirs = bench.result(race(trial, peers, 3, goals))
            row = {"Data": dataset, "Problem": objective, "Compiling before": _compiling(ours)}
            yield row | cells.contest(ours, theirs, 1e-6)


def _beside_kernel(bench: Bench, on_device: Trial, on_cpu: Trial) -> Row:
    result, kernel = bench.result(on_device), bench.result(on_cpu)
    return data(bench, on_device.dataset) | {
        "Problem": on_device.objective,
        "Values of C": str(len(on_device.Cs)),
        "Device": result.note if result and result.finished else ABSENT,
        "Seconds": cells.seconds(result),
        "Compiling before": _compiling(result),
        "Gap": cells.gap(result),
        "Peak GiB": cells.memory(result),
        "The kernel's seconds": cells.seconds(kernel),
        "Its gap": cells.gap(kernel),
    }


def device(bench: Bench) -> Rows:
    """JAX's first device beside the kernel, to 1e-3: one fit, and 64 values of C at once."""
    for dataset, C in ("tall-classes", 10.0), ("sparse", 1.0):
        for objective in PAPER_C:
            single = replace(fit(dataset, objective, C), cap=20)
            batch = Trial("path", dataset, objective, grid(64, 16 * C, C), setting=NEAR, cap=40)
            yield _beside_kernel(bench, replace(single, measure="on_device"), single)
            yield _beside_kernel(bench, replace(batch, measure="solve_path"), batch)


def backends(bench: Bench) -> Rows:
    """The JAX solvers beside the kernel, to 1e-3, on every fiftieth sentence of EWT and on all."""
    for dataset in "ewt~50", "ewt":
        for objective in PAPER_C:
            single = fit(dataset, objective)
            yield _beside_kernel(bench, replace(single, measure="on_device"), single)


def batch(bench: Bench) -> Rows:
    """32 values of C on digits, in JAX: `solve_path` against a loop of `solve`."""
    for objective in PAPER_C:
        trial = Trial("solve_path", "digits", objective, grid(32, 1000, 10), setting=NEAR, cap=60)
        together, loop = bench.result(trial), bench.result(replace(trial, measure="solve_each"))
        yield {
            "Problem": objective,
            "solve_path": cells.seconds(together),
            "Compiling before": _compiling(together),
            "Loop": cells.seconds(loop),
            "Loop / solve_path": cells.ratio(loop, together),
            "Worst gap": cells.gap(together),
        }
