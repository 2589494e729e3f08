"""What the exporters share: where a model's features stand in a row of numbers, and its labels."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from hingejax.model import Model
from hingejax.tables.featurizer import Featurizer


class Inputs(NamedTuple):
    """The row of numbers that an exported model takes.

    Attributes:
        names: of the numbers, or None if they are svmlight's indices.
        width: how many there were in training.
        first_index: the svmlight index of the first.
        positions: where each of the model's features stands. A table's are found by column.
    """

    names: list[str] | None
    width: int
    first_index: int = 1
    positions: np.ndarray = np.zeros(0, np.int64)

    @classmethod
    def of(cls, model: Model, first_index: int | None = None) -> Self:
        if "word_counts" in model.metadata:
            raise ValueError(
                "only a model of a table or of numbers can be exported, and this is a tagger"
            )
        indexed = all(re.fullmatch("[0-9]{1,19}", name) for name in model.features)
        if first_index is not None and ("table" in model.metadata or not indexed):
            raise ValueError("--first_index is for numbered features, and this model's have names")
        if "table" in model.metadata:
            featurizer = Featurizer.of_model(model)
            names = [
                name for name, kind in featurizer.columns.items() if kind in ("numbers", "dates")
            ]
            names += [featurizer.offset.column] if featurizer.offset else []
            return cls(names, len(names))
        if not indexed:
            return cls(model.features, len(model.features), 1, np.arange(len(model.features)))
        first, profile = _first_index(model, first_index), model.metadata.get("index_profile", ())
        last = max(map(int, [*model.features, *profile]), default=first)
        positions = np.array([int(name) - first for name in model.features], np.int64)
        return cls(None, last - first + 1, first, positions)


def whole_labels(model: Model, bits: int) -> list[int] | None:
    """The labels as numbers of so many bits, if that is how they are written."""
    if not all(re.fullmatch("0|-?[1-9][0-9]{0,18}", str(label)) for label in model.labels):
        return None
    numbers = [int(label) for label in model.labels]
    return numbers if max(map(abs, numbers)) < 2 ** (bits - 1) else None


def log_sigmoid(node: Callable[..., str], scores: str, zero: Any, one: Any) -> str:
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
