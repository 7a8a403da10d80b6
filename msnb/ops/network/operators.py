"""The operator classes for neural networks: activations, normalisation and losses."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.promotion import works_in_float32
from msnb.core.tensor import Axes, Numeric, TensorLike, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, axis_of, known_shape, require_rank, require_same_shape
from msnb.ops.declaring import operator_class
from msnb.ops.network import activations, classification, convolutions, losses, normalization
from msnb.ops.network.windows import channels_first, in_format
from msnb.ops.tensors import reductions
from msnb.ops.tensors.creation import one_hot_of_classes
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE


@operator_class("Gelu")
def GeLU(x: TensorLike) -> Tensor:
    """`gelu`, in its approximation by `tanh`."""
    return activations.gelu(x, "tanh")


@operator_class()
def Softmax(x: TensorLike, *, axis: Axes = -1) -> Tensor:
    """The exponentials, scaled to add up to 1 along an axis."""
    return activations.softmax(x, axis)


@operator_class()
def LogSoftmax(x: TensorLike, *, axis: int = -1) -> Tensor:
    """The logarithm of `Softmax`, without overflow."""
    return activations.log_softmax(x, axis)


@operator_class()
def Elu(x: TensorLike, *, alpha: float = 1.0) -> Tensor:
    """`alpha * (exp(x) - 1)` below 0, and x above."""
    return activations.elu(x, alpha)


@operator_class()
def BiasAdd(x: TensorLike, bias: TensorLike, *, data_format: str = "NCHW") -> Tensor:
    """Add a number to each channel."""
    return in_format(convolutions.bias_add(channels_first(x, data_format), bias), data_format)


@operator_class()
def BatchNorm(
    x: TensorLike, scale: TensorLike, bias: TensorLike, mean: Tensor, variance: Tensor, *,
    is_training: bool = False, epsilon: float = 1e-5, momentum: float = 0.1, data_format: str = "NCHW",
) -> Tensors:  # fmt: skip
    """`batch_norm`, then the mean and variance that it used, and those again for MindSpore's reserved two."""
    x = channels_first(x, data_format)
    settings = is_training, momentum, epsilon
    y, *used = normalization.batch_normalized(x, mean, variance, scale, bias, *settings, statistics=True)
    return in_format(y, data_format), *(each.copy() for each in used * 2)


@operator_class()
def LayerNorm(
    x: TensorLike, gamma: TensorLike, beta: Numeric, *, begin_norm_axis: int = 1, begin_params_axis: int = 1,
    epsilon: float = 1e-7,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """Standardise over the axes from `begin_norm_axis` on. Gives the mean and the variance too."""
    for name, given in ("`gamma`", gamma), ("`beta`", beta):
        require_same_shape(name, known_shape(given), known_shape(x)[axis_of(x, begin_params_axis) :])
    operands = as_float(x), as_tensor(gamma), as_tensor(beta)
    return normalization.LAYER_NORM(*operands, axis=axis_of(x, begin_norm_axis), eps=epsilon, statistics=True)


@operator_class()
@works_in_float32
def L2Normalize(x: TensorLike, *, axis: Axes = 0, epsilon: float = 1e-4) -> Tensor:
    """The vectors along an axis, scaled to a length of 1."""
    x = as_float(x)
    return x / reductions.vector_norm(x, 2, axis, True).clamp(min=epsilon**0.5)


@operator_class()
@works_in_float32
def L2Loss(x: TensorLike) -> Tensor:
    """Half the sum of the squares."""
    return as_float(x).square().sum() / 2


@operator_class()
def SoftmaxCrossEntropyWithLogits(logits: TensorLike, labels: TensorLike) -> tuple[Tensor, Tensor]:
    """The loss of each row, and its gradient by the logits."""
    x = as_float(require_rank("SoftmaxCrossEntropyWithLogits", logits, 2))
    labels = Tensor(labels, x.dtype)
    return classification.cross_entropy(x, labels, reduction="none"), activations.softmax(x) - labels


@operator_class()
def SparseSoftmaxCrossEntropyWithLogits(
    logits: TensorLike, labels: TensorLike, *, is_grad: bool = False
) -> Tensor:
    """The mean loss or, with `is_grad`, its gradient by the logits."""
    x = require_rank("SparseSoftmaxCrossEntropyWithLogits", logits, 2)
    if not is_grad:
        return classification.cross_entropy(x, labels, ignore_index=None)
    return (activations.softmax(x) - one_hot_of_classes(labels, x.shape[1])) / x.shape[0]


@operator_class()
def SigmoidCrossEntropyWithLogits(logits: TensorLike, labels: TensorLike) -> Tensor:
    """The loss of each yes-or-no prediction, from its logit."""
    return losses.binary_cross_entropy_with_logits(logits, labels, reduction="none")


@operator_class()
def BCEWithLogitsLoss(
    logits: TensorLike, labels: TensorLike, weight: TensorLike, pos_weight: TensorLike, *,
    reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """The loss of yes-or-no predictions, from logits. `pos_weight` weighs the positive labels."""
    return losses.binary_cross_entropy_with_logits(logits, labels, weight, pos_weight, reduction)


@operator_class()
def SmoothL1Loss(
    logits: TensorLike, labels: TensorLike, *, beta: float = 1.0, reduction: str = "none"
) -> Tensor:
    """The absolute error, with its corner rounded off within `beta`."""
    return losses.smooth_l1_loss(logits, labels, beta, reduction)


@operator_class()
def NLLLoss(
    logits: TensorLike, labels: TensorLike, weight: TensorLike, *, reduction: str = "mean",
    ignore_index: int = -100,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`nll_loss`, and the total weight of the labels."""
    loss, labels = classification.nll_loss(logits, labels, weight, ignore_index, reduction), as_tensor(labels)
    counts = labels != ignore_index
    return loss, WHERE(counts, as_tensor(weight)[WHERE(counts, labels, 0)], 0).sum()


@operator_class()
def MultiMarginLoss(
    inputs: TensorLike, target: TensorLike, weight: TensorLike | None = None, *, p: int = 1,
    margin: float = 1.0, reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """The hinge loss of [batch, classes]: by how much the label fails to lead each class by `margin`."""
    return classification.multi_margin_loss(inputs, target, p, margin, weight, reduction)


@operator_class()
def MultilabelMarginLoss(
    x: TensorLike, target: TensorLike, *, reduction: str = "mean"
) -> tuple[Tensor, Tensor]:
    """`multilabel_margin_loss`, and a 1 for each class that is a label."""
    is_target = classification.times_listed(target, as_tensor(x)) > 0
    return classification.multilabel_margin_loss(x, target, reduction), Tensor(is_target, dtypes.int32)


@operator_class()
def TripletMarginLoss(
    x: TensorLike, positive: TensorLike, negative: TensorLike, margin: Numeric, *, p: int = 2,
    swap: bool = False, eps: float = 1e-6, reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """By how much `negative` fails to be further from `x` than `positive`, by the margin."""
    return losses.triplet_margin_loss(x, positive, negative, margin, p, eps, swap, reduction)
