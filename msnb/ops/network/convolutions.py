"""Convolution, and the patches that it is made of.

The primitives are 2-D. A 1-D convolution is one of images that are one row high, and a 3-D one has the planes
under each window for more channels.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Sequence

from msnb.core.broadcasting import full
from msnb.core.promotion import in_float32, works_in_float32
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import Size, Sizes, TensorLike, as_tensor
from msnb.ops.arguments import choice, known_shape, larger, require_rank, require_same_shape, whole_numbers
from msnb.ops.declaring import operation
from msnb.ops.network.images import pad_axes
from msnb.ops.network.windows import (
    Ints,
    in_pairs,
    padding_for,
    positions_in_windows,
    sides_of,
    sizes_of,
    span_of,
)
from msnb.primitives import Tensor
from msnb.primitives.composites import composite
from msnb.primitives.convolutions import CONV2D, CONV2D_TRANSPOSE
from msnb.primitives.indexing import added_at
from msnb.primitives.shapes import RESHAPE


@operation()
@with_shortcuts
def bias_add(input_x: TensorLike, bias: TensorLike) -> Tensor:
    """Add a number to each channel (axis 1)."""
    x, bias = require_rank("bias_add", input_x, at_least=2), as_tensor(bias)
    require_same_shape("the bias", known_shape(bias), known_shape(x)[1:2])
    return x + (bias if x.ndim == 2 else RESHAPE(bias, bias.size, *[1] * (x.ndim - 2)))


def _of_one_row(stride: Ints, padding: Ints, dilation: Ints, groups: int) -> dict[str, object]:
    return {"stride": (1, *stride), "padding": (0, 0, *padding), "dilation": (1, *dilation), "groups": groups}


def _of_planes(stride: Ints, padding: Ints, dilation: Ints, groups: int) -> dict[str, object]:
    return {"stride": stride[1:], "padding": padding[2:], "dilation": dilation[1:], "groups": groups}


def _with_depth_in_channels(w: Tensor) -> Tensor:
    return RESHAPE(w, w.shape[0], w.shape[1] * w.shape[2], *w.shape[3:])


@composite("conv3d")
@works_in_float32
def CONV3D(x: Tensor, w: Tensor, *, stride: Ints, padding: Ints, dilation: Ints, groups: int) -> Tensor:
    x = pad_axes(x, [padding[:2], (0, 0), (0, 0)])
    (batch, channels, depth, *image), width = x.shape, w.shape[2]
    planes = x[:, :, positions_in_windows(depth, width, stride[0], dilation[0])].moveaxis(3, 1)
    count = planes.shape[1]
    images = RESHAPE(planes, batch * count, channels * width, *image)
    y = CONV2D(images, _with_depth_in_channels(w), **_of_planes(stride, padding, dilation, groups))
    return RESHAPE(y, batch, count, *y.shape[1:]).swapaxes(1, 2).copy()


@composite("conv3d_transpose")
@works_in_float32
def CONV3D_TRANSPOSE(
    x: Tensor, w: Tensor, *, size: tuple[Size, ...], stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Tensor:
    (batch, channels, count, *image), width, outputs = x.shape, w.shape[2], w.shape[1] * groups
    images = RESHAPE(x.swapaxes(1, 2), batch * count, channels, *image)
    settings = _of_planes(stride, padding, dilation, groups)
    y = CONV2D_TRANSPOSE(images, _with_depth_in_channels(w), *size[1:], **settings)
    planes, depth = RESHAPE(y, batch, count, outputs, width, *size[1:]), size[0] + sum(padding[:2])
    places = slice(None), slice(None), positions_in_windows(depth, width, stride[0], dilation[0])
    sums = added_at(full((batch, outputs, depth, *size[1:]), 0, y.dtype), places, planes.moveaxis(1, 3))
    return sums[:, :, padding[0] : padding[0] + size[0]].copy()


def _check_channels(name: str, x: Tensor, wanted: Size) -> None:
    if isinstance(wanted, int) and known_shape(x)[1] not in (None, wanted):
        raise ValueError(f"the weight of {name} takes {wanted} channels, and was given {x._tensor_type}")


@with_shortcuts
def convolved(
    axes: int, input: TensorLike, weight: TensorLike, bias: TensorLike | None, stride: Sizes, pad_mode: str,
    padding: Sizes, dilation: Sizes, groups: int,
) -> Tensor:  # fmt: skip
    name = f"conv{axes}d"
    x, w = require_rank(name, input, axes + 2), require_rank(f"the weight of {name}", weight, axes + 2)
    stride, dilation = sizes_of("stride", stride, axes), sizes_of("dilation", dilation, axes)
    [groups] = whole_numbers("groups", groups, 1)
    sides = padding_for(pad_mode, padding, x.shape[2:], w.shape[2:], stride, dilation)
    if not all(isinstance(side, int) for side in sides):  # an attribute cannot wait for the graph to run
        x, sides = pad_axes(x, in_pairs(sides)), (0, 0) * axes
    if axes == 1:
        y = CONV2D(x[:, :, None], w[:, :, None], **_of_one_row(stride, sides, dilation, groups))[:, :, 0]
    elif axes == 2:
        y = CONV2D(x, w, stride=stride, padding=sides, dilation=dilation, groups=groups)
    else:
        _check_channels(name, x, w.shape[1] * groups)
        y = CONV3D(x, w, stride=stride, padding=sides, dilation=dilation, groups=groups)
    return y if bias is None else bias_add(y, bias)


@operation()
def conv1d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    pad_mode: str = "valid", padding: Sizes = 0, dilation: Sizes = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    """Convolve sequences, [batch, in, length], with a weight of [out, in / groups, width]."""
    return convolved(1, input, weight, bias, stride, pad_mode, padding, dilation, groups)


@operation()
def conv2d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    pad_mode: str = "valid", padding: Sizes = 0, dilation: Sizes = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    """Convolve images, [batch, in, height, width], with a weight of [out, in / groups, height, width]."""
    return convolved(2, input, weight, bias, stride, pad_mode, padding, dilation, groups)


@operation()
def conv3d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    pad_mode: str = "valid", padding: Sizes = 0, dilation: Sizes = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    """Convolve volumes, [batch, in, depth, height, width], with a weight of [out, in / groups, *window]."""
    return convolved(3, input, weight, bias, stride, pad_mode, padding, dilation, groups)


# Transposed convolution: the gradient of a convolution by its input


def _enlarged(
    pad_mode: str, size: Size, span: Size, step: int, cut: tuple[Size, Size], extra: int
) -> tuple[Size, tuple[Size, Size]]:
    """Along one axis: the size of the result, and the padding of the convolution that takes it to `size`."""
    if pad_mode == "pad":
        return (size - 1) * step + span + extra - sum(cut), cut
    overlap = larger(span - step, 0)
    if pad_mode == "valid":
        return size * step + overlap, cut
    return size * step, (overlap // 2, overlap - overlap // 2)


def transposed(
    axes: int, input: TensorLike, weight: TensorLike, bias: TensorLike | None, stride: Sizes, pad_mode: str,
    padding: Sizes, output_padding: Sizes, dilation: Sizes, groups: int,
) -> Tensor:  # fmt: skip
    """With "same", each size is multiplied by the stride."""
    name = f"conv_transpose{axes}d"
    x, w = require_rank(name, input, axes + 2), require_rank(f"the weight of {name}", weight, axes + 2)
    stride, dilation = sizes_of("stride", stride, axes), sizes_of("dilation", dilation, axes)
    [groups] = whole_numbers("groups", groups, 1)
    pad_mode = choice("pad_mode", pad_mode, "valid", "same", "pad")
    cuts, extra = sides_of(padding, axes), whole_numbers("output_padding", output_padding, axes, least=0)
    if pad_mode != "pad" and any(cuts + extra):
        raise ValueError(f'`padding` and `output_padding` need pad_mode="pad", not {pad_mode!r}')
    if any(more >= step for more, step in zip(extra, stride)):
        raise ValueError(f"`output_padding` {extra} must be less than `stride` {stride}")
    along_axes = zip(x.shape[2:], map(span_of, w.shape[2:], dilation), stride, in_pairs(cuts), extra)
    size, pairs = zip(*(_enlarged(pad_mode, *each) for each in along_axes))
    sides = tuple(side for pair in pairs for side in pair)
    if axes == 1:
        settings = _of_one_row(stride, sides, dilation, groups)
        y = CONV2D_TRANSPOSE(x[:, :, None], w[:, :, None], 1, *size, **settings)[:, :, 0]
    elif axes == 2:
        y = CONV2D_TRANSPOSE(x, w, *size, stride=stride, padding=sides, dilation=dilation, groups=groups)
    else:
        if isinstance(size[0], int) and size[0] < 1:
            raise ValueError(f"a padding of {padding} leaves nothing of the result of {name}")
        y = CONV3D_TRANSPOSE(x, w, size=size, stride=stride, padding=sides, dilation=dilation, groups=groups)
    return y if bias is None else bias_add(y, bias)


@operation()
def conv_transpose1d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    padding: Sizes = 0, output_padding: Sizes = 0, groups: int = 1, dilation: Sizes = 1,
) -> Tensor:  # fmt: skip
    """The gradient of `conv1d` by its input. `weight` is [in, out / groups, width]."""
    return transposed(1, input, weight, bias, stride, "pad", padding, output_padding, dilation, groups)


@operation(functional=True)
def conv_transpose2d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    padding: Sizes = 0, output_padding: Sizes = 0, groups: int = 1, dilation: Sizes = 1,
) -> Tensor:  # fmt: skip
    """The gradient of `conv2d` by its input. `weight` is [in, out / groups, height, width]."""
    return transposed(2, input, weight, bias, stride, "pad", padding, output_padding, dilation, groups)


@operation()
def conv3d_transpose(
    inputs: TensorLike, weight: TensorLike, pad_mode: str = "valid", padding: Sizes = 0, stride: Sizes = 1,
    dilation: Sizes = 1, group: int = 1, output_padding: Sizes = 0,
) -> Tensor:  # fmt: skip
    """The gradient of `conv3d` by its input. `weight` is [in, out / group, depth, height, width]."""
    return transposed(3, inputs, weight, None, stride, pad_mode, padding, output_padding, dilation, group)


# Patches


def _in_patches(image: Sequence[Size], kernel: Ints, stride: Ints, dilation: Ints) -> tuple[object, ...]:
    """The rows and columns of each window's elements, as [kh, kw, down, across]."""
    rows, columns = map(positions_in_windows, image, kernel, stride, dilation)
    return ..., rows[:, None, :, None], columns[None, :, None, :]


def patches(x: Tensor, kernel: Ints, stride: Ints, sides: Sequence[Size], dilation: Ints) -> Tensor:
    """[batch, channels, kh, kw, down, across]."""
    padded = pad_axes(x, in_pairs(sides))
    return padded[_in_patches(padded.shape[2:], kernel, stride, dilation)]


def _window(kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> tuple[Ints, ...]:
    kernel, stride = sizes_of("kernel_size", kernel_size, 2), sizes_of("stride", stride, 2)
    return kernel, stride, sides_of(padding, 2), sizes_of("dilation", dilation, 2)


@operation(method=True, functional=True)
def unfold(
    input: TensorLike, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Each window of the images as a column: [batch, channels * kh * kw, windows]."""
    x = require_rank("unfold", input, 3, 4)
    windows = patches(x if x.ndim == 4 else x[None], *_window(kernel_size, stride, padding, dilation))
    return RESHAPE(windows, *x.shape[:-3], math.prod(windows.shape[1:4]), math.prod(windows.shape[4:]))


@operation(method=True, functional=True)
def fold(
    input: TensorLike, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:  # fmt: skip
    """Put columns, as `unfold` gives them, back into images of `output_size`. Where they overlap they add."""
    x, size = require_rank("fold", input, 2, 3), whole_numbers("output_size", output_size, 2)
    kernel, stride, sides, dilation = _window(kernel_size, stride, padding, dilation)
    padded = [length + sum(pair) for length, pair in zip(size, in_pairs(sides))]
    counts = [(n - span_of(k, gap)) // step + 1 for n, k, step, gap in zip(padded, kernel, stride, dilation)]
    rows, columns = known_shape(x)[-2:]
    if columns not in (None, math.prod(counts)) or rows is not None and rows % math.prod(kernel):
        raise ValueError(
            f"images of size {size} have {math.prod(counts)} windows of {math.prod(kernel)} elements a "
            f"channel, so {x._tensor_type} cannot be folded into them"
        )
    planes = *x.shape[:-2], x.shape[-2] // math.prod(kernel)
    places = _in_patches(padded, kernel, stride, dilation)

    def summed(x: Tensor) -> Tensor:
        return added_at(full((*planes, *padded), 0, x.dtype), places, RESHAPE(x, *planes, *kernel, *counts))

    return in_float32(summed, x)[..., sides[0] : sides[0] + size[0], sides[2] : sides[2] + size[1]]
