"""Imports run one way, and the pickles of earlier releases still find their classes."""

import ast
import importlib.util
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hingejax

ROOT = Path(__file__).parent.parent
# A floor may import itself and those after it.
FLOORS = [
    {"__main__", "cli"},
    {"export"},
    {"estimators"},
    {"training"},
    {"selection", "analysis"},
    {"_fitting"},
    {"_cpu"},
    {"solvers"},
    {"_problem"},
    {"losses"},
    {"penalties", "_kernel"},
    {"tagging", "tables"},
    {"formats", "model"},
    {"metrics", "_display", "_base"},
]
SERVING = {"model", "formats", "tagging", "tables", "metrics"}
DEPTH = {name: depth for depth, floor in enumerate(FLOORS) for name in floor}


def statements(node):
    """All those that can run, even inside functions."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and "TYPE_CHECKING" in ast.unparse(child.test)):
            yield child
            yield from statements(child)


def imports(path):
    """Pairs of a name, and the dotted path that it is imported from."""
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in statements(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((alias.name, f"{module}.{alias.name}") for alias in node.names)


def parts_used(path):
    """The package's parts that a file uses, directly or through a name such as `hingejax.fit`."""
    homes = dict(imports(ROOT / "hingejax" / "__init__.pyi"))
    used = [source for _, source in imports(path)]
    tree = ast.parse(path.read_text())
    if "hingejax" in used:
        used += [ast.unparse(node) for node in statements(tree) if isinstance(node, ast.Attribute)]
    names = {source.split(".")[1] for source in used if source.startswith("hingejax.")}
    return {homes[name].split(".")[1] if name in homes else name for name in names}


def test_imports_run_down_the_floors():
    for path in set(ROOT.glob("hingejax/**/*.py")) - {ROOT / "hingejax" / "__init__.py"}:
        part = path.relative_to(ROOT).parts[1].removesuffix(".py")
        assert part in DEPTH, f"{part} needs a floor"
        above = {used for used in parts_used(path) if DEPTH.get(used, np.inf) < DEPTH[part]}
        assert not above, f"{path} imports {above}"


def test_experiments_use_no_private_module():
    for path in ROOT.glob("experiments/**/*.py"):
        private = [source for _, source in imports(path) if source.startswith("hingejax._")]
        assert not private, path


def test_no_private_part_of_jax_is_used():
    private = re.compile(r"\bjax(lib)?(\.\w+)*\._(?!_)")
    for path in [*ROOT.glob("hingejax/**/*.py"), *ROOT.glob("experiments/**/*.py")]:
        uses = [path.read_text(), *(source for _, source in imports(path))]
        assert not any(map(private.search, uses)), path


def test_what_serves_a_model_loads_neither_jax_nor_a_solver():
    paths = [path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("hingejax/**/*.py")]
    modules = {".".join(path.parts) for path in paths if path.parts[1] in SERVING}
    script = (
        f"import sys, {', '.join(sorted(modules)).replace('.__init__', '')}\n"
        "assert not {'jax', 'hingejax._problem', 'hingejax._kernel'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120, cwd=ROOT)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_earlier_releases_pickles_load(release):
    """That release fitted each to these data, with hinge + L2 at C = 0.5."""
    X, y = np.array([[2.0, 0], [1, 0.5], [0, 2], [0.5, 1], [-1, -1], [-2, 0]]), [0, 0, 1, 1, 2, 2]
    stored = pickle.loads((ROOT / "tests" / "models" / f"{release}.pickle").read_bytes())
    fresh = hingejax.fit(X, y, penalty="l2", C=0.5, tol=1e-9)
    for solution in stored["solution"], stored["path"][1]:
        assert isinstance(solution, hingejax.Solution) and solution.converged
        np.testing.assert_allclose(solution.sparse_weights.toarray(), fresh.weights, atol=1e-3)
        assert hingejax.fit(X, y, penalty="l2", C=0.5, warm_start=solution).iterations == 0
    estimator = stored["estimator"]
    np.testing.assert_allclose(estimator.decision_function(X), X @ fresh.weights, atol=1e-3)
    assert estimator.fit(X, y).predict(X).tolist() == y
    assert stored["penalty"] == hingejax.ElasticNet(l1=1.0, l2=2.0)
    if release != "0.1.0":
        assert stored["selection"].solution.converged and "held-out" in repr(stored["selection"])
        ball, _, loss, own, penalty, _ = stored["parts"]
        assert (ball, loss) == (hingejax.L1Ball(2), hingejax.losses.SquaredHinge())
        assert own == hingejax.SmoothLoss(np.subtract, regression=True)
        assert penalty == hingejax.Penalty(np.sum, np.add, dual_norm=np.max)


@pytest.mark.parametrize("name", [*hingejax.losses.LOSSES, *hingejax.penalties.PENALTIES])
def test_a_loss_or_a_penalty_pickles_as_the_call_that_made_it(name):
    record = (hingejax.losses.LOSSES | hingejax.penalties.PENALTIES)[name]
    assert pickle.loads(pickled := pickle.dumps(record)) == record and b"Formula" not in pickled
