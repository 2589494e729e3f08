"""Dual block ascent inside a proximal-point loop: the method, and the rules that steer it.

Problem: hinge or log loss with any penalty.

Adding `sum_j sigma_j / 2 * (w_j - centre_j)^2` to the objective gives it a smooth dual, even for
L1, in which `W = prox(centre + G / sigma)`. We sweep over the examples once, move the centre to
the new weights, and repeat. Plain dual ascent, as in LIBLINEAR, is the case `sigma = 0`; it cannot
do L1, and is slowed by frequent features, which `sigma` damps.

- `sigma = omega * feature_scale`, where the primal weight `omega` adapts, as in PDLP.
- A sweep treats the prox as linear. So it never meets the penalty, and serves all of them.
- Hinge iterates jitter about the optimum. We propose their average, at its best multiple.
- Under a norm such as L1, `G` oversteps its constraint by `sigma * (change of W)`, which spoils
  the bound long after the weights are good. Once they are, we *cool*: `sigma` falls by some orders
  of magnitude, which presses `G` into the constraint while the dual stays near its optimum.

Source: Hsieh et al., "A dual coordinate descent method for large-scale linear SVM" (2008), inside
the proximal loop of Shalev-Shwartz and Zhang's accelerated SDCA (2014); `omega` follows Applegate
et al.'s PDLP (2021).

`dual_ascent.py` states it in JAX, and `_cpu/dual_ascent.py` drives the kernel's sweeps.
The numbers here were found by trial on text, dense and unscaled data, and are free of units.
"""

from typing import Any

from hingejax._base.arrays import namespace
from hingejax._base.shapes import Array, PerFeature, Scalar, Weights
from hingejax._problem.problem import Problem
from hingejax._problem.regularizer import Regularizer
from hingejax.losses import Loss
from hingejax.solvers.driver import Report

FIRST_OMEGA = 0.4
COLDEST = 1e-5  # the most frequent features, whose `sigma` is largest, need it this low
OMEGA_CHANGE = 4.0  # the most in a round, either way. With more it oscillates.
L2_HINGE_DAMPING = 2.8  # Under hinge loss and L2 the weights lag the dual, and damping helps them.
# Sweeps in a cooling: at least so many, and at least this share of those so far.
SMOOTH_COOLING, HINGE_COOLING = (24, 1.0), (45, 0.3)
SMOOTH_FALL, HINGE_FALL = 0.7, 0.9  # of a cooling, after which it holds at `COLDEST`


def next_omega(problem: Problem, omega: Any, dual_size: Any, size: Any) -> Scalar:
    """Balances the squared sizes of the dual and the weights, each in its own metric."""
    xp = namespace(dual_size)
    bias = 1.0 if problem.loss.smooth or problem.penalty.is_norm else L2_HINGE_DAMPING
    factor = xp.sqrt(xp.divide(bias * dual_size, size))
    return xp.clip(
        omega * xp.where(xp.isfinite(factor), xp.clip(factor, 1 / OMEGA_CHANGE, OMEGA_CHANGE), 1),
        1e-12,
        1e12,
    )


def average_share(index: Any) -> Any:
    """Of a round's latest centre in its average. Later ones count for more."""
    return 4 / (index + 4)


def unused(
    penalty: Regularizer,
    centre: Weights,
    correlation: Weights,
    residual: Scalar,
    decay: PerFeature,
    scale: PerFeature,
    sweeps: Any,
) -> Array:
    """The weights that only linger in the average, or that L2 is taking to zero.

    Those have no correlation, and `decay` by this much in a sweep. If that is too slow, or a long
    fit has left them large, they may be what keeps the correlation at zero.
    """
    if not penalty.is_separable:
        return centre == 0
    idle = abs(correlation) <= 1e-9 * residual * scale**0.5
    is_small = abs(centre) * scale**0.5 <= (30 / sweeps) ** 3
    return (centre == 0) | (idle & is_small & (decay * sweeps > 0.3))


def gain_to_come(moved: Any, sweeps: Any, so_far: Any) -> Any:
    """A guess at how far the objective has yet to fall, from the squared length of a round's move.

    A sweep gains about the squared length of its step, and such gains fade as a power of time.
    """
    return moved / sweeps**2 * so_far / 3


def primal_error(objective: Any, lagrangian: Any, moved: Any, sweeps: Any, so_far: Any) -> Any:
    """A guess at the objective's relative error."""
    return abs(objective - lagrangian + gain_to_come(moved, sweeps, so_far)) / (objective + 1e-300)


def is_time_to_cool(error: Any, report: Report) -> Any:
    return error <= 0.5 * report.tol


def cooling_length(loss: Loss, sweeps: Any) -> Any:
    """Longer coolings lose less of the dual's value."""
    fewest, share = SMOOTH_COOLING if loss.smooth else HINGE_COOLING
    return namespace(sweeps).maximum(fewest, share * sweeps)


def temperature(loss: Loss, progress: Any) -> Any:
    """The factor on `sigma`, this far into a cooling of a fixed length."""
    return COLDEST ** namespace(progress).minimum(
        progress / (SMOOTH_FALL if loss.smooth else HINGE_FALL), 1
    )


def cooling_C(report: Report) -> Any:
    """Aiming a hair inside the constraint lets cooling end on the right side of it."""
    return report.C * (1 - 0.1 * namespace(report.tol).minimum(report.tol, 0.1))
