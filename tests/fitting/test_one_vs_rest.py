"""Squared hinge loss, one class against the rest, and several labels for an example."""

import numpy as np
import pytest
import scipy.sparse
from liblinear import liblinearutil
from scipy.special import entr
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

import hingejax
from hingejax import Status
from hingejax._cpu import choice
from hingejax._fitting import continuation, one_vs_rest, tally
from hingejax._fitting.fitter import Fitter
from hingejax._fitting.input import as_host_problem
from hingejax._problem.solution import with_fields
from hingejax.estimators import SparseLinearClassifier, SparseLinearClassifierCV
from tests.core_cases import DATA, indicators

X, y = DATA["standardized"]
SETS = np.column_stack([y == 0, y != 1, X[:, 0] + X[:, 5] > 0]).astype(int)
LOSSES = ["hinge", "squared_hinge", "log"]

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def objective(*given):
    return objectives(*given).sum()


def objectives(X, Y, weights, intercept, loss, penalty, C, sample_weight=1.0):
    margins = (2 * Y - 1) * (X @ weights + intercept)
    shortfall = np.maximum(1 - margins, 0)
    losses = {"hinge": shortfall, "squared_hinge": shortfall**2, "log": np.logaddexp(0, -margins)}
    sizes = abs(weights) if penalty == "l1" else weights**2
    return (np.reshape(sample_weight, (-1, 1)) * losses[loss]).sum(axis=0) + C * sizes.sum(axis=0)


def assert_proved(solution, X, Y, loss, penalty, C, sample_weight=1.0):
    """The certificate, worked out afresh."""
    given = solution.weights, solution.intercept, loss, penalty, C, sample_weight
    assert solution.objective == pytest.approx(objective(X, Y, *given), rel=1e-9)
    mass = (2 * Y - 1) * (Y - solution.dual)
    assert mass.min() >= 0 and (loss == "squared_hinge" or mass.max() <= 1)
    gains = {"hinge": mass, "squared_hinge": mass - mass**2 / 4, "log": entr(mass) + entr(1 - mass)}
    bounds = (np.reshape(sample_weight, (-1, 1)) * gains[loss]).sum(axis=0)
    residual = np.reshape(sample_weight, (-1, 1)) * (Y - solution.dual)
    assert not solution.intercept.any() or abs(residual.sum(axis=0)).max() < 1e-10
    if penalty == "l1":
        assert abs(X.T @ residual).max() <= C * (1 + 1e-12)
    else:
        bounds -= ((X.T @ residual) ** 2).sum(axis=0) / (4 * C)
    values = objectives(X, Y, *given)
    gaps = (values - bounds) / np.maximum(values, 1e-24 * len(Y))
    assert solution.gap == pytest.approx(gaps.max(), abs=1e-9)


@pytest.mark.parametrize("data", ["unscaled", "large"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_weighted_path_with_an_intercept_is_certified_from_the_empty_model(loss, penalty, data):
    X, y = DATA[data]
    weights = np.arange(len(y)) % 3
    options = {"loss": loss, "penalty": penalty, "multi_class": "ovr", "fit_intercept": True}
    Cs = hingejax.default_Cs(X, y, count=9, sample_weight=weights, **options)[:5]
    path = hingejax.fit_path(X, y, Cs=Cs, sample_weight=weights, **options)
    for C, solution in zip(Cs, path, strict=True):
        assert_proved(solution, X, np.eye(y.max() + 1)[y], loss, penalty, C, weights)
        assert solution.converged and solution.gap <= 1e-3
    assert penalty == "l2" or path[0].nonzero == 0 < path[2].nonzero


@pytest.mark.parametrize("loss", ["squared_hinge", "log"])
def test_the_default_grid_starts_just_where_the_model_becomes_empty(loss):
    options = {"loss": loss, "multi_class": "ovr", "fit_intercept": True}
    top = hingejax.default_Cs(X + 1, y, **options)[0]
    path = hingejax.fit_path(X + 1, y, Cs=[top, 0.99 * top], tol=1e-9, **options)
    assert [solution.nonzero for solution in path] == [0, 1]


def test_the_hinge_optimum_is_that_of_scikit_learns_liblinear():
    # LIBLINEAR's own `-s 3` gives up after 300 sweeps, and has no option for more.
    svm = LinearSVC(loss="hinge", C=1 / 4, fit_intercept=False, tol=1e-9, max_iter=10**7)
    weights = svm.set_params(random_state=0).fit(X, y).coef_.T
    ours = hingejax.fit(X, y, loss="hinge", penalty="l2", C=2, multi_class="ovr", tol=1e-8)
    theirs = objective(X, np.eye(3)[y], weights, 0, "hinge", "l2", 2)
    assert ours.objective == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "penalty", "solver"),
    [("squared_hinge", "l2", 2), ("squared_hinge", "l1", 5), ("log", "l1", 6)],
)
def test_the_optimum_is_liblinears(loss, penalty, solver):
    c = 1 / 4 if penalty == "l2" else 1 / 2
    model = liblinearutil.train(y, X, f"-s {solver} -c {c} -e 1e-8 -q")
    weights = np.column_stack([model.get_decfun(k)[0] for k in range(3)])
    ours = hingejax.fit(X, y, loss=loss, penalty=penalty, C=2, multi_class="ovr", tol=1e-8)
    theirs = objective(X, np.eye(3)[y], weights, 0, loss, penalty, 2)
    assert ours.objective == pytest.approx(theirs, rel=1e-5)


@pytest.mark.parametrize("labels", [y, y == 1])
def test_the_estimator_equals_linear_svc(labels):
    weights = 1 + np.arange(len(y)) % 3
    ours = SparseLinearClassifier(0.5, loss="squared_hinge", penalty="l2", tol=1e-9)
    theirs = LinearSVC(tol=1e-12, intercept_scaling=100)  # which all but frees its intercept
    for classifier in ours, theirs:
        classifier.fit(X, labels, sample_weight=weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=2e-3)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3)


@pytest.mark.parametrize("labels", [y, y == 1, SETS, SETS[:, :2], scipy.sparse.csr_array(SETS)])
def test_probabilities_are_scikit_learns(labels):
    ours = SparseLinearClassifier(2, loss="log", penalty="l2", multi_class="ovr", tol=1e-10)
    theirs = OneVsRestClassifier(LogisticRegression(C=1 / 4, tol=1e-10))
    dense = labels.toarray() if scipy.sparse.issparse(labels) else labels
    expected = theirs.fit(X, dense).predict_proba(X)
    np.testing.assert_allclose(ours.fit(X, labels).predict_proba(X), expected, atol=1e-4)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    if labels.ndim == 1:
        np.testing.assert_allclose(ours.to_model().probabilities(X), expected, atol=1e-4)


@pytest.mark.parametrize("loss", LOSSES)
def test_two_classes_mirror_each_other(loss):
    solution = hingejax.fit(X, y == 1, loss=loss, multi_class="ovr", fit_intercept=True)
    assert_proved(solution, X, np.eye(2)[1 * (y == 1)], loss, "l1", 1)
    assert solution.nonzero and not solution.weights.sum(axis=1).any()


@pytest.mark.parametrize("loss", LOSSES)
def test_a_label_may_be_on_no_example_or_on_all(loss):
    Y = np.column_stack([SETS, 0 * y, 0 * y + 1])
    solution = hingejax.fit(X, Y, loss=loss, fit_intercept=True)
    assert_proved(solution, X, Y, loss, "l1", 1)
    assert solution.converged and solution.intercept[3] < 0 < solution.intercept[4]


@pytest.mark.usefixtures("no_kernel")
@pytest.mark.parametrize(("loss", "penalty"), [("hinge", "l2"), ("squared_hinge", "l1")])
def test_it_needs_no_kernel(loss, penalty):
    options = {"loss": loss, "penalty": penalty, "multi_class": "ovr", "fit_intercept": True}
    for C, solution in zip([4, 2], hingejax.fit_path(X, y, Cs=[4, 2], **options), strict=True):
        assert_proved(solution, X, np.eye(3)[y], loss, penalty, C)
        assert solution.converged


def test_a_limit_leaves_a_true_gap_and_a_warm_start_needs_no_iteration():
    with pytest.warns(hingejax.ConvergenceWarning, match="iteration limit"):
        early = hingejax.fit(X, y, loss="squared_hinge", max_iter=1)
    assert_proved(early, X, np.eye(3)[y], "squared_hinge", "l1", 1)
    done = hingejax.fit(X, y, loss="squared_hinge", warm_start=early)
    assert hingejax.fit(X, y, loss="squared_hinge", warm_start=done).iterations == 0


def test_progress_is_that_of_the_whole_model(monkeypatch):
    monkeypatch.setattr(tally, "PROGRESS_SECONDS", 0)
    seen = []
    solution = hingejax.fit(X, y, loss="squared_hinge", progress=seen.append)
    for now in seen:
        value = objective(X, np.eye(3)[y], now.weights, 0, "squared_hinge", "l1", 1)
        assert now.objective == pytest.approx(value)
        assert now.objective * (1 - now.gap) <= solution.objective
    assert len(seen) > 3 and seen[-1].gap == solution.gap


@pytest.mark.kernel
@pytest.mark.parametrize("layout", [scipy.sparse.csr_array, lambda X: X.toarray()])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["squared_hinge", "log"])
def test_shared_sweeps_reach_the_optimum_of_separate_fits(loss, penalty, layout, monkeypatch):
    X, y = indicators(600, 150, 5)
    X, weights = layout(X), np.arange(len(y)) % 3
    options = {"loss": loss, "penalty": penalty, "multi_class": "ovr", "fit_intercept": True}
    options |= {"Cs": [2, 1], "sample_weight": weights}
    with monkeypatch.context() as patch:
        patch.setattr(one_vs_rest, "SHARED_BYTES", 0)
        apart = hingejax.fit_path(X, y, tol=1e-6, **options)
    monkeypatch.setattr(choice, "iterations_together", lambda *_: 1000)
    monkeypatch.delattr(one_vs_rest.OneVsRestFitter, "_fit_apart")
    for C, ours, best in zip([2, 1], hingejax.fit_path(X, y, **options), apart, strict=True):
        assert_proved(ours, X, np.eye(5)[y], loss, penalty, C, weights)
        assert ours.objective == pytest.approx(best.objective, rel=1e-3)


@pytest.mark.kernel
@pytest.mark.parametrize("layout", [scipy.sparse.csr_array, np.asarray])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("loss", ["squared_hinge", "log"])
@pytest.mark.parametrize("seed", range(3))
def test_shared_newton_steps_finish_every_class(seed, loss, fit_intercept, layout, monkeypatch):
    """With raw scales, an empty column, and a class that can be separated."""
    random = np.random.default_rng(seed)
    X = (random.normal(size=(200, 12)) + seed) * (random.random((200, 12)) < 0.4)
    y = np.where(X[:, 1] > 1, 3, np.argmax(X[:, 2:5] + random.gumbel(size=(200, 3)), axis=1))
    X, weights = X * np.append(0, np.geomspace(0.1, 100, 11)), random.choice([0, 1, 5], 200)
    options = {"loss": loss, "penalty": "l2", "multi_class": "ovr", "fit_intercept": fit_intercept}
    monkeypatch.delattr(one_vs_rest.OneVsRestFitter, "_fit_apart")
    path = hingejax.fit_path(
        layout(X), y, Cs=[100, 1, 0.01], sample_weight=weights, tol=1e-7, **options
    )
    for C, solution in zip(path.Cs, path, strict=True):
        assert_proved(solution, X, np.eye(4)[y], loss, "l2", C, weights)
        assert solution.converged and solution.solver == "newton" and solution.iterations < 30


@pytest.mark.kernel
def test_shared_newton_steps_cope_with_a_large_offset_and_no_intercept():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 10))
    y = np.argmax(X @ random.normal(size=(10, 4)) + random.gumbel(size=(200, 4)), axis=1)
    assert hingejax.fit(X + 1e6, y, loss="squared_hinge", penalty="l2", max_iter=20).converged


@pytest.mark.kernel
def test_separate_fits_go_on_from_shared_sweeps_that_fall_short(monkeypatch):
    monkeypatch.setattr(choice, "MOST_TOGETHER", 6)
    monkeypatch.setattr(tally, "PROGRESS_SECONDS", 0)
    seen, options = [], {"loss": "squared_hinge", "tol": 1e-9}
    solution = hingejax.fit(X, y, progress=seen.append, **options)
    assert_proved(solution, X, np.eye(3)[y], "squared_hinge", "l1", 1)
    assert solution.converged and solution.iterations > 7
    for now in seen:
        value = objective(X, np.eye(3)[y], now.weights, 0, "squared_hinge", "l1", 1)
        assert now.objective == pytest.approx(value)
    # It rises once, from the gap of the classes' sum to that of the worst.
    assert (np.diff([now.gap for now in seen]) > 1e-12).sum() <= 1
    assert (np.diff([now.iterations for now in seen]) >= 0).all()
    with pytest.warns(hingejax.ConvergenceWarning, match="iteration limit"):
        assert hingejax.fit(X, y, max_iter=7, **options).iterations == 7


def test_threads_change_no_weight(monkeypatch):
    monkeypatch.setattr(continuation, "THREAD_WORK", 0)
    one, three = (hingejax.fit(*DATA["large"], multi_class="ovr", n_jobs=n) for n in (1, 3))
    np.testing.assert_array_equal(one.weights, three.weights)


def test_cross_validation_counts_a_set_of_labels_as_a_whole():
    folds = [(np.arange(0, 178, 2), np.arange(1, 178, 2))]
    search = SparseLinearClassifierCV([30, 1], loss="squared_hinge", cv=folds).fit(X, SETS)
    single = SparseLinearClassifier(30, loss="squared_hinge").fit(X[::2], SETS[::2])
    assert search.scores_[0] == pytest.approx(single.score(X[1::2], SETS[1::2]), abs=0.012)
    assert search.set_params(cv=3, scoring="f1_micro").fit(X, SETS).scores_.max() > 0.9
    assert hingejax.choose_C(X, SETS, dev=(X, SETS), Cs=[1000, 1]).C == 1


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (y, {"loss": "squared_hinge", "penalty": "group"}, "ties the classes"),
        (y, {"multi_class": "ovr", "penalty": hingejax.L1Ball(1)}, "ties the classes"),
        (y, {"multi_class": "ovo"}, "'auto' or 'ovr'"),
        (y, {"multi_class": "ovr", "loss": "gaussian"}, "unless the loss is"),
        (2 * SETS, {}, "0s and 1s"),
        (SETS[1:], {}, "mismatched lengths"),
        (SETS, {"class_weight": "balanced"}, "use sample_weight"),
    ],
)
def test_what_has_no_meaning_is_refused(labels, options, cause):
    with pytest.raises(ValueError, match=cause):
        hingejax.fit(X, labels, **options)


@pytest.mark.parametrize(("loss", "penalty"), [("squared_hinge", "l2"), ("log", "l1")])
def test_a_rare_class_does_not_hide_behind_the_common_ones(loss, penalty):
    random = np.random.default_rng(0)
    rows = scipy.sparse.random(3000, 300, 0.05, "csr", random_state=0)
    labels = np.where(rows[:, 0].toarray()[:, 0] > 0.9, 3, random.integers(3, size=3000))
    options = {"penalty": penalty, "C": 0.1}
    whole = hingejax.fit(rows, labels, loss=loss, multi_class="ovr", tol=1e-2, **options)
    for k in range(4):
        binary = "logistic" if loss == "log" else hingejax.losses.SquaredHinge()
        problem = hingejax.make_problem(rows, labels == k, loss=binary, penalty=penalty)
        value = as_host_problem(problem).primal(whole.weights[:, [k]], 0.1)
        assert (
            1 - hingejax.fit(problem, C=0.1, tol=1e-7).objective / value <= whole.gap + 1e-6 <= 1e-2
        )


@pytest.mark.parametrize("slow", [[0], [0, 1, 2]], ids=["one is slow", "all are"])
def test_a_slow_class_leaves_the_others_some_of_the_time_limit(slow, monkeypatch):
    """A class takes a second, or if it is slow as long as it may, by a clock of the test's own."""
    now, given, fit = [0.0], [], Fitter._fit

    def timed(fitter, C, start, began, limits, certify):
        k = y[fitter.problem.labels.argmax()]
        given.append((k, limits.time_limit - now[0], start is not None))
        found = fit(fitter, C, start, began, limits._replace(time_limit=np.inf), certify)
        now[0] = limits.time_limit if k in slow else now[0] + 1
        return with_fields(found, gap=0.5, status=Status.TIME_LIMIT) if k in slow else found

    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr(Fitter, "_fit", timed)
    with pytest.warns(hingejax.ConvergenceWarning):
        solution = hingejax.fit(X, y, loss="hinge", multi_class="ovr", time_limit=90)
    assert solution.status == Status.TIME_LIMIT and now == [90]
    if len(slow) == 1:  # It comes back for what the others left.
        assert given == [(0, 30, False), (1, 30, False), (2, 59, False), (0, 58, True)]
    else:
        assert given == [(0, 30, False), (1, 30, False), (2, 30, False)]
