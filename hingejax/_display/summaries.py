"""A few named facts about a result, for `repr`, for a notebook and for the commands."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

Facts = Mapping[str, str]
SHARES = (
    "accuracy",
    "balanced_accuracy",
    "macro_f1",
    "micro_f1",
    "precision",
    "recall",
    "coverage",
)
_ACRONYMS = {"f1": "F1", "auc": "AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R2"}
_LONGEST = 60  # characters of one fact in a `repr`


class Shown:
    """A result that prints, and shows in a notebook, as its `facts`."""

    def facts(self) -> dict[str, str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(type(self).__name__, self.facts())

    def _repr_html_(self) -> str:
        return as_html(type(self).__name__, self.facts())


def as_text(kind: str, facts: Facts) -> str:
    shown = (
        text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..." for text in facts.values()
    )
    return (
        f"{kind}({', '.join(f'{name}: {text}' for name, text in zip(facts, shown, strict=True))})"
    )


def as_html(kind: str, facts: Facts) -> str:
    return html_table([kind, ""], facts.items())


def html_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def row(tag: str, cells: Sequence[Any]) -> str:
        # Jupyter would set what lies between two dollar signs as mathematics.
        texts = (html.escape(str(cell)).replace("$", "<span>$</span>") for cell in cells)
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return f"<table><thead>{row('th', headings)}</thead><tbody>{body}</tbody></table>"


def span(values: Any, format: str) -> str:
    """One number, or the range of many."""
    low, high = (
        f"{end.item():{format}}" for end in (np.min(np.asarray(values)), np.max(np.asarray(values)))
    )
    return low if low == high else f"{low} to {high}"


def metric_name(metric: str) -> str:
    return " ".join(_ACRONYMS.get(word, word) for word in metric.split("_"))


def metric_value(metric: str, value: float | None) -> str:
    if value is None or value != value:
        return "-"
    return f"{value:.2%}" if metric in SHARES else f"{value:#.4g}".rstrip(".")


def of_model(model: Any) -> dict[str, str]:
    outcome, settings = model.outcome, model.settings
    facts = {
        "status": "converged" if outcome.get("converged") else "not converged",
        "gap": f"{outcome.get('gap', float('nan')):.1e}",
        "task": model.task,
        **{name: str(settings[name]) for name in ("loss", "penalty", "C") if name in settings},
        "nonzero": f"{model.nonzero:,}",
        "features": f"{len(model.features):,}",
        "labels": " ".join(map(repr, model.labels[:20])),
    }
    for metric in [name for name in outcome.get("held_out", {}) if name not in ("by", "examples")][
        :2
    ]:
        facts[f"held-out {metric_name(metric)}"] = metric_value(metric, outcome["held_out"][metric])
    return facts
