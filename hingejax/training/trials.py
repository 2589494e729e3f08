"""Fitting one recipe to one set of rows, and judging it on another.

Everything, down to means and n-grams, is learnt from the fitted rows alone.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import hingejax
from hingejax import metrics
from hingejax.model import Model, answers
from hingejax.model.scorecard import Scorecard
from hingejax.selection import held_out_weights
from hingejax.tables.columns import require_features
from hingejax.tables.featurizer import Featurizer
from hingejax.tables.ngrams import Characters
from hingejax.training.data import Data, Rows, with_curves
from hingejax.training.settings import Penalty, Settings

_DENSE_SHARE = 0.25  # of nonzeros, from which the solvers are faster on a dense matrix
_REFIT_RELIEF = 8  # A refit divides L1 by this, among the features that the first fit chose.


class Features(NamedTuple):
    curves: str | None = None
    characters: bool = True


class Recipe(NamedTuple):
    """All that is chosen on held-out rows."""

    features: Features
    penalty: Penalty
    C: float
    refit: bool = False


class Judged(NamedTuple):
    """A recipe's answers for the held-out rows of every split. A lower `cost` is better."""

    recipe: Recipe
    cost: float
    nonzero: int
    scores: np.ndarray
    proven: bool


class Fitting:
    """Some rows with their own featurizer. Each fit starts from the last."""

    def __init__(self, data: Data, settings: Settings, features: Features, rows: Rows) -> None:
        self.data, self.settings, self.rows = data, settings, rows
        self.featurizer: Featurizer = with_curves(data.featurizer, features.curves)
        if not features.characters:
            kept = [e for e in self.featurizer.encoders if not isinstance(e, Characters)]
            self.featurizer = replace(self.featurizer, encoders=kept)
        self.featurizer = self.featurizer.fitted(rows.values)
        if rows is data.rows:
            require_features(self.featurizer, data.name)
        X = self.matrix(rows)
        self.X = X.toarray() if X.nnz >= _DENSE_SHARE * np.prod(X.shape, dtype=float) else X
        if not X.shape[1]:  # as in a fold of a few rows
            self.X = np.zeros((len(rows.y), 1))
        self._last: tuple[Recipe, hingejax.Solution] | None = None

    def matrix(self, rows: Rows) -> Any:
        return self.featurizer.matrix(rows.values, len(rows.y))

    @cached_property
    def loss(self) -> str:
        return self.settings.loss_for(self.data.target.task)

    def problem(self, penalty: Penalty) -> dict[str, Any]:
        """The keywords that say what to solve, but for X and C."""
        settings, target, rows = self.settings, self.data.target, self.rows
        options = {
            "y": rows.y,
            "loss": hingejax.losses.Quantile(settings.quantile or 0.5)
            if self.loss == "quantile"
            else self.loss,
            "penalty": penalty.for_fit,
            "fit_intercept": settings.fit_intercept,
            "sample_weight": rows.weights,
            "class_weight": self.data.class_weight(settings.class_weight),
            "multi_class": settings.multi_class,
            "num_classes": None if target.task == "regression" else len(target.labels),
            "n_jobs": settings.n_jobs,
        }
        return options | ({} if rows.offsets is None else {"offset": self.offsets(rows)})

    def offsets(self, rows: Rows) -> Any:
        is_positive = np.arange(len(self.data.target.labels)) == self.data.positive
        return 0.0 if rows.offsets is None else rows.offsets[:, None] * is_positive

    def model(self, recipe: Recipe) -> Model:
        """With the weights of the features in use, but without their encoders' description."""
        names, first = self.featurizer.names or [""], recipe._replace(refit=False)
        if not self._last or self._last[0] != first:
            self._last = first, self._fit(self.X, first, self._last and self._last[1])
        solution = self._last[1]
        used = np.flatnonzero(np.diff(solution.sparse_weights.indptr))
        if recipe.refit and len(used):
            ratio = recipe.penalty.l1_ratio or 0.0
            l1, l2 = recipe.C * ratio / _REFIT_RELIEF, recipe.C * (1 - ratio)
            recipe = recipe._replace(penalty=Penalty("elastic_net", l1 / (l1 + l2)), C=l1 + l2)
            solution, names = self._fit(self.X[:, used], recipe, None), [names[j] for j in used]
        labels, settings = self.data.target.labels, self._record(recipe)
        return Model.from_solution(solution, features=names, labels=labels, settings=settings)

    def described(self, model: Model) -> Model:
        """The model that takes raw rows."""
        return replace(model, metadata={"table": self.featurizer.only(model.features).described()})

    def _fit(self, X: Any, recipe: Recipe, start: Any) -> "hingejax.Solution":
        names = "tol", "sparsest", "time_limit", "seed", "progress", "backend"
        how = {name: getattr(self.settings, name) for name in names}
        return hingejax.fit(X, C=recipe.C, warm_start=start, **self.problem(recipe.penalty), **how)

    def _record(self, recipe: Recipe) -> dict[str, Any]:
        settings, target = self.settings, self.data.target
        weights = settings.class_weight
        is_binary = target.task == "classification" and len(target.labels) == 2
        optional = {
            "task": target.task if target.task != "classification" else None,
            "quantile": (settings.quantile or 0.5) if self.loss == "quantile" else None,
            "multi_class": "ovr" if settings.multi_class == "ovr" else None,
            "sparsest": settings.sparsest,
            "positive": target.labels[self.data.positive] if is_binary else None,
            "offset": settings.offset,
            "curves": recipe.features.curves,
            "ngrams": settings.ngrams or (None if recipe.features.characters else "words"),
            "refit": recipe.refit,
        }
        return {
            "loss": self.loss,
            **recipe.penalty.record,
            "tol": settings.tol,
            "fit_intercept": settings.fit_intercept,
            "class_weight": {str(k): v for k, v in weights.items()}
            if isinstance(weights, dict)
            else weights,
            "time_limit": settings.time_limit,
            "seed": settings.seed,
            **{name: value for name, value in optional.items() if value},
            "C": recipe.C,
        }


class Judge:
    """The splits of the data, under one choice of features."""

    def __init__(self, data: Data, settings: Settings, features: Features) -> None:
        self.data, self.settings, self.features = data, settings, features
        self.fittings = [Fitting(data, settings, features, rows) for rows, _ in data.splits]
        self._held = [
            fitting.matrix(held).tocsc()
            for fitting, (_, held) in zip(self.fittings, data.splits, strict=True)
        ]
        self.y = np.concatenate([held.y for _, held in data.splits])
        self.weights = np.concatenate([held.weights for _, held in data.splits])
        self._counted = self.weights
        if (class_weight := data.class_weight(settings.class_weight)) is not None:
            self._counted = self.weights * held_out_weights(
                self.y, data.rows.y, class_weight, data.rows.weights
            )

    def __call__(self, recipe: Recipe) -> Judged:
        return self.of_models(recipe, [fitting.model(recipe) for fitting in self.fittings])

    def of_models(self, recipe: Recipe, models: Sequence[Model]) -> Judged:
        scores = np.vstack(list(self._scores(models)))
        nonzero = round(np.mean([model.nonzero for model in models]))
        proven = all(model.outcome["converged"] for model in models)
        return Judged(recipe, self._cost(scores, models[0]), nonzero, scores, proven)

    @property
    def metric(self) -> str:
        loss = self.settings.loss_for(self.data.target.task)
        usual = {
            "log": "log_loss",
            "gaussian": "rmse",
            "poisson": "deviance",
            "quantile": "quantile_loss",
        }
        return self.settings.metric or usual.get(loss, "accuracy")

    def value(self, cost: float) -> float:
        return -cost if self.metric in metrics.LARGER_IS_BETTER else cost

    def _scores(self, models: Sequence[Model]) -> Iterable[np.ndarray]:
        for model, fitting, X, (_, held) in zip(
            models, self.fittings, self._held, self.data.splits, strict=True
        ):
            column_of = {name: column for column, name in enumerate(fitting.featurizer.names)}
            yield model.scores(
                X[:, [column_of[name] for name in model.features]]
            ) + fitting.offsets(held)

    def _cost(self, scores: np.ndarray, model: Model) -> float:
        if self.data.target.task == "classification":
            logits = answers.logits(scores, model.settings)
            return self.value(metrics.measure(self.metric, self.y, logits, self._counted))
        return self.value(Scorecard(model).add(self.y, scores, self._counted).figures[self.metric])
