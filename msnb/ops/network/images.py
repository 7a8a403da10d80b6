"""Padding and rearranging the last axes of a tensor."""

# mypy: no-warn-return-any
from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from msnb.core.broadcasting import full
from msnb.core.tensor import Numeric, Size, Sizes, TensorLike, as_tensor
from msnb.ops.arguments import as_tuple, choice, larger, require_rank, whole_numbers
from msnb.ops.declaring import operation, operator_class, respelled
from msnb.ops.tensors.arrays import transpose
from msnb.primitives import Tensor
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


@operation(ops=respelled(paddings="padding"), functional=respelled(input="input_x", pad="padding"))
def pad(
    input_x: TensorLike,
    padding: Sizes | Sequence[Sizes],
    mode: str = "constant",
    value: Numeric | None = None,
) -> Tensor:
    """Add elements round the edges, or with a negative width crop them.

    `padding` is (before, after) for the last axis, then for the one before it, and so on. As in MindSpore
    1.x, where it was `paddings`, it may also be a pair for each axis, from the first on.
    """
    if isinstance(padding, tuple | list) and padding and isinstance(padding[0], tuple | list):
        pairs = [as_tuple(pair) for pair in padding]
        if [*map(len, pairs)] != [2] * as_tensor(input_x).ndim:
            raise ValueError(f"`padding` in pairs needs one for each axis of the tensor, unlike {padding}")
        padding = [width for pair in reversed(pairs) for width in pair]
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


@operation(functional=True)
def pixel_shuffle(input: TensorLike, upscale_factor: int) -> Tensor:
    """Spread groups of channels over the height and width, which both grow by the factor."""
    x = require_rank("pixel_shuffle", input, at_least=3)
    [r] = whole_numbers("upscale_factor", upscale_factor, 1)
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


@operation()
def channel_shuffle(x: TensorLike, groups: int) -> Tensor:
    """Divide the channels (axis 1) into groups, and take one from each group in turn."""
    x, [groups] = require_rank("channel_shuffle", x, at_least=3), whole_numbers("groups", groups, 1)
    batch, channels, *image = x.shape
    if isinstance(channels, int) and channels % groups:
        raise ValueError(f"{channels} channels do not divide into {groups} groups")
    return RESHAPE(RESHAPE(x, batch, groups, channels // groups, *image).swapaxes(1, 2), *x.shape)


@operator_class()
def ChannelShuffle(x: TensorLike, *, group: int) -> Tensor:
    """Divide the channels into `group` groups, and take one from each in turn."""
    return channel_shuffle(x, group)


def _padded(x: TensorLike, paddings: Sequence[Sizes] | Tensor, mode: str) -> Tensor:
    widths = [as_tuple(pair) for pair in paddings]
    return pad_axes(require_rank(f"padding by {len(widths)} pairs", x, len(widths)), widths, mode)


@operator_class()
def Pad(x: TensorLike, *, paddings: Sequence[Sizes] | Tensor) -> Tensor:
    """Add zeros round the edges. `paddings` has a pair (before, after) for every axis, from the first."""
    return _padded(x, paddings, "constant")


@operator_class()
def MirrorPad(x: TensorLike, paddings: Sequence[Sizes] | Tensor, *, mode: str = "REFLECT") -> Tensor:
    """Pad with a mirror image, which repeats the edge if it is "SYMMETRIC" and not if "REFLECT"."""
    return mirror_pad(x, paddings, mode)


@operation()
def mirror_pad(input_x: TensorLike, paddings: Sequence[Sizes] | Tensor, mode: str) -> Tensor:
    """`paddings` has a pair for every axis. The mirror repeats the edge if "SYMMETRIC", not if "REFLECT"."""
    return _padded(input_x, paddings, choice("mode", mode, "reflect", "symmetric"))


@operator_class()
def PadV3(
    x: TensorLike, paddings: Sizes, constant_value: Numeric | None = None, *, mode: str = "constant",
    paddings_contiguous: bool = True,
) -> Tensor:  # fmt: skip
    """`pad`, where "replicate" is "edge". Unless `paddings_contiguous`, the widths before all come first."""
    widths, mode = as_tuple(paddings), choice("mode", mode, "constant", "reflect", "edge", "circular")
    if not paddings_contiguous and len(widths) % 2 == 0:
        widths = tuple(width for pair in zip(widths, widths[len(widths) // 2 :]) for width in pair)
    return pad(x, widths, "replicate" if mode == "edge" else mode, constant_value)
