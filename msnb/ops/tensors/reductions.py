"""Reductions and statistics."""

from __future__ import annotations

import builtins
import math
import operator
from typing import Any

import numpy as np

from msnb.core.tensor import Size, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, axis_of, known_shape, larger
from msnb.ops.methods import tensor_method
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import EXP, LOG, SQRT, WHERE
from msnb.primitives.indexing import along
from msnb.primitives.reductions import normalize_axes
from msnb.primitives.shapes import IOTA, RESHAPE

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "count_nonzero", "logsumexp", "max",
    "mean", "min", "nanmean", "nansum", "prod", "std", "std_mean", "sum", "var", "var_mean", "vector_norm",
]  # fmt: skip


def reduce(op: str, input: Any, axis: Any = None, keepdims: bool = False) -> Any:
    if not isinstance(keepdims, int | np.bool_):
        raise TypeError(f"`keepdims` must be True or False, not {keepdims!r}")
    return OPS[op](input, axes=normalize_axes(axis, as_tensor(input).ndim), keepdims=bool(keepdims))


def _widened(input: Any, dtype: Any) -> Any:
    """Booleans and integers are added up and multiplied as int64, unless `dtype` says otherwise."""
    x = as_tensor(input)
    return Tensor(x, dtype or (x.dtype if x.dtype in dtypes.float_ else dtypes.int64))


def _count(x: Any, axis: Any) -> Size:
    return math.prod(x.shape[each] for each in normalize_axes(axis, x.ndim))


def sum(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return reduce("sum", _widened(input, dtype), dim, keepdim)


@tensor_method()
def prod(input: Any, axis: Any = None, keep_dims: bool = False, dtype: Any = None) -> Any:
    return reduce("prod", _widened(input, dtype), axis, keep_dims)


@tensor_method()
def mean(x: Any, axis: Any = None, keep_dims: bool = False, *, dtype: Any = None) -> Any:
    """As in MindSpore, the mean of integers is an integer."""
    x = Tensor(x, dtype)
    if x.dtype in (dtypes.float32, dtypes.float64):
        return sum(x, axis, keep_dims) / _count(x, axis)
    wide = mean(x, axis, keep_dims, dtype=dtypes.float64)  # the sum may not fit, though the mean does
    return Tensor(wide, dtypes.float32 if x.dtype is dtypes.bool_ else x.dtype)


@tensor_method()
def all(input: Any, axis: Any = None, keep_dims: bool = False) -> Any:
    return reduce("all", input, axis, keep_dims)


@tensor_method()
def any(input: Any, axis: Any = None, keep_dims: bool = False) -> Any:
    return reduce("any", input, axis, keep_dims)


def count_nonzero(x: Any, axis: Any = (), keep_dims: bool = False, dtype: Any = dtypes.int32) -> Any:
    return sum(as_tensor(x) != 0, axis, keep_dims, dtype=dtype)


# Extremes


def _extreme(op: str, input: Any, axis: Any, keepdims: bool, initial: Any, where: Any) -> Any:
    x = as_tensor(input)
    if where is not None and where is not True:
        if initial is None:
            raise ValueError("`where` needs an `initial` value, to stand for the elements that it leaves out")
        x = WHERE(where, x, Tensor(initial, x.dtype))
    if initial is None:
        return reduce(op, x, axis, keepdims)
    if builtins.any(known_shape(x)[each] == 0 for each in normalize_axes(axis, x.ndim)):
        return reduce("sum", x, axis, keepdims) + Tensor(initial, x.dtype)
    return OPS[f"{op}imum"](reduce(op, x, axis, keepdims), Tensor(initial, x.dtype))


@tensor_method()
def amax(
    input: Any, axis: Any = None, keepdims: bool = False, *, initial: Any = None, where: Any = None
) -> Any:
    return _extreme("max", input, axis, keepdims, initial, where)


@tensor_method()
def amin(
    input: Any, axis: Any = None, keepdims: bool = False, *, initial: Any = None, where: Any = None
) -> Any:
    return _extreme("min", input, axis, keepdims, initial, where)


@tensor_method()
def aminmax(input: Any, *, axis: Any = 0, keepdims: bool = False) -> Any:
    return amin(input, axis, keepdims), amax(input, axis, keepdims)


def _one_axis(axis: Any) -> int | None:
    return None if axis is None else operator.index(axis)


@tensor_method()
def argmax(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return reduce("argmax", input, _one_axis(dim), keepdim)


@tensor_method()
def argmin(input: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """As in MindSpore, this gives int32 where `argmax` gives int64."""
    return Tensor(reduce("argmin", input, _one_axis(axis), keepdims), dtypes.int32)


def extreme_with_index(op: str, input: Any, axis: Any, keepdims: bool) -> Any:
    """The "max" or "min" along an axis, and where it first is. Only that element gets a gradient."""
    x = Tensor(input)
    index = reduce(f"arg{op}", x, _one_axis(axis), keepdims)
    if x.ndim:
        axis = axis_of(x, axis)
        positions = RESHAPE(IOTA(x.shape[axis]), x.shape[axis], *[1] * (x.ndim - axis - 1))
        x = WHERE(positions == (index if keepdims else index[along(axis, None)]), x, False)
    return reduce("sum", x, axis, keepdims), index


def _values_and_indices(op: str, input: Any, axis: Any, keepdims: bool, initial: Any, where: Any) -> Any:
    if axis is None:
        return _extreme(op, input, None, keepdims, initial, where), Tensor(0)
    if initial is None and where is None:
        return extreme_with_index(op, input, axis, keepdims)
    x = _extreme(
        op,
        as_tensor(input)[..., None],
        -1,
        False,
        initial,
        None if where is None else as_tensor(where)[..., None],
    )
    return extreme_with_index(op, x, axis, keepdims)


def max(
    input: Any, axis: Any = None, keepdims: bool = False, *, initial: Any = None, where: Any = None
) -> Any:
    """The maxima and their indices. With no axis the index is 0, as in MindSpore."""
    return _values_and_indices("max", input, axis, keepdims, initial, where)


def min(
    input: Any, axis: Any = None, keepdims: bool = False, *, initial: Any = None, where: Any = None
) -> Any:
    """The minima and their indices. With no axis the index is 0, as in MindSpore."""
    return _values_and_indices("min", input, axis, keepdims, initial, where)


@tensor_method()
def logsumexp(input: Any, dim: Any, keepdim: bool = False) -> Any:
    x = as_float(input)
    peak = OPS["stop_gradient"](amax(x, dim, True, initial=-math.inf))
    peak = WHERE(OPS["isfinite"](peak), peak, 0)
    return LOG(sum(EXP(x - peak), dim, keepdim)) + sum(peak, dim, keepdim)


# Statistics


def root(x: Any, degree: Any = 2) -> Any:
    """The root of a sum of powers. At 0, where a norm has a corner, the gradient is 0 and not NaN."""
    is_zero = x == 0
    safe = WHERE(is_zero, 1, x)
    return WHERE(is_zero, 0, SQRT(safe) if degree == 2 else safe ** (1 / degree))


def var_mean(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    x = as_float(input)
    wide = Tensor(x, dtypes.float32) if x.dtype is dtypes.float16 else x
    centre = mean(wide, axis, True)
    deviations = wide - centre
    variance = sum(deviations * deviations, axis, keepdims) / larger(_count(x, axis) - ddof, 0)
    return Tensor(variance, x.dtype), Tensor(
        centre if keepdims else RESHAPE(centre, *variance.shape), x.dtype
    )


def std_mean(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    variance, centre = var_mean(input, axis, ddof, keepdims)
    return root(variance), centre


def var(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    return var_mean(input, axis, ddof, keepdims)[0]


def std(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    return root(var(input, axis, ddof, keepdims))


@tensor_method()
def nansum(input: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Any:
    return sum(WHERE(OPS["isnan"](input), 0, input), axis, keepdims, dtype=dtype)


@tensor_method()
def nanmean(input: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Any:
    return nansum(input, axis, keepdims, dtype=dtype) / sum(~OPS["isnan"](input), axis, keepdims)


def vector_norm(x: Any, ord: Any = 2, axis: Any = None, keepdims: bool = False, *, dtype: Any = None) -> Any:
    x = as_float(Tensor(x, dtype))
    if isinstance(ord, str):
        raise ValueError(f"the order of a vector's norm must be a number, not {ord!r}")
    if x.dtype is dtypes.float16:  # whose squares overflow from 256 on
        return Tensor(vector_norm(x, ord, axis, keepdims, dtype=dtypes.float32), x.dtype)
    if ord in (math.inf, -math.inf):
        return reduce("max" if ord > 0 else "min", abs(x), axis, keepdims)
    if ord in (0, 1):
        return sum(abs(x) if ord else x != 0, axis, keepdims, dtype=x.dtype)
    return root(sum(x * x if ord == 2 else abs(x) ** ord, axis, keepdims), ord)
