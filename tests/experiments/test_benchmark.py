"""The benchmark's judge, its peers and its search, on problems too small to time."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import hingejax
from experiments.benchmark import cells, judge, race
from experiments.benchmark.bench import Bench
from experiments.benchmark.peers import PEERS
from experiments.benchmark.suites import SUITES, cases
from experiments.benchmark.trial import Result, Trial
from tests.numpy_certificate import Objective


def data(classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 6))
    scores = X[:, :classes] + random.normal(size=(60, classes))
    return X, scores[:, 0] if classes == 1 else scores.argmax(axis=1)


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("penalty", ["l1", "l2", "elastic_net", "group"])
@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_the_judge_agrees_with_the_certificate(loss, penalty, kind, monkeypatch):
    monkeypatch.setattr(judge, "_BLOCK", 50)
    (X, y), random = data(3), np.random.default_rng(1)
    weights = random.normal(size=(6, 3))
    dual = 0.9 * np.eye(3)[y] + 0.1 * random.dirichlet(np.ones(3), len(y))
    C = 5.0 if penalty in ("l1", "group") else 0.5
    expected, problem = (
        Objective(X, y, loss, penalty, C),
        (scipy.sparse.csr_matrix(X), y, loss, penalty, C),
    )
    assert judge.objective(*problem, kind(weights)) == pytest.approx(expected.value(weights))
    assert judge.bound(*problem, kind(dual)) == pytest.approx(expected.bound(dual))
    assert judge.bound(*problem, kind(1.01 * dual)) == 0
    if penalty in ("l1", "group"):
        assert judge.bound(X, y, loss, penalty, 0.01, kind(dual)) == 0


@pytest.mark.parametrize(
    ("peer", "objective", "classes"),
    [
        ("LIBLINEAR", "hinge+l2", 2),
        ("LIBLINEAR", "log+l1", 2),
        ("LIBLINEAR-s3", "hinge+l2", 2),
        ("LIBLINEAR-s7", "log+l2", 2),
        ("LinearSVC", "hinge+l2", 2),
        ("LinearSVC", "hinge+l2", 3),
        ("sklearn-liblinear", "log+l1", 2),
        ("sklearn-newton-cg", "log+l2", 3),
        ("sklearn-lasso_path", "gaussian+l1", 1),
        ("celer", "gaussian+l1", 1),
        ("celer", "log+l1", 2),
    ],
)
def test_a_peer_minimizes_our_objective(peer, objective, classes):
    pytest.importorskip(PEERS[peer].module)
    (X, y), trial = data(classes), Trial("fit", "", objective, (4.0, 2.0), peer, 1e-7)
    found = race.run(X, y, trial).objectives
    for C, value in zip(trial.Cs, found, strict=True):
        ours = hingejax.fit(X, y, loss=trial.loss, penalty=trial.penalty, C=C, tol=1e-5)
        bound = judge.bound(X, y, trial.loss, trial.penalty, C, ours.dual)
        assert bound <= value == pytest.approx(bound, rel=1e-4)


def slower_when_tighter(trial):
    """A peer whose error is its tolerance."""
    seconds = 0.001 / trial.setting
    if seconds > trial.cap:
        return Result("capped", trial.cap)
    return Result(seconds=seconds, objectives=[1 + trial.setting])


def test_the_search_ends_near_the_cheapest_setting_or_at_the_cap():
    trial = Trial("race", method="peer", setting=1e-3, cap=100, goals=(1.0007,))
    found = race.cheapest(trial, 1, slower_when_tighter)
    assert found.objectives[0] <= 1.0007
    assert found.seconds < 1.5 * 0.001 / 0.0007
    assert race.cheapest(replace(trial, cap=1), 1, slower_when_tighter).outcome == "capped"


def test_no_speedup_is_claimed_without_a_certificate():
    ours, theirs = Result(seconds=1, gap=1e-4), Result(seconds=4)
    assert cells.speedup(ours, theirs) == "4.00"
    assert cells.speedup(ours, replace(theirs, outcome="capped")) == "over 4.00"
    for gap in (2e-3, np.nan, None):
        assert cells.speedup(replace(ours, gap=gap), theirs) == "not certified"


@pytest.mark.kernel
@pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")
def test_trials_run_without_jax_and_are_stored(tmp_path):
    bench, trial = Bench(tmp_path, runs=True), cases.fit("iris", "log+l2")
    ours = bench.result(trial)
    assert cells.certified(ours)
    assert "JAX" not in ours.note
    theirs = bench.result(cases.race(trial, ["LIBLINEAR-s7", "sklearn-newton-cg"], cap=60))
    assert theirs.note.startswith("sklearn-newton-cg")  # the other is for two classes
    assert theirs.objectives == pytest.approx(ours.objectives, rel=1.1e-3)
    assert Bench(tmp_path).result(trial) == ours


def test_without_data_every_table_is_drawn_and_nothing_runs(tmp_path):
    command = [sys.executable, "-m", "experiments.benchmark", f"--out={tmp_path}"]
    subprocess.run(command, check=True, capture_output=True, cwd=Path(__file__).parents[2])
    assert (tmp_path / "tables.md").read_text().count("\n## ") == len(SUITES)
    assert not list(tmp_path.glob("trials/*"))
