"""The settings of a fit, each declared once. `fit`, `fit_path` and the rest take these fields."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from hingejax._problem.solution import Progress
from hingejax.losses import Loss
from hingejax.penalties import Penalty
from hingejax.solvers import Solver

T = TypeVar("T")


@dataclass(frozen=True)
class Examples:
    """
    Args:
        X: examples by features, as a NumPy or JAX array, a SciPy sparse matrix or a `BCOO`. Or a
            `Problem`, which stands for the data and the objective.
        y: class indices, or for a regression the values to predict. A matrix of 0s and 1s gives
            each example any number of classes. For "gaussian" or a loss of your own, each row of a
            matrix is one label.
    """

    X: Any
    y: Any = None


@dataclass(frozen=True, kw_only=True)
class Objective:
    """
    Args:
        loss: "hinge", "log", "squared_hinge", "logistic", "gaussian", "poisson", "quantile",
            "huber" or "epsilon_insensitive"; a `Loss`; or a function of scores and a class.
        penalty: "l1", "l2", "elastic_net" or "group"; or a `Penalty`, such as an `ElasticNet`.
        fit_intercept: whether to add an unpenalized score for each class.
        positive: whether to keep every weight from being negative.
        multi_class: "ovr" fits each class against the rest, and sums the objectives. "auto" does
            so only for "squared_hinge" and for a matrix of classes.
        sample_weight: a factor on each example's loss.
        class_weight: a factor on each class's examples: `{class: factor}`, or "balanced".
        feature_strengths: a factor on the penalty of each feature, or of each weight. 0 leaves it
            unpenalized, and infinity holds it at zero.
        offset: a known term that is added to the scores: one for each example, or for each score.
        num_classes: the number of scores, if not `max(y) + 1` or the width of `y`.
    """

    loss: str | Loss | Callable[[Any, Any], Any] = "hinge"
    penalty: str | Penalty = "l1"
    fit_intercept: bool = False
    positive: bool = False
    multi_class: str = "auto"
    sample_weight: Any = None
    class_weight: str | Mapping[int, float] | None = None
    feature_strengths: Any = None
    offset: Any = None
    num_classes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Method:
    """
    Args:
        tol: the relative duality gap to reach.
        solver: "auto", "dual_ascent", "newton", "interior_point", "augmented_lagrangian",
            "proximal_gradient", "lbfgs" or "coordinate_search"; or a `Solver` of your own.
        backend: "kernel", "jax", or "auto", which takes the kernel where it can.
        sparsest: among the points that are as good, look for one with fewer nonzero weights.
        max_iter: the limit on the solver's iterations: sweeps, steps or passes.
        time_limit: in seconds. A fit then stops, and certifies the point that it has reached.
        seed: of the order in which examples are visited.
        progress: called with a `Progress` after each round, and a few times a second within one.
            The fit then certifies more points, so it takes longer, and may end at another.
        history: whether to keep the solution's `history`, at the same cost.
        n_jobs: the number of threads, which changes no result. By default, all the cores.
    """

    tol: float = 1e-3
    solver: str | Solver = "auto"
    backend: str = "auto"
    sparsest: bool = False
    max_iter: int | None = None
    time_limit: float | None = None
    seed: int = 0
    progress: Callable[[Progress], None] | None = None
    history: bool = False
    n_jobs: int | None = None


def part(kind: type[T], options: Mapping[str, Any]) -> T:
    """Those of the options that are this declaration's."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: options[name] for name in names & set(options)})
