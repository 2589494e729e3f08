"""The interior-point method on the host ends with zeros that cost no more than `tol`."""

import numpy as np
import pytest

from hingejax._cpu import finishing
from tests.core_cases import host_problem

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("penalty", ["l1", "elastic_net"])
def test_the_other_weights_make_up_for_zeros_that_an_offset_makes_costly(penalty):
    random, C = np.random.default_rng(0), 1e-3
    X = random.normal(size=(400, 20))
    y = (X @ random.normal(size=(20, 5)) + 3 * random.gumbel(size=(400, 5))).argmax(axis=1)
    problem = host_problem(X + 30, y, loss="hinge", penalty=penalty, fit_intercept=True)
    system = finishing.HostSystem(problem, C, np.ones(problem.weights_shape, bool))
    state, system.must_stop = system.start(), lambda: False
    with np.errstate(all="ignore"):
        while state.complementarity > 1e-4:
            state = system.step(state)
        cleared, mended = system.sparse_weights(state.point), system.mended_weights(state, 0)
    plain = problem.primal(system.weights(state.point.weights), C)
    assert np.array_equal(mended == 0, cleared == 0) and (mended == 0).sum() > 10
    assert 100 * (problem.primal(mended, C) - plain) < problem.primal(cleared, C) - plain
