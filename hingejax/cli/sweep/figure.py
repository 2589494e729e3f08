"""The sweep's figure: nonzero weights and the dev metric against C."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import IO, Any

_MARKERS = "osD^vP<>"  # So that the lines differ in print, and not by colour alone.


def draw_sweep(rows: Sequence[Mapping[str, Any]], heading: str, file: IO[bytes]) -> None:
    """Writes a PNG of the rows of results.json. `heading` names their metric."""
    from matplotlib import ticker
    from matplotlib.figure import Figure  # Slow to import; unlike pyplot, it needs no display.

    measure = "dev_metric" if "metric" in rows[0] else "dev_accuracy"
    figure = Figure(figsize=(9, 4), layout="constrained")
    size, quality = figure.subplots(1, 2, sharex=True)
    octaves = math.log2(max(row["C"] for row in rows) / min(row["C"] for row in rows))
    size.set_xscale("log", base=2 if octaves <= 8 else 10)
    # An empty model has no place on a plain log scale.
    size.set_yscale("log" if all(row["nonzero"] for row in rows) else "symlog")
    objectives = dict.fromkeys((row["loss"], row["penalty"]) for row in rows)
    for objective, marker in zip(objectives, cycle(_MARKERS)):
        path = [row for row in rows if (row["loss"], row["penalty"]) == objective]
        Cs, label = [row["C"] for row in path], "+".join(objective)
        size.plot(Cs, [row["nonzero"] for row in path], marker=marker, markersize=4, label=label)
        quality.plot(Cs, [row[measure] for row in path], marker=marker, markersize=4)
    for axes, key in (size, "nonzero"), (quality, measure):
        for label, marker, marked in (
            ("selected", "o", [row for row in rows if row["selected"]]),
            ("not converged", "x", [row for row in rows if not row["converged"]]),
        ):
            if marked:
                points = [row["C"] for row in marked], [row[key] for row in marked]
                axes.plot(*points, f"k{marker}", fillstyle="none", markersize=10, label=label)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlabel("C (larger regularizes more)")
        axes.grid(alpha=0.3)
    size.set_ylabel("Nonzero weights")
    quality.set_ylabel(heading)
    if measure == "dev_accuracy":
        quality.yaxis.set_major_formatter(ticker.PercentFormatter(xmax=1))
    handles, labels = size.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(file, format="png", dpi=150)
