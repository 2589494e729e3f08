"""Why a model's weights are zero: section 6 of Moore and DeNero (2011), as measurements.

Each function takes a `model`, which is a `Solution`, a `Model`, a multiclass scikit-learn
classifier or an array of weights (features by classes), and the unweighted examples that it was
trained on: `X`, with a column for each of the model's features, and `y` as class indices.

An example's hinge loss is the highest of one line per class: zero for its label, and
`1 + s[k] - s[y]` for a rival. No solver lands exactly on a kink, so a line within `tolerance` of
the highest counts as tied with it. That one number decides both when a margin is exactly 1 and
when two rivals are tied. The default suits a gap of 1e-3; try a few, and report the one used.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
import scipy.sparse

from hingejax._fitting import checks
from hingejax.losses import Hinge, multiclass

__all__ = [
    "Census",
    "Cutoff",
    "census",
    "count_cutoff",
    "hinge_derivatives",
    "identical_features",
    "support_vectors",
]

_TOLERANCE = 0.01
ByWeight = Annotated[np.ndarray, "features classes"]
ByClass = Annotated[np.ndarray, "examples classes"]


class Census(NamedTuple):
    """How many weights are of each kind. The kinds do not overlap, and all but one are zeros."""

    untouched: int  # the loss is flat, as every example meets one of the paper's three conditions
    cancelled: int  # the loss is flat, as the examples' slopes cancel
    kinked: int  # the loss has a kink, and falls in neither direction
    sloped: int  # the loss falls in one direction: only the penalty can hold the weight at zero
    nonzero: int


class Cutoff(NamedTuple):
    rare_features: int
    nonzero: int  # weights of those features; under L1, an optimum has none


def hinge_derivatives(
    model: Any, X: Any, y: Any, *, tolerance: float = _TOLERANCE
) -> tuple[ByWeight, ByWeight]:
    """The left and the right derivative of the summed hinge loss in every weight.

    >>> left, right = hinge_derivatives(np.array([[1.0, 0.0]]), [[1.0]], [0])  # a margin of 1
    >>> left.tolist(), right.tolist()
    ([[-1.0, 0.0]], [[0.0, 1.0]])
    """
    X = checks.features(X)
    return _derivatives(X, *_highest_lines(model, X, y, tolerance))


def support_vectors(
    model: Any, X: Any, y: Any, *, tolerance: float = _TOLERANCE
) -> Annotated[np.ndarray, "support"]:
    """The indices of the examples whose margin is 1 or less.

    >>> support_vectors(np.array([[1.0, 0.0]]), [[2.0], [1.0], [0.5]], [0, 0, 0]).tolist()
    [1, 2]
    """
    return np.flatnonzero(_supporting(*_highest_lines(model, checks.features(X), y, tolerance)))


def census(model: Any, X: Any, y: Any, *, tolerance: float = _TOLERANCE) -> Census:
    """Sorts the weights by the shape of the hinge loss around them.

    An example leaves a weight untouched if it lacks the feature, or has a margin above 1, or the
    weight's class is neither its label nor one of its best rivals.

    >>> census(np.array([[1.0, 0.0], [0.0, 0.0]]), [[1.0, 0.0], [2.0, 1.0]], [0, 0])
    Census(untouched=2, cancelled=0, kinked=1, sloped=0, nonzero=1)
    """
    X = checks.features(X)
    highest, targets = _highest_lines(model, X, y, tolerance)
    left, right = _derivatives(X, highest, targets)
    involved = (highest | targets) & _supporting(highest, targets)[:, None]
    reach = _sum_by_feature(abs(X), involved)
    # Sums of real-valued features cancel only up to rounding.
    rounding = 1e-12 * reach
    zero = _weights(model, X) == 0
    flat = zero & (np.abs(left) <= rounding) & (np.abs(right) <= rounding)
    lowest = zero & (left <= rounding) & (right >= -rounding)
    kinds = flat & (reach == 0), flat & (reach > 0), lowest & ~flat, zero & ~lowest, ~zero
    return Census(*(int(kind.sum()) for kind in kinds))


def count_cutoff(model: Any, X: Any, C: float) -> Cutoff:
    """Checks that a feature seen fewer than C times has no weight, as L1 demands at an optimum.

    A feature's count is the sum of its absolute values, so the claim covers any features.

    >>> count_cutoff(np.array([[1.0, 0.0], [0.0, 0.0]]), [[1.0, 0.0], [1.0, 1.0]], C=1.5)
    Cutoff(rare_features=1, nonzero=0)
    """
    X = checks.features(X)
    rare = abs(X).sum(axis=0) < checks.number("C", C)
    return Cutoff(int(rare.sum()), int(np.count_nonzero(_weights(model, X)[rare])))


def identical_features(X: Any) -> scipy.sparse.csr_array:
    """A 0/1 matrix with a row for each set of identical columns of X.

    L1 is indifferent to how such features share a weight, so its count of nonzeros is arbitrary.
    `identical_features(X) @ weights` gives each set's total, which no such sharing changes.

    >>> identical_features([[1, 0, 1], [0, 1, 0]]).toarray()
    array([[1., 0., 1.],
           [0., 1., 0.]])
    """
    X = scipy.sparse.csc_array(checks.features(X))
    columns = zip(*(np.split(part, X.indptr[1:-1]) for part in (X.indices, X.data)), strict=True)
    seen: dict[tuple[bytes, bytes], int] = {}
    sets = [seen.setdefault((rows.tobytes(), data.tobytes()), len(seen)) for rows, data in columns]
    return scipy.sparse.csr_array((np.ones(len(sets)), (sets, np.arange(len(sets)))))


def _weights(model: Any, X: Any) -> ByWeight:
    weights = model.coef_.T if hasattr(model, "coef_") else getattr(model, "weights", model)
    weights = weights.toarray() if scipy.sparse.issparse(weights) else weights
    weights = checks.finite_array("model", weights)
    if weights.ndim != 2 or len(weights) != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} features, but the weights have shape {weights.shape}")
    return weights


def _highest_lines(model: Any, X: Any, y: Any, tolerance: float) -> tuple[ByClass, ByClass]:
    """Which classes attain each example's loss, and which is its label."""
    weights = _weights(model, X)
    if weights.shape[1] < 2:
        raise ValueError("hinge loss needs a column of weights for each class, as `fit` returns")
    labels, classes = checks.labels(y, X.shape[0], Hinge(), weights.shape[1])
    targets = Hinge().targets(labels, classes)
    intercept = np.asarray(getattr(model, "intercept", getattr(model, "intercept_", 0.0)))
    lines = multiclass.lines(X @ weights + intercept, labels)
    tolerance = checks.number("tolerance", tolerance, zero=True)
    return lines >= lines.max(axis=1, keepdims=True) - tolerance, targets


def _supporting(highest: ByClass, targets: ByClass) -> Annotated[np.ndarray, "examples"]:
    return (highest & ~targets).any(axis=1)


def _derivatives(X: Any, highest: ByClass, targets: ByClass) -> tuple[ByWeight, ByWeight]:
    # Raising a score lifts the maximum if its line is among the highest. Lowering it drops the
    # maximum only if no other line is there. A negative feature swaps the two.
    alone = highest & (highest.sum(axis=1, keepdims=True) == 1)
    middle = _sum_by_feature(X, highest.astype(np.int8) + alone - 2 * targets.astype(np.int8)) / 2
    half_jump = _sum_by_feature(abs(X), highest & ~alone) / 2
    return middle - half_jump, middle + half_jump


def _sum_by_feature(X: Any, by_class: np.ndarray) -> ByWeight:
    """`X.T @ by_class`, where only the support vectors' few entries are not zero."""
    sums = scipy.sparse.csr_array(by_class.T, dtype=float) @ X
    return (sums.toarray() if scipy.sparse.issparse(sums) else sums).T
