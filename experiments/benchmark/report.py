"""Tables and the plot, drawn from whatever results are stored."""

from collections import defaultdict
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.console import Console
from rich.markdown import Markdown

from experiments.benchmark.bench import Bench
from experiments.benchmark.cells import ABSENT
from experiments.benchmark.suites import SUITES
from experiments.benchmark.suites.cases import PAPER_C, fit
from experiments.benchmark.trial import NEAR, OURS, Trial

_SMALLEST_ERROR = 1e-5
_COLOURS = {OURS: "C0", "LIBLINEAR": "C1", "cyanure": "C2"}


def write(out: Path, shown: list[str]) -> None:
    """Prints the tables in `shown`, and writes all of them and the plot to `out`."""
    bench = Bench(out)
    tables = {name: _table(bench, name) for name in SUITES}
    heading = f"Cores: {' or '.join(map(str, sorted(bench.core_counts)))}.\n"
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
    figure = Figure(figsize=(10, 7), layout="constrained")
    figure.suptitle("EWT: error against time, conversion included")
    figure.supxlabel("seconds")
    figure.supylabel("objective / best known - 1")
    panels = figure.subplots(2, 2, sharey=True).flat
    for axes, objective in zip(panels, PAPER_C, strict=True):
        trial = fit("ewt", objective)
        axes.set(title=f"{objective}, C = {PAPER_C[objective]:g}", yscale="log")
        axes.axhline(NEAR, color="grey", linestyle=":")
        _draw(axes, bench, trial)
        axes.set_xlim(left=0)
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
    figure.savefig(file, dpi=120)


def _draw(axes: Axes, bench: Bench, trial: Trial) -> None:
    """A peer that keeps no log of its progress gets one point for each setting."""
    optimum, curves = bench.optimum(trial), defaultdict[str, list](list)
    for other, result in bench.results.items():
        if other.problem == trial.problem and result.objectives:
            last = [] if other.method == OURS else [(result.seconds, result.objectives[0])]
            curves[other.method] += result.trace or last
    for method, points in curves.items():
        if points:
            seconds, objectives = zip(*sorted(points), strict=True)
            errors = [max(objective / optimum - 1, _SMALLEST_ERROR) for objective in objectives]
            axes.plot(seconds, errors, ".-", color=_COLOURS.get(method, "C3"), label=method)
    if (ours := bench.results.get(trial)) and ours.gap is not None:
        axes.plot(ours.seconds, ours.gap, "*C0", markersize=12, label="certified by hingejax")
