"""Hinge loss under a norm: a cooling finds the bound, and then a heating finds the weights.

Long after the weights have all but stopped drifting, their jitter still keeps the objective high.
It falls with the length of a step, as in stochastic descent. So we cool as soon as the drift is
small, keep that bound, and then raise `sigma` round by round until the objective meets it.
"""

from hingejax._cpu.rounds import Estimates, HingeRounds
from hingejax._cpu.sweeps import Sweeps
from hingejax.solvers import proximal_point as method
from hingejax.solvers.driver import Report

HEATING, HOTTEST = 4, 256  # the factor on `sigma` from one round to the next, and where it ends
JITTER_RATIO = 80  # to the drift, past which a long fit slows for good. With less it can freeze.
# On a zero weight's threshold while hot. Short steps let in tiny weights, and clear them slowly.
ENTRY_FACTOR = 1.1


class AnnealedRounds(HingeRounds):
    cooling_momentum, temperature, lagrangian = 0.4, 1.0, 0.0

    def _sweep(self, sweeps: Sweeps, index: int) -> bool:
        if index == 0 and self.temperature > 1:
            sweeps.threshold[self.point.throughout_group(self.point.centre == 0)] *= ENTRY_FACTOR
            sweeps.set(self.temperature, self.C)
        return super()._sweep(sweeps, index)

    def _steer(self, estimates: Estimates, count: int, report: Report) -> float:
        self.lagrangian, objective = estimates.lagrangian, max(self.objective, 1e-300)
        jitter = 1 - self.lagrangian / objective
        drift = method.gain_to_come(estimates.length, count, self.age) / objective
        if self.temperature > 1:
            self._heat(report.bound, report.tol)
        else:
            factor = (1 + count / self.age) ** (3 if jitter > JITTER_RATIO * drift else -3)
            self.extra_damping = max(self.extra_damping * factor, 1)
            is_near = drift <= 0.8 * report.tol and abs(jitter) < 30 * report.tol
            self.cooling_due = is_near and self.sweeps >= self.next_cooling
        gap = abs(1 - report.bound / objective)
        return min(self.gap, gap, max(abs(jitter) + drift, 1.1 * report.tol))

    def _cool(self, sweeps: Sweeps, report: Report) -> float:
        # It starts early, so a short fit needs as many sweeps again for it.
        usual = method.cooling_length(self.problem.loss, self.sweeps)
        length = max(usual, min(self.age, 150 + usual))
        gap = self._cool_towards(self.lagrangian, length, sweeps, report)
        self._heat(max((1 - gap) * self.objective, report.bound), report.tol)
        return gap

    def _heat(self, bound: float, tol: float) -> None:
        """Goes on while the bound is near enough for calmer weights to meet it."""
        # The Lagrangian is above the optimum by the drift, which heating goes on to gain.
        is_near = self.lagrangian - bound < 1.2 * tol * self.objective
        goes_on = is_near and self.temperature < HOTTEST
        self.temperature = self.temperature * HEATING if goes_on else 1.0
