"""Ng's models: the three losses, the two balls and the hold-out algorithm, against SciPy."""

import jax
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, xlogy

import hingejax

LOSSES = {
    "logistic": lambda s, y: np.logaddexp(0, s) - y * s,
    "gaussian": lambda s, y: (s - y) ** 2 / 2,
    "poisson": lambda s, y: np.exp(s) - y * s + xlogy(y, y) - y,
}
NORMS = {"l1": lambda w: np.abs(w).sum(), "l2": lambda w: np.sum(w**2)}
BALLS = {"l1": hingejax.L1Ball, "l2": hingejax.L2Ball}


def data(loss, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(50, 6))
    s = X[:, 0] - X[:, 1] / 2 + 0.5
    y = {
        "logistic": random.random(50) < expit(3 * s),
        "gaussian": s + random.normal(size=50),
        "poisson": random.poisson(np.exp(s)),
    }
    return X, 1.0 * y[loss]


def reference(X, y, loss, l1=0.0, l2=0.0, norm="l1", bound=1e3):
    """SLSQP on the weights' positive and negative parts, where everything is smooth."""

    def weights(parts):
        return np.subtract(*np.split(parts, 2))

    def objective(parts):
        w = weights(parts)
        return (LOSSES[loss](X @ w, y).sum() + l1 * parts.sum() + l2 * w @ w) / len(y)

    def slack(parts):
        return bound - (parts.sum() if norm == "l1" else NORMS["l2"](weights(parts)))

    found = minimize(
        objective,
        np.zeros(2 * X.shape[1]),
        method="SLSQP",
        bounds=[(0, None)] * 2 * X.shape[1],
        constraints={"type": "ineq", "fun": slack},
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    return weights(found.x), found.fun * len(y)


@pytest.mark.parametrize(
    ("loss", "penalty", "l1", "l2"),
    [
        ("logistic", "l1", 2, 0),
        ("gaussian", "elastic_net", 1, 1),
        ("gaussian", "group", 2, 0),
        ("poisson", "l1", 2, 0),
    ],
)
def test_penalized_fit_is_optimal_and_its_bound_true(loss, penalty, l1, l2):
    X, y = data(loss)
    weights, optimum = reference(X, y, loss, l1, l2)
    solution = hingejax.fit(X, y, loss=loss, penalty=penalty, C=2, tol=1e-6)
    assert solution.converged
    assert solution.objective == pytest.approx(optimum, rel=2e-6)
    assert solution.objective * (1 - solution.gap) <= optimum * (1 + 1e-12)
    np.testing.assert_allclose(solution.weights[:, 0], weights, atol=5e-3)


@pytest.mark.parametrize(("loss", "norm"), [("logistic", "l1"), ("logistic", "l2")])
def test_every_penalty_has_an_equivalent_bound(loss, norm):
    X, y = data(loss)
    penalized = hingejax.fit(X, y, loss=loss, penalty=norm, C=2, tol=1e-7)
    bound = NORMS[norm](penalized.weights)
    constrained = hingejax.fit(X, y, loss=loss, penalty=BALLS[norm](bound), tol=1e-7)
    assert penalized.converged and constrained.converged
    np.testing.assert_allclose(constrained.weights, penalized.weights, atol=2e-3)
    assert constrained.objective == pytest.approx(penalized.objective - 2 * bound, rel=1e-6)

    # Stopped early, the certificate still brackets the optimum.
    _, optimum = reference(X, y, loss, norm=norm, bound=bound)
    with pytest.warns(hingejax.ConvergenceWarning):
        early = hingejax.fit(X, y, loss=loss, penalty=BALLS[norm](bound), tol=1e-9, max_iter=1)
    assert early.objective * (1 - early.gap) < optimum < early.objective

    empty = hingejax.fit(X, y, loss=loss, penalty=BALLS[norm](0))
    assert empty.converged and empty.nonzero == 0
    assert empty.objective == pytest.approx(len(y) * np.log(2))


@pytest.mark.parametrize(("loss", "norm"), [("logistic", "l1"), ("poisson", "l2")])
def test_holdout_follows_the_slides_under_vmap(float64, loss, norm):
    trials, bounds = [data(loss, seed) for seed in range(2)], [0, 1, 2, 4]

    def learn(X, y):
        return hingejax.solve_holdout(X, y, loss=loss, penalty=norm, bounds=bounds, tol=1e-6)

    found = jax.jit(jax.vmap(learn))(*map(np.stack, zip(*trials, strict=True)))
    assert found.converged.all()
    for trial, (X, y) in enumerate(trials):
        X = np.column_stack([X, np.ones(50)])
        fits = [reference(X[:35], y[:35], loss, norm=norm, bound=bound)[0] for bound in bounds]
        losses = [LOSSES[loss](X[35:] @ weights, y[35:]).mean() for weights in fits]
        np.testing.assert_allclose(found.losses[trial], losses, rtol=5e-3)
        # Bounds that do not bind give the same fit, so any of them may win.
        chosen = bounds.index(found.bound[trial])
        assert losses[chosen] == pytest.approx(min(losses), rel=1e-4)
        theta = np.append(found.solution.weights[trial], found.solution.intercept[trial])
        np.testing.assert_allclose(theta, fits[chosen], atol=5e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "loss must be"),
        ({"penalty": "group"}, "penalty must be"),
        ({"bounds": []}, "at least one"),
        ({"bounds": [1, -1]}, "negative"),
        ({"held_out": 0.001}, "empty"),
        ({"held_out": 1}, "empty"),
    ],
)
def test_holdout_explains_bad_input(float64, options, message):
    with pytest.raises(ValueError, match=message):
        hingejax.solve_holdout(*data("logistic"), **options)
