"""NumPy's functions that compute. Most are a declared operation, after NumPy's promotion.

The rest are written out: MindSpore's function of that name has other options, or another meaning for some.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb import numpy as ours
from msnb import ops
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.numpy.interop.operands import (
    FUNCTIONS,
    accumulating,
    alike,
    cast,
    declared,
    dtype_of,
    floating,
    instead_of,
    over,
    promoted,
    require,
    tensor,
    tensors,
)
from msnb.numpy.overrides import OVERRIDES
from msnb.numpy.signals import MAX_PRODUCTS
from msnb.numpy.statistics import variance_where
from msnb.ops.arguments import known_shape
from msnb.ops.tensors.reductions import root

declared(tensors, 1, *(each for each in OVERRIDES if not isinstance(each, np.ufunc)))
declared(tensors, 1, np.argmin, np.count_nonzero, np.argwhere, gives=np.intp)
declared(tensors, 2, np.take_along_axis)
declared(alike, 2, np.append, np.polyval, np.polyadd, np.polysub)
declared(alike, 2, np.searchsorted, gives=np.intp)
declared(floating, 1, np.sinc)
declared(floating, 2, np.isclose)
instead_of(np.tril)(lambda m, k=0: ops.tril(tensor(m), k))
instead_of(np.triu)(lambda m, k=0: ops.triu(tensor(m), k))
instead_of(np.diagflat)(lambda v, k=0: ops.diagflat(tensor(v), k))


# Questions, whose answers are Python's own values


@instead_of(np.allclose)
def allclose(a: Any, b: Any, **options: Any) -> bool:
    return FUNCTIONS[np.isclose](a, b, **options).all().item()


@instead_of(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a, b = alike(a1, a2)
    return a.shape == b.shape and ours.array_equal(a, b, equal_nan).item()


@instead_of(np.result_type)
def result_type(*given: Any) -> Any:
    return np.result_type(*(dtype_of(each) if isinstance(each, Tensor) else each for each in given))


# Reductions


def _picked(x: Tensor, where: Any, otherwise: Any) -> Tensor:
    return x if where is True else ops.where(tensor(where), x, cast(otherwise, x.dtype))


def _count(x: Tensor, axis: Any, keepdims: bool, where: Any) -> Tensor:
    return ops.broadcast_to(tensor(where), x.shape).sum(axis, x.dtype, keepdims)


@instead_of(np.sum)
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    x, axis = over(accumulating(a, dtype), axis)
    total = ops.sum(_picked(x, where, 0), axis, keepdims, dtype=x.dtype)
    return total if initial is None else total + cast(initial, x.dtype)


@instead_of(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    x, axis = over(accumulating(a, dtype), axis)
    product = ops.prod(_picked(x, where, 1), axis, keepdims, x.dtype)
    return product if initial is None else product * cast(initial, x.dtype)


max, min = FUNCTIONS[np.max], FUNCTIONS[np.min]


@instead_of(np.all)
def all(a: Any, axis: Any = None, keepdims: bool = False, where: Any = True) -> Tensor:
    x, axis = over(cast(a, bool), axis)
    return ops.all(_picked(x, where, True), axis, keepdims)


@instead_of(np.any)
def any(a: Any, axis: Any = None, keepdims: bool = False, where: Any = True) -> Tensor:
    x, axis = over(cast(a, bool), axis)
    return ops.any(_picked(x, where, False), axis, keepdims)


def _in_floats(a: Any, dtype: Any) -> tuple[Tensor, Any]:
    """What a statistic is computed from, and the dtype of its result."""
    [x] = floating(tensor(a)) if dtype is None else [cast(a, dtype)]
    require(dtypes.is_inexact(x.dtype))
    return cast(x, np.promote_types(x.dtype.dtype, np.float32)), x.dtype


@instead_of(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, where: Any = True) -> Tensor:
    x, dtype = _in_floats(a, dtype)
    x, axis = over(x, axis)
    if where is True:
        return cast(ops.mean(x, axis, keepdims), dtype)
    return cast(sum(x, axis, None, keepdims, where=where) / _count(x, axis, keepdims, where), dtype)


@instead_of(np.var)
def var(
    a: Any, axis: Any = None, dtype: Any = None, ddof: Any = 0, keepdims: bool = False, where: Any = True,
    correction: Any = None,
) -> Tensor:  # fmt: skip
    require(correction is None or not ddof)
    x, dtype = _in_floats(a, dtype)
    x, axis, ddof, dtype = *over(x, axis), correction or ddof, dtypes.real_of(dtype.dtype)
    if where is True and isinstance(ddof, int):
        return cast(ops.var(x, axis, ddof, keepdims), dtype)
    return cast(variance_where(x, tensor(where), axis, ddof, keepdims), dtype)


@instead_of(np.std)
def std(a: Any, **options: Any) -> Tensor:
    x, dtype = _in_floats(a, options.pop("dtype", None))
    return cast(root(var(x, **options)), dtypes.real_of(dtype.dtype))


def _without_nans(function: Callable[..., Tensor], a: Any, where: Any = True, **options: Any) -> Tensor:
    return function(a, where=~ops.isnan(tensor(a)) & tensor(where), **options)


instead_of(np.nansum)(functools.partial(_without_nans, sum))
instead_of(np.nanprod)(functools.partial(_without_nans, prod))
instead_of(np.nanmean)(functools.partial(_without_nans, mean))
instead_of(np.nanvar)(functools.partial(_without_nans, var))
instead_of(np.nanstd)(functools.partial(_without_nans, std))


@instead_of(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, keepdims: bool = False
) -> Any:
    if weights is None and not returned:
        return mean(a, axis, None, keepdims)
    weights = ops.ones_like(floating(tensor(a))[0]) if weights is None else weights
    require(dtypes.is_inexact(dtype_of(a)) or dtype_of(weights).itemsize == 8)
    x, weights = floating(tensor(a), tensor(weights))
    if known_shape(weights) != known_shape(x):
        require(isinstance(axis, int) and known_shape(weights) == (known_shape(x)[axis],))
        weights = ops.broadcast_to(weights[(..., *[None] * (x.ndim - 1 - axis % x.ndim))], x.shape)
    found = sum(x * weights, axis, None, keepdims) / (total := sum(weights, axis, None, keepdims))
    return (found, total) if returned else found


def _quantile(
    function: Callable[..., Tensor], whole: int, a: Any, q: Any, axis: Any = None, keepdims: bool = False
) -> Tensor:
    """`q` is out of `whole`."""
    x, axes = over(floating(tensor(a), q if isinstance(q, int | float) else tensor(q))[0], axis)
    require(0 not in known_shape(x))
    return function(x, cast(q, float) / whole, axes, keepdims)


quantile = instead_of(np.quantile)(functools.partial(_quantile, ops.quantile, 1))
instead_of(np.percentile)(functools.partial(_quantile, ops.quantile, 100))
instead_of(np.nanquantile)(functools.partial(_quantile, ops.nanquantile, 1))
instead_of(np.nanpercentile)(functools.partial(_quantile, ops.nanquantile, 100))
instead_of(np.nanmedian)(lambda a, **options: _quantile(ops.nanquantile, 1, a, 0.5, **options))


@instead_of(np.median)
def median(a: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    [x] = floating(tensor(a))
    return (
        quantile(x, 0.5, axis, keepdims) if isinstance(axis, tuple | list) else ours.median(x, axis, keepdims)
    )


@instead_of(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    x = accumulating(a, dtype)
    return ops.cumsum(x, axis, x.dtype)


instead_of(np.nancumsum)(
    lambda a, axis=None, dtype=None: ours.nancumsum(x := accumulating(a, dtype), axis, x.dtype)
)


@instead_of(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    x = accumulating(a, dtype)
    return ops.cumprod(x, axis, x.dtype)


instead_of(np.nancumprod)(lambda a, **options: cumprod(_picked(x := tensor(a), ~ops.isnan(x), 1), **options))


def _cumulative(
    running: Callable[..., Tensor], first: int, x: Any, axis: Any = None, dtype: Any = None,
    include_initial: bool = False,
) -> Tensor:  # fmt: skip
    x = ops.atleast_1d(tensor(x))
    require(axis is not None or x.ndim == 1)
    found = running(x, axis := axis or 0, dtype)
    widths = [(int(include_initial and each == axis % x.ndim), 0) for each in range(x.ndim)]
    return ours.pad(found, widths, constant_values=first)


instead_of(np.cumulative_sum)(functools.partial(_cumulative, cumsum, 0))
instead_of(np.cumulative_prod)(functools.partial(_cumulative, cumprod, 1))


@instead_of(np.trace)
def trace(a: Any, dtype: Any = None, **options: Any) -> Tensor:
    return sum(ours.diagonal(tensor(a), **options), -1, dtype)


@instead_of(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    y, spacing = floating(tensor(y), dx if x is None else tensor(x))
    return ops.trapz(y, dim=axis) * spacing if x is None else ops.trapz(y, spacing, dim=axis)


def _of_variables(
    function: Callable[..., Tensor], m: Any, y: Any = None, dtype: Any = None, **options: Any
) -> Tensor:
    dtype = dtype or np.result_type(float, *(dtype_of(each) for each in (m, y) if each is not None))
    return function(cast(m, dtype), None if y is None else cast(y, dtype), **options)


instead_of(np.cov)(functools.partial(_of_variables, ours.cov))
instead_of(np.corrcoef)(functools.partial(_of_variables, ours.corrcoef))


# Element by element


@instead_of(np.where)
def where(condition: Any, *choices: Any) -> Any:
    return ours.where(tensor(condition), *(promoted(choices) if choices else ()))


@instead_of(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    *choices, otherwise = promoted([*choicelist, default])
    return ours.select(tensors(*condlist), choices, otherwise)


@instead_of(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Tensor:
    bounds = {"min": min if a_min is None else a_min, "max": max if a_max is None else a_max}
    bounds = {name: bound for name, bound in bounds.items() if bound is not None}
    x, *limits = promoted([tensor(a), *bounds.values()])
    result = ops.clamp(x, **dict(zip(bounds, limits))) if bounds else Tensor(x)
    for given, limit in zip(bounds.values(), limits):
        if dtypes.is_float(x.dtype) and not (isinstance(given, int | float) and given == given):
            result = ops.where(ops.isnan(limit), limit, result)
    return result


@instead_of(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Tensor:
    if period is not None:
        length = abs(cast(period, float))
        knots = cast(tensor(xp), float) % length
        knots, values = knots[order := ops.argsort(knots)], tensor(fp)[order]
        around = ops.cat([knots[-1:] - length, knots, knots[:1] + length])
        return interp(cast(x, float) % length, around, ops.cat([values[-1:], values, values[:1]]))
    return ours.interp(cast(x, float), cast(xp, float), cast(fp, float), left, right)


@instead_of(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, **edges: Any) -> Tensor:
    x, *parts = alike(a, *edges.values())
    return ops.diff(x, n, axis, **dict(zip(edges, parts))) if n else Tensor(a)


instead_of(np.i0)(lambda x: ops.bessel_i0(*floating(tensor(x))))
instead_of(np.ediff1d)(lambda ary, **ends: ours.ediff1d(tensor(ary), **ends))
instead_of(np.unwrap)(lambda p, **options: ours.unwrap(floating(tensor(p))[0], **options))


@instead_of(np.gradient)
def gradient(f: Any, *steps: Any, axis: Any = None, edge_order: int = 1) -> Any:
    x, axes = over(floating(tensor(f))[0], axis)
    found = ours.gradient(x, *tensors(*steps), axis=axes, edge_order=edge_order)
    return tuple(found) if isinstance(found, list) else found


def _sliding(function: Callable[..., Tensor], a: Any, v: Any, *mode: str, **options: Any) -> Tensor:
    """NumPy is much quicker at a long one."""
    x, y = alike(a, v)
    require(math.prod(map(len, ops.atleast_1d([x, y]))) <= MAX_PRODUCTS)
    return function(x, y, *mode, **options)


instead_of(np.convolve)(functools.partial(_sliding, ours.convolve))
instead_of(np.correlate)(functools.partial(_sliding, ours.correlate))


# Making arrays


def _like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    x = tensor(a)
    return ops.broadcast_to(cast(tensor(fill_value), dtype or x.dtype), x.shape if shape is None else shape)


instead_of(np.full_like)(_like)
instead_of(np.zeros_like, np.empty_like)(lambda a, **options: _like(a, 0, **options))
instead_of(np.ones_like)(lambda a, **options: _like(a, 1, **options))


@instead_of(np.linspace)
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None,
    axis: int = 0,
) -> Any:  # fmt: skip
    start, stop = floating(start, stop)
    require(dtype is None or dtypes.is_inexact(np.dtype(dtype)))
    points = cast(
        ours.linspace(start, stop, num, endpoint, dtype=start.dtype, axis=axis), dtype or start.dtype
    )
    return (points, (stop - start) / (num - endpoint if num > endpoint else math.nan)) if retstep else points


@instead_of(np.geomspace)
def geomspace(start: Any, stop: Any, **options: Any) -> Tensor:
    start, stop = floating(start, stop, np.float64(0))[:2]
    require(not options.get("axis"))
    return start * ops.exp(linspace(0.0, ops.log(stop / start), **options))


@instead_of(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return _like(fill_value, fill_value, None if dtype is None else np.dtype(dtype), shape)


instead_of(np.zeros, np.empty)(lambda shape, dtype=float: full(shape, 0, dtype))
instead_of(np.ones)(lambda shape, dtype=float: full(shape, 1, dtype))


@instead_of(np.arange)
def arange(*bounds: Any, dtype: Any = None, **named: Any) -> Tensor:
    """In floats, where a gradient may come from the start and the step."""
    given = dict(
        zip(("start", "stop", "step"), bounds if len(bounds) > 1 or "stop" in named else (0, *bounds))
    )
    start, stop, step = promoted(({"start": 0, "stop": None, "step": 1} | given | named).values())
    require(dtypes.is_float(start.dtype) or dtypes.is_integer(start.dtype))
    count = cast(ops.clamp(ops.ceil((cast(stop, float) - start) / step), 0), int).item()
    return cast(start + step * cast(ops.arange(count), start.dtype), dtype or start.dtype)


instead_of(np.logspace)(lambda start, stop, base=10.0, **options: base ** linspace(start, stop, **options))
instead_of(np.meshgrid)(lambda *xi, **options: ours.meshgrid(*tensors(*xi), **options))
