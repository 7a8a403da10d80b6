"""Pooling with a window of one size, over the last two or three axes. A sequence is an image of one row."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core.broadcasting import full
from msnb.core.promotion import in_float32
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import Size, Sizes, TensorLike, TensorOrTuple, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
    smaller,
)
from msnb.ops.declaring import operation, respelled
from msnb.ops.network.convolutions import conv2d
from msnb.ops.network.images import pad_axes
from msnb.ops.network.windows import Ints, across, in_pairs, one_row, sides_of, sizes_of, span_of
from msnb.ops.tensors.reductions import root
from msnb.primitives import Tensor
from msnb.primitives.composites import Composite, composite
from msnb.primitives.indexing import IN_RANGE, written
from msnb.primitives.pooling import MAX_POOL, PICK_AT_MAXIMA
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE

Widths = Sequence[tuple[Size, Size]]


def _widths(
    x: Tensor, sides: Sequence[Size], kernel: Ints, stride: Ints, dilation: Ints, ceil_mode: bool
) -> Widths:
    """With `ceil_mode`, a last window may hang over the end, as long as it starts inside the image."""
    widths, spans = [], map(span_of, kernel, dilation)
    for size, (before, after), span, step in zip(x.shape[-len(kernel) :], in_pairs(sides), spans, stride):
        if ceil_mode:
            last = smaller(-((span - size - before - after) // step), (before + size - 1) // step)
            after = larger(after, last * step + span - before - size)
        widths.append((before, after))
    return widths


def _pooled(pool: Callable[..., Tensors], tensors: Tensors, **window: Ints) -> Tensors:
    """`pool` works on the last two axes. A volume has each of its planes pooled, and then its depth."""
    planes = pool(*tensors, **{name: sizes[-2:] for name, sizes in window.items()})
    if len(window["kernel"]) == 2:
        return planes
    *outer, height, width = planes[0].shape
    flat = (RESHAPE(each, *outer, height * width) for each in planes)
    columns = pool(*flat, **{name: (sizes[0], 1) for name, sizes in window.items()})
    return tuple(RESHAPE(each, *each.shape[:-1], height, width) for each in columns)


def _maxima(x: Tensor, *numbers: Tensor, **window: Ints) -> Tensors:
    maxima = MAX_POOL(x, **window)
    return maxima, *(PICK_AT_MAXIMA(each, x, maxima, **window) for each in numbers)


def _max_pool(
    x: Tensor, *, kernel: Ints, stride: Ints, padding: Sequence[Size], dilation: Ints, ceil_mode: bool,
    return_indices: bool,
) -> Tensors:  # fmt: skip
    widths, image = _widths(x, padding, kernel, stride, dilation, ceil_mode), x.shape[-len(kernel) :]
    lowest = -math.inf if dtypes.is_inexact(x.dtype) else int(np.iinfo(x.dtype.dtype).min)
    tensors: Tensors = (pad_axes(x, widths, value=lowest),)
    if return_indices:
        numbers = pad_axes(RESHAPE(IOTA(math.prod(image)), *image), widths, "edge")
        tensors += (BROADCAST_TO(numbers, *tensors[0].shape),)
    return _pooled(_maxima, tensors, kernel=kernel, stride=stride, dilation=dilation)


def _sums(x: Tensor, *, kernel: Ints, stride: Ints) -> Tensors:
    """The sum over each window is a convolution with ones."""
    *outer, height, width = x.shape
    planes = RESHAPE(x, math.prod(outer), 1, height, width)
    sums = conv2d(planes, full((1, 1, *kernel), 1, x.dtype), stride=stride)
    return (RESHAPE(sums, *outer, *sums.shape[2:]),)


def window_sums(x: Tensor, widths: Widths, kernel: Ints, stride: Ints) -> Tensor:
    return _pooled(_sums, (pad_axes(x, widths),), kernel=kernel, stride=stride)[0]


def _window_means(
    x: Tensor, kernel: Ints, stride: Ints, padding: Sequence[Size], ceil_mode: bool, count_padding: bool,
    divisor: int | None,
) -> Tensor:  # fmt: skip
    given, widths = in_pairs(padding), _widths(x, padding, kernel, stride, (1, 1, 1), ceil_mode)
    sums = window_sums(x, widths, kernel, stride)
    if divisor or not ceil_mode and (count_padding or all(isinstance(n, int) and n == 0 for n in padding)):
        return sums / (divisor or math.prod(kernel))
    counted = pad_axes(full(x.shape[-len(kernel) :], 1, x.dtype), given, value=int(count_padding))
    overhang = [(0, width[1] - side[1]) for width, side in zip(widths, given)]
    return sums / window_sums(counted, overhang, kernel, stride)


def _avg_pool(x: Tensor, **window: Any) -> Tensor:
    return in_float32(functools.partial(_window_means, **window), x)


_MAX_POOLS = {axes: Composite(f"max_pool{axes}d", _max_pool, refs=0) for axes in (2, 3)}
_AVG_POOLS = {axes: Composite(f"avg_pool{axes}d", _avg_pool, refs=0) for axes in (2, 3)}


@with_shortcuts
def pooled_max(
    x: Tensor, kernel: Ints, stride: Ints, sides: Sequence[Size], dilation: Ints | None = None,
    ceil_mode: bool = False, return_indices: bool = False,
) -> Any:  # fmt: skip
    dilation = dilation or (1,) * len(kernel)
    window = {"kernel": kernel, "stride": stride, "padding": tuple(sides), "dilation": dilation}
    return _MAX_POOLS[len(kernel)](x, **window, ceil_mode=ceil_mode, return_indices=return_indices)


@with_shortcuts
def pooled_mean(
    x: TensorLike, kernel: Ints, stride: Ints, sides: Sequence[Size], ceil_mode: bool = False,
    count_padding: bool = False, divisor: int | None = None,
) -> Tensor:  # fmt: skip
    window = {"kernel": kernel, "stride": stride, "padding": tuple(sides), "ceil_mode": ceil_mode}
    return _AVG_POOLS[len(kernel)](
        as_float(x), **window, count_padding=count_padding, divisor=divisor or None
    )


def window_of(axes: int, kernel_size: Sizes, stride: Sizes | None, padding: Sizes) -> tuple[Ints, Ints, Ints]:
    """Its size, its stride and its sides. With no stride, windows lie next to each other."""
    kernel, sides = sizes_of("kernel_size", kernel_size, axes), sides_of(padding, axes)
    if any(max(pair) >= width for pair, width in zip(in_pairs(sides), kernel)):
        raise ValueError(f"with a padding of {padding}, a window of size {kernel} could hold only padding")
    return kernel, kernel if stride is None else sizes_of("stride", stride, axes), sides


@operation()
def max_pool2d(
    x: TensorLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, dilation: Sizes = 1,
    return_indices: bool = False, ceil_mode: bool = False,
) -> TensorOrTuple:  # fmt: skip
    """The largest element of each window. An index counts along the rows of one image's channel."""
    x, window = require_rank("max_pool2d", x, 3, 4), window_of(2, kernel_size, stride, padding)
    return pooled_max(x, *window, sizes_of("dilation", dilation, 2), ceil_mode, return_indices)


@operation()
def max_pool3d(
    x: TensorLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, dilation: Sizes = 1,
    ceil_mode: bool = False, return_indices: bool = False,
) -> TensorOrTuple:  # fmt: skip
    """The largest element of each window of the volumes. An index counts within one volume's channel."""
    x, window = require_rank("max_pool3d", x, 4, 5), window_of(3, kernel_size, stride, padding)
    return pooled_max(x, *window, sizes_of("dilation", dilation, 3), ceil_mode, return_indices)


@operation()
def avg_pool1d(
    input_x: TensorLike, kernel_size: Sizes = 1, stride: Sizes = 1, padding: Sizes = 0,
    ceil_mode: bool = False, count_include_pad: bool = True,
) -> Tensor:  # fmt: skip
    """The mean of each window of the sequences."""
    window = across("kernel_size", kernel_size), across("stride", stride), (0, 0, *sides_of(padding, 1))
    return avg_pool2d(one_row("avg_pool1d", input_x, 2, 3), *window, ceil_mode, count_include_pad)[..., 0, :]


@operation()
def avg_pool2d(
    input_x: TensorLike, kernel_size: Sizes = 1, stride: Sizes = 1, padding: Sizes = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = 0,
) -> Tensor:  # fmt: skip
    """The mean of each window of the images."""
    x, window = require_rank("avg_pool2d", input_x, 3, 4), window_of(2, kernel_size, stride, padding)
    return pooled_mean(x, *window, ceil_mode, count_include_pad, divisor_override)


@operation()
def avg_pool3d(
    input_x: TensorLike, kernel_size: Sizes = 1, stride: Sizes = 1, padding: Sizes = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = 0,
) -> Tensor:  # fmt: skip
    """The mean of each window of the volumes."""
    x, window = require_rank("avg_pool3d", input_x, 4, 5), window_of(3, kernel_size, stride, padding)
    return pooled_mean(x, *window, ceil_mode, count_include_pad, divisor_override)


@composite("lp_pool")
def LP_POOL(x: Tensor, *, power: float, kernel: Ints, stride: Ints, ceil_mode: bool) -> Tensor:
    """In float64, where the powers neither overflow nor vanish. A window that hangs over is scaled up."""
    powers = Tensor(x, dtypes.float64) ** power
    sums = _window_means(powers, kernel, stride, (0, 0, 0, 0), ceil_mode, False, None) * math.prod(kernel)
    return Tensor(sums if power == 1 else root(sums, power), x.dtype)


@operation()
def lp_pool2d(
    x: TensorLike, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window of the images."""
    if norm_type == 0:
        raise ValueError("`norm_type` cannot be 0")
    x, (kernel, stride, _) = require_rank("lp_pool2d", x, 3, 4), window_of(2, kernel_size, stride, 0)
    return LP_POOL(as_float(x), power=norm_type, kernel=kernel, stride=stride, ceil_mode=ceil_mode)


@operation()
def lp_pool1d(
    x: TensorLike, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
) -> Tensor:
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window of the sequences."""
    window = across("kernel_size", kernel_size), None if stride is None else across("stride", stride)
    return lp_pool2d(one_row("lp_pool1d", x, 2, 3), norm_type, *window, ceil_mode)[..., 0, :]


# Unpooling


@composite("max_unpool")
def MAX_UNPOOL(x: Tensor, indices: Tensor, *, size: tuple[Size, ...]) -> Tensor:
    outer, image = x.shape[: -len(size)], x.shape[-len(size) :]
    flat = math.prod(outer), math.prod(image)
    places = IOTA(flat[0])[:, None], IN_RANGE(RESHAPE(indices, *flat), math.prod(size), what="index")
    planes = written(full((flat[0], math.prod(size)), 0, x.dtype), places, RESHAPE(x, *flat))
    return RESHAPE(planes, *outer, *size)


def unpooled(
    axes: int, x: TensorLike, indices: TensorLike, kernel_size: Sizes, stride: Sizes | None, padding: Sizes,
    output_size: Sizes | None,
) -> Tensor:  # fmt: skip
    x = require_rank(f"max_unpool{axes}d", x, axes + 1, axes + 2)
    require_same_shape("the indices", known_shape(indices), known_shape(x))
    has_stride = stride is not None and any(as_tuple(stride))
    kernel, stride, sides = window_of(axes, kernel_size, stride if has_stride else None, padding)
    along_axes = zip(x.shape[-axes:], kernel, stride, in_pairs(sides))
    least = tuple((count - 1) * step + width - sum(pair) for count, width, step, pair in along_axes)
    wanted = () if output_size is None else as_tuple(output_size)
    if not wanted:
        return MAX_UNPOOL(x, as_tensor(indices), size=least)
    misses = (abs(given - size) - step for given, size, step in zip(wanted[-axes:], least, stride))
    if len(wanted) not in (axes, x.ndim) or any(isinstance(miss, int) and miss >= 0 for miss in misses):
        raise ValueError(
            f"`output_size` must be {least}, give or take less than the stride, not {output_size}"
        )
    return MAX_UNPOOL(x, as_tensor(indices), size=wanted[-axes:])


@operation()
def max_unpool1d(
    x: TensorLike, indices: TensorLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
    output_size: Sizes | None = None,
) -> Tensor:  # fmt: skip
    """Sequences of zeros, with each maximum back at the index where pooling found it."""
    return unpooled(1, x, indices, kernel_size, stride, padding, output_size)


@operation(functional=respelled(input="x"))
def max_unpool2d(
    x: TensorLike, indices: TensorLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
    output_size: Sizes | None = None,
) -> Tensor:  # fmt: skip
    """Images of zeros, with each maximum back at the index where pooling found it."""
    return unpooled(2, x, indices, kernel_size, stride, padding, output_size)


@operation()
def max_unpool3d(
    x: TensorLike, indices: TensorLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
    output_size: Sizes | None = None,
) -> Tensor:  # fmt: skip
    """Volumes of zeros, with each maximum back at the index where pooling found it."""
    return unpooled(3, x, indices, kernel_size, stride, padding, output_size)
