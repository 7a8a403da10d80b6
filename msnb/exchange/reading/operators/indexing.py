"""Operators that pick elements, or write them."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from msnb import ops
from msnb.core.recording import invoke
from msnb.core.tensor import Size, Tensors
from msnb.exchange.reading.sizes import Numbers, Sizes, as_value, chosen
from msnb.exchange.reading.table import lowers
from msnb.exchange.reading.tensors import UnsupportedError
from msnb.ir import dtypes
from msnb.ops.arguments import axis_of, known_shape
from msnb.ops.tensors.indexing import elementwise_subscript
from msnb.ops.tensors.scattering import one_by_one
from msnb.primitives import OPS, Tensor
from msnb.primitives.indexing import added_at, along, written
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE

_END = 2**62
"""Exporters write "to the end" as a bound of at least this."""


@lowers("Slice")
def _slice(
    x: Tensor, starts: Numbers, ends: Numbers, axes: Numbers | None = None, steps: Numbers | None = None
) -> Tensor:
    subscript, axes = [slice(None)] * x.ndim, tuple(range(len(starts))) if axes is None else axes
    for axis, start, end, step in zip(axes, starts, ends, steps or (1,) * len(starts), strict=True):
        axis = axis_of(x, axis)
        # Going back from before the start, ONNX still takes the first element.
        if not isinstance(step, int) or step < 0:
            start = chosen(step < 0, _at_least(start, -x.shape[axis]), start)
        is_open = isinstance(end, int) and isinstance(step, int) and step > 0 and end >= _END
        subscript[axis] = slice(
            start, None if is_open else end, None if isinstance(step, int) and step == 1 else step
        )
    return x[tuple(subscript)]


def _at_least(number: Size, least: Size) -> Size:
    return chosen(number < least, least, number)


@lowers("Gather")
def _gather(x: Tensor, indices: Any, *, axis: int) -> Tensor:
    is_number = isinstance(indices, Sizes) and not indices.ndim
    return x[along(axis_of(x, axis), indices.items[0] if is_number else as_value(indices))]


lowers("GatherElements")(lambda x, indices, *, axis: ops.gather_elements(x, axis, indices))


def _coordinates(indices: Tensor) -> Tensors:
    if (depth := known_shape(indices)[-1]) is None:
        raise UnsupportedError("a graph has to know how many coordinates each index has")
    return tuple(indices[..., axis] for axis in range(depth))


def _counting(shape: Numbers, axes: int, rank: int) -> Tensors:
    """The position on each of the first axes, as subscripts of this rank."""
    return tuple(RESHAPE(IOTA(shape[axis]), shape[axis], *[1] * (rank - 1 - axis)) for axis in range(axes))


@lowers("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return x[(*_counting(indices.shape, batch_dims, indices.ndim - 1), *_coordinates(indices))]


_COMBINED: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mul": operator.mul, "max": OPS["maximum"], "min": OPS["minimum"],
}  # fmt: skip


def _scattered(x: Tensor, subscript: Tensors, updates: Tensor, reduction: str) -> Tensor:
    if reduction in ("none", "add"):
        return (written if reduction == "none" else added_at)(x, subscript, updates)
    if reduction == "mean":
        counts = added_at(ops.ones(x.shape, dtypes.int64), subscript, 1)
        if dtypes.is_inexact(x.dtype):
            return Tensor(added_at(Tensor(x, dtypes.float64), subscript, updates) / counts, x.dtype)
        # Each term is divided by itself, so that no sum can overflow.
        x, shares = Tensor(x), Tensor(counts, dtypes.uint64 if x.dtype == dtypes.uint64 else None)
        whole = added_at(x // shares, subscript, updates // shares[subscript])
        return Tensor(whole + added_at(x % shares, subscript, updates % shares[subscript]) // shares, x.dtype)
    places = updates.shape[: updates.ndim - x.ndim + len(subscript)]
    flat = tuple(BROADCAST_TO(each, *places).ravel() for each in subscript)
    rows = RESHAPE(updates, math.prod(places), *updates.shape[len(places) :])
    return invoke(one_by_one, _COMBINED[reduction], Tensor(x), flat, rows)


@lowers("ScatterElements", "Scatter")
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    return _scattered(x, elementwise_subscript(x, axis, indices), updates, reduction)


@lowers("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    if subscript := _coordinates(indices):
        return _scattered(x, subscript, updates, reduction)
    return _scattered(x[None], (ops.zeros(indices.shape[:-1], dtypes.int64),), updates, reduction)[0]


@lowers("TensorScatter")
def _write_to_cache(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str
) -> Tensor:
    axis = axis_of(cache, axis)
    *outer, steps = _counting(update.shape, axis + 1, axis + 1)
    steps = steps if starts is None else steps + RESHAPE(starts, -1, *[1] * axis)
    return written(cache, (*outer, steps % cache.shape[axis] if mode == "circular" else steps), update)


@lowers("NonZero")
def _nonzero(x: Tensor) -> Tensor:
    return Tensor(ops.nonzero(x).T if x.ndim else ops.nonzero(x[None]).T[:0], dtypes.int64)


@lowers("Compress")
def _compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    kept = IOTA(condition.shape[0])[condition]
    return x.ravel()[kept] if axis is None else x[along(axis_of(x, axis), kept)]


@lowers("ReverseSequence")
def _reverse(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    return ops.reverse_sequence(x, lengths, time_axis, batch_axis)
