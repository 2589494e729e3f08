"""Other solvers, set to minimize our objective.

Each takes the data and a trial, and yields weights of shape (features, classes) for each C. Work
that does not depend on C is done once, and scikit-learn starts each C from the last.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.optimize
import scipy.sparse

from experiments.benchmark.machine import cores
from experiments.benchmark.trial import Result, Trial

Fits = Iterator[np.ndarray]


def _two_columns(difference: np.ndarray) -> np.ndarray:
    """Peers give two classes one vector. Splitting it evenly is optimal under both penalties."""
    return np.outer(difference, [-0.5, 0.5])


def _loss_factor(trial: Trial, C: float, single_vector: bool) -> float:
    """The `c` in `c * loss + |w|` or `c * loss + w^2 / 2`."""
    return 1 / C if trial.penalty == "l1" or single_vector else 1 / (2 * C)


def liblinear(X: Any, y: np.ndarray, trial: Trial, result: Result, kind: int | None = None) -> Fits:
    from liblinear.liblinearutil import parameter, problem, train

    # Its log loss is one against the rest, which is ours only with two classes.
    kind = kind or {"hinge+l2": 4, "log+l2": 0, "log+l1": 6}[trial.objective]
    examples, binary = problem(y, scipy.sparse.csr_matrix(X)), kind != 4
    for C in trial.Cs:
        options = f"-q -s {kind} -c {_loss_factor(trial, C, binary)} -e {trial.setting}"
        model = train(examples, parameter(options))
        labels = model.get_labels()
        W = np.ctypeslib.as_array(model.w, (X.shape[1], 1 if binary else len(labels)))
        yield (_two_columns(-W[:, 0]) if binary else W)[:, np.argsort(labels)]


def scikit_learn(X: Any, y: np.ndarray, trial: Trial, result: Result, **options: Any) -> Fits:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(
        l1_ratio=float(trial.penalty == "l1"), fit_intercept=False, warm_start=True, random_state=0
    ).set_params(**{"tol": trial.setting, "max_iter": 10**6} | options)
    binary = y.max() == 1
    for C in trial.Cs:
        model.set_params(C=_loss_factor(trial, C, binary)).fit(X, y)
        result.iterations += int(model.n_iter_.max())
        yield _two_columns(model.coef_[0]) if binary else model.coef_.T.copy()


def linear_svc(X: Any, y: np.ndarray, trial: Trial, result: Result) -> Fits:
    from sklearn.svm import LinearSVC

    binary = y.max() == 1
    model = LinearSVC(loss="hinge", multi_class="ovr" if binary else "crammer_singer")
    model.set_params(fit_intercept=False, tol=trial.setting, max_iter=10**6, random_state=0)
    for C in trial.Cs:
        model.set_params(C=_loss_factor(trial, C, binary)).fit(X, y)
        yield _two_columns(model.coef_[0]) if binary else model.coef_.T


def watched_lbfgs(X: Any, y: np.ndarray, trial: Trial, result: Result) -> Fits:
    """Stops at the first iteration that reaches the goal, so one run finds the best `max_iter`."""
    minimize = scipy.optimize.minimize

    def watch(intermediate_result: Any) -> None:
        # scikit-learn minimizes our objective divided by the number of examples.
        if intermediate_result.fun * len(y) <= trial.goals[0]:
            raise StopIteration

    def watched(*arguments: Any, **options: Any) -> Any:
        return minimize(*arguments, **options | {"callback": watch})

    with mock.patch.object(scipy.optimize, "minimize", watched):
        yield from scikit_learn(X, y, trial, result, solver="lbfgs", tol=0)


def cyanure(X: Any, y: np.ndarray, trial: Trial, result: Result) -> Fits:
    from cyanure.estimators import Classifier

    binary = y.max() == 1
    for C in trial.Cs:
        model = Classifier(
            loss="logistic" if binary else "multiclass-logistic",
            penalty=trial.penalty,
            lambda_1=1 / (_loss_factor(trial, C, binary) * len(y)),
            fit_intercept=False,
            tol=trial.setting,
            max_iter=10_000,
            n_threads=len(cores()),
            verbose=False,
        ).fit(X, y)
        # Its log has a column for each check of the gap, and is padded with zeros.
        epochs, objectives, *_, seconds = model.optimization_info_[0]
        result.trace = list(zip(seconds[epochs > 0], len(y) * objectives[epochs > 0], strict=True))
        yield _two_columns(model.coef_) if binary else model.coef_


def highs(X: Any, y: np.ndarray, trial: Trial, result: Result, method: str) -> Fits:
    """Hinge + L1 as a linear program in each weight's two signs and each example's loss."""
    examples, classes = len(y), y.max() + 1
    example, rival = np.nonzero(y[:, None] != np.arange(classes))
    scores = scipy.sparse.kron(scipy.sparse.csr_array(X), scipy.sparse.eye(classes), format="csr")
    leads = scores[example * classes + rival] - scores[example * classes + y[example]]
    losses = scipy.sparse.eye(examples, format="csr")[example]
    constraints = scipy.sparse.hstack([leads, -leads, -losses], format="csc")
    for C in trial.Cs:
        costs = np.r_[np.full(2 * leads.shape[1], C), np.ones(examples)]
        answer = scipy.optimize.linprog(costs, constraints, -np.ones(len(rival)), method=method)
        positive, negative = answer.x[:-examples].reshape(2, -1, classes)
        yield positive - negative


def _by_columns(X: Any) -> Any:
    return scipy.sparse.csc_matrix(X) if scipy.sparse.issparse(X) else np.asfortranarray(X)


def lasso_path(X: Any, y: np.ndarray, trial: Trial, result: Result) -> Fits:
    from sklearn.linear_model import lasso_path

    alphas = np.array(trial.Cs) / len(y)
    _, path, _ = lasso_path(_by_columns(X), y, alphas=alphas, tol=trial.setting, max_iter=10**6)
    yield from path.T[:, :, None]


def celer(X: Any, y: np.ndarray, trial: Trial, result: Result) -> Fits:
    from celer import celer_path

    solve, Cs = partial(celer_path, _by_columns(X), tol=trial.setting), np.array(trial.Cs)
    if trial.loss == "gaussian":
        yield from solve(y, "lasso", alphas=Cs / len(y))[1].T[:, :, None]
    else:
        yield from map(_two_columns, solve(2.0 * y - 1, "logreg", alphas=Cs)[1].T)


def adelie(X: Any, y: np.ndarray, trial: Trial, result: Result) -> Fits:
    import adelie

    classes, X = y.max() + 1, _by_columns(X)
    wrap = adelie.matrix.sparse if scipy.sparse.issparse(X) else adelie.matrix.dense
    # Its loss is averaged over the classes as well as the examples.
    state = adelie.grpnet(
        wrap(X, method="naive"),
        adelie.glm.multinomial(np.eye(classes)[y]),
        groups="ungrouped",  # which adelie 1.1.45 has, and 1.1.48 no longer
        lmda_path=np.array(trial.Cs) / (len(y) * classes),
        tol=trial.setting,
        irls_tol=trial.setting,
        intercept=False,
        early_exit=False,
        progress_bar=False,
    )
    yield from state.betas.toarray().reshape(len(trial.Cs), -1, classes)


class Peer(NamedTuple):
    module: str  # imported before the clock starts
    fit: Callable[[Any, np.ndarray, Trial, Result], Fits]
    loosest: float | None = None  # the tolerance that a search starts from, if it takes one


_LIBLINEAR, _LINEAR_MODEL = "liblinear.liblinearutil", "sklearn.linear_model"
PEERS = {
    "LIBLINEAR": Peer(_LIBLINEAR, liblinear, 1),
    "LIBLINEAR-s3": Peer(_LIBLINEAR, partial(liblinear, kind=3), 3),
    "LIBLINEAR-s7": Peer(_LIBLINEAR, partial(liblinear, kind=7), 10),
    "LinearSVC": Peer("sklearn.svm", linear_svc, 3),
    "cyanure": Peer("cyanure.estimators", cyanure, 0.1),
    "celer": Peer("celer", celer, 0.1),
    "adelie": Peer("adelie", adelie, 1e-5),
    "HiGHS-simplex": Peer("scipy.optimize", partial(highs, method="highs-ds")),
    "HiGHS-ipm": Peer("scipy.optimize", partial(highs, method="highs-ipm")),
    "sklearn-lasso_path": Peer(_LINEAR_MODEL, lasso_path, 0.1),
    "sklearn-lbfgs-iterations": Peer(_LINEAR_MODEL, watched_lbfgs),
    **{
        f"sklearn-{solver}": Peer(_LINEAR_MODEL, partial(scikit_learn, solver=solver), loosest)
        for solver, loosest in [
            ("lbfgs", 0.01),
            ("newton-cg", 0.1),
            ("newton-cholesky", 0.1),
            ("liblinear", 1),
            ("saga", 0.3),
        ]
    },
}


def suited(peer: str, X: Any, y: np.ndarray, trial: Trial) -> bool:
    """Whether the peer can minimize the trial's objective on these data."""
    binary = y.max() == 1
    if peer == "sklearn-newton-cholesky":  # it would run out of memory before it ran out of time
        return X.shape[1] * (1 if binary else y.max() + 1) <= 5_000
    if peer == "LIBLINEAR":
        return binary or trial.loss == "hinge"
    return binary or peer not in ("LIBLINEAR-s3", "LIBLINEAR-s7", "sklearn-liblinear")
