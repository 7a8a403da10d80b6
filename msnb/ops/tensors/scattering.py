"""Putting elements into a copy of a tensor, and gathering slices into segments."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core import dispatch
from msnb.core.broadcasting import full
from msnb.core.promotion import works_in_float32
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import Integer, Numeric, Size, Sizes, TensorLike, Tensors, as_tensor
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
)
from msnb.ops.declaring import in_place_method, operation, operator_class, tensor_method
from msnb.ops.tensors.arrays import ravel, stack
from msnb.ops.tensors.indexing import coordinates_in, elementwise_subscript, gather, integers
from msnb.primitives import OPS, Parameter, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE, added_at, along, written
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE

# Each way to put updates into a tensor is `put(x, subscript, updates)`, and gives a new tensor.

Put = Callable[[Any, Any, Any], Any]


@branches_on_tensors
def one_by_one(
    combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, subscript: Tensors, updates: Tensor
) -> Tensor:
    """In order, so that an index given twice takes in both of its updates."""
    for number in range(updates.shape[0]):
        place = tuple(indices[number] for indices in subscript)
        x = written(x, place, combine(x[place], updates[number]))
    return x


def _combining(combine: Callable[[Any, Any], Any]) -> Put:
    return lambda x, subscript, updates: invoke(one_by_one, combine, x, subscript, updates)


def _divided(x: Tensor, y: Tensor) -> Tensor:
    """A quotient of integers is cut towards zero when it is written."""
    return x / y if dtypes.is_inexact(x.dtype) else (x - OPS["fmod"](x, y)) // y


_PUTS: dict[str, Put] = {
    "Update": written,
    "Add": added_at,
    "Sub": lambda x, subscript, updates: added_at(x, subscript, -updates),
    "Mul": _combining(operator.mul),
    "Div": _combining(_divided),
    "Max": _combining(OPS["maximum"]),
    "Min": _combining(OPS["minimum"]),
}


def scattered(way: str, target: Tensor, indices: TensorLike, updates: TensorLike) -> Tensor:
    """A new tensor. The last axis of `indices` holds a position on each of the first axes of `target`."""
    put, coordinates = _PUTS[way], as_tensor(indices)
    if not dtypes.is_integer(coordinates.dtype):
        raise TypeError(f"indices must be integers, not {coordinates.dtype}")
    depth = coordinates._tensor_type.shape[-1] if coordinates.ndim else None
    if not depth or depth > target.ndim:
        raise ValueError(
            f"{dispatch.describe(coordinates)} holds no positions in {dispatch.describe(target)}"
        )
    updates = Tensor(updates, target.dtype)
    shape = coordinates._tensor_type.shape[:-1] + target._tensor_type.shape[depth:]
    given = updates._tensor_type.shape
    if len(given) != len(shape) or any(m != n and None not in (m, n) for m, n in zip(given, shape)):
        raise ValueError(f"these indices need updates of shape {list(shape)}, not {list(given)}")
    coordinates = RESHAPE(coordinates, math.prod(coordinates.shape[:-1]), depth)
    updates = RESHAPE(updates, coordinates.shape[0], *target.shape[depth:])
    return put(target._read(), tuple(coordinates[:, axis] for axis in range(depth)), updates)


@operation()
def tensor_scatter_elements(
    input_x: TensorLike, indices: TensorLike, updates: TensorLike, axis: int = 0, reduction: str = "none"
) -> Tensor:
    """The opposite of `gather_elements`. Of repeated indices the last wins, unless `reduction` is "add"."""
    put = added_at if choice("reduction", reduction, "none", "add") == "add" else written
    updates = as_tensor(updates)
    updates = updates[tuple(map(slice, as_tensor(indices).shape))] if updates.ndim else updates
    return put(as_tensor(input_x), elementwise_subscript(input_x, axis, indices), updates)


@operation(method=True, mint=True)
def scatter(input: TensorLike, axis: int, index: TensorLike, src: TensorLike) -> Tensor:
    """The tensor with elements of `src` where `index` says: the opposite of `gather_elements`."""
    return tensor_scatter_elements(input, index, src, axis)


@in_place_method("scatter_")
def _scatter_method(
    self: Tensor, dim: int, index: TensorLike, src: TensorLike | None = None, *, reduce: str | None = None,
    value: Numeric | None = None,
) -> Tensor:  # fmt: skip
    """Elements of `src`, or one `value`, where `index` says. `reduce` may "add" or "multiply" them in."""
    given = [each for each in (src, value) if each is not None]
    if len(given) != 1:
        raise TypeError("scatter_() takes either `src` or `value`")
    if choice("reduce", reduce, None, "none", "add", "multiply") != "multiply":
        return tensor_scatter_elements(self, index, given[0], dim, reduce or "none")
    shape, factors = as_tensor(index).shape, Tensor(given[0], self.dtype)
    factors = factors[tuple(map(slice, shape))] if factors.ndim else BROADCAST_TO(factors, *shape)
    places = [BROADCAST_TO(each, *shape) for each in elementwise_subscript(self, dim, index)]
    return scattered("Mul", self, stack(places, -1), factors)


@operator_class()
def ScatterAddWithAxis(
    input_x: TensorLike, indices: TensorLike, updates: TensorLike, *, axis: int = 0
) -> Tensor:
    """The tensor with `updates` added where `indices` says: the opposite of `GatherD`."""
    return tensor_scatter_elements(input_x, indices, updates, axis, "add")


@operation(operator=True)
def tensor_scatter_update(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor with `updates` at the coordinates that the last axis of `indices` holds."""
    return written(as_tensor(input_x), coordinates_in(indices), updates)


@operation(operator=("TensorScatterAdd", "ScatterNonAliasingAdd"))
def tensor_scatter_add(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor with `updates` added at the coordinates that the last axis of `indices` holds."""
    return added_at(as_tensor(input_x), coordinates_in(indices), updates)


@operation(method="scatter_sub", operator=True)
def tensor_scatter_sub(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor with `updates` subtracted at the coordinates that the last axis of `indices` holds."""
    return tensor_scatter_add(input_x, indices, -as_tensor(updates))


@operation(method="scatter_mul", operator=True)
def tensor_scatter_mul(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor, multiplied by `updates` at the coordinates that the last axis of `indices` holds."""
    return scattered("Mul", as_tensor(input_x), indices, updates)


@operation(method="scatter_div", operator=True)
def tensor_scatter_div(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor, divided by `updates` at the coordinates that the last axis of `indices` holds."""
    return scattered("Div", as_tensor(input_x), indices, updates)


@operation(method="scatter_max", operator=True)
def tensor_scatter_max(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor, raised to at least `updates` at the coordinates that the last axis of `indices` holds."""
    return scattered("Max", as_tensor(input_x), indices, updates)


@operation(method="scatter_min", operator=True)
def tensor_scatter_min(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor, lowered to at most `updates` at the coordinates that the last axis of `indices` holds."""
    return scattered("Min", as_tensor(input_x), indices, updates)


@tensor_method("scatter_add", in_place="scatter_add_")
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


@operation(method=True, in_place=True, operator=True)
def index_fill(x: TensorLike, axis: int, index: TensorLike, value: Numeric) -> Tensor:
    """The tensor with `value` in the slices at these indices of an axis."""
    return written(as_tensor(x), along(axis_of(x, axis), integers(index)), value)


@tensor_method("index_put", in_place="index_put_")
def _index_put(
    self: Tensor, indices: Sequence[TensorLike], values: Tensor, accumulate: bool = False
) -> Tensor:
    """The tensor with `values` at a subscript of one tensor for each axis. `accumulate` adds them."""
    return (added_at if accumulate else written)(self, tuple(indices), values)


@operator_class()
def IndexPut(x1: TensorLike, x2: TensorLike, indices: Sequence[TensorLike], *, accumulate: int = 0) -> Tensor:
    """`x1` with `x2` at a subscript of one tensor for each axis. With `accumulate` 1, it is added."""
    return as_tensor(x1).index_put(indices, as_tensor(x2), bool(choice("accumulate", accumulate, 0, 1)))


@operation(operator=True, settings=("axis", "use_lock", "check_index_bound"))
def index_add(
    x: TensorLike, indices: TensorLike, y: TensorLike, axis: int, use_lock: bool = True,
    check_index_bound: bool = True,
) -> Tensor:  # fmt: skip
    """`x` with `y` added at these indices of an axis. As in MindSpore, a Parameter is written.

    Writes never overlap and indices are always checked, which the last two arguments allow either way.
    """
    result = added_at(as_tensor(x), along(axis_of(x, axis), integers(indices)), y)
    return OPS["Assign"](x, result) if isinstance(x, Parameter) else result


@in_place_method("index_add_")
def _index_added(
    self: Tensor, dim: int, index: TensorLike, source: TensorLike, *, alpha: Numeric = 1
) -> Tensor:
    """The tensor with `alpha * source` added at these indices of an axis."""
    return index_add(Tensor(self), index, alpha * as_tensor(source), dim)


@tensor_method("index_add")
def _index_add_method(
    self: Tensor, indices: Any = None, y: Any = None, axis: Any = None, use_lock: bool = True,
    check_index_bound: bool = True, *, index: TensorLike | None = None, source: TensorLike | None = None,
    alpha: Numeric = 1,
) -> Tensor:  # fmt: skip
    """A sum, by `x.index_add(indices, y, axis)`, or `x.index_add(dim, index, source, alpha=1)`."""
    given: list[Any] = [each for each in (indices, y, axis, index, source) if each is not None]
    if len(given) != 3:
        raise TypeError(
            "index_add() takes indices, a tensor and an axis, or a `dim`, an `index` and a `source`"
        )
    dim, places, terms = given if isinstance(given[0], int) else (given[2], *given[:2])
    return index_add(Tensor(self), places, alpha * as_tensor(terms), dim)


@in_place_method("index_copy_")
def _index_copied(self: Tensor, dim: int, index: TensorLike, tensor: TensorLike) -> Tensor:
    """The tensor with the slices of `tensor` at these indices of an axis."""
    return written(self, along(axis_of(self, dim), integers(index)), tensor)


@in_place_method("put_")
def _put(self: Tensor, index: TensorLike, source: TensorLike, accumulate: bool = False) -> Tensor:
    """The tensor with `source` at these positions, counted row by row. `accumulate` adds it."""
    put = added_at if accumulate else written
    return RESHAPE(put(ravel(self), ravel(integers(index)), ravel(source)), *self.shape)


@operation(ops=False, method=True, in_place=True, operator=True)
def masked_scatter(input: TensorLike, mask: TensorLike, source: TensorLike) -> Tensor:
    """The tensor with the first elements of `source`, in turn, where the mask is true."""
    x, spare = as_tensor(input), ravel(Tensor(source, as_tensor(input).dtype))
    chosen = BROADCAST_TO(mask, *x.shape)
    taken = ravel(chosen).cumsum(0, int)
    taken = required(taken, taken <= spare.size, "`source` has fewer elements than the mask has true ones")
    padded = OPS["concat"](full((1,), 0, x.dtype), spare, axis=0)
    return WHERE(chosen, padded[RESHAPE(taken, *x.shape)], x)


# In spite of their names, these three write nothing.


def _rows(x: TensorLike, v: TensorLike, indices: Sizes) -> Tensor:
    rows = ravel(integers(indices))
    require_same_shape("`v`", known_shape(v), known_shape(rows) + known_shape(x)[1:])
    return rows


@operation(operator=True, settings=("indices",))
def inplace_add(x: TensorLike, v: TensorLike, indices: Sizes) -> Tensor:
    """A copy of `x` with `v` added to these rows."""
    return added_at(as_tensor(x), _rows(x, v, indices), v)


@operation(operator=True, settings=("indices",))
def inplace_sub(x: TensorLike, v: TensorLike, indices: Sizes) -> Tensor:
    """A copy of `x` with `v` subtracted from these rows."""
    return inplace_add(x, -as_tensor(v), indices)


@operation(method=True, operator=True, settings=("indices",))
def inplace_update(x: TensorLike, v: TensorLike, indices: Sizes) -> Tensor:
    """A copy of `x` with `v` in place of these rows."""
    return written(as_tensor(x), _rows(x, v, indices), v)


@operator_class()
def InplaceUpdateV2(x: TensorLike, indices: Sizes, v: TensorLike) -> Tensor:
    """A copy of `x` with `v` in place of these rows."""
    return inplace_update(x, v, indices)


# Segments


def _segments(x: TensorLike, segment_ids: TensorLike, num_segments: Integer) -> tuple[Tensor, Tensor, Size]:
    """The slices of `x` and their ids, with one more segment for the negative ids, which are left out."""
    x, ids, count = as_tensor(x), integers(segment_ids), as_number(num_segments)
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
    limits = (dtypes.finfo if dtypes.is_inexact(slices.dtype) else np.iinfo)(slices.dtype.dtype)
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


# Segments that are numbered in rising order. One that no slice is in gives 0, or 1 for a product.


def _in_order(function: Callable[..., Tensor], x: TensorLike, segment_ids: TensorLike, empty: int) -> Tensor:
    ids = integers(require_rank("`segment_ids`", segment_ids, 1))
    ids = required(ids, (ids[1:] >= ids[:-1]).all() & (ids >= 0), "`segment_ids` must rise, from 0 or more")
    count = ids.amax(initial=-1).item() + 1
    is_used = written(full((count,), False, bool), ids, True)
    return WHERE(is_used[(..., *[None] * (as_tensor(x).ndim - 1))], function(x, ids, count), empty)


@works_in_float32
def _segment_mean(x: TensorLike, ids: Tensor, count: Size) -> Tensor:
    x = as_tensor(x)
    sizes = unsorted_segment_sum(full(ids.shape, 1, int), ids, count).maximum(1)
    total = unsorted_segment_sum(x if dtypes.is_inexact(x.dtype) else x.double(), ids, count)
    return Tensor(total / sizes[(..., *[None] * (x.ndim - 1))], x.dtype)


@operator_class()
def SegmentSum(input_x: TensorLike, segment_ids: TensorLike) -> Tensor:
    """For each segment, the sum of the slices that have its id. The ids are sorted."""
    return _in_order(unsorted_segment_sum, input_x, segment_ids, 0)


@operator_class()
def SegmentMean(input_x: TensorLike, segment_ids: TensorLike) -> Tensor:
    """For each segment, the mean of the slices that have its id. The ids are sorted."""
    return _in_order(_segment_mean, input_x, segment_ids, 0)


@operator_class()
def SegmentMax(input_x: TensorLike, segment_ids: TensorLike) -> Tensor:
    """For each segment, the maximum of the slices that have its id. The ids are sorted."""
    return _in_order(unsorted_segment_max, input_x, segment_ids, 0)


@operator_class()
def SegmentMin(input_x: TensorLike, segment_ids: TensorLike) -> Tensor:
    """For each segment, the minimum of the slices that have its id. The ids are sorted."""
    return _in_order(unsorted_segment_min, input_x, segment_ids, 0)


@operator_class()
def SegmentProd(input_x: TensorLike, segment_ids: TensorLike) -> Tensor:
    """For each segment, the product of the slices that have its id. The ids are sorted."""
    return _in_order(unsorted_segment_prod, input_x, segment_ids, 1)


@operation()
def sparse_segment_mean(x: TensorLike, indices: TensorLike, segment_ids: TensorLike) -> Tensor:
    """For each segment, the mean of those rows `x[indices]` that have its id. The ids are sorted."""
    return _in_order(_segment_mean, gather(x, indices, 0), segment_ids, 0)
