"""The best model whose file is within a size.

Two things make a file small: an L1 term, which leaves fewer weights and names, and a coarse step
between the values that a weight may take. For each strength of L1 we take the finest step that
fits, and judge that rounded model on held-out rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hingejax.model import Model
from hingejax.training.settings import Penalty
from hingejax.training.trials import Fitting, Judge, Judged, Recipe

_L1_STEP = 3.0
_STRONGEST_L1 = 3**9  # times the L2 strength
_FINEST_STEP = 1e-4  # of the largest weight. Finer ones change no answer.
_NEARLY_FULL = 0.93
_TRIES = 12
FIGURES_BYTES = 600  # that the held-out figures and their calibration add to a file, at most


class Sized(NamedTuple):
    judge: Judge
    judged: Judged


def choose(judge: Judge, best: Judged, budget: int) -> Sized:
    """Starts from the best recipe of any size. What the user has given stays."""
    chosen = _rounded(judge, best.recipe, budget)
    settings = judge.settings
    if settings.C is not None or chosen.judged.cost <= best.cost + 1e-3 * abs(best.cost):
        return chosen
    judges = [judge]
    if settings.ngrams is None and "text" in judge.data.featurizer.columns.values():
        judges.append(Judge(judge.data, settings, judge.features._replace(characters=False)))
    for each in judges:
        found = _along_l1(each, best.recipe._replace(features=each.features), budget)
        if found.judged.cost >= chosen.judged.cost:
            break
        chosen = found
    if chosen.judged.recipe.penalty.l1_ratio and not settings.names_objective:
        refitted = _rounded(chosen.judge, chosen.judged.recipe._replace(refit=True), budget)
        chosen = min(chosen, refitted, key=lambda sized: sized.judged.cost)
    return chosen


def _along_l1(judge: Judge, recipe: Recipe, budget: int) -> Sized:
    """From few weights to many, until the rounding costs more than the weights gain."""
    tried: list[Sized] = []
    factor = float(_STRONGEST_L1)
    while factor > 0.01:
        stronger = recipe._replace(C=recipe.C * max(factor, 1))
        if not judge.settings.names_objective:
            # The L1 term does part of the L2 term's work.
            ratio = float(f"{factor / (factor + 1 / 3):.6g}")
            stronger = recipe._replace(
                penalty=Penalty("elastic_net", ratio), C=recipe.C * (factor + 1 / 3)
            )
        tried.append(_rounded(judge, stronger, budget))
        costs = [sized.judged.cost for sized in tried]
        if (
            len(costs) > 1
            and costs[-1] > min(costs) + 1e-3 * abs(min(costs))
            and costs[0] > min(costs)
        ):
            break
        factor /= _L1_STEP if tried[-1].judged.nonzero else _L1_STEP**2
    return min(tried, key=lambda sized: sized.judged.cost)


def _rounded(judge: Judge, recipe: Recipe, budget: int) -> Sized:
    models = [
        fitted(fitting, recipe, budget - FIGURES_BYTES, fitting.described)
        for fitting in judge.fittings
    ]
    return Sized(judge, judge.of_models(recipe, models))


def fitted(
    fitting: Fitting, recipe: Recipe, budget: int, finish: Callable[[Model], Model]
) -> Model:
    """With the finest step at which the finished model's file fits, or else with no weights."""
    model = fitting.model(recipe)
    largest = float(np.abs(model.weights.data).max(initial=0)) or 1.0
    # A weight takes about a byte, so a step that leaves more weights than bytes is too fine.
    sizes = np.sort(np.abs(model.weights.data))[::-1]
    fine = max(_FINEST_STEP * largest, 2 * sizes[2 * budget] if len(sizes) > 2 * budget > 0 else 0)
    coarse, best = 4 * largest, None
    for attempt in range(_TRIES):
        step = float(f"{math.sqrt(fine * coarse) if attempt else fine:.3g}")
        candidate = finish(model.rounded(step))
        if (size := len(candidate.to_bytes())) > budget:
            fine = step
            continue
        best, coarse = candidate, step
        if size >= _NEARLY_FULL * budget or not attempt:
            break
    return best or finish(model.rounded(4 * largest))
