"""How long each round of dual ascent is, and when it cools.

Under a norm such as L1, `G` oversteps its constraint by `sigma * (change of W)`, which spoils the
bound long after the weights are good. Once they are, we *cool*: `sigma` falls steadily by some
orders of magnitude, which presses `G` into the constraint while the dual stays near its optimum.
The weights suffer meanwhile, so if the gap is still too wide they resume from where they were.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from hingejax._pytree import select
from hingejax.problem import Problem
from hingejax.solvers.driver import Report, Start

# A round should not take much longer than this, so that limits and Ctrl-C are noticed.
ROUND_NANOSECONDS = 2e9


class Tuning(NamedTuple):
    """Found by trial on text, dense and unscaled data. Each is a pure number, free of units."""

    omega: float  # at the start
    ripe: float  # cooling starts when the weights' estimated error is this share of the tolerance
    shortest: int  # a cooling takes at least this many sweeps,
    length: float  # and at least this share of the sweeps so far
    ramp: float  # the share of it in which `sigma` falls; the rest is cheaper than cooling again
    coldest: float  # the most frequent features, whose `sigma` is largest, need it this low


_SMOOTH = Tuning(omega=0.25, ripe=0.6, shortest=32, length=1.0, ramp=2 / 3, coldest=2e-5)
_HINGE = Tuning(omega=0.5, ripe=0.8, shortest=45, length=0.3, ramp=0.9, coldest=1e-5)


def _tuning(problem: Problem) -> Tuning:
    return _SMOOTH if problem.loss.smooth else _HINGE


class Schedule(NamedTuple):
    # NumPy scalars have the types that come back from `jit`, so a round is compiled only once.
    seed: Any
    omega: Any
    estimate: Any = np.float64(-np.inf)  # of the optimum
    promise: Any = np.float64(0)  # the likely bound of the present residual
    sweeps: Any = np.int64(0)  # not counting those of cooling
    cooled: Any = np.int64(0)  # sweeps of the present cooling, out of `cooling`
    cooling: Any = np.int64(0)
    next_cooling: Any = np.int64(0)  # none starts before this many sweeps
    most_momentum: Any = np.float64(0.8)
    objective: Any = np.float64(np.inf)  # the best before the last round, unless that cooled

    @classmethod
    def first(cls, problem: Problem, start: Start) -> "Schedule":
        """A warm start may be nearly there, so its first round is a short one."""
        omega, promise = np.float64(_tuning(problem).omega), np.where(start.warm, np.inf, 0)
        return cls(start.seed + np.int64(0), omega, promise=promise)

    def likely_gap(self, report: Report) -> Any:
        return 1 - self.promise / (report.objective + 1e-300)

    def cooling_if_due(self, problem: Problem, report: Report) -> "Schedule":
        tuning, error = _tuning(problem), jnp.abs(report.objective - self.estimate)
        length = jnp.maximum(tuning.shortest, tuning.length * self.sweeps).astype(int)
        ripe = error <= tuning.ripe * report.tol * report.objective
        due = ripe & (self.cooling == 0) & (self.sweeps >= self.next_cooling)
        return select(
            due, self._replace(cooling=length, next_cooling=self.sweeps + length // 2), self
        )

    def braking_if_due(self, report: Report) -> "Schedule":
        """Momentum can keep the weights circling for ever. Each round in vain costs it a share."""
        in_vain = (report.objective >= self.objective) & (self.sweeps >= 32)
        return self._replace(
            most_momentum=self.most_momentum * jnp.where(in_vain, 0.7, 1),
            objective=jnp.where(self.cooling > 0, np.float64(np.inf), report.objective),
        )

    def round_length(self, fewest: Any, sweep_cost: Any, budget: Any) -> Array:
        """A third of the sweeps so far, so that certifying costs little and comes in time."""
        wanted = jnp.where(self.cooling > 0, self.cooling - self.cooled, self.sweeps // 3)
        sweeps = jnp.maximum(jnp.minimum(wanted, ROUND_NANOSECONDS // sweep_cost), fewest)
        return jnp.minimum(sweeps, budget).astype(int)

    def temperature(self, problem: Problem, index: Array) -> Array:
        """The factor on `sigma` at this sweep of the round."""
        tuning = _tuning(problem)
        progress = (self.cooled + index) / (tuning.ramp * jnp.maximum(self.cooling, 1))
        return jnp.where(self.cooling > 0, tuning.coldest ** jnp.minimum(progress, 1), 1)

    def momentum(self, index: Array) -> Array:
        """The share of the centre's last move that it repeats."""
        sweeps = self.sweeps + index
        return jnp.where(
            self.cooling > 0, 0.5, jnp.minimum(sweeps / (sweeps + 8), self.most_momentum)
        )

    def sweep_seed(self, index: Array) -> Array:
        return (self.seed * 1_000_003 + self.sweeps) * 1_009 + self.cooled + index

    def after(self, problem: Problem, sweeps: Array, balance: Array, estimate: Array) -> "Schedule":
        """`balance` is the dual's squared size over the weights', each in its own metric."""
        # Under hinge loss the weights lag the dual, and more damping helps them.
        lean = 0.7 if problem.loss.smooth else 1.1 if problem.penalty.is_norm else 2.8
        factor = jnp.clip(jnp.sqrt(lean * balance), 0.25, 4)
        omega = self.omega * jnp.where(jnp.isfinite(balance), factor, 1)
        warm = self._replace(
            omega=jnp.clip(omega, 1e-12, 1e12), estimate=estimate, sweeps=self.sweeps + sweeps
        )
        unfinished = self.cooled + sweeps < self.cooling
        cold = self._replace(
            cooled=unfinished * (self.cooled + sweeps), cooling=unfinished * self.cooling
        )
        return select(self.cooling > 0, cold, warm)
