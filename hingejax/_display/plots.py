"""Plots on matplotlib's axes. Each returns the axes that it drew on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hingejax._display.summaries import metric_name

_LONGEST_NAME = 40


def axes(given: Any, height: float = 4.0) -> Any:
    if given is not None:
        return given
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]


def as_text(name: Any) -> str:
    """matplotlib would set what lies between two dollar signs as mathematics."""
    text = str(name)
    return (text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…").replace(
        "$", r"\$"
    )


def largest_weights(
    weights: Any, features: Sequence[str], labels: Sequence[Any], top: int, ax: Any
) -> Any:
    weights = weights.toarray() if hasattr(weights, "toarray") else weights
    if len(labels) == 2 and np.array_equal(weights[:, 0], -weights[:, 1]):
        weights, labels = weights[:, 1:], labels[1:]
    order = np.argsort(-abs(weights), axis=None, kind="stable")[
        : min(top, np.count_nonzero(weights))
    ]
    rows, columns = np.unravel_index(order, weights.shape)
    names = [
        as_text(features[j]) + f" → {as_text(labels[k])}" * (len(labels) > 1)
        for j, k in zip(rows, columns, strict=True)
    ]
    ax, values = axes(ax, 1 + len(order) / 4), weights[rows, columns]
    ax.barh(range(len(order)), values, color=np.where(values > 0, "C0", "C3").tolist() or None)
    ax.set_yticks(range(len(order)), names)
    ax.invert_yaxis()
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_xlabel("Weight" + f" for {as_text(labels[0])}" * (len(labels) == 1))
    return ax


def against_C(ax: Any, quantity: str) -> Any:
    ax.set(xscale="log", xlabel="C (larger regularizes more)", ylabel=quantity)
    ax.grid(alpha=0.3)
    return ax


def weight_paths(Cs: np.ndarray, lines: np.ndarray, names: Sequence[str], ax: Any) -> Any:
    """A line for each column of `lines`. The first few have `names`, written at their free end."""
    ax = against_C(axes(ax), "Weight")
    ax.plot(Cs, lines[:, len(names) :], color="0.75", linewidth=0.7)
    drawn = ax.plot(Cs, lines[:, : len(names)]) if names else []
    ax.axhline(0, color="black", linewidth=0.8)
    ends, (low, high) = lines[Cs.argmin(), : len(names)], ax.get_ylim()
    # Names keep a line's height apart, and as near to their lines as that allows.
    spacing, order = (high - low) / 22, np.argsort(ends)
    steps = spacing * np.arange(len(names))
    heights = np.maximum.accumulate(ends[order] - steps) + steps
    heights -= np.mean(heights - ends[order]) if names else 0
    for index, height in zip(order, heights, strict=True):
        ax.annotate(
            as_text(names[index]),
            (Cs.min(), ends[index]),
            (1.03, height),
            textcoords=("axes fraction", "data"),
            color=drawn[index].get_color(),
            fontsize="small",
            va="center",
            arrowprops={
                "arrowstyle": "-",
                "color": drawn[index].get_color(),
                "linewidth": 0.5,
                "relpos": (0, 0.5),
            },
        )
    ax.invert_xaxis()  # as glmnet does, so that the model grows to the right
    return ax


def curve(Cs: np.ndarray, values: np.ndarray, quantity: str, ax: Any, errors: Any = None) -> Any:
    ax, order = against_C(axes(ax), quantity), np.argsort(Cs)
    ax.errorbar(
        Cs[order],
        values[order],
        None if errors is None else errors[order],
        marker="o",
        markersize=3,
        capsize=2,
        ecolor="0.6",
    )
    if not ax.xaxis_inverted():
        ax.invert_xaxis()
    return ax


def choice(
    Cs: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    sizes: np.ndarray,
    chosen: float,
    metric: str,
    ax: Any,
) -> Any:
    ax = curve(
        Cs,
        values,
        f"Held-out {metric_name(metric)}",
        ax,
        None if np.isnan(errors).all() else errors,
    )
    ax.axvline(chosen, color="black", linestyle=":", label=f"chosen: C = {chosen:.3g}")
    ax.legend()
    above, every = ax.secondary_xaxis("top"), -(-len(Cs) // 12)
    above.set_xticks(Cs[::every], [f"{size:,}" for size in sizes[::every]], fontsize="small")
    above.minorticks_off()
    above.set_xlabel("Nonzero weights")
    return ax


def closing_in(seconds: np.ndarray, objective: np.ndarray, bound: np.ndarray, ax: Any) -> Any:
    """Each as its distance from the other's last value, so that every digit shows."""
    ax, size = axes(ax), max(objective[-1], 1e-300)
    for name, distance in ("objective", objective - bound[-1]), ("bound", objective[-1] - bound):
        ax.step(seconds, np.maximum(distance / size, 1e-16), where="post", marker=".", label=name)
    ax.set(yscale="log", xlabel="Seconds, without compilation", ylabel="Relative error, at most")
    ax.grid(alpha=0.3)
    ax.legend()
    return ax
