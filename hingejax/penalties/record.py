"""What a penalty is made of. Solvers ask which of these fields it has."""

from collections.abc import Callable
from typing import Any

from hingejax._base.records import Formula, Record, given
from hingejax._base.shapes import Scalar, Weights

Function = Callable[..., Any]


class Penalty(Record):
    """A convex penalty, which is zero at `W = 0` and never negative.

    >>> frobenius = hingejax.Penalty(
    ...     value=jnp.linalg.norm,
    ...     prox=lambda V, step: V * (1 - step / jnp.maximum(jnp.linalg.norm(V), step)),
    ...     dual_norm=jnp.linalg.norm,
    ... )
    >>> hingejax.fit(np.eye(3), [0, 1, 2], loss="log", penalty=frobenius, C=0.1).converged
    True

    Args:
        value: a function of the weights, features by classes. A constraint is 0 or infinite.
        prox: `prox(V, step)` minimizes `step * value(W) + |W - V|^2 / 2`.
        conjugate: `max_W G . W - value(W)`, as a function of `G`. It may be infinite.
        dual_norm: for a norm, in place of the conjugate. With neither, a fit is not proven.
        separable: "weights" if it is a sum over single weights, or "features" if over rows. The
            functions then return each term, and `prox` takes a step for each, which is faster.
    """

    TRACED = ("value", "terms", "prox", "conjugate", "dual_norm", "l1", "l2", "bound")
    value: Function
    terms: Function
    prox: Function
    conjugate: Any
    dual_norm: Any
    separable: str | None
    # The rest is what the faster solvers know of a built-in penalty.
    built_in: bool
    kernel: str | None  # "elastic_net", "group", "l1_ball" or "l2_ball"
    constraint: bool  # whether it is 0 wherever it is finite, so that C has no effect
    l1: Any
    l2: Any
    bound: Any

    def __init__(
        self,
        value: Function,
        prox: Function,
        *,
        conjugate: Function | None = None,
        dual_norm: Function | None = None,
        separable: str | None = None,
    ) -> None:
        if not all(map(callable, (value, prox, *filter(None, (conjugate, dual_norm))))):
            raise TypeError("a penalty's value, prox, conjugate and dual_norm must be functions")
        if separable not in (None, "weights", "features"):
            raise ValueError(f"separable must be 'weights', 'features' or None, not {separable!r}")
        self._set(
            terms=value, prox=prox, conjugate=conjugate, dual_norm=dual_norm, separable=separable
        )
        self._set(value=given(total, self.terms) if separable else self.terms)
        self._set(built_in=False, kernel=None, constraint=False, l1=None, l2=None, bound=None)


def total(weights: Weights, terms: Formula) -> Scalar:
    return terms(weights).sum()
