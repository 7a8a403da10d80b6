"""The operator classes for convolution and pooling."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from msnb.core.tensor import DTypeLike, Sizes, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    choice,
    known_shape,
    require_rank,
    require_same_shape,
    whole_numbers,
)
from msnb.ops.declaring import operator_class
from msnb.ops.network import adaptive_pooling, convolutions, pooling
from msnb.ops.network.images import pad_axes
from msnb.ops.network.windows import channels_first, each_result, in_format, in_pairs, padding_for, sizes_of
from msnb.primitives import Tensor
from msnb.primitives.convolutions import CONV2D_TRANSPOSE
from msnb.primitives.shapes import IOTA


def _checked_weight(
    axes: int, weight: TensorLike, first: int, kernel_size: Sizes, mode: int, data_format: str
) -> Tensor:
    choice("mode", mode, 1)
    w = channels_first(require_rank("the weight of a convolution", weight, axes + 2), data_format)
    wanted = (first, known_shape(w)[1], *sizes_of("kernel_size", kernel_size, axes))
    require_same_shape("for these channels and this `kernel_size`, the weight", known_shape(w), wanted)
    return w


@operator_class()
def Conv2D(
    x: TensorLike, weight: TensorLike, *, out_channel: int, kernel_size: Sizes, mode: int = 1,
    pad_mode: str = "valid", pad: Sizes = 0, stride: Sizes = 1, dilation: Sizes = 1, group: int = 1,
    data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """Convolve images with a weight of [out_channel, in / group, *kernel_size]."""
    x = channels_first(x, data_format)
    w = _checked_weight(2, weight, out_channel, kernel_size, mode, data_format)
    return in_format(convolutions.conv2d(x, w, None, stride, pad_mode, pad, dilation, group), data_format)


@operator_class()
def Conv3D(
    x: TensorLike, weight: TensorLike, *, out_channel: int, kernel_size: Sizes, mode: int = 1,
    pad_mode: str = "valid", pad: Sizes = 0, stride: Sizes = 1, dilation: Sizes = 1, group: int = 1,
    data_format: str = "NCDHW",
) -> Tensor:  # fmt: skip
    """Convolve volumes with a weight of [out_channel, in / group, *kernel_size]."""
    w = _checked_weight(
        3, weight, out_channel, kernel_size, mode, choice("data_format", data_format, "NCDHW")
    )
    return convolutions.conv3d(x, w, None, stride, pad_mode, pad, dilation, group)


@operator_class()
def DepthwiseConv2dNative(
    x: TensorLike, weight: TensorLike, *, channel_multiplier: int, kernel_size: Sizes, mode: int = 3,
    pad_mode: str = "valid", pad: Sizes = 0, stride: Sizes = 1, dilation: Sizes = 1, group: int = 1,
) -> Tensor:  # fmt: skip
    """Convolve each channel with a kernel of its own. The weight is [1, channels, *kernel_size]."""
    choice("channel_multiplier", channel_multiplier, 1), choice("mode", mode, 3), choice("group", group, 1)
    w = _checked_weight(2, weight, 1, kernel_size, 1, "NCHW")
    return convolutions.conv2d(x, w.swapaxes(0, 1), None, stride, pad_mode, pad, dilation, w.shape[1])


@operator_class()
def ExtractImagePatches(
    input_x: TensorLike, *, ksizes: Sizes, strides: Sizes, rates: Sizes, padding: str = "VALID"
) -> Tensor:
    """Puts each window's pixels in the channels, one pixel after another. Sizes are [1, 1, rows, columns]."""
    x, padding = require_rank("ExtractImagePatches", input_x, 4), choice("padding", padding, "valid", "same")
    window = sizes_of("ksizes", ksizes, 2), sizes_of("strides", strides, 2), sizes_of("rates", rates, 2)
    sides = padding_for(padding, 0, x.shape[2:], *window)
    return (
        convolutions.patches(x, *window[:2], sides, window[2]).movedim(1, 3).flatten(start_dim=1, end_dim=3)
    )


@operator_class("Conv2DBackpropInput")
def Conv2DTranspose(
    dout: TensorLike, weight: TensorLike, input_size: Sizes, *, out_channel: int, kernel_size: Sizes,
    pad_mode: str = "valid", pad: Sizes = 0, pad_list: Sizes | None = None, mode: int = 1, stride: Sizes = 1,
    dilation: Sizes = 1, group: int = 1, data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """The gradient of `Conv2D`, with the same settings, by an input of shape `input_size`."""
    w = _checked_weight(2, weight, out_channel, kernel_size, mode, choice("data_format", data_format, "NCHW"))
    image = as_tuple(input_size)[2:]
    stride = sizes_of("stride", stride, 2)
    dilation = sizes_of("dilation", dilation, 2)
    pad_mode, pad = ("pad", pad_list) if pad_list else (pad_mode, pad)
    sides = whole_numbers("pad", padding_for(pad_mode, pad, image, w.shape[2:], stride, dilation), 4, least=0)
    return CONV2D_TRANSPOSE(dout, w, *image, stride=stride, padding=sides, dilation=dilation, groups=group)


@operator_class()
def Conv3DTranspose(
    dout: TensorLike, weight: TensorLike, bias: TensorLike | None = None, *, in_channel: int,
    out_channel: int, kernel_size: Sizes, mode: int = 1, pad_mode: str = "valid", pad: Sizes = 0,
    stride: Sizes = 1, dilation: Sizes = 1, group: int = 1, output_padding: Sizes = 0,
    data_format: str = "NCDHW",
) -> Tensor:  # fmt: skip
    """The gradient of `Conv3D` by its input. `weight` is [in_channel, out_channel / group, *kernel_size]."""
    w = _checked_weight(3, weight, in_channel, kernel_size, mode, choice("data_format", data_format, "NCDHW"))
    require_same_shape(
        "for this `out_channel`, axis 1 of the weight", known_shape(w)[1:2], (out_channel // group,)
    )
    return convolutions.transposed(3, dout, w, bias, stride, pad_mode, pad, output_padding, dilation, group)


@operator_class()
def Dilation2D(
    x: TensorLike, filter: TensorLike, *, stride: Sizes, dilation: Sizes, pad_mode: str = "SAME",
    data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """Grey-scale dilation: the maximum of each window plus `filter`, which is [channels, height, width]."""
    choice("data_format", data_format, "NCHW")
    x, added = as_float(require_rank("Dilation2D", x, 4)), require_rank("the filter of Dilation2D", filter, 3)
    kernel, stride, gaps = added.shape[1:], sizes_of("stride", stride, 2), sizes_of("dilation", dilation, 2)
    sides = padding_for(choice("pad_mode", pad_mode, "same", "valid"), 0, x.shape[2:], kernel, stride, gaps)
    windows = convolutions.patches(
        pad_axes(x, in_pairs(sides), value=-math.inf), kernel, stride, (0,) * 4, gaps
    )
    return (windows + added[..., None, None]).amax((2, 3))


def _pooled(
    axes: int, pool: Callable[..., Any], x: TensorLike, kernel_size: Sizes, strides: Sizes, pad_mode: str,
    data_format: str, padding: Sizes = 0, **settings: Any,
) -> Any:  # fmt: skip
    x = channels_first(require_rank(f"{axes}-D pooling", x, axes + 2), data_format)
    kernel, stride, sides = pooling.window_of(axes, kernel_size, strides, padding)
    result = pool(x, kernel, stride, padding_for(pad_mode, sides, x.shape[2:], kernel, stride), **settings)
    return each_result(result, lambda y: in_format(y, data_format))


@operator_class()
def MaxPool(
    x: TensorLike, *, kernel_size: Sizes = 1, strides: Sizes = 1, pad_mode: str = "valid",
    data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """The largest element of each window of the images."""
    pad_mode = choice("pad_mode", pad_mode, "valid", "same")
    return _pooled(2, pooling.pooled_max, x, kernel_size, strides, pad_mode, data_format)


@operator_class()
def MaxPoolWithArgmax(
    x: TensorLike, *, kernel_size: Sizes = 1, strides: Sizes = 1, pad_mode: str = "valid",
    data_format: str = "NCHW",
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The largest element of each window of the images, and where in its image, of all channels, that is."""
    window = kernel_size, strides, choice("pad_mode", pad_mode, "valid", "same")
    choice("data_format", data_format, "NCHW")
    maxima, places = _pooled(2, pooling.pooled_max, x, *window, "NCHW", return_indices=True)
    _, channels, height, width = as_tensor(x).shape
    return maxima, Tensor(places + IOTA(channels)[:, None, None] * (height * width), dtypes.int32)


@operator_class()
def AvgPool(
    x: TensorLike, *, kernel_size: Sizes = 1, strides: Sizes = 1, pad_mode: str = "VALID",
    data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """The mean of each window of the images. Padding does not count."""
    pad_mode = choice("pad_mode", pad_mode, "valid", "same")
    return _pooled(2, pooling.pooled_mean, x, kernel_size, strides, pad_mode, data_format)


@operator_class()
def MaxPool3D(
    x: TensorLike, *, kernel_size: Sizes = 1, strides: Sizes = 1, pad_mode: str = "VALID",
    pad_list: Sizes = 0, ceil_mode: bool | None = None, data_format: str = "NCDHW",
) -> Tensor:  # fmt: skip
    """The largest element of each window of the volumes."""
    window = kernel_size, strides, pad_mode, data_format, pad_list
    return _pooled(3, pooling.pooled_max, x, *window, ceil_mode=bool(ceil_mode))


@operator_class()
def AvgPool3D(
    x: TensorLike, *, kernel_size: Sizes = 1, strides: Sizes = 1, pad_mode: str = "valid", pad: Sizes = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int = 0,
    data_format: str = "NCDHW",
) -> Tensor:  # fmt: skip
    """The mean of each window of the volumes. With `count_include_pad`, the padding of "same" counts too."""
    return _pooled(
        3, pooling.pooled_mean, x, kernel_size, strides, pad_mode, data_format, pad, ceil_mode=ceil_mode,
        count_padding=count_include_pad, divisor=divisor_override,
    )  # fmt: skip


def _with_indices_as(result: Any, dtype: DTypeLike) -> tuple[Tensor, Tensor]:
    return result[0], Tensor(result[1], choice("argmax_type", dtype, dtypes.int32, dtypes.int64))


@operator_class()
def MaxPoolWithArgmaxV2(
    x: TensorLike, *, kernel_size: Sizes, strides: Sizes | None = None, pads: Sizes = 0,
    dilation: Sizes = (1, 1), ceil_mode: bool = False, argmax_type: DTypeLike = dtypes.int64,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The largest element of each window of the images, and where in its channel that is."""
    return _with_indices_as(
        pooling.max_pool2d(x, kernel_size, strides, pads, dilation, True, ceil_mode), argmax_type
    )


@operator_class()
def MaxPool3DWithArgmax(
    x: TensorLike, *, ksize: Sizes, strides: Sizes, pads: Sizes, dilation: Sizes = (1, 1, 1),
    ceil_mode: bool = False, data_format: str = "NCDHW", argmax_type: DTypeLike = dtypes.int64,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The largest element of each window of the volumes, and where in its channel that is."""
    choice("data_format", data_format, "NCDHW")
    return _with_indices_as(
        pooling.max_pool3d(x, ksize, strides, pads, dilation, ceil_mode, True), argmax_type
    )


def _unpooled(
    axes: int, x: TensorLike, argmax: TensorLike, window: tuple[Sizes, Sizes, Sizes], shape: Sizes,
    data_format: str,
) -> Tensor:  # fmt: skip
    x, indices = channels_first(x, data_format), channels_first(argmax, data_format)
    size = as_tuple(shape)[2:] if data_format.startswith("NC") else as_tuple(shape)[1:-1]
    return in_format(pooling.unpooled(axes, x, indices, *window, size), data_format)


@operator_class()
def MaxUnpool2D(
    x: TensorLike, argmax: TensorLike, *, ksize: Sizes, strides: Sizes = 0, pads: Sizes = 0,
    output_shape: Sizes = (), data_format: str = "NCHW",
) -> Tensor:  # fmt: skip
    """Images of zeros, with each maximum back where pooling found it. `strides` of 0 stands for `ksize`."""
    return _unpooled(2, x, argmax, (ksize, strides, pads), output_shape, data_format)


@operator_class()
def MaxUnpool3D(
    x: TensorLike, argmax: TensorLike, *, ksize: Sizes, strides: Sizes = 0, pads: Sizes = 0,
    output_shape: Sizes = (), data_format: str = "NCDHW",
) -> Tensor:  # fmt: skip
    """Volumes of zeros, with each maximum back where pooling found it. `strides` of 0 stands for `ksize`."""
    return _unpooled(3, x, argmax, (ksize, strides, pads), output_shape, data_format)


@operator_class()
def AdaptiveAvgPool2D(x: TensorLike, *, output_size: Sizes) -> Tensor:
    """The means of a grid of windows that cover the image."""
    return adaptive_pooling.adaptive_avg_pool2d(x, output_size)


@operator_class()
def AdaptiveMaxPool2D(input: TensorLike, *, output_size: Sizes) -> tuple[Tensor, Tensor]:
    """The maxima of a grid of windows that cover the image, and where they are. -1 keeps a size."""
    return adaptive_pooling.adaptive_max(
        2, input, [None if n == -1 else n for n in as_tuple(output_size)], True
    )


@operator_class()
def AdaptiveMaxPool3D(x: TensorLike, output_size: Sizes) -> tuple[Tensor, Tensor]:
    """The maxima of a grid of windows that cover the volume, and where they are."""
    maxima, indices = adaptive_pooling.adaptive_max_pool3d(x, output_size, True)
    return maxima, indices


@operator_class()
def FractionalMaxPoolWithFixedKsize(
    input_x: TensorLike, random_samples: TensorLike, *, ksize: Sizes, output_shape: Sizes,
    data_format: str = "NCHW",
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`fractional_max_pool2d`, with its indices."""
    choice("data_format", data_format, "NCHW")
    maxima, indices = adaptive_pooling.fractional_max_pool2d(
        input_x, ksize, output_shape, None, True, random_samples
    )
    return maxima, indices


@operator_class()
def FractionalMaxPool3DWithFixedKsize(
    x: TensorLike,
    random_samples: TensorLike,
    *,
    ksize: Sizes,
    output_shape: Sizes,
    data_format: str = "NCDHW",
) -> tuple[Tensor, Tensor]:
    """`fractional_max_pool3d`, with its indices."""
    choice("data_format", data_format, "NCDHW")
    maxima, indices = adaptive_pooling.fractional_max_pool3d(
        x, ksize, output_shape, None, True, random_samples
    )
    return maxima, indices
