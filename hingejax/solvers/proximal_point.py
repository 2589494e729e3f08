"""Dual block ascent inside a proximal-point loop: the method that both back ends follow.

Problem: hinge or log loss with any penalty.

Adding `sum_j sigma_j / 2 * (w_j - centre_j)^2` to the objective gives it a smooth dual, even for
L1, in which `W = prox(centre + G / sigma)`. We sweep over the examples once, move the centre to
the new weights, and repeat. Plain dual ascent, as in LIBLINEAR, is the case `sigma = 0`; it cannot
do L1, and is slowed by frequent features, which `sigma` damps.

- `sigma = omega * scale`, where the primal weight `omega` adapts, as in PDLP. The scale follows
  each feature's unit. Under hinge loss it falls as a weight grows, since large ones have far to go.
- A sweep treats the prox as linear. So it never meets the penalty, and serves all of them.
- Hinge iterates jitter about the optimum. We propose their average, at its best multiple.
- Under a norm such as L1, `G` oversteps its constraint by `sigma * (change of W)`, which spoils
  the bound long after the weights are good. Once they are, we *cool*: `sigma` falls by some orders
  of magnitude, which presses `G` into the constraint while the dual stays near its optimum.

Source: Hsieh et al., "A dual coordinate descent method for large-scale linear SVM" (2008), inside
the proximal loop of Shalev-Shwartz and Zhang's accelerated SDCA (2014); `omega` follows Applegate
et al.'s PDLP (2021).

`schedule.py` steers it, `dual_ascent.py` and `sweeps.py` state it in JAX, and `_cpu/dual_ascent.py`
drives the kernel's sweeps. This file has the rules for single weights that they share.
"""

from typing import Any

from hingejax._base.arrays import namespace
from hingejax._base.shapes import Array, PerFeature, Scalar, Weights
from hingejax._problem.problem import Problem, metric
from hingejax._problem.regularizer import Regularizer
from hingejax.losses.binary import BINARY
from hingejax.penalties.norms import row_norms

# A weight's steps lengthen by this multiple of its typical term in the scores. Otherwise, on sparse
# data under a small C, a few weights creep for thousands of sweeps. With more, they jitter.
STEP_GROWTH = 2.0
# A zero weight under this share of its threshold is damped so much more, and so shortens no steps.
IDLE_SHARE, IDLE_DAMPING = 0.9, 10.0
# On a zero weight's threshold while hot. Short steps let in tiny weights, and clear them slowly.
ENTRY_FACTOR = 1.1
INTERCEPT_SHARE = 0.08  # of an example's curvature, at least. More would shorten the other steps.
NO_CORRELATION = 1e-9  # of the largest residual's
# L2 clears a weight that has decayed by this much, and is as small as so many sweeps would leave.
ENOUGH_DECAY, SETTLING_SWEEPS = 0.3, 30

# Under hinge loss, the rivals within this slack of earning mass join the working set. It is twice
# how far the margins moved in the last round, within these limits.
LEAST_SLACK, MOST_SLACK = 0.02, 0.25
# The classes of highest intercept are every example's best rivals. Nothing would hold the other
# intercepts down, or any weight without a penalty, so this many examples draw each class too.
RANDOM_RIVALS = 256


def scale(problem: Problem, squares: Array, counts: Array, weights: Weights) -> Array:
    """The metric at these weights, for each of them or for each row, as the moments are.

    A smooth loss gains nothing from growing steps, and a regression's scores have no natural size.
    """
    loss = problem.loss
    if loss.smooth or not (loss.per_class or loss.structure.labels == BINARY):
        return metric(squares, counts)
    sizes = abs(weights) if weights.shape == squares.shape else row_norms(weights)
    return metric(squares, counts, STEP_GROWTH * sizes)


def hastened(sigma: Array, is_free: Array, squares: Array, curvature: Any) -> Array:
    """Damped like any frequent feature, an intercept creeps where indicators add up to one."""
    xp, parts = namespace(sigma), squares / (sigma + curvature)
    boost = INTERCEPT_SHARE * parts.sum() / (is_free * parts).sum()
    return xp.where(is_free & (boost > 1) & xp.isfinite(boost), sigma / boost, sigma)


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
    if penalty.is_norm or not penalty.is_separable:
        return centre == 0
    idle = abs(correlation) <= NO_CORRELATION * residual * scale**0.5
    is_small = abs(centre) * scale**0.5 <= (SETTLING_SWEEPS / sweeps) ** 3
    return (centre == 0) | (idle & is_small & (decay * sweeps > ENOUGH_DECAY))
