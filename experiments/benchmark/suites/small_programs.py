"""Whole programs, each with hingejax and with its peers, from the first call."""

from experiments.benchmark import cells
from experiments.benchmark.bench import Bench
from experiments.benchmark.cells import Rows
from experiments.benchmark.trial import OURS, OWN_LOSS, Trial


def _programs(bench: Bench, name: str, peers: list[str], size: float | None = None) -> Rows:
    trials = (Trial("program", name, method=each, setting=size, cap=90) for each in (OURS, *peers))
    results = {trial.method: bench.result(trial) for trial in trials}
    found = [value for result in results.values() if result for value in result.objectives]
    for method, result in results.items():
        row = {"Program": f"{name} {size or ''}", "Tool": method}
        row["First call"] = cells.seconds(result)
        if result and result.details:
            row["Second call"] = cells.figure(result.details[0]["again"])
        if result and result.objectives:
            row["Above the best objective"] = f"{result.objectives[0] / min(found) - 1:.1e}"
        yield row


def quantile(bench: Bench) -> Rows:
    """Quantile regression with L1, to 1e-6: built in, and as a loss of one's own."""
    for rows in 16_000, 160_000:
        yield from _programs(bench, "quantile", [OWN_LOSS, "sklearn", "CVXPY", "ReHLine"], rows)


def least_squares(bench: Bench) -> Rows:
    """Ridge regression and the lasso with an intercept, on so many dense features, to 1e-3."""
    for name in "ridge", "lasso":
        for features in 50, 1_000, 10_000:
            yield from _programs(bench, name, ["sklearn"], features)


def small_batches(bench: Bench) -> Rows:
    """Many small problems under `vmap`, beside jaxopt's L-BFGS and a loop of scikit-learn."""
    yield from _programs(bench, "episodes", ["jaxopt"])
    yield from _programs(bench, "bootstrap", ["sklearn"])
