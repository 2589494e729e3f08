"""From arrays and names to a `Problem` on JAX's devices."""

import zlib
from dataclasses import replace
from typing import Any

import jax
import scipy.sparse

from hingejax._api import checks
from hingejax._api.building import ClassWeight, GivenLoss, checked, with_class_weights
from hingejax._api.penalty_checks import check_parts
from hingejax._api.sharding import Processes, shard
from hingejax._core.matrices import Dense, Sparse
from hingejax._core.problem import Problem
from hingejax._pytree import is_traced
from hingejax.penalties import BasePenalty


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
    and `grad`. Traced labels need `num_classes`. `seed` has no effect; `solve` takes its own.

    With a `mesh` of one axis, the examples are spread over its devices. Every process of the mesh
    then passes its own rows of `X`, `y` and `sample_weight`, and otherwise the same arguments.
    """
    require_float64("make_problem")
    checks.whole_number("seed", seed)
    if isinstance(loss, str) and loss == "squared_hinge":
        raise ValueError(
            "'squared_hinge' is a problem for each class, which is for hingejax.fit; for one of "
            "them, with labels 0 and 1, pass loss=hingejax.losses.SquaredHinge()"
        )
    given = X, y, loss, penalty, fit_intercept, sample_weight
    if mesh is None:
        problem, X = checked(*given, feature_strengths, num_classes)
        check_parts(problem.penalty, (X.shape[1], problem.num_classes))
        return on_device(with_class_weights(problem, class_weight), X)

    processes = Processes(mesh)
    with processes.failing_together():
        if is_traced((X, y, sample_weight)):
            raise ValueError("with a mesh, X, y and sample_weight cannot be traced")
        # One process's rows need not show every class, or even two.
        at_most = checks.MAX_CLASSES if num_classes is None else num_classes
        problem, X = checked(*given, feature_strengths, at_most)
    problem = _agreed(problem, X, num_classes, processes)
    with processes.failing_together():
        checks.size(X.shape, problem.num_classes)
    return shard(with_class_weights(problem, class_weight, processes.total), X, processes)


def on_device(problem: Problem, X: Any) -> Problem:
    checks.size(X.shape, problem.num_classes)
    features = Sparse.of(X) if scipy.sparse.issparse(X) else Dense(X)
    # One at a time, or a gradient with respect to one would count as a gradient for all.
    parts = {
        "features": features,
        "labels": problem.labels,
        "example_weights": problem.example_weights,
    }
    given = {name: getattr(problem, name) for name in Problem.__dataclass_fields__}
    return Problem(**given | {name: jax.device_put(part) for name, part in parts.items()})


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
