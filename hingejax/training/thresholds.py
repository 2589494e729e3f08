"""For two classes: the probability from which to say yes."""

from typing import NamedTuple

import numpy as np

AIMS = ("f1", "accuracy", "balanced_accuracy")


class Aim(NamedTuple):
    """A metric to maximize; or "precision", with the least that will do; or a "given" threshold."""

    name: str
    level: float = 0.0

    @classmethod
    def of(cls, threshold: float | str) -> "Aim":
        if threshold in AIMS:
            return cls(str(threshold))
        name, _, level = str(threshold).rpartition(":")
        try:
            if name in ("", "precision") and 0 < float(level) <= 1:
                return cls(name or "given", float(level))
        except ValueError:
            pass
        raise ValueError(
            f"a threshold is a probability, {', '.join(AIMS)} or like precision:0.9, "
            f"not {threshold!r}"
        )


def choose(
    aim: Aim, probabilities: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> float:
    """Halfway between two held-out rows' probabilities."""
    if aim.name == "given":
        return aim.level
    levels, rank = np.unique(-probabilities, return_inverse=True)
    hits, false_alarms = (
        np.bincount(rank, weights * side).cumsum() for side in (is_positive, ~is_positive)
    )
    if not (hits[-1] and false_alarms[-1]):
        raise ValueError("choosing a threshold needs held-out rows of both classes")
    precision = hits / np.maximum(hits + false_alarms, 1e-300)
    merits = {
        "f1": hits / (hits + false_alarms + hits[-1]),
        "accuracy": hits - false_alarms,
        "balanced_accuracy": hits / hits[-1] - false_alarms / false_alarms[-1],
        "precision": np.where(precision >= aim.level, hits, 0),
    }[aim.name]
    if aim.name == "precision" and not merits.any():
        raise ValueError(
            f"no threshold has a held-out precision of {aim.level:g}; "
            f"the highest is {precision.max():.3g}"
        )
    best = int(merits.argmax())
    return float(-(levels[best] + np.append(levels, 0)[best + 1]) / 2)
