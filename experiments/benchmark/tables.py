"""What the shortest command gives on tables, and what serving its model costs.

    python -m experiments.benchmark.tables --data=banking77 --out=out/tables

The parts are accuracy, which needs no data; latency, on the folder's texts; and growth.
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas
from absl import app
from sklearn import datasets, ensemble, linear_model, metrics, model_selection, preprocessing
from sklearn.pipeline import make_pipeline

import hingejax
from experiments import running
from experiments.benchmark.file_sizes import DATA, read
from experiments.running import SEED, Row

# Runs a command, and prints its peak memory in KiB. A child's own figure includes its parent's.
_GAUGED = """import re, sys, hingejax.cli
assert not hingejax.cli.main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""


def accuracy() -> Iterator[Row]:
    """Five folds of each table that scikit-learn ships, with every tool at its defaults."""
    peers = {
        "LogisticRegression": make_pipeline(
            preprocessing.StandardScaler(), linear_model.LogisticRegression()
        ),
        "HistGradientBoosting": ensemble.HistGradientBoostingClassifier(),
    }
    folds = model_selection.StratifiedKFold(5, shuffle=True, random_state=SEED.value)
    for name in "iris", "wine", "breast_cancer", "digits":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        found = {"hingejax": np.zeros((len(y), y.nunique()))}
        for kept, held in folds.split(X, y):
            model = hingejax.train(X.assign(y=y).iloc[kept], label="y")
            found["hingejax"][held] = model.probabilities(X.iloc[held])
        for tool, peer in peers.items():
            found[tool] = model_selection.cross_val_predict(
                peer, X, y, cv=folds, method="predict_proba"
            )
        for tool, likely in found.items():
            right, loss = np.mean(likely.argmax(axis=1) == y), metrics.log_loss(y, likely)
            yield {"table": name, "tool": tool, "accuracy": float(right), "log loss": float(loss)}


def latency() -> Iterator[Row]:
    """Microseconds for each short text, alone and in a batch: the first and best of five passes.

    hingejax remembers words, so it runs in a new process, which has seen none.
    """
    import fasttext

    train = read(Path(DATA.value or "", "train.csv"))
    texts = [" ".join(text.split()) for text, _ in read(Path(DATA.value or "", "test.csv"))]
    rows = [{"text": text, "label": label} for text, label in train]
    ours = hingejax.train(rows, label="label", loss="log", penalty="l1", C=0.25)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"__label__{label} {' '.join(text.split())}\n" for text, label in train)
        file.flush()
        theirs = fasttext.train_supervised(file.name, wordNgrams=2, thread=11, verbose=0)
    for name, batches in {"alone": [[text] for text in texts], "in a batch": [texts]}.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            found = {"hingejax": pool.apply(_passes, (ours.predict, batches))}
        found["fastText"] = _passes(theirs.predict, batches)
        for tool, passes in found.items():
            yield {"texts": name, "tool": tool, "first pass": passes[0], "best": min(passes)}


def _passes(predict: Callable[[list[str]], object], batches: list[list[str]]) -> list[float]:
    seconds = timeit.repeat(lambda: list(map(predict, batches)), number=1)
    return [1e6 * own / sum(map(len, batches)) for own in seconds]


def growth() -> Iterator[Row]:
    """Seconds and peak memory of the commands, on five numbers and a category."""
    random = np.random.default_rng(SEED.value)
    for count in 100_000, 1_000_000:
        frame = pandas.DataFrame(random.normal(size=(count, 5)).round(3), columns=list("abcde"))
        frame["city"] = random.choice(["Oslo", "Lima", "Pune"], count)
        frame["y"] = frame.a + (frame.city == "Oslo") > random.logistic(size=count)
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(file := f"{folder}/rows.csv", index=False)
            for command in (
                ["train", f"--train={file}", "--label=y"],
                ["predict", f"--input={file}", f"--output={folder}/out.csv"],
                ["evaluate", f"--input={file}"],
            ):
                began, model = time.perf_counter(), f"--model={folder}/model"
                output = subprocess.check_output([sys.executable, "-c", _GAUGED, *command, model])
                seconds, peak = time.perf_counter() - began, int(output.split()[-1]) / 1024
                yield {"command": command[0], "rows": count, "seconds": seconds, "MiB": peak}


def main(argv: Sequence[str]) -> None:
    out = running.out_folder(argv)
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (accuracy, latency, growth)}
    running.run_parts(parts, out)
    for name, rows in running.load(parts, out).items():
        cells = [
            [f"{v:.4g}" if isinstance(v, float) else str(v) for v in row.values()] for row in rows
        ]
        running.show(name, list(rows[0]), cells)


if __name__ == "__main__":
    app.run(main)
