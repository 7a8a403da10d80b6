"""Losses as Cells. `reduction` is "mean", "sum" or, for a loss for each element or sample, "none"."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from typing import Any

from msnb import ops
from msnb.core.promotion import in_float32
from msnb.core.tensor import as_tensor
from msnb.ir import dtypes
from msnb.nn.arguments import check_input, flag, has_shape, number, one_of
from msnb.nn.cell import Cell
from msnb.ops.arguments import as_float
from msnb.primitives import Tensor


class LossBase(Cell):
    """For a loss of your own, define `construct` and end it with `return self.get_loss(losses)`."""

    _reductions: tuple[str | None, ...] = ("mean", "sum", "none", None)

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        self.reduction = one_of("reduction", reduction, self._reductions) or "none"

    def get_axis(self, x: Tensor) -> tuple[int, ...]:
        """All the axes of `x`."""
        return tuple(range(x.ndim))

    def get_loss(self, x: Tensor, weights: Tensor | float = 1.0) -> Tensor:
        """The losses times `weights`, reduced."""
        x = x if isinstance(weights, float) and weights == 1 else x * weights
        return x if self.reduction == "none" else ops.mean(x) if self.reduction == "mean" else ops.sum(x)


class MSELoss(LossBase):
    """The squared error."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return in_float32(lambda x, y: self.get_loss(ops.square(x - y)), logits, labels)


def _root_mean_square(logits: Tensor, labels: Tensor) -> Tensor:
    """As a norm, which has a gradient at a perfect fit too."""
    errors = as_float(logits) - labels
    return ops.vector_norm(errors) / errors.size**0.5


class RMSELoss(LossBase):
    """The root of the mean squared error."""

    def __init__(self) -> None:
        super().__init__()

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return in_float32(_root_mean_square, logits, labels)


class _AbsoluteError(LossBase):
    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return in_float32(lambda x, y: self.get_loss(ops.abs(x - y)), logits, labels)


class L1Loss(_AbsoluteError):
    """The absolute error."""


class MAELoss(_AbsoluteError):
    """The absolute error, as in L1Loss."""


class SmoothL1Loss(LossBase):
    """`error**2 / (2 * beta)` up to an error of `beta`, and `abs(error) - beta / 2` beyond."""

    def __init__(self, beta: float = 1.0, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.beta = number("beta", beta, 0)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.smooth_l1_loss(logits, labels, self.beta, self.reduction)


class HuberLoss(LossBase):
    """`error**2 / 2` up to an error of `delta`, and a straight line beyond."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = number("delta", delta, 0)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.huber_loss(logits, labels, self.reduction, self.delta)


class _OfClasses(LossBase):
    def __init__(
        self, weight: Tensor | None = None, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index = weight, ignore_index


class NLLLoss(_OfClasses):
    """For log-probabilities, with the classes along axis 1, and labels that are class numbers."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.nll_loss(logits, labels, self.weight, self.ignore_index, self.reduction)


class CrossEntropyLoss(_OfClasses):
    """For raw scores, with the classes along axis 1. Labels are class numbers, or probabilities."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, ignore_index, reduction)
        self.label_smoothing = number("label_smoothing", label_smoothing, 0, 1)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        settings = self.weight, self.ignore_index, self.reduction, self.label_smoothing
        return ops.cross_entropy(logits, labels, *settings)


class SoftmaxCrossEntropyWithLogits(LossBase):
    """For raw scores, with the classes along the last axis. With `sparse`, labels are class numbers."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse = flag("sparse", sparse)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        labels = as_tensor(labels)
        self._check(logits, labels)
        if not self.sparse and not dtypes.is_float(labels.dtype):
            labels = Tensor(labels, as_float(logits).dtype)
        if logits.ndim > 2:  # `cross_entropy` has the classes on axis 1
            logits, labels = ops.movedim(logits, -1, 1), labels if self.sparse else ops.movedim(labels, -1, 1)
        return self.get_loss(ops.cross_entropy(logits, labels, ignore_index=None, reduction="none"))

    def _check(self, logits: Any, labels: Any) -> None:
        check_input(self, logits)
        scores, given = as_tensor(logits)._tensor_type.shape, labels._tensor_type.shape
        wanted = scores[:-1] if self.sparse else scores
        if not has_shape(labels, wanted):
            other = "one-hot labels" if self.sparse else "class numbers"
            raise ValueError(
                f"logits of shape {scores} need labels of shape {wanted}, not {given}. "
                f"For {other}, use `sparse={not self.sparse}`"
            )
        if self.sparse and not dtypes.is_integer(labels.dtype):
            raise TypeError(f"with `sparse=True`, labels are class numbers, and cannot be {labels.dtype}")


class BCELoss(LossBase):
    """For probabilities."""

    def __init__(self, weight: Tensor | None = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = weight

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.binary_cross_entropy(logits, labels, self.weight, self.reduction)


class BCEWithLogitsLoss(LossBase):
    """For raw scores. It is more exact than a Sigmoid and then a BCELoss."""

    def __init__(
        self, reduction: str = "mean", weight: Tensor | None = None, pos_weight: Tensor | None = None
    ) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = weight, pos_weight

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        return ops.binary_cross_entropy_with_logits(
            input, target, self.weight, self.pos_weight, self.reduction
        )


class KLDivLoss(LossBase):
    """For log-probabilities, and labels that are probabilities. "batchmean" is the sum for each sample."""

    _reductions = (*LossBase._reductions, "batchmean")

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.kl_div(logits, labels, self.reduction)


class SoftMarginLoss(LossBase):
    """For raw scores, and labels that are 1 or -1."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.soft_margin_loss(logits, labels, self.reduction)


class _WithMargin(LossBase):
    """Labels are 1 or -1."""

    def __init__(self, margin: float = 0.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = number("margin", margin)


class MarginRankingLoss(_WithMargin):
    """`max(0, margin - target * (input1 - input2))`, for a target of 1 or -1."""

    def construct(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return ops.margin_ranking_loss(input1, input2, target, self.margin, self.reduction)


class CosineEmbeddingLoss(_WithMargin):
    """`1 - cosine` of two rows where the label is 1, and `max(0, cosine - margin)` where it is -1."""

    def construct(self, logits_x1: Tensor, logits_x2: Tensor, labels: Tensor) -> Tensor:
        return ops.cosine_embedding_loss(logits_x1, logits_x2, labels, self.margin, self.reduction)


class HingeEmbeddingLoss(_WithMargin):
    """The input where the label is 1, and `max(0, margin - input)` where it is -1."""

    def __init__(self, margin: float = 1.0, reduction: str = "mean") -> None:
        super().__init__(margin, reduction)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.hinge_embedding_loss(logits, labels, self.margin, self.reduction)


class TripletMarginLoss(_WithMargin):
    """How far `x` falls short of being nearer to `positive` than to `negative` by `margin`."""

    def __init__(
        self, p: int = 2, swap: bool = False, eps: float = 1e-6, reduction: str = "mean", margin: float = 1.0
    ) -> None:
        super().__init__(margin, reduction)
        self.p, self.swap, self.eps = p, flag("swap", swap), number("eps", eps, 0)

    def construct(
        self, x: Tensor, positive: Tensor, negative: Tensor, margin: Tensor | None = None
    ) -> Tensor:
        settings = self.margin if margin is None else margin, self.p, self.eps, self.swap, self.reduction
        return ops.triplet_margin_loss(x, positive, negative, *settings)


__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CosineEmbeddingLoss", "CrossEntropyLoss", "HingeEmbeddingLoss",
    "HuberLoss", "KLDivLoss", "L1Loss", "LossBase", "MAELoss", "MSELoss", "MarginRankingLoss", "NLLLoss",
    "RMSELoss", "SmoothL1Loss", "SoftMarginLoss", "SoftmaxCrossEntropyWithLogits", "TripletMarginLoss",
]  # fmt: skip
