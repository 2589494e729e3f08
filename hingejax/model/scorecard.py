"""A model's figures on labelled rows, gathered a batch at a time in memory that does not grow."""

from collections import Counter
from typing import Any, Self

import numpy as np

from hingejax import metrics
from hingejax.model import Model, answers

_MOST_LEVELS = 2**16  # of different scores, past which they are ranked to four digits
_BINS = 10  # of probabilities


class Scorecard:
    def __init__(self, model: Model) -> None:
        self.model, self.examples = model, 0
        self.pairs: Counter[tuple[int, int]] = Counter()  # the weight of each true and given class
        self._sums: dict[str, Any] = {}
        self._levels, self._sides = np.zeros(0), np.zeros((2, 0))

    def add(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """`y` is as `fit` takes it, with -1 for a class that the model lacks."""
        weights = np.ones(len(y)) if weights is None else weights
        task = {"regression": self._amounts, "multilabel": self._label_sets}.get(
            self.model.task, self._classes
        )
        terms = task(y, scores, answers.chosen(scores, self.model), weights)
        for name, values in (terms | {"weight": np.ones(len(y))}).items():
            self._sums[name] = self._sums.get(name, 0) + weights @ values
        self.examples += len(y)
        return self

    @property
    def figures(self) -> dict[str, float]:
        """By name. One that the rows leave undefined is NaN."""
        sums, total = self._sums, self._sums["weight"]
        figures: dict[str, Any] = {
            name: sums[name] / total
            for name in ("accuracy", "mae", "deviance", "quantile_loss", "coverage")
            if name in sums
        }
        with np.errstate(all="ignore"):
            if "log_loss" in sums:
                figures["log_loss"] = sums["log_loss"] / sums["scored"]
            if "squares" in sums:
                spread = sums["y squared"] - sums["y"] ** 2 / total
                figures = {
                    "rmse": np.sqrt(sums["squares"] / total),
                    "r2": 1 - sums["squares"] / spread,
                } | figures
            if "right" in sums:
                right, either = sums["right"], sums["true"] + sums["given"]
                figures["micro_f1"] = 2 * right.sum() / either.sum()
                figures["macro_f1"] = (2 * right / either)[either > 0].sum() / np.count_nonzero(
                    either
                )
            if self._levels.size:
                figures |= self._of_two_classes()
        return {name: float(value) for name, value in figures.items()}

    @property
    def by_label(self) -> np.ndarray:
        """With several labels a row: the weight that is right, true and given, for each label."""
        return np.array([self._sums[name] for name in ("right", "true", "given")])

    @property
    def calibration(self) -> list[list[float]]:
        """For each tenth of probability that occurs: its mean, the share right, and the weight."""
        said, right, count = self._sums.get("bins", np.zeros(3 * _BINS)).reshape(3, _BINS)
        rows = zip(said.tolist(), right.tolist(), count.tolist(), strict=True)
        return [
            [round(p / n, 3), round(hits / n, 3), float(f"{n:.4g}")] for p, hits, n in rows if n
        ]

    def _classes(
        self, y: np.ndarray, scores: np.ndarray, given: np.ndarray, weights: np.ndarray
    ) -> dict[str, np.ndarray]:
        classes, settings = scores.shape[1], self.model.settings
        pairs, index = np.unique(y * classes + given, return_inverse=True)
        for pair, weight in zip(pairs.tolist(), np.bincount(index, weights).tolist(), strict=True):
            self.pairs[divmod(pair, classes)] += weight
        terms, yes = {"accuracy": y == given}, answers.positive(self.model)
        if classes == 2:
            self._rank(scores[:, yes] - scores[:, 1 - yes], y == yes, weights)
        if answers.has_probabilities(settings):
            logs = metrics.log_softmax(answers.logits(scores, settings))
            terms |= {"log_loss": -logs[np.arange(len(y)), y] * (y >= 0), "scored": y >= 0}
            claimed = np.full(len(y), yes) if classes == 2 else given
            said = np.exp(logs[np.arange(len(y)), claimed])
            in_bin = np.minimum(said * _BINS, _BINS - 1).astype(int)[:, None] == np.arange(_BINS)
            terms["bins"] = np.hstack(
                [in_bin * said[:, None], in_bin * (y == claimed)[:, None], in_bin]
            )
        return terms

    def _amounts(
        self, y: np.ndarray, scores: np.ndarray, given: np.ndarray, _: np.ndarray
    ) -> dict[str, np.ndarray]:
        error, settings = y - given, self.model.settings
        centred = y - vars(self).setdefault("_origin", y[0])  # so that the spread keeps its digits
        terms = {"squares": error**2, "mae": abs(error), "y": centred, "y squared": centred**2}
        if settings.get("loss") == "poisson":
            terms["deviance"] = 2 * (y * (np.log(np.where(y > 0, y, 1)) - scores[:, 0]) - error)
        if level := settings.get("quantile"):
            terms |= {
                "quantile_loss": np.maximum(level * error, (level - 1) * error),
                "coverage": error <= 0,
            }
        return terms

    def _label_sets(
        self, y: np.ndarray, scores: np.ndarray, given: np.ndarray, _: np.ndarray
    ) -> dict[str, np.ndarray]:
        terms = {
            "accuracy": (y == given).all(axis=1),
            "right": y * given,
            "true": y,
            "given": given,
        }
        if answers.has_probabilities(self.model.settings):
            losses = np.logaddexp(0, np.where(y, -scores, scores)).mean(axis=1)
            terms |= {"log_loss": losses, "scored": np.ones(len(y))}
        return terms

    def _rank(self, leads: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> None:
        leads = np.append(self._levels, leads)
        if len(leads) > _MOST_LEVELS:
            fractions, exponents = np.frexp(leads)
            leads = np.ldexp(np.round(fractions * 2**12) / 2**12, exponents)
        sides = np.hstack([self._sides, [weights * is_positive, weights * ~is_positive]])
        self._levels, index = np.unique(leads, return_inverse=True)
        self._sides = np.array([np.bincount(index, side) for side in sides])

    def _of_two_classes(self) -> dict[str, float]:
        yes, (positives, negatives) = answers.positive(self.model), self._sides
        right, given = (
            np.float64(self.pairs[yes, yes]),
            sum(w for (_, k), w in self.pairs.items() if k == yes),
        )
        return {
            "auc": metrics.area(positives, negatives),
            "average_precision": metrics.precision_area(positives, negatives),
            "precision": right / given,
            "recall": right / positives.sum(),
        }


def baseline(model: Model, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The scores of the best answer that ignores the row: the commonest class, or the mean."""
    if model.task == "classification":
        shares = np.bincount(y, weights, len(model.labels)) / weights.sum()
    elif level := model.settings.get("quantile"):
        return np.quantile(y, [level], method="inverted_cdf", weights=weights)
    else:
        shares = np.atleast_1d(np.average(y, axis=0, weights=weights))
    if model.task == "regression" and model.settings.get("loss") != "poisson":
        return shares
    are_odds = model.task == "multilabel" or answers.has_sigmoids(model.settings)
    return np.log(shares + 1e-12) - (np.log(1 - shares + 1e-12) if are_odds else 0)
