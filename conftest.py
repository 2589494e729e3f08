"""Shared by the tests and the docstring examples."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hingejax


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(hingejax=hingejax, jax=jax, jnp=jnp, np=np)


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield
