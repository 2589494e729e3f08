"""Tests the claims of Moore and DeNero (2011) on a tagged corpus.

    python -m experiments.moore_denero --train=FILES --dev=FILES --test=FILES --out=DIR

The parts are hinge_l1, hinge_l2, gap, log_l1, log_l2, control, search and every_C.
"""

import math
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from absl import app, flags

import hingejax
from experiments import running
from experiments.moore_denero import figures, measures, tables
from experiments.moore_denero.task import Task, sample
from hingejax.formats import Corpus, demo_corpus, read_splits

TRAIN = flags.DEFINE_string("train", None, "Tagged files, folders or globs, joined by commas.")
DEV = flags.DEFINE_string("dev", None, "Likewise; it chooses C.")
TEST = flags.DEFINE_string("test", None, "Likewise; it gives the reported accuracy.")
TOL = flags.DEFINE_float("tol", None, "The gap of each fit: 1e-3, or 1e-2 with --quick.")
TIME_LIMIT = flags.DEFINE_float("time_limit", None, "Seconds for each fit.", lower_bound=0)
EXTRA_CS = flags.DEFINE_list("extra_Cs", [], "Values of C to add to every objective's grid.")
SUBSAMPLE = flags.DEFINE_integer(
    "subsample",
    10_000,
    "Training tokens for control, search and every_C.",
    lower_bound=100,
)
BACKEND = flags.DEFINE_enum("backend", "auto", ["auto", "jax", "kernel"], "Where the fits run.")
flags.adopt_module_key_flags(running)

QUICK_TOKENS = 500
_reading = threading.Lock()


@cache
def corpora() -> Sequence[Corpus]:
    if running.QUICK.value and not (TRAIN.value or DEV.value or TEST.value):
        return demo_corpus()
    if not (TRAIN.value and DEV.value and TEST.value):
        raise app.UsageError("give --train, --dev and --test, or --quick for the demo corpus")
    return read_splits(TRAIN.value, DEV.value, TEST.value)


def task(tokens: int | None = None) -> Task:
    """The whole training set, or a sample of it. Nothing is read until a part needs it."""
    with _reading:
        return _task(tokens)


@cache
def _task(tokens: int | None) -> Task:
    try:
        train, dev, test = (corpus.sentences for corpus in corpora())
    except (OSError, ValueError) as error:
        raise app.UsageError(str(error)) from None
    seed, tol = running.SEED.value, TOL.value
    if running.QUICK.value:
        tokens, tol = QUICK_TOKENS, tol or 1e-2
    if tokens:
        train = sample(train, tokens, seed)
    held_out: dict = {"dev": dev, "test": test}
    options = {"time_limit": TIME_LIMIT.value, "seed": seed, "backend": BACKEND.value}
    return Task.of(train, held_out, tol=tol or 1e-3, **options)


def positive(value: str | float) -> bool:
    try:
        return 0 < float(value) < math.inf
    except ValueError:
        return False


flags.register_validator(TOL, lambda tol: tol is None or positive(tol), "must be positive")
flags.register_validator(EXTRA_CS, lambda Cs: all(map(positive, Cs)), "must be positive numbers")


def grid(objective: str) -> tuple[float, ...]:
    grids = measures.QUICK_GRIDS if running.QUICK.value else measures.GRIDS
    return *grids[objective], *map(float, EXTRA_CS.value)


def path(objective: str) -> Callable[[], Iterator[running.Row]]:
    return lambda: measures.path(task(), objective, grid(objective))


def main(argv: Sequence[str]) -> None:
    out, seed = running.out_folder(argv), running.SEED.value
    parts = {  # the longest first
        "hinge_l1": path("hinge_l1"),
        "log_l1": path("log_l1"),
        "gap": lambda: measures.traces(task(), ["auto"]),
        "hinge_l2": path("hinge_l2"),
        "search": lambda: measures.traces(task(SUBSAMPLE.value), ["auto", "coordinate_search"]),
        "log_l2": path("log_l2"),
        "control": lambda: measures.control(task(SUBSAMPLE.value), grid("hinge_l1"), seed),
        "every_C": lambda: measures.every_C(task(SUBSAMPLE.value), 0.5, 4.5),
    }
    # The report counts and marks the fits that fall short.
    warnings.simplefilter("ignore", hingejax.ConvergenceWarning)
    running.run_parts(parts, out, at_once=2)  # a sweep keeps to one core
    results = running.load(parts, out)
    figures.draw(results, out)
    tables.summarize(results)


if __name__ == "__main__":
    app.run(main)
