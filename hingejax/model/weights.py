"""A model's weights as its file holds them. They become a SciPy matrix only when someone asks for
one, because importing SciPy would be half of the time that `predict` takes to start."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class StoredWeights(NamedTuple):
    """Compressed sparse rows."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]

    def checked(self) -> Self:
        """SciPy trusts the indices that it is given."""
        data, indices, indptr, (rows, columns) = self
        if not (
            indices.dtype.kind == indptr.dtype.kind == "i"
            and data.dtype.kind in "biuf"
            and indptr.shape == (rows + 1,)
            and data.shape == indices.shape == (indptr[-1],)
            and indptr[0] == 0
            and np.all(indptr[:-1] <= indptr[1:])
            and np.all((indices >= 0) & (indices < columns))
        ):
            raise ValueError("its weights do not fit its features and labels")
        return self._replace(data=data.astype(float, copy=False))

    def toarray(self) -> np.ndarray:
        rows, columns = self.shape
        places = np.repeat(np.arange(rows) * columns, np.diff(self.indptr)) + self.indices
        return np.bincount(places, self.data, rows * columns).reshape(self.shape).astype(float)


class WeightsField:
    """A dataclass's field that takes `StoredWeights` too, and always gives a SciPy matrix."""

    def __set__(self, model: Any, weights: "csr_matrix | StoredWeights") -> None:
        vars(model)["weights"] = weights

    def __get__(self, model: Any, owner: type | None = None) -> "csr_matrix":
        if model is None:
            return self
        if isinstance(stored := vars(model)["weights"], StoredWeights):
            from scipy.sparse import csr_matrix

            vars(model)["weights"] = csr_matrix(stored[:3], shape=stored.shape)
        return vars(model)["weights"]


def dense_rows(model: Any, rows: np.ndarray) -> np.ndarray:
    """`model.weights[rows].toarray()`, without SciPy. A row of -1 is empty."""
    held = vars(model)["weights"]
    firsts = held.indptr[rows]
    sizes = (held.indptr[rows + 1] - firsts) * (rows >= 0)
    starts = np.append(0, sizes.cumsum())
    entries = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], sizes)
    shape = len(rows), held.shape[1]
    return StoredWeights(held.data[entries], held.indices[entries], starts, shape).toarray()


def dense_weights(model: Any) -> np.ndarray:
    """`model.weights.toarray()`, without SciPy."""
    return vars(model)["weights"].toarray()
