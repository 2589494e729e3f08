"""Each encoder of a table in ONNX's operators: from a raw column to its part of the scores."""

import math
from typing import Any

import numpy as np

from hingejax.tables.encoders import MISSING, Categories, Dates, Encoder, Numbers, as_value
from hingejax.tables.ngrams import PLAIN_WORD, NGrams, PlainWords
from hingejax.tables.table import folded

_PADDING = "#"  # No plain word has punctuation.


def scores_of_column(graph: Any, encoder: Encoder, weights: np.ndarray) -> str:
    if isinstance(encoder, Numbers):
        return _numbers(graph, encoder, weights)
    if type(encoder) is Categories:
        return _categories(graph, encoder, weights)
    if isinstance(encoder, PlainWords):
        return _words(graph, encoder, weights)
    if isinstance(encoder, NGrams):
        raise ValueError(
            f"the column {encoder.column!r} holds text, and ONNX has no operator that normalizes "
            "Unicode as its n-grams do; train with --ngrams=plain"
        )
    raise ValueError(f"the column {encoder.column!r} holds lists, which no input of ONNX does")


def _numbers(graph: Any, encoder: Numbers, kept: np.ndarray) -> str:
    weights = np.zeros((len(encoder.all_keys), kept.shape[1]))
    weights[[encoder.all_keys.index(key) for key in encoder.keys]] = kept
    (slope, if_missing), others = weights[:2], weights[2:]
    raw, mean = graph.number(encoder.column), np.float64(encoder.mean)
    present = graph("Equal", [raw, raw])  # Older runtimes have IsNaN for float32 only.
    value = graph("Where", [present, raw, mean])
    terms = [graph("Mul", [graph("Sub", [value, mean]), slope / encoder.deviation])]
    knots = np.array(encoder.knots, float)
    if isinstance(encoder, Dates):
        periods = np.repeat([encoder.DAYS[cycle] for cycle in encoder.cycles], 2)
        angles = graph("Mul", [value, 2 * math.pi / periods])
        waves = graph("Sin", [graph("Add", [angles, np.resize([0, math.pi / 2], len(periods))])])
        terms.append(graph("MatMul", [waves, others]))
    elif encoder.curve:
        # A curve is its first height, and each rise as far as the value has climbed it.
        if encoder.curve == "steps":
            climbed = graph.real(graph("Greater", [value, knots]))
        else:
            shares = graph("Div", [graph("Sub", [value, knots[:-1]]), np.diff(knots)])
            climbed = graph("Min", [graph("Max", [shares, np.zeros(1)]), np.ones(1)])
        terms.append(graph("Add", [graph("MatMul", [climbed, np.diff(others, axis=0)]), others[0]]))
    return graph("Where", [present, graph("Sum", terms), if_missing])


def _categories(graph: Any, encoder: Categories, weights: np.ndarray) -> str:
    """ONNX compares strings exactly, so each category is listed in its usual spellings."""
    spellings = {"", "TRUE", "True", "true", "FALSE", "False", "false"}
    for key in {*encoder.keys, *map(as_value, map(folded, encoder.keys))} - {MISSING}:
        spellings |= {key, key.lower(), key.upper(), key.title(), key.capitalize(), f"{key}.0"}
    known = {text: found[0] for text in sorted(spellings) if (found := encoder.columns_of(text))}
    rows = graph(
        "LabelEncoder",
        [graph.strings(encoder.column)],
        "ai.onnx.ml",
        keys_strings=list(known),
        values_int64s=list(known.values()),
        default_int64=len(weights),
    )
    return graph("Gather", [np.vstack([weights, 0 * weights[:1]]), rows])


def _words(graph: Any, encoder: PlainWords, weights: np.ndarray) -> str:
    texts = graph(
        "StringNormalizer", [graph.strings(encoder.column)], case_change_action="LOWER", locale="C"
    )
    # With a mark at each end, even an empty text has tokens.
    words = graph(
        "Tokenizer",
        [texts],
        "com.microsoft",
        mark=1,
        mincharnum=1,
        pad_value=_PADDING,
        tokenexp=PLAIN_WORD,
    )
    is_word = graph(
        "LabelEncoder",
        [words],
        "ai.onnx.ml",
        keys_strings=[_PADDING, "\x02", "\x03"],
        values_int64s=[0, 0, 0],
        default_int64=1,
    )
    count = graph("ReduceSum", [graph.real(is_word), np.array([1])])
    total = graph("Max", [graph("Sub", [graph("Add", [count, count]), np.ones(1)]), np.ones(1)])
    order = sorted(range(len(encoder.keys)), key=lambda column: " " in encoder.keys[column])
    counts = graph(
        "TfIdfVectorizer",
        [words],
        mode="TF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=0,
        pool_strings=[word for column in order for word in encoder.keys[column].split(" ")],
        ngram_counts=[0, sum(" " not in key for key in encoder.keys)],
        ngram_indexes=order,
    )
    frequencies = graph("Sqrt", [graph("Div", [graph.real(counts), total])])
    return graph("MatMul", [frequencies, weights * (encoder.idf / encoder.scale)[:, None]])
