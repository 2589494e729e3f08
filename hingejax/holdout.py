"""Pickles from version 0.1 name their classes by this module."""

from hingejax._api.holdout import HoldOut, solve_holdout

__all__ = ["HoldOut", "solve_holdout"]
