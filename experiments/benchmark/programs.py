"""Small programs that a researcher would write, each with hingejax and with a peer.

A program makes its data, and returns the call to time. That call returns an objective, which plain
NumPy works out from the weights.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import hingejax
from experiments.benchmark import synthetic
from experiments.benchmark.trial import NEAR, OURS, OWN_LOSS, Trial
from hingejax import fit

Call = Callable[[], float]
_LEVEL = 0.8  # the quantile


def quantile(trial: Trial) -> Call:
    """Quantile regression with L1 and an intercept, on `setting` rows of 40 features."""
    random, rows = np.random.default_rng(1), int(trial.setting or 0)
    X, C = random.normal(size=(rows, 40)) * random.uniform(0.5, 5, 40), rows / 1000
    y = X[:, :10] @ random.normal(size=10) + 3 * random.standard_t(3, rows) + 20
    solve = _QUANTILE_SOLVERS[trial.method]()

    def call() -> float:
        weights, intercept = solve(X, y, C)
        errors = y - X @ weights - intercept
        return np.maximum(_LEVEL * errors, (_LEVEL - 1) * errors).sum() + C * abs(weights).sum()

    return call


def _own_loss() -> Callable[..., Any]:
    import jax.numpy as jnp

    def pinball(scores: Any, y: Any) -> Any:
        return jnp.maximum(_LEVEL * (y - scores), (_LEVEL - 1) * (y - scores))

    return _ours(hingejax.Loss(pinball, regression=True))


def _ours(loss: hingejax.Loss | None = None) -> Callable[..., Any]:
    loss = loss or hingejax.losses.Quantile(_LEVEL)

    def solve(X: Any, y: Any, C: float) -> Any:
        found = fit(X, y, loss=loss, C=C, fit_intercept=True, tol=1e-6)
        assert found.converged
        return found.weights[:, 0], found.intercept

    return solve


def _scikit_learn() -> Callable[..., Any]:
    from sklearn.linear_model import QuantileRegressor

    def solve(X: Any, y: Any, C: float) -> Any:
        found = QuantileRegressor(quantile=_LEVEL, alpha=C / len(y)).fit(X, y)
        return found.coef_, found.intercept_

    return solve


def _cvxpy() -> Callable[..., Any]:
    import cvxpy as cp

    def solve(X: Any, y: Any, C: float) -> Any:
        weights, intercept = cp.Variable(X.shape[1]), cp.Variable()
        errors = y - X @ weights - intercept
        losses = cp.sum(cp.pos(errors)) + (_LEVEL - 1) * cp.sum(errors)
        cp.Problem(cp.Minimize(losses + C * cp.norm1(weights))).solve(cp.CLARABEL)
        return weights.value, intercept.value

    return solve


def _rehline() -> Callable[..., Any]:
    """It needs some L2, and penalizes its intercept, which is therefore made small."""
    from rehline import plqERM_ElasticNet

    def solve(X: Any, y: Any, C: float) -> Any:
        ratio, level = 0.99, np.quantile(y, _LEVEL)
        found = plqERM_ElasticNet(loss={"name": "QR", "qt": _LEVEL}, C=ratio / C, l1_ratio=ratio)
        found.fit(np.column_stack([X, np.ones(len(y))]), y - level)
        return found.coef_[:-1], level + found.coef_[-1]

    return solve


_QUANTILE_SOLVERS = {
    OURS: _ours,
    OWN_LOSS: _own_loss,
    "sklearn": _scikit_learn,
    "CVXPY": _cvxpy,
    "ReHLine": _rehline,
}


def ridge(trial: Trial) -> Call:
    return _least_squares(trial, "l2")


def lasso(trial: Trial) -> Call:
    return _least_squares(trial, "l1")


def _least_squares(trial: Trial, penalty: str) -> Call:
    """With an intercept, on ten million entries in `setting` columns that have means."""
    from sklearn.linear_model import Lasso, Ridge

    features = int(trial.setting or 0)
    X, y = synthetic.targets((10**7 // features, features), rho=0.8)
    X += np.linspace(0, 10, features)
    C = 1.0 if penalty == "l2" else len(y) / 100

    def solve() -> Any:
        if trial.method == OURS:
            found = fit(X, y, loss="gaussian", penalty=penalty, C=C, fit_intercept=True)
            assert found.converged
            return found.weights[:, 0], found.intercept
        peer = (Ridge(2 * C) if penalty == "l2" else Lasso(C / len(y), tol=NEAR)).fit(X, y)
        return peer.coef_, peer.intercept_

    def call() -> float:
        weights, intercept = solve()
        size = weights @ weights if penalty == "l2" else abs(weights).sum()
        return ((y - X @ weights - intercept) ** 2).sum() / 2 + C * size

    return call


def episodes(trial: Trial) -> Call:
    """64 problems of 25 rows, 32 features and 5 classes; log + L2, with the gradient in C."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    Xs, y = jnp.asarray(np.random.default_rng(0).normal(size=(64, 25, 32))), np.arange(25) % 5

    def objective(weights: Any, C: Any, X: Any) -> Any:
        losses = -jax.nn.log_softmax(X @ weights)[np.arange(25), y]
        return losses.sum() + C * jnp.sum(weights**2)

    def fitted(C: Any, X: Any) -> Any:
        if trial.method == OURS:
            problem = hingejax.make_problem(X, y, loss="log", penalty="l2")
            return hingejax.solve(problem, C, tol=1e-8).weights
        import jaxopt

        return jaxopt.LBFGS(objective, tol=1e-4).run(jnp.zeros((32, 5)), C, X).params

    def total(C: Any) -> Any:
        return jax.vmap(lambda X: objective(fitted(C, X), C, X))(Xs).sum()

    both = jax.jit(jax.value_and_grad(total))
    return lambda: float(jax.block_until_ready(both(1.0))[0])


def bootstrap(trial: Trial) -> Call:
    """30 resamples by 14 values of C on breast cancer; logistic + L1."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.linear_model import LogisticRegression

    X, y = load_breast_cancer(return_X_y=True)
    X, Cs = (X - X.mean(axis=0)) / X.std(axis=0), np.geomspace(100, 1, 14)
    counts = 1.0 * np.random.default_rng(0).multinomial(len(y), np.ones(len(y)) / len(y), 30)

    def theirs(counts: Any) -> Any:
        options = {"l1_ratio": 1, "solver": "liblinear", "fit_intercept": False, "tol": 1e-3}
        fits = (LogisticRegression(C=1 / C, **options).fit(X, y, own) for own in counts for C in Cs)
        return np.reshape([fit.coef_ for fit in fits], (30, 14, -1))

    def ours(counts: Any) -> Any:
        problem = hingejax.make_problem(X, y, loss="logistic", sample_weight=counts)
        return hingejax.solve_path(problem, Cs).weights[..., 0]

    solve = theirs
    if trial.method == OURS:
        import jax

        solve = jax.jit(jax.vmap(ours))

    def call() -> float:
        weights = np.asarray(solve(counts), float)
        losses = np.logaddexp(0, (1 - 2 * y) * (weights @ X.T))
        return float((counts[:, None] * losses).sum() + (Cs[:, None] * abs(weights)).sum())

    return call
