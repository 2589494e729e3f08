"""What `train` and `sweep` share: their flags, and the way from flags to a fit to a model."""

import dataclasses
import decimal
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from absl.flags import Error as UsageError

import hingejax
from hingejax import metrics
from hingejax._api.building import PROBLEM_OPTIONS
from hingejax._api.checks import jobs
from hingejax.cli.data import Examples, Vocabulary, define_format_flag
from hingejax.cli.flagset import FlagSet, fraction, given, list_of, one_of, positive, share, whole
from hingejax.cli.notes import note
from hingejax.cli.training_set import define_table_flags
from hingejax.formats.conllu import TAG_COLUMNS
from hingejax.model import Model
from hingejax.selection import hits
from hingejax.tagging.properties import MAX_AFFIXES, MAX_WINDOW

LOSSES = ("hinge", "log", "squared_hinge")
PENALTIES = ("l1", "l2", "elastic_net", "group")
# Tagging features are all 0 or 1, so one range of C suits every corpus.
_TAGGING_Cs = [16.0, 8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.125]
_L1_RATIO = 0.5


def define_data_flags(flags: FlagSet) -> None:
    flags.add("train=FILES", "Training data: files, folders or globs, separated by commas.")
    flags.add("dev=FILES", "Held-out data on which to choose C.")
    define_format_flag(flags)
    define_table_flags(flags)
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
    flags.add("Cs=C,C,...", "The values of C to try. By default, a grid.", list_of(strength))
    help = f"What chooses C: {', '.join(metrics.NAMES)}. Default: accuracy."
    flags.add("metric=NAME", help, one_of(metrics.NAMES))
    flags.add("tol=GAP", "The relative duality gap at which to stop. Default: 1e-3.", fraction)
    flags.add_switch_without_default(
        "fit_intercept", "Learn an unpenalized intercept, as tables do without --nofit_intercept."
    )
    flags.add("class_weight=WEIGHTS", "`balanced`, or LABEL:WEIGHT,...", _class_weights)
    flags.add("l1_ratio=SHARE", f"The L1 share of elastic_net. Default: {_L1_RATIO}.", share)
    flags.add("time_limit=SECONDS", "Stop a fit after this long, at the gap reached.", positive)
    flags.add("seed=N", "The same seed gives the same weights.", whole(0), "0")
    help = "ovr fits each class against the rest. Default: auto, which does for squared_hinge."
    flags.add("multi_class=HOW", help, one_of(("auto", "ovr")))
    flags.add("sparsest", "Among equally good models, look for one with fewer weights.")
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
    l1_ratio = _L1_RATIO if options.l1_ratio is None else options.l1_ratio
    intercept = vocabulary.is_for_tables if options.fit_intercept is None else options.fit_intercept
    return {
        "loss": loss,
        "penalty": penalty,
        **({"l1_ratio": l1_ratio} if penalty == "elastic_net" else {}),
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
    if (ratio := options.pop("l1_ratio", None)) in (0, 1):
        options["penalty"] = "l1" if ratio else "l2"
    elif ratio:
        options["penalty"] = hingejax.ElasticNet(l1=ratio, l2=1 - ratio)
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
    relevant = {name: options[name] for name in PROBLEM_OPTIONS if name in options}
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
