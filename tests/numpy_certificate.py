"""The certificate in plain NumPy. It shares no code with hingejax."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from scipy.special import entr, logsumexp, xlog1py

L1_AND_L2 = {"l1": (1, 0), "l2": (0, 1), "elastic_net": (0.5, 0.5), "elasticnet": (0.5, 0.5)}


@dataclass
class Objective:
    """`penalty` is a name, or the strengths of the L1 and the L2 term."""

    X: Any
    y: np.ndarray
    loss: str
    penalty: Any
    C: float
    sample_weight: Any = 1.0
    fit_intercept: bool = False

    def value(self, weights, intercept=0.0):
        scores = self.X @ weights + intercept
        own = self.y[:, None] == np.arange(scores.shape[1])
        leads = np.where(own, -np.inf, scores - scores[own][:, None])
        if self.loss == "hinge":
            losses = np.maximum(0, 1 + leads.max(axis=1))
        else:
            losses = np.logaddexp(0, logsumexp(leads, axis=1))
        if self.penalty == "group":
            size = np.linalg.norm(weights, axis=1).sum()
        else:
            l1, l2 = L1_AND_L2.get(self.penalty, self.penalty)
            size = l1 * np.abs(weights).sum() + l2 * (weights**2).sum()
        return np.sum(self.sample_weight * losses) + self.C * size

    def residual(self, dual):
        """The weighted `Y - A`. Summing the rivals keeps digits that `1 - A[y]` would lose."""
        own = self.y[:, None] == np.arange(dual.shape[1])
        rivals = np.where(own, 0, dual)
        residual = np.where(own, rivals.sum(axis=1, keepdims=True), -rivals)
        return np.reshape(self.sample_weight, (-1, 1)) * residual

    def bound(self, dual):
        """Asserts that `dual` is feasible, and gives the lower bound that it proves."""
        assert dual.min() >= -1e-15
        np.testing.assert_allclose(dual.sum(axis=1), 1, rtol=0, atol=1e-12)
        rivals = np.where(self.y[:, None] == np.arange(dual.shape[1]), 0, np.maximum(dual, 0))
        lost = np.minimum(rivals.sum(axis=1), 1)
        gains = lost if self.loss == "hinge" else entr(rivals).sum(1) - xlog1py(1 - lost, -lost)
        gain, residual = np.sum(self.sample_weight * gains), self.residual(dual)
        if self.fit_intercept:
            assert np.abs(residual.sum(axis=0)).max() <= 1e-11 * max(np.abs(residual).sum(), 1)
        G = self.X.T @ residual
        # Our own product is only as exact as its largest terms allow.
        sure = np.maximum(np.abs(G) - 1e-15 * (abs(self.X).T @ np.abs(residual)), 0)
        if self.penalty == "group":
            assert np.linalg.norm(sure, axis=1).max() <= self.C
            return gain
        l1, l2 = L1_AND_L2.get(self.penalty, self.penalty)
        if l2 == 0:
            assert sure.max() <= self.C * l1
            return gain
        return gain - np.sum(np.maximum(np.abs(G) - self.C * l1, 0) ** 2) / (4 * self.C * l2)

    def assert_honest(self, solution):
        """The objective is that of the weights, and the gap is what the dual proves."""
        weights, dual = np.asarray(solution.weights), np.asarray(solution.dual)
        assert weights.dtype == dual.dtype == np.float64
        assert np.isfinite(weights).all()
        assert self.fit_intercept or not np.any(solution.intercept)
        value = self.value(weights, np.asarray(solution.intercept))
        assert float(solution.objective) == pytest.approx(value, rel=1e-9, abs=1e-13)
        gap = 1 - self.bound(dual) / float(solution.objective)
        assert float(solution.gap) == pytest.approx(gap, abs=1e-9)

    def assert_solved(self, solution, tol):
        self.assert_honest(solution)
        assert solution.converged
        assert solution.gap <= tol
