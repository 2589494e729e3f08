"""The blocks of a Hessian, in each of their forms, against a plain sum."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hingejax.solvers import grams

FORMS = {
    "outer products": {"MANY_BLOCKS": 0},
    "in uneven parts": {"MANY_BLOCKS": 0, "ENTRIES_AT_ONCE": 1, "FEWEST_ROWS": 7},
    "block by block": {"MANY_BLOCKS": 100},
    "class by class": {"MOST_BENDS": 0},
}


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("classes", "with_diagonal"), [(1, True), (2, False), (4, True), (4, False)]
)
def test_each_form_gives_the_same_blocks_under_vmap(monkeypatch, form, classes, with_diagonal):
    for name, value in FORMS[form].items():
        monkeypatch.setattr(grams, name, value)
    random = np.random.default_rng(classes)
    X, bends = random.normal(size=(30, 5)), random.normal(size=(2, 30, classes, classes))
    bends += bends.swapaxes(2, 3)

    def blocks(bends):
        return grams.by_classes(jnp.asarray(X), lambda k: bends[:, k], classes, with_diagonal)

    defined = with_diagonal | ~np.eye(classes, dtype=bool)
    expected = np.einsum("bikl,if,ig->bklfg", bends, X, X)
    found = np.asarray(jax.vmap(blocks)(jnp.asarray(bends)))
    np.testing.assert_allclose(found[:, defined], expected[:, defined], atol=1e-12)
