"""The four objectives reach the optimum that other solvers find, and prove it."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import ElasticNet, PoissonRegressor

import hingejax
from experiments.benchmark import datasets, judge
from tests.core_cases import DATA, OBJECTIVES, TIGHT, fitted, peer_weights
from tests.numpy_certificate import Objective

every_objective = pytest.mark.parametrize(("loss", "penalty"), OBJECTIVES)


@every_objective
@pytest.mark.parametrize("name", ["unscaled", "sparse", "large"])
def test_the_optimum_is_certified_and_other_solvers_agree(name, loss, penalty):
    (X, y), solution = DATA[name], fitted(name, loss, penalty)
    objective = Objective(X, y, loss, penalty, 0.5)
    assert solution.weights.shape == (X.shape[1], y.max() + 1)
    objective.assert_solved(solution, TIGHT)
    theirs = objective.value(peer_weights(X, y, loss, penalty, 0.5))
    assert solution.objective == pytest.approx(theirs, rel=TIGHT)
    assert objective.bound(solution.dual) <= theirs


def test_unscaled_digits_converge():
    X, y = load_digits(return_X_y=True)
    solution = hingejax.fit(X, y, loss="hinge", penalty="l1", C=1, tol=TIGHT)
    Objective(X, y, "hinge", "l1", 1).assert_solved(solution, TIGHT)


def test_dense_data_with_more_features_than_examples_converge():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(30, 400)) * random.lognormal(size=400), np.arange(30) % 3
    solution = hingejax.fit(X, y, loss="hinge", penalty="l1", C=1, tol=TIGHT)
    objective = Objective(X, y, "hinge", "l1", 1)
    objective.assert_solved(solution, TIGHT)
    theirs = objective.value(peer_weights(X, y, "hinge", "l1", 1))
    assert solution.objective == pytest.approx(theirs, rel=TIGHT)


@pytest.mark.parametrize(
    ("solver", "loss", "penalty"),
    [
        *(("interior_point", *objective) for objective in OBJECTIVES),
        *(("dual_ascent", *objective) for objective in OBJECTIVES),
        ("proximal_gradient", "log", "l1"),
        ("proximal_gradient", "log", "l2"),
        ("lbfgs", "log", "l2"),
        pytest.param("newton", "log", "l1", marks=pytest.mark.kernel),
        pytest.param("newton", "log", "l2", marks=pytest.mark.kernel),
    ],
)
def test_each_solver_by_name(solver, loss, penalty):
    name = "large" if solver == "dual_ascent" else "unscaled"
    solution = hingejax.fit(*DATA[name], loss=loss, penalty=penalty, C=0.5, solver=solver)
    Objective(*DATA[name], loss, penalty, 0.5).assert_solved(solution, 1e-3)
    assert solution.objective == pytest.approx(fitted(name, loss, penalty).objective, rel=1e-3)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_coordinate_search_stalls_where_no_single_weight_helps(penalty):
    X, y = DATA["sparse"]
    with pytest.warns(hingejax.ConvergenceWarning, match="stalled"):
        solution = hingejax.fit(X, y, penalty=penalty, C=0.5, solver="coordinate_search")
    objective = Objective(X, y, "hinge", penalty, 0.5)
    objective.assert_honest(solution)
    assert solution.status == hingejax.Status.STALLED and not solution.converged
    optimum = fitted("sparse", "hinge", penalty).objective
    assert solution.objective * (1 - solution.gap) <= optimum < solution.objective * (1 - 1e-3)
    assert solution.objective < objective.value(np.zeros_like(solution.weights))
    for unit in np.eye(solution.weights.size).reshape(-1, *solution.weights.shape):
        for step in (-0.3, -1e-3, 1e-3, 0.3):
            assert objective.value(solution.weights + step * unit) >= solution.objective - 1e-7


@pytest.mark.parametrize("loss", ["hinge", "log"])
@pytest.mark.parametrize("name", ["unscaled", "sparse", "large"])
def test_weights_that_the_dual_shows_inactive_are_exactly_zero(name, loss):
    (X, y), solution = DATA[name], fitted(name, loss, "l1")
    G = X.T @ Objective(X, y, loss, "l1", 0.5).residual(solution.dual)
    slack = np.abs(G) < 0.9 * 0.5
    assert slack.any() and not solution.weights[slack].any()


@pytest.mark.parametrize("name", ["sparse", "large"])
def test_hinge_with_l2_leaves_no_tiny_weights(name):
    (X, y), weights = DATA[name], fitted(name, "hinge", "l2").weights
    theirs = np.abs(peer_weights(X, y, "hinge", "l2", 0.5)) > 1e-9
    assert not weights[0].any()  # the empty column
    assert np.count_nonzero(weights) == pytest.approx(theirs.sum(), rel=0.05)
    assert np.abs(weights[weights != 0]).min() > 1e-12


@pytest.mark.parametrize(("loss", "penalty"), OBJECTIVES[:3])
def test_the_default_tolerance_gives_nearly_the_final_count_of_nonzeros(loss, penalty):
    loose, tight = (fitted("large", loss, penalty, tol=tol).nonzero for tol in (1e-3, 1e-4))
    assert loose == pytest.approx(tight, rel=0.05)


@pytest.mark.parametrize("loss", ["hinge", "log"])
def test_a_feature_seen_fewer_than_C_times_has_no_weight(loss):
    weights = fitted("large", loss, "l1", C=2.5, tol=1e-3).weights
    rare = DATA["large"][0].getnnz(axis=0) < 2.5
    assert rare.any() and weights.any() and not weights[rare].any()


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("loss", "penalty", "peer"),
    [
        # scikit-learn averages the losses, here of a total weight of 90, and halves the L2 term.
        ("gaussian", "l1", ElasticNet(alpha=4 / 90, l1_ratio=1, tol=1e-12)),
        ("gaussian", "elastic_net", ElasticNet(alpha=6 / 90, l1_ratio=1 / 3, tol=1e-12)),
        ("poisson", "l2", PoissonRegressor(alpha=8 / 90, solver="newton-cholesky", tol=1e-12)),
    ],
)
def test_a_regressions_intercept_is_that_of_scikit_learn(loss, penalty, peer, layout):
    random = np.random.default_rng(0)
    X, shares = random.normal(1, size=(60, 5)), np.tile([1.0, 2.0], 30)
    y = random.poisson(np.exp(2 + X[:, 0] / 3 - X[:, 1] / 2))
    options = {"loss": loss, "penalty": penalty, "fit_intercept": True, "sample_weight": shares}
    solution = hingejax.fit(layout(X), y, C=4, tol=1e-11, **options)
    peer.fit(X, y, shares)
    assert solution.converged and peer.intercept_ > 1
    np.testing.assert_allclose(solution.intercept, peer.intercept_, atol=1e-4)
    np.testing.assert_allclose(solution.weights[:, 0], peer.coef_, atol=1e-4)
    # The intercept's own condition, without which the dual would prove nothing.
    assert shares @ solution.dual[:, 0] == pytest.approx(shares @ y, rel=1e-12)


def test_a_loss_of_ones_own():
    def twice_log_loss(scores, label):
        return 2 * jnp.log(jnp.exp(scores - scores[label]).sum())

    loss = hingejax.SmoothLoss(twice_log_loss)
    solution = hingejax.fit(*DATA["standardized"], loss=loss, penalty="l1", C=1, tol=1e-5)
    optimum = 2 * fitted("standardized", "log", "l1").objective
    assert solution.converged
    assert solution.objective == pytest.approx(optimum, rel=1e-5)
    assert solution.objective * (1 - solution.gap) <= optimum


OWN_PENALTIES = {
    "l1": hingejax.Penalty(
        value=lambda W: jnp.abs(W).sum(),
        prox=lambda V, step: jnp.sign(V) * jnp.maximum(jnp.abs(V) - step, 0),
        dual_norm=lambda G: jnp.abs(G).max(),
    ),
    "l2": hingejax.Penalty(
        value=lambda W: (W**2).sum(),
        prox=lambda V, step: V / (1 + 2 * step),
        conjugate=lambda G: (G**2).sum() / 4,
    ),
}


@pytest.mark.parametrize(("loss", "twin"), [("log", "l1"), ("hinge", "l2")])
def test_a_penalty_of_ones_own(loss, twin):
    X, y = DATA["standardized"]
    solution = hingejax.fit(X, y, loss=loss, penalty=OWN_PENALTIES[twin], C=0.5)
    Objective(X, y, loss, twin, 0.5).assert_solved(solution, 1e-3)


def test_momentum_does_not_keep_log_l1_circling_on_wide_data():
    X, y = datasets.build("wide", None)
    solution = hingejax.fit(X, y, loss="log", penalty="l1", solver="dual_ascent", max_iter=1000)
    assert solution.converged
    bound = judge.bound(X, y, "log", "l1", 1.0, solution.dual)
    assert judge.objective(X, y, "log", "l1", 1.0, solution.weights) * (1 - 1e-3) <= bound


@pytest.mark.parametrize("backend", ["jax", pytest.param("kernel", marks=pytest.mark.kernel)])
def test_a_warm_start_spares_the_interior_point_method_steps_and_a_wild_one_costs_none(backend):
    X, y = DATA["standardized"]
    options = {"loss": "hinge", "penalty": "l1", "solver": "interior_point", "backend": backend}
    cold, near = (hingejax.fit(X, y, C=C, **options) for C in (3.0, 3.1))
    wild = type(near)(**vars(near) | {"weights": 1e9 * np.ones((13, 3))})
    warm, misled = (hingejax.fit(X, y, C=3.0, warm_start=s, **options) for s in (near, wild))
    for solution in warm, misled:
        Objective(X, y, "hinge", "l1", 3.0).assert_solved(solution, 1e-3)
    assert warm.iterations <= 0.7 * cold.iterations and misled.iterations <= cold.iterations + 2


@pytest.mark.parametrize("backend", ["jax", pytest.param("kernel", marks=pytest.mark.kernel)])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_unequal_weights_cost_the_interior_point_method_few_steps(penalty, backend):
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 15))
    y = np.argmax(X[:, :3] + random.gumbel(size=(1000, 3)), axis=1)
    options = {"penalty": penalty, "solver": "interior_point", "backend": backend, "tol": 1e-8}
    even, uneven = (
        hingejax.fit(X, y, C=0.01, sample_weight=base ** random.random(1000), **options)
        for base in (1, 1e-6)
    )
    assert uneven.converged and uneven.iterations < 1.5 * even.iterations
