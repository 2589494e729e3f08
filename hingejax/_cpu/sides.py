"""The derivatives of each example's loss, or of each feature's penalty."""

from typing import NamedTuple, Self

import numpy as np

from hingejax._base.shapes import Scores, Weights
from hingejax._cpu.hessian import others
from hingejax._problem.host_problem import HostProblem
from hingejax.losses.multiclass import row_sums

CLEARING = 1e16  # times its column's own curvature, which holds a weight at zero


class Side(NamedTuple):
    """A row's Hessian has `own` on its diagonal, and `-cross[k] * cross[l]` elsewhere."""

    slope: np.ndarray
    own: np.ndarray
    cross: np.ndarray

    @classmethod
    def of_loss(cls, slope: Scores, a: Scores) -> Self:
        """With one score the Hessian is `a`, and with more it is `diag(a) - a a^T / sum(a)`."""
        if a.shape[1] == 1:
            return cls(slope, a, 0 * a)
        total = row_sums(a) + 1e-300
        return cls(slope, a * (others(a) / total), a / np.sqrt(total))

    def response(self, change: np.ndarray) -> np.ndarray:
        return self.own * change - self.cross * others(self.cross * change)

    def hessians(self) -> np.ndarray:
        is_diagonal = np.eye(self.own.shape[1], dtype=bool)
        return np.where(
            is_diagonal, self.own[:, None], -self.cross[:, :, None] * self.cross[:, None]
        )


def curvatures(problem: HostProblem, loss: Side) -> Weights:
    """The loss's, in each weight."""
    return (problem.features.values**2).T @ loss.own
