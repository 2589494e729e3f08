"""Losses: each is a record of pure functions, of which only `value` is required.

A loss maps an example's scores `s = x W` and its label `y` to a number that is never negative.
Its dual variable is the *residual* `r`: the negative gradient at the optimum, which is the
target (a one-hot row, or `y` itself) minus the dual point `A`. For every `s`,

    loss(s, y) >= dual_value(r, y) - r . s

and that one inequality is the source of every lower bound in this library.
"""

from hingejax.losses.amounts import EpsilonInsensitive, Gaussian, Huber, Poisson, Quantile
from hingejax.losses.binary import BinaryHinge, Logistic, OneVsRest, SquaredHinge
from hingejax.losses.multiclass import Hinge, Log
from hingejax.losses.record import Loss, SmoothLoss

__all__ = [
    "LOSSES",
    "BinaryHinge",
    "EpsilonInsensitive",
    "Gaussian",
    "Hinge",
    "Huber",
    "Log",
    "Logistic",
    "Loss",
    "OneVsRest",
    "Poisson",
    "Quantile",
    "SmoothLoss",
    "SquaredHinge",
]

LOSSES: dict[str, Loss] = {
    "hinge": Hinge(),
    "log": Log(),
    "squared_hinge": OneVsRest(SquaredHinge()),
    "logistic": Logistic(),
    "gaussian": Gaussian(),
    "poisson": Poisson(),
    "quantile": Quantile(),
    "huber": Huber(),
    "epsilon_insensitive": EpsilonInsensitive(),
}
