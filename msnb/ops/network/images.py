"""Padding, resizing and rearranging the last axes of a tensor."""

# mypy: no-warn-return-any
from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from msnb.core.broadcasting import full
from msnb.core.tensor import (
    Numeric,
    Size,
    Sizes,
    TensorLike,
    as_tensor,
)
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, as_tuple, choice, larger, require_rank, whole_numbers
from msnb.ops.declaring import (
    operation,
    respelled,
)
from msnb.ops.tensors.arrays import transpose
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import along, written
from msnb.primitives.shapes import IOTA, RESHAPE


def pad_axes(
    x: TensorLike, widths: Sequence[Sequence[Size]], mode: str = "constant", value: Numeric = 0
) -> Tensor:
    """Pad the last axes: each has a pair (before, after) in `widths`. The modes are NumPy's."""
    x = Tensor(x)
    if len(widths) > x.ndim or any(len(pair) != 2 for pair in widths):
        raise ValueError(f"padding {x._tensor_type} takes a pair of widths for each of up to {x.ndim} axes")
    if any(isinstance(width, int) and width < 0 for pair in widths for width in pair):
        raise ValueError(f"the widths of padding cannot be negative, as in {widths}")
    padded = {
        axis: (before, after)
        for axis, (before, after) in enumerate(widths, x.ndim - len(widths))
        if not (isinstance(before + after, int) and before + after == 0)
    }
    if mode == "constant" and padded:
        shape, inside = list(x.shape), [slice(None)] * x.ndim
        for axis, (before, after) in padded.items():
            shape[axis], inside[axis] = before + shape[axis] + after, slice(before, before + shape[axis])
        return written(full(shape, value, x.dtype), tuple(inside), x)
    for axis, (before, after) in padded.items():
        size = x.shape[axis]
        x = x[along(axis, _sources(IOTA(before + size + after) - before, size, mode))]
    return x


def _sources(positions: Tensor, size: Size, mode: str) -> Tensor:
    """For positions on an axis and beyond its ends, the position whose element goes there."""
    if mode == "edge":
        return positions.clamp(0, size - 1)
    if mode == "wrap":
        return positions % size
    period = larger(2 * size - 2, 1) if mode == "reflect" else 2 * size
    positions = positions % period
    return WHERE(positions < size, positions, period - positions - (mode == "symmetric"))


@operation(functional=respelled(input="input_x", pad="padding"))
def pad(
    input_x: TensorLike,
    padding: Sizes | Sequence[Sizes],
    mode: str = "constant",
    value: Numeric | None = None,
) -> Tensor:
    """Add elements round the edges, or with a negative width crop them.

    `padding` is (before, after) for the last axis, then for the one before it, and so on.
    """
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    mode, x, flat = modes[choice("mode", mode, *modes)], as_tensor(input_x), as_tuple(padding)
    if mode != "constant" and value not in (None, 0):
        raise ValueError('only the "constant" mode of padding takes a `value`')
    if len(flat) % 2 or len(flat) > 2 * x.ndim:
        raise ValueError(
            f"`padding` for {x._tensor_type} must be up to {x.ndim} pairs of widths, not {padding}"
        )
    widths = list(zip(flat[::2], flat[1::2]))[::-1]
    x = pad_axes(
        x, [[larger(width, 0) for width in pair] for pair in widths], mode, 0 if value is None else value
    )
    if all(isinstance(width, int) and width >= 0 for width in flat):
        return x
    kept = [(larger(-a, 0), size - larger(-b, 0)) for (a, b), size in zip(widths, x.shape[-len(widths) :])]
    if any(isinstance(stop - start, int) and stop < start for start, stop in kept):
        raise ValueError(f"the padding {padding} crops more than there is")
    return x[(..., *itertools.starmap(slice, kept))]


def _resized(x: Tensor, axis: int, count: Size, step: Size, mode: str, align_corners: bool) -> Tensor:
    """`step` is the distance between neighbours in the result, measured in the input."""
    size, index = x.shape[axis], Tensor(IOTA(count), dtypes.float64)
    if mode.startswith("nearest"):
        places = (index + (0.5 if mode == "nearest-exact" else 0)) * step + 1e-9
        return x[along(axis, Tensor(places, int).clamp(max=size - 1))]
    places = index * (size - 1) / larger(count - 1, 1) if align_corners else (index + 0.5) * step - 0.5
    places = places.clamp(0, size - 1)
    below = Tensor(places, int)
    share = RESHAPE(Tensor(places - below, x.dtype), count, *[1] * (x.ndim - axis - 1))
    return x[along(axis, below)] * (1 - share) + x[along(axis, (below + 1).clamp(max=size - 1))] * share


@operation("upsample", functional="interpolate")
def interpolate(
    input: TensorLike, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest", align_corners: bool | None = None, recompute_scale_factor: bool | None = None,
) -> Tensor:  # fmt: skip
    """Resize the axes after the batch and the channels."""
    ranks = {
        "nearest": (3, 4, 5),
        "nearest-exact": (3, 4, 5),
        "linear": (3,),
        "bilinear": (4,),
        "trilinear": (5,),
    }
    mode = choice("mode", mode, *ranks)
    x = require_rank(f"{mode} interpolation", input, *ranks[mode])
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate needs either `size` or `scale_factor`, and not both")
    if align_corners is not None and mode.startswith("nearest"):
        raise ValueError("`align_corners` means nothing for nearest neighbours")
    given = as_tuple(scale_factor if size is None else size)
    if len(given) not in (1, x.ndim - 2) or any(isinstance(n, int | float) and n <= 0 for n in given):
        raise ValueError(f"resizing {x._tensor_type} takes one positive number or {x.ndim - 2}, not {given}")
    x = x if mode.startswith("nearest") else as_float(x)
    for axis, wanted in zip(range(2, x.ndim), itertools.cycle(given)):
        count = wanted if size is not None else x.shape[axis] * wanted
        count = int(count) if isinstance(count, int | float) else OPS["to_number"](count, kind="int")
        step = 1 / wanted if size is None and not recompute_scale_factor else x.shape[axis] / count
        x = _resized(x, axis, count, step, mode, bool(align_corners))
    return x


@operation(functional=True)
def pixel_shuffle(input: TensorLike, upscale_factor: int) -> Tensor:
    """Spread groups of channels over the height and width, which both grow by the factor."""
    x, [r] = (
        require_rank("pixel_shuffle", input, at_least=3),
        whole_numbers("upscale_factor", upscale_factor, 1),
    )
    *batch, channels, height, width = x.shape
    blocks = RESHAPE(x, math.prod(batch), channels // (r * r), r, r, height, width)
    return RESHAPE(transpose(blocks, (0, 1, 4, 2, 5, 3)), *batch, channels // (r * r), height * r, width * r)


@operation()
def pixel_unshuffle(input: TensorLike, downscale_factor: int) -> Tensor:
    """The opposite of `pixel_shuffle`: blocks of pixels become channels."""
    x = require_rank("pixel_unshuffle", input, at_least=3)
    [r] = whole_numbers("downscale_factor", downscale_factor, 1)
    *batch, channels, height, width = x.shape
    blocks = RESHAPE(x, math.prod(batch), channels, height // r, r, width // r, r)
    return RESHAPE(transpose(blocks, (0, 1, 3, 5, 2, 4)), *batch, channels * r * r, height // r, width // r)
