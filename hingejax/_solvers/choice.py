"""The one place that chooses a method: by name, or for `solver="auto"` by the shape of the data."""

import importlib
import math

from hingejax import _kernel
from hingejax._core.host_matrices import HostDense
from hingejax._core.host_problem import HostProblem
from hingejax._core.problem import Problem
from hingejax._solvers.driver import Solver, Start
from hingejax._solvers.host import reductions
from hingejax._solvers.host.dual_ascent import DualAscent
from hingejax._solvers.host.expansion import sample_size
from hingejax._solvers.host.hessian import gram_work
from hingejax._solvers.host.interior_point import InteriorPoint
from hingejax._solvers.host.live_features import LiveFeatures
from hingejax._solvers.host.newton import Newton
from hingejax._solvers.host.reductions import Reduced, Reduction, Screened
from hingejax._solvers.host.succession import Succession
from hingejax._solvers.host.whitening import whitened
from hingejax.losses import Gaussian, OneVsRest
from hingejax.penalties import ElasticNet

_ON_HOST = {"interior_point": InteriorPoint(), "dual_ascent": DualAscent(), "newton": Newton()}
# Each is a class in the module of its name, in the order in which "auto" prefers them.
_TRACED = {
    "interior_point": "InteriorPoint",
    "dual_ascent": "DualAscent",
    "lbfgs": "LBFGS",
    "proximal_gradient": "ProximalGradient",
    "coordinate_search": "CoordinateSearch",
}
NAMES = ("auto", *{**_ON_HOST, **_TRACED})
SMALL_FACTORIZATION = 3e9  # operations, up to which JAX's "auto" is the interior-point method
TINY_FACTORIZATION = 5e6  # and up to which `vmap` beats a loop of calls to the kernel
MOST_DENSIFIED = 2e7  # entries
MOST_COMPRESSED = 500  # features. With more, their products cost more than one fit saves.
MOST_TOGETHER = 400  # sweeps of one class against the rest, for all classes at once
_COLD = Start(None, None, 0)


def suits_kernel(problem: Problem, name: str) -> bool:
    """Whether the kernel, if it is there, can stand for this solver on this problem."""
    if not isinstance(name, str) or name not in NAMES:
        raise ValueError(f"unknown solver {name!r}; choose from {', '.join(NAMES)}")
    built_in = problem.loss.in_kernel is not None and problem.penalty.takes_numpy
    return built_in and (name == "auto" or name in _ON_HOST)


def calls_kernel(problem: Problem, name: str) -> bool:
    """Whether `solve` on one CPU should. Small problems gain more from running under `vmap`."""
    small = problem.penalty.constraint or factorization_work(problem) <= TINY_FACTORIZATION
    if not (suits_kernel(problem, name) and _kernel.available) or (small and name != "newton"):
        return False
    return name == "auto" or bool(accepting(_ON_HOST[name], name, problem))


def on_host(problem: HostProblem, name: str) -> Solver:
    if name == "auto":
        return Reduced(_automatic(reductions.one_score(problem).problem), reductions.one_score)
    return Reduced(accepting(_ON_HOST[name], name, problem), reductions.one_score)


def _automatic(problem: HostProblem) -> Solver:
    """Sweeps are cheap and suit most data. Second-order methods are sure, and wait behind them."""
    loss, penalty, unknowns = problem.loss, problem.penalty, math.prod(problem.weights_shape)
    elastic, sweep_work = isinstance(penalty, ElasticNet), DualAscent().sweep_work(problem)
    finish = [InteriorPoint(finishing=True)] if elastic and loss.on_simplex else []
    sweeps = _conditioned(problem, sweep_work)
    if isinstance(loss, OneVsRest):  # the other methods take one class at a time
        return Succession(sweeps)
    if not loss.smooth:
        by_sweeps = 3e7 + (400 if penalty.is_norm else 30) * sweep_work
        if finish and finish[0].expected_work(problem, _COLD) < by_sweeps:
            return Succession([InteriorPoint(), sweeps[-1]])
        return Succession([*sweeps, *finish])

    examples, is_dense = problem.scores_shape[0], isinstance(problem.features, HostDense)
    is_lasso = getattr(penalty, "l1", None) is not None
    is_tall = is_dense and 4 * unknowns < examples and unknowns <= MOST_COMPRESSED
    if is_lasso and is_tall and isinstance(loss, Gaussian):
        # Squaring the data loses half their digits, so the whole problem stays in reserve.
        methods = [Reduced(Newton(), reductions.compressed), Newton()]
        return Reduced(Succession(methods), reductions.centred)
    by_matrix = gram_work(problem, unknowns, sample_size(problem, unknowns))
    if elastic and by_matrix < 3e6 + 3 * sweep_work:
        return Succession([Newton(), *finish])
    rotates = reductions.rotation_work(problem) < math.inf
    newton = sweeps[-1].around(Newton()) if rotates else Reduced(Newton(), reductions.centred)
    if DualAscent().refusal(problem):
        return newton
    if penalty.constraint or _suits_coordinates(problem):
        return Succession([newton, sweeps[0], *finish])
    return Succession([*sweeps, newton, *finish])


def _suits_coordinates(problem: HostProblem) -> bool:
    """L1 on dense data does, unless many classes each need weights of their own."""
    examples, features = problem.features.shape
    is_lasso = getattr(problem.penalty, "l1", None) is not None
    has_few_weights = problem.num_classes == 1 or examples < features
    return is_lasso and isinstance(problem.features, HostDense) and has_few_weights


def suits_sweeps_together(problem: HostProblem) -> bool:
    """Whether the classes of one against the rest should share sweeps. All must have examples."""
    is_plain = problem.num_classes > 2 and not problem.unpenalized and problem.mean_targets().all()
    return bool(is_plain) and not _suits_coordinates(problem)


def sweeps_together(problem: HostProblem, one_class: HostProblem) -> int:
    """How many they may share: until they have cost what Newton's method would for each class."""
    unknowns = problem.weights_shape[0]
    by_newton = 6e6 + 10 * gram_work(one_class, unknowns, sample_size(one_class, unknowns))
    affordable = problem.num_classes * by_newton / DualAscent().sweep_work(problem)
    return math.ceil(min(affordable, MOST_TOGETHER))


def _conditioned(problem: HostProblem, sweep_work: float) -> list[Reduced]:
    """Dual ascent, in variables that undo the features' correlations where that is worthwhile."""
    entries, ascent = math.prod(problem.features.shape), DualAscent()
    rotation = reductions.rotation_work(problem)
    rotated = Reduced(ascent, reductions.rotated, rotation)
    if isinstance(problem.features, HostDense):
        if rotation < 30 * sweep_work:
            return [rotated]
        first = Reduced(Reduced(ascent, whitened), reductions.centred)
        return [first, *[rotated] * (rotation < math.inf)]
    # Sparse data must become dense for it, so it comes second, at the price of dense sweeps.
    plain, dense_sweeps = (
        Reduced(ascent, Reduction) if LiveFeatures.suits(problem) else Screened(ascent),
        100 * entries * max(problem.num_classes / 2, 2),
    )
    if entries > MOST_DENSIFIED:
        return [plain]
    if rotation < math.inf:
        return [plain, Reduced(ascent, reductions.rotated, rotation + dense_sweeps)]
    return [plain, Reduced(ascent, whitened, 5 * dense_sweeps)]


def traced(problem: Problem, name: str) -> Solver:
    """A method in JAX."""
    if name == "newton":
        raise ValueError(
            "solver 'newton' needs the kernel, one CPU, and a built-in loss and penalty"
        )
    if name != "auto":
        return accepting(_load(name), name, problem)
    for candidate in _TRACED:
        wanted = candidate != "interior_point" or factorization_work(problem) <= SMALL_FACTORIZATION
        if wanted and (solver := _load(candidate)).refusal(problem) is None:
            return solver
    raise ValueError("no solver supports this loss with this penalty")


def on_device(problem: Problem, name: str) -> Solver:
    """For `fit`, whose loop is on the host, and so can change methods on the way."""
    first, finish = traced(problem, name), _load("interior_point")
    if name == "auto" and type(first) is not type(finish) and finish.refusal(problem) is None:
        return Succession([first, finish])
    return first


def factorization_work(problem: Problem) -> float:
    """The operations in a step of the traced interior-point method, if "auto" may take it."""
    weights = math.prod(problem.weights_shape)
    suits = weights <= 1_000 and problem.loss.per_class
    return problem.scores_shape[0] * weights**2 if suits else math.inf


def _load(name: str) -> Solver:
    return getattr(importlib.import_module(f"hingejax._solvers.traced.{name}"), _TRACED[name])()


def accepting(solver: Solver, name: str, problem: Problem) -> Solver:
    if refusal := solver.refusal(problem):
        raise ValueError(f"solver {name!r} does not support this problem: {refusal}")
    return solver
