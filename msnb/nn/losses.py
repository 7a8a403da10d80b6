"""Losses as Cells. `reduction` is "mean", "sum" or, for a loss for each element or sample, "none"."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from msnb import ops
from msnb.core.promotion import in_float32, widened
from msnb.core.recording import invoke
from msnb.core.tensor import as_tensor
from msnb.ir import dtypes
from msnb.nn.arguments import Sizes, check_input, count, flag, has_shape, number, one_of, positive
from msnb.nn.cell import Cell
from msnb.nn.layers.activations import Activation, as_activation
from msnb.nn.layers.operators import on_demand
from msnb.ops.arguments import as_float, known_shape, require_same_shape
from msnb.ops.network.ctc import ctc_losses
from msnb.ops.network.losses import masked_product, triplet_loss_by
from msnb.ops.tensors.creation import one_hot_of_classes
from msnb.primitives import Tensor


class LossBase(Cell):
    """For a loss of your own, define `construct` and end it with `return self.get_loss(losses)`."""

    _reductions: tuple[str | None, ...] = ("mean", "sum", "none", None)

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        self.reduction = one_of("reduction", reduction, self._reductions) or "none"

    # MindSpore's subclasses compute with these.

    @on_demand
    def reduce_mean(self) -> Any:
        """An `ops.ReduceMean`."""
        return ops.ReduceMean()

    @on_demand
    def reduce_sum(self) -> Any:
        """An `ops.ReduceSum`."""
        return ops.ReduceSum()

    @on_demand
    def mul(self) -> Any:
        """An `ops.Mul`."""
        return ops.Mul()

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

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        return in_float32(_root_mean_square, logits, label)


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

    def _check(self, logits: Tensor, labels: Tensor) -> None:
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


class TripletMarginWithDistanceLoss(_WithMargin):
    """TripletMarginLoss, with a `distance_function(a, b)` of your own in place of the Euclidean distance."""

    def __init__(
        self, distance_function: Callable[..., Tensor] | None = None, swap: bool = False,
        reduction: str = "mean", margin: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(margin, reduction)
        self.distance_function, self.swap = distance_function or _euclidean, flag("swap", swap)

    def construct(self, x: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        distance = functools.partial(invoke, self.distance_function)
        return triplet_loss_by(distance, x, positive, negative, self.margin, self.swap, self.reduction)


def _euclidean(a: Tensor, b: Tensor) -> Tensor:
    return ops.vector_norm(a - b, 2, -1)


class MultiMarginLoss(_WithMargin):
    """The hinge loss of (batch, classes) scores, for labels that are class numbers."""

    def __init__(
        self, p: int = 1, margin: float = 1.0, reduction: str = "mean", weight: Tensor | None = None
    ) -> None:
        super().__init__(margin, reduction)
        self.p, self.weight = one_of("p", p, (1, 2)), weight

    def construct(self, x: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        weight = self.weight if weight is None else weight
        return ops.multi_margin_loss(x, target, self.p, self.margin, weight, self.reduction)


class MultilabelMarginLoss(LossBase):
    """The hinge loss of each label against each other class. A row of `target` lists labels, up to a -1."""

    def construct(self, x: Tensor, target: Tensor) -> Tensor:
        return ops.multilabel_margin_loss(x, target, self.reduction)


class MultiLabelSoftMarginLoss(LossBase):
    """For raw scores, and a 0 or a 1 for each class: BCEWithLogitsLoss, averaged over the classes."""

    def __init__(self, weight: Tensor | None = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = weight

    def construct(self, x: Tensor, target: Tensor) -> Tensor:
        return ops.multilabel_soft_margin_loss(x, target, self.weight, self.reduction)


class GaussianNLLLoss(LossBase):
    """Minus the log-density of the labels, for normal distributions with these means and variances."""

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.full, self.eps = flag("full", full), positive("eps", eps)

    def construct(self, logits: Tensor, labels: Tensor, var: Tensor) -> Tensor:
        return ops.gaussian_nll_loss(logits, labels, var, self.full, self.eps, self.reduction)


class PoissonNLLLoss(LossBase):
    """Minus the log-probability of counts, given rates or their logs. `full` adds `log(count!)`."""

    def __init__(
        self, log_input: bool = True, full: bool = False, eps: float = 1e-8, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction)
        self.log_input = flag("log_input", log_input)
        self.full = flag("full", full)
        self.eps = positive("eps", eps)

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        return in_float32(self._loss, as_float(input), target)

    def _loss(self, x: Tensor, counts: Tensor) -> Tensor:
        rates, logs = (ops.exp(x), x) if self.log_input else (x, ops.log(x + self.eps))
        losses = rates - masked_product(counts, logs)
        if self.full:
            n = Tensor(ops.maximum(counts, 1), losses.dtype)
            losses = losses + ops.where(counts > 1, n * ops.log(n) - n + 0.5 * ops.log(2 * math.pi * n), 0)
        return self.get_loss(losses)


class CTCLoss(LossBase):
    """For log-probabilities of (time, batch, classes) that are to spell the targets, as in `ops.ctc_loss`."""

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__(reduction)
        self.blank, self.zero_infinity = count("blank", blank, 0), flag("zero_infinity", zero_infinity)

    def construct(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Tensor | Sizes,
        target_lengths: Tensor | Sizes,
    ) -> Tensor:
        check_input(self, log_probs, (2, 3))
        if log_probs.ndim == 2:  # one sample is a batch of one
            lengths = (ops.reshape(Tensor(each), (1,)) for each in (input_lengths, target_lengths))
            return ops.reshape(self.construct(log_probs[:, None], targets.reshape(1, -1), *lengths), ())
        settings = self.blank, self.reduction, self.zero_infinity
        return ctc_losses(log_probs, targets, input_lengths, target_lengths, *settings, gives_alphas=False)[0]


class FocalLoss(LossBase):
    """Cross-entropy times `(1 - p) ** gamma`, for raw scores with the classes along axis 1.

    Labels have that axis too: of size 1 for class numbers, or else with a probability for each class.
    """

    def __init__(self, weight: Tensor | None = None, gamma: float = 2.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight, self.gamma = weight, number("gamma", gamma, 0)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        check_input(self, logits, (2, 3, 4))
        shape, are_numbers = known_shape(logits), known_shape(labels)[1:2] == (1,)
        require_same_shape(
            "the labels", known_shape(labels), (shape[0], 1, *shape[2:]) if are_numbers else shape
        )
        x = as_float(logits)
        log_p = ops.log_softmax(widened(x).reshape(*x.shape[:2], math.prod(x.shape[2:])), 1)
        labels = labels.reshape(*labels.shape[:2], log_p.shape[2])
        if are_numbers:
            labels = one_hot_of_classes(Tensor(labels[:, 0], dtypes.int64), x.shape[1], axis=1)
        missed = -ops.expm1(log_p)
        is_sure = missed == 0  # where a power below 1 has no slope to multiply
        losses = -masked_product(labels, log_p) * ops.where(is_sure, 1, missed) ** self.gamma
        losses = ops.mean(losses if self.weight is None else losses * self.weight[:, None], 2)
        return Tensor(self.get_loss(ops.sum(losses, 1) if are_numbers else losses), x.dtype)


def _dice_loss(x: Tensor, y: Tensor, smooth: float) -> Tensor:
    return 1 - 2 * ops.sum(x * y) / (ops.sum(x * x) + ops.sum(y * y) + smooth)


class DiceLoss(LossBase):
    """1 less the Dice coefficient, which says how much a predicted mask and the true one overlap."""

    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        self.smooth = positive("smooth", smooth)

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        require_same_shape("the label", known_shape(label), known_shape(logits))
        return in_float32(functools.partial(_dice_loss, smooth=self.smooth), logits, label)


class MultiClassDiceLoss(LossBase):
    """The mean DiceLoss of the classes along axis 1, after `activation`. "softmax" is along the last axis."""

    def __init__(
        self, weights: Tensor | None = None, ignore_indiex: int | None = None,
        activation: Activation | None = "softmax",
    ) -> None:  # fmt: skip
        super().__init__()
        self.weights, self.ignore_indiex = weights, ignore_indiex
        self.binarydiceloss, self.activation = DiceLoss(), as_activation(activation)

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        require_same_shape("the label", known_shape(label), known_shape(logits))
        x = logits if self.activation is None else invoke(self.activation, logits)
        total = Tensor(0, logits.dtype)
        for at in (at for at in range(label.shape[1]) if at != self.ignore_indiex):
            loss = self.binarydiceloss(x[:, at], label[:, at])
            total = total + (loss if self.weights is None else loss * self.weights[at])
        return total / label.shape[1]


class SampledSoftmaxLoss(LossBase):
    """Cross-entropy of the labels against `num_sampled` other classes, to spare computing every score.

    `sampled_values` is those classes, and how often each label and each of them is expected to be drawn. By
    default, different classes are drawn evenly.
    """

    def __init__(
        self, num_sampled: int, num_classes: int, num_true: int = 1,
        sampled_values: Sequence[Tensor] | None = None, remove_accidental_hits: bool = True, seed: int = 0,
        reduction: str = "none",
    ) -> None:  # fmt: skip
        super().__init__(reduction)
        self.num_sampled, self.num_true = count("num_sampled", num_sampled), count("num_true", num_true)
        self.num_classes = count("num_classes", num_classes, max(num_sampled, num_true))
        self.sampled_values, self.seed = sampled_values, count("seed", seed, 0)
        self.remove_accidental_hits = flag("remove_accidental_hits", remove_accidental_hits)

    def construct(self, weights: Tensor, biases: Tensor, labels: Tensor, logits: Tensor) -> Tensor:
        labels = labels.reshape(logits.shape[0], self.num_true)
        share = Tensor(self.num_sampled / self.num_classes)
        sampled, of_labels, of_sampled = self.sampled_values or (
            ops.randperm(self.num_classes, self.seed or None)[: self.num_sampled], share, share,
        )  # fmt: skip
        true = (
            ops.sum(ops.gather(weights, labels, 0) * logits[:, None], 2) + biases[labels] - ops.log(of_labels)
        )
        others = ops.dense(logits, ops.gather(weights, sampled, 0), biases[sampled]) - ops.log(of_sampled)
        if self.remove_accidental_hits:
            others = ops.where(ops.any(labels[..., None] == sampled, 1), -math.inf, others)
        log_p = ops.log_softmax(ops.concat([true, others], 1), 1)
        return self.get_loss(-ops.mean(log_p[:, : self.num_true], 1))


__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CTCLoss", "CosineEmbeddingLoss", "CrossEntropyLoss", "DiceLoss",
    "FocalLoss", "GaussianNLLLoss", "HingeEmbeddingLoss", "HuberLoss", "KLDivLoss", "L1Loss", "LossBase",
    "MAELoss", "MSELoss", "MarginRankingLoss", "MultiClassDiceLoss", "MultiLabelSoftMarginLoss",
    "MultiMarginLoss", "MultilabelMarginLoss", "NLLLoss", "PoissonNLLLoss", "RMSELoss", "SampledSoftmaxLoss",
    "SmoothL1Loss", "SoftMarginLoss", "SoftmaxCrossEntropyWithLogits", "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]  # fmt: skip
