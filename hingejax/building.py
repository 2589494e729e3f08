"""From arrays and names to a `Problem`."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from hingejax import checks
from hingejax._pytree import is_traced
from hingejax.losses import LOSSES, Loss, SmoothLoss
from hingejax.matrices import Dense, Matrix
from hingejax.packing import pack_examples
from hingejax.penalties import PENALTIES, BasePenalty, ElasticNet, SeparablePenalty
from hingejax.problem import Problem
from hingejax.sharding import Processes, shard

GivenLoss = str | Loss | Callable[[Any, Any], Any]
ClassWeight = str | Mapping[int, float] | None
Total = Callable[[Any], Any]  # completes a sum over examples across the processes


def require_float64(name: str) -> None:
    if not jax.enable_x64.value:
        raise ValueError(
            f"hingejax.{name} needs float64: call jax.config.update('jax_enable_x64', True) "
            "first, or use hingejax.fit, which enables it for its own duration"
        )


def make_problem(
    X: Any,
    y: Any,
    *,
    loss: GivenLoss = "hinge",
    penalty: str | BasePenalty = "l1",
    fit_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    feature_strengths: Any = None,
    num_classes: int | None = None,
    seed: int = 0,
    mesh: jax.sharding.Mesh | None = None,
) -> Problem:
    """Checks the data and lays it out for `solve`. The other arguments are those of `fit`.

    Dense data, weights and strengths may be traced, so that problems can be built under `vmap`
    and `grad`. Traced labels need `num_classes`.

    With a `mesh` of one axis, the examples are spread over its devices. Every process of the mesh
    then passes its own rows of `X`, `y` and `sample_weight`, and otherwise the same arguments.
    """
    require_float64("make_problem")
    given = X, y, loss, penalty, fit_intercept, sample_weight
    if mesh is None:
        return build(*given, class_weight, feature_strengths, num_classes, seed)[0]

    processes = Processes(mesh)
    with processes.failing_together():
        if is_traced((X, y, sample_weight)):
            raise ValueError("with a mesh, X, y and sample_weight cannot be traced")
        seed = checks.whole_number("seed", seed)
        # One process's rows need not show every class, or even two.
        at_most = checks.MAX_CLASSES if num_classes is None else num_classes
        problem, X = _checked(*given, feature_strengths, at_most)
    problem = _agreed(problem, X, num_classes, processes)
    with processes.failing_together():
        checks.size(X.shape, problem.num_classes)
    return shard(_with_class_weights(problem, class_weight, processes.total), X, processes, seed)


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
    seed: int = 0,
) -> tuple[Problem, Any]:
    """The problem, and the checked matrix that it was made from."""
    problem, X = _checked(
        X, y, loss, penalty, fit_intercept, sample_weight, feature_strengths, num_classes
    )
    checks.size(X.shape, problem.num_classes)
    problem = _with_class_weights(problem, class_weight, lambda totals: totals)
    seed = checks.whole_number("seed", seed)
    features = pack_examples(X, seed, problem.num_classes) if scipy.sparse.issparse(X) else Dense(X)
    # One at a time, or a gradient with respect to one would count as a gradient for all.
    features, labels, weights = map(
        jax.device_put, (features, problem.labels, problem.example_weights)
    )
    return replace(problem, features=features, labels=labels, example_weights=weights), X


def _checked(
    X: Any,
    y: Any,
    loss: GivenLoss,
    penalty: str | BasePenalty,
    fit_intercept: bool,
    sample_weight: Any,
    feature_strengths: Any,
    num_classes: int | None,
) -> tuple[Problem, Any]:
    """A problem on the host, whose features are yet to be laid out, and their matrix."""
    loss = checks.named("loss", SmoothLoss(loss) if callable(loss) else loss, Loss, LOSSES)
    penalty = _checked_penalty(checks.named("penalty", penalty, BasePenalty, PENALTIES))
    X = checks.features(X)
    labels, classes = checks.labels(y, X.shape[0], loss, num_classes)
    weights = _sample_weights(sample_weight, len(labels))

    if feature_strengths is not None or fit_intercept:
        if not isinstance(penalty, SeparablePenalty):
            raise ValueError(
                "an intercept or feature_strengths needs a built-in, unconstrained penalty"
            )
        penalty = penalty.with_strengths(_strengths(feature_strengths, X.shape[1], fit_intercept))
    if fit_intercept:
        if isinstance(loss, SmoothLoss):
            raise ValueError("an intercept needs a built-in loss; add a constant feature instead")
        X = _with_ones(X)
    return Problem(Matrix(), labels, weights, loss, penalty, classes, bool(fit_intercept)), X


def _agreed(problem: Problem, X: Any, num_classes: int | None, processes: Processes) -> Problem:
    """Takes the classes from all the processes' labels, and checks that their parts fit."""
    penalty = type(problem.penalty).__name__, problem.penalty.is_norm
    kinds = type(problem.loss).__name__, penalty, problem.has_intercept, problem.num_classes
    processes.require_same(
        "the loss, the penalty, fit_intercept or num_classes", zlib.crc32(repr(kinds).encode())
    )
    processes.require_same("the number of features", X.shape[1])
    processes.require_same("whether X is sparse", scipy.sparse.issparse(X))
    if num_classes is not None or not problem.loss.per_class:
        return problem
    extremes = processes.gather([problem.labels.min(), problem.labels.max()]).ravel()
    _, classes = checks.labels(extremes, len(extremes), problem.loss, None)
    return replace(problem, num_classes=classes)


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


def _with_class_weights(problem: Problem, class_weight: ClassWeight, total: Total) -> Problem:
    weights = problem.example_weights
    if class_weight is not None:
        if not problem.loss.per_class:
            raise ValueError("class_weight needs a loss over classes; use sample_weight")
        factors = _class_weights(problem, class_weight, total)
        weights = weights * _namespace((factors, problem.labels)).take(factors, problem.labels)
    if not is_traced(weights) and not total(weights.sum()):
        raise ValueError("every example has a weight of zero")
    return replace(problem, example_weights=weights)


def _class_weights(problem: Problem, class_weight: ClassWeight, total: Total) -> Any:
    labels, weights, classes = problem.labels, problem.example_weights, problem.num_classes
    if isinstance(class_weight, str) and class_weight == "balanced":
        xp = _namespace((labels, weights))
        count = partial(jnp.bincount, length=classes) if xp is jnp else np.bincount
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
        if not is_traced(strengths) and strengths.min() <= 0:
            raise ValueError("feature_strengths must all be positive")
    return _namespace(strengths).pad(strengths, (0, int(bool(fit_intercept))))[:, None]


def _with_ones(X: Any) -> Any:
    ones = np.ones((X.shape[0], 1))
    if scipy.sparse.issparse(X):
        return scipy.sparse.hstack([X, scipy.sparse.csr_array(ones)], format="csr")
    return _namespace(X).hstack([X, ones])


def _namespace(array: Any) -> Any:
    """NumPy where it will do, since JAX compiles even a single operation."""
    return jnp if is_traced(array) else np
