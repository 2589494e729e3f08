"""One look for every figure: legible in print, and without colour."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00")


def style(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index], "marker": "os^Dv"[index], "markersize": 4}


def panels(rows: int, columns: int, width: float = 3.7, **sharing: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * columns, 3.1 * rows + 0.6), layout="constrained")
    grid = figure.subplots(rows, columns, **sharing)
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def save(figure: Figure, path: Path, legend_columns: int = 4) -> None:
    """Adds one legend for all the panels, and writes a PNG and a PDF."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(
            entries.values(),
            entries.keys(),
            loc="outside lower center",
            ncols=legend_columns,
            frameon=False,
        )
    for suffix in ".png", ".pdf":
        figure.savefig(path.with_suffix(suffix), dpi=150)
