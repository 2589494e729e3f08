"""Cross-validation on a corpus: whole sentences are held out, and are no part of any word count."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from hingejax.formats import Sentence
from hingejax.tagging.features import Featurizer


def folds_of(
    sentences: Sequence[Sentence], labels: list[str], folds: int, seed: int, **features: Any
) -> Iterator[tuple[Any, ...]]:
    """For `choose_C`: the training and the held-out rows, and then the features of each."""
    if len(sentences) < 2:
        raise ValueError("cross-validation holds out whole sentences, so it needs at least two")
    fold_of = np.random.default_rng(seed).permutation(len(sentences)) % folds
    sizes = [sum(tag is not None for tag in sentence.tags) for sentence in sentences]
    for fold in range(min(folds, len(sentences))):
        sides = fold_of != fold, fold_of == fold
        kept, held = (list(compress(sentences, side)) for side in sides)
        featurizer = replace(Featurizer.fit(kept, **features), labels=labels)
        rows = (np.flatnonzero(side.repeat(sizes)) for side in sides)
        yield *rows, featurizer.examples(kept)[0], featurizer.examples(held)[0]
