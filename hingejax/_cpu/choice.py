"""Which methods on the kernel take a problem: one that is named, or those that suit its shape.

Work is in rough nanoseconds.
"""

import math
from typing import Any

import numpy as np

from hingejax import _kernel
from hingejax._cpu import forms, reductions
from hingejax._cpu.aggregation import Aggregated
from hingejax._cpu.barrier import Barrier
from hingejax._cpu.dual_ascent import DualAscent
from hingejax._cpu.expansion import sample_size
from hingejax._cpu.finishing import InteriorPoint
from hingejax._cpu.hessian import gram_work
from hingejax._cpu.live_features import LiveFeatures
from hingejax._cpu.live_weights import LiveWeights
from hingejax._cpu.newton import Newton
from hingejax._cpu.newton_by_class import NewtonByClass
from hingejax._cpu.reductions import Reduced
from hingejax._cpu.rotation import MOST_DENSIFIED, rotated, rotation_work
from hingejax._cpu.screening import Screened, merged
from hingejax._cpu.succession import Succession
from hingejax._cpu.whitening import whitened
from hingejax._problem.host_matrices import HostDense
from hingejax._problem.host_problem import HostProblem
from hingejax._problem.problem import Problem
from hingejax.solvers import choice as in_jax
from hingejax.solvers.driver import Solver, Start

METHODS: dict[str, Solver] = {
    "interior_point": InteriorPoint(),
    "dual_ascent": DualAscent(),
    "newton": Newton(),
}
NAMES = ("auto", *{**METHODS, **in_jax.METHODS})
BACKENDS = ("auto", "jax", "kernel")
MOST_TOGETHER = 400  # iterations of one class against the rest, for all classes at once
L1_SWEEPS, L2_SWEEPS = 400, 30  # that a hinge fit takes, typically
NEWTON_STEPS = 10  # likewise
FEW_SWEEPS = 3  # If a Hessian costs no more, beside NEWTON_WORK, we use no sweeps at all.
WHITENED_PRICE = 5  # of dense sweeps on whitened data, as a multiple of those on rotated data
ROUNDS_WORK, NEWTON_WORK = 3e7, 3e6  # what Python takes of a fit by sweeps, and by Newton's method
HUGE_OFFSET, OFFSET_ROWS = 1e3, 64  # times a feature's range, and the rows that we look at for it
_COLD = Start(None, None, 0)


def suits(problem: Problem, solver: Any) -> bool:
    """Whether the kernel, if it is there, can stand for this solver on this problem."""
    if not isinstance(solver, Solver) and not (isinstance(solver, str) and solver in NAMES):
        raise ValueError(f"unknown solver {solver!r}; choose from {', '.join(NAMES)}")
    loss = problem.loss
    by_newton = loss.smooth and not loss.each_class and solver in ("auto", "newton")
    if problem.offset is not None and not (by_newton or loss.band):
        return False
    return bool(loss.in_kernel) and problem.penalty.in_kernel and solver in ("auto", *METHODS)


def takes(problem: Problem, solver: Any, backend: str, can_reach: bool) -> bool:
    if backend not in BACKENDS:
        raise ValueError(f"unknown backend {backend!r}; choose from {', '.join(BACKENDS)}")
    can = suits(problem, solver) and can_reach and _kernel.available
    if backend == "kernel" and not can:
        raise ValueError(
            "backend 'kernel' needs the kernel to be installed, no mesh, one of its solvers, and "
            "a loss and a penalty that it has; use backend='auto'"
        )
    return can and backend != "jax"


def choose(problem: HostProblem, name: str) -> Solver:
    form = forms.simplest(forms.dense_if_full(problem) if name == "auto" else problem)
    if name == "auto":
        last = [] if problem.loss.each_class else [Reduced(Barrier(), reductions.centred)]
        method: Solver = Succession([*_automatic(form.problem), *last])
    else:
        method = forms.adapted(in_jax.accepting(METHODS[name], problem), problem.loss)
    return Reduced(method, lambda _: form)


def _automatic(problem: HostProblem) -> list[Any]:
    """Sweeps are cheap and suit most data. Second-order methods are sure, and wait behind them."""
    loss, penalty, unknowns = problem.loss, problem.penalty, math.prod(problem.weights_shape)
    if problem.offset is not None:
        return [Reduced(Newton(), reductions.centred)]
    elastic, sweep_work = penalty.is_elastic, DualAscent().sweep_work(problem)
    interior, finishing = (
        Reduced(forms.adapted(InteriorPoint(each), loss), reductions.centred)
        for each in (False, True)
    )
    finish = [finishing] if elastic and InteriorPoint.takes(loss) else []
    sweeps = _conditioned(problem, sweep_work)
    if loss.each_class:  # the other methods take one class at a time
        by_class = Reduced(NewtonByClass(), reductions.centred)
        is_quicker = by_class.expected_work(problem, _COLD) < ROUNDS_WORK + L2_SWEEPS * sweep_work
        return [by_class] if is_quicker else [*sweeps, by_class]
    if not loss.smooth:
        if not finish:
            return [*sweeps, Aggregated(Barrier())]
        aggregated = forms.adapted(Aggregated(InteriorPoint(finishing=True)), loss)
        by_interior = finishing.expected_work(problem, _COLD)
        if aggregated.expected_work(problem, _COLD) < by_interior:
            return [*sweeps, aggregated, finishing]
        by_sweeps = ROUNDS_WORK + (L1_SWEEPS if penalty.is_norm else L2_SWEEPS) * sweep_work
        return [interior, sweeps[-1]] if by_interior < by_sweeps else [*sweeps, finishing]

    by_matrix = gram_work(problem, unknowns, sample_size(problem, unknowns))
    has_cheap_hessian = by_matrix < NEWTON_WORK + FEW_SWEEPS * sweep_work
    if loss.band:
        # Newton's method is far quicker, unless few errors lie within Huber's bend. On large
        # sparse data it takes up to five times as long as sweeps.
        methods = [Reduced(Newton(), reductions.centred), sweeps[0]]
        is_dense = isinstance(problem.features, HostDense)
        return methods if is_dense or has_cheap_hessian else methods[::-1]

    if elastic and loss.in_kernel == "gaussian" and reductions.is_tall(problem):
        # Squaring the data loses half their digits, so the whole problem stays in reserve.
        methods = [Reduced(Newton(), reductions.compressed), Newton()]
        return [Reduced(Succession(methods), reductions.centred)]
    if elastic and has_cheap_hessian:
        plain = Reduced(Newton(), reductions.centred) if _has_huge_offset(problem) else Newton()
        return [plain, *finish]
    rotates = rotation_work(problem) < math.inf
    newton = sweeps[-1].around(Newton()) if rotates else Reduced(Newton(), reductions.centred)
    # With large counts, sweeps take ten times as long.
    if penalty.constraint or loss.in_kernel == "poisson" or _suits_coordinates(problem):
        return [newton, sweeps[0], *finish]
    if loss.in_kernel == "squared_hinge":
        kinked = forms.as_kinked(problem).problem
        return [*sweeps, newton, forms.AsHardMargin(_conditioned(kinked, sweep_work)[0]), *finish]
    return [*sweeps, newton, *finish]


def _has_huge_offset(problem: HostProblem) -> bool:
    """By a few rows. A factorization copes with any less, and centring would cost some passes."""
    if not (problem.has_intercept and isinstance(problem.features, HostDense)):
        return False
    sample = problem.features.block(np.s_[:: -(-problem.scores_shape[0] // OFFSET_ROWS)])[:, :-1]
    return bool((abs(sample[0]) > HUGE_OFFSET * np.ptp(sample, axis=0)).any())


def _suits_coordinates(problem: HostProblem) -> bool:
    """L1 on dense data does, unless many classes each need weights of their own."""
    examples, features = problem.features.shape
    is_lasso = problem.penalty.l1 is not None
    has_few_weights = problem.num_classes == 1 or examples < features
    return is_lasso and isinstance(problem.features, HostDense) and has_few_weights


def suits_one_fit(problem: HostProblem) -> bool:
    """Whether the classes of one against the rest should share a fit. All must have examples."""
    is_plain = problem.num_classes > 2 and not problem.unpenalized and problem.mean_targets().all()
    return bool(is_plain) and not _suits_coordinates(problem)


def iterations_together(problem: HostProblem, one_class: HostProblem) -> int:
    """How many they may share: until as many sweeps cost what Newton's method would for each."""
    unknowns = problem.weights_shape[0]
    by_newton = 2 * NEWTON_WORK + NEWTON_STEPS * gram_work(
        one_class, unknowns, sample_size(one_class, unknowns)
    )
    affordable = problem.num_classes * by_newton / DualAscent().sweep_work(problem)
    return math.ceil(min(affordable, MOST_TOGETHER))


def _conditioned(problem: HostProblem, sweep_work: float) -> list[Any]:
    """Dual ascent, in variables that undo the features' correlations where that is worthwhile."""
    entries, ascent = math.prod(problem.features.shape), forms.adapted(DualAscent(), problem.loss)
    rotation = rotation_work(problem)
    on_axes = Reduced(ascent, rotated, rotation)
    if isinstance(problem.features, HostDense):
        if rotation < L2_SWEEPS * sweep_work:
            return [on_axes]
        if LiveFeatures.suits(problem):
            return [forms.adapted(LiveFeatures(), problem.loss)]
        first = Reduced(Reduced(ascent, whitened), reductions.centred)
        return [first, *[on_axes] * (rotation < math.inf)]
    # Sparse data must become dense for it, so it comes second, at the price of dense sweeps.
    if problem.loss.smooth and problem.penalty.smooth:
        fewer: Solver = Reduced(ascent, merged)
    else:
        fewer = ascent if LiveWeights.suits(problem) else Screened(ascent)
    plain = Reduced(fewer, reductions.centred)
    dense_sweeps = 100 * entries * max(problem.num_classes / 2, 2)
    if entries > MOST_DENSIFIED:
        return [plain]
    if rotation < math.inf:
        return [plain, Reduced(ascent, rotated, rotation + dense_sweeps)]
    return [plain, Reduced(ascent, whitened, WHITENED_PRICE * dense_sweeps)]
