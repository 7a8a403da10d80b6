"""Primitives that reduce over axes, or normalize along one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.broadcasting import broadcast_like, full
from msnb.core.data import Array
from msnb.core.errors import ShapeError
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait, each
from msnb.core.rules import batching, factors
from msnb.core.rules.batching import BatchedCall
from msnb.core.rules.costs import shape_of
from msnb.core.rules.factors import Factoring, Makers, axes_of, named, without
from msnb.core.rules.forward import of_first
from msnb.core.rules.shards import Shards
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import TensorType
from msnb.primitives.accumulation import summed
from msnb.primitives.elementwise import EXP, ISNAN, LOG, MAXIMUM, WHERE
from msnb.primitives.shapes import CONCAT, IOTA, RESHAPE, TRANSPOSE, normalize_axis

Axes = tuple[int, ...]


def normalize_axes(axis: Any, rank: int) -> Axes:
    """Sorted, non-negative axes from one axis or several. None, and no axes at all, mean every axis."""
    given = list(axis) if isinstance(axis, Iterable) and getattr(axis, "ndim", 1) > 0 else [axis]
    if axis is None or not given:
        return tuple(range(rank))
    axes = [normalize_axis(each_axis, max(rank, 1)) for each_axis in given]
    if len(set(axes)) != len(axes):
        raise ValueError(f"the axes {tuple(given)} name one axis twice")
    return tuple(sorted(axes)) if rank else ()


def reduction(
    name: str,
    kernel: Callable[..., Any],
    rule: Callable[..., Any] | None,
    gives: dtypes.DType | None = None,
    needs_elements: bool = False,
    **fields: Any,
) -> Op:
    """Define an operation with the attributes `axes` and `keepdims`, from its gradient or NO_GRADIENT.

    `fields` are those of `Op`. With `combine`, the reduced axes can be split over devices too.
    """

    def type_rule(x: TensorType, *, axes: Axes, keepdims: bool) -> TensorType:
        if not set(axes) <= set(range(len(x.shape))):
            raise ShapeError(f"{{0}} does not have the axes {axes}")
        if Trait.POSITIONS in op.traits and len(axes) not in (1, len(x.shape)):
            raise ShapeError(f"{name} works over one axis of {{0}} or over all, not over {axes}")
        if needs_elements and any(x.shape[axis] == 0 for axis in axes):
            raise ShapeError(f"cannot take the {name} of {{0}} over an axis with no elements")
        shape = (
            1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes
        )
        return TensorType(gives.dtype if gives else x.dtype, tuple(shape))

    op = Op(name, Kind.REDUCTION, type_rule, kernel, each(rule) if rule else NO_GRADIENT, **fields)
    return op


def _reducing(ufunc: Any) -> Callable[..., Any]:
    return lambda x, axes, keepdims: ufunc.reduce(x, axes, x.dtype, None, keepdims)


def with_axes_kept(reduced: Tensor, x: Tensor, axes: Axes, keepdims: bool) -> Any:
    """A reduction of `x`, shaped so that it broadcasts against `x`."""
    if keepdims or axes == tuple(range(len(axes))):
        return reduced
    return RESHAPE(reduced, *(1 if axis in axes else size for axis, size in enumerate(x.shape)))


def _sum_gradient(g: Tensor, out: Tensor, x: Tensor, axes: Axes, keepdims: bool) -> Any:
    return broadcast_like(with_axes_kept(g, x, axes, keepdims), x)


def _extreme_gradient(g: Tensor, out: Tensor, x: Tensor, axes: Axes, keepdims: bool) -> Any:
    """Tied maxima share the gradient equally."""
    is_extreme = x == with_axes_kept(out, x, axes, keepdims)
    wide = dtypes.float64 if g.dtype is dtypes.float64 else dtypes.float32  # a 0-d `g` takes this dtype
    ties = SUM(Tensor(is_extreme, wide), axes=axes, keepdims=True)
    return WHERE(is_extreme, with_axes_kept(g, x, axes, keepdims) / ties, 0)


def _prod_gradient(g: Tensor, out: Tensor, x: Tensor, axes: Axes, keepdims: bool) -> Any:
    """The product of the other factors. Dividing `out` by each factor would fail where one is zero."""
    order = axes + tuple(axis for axis in range(x.ndim) if axis not in axes)
    moved = TRANSPOSE(x, axes=order)
    factors = RESHAPE(moved, math.prod(moved.shape[: len(axes)]), math.prod(moved.shape[len(axes) :]))
    others = RESHAPE(_products_of_others(factors), *moved.shape)
    return with_axes_kept(g, x, axes, keepdims) * TRANSPOSE(
        others, axes=tuple(map(order.index, range(x.ndim)))
    )


def _products_of_others(rows: Tensor) -> Any:
    """For each row of a matrix, the product of all other rows, by halving."""
    count, width = rows.shape
    if not isinstance(count, int):  # no end to halve towards: multiply each row's others out in full
        is_own = (IOTA(count)[:, None] == IOTA(count))[:, :, None]
        return PROD(WHERE(is_own, 1, rows), axes=(1,), keepdims=False)
    if count <= 1:
        return full(rows.shape, 1, rows.dtype)
    even = CONCAT(rows, full((1, width), 1, rows.dtype), axis=0) if count % 2 else rows
    first, second = even[: (count + 1) // 2], even[(count + 1) // 2 :]
    of_other_pairs = _products_of_others(first * second)
    return CONCAT(of_other_pairs * second, of_other_pairs * first, axis=0)[:count]


def _position_of(find: Callable[..., Any]) -> Callable[..., Any]:
    """Over one axis, or over all of them as if the tensor were flat."""
    return lambda x, axes, keepdims: find(x, axes[0] if len(axes) == 1 else None, keepdims=keepdims).astype(
        np.int64
    )


def _batched_position(call: BatchedCall) -> Any:
    """A position among all of an example's elements is one along their flattened axis."""
    if len(call.node.attrs["axes"]) == 1:
        return batching.over_later_axes(call)
    [x] = call.operands
    found = call.apply(RESHAPE(x, call.size, math.prod(x.shape[1:])), axes=(1,))
    return RESHAPE(found, call.size, *call.result_shape)


def _position_on_shards(extreme: Op, shards: Shards) -> Any:
    """A device that has the extreme gives its position, and any other a larger one."""
    [x], axes = shards.operands, shards.node.attrs["axes"]
    own = extreme(x, axes=axes, keepdims=True)
    # As on one device, the first NaN wins.
    has_it = (own == shards.all_reduce(own, extreme.name)) | ISNAN(own)
    position = shards.run(x) + shards.offset(axes[0]) * math.prod(x.shape[axis] for axis in axes[1:])
    return WHERE(RESHAPE(has_it, *position.shape), position, np.iinfo(np.int64).max)


def _position_factors(extreme: Op, node: Node, makers: Makers) -> Factoring:
    """Of the positions that the devices find, the least is the one that one device would find.

    Positions in a flattened tensor run on only along its first axis, so only that can be split.
    """
    [x], axes = node.inputs, node.attrs["axes"]
    is_sized = None not in (shape_of(x)[axis] for axis in axes)
    names, own = without(axes_of(x), *axes[is_sized:]), functools.partial(_position_on_shards, extreme)
    row: dict[str, Any] = {"consults": (extreme.name,), "row": axes, "watched": axes}
    return named(node, [names], factors.reduced_names(node), axes, reduce="min", on_shards=own, **row)


def _position(name: str, find: Callable[..., Any], extreme: Op) -> Op:
    return reduction(
        name,
        _position_of(find),
        NO_GRADIENT,
        gives=dtypes.int64,
        needs_elements=True,
        traits=Trait.POSITIONS,
        batch=_batched_position,
        factors=functools.partial(_position_factors, extreme),
    )


SUM = reduction("sum", summed, _sum_gradient, combine="sum", linear=1)
PROD = reduction("prod", _reducing(np.multiply), _prod_gradient, combine="prod", traits=Trait.HOLOMORPHIC)
MAX = reduction("max", _reducing(np.maximum), _extreme_gradient, needs_elements=True, combine="max")
MIN = reduction("min", _reducing(np.minimum), _extreme_gradient, needs_elements=True, combine="min")
ARGMAX = _position("argmax", np.argmax, MAX)
ARGMIN = _position("argmin", np.argmin, MIN)
ALL = reduction(
    "all",
    lambda x, axes, keepdims: x.all(axes, keepdims=keepdims),
    NO_GRADIENT,
    gives=dtypes.bool_,
    traits=Trait.COMPLEX,
    combine="min",
)
ANY = reduction(
    "any",
    lambda x, axes, keepdims: x.any(axes, keepdims=keepdims),
    NO_GRADIENT,
    gives=dtypes.bool_,
    traits=Trait.COMPLEX,
    combine="max",
)


def along_axis_type(x: TensorType, *, axis: int) -> TensorType:
    if not 0 <= axis < len(x.shape):
        raise ShapeError(f"{{0}} has no axis {axis}")
    return x


# A row that is all -inf, as a mask can make it, has weights of 0 and no NaN. For that, its maximum counts as
# the lowest finite number, and its total as 1. Any other row's total is at least 1 already.


_largest: Any = np.maximum.reduce  # its stubs want keywords, which take longer


@functools.cache
def _lowest(dtype: dtypes.NumpyDtype) -> Any:
    return np.finfo(dtype).min


def _shifted(x: Array, axis: int) -> Any:
    """Subtracting the maximum changes no softmax, and keeps `exp` from overflowing."""
    wide = x.astype(np.float32) if x.dtype in dtypes.HALVES else x
    return wide - _largest(wide, axis, None, None, True, _lowest(wide.dtype))


def _total(weights: Array, axis: int) -> Any:
    return np.maximum(summed(weights, (axis,), True), 1.0)


def _softmax(x: Array, axis: int) -> Any:
    weights = np.exp(_shifted(x, axis))
    return (weights / _total(weights, axis)).astype(x.dtype, copy=False)


def _log_softmax(x: Array, axis: int) -> Any:
    shifted = _shifted(x, axis)
    return (shifted - np.log(_total(np.exp(shifted), axis))).astype(x.dtype, copy=False)


def _softmax_factors(finish: Callable[..., Any], node: Node, makers: Makers) -> Factoring:
    """The devices that share a row agree on its maximum and its sum. `finish` makes the result from those."""
    names, row = axes_of(node.outputs[0]), (node.attrs["axis"],)

    def on_shards(shards: Shards) -> Any:
        [given] = shards.operands
        x = promotion.widened(given)
        largest = shards.all_reduce(MAX(x, axes=row, keepdims=True), "max")
        weights = EXP(shifted := x - MAXIMUM(largest, float(np.finfo(x.dtype.dtype).min)))
        whole = MAXIMUM(shards.all_reduce(SUM(weights, axes=row, keepdims=True), "sum"), 1)
        return Tensor(finish(shifted, weights, whole), given.dtype)

    return named(node, [names], names, consults=("max", "sum"), row=row, on_shards=on_shards, watched=row)


def _softmax_slope(g: Tensor, out: Tensor, x: Tensor, axis: int) -> Any:
    """The Jacobian is symmetric, so this serves in both directions."""
    return out * (g - SUM(g * out, axes=(axis,), keepdims=True))


SOFTMAX = Op(
    "softmax",
    Kind.ALONG_AXIS,
    along_axis_type,
    _softmax,
    each(_softmax_slope),
    prepare=promotion.floating,
    forward=of_first(_softmax_slope),
    factors=functools.partial(_softmax_factors, lambda shifted, weights, whole: weights / whole),
)

LOG_SOFTMAX = Op(
    "log_softmax",
    Kind.ALONG_AXIS,
    along_axis_type,
    _log_softmax,
    each(lambda g, out, x, axis: g - EXP(out) * SUM(g, axes=(axis,), keepdims=True)),
    prepare=promotion.floating,
    forward=of_first(lambda t, out, x, axis: t - SUM(t * EXP(out), axes=(axis,), keepdims=True)),
    factors=functools.partial(_softmax_factors, lambda shifted, weights, whole: shifted - LOG(whole)),
)
