"""The interior-point method on the host ends with zeros that cost no more than `tol`."""

import numpy as np
import pytest

import hingejax
from hingejax._cpu import finishing
from tests.numpy_certificate import Objective

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("penalty", ["l1", "elastic_net"])
def test_mending_its_zeros_spares_steps_where_features_have_an_offset(penalty, monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 20))
    y = (X @ random.normal(size=(20, 5)) + 3 * random.gumbel(size=(400, 5))).argmax(axis=1)
    options = {"loss": "hinge", "penalty": penalty, "C": 1e-3, "fit_intercept": True}
    mended = hingejax.fit(X + 30, y, solver="interior_point", tol=1e-6, **options)
    Objective(X + 30, y, **options).assert_solved(mended, 1e-6)
    monkeypatch.setattr(
        finishing._System, "mended_weights", lambda self, point, _: self.sparse_weights(point)
    )
    cleared = hingejax.fit(X + 30, y, solver="interior_point", tol=1e-6, **options)
    assert mended.iterations < cleared.iterations and mended.nonzero <= cleared.nonzero < 90
