"""The paper's task: tagging by independent classifiers, on a corpus or a sample of one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import jax
import numpy as np
import scipy.sparse

import hingejax
from experiments.running import Row
from hingejax.analysis import identical_features
from hingejax.formats import Sentence
from hingejax.selection import hits
from hingejax.tagging import Featurizer


@dataclass(frozen=True)
class Task:
    X: Any
    y: np.ndarray
    held_out: dict[str, tuple[Any, np.ndarray]]
    options: dict[str, Any]  # of every fit

    @classmethod
    def of(
        cls, train: Sequence[Sentence], held_out: dict[str, Sequence[Sentence]], **options: Any
    ) -> Self:
        featurizer = Featurizer.fit(train)
        examples = {name: featurizer.examples(sentences) for name, sentences in held_out.items()}
        return cls(*featurizer.examples(train), examples, options)

    def with_random_values(self, seed: int) -> Self:
        """Every stored 1 of the training set becomes its own number, of mean 1."""
        X = self.X.copy()
        X.data = np.random.default_rng(seed).uniform(0.5, 1.5, X.nnz)
        return replace(self, X=X, held_out={})

    def fit(self, loss: str, penalty: str, C: float, **options: Any) -> hingejax.Solution:
        options = self.options | options
        return hingejax.fit(self.X, self.y, loss=loss, penalty=penalty, C=C, **options)

    def fit_path(self, loss: str, penalty: str, **options: Any) -> hingejax.Path:
        options = self.options | options
        return hingejax.fit_path(self.X, self.y, loss=loss, penalty=penalty, **options)

    def solve_path(self, loss: str, penalty: str, Cs: Sequence[float]) -> list[hingejax.Solution]:
        """As one compiled program, which has no time limit."""
        options = {name: self.options[name] for name in ("tol", "seed", "backend")}
        with jax.enable_x64():
            problem = hingejax.make_problem(self.X, self.y, loss=loss, penalty=penalty)
            stacked = jax.device_get(hingejax.solve_path(problem, Cs, **options))
        return [jax.tree.map(itemgetter(index), stacked) for index in range(len(Cs))]

    @cached_property
    def _merge(self) -> scipy.sparse.csr_array:
        return identical_features(self.X)

    def sizes(self, weights: Any) -> Row:
        return {
            "nonzero": int((weights != 0).sum()),
            "merged": int((self._merge @ weights != 0).sum()),
        }

    def describe(self, solution: hingejax.Solution) -> Row:
        weights = solution.sparse_weights
        accuracies = {
            f"{name}_accuracy": float(hits(solution, X, y).mean())
            for name, (X, y) in self.held_out.items()
        }
        return {
            "examples": len(self.y),
            "possible": math.prod(weights.shape),
            **self.sizes(weights),
            **accuracies,
            "objective": float(solution.objective),
            "gap": float(solution.gap),
            "tol": self.options["tol"],
            "converged": bool(solution.converged),
        }


def sample(sentences: Sequence[Sentence], tokens: int, seed: int) -> list[Sentence]:
    """Random sentences, until they hold that many tokens."""
    order = np.random.default_rng(seed).permutation(len(sentences))
    ends = np.cumsum([len(sentences[index].words) for index in order])
    return [sentences[index] for index in sorted(order[: np.searchsorted(ends, tokens) + 1])]
