"""A model as a function of a row of numbers, which is all that other programs' formats hold."""

import re
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from hingejax._ranking import has_probabilities, has_sigmoids
from hingejax.model import Model
from hingejax.tables.encoders import Numbers
from hingejax.tables.featurizer import Featurizer


class Linear(NamedTuple):
    """`scores = (x - means) / deviations @ weights + intercept`, with `x = row[positions]`.

    Attributes:
        inputs: the names of a row's numbers, or None if they are svmlight's indices.
        first_index: the svmlight index of a row's first number.
        positions: the places in a row that have a weight.
        if_missing: for a table, what a missing value adds in place of its own term.
        has_sigmoids: whether the probabilities are sigmoids over their sum, and not a softmax.
    """

    labels: list[str]
    has_probabilities: bool
    intercept: np.ndarray
    weights: np.ndarray
    positions: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    inputs: list[str] | None
    first_index: int = 1
    if_missing: np.ndarray | None = None
    has_sigmoids: bool = False

    @classmethod
    def of_model(cls, model: Model, first_index: int | None = None) -> Self:
        if "word_counts" in model.metadata:
            raise ValueError(
                "only a model on numeric features can be exported, and this is a tagger"
            )
        count = len(model.features)
        linear = cls(
            model.labels,
            has_probabilities(model.settings),
            model.intercept,
            model.weights.toarray(),
            np.arange(count),
            np.zeros(count),
            np.ones(count),
            model.features,
            has_sigmoids=has_sigmoids(model.settings),
        )
        indexed = all(re.fullmatch("[0-9]{1,19}", name) for name in model.features)
        if first_index is not None and ("table" in model.metadata or not indexed):
            raise ValueError("--first_index is for numbered features, and this model's have names")
        if "table" in model.metadata:
            return linear._on_columns(Featurizer.of_model(model))
        if indexed:
            first = _first_index(model, first_index)
            positions = np.array([int(name) - first for name in model.features], dtype=np.int64)
            return linear._replace(positions=positions, inputs=None, first_index=first)
        return linear

    def _on_columns(self, featurizer: Featurizer) -> Self:
        for name in featurizer.needed_columns:
            if (kind := featurizer.columns[name]) != "numbers":
                raise ValueError(
                    "only a model on numeric features can be exported, "
                    f"and this one's column {name!r} holds {kind}"
                )
        inputs = [name for name, kind in featurizer.columns.items() if kind == "numbers"]
        place_of = {name: place for place, name in enumerate(inputs)}
        encoders = [encoder for encoder in featurizer.encoders if isinstance(encoder, Numbers)]
        shape = len(encoders), len(self.labels)
        parts = {Numbers.VALUE: np.zeros(shape), Numbers.IS_MISSING: np.zeros(shape)}
        features = ((row, key) for row, encoder in enumerate(encoders) for key in encoder.keys)
        for (row, key), weights in zip(features, self.weights, strict=True):
            parts[key][row] = weights
        return self._replace(
            weights=parts[Numbers.VALUE],
            if_missing=parts[Numbers.IS_MISSING],
            positions=np.array([place_of[encoder.column] for encoder in encoders], dtype=np.int64),
            means=np.array([encoder.mean for encoder in encoders]),
            deviations=np.array([encoder.deviation for encoder in encoders]),
            inputs=inputs,
        )

    @property
    def whole_labels(self) -> list[int] | None:
        """The labels as 32-bit numbers, if that is how they are written."""
        whole = all(re.fullmatch("0|-?[1-9][0-9]{0,8}", label) for label in self.labels)
        return [int(label) for label in self.labels] if whole else None


def log_sigmoid(node: Callable[[str, list[str]], str], scores: str, zero: str, one: str) -> str:
    """In ONNX's operators, as `min(s, 0) - log(1 + exp(-|s|))`, which cannot overflow."""
    odds = node("Exp", [node("Neg", [node("Abs", [scores])])])
    return node("Sub", [node("Min", [scores, zero]), node("Log", [node("Add", [one, odds])])])


def _first_index(model: Model, given: int | None) -> int:
    """A model names only the features that have a weight, so index 0 may be absent by chance."""
    profile = model.metadata.get("index_profile")
    if given == 1 and "0" in model.features:
        raise ValueError("--first_index cannot be 1, since this model has a feature 0")
    if given is not None:
        return given
    if "0" in model.features or "0" in (profile or ()):
        return 0
    if profile is None:
        raise ValueError(
            "this model does not record whether its features count from 0, as an estimator's "
            "columns do, or from 1, as svmlight's usually do; pass --first_index=0 or 1"
        )
    return 1
