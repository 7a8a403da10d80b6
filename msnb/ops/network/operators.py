"""The operator classes for neural networks: activations, convolution, pooling, normalisation and losses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msnb.core.tensor import as_tensor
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
from msnb.ops.methods import named, operator_with_settings
from msnb.ops.network import activations, convolutions, images, losses, normalization
from msnb.ops.network.convolutions import padding_for, pair_of
from msnb.ops.tensors import reductions
from msnb.ops.tensors.creation import one_hot
from msnb.ops.tensors.operators import operator_classes
from msnb.primitives import Tensor
from msnb.primitives.convolutions import CONV2D_TRANSPOSE
from msnb.primitives.elementwise import SQRT, WHERE

__all__ = [
    "AdaptiveAvgPool2D", "AvgPool", "BCEWithLogitsLoss", "BatchNorm", "BiasAdd", "BinaryCrossEntropy",
    "CeLU", "Conv2D", "Conv2DBackpropInput", "Conv2DTranspose", "Dropout", "Elu", "FastGeLU", "FastGelu",
    "GeLU", "Gelu", "HSigmoid", "HSwish", "KLDivLoss", "L2Loss", "L2Normalize", "LayerNorm", "LogSoftmax",
    "MaxPool", "MirrorPad", "Mish", "PReLU", "Pad", "ReLU", "ReLU6", "SeLU", "Sigmoid",
    "SigmoidCrossEntropyWithLogits", "SmoothL1Loss", "Softmax", "SoftmaxCrossEntropyWithLogits", "Softplus",
    "Softsign", "SparseSoftmaxCrossEntropyWithLogits",
]  # fmt: skip


ReLU, ReLU6, Sigmoid, SeLU, PReLU, Mish = operator_classes(activations, "ReLU ReLU6 Sigmoid SeLU PReLU Mish")
Softplus, Softsign, FastGeLU = operator_classes(activations, "Softplus Softsign FastGeLU=fast_gelu")
HSigmoid, HSwish = operator_classes(activations, "HSigmoid=hardsigmoid HSwish=hardswish")


@operator_with_settings
def GeLU(x: Any) -> Any:
    return activations.gelu(x, "tanh")


Gelu, FastGelu = GeLU, FastGeLU


@operator_with_settings
def Softmax(x: Any, *, axis: Any = -1) -> Any:
    return activations.softmax(x, axis)


@operator_with_settings
def LogSoftmax(x: Any, *, axis: int = -1) -> Any:
    return activations.log_softmax(x, axis)


@operator_with_settings
def Elu(x: Any, *, alpha: float = 1.0) -> Any:
    return activations.elu(x, alpha)


@operator_with_settings
def CeLU(x: Any, *, alpha: float = 1.0) -> Any:
    return activations.celu(x, alpha)


@operator_with_settings
def Dropout(x: Any, *, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0) -> Any:
    """The result, and a mask that is 1 where an element was kept."""
    if not 0 < keep_prob <= 1:
        raise ValueError(f"`keep_prob` must be above 0 and at most 1, not {keep_prob}")
    mask = random.bernoulli(x, keep_prob, random.joined_seed(Seed0, Seed1))
    return WHERE(mask != 0, as_tensor(x) / keep_prob, 0), mask


def _channels_first(x: Any, data_format: str) -> Any:
    return x if choice("data_format", data_format, "NCHW", "NHWC") == "NCHW" else as_tensor(x).moveaxis(-1, 1)


def _in_format(y: Any, data_format: str) -> Any:
    return y if data_format == "NCHW" else y.moveaxis(1, -1)


@operator_with_settings
def BiasAdd(x: Any, bias: Any, *, data_format: str = "NCHW") -> Any:
    return _in_format(convolutions.bias_add(_channels_first(x, data_format), bias), data_format)


def _checked_weight(weight: Any, out_channel: int, kernel_size: Any, mode: int, data_format: str) -> Any:
    choice("mode", mode, 1)
    w = _channels_first(require_rank("the weight of a convolution", weight, 4), data_format)
    wanted = (out_channel, known_shape(w)[1], *pair_of("kernel_size", kernel_size))
    require_same_shape("for this `out_channel` and `kernel_size`, the weight", known_shape(w), wanted)
    return w


@operator_with_settings
def Conv2D(
    x: Any, weight: Any, *, out_channel: int, kernel_size: Any, mode: int = 1, pad_mode: str = "valid",
    pad: Any = 0, stride: Any = 1, dilation: Any = 1, group: int = 1, data_format: str = "NCHW",
) -> Any:  # fmt: skip
    x, w = (
        _channels_first(x, data_format),
        _checked_weight(weight, out_channel, kernel_size, mode, data_format),
    )
    return _in_format(convolutions.conv2d(x, w, None, stride, pad_mode, pad, dilation, group), data_format)


@operator_with_settings
def Conv2DTranspose(
    dout: Any, weight: Any, input_size: Any, *, out_channel: int, kernel_size: Any, pad_mode: str = "valid",
    pad: Any = 0, pad_list: Any = None, mode: int = 1, stride: Any = 1, dilation: Any = 1, group: int = 1,
    data_format: str = "NCHW",
) -> Any:  # fmt: skip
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


Conv2DBackpropInput = Conv2DTranspose


def _pooling(name: str, pool: Callable[..., Any]) -> Any:
    def call(
        x: Any, *, kernel_size: Any = 1, strides: Any = 1, pad_mode: str = "valid", data_format: str = "NCHW"
    ) -> Any:
        x = _channels_first(require_rank(name, x, 4), data_format)
        kernel, stride = pair_of("kernel_size", kernel_size), pair_of("strides", strides)
        sides = padding_for(choice("pad_mode", pad_mode, "valid", "same"), 0, x.shape[2:], kernel, stride)
        return _in_format(pool(x, kernel, stride, sides), data_format)

    return operator_with_settings(named(name, call))


MaxPool, AvgPool = _pooling("MaxPool", convolutions.pooled_max), _pooling("AvgPool", convolutions.pooled_mean)


@operator_with_settings
def AdaptiveAvgPool2D(x: Any, *, output_size: Any) -> Any:
    return convolutions.adaptive_avg_pool2d(x, output_size)


def _padded(x: Any, paddings: Any, mode: str) -> Any:
    widths = [as_tuple(pair) for pair in paddings]
    return images.pad_axes(require_rank(f"padding by {len(widths)} pairs", x, len(widths)), widths, mode)


@operator_with_settings
def Pad(x: Any, *, paddings: Any) -> Any:
    """`paddings` has a pair (before, after) for every axis, from the first."""
    return _padded(x, paddings, "constant")


@operator_with_settings
def MirrorPad(x: Any, paddings: Any, *, mode: str = "REFLECT") -> Any:
    return _padded(x, paddings, choice("mode", mode, "reflect", "symmetric"))


@operator_with_settings
def BatchNorm(
    x: Any, scale: Any, bias: Any, mean: Any, variance: Any, *, is_training: bool = False,
    epsilon: float = 1e-5, momentum: float = 0.1, data_format: str = "NCHW",
) -> Any:  # fmt: skip
    """The result, then the mean and variance that were used, and those again for MindSpore's reserved two."""
    x = _channels_first(x, data_format)
    y, *used = normalization.batch_normalized(x, mean, variance, scale, bias, is_training, momentum, epsilon)
    return _in_format(y, data_format), *(each.ravel() for each in used * 2)


@operator_with_settings
def LayerNorm(
    x: Any,
    gamma: Any,
    beta: Any,
    *,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    epsilon: float = 1e-7,
) -> Any:
    """The result, the mean and the variance."""
    for name, given in ("`gamma`", gamma), ("`beta`", beta):
        require_same_shape(name, known_shape(given), known_shape(x)[axis_of(x, begin_params_axis) :])
    x = as_float(x)
    y, mean, variance = normalization.standardized(x, range(axis_of(x, begin_norm_axis), x.ndim), epsilon)
    return Tensor(y * gamma + beta, x.dtype), mean, variance


@operator_with_settings
def L2Normalize(x: Any, *, axis: Any = 0, epsilon: float = 1e-4) -> Any:
    x = as_float(x)
    return x / SQRT(reductions.sum(x * x, axis, True).clamp(min=epsilon))


@operator_with_settings
def L2Loss(x: Any) -> Any:
    return as_float(x).square().sum() / 2


@operator_with_settings
def SoftmaxCrossEntropyWithLogits(logits: Any, labels: Any) -> Any:
    """The loss of each row, and its gradient by the logits."""
    x = as_float(require_rank("SoftmaxCrossEntropyWithLogits", logits, 2))
    labels = Tensor(labels, x.dtype)
    return losses.cross_entropy(x, labels, reduction="none"), activations.softmax(x) - labels


@operator_with_settings
def SparseSoftmaxCrossEntropyWithLogits(logits: Any, labels: Any, *, is_grad: bool = False) -> Any:
    """The mean loss or, with `is_grad`, its gradient by the logits."""
    x = require_rank("SparseSoftmaxCrossEntropyWithLogits", logits, 2)
    if not is_grad:
        return losses.nll_loss(activations.log_softmax(x), labels, ignore_index=None)
    return (activations.softmax(x) - one_hot(labels, x.shape[1])) / x.shape[0]


@operator_with_settings
def SigmoidCrossEntropyWithLogits(logits: Any, labels: Any) -> Any:
    return losses.binary_cross_entropy_with_logits(logits, labels, reduction="none")


@operator_with_settings
def BinaryCrossEntropy(logits: Any, labels: Any, weight: Any = None, *, reduction: str = "mean") -> Any:
    return losses.binary_cross_entropy(logits, labels, weight, reduction)


@operator_with_settings
def BCEWithLogitsLoss(
    logits: Any, labels: Any, weight: Any, pos_weight: Any, *, reduction: str = "mean"
) -> Any:
    return losses.binary_cross_entropy_with_logits(logits, labels, weight, pos_weight, reduction)


@operator_with_settings
def SmoothL1Loss(logits: Any, labels: Any, *, beta: float = 1.0, reduction: str = "none") -> Any:
    return losses.smooth_l1_loss(logits, labels, beta, reduction)


@operator_with_settings
def KLDivLoss(logits: Any, labels: Any, *, reduction: str = "mean") -> Any:
    return losses.kl_div(logits, labels, reduction)
