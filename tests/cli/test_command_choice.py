"""Choosing C from the command line when one class is rare."""

import json

import numpy as np
import pytest

from hingejax import metrics
from hingejax.formats import read_svmlight
from hingejax.model import Model
from tests.commands import refusal, report, run


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """One in twenty is positive, and the feature tells too little to raise plain accuracy."""
    rng, y = np.random.default_rng(0), np.arange(400) % 20 == 0
    path = tmp_path_factory.mktemp("rare") / "rows.txt"
    values = np.where(y, 1, -1) * np.where(rng.random(400) < 0.8, 1, -1)
    path.write_text("".join(f"{label:d} 1:{x}\n" for label, x in zip(y, values, strict=True)))
    return path


@pytest.mark.parametrize(
    ("flags", "heading"),
    [
        ({"class_weight": "balanced", "folds": 2}, "Held-out weighted accuracy"),
        ({"metric": "auc", "folds": 2}, "Held-out AUC"),
        ({"folds": 2}, "Held-out accuracy"),
    ],
)
def test_train_keeps_a_rare_class_or_warns(rows, tmp_path, flags, heading):
    fit = {"loss": "log", "fit_intercept": True, "Cs": "1000,1"}
    outcome = run("train", train=rows, model=tmp_path / "m", **fit, **flags)
    is_empty = report("inspect", model=tmp_path / "m")["nonzero"] == 0
    assert heading in outcome.out
    assert is_empty == ("is empty" in outcome.err) == (heading == "Held-out accuracy")


def test_a_sweep_chooses_by_the_metric_and_changes_it_without_fitting(rows, tmp_path):
    (dev := tmp_path / "dev.svm").write_text(f"# the same rows, on purpose\n{rows.read_text()}")
    flags = {"train": rows, "dev": dev, "objectives": "log+l1", "Cs": "1000,1"}
    flags |= {"fit_intercept": True, "out": tmp_path}

    def selected(out=tmp_path):
        return next(
            row for row in json.loads((out / "results.json").read_text()) if row["selected"]
        )

    assert "is empty" in run("sweep", **flags).err and selected()["C"] == 1000
    data = read_svmlight(rows)
    y = np.array(data.labels, dtype=int)
    for metric in "auc", "log_loss":
        assert run("sweep", metric=metric, **flags).err.count("already done") == 2
        model = Model.load(tmp_path / "log+l1.model")
        scores = data.X @ model.weights.toarray() + model.intercept
        assert selected()["dev_metric"] == pytest.approx(metrics.measure(metric, y, scores))
        assert selected()["C"] == model.settings["C"] == 1

    out = tmp_path / "weighted"
    assert (
        "Dev weighted accuracy" in run("sweep", class_weight="balanced", **flags | {"out": out}).out
    )
    assert selected(out)["C"] == 1 and selected(out)["dev_metric"] > 0.7


def test_a_sweep_refuses_an_undefined_metric_before_fitting(rows, tmp_path):
    flags = {"train": rows, "dev": "-", "stdin": "0 1:1\n", "metric": "auc", "out": tmp_path}
    assert "undefined" in refusal("sweep", **flags)
    assert not list(tmp_path.iterdir())
