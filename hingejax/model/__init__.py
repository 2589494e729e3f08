"""A trained model: its weights, their names, and a record of its training."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np

from hingejax._display import summaries
from hingejax.model import answers
from hingejax.model import file as model_file
from hingejax.model.file import FORMAT_VERSION as FORMAT_VERSION
from hingejax.model.file import WORD_FEATURES as WORD_FEATURES
from hingejax.model.saving import FilePath, replacing
from hingejax.model.saving import check_writable as check_writable
from hingejax.model.weights import StoredWeights, WeightsField, dense_weights

if TYPE_CHECKING:  # Predicting never needs JAX, and on words or tables not SciPy either.
    from scipy.sparse import csr_matrix

    from hingejax import Solution

EMPTY_ADVICE = "a smaller C gives it weights; if a class is rare, so may class weights"
_DENSE_ENTRIES = 2**23  # of weights or scores, that a prediction holds as one dense array


class EmptyModelWarning(UserWarning):
    """A model has no nonzero weight, so it gives every example the same answer."""


class WordCounts(dict[str, int]):
    """A tagger's word counts, with the `record` of how its features are made.

    The two travel together, so that neither a model nor a featurizer can get one without the other.
    """

    def __init__(self, counts: Mapping[str, int], record: Mapping[str, Any] | None = None) -> None:
        super().__init__(counts)
        self.record = record or {}

    def kept_by(self, features: Sequence[str]) -> dict[str, Any]:
        """The metadata of a model that has only these features."""
        return {"word_counts": self}


@dataclass(frozen=True, eq=False, repr=False)
class Model(summaries.Shown):
    """Nonzero weights, with the names needed to use them and a record of their training.

    Attributes:
        weights: a SciPy CSR matrix, with a row for each of `features` and a column for each label.
        intercept: one number for each label.
        features: the names of the features that have a nonzero weight.
        labels: the classes, as strings or numbers. A regression has one: the name of its amount.
        settings: what was asked for: the loss, penalty, C, task, threshold and so on.
        outcome: what came of it: objective, gap, converged, iterations and held-out figures.
        metadata: whatever else its maker needs, as JSON values. A tagger keeps word counts here.
    """

    weights: "csr_matrix"
    intercept: np.ndarray
    features: list[str]
    labels: list[Any]
    settings: Mapping[str, Any]
    outcome: Mapping[str, Any]
    metadata: Mapping[str, Any]

    def __post_init__(self) -> None:
        metadata, counts = dict(self.metadata), self.metadata.get("word_counts")
        if isinstance(counts, WordCounts):
            metadata |= counts.record
        elif counts is not None and WORD_FEATURES in metadata:
            metadata["word_counts"] = WordCounts(counts, {WORD_FEATURES: metadata[WORD_FEATURES]})
        object.__setattr__(self, "metadata", metadata)
        object.__setattr__(self, "labels", [_plain_label(label) for label in self.labels])

    @classmethod
    def from_solution(
        cls,
        solution: "Solution",
        *,
        features: Sequence[str],
        labels: Sequence[Any],
        settings: Mapping[str, Any],
        metadata: Mapping[str, Any] | None = None,
    ) -> Self:
        """Keeps the features that the solution uses. `features` names every column of X."""
        import scipy.sparse

        weights = getattr(solution, "sparse_weights", None)
        weights = scipy.sparse.csr_array(solution.weights) if weights is None else weights
        _require_classes(weights, settings)
        if weights.shape != (len(features), len(labels)):
            raise ValueError(
                f"{len(features)} features and {len(labels)} labels "
                f"cannot name weights of shape {weights.shape}"
            )
        names = list(features)  # A pandas Series would take a row number for a key.
        weights.eliminate_zeros()
        weights.sort_indices()
        used = np.flatnonzero(np.diff(weights.indptr))
        outcome = {
            "objective": float(solution.objective),
            "gap": float(solution.gap),
            "converged": bool(solution.converged),
            "iterations": int(solution.iterations),
        }
        names, metadata = [str(names[row]) for row in used.tolist()], dict(metadata or {})
        if isinstance(counts := metadata.get("word_counts"), WordCounts):
            metadata |= counts.kept_by(names)
        weights, intercept = scipy.sparse.csr_matrix(weights[used]), np.asarray(solution.intercept)
        return cls(weights, intercept, names, list(labels), settings, outcome, metadata)

    @property
    def nonzero(self) -> int:
        return len(vars(self)["weights"].data)

    @property
    def task(self) -> str:
        """One of "classification", "regression" and "multilabel"."""
        return answers.task(self.settings)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class as an index into `labels`, or its amount, or whether it has each label.

        X has one column for each of `features`. Those of a data frame are found by name.
        """
        return np.concatenate([answers.chosen(scores, self) for scores in self._block_scores(X)])

    def top(self, X: Any, k: int) -> np.ndarray:
        """Each row's `k` best classes, the best first, as indices into `labels`."""
        return answers.ranked(self.scores(X), self, k)

    def probabilities(self, X: Any) -> np.ndarray:
        """A probability for each row and each of `labels`. It needs a model with log loss."""
        return answers.probabilities(self.scores(X), self.settings)

    def scores(self, X: Any) -> np.ndarray:
        """A score for each row and each of `labels`."""
        return np.concatenate(list(self._block_scores(X)))

    def _block_scores(self, X: Any) -> Iterator[np.ndarray]:
        _require_classes(vars(self)["weights"], self.settings)
        X = _by_name(X, self.features) if hasattr(X, "columns") else X
        is_sparse = hasattr(X, "tocsr")
        X = X.tocsr() if is_sparse else np.asarray(X, dtype=float)
        if X.ndim != 2 or X.shape[1] != len(self.features):
            raise ValueError(
                f"X has shape {X.shape}, but needs a row for each example and "
                f"{len(self.features):,} columns: one for each of `model.features`, which are "
                "only the features that have a nonzero weight"
            )
        if not np.isfinite(X.data if is_sparse else X).all():
            raise ValueError("X holds NaN or infinite values")
        is_small = len(self.features) * len(self.labels) <= _DENSE_ENTRIES
        weights = dense_weights(self) if is_small else self.weights
        step = max(_DENSE_ENTRIES // len(self.labels), 1)
        for first in range(0, max(X.shape[0], 1), step):
            product = (X[first : first + step] if X.shape[0] > step else X) @ weights
            product = product.toarray() if hasattr(product, "toarray") else product
            yield product + self.intercept

    def rounded(self, step: float) -> Self:
        """The model with each weight at the nearest multiple of `step`, which makes its file small.

        Features that are left with no weight are dropped.
        """
        weights = self.weights.copy()
        weights.data = np.rint(weights.data / step) * step
        weights.eliminate_zeros()
        used = np.flatnonzero(np.diff(weights.indptr)).tolist()
        features, settings = [self.features[row] for row in used], {**self.settings, "step": step}
        return replace(self, weights=weights[used], features=features, settings=settings)

    def save(self, path: FilePath) -> None:
        """Writes the model. If that fails or is interrupted, any earlier file stays whole."""
        with replacing(path) as file:
            self._write(file)

    def to_bytes(self) -> bytes:
        """What `save` would write."""
        self._write(file := io.BytesIO())
        return file.getvalue()

    def _write(self, file: IO[bytes]) -> None:
        header = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        held = vars(self)["weights"]
        weights = StoredWeights(held.data, held.indices, held.indptr, held.shape)
        model_file.write(file, header, weights)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Reads a model. A truncated, foreign or newer file raises a ValueError."""
        with open(path, "rb") as file, model_file.blaming(path):
            header, weights = model_file.read(file)
            model = cls(
                weights,
                np.array(header["intercept"], dtype=float).reshape(weights.shape[1]),
                [str(name) for name in header["features"]],
                [label if header["version"] > 1 else str(label) for label in header["labels"]],
                *(dict(header[name]) for name in ("settings", "outcome", "metadata")),
            )
            if not (np.isfinite(weights.data).all() and np.isfinite(model.intercept).all()):
                raise ValueError("its weights are not finite")
            return model

    def facts(self) -> dict[str, str]:
        """What it prints as."""
        return summaries.of_model(self)

    def plot(self, top: int = 20, ax: Any = None) -> Any:
        """Draws the largest weights as bars, and returns matplotlib's axes."""
        from hingejax._display import plots

        return plots.largest_weights(
            answers.leads(self.weights, self), self.features, self.labels, top, ax
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"weights": self.weights}  # A pickle names no private class.


Model.weights = WeightsField()  # Set last, or `dataclass` would take it for a default.


def _plain_label(label: Any) -> str | int | float:
    label = label.item() if getattr(label, "ndim", None) == 0 else label
    return label if type(label) in (bool, int, float) else str(label)


def _by_name(frame: Any, features: list[str]) -> Any:
    """Columns go by position only where they or the features have numbers in place of names."""
    import narwhals.stable.v2 as narwhals

    table = narwhals.from_native(frame, eager_only=True)
    place_of = {str(name): place for place, name in enumerate(table.columns)}
    if not (absent := [name for name in features if name not in place_of]):
        columns = [table[:, place_of[name]].to_numpy() for name in features]
        return np.reshape(columns, (len(features), len(table))).T
    if all(map(str.isdecimal, features)) or all(map(str.isdecimal, place_of)):
        return table.to_numpy()
    raise ValueError(f"X has no column {absent[0]!r}, which is one of `model.features`")


def best_classes(X: Any, weights: Any, intercept: Any) -> np.ndarray:
    _require_classes(weights, {})
    return np.argmax(X @ weights + intercept, axis=1)


def _require_classes(weights: Any, settings: Mapping[str, Any]) -> None:
    if weights.shape[1] < 2 and answers.task(settings) == "classification":
        raise ValueError('this needs a score for each class, as "hinge" and "log" loss give')
