"""Figures and tables, from the saved rows alone."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from experiments.ng.irrelevant import PENALTIES, TARGET_ERROR, THETAS, examples_needed
from experiments.plotting import panels, save, style
from experiments.running import Results, Row, column, show, where


def report(results: Results, out: Path) -> None:
    reporters = {
        "irrelevant": _irrelevant,
        "complexity": _complexity,
        "rotation": _rotation,
        "radius": _radius,
    }
    for name, rows in results.items():
        reporters[name](rows, out / name)
    show(
        "Certificates",
        ("part", "fits", "unconverged", "largest gap"),
        (_certificates(name, rows) for name, rows in results.items()),
    )


def _certificates(name: str, rows: list[Row]) -> tuple[str, ...]:
    gaps = np.concatenate([np.ravel(row["gaps"]) for row in rows])
    return name, f"{len(gaps):,}", f"{sum(column(rows, 'unconverged')):,}", f"{gaps.max():.1e}"


def _band(axes: Any, rows: list[Row], key: str, index: int, label: str | None = None) -> None:
    """The mean over trials against the number of features, within two standard errors."""
    values, features = np.array(column(rows, key)), column(rows, "features")
    mean, spread = values.mean(axis=1), 2 * values.std(axis=1, ddof=1) / np.sqrt(values.shape[1])
    axes.plot(features, mean, label=label, **style(index))
    axes.fill_between(
        features, mean - spread, mean + spread, color=style(index)["color"], alpha=0.2, lw=0
    )
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.minorticks_off()


def _irrelevant(rows: list[Row], path: Path) -> None:
    figure, grid = panels(2, 3, sharex=True, sharey="row")
    table = []
    for name, (top, bottom) in zip(THETAS, grid.T, strict=True):
        for index, penalty in enumerate(PENALTIES):
            if curve := where(rows, experiment=name, penalty=penalty):
                _band(top, curve, "error", index, f"{penalty.upper()}: mean ± 2 standard errors")
                _band(bottom, curve, "log_loss", index)
                cells = (
                    f"{row['features']}: {row['mean_error']:.1%} / {np.mean(row['log_loss']):.2f}"
                    for row in curve
                )
                table.append((name, penalty, ", ".join(cells)))
        top.set_title(name.capitalize())
        bottom.set_xlabel("Features")
    grid[0, 0].set(ylabel="Misclassification", ylim=(0, None))
    grid[0, 0].yaxis.set_major_formatter(PercentFormatter(1))
    grid[1, 0].set(ylabel="Log loss", ylim=(0, None))
    save(figure, path)
    show("Irrelevant features", ("experiment", "penalty", "features: error / log loss"), table)


def _complexity(rows: list[Row], path: Path) -> None:
    figure, grid = panels(1, 2, width=4.6)
    table = []
    for index, (penalty, axes) in enumerate(zip(PENALTIES, grid, strict=True)):
        own = where(rows, penalty=penalty)
        features = np.unique(column(own, "features"))
        needed = np.array([examples_needed(where(own, features=n)) for n in features])
        features, needed = features[np.isfinite(needed)], needed[np.isfinite(needed)]
        if len(features) < 2:
            continue
        axes.plot(features, needed, ls="", **style(index) | {"markersize": 6}, zorder=3)
        dense, fits = np.geomspace(features[0], features[-1]), []
        # Both laws are fitted to both penalties, so that either can fail.
        for law, shape, line in ("a + b log n", np.log, "-"), ("a + b n", np.asarray, ":"):
            fitted = np.polynomial.Polynomial.fit(shape(features), needed, 1).convert()
            axes.plot(dense, fitted(shape(dense)), line, color="0.4", label=f"best fit of {law}")
            explained = 1 - np.var(needed - fitted(shape(features))) / np.var(needed)
            fits.append(f"a={fitted.coef[0]:.1f} b={fitted.coef[1]:.3g} R2={explained:.3f}")
        axes.set(xscale="log", xlabel="Features, n", title=penalty.upper(), ylim=(0, None))
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()
        cells = (f"{n}: {m:,.0f}" for n, m in zip(features, needed, strict=True))
        table.append((penalty, ", ".join(cells), *fits))
    title = f"Examples needed for {TARGET_ERROR:.0%} error"
    grid[0].set_ylabel(title)
    save(figure, path)
    show(title, ("penalty", "features: examples", "a + b ln n", "a + b n"), table)


def _rotation(rows: list[Row], path: Path) -> None:
    figure, grid = panels(1, 4, width=3.2)
    table = []
    for row, axes in zip(rows, grid, strict=False):
        name, changed = f"{row['loss']} + {row['penalty'].upper()}", row["predictions_changed"]
        axes.plot(*row["scores"], ls="", alpha=0.5, **style(PENALTIES.index(row["penalty"])))
        axes.set(title=f"{name}\n{changed:.1%} of predictions change", xlabel="Test score")
        errors = (f"{np.mean(row[key]):.1%}" for key in ("error", "rotated_error"))
        table.append((name, f"{row['largest_score_change']:.1e}", f"{changed:.2%}", *errors))
    grid[0].set_ylabel("Test score after a rotation")
    save(figure, path)
    header = "objective", "largest score change", "predictions changed", "error", "error, rotated"
    show("Rotation", header, table)


def _radius(rows: list[Row], path: Path) -> None:
    figure, grid = panels(1, 3)
    titles = {"radius": "Radius of the data", "margin": "Margin found", "error": "Test error"}
    for axes, (key, title) in zip(grid, titles.items(), strict=True):
        _band(axes, rows, key, 1, "hinge + L2: mean ± 2 standard errors")
        axes.set(title=title, xlabel="Features, of which one is relevant", ylim=(0, None))
    grid[2].yaxis.set_major_formatter(PercentFormatter(1))
    save(figure, path)
    table = ([str(row["features"]), *(f"{np.mean(row[k]):.3f}" for k in titles)] for row in rows)
    show("Support vector machine", ("features", *titles), table)
