"""Newton's equations for dense features with large means, which no intercept has absorbed.

A Hessian squares the means, and rounding then hides the features' spread. So we form that of the
centred features and a constant, whose weight is `means . w`. In each class, that weight takes the
place of one other among the unknowns: the *pivot*, which then follows from the rest.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from hingejax._base.shapes import Scores
from hingejax._cpu.hessian import Support, gram
from hingejax._problem.host_matrices import HostDense
from hingejax._problem.host_problem import HostProblem

LARGE_MEAN = 10  # times its feature's spread. Less costs a Hessian under two digits.


class Centred(NamedTuple):
    problem: HostProblem  # with the constant last
    support: Support  # likewise
    means: np.ndarray

    @classmethod
    def if_needed(cls, problem: HostProblem, live: np.ndarray) -> Self | None:
        if not isinstance(problem.features, HostDense):
            return None
        ones, total = np.ones((problem.scores_shape[0], 1)), problem.example_weights.sum()
        means = problem.correlation(ones)[:, 0] / total
        is_large = means**2 > LARGE_MEAN**2 * (problem.moments[0][:, 0] / total - means**2)
        if is_large.sum() < 2:  # One alone is only a large feature.
            return None
        X = HostDense(np.hstack([problem.features.block(np.s_[:]) - means, ones]))
        has_constant = live[means != 0].any(axis=0)
        if problem.num_classes > 1:  # The loss sees only their differences, so one goes without.
            has_constant[has_constant.argmin()] = False
        return cls(replace(problem, features=X), Support.of(np.vstack([live, has_constant])), means)

    @property
    def is_given(self) -> np.ndarray:
        """Whether each of its weights is one of the original's."""
        return self.support.features < len(self.means)

    def hessian(self, a: Scores, diagonal: np.ndarray) -> tuple[np.ndarray, csr_array]:
        """`B^T (gram(a) + diag(diagonal)) B`, and the basis `B` of its weights."""
        given, constants = np.flatnonzero(self.is_given), np.flatnonzero(~self.is_given)
        matrix = gram(self.problem, self.support, a)
        matrix[given, given] += diagonal
        means = self.means[self.support.features[given]]
        is_own = self.support.classes[given] == self.support.classes[constants, None]
        # A pivot's curvature spreads over its class, so it is the weight that has the least.
        costs = (matrix[given, given] + 1e-300) / means**2
        pivots, each = np.where(is_own, costs, np.inf).argmin(axis=1), np.arange(len(constants))
        terms = means * (1.0 * ~is_own.any(axis=0) - is_own)
        terms[each, pivots] = 1
        # Each weight is one of the unknowns, but for a pivot, which is a sum of their terms.
        choices = vstack([eye_array(len(given)), csr_array(terms / means[pivots, None])], "csr")
        chosen = self.is_given.cumsum() - 1
        chosen[constants], chosen[given[pivots]] = pivots, len(given) + each
        basis = choices[chosen]
        return basis.T @ (basis.T @ matrix).T, basis
