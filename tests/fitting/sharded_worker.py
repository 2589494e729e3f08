"""One process of a test of sharding: `sharded_worker.py SCENARIO [PORT PROCESS_ID]`.

JAX fixes its devices when it starts, so these cannot run inside pytest. A scenario prints what
the test then checks, as lines of JSON.
"""

import itertools
import json
import re
import sys
from functools import partial

import jax
import numpy as np
import scipy.sparse

import hingejax

TOL, C, HEARTBEAT_SECONDS = 1e-3, 2.0, 10

# Sorted by class, so that no device sees every class, and in a number that none divides evenly.
rng = np.random.default_rng(0)
y = np.sort(rng.choice(3, size=101, p=[0.5, 0.3, 0.2]))
X = (rng.normal(size=(101, 12)) + np.eye(3, 12)[y] * 2) * (rng.random((101, 12)) < 0.4)
X[:30] += rng.normal(size=(30, 12))  # Longer rows give the first device another layout.
SAMPLE_WEIGHT = rng.uniform(0.5, 2, 101)
ROWS = slice(0, 37), slice(37, 101)  # The first process has just one class.

# Every objective and solver, the main two with both kinds of matrix. Processes wait for each other
# after each batch, so hinge + L1, which takes by far the most sweeps, stays within one process.
CASES = {
    "devices": [
        ("hinge", "l1", "sparse", "dual_ascent"),
        ("log", "l1", "dense", "dual_ascent"),
        ("hinge", "l1", "sparse", "interior_point"),
        ("log", "l1", "sparse", "proximal_gradient"),
        ("log", "l2", "sparse", "lbfgs"),
        ("log", "l2", "dense", "interior_point"),
    ],
    "processes": [
        ("log", "l2", "sparse", "dual_ascent"),
        ("hinge", "l2", "sparse", "dual_ascent"),
        ("hinge", "l2", "dense", "dual_ascent"),
        ("log", "l1", "dense", "dual_ascent"),
        ("hinge", "l1", "dense", "interior_point"),
    ],
}


def problem_of(rows, loss, penalty, kind, mesh):
    matrix = scipy.sparse.csr_array(X[rows]) if kind == "sparse" else X[rows]
    weighting = {"sample_weight": SAMPLE_WEIGHT[rows], "class_weight": "balanced"}
    return hingejax.make_problem(
        matrix, y[rows], loss=loss, penalty=penalty, mesh=mesh, **weighting
    )


def say(**result):
    print(json.dumps(result, default=lambda array: np.asarray(array).tolist()), flush=True)


def solve_cases(cases, rows, mesh):
    for loss, penalty, kind, solver in cases:
        problem = problem_of(rows, loss, penalty, kind, mesh)
        solve = partial(hingejax.solve, problem, tol=TOL, solver=solver)
        solution = solve(C)
        say(
            copies=[shard.data for shard in solution.weights.addressable_shards],
            dual=hingejax.local_dual(problem, solution),
            dual_rows=[len(shard.data) for shard in solution.dual.addressable_shards],
            objective=solution.objective,
            gap=solution.gap,
        )
    return problem


def collectives(program):
    """Each one's kind, the loops around it, and its arrays' shapes."""
    pattern = r'= (.*?) (all-[a-z-]+|collective-[a-z]+|reduce-scatter)\(.*op_name="([^"]*)'
    return [
        (kind, name.count("while"), re.findall(r"\[([\d,]+)\]", shapes))
        for shapes, kind, name in re.findall(pattern, program)
    ]


def overlaps(program):
    """Sums that need not wait for an earlier loop of sums. XLA orders only their beginnings."""
    summing, found = set(), []
    for function, body in re.findall(
        r"^(?:ENTRY )?(%\S+) [^\n]*\{\n(.*?)^\}", program, re.M | re.S
    ):
        needs, loops = {}, set()
        for line in body.splitlines():
            name, *uses = re.findall(r"%[\w.-]+", line)
            needs[name] = set(uses).union(*(needs.get(use, ()) for use in uses))
            if (calls := summing & set(uses)) or " all-reduce(" in line:
                found += [(loop, name) for loop in loops - needs[name]]
                summing.add(function)
                loops |= {name} if calls else set()
    assert len(summing) > 2
    return found


def devices():
    mesh = jax.sharding.Mesh(jax.devices(), ("examples",))
    problem = solve_cases(CASES["devices"], slice(None), mesh)

    def size(C):
        return (hingejax.solve(problem, C, tol=1e-12, solver="interior_point").weights ** 2).sum()

    solve = jax.jit(partial(hingejax.solve, solver="dual_ascent"))
    program = (
        solve.lower(problem_of(slice(None), "hinge", "l1", "sparse", mesh)).compile().as_text()
    )
    say(collectives=collectives(program), overlaps=overlaps(program))
    say(gradient=jax.grad(size)(C), difference=(size(C + 1e-4) - size(C - 1e-4)) / 2e-4)


def processes():
    mesh = jax.make_mesh((4,), ("examples",))  # This kind of mesh has an explicit axis.
    me = jax.process_index()
    for spoiled in X[:, :5], X * np.nan:
        try:
            hingejax.make_problem(spoiled if me else X, y, mesh=mesh)
        except ValueError as error:
            say(error=str(error))
    problem = solve_cases(CASES["processes"], ROWS[me], mesh)
    for turn in itertools.count():  # until the test kills one of us
        hingejax.solve(problem, C, tol=TOL, solver="interior_point").gap.block_until_ready()
        if turn == 2:
            say(ready=True)


def join(port, process_id):
    from jaxlib import _jax

    # Gloo would listen on whatever address the machine's name has.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(
        f"127.0.0.1:{port}",
        num_processes=2,
        process_id=int(process_id),
        cluster_detection_method="deactivate",
        coordinator_bind_address=f"127.0.0.1:{port}",
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
    )


if __name__ == "__main__":
    scenario, *place = sys.argv[1:]
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_disable_most_optimizations", True)  # Compiling is all the cost.
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2 if place else 3)
    if place:
        join(*place)
    {"devices": devices, "processes": processes}[scenario]()
