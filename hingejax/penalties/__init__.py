"""Penalties `r(W)`: each is a record of pure functions, of which `value` and `prox` are required.

The other two are its side of the certificate. For any `G` whose `dual_norm` is at most 1, and for
every `W`,

    r(W) >= G . W - conjugate(G)

A penalty knows nothing of the intercept or of the features' strengths, which are the problem's.
"""

from hingejax.penalties.constraints import Bounds, L1Ball, L2Ball, Positive
from hingejax.penalties.norms import SLOPE, ElasticNet, Group, Groups
from hingejax.penalties.record import Penalty

__all__ = [
    "PENALTIES",
    "SLOPE",
    "Bounds",
    "ElasticNet",
    "Group",
    "Groups",
    "L1Ball",
    "L2Ball",
    "Penalty",
    "Positive",
]

PENALTIES: dict[str, Penalty] = {
    "l1": ElasticNet(l1=1.0, l2=None),
    "l2": ElasticNet(l1=None, l2=1.0),
    "elastic_net": ElasticNet(),
    "elasticnet": ElasticNet(),
    "group": Group(),
}
CustomPenalty = Penalty  # as pickles of versions 0.1 and 0.2 name it
