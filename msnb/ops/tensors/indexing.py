"""Picking elements out, and putting them in. None of these changes its input."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core.broadcasting import full
from msnb.core.tensor import (
    Integer,
    Numeric,
    Size,
    Sizes,
    TensorLike,
    TensorOrTuple,
    Tensors,
    as_tensor,
)
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_number,
    as_tuple,
    axis_of,
    choice,
    known_shape,
    require_rank,
    require_same_shape,
    smaller,
)
from msnb.ops.declaring import (
    operation,
    respelled,
    tensor_method,
)
from msnb.ops.tensors.arrays import moveaxis, ravel, stack
from msnb.primitives import OPS, Parameter, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE, added_at, along, written
from msnb.primitives.matrices import offsets
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE


def _integers(indices: TensorLike) -> Tensor:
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
    x, indices, axis = as_tensor(input_params), _integers(input_indices), axis_of(input_params, axis)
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


def _elementwise_subscript(x: TensorLike, dim: int, index: TensorLike) -> Tensors:
    index = _integers(require_rank(f"the index for {as_tensor(x)._tensor_type}", index, as_tensor(x).ndim))
    subscript = _grid(index.shape)
    subscript[axis_of(x, dim)] = index
    return tuple(subscript)


@operation("gather_d", method="gather_elements", operator="GatherD", mint="gather")
def gather_elements(input: TensorLike, dim: int, index: TensorLike) -> Tensor:
    """An element for each index. For `dim` 1: result[i, j] = input[i, index[i, j]]."""
    return as_tensor(input)[_elementwise_subscript(input, dim, index)]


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


def _coordinates(indices: TensorLike) -> Tensors:
    """The last axis of `indices` holds a position on each of the first axes of some tensor."""
    return tuple(_integers(require_rank("a tensor of coordinates", indices, at_least=1)).unbind(-1))


@operation(method=True, operator=True)
def gather_nd(input_x: TensorLike, indices: TensorLike) -> Tensor:
    """The elements or slices at the coordinates that the last axis of `indices` holds."""
    return as_tensor(input_x)[_coordinates(indices)]


@operation(mint=True)
def take(input: TensorLike, index: TensorLike) -> Tensor:
    """The elements at these positions of the flattened tensor."""
    return gather(ravel(input), index, 0)


@tensor_method("take")
def _take_method(self: Tensor, indices: TensorLike, axis: int | None = None, mode: str = "raise") -> Tensor:
    """The slices at these indices. Those out of range "raise", "wrap" or "clip", as `mode` says."""
    x, axis = (ravel(self), 0) if axis is None else (self, axis_of(self, axis))
    indices, size = _integers(indices), x.shape[axis]
    if choice("mode", mode, "raise", "wrap", "clip") != "raise":
        indices = indices % size if mode == "wrap" else indices.clamp(0, size - 1)
    return gather(x, indices, axis)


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
    positions = tuple(flat // math.prod(x.shape[axis + 1 :]) % size for axis, size in enumerate(x.shape))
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
        x = OPS["required"](x, Tensor(fits), message=f"the slice does not fit in axis {axis}")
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


# Scattering


@operation()
def tensor_scatter_elements(
    input_x: TensorLike, indices: TensorLike, updates: TensorLike, axis: int = 0, reduction: str = "none"
) -> Tensor:
    """The opposite of `gather_elements`. Of repeated indices the last wins, unless `reduction` is "add"."""
    put = added_at if choice("reduction", reduction, "none", "add") == "add" else written
    updates = as_tensor(updates)
    updates = updates[tuple(map(slice, as_tensor(indices).shape))] if updates.ndim else updates
    return put(as_tensor(input_x), _elementwise_subscript(input_x, axis, indices), updates)


@operation(method=True, mint=True)
def scatter(input: TensorLike, axis: int, index: TensorLike, src: TensorLike) -> Tensor:
    """The tensor with elements of `src` where `index` says: the opposite of `gather_elements`."""
    return tensor_scatter_elements(input, index, src, axis)


@operation(operator=True)
def tensor_scatter_update(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor with `updates` at the coordinates that the last axis of `indices` holds."""
    return written(as_tensor(input_x), _coordinates(indices), updates)


@operation(operator=True)
def tensor_scatter_add(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor with `updates` added at the coordinates that the last axis of `indices` holds."""
    return added_at(as_tensor(input_x), _coordinates(indices), updates)


@operation(method="scatter_sub", operator=True)
def tensor_scatter_sub(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor with `updates` subtracted at the coordinates that the last axis of `indices` holds."""
    return tensor_scatter_add(input_x, indices, -as_tensor(updates))


@tensor_method("scatter_add")
def _scatter_add_method(self: Tensor, dim: Any, index: TensorLike, src: TensorLike | None = None) -> Tensor:
    """A sum, by `x.scatter_add(dim, index, src)`, or `x.scatter_add(indices, updates)`."""
    return (
        tensor_scatter_add(self, dim, index)
        if src is None
        else tensor_scatter_elements(self, index, src, dim, "add")
    )


@operation(operator=True)
def scatter_nd(indices: TensorLike, updates: TensorLike, shape: Sizes) -> Tensor:
    """Zeros of a shape, with `updates` added at the coordinates that the last axis of `indices` holds."""
    return tensor_scatter_add(full(as_tuple(shape), 0, as_tensor(updates).dtype), indices, updates)


@operation(method=True, operator=True)
def index_fill(x: TensorLike, axis: int, index: TensorLike, value: Numeric) -> Tensor:
    """The tensor with `value` in the slices at these indices of an axis."""
    return written(as_tensor(x), along(axis_of(x, axis), _integers(index)), value)


@tensor_method("index_put")
def _index_put(
    self: Tensor, indices: Sequence[TensorLike], values: Tensor, accumulate: bool = False
) -> Tensor:
    """The tensor with `values` at a subscript of one tensor for each axis. `accumulate` adds them."""
    return (added_at if accumulate else written)(self, tuple(indices), values)


@operation(operator=True, settings=("axis",))
def index_add(x: TensorLike, indices: TensorLike, y: TensorLike, axis: int) -> Tensor:
    """`x` with `y` added at these indices of an axis. As in MindSpore, a Parameter is written."""
    result = added_at(as_tensor(x), along(axis_of(x, axis), _integers(indices)), y)
    return OPS["Assign"](x, result) if isinstance(x, Parameter) else result


def _segments(x: TensorLike, segment_ids: TensorLike, num_segments: Integer) -> tuple[Tensor, Tensor, Size]:
    """The slices of `x` and their ids, with one more segment for the negative ids, which are left out."""
    x, ids, count = as_tensor(x), _integers(segment_ids), as_number(num_segments)
    require_same_shape("`segment_ids`", known_shape(ids), known_shape(x)[: ids.ndim])
    ids = WHERE(ids < 0, count, IN_RANGE(OPS["maximum"](Tensor(ids, int), 0), count, what="segment id"))
    return RESHAPE(x, ids.size, *x.shape[ids.ndim :]), ravel(ids), count


@operation(operator=True)
def unsorted_segment_sum(input_x: TensorLike, segment_ids: TensorLike, num_segments: Integer) -> Tensor:
    """For each segment, the sum of the slices that have its id. A negative id leaves one out."""
    slices, ids, count = _segments(input_x, segment_ids, num_segments)
    return added_at(full((count + 1, *slices.shape[1:]), 0, slices.dtype), ids, slices)[:-1]


def _by_segment(op: str, x: TensorLike, segment_ids: TensorLike, num_segments: Integer) -> Tensor:
    slices, ids, count = _segments(x, segment_ids, num_segments)
    limits = (np.finfo if slices.dtype in dtypes.float_ else np.iinfo)(slices.dtype.dtype)
    neutral = np.array({"max": limits.min, "min": limits.max, "prod": 1}[op], slices.dtype.dtype)
    belongs = (IOTA(count)[:, None] == ids)[(..., *[None] * (slices.ndim - 1))]
    return OPS[op](WHERE(belongs, slices, neutral), axes=(1,), keepdims=False)


@operation(method=True, operator=True)
def unsorted_segment_max(x: TensorLike, segment_ids: TensorLike, num_segments: Integer) -> Tensor:
    """For each segment, the maximum of the slices that have its id. A negative id leaves one out."""
    return _by_segment("max", x, segment_ids, num_segments)


@operation(method=True, operator=True)
def unsorted_segment_min(x: TensorLike, segment_ids: TensorLike, num_segments: Integer) -> Tensor:
    """For each segment, the minimum of the slices that have its id. A negative id leaves one out."""
    return _by_segment("min", x, segment_ids, num_segments)


@operation(method=True, operator=True)
def unsorted_segment_prod(x: TensorLike, segment_ids: TensorLike, num_segments: Integer) -> Tensor:
    """For each segment, the product of the slices that have its id. A negative id leaves one out."""
    return _by_segment("prod", x, segment_ids, num_segments)


# Diagonals and triangles


@operation(method=True, mint=True, numpy=respelled(k="diagonal"))
def tril(input: TensorLike, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above a diagonal. 0 is the main one, and those above it are positive."""
    x = require_rank("tril", input, at_least=2)
    return WHERE(offsets(*x.shape[-2:]) <= diagonal, x, False)


@operation(method=True, mint=True, numpy=respelled(k="diagonal"))
def triu(input: TensorLike, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below a diagonal. 0 is the main one, and those above it are positive."""
    x = require_rank("triu", input, at_least=2)
    return WHERE(offsets(*x.shape[-2:]) >= diagonal, x, False)


@operation()
def diagonal(input: TensorLike, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy of the diagonal over two axes, as the last axis."""
    x = moveaxis(input, (dim1, dim2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    positions = IOTA(smaller(*x.shape[-2:]))
    return x[..., positions, positions]


@tensor_method("diagonal")
def _diagonal_method(self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A copy of the diagonal over two axes, as the last axis."""
    return diagonal(self, offset, axis1, axis2)


@operation()
def diag_embed(input: TensorLike, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices that have the last axis of `input` on a diagonal."""
    x = require_rank("diag_embed", input, at_least=1)
    positions, order = IOTA(x.shape[-1]), x.shape[-1] + abs(offset)
    subscript = ..., positions + max(-offset, 0), positions + max(offset, 0)
    return moveaxis(
        written(full((*x.shape[:-1], order, order), 0, x.dtype), subscript, x), (-2, -1), (dim1, dim2)
    )


@operation(method=True, numpy=respelled(k="offset"))
def diagflat(input: TensorLike, offset: int = 0) -> Tensor:
    """A matrix that has all the elements on a diagonal."""
    return diag_embed(ravel(input), offset)


@operation(method=True, operator=True)
def diag(input: TensorLike) -> Tensor:
    """A tensor of twice the rank, with `input` on its diagonal. To read a diagonal, use `diagonal`."""
    return RESHAPE(diagflat(input), *as_tensor(input).shape * 2)
