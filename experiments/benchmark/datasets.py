"""The data sets by name. `ewt~5` is every fifth sentence of `ewt`."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from hingejax.formats import read_corpus
from hingejax.tagging import Featurizer

Dataset = tuple[Any, np.ndarray]

CORPORA = {
    "ewt": ["ewt/*-train.conllu"],
    "paper": ["craft/train", "ewt/*-train.conllu"],
    "vietnamese": ["vietnamese/*-train.conllu"],
    "wolof": ["wolof/*-train.conllu"],
}


def load(name: str, data: Path, cache: Path) -> Dataset:
    """Builds a data set the first time, and afterwards reads it from `cache`."""
    file = cache / f"{name}.npz"
    if not file.exists():
        _save(file, *build(name, data))
    with np.load(file) as arrays:
        if "X" in arrays:
            return arrays["X"], arrays["y"]
        parts = arrays["data"], arrays["indices"], arrays["indptr"]
        return scipy.sparse.csr_matrix(parts, shape=tuple(arrays["shape"])), arrays["y"]


def _save(file: Path, X: Any, y: np.ndarray) -> None:
    arrays = {"X": X}
    if scipy.sparse.issparse(X):
        arrays = {part: getattr(X, part) for part in ("data", "indices", "indptr", "shape")}
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".draft.npz")
    np.savez(draft, y=y, **arrays)
    draft.replace(file)


def build(name: str, data: Path) -> Dataset:
    corpus, _, stride = name.partition("~")
    if corpus in CORPORA:
        files = ",".join(str(data / pattern) for pattern in CORPORA[corpus])
        sentences = read_corpus(files).sentences[:: int(stride or 1)]
        return Featurizer.fit(sentences).examples(sentences)
    if name == "banking77":
        return _questions(data / "banking77/train.csv")
    if name == "wide":
        return _wide()
    return _from_scikit_learn(name)


def _questions(file: Path) -> Dataset:
    from sklearn.feature_extraction.text import TfidfVectorizer

    with file.open(newline="", encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines))
    X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(row["text"] for row in rows)
    X.sort_indices()
    return X, np.unique([row["category"] for row in rows], return_inverse=True)[1]


def _wide() -> Dataset:
    """100 examples of 5,000 Gaussian features, 20 of which decide among 4 classes."""
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 5_000))
    return X, np.argmax(X[:, :20] @ random.normal(size=(20, 4)), axis=1)


def _from_scikit_learn(name: str) -> Dataset:
    import sklearn.datasets

    X, y = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True)
    standardized = name in ("wine", "breast_cancer")
    return (X - X.mean(axis=0)) / X.std(axis=0) if standardized else X, y
