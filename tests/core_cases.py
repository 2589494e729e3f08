"""The problems that the core's tests share. Every new shape compiles anew, so there are few."""

import functools

import numpy as np
import scipy.sparse
from sklearn.datasets import load_wine

import hingejax
from experiments.benchmark import campaign
from experiments.benchmark.peers import PEERS
from experiments.benchmark.trial import Result, Trial
from hingejax._fitting.arguments import Objective
from hingejax._fitting.input import build

OBJECTIVES = [("hinge", "l1"), ("hinge", "l2"), ("log", "l1"), ("log", "l2")]
TIGHT = 1e-6


def assert_drawn_is_proven(seed):
    """One of the campaign's problems, with no clock to decide the outcome."""
    found = campaign.attempt(drawn := campaign.draw(seed), time_limit=np.inf)
    assert found["status"] == hingejax.Status.CONVERGED and found["gap"] <= drawn.tol


def indicators(examples, features, classes, seed=0):
    """Five ones a row, with Zipf's law and noisy labels, as in tagging.

    Row 0 and column 0 are empty, columns 1 and 2 are twins, and rows 1 and 2 conflict.
    """
    random = np.random.default_rng(seed)
    X, frequency = np.zeros((examples, features)), 1 / np.arange(3, features + 3)
    for row in X:
        row[random.choice(features, 5, replace=False, p=frequency / frequency.sum())] = 1
    X[0], X[:, 0], X[:, 2] = 0, 0, X[:, 1]
    X[2] = X[1]
    scores = X @ random.normal(size=(features, classes))
    y = np.argmax(scores + 0.5 * random.normal(size=scores.shape), axis=1)
    y[1:3] = 0, 1
    return scipy.sparse.csr_matrix(X), y


RAW_WINE, WINE_LABELS = load_wine(return_X_y=True)
WINE = (RAW_WINE - RAW_WINE.mean(axis=0)) / RAW_WINE.std(axis=0)
DATA = {
    "standardized": (WINE, WINE_LABELS),
    # Off centre and uneven, but not so much that the other solvers fail, as some do on raw wine.
    "unscaled": ((WINE + 1) * np.geomspace(0.1, 5, 13), WINE_LABELS),
    "sparse": indicators(100, 24, 3),
    # 1,200 weights are too many for "auto" to hand straight to the interior-point method.
    "large": indicators(400, 300, 4),
}


@functools.cache
def fitted(name, loss, penalty, C=0.5, tol=TIGHT):
    return hingejax.fit(*DATA[name], loss=loss, penalty=penalty, C=C, tol=tol)


def host_problem(X, y, **options):
    return build(X, y, Objective(**options))


def peer_weights(X, y, loss, penalty, C):
    """The optimum according to HiGHS, LIBLINEAR or scikit-learn."""
    method, tol = {
        ("hinge", "l1"): ("HiGHS-simplex", None),
        ("hinge", "l2"): ("LIBLINEAR", 1e-9),
        ("log", "l1"): ("sklearn-saga", 1e-7),
        ("log", "l2"): ("sklearn-lbfgs", 1e-10),
    }[loss, penalty]
    trial = Trial("fit", objective=f"{loss}+{penalty}", Cs=(C,), setting=tol)
    return next(PEERS[method].fit(X, y, trial, Result()))
