"""The dual condition of unpenalized weights: the residual must have no correlation with them.

A solver meets it only nearly. These functions close the difference, and `is_met` checks them.
"""

from typing import Any, NamedTuple

from hingejax._base.arrays import namespace
from hingejax._base.shapes import Array, Labels, PerExample, Scores
from hingejax.losses import Loss
from hingejax.losses.multiclass import dual_point, on_simplex, row_sums
from hingejax.losses.record import cancelling

ROUNDING = 1e-11  # of the sizes of a sum's terms, within which the sum counts as zero
TRACE = 1e-9  # of the largest residual. Dropping a smaller one seldom costs a bound anything.
# Of a correlation matrix's eigenvalues: smaller ones are lost in its rounding. Two passes so tell
# columns apart down to about this share of their size.
FAINT = 1e-13
# Of a column's size. With a spread under the first, it is too near to that limit. Under the second
# it counts as constant, as a sum of proportions should.
FLAT, CONSTANT = 1e-11, 5e-16


class FreeFeatures(NamedTuple):
    # Examples by features, for each class or for all alike. A weight that is not free has zeros.
    columns: Array
    example_weights: PerExample
    devices: Any  # a matrix, which completes sums and maxima over the examples

    def products(self, left: Array, right: Array) -> Array:
        return self.devices.total(left.mT @ (self.example_weights[:, None] * right))

    def correlation(self, columns: Array, residual: Scores) -> Array:
        """Classes by features."""
        return self.products(columns, residual.T[:, :, None])[:, :, 0]

    def orthogonal(self, residual: Scores) -> "FreeFeatures":
        """With orthonormal columns of the same span, of which no offset hides one behind another.

        Rows count by their residual, so that an outlier which has none hides nothing either.
        """
        xp, shares = namespace(residual), row_sums(abs(residual))

        def principal(basis: Array) -> tuple[Array, Array]:
            variances, axes = xp.linalg.eigh(xp.nan_to_num(self.products(basis, shares * basis)))
            return basis @ axes, variances[:, None]

        def squares(columns: Array) -> Array:
            return self.products(shares, columns**2)

        # A flat column splits exactly into its mean and the rest. That can only widen the span.
        ones, rest = xp.ones_like(self.columns[:, :, :1]), self.columns
        for _ in range(2):  # the second mends the rounding of the first
            rest = rest - self.products(shares, rest) / (squares(ones) + 1e-300)
        spreads = xp.sqrt(squares(rest) / squares(self.columns))
        is_flat, rest = spreads < FLAT, rest * (spreads > CONSTANT)
        parts = xp.where(is_flat, rest, self.columns), ones * is_flat.any(axis=2, keepdims=True)
        sizes = squares(basis := xp.concatenate(parts, axis=2))
        basis, variances = principal(basis * xp.where(sizes > 0, sizes**-0.5, 0))
        basis, variances = principal(basis / xp.sqrt(xp.maximum(variances, FAINT)))
        return self._replace(columns=basis * xp.where(variances > FAINT, variances**-0.5, 0))

    def is_met(self, residual: Scores) -> Any:
        sizes = self.correlation(abs(self.columns), row_sums(abs(residual)))
        return (abs(self.correlation(self.columns, residual)) <= ROUNDING * sizes).all()

    def without_traces(self, residual: Scores) -> Scores:
        """A row or a rival that free features separate must have none, which solvers only near."""
        sizes = abs(residual)
        is_kept = self.is_met(residual) | (sizes > TRACE * self.devices.largest(sizes.max()))
        return residual * is_kept

    def projected(self, loss: Loss, residual: Scores, labels: Labels) -> Scores:
        """Moves each entry in proportion to its room, so that a small move stays feasible."""
        assert loss.structure.room
        xp, free, classes = namespace(residual), self.columns, residual.shape[1]
        room = loss.structure.room(residual, labels)
        spread = free * room.T[:, :, None]
        matrix = xp.einsum("kfg,kl->kflg", self.products(free, spread), xp.eye(classes))
        matrix = matrix.reshape(classes * free.shape[2], -1)
        if loss.per_class:  # the dual's rows keep their sum
            matrix -= self.products(_side_by_side(spread), _side_by_side(spread))
        # Where a free feature separates its rows, nothing of their residual may be left.
        trace = ROUNDING * abs(residual)
        for _ in range(2):  # the second mends the rounding of the first
            weights = _solved(xp, matrix, self.correlation(free, residual))
            shift = (free @ weights[:, :, None])[:, :, 0].T
            if loss.per_class:
                shift -= row_sums(room * shift)
            residual = residual - room * shift
            residual = loss.feasible(xp.where(abs(residual) < trace, 0, residual), labels)
        return residual

    def factors(self, residual: Scores) -> Scores:
        """For any loss: one from 0 to 1 for each example. Shrinking keeps a residual feasible."""
        xp, parts = namespace(residual), _side_by_side(self.columns * residual.T[:, :, None])
        matrix, factors = self.products(parts, parts), xp.ones_like(residual[:, :1])
        for _ in range(2):
            factors -= parts @ _solved(xp, matrix, self.products(parts, factors))
        is_used = (residual != 0).any(axis=1, keepdims=True) & (self.example_weights[:, None] > 0)
        factors = xp.maximum(factors, 0)
        return xp.minimum(factors / self.devices.largest((is_used * factors).max() + 1e-100), 1)


def _side_by_side(by_class: Array) -> Array:
    return by_class.transpose(1, 0, 2).reshape(by_class.shape[1], -1)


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
