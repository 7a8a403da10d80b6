"""The operator classes for neural networks: activations, convolution, pooling, normalisation and losses."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Callable, Sequence

from msnb.core.promotion import works_in_float32
from msnb.core.tensor import (
    Axes,
    Numeric,
    Sizes,
    TensorLike,
    Tensors,
    as_tensor,
)
from msnb.ops import random
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    axis_of,
    choice,
    known_shape,
    require_rank,
    require_same_shape,
    whole_numbers,
)
from msnb.ops.declaring import (
    operator_class,
)
from msnb.ops.network import activations, classification, convolutions, images, losses, normalization
from msnb.ops.network.convolutions import padding_for, pair_of
from msnb.ops.tensors import reductions
from msnb.ops.tensors.creation import one_hot
from msnb.primitives import Tensor
from msnb.primitives.convolutions import CONV2D_TRANSPOSE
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
def Dropout(
    x: TensorLike, *, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0
) -> tuple[Tensor, Tensor]:
    """Keep each element with probability `keep_prob`, scaled up. Gives a mask too, 1 for those kept."""
    if not 0 < keep_prob <= 1:
        raise ValueError(f"`keep_prob` must be above 0 and at most 1, not {keep_prob}")
    mask = random.bernoulli(x, keep_prob, random.joined_seed(Seed0, Seed1))
    return WHERE(mask != 0, as_tensor(x) / keep_prob, 0), mask


def _channels_first(x: TensorLike, data_format: str) -> Tensor:
    x = as_tensor(x)
    return x if choice("data_format", data_format, "NCHW", "NHWC") == "NCHW" else x.moveaxis(-1, 1)


def _in_format(y: Tensor, data_format: str) -> Tensor:
    return y if data_format == "NCHW" else y.moveaxis(1, -1)


@operator_class()
def BiasAdd(x: TensorLike, bias: TensorLike, *, data_format: str = "NCHW") -> Tensor:
    """Add a number to each channel."""
    return _in_format(convolutions.bias_add(_channels_first(x, data_format), bias), data_format)


def _checked_weight(
    weight: TensorLike, out_channel: int, kernel_size: Sizes, mode: int, data_format: str
) -> Tensor:
    choice("mode", mode, 1)
    w = _channels_first(require_rank("the weight of a convolution", weight, 4), data_format)
    wanted = (out_channel, known_shape(w)[1], *pair_of("kernel_size", kernel_size))
    require_same_shape("for this `out_channel` and `kernel_size`, the weight", known_shape(w), wanted)
    return w


@operator_class()
def Conv2D(
    x: TensorLike, weight: TensorLike, *, out_channel: int, kernel_size: Sizes, mode: int = 1,
    pad_mode: str = "valid", pad: Sizes = 0, stride: Sizes = 1, dilation: Sizes = 1, group: int = 1,
    data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """Convolve images with a weight of [out_channel, in / group, *kernel_size]."""
    x, w = (
        _channels_first(x, data_format),
        _checked_weight(weight, out_channel, kernel_size, mode, data_format),
    )
    return _in_format(convolutions.conv2d(x, w, None, stride, pad_mode, pad, dilation, group), data_format)


@operator_class("Conv2DBackpropInput")
def Conv2DTranspose(
    dout: TensorLike, weight: TensorLike, input_size: Sizes, *, out_channel: int, kernel_size: Sizes,
    pad_mode: str = "valid", pad: Sizes = 0, pad_list: Sizes | None = None, mode: int = 1, stride: Sizes = 1,
    dilation: Sizes = 1, group: int = 1, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """The gradient of `Conv2D`, with the same settings, by an input of shape `input_size`."""
    w = _checked_weight(weight, out_channel, kernel_size, mode, choice("data_format", data_format, "NCHW"))
    image, stride, dilation = (
        as_tuple(input_size)[2:],
        pair_of("stride", stride),
        pair_of("dilation", dilation),
    )
    pad_mode, pad = ("pad", pad_list) if pad_list else (pad_mode, pad)
    sides = whole_numbers("pad", padding_for(pad_mode, pad, image, w.shape[2:], stride, dilation), 4, least=0)
    return CONV2D_TRANSPOSE(dout, w, *image, stride=stride, padding=sides, dilation=dilation, groups=group)


def _pooled(
    name: str, pool: Callable[..., Tensor], x: TensorLike, kernel_size: Sizes, strides: Sizes, pad_mode: str,
    data_format: str,
) -> Tensor:  # fmt: skip
    x = _channels_first(require_rank(name, x, 4), data_format)
    kernel, stride = pair_of("kernel_size", kernel_size), pair_of("strides", strides)
    sides = padding_for(choice("pad_mode", pad_mode, "valid", "same"), 0, x.shape[2:], kernel, stride)
    return _in_format(pool(x, kernel, stride, sides), data_format)


@operator_class()
def MaxPool(
    x: TensorLike, *, kernel_size: Sizes = 1, strides: Sizes = 1, pad_mode: str = "valid",
    data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """The largest element of each window of the images."""
    return _pooled("MaxPool", convolutions.pooled_max, x, kernel_size, strides, pad_mode, data_format)


@operator_class()
def AvgPool(
    x: TensorLike, *, kernel_size: Sizes = 1, strides: Sizes = 1, pad_mode: str = "valid",
    data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """The mean of each window of the images. Padding does not count."""
    return _pooled("AvgPool", convolutions.pooled_mean, x, kernel_size, strides, pad_mode, data_format)


@operator_class()
def AdaptiveAvgPool2D(x: TensorLike, *, output_size: Sizes) -> Tensor:
    """The means of a grid of windows that cover the image."""
    return convolutions.adaptive_avg_pool2d(x, output_size)


def _padded(x: TensorLike, paddings: Sequence[Sizes] | Tensor, mode: str) -> Tensor:
    widths = [as_tuple(pair) for pair in paddings]
    return images.pad_axes(require_rank(f"padding by {len(widths)} pairs", x, len(widths)), widths, mode)


@operator_class()
def Pad(x: TensorLike, *, paddings: Sequence[Sizes] | Tensor) -> Tensor:
    """Add zeros round the edges. `paddings` has a pair (before, after) for every axis, from the first."""
    return _padded(x, paddings, "constant")


@operator_class()
def MirrorPad(x: TensorLike, paddings: Sequence[Sizes] | Tensor, *, mode: str = "REFLECT") -> Tensor:
    """Pad with a mirror image, which repeats the edge if it is "SYMMETRIC" and not if "REFLECT"."""
    return _padded(x, paddings, choice("mode", mode, "reflect", "symmetric"))


@operator_class()
def BatchNorm(
    x: TensorLike, scale: TensorLike, bias: TensorLike, mean: Tensor, variance: Tensor, *,
    is_training: bool = False, epsilon: float = 1e-5, momentum: float = 0.1, data_format: str = "NCHW",
) -> Tensors:  # fmt: skip
    """`batch_norm`, then the mean and variance that it used, and those again for MindSpore's reserved two."""
    x = _channels_first(x, data_format)
    settings = is_training, momentum, epsilon
    y, *used = normalization.batch_normalized(x, mean, variance, scale, bias, *settings, statistics=True)
    return _in_format(y, data_format), *(each.copy() for each in used * 2)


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
    return (activations.softmax(x) - one_hot(labels, x.shape[1])) / x.shape[0]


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
