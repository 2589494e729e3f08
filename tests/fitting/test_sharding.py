"""Sharded solves on real devices and in real processes, with their certificates redone in NumPy."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager

import jax
import numpy as np
import pytest
from scipy.special import entr, logsumexp

import hingejax
from tests.fitting import sharded_worker
from tests.fitting.sharded_worker import CASES, HEARTBEAT_SECONDS, SAMPLE_WEIGHT, TOL, C, X, y


@contextmanager
def worker(errors, *arguments):
    command = [sys.executable, sharded_worker.__file__, *map(str, arguments)]
    direct = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    with (
        errors.open("w") as log,
        subprocess.Popen(command, env=direct, stdout=subprocess.PIPE, stderr=log) as process,
    ):

        def next_result():
            for line in process.stdout:
                if line.startswith(b"{"):  # Gloo prints too.
                    return json.loads(line)
            pytest.fail(errors.read_text())

        try:
            yield process, next_result
        finally:
            process.kill()


def assert_certified(case, results):
    loss, penalty = case[:2]
    W, *copies = (np.array(copy) for result in results for copy in result["copies"])
    assert copies and all(np.array_equal(copy, W) for copy in copies)
    A, Y = np.vstack([result["dual"] for result in results]), np.eye(3)[y]
    assert A.min() > -1e-12 and np.allclose(A.sum(axis=1), 1)

    totals = np.bincount(y, SAMPLE_WEIGHT)
    weight = SAMPLE_WEIGHT * (totals.mean() / totals)[y]
    scores, G = X @ W, X.T @ (weight[:, None] * (Y - A))
    top = (scores + 1 - Y).max(axis=1) if loss == "hinge" else logsumexp(scores, axis=1)
    primal = weight @ (top - (scores * Y).sum(axis=1))
    dual = weight @ (A * (1 - Y) if loss == "hinge" else entr(A.clip(0))).sum(axis=1)
    if penalty == "l1":
        primal += C * np.abs(W).sum()
        assert np.abs(G).max() <= C * (1 + 1e-9)
    else:
        primal, dual = primal + C * np.sum(W**2), dual - np.sum(G**2) / (4 * C)
    for result in results:
        assert result["objective"] == pytest.approx(primal, rel=1e-10)
        assert result["gap"] == pytest.approx((primal - dual) / primal, abs=1e-9)
        assert result["gap"] <= TOL, case


def assert_one_sum_for_each_sweep(collectives):
    """The loops are of rounds, then of sweeps or of the line search, and then of batches."""
    assert len(collectives) <= 30
    assert {kind for kind, _, _ in collectives} == {"all-reduce"}
    assert max(depth for _, depth, _ in collectives) == 2
    assert sum(len(arrays) for _, depth, arrays in collectives if depth == 2) == 1


def test_three_devices_certify_every_objective_and_differentiate(tmp_path):
    with worker(tmp_path / "errors", "devices") as (_, next_result):
        for case in CASES["devices"]:
            result = next_result()
            assert_certified(case, [result])
            assert result["dual_rows"] == [34, 34, 34]
        program = next_result()
        assert_one_sum_for_each_sweep(program["collectives"])
        assert program["overlaps"] == []
        slopes = next_result()
        assert slopes["gradient"] == pytest.approx(slopes["difference"], rel=1e-5)


def test_two_processes_solve_together_and_end_together(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        worker(tmp_path / "0", "processes", port, 0) as (survivor, first),
        worker(tmp_path / "1", "processes", port, 1) as (victim, second),
    ):
        assert first() == second() == {"error": "the processes disagree on the number of features"}
        assert "process 1 could not build its part" in first()["error"]
        assert "NaN" in second()["error"]
        for case in CASES["processes"]:
            results = [first(), second()]
            assert_certified(case, results)
            assert [result["dual_rows"] for result in results] == [[32, 32], [32, 32]]

        assert first() == second() == {"ready": True}
        assert survivor.poll() is None
        victim.kill()
        assert survivor.wait(timeout=6 * HEARTBEAT_SECONDS) != 0
    # Gloo may be the first to end it, if the survivor's devices fail in different sums.
    assert re.search("another task died|gloo::EnforceNotMet", (tmp_path / "0").read_text())


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("columns", [(), (3,)])
def test_a_mesh_finds_the_classes_before_it_counts_the_free_weights(columns):
    strengths, mesh = np.ones((4, *columns)), jax.make_mesh((1,), ("examples",))
    strengths[0] = 0
    problem = hingejax.make_problem(np.eye(4), [0, 1, 2, 0], feature_strengths=strengths, mesh=mesh)
    assert (problem.num_classes, problem.unpenalized) == (3, (0,))


@pytest.mark.usefixtures("float64")
def test_misuse_of_a_mesh_is_explained():
    mesh = jax.make_mesh((1,), ("examples",))
    with pytest.raises(TypeError, match="Mesh, not list"):
        hingejax.make_problem(X, y, mesh=jax.devices())
    with pytest.raises(ValueError, match="one axis"):
        hingejax.make_problem(X, y, mesh=jax.make_mesh((1, 1), ("examples", "features")))
    with pytest.raises(ValueError, match="only one class"):
        hingejax.make_problem(X, 0 * y, mesh=mesh)
    with pytest.raises(ValueError, match="cannot be traced"):
        jax.jit(lambda X: hingejax.make_problem(X, y, mesh=mesh))(X)
    problem = hingejax.make_problem(X, y, mesh=mesh)
    with pytest.raises(ValueError, match="cannot be spread over devices"):
        hingejax.solve(problem, solver="coordinate_search")
    with pytest.raises(ValueError, match="without a mesh"):
        hingejax.line_search(problem, C, np.zeros((12, 3)), np.ones((12, 3)))
