"""The barrier method finds the same optimum as the others, and ends problems that they cannot."""

import numpy as np
import pytest

import hingejax
from experiments.benchmark import campaign
from hingejax._cpu import choice
from tests.core_cases import DATA

pytestmark = pytest.mark.kernel
X, Y = DATA["unscaled"]
LABELS = {"hinge": Y, "log": Y, "squared_hinge": Y % 2, "gaussian": X[:, 0] ** 2, "poisson": 3 * Y}


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("penalty", ["l1", "l2", "elastic_net", "group"])
@pytest.mark.parametrize("loss", LABELS)
def test_alone_it_finds_the_same_optimum_and_zeros(loss, penalty, fit_intercept, monkeypatch):
    if (loss, penalty) == ("squared_hinge", "group"):
        pytest.skip("one class against the rest takes no group penalty")
    options = {"loss": loss, "penalty": penalty, "fit_intercept": fit_intercept, "C": 3}
    options |= {"tol": 1e-8, "sample_weight": np.arange(len(Y)) % 3}
    usual = hingejax.fit(X, LABELS[loss], **options)
    monkeypatch.setattr(choice, "_automatic", lambda problem: [])
    alone = hingejax.fit(X, LABELS[loss], **options)
    assert alone.converged and alone.solver == "barrier"
    assert alone.objective == pytest.approx(usual.objective, rel=2e-8)
    assert alone.nonzero <= usual.nonzero + 2


@pytest.mark.parametrize("seed", [103, 318, 437, 526, 20218, 20423])
def test_a_small_awkward_problem_ends_in_a_proof(seed, monkeypatch):
    monkeypatch.setattr(campaign, "SMALL_SECONDS", np.inf)
    found = campaign.attempt(drawn := campaign.draw(seed))
    assert found["status"] == hingejax.Status.CONVERGED and found["gap"] <= drawn.tol
