"""Pickles from version 0.1 name their classes by this module."""

from hingejax._core.solution import ConvergenceWarning, Progress, Solution, Status

__all__ = ["ConvergenceWarning", "Progress", "Solution", "Status"]
