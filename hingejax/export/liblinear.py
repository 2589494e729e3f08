"""LIBLINEAR's model file: a header, then a line of weights for each feature index from 1."""

import warnings

import numpy as np

from hingejax.export.linear import Inputs, whole_labels
from hingejax.model import Model, answers
from hingejax.model.weights import dense_weights
from hingejax.tables.encoders import Numbers
from hingejax.tables.featurizer import Featurizer

MAX_WEIGHTS = 2**26


def write(model: Model, first_index: int | None = None) -> tuple[bytes, list[str]]:
    """The file, and what its user must know that it cannot say."""
    inputs, settings = Inputs.of(model, first_index), model.settings
    if model.task != "classification" or settings.get("offset") or settings.get("threshold"):
        raise ValueError(
            "LIBLINEAR's file holds a classifier without an offset or a threshold; export to ONNX"
        )
    if inputs.width * len(model.labels) > MAX_WEIGHTS:
        raise ValueError(
            f"LIBLINEAR's file holds zeros too, and {inputs.width:,} features by "
            f"{len(model.labels)} classes are over the limit of {MAX_WEIGHTS:,} weights"
        )
    weights = _with_bias(model, inputs)
    labels = whole_labels(model, 32) or list(range(len(model.labels)))
    # The solver's name tells LIBLINEAR the layout, and whether to offer probabilities. Past two
    # classes its own are sigmoids, so a softmax model offers none.
    solver = "L2R_LR" if answers.has_sigmoids(settings) else "MCSVM_CS"
    if len(labels) == 2:
        solver = "L2R_LR" if answers.has_probabilities(settings) else "L2R_L1LOSS_SVC_DUAL"
        # It has one score, which if positive means its first label. A tie must go to our first.
        weights = weights[:, 1:] if answers.has_sigmoids(settings) else np.diff(weights)
        labels = labels[::-1]
    lines = [
        f"solver_type {solver}",
        f"nr_class {len(labels)}",
        f"label {' '.join(map(str, labels))}",
        f"nr_feature {inputs.width}",
        "bias 1",
        "w",
        *(" ".join(map(repr, row.tolist())) for row in weights),
    ]
    if inputs.first_index == 0:
        warnings.warn(
            "this model counts features from 0 and LIBLINEAR from 1: add 1 to each index in the "
            "rows that you give it",
            stacklevel=2,
        )
    notes = [f"Features: {_numbered(inputs.names, 1)}."] if inputs.names else []
    notes += [] if whole_labels(model, 32) else [f"Labels: {_numbered(model.labels, 0)}."]
    return "".join(f"{line}\n" for line in lines).encode(), notes


def _with_bias(model: Model, inputs: Inputs) -> np.ndarray:
    """The last line is the bias: the weights of a feature that is always 1."""
    weights = np.vstack([np.zeros((inputs.width, len(model.labels))), model.intercept])
    if "table" not in model.metadata:
        weights[inputs.positions] = dense_weights(model)
        return weights
    featurizer = Featurizer.of_model(model)
    for encoder in featurizer.encoders:
        kind = featurizer.columns[encoder.column]
        if type(encoder) is Numbers and (encoder.incomplete or Numbers.IS_MISSING in encoder.keys):
            kind = "missing values, which LIBLINEAR would take for zeros"
        elif kind == "numbers" and list(encoder.keys) != [Numbers.VALUE]:
            kind = "a curve, as it does not with --curves=none"
        if kind != "numbers":
            raise ValueError(
                "LIBLINEAR's file holds a weight for each number, and this model's column "
                f"{encoder.column!r} holds {kind}; export to ONNX"
            )
    for encoder, row in zip(featurizer.encoders, dense_weights(model), strict=True):
        assert isinstance(encoder, Numbers) and inputs.names
        weights[inputs.names.index(encoder.column)] = row / encoder.deviation
        weights[-1] -= encoder.mean * row / encoder.deviation
    return weights


def _numbered(names: list[str], start: int) -> str:
    return ", ".join(f"{number} is {name!r}" for number, name in enumerate(names, start))
