"""The figures, from the saved rows alone."""

from pathlib import Path
from typing import Any

from matplotlib import ticker

from experiments.moore_denero.measures import SPACING, falls
from experiments.moore_denero.paper import TABLE_1, title
from experiments.plotting import panels, save, style
from experiments.running import Results, Row, column, where


def draw(results: Results, out: Path) -> None:
    if results.keys() & TABLE_1.keys():
        _figure_1(results, out / "figure1")
    if "control" in results:
        _control(results["control"], out / "control")
    if "every_C" in results:
        _every_C(results["every_C"], out / "every_C")
    if traces := [results[name] for name in ("gap", "search") if name in results]:
        _against_gap(traces, out / "gap")


def _curve(axes: Any, fits: list[Row], key: str, index: int, label: str) -> None:
    axes.plot(column(fits, "C"), column(fits, key), label=label, **style(index))
    if short := where(fits, converged=False):
        axes.plot(column(short, "C"), column(short, key), "kx", ms=9, label="not converged")


def _mark_whole_numbers(axes: Any) -> None:
    for C in 1, 2, 3, 4:
        axes.axvline(C, color="0.4", lw=0.8, ls=":")
    axes.set(xlabel="C", xticks=range(5), xlim=(0, 4.3))


def _count_axis(axes: Any) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=tuple(steps)))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter(ticker.NullFormatter())


def _figure_1(results: Results, path: Path) -> None:
    figure, (size, steps, accuracy) = panels(1, 3, width=4)
    for index, (objective, published) in enumerate(TABLE_1.items()):
        fits = where(results.get(objective, []), kind="fit")
        _curve(size, fits, "nonzero", index, title(objective))
        _curve(accuracy, fits, "dev_accuracy", index, title(objective))
        if objective == "hinge_l1":
            _curve(steps, fits, "nonzero", index, title(objective))
        size.plot(*published[:2], "*", color=style(index)["color"], mfc="none", ms=11)
    size.plot([], [], "k*", mfc="none", ms=11, label="the paper's Table 1 (another corpus)")
    for axes in size, accuracy:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlabel("C")
    _count_axis(size)
    _mark_whole_numbers(steps)
    size.set_title("Nonzero weights")
    steps.set(title="Nonzero weights, hinge + L1", ylim=(0, None))
    steps.yaxis.set_major_formatter("{x:,.0f}")
    accuracy.set_title("Dev accuracy")
    accuracy.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    save(figure, path, legend_columns=6)


def _control(rows: list[Row], path: Path) -> None:
    figure, axes = panels(1, 1, width=5.5)
    _curve(axes, where(rows, values="indicator"), "nonzero", 0, "indicators")
    _curve(axes, where(rows, values="random"), "nonzero", 4, "random values")
    _mark_whole_numbers(axes)
    _count_axis(axes)
    axes.set(title=f"Hinge + L1 on {rows[0]['examples']:,} tokens", ylabel="Nonzero weights")
    axes.set_xlim(0.7, 4.3)
    save(figure, path)


def _every_C(rows: list[Row], path: Path) -> None:
    figure, (size, fall) = panels(1, 2, width=5)
    size.plot(column(rows, "C"), column(rows, "nonzero"), label="nonzero weights")
    Cs, least, most = zip(*falls(rows), strict=True)
    fall.bar(Cs, most, 0.8 * SPACING, color="0.75", label="at most")
    fall.bar(Cs, least, 0.8 * SPACING, color="C1", label="at least")
    size.set(title=f"Hinge + L1 on {rows[0]['examples']:,} tokens", ylabel="Nonzero weights")
    fall.set(title="Proven fall in the weights' L1 norm")
    for axes in size, fall:
        _mark_whole_numbers(axes)
        axes.set(xlim=(0.4, 4.6), ylim=(0, None))
    save(figure, path)


def gaps_to_best_bound(row: Row, rows: list[Row]) -> list[float]:
    """Each round's gap to the best bound of any solver, since coordinate search proves little."""
    bound = max(r["objective"] * (1 - r["gap"]) for r in where(rows, penalty=row["penalty"]))
    return [1 - bound / objective for objective in column(row["rounds"], "objective")]


def _against_gap(traces: list[list[Row]], path: Path) -> None:
    figure, grid = panels(1, len(traces), width=10 / len(traces), squeeze=False)
    for rows, axes in zip(traces, grid[0], strict=True):
        for row in rows:
            name, look = title(f"hinge_{row['penalty']}"), style(row["penalty"] == "l2")
            if row["solver"] == "coordinate_search":
                name, look = f"{name}, coordinate search", style(2 + (row["penalty"] == "l2"))
            gaps = gaps_to_best_bound(row, rows)
            for key, label, line in ("nonzero", name, "-"), ("merged", None, "--"):
                # Until a solver beats the empty model, its best point has no place on a log scale.
                counts = [count or float("nan") for count in column(row["rounds"], key)]
                fill = "full" if label else "none"
                axes.plot(gaps, counts, line, label=label, fillstyle=fill, **look)
        axes.plot([], [], "--o", color="0.3", mfc="none", ms=4, label="identical features merged")
        axes.set(xscale="log", xlabel="Relative gap to the best bound found")
        axes.set_title(f"{rows[0]['examples']:,} tokens, C = {rows[0]['C']:g}")
        axes.invert_xaxis()
        _count_axis(axes)
    grid[0, 0].set_ylabel("Nonzero weights")
    save(figure, path, legend_columns=3)
