"""From arrays and names to a checked problem on the host."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from hingejax._api import checks
from hingejax._core.host_matrices import HostMatrix
from hingejax._core.host_problem import HostProblem
from hingejax._core.problem import Problem
from hingejax._pytree import is_traced, loaded_jax
from hingejax.losses import LOSSES, BinaryLoss, Loss, OneVsRest, SimplexLoss, SmoothLoss
from hingejax.penalties import PENALTIES, BasePenalty, ElasticNet, SeparablePenalty

GivenLoss = str | Loss | Callable[[Any, Any], Any]
ClassWeight = str | Mapping[int, float] | None
Total = Callable[[Any], Any]  # completes a sum over examples across the processes


def build(
    X: Any,
    y: Any,
    loss: GivenLoss = "hinge",
    penalty: str | BasePenalty = "l1",
    fit_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    feature_strengths: Any = None,
    num_classes: int | None = None,
    multi_class: str = "auto",
) -> HostProblem:
    if isinstance(X, Problem):
        others = y, sample_weight, class_weight, feature_strengths, num_classes
        changed = (loss, penalty, fit_intercept, multi_class) != ("hinge", "l1", False, "auto")
        if changed or any(other is not None for other in others):
            raise TypeError("a Problem already holds the labels, loss, penalty and weights")
        return as_host_problem(X)
    if y is None:
        raise TypeError("y is needed, unless X is a Problem")
    loss = _for_labels(_checked_loss(loss), multi_class, checks.is_multilabel(y))
    problem, X = checked(
        X, y, loss, penalty, fit_intercept, sample_weight, feature_strengths, num_classes
    )
    return on_host(with_class_weights(problem, class_weight), X)


PROBLEM_OPTIONS = list(inspect.signature(build).parameters)[2:]  # all but X and y


def _checked_loss(loss: GivenLoss) -> Loss:
    return checks.named("loss", SmoothLoss(loss) if callable(loss) else loss, Loss, LOSSES)


def _for_labels(loss: Loss, multi_class: str, multilabel: bool) -> Loss:
    if multi_class not in ("auto", "ovr"):
        raise ValueError(f"multi_class must be 'auto' or 'ovr', not {multi_class!r}")
    if multi_class == "auto" and not multilabel:
        return loss
    binary = (
        loss.for_two_classes() if isinstance(loss, SimplexLoss) else getattr(loss, "binary", loss)
    )
    if not isinstance(binary, BinaryLoss):
        needs = "y must be one-dimensional" if multilabel else "multi_class must be 'auto'"
        raise ValueError(f"{needs}, unless the loss is 'hinge', 'squared_hinge' or 'log'")
    return OneVsRest(binary, multilabel)


def on_host(problem: Problem, X: Any) -> HostProblem:
    weights = np.ascontiguousarray(problem.example_weights)
    laid_out: dict[str, Any] = {"features": HostMatrix.of(X), "example_weights": weights}
    return HostProblem(**vars(problem) | laid_out)


def as_host_problem(problem: Problem) -> HostProblem:
    if isinstance(problem, HostProblem):
        return problem
    if problem.features.axis or is_traced(problem):
        raise ValueError("a problem that is traced, or spread over a mesh, is for hingejax.solve")
    from hingejax._core import matrices

    problem = loaded_jax().device_get(problem)
    return on_host(problem, matrices.on_host(problem.features))


def checked(
    X: Any,
    y: Any,
    loss: GivenLoss,
    penalty: str | BasePenalty,
    fit_intercept: bool,
    sample_weight: Any,
    feature_strengths: Any,
    num_classes: int | None,
) -> tuple[Problem, Any]:
    """A problem whose features are yet to be laid out, and their matrix. Values may be traced."""
    loss = _checked_loss(loss)
    penalty = _checked_penalty(checks.named("penalty", penalty, BasePenalty, PENALTIES))
    if isinstance(loss, OneVsRest) and not isinstance(penalty, ElasticNet):
        raise ValueError(
            "one class against the rest needs an L1, L2 or elastic net penalty, since any other "
            "ties the classes together"
        )
    X = checks.features(X)
    labels, classes = checks.labels(y, X.shape[0], loss, num_classes)
    weights = _sample_weights(sample_weight, X.shape[0])

    unpenalized: tuple[int, ...] = ()
    if feature_strengths is not None or fit_intercept:
        if not isinstance(penalty, SeparablePenalty):
            raise ValueError(
                "an intercept or feature_strengths needs a built-in, unconstrained penalty"
            )
        penalty = penalty.with_strengths(_strengths(feature_strengths, X.shape[1], fit_intercept))
        if not is_traced(penalty.strengths):
            unpenalized = tuple(np.flatnonzero(penalty.strengths[: X.shape[1]] == 0).tolist())
    free = len(unpenalized) * (1 if isinstance(loss, OneVsRest) else classes)
    if free > checks.MAX_UNPENALIZED:
        raise ValueError(
            f"{len(unpenalized):,} features with a strength of zero make "
            f"{free:,} free weights; the limit is {checks.MAX_UNPENALIZED:,}"
        )
    X = _with_ones(X) if fit_intercept else X
    return Problem(
        None, labels, weights, loss, penalty, classes, bool(fit_intercept), unpenalized
    ), X


def _checked_penalty(penalty: Any) -> BasePenalty:
    if penalty.constraint:
        return replace(penalty, bound=checks.number("the bound", penalty.bound, zero=True))
    if not isinstance(penalty, ElasticNet):
        return penalty
    if np.ndim(penalty.strengths) or not (is_traced(penalty.strengths) or penalty.strengths == 1):
        raise ValueError("give a penalty's strengths as feature_strengths")

    def term(name: str) -> Any:
        strength = getattr(penalty, name)
        if strength is None or is_traced(strength):
            return strength
        return checks.number(name, strength, zero=True) or None

    if term("l1") is None and term("l2") is None:
        raise ValueError("an elastic net needs l1 or l2 above zero")
    return replace(penalty, l1=term("l1"), l2=term("l2"))


def _sample_weights(given: Any, examples: int) -> Any:
    if given is None:
        return np.ones(examples)
    weights = checks.vector("sample_weight", given, examples, "examples")
    if not is_traced(weights) and weights.min() < 0:
        raise ValueError("sample_weight must not be negative")
    return weights


def with_class_weights(
    problem: Problem, class_weight: ClassWeight, total: Total = lambda local: local
) -> Any:
    weights = problem.example_weights
    if class_weight is not None:
        if not problem.loss.per_class:
            raise ValueError(
                "class_weight needs a loss over classes, with 1-D y; use sample_weight"
            )
        factors = _class_weights(problem, class_weight, total)
        weights = weights * _namespace((factors, problem.labels)).take(factors, problem.labels)
    if not is_traced(weights) and not total(weights.sum()):
        raise ValueError("every example has a weight of zero")
    return replace(problem, example_weights=weights)


def _class_weights(problem: Problem, class_weight: ClassWeight, total: Total) -> Any:
    labels, weights, classes = problem.labels, problem.example_weights, problem.num_classes
    if isinstance(class_weight, str) and class_weight == "balanced":
        xp = _namespace((labels, weights))
        count = np.bincount if xp is np else partial(xp.bincount, length=classes)
        totals = total(count(labels, weights, classes))
        share = totals.sum() / xp.maximum(xp.count_nonzero(totals), 1)
        return share / xp.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
    if unknown := [label for label in class_weight if label not in range(classes)]:
        raise ValueError(f"class_weight names {unknown[0]!r}, but classes are 0 to {classes - 1}")
    return np.array(
        [checks.number("class_weight", class_weight.get(k, 1), zero=True) for k in range(classes)]
    )


def _strengths(given: Any, features: int, fit_intercept: bool) -> Any:
    strengths = np.ones(features)
    if given is not None:
        strengths = checks.vector("feature_strengths", given, features, "features")
        if is_traced(strengths):  # the certificate must know beforehand which features are free
            strengths = _namespace(strengths).maximum(strengths, 1e-150)
        elif strengths.min() < 0:
            raise ValueError("feature_strengths must not be negative")
    return _namespace(strengths).pad(strengths, (0, int(bool(fit_intercept))))[:, None]


def _with_ones(X: Any) -> Any:
    ones = np.ones((X.shape[0], 1))
    if scipy.sparse.issparse(X):
        return scipy.sparse.hstack([X, scipy.sparse.csr_array(ones)], format="csr")
    return _namespace(X).hstack([X, ones])


def _namespace(array: Any) -> Any:
    """NumPy where it will do, since JAX compiles even a single operation."""
    return loaded_jax().numpy if is_traced(array) else np
