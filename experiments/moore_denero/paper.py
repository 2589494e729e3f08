"""The paper's Table 1, measured on the Wall Street Journal. Its Figure 1 gives no numbers."""

from typing import NamedTuple

POSSIBLE_WEIGHTS = 11_391_660


class Published(NamedTuple):
    C: float
    nonzero: int
    accuracy: float


# The log models had a bias for each of the 45 labels, counted here. Ours have none.
TABLE_1 = {
    "hinge_l1": Published(0.125, 482_933, 0.9685),
    "hinge_l2": Published(0.125, 605_347, 0.9692),
    "log_l1": Published(1.0, 50_864, 0.9679),
    "log_l2": Published(1.0, 11_391_705, 0.9684),
}


def title(objective: str) -> str:
    return objective.replace("_l", " + L")
