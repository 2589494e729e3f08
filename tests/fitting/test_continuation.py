"""A path's runs of neighbouring C, on several threads, and its arrays on disk."""

import pickle
import signal
import threading

import numpy as np
import pytest

import hingejax
from hingejax._fitting import continuation
from hingejax._problem import storage
from tests.core_cases import DATA
from tests.numpy_certificate import Objective

X, y = DATA["large"]
CS = np.random.default_rng(0).permutation(np.geomspace(4, 0.25, 8))


@pytest.fixture(autouse=True)
def threads_for_any_size(monkeypatch):
    monkeypatch.setattr(continuation, "THREAD_WORK", 0)


@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_the_weights_do_not_depend_on_the_cores(loss):
    together = hingejax.fit_path(X, y, loss=loss, Cs=CS, n_jobs=3)
    in_turn = hingejax.fit_path(X, y, loss=loss, Cs=CS, n_jobs=1)
    for C, first, second in zip(CS, together, in_turn, strict=True):
        Objective(X, y, loss, "l1", C).assert_solved(first, 1e-3)
        np.testing.assert_array_equal(first.weights, second.weights)


@pytest.mark.parametrize(("shared_bytes", "threads"), [(2**31, 2), (1, 1)])
def test_fits_run_side_by_side_only_where_memory_allows(shared_bytes, threads, monkeypatch):
    monkeypatch.setattr(continuation, "SHARED_BYTES", shared_bytes)
    seen = set()
    hingejax.fit_path(X, y, Cs=CS, n_jobs=2, progress=lambda _: seen.add(threading.get_ident()))
    assert len(seen) == threads


def test_arrays_that_wait_on_disk_come_back_exactly(monkeypatch, tmp_path):
    options = {"loss": "log", "penalty": "l2", "Cs": [2, 1], "fit_intercept": True}
    in_memory = hingejax.fit_path(X, y, **options)
    monkeypatch.setattr(storage, "MAX_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    on_disk = hingejax.fit_path(X, y, **options)
    for stored in on_disk._stored:
        assert isinstance(stored.weights, np.memmap) and isinstance(stored.dual, np.memmap)
    assert not any(tmp_path.iterdir())  # the files have no names, so none can be left behind
    on_disk[0].weights[:] = 0  # a caller's copy
    for path in on_disk, pickle.loads(pickle.dumps(on_disk)):
        np.testing.assert_equal([*map(vars, path)], [*map(vars, in_memory)])


def fail():
    raise ZeroDivisionError


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.mark.parametrize(
    ("upset", "error"), [(fail, ZeroDivisionError), (press_ctrl_c, KeyboardInterrupt)]
)
def test_an_error_or_ctrl_c_stops_every_run(upset, error):
    begun, before = [], threading.enumerate()

    def progress(progress):
        begun.append(progress.C)
        if len(begun) == 1:
            upset()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(error):
            hingejax.fit_path(X, y, Cs=np.geomspace(4, 0.25, 24), n_jobs=2, progress=progress)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(set(begun)) <= 4
    assert set(threading.enumerate()) <= set(before)
