"""A binary loss for each class."""

from collections.abc import Callable

from hingejax._pytree import namespace, pytree, static
from hingejax._shapes import Array, Labels, PerExample, Scores
from hingejax.losses._base import Loss
from hingejax.losses._one_score import BinaryLoss


@pytree
class OneVsRest(Loss):
    """The sum over classes of a binary loss, each of one class's score.

    Its formulas take class indices. With several labels, `fit` solves each class on its own.
    """

    binary: BinaryLoss
    multilabel: bool = static(default=False)  # or else the labels are class indices

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return self.binary.smooth

    @property
    def per_class(self) -> bool:
        return not self.multilabel

    @property
    def in_kernel(self) -> str | None:  # type: ignore[override]
        return f"ovr_{self.binary.in_kernel}" if self.smooth and self.per_class else None

    def _by_class(self, formula: Callable[..., Array], values: Scores, labels: Labels) -> Scores:
        """Each class of each example is an example to the binary loss."""
        targets = namespace(values).where(self.targets(labels, values.shape[1]), 1.0, 0.0)
        return formula(values.reshape(-1, 1), targets.ravel()).reshape(values.shape)

    def value(self, scores: Scores, labels: Labels) -> PerExample:
        return self._by_class(self.binary.value, scores, labels).sum(axis=1)

    def residual(self, scores: Scores, labels: Labels) -> Scores:
        return self._by_class(self.binary.residual, scores, labels)

    def dual_value(self, residual: Scores, labels: Labels) -> PerExample:
        return self._by_class(self.binary.dual_value, residual, labels).sum(axis=1)

    def best_constant(self, mean: Array) -> Array:
        return self.binary.best_constant(mean)

    def feasible(self, residual: Scores, labels: Labels) -> Scores:
        return self._by_class(self.binary.feasible, residual, labels)
