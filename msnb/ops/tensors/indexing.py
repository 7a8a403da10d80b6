"""Picking elements out, and putting them in. None of these changes its input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core.broadcasting import full
from msnb.core.tensor import Size, as_tensor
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
from msnb.ops.methods import tensor_method
from msnb.ops.tensors.arrays import moveaxis, ravel, stack
from msnb.primitives import OPS, Parameter, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE, added_at, along, written
from msnb.primitives.matrices import offsets
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE

__all__ = [
    "argwhere", "diag", "diag_embed", "diagflat", "diagonal", "embedding", "gather", "gather_d",
    "gather_elements", "gather_nd", "index_add", "index_fill", "index_select", "masked_select", "narrow",
    "nonzero", "scatter", "scatter_nd", "select_scatter", "slice_scatter", "strided_slice", "take",
    "tensor_scatter_add", "tensor_scatter_elements", "tensor_scatter_sub", "tensor_scatter_update",
    "tensor_slice", "tril", "triu", "unsorted_segment_max", "unsorted_segment_min", "unsorted_segment_prod",
    "unsorted_segment_sum",
]  # fmt: skip


def _integers(indices: Any) -> Any:
    """As a subscript, booleans would be taken for a mask."""
    indices = as_tensor(indices)
    if not dtypes.is_integer(indices.dtype):
        raise TypeError(f"indices must be integers, not {indices._tensor_type}")
    return indices


def _grid(shape: Sequence[Size], trailing: int = 0) -> list[Any]:
    """For each axis, the positions on it, shaped to broadcast against `shape` and `trailing` more axes."""
    return [RESHAPE(IOTA(n), n, *[1] * (len(shape) - axis - 1 + trailing)) for axis, n in enumerate(shape)]


def gather(input_params: Any, input_indices: Any, axis: int, batch_dims: int = 0) -> Any:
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


@tensor_method()
def index_select(input: Any, axis: int, index: Any) -> Any:
    return gather(input, require_rank("the index of index_select", index, 1), axis)


def _elementwise_subscript(x: Any, dim: int, index: Any) -> tuple[Any, ...]:
    index = _integers(require_rank(f"the index for {as_tensor(x)._tensor_type}", index, as_tensor(x).ndim))
    subscript = _grid(index.shape)
    subscript[axis_of(x, dim)] = index
    return tuple(subscript)


@tensor_method()
def gather_elements(input: Any, dim: int, index: Any) -> Any:
    """For `dim` 1: result[i, j] = input[i, index[i, j]]."""
    return as_tensor(input)[_elementwise_subscript(input, dim, index)]


gather_d = gather_elements


@tensor_method("gather")
def _gather_method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
    """MindSpore has both `x.gather(dim, index)` and `x.gather(indices, axis)`."""
    is_by_element = (
        "index" in kwargs or len(args) == 2 and isinstance(args[0], int) and not isinstance(args[1], int)
    )
    return (gather_elements if is_by_element else gather)(self, *args, **kwargs)


def _coordinates(indices: Any) -> tuple[Any, ...]:
    """The last axis of `indices` holds a position on each of the first axes of some tensor."""
    return tuple(_integers(require_rank("a tensor of coordinates", indices, at_least=1)).unbind(-1))


@tensor_method()
def gather_nd(input_x: Any, indices: Any) -> Any:
    return as_tensor(input_x)[_coordinates(indices)]


def take(input: Any, index: Any) -> Any:
    return gather(ravel(input), index, 0)


@tensor_method("take")
def _take_method(self: Tensor, indices: Any, axis: int | None = None, mode: str = "raise") -> Any:
    x, axis = (ravel(self), 0) if axis is None else (self, axis_of(self, axis))
    indices, size = _integers(indices), x.shape[axis]
    if choice("mode", mode, "raise", "wrap", "clip") != "raise":
        indices = indices % size if mode == "wrap" else indices.clamp(0, size - 1)
    return gather(x, indices, axis)


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Any:
    """The rows of `weight` at these ids. The row at `padding_idx` gets no gradient."""
    table = require_rank("the table of an embedding", weight, 2)
    ids = IN_RANGE(input, table.shape[0], what="id")
    rows = table[ids]
    if padding_idx is None:
        return rows
    padding = IN_RANGE(padding_idx + table.shape[0] * (padding_idx < 0), table.shape[0], what="`padding_idx`")
    return WHERE((ids == padding)[..., None], OPS["stop_gradient"](rows), rows)


@tensor_method()
def masked_select(input: Any, mask: Any) -> Any:
    x = WHERE(mask, input, False)  # which broadcasts the two together
    return ravel(x)[ravel(BROADCAST_TO(mask, *x.shape))]


@tensor_method()
def nonzero(input: Any, *, as_tuple: bool = False) -> Any:
    """The position of each element that is not zero: as rows of a matrix, or as a vector for each axis."""
    x = require_rank("nonzero", input, at_least=1)
    flat = IOTA(x.size)[ravel(x != 0)]
    positions = tuple(flat // math.prod(x.shape[axis + 1 :]) % size for axis, size in enumerate(x.shape))
    return positions if as_tuple else stack(positions, 1)


@tensor_method()
def argwhere(input: Any) -> Any:
    return nonzero(input)


# Slices


@tensor_method()
def narrow(input: Any, axis: int, start: Any, length: Any) -> Any:
    x, axis, start, length = as_tensor(input), axis_of(input, axis), as_number(start), as_number(length)
    start = start + x.shape[axis] * (start < 0)
    fits = (start >= 0) & (length >= 0) & (start + length <= x.shape[axis])
    if fits is False:
        raise ValueError(f"{length} elements from {start} on do not fit in axis {axis} of {x._tensor_type}")
    if fits is not True:
        x = OPS["required"](x, Tensor(fits), message=f"the slice does not fit in axis {axis}")
    return x[along(axis, slice(start, start + length))]


def tensor_slice(input_x: Any, begin: Any, size: Any) -> Any:
    """`ops.slice`. A size of -1 runs to the end."""
    x, starts, lengths = Tensor(input_x), as_tuple(begin), as_tuple(size)
    if not len(starts) == len(lengths) == x.ndim:
        raise ValueError(f"slicing {x._tensor_type} needs a beginning and a size for each of its axes")
    for axis, (start, length) in enumerate(zip(starts, lengths)):
        start = start + x.shape[axis] * (start < 0)
        x = narrow(x, axis, start, length + (length == -1) * (x.shape[axis] - start + 1))
    return x


def strided_slice(
    input_x: Any, begin: Any, end: Any, strides: Any, begin_mask: int = 0, end_mask: int = 0,
    ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0,
) -> Any:  # fmt: skip
    """A subscript, spelled out: bit i of a mask says what item i is in place of `begin:end:stride`."""
    bounds = as_tuple(begin), as_tuple(end), as_tuple(strides)
    if len(set(map(len, bounds))) != 1:
        raise ValueError("`begin`, `end` and `strides` must be equally long")

    def item(bit: int, start: Any, stop: Any, step: Any) -> Any:
        if (ellipsis_mask | new_axis_mask | shrink_axis_mask) & bit:
            return ... if ellipsis_mask & bit else None if new_axis_mask & bit else start
        return slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step)

    return as_tensor(input_x)[tuple(item(1 << i, *parts) for i, parts in enumerate(zip(*bounds)))]


@tensor_method("select")
def _select_method(self: Tensor, dim: Any, index: Any) -> Any:
    """One slice along an axis. The older form, `x.select(condition, y)`, is `where`."""
    return WHERE(dim, self, index) if isinstance(dim, Tensor) else self[along(axis_of(self, dim), index)]


@tensor_method()
def select_scatter(input: Any, src: Any, axis: int, index: int) -> Any:
    return written(as_tensor(input), along(axis_of(input, axis), index), src)


@tensor_method()
def slice_scatter(
    input: Any, src: Any, axis: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    return written(as_tensor(input), along(axis_of(input, axis), slice(start, end, step)), src)


# Scattering


def tensor_scatter_elements(
    input_x: Any, indices: Any, updates: Any, axis: int = 0, reduction: str = "none"
) -> Any:
    """The opposite of `gather_elements`. Of repeated indices the last wins, unless `reduction` is "add"."""
    put = added_at if choice("reduction", reduction, "none", "add") == "add" else written
    updates = as_tensor(updates)
    updates = updates[tuple(map(slice, as_tensor(indices).shape))] if updates.ndim else updates
    return put(as_tensor(input_x), _elementwise_subscript(input_x, axis, indices), updates)


@tensor_method()
def scatter(input: Any, axis: int, index: Any, src: Any) -> Any:
    return tensor_scatter_elements(input, index, src, axis)


def tensor_scatter_update(input_x: Any, indices: Any, updates: Any) -> Any:
    return written(as_tensor(input_x), _coordinates(indices), updates)


def tensor_scatter_add(input_x: Any, indices: Any, updates: Any) -> Any:
    return added_at(as_tensor(input_x), _coordinates(indices), updates)


@tensor_method("scatter_sub")
def tensor_scatter_sub(input_x: Any, indices: Any, updates: Any) -> Any:
    return tensor_scatter_add(input_x, indices, -as_tensor(updates))


@tensor_method("scatter_add")
def _scatter_add_method(self: Tensor, dim: Any, index: Any, src: Any = None) -> Any:
    """MindSpore has both `x.scatter_add(dim, index, src)` and `x.scatter_add(indices, updates)`."""
    return (
        tensor_scatter_add(self, dim, index)
        if src is None
        else tensor_scatter_elements(self, index, src, dim, "add")
    )


def scatter_nd(indices: Any, updates: Any, shape: Any) -> Any:
    return tensor_scatter_add(full(as_tuple(shape), 0, as_tensor(updates).dtype), indices, updates)


@tensor_method()
def index_fill(x: Any, axis: int, index: Any, value: Any) -> Any:
    return written(as_tensor(x), along(axis_of(x, axis), _integers(index)), value)


@tensor_method("index_put")
def _index_put(self: Tensor, indices: Sequence[Any], values: Any, accumulate: bool = False) -> Any:
    return (added_at if accumulate else written)(self, tuple(indices), values)


def index_add(x: Any, indices: Any, y: Any, axis: int) -> Any:
    """`x` with `y` added at these indices of an axis. As in MindSpore, a Parameter is written."""
    result = added_at(as_tensor(x), along(axis_of(x, axis), _integers(indices)), y)
    return OPS["Assign"](x, result) if isinstance(x, Parameter) else result


def _segments(x: Any, segment_ids: Any, num_segments: Any) -> Any:
    """The slices of `x` and their ids, with one more segment for the negative ids, which are left out."""
    x, ids, count = as_tensor(x), _integers(segment_ids), as_number(num_segments)
    require_same_shape("`segment_ids`", known_shape(ids), known_shape(x)[: ids.ndim])
    ids = WHERE(ids < 0, count, IN_RANGE(OPS["maximum"](Tensor(ids, int), 0), count, what="segment id"))
    return RESHAPE(x, ids.size, *x.shape[ids.ndim :]), ravel(ids), count


def unsorted_segment_sum(input_x: Any, segment_ids: Any, num_segments: Any) -> Any:
    slices, ids, count = _segments(input_x, segment_ids, num_segments)
    return added_at(full((count + 1, *slices.shape[1:]), 0, slices.dtype), ids, slices)[:-1]


def _by_segment(op: str, x: Any, segment_ids: Any, num_segments: Any) -> Any:
    slices, ids, count = _segments(x, segment_ids, num_segments)
    limits = (np.finfo if slices.dtype in dtypes.float_ else np.iinfo)(slices.dtype.dtype)
    neutral = np.array({"max": limits.min, "min": limits.max, "prod": 1}[op], slices.dtype.dtype)
    belongs = (IOTA(count)[:, None] == ids)[(..., *[None] * (slices.ndim - 1))]
    return OPS[op](WHERE(belongs, slices, neutral), axes=(1,), keepdims=False)


@tensor_method()
def unsorted_segment_max(x: Any, segment_ids: Any, num_segments: Any) -> Any:
    return _by_segment("max", x, segment_ids, num_segments)


@tensor_method()
def unsorted_segment_min(x: Any, segment_ids: Any, num_segments: Any) -> Any:
    return _by_segment("min", x, segment_ids, num_segments)


@tensor_method()
def unsorted_segment_prod(x: Any, segment_ids: Any, num_segments: Any) -> Any:
    return _by_segment("prod", x, segment_ids, num_segments)


# Diagonals and triangles


@tensor_method()
def tril(input: Any, diagonal: int = 0) -> Any:
    x = require_rank("tril", input, at_least=2)
    return WHERE(offsets(*x.shape[-2:]) <= diagonal, x, False)


@tensor_method()
def triu(input: Any, diagonal: int = 0) -> Any:
    x = require_rank("triu", input, at_least=2)
    return WHERE(offsets(*x.shape[-2:]) >= diagonal, x, False)


def diagonal(input: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    x = moveaxis(input, (dim1, dim2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    positions = IOTA(smaller(*x.shape[-2:]))
    return x[..., positions, positions]


@tensor_method("diagonal")
def _diagonal_method(self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return diagonal(self, offset, axis1, axis2)


def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    x = require_rank("diag_embed", input, at_least=1)
    positions, order = IOTA(x.shape[-1]), x.shape[-1] + abs(offset)
    subscript = ..., positions + max(-offset, 0), positions + max(offset, 0)
    return moveaxis(
        written(full((*x.shape[:-1], order, order), 0, x.dtype), subscript, x), (-2, -1), (dim1, dim2)
    )


@tensor_method()
def diagflat(input: Any, offset: int = 0) -> Any:
    return diag_embed(ravel(input), offset)


@tensor_method()
def diag(input: Any) -> Any:
    """A tensor of twice the rank, with `input` on its diagonal. To read a diagonal, use `diagonal`."""
    return RESHAPE(diagflat(input), *as_tensor(input).shape * 2)
