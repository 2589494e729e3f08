"""From arrays and names to a `Problem` on JAX's devices."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import jax
import scipy.sparse

from hingejax._base.arrays import is_traced
from hingejax._base.signatures import taking
from hingejax._fitting import checks, formulas
from hingejax._fitting.arguments import Examples, Objective
from hingejax._fitting.input import TracedSparse, checked, with_class_weights
from hingejax._fitting.sharding import Processes, shard
from hingejax._problem.matrices import Dense, Sparse
from hingejax._problem.problem import Problem
from hingejax._problem.shifted import Shifted


@dataclass(frozen=True, kw_only=True)
class _Arguments(Objective, Examples):
    """
    Args:
        mesh: a mesh of one axis, over whose devices to spread the examples. Every process then
            passes its own rows of `X`, `y`, `sample_weight` and `offset`, and otherwise the same.
    """

    mesh: jax.sharding.Mesh | None = None


@taking(_Arguments)
def make_problem(given: _Arguments) -> Problem:
    """Checks the data and lays it out for `solve`.

    Any array but a SciPy matrix may be traced, so that problems can be built under `vmap` and
    `grad`. Traced class indices need `num_classes`.
    """
    if given.mesh is None:
        problem, X = _checked(given)
        return formulas.examined(on_device(with_class_weights(problem, given.class_weight), X))

    processes = Processes(given.mesh)
    with processes.failing_together():
        if is_traced((given.X, given.y, given.sample_weight, given.offset)):
            raise ValueError("with a mesh, X, y, sample_weight and offset cannot be traced")
        # One process's rows need not show every class, or even two.
        is_open = given.num_classes is None and given.offset is None and not _is_regression(given)
        any_classes = replace(given, num_classes=checks.MAX_CLASSES, feature_strengths=None)
        problem, X = _checked(any_classes if is_open else given)
    problem = _agreed(problem, X, is_open, processes)
    with processes.failing_together():
        problem, X = (
            _checked(replace(given, num_classes=problem.num_classes))
            if is_open and (_has_own_formulas(problem) or given.feature_strengths is not None)
            else (problem, X)
        )
        checks.size(X.shape, problem.num_classes)
        if _has_own_formulas(problem):
            problem = replace(problem, loss=formulas.examined(on_device(problem, X)).loss)
    return shard(with_class_weights(problem, given.class_weight, processes.total), X, processes)


def _is_regression(given: _Arguments) -> bool:
    return checks.is_multilabel(given.y) or getattr(given.loss, "regression", False)


def _has_own_formulas(problem: Problem) -> bool:
    return not (problem.loss.built_in and problem.penalty.formula.built_in)


def _checked(given: _Arguments) -> tuple[Problem, Any]:
    problem, X = checked(given.X, given.y, given)
    if problem.loss.each_class:
        raise ValueError(
            "one class against the rest, as under 'squared_hinge', is a problem for each class, "
            "which is for hingejax.fit; for one of them, with labels 0 and 1, pass a loss such as "
            "hingejax.losses.SquaredHinge()"
        )
    return problem, X.values if isinstance(X, Shifted) else X


def on_device(problem: Problem, X: Any) -> Problem:
    checks.size(X.shape, problem.num_classes)
    features: Any
    if isinstance(X, TracedSparse):
        features = replace(Sparse.of(X.pattern), values=X.values)
    else:
        features = Sparse.of(X) if scipy.sparse.issparse(X) else Dense(X)
    # One at a time, or a gradient with respect to one would count as a gradient for all.
    fields = {name: getattr(problem, name) for name in Problem.__dataclass_fields__} | {
        "features": features
    }
    placed = {
        name: jax.device_put(fields[name])
        for name in ("features", "labels", "example_weights", "offset")
    }
    return Problem(**fields | placed)


def _agreed(problem: Problem, X: Any, is_open: bool, processes: Processes) -> Problem:
    """Takes the classes from all the processes' labels, and checks that their parts fit."""
    penalty = type(problem.penalty.formula).__name__, problem.penalty.is_norm
    kinds = type(problem.loss).__name__, penalty, problem.has_intercept, problem.num_classes
    processes.require_same(
        "the loss, the penalty, fit_intercept or num_classes", zlib.crc32(repr(kinds).encode())
    )
    processes.require_same("the number of features", X.shape[1])
    processes.require_same("whether X is sparse", scipy.sparse.issparse(X))
    if not (is_open and problem.loss.per_class):
        return problem
    extremes = processes.gather([problem.labels.min(), problem.labels.max()]).ravel()
    _, classes = checks.labels(extremes, len(extremes), problem.loss, None)
    return replace(problem, num_classes=classes)
