"""Choosing a recipe on held-out rows: C, and where none is given the penalty and the curves."""

import math
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

import hingejax
from hingejax.model import Model
from hingejax.training.data import Data
from hingejax.training.settings import Penalty, Settings
from hingejax.training.trials import Features, Fitting, Judge, Judged, Recipe

_STEP = 3.0  # between the values of C that are tried. Held-out loss is flat within that.
_MOST_STEPS = 16
_PATIENCE = 2  # values past the best, after which no smaller C is tried
# Of the cost. A smaller gain is noise, and no reason for a slower fit or a less plain model.
_WORTHWHILE = 2e-3
_BISECTIONS, _FULL = 12, 0.98  # A search for the C that fills a budget ends at either.


def choose(data: Data, settings: Settings) -> tuple[Judge, Judged, list[Judged]]:
    """The best recipe with its judge, and the curve over C that it lies on."""
    curves = None if settings.curves == "none" else settings.curves
    judge = Judge(data, settings, Features(curves))
    first, *others = penalties(data, settings)
    curve = descend(judge, first)
    best = judge, best_of(curve), curve
    rivals = [(judge, penalty) for penalty in others]
    may_bend = settings.curves is None and not settings.names_objective
    for kind in (
        ("splines", "steps") if may_bend and "numbers" in data.featurizer.columns.values() else ()
    ):
        bent = Judge(data, settings, Features(kind))
        if bent.fittings[0].X.shape != judge.fittings[0].X.shape:
            rivals += [(bent, penalty) for penalty in (first, *others)]
    for rival, penalty in rivals:
        curve = descend(rival, penalty)
        if best_of(curve).cost < best[1].cost - _WORTHWHILE * abs(best[1].cost):
            best = rival, best_of(curve), curve
    return best


def penalties(data: Data, settings: Settings) -> list[Penalty]:
    """L1 wins where most columns are irrelevant (Ng 2004). On text L2 does, and is far faster."""
    if settings.names_objective or settings.max_nonzero is not None or settings.quantile:
        return [Penalty.of(settings.penalty or "l1", settings.l1_ratio)]
    has_text = "text" in data.featurizer.columns.values()
    return [Penalty("l2"), *[Penalty("l1")] * (not has_text and settings.max_size is None)]


def descend(judge: Judge, penalty: Penalty) -> list[Judged]:
    """From large C to small: the given values, or else until the held-out cost has turned."""
    settings, curve = judge.settings, list[Judged]()
    given = [settings.C] if settings.C is not None else settings.Cs
    for C in _grid(judge.fittings[0], penalty) if given is None else sorted(given, reverse=True):
        curve.append(judge(Recipe(judge.features, penalty, float(C))))
        if given is None and (
            _has_turned(curve) or curve[-1].nonzero > (settings.max_nonzero or math.inf)
        ):
            break
    return curve


def _has_turned(curve: Sequence[Judged]) -> bool:
    """Costs that are still those of the first model, as an accuracy's may be, tell nothing yet."""
    costs = np.array([judged.cost for judged in curve])
    before, recent = costs[:-_PATIENCE], costs[-_PATIENCE:]
    if not len(before) or np.ptp(costs) <= _WORTHWHILE * abs(costs[0]):
        return False
    return bool(recent.min() > before.min() - _WORTHWHILE * abs(before.min()) / 4)


def best_of(curve: Sequence[Judged]) -> Judged:
    """A tie goes to the larger C."""
    if all(math.isnan(judged.cost) for judged in curve):
        raise ValueError(
            "the metric is undefined on the held-out rows: they need the training's classes"
        )
    return min(
        curve,
        key=lambda judged: (math.isnan(judged.cost), round(judged.cost, 12), -judged.recipe.C),
    )


def _grid(fitting: Fitting, penalty: Penalty) -> Iterator[float]:
    """From where L1 leaves no weight, or where L2 halves that of the strongest column."""
    if penalty.for_fit == "l2":
        X, rows = fitting.X, fitting.rows
        squares = X**2 if isinstance(X, np.ndarray) else X.power(2)
        top = float((rows.weights @ squares).max()) or 1.0
        if fitting.loss == "poisson":
            top *= rows.y.mean() or 1.0
        elif fitting.loss == "quantile":
            top /= rows.y.std() or 1.0
    else:
        top = float(hingejax.default_Cs(fitting.X, count=1, **fitting.problem(penalty))[0]) * 1.01
    return (float(f"{top / _STEP**step:.3g}") for step in range(_MOST_STEPS))


def within_count(
    fitting: Fitting, judge: Judge, curve: list[Judged], budget: int
) -> tuple[Model, Judged]:
    """The best of the curve whose model on all the rows has so few weights, or one between two."""
    over, within, candidates = 0.0, None, sorted(curve, key=lambda judged: judged.recipe.C)
    while candidates:
        best = best_of(candidates)
        if (model := fitting.model(best.recipe)).nonzero <= budget:
            within = model, best
            break
        over = best.recipe.C
        candidates = [judged for judged in candidates if over < judged.recipe.C]
    if within is None:
        raise ValueError(
            f"no model has at most {budget:,} nonzero weights: the smallest has {model.nonzero:,}; "
            "use an L1 or group penalty, or a stronger one"
        )
    if not over or fitting.settings.Cs is not None:
        if over and 2 * within[0].nonzero < budget:
            warnings.warn(
                f"most of the budget of {budget:,} nonzero weights goes unused; "
                "give more values of C, or none",
                stacklevel=3,
            )
        return within
    filled, recipe = within[0], within[1].recipe
    for _ in range(_BISECTIONS):
        tried = recipe._replace(C=float(f"{math.sqrt(over * recipe.C):.3g}"))
        if filled.nonzero >= _FULL * budget or not over < tried.C < recipe.C:
            break
        if (model := fitting.model(tried)).nonzero <= budget:
            filled, recipe = model, tried
        else:
            over = tried.C
    if recipe != within[1].recipe:
        curve.append(judge(recipe))
        if best_of([within[1], curve[-1]]) is curve[-1]:
            return filled, curve[-1]
    return within
