"""What can be asked of a training, and what is decided where nothing is asked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import hingejax
from hingejax import metrics
from hingejax.tables.columns import Roles
from hingejax.tables.encoders import CURVES
from hingejax.tables.labels import TASKS
from hingejax.tables.ngrams import NGRAMS

CLASS_LOSSES = ("hinge", "log", "squared_hinge")
AMOUNT_LOSSES = ("gaussian", "poisson", "quantile")
PENALTIES = ("l1", "l2", "elastic_net", "group")
L1_RATIO = 0.5
_CHOICES = {
    "task": TASKS,
    "loss": CLASS_LOSSES + AMOUNT_LOSSES,
    "penalty": (*PENALTIES, "elasticnet"),
    "metric": metrics.NAMES,
    "curves": ("none", *CURVES),
    "ngrams": tuple(NGRAMS),
}
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `hingejax.train`. Each is the command's flag of the same name.

    Args:
        label: the column to predict.
        task: "classification", "regression" or "multilabel". By default the labels tell.
        text, numbers, categories: columns to read so, whatever they look like.
        ignore: columns to leave out.
        weights: a column of factors on each row's loss, and on its part in the held-out scores.
        offset: a column that is added to the score, in training and in serving.
        groups: a column whose rows of one value are held out together.
        time: a column of dates or numbers. Held-out rows are later than those trained on.
        folds: the number of folds. By default 5, or on a large table one of those.
        loss: "log", "hinge" or "squared_hinge"; for amounts "gaussian", "poisson" or "quantile".
        quantile: the quantile to predict, from 0 to 1.
        penalty: "l1", "l2", "elastic_net" or "group".
        l1_ratio: the elastic net's share of L1.
        C: the penalty's strength. By default held-out rows choose it.
        Cs: the values of C to choose among.
        metric: what chooses. By default the held-out loss, or under hinge loss the accuracy.
        curves: how numbers may bend: "none", "steps" or "splines". If no objective is given,
            held-out rows choose.
        ngrams: a text's features: "all", "words", or "plain" words that ONNX can find too.
        max_nonzero: the most nonzero weights.
        max_size: the most bytes of the model's file, as a number or like "30kB".
        threshold: for two classes, the probability from which to answer `positive`; or "f1",
            "accuracy", "balanced_accuracy" or like "precision:0.9", to choose it for that.
        positive: of two classes, the one to find. By default yes, true or 1, or else the rarer.
        class_weight: "balanced", or a factor for each label.
        fit_intercept: as for `fit`, but on. So are `multi_class` and the rest as for `fit`.
    """

    label: str
    task: str | None = None
    text: Sequence[str] = ()
    numbers: Sequence[str] = ()
    categories: Sequence[str] = ()
    ignore: Sequence[str] = ()
    weights: str | None = None
    offset: str | None = None
    groups: str | None = None
    time: str | None = None
    folds: int | None = None
    loss: str | None = None
    quantile: float | None = None
    penalty: str | None = None
    l1_ratio: float | None = None
    C: float | None = None
    Cs: Sequence[float] | None = None
    metric: str | None = None
    curves: str | None = None
    ngrams: str | None = None
    max_nonzero: int | None = None
    max_size: int | str | None = None
    threshold: float | str | None = None
    positive: Any = None
    class_weight: str | Mapping[Any, float] | None = None
    fit_intercept: bool = True
    multi_class: str = "auto"
    sparsest: bool = False
    backend: str = "auto"
    tol: float = 1e-3
    time_limit: float | None = None
    seed: int = 0
    n_jobs: int | None = None
    progress: Any = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ValueError(
                    f"unknown {name} {getattr(self, name)!r}; choose from {', '.join(choices)}"
                )
        clashes = [("C", other) for other in ("Cs", "folds", "max_nonzero", "metric")]
        for one, other in [*clashes, ("groups", "time"), ("max_size", "max_nonzero")]:
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise ValueError(f"{one} cannot go with {other}")
        if self.quantile is not None and (
            self.loss not in (None, "quantile") or not 0 < self.quantile < 1
        ):
            raise ValueError("quantile must lie between 0 and 1, and goes with no other loss")
        if self.folds is not None and not (isinstance(self.folds, int) and self.folds >= 2):
            raise ValueError(f"folds must be a whole number, 2 or more, not {self.folds!r}")
        if self.max_size is not None:
            object.__setattr__(self, "max_size", size_in_bytes(self.max_size))

    @property
    def roles(self) -> Roles:
        return Roles(*(getattr(self, name) for name in Roles._fields))

    @property
    def names_objective(self) -> bool:
        """If so, the loss and the penalty are those of `fit` unless they are given too."""
        return any(value is not None for value in (self.loss, self.penalty, self.C, self.Cs))

    @property
    def task_asked(self) -> str | None:
        return self.task or ("regression" if self.loss in AMOUNT_LOSSES or self.quantile else None)

    def loss_for(self, task: str) -> str:
        if task == "regression":
            loss = self.loss or ("quantile" if self.quantile else "gaussian")
        else:
            loss = self.loss or ("hinge" if self.names_objective else "log")
        if (loss in AMOUNT_LOSSES) != (task == "regression"):
            raise ValueError(f"the loss {loss!r} does not suit the task {task!r}")
        if self.metric and task != "classification":
            raise ValueError(f"the metric {self.metric!r} is for classification, not {task}")
        if self.metric == "log_loss" and loss != "log":
            raise ValueError("the metric log_loss needs probabilities, which only log loss gives")
        return loss


NAMES = [field.name for field in fields(Settings)]


class Penalty(NamedTuple):
    """A penalty as a model's file records it."""

    name: str
    l1_ratio: float | None = None

    @classmethod
    def of(cls, name: str, l1_ratio: float | None) -> "Penalty":
        if name in ("elastic_net", "elasticnet"):
            return cls("elastic_net", L1_RATIO if l1_ratio is None else l1_ratio)
        return cls(name)

    @property
    def record(self) -> dict[str, Any]:
        return {"penalty": self.name} | (
            {} if self.l1_ratio is None else {"l1_ratio": self.l1_ratio}
        )

    @property
    def for_fit(self) -> Any:
        if self.l1_ratio is None:
            return self.name
        if self.l1_ratio in (0, 1):
            return "l1" if self.l1_ratio else "l2"
        return hingejax.ElasticNet(l1=self.l1_ratio, l2=1 - self.l1_ratio)


def size_in_bytes(size: int | str) -> int:
    """
    >>> size_in_bytes("30kB"), size_in_bytes("1 MiB"), size_in_bytes(500)
    (30000, 1048576, 500)
    """
    match = re.fullmatch(r"([0-9]+\.?[0-9]*) ?([kmg]i?)?b?", str(size).strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"a size is a number of bytes, or like 30kB or 1MB, not {size!r}")
    return int(float(match[1]) * _UNITS[match[2] or ""])
