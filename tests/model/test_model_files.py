"""Model files: exact, atomic, and clear about what they cannot read."""

import io
import json
import os
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import polars
import pyarrow
import pytest

import hingejax.model.file
from hingejax.model import FORMAT_VERSION, Model, check_writable
from hingejax.model.saving import replacing
from hingejax.tagging import Tagger

WEIGHTS = np.array([[0.1, 0, -1e-200], [0, 0, 0], [0, 1 / 3, 0]])
SOLUTION = SimpleNamespace(
    weights=WEIGHTS,
    intercept=np.array([0, -0.1, 0.2]),
    objective=2,
    gap=1e-4,
    converged=True,
    iterations=7,
)
MODEL = Model.from_solution(
    SOLUTION, features=["a", "unused", "[ç]"], labels=["$", "B", "C"], settings={"C": 0.5}
)


@pytest.fixture
def path(tmp_path):
    MODEL.save(tmp_path / "m")
    return tmp_path / "m"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, change(content) if member == name else content)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_a_loaded_model_is_exact_and_has_only_the_names_it_needs(path):
    loaded = Model.load(path)
    assert (loaded.features, loaded.labels, loaded.nonzero) == (["a", "[ç]"], ["$", "B", "C"], 3)
    assert (loaded.settings, loaded.outcome["gap"]) == ({"C": 0.5}, 1e-4)
    assert np.array_equal(loaded.weights.toarray(), WEIGHTS[[0, 2]])
    X = np.random.default_rng(0).normal(size=(50, 3))
    expected = np.argmax(X @ WEIGHTS + SOLUTION.intercept, axis=1)
    assert np.array_equal(loaded.predict(X[:, [0, 2]]), expected)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_still_loads(version):
    tagger = Tagger.load(Path(__file__).parents[1] / "models" / f"version-{version}.model")
    assert tagger.tag(["The", "dogs", "barked", "."]) == ["DT", "NNS", "VBD", "."]


@pytest.mark.parametrize(
    ("labels", "expected", "version"),
    [
        (np.arange(3), [0, 1, 2], 2),
        (range(3), [0, 1, 2], 2),
        (np.array([0.5, 1, 2]), [0.5, 1.0, 2.0], 2),
        (np.array(["0", "1", "2"]), ["0", "1", "2"], 1),
    ],
)
def test_labels_come_back_as_they_went_in(path, labels, expected, version):
    settings = {"C": np.float32(2), "Cs": np.arange(2)}
    model = Model.from_solution(SOLUTION, features=np.arange(3), labels=labels, settings=settings)
    model.save(path)
    for held in model, Model.load(path):
        assert repr(held.labels) == repr(expected) and held.features == ["0", "2"]
    assert Model.load(path).settings == {"C": 2, "Cs": [0, 1]}
    assert json.loads(zipfile.Path(path, "model.json").read_text())["version"] == version


def test_version_1_has_only_strings_for_labels(path):
    rewrite(path, "model.json", lambda text: json.dumps(json.loads(text) | {"labels": [0, 1, 2]}))
    assert Model.load(path).labels == ["0", "1", "2"]


@pytest.mark.parametrize("step", [1e-9, 1e-3, 0.1, 1, 100])
def test_rounded_weights_load_exactly_from_a_smaller_file(path, step):
    weights = np.random.default_rng(0).laplace(size=(500, 200)) ** 3 / 1000
    solution = SimpleNamespace(**vars(SOLUTION) | {"weights": weights, "intercept": weights[0]})
    names = [f"text.word=é{n}" for n in range(500)]
    model = Model.from_solution(solution, features=names, labels=range(200), settings={})
    model.rounded(step).save(path)
    loaded, expected = Model.load(path), np.rint(weights / step) * step
    used = expected.any(axis=1)
    assert loaded.features == np.array(names)[used].tolist()
    np.testing.assert_array_equal(loaded.weights.toarray(), expected[used])
    assert path.read_bytes() == loaded.to_bytes()
    assert path.stat().st_size < len(model.to_bytes()) / 2


@pytest.mark.parametrize(
    ("settings", "labels", "expected"),
    [
        ({"task": "regression"}, ["price"], [-1, 0.5]),
        ({"task": "regression", "loss": "poisson"}, ["visits"], np.exp([-1, 0.5])),
        ({"task": "multilabel"}, ["a", "b"], [[False, True], [True, False]]),
        ({"loss": "log", "threshold": 0.1, "positive": "a"}, ["a", "b"], [0, 0]),
        ({"loss": "log", "threshold": 0.9, "positive": "b"}, ["a", "b"], [0, 0]),
        ({"loss": "log", "threshold": 0.8, "positive": "b"}, ["a", "b"], [1, 0]),
    ],
)
def test_the_answer_follows_the_task_and_the_threshold(path, settings, labels, expected):
    weights = np.array([[1.0, -1.0]])[:, : len(labels)]
    solution = SimpleNamespace(**vars(SOLUTION) | {"weights": weights, "intercept": 0 * weights[0]})
    Model.from_solution(solution, features=["x"], labels=labels, settings=settings).save(path)
    np.testing.assert_array_equal(Model.load(path).predict([[-1], [0.5]]), expected)
    assert json.loads(zipfile.Path(path, "model.json").read_text())["version"] == 3


@pytest.mark.parametrize("frame", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_a_data_frames_columns_go_by_name(frame):
    expected = MODEL.scores([[1, 2], [3, 4]])
    shuffled = frame({"[ç]": [2, 4], "note": ["p", "q"], "a": [1, 3]})
    np.testing.assert_array_equal(MODEL.scores(shuffled), expected)
    np.testing.assert_array_equal(MODEL.scores(frame({"0": [1, 3], "1": [2, 4]})), expected)
    with pytest.raises(ValueError, match="no column 'a'"):
        MODEL.scores(frame({"[ç]": [2], "b": [1]}))


def test_predict_says_what_it_needs():
    for X in np.ones((4, 3)), np.ones(2):
        with pytest.raises(ValueError, match=r"2 columns: one for each of `model.features`"):
            MODEL.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        MODEL.predict([[np.nan, 1]])


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_keeps_a_files_mode_and_so_does_its_draft(path, mode):
    path.chmod(mode)
    with replacing(path) as draft:
        assert os.fstat(draft.fileno()).st_mode & 0o777 == mode
    assert path.stat().st_mode & 0o777 == mode


def test_the_next_save_removes_a_killed_ones_draft(path):
    script = f"""
import os
from hingejax.model.saving import replacing
with replacing({str(path)!r}):
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert len(list(path.parent.iterdir())) == 2
    MODEL.save(path)
    assert list(path.parent.iterdir()) == [path]


def test_overlapping_saves_succeed_but_a_lost_draft_is_an_error(path):
    with replacing(path), replacing(path.with_name("other")) as other:
        replace(MODEL, settings={"C": 9}).save(path)
        other.write(b"kept")
    assert Model.load(path).settings == {"C": 9}
    assert path.with_name("other").read_bytes() == b"kept"
    with pytest.raises(OSError, match="cannot write"), replacing(path) as draft:
        os.unlink(draft.name)


def test_no_truncated_or_damaged_file_is_misread(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated or damaged"):
            Model.load(path)
    path.write_bytes(whole.replace(np.float64(1 / 3).tobytes(), np.float64(3).tobytes()))
    with pytest.raises(ValueError, match="CRC"):
        Model.load(path)


@pytest.mark.parametrize(
    ("member", "content"),
    [
        ("model.json", b'{"format": "another", "version": 1}'),
        ("model.json", b"[]"),
        ("data.npy", npy(np.array([{}, {}, {}]))),  # Only a pickle could load this.
        ("data.npy", npy(np.array([1, np.nan, 1]))),
        ("indices.npy", npy(np.array([0, 2, 99]))),
    ],
    ids=["foreign", "no header", "pickle", "NaN", "index"],
)
def test_foreign_content_is_refused(path, member, content):
    rewrite(path, member, lambda _: content)
    with pytest.raises(ValueError, match="not a hingejax model"):
        Model.load(path)


def test_newer_and_oversized_files_say_so(path, monkeypatch):
    rewrite(path, "model.json", lambda text: json.dumps(json.loads(text) | {"version": 99}))
    with pytest.raises(ValueError, match=r"version 99 is newer.*upgrade"):
        Model.load(path)
    monkeypatch.setattr(hingejax.model.file, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(ValueError, match="limit of 100 bytes"):
        Model.load(path)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file_whole(path, monkeypatch, failure):
    def fail(*_, **__):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(type(failure)):
        MODEL.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_unwritable_paths_are_refused_by_name(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for target in tmp_path, tmp_path / "missing" / "m", tmp_path / "pipe", f"{tmp_path}/new/":
        with pytest.raises(OSError, match="cannot write") as refusal:
            check_writable(target)
        assert refusal.value.filename == str(target)
