"""L1 and L2, as in the papers, and the norms that tie weights together."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from hingejax._base.arrays import is_traced, iterate_while, namespace
from hingejax._base.numbers import finite_array, number
from hingejax._base.records import given
from hingejax._base.shapes import Array, PerFeature, Scalar, Weights
from hingejax.penalties.record import Penalty


class ElasticNet(Penalty):
    """`l1 * sum |w| + l2 * sum w^2`. Either term may be `None`.

    >>> float(hingejax.ElasticNet(l1=1.0, l2=0.5).value(jnp.array([[2.0, -1.0]])))
    5.5
    """

    def __init__(self, l1: Any = 0.5, l2: Any = 0.5) -> None:
        l1, l2 = strength("l1", l1), strength("l2", l2)
        if l1 is None and l2 is None:
            raise ValueError("an elastic net needs l1 or l2 above zero")
        super().__init__(
            given(elastic_net, l1, l2),
            given(elastic_prox, l1, l2),
            conjugate=None if l2 is None else given(_elastic_conjugate, l1, l2),
            dual_norm=given(_share_of_threshold, l1) if l2 is None else None,
            separable="weights",
        )
        self._set(built_in=True, kernel="elastic_net", l1=l1, l2=l2)


def strength(name: str, value: Any) -> Any:
    """A term's factor, or None if there is no such term."""
    return value if value is None or is_traced(value) else number(name, value, zero=True) or None


def elastic_net(weights: Weights, l1: Any, l2: Any) -> Weights:
    if l1 is None or l2 is None:
        return l2 * weights**2 if l1 is None else l1 * abs(weights)
    return l1 * abs(weights) + l2 * weights**2


def elastic_prox(weights: Weights, step: Any, l1: Any, l2: Any) -> Weights:
    weights = weights if l1 is None else soft_threshold(weights, step * l1)
    return weights if l2 is None else weights / (1 + 2 * step * l2)


def _elastic_conjugate(correlation: Weights, l1: Any, l2: Any) -> Weights:
    return (correlation if l1 is None else soft_threshold(correlation, l1)) ** 2 / (4 * l2)


def _share_of_threshold(correlation: Weights, l1: Any) -> Weights:
    return abs(correlation) / l1


def soft_threshold(values: Array, threshold: Any) -> Array:
    xp = namespace(values, threshold)
    return xp.where(abs(values) >= threshold, values - xp.sign(values) * threshold, 0)


class Group(Penalty):
    """`sum_j |W[j]|_2`, which drops a feature for all classes at once."""

    def __init__(self) -> None:
        super().__init__(row_norms, _shrink_rows, dual_norm=row_norms, separable="features")
        self._set(built_in=True, kernel="group")


def row_norms(weights: Weights) -> PerFeature:
    return root(namespace(weights).einsum("jk,jk->j", weights, weights))[:, None]


def _shrink_rows(weights: Weights, step: Any) -> Weights:
    return weights * shrinkage(row_norms(weights), step)


def root(squares: Array) -> Array:
    """A square root whose derivative at zero is not NaN."""
    xp = namespace(squares)
    return (
        np.sqrt(squares)
        if xp is np
        else xp.where(squares > 0, xp.sqrt(xp.where(squares > 0, squares, 1)), 0)
    )


def shrinkage(norms: Array, cut: Any) -> Array:
    """The factor that takes `cut` off a norm, or all of it."""
    xp = namespace(norms, cut)
    return xp.where(norms >= cut, 1 - cut / xp.where(norms > 0, norms, 1), 0)


class Groups(Penalty):
    """The group lasso of Yuan and Lin (2006): `sum_g sqrt(size of g) * |W[g]|_2`.

    Args:
        groups: the name of each feature's group. A group's features enter and leave together.
    """

    def __init__(self, groups: Sequence[Hashable]) -> None:
        index_of: dict[Hashable, int] = {}
        members = np.array(
            [
                index_of.setdefault(name, len(index_of))
                for name in np.asarray(groups, object).tolist()
            ],
            np.int32,
        )
        parameters = members, np.sqrt(np.bincount(members))
        super().__init__(
            given(_groups, *parameters),
            given(_shrink_groups, *parameters),
            dual_norm=given(_groups_dual_norm, *parameters),
        )
        self._set(built_in=True)


def _group_norms(weights: Weights, members: Array, count: int) -> Array:
    if len(members) != len(weights):
        raise ValueError(f"groups names {len(members)} features, but X has {len(weights)}")
    return root(_sums_by(members, (weights**2).sum(axis=1), count))


def _groups(weights: Weights, members: Array, factors: Array) -> Scalar:
    return factors @ _group_norms(weights, members, len(factors))


def _shrink_groups(weights: Weights, step: Any, members: Array, factors: Array) -> Weights:
    norms = _group_norms(weights, members, len(factors))
    return weights * shrinkage(norms, step * factors)[members, None]


def _groups_dual_norm(correlation: Weights, members: Array, factors: Array) -> Scalar:
    return (_group_norms(correlation, members, len(factors)) / factors).max()


class SLOPE(Penalty):
    """The sorted L1 norm of Bogdan et al. (2015): `sum_k strengths[k] * (k-th largest |w|)`.

    Args:
        strengths: one for each weight, from the largest down to no less than zero.
    """

    def __init__(self, strengths: Any) -> None:
        strengths = finite_array("SLOPE's strengths", strengths)
        if strengths.ndim != 1 or not (is_traced(strengths) or _are_falling(strengths)):
            raise ValueError(
                "SLOPE's strengths must be a list that starts above 0, and falls to no less than 0"
            )
        super().__init__(
            given(_sorted_l1, strengths),
            given(_sorted_prox, strengths),
            dual_norm=given(_sorted_dual_norm, strengths),
        )
        self._set(built_in=True)


def _are_falling(strengths: np.ndarray) -> bool:
    return bool(len(strengths) and strengths[0] > 0 and (np.diff(strengths, append=0) <= 0).all())


def _ranked(weights: Weights, strengths: Array) -> tuple[Array, Array]:
    """The sizes from the largest, and where each came from."""
    if weights.size != len(strengths):
        raise ValueError(
            f"SLOPE has {len(strengths)} strengths, but there are {weights.size} weights"
        )
    sizes = abs(weights).ravel()
    order = (-sizes).argsort()
    return sizes[order], order


def _sorted_l1(weights: Weights, strengths: Array) -> Scalar:
    return _ranked(weights, strengths)[0] @ strengths


def _sorted_dual_norm(correlation: Weights, strengths: Array) -> Scalar:
    return (_ranked(correlation, strengths)[0].cumsum() / strengths.cumsum()).max()


def _sorted_prox(weights: Weights, step: Any, strengths: Array) -> Weights:
    """Soft thresholding, after which neighbours that are out of order are pooled."""
    xp, (sizes, order) = namespace(weights), _ranked(weights, strengths)
    values = sizes - step * strengths

    def pooled(is_first: Array) -> Array:
        pool = is_first.cumsum() - 1
        counts = _sums_by(pool, xp.ones_like(values), len(values))
        return _sums_by(pool, values, len(values))[pool] / counts[pool]

    def merge(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        means = pooled(pair[0])
        return pair[0] & xp.append(True, means[1:] < means[:-1]), pair[0]

    apart = xp.ones_like(values, bool)
    is_first, _ = iterate_while(
        lambda pair: (pair[0] != pair[1]).any(), merge, merge((apart, apart))
    )
    return xp.sign(weights) * xp.maximum(pooled(is_first), 0)[order.argsort()].reshape(
        weights.shape
    )


def _sums_by(index: Array, values: Array, count: int) -> Array:
    xp = namespace(values, index)
    return np.bincount(index, values, count) if xp is np else xp.zeros(count).at[index].add(values)
