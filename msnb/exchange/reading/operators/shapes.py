"""Operators that make tensors, or rearrange their elements."""

# mypy: no-warn-return-any
from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from msnb import ops
from msnb.core.broadcasting import full
from msnb.core.data import Array
from msnb.core.tensor import Size, Tensors
from msnb.exchange.reading.sizes import LONGEST, Numbers, Scalar, Sizes, as_value, chosen, numbers
from msnb.exchange.reading.table import lowers
from msnb.exchange.reading.tensors import dtype_of
from msnb.ir import dtypes
from msnb.ops.arguments import axis_of, known_shape, larger, smaller
from msnb.ops.network.images import pad_axes
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import along
from msnb.primitives.reductions import normalize_axes
from msnb.primitives.shapes import BROADCAST_TO, CONCAT, IOTA, RESHAPE, TRANSPOSE, normalize_axis


def _sizes_of(x: Tensor | Sizes) -> Numbers:
    return (len(x.items),) * x.ndim if isinstance(x, Sizes) else x.shape


@lowers("Identity")
def _identity(x: Any = None) -> Any:
    return (x,)


@lowers("Shape")
def _shape(x: Any, *, start: int = 0, end: int | None = None) -> Sizes:
    return Sizes(_sizes_of(x)[start:end])


@lowers("Size")
def _size(x: Any) -> Sizes:
    return Sizes((math.prod(_sizes_of(x)),), 0)


@lowers("Reshape")
def _reshape(x: Tensor, shape: Numbers, *, allowzero: int = 0) -> Tensor:
    """A size of 0 stands for the one that `x` has there."""
    kept = [] if allowzero else [_unless_zero(size, x, axis) for axis, size in enumerate(shape[: x.ndim])]
    return RESHAPE(x, *kept, *shape[len(kept) :])


def _unless_zero(size: Size, x: Tensor, axis: int) -> Size:
    return size or x.shape[axis] if isinstance(size, int) else size + (size == 0) * x.shape[axis]


@lowers("Flatten")
def _flatten(x: Tensor, *, axis: int) -> Tensor:
    shape = x.shape
    return RESHAPE(x, math.prod(shape[:axis]), math.prod(shape[axis:]))


@lowers("Squeeze")
def _squeeze(x: Tensor, axes: Numbers | None = None) -> Tensor:
    if not axes:
        return ops.squeeze(x) if axes is None else x
    dropped = normalize_axes(axes, x.ndim)
    return RESHAPE(x, *(size for axis, size in enumerate(x.shape) if axis not in dropped))


@lowers("Unsqueeze")
def _unsqueeze(x: Tensor, axes: Numbers) -> Tensor:
    rank, sizes = x.ndim + len(axes), iter(x.shape)
    added = normalize_axes(axes, rank) if axes else ()
    return RESHAPE(x, *(1 if axis in added else next(sizes) for axis in range(rank)))


@lowers("Transpose")
def _transpose(x: Tensor, *, perm: Numbers | None = None) -> Tensor:
    return TRANSPOSE(x, axes=tuple(reversed(range(x.ndim))) if perm is None else perm)


@lowers("Expand")
def _expand(x: Tensor, shape: Numbers) -> Tensor:
    """Each side may be the one that is stretched."""
    pairs = itertools.zip_longest(reversed(x.shape), reversed(shape), fillvalue=1)
    return BROADCAST_TO(x, *reversed([_stretched(own, asked) for own, asked in pairs]))


def _stretched(own: Size, asked: Size) -> Size:
    if isinstance(asked, int):
        return own if asked == 1 else asked
    return chosen(own == 1, asked, own)


@lowers("Tile", since=6)
def _tile(x: Tensor, repeats: Numbers) -> Tensor:
    return ops.tile(x, repeats)


@lowers("Concat")
def _concat(*parts: Any, axis: int = 1) -> Tensor | Sizes:
    if any(isinstance(part, Sizes) for part in parts) and all(map(_is_short_vector, parts)):
        normalize_axis(axis, 1)
        return Sizes(tuple(itertools.chain(*map(numbers, parts))))
    tensors = [*map(as_value, parts)]
    return CONCAT(*tensors, axis=axis_of(tensors[0], axis))


def _is_short_vector(part: Tensor | Sizes) -> bool:
    if part.ndim != 1 or part.dtype != dtypes.int64:
        return False
    return (len(part.items) if isinstance(part, Sizes) else known_shape(part)[0]) in range(LONGEST)


@lowers("Split")
def _split(
    x: Tensor, split: Numbers | None = None, *, outputs: int, axis: int = 0, num_outputs: int = 0
) -> Tensors:
    size = x.shape[axis]
    if split is None:
        return cut_at(x, axis, [smaller(-(-size // outputs) * part, size) for part in range(outputs + 1)])
    if isinstance(left := size - sum(split), int) and left:
        raise ValueError(f"parts of {list(split)} do not make up an axis of {size}")
    return cut_at(x, axis, [0, *itertools.accumulate(split)])


def cut_at(x: Tensor, axis: int, edges: list[Size]) -> Tensors:
    return tuple(x[along(axis_of(x, axis), slice(start, end))] for start, end in itertools.pairwise(edges))


@lowers("Pad")
def _pad(
    x: Tensor, pads: Numbers = (), value: Tensor | float | None = None, axes: Numbers | None = None, *,
    mode: str, paddings: Numbers = (),
) -> Tensor:  # fmt: skip
    """A negative width crops."""
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise ValueError(f"there is no mode {mode!r}")
    pads, widths, kept = pads or paddings, [(0, 0)] * x.ndim, [slice(None)] * x.ndim
    padded = range(x.ndim) if axes is None else [axis_of(x, axis) for axis in axes]
    for axis, before, after in zip(padded, pads[: len(padded)], pads[len(padded) :], strict=True):
        widths[axis] = larger(before, 0), larger(after, 0)
        if not all(isinstance(width, int) and width >= 0 for width in (before, after)):
            end = x.shape[axis] + (sum(widths[axis]) if mode == "constant" else 0)
            kept[axis] = slice(larger(-before, 0), larger(end - larger(-after, 0), 0))
    crops = any(each.start is not None for each in kept)
    if mode != "constant":
        return pad_axes(x[tuple(kept)] if crops else x, widths, mode)
    y = pad_axes(x, widths, value=RESHAPE(value) if isinstance(value, Tensor) else value or 0)
    return y[tuple(kept)] if crops else y  # afterwards, since a crop may reach into the other side's padding


@lowers("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (batch, depth, height, width), block = x.shape, (blocksize, blocksize)
    channels = depth // blocksize**2
    inner, order = {
        "DCR": ((*block, channels), (0, 3, 4, 1, 5, 2)), "CRD": ((channels, *block), (0, 1, 4, 2, 5, 3)),
    }[mode]  # fmt: skip
    spread = TRANSPOSE(RESHAPE(x, batch, *inner, height, width), axes=order)
    return RESHAPE(spread, batch, channels, height * blocksize, width * blocksize)


@lowers("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    blocks = RESHAPE(x, batch, channels, height // blocksize, blocksize, width // blocksize, blocksize)
    gathered = TRANSPOSE(blocks, axes={"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}[mode])
    return RESHAPE(gathered, batch, channels * blocksize**2, height // blocksize, width // blocksize)


@lowers("Trilu")
def _triangle(x: Tensor, k: Scalar = 0, *, upper: int) -> Tensor:
    return (ops.triu if upper else ops.tril)(x, k)


# Making tensors


@lowers("ConstantOfShape")
def _constant(shape: Numbers, *, value: Array | None = None) -> Tensor:
    element = np.zeros((), np.float32) if value is None else value
    return full(shape, element.item(), element.dtype)


@lowers("EyeLike")
def _eye(x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    rows, columns = x.shape
    return Tensor(IOTA(columns) - IOTA(rows)[:, None] == k, x.dtype if dtype is None else dtype_of(dtype))


@lowers("Range")
def _range(start: Any, limit: Any, delta: Any, *, stash_type: int = 1) -> Tensor:
    [first], [last], [step] = map(numbers, (start, limit, delta))
    if dtypes.is_integer(start.dtype):
        count = -((first - last) // step)
        steps = IOTA(larger(count, 0))
        return Tensor(steps if _is(first, 0) and _is(step, 1) else steps * step + first, start.dtype)
    wide = dtypes.float64 if start.dtype == dtypes.float64 else dtypes.float32
    start_, limit_, delta_ = (Tensor(RESHAPE(each), wide) for each in (start, limit, delta))
    [count] = numbers(Tensor(ops.ceil((limit_ - start_) / delta_), dtypes.int64))
    return Tensor(start_ + Tensor(IOTA(larger(count, 0)), wide) * delta_, start.dtype)


def _is(number: Size, known: int) -> bool:
    return isinstance(number, int) and number == known


@lowers("OneHot")
def _one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    [count], positions = numbers(Tensor(depth, dtypes.int64)), Tensor(indices, dtypes.int64)[..., None]
    is_hot = WHERE(positions < 0, positions + count, positions) == IOTA(count)
    return WHERE(is_hot.moveaxis(-1, axis), values[1], values[0])
