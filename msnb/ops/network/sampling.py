"""Reading images at places that a tensor gives. The gradient reaches the places too."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence

from msnb.core.promotion import widened, works_in_float32
from msnb.core.tensor import Size, Sizes, TensorLike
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
from msnb.ops.declaring import operation, operator_class
from msnb.ops.network.convolutions import conv2d
from msnb.ops.network.resizing import Taps, cubic_taps, linear_taps
from msnb.ops.network.windows import in_pairs, positions_in_windows, sides_of, sizes_of
from msnb.primitives import OPS, Tensor
from msnb.primitives.composites import composite
from msnb.primitives.elementwise import STOP_GRADIENT, WHERE
from msnb.primitives.indexing import IN_RANGE
from msnb.primitives.shapes import IOTA, RESHAPE


def _mixed(images: Tensor, which: Tensor, taps: Sequence[Taps]) -> Tensor:
    """[..., channels], from `images` with the channels last and the taps along each axis. Outside is 0."""
    terms = []
    for corner in itertools.product(*taps):
        places = [STOP_GRADIENT(at) for at, _ in corner]
        are_inside = [(at >= 0) & (at < size) for at, size in zip(places, images.shape[1:])]
        values = images[(which, *(Tensor(WHERE(is_in, at, 0), int) for at, is_in in zip(places, are_inside)))]
        weight = functools.reduce(operator.mul, (weight for _, weight in corner))
        terms.append(
            WHERE(functools.reduce(operator.and_, are_inside)[..., None], values, 0) * weight[..., None]
        )
    return sum(terms[1:], terms[0])


def _one_tap(positions: Tensor) -> Taps:
    return [(positions, Tensor(1, positions.dtype))]


def _brought_inside(places: Tensor, size: Size, padding_mode: str, align_corners: bool) -> Tensor:
    if padding_mode == "zeros":
        return places
    if padding_mode == "reflection":
        low, span = (0, size - 1 + (size == 1)) if align_corners else (-0.5, size)
        places = low + span - abs((places - low) % (2 * span) - span)
    return WHERE(places <= 0, 0, WHERE(places >= size - 1, size - 1, places))


@composite("grid_sample")
def GRID_SAMPLE(x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    def taps_along(axis: int) -> Taps:
        size, given = x.shape[axis], widened(grid)[..., x.ndim - 1 - axis]
        places = (given + 1) / 2 * (size - 1) if align_corners else ((given + 1) * size - 1) / 2
        inside = functools.partial(
            _brought_inside, size=size, padding_mode=padding_mode, align_corners=align_corners
        )
        if mode == "bicubic":
            return [(inside(at), weight) for at, weight in cubic_taps(places)]
        return (
            linear_taps(inside(places))
            if mode == "bilinear"
            else _one_tap(OPS["round"](inside(places), decimals=0))
        )

    which = RESHAPE(IOTA(x.shape[0]), x.shape[0], *[1] * (x.ndim - 2))
    mixed = _mixed(widened(x).moveaxis(1, -1), which, [taps_along(axis) for axis in range(2, x.ndim)])
    return Tensor(mixed.moveaxis(-1, 1), x.dtype)


@operation(functional=True)
def grid_sample(
    input: TensorLike, grid: TensorLike, mode: str = "bilinear", padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:  # fmt: skip
    """Read images, or volumes, at the places in `grid`: [batch, *size, 2 or 3], with x first, from -1 to 1.

    `mode` is "bilinear", "nearest" or "bicubic", and `padding_mode` "zeros", "border" or "reflection".
    """
    x, grid = as_float(require_rank("grid_sample", input, 4, 5)), as_float(grid)
    wanted = (known_shape(x)[0], *[None] * (x.ndim - 2), x.ndim - 2)
    require_same_shape(f"the grid for {x._tensor_type}", known_shape(grid), wanted)
    return GRID_SAMPLE(
        x, grid, mode=choice("mode", mode, "bilinear", "nearest", "bicubic"),
        padding_mode=choice("padding_mode", padding_mode, "zeros", "border", "reflection"),
        align_corners=bool(align_corners),
    )  # fmt: skip


@operator_class("GridSampler3D")
def GridSampler2D(
    input_x: TensorLike, grid: TensorLike, *, interpolation_mode: str = "bilinear",
    padding_mode: str = "zeros", align_corners: bool = False,
) -> Tensor:  # fmt: skip
    """`grid_sample`: read images or volumes at the places in `grid`."""
    return grid_sample(input_x, grid, interpolation_mode, padding_mode, align_corners)


@operation(operator=True, settings=("align_corners",))
@works_in_float32
def affine_grid(theta: TensorLike, size: Sizes, align_corners: bool = False) -> Tensor:
    """The grid with which `grid_sample` applies affine maps: [batch, 2, 3] or [batch, 3, 4]."""
    maps, shape = as_float(theta), as_tuple(size)
    if len(shape) not in (4, 5):
        raise ValueError(f"`size` must be the shape of a batch of images or of volumes, not {size}")
    axes = len(shape) - 2
    batch = shape[0] if isinstance(shape[0], int) else None
    require_same_shape("`theta`", known_shape(maps), (batch, axes, axes + 1))
    columns = RESHAPE(maps, shape[0], *[1] * axes, axes, axes + 1)
    grid = columns[..., axes]
    for column, count in enumerate(reversed(shape[2:])):
        line = Tensor(2 * IOTA(count) - (count - 1), maps.dtype) / (count - bool(align_corners) * (count > 1))
        grid = grid + RESHAPE(line, count, *[1] * (column + 1)) * columns[..., column]
    return grid


@operation(operator="CropAndResize", settings=("method", "extrapolation_value"))
def crop_and_resize(
    image: TensorLike, boxes: TensorLike, box_indices: TensorLike, crop_size: Sizes, method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:  # fmt: skip
    """Cut boxes, (y1, x1, y2, x2) from 0 to 1, out of [batch, height, width, channels], and resize them."""
    images = Tensor(require_rank("crop_and_resize", image, 4), dtypes.float32)
    corners = widened(as_float(boxes))
    require_same_shape("the boxes", known_shape(corners), (*known_shape(box_indices), 4))
    method, places, are_inside = choice("method", method, "bilinear", "nearest"), [], []
    for axis, count in enumerate(whole_numbers("crop_size", crop_size, 2)):
        last, start, end = images.shape[1 + axis] - 1, corners[:, axis, None], corners[:, axis + 2, None]
        share = IOTA(count) / (count - 1) if count > 1 else 0.5
        line = (start * (1 - share) + end * share) * last
        places.append(line[:, None] if axis else line[..., None])
        are_inside.append((places[-1] >= 0) & (places[-1] <= last))
    taps = [linear_taps(at) if method == "bilinear" else _one_tap(OPS["floor"](at + 0.5)) for at in places]
    which = IN_RANGE(box_indices, images.shape[0], what="box index")[:, None, None]
    return WHERE((are_inside[0] & are_inside[1])[..., None], _mixed(images, which, taps), extrapolation_value)


@operator_class()
@works_in_float32
def ROIAlign(
    features: TensorLike, rois: TensorLike, *, pooled_height: int, pooled_width: int, spatial_scale: float,
    sample_num: int = 2, roi_end_mode: int = 1,
) -> Tensor:  # fmt: skip
    """The means over a grid of bins in each region, (image, x1, y1, x2, y2), of `sample_num` ** 2 places."""
    x, regions = as_float(require_rank("ROIAlign", features, 4)), STOP_GRADIENT(as_float(rois))
    require_same_shape("the regions", known_shape(regions), (None, 5))
    [samples], beyond = whole_numbers("sample_num", sample_num, 1), choice("roi_end_mode", roi_end_mode, 0, 1)

    def taps_along(axis: int, column: int, bins: int) -> Taps:
        start = regions[:, column, None] * spatial_scale
        end = (regions[:, column + 2, None] + beyond) * spatial_scale
        length = end - start if beyond else (end - start).clamp(min=1)
        line = start + length * (IOTA(bins * samples) + 0.5) / (bins * samples)
        line, size = line[:, None] if axis == 3 else line[..., None], x.shape[axis]
        is_near = (line >= -1) & (line <= size)
        return [(at, WHERE(is_near, weight, 0)) for at, weight in linear_taps(line.clamp(0, size - 1))]

    which = IN_RANGE(Tensor(regions[:, 0], int), x.shape[0], what="image number")[:, None, None]
    mixed = _mixed(
        x.moveaxis(1, -1), which, [taps_along(2, 2, pooled_height), taps_along(3, 1, pooled_width)]
    )
    bins = RESHAPE(mixed, regions.shape[0], pooled_height, samples, pooled_width, samples, x.shape[1])
    return bins.mean((2, 4)).moveaxis(-1, 1)


@operation()
@works_in_float32
def deformable_conv2d(
    x: TensorLike, weight: TensorLike, offsets: TensorLike, kernel_size: Sizes, strides: Sizes,
    padding: Sizes, bias: TensorLike | None = None, dilations: Sizes = (1, 1, 1, 1), groups: int = 1,
    deformable_groups: int = 1, modulated: bool = True,
) -> Tensor:  # fmt: skip
    """A convolution in which each element of each window is moved and scaled.

    The channels of `offsets` are all the moves across, then all those down, and then the scales.
    """
    images = as_float(require_rank("deformable_conv2d", x, 4))
    kernel = sizes_of("kernel_size", kernel_size, 2)
    choice("modulated", modulated, True)
    (batch, channels, *size), pairs = images.shape, in_pairs(sides_of(padding, 2))
    [parts] = whole_numbers("deformable_groups", deformable_groups, 1)
    steps, gaps = sizes_of("strides", strides, 2), sizes_of("dilations", dilations, 2)
    rows, columns = (
        positions_in_windows(length + sum(pair), width, step, gap) - pair[0]
        for length, pair, width, step, gap in zip(size, pairs, kernel, steps, gaps)
    )
    counts, area = (rows.shape[1], columns.shape[1]), math.prod(kernel)
    wanted = (known_shape(images)[0], 3 * parts * area, known_shape(rows)[1], known_shape(columns)[1])
    require_same_shape("the offsets", known_shape(offsets), wanted)
    require_same_shape("the weight", known_shape(weight), (None, None, *kernel))
    moves = RESHAPE(as_float(offsets), batch, 3, parts, *kernel, *counts)
    taps = [linear_taps(rows[:, None, :, None] + moves[:, 1]), linear_taps(columns[:, None] + moves[:, 0])]
    by_part = RESHAPE(images, batch * parts, channels // parts, *size).moveaxis(1, -1)
    values = (
        _mixed(by_part, RESHAPE(IOTA(batch * parts), batch, parts, 1, 1, 1, 1), taps) * moves[:, 2, ..., None]
    )
    w = as_float(weight)
    windows = RESHAPE(values.moveaxis(-1, 2), batch, channels * area, *counts)
    return conv2d(windows, RESHAPE(w, w.shape[0], w.shape[1] * area, 1, 1), bias, groups=groups)
