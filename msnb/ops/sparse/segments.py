"""Combining the slices of a tensor by segment. Each slice has the id of its segment."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Callable

import numpy as np

from msnb.core.broadcasting import full
from msnb.core.promotion import works_in_float32
from msnb.core.tensor import Integer, Size, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_number,
    known_shape,
    require_rank,
    require_same_shape,
    required,
)
from msnb.ops.declaring import operation, operator_class
from msnb.ops.tensors.arrays import ravel
from msnb.ops.tensors.indexing import gather, integers
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE, added_at, written
from msnb.primitives.shapes import IOTA, RESHAPE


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
