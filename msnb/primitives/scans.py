"""Primitives that run along one axis: cumulative ones, and sorting."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.broadcasting import full
from msnb.core.data import Array
from msnb.core.errors import ShapeError
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait, each
from msnb.core.rules.batching import BatchedCall, by_loop, padded
from msnb.core.rules.factors import axes_of, named
from msnb.core.rules.forward import of_first, total
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.types import TensorType
from msnb.primitives.accumulation import running, running_dtype
from msnb.primitives.elementwise import ISNAN, MINIMUM, WHERE
from msnb.primitives.indexing import along
from msnb.primitives.reductions import along_axis_type
from msnb.primitives.shapes import CONCAT, IOTA


def flipped(x: Tensor, axis: int) -> Any:
    return x[along(axis, slice(None, None, -1))]


def shifted(x: Tensor, axis: int, first: Any) -> Any:
    """Each element moves one place on along the axis. `first` comes in, and the last one drops out."""
    edge = full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), first, x.dtype)
    return CONCAT(edge, x, axis=axis)[along(axis, slice(None, -1))]


def _recurrence(factors: Array, terms: Array, axis: int) -> Array:
    result = np.array(terms, running_dtype(terms, axis))
    y, a = np.moveaxis(result, axis, 0), np.moveaxis(factors, axis, 0)
    for i in range(1, len(y)):
        y[i] += a[i] * y[i - 1]
    return result.astype(terms.dtype, copy=False)


def _carried_back(g: Tensor, factors: Tensor, axis: int) -> Any:
    """s[i] = g[i] + factors[i + 1] * s[i + 1]: all that depends on element i of a recurrence."""
    return flipped(RECURRENCE(shifted(flipped(factors, axis), axis, 0), flipped(g, axis), axis=axis), axis)


def _sortable(x: Array) -> Array:
    """NumPy does not put the NaNs of bfloat16 last."""
    return x.astype(np.float32) if dtypes.is_half(x.dtype) else x


def _argsort(x: Array, axis: int, descending: bool) -> Array:
    """Equal elements keep their order, in either direction. NaN counts as the largest."""
    if not descending:
        return np.argsort(_sortable(x), axis, kind="stable").astype(np.int64, copy=False)
    order: Array = x.shape[axis] - 1 - np.flip(_argsort(np.flip(x, axis), axis, False), axis)
    return order


def _search_type(ordered: TensorType, values: TensorType, *, side: str) -> TensorType:
    if len(ordered.shape) != 1:
        raise ShapeError("cannot search {0}", "It must be a vector.")
    return TensorType(dtypes.int64.dtype, values.shape)


def _recurrence_tangent(tangents: Any, out: Tensor, factors: Tensor, terms: Tensor, axis: int) -> Any:
    of_factors, of_terms = tangents
    through_factors = None if of_factors is None else of_factors * shifted(out, axis, 0)
    return RECURRENCE(factors, total([through_factors, of_terms]), axis=axis)


def _batched_search(call: BatchedCall) -> Any:
    """If each example has its own vector, all of them are bisected in step. NaN counts as the largest."""
    ordered, values = call.operands
    if not call.is_batched[0]:
        return call.apply(ordered, values)
    if not isinstance(count := ordered.shape[1], int):  # nor, then, is the number of steps known
        return by_loop(call)
    values = call.whole(1)
    examples, passed = padded(IOTA(call.size), values.ndim - 1), full(values.shape, 0, dtypes.int64)
    for bit in reversed(range(count.bit_length())):
        further = MINIMUM(passed + (1 << bit), count)
        met = ordered[examples, further - 1]
        if call.node.attrs["side"] == "left":
            is_before = (met < values) | ISNAN(values) & ~ISNAN(met)
        else:
            is_before = (met <= values) | ISNAN(values)
        passed = WHERE(is_before, further, passed)
    return passed


CUMSUM: Op = Op(
    "cumsum",
    Kind.ALONG_AXIS,
    along_axis_type,
    lambda x, axis: running(np.add, x, axis),
    each(lambda g, out, x, axis: flipped(CUMSUM(flipped(g, axis), axis=axis), axis)),
    linear=1,
)

CUMPROD = Op(
    "cumprod",
    Kind.ALONG_AXIS,
    along_axis_type,
    lambda x, axis: running(np.multiply, x, axis),
    each(lambda g, out, x, axis: shifted(out, axis, 1) * _carried_back(g, x, axis)),
    # Neither rule divides by x, which may be 0.
    forward=of_first(lambda t, out, x, axis: RECURRENCE(x, t * shifted(out, axis, 1), axis=axis)),
    traits=Trait.HOLOMORPHIC,
)

# y[i] = factors[i] * y[i - 1] + terms[i]
RECURRENCE: Op = Op(
    "recurrence",
    Kind.ALONG_AXIS,
    lambda factors, terms, axis: along_axis_type(terms, axis=axis),
    _recurrence,
    each(
        lambda g, out, factors, terms, axis: shifted(out, axis, 0) * _carried_back(g, factors, axis),
        lambda g, out, factors, terms, axis: _carried_back(g, factors, axis),
    ),
    prepare=promotion.common,
    forward=_recurrence_tangent,
    traits=Trait.HOLOMORPHIC,
)

# These three find positions. Indexing by the positions gives the values, and their gradient.
RUNNING_MAX = Op(
    "running_max",
    Kind.ALONG_AXIS,
    along_axis_type,
    lambda x, axis: np.maximum.accumulate(x, axis),
    NO_GRADIENT,
)

ARGSORT = Op(
    "argsort",
    Kind.ALONG_AXIS,
    lambda x, axis, descending: TensorType(dtypes.int64.dtype, along_axis_type(x, axis=axis).shape),
    _argsort,
    NO_GRADIENT,
    traits=Trait.POSITIONS,
)

SEARCHSORTED = Op(
    "searchsorted",
    Kind.OTHER,
    _search_type,
    lambda ordered, values, side: np.searchsorted(_sortable(ordered), _sortable(values), side).astype(
        np.int64
    ),
    NO_GRADIENT,
    prepare=promotion.common,
    traits=Trait.POSITIONS,
    batch=_batched_search,
    factors=lambda node, makers: named(node, [[None], axes_of(node.outputs[0])], axes_of(node.outputs[0])),
)
