"""`add_product` against a dense matrix, in each of its forms."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hingejax._problem.sparse_product import CAN_ASK, Entries, add_product

LINES, TARGETS, SOURCES = 37, 11, 13
# The width of a line's values, sources and targets.
LAYOUTS = [(1, 1, 1), (8, 8, 1), (8, 1, 8)]


@pytest.fixture(autouse=True)
def _in_float64():
    with jax.enable_x64():
        yield


def case(layout, columns, span=None):
    random = np.random.default_rng(columns)
    values = random.normal(size=(LINES, layout[0]))
    sources = random.integers(SOURCES, size=(LINES, layout[1]), dtype=np.int32)
    targets = random.integers(TARGETS, size=(LINES, layout[2]), dtype=np.int32)
    scales = random.random((TARGETS, 1)) if layout[2] == layout[0] else None
    matrix, lines = np.zeros((TARGETS, SOURCES)), slice(*span or [None])
    np.add.at(matrix, (targets[lines], sources[lines]), abs(values[lines]))
    matrix *= 1 if scales is None else scales
    sums, operand = (random.normal(size=(rows, columns)) for rows in (TARGETS, SOURCES))
    return sums, Entries(values, sources, targets, 5, span, jnp.abs, scales), operand, matrix


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("columns", [1, 3, 26, 27])
@pytest.mark.parametrize("span", [None, (3, LINES), (4, 4)])
def test_it_is_the_dense_product_compiled_or_not_and_under_vmap(layout, columns, span):
    sums, entries, operand, matrix = case(layout, columns, span)
    expected = sums + matrix @ operand
    batched = jax.vmap(add_product, (None, None, 0))(
        sums, entries, np.stack([0 * operand, operand])
    )
    np.testing.assert_allclose(batched, [sums, expected], atol=1e-12)
    for product in add_product, jax.jit(add_product):
        np.testing.assert_allclose(product(sums, entries, operand), expected, atol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_its_gradient_and_its_transpose_are_the_dense_ones(layout):
    sums, entries, operand, matrix = case(layout, 6)

    def product(operand):
        return add_product(0 * sums, entries, operand)

    for pull_back in jax.vjp(product, operand)[1], jax.linear_transpose(product, operand):
        np.testing.assert_allclose(pull_back(sums)[0], matrix.T @ sums, atol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_indices_into_a_single_row_may_go_unread_on_a_mesh(layout):
    values, sources, targets = (np.ones((LINES, width), np.int32) for width in layout)
    entries, row = Entries(1.0 * values, 0 * sources, 0 * targets, 5, (0, LINES)), np.ones((1, 40))
    mesh, whole = jax.sharding.Mesh(jax.devices(), ("all",)), jax.sharding.PartitionSpec()
    product = jax.shard_map(add_product, mesh=mesh, in_specs=whole, out_specs=whole)
    np.testing.assert_array_equal(jax.jit(product)(row, entries, row), (1 + values.size) * row)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the short turns are a CPU's")
@pytest.mark.parametrize(
    ("layout", "columns"),
    [
        *itertools.product(LAYOUTS[1:], [1, 2, 3]),
        *itertools.product(LAYOUTS, [5, 26, 300] if CAN_ASK else []),
    ],
)
def test_xla_compiles_the_short_turns_as_one_function(layout, columns):
    """Otherwise each operation of each turn is a call of its own, and ten times as slow."""
    given = case(layout, columns, (3, 30))[:3]
    assert "xla_cpu_small_call" in jax.jit(add_product).lower(*given).compile().as_text()
