"""LIBLINEAR's model file: a header, then a line of weights for each feature index from 1."""

import warnings

import numpy as np

from hingejax.export.linear import Linear

MAX_WEIGHTS = 2**26


def write(linear: Linear) -> tuple[bytes, list[str]]:
    """The file, and what its user must know that it cannot say."""
    width = len(linear.inputs) if linear.inputs else int(linear.positions.max(initial=0)) + 1
    if width * len(linear.labels) > MAX_WEIGHTS:
        raise ValueError(
            f"LIBLINEAR's file holds zeros too, and {width:,} features by {len(linear.labels)} "
            f"classes are over the limit of {MAX_WEIGHTS:,} weights"
        )
    # The last line is the bias: the weights of a feature that is always 1.
    weights = np.zeros((width + 1, len(linear.labels)))
    weights[linear.positions] = linear.weights / linear.deviations[:, None]
    weights[-1] = linear.intercept - linear.means @ weights[linear.positions]
    labels = linear.whole_labels or list(range(len(linear.labels)))
    # The solver's name tells LIBLINEAR the layout, and whether to offer probabilities. Past two
    # classes its own are sigmoids, so a softmax model offers none.
    solver = "L2R_LR" if linear.has_sigmoids else "MCSVM_CS"
    if len(labels) == 2:
        solver = "L2R_LR" if linear.has_probabilities else "L2R_L1LOSS_SVC_DUAL"
        # It has one score, which if positive means its first label. A tie must go to our first.
        weights, labels = weights[:, 1:] if linear.has_sigmoids else np.diff(weights), labels[::-1]
    lines = [
        f"solver_type {solver}",
        f"nr_class {len(labels)}",
        f"label {' '.join(map(str, labels))}",
        f"nr_feature {width}",
        "bias 1",
        "w",
        *(" ".join(map(repr, row.tolist())) for row in weights),
    ]
    _warn_of_differences(linear)
    return "".join(f"{line}\n" for line in lines).encode(), _notes(linear)


def _notes(linear: Linear) -> list[str]:
    notes = []
    if linear.inputs:
        notes.append(f"Features: {_numbered(linear.inputs, 1)}.")
    if not linear.whole_labels:
        notes.append(f"Labels: {_numbered(linear.labels, 0)}.")
    return notes


def _numbered(names: list[str], start: int) -> str:
    return ", ".join(f"{number} is {name!r}" for number, name in enumerate(names, start))


def _warn_of_differences(linear: Linear) -> None:
    if linear.first_index == 0:
        warnings.warn(
            "this model counts features from 0 and LIBLINEAR from 1: add 1 to each index in the "
            "rows that you give it",
            stacklevel=3,
        )
    if linear.if_missing is not None and linear.if_missing.any():
        warnings.warn(
            "this model has weights for missing values, which LIBLINEAR would take for zeros: "
            "only complete rows get the same prediction",
            stacklevel=3,
        )
