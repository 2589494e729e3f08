"""Tables and the plot, drawn from whatever results are stored."""

import math
from dataclasses import replace
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.console import Console
from rich.markdown import Markdown

from experiments.benchmark.bench import Bench
from experiments.benchmark.cells import ABSENT
from experiments.benchmark.search import runs
from experiments.benchmark.suites import EWT_CASES, SUITES, fit
from experiments.benchmark.trial import NEAR, OURS, Trial

_SMALLEST_ERROR = 1e-5
_COLOURS = {OURS: "C0", "LIBLINEAR": "C1", "cyanure": "C2"}


def write(out: Path, shown: list[str]) -> None:
    """Prints the tables in `shown`, and writes all of them and the plot to `out`."""
    bench = Bench(out)
    tables = {name: _table(bench, name) for name in SUITES}
    devices = sorted({result.device for result in bench.results.values()} - {""})
    cores = " or ".join(map(str, sorted(bench.core_counts)))
    heading = f"Device: {'; '.join(devices)}. Cores: {cores}.\n"
    (out / "tables.md").write_text("\n".join([heading, *tables.values()]))
    Console(width=180).print(Markdown("\n".join(tables[name] for name in shown)))
    _plot(bench, out / "error_against_time.png")


def _table(bench: Bench, name: str) -> str:
    rows = list(SUITES[name](bench))
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns)] if rows else []
    lines += [[row.get(column, ABSENT) for column in columns] for row in rows]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"## {name}\n\n{SUITES[name].__doc__}\n\n{table}"


def _plot(bench: Bench, file: Path) -> None:
    figure = Figure(figsize=(12, 7), layout="constrained")
    figure.suptitle("EWT: error against time, conversion and compilation included")
    figure.supxlabel("seconds")
    figure.supylabel("objective / best known - 1")
    panels = figure.subplots(2, 3, sharey=True).T.flat
    for axes, ((objective, C), peers) in zip(panels, EWT_CASES.items(), strict=True):
        axes.set(title=f"{objective}, C = {C:g}", yscale="log")
        axes.axhline(NEAR, color="grey", linestyle=":")
        trial = fit("ewt", objective, C)
        _draw_ours(axes, bench, trial)
        for peer, *_ in peers:
            _draw_peer(axes, bench, replace(trial, method=peer))
        axes.set_xlim(left=0)
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
    figure.savefig(file, dpi=120)


def _curve(axes: Axes, points: list[tuple[float, float]], optimum: float, method: str) -> None:
    seconds, objectives = zip(*points, strict=True)
    errors = [max(objective / optimum - 1, _SMALLEST_ERROR) for objective in objectives]
    axes.plot(seconds, errors, ".-", color=_COLOURS.get(method, "C3"), label=method)


def _draw_ours(axes: Axes, bench: Bench, trial: Trial) -> None:
    if (result := bench.results.get(trial)) and result.trace:
        _curve(axes, result.trace, bench.optimum(trial), OURS)
        if result.gap is not None:
            axes.plot(result.seconds, result.gap, "*C0", markersize=12, label="its certified gap")


def _draw_peer(axes: Axes, bench: Bench, trial: Trial) -> None:
    """A peer that keeps no log of its progress gets one point for each setting."""
    points = []
    for _, result, error in runs(bench, trial):
        if result.outcome == "capped":
            colour = _COLOURS.get(trial.method, "C3")
            axes.axvline(result.seconds, c=colour, ls="--", label=f"{trial.method} cut off")
        elif math.isfinite(error):
            points += [*result.trace[:-1], (result.seconds, result.objectives[0])]
    if points:
        _curve(axes, points, bench.optimum(trial), trial.method)
