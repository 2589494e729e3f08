"""Accuracy against file size on short texts, beside quantized fastText and scikit-learn.

    python -m experiments.benchmark.file_sizes --data=banking77 --out=out/file_sizes

hingejax is given only the size. Each setting of a peer is trained twice.
Without a fifth of the training rows, it gives the
held-out accuracy by which settings are chosen. With all of them, it gives the file that is
measured and the test accuracy that is reported.
"""

import csv
import gzip
import json
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from absl import app, flags

from experiments import plotting, running
from experiments.running import QUICK, SEED, Results, Row

DATA = flags.DEFINE_string(
    "data", None, "A folder with train.csv and test.csv, whose columns are text and category."
)
BUDGETS = (20_000, 50_000, 200_000, 1_000_000, np.inf)
_NAMES = {"hingejax": "hingejax", "fasttext": "fastText, quantized", "sklearn": "scikit-learn"}
# Words alone (1) or with characters (2), the most n-grams of each kind, the penalty and C.
_SKLEARN_SETTINGS = (
    (1, 500, "l1", 0.1),
    (1, 1_000, "l1", 0.3),
    (1, 3_000, "l1", 1),
    (2, 1_000, "l1", 0.3),
    (2, 3_000, "l1", 1),
    (2, None, "l2", 0.5),
)

Examples = list[tuple[str, str]]


class Trial(NamedTuple):
    setting: str
    accuracy: float
    size: int


Tool = Callable[[Examples, Examples, Path], Iterator[Trial]]


def hingejax_trials(train: Examples, test: Examples, folder: Path) -> Iterator[Trial]:
    """Through the command, so that the files are those that a user gets."""
    for name, examples in ("train", train), ("test", test):
        with open(folder / f"{name}.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "category"), *examples])
    model = folder / "model"

    def run(*arguments: str) -> bytes:
        command = [sys.executable, "-m", "hingejax", *arguments, f"--model={model}", "--json"]
        return subprocess.check_output(command)

    for budget in BUDGETS[:1] if QUICK.value else BUDGETS:
        asked = [f"--max_size={budget}"] if budget < np.inf else []
        run(
            "train",
            f"--train={folder}/train.csv",
            "--label=category",
            f"--seed={SEED.value}",
            *asked,
        )
        accuracy = json.loads(run("evaluate", f"--input={folder}/test.csv"))["accuracy"]
        yield Trial(" ".join(asked), accuracy, model.stat().st_size)


def fasttext_trials(train: Examples, test: Examples, folder: Path) -> Iterator[Trial]:
    """Lower case with punctuation set apart, as in its tutorial; then pruned and retrained."""
    import fasttext

    for name, examples in ("train", train), ("test", test):
        spaced = ((re.sub(r"([^\w\s])", r" \1 ", text.lower()), label) for text, label in examples)
        lines = (f"__label__{label} {' '.join(text.split())}\n" for text, label in spaced)
        (folder / name).write_text("".join(lines), encoding="utf-8")
    data, whole, small = (str(folder / name) for name in ("train", "model.bin", "model.ftz"))
    for dim, minn, maxn in (16, 0, 0), (32, 0, 0), (32, 3, 5):
        # With under eleven threads, version 0.9.3 leaves some of its weights uninitialized.
        options = {"epoch": 50, "lr": 0.5, "thread": 11, "verbose": -1}
        fasttext.train_supervised(
            data, dim=dim, minn=minn, maxn=maxn, wordNgrams=2, bucket=200_000, **options
        ).save_model(whole)
        for cutoff in 1_000, 2_500, 5_000, 20_000:
            model = fasttext.load_model(whole)
            model.quantize(data, cutoff=cutoff, retrain=True, qnorm=True, **options)
            model.save_model(small)
            accuracy = model.test(str(folder / "test"))[1]
            setting = f"dim={dim}, maxn={maxn}, cutoff={cutoff}"
            yield Trial(setting, accuracy, len(gzip.compress(Path(small).read_bytes())))


def sklearn_trials(train: Examples, test: Examples, folder: Path) -> Iterator[Trial]:
    """A pickled pipeline, which must hold its whole vocabulary; so that is capped as well."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    texts, labels = zip(*train, strict=True)
    kinds = {"word": (1, 2), "char_wb": (2, 4)}
    for count, cap, penalty, C in _SKLEARN_SETTINGS:
        vectorizers = [
            TfidfVectorizer(analyzer=kind, ngram_range=sizes, max_features=cap, sublinear_tf=True)
            for kind, sizes in list(kinds.items())[:count]
        ]
        svm = LinearSVC(penalty=penalty, C=C, tol=1e-2, random_state=SEED.value)
        pipeline = make_pipeline(make_union(*vectorizers), svm).fit(texts, labels)
        if penalty == "l1":
            svm.sparsify()
        accuracy = pipeline.score(*zip(*test, strict=True))
        setting = f"{'+'.join(list(kinds)[:count])}, max_features={cap}, {penalty}, C={C}"
        yield Trial(setting, accuracy, len(gzip.compress(pickle.dumps(pipeline), compresslevel=6)))


def measure(tool: Tool, train: Examples, test: Examples) -> Iterator[Row]:
    cut = len(train) // 5
    if tool is hingejax_trials:  # It chooses for itself.
        with tempfile.TemporaryDirectory() as folder:
            for setting, accuracy, size in tool(train, test, Path(folder)):
                yield {"setting": setting, "test": accuracy, "bytes": size}
        return
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        choosing = tool(train[cut:], train[:cut], Path(one))
        for held_out, final in zip(choosing, tool(train, test, Path(other)), strict=True):
            yield {
                "setting": final.setting,
                "held_out": held_out.accuracy,
                "test": final.accuracy,
                "bytes": final.size,
            }


def chosen(rows: Sequence[Row], budget: float) -> Row | None:
    """Of the files within the budget, the best on held-out rows; of hingejax's, the largest."""
    affordable = [row for row in rows if row["bytes"] <= budget]
    return max(
        affordable, key=lambda row: (row.get("held_out", row["bytes"]), -row["bytes"]), default=None
    )


def report(results: Results, out: Path) -> None:
    def cell(row: Row | None) -> str:
        return f"{row['test']:.1%}, {row['bytes'] / 1000:,.0f} kB" if row else "-"

    table = [
        [f"{budget / 1000:,.0f} kB" if budget < np.inf else "any"]
        + [cell(chosen(rows, budget)) for rows in results.values()]
        for budget in BUDGETS
    ]
    running.show("Test accuracy", ["File within", *map(_NAMES.__getitem__, results)], table)
    figure, axes = plotting.panels(1, 1, width=6)
    for index, (tool, rows) in enumerate(results.items()):
        best = [row for row in rows if row is chosen(rows, row["bytes"])]
        points = sorted((row["bytes"] / 1000, 100 * row["test"]) for row in best)
        axes.plot(*zip(*points, strict=True), label=_NAMES[tool], **plotting.style(index))
    axes.set(xscale="log", xlabel="Model file (kB)", ylabel="Test accuracy (%)")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    plotting.save(figure, out / "file_sizes")


def read(path: Path) -> Examples:
    with open(path, newline="", encoding="utf-8-sig") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def main(argv: Sequence[str]) -> None:
    out = running.out_folder(argv)
    if not DATA.value:
        raise app.UsageError("--data is required")
    train, test = read(Path(DATA.value, "train.csv")), read(Path(DATA.value, "test.csv"))
    order = np.random.default_rng(SEED.value).permutation(len(train))
    train = [train[row] for row in order[: 500 if QUICK.value else None]]
    tools = {"hingejax": hingejax_trials, "fasttext": fasttext_trials, "sklearn": sklearn_trials}
    parts = {name: partial(measure, tool, train, test) for name, tool in tools.items()}
    running.run_parts(parts, out)
    report(running.load(tools, out), out)


if __name__ == "__main__":
    app.run(main)
