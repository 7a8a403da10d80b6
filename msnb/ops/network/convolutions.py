"""Convolution and pooling. The 1-D ones are the 2-D ones on images that are one row high."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core.broadcasting import full
from msnb.core.promotion import in_float32, widened
from msnb.core.tensor import (
    Size,
    Sizes,
    TensorLike,
    TensorOrTuple,
    Tensors,
    as_tensor,
)
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    choice,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
    smaller,
    whole_numbers,
)
from msnb.ops.declaring import (
    operation,
)
from msnb.ops.network.images import pad_axes
from msnb.ops.tensors.reductions import extreme_with_index, mean
from msnb.primitives import OPS, Tensor
from msnb.primitives.composites import composite
from msnb.primitives.convolutions import CONV2D, CONV2D_TRANSPOSE, Pair
from msnb.primitives.elementwise import WHERE
from msnb.primitives.pooling import MAX_POOL, PICK_AT_MAXIMA
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE


def pair_of(name: str, given: Sizes) -> Pair:
    """For the height and the width. MindSpore's operators also take (1, 1, height, width)."""
    numbers = as_tuple(given)
    return whole_numbers(name, numbers[2:] if len(numbers) == 4 and numbers[:2] == (1, 1) else given, 2)


def _sides(padding: Sizes) -> Pair:
    """(top, bottom, left, right), from those four, from (height, width), or from one number."""
    numbers = as_tuple(padding)
    doubled = (numbers[0], numbers[0], numbers[1], numbers[1]) if len(numbers) == 2 else padding
    return whole_numbers("padding", doubled, 4, least=0)


def padding_for(
    pad_mode: str, padding: Sizes, image: Sequence[Size], kernel: Sequence[Size], stride: Pair,
    dilation: Pair = (1, 1),
) -> tuple[Size, ...]:  # fmt: skip
    """(top, bottom, left, right). "same" keeps ceil(size / stride), with any odd row or column at the end."""
    pad_mode, sides = choice("pad_mode", pad_mode, "valid", "same", "pad"), _sides(padding)
    if pad_mode != "pad" and any(sides):
        raise ValueError(f'a padding of {padding} needs pad_mode="pad", not {pad_mode!r}')
    if pad_mode != "same":
        return sides
    totals = [
        larger(gap * (width - 1) - ((size - 1) % step if step > 1 else 0), 0)
        for size, width, step, gap in zip(image, kernel, stride, dilation)
    ]
    return tuple(side for total in totals for side in (total // 2, total - total // 2))


@operation()
def bias_add(input_x: TensorLike, bias: TensorLike) -> Tensor:
    """Add a number to each channel (axis 1)."""
    x, bias = require_rank("bias_add", input_x, at_least=2), as_tensor(bias)
    require_same_shape("the bias", known_shape(bias), known_shape(x)[1:2])
    return x + (bias if x.ndim == 2 else RESHAPE(bias, bias.size, *[1] * (x.ndim - 2)))


@operation()
def conv2d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    pad_mode: str = "valid", padding: Sizes = 0, dilation: Sizes = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    """Convolve images, [batch, in, height, width], with a weight of [out, in / groups, height, width]."""
    x, w = require_rank("conv2d", input, 4), require_rank("the weight of conv2d", weight, 4)
    stride, dilation, [groups] = (
        pair_of("stride", stride),
        pair_of("dilation", dilation),
        whole_numbers("groups", groups, 1),
    )
    sides = padding_for(pad_mode, padding, x.shape[2:], w.shape[2:], stride, dilation)
    if not all(isinstance(side, int) for side in sides):  # an attribute cannot wait for the graph to run
        x, sides = pad_axes(x, [sides[:2], sides[2:]]), (0, 0, 0, 0)
    y = CONV2D(x, w, stride=stride, padding=sides, dilation=dilation, groups=groups)
    return y if bias is None else bias_add(y, bias)


@operation(functional=True)
def conv_transpose2d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    padding: Sizes = 0, output_padding: Sizes = 0, groups: int = 1, dilation: Sizes = 1,
) -> Tensor:  # fmt: skip
    """The gradient of `conv2d` by its input. `weight` is [in, out / groups, height, width]."""
    x, w = (
        require_rank("conv_transpose2d", input, 4),
        require_rank("the weight of conv_transpose2d", weight, 4),
    )
    stride, dilation, [groups] = (
        pair_of("stride", stride),
        pair_of("dilation", dilation),
        whole_numbers("groups", groups, 1),
    )
    sides, extra = _sides(padding), whole_numbers("output_padding", output_padding, 2, least=0)
    if any(more >= step for more, step in zip(extra, stride)):
        raise ValueError(f"`output_padding` {extra} must be less than `stride` {stride}")
    image = [
        (size - 1) * step + gap * (width - 1) + 1 + more - sum(cut)
        for size, width, step, gap, more, cut in zip(
            x.shape[2:], w.shape[2:], stride, dilation, extra, (sides[:2], sides[2:])
        )
    ]
    y = CONV2D_TRANSPOSE(x, w, *image, stride=stride, padding=sides, dilation=dilation, groups=groups)
    return y if bias is None else bias_add(y, bias)


def _one_row(operation: str, x: TensorLike) -> Tensor:
    return require_rank(operation, x, 3)[:, :, None]


def _across(name: str, given: Sizes) -> Pair:
    return (1, *whole_numbers(name, given, 1))


def _at_ends(padding: Sizes) -> Pair:
    return (0, 0, *whole_numbers("padding", padding, 2, least=0))


@operation()
def conv1d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    pad_mode: str = "valid", padding: Sizes = 0, dilation: Sizes = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    """Convolve sequences, [batch, in, length], with a weight of [out, in / groups, width]."""
    x, w = _one_row("conv1d", input), _one_row("the weight of conv1d", weight)
    stride, dilation = _across("stride", stride), _across("dilation", dilation)
    return conv2d(x, w, bias, stride, pad_mode, _at_ends(padding), dilation, groups)[:, :, 0]


@operation()
def conv_transpose1d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    padding: Sizes = 0, output_padding: Sizes = 0, groups: int = 1, dilation: Sizes = 1,
) -> Tensor:  # fmt: skip
    """The gradient of `conv1d` by its input. `weight` is [in, out / groups, width]."""
    x, w = _one_row("conv_transpose1d", input), _one_row("the weight of conv_transpose1d", weight)
    stride, dilation = _across("stride", stride), _across("dilation", dilation)
    extra = (0, *as_tuple(output_padding))
    return conv_transpose2d(x, w, bias, stride, _at_ends(padding), extra, groups, dilation)[:, :, 0]


# Pooling


def _widths(
    x: Tensor, sides: Sequence[Size], kernel: Pair, stride: Pair, dilation: Pair, ceil_mode: bool
) -> list[tuple[Size, Size]]:
    """With `ceil_mode`, a last window may hang over the end, as long as it starts inside the image."""
    widths = []
    for size, (before, after), width, step, gap in zip(
        x.shape[-2:], (sides[:2], sides[2:]), kernel, stride, dilation
    ):
        if ceil_mode:
            span = gap * (width - 1) + 1
            last = smaller(-((span - size - before - after) // step), (before + size - 1) // step)
            after = larger(after, last * step + span - before - size)
        widths.append((before, after))
    return widths


def pooled_max(
    x: Tensor, kernel: Pair, stride: Pair, sides: Sequence[Size], dilation: Pair = (1, 1),
    ceil_mode: bool = False, return_indices: bool = False,
) -> TensorOrTuple:  # fmt: skip
    window = {"kernel": kernel, "stride": stride, "padding": tuple(sides), "dilation": dilation}
    return MAX_POOL2D(x, **window, ceil_mode=ceil_mode, return_indices=return_indices)


@composite("max_pool2d")
def MAX_POOL2D(
    x: Tensor, *, kernel: Pair, stride: Pair, padding: Sequence[Size], dilation: Pair, ceil_mode: bool,
    return_indices: bool,
) -> TensorOrTuple:  # fmt: skip
    widths = _widths(x, padding, kernel, stride, dilation, ceil_mode)
    lowest = -math.inf if x.dtype in dtypes.float_ else int(np.iinfo(x.dtype.dtype).min)
    window, padded = (
        {"kernel": kernel, "stride": stride, "dilation": dilation},
        pad_axes(x, widths, value=lowest),
    )
    maxima = MAX_POOL(padded, **window)
    if not return_indices:
        return maxima
    numbers = pad_axes(RESHAPE(IOTA(math.prod(x.shape[-2:])), *x.shape[-2:]), widths, "edge")
    return maxima, PICK_AT_MAXIMA(BROADCAST_TO(numbers, *padded.shape), padded, maxima, **window)


def pooled_mean(
    x: TensorLike, kernel: Pair, stride: Pair, sides: Sequence[Size], ceil_mode: bool = False,
    count_padding: bool = False, divisor: int | None = None,
) -> Tensor:  # fmt: skip
    window = {"kernel": kernel, "stride": stride, "padding": tuple(sides), "ceil_mode": ceil_mode}
    return AVG_POOL2D(as_float(x), **window, count_padding=count_padding, divisor=divisor or None)


@composite("avg_pool2d")
def AVG_POOL2D(x: Tensor, **window: Any) -> Tensor:
    return in_float32(functools.partial(_window_means, **window), x)


def _window_means(
    x: Tensor, kernel: Pair, stride: Pair, padding: Sequence[Size], ceil_mode: bool, count_padding: bool,
    divisor: int | None,
) -> Tensor:  # fmt: skip
    """The sum over each window is a convolution with ones, and so is the count of elements in it."""
    given, widths = [padding[:2], padding[2:]], _widths(x, padding, kernel, stride, (1, 1), ceil_mode)

    def window_sums(images: TensorLike, widths: Sequence[Sequence[Size]]) -> Tensor:
        *batch, height, width = (images := pad_axes(images, widths)).shape
        planes = RESHAPE(images, math.prod(batch), 1, height, width)
        sums = conv2d(planes, full((1, 1, *kernel), 1, x.dtype), stride=stride)
        return RESHAPE(sums, *batch, *sums.shape[2:])

    if divisor or not ceil_mode and (count_padding or all(isinstance(n, int) and n == 0 for n in padding)):
        return window_sums(x, widths) / (divisor or math.prod(kernel))
    counted = pad_axes(full(x.shape[-2:], 1, x.dtype), given, value=int(count_padding))
    overhang = [(0, width[1] - side[1]) for width, side in zip(widths, given)]
    return window_sums(x, widths) / window_sums(counted, overhang)


def _window(kernel_size: Sizes, stride: Sizes | None, padding: Sizes) -> tuple[Pair, Pair, Pair]:
    kernel, sides = pair_of("kernel_size", kernel_size), _sides(padding)
    if max(sides[:2]) >= kernel[0] or max(sides[2:]) >= kernel[1]:
        raise ValueError(f"with a padding of {padding}, a window of size {kernel} could hold only padding")
    return kernel, kernel if stride is None else pair_of("stride", stride), sides


@operation()
def max_pool2d(
    x: TensorLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, dilation: Sizes = 1,
    return_indices: bool = False, ceil_mode: bool = False,
) -> TensorOrTuple:  # fmt: skip
    """The largest element of each window. An index counts along the rows of one image's channel."""
    x, window = require_rank("max_pool2d", x, 3, 4), _window(kernel_size, stride, padding)
    return pooled_max(x, *window, pair_of("dilation", dilation), ceil_mode, return_indices)


@operation()
def avg_pool2d(
    input_x: TensorLike, kernel_size: Sizes = 1, stride: Sizes = 1, padding: Sizes = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = 0,
) -> Tensor:  # fmt: skip
    """The mean of each window of the images."""
    x, window = require_rank("avg_pool2d", input_x, 3, 4), _window(kernel_size, stride, padding)
    return pooled_mean(x, *window, ceil_mode, count_include_pad, divisor_override)


@operation()
def avg_pool1d(
    input_x: TensorLike, kernel_size: Sizes = 1, stride: Sizes = 1, padding: Sizes = 0,
    ceil_mode: bool = False, count_include_pad: bool = True,
) -> Tensor:  # fmt: skip
    """The mean of each window of the sequences."""
    window = _across("kernel_size", kernel_size), _across("stride", stride), _at_ends(padding)
    return avg_pool2d(_one_row("avg_pool1d", input_x), *window, ceil_mode, count_include_pad)[:, :, 0]


def _adaptive_windows(x: Tensor, count: int | None) -> tuple[Tensor, Tensor]:
    """For `count` windows that cover the last axis: the positions in each, and which of them are its own.

    The windows may differ in length by one, so a short one repeats its last position.
    """
    size = x.shape[-1]
    [count] = [size] if count is None else whole_numbers("output_size", count, 1)
    starts, ends = IOTA(count)[:, None] * size // count, -(-(IOTA(count)[:, None] + 1) * size // count)
    positions = starts + IOTA(-(-size // count) + (size % count != 0))
    return OPS["minimum"](positions, ends - 1), positions < ends


def _output_size(given: Sizes | Sequence[int | None]) -> tuple[Any, ...]:
    sizes = as_tuple(given)
    if len(sizes) not in (1, 2):
        raise ValueError(f"`output_size` must be one size or two, not {given}")
    return sizes * (2 // len(sizes))


def _adaptive_mean(x: Tensor, count: int | None) -> Tensor:
    if count == 1:
        return mean(x, -1, True)
    positions, is_own = _adaptive_windows(x, count)
    return WHERE(is_own, x[..., positions], 0).sum(-1) / is_own.sum(-1)


@composite("adaptive_avg_pool")
def ADAPTIVE_AVG_POOL(x: Tensor, *, size: tuple[int | None, ...]) -> Tensor:
    """`size` is that of the result's last one or two axes."""
    means = _adaptive_mean(widened(x), size[-1])
    if len(size) == 2:
        means = _adaptive_mean(means.swapaxes(-1, -2), size[0]).swapaxes(-1, -2)
    return Tensor(means, x.dtype)


def _adaptive_max(x: Tensor, count: int | None) -> tuple[Tensor, Tensor]:
    positions, _ = _adaptive_windows(x, count)
    maxima, offsets = extreme_with_index("max", x[..., positions], -1, False)
    return maxima, positions[:, 0] + offsets


@composite("adaptive_max_pool")
def ADAPTIVE_MAX_POOL(x: Tensor, *, size: tuple[int | None, ...], return_indices: bool) -> Tensors:
    maxima, indices = _adaptive_max(x, size[-1])
    if len(size) == 2:
        maxima, rows = (
            each.swapaxes(-1, -2).copy() for each in _adaptive_max(maxima.swapaxes(-1, -2), size[0])
        )
        indices = rows * x.shape[-1] + indices.gather_elements(-2, rows) if return_indices else rows
    return (maxima, indices) if return_indices else (maxima,)


@operation(functional=True)
def adaptive_avg_pool1d(input: TensorLike, output_size: Sizes | Sequence[int | None]) -> Tensor:
    """The means of `output_size` windows that cover the last axis."""
    [count] = whole_numbers("output_size", output_size, 1)
    return ADAPTIVE_AVG_POOL(as_float(require_rank("adaptive_avg_pool1d", input, 2, 3)), size=(count,))


@operation(functional=True)
def adaptive_max_pool1d(input: TensorLike, output_size: int) -> Tensor:
    """The maxima of `output_size` windows that cover the last axis."""
    x = require_rank("adaptive_max_pool1d", input, 2, 3)
    return ADAPTIVE_MAX_POOL(x, size=(output_size,), return_indices=False)


@operation(functional=True)
def adaptive_avg_pool2d(input: TensorLike, output_size: Sizes | Sequence[int | None]) -> Tensor:
    """The means of a grid of windows that cover the image. A size of None keeps that of the input."""
    x = as_float(require_rank("adaptive_avg_pool2d", input, 3, 4))
    return ADAPTIVE_AVG_POOL(x, size=_output_size(output_size))


@operation(functional=True)
def adaptive_max_pool2d(
    input: TensorLike, output_size: Sizes | Sequence[int | None], return_indices: bool = False
) -> TensorOrTuple:
    """The maxima of a grid of windows that cover the image. A size of None keeps that of the input."""
    x = require_rank("adaptive_max_pool2d", input, 3, 4)
    return ADAPTIVE_MAX_POOL(x, size=_output_size(output_size), return_indices=return_indices)


def _patches(
    image: Sequence[Size], kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> tuple[list[tuple[int, int]], tuple[object, ...]]:
    """The padding, and the rows and columns of each window's elements, as [kh, kw, down, across]."""
    settings = pair_of("kernel_size", kernel_size), pair_of("dilation", dilation), pair_of("stride", stride)
    widths = [(side, side) for side in whole_numbers("padding", padding, 2, least=0)]
    rows, columns = (
        IOTA(width)[:, None] * gap + IOTA((size + sum(added) - gap * (width - 1) - 1) // step + 1) * step
        for size, added, width, gap, step in zip(image, widths, *settings)
    )
    return widths, (..., rows[:, None, :, None], columns[None, :, None, :])


@operation(method=True, functional=True)
def unfold(
    input: TensorLike, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Each window of the images as a column: [batch, channels * kh * kw, windows]."""
    x = require_rank("unfold", input, 4)
    widths, subscript = _patches(x.shape[2:], kernel_size, dilation, padding, stride)
    windows = pad_axes(x, widths)[subscript]
    return RESHAPE(windows, x.shape[0], math.prod(windows.shape[1:4]), math.prod(windows.shape[4:]))
