"""Moving the blocks of an image to its batch, its channels or columns, and back."""

# mypy: no-warn-return-any
from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence

from msnb.core.tensor import Sizes, TensorLike
from msnb.ops.arguments import as_tuple, known_shape, require_rank, whole_numbers
from msnb.ops.declaring import operation, operator_class
from msnb.ops.network.convolutions import fold, unfold
from msnb.ops.network.images import pad_axes
from msnb.primitives import Tensor
from msnb.primitives.shapes import RESHAPE


def _blocks(block_shape: Sizes, margins: Sequence[Sequence[int]]) -> tuple[int, ...]:
    return whole_numbers("the block's shape", block_shape, len(margins))


@operation()
def space_to_batch_nd(input_x: TensorLike, block_size: Sizes, paddings: Sequence[Sequence[int]]) -> Tensor:
    """The last axes, padded and cut into blocks. Each place in a block makes a batch of its own."""
    blocks = _blocks(block_size, paddings)
    x = pad_axes(require_rank("space_to_batch_nd", input_x, at_least=len(blocks) + 1), paddings)
    lead = x.ndim - len(blocks)
    if any(size is not None and size % block for size, block in zip(known_shape(x)[lead:], blocks)):
        raise ValueError(f"blocks of {blocks} do not divide the padded shape {x.shape}")
    counts = [size // block for size, block in zip(x.shape[lead:], blocks)]
    cut = RESHAPE(x, *x.shape[:lead], *itertools.chain(*zip(counts, blocks)))
    moved = cut.moveaxis(range(lead + 1, cut.ndim, 2), range(len(blocks)))
    return RESHAPE(moved, math.prod(blocks) * x.shape[0], *x.shape[1:lead], *counts)


@operation()
def batch_to_space_nd(input_x: TensorLike, block_shape: Sizes, crops: Sequence[Sequence[int]]) -> Tensor:
    """The opposite of `space_to_batch_nd`."""
    blocks = _blocks(block_shape, crops)
    x = require_rank("batch_to_space_nd", input_x, at_least=len(blocks) + 1)
    lead, batch = x.ndim - len(blocks), x.shape[0] // math.prod(blocks)
    if (known_shape(x)[0] or 0) % math.prod(blocks):
        raise ValueError(f"a batch of {x.shape[0]} does not fill blocks of {blocks}")
    cut = RESHAPE(x, *blocks, batch, *x.shape[1:])
    moved = cut.moveaxis(range(len(blocks)), range(lead + 1, cut.ndim, 2))
    whole = RESHAPE(moved, batch, *x.shape[1:lead], *map(operator.mul, x.shape[lead:], blocks))
    for axis, margin in enumerate(crops, lead):
        before, after = whole_numbers("`crops`", margin, 2, least=0)
        whole = whole.narrow(axis, before, whole.shape[axis] - before - after)
    return whole


@operator_class()
def SpaceToBatchND(input_x: TensorLike, *, block_shape: Sizes, paddings: Sequence[Sequence[int]]) -> Tensor:
    """The last axes, padded and cut into blocks. Each place in a block makes a batch of its own."""
    return space_to_batch_nd(input_x, block_shape, paddings)


@operator_class()
def SpaceToBatch(input_x: TensorLike, *, block_size: int, paddings: Sequence[Sequence[int]]) -> Tensor:
    """`SpaceToBatchND`, with square blocks."""
    return space_to_batch_nd(input_x, block_size, paddings)


@operator_class()
def BatchToSpaceND(input_x: TensorLike, *, block_shape: Sizes, crops: Sequence[Sequence[int]]) -> Tensor:
    """The opposite of `SpaceToBatchND`."""
    return batch_to_space_nd(input_x, block_shape, crops)


@operator_class()
def BatchToSpace(input_x: TensorLike, *, block_size: int, crops: Sequence[Sequence[int]]) -> Tensor:
    """The opposite of `SpaceToBatch`."""
    return batch_to_space_nd(input_x, block_size, crops)


@operator_class()
def SpaceToDepth(x: TensorLike, *, block_size: int) -> Tensor:
    """Images cut into square blocks. Each place in a block makes a set of channels of its own."""
    images = require_rank("SpaceToDepth", x, 4)
    count, channels = images.shape[:2]
    parts = space_to_batch_nd(images, block_size, [(0, 0)] * 2)
    moved = RESHAPE(parts, block_size**2, count, *parts.shape[1:]).swapaxes(0, 1)
    return RESHAPE(moved, count, block_size**2 * channels, *parts.shape[2:])


@operator_class()
def DepthToSpace(x: TensorLike, *, block_size: int) -> Tensor:
    """The opposite of `SpaceToDepth`."""
    count, channels, *sides = require_rank("DepthToSpace", x, 4).shape
    places = math.prod(whole_numbers("block_size", block_size, 2))
    moved = RESHAPE(x, count, places, channels // places, *sides).swapaxes(0, 1)
    return batch_to_space_nd(
        RESHAPE(moved, places * count, channels // places, *sides), block_size, [(0, 0)] * 2
    )


@operator_class()
def Im2Col(
    x: TensorLike, *, ksizes: Sizes, strides: Sizes = 1, dilations: Sizes = 1, pads: Sizes = 0
) -> Tensor:
    """`unfold`, with the channels on an axis of their own: [batch, channels, kh * kw, windows]."""
    images = require_rank("Im2Col", x, 4)
    columns = unfold(images, ksizes, dilations, pads, strides)
    return RESHAPE(
        columns, *images.shape[:2], math.prod(whole_numbers("ksizes", ksizes, 2)), columns.shape[-1]
    )


@operation(method=True)
def col2im(
    input_x: TensorLike,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes,
    padding_value: Sizes,
    stride: Sizes,
) -> Tensor:
    """`fold`, of columns as `Im2Col` gives them. `padding_value` is the width of the padding."""
    columns = require_rank("col2im", input_x, 4).flatten(1, 2)
    return fold(columns, [*map(int, as_tuple(output_size))], kernel_size, dilation, padding_value, stride)


@operator_class()
def Col2Im(
    x: TensorLike,
    output_size: Sizes,
    *,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """`fold`, of columns as `Im2Col` gives them."""
    return col2im(x, output_size, kernel_size, dilation, padding, stride)
