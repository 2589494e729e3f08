"""A path's runs of neighbouring C, on several threads."""

import signal
import threading

import numpy as np
import pytest

import hingejax
from hingejax._api import continuation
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
