"""The data sets by name. `ewt~5` is every fifth sentence of `ewt`."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import hingejax
from experiments.benchmark import campaign, synthetic

Dataset = tuple[Any, np.ndarray]

CORPORA = {
    "ewt": ["ewt/*-train.conllu"],
    "paper": ["craft/train", "ewt/*-train.conllu"],
    "vietnamese": ["vietnamese/*-train.conllu"],
    "wolof": ["wolof/*-train.conllu"],
}
HARD_CASES = ("factors", "scales", "genes", "random_labels", "long_row")
_ENCODER = "Xenova/all-MiniLM-L6-v2"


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
        return _tokens(_corpus(corpus, data).sentences[:: int(stride or 1)])
    if name.startswith("ewt-"):
        return _relabelled_ewt(name.removeprefix("ewt-"), data)
    if name.startswith("banking77"):
        return _questions(name.partition("-")[2], data / "banking77/train.csv")
    if name in HARD_CASES:
        return campaign.hard_case(name)
    if name in synthetic.DATASETS:
        return synthetic.DATASETS[name]()
    return _from_scikit_learn(name)


def _corpus(name: str, data: Path, **options: Any) -> Any:
    files = ",".join(str(data / pattern) for pattern in CORPORA[name])
    return hingejax.formats.read_corpus(files, **options)


def _tokens(sentences: Any) -> Dataset:
    return hingejax.tagging.Featurizer.fit(sentences).examples(sentences)


def _relabelled_ewt(kind: str, data: Path) -> Dataset:
    """`noun` is the commonest tag against the rest, and `fine` is XPOS, FEATS and DEPREL."""
    X, y = build("ewt", data)
    if kind == "noun":
        return X, (y == np.bincount(y).argmax()).astype(int)
    sentences = _corpus("ewt", data, input_columns=(6, 8)).sentences
    labels = [
        " ".join(parts)
        for sentence in sentences
        for parts in zip(sentence.tags, *sentence.columns.values(), strict=True)
    ]
    return X, np.unique(labels, return_inverse=True)[1]


def _questions(kind: str, file: Path) -> Dataset:
    """TF-IDF, of all or a `few`, or `embedded`. The other kinds ask if it is about a card."""
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

    with file.open(newline="", encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines))[:: 4 if kind == "few" else 1]
    texts, intents = ([row[column] for row in rows] for column in ("text", "category"))
    y = np.unique(intents, return_inverse=True)[1]
    if kind == "embedded":
        return _embedded(texts), y
    vectorizer = HashingVectorizer if kind == "hashed" else TfidfVectorizer
    X = vectorizer(ngram_range=(1, 2)).fit_transform(texts)
    X.sort_indices()
    cards = np.array(["card" in intent for intent in intents], int)
    return X, {"cards": cards, "hashed": cards, "target": cards - cards.mean()}.get(kind, y)


def _embedded(texts: list[str]) -> np.ndarray:
    """all-MiniLM-L6-v2: the mean of the tokens' vectors, scaled to length 1."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_ENCODER, "tokenizer.json")).compile()
    model = InferenceSession(hf_hub_download(_ENCODER, "onnx/model.onnx"))
    tokens = [tokenizer.encode(text, padding=None).ids for text in texts]
    lengths, X = np.array([len(ids) for ids in tokens]), np.zeros((len(texts), 384))
    for length in np.unique(lengths):  # texts of one length need no padding
        rows = np.flatnonzero(lengths == length)
        ids = np.array([tokens[row] for row in rows])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        X[rows] = model.run(None, inputs)[0].mean(axis=1)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def _from_scikit_learn(name: str) -> Dataset:
    import sklearn.datasets

    if name == "blobs":
        return sklearn.datasets.make_blobs(n_samples=21, random_state=0)
    X, y = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True)
    standardized = name in ("wine", "breast_cancer")
    return (X - X.mean(axis=0)) / X.std(axis=0) if standardized else X, y
