"""A model as one web page, with no script and nothing to fetch. matplotlib draws its figures."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from html import escape
from itertools import accumulate
from typing import Any

import numpy as np

from hingejax._display.plots import as_text
from hingejax._display.summaries import html_table
from hingejax.model import Model, answers
from hingejax.model.weights import dense_weights
from hingejax.tables.encoders import Dates, Encoder, Numbers
from hingejax.tables.featurizer import Featurizer

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; margin: 1em 0 }
th, td { padding: .15em 1.5em .15em 0; text-align: left; vertical-align: top;
  overflow-wrap: anywhere }
th { border-bottom: 1px solid } img { max-width: 100% }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_DRAWN = 60  # columns; and
_MOST_LINES = 8  # classes in one figure
_LISTED = 4  # times `top`, where one class has the table to itself


def write(
    model: Model, facts: Mapping[str, str], held_out: Sequence[Sequence[str]], top: int
) -> str:
    title = (
        f"A model of {model.metadata['table']['label']}" if "table" in model.metadata else "A model"
    )
    parts = [f"<h1>{escape(title)}</h1>"]
    if held_out:
        parts += ["<h2>Held-out figures</h2>", html_table(held_out[0], held_out[1:])]
    if bins := model.outcome.get("calibration"):
        parts += ["<h2>Calibration</h2>", _calibration(np.array(bins))]
    parts += ["<h2>Effects</h2>", f"<p>{escape(_meaning(model))}</p>", *_effects(model, top)]
    parts += ["<h2>Certificate</h2>", f"<p>{escape(_certificate(model))}</p>"]
    parts.append(html_table(["Setting or result", "Value"], facts.items()))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head><body>\n"
        + "\n".join(parts)
        + "\n</body></html>\n"
    )


def _meaning(model: Model) -> str:
    if model.task == "regression":
        is_count = model.settings.get("loss") == "poisson"
        return f"Each effect is added to the {'logarithm of the ' * is_count}amount."
    unit = "log-odds" if answers.has_probabilities(model.settings) else "score"
    if model.task == "classification" and len(model.labels) == 2:
        return f"Each effect is added to the {unit} of {model.labels[answers.positive(model)]!r}."
    return "Each effect is added to a label's score."


def _certificate(model: Model) -> str:
    objective, gap = model.outcome["objective"], model.outcome["gap"]
    verdict = (
        "The fit reached its tolerance"
        if model.outcome["converged"]
        else "The fit stopped short of its tolerance"
    )
    rounded = " The weights were rounded afterwards." * bool(model.settings.get("step"))
    return (
        f"{verdict}. Its objective was {objective:,.8g} at a duality gap of {gap:.1e}, so no "
        f"weights have an objective under {objective * (1 - gap):,.8g}.{rounded}"
    )


def _effects(model: Model, top: int) -> Iterator[str]:
    weights, labels = answers.leads(dense_weights(model), model), model.labels
    if model.task == "classification" and len(labels) == 2:
        weights, labels = weights[:, [answers.positive(model)]], [labels[answers.positive(model)]]
    if not model.nonzero:
        yield "<p>The model is empty: it gives every row the same answer.</p>"
    elif "table" not in model.metadata:
        yield _strongest(weights, model.features, labels, top)
        return
    encoders = Featurizer.of_model(model).encoders if model.nonzero else []
    blocks = np.split(weights, list(accumulate(len(encoder.keys) for encoder in encoders)))
    # The columns that can move a score furthest come first.
    ranked = sorted(zip(encoders, blocks[:-1], strict=True), key=lambda pair: -abs(pair[1]).max())
    for rank, (encoder, block) in enumerate(ranked):
        yield f"<h3>{escape(encoder.column + encoder.infix.rstrip('=').replace('.', ': '))}</h3>"
        if isinstance(encoder, Numbers) and rank < _MOST_DRAWN:
            yield _curve(encoder, block, labels)
        else:
            yield _strongest(block, encoder.names, labels, top)


def _strongest(weights: np.ndarray, names: Sequence[str], labels: Sequence[str], top: int) -> str:
    rows = []
    for label, column in zip(labels, weights.T, strict=True):
        count = min(top * (_LISTED if len(labels) == 1 else 1), np.count_nonzero(column))
        order = np.argsort(-abs(column), kind="stable")[:count]
        rows += [
            ("" if rank else label, names[j], f"{column[j]:+.3g}") for rank, j in enumerate(order)
        ]
    table = html_table(["For", "Feature", "Weight"], rows)
    return (
        table
        if len(labels) <= _MOST_LINES
        else f"<details><summary>By label</summary>{table}</details>"
    )


def _curve(encoder: Numbers, weights: np.ndarray, labels: Sequence[str]) -> str:
    spread = encoder.mean + encoder.deviation * np.array([-2.0, 2.0])
    low, high = (encoder.knots[0], encoder.knots[-1]) if encoder.curve == "splines" else spread
    values = np.linspace(min([low, *encoder.knots]), max([high, *encoder.knots]), 400)
    effects = _sums(encoder, np.append(values, np.nan), weights)
    shown = np.argsort(-np.ptp(effects, axis=0), kind="stable")[:_MOST_LINES]
    figure, axes = _figure()
    places: Any = values
    if isinstance(encoder, Dates):
        places = [datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days) for days in values]
    lines = axes.plot(places, effects[:-1, shown])
    axes.set(xlabel=as_text(encoder.column), ylabel="Effect")
    if len(labels) > 1:
        axes.legend(lines, [as_text(labels[k]) for k in shown], fontsize="small")
    image = _image(figure, f"The effect of {encoder.column}")
    if Numbers.IS_MISSING not in encoder.keys:
        return image
    return image + html_table(
        ["For", "Effect of a missing value"], [(labels[k], f"{effects[-1, k]:+.3g}") for k in shown]
    )


def _sums(encoder: Encoder, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    rows, columns, entries = encoder.encode(values)
    sums = np.zeros((len(values), weights.shape[1]))
    np.add.at(sums, rows, entries[:, None] * weights[columns])
    return sums


def _calibration(bins: np.ndarray) -> str:
    figure, axes = _figure()
    said, right, count = bins.T
    axes.plot([0, 1], [0, 1], color="0.7", linestyle="--")
    axes.errorbar(said, right, np.sqrt(said * (1 - said) / count), marker="o", capsize=2)
    axes.set(xlabel="Probability given", ylabel="Share that was so")
    rows = [(f"{p:.1%}", f"{share:.1%}", f"{n:,.0f}") for p, share, n in bins]
    table = html_table(["Probability given", "Share that was so", "Held-out rows"], rows)
    return _image(figure, "Calibration on held-out rows") + table


def _figure() -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.grid(alpha=0.3)
    return figure, axes


def _image(figure: Any, description: str) -> str:
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none"}):  # so that any script has its glyphs
        figure.savefig(file := io.BytesIO(), format="svg")
    source = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">'
