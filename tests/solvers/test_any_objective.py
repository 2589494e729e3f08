"""Losses and penalties that are given as functions, against HiGHS and against CVXPY's Clarabel."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from sklearn.datasets import load_breast_cancer

import hingejax
from hingejax.estimators import SparseLinearRegressor, SparseLinearRegressorCV
from tests.core_cases import peer_weights

rng = np.random.default_rng(0)
PLAIN = rng.normal(size=(60, 5))
X = (PLAIN + 3) * [0.01, 0.5, 1, 20, 300]
AMOUNTS = PLAIN @ [2, -1, 0, 0, 3] + rng.standard_t(2, 60) + 100
CLASSES = np.argmax(PLAIN[:, :3] + rng.normal(size=(60, 3)), axis=1)
ONE_HOT, TIGHT = np.eye(3)[CLASSES], {"tol": 1e-6, "fit_intercept": True}


def optimum(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(cp.CLARABEL)


def assert_is(solution, expected):
    assert solution.converged
    assert solution.objective * (1 - solution.gap) <= expected * (1 + 1e-7)
    assert solution.objective == pytest.approx(expected, rel=2e-6)


def highest_line(scores, label):
    """An example's own data: four slopes and four heights."""
    return jnp.maximum(jnp.max(label[:4] * scores[0] + label[4:]), 0)


@pytest.mark.parametrize("seed", range(12))
def test_piecewise_linear_losses_reach_the_optimum_of_highs(seed):
    random = np.random.default_rng(seed)
    slopes = random.integers(-3, 4, (60, 4)) if seed % 2 else random.normal(size=(60, 4))
    heights, C = (
        random.normal(size=(60, 4)) - slopes * (AMOUNTS[:, None] - 100),
        10 ** random.uniform(-2, 1),
    )
    loss = hingejax.Loss(highest_line, regression=True)
    ours = hingejax.fit(X, np.hstack([slopes, heights]), loss=loss, num_classes=1, C=C, **TIGHT)
    signed = np.hstack([X, -X, np.ones((60, 1)), -np.ones((60, 1))])
    lines = np.vstack([np.hstack([slopes[:, [k]] * signed, -np.eye(60)]) for k in range(4)])
    costs = np.concatenate([np.full(10, C), [0, 0], np.ones(60)])
    assert_is(ours, scipy.optimize.linprog(costs, lines, -heights.T.ravel()).fun)


ONE_LINERS = {
    "quantile": (
        lambda s, y: jnp.maximum(0.9 * (y - s), -0.1 * (y - s)),
        lambda e: cp.maximum(0.9 * e, -0.1 * e),
    ),
    "huber": (lambda s, y: jnp.where(abs(y - s) < 1, (y - s) ** 2, 2 * abs(y - s) - 1), cp.huber),
    "tube": (lambda s, y: jnp.maximum(abs(y - s) - 0.5, 0), lambda e: cp.pos(cp.abs(e) - 0.5)),
    "both": (lambda s, y: abs(y - s) + (y - s) ** 2, lambda e: cp.abs(e) + e**2),
}


@pytest.mark.parametrize("name", ONE_LINERS)
def test_a_loss_of_one_score_needs_only_its_value(name):
    (value, theirs), w, b, offset = (
        ONE_LINERS[name],
        cp.Variable(5),
        cp.Variable(),
        PLAIN[:, 2] ** 2,
    )
    loss, counts = hingejax.Loss(value, regression=True), np.arange(60) % 3
    ours = hingejax.fit(X, AMOUNTS, loss=loss, offset=offset, sample_weight=counts, **TIGHT)
    assert_is(ours, optimum(counts @ theirs(AMOUNTS - X @ w - b - offset) + cp.norm1(w)))


def test_binary_hinge_as_a_function_is_the_built_in_one():
    rows, labels = load_breast_cancer(return_X_y=True)
    loss = hingejax.Loss(lambda s, y: jnp.maximum(0, 1 - y * s[0]), regression=True)
    expected = hingejax.fit(rows, labels, tol=1e-9, fit_intercept=True).objective
    assert_is(hingejax.fit(rows, 2 * labels - 1, loss=loss, **TIGHT), expected)


COSTS = np.array([[0, 1, 5], [1, 0, 1], [2, 3, 0.0]])


def cost_sensitive(scores, label):
    return jnp.max(scores + jnp.asarray(COSTS)[label]) - scores[label]


def cost_sensitive_prox(scores, label, step):
    scores = scores.at[label].add(step)
    lines = jnp.sort(scores + jnp.asarray(COSTS)[label])[::-1]
    level = jnp.max((jnp.cumsum(lines) - step) / jnp.arange(1, len(lines) + 1))
    return jnp.minimum(scores, level - jnp.asarray(COSTS)[label])


def test_a_loss_of_several_scores_with_kinks_is_solved_by_its_prox_or_refused():
    with pytest.raises(ValueError, match="needs its prox"):
        hingejax.fit(X, CLASSES, loss=cost_sensitive)
    ours = hingejax.fit(
        X, CLASSES, loss=hingejax.Loss(cost_sensitive, cost_sensitive_prox), **TIGHT
    )
    W, b = cp.Variable((5, 3)), cp.Variable((1, 3))
    S = X @ W + np.ones((60, 1)) @ b
    losses = cp.sum(cp.max(S + COSTS[CLASSES], axis=1)) - cp.sum(cp.multiply(S, ONE_HOT))
    assert_is(ours, optimum(losses + cp.sum(cp.abs(W))))


def test_a_label_may_be_a_vector():
    outputs, W = np.column_stack([AMOUNTS - 100, PLAIN[:, 0]]), cp.Variable((5, 2))
    ours = hingejax.fit(PLAIN, outputs, loss="gaussian", penalty="group", C=20, tol=1e-6)
    assert_is(
        ours, optimum(cp.sum_squares(PLAIN @ W - outputs) / 2 + 20 * cp.sum(cp.norm(W, axis=1)))
    )
    soft = hingejax.fit(X, ONE_HOT, loss=lambda s, p: -p @ jax.nn.log_softmax(s), **TIGHT)
    assert_is(soft, hingejax.fit(X, CLASSES, loss="log", tol=1e-9, fit_intercept=True).objective)


OWN_CONE = hingejax.Penalty(
    lambda W: jnp.where((W >= 0).all(), 0.0, jnp.inf),
    lambda V, step: jnp.maximum(V, 0),
    conjugate=lambda G: jnp.where((G <= 0).all(), 0.0, jnp.inf),
)
PENALTIES = {
    "a cone of one's own": ({"penalty": OWN_CONE}, lambda w: (0, w >= 0)),
    "a cone": ({"penalty": hingejax.Bounds(0)}, lambda w: (0, w >= 0)),
    "a box": (
        {"penalty": hingejax.Bounds(-0.5, [9, 1, 1, 1, np.inf], l1=1)},
        lambda w: (cp.norm1(w), w >= -0.5, w[:4] <= [9, 1, 1, 1]),
    ),
    "positive": ({"positive": True}, lambda w: (cp.norm1(w), w >= 0)),
    "a ball": ({"penalty": hingejax.L1Ball(2)}, lambda w: (0, cp.norm1(w) <= 2)),
    "groups": (
        {"penalty": hingejax.Groups(list("abbab"))},
        lambda w: (2**0.5 * cp.norm(w[[0, 3]]) + 3**0.5 * cp.norm(w[[1, 2, 4]]),),
    ),
    "slope": (
        {"penalty": hingejax.SLOPE([3, 3, 1, 1, 1])},
        lambda w: (cp.norm1(w) + 2 * cp.sum_largest(cp.abs(w), 2),),
    ),
}


@pytest.mark.parametrize("name", PENALTIES)
def test_penalties_and_constraints_certify(name):
    (options, theirs), w, b = PENALTIES[name], cp.Variable(5), cp.Variable()
    value, *constraints = theirs(w)
    expected = optimum(cp.sum_squares(X @ w + b - AMOUNTS) / 2 + 2 * value, *constraints)
    assert_is(hingejax.fit(X, AMOUNTS, loss="gaussian", C=2, **options, **TIGHT), expected)


def test_each_weight_may_have_a_strength_from_zero_to_infinity():
    strengths, W = rng.uniform(0.5, 2, (5, 3)), cp.Variable((5, 3))
    finite = strengths.copy()
    finite[0, 1] = finite[2, 0] = strengths[0, 1] = 0
    strengths[2, 0], S = np.inf, PLAIN @ W
    ours = hingejax.fit(PLAIN, CLASSES, loss="log", feature_strengths=strengths, tol=1e-6)
    losses = cp.sum(cp.log_sum_exp(S, axis=1)) - cp.sum(cp.multiply(S, ONE_HOT))
    assert_is(ours, optimum(losses + cp.sum(cp.multiply(finite, cp.abs(W))), W[2, 0] == 0))
    assert ours.weights[2, 0] == 0


def test_a_penalty_with_no_dual_is_solved_but_not_proven():
    def fused(V, step):
        """Of two weights."""
        return V - jnp.clip((V - V[::-1]) / 2, -step, step)

    penalty, w = hingejax.Penalty(lambda W: abs(W[0] - W[1]).sum(), fused), cp.Variable(2)
    with pytest.warns(hingejax.ConvergenceWarning, match="nothing proves"):
        ours = hingejax.fit(PLAIN[:, :2], AMOUNTS - 100, loss="gaussian", penalty=penalty, C=30)
    expected = optimum(
        cp.sum_squares(PLAIN[:, :2] @ w - AMOUNTS + 100) / 2 + 30 * cp.abs(w[0] - w[1])
    )
    assert ours.status == hingejax.Status.UNPROVEN and ours.objective == pytest.approx(expected)


OWN_L1 = {
    "value": lambda W: abs(W).sum(),
    "prox": lambda V, step: V - jnp.clip(V, -step, step),
    "dual_norm": lambda G: abs(G).max(),
}


def test_a_penalty_of_ones_own_gets_an_intercept_a_path_and_cross_validation():
    options = {"alphas": [100, 1.0], "cv": 2, "tol": 1e-6}
    ours = SparseLinearRegressorCV(penalty=hingejax.Penalty(**OWN_L1), **options).fit(
        PLAIN, AMOUNTS
    )
    theirs = SparseLinearRegressorCV(**options).fit(PLAIN, AMOUNTS)
    np.testing.assert_allclose(ours.scores_, theirs.scores_, rtol=1e-2)
    assert ours.objective_ == pytest.approx(theirs.objective_, rel=2e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_wrong_definition_never_gets_a_certificate(seed):
    row, depth = seed + 1, 10.0 ** (seed - 2)
    skipping = hingejax.Penalty(
        lambda W: abs(jnp.asarray(W).at[row].set(0)).sum(),
        lambda V, step: OWN_L1["prox"](V, step).at[row].set(V[row]),
        dual_norm=lambda G: abs(jnp.asarray(G).at[row].set(0)).max(),
    )
    wrong = {
        "is no norm": {"loss": "gaussian", "penalty": skipping},
        "not convex": {
            "loss": hingejax.SmoothLoss(lambda s, y: 1 - jnp.exp(-depth * (s - y) ** 2), True)
        },
    }
    for message, options in wrong.items():
        with pytest.raises(ValueError, match=message):
            hingejax.fit(PLAIN, AMOUNTS - 100, **options)


def test_a_loss_that_is_not_convex_is_refused_at_a_local_minimum_and_is_not_proven_under_jit():
    labels, loss = (
        np.repeat([0.3, 6.3], [30, 70]),
        hingejax.SmoothLoss(lambda s, y: 1 - jnp.exp(-((s - y) ** 2)), True),
    )
    with pytest.raises(ValueError, match="not convex"):
        hingejax.fit(np.ones((100, 1)), labels, loss=loss, penalty="l2", C=0.01)

    @jax.jit
    def solved(labels):
        return hingejax.solve(
            hingejax.make_problem(np.ones((100, 1)), labels, loss=loss, penalty="l2"), 0.01
        )

    assert not solved(labels).converged


def test_the_regressor_has_robust_losses_by_name():
    regressor = SparseLinearRegressor(1e-3, loss="quantile", quantile=0.8, tol=1e-6).fit(X, AMOUNTS)
    assert (
        np.mean(regressor.predict(X) > AMOUNTS + 1e-4)
        <= 0.8
        <= np.mean(regressor.predict(X) > AMOUNTS - 1e-4)
    )
    for loss in "huber", "epsilon_insensitive":
        assert SparseLinearRegressor(loss=loss).fit(X, AMOUNTS).score(X, AMOUNTS) > 0.5


@pytest.mark.usefixtures("float64")
def test_anyones_weights_get_their_true_gap():
    problem, theirs = (
        hingejax.make_problem(PLAIN, CLASSES, penalty="l2"),
        peer_weights(PLAIN, CLASSES, "hinge", "l2", 1.0),
    )
    assert hingejax.certify(problem, theirs, 1.0, tol=1e-6).converged
    worse, best = hingejax.certify(problem, 2 * theirs, 1.0), problem.primal(theirs, 1.0)
    assert not worse.converged and worse.gap == pytest.approx(
        float(1 - best / worse.objective), abs=1e-6
    )


def test_total_variation_is_refused_as_a_norm_for_the_real_cause():
    variation = hingejax.Penalty(
        lambda W: abs(W[0] - W[1]).sum(),
        lambda V, step: V - jnp.clip((V - V[::-1]) / 2, -step, step),
        dual_norm=lambda G: abs(G[0]).max(),
    )
    with pytest.raises(ValueError, match="is no norm"):
        hingejax.fit(PLAIN[:, :2], AMOUNTS, loss="gaussian", penalty=variation)


def test_logistic_loss_takes_class_weights():
    labels = 1 * (CLASSES == 0)
    factors = 30 / np.bincount(labels)[labels]
    ours = hingejax.fit(PLAIN, labels, loss="logistic", class_weight="balanced", tol=1e-6)
    assert_is(
        ours,
        hingejax.fit(PLAIN, labels, loss="logistic", sample_weight=factors, tol=1e-9).objective,
    )
