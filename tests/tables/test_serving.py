"""A saved model is served by the packages of requirements-serving.txt, and starts with fewer."""

import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.table_cases import TOPICS, as_csv, featurized, model_of, questions, random_solution

ROOT = Path(__file__).parents[2]
TAGGER = ROOT / "tests" / "models" / "version-2.model"
REQUIREMENTS = [
    line
    for line in (ROOT / "requirements-serving.txt").read_text().splitlines()
    if not line.startswith("#")
]
# Runs the command as if the modules in its first argument, and our compiled code, were not there.
WITHOUT = """
import sys
from importlib.machinery import EXTENSION_SUFFIXES

sys.modules.update(dict.fromkeys(sys.argv.pop(1).split(",")))
from hingejax.cli import main

status = main()
ours = [module for name, module in sys.modules.items() if name.startswith("hingejax.")]
assert not any(str(module.__file__).endswith(tuple(EXTENSION_SUFFIXES)) for module in ours)
sys.exit(status)
"""


def brought_by(requirements):
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield canonicalize_name(requirement.name)
            yield from brought_by(metadata.requires(requirement.name) or [])


@pytest.fixture(scope="module")
def absent():
    """The installed modules that an install for serving lacks."""
    served = {"hingejax", *brought_by(REQUIREMENTS)}
    modules = metadata.packages_distributions().items()
    absent = {name for name, owners in modules if served.isdisjoint(map(canonicalize_name, owners))}
    assert {"jax", "sklearn", "matplotlib"} <= absent
    return absent


@pytest.fixture(scope="module")
def intents(tmp_path_factory):
    path = tmp_path_factory.mktemp("serving") / "intents.model"
    featurizer, X = featurized(as_csv(questions(30)), "topic", text=["text"])
    model_of(featurizer, random_solution(X.shape[1], 3), list(TOPICS)).save(path)
    return path


def run_without(modules, *arguments, stdin=""):
    command = [sys.executable, "-c", WITHOUT, ",".join(modules), *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=ROOT)


def test_the_requirements_are_among_the_projects():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(REQUIREMENTS) < set(project["dependencies"])


def test_evaluate_and_inspect_need_nothing_else(absent, intents):
    rows = as_csv(questions(5))
    done = run_without(absent, "evaluate", f"--model={intents}", "--input=-", stdin=rows)
    assert done.returncode == 0 and "accuracy" in done.stdout, done.stderr
    done = run_without(absent, "inspect", f"--model={intents}")
    assert done.returncode == 0 and "text.word=" in done.stdout, done.stderr


def test_predict_on_text_waits_for_no_slow_import(absent, intents):
    slow = absent | {"scipy", "rich", "importlib.metadata"}
    for model, words in (TAGGER, 3), (intents, 1):
        done = run_without(slow, "predict", f"--model={model}", "--input=-", stdin="a new card\n")
        assert done.returncode == 0 and len(done.stdout.split()) == words, done.stderr


def test_a_loaded_model_needs_numpy_alone(intents):
    others = (
        set(metadata.packages_distributions())
        - {"hingejax", "numpy"}
        - set(sys.stdlib_module_names)
    )
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({others} - set(sys.modules)))\n"
        "import hingejax\n"
        f"assert hingejax.TableClassifier.load({str(intents)!r}).explain(['a card'])[0]\n"
        f"assert hingejax.Tagger.load({str(TAGGER)!r}).tag(['a'])\n"
        f"model = hingejax.Model.load({str(intents)!r}); model.predict([[0] * len(model.features)])"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_a_command_that_needs_more_says_so(absent):
    done = run_without(absent, "sweep", "--demo")
    assert done.returncode == 1 and "an install for serving" in done.stderr
