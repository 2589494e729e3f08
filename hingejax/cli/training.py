"""What `train` and `sweep` share: their flags, and the way from flags to a fit to a model."""

import dataclasses
import decimal
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from absl.flags import Error as UsageError

import hingejax
from hingejax import metrics
from hingejax._cpu.choice import BACKENDS
from hingejax._fitting.arguments import Objective, part
from hingejax._fitting.checks import jobs
from hingejax.cli.data import Examples, Vocabulary, define_input_flags
from hingejax.cli.flagset import FlagSet, fraction, given, list_of, one_of, positive, share, whole
from hingejax.cli.notes import note
from hingejax.cli.training_set import define_table_flags
from hingejax.formats.conllu import TAG_COLUMNS
from hingejax.model import Model
from hingejax.selection import hits
from hingejax.tagging.properties import MAX_AFFIXES, MAX_WINDOW
from hingejax.training.settings import L1_RATIO, Penalty

OBJECTIVE, HELD_OUT = "The objective", "Choosing on held-out data"
# Tagging features are all 0 or 1, so one range of C suits every corpus.
_TAGGING_Cs = [16.0, 8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.125]


def define_common_flags(flags: FlagSet) -> None:
    flags.add("train=FILES", "Training data: files, folders or globs, separated by commas.")
    flags.add("label=COLUMN", "In a table, the column to predict.")


def define_data_flags(flags: FlagSet) -> None:
    define_input_flags(flags)
    define_table_flags(flags)
    flags.group("A tagger's features")
    flags.add(
        "tag_column=COLUMN",
        "In CoNLL-U xpos or upos, by default XPOS unless it is mostly empty. "
        "In the format `columns` a number, by default the last.",
        _tag_column,
    )
    flags.add("window=N", "Use N words on each side. Default: 1.", whole(0, MAX_WINDOW))
    flags.add("affixes=N", "Use affixes of up to N letters. Default: 4.", whole(0, MAX_AFFIXES))
    flags.add("shapes", "Use word shapes, such as X-dx for B-52s.")
    flags.add("input_columns=N,N,...", "Use these columns too, counted from 1.", list_of(whole(2)))


def feature_options(options: SimpleNamespace) -> dict[str, Any]:
    """The flags that change a tagger's features, as keywords of `Featurizer.fit`."""
    return given(options, "window", "affixes", "shapes", "input_columns")


def define_fit_flags(flags: FlagSet) -> None:
    flags.group(HELD_OUT)
    flags.add("dev=FILES", "Held-out data on which to choose C.")
    flags.add("Cs=C,C,...", "The values of C to try. By default, a grid.", list_of(strength))
    help = (
        f"{', '.join(metrics.NAMES)}. Default: accuracy, but log_loss to train log loss on a table."
    )
    flags.add("metric=NAME", help, one_of(metrics.NAMES))
    flags.group(OBJECTIVE)
    flags.add("l1_ratio=SHARE", f"The L1 share of elastic_net. Default: {L1_RATIO}.", share)
    flags.add("class_weight=WEIGHTS", "`balanced`, or LABEL:WEIGHT,...", _class_weights)
    help = "Learn an unpenalized intercept, as tables do without --nofit_intercept."
    flags.add_switch_without_default("fit_intercept", help)
    help = "ovr fits each class against the rest. Default: auto, which does for squared_hinge."
    flags.add("multi_class=HOW", help, one_of(("auto", "ovr")))
    flags.group("Solving")
    flags.add("tol=GAP", "The relative duality gap at which to stop. Default: 1e-3.", fraction)
    flags.add("time_limit=SECONDS", "Stop a fit after this long, at the gap reached.", positive)
    flags.add("sparsest", "Among equally good models, look for one with fewer weights.")
    flags.add("seed=N", "The same seed gives the same weights.", whole(0), "0")
    flags.add(
        "backend=NAME",
        "kernel, jax, or auto, which takes the kernel if it is there.",
        one_of(BACKENDS),
        "auto",
    )
    flags.add("n_jobs=N", "Threads, which change no result. Default: all the cores.", _threads)


def _threads(text: str) -> int | None:
    return jobs(int(text))


def strength(text: str) -> float:
    if float(text) == 0:
        raise ValueError(
            "must be positive and finite, since with no penalty there may be no optimum to "
            "certify; for almost none, use the l2 penalty with a small C such as 1e-4"
        )
    return positive(text)


def spelled(convert: Callable[[str], str]) -> Callable[[str], str]:
    """Accepts scikit-learn's spelling of the elastic net too."""
    return lambda text: convert(text.replace("elasticnet", "elastic_net"))


def check_objectives(options: SimpleNamespace, objectives: Iterable[Sequence[str]]) -> None:
    """Refuses flags that do not suit the (loss, penalty) pairs."""
    losses, penalties = zip(*objectives, strict=True)
    for loss, penalty in zip(losses, penalties, strict=True):
        if penalty == "group" and (loss == "squared_hinge" or options.multi_class == "ovr"):
            raise UsageError(
                "the group penalty ties the classes together, so it cannot go with "
                "squared_hinge or --multi_class=ovr"
            )
    if options.l1_ratio is not None and "elastic_net" not in penalties:
        raise UsageError("--l1_ratio needs the elastic_net penalty")
    if options.metric == "log_loss" and set(losses) != {"log"}:
        raise UsageError("--metric=log_loss needs probabilities, which only log loss gives")


def settings_from(
    options: SimpleNamespace, loss: str, penalty: str, vocabulary: Vocabulary
) -> dict[str, Any]:
    """What a model file records of its training, other than C."""
    intercept = vocabulary.is_for_tables if options.fit_intercept is None else options.fit_intercept
    return {
        "loss": loss,
        **Penalty.of(penalty, options.l1_ratio).record,
        "tol": options.tol or 1e-3,
        "fit_intercept": intercept,
        "class_weight": options.class_weight,
        "time_limit": options.time_limit,
        "seed": options.seed,
        # Left out unless asked for, so that an older sweep's settings still match.
        **({"multi_class": "ovr"} if options.multi_class == "ovr" else {}),
        **given(options, "sparsest"),
    }


def fit_options(settings: Mapping[str, Any], vocabulary: Vocabulary) -> dict[str, Any]:
    """The settings as keywords of `hingejax.fit`."""
    options = dict(settings)
    options["penalty"] = Penalty(options["penalty"], options.pop("l1_ratio", None)).for_fit
    return options | {"class_weight": class_weight_by_index(options["class_weight"], vocabulary)}


def class_weight_by_index(class_weight: Any, vocabulary: Vocabulary) -> Any:
    if not isinstance(class_weight, dict):
        return class_weight
    return {_class_of(label, vocabulary): weight for label, weight in class_weight.items()}


def default_grid(
    train: Examples, vocabulary: Vocabulary, settings: Mapping[str, Any], n_jobs: int | None
) -> list[float]:
    if vocabulary.is_for_tagging:
        return _TAGGING_Cs
    options = fit_options(settings, vocabulary)
    relevant = vars(part(Objective, options))
    # Rounded, so that the C in a table can be typed back in; upward, so that the first is empty.
    rounded = decimal.Context(prec=3, rounding=decimal.ROUND_UP).create_decimal_from_float
    Cs = hingejax.default_Cs(train.X, train.y, n_jobs=n_jobs, **relevant)
    return [float(rounded(C)) for C in Cs]


def model_from(
    solution: "hingejax.Solution", C: float, settings: Mapping[str, Any], vocabulary: Vocabulary
) -> Model:
    model = Model.from_solution(solution, settings={**settings, "C": C}, **vocabulary._asdict())
    if not vocabulary.is_for_tables:
        return model
    table = vocabulary.table_featurizer.only(model.features).described()
    return dataclasses.replace(model, metadata={"table": table})


def with_held_out(model: Model, accuracy: float, train: Examples, dev: Examples | None) -> Model:
    y = dev.y if dev else train.y
    figures = {
        "held_out": {
            "by": "the dev rows" if dev else "folds",
            "examples": len(y),
            "accuracy": float(accuracy),
        },
        "baseline": {"accuracy": float(np.mean(y == np.bincount(train.y).argmax()))},
    }
    return dataclasses.replace(model, outcome={**model.outcome, **figures})


def accuracy(solution: "hingejax.Solution", examples: Examples) -> float:
    return float(hits(solution, examples.X, examples.y).mean())


def note_size(train: Examples) -> None:
    examples, features = train.X.shape
    note(f"Read {examples:,} examples with {features:,} features and {train.y.max() + 1} classes.")


def _tag_column(text: str) -> str | int:
    if text in TAG_COLUMNS:
        return text
    if not text.isdecimal() or int(text) < 2:
        raise ValueError("must be xpos, upos or a number from 2, since the words are column 1")
    return int(text)


def _class_weights(text: str) -> str | dict[str, float]:
    """Parses `NN:2,,:0.5,::3`, minding that commas and colons are tags too."""
    if text == "balanced":
        return text
    pair = r"(.+?):([0-9.eE+-]+)(?:,|$)"
    pairs = re.findall(pair, text)
    if ",".join(map(":".join, pairs)) != text:
        raise ValueError("expected `balanced`, or LABEL:WEIGHT pairs separated by commas")
    return {label: positive(weight) for label, weight in pairs}


def _class_of(label: str, vocabulary: Vocabulary) -> int:
    name = label if label in vocabulary.labels else label.removeprefix("+")
    if name not in vocabulary.labels:
        raise ValueError(
            f"--class_weight names {label!r}, which is not a label in the training set"
        )
    return vocabulary.labels.index(name)
