"""Shared by the tests and by the examples in docstrings and docs."""

import importlib.metadata
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hingejax
from hingejax import _kernel

# The tests spend most of their time compiling for tiny problems, which these flags cut to a
# quarter. Later versions of XLA refuse the second.
_FLAGS = ["--xla_backend_optimization_level=0"]
if jax.__version_info__ < (0, 11):
    _FLAGS.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(_FLAGS))


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace, request):
    if request.path.name == "export.md":
        request.getfixturevalue("skl2onnx")
    doctest_namespace.update(hingejax=hingejax, jax=jax, jnp=jnp, np=np)


@pytest.fixture
def skl2onnx():
    """Its release 1.20 imports a class that scikit-learn 1.10 no longer has."""
    if importlib.metadata.version("scikit-learn").startswith(("1.8", "1.9")):
        return importlib.import_module("skl2onnx")
    return pytest.importorskip("skl2onnx", exc_type=ImportError)


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture
def on_cpu():
    """For what holds only there, on a machine that has an accelerator."""
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def as_accelerator(monkeypatch):
    """The solvers take the forms that they have on an accelerator, whatever the device."""
    monkeypatch.setattr("hingejax._problem.platforms.platform", lambda: "gpu")
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.fixture
def no_kernel(monkeypatch):
    """As if hingejax had been installed without a compiler, and had already said so."""
    monkeypatch.setattr(_kernel, "available", False)
    monkeypatch.setattr("hingejax._fitting.fitter._warn_of_missing_kernel", lambda: None)


def pytest_runtest_setup(item):
    """A kernel that failed to build is a failure, unless it was turned off on purpose."""
    if item.get_closest_marker("kernel") and os.environ.get("HINGEJAX_NO_KERNEL"):
        pytest.skip("the kernel is turned off")
