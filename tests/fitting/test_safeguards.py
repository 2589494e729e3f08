"""Free weights, degenerate data, and the errors that stand between a mistake and a wrong answer."""

import subprocess
import sys
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import hingejax
from hingejax._cpu.newton import Newton
from hingejax._problem import memory
from hingejax.estimators import (
    SparseLinearClassifier,
    SparseLinearClassifierCV,
    SparseLinearRegressor,
    SparseLinearRegressorCV,
)
from hingejax.losses import Log
from tests.core_cases import DATA

X, y = DATA["standardized"]
X = X[:, :5]
LABELS = {"hinge": y, "log": y, "squared_hinge": y, "logistic": y % 2, "gaussian": y, "poisson": y}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def own_log(scores, label):
    return jnp.log(jnp.exp(scores).sum()) - scores[label]


def own_gaussian(scores, label):
    return (scores[0] - label) ** 2 / 2


def test_a_users_loss_with_an_intercept_has_the_built_in_ones_optimum():
    options = {"fit_intercept": True, "tol": 1e-6}
    own, built_in = (hingejax.fit(X + 1, y, loss=loss, **options) for loss in (own_log, "log"))
    assert own.converged and own.objective == pytest.approx(built_in.objective, rel=2e-6)
    assert own.objective * (1 - own.gap) <= built_in.objective
    tops = [hingejax.default_Cs(X, y, loss=loss, fit_intercept=True) for loss in (own_log, "log")]
    np.testing.assert_allclose(*tops)


@pytest.mark.parametrize(
    ("kind", "search", "own", "name"),
    [
        (SparseLinearClassifier, SparseLinearClassifierCV, own_log, "log"),
        (SparseLinearRegressor, SparseLinearRegressorCV, own_gaussian, "gaussian"),
    ],
)
def test_the_estimators_take_a_users_loss(kind, search, own, name):
    ours = search([1000, 1], loss=own, cv=2, tol=1e-7).fit(X, y)
    built_in = kind(loss=name, tol=1e-7).fit(X, y)
    assert ours.alpha_ == 1 and ours.objective_ == pytest.approx(built_in.objective_)
    np.testing.assert_allclose(ours.predict(X), built_in.predict(X), atol=1e-2)
    with pytest.raises(ValueError, match="regression="):
        kind(loss=hingejax.SmoothLoss(own, regression=name == "log")).fit(X, y)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", LABELS)
def test_a_strength_of_zero_is_certified_and_is_the_limit_of_small_ones(loss, penalty):
    options = {"loss": loss, "penalty": penalty, "C": 5, "fit_intercept": True, "tol": 1e-6}
    free, nearly = (
        hingejax.fit(X, LABELS[loss], feature_strengths=[small, 1, 1, small, 1], **options)
        for small in (0, 1e-5)
    )
    assert free.converged and free.objective == pytest.approx(nearly.objective, rel=1e-4)
    assert free.objective * (1 - free.gap) <= nearly.objective
    targets = np.eye(3)[y] if free.dual.shape[1] > 1 else LABELS[loss][:, None]
    assert abs(X[:, [0, 3]].T @ (targets - free.dual)).max() < 1e-9


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("loss", ["hinge", "log", "logistic", "gaussian", "poisson", own_log])
def test_solve_certifies_a_strength_of_zero(loss):
    options = {"loss": loss, "feature_strengths": [0, 1, 1, 0, 1]}
    solved = hingejax.solve(hingejax.make_problem(X, LABELS.get(loss, y), **options), 5, tol=1e-5)
    options["loss"] = loss if loss in LABELS else "log"
    fitted = hingejax.fit(X, LABELS.get(loss, y), C=5, tol=1e-7, **options)
    assert solved.converged and solved.objective == pytest.approx(fitted.objective, rel=2e-5)


@pytest.mark.parametrize(
    ("loss", "peer"),
    [
        ("gaussian", LinearRegression()),
        ("poisson", PoissonRegressor(alpha=0, tol=1e-10)),
        ("logistic", LogisticRegression(C=np.inf, tol=1e-10)),
    ],
)
def test_with_every_strength_zero_the_fit_is_unpenalized(loss, peer):
    options = {"feature_strengths": np.zeros(5), "fit_intercept": True, "tol": 1e-10}
    ours = hingejax.fit(X, LABELS[loss], loss=loss, **options)
    theirs = peer.fit(X, LABELS[loss]).coef_.ravel()
    np.testing.assert_allclose(ours.weights[:, 0], theirs, atol=1e-3)


@pytest.mark.usefixtures("float64")
def test_a_problem_serves_fit_and_fit_path_and_solve_takes_a_warm_start():
    options = {"loss": "log", "fit_intercept": True, "class_weight": {0: 2}}
    problem, direct = hingejax.make_problem(X, y, **options), hingejax.fit(X, y, **options)
    np.testing.assert_array_equal(hingejax.fit(problem).weights, direct.weights)
    np.testing.assert_array_equal(hingejax.fit_path(problem, Cs=[1])[0].weights, direct.weights)
    with pytest.raises(TypeError, match="already holds"):
        hingejax.fit(problem, loss="log")
    cold = hingejax.solve(problem, solver="proximal_gradient")
    warm = hingejax.solve(problem, solver="proximal_gradient", warm_start=direct)
    assert warm.converged and warm.iterations < cold.iterations / 2


def test_no_penalty_gets_advice():
    with pytest.raises(ValueError, match=r'penalty="l2" with a small C.*feature_strengths of 0'):
        hingejax.fit(X, y, C=0)


@pytest.mark.parametrize("loss", LABELS)
def test_constant_features_with_an_intercept_give_a_sane_grid(loss):
    constant = np.full((len(y), 2), [0.1, 7.3])
    path = hingejax.fit_path(constant, LABELS[loss], loss=loss, fit_intercept=True)
    assert path.Cs[0] > 1e-3
    assert all(solution.converged and not solution.nonzero for solution in path)


@pytest.mark.parametrize(
    ("loss", "value"), [("gaussian", 0), ("gaussian", 0.1), ("poisson", 0), ("poisson", 0.3)]
)
def test_a_constant_target_is_predicted_by_the_intercept(loss, value):
    regressor = SparseLinearRegressor(loss=loss).fit(X, np.full(len(y), value))
    assert regressor.gap_ <= 1e-3 and not regressor.coef_.any()
    np.testing.assert_allclose(regressor.predict(X), value, atol=1e-9)


def test_a_bound_above_the_objective_is_an_error():
    wrong = Log().changed(dual_value=lambda *given: Log().dual_value(*given) + 1e-3)
    with pytest.raises(ValueError, match="disproves the certificate"):
        hingejax.fit(X, y, loss=wrong, tol=1e-6)


L1 = {
    "value": lambda W: abs(W).sum(),
    "prox": lambda V, step: V - jnp.clip(V, -step, step),
    "dual_norm": lambda G: abs(G).max(),
}
L2 = {"value": lambda W: (W**2).sum(), "prox": lambda V, step: V / (1 + 2 * step)}


@pytest.mark.parametrize(
    ("parts", "blamed"),
    [
        (L1 | {"dual_norm": lambda G: abs(G).sum()}, "dual_norm does not match"),
        (L1 | {"dual_norm": lambda G: abs(G).max() / 2}, "dual_norm does not match"),
        (L1 | {"prox": L2["prox"]}, "prox does not minimize"),
        (L1 | {"value": lambda W: abs(W).sum() + 1}, "value must be zero"),
        (L2 | {"conjugate": lambda G: (G**2).sum() / 2}, "conjugate does not match"),
    ],
)
def test_the_wrong_part_of_a_penalty_is_named(parts, blamed):
    with pytest.raises(ValueError, match=f"the penalty's {blamed}"):
        hingejax.fit(X, y, loss="log", penalty=hingejax.Penalty(**parts))


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "4096"}),
        ("3:cpu:/x\n2:memory:/job", {"memory/job/memory.limit_in_bytes": "4096"}),
        ("0::/unseen/from/the/container", {"memory.max": "4096\n"}),
    ],
)
def test_a_control_groups_limit_is_found(tmp_path, listing, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": listing}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(memory.control_group_limits(tmp_path)) == [4096]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_ulimit_is_honoured_before_any_work():
    code = (
        "import resource, numpy as np, psutil\n"
        "from hingejax import fit\n"
        "most = psutil.Process().memory_info().vms + 2**29\n"
        "resource.setrlimit(resource.RLIMIT_AS, (most, most))\n"
        "fit(np.ones((40_000, 2)), np.arange(40_000) % 1000, loss='log')"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "the problem is too large" in error and "may use 0.5 GiB" in error


@pytest.mark.kernel
@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("RESOURCE_EXHAUSTED: 9 bytes")])
def test_running_out_of_memory_gets_advice(monkeypatch, error):
    def init(*_):
        raise error

    monkeypatch.setattr(Newton, "init", init)
    with pytest.raises(MemoryError, match="ran out of memory; use fewer"):
        hingejax.fit(X, y, loss="log", solver="newton")


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.kernel
def test_many_classes_on_two_features_keep_within_the_limit(monkeypatch):
    monkeypatch.setattr(memory, "limit", lambda: 2**27)
    few, labels = np.random.default_rng(0).normal(size=(3000, 2)), np.arange(3000) % 400
    with pytest.warns(hingejax.ConvergenceWarning):
        assert peak_bytes(lambda: hingejax.fit(few, labels, max_iter=10)) < 2**27
    with pytest.raises(MemoryError, match="too large"):
        hingejax.fit(few, labels, solver="interior_point")


@pytest.mark.kernel
@pytest.mark.filterwarnings("ignore:the chosen model")
def test_choosing_predicting_and_saving_never_make_sparse_weights_dense(monkeypatch):
    labels = np.arange(600) % 150
    wide = scipy.sparse.csr_array(scipy.sparse.eye(150, 4000).tocsr()[labels])
    toarray = scipy.sparse.csr_array.toarray

    def only_if_small(array, *given, **named):
        assert 4000 not in array.shape or min(array.shape) < 150
        return toarray(array, *given, **named)

    for kind in scipy.sparse.csr_array, scipy.sparse.csc_array:
        monkeypatch.setattr(kind, "toarray", only_if_small)
    search = SparseLinearClassifierCV([2, 1], cv=2, fit_intercept=False).fit(wide, labels)
    assert search.score(wide, labels) == 1 and search.to_model().nonzero == search.nonzeros_[0]
    monkeypatch.setattr("hingejax.model._DENSE_ENTRIES", 150 * 7)
    monkeypatch.setattr("hingejax.model.dense_weights", None)
    model = search.to_model()
    assert (model.predict(wide[:, [int(name) for name in model.features]]) == labels).all()
    monkeypatch.undo()
    assert search.coef_.shape == (150, 4000) and isinstance(search.coef_, np.ndarray)
