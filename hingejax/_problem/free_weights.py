"""The dual condition of unpenalized weights: the residual must have no correlation with them.

A solver meets it only nearly. These functions close the difference, and `is_met` checks them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from hingejax._base.arrays import namespace
from hingejax._base.shapes import Array, Labels, PerExample, Scores
from hingejax.losses import Loss
from hingejax.losses.multiclass import dual_point, on_simplex, row_sums
from hingejax.losses.record import cancelling

ROUNDING = 1e-11  # of the sizes of a sum's terms, within which the sum counts as zero
# Of a correlation matrix's eigenvalues: smaller ones are lost in its rounding. Two passes so tell
# columns apart down to about this share of their size.
FAINT = 1e-13


class FreeFeatures(NamedTuple):
    """Their columns, which are free in each class or in all, and how to sum over the examples."""

    columns: Array
    is_free: Array
    example_weights: PerExample
    total: Callable[[Array], Array]

    def orthogonal(self, residual: Scores) -> "FreeFeatures":
        """The same condition. A large offset would hide a column behind an intercept, or another.

        Rows count by their residual, so that an outlier which has none hides nothing either.
        """
        xp, columns, is_free = namespace(residual), self.columns, self.is_free
        shares = row_sums(abs(residual))

        def products(left: Array, right: Array) -> Array:
            return self.correlation(left, shares * right)

        is_whole = is_free.all(axis=1)  # Only those that are free in every class may be mixed.
        squares = self.correlation(columns**2, shares)[:, 0]
        basis = columns * xp.where(is_whole & (squares > 0), squares**-0.5, 0)
        variances, axes = xp.linalg.eigh(xp.nan_to_num(products(basis, basis)))
        basis = basis @ (axes / xp.sqrt(xp.maximum(variances, FAINT)))
        variances, axes = xp.linalg.eigh(xp.nan_to_num(products(basis, basis)))
        basis = basis @ (axes * xp.where(variances > FAINT, variances**-0.5, 0))
        if is_free.shape[1] == 1:
            return self._replace(columns=basis, is_free=xp.ones_like(is_free))
        rest = ~is_whole * (columns - basis @ products(basis, columns))
        is_free = xp.vstack([xp.ones_like(is_free), is_free])
        return self._replace(columns=xp.hstack([basis, rest]), is_free=is_free)

    def correlation(self, columns: Array, residual: Scores) -> Array:
        return self.total(columns.T @ (self.example_weights[:, None] * residual))

    def is_met(self, residual: Scores) -> Any:
        sizes = self.correlation(abs(self.columns), abs(residual)).sum(axis=1, keepdims=True)
        return (
            abs(self.is_free * self.correlation(self.columns, residual)) <= ROUNDING * sizes
        ).all()

    def projected(self, loss: Loss, residual: Scores, labels: Labels) -> Scores:
        """Moves each entry in proportion to its room, so that a small move stays feasible."""
        assert loss.structure.room
        xp, free, classes = namespace(residual), self.columns, residual.shape[1]
        room = loss.structure.room(residual, labels)
        spread = (free[:, :, None] * room[:, None, :]).reshape(len(free), -1)
        within = self.correlation(free, spread).reshape(free.shape[1], -1, classes)
        matrix = xp.einsum("fgk,kl->fkgl", within, xp.eye(classes)).reshape(spread.shape[1], -1)
        if loss.per_class:  # the dual's rows keep their sum
            matrix -= self.correlation(spread, spread)
        is_free = xp.broadcast_to(self.is_free, (free.shape[1], classes))
        matrix *= xp.outer(is_free, is_free)
        # Where a free feature separates its rows, nothing of their residual may be left.
        trace = ROUNDING * abs(residual)
        for _ in range(2):  # the second mends the rounding of the first
            shift = free @ _solved(xp, matrix, self.correlation(free, residual))
            if loss.per_class:
                shift -= row_sums(room * shift)
            residual = residual - room * shift
            residual = loss.feasible(xp.where(abs(residual) < trace, 0, residual), labels)
        return residual

    def factors(self, residual: Scores) -> Scores:
        """For any loss: one from 0 to 1 for each example. Shrinking keeps a residual feasible."""
        xp = namespace(residual)
        parts = (self.columns[:, :, None] * residual[:, None, :] * self.is_free).reshape(
            len(residual), -1
        )
        matrix, factors = self.correlation(parts, parts), xp.ones_like(residual[:, :1])
        for _ in range(2):
            factors -= parts @ _solved(xp, matrix, self.correlation(parts, factors))
        return xp.maximum(factors, 0)


def sides(loss: Loss, residual: Scores, labels: Labels) -> Array:
    """Two arrays side by side, whose totals over the examples are what `centred` needs."""
    xp = namespace(residual)
    if loss.per_class and loss.on_simplex:
        return xp.hstack([residual, dual_point(residual, labels)])
    return xp.hstack([xp.maximum(residual, 0), xp.maximum(-residual, 0)])


def centred(loss: Loss, residual: Scores, labels: Labels, totals: Array) -> Scores:
    """Makes each column sum to zero, as an intercept demands, at the cost of one pass."""
    if not (loss.per_class and loss.on_simplex):
        return cancelling(residual, *totals)
    # Classes that hold too much of the dual give up a share of it in every example, and the
    # others divide that by their need. Unlike scaling rows, this copes with empty classes.
    xp, (imbalance, held) = namespace(residual), totals
    excess, need = xp.maximum(-imbalance, 0), xp.maximum(imbalance, 0)
    given = dual_point(residual, labels) * xp.where(
        excess > 0, excess / xp.maximum(held, excess), 0
    )
    # On a GPU the totals may be summed twice, in two orders, and the sum then lack its own term.
    share = xp.where(need > 0, need / xp.maximum(need.sum(), need), 0)
    return on_simplex(residual + given - row_sums(given) * share, labels)


def _solved(xp: Any, matrix: Array, target: Array) -> Array:
    """The solution of least norm, in units that make the diagonal 1."""
    unit = xp.where(matrix.diagonal() > 1e-150, abs(matrix.diagonal()) ** -0.5, 0)
    scaled = xp.nan_to_num(unit[:, None] * matrix * unit)
    inverse = xp.linalg.pinv(scaled, rtol=1e-12, hermitian=True)
    return (unit * (inverse @ (unit * target.ravel()))).reshape(target.shape)
