"""Picking elements and slices out."""

# mypy: no-warn-return-any
from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core.tensor import Integer, Size, Sizes, TensorLike, TensorOrTuple, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_number,
    as_tuple,
    axis_of,
    choice,
    known_shape,
    require_rank,
    require_same_shape,
    required,
    whole_numbers,
)
from msnb.ops.declaring import operation, operator_class, tensor_method
from msnb.ops.tensors.arrays import moveaxis, ravel, stack
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE, along, written
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE


def integers(indices: TensorLike) -> Tensor:
    """As a subscript, booleans would be taken for a mask."""
    indices = as_tensor(indices)
    if not dtypes.is_integer(indices.dtype):
        raise TypeError(f"indices must be integers, not {indices._tensor_type}")
    return indices


def _grid(shape: Sequence[Size], trailing: int = 0) -> list[Tensor]:
    """For each axis, the positions on it, shaped to broadcast against `shape` and `trailing` more axes."""
    return [RESHAPE(IOTA(n), n, *[1] * (len(shape) - axis - 1 + trailing)) for axis, n in enumerate(shape)]


@operation()
def gather(input_params: TensorLike, input_indices: TensorLike, axis: int, batch_dims: int = 0) -> Tensor:
    """The slices at these indices of an axis. The first `batch_dims` axes of both go together."""
    x, indices, axis = as_tensor(input_params), integers(input_indices), axis_of(input_params, axis)
    if not batch_dims:
        return x[along(axis, indices)]
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(axis, indices.ndim):
        raise ValueError(f"`batch_dims` ({batch_dims}) cannot exceed `axis` or the rank of the indices")
    require_same_shape("the batch axes of the indices", known_shape(indices)[:batch], known_shape(x)[:batch])
    spaced = indices[(*[slice(None)] * batch, *[None] * (axis - batch))]
    return x[(*_grid(x.shape[:axis], indices.ndim - batch), spaced)]


@operation(method=True, mint=True)
def index_select(input: TensorLike, axis: int, index: TensorLike) -> Tensor:
    """The slices at a vector of indices along an axis."""
    return gather(input, require_rank("the index of index_select", index, 1), axis)


def elementwise_subscript(x: TensorLike, dim: int, index: TensorLike) -> Tensors:
    index = integers(require_rank(f"the index for {as_tensor(x)._tensor_type}", index, as_tensor(x).ndim))
    subscript = _grid(index.shape)
    subscript[axis_of(x, dim)] = index
    return tuple(subscript)


@operation("gather_d", method="gather_elements", operator="GatherD", mint="gather")
def gather_elements(input: TensorLike, dim: int, index: TensorLike) -> Tensor:
    """An element for each index. For `dim` 1: result[i, j] = input[i, index[i, j]]."""
    return as_tensor(input)[elementwise_subscript(input, dim, index)]


@tensor_method("gather")
def _gather_method(
    self: Tensor, input_indices: TensorLike | None = None, axis: Integer | None = None, batch_dims: int = 0,
    *, dim: int | None = None, index: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    """`x.gather(indices, axis)` is `ops.gather`, and `x.gather(dim, index)` is `ops.gather_elements`."""
    given: list[Any] = [each for each in (input_indices, axis, dim, index) if each is not None]
    if len(given) != 2:
        raise TypeError("gather() takes indices and an axis, or a `dim` and an `index`")
    first, second = given
    if index is not None or isinstance(first, int) and not isinstance(second, int):
        return gather_elements(self, first, second)
    return gather(self, first, second, batch_dims)


def coordinates_in(indices: TensorLike) -> Tensors:
    """The last axis of `indices` holds a position on each of the first axes of some tensor."""
    return tuple(integers(require_rank("a tensor of coordinates", indices, at_least=1)).unbind(-1))


@operation(method=True, operator=True)
def gather_nd(input_x: TensorLike, indices: TensorLike) -> Tensor:
    """The elements or slices at the coordinates that the last axis of `indices` holds."""
    return as_tensor(input_x)[coordinates_in(indices)]


@operation(mint=True)
def take(input: TensorLike, index: TensorLike) -> Tensor:
    """The elements at these positions of the flattened tensor."""
    return gather(ravel(input), index, 0)


def within(indices: TensorLike, size: Size, mode: str) -> Tensor:
    """Indices for an axis of this size. Those beyond its ends "raise", "wrap" or "clip"."""
    places = integers(indices)
    if choice("mode", mode, "raise", "wrap", "clip") == "raise":
        return places
    return Tensor(places, int) % size if mode == "wrap" else Tensor(places, int).clamp(0, size - 1)


@operation(ops=False, method="take", numpy="take", overrides=False)
def _take(a: TensorLike, indices: TensorLike, axis: int | None = None, mode: str = "clip") -> Tensor:
    """The slices at these indices.

    A negative one counts from the end. Beyond, they "clip", "wrap" or "raise".
    """
    x, axis = (ravel(a), 0) if axis is None else (as_tensor(a), axis_of(a, axis))
    places, size = integers(indices), x.shape[axis]
    return gather(
        x, within(Tensor(places, int) + (places < 0) * size if mode == "clip" else places, size, mode), axis
    )


@operation(ops=False, method="choose", numpy="choose", overrides=False)
def _choose(a: TensorLike, choices: TensorLike, mode: str = "clip") -> Tensor:
    """For each index in `a`, the element in that place of the choice that it names."""
    options = [*map(as_tensor, choices if isinstance(choices, tuple | list) else as_tensor(choices))]
    places = IN_RANGE(within(a, len(options), mode), len(options), what="choice")
    chosen = options[0]
    for number, option in enumerate(options):
        chosen = WHERE(places == number, option, chosen)
    return chosen


@operation(method=True, operator=True, mint=True)
def masked_select(input: TensorLike, mask: TensorLike) -> Tensor:
    """The elements where the mask is true, as a vector."""
    x = WHERE(mask, input, False)  # which broadcasts the two together
    return ravel(x)[ravel(BROADCAST_TO(mask, *x.shape))]


@operation(method=True, operator="NonZero", mint=True)
def nonzero(input: TensorLike, *, as_tuple: bool = False) -> TensorOrTuple:
    """The position of each element that is not zero: as rows of a matrix, or as a vector for each axis."""
    x = require_rank("nonzero", input, at_least=1)
    flat = IOTA(x.size)[ravel(x != 0)]
    positions = unravelled(flat, x.shape)
    return positions if as_tuple else stack(positions, 1)


@operation(method=True, numpy=True)
def argwhere(input: TensorLike) -> Tensor:
    """The position of each element that is not zero, as the rows of a matrix."""
    return nonzero(input)


# Slices


@operation(method=True, mint=True)
def narrow(input: TensorLike, axis: int, start: Integer, length: Integer) -> Tensor:
    """A copy of `length` slices along an axis, from `start` on."""
    x, axis, start, length = as_tensor(input), axis_of(input, axis), as_number(start), as_number(length)
    start = start + x.shape[axis] * (start < 0)
    fits = (start >= 0) & (length >= 0) & (start + length <= x.shape[axis])
    if fits is False:
        raise ValueError(f"{length} elements from {start} on do not fit in axis {axis} of {x._tensor_type}")
    if fits is not True:
        x = required(x, Tensor(fits), f"the slice does not fit in axis {axis}")
    return x[along(axis, slice(start, start + length))]


@operation("slice", operator="Slice")
def tensor_slice(input_x: TensorLike, begin: Sizes, size: Sizes) -> Tensor:
    """The block that starts at `begin` and has the shape `size`. A size of -1 runs to the end."""
    x, starts, lengths = Tensor(input_x), as_tuple(begin), as_tuple(size)
    if not len(starts) == len(lengths) == x.ndim:
        raise ValueError(f"slicing {x._tensor_type} needs a beginning and a size for each of its axes")
    for axis, (start, length) in enumerate(zip(starts, lengths)):
        start = start + x.shape[axis] * (start < 0)
        x = narrow(x, axis, start, length + (length == -1) * (x.shape[axis] - start + 1))
    return x


@operation()
def strided_slice(
    input_x: TensorLike, begin: Sizes, end: Sizes, strides: Sizes, begin_mask: int = 0, end_mask: int = 0,
    ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0,
) -> Tensor:  # fmt: skip
    """A subscript, spelled out: bit i of a mask says what item i is in place of `begin:end:stride`."""
    bounds = as_tuple(begin), as_tuple(end), as_tuple(strides)
    if len(set(map(len, bounds))) != 1:
        raise ValueError("`begin`, `end` and `strides` must be equally long")

    def item(bit: int, start: Size, stop: Size, step: Size) -> object:
        if (ellipsis_mask | new_axis_mask | shrink_axis_mask) & bit:
            return ... if ellipsis_mask & bit else None if new_axis_mask & bit else start
        return slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step)

    return as_tensor(input_x)[tuple(item(1 << i, *parts) for i, parts in enumerate(zip(*bounds)))]


@tensor_method("select")
def _select_method(self: Tensor, dim: int | Tensor, index: TensorLike) -> Tensor:
    """One slice along an axis. The older form, `x.select(condition, y)`, is `where`."""
    return WHERE(dim, self, index) if isinstance(dim, Tensor) else self[along(axis_of(self, dim), index)]


@operation(method=True)
def select_scatter(input: TensorLike, src: TensorLike, axis: int, index: int) -> Tensor:
    """The tensor with `src` in place of the slice at one index of an axis."""
    return written(as_tensor(input), along(axis_of(input, axis), index), src)


@operation(method=True)
def slice_scatter(
    input: TensorLike, src: TensorLike, axis: int = 0, start: Integer | None = None,
    end: Integer | None = None, step: int = 1,
) -> Tensor:  # fmt: skip
    """The tensor with `src` in place of `start:end:step` along an axis."""
    return written(as_tensor(input), along(axis_of(input, axis), slice(start, end, step)), src)


# Positions


@operation(method=True, operator=True, settings=("seq_dim", "batch_dim"))
def reverse_sequence(x: TensorLike, seq_lengths: TensorLike, seq_dim: int = 0, batch_dim: int = 0) -> Tensor:
    """Each sequence of a batch, with its first so many elements in reverse order."""
    rows = moveaxis(x, (batch_dim, seq_dim), (0, 1))
    require_same_shape("`seq_lengths`", known_shape(seq_lengths), known_shape(rows)[:1])
    lengths, steps = IN_RANGE(seq_lengths, rows.shape[1] + 1, what="length")[:, None], IOTA(rows.shape[1])
    turned = rows[IOTA(rows.shape[0])[:, None], WHERE(steps < lengths, lengths - 1 - steps, steps)]
    return moveaxis(turned, (0, 1), (batch_dim, seq_dim))


def unravelled(flat: Tensor, shape: Sequence[Size]) -> Tensors:
    """Positions that are counted row by row, as a position on each axis."""
    return tuple(flat // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


@operator_class()
def UnravelIndex(indices: TensorLike, dims: Sizes) -> Tensor:
    """Positions that are counted row by row in the shape `dims`, as a row of positions for each axis."""
    shape = as_tuple(dims)
    return stack(unravelled(IN_RANGE(indices, math.prod(shape), what="index"), shape))


@operation()
def cartesian_prod(*inputs: TensorLike) -> Tensor:
    """A row for each way to take one element from each vector."""
    vectors = [require_rank("cartesian_prod", each, 1) for each in inputs]
    sizes = [each.size for each in vectors]
    return stack([each[at] for each, at in zip(vectors, unravelled(IOTA(math.prod(sizes)), sizes))], 1)


@operation()
def combinations(input: TensorLike, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to take `r` elements of a vector, in their order."""
    x, [r] = require_rank("combinations", input, 1), whole_numbers("r", r, 1, least=0)
    ways = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return x[np.array([*ways(range(len(x)), r)], np.int64).reshape(-1, r)] if r else x[:0]


def _axis_numbers(src_format: str, dst_format: str) -> Tensor:
    if sorted(src_format) != sorted(set(dst_format)):
        raise ValueError(
            f"the formats {src_format!r} and {dst_format!r} must have the same letters, once each"
        )
    return Tensor([*map(dst_format.index, src_format)])


@operator_class()
def DataFormatDimMap(input_x: TensorLike, *, src_format: str = "NHWC", dst_format: str = "NCHW") -> Tensor:
    """For axes of one layout, their numbers in another."""
    return Tensor(gather(_axis_numbers(src_format, dst_format), input_x, 0), as_tensor(input_x).dtype)


@operator_class()
def DataFormatVecPermute(
    input_x: TensorLike, *, src_format: str = "NHWC", dst_format: str = "NCHW"
) -> Tensor:
    """A row for each axis of one layout, in the order of another."""
    require_same_shape("the first axis", known_shape(input_x)[:1], (len(src_format),))
    return gather(input_x, _axis_numbers(dst_format, src_format), 0)
