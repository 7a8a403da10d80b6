"""NumPy's functions that compute. Most are a declared operation, after NumPy's promotion.

The rest are written out: MindSpore's function of that name has other options, or another meaning for some.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import builtins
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
from msnb.ops.arguments import known_shape
from msnb.ops.tensors.reductions import root
from msnb.ops.tensors.sorting import distinct

MAX_PRODUCTS = 10**7
"""`convolve` holds all its products at once. A longer one is left to NumPy."""

declared(tensors, 1, *(each for each in OVERRIDES if not isinstance(each, np.ufunc)))
declared(tensors, 1, np.argmin, np.count_nonzero, np.argwhere, gives=np.intp)
declared(tensors, 2, np.take, np.take_along_axis)
declared(alike, 2, np.append, np.searchsorted, np.polyval)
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
    if a.shape != b.shape:
        return False
    return ((a == b) | ops.isnan(a) & ops.isnan(b) if equal_nan else a == b).all().item()


@instead_of(np.result_type)
def result_type(*given: Any) -> Any:
    return np.result_type(*(dtype_of(each) if isinstance(each, Tensor) else each for each in given))


instead_of(np.iscomplexobj)(lambda x: False)
instead_of(np.isrealobj)(lambda x: True)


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
    require(dtypes.is_float(x.dtype))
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
    x, axis, ddof = *over(x, axis), correction or ddof
    if where is True and isinstance(ddof, int):
        return cast(ops.var(x, axis, ddof, keepdims), dtype)
    deviations = _picked(_picked(x, where, 0) - mean(x, axis, None, True, where), where, 0)
    degrees = ops.maximum(_count(x, axis, keepdims, where) - ddof, 0)
    return cast(sum(deviations * deviations, axis, None, keepdims) / degrees, dtype)


@instead_of(np.std)
def std(a: Any, **options: Any) -> Tensor:
    x, dtype = _in_floats(a, options.pop("dtype", None))
    return cast(root(var(x, **options)), dtype)


def _without_nans(function: Callable[..., Tensor], a: Any, where: Any = True, **options: Any) -> Tensor:
    return function(a, where=~ops.isnan(tensor(a)) & tensor(where), **options)


instead_of(np.nansum)(functools.partial(_without_nans, sum))
instead_of(np.nanprod)(functools.partial(_without_nans, prod))
instead_of(np.nanmean)(functools.partial(_without_nans, mean))
instead_of(np.nanvar)(functools.partial(_without_nans, var))
instead_of(np.nanstd)(functools.partial(_without_nans, std))


def _extreme_number(function: Callable[..., Tensor], worst: float, a: Any, **options: Any) -> Tensor:
    x = tensor(a)
    if not dtypes.is_float(x.dtype):
        return function(x, **options)
    require(options.keys() <= {"axis", "keepdims"})
    best = function(ops.where(ops.isnan(x), worst, x), **options)
    return ops.where(all(ops.isnan(x), **options), math.nan, best)


instead_of(np.nanmax)(functools.partial(_extreme_number, max, -math.inf))
instead_of(np.nanmin)(functools.partial(_extreme_number, min, math.inf))


@instead_of(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, keepdims: bool = False) -> Tensor:
    if weights is None:
        return mean(a, axis, None, keepdims)
    require(dtypes.is_float(dtype_of(a)) or dtype_of(weights).itemsize == 8)
    x, weights = floating(tensor(a), tensor(weights))
    if known_shape(weights) != known_shape(x):
        require(isinstance(axis, int) and known_shape(weights) == (known_shape(x)[axis],))
        weights = ops.broadcast_to(weights[(..., *[None] * (x.ndim - 1 - axis % x.ndim))], x.shape)
    return sum(x * weights, axis, None, keepdims) / sum(weights, axis, None, keepdims)


def _between(low: Tensor, high: Tensor, share: Tensor) -> Tensor:
    """Measured from the nearer end, so that it is exact at both."""
    return ops.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))


@instead_of(np.quantile)
def quantile(a: Any, q: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x, axes = over(floating(tensor(a))[0], axis)
    axes, fractions = axes or tuple(range(x.ndim)), np.asarray(q, float)
    require(((fractions >= 0) & (fractions <= 1)).all())
    moved = ops.moveaxis(x, axes, range(len(axes)))
    rows = ours.sort(moved.reshape(-1, *moved.shape[len(axes) :]), 0)
    last = len(rows) - 1
    below = np.floor(fractions * last).astype(int)
    weights = np.reshape(fractions * last - below, fractions.shape + (1,) * (rows.ndim - 1))
    low, high = rows.take(below, 0), rows.take(np.minimum(below + 1, last), 0)
    low, high, _ = promoted([low, high, q if isinstance(q, int | float) else tensor(q)])
    result = ops.where(ops.isnan(rows[-1]), math.nan, _between(low, high, cast(weights, low.dtype)))
    kept = (1 if i in axes else size for i, size in enumerate(x.shape))
    return result.reshape(*fractions.shape, *kept) if keepdims else result


@instead_of(np.percentile)
def percentile(a: Any, q: Any, **options: Any) -> Tensor:
    return quantile(a, q / 100 if isinstance(q, int | float) else np.asarray(q) / 100, **options)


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


@instead_of(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    x = accumulating(a, dtype)
    return ops.cumprod(x, axis, x.dtype)


@instead_of(np.trace)
def trace(a: Any, dtype: Any = None, **options: Any) -> Tensor:
    return sum(ours.diagonal(tensor(a), **options), -1, dtype)


@instead_of(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    y, spacing = floating(tensor(y), dx if x is None else tensor(x))
    return ops.trapz(y, dim=axis) * spacing if x is None else ops.trapz(y, spacing, dim=axis)


@instead_of(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Tensor:
    parts = [cast(each, float) for each in (m, y) if each is not None]
    rows = ops.vstack([each if rowvar else each.T for each in parts])
    return ops.squeeze(ops.cov(rows, correction=int(not bias) if ddof is None else ddof))


@instead_of(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Tensor:
    c = cov(x, y, rowvar)
    spreads = ops.sqrt(ops.diagonal(c) if c.ndim else c[None])
    return ops.clamp(c / spreads[:, None] / spreads, -1, 1).reshape(c.shape)


# Element by element


@instead_of(np.where)
def where(condition: Any, *choices: Any) -> Any:
    return ours.where(tensor(condition), *(promoted(choices) if choices else ()))


@instead_of(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    *choices, result = promoted([*choicelist, default])
    for condition, choice in reversed([*zip(condlist, choices, strict=True)]):
        result = ops.where(tensor(condition), choice, result)
    return result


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
def interp(x: Any, xp: Any, fp: Any) -> Tensor:
    x, xp, fp = (cast(each, float) for each in (x, xp, fp))
    require(xp.ndim == 1 and known_shape(xp) == known_shape(fp) and len(xp) > 1)
    inside = ops.clamp(x, xp[0], xp[-1])
    right = ops.clamp(ops.searchsorted(xp, inside, right=True), 1, len(xp) - 1)
    width = xp[right] - xp[right - 1]
    share = ops.where(width == 0, x >= xp[-1], (inside - xp[right - 1]) / ops.where(width == 0, 1, width))
    low, high = fp[right - 1], fp[right]
    is_beside_a_gap = ~ops.isfinite(high - low) & ((share == 0) | (share == 1))
    return ops.where(is_beside_a_gap, ops.where(share == 0, low, high), _between(low, high, share))


@instead_of(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, **edges: Any) -> Tensor:
    x, *parts = alike(a, *edges.values())
    return ops.diff(x, n, axis, **dict(zip(edges, parts))) if n else Tensor(a)


@instead_of(np.ediff1d)
def ediff1d(ary: Any) -> Tensor:
    return ops.diff(ops.ravel(ary))


@instead_of(np.gradient)
def gradient(f: Any, *steps: Any, axis: Any = None) -> Any:
    """Differences are central inside, and one-sided at the ends. Each step is one number."""
    x, axes = over(floating(tensor(f))[0], axis)
    axes = axes or range(x.ndim)
    require(not builtins.any(map(np.ndim, steps)))

    def slopes(axis: int, step: Any) -> Tensor:
        y = ops.moveaxis(x, axis, 0)
        require(len(y) > 1)
        rises = ops.cat([y[1:2] - y[:1], (y[2:] - y[:-2]) / 2, y[-1:] - y[-2:-1]])
        return ops.moveaxis(rises, 0, axis) / cast(step, x.dtype)

    steps = steps if len(steps) > 1 else (steps or (1,)) * len(axes)
    found = tuple(slopes(*each) for each in zip(axes, steps, strict=True))
    return found if len(found) > 1 else found[0]


@instead_of(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Tensor:
    require(mode != "same" or len(a) >= len(v))
    return convolve(a, tensor(v)[::-1], mode)


@instead_of(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    short, long = sorted(map(ops.atleast_1d, alike(a, v)), key=len)
    n, m = len(short), len(long)
    require(n and long.ndim == short.ndim == 1 and mode in ("full", "same", "valid"))
    require(n * m <= MAX_PRODUCTS)
    start, count = {"full": (0, m + n - 1), "same": ((n - 1) // 2, m), "valid": (n - 1, m - n + 1)}[mode]
    windows = ops.arange(start, start + count)[:, None] + ops.arange(n)
    is_inside = (windows >= n - 1) & (windows < m + n - 1)  # padding times infinity would be NaN
    return sum(ours.pad(long, n - 1)[windows] * _picked(short[::-1], is_inside, 0), -1, long.dtype)


# Sorting. msnb's is stable, which suits every `kind`.


@instead_of(np.sort)
def sort(a: Any, axis: int | None = -1, kind: str | None = None, stable: bool | None = None) -> Tensor:
    return ours.sort(tensor(a), axis)


@instead_of(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: str | None = None, stable: bool | None = None) -> Tensor:
    return cast(ops.argsort(ops.ravel(a)) if axis is None else ops.argsort(a, axis), np.intp)


@instead_of(np.unique)
def unique(ar: Any, return_inverse: bool = False, return_counts: bool = False) -> Any:
    x = tensor(ar)
    require(not dtypes.is_float(x.dtype))  # NumPy takes all NaNs as one
    values, which, counts = distinct(x)
    extras = [cast(which, np.intp)] * return_inverse + [cast(counts, np.intp)] * return_counts
    return (values, *extras) if extras else values


@instead_of(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Tensor:
    require(not dtypes.is_float(dtype_of(x)))
    return ops.bincount(tensor(x), tensor(1) if weights is None else cast(weights, float), minlength)


instead_of(np.flatnonzero)(lambda a: ours.nonzero(ops.ravel(a))[0])


# Making arrays


def _like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    x = tensor(a)
    return ops.broadcast_to(cast(tensor(fill_value), dtype or x.dtype), x.shape if shape is None else shape)


instead_of(np.full_like)(_like)
instead_of(np.zeros_like, np.empty_like)(lambda a, **options: _like(a, 0, **options))
instead_of(np.ones_like)(lambda a, **options: _like(a, 1, **options))


@instead_of(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, axis: int = 0) -> Tensor:
    start, stop = floating(start, stop)
    return Tensor(ops.moveaxis(ours.linspace(start, stop, num, endpoint, dtype=start.dtype), 0, axis))


instead_of(np.logspace)(lambda start, stop, base=10.0, **options: base ** linspace(start, stop, **options))
instead_of(np.meshgrid)(lambda *xi, indexing="xy": ours.meshgrid(*tensors(*xi), indexing=indexing))
