"""From arrays and names to a `Problem`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from hingejax import checks
from hingejax._pytree import is_traced
from hingejax.losses import LOSSES, Loss, SmoothLoss
from hingejax.matrices import Dense
from hingejax.packing import pack_examples
from hingejax.penalties import PENALTIES, BasePenalty, ElasticNet, SeparablePenalty
from hingejax.problem import Problem

ClassWeight = str | Mapping[int, float] | None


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
    loss: str | Loss = "hinge",
    penalty: str | BasePenalty = "l1",
    fit_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    feature_strengths: Any = None,
    num_classes: int | None = None,
    seed: int = 0,
) -> Problem:
    """Checks the data and lays it out for `solve`. The arguments are those of `fit`.

    Dense data, weights and strengths may be traced, so that problems can be built under `vmap`
    and `grad`. Traced labels need `num_classes`.
    """
    require_float64("make_problem")
    return build(
        X, y, loss, penalty, fit_intercept, sample_weight, class_weight, feature_strengths, num_classes, seed
    )[0]


def build(
    X: Any,
    y: Any,
    loss: str | Loss = "hinge",
    penalty: str | BasePenalty = "l1",
    fit_intercept: bool = False,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    feature_strengths: Any = None,
    num_classes: int | None = None,
    seed: int = 0,
) -> tuple[Problem, Any]:
    """The problem, and the checked matrix that it was made from."""
    loss = checks.named("loss", SmoothLoss(loss) if callable(loss) else loss, Loss, LOSSES)
    penalty = _checked_penalty(checks.named("penalty", penalty, BasePenalty, PENALTIES))
    X = checks.features(X)
    labels, classes = checks.labels(y, X.shape[0], loss, num_classes)
    checks.size(X.shape, classes)
    example_weights = _example_weights(labels, classes, loss, sample_weight, class_weight)

    if feature_strengths is not None or fit_intercept:
        if not isinstance(penalty, SeparablePenalty):
            raise ValueError("an intercept or feature_strengths needs a built-in, unconstrained penalty")
        strengths = _strengths(feature_strengths, X.shape[1], fit_intercept)
        penalty = penalty.with_strengths(strengths)
    if fit_intercept:
        if isinstance(loss, SmoothLoss):
            raise ValueError("an intercept needs a built-in loss; add a constant feature instead")
        X = _with_ones(X)

    seed = checks.whole_number("seed", seed)
    features = pack_examples(X, seed) if scipy.sparse.issparse(X) else Dense(X)
    features, labels, example_weights = jax.device_put((features, labels, example_weights))
    return Problem(features, labels, example_weights, loss, penalty, classes, bool(fit_intercept)), X


def _checked_penalty(penalty: Any) -> BasePenalty:
    if penalty.constraint:
        return replace(penalty, bound=checks.number("the bound", penalty.bound, zero=True))
    if not isinstance(penalty, ElasticNet):
        return penalty

    def term(name: str) -> Any:
        strength = getattr(penalty, name)
        if strength is None or is_traced(strength):
            return strength
        return checks.number(name, strength, zero=True) or None

    if term("l1") is None and term("l2") is None:
        raise ValueError("an elastic net needs l1 or l2 above zero")
    return replace(penalty, l1=term("l1"), l2=term("l2"))


def _example_weights(
    labels: Any, classes: int, loss: Loss, sample_weight: Any, class_weight: ClassWeight
) -> Any:
    weights = np.ones(len(labels))
    if sample_weight is not None:
        weights = checks.vector("sample_weight", sample_weight, len(labels), "examples")
        if not is_traced(weights) and weights.min() < 0:
            raise ValueError("sample_weight must not be negative")
    if class_weight is not None:
        if not loss.per_class:
            raise ValueError("class_weight needs a loss over classes; use sample_weight")
        weights = weights * _class_weights(labels, classes, weights, class_weight)[labels]
    if not is_traced(weights) and not weights.any():
        raise ValueError("every example has a weight of zero")
    return weights


def _class_weights(labels: Any, classes: int, weights: Any, class_weight: ClassWeight) -> Any:
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels, weights, classes)
        share = totals.sum() / max(np.count_nonzero(totals), 1)
        return share / np.where(totals > 0, totals, 1)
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
