"""Reductions and statistics."""

# mypy: no-warn-return-any
from __future__ import annotations

import builtins
import math
import operator

import numpy as np

from msnb.core.promotion import in_float32, widened
from msnb.core.rules.complex_numbers import is_complex, squared_size
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import Axes, DTypeLike, Numeric, Size, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, as_inexact, axis_of, known_shape, larger, positions_along, real_dtype
from msnb.ops.declaring import operation
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import EXP, LOG, SQRT, WHERE
from msnb.primitives.indexing import along
from msnb.primitives.reductions import normalize_axes
from msnb.primitives.shapes import RESHAPE


def reduce(op: str, input: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    if not isinstance(keepdims, int | np.bool_):
        raise TypeError(f"`keepdims` must be True or False, not {keepdims!r}")
    return OPS[op](input, axes=normalize_axes(axis, as_tensor(input).ndim), keepdims=bool(keepdims))


def in_total_dtype(input: TensorLike, dtype: DTypeLike | None) -> Tensor:
    """Booleans and integers are added up and multiplied as int64, unless `dtype` says otherwise."""
    x = as_tensor(input)
    return Tensor(x, dtype or (x.dtype if dtypes.is_inexact(x.dtype) else dtypes.int64))


def _count(x: Tensor, axis: Axes | None) -> Size:
    return math.prod(x.shape[each] for each in normalize_axes(axis, x.ndim))


@operation(mint=True)
@with_shortcuts
def sum(
    input: TensorLike, dim: Axes | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum over the axes, or over all of them. Booleans and integers are added as int64."""
    return reduce("sum", in_total_dtype(input, dtype), dim, keepdim)


@operation(method=True, mint=True)
def prod(
    input: TensorLike, axis: Axes | None = None, keep_dims: bool = False, dtype: DTypeLike | None = None
) -> Tensor:
    """The product over the axes, or over all of them. Booleans and integers are multiplied as int64."""
    return in_float32(lambda x: reduce("prod", x, axis, keep_dims), in_total_dtype(input, dtype))


@operation("reduce_mean", method="mean", mint="mean")
@with_shortcuts
def mean(
    x: TensorLike, axis: Axes | None = None, keep_dims: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The mean over the axes, or over all of them. As in MindSpore, that of integers is an integer."""
    x = Tensor(x, dtype)
    if x.dtype in (dtypes.float32, dtypes.float64, *dtypes.complex_type):
        return sum(x, axis, keep_dims) / _count(x, axis)
    wide = mean(x, axis, keep_dims, dtype=dtypes.float64)  # the sum may not fit, though the mean does
    return Tensor(wide, dtypes.float32 if x.dtype is dtypes.bool_ else x.dtype)


@operation(method=True, mint=True, numpy=True)
def all(input: TensorLike, axis: Axes | None = None, keep_dims: bool = False) -> Tensor:
    """Whether every element is true, over the axes or over all of them."""
    return reduce("all", input, axis, keep_dims)


@operation(method=True, mint=True, numpy=("any", "sometrue"))
def any(input: TensorLike, axis: Axes | None = None, keep_dims: bool = False) -> Tensor:
    """Whether any element is true, over the axes or over all of them."""
    return reduce("any", input, axis, keep_dims)


@operation(numpy=True)
def count_nonzero(
    x: TensorLike, axis: Axes | None = (), keep_dims: bool = False, dtype: DTypeLike = dtypes.int32
) -> Tensor:
    """How many elements are not zero."""
    return sum(as_tensor(x) != 0, axis, keep_dims, dtype=dtype)


# Extremes


def _extreme(
    op: str, input: TensorLike, axis: Axes | None, keepdims: bool, initial: Numeric | None,
    where: TensorLike | None,
) -> Tensor:  # fmt: skip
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


@operation(method=True, mint=True)
@with_shortcuts
def amax(
    input: TensorLike, axis: Axes | None = None, keepdims: bool = False, *, initial: Numeric | None = None,
    where: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    """The largest element over the axes. Only those that `where` picks count, and so does `initial`."""
    return _extreme("max", input, axis, keepdims, initial, where)


@operation(method=True, mint=True)
@with_shortcuts
def amin(
    input: TensorLike, axis: Axes | None = None, keepdims: bool = False, *, initial: Numeric | None = None,
    where: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    """The smallest element over the axes. Only those that `where` picks count, and so does `initial`."""
    return _extreme("min", input, axis, keepdims, initial, where)


@operation(method=True)
def aminmax(input: TensorLike, *, axis: Axes | None = 0, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The smallest and the largest elements along an axis."""
    return amin(input, axis, keepdims), amax(input, axis, keepdims)


def _one_axis(axis: int | None) -> int | None:
    return None if axis is None else operator.index(axis)


@operation(method=True, mint=True, numpy=True)
def argmax(input: TensorLike, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Where the largest element first is: along an axis, or in the flattened tensor."""
    return reduce("argmax", input, _one_axis(dim), keepdim)


@operation(method=True, numpy=True)
def argmin(input: TensorLike, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Where the smallest element first is. As in MindSpore, this gives int32 where `argmax` gives int64."""
    return Tensor(reduce("argmin", input, _one_axis(axis), keepdims), dtypes.int32)


def extreme_with_index(op: str, input: TensorLike, axis: int, keepdims: bool) -> tuple[Tensor, Tensor]:
    """The "max" or "min" along an axis, and where it first is. Only that element gets a gradient."""
    x = Tensor(input)
    index = reduce(f"arg{op}", x, _one_axis(axis), keepdims)
    if x.ndim:
        axis = axis_of(x, axis)
        positions = positions_along(x, axis)
        x = WHERE(positions == (index if keepdims else index[along(axis, None)]), x, False)
    return reduce("sum", x, axis, keepdims), index


def _values_and_indices(
    op: str, input: TensorLike, axis: int | None, keepdims: bool, initial: Numeric | None,
    where: TensorLike | None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    if axis is None:
        return _extreme(op, input, None, keepdims, initial, where), Tensor(0)
    if initial is None and where is None:
        return extreme_with_index(op, input, axis, keepdims)
    # Each element alone meets `initial` and `where`, as a reduction over a new axis of size 1.
    picked = None if where is None else as_tensor(where)[..., None]
    x = _extreme(op, as_tensor(input)[..., None], -1, False, initial, picked)
    return extreme_with_index(op, x, axis, keepdims)


@operation()
def max(
    input: TensorLike, axis: int | None = None, keepdims: bool = False, *, initial: Numeric | None = None,
    where: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The maxima and their indices. With no axis the index is 0, as in MindSpore."""
    return _values_and_indices("max", input, axis, keepdims, initial, where)


@operation()
def min(
    input: TensorLike, axis: int | None = None, keepdims: bool = False, *, initial: Numeric | None = None,
    where: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The minima and their indices. With no axis the index is 0, as in MindSpore."""
    return _values_and_indices("min", input, axis, keepdims, initial, where)


@operation(method=True, mint=True)
@with_shortcuts
def logsumexp(input: TensorLike, dim: Axes, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(x)))` over the axes, without overflow."""
    return in_float32(lambda x: _logsumexp(x, dim, keepdim), as_float(input))


def _logsumexp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """Where the largest is infinite it is the result: -inf, where all are masked, has no gradient."""
    largest = amax(x, axis, True, initial=-math.inf)
    peak, is_infinite = OPS["stop_gradient"](largest), OPS["isinf"](largest)
    total = sum(EXP(WHERE(is_infinite, 0, x) - WHERE(is_infinite, 0, peak)), axis, keepdims)
    return LOG(total) + RESHAPE(WHERE(peak == math.inf, largest, peak), *total.shape)


# Statistics


def root(x: Tensor, degree: float = 2) -> Tensor:
    """The root of a sum of powers. At 0, where a norm has a corner, the gradient is 0 and not NaN."""
    is_zero = x == 0
    safe = WHERE(is_zero, 1, x)
    return WHERE(is_zero, 0, SQRT(safe) if degree == 2 else safe ** (1 / degree))


def centred(x: Tensor, axis: Axes | None) -> tuple[Tensor, Tensor]:
    """Each element's distance from the mean, and the mean with its axes kept.

    Far from 0, the mean's rounding can be as large as the distances. Their own mean says what it was.
    """
    rough = OPS["stop_gradient"](mean(x, axis, True))
    rough = WHERE(OPS["isfinite"](rough), rough, 0)
    distances = x - rough
    error = mean(distances, axis, True)
    return distances - error, rough + error


@operation()
def var_mean(
    input: TensorLike, axis: Axes | None = None, ddof: int = 0, keepdims: bool = False
) -> tuple[Tensor, Tensor]:
    """The variance, which divides by n - `ddof`, and the mean."""
    x = as_inexact(input)
    deviations, centre = centred(widened(x), axis)
    variance = sum(squared_size(deviations), axis, keepdims) / larger(_count(x, axis) - ddof, 0)
    return Tensor(variance, real_dtype(x)), Tensor(RESHAPE(centre, *variance.shape), x.dtype)


@operation()
def std_mean(
    input: TensorLike, axis: Axes | None = None, ddof: int = 0, keepdims: bool = False
) -> tuple[Tensor, Tensor]:
    """The standard deviation, which divides by n - `ddof`, and the mean."""
    x = as_inexact(input)
    deviations, centre = centred(widened(x), axis)
    spread = _norm(deviations, 2, axis, keepdims) / larger(_count(x, axis) - ddof, 0) ** 0.5
    return Tensor(spread, real_dtype(x)), Tensor(RESHAPE(centre, *spread.shape), x.dtype)


@operation(numpy=True)
@with_shortcuts
def var(input: TensorLike, axis: Axes | None = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The variance over the axes. It divides by n - `ddof`."""
    return var_mean(input, axis, ddof, keepdims)[0]


@operation(numpy=True)
@with_shortcuts
def std(input: TensorLike, axis: Axes | None = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation over the axes. It divides by n - `ddof`."""
    return std_mean(input, axis, ddof, keepdims)[0]


@operation(method=True, mint=True)
def nansum(
    input: TensorLike, axis: Axes | None = None, keepdims: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum of the elements that are not NaN."""
    return sum(WHERE(OPS["isnan"](input), 0, input), axis, keepdims, dtype=dtype)


@operation(method=True)
def nanmean(
    input: TensorLike, axis: Axes | None = None, keepdims: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The mean of the elements that are not NaN."""
    count = sum(~OPS["isnan"](input), axis, keepdims)
    return in_float32(lambda x: nansum(x, axis, keepdims) / count, Tensor(input, dtype))


@operation(linalg=True)
@with_shortcuts
def vector_norm(
    x: TensorLike, ord: float | str = 2, axis: Axes | None = None, keepdims: bool = False, *,
    dtype: DTypeLike | None = None,
) -> Tensor:  # fmt: skip
    """The norm of order `ord`, with all the elements over the axes taken as one vector."""
    x = as_inexact(Tensor(x, dtype))
    if isinstance(ord, str):
        raise ValueError(f"the order of a vector's norm must be a number, not {ord!r}")
    if ord in (math.inf, -math.inf):
        return reduce("max" if ord > 0 else "min", abs(x), axis, keepdims)
    if ord in (0, 1):
        return sum(abs(x) if ord else x != 0, axis, keepdims, dtype=real_dtype(x))
    return Tensor(_norm(x, ord, axis, keepdims), real_dtype(x))


def _norm(x: Tensor, order: float, axis: Axes | None, keepdims: bool) -> Tensor:
    """In float64, which holds the square of any narrower float. Other powers are of scaled elements."""
    wide = Tensor(x, dtypes.complex128 if is_complex(x) else dtypes.float64)
    if order == 2 and x.dtype is not wide.dtype:
        return root(sum(squared_size(wide), axis, keepdims))
    scale = _scale_for(abs(wide), order, axis)
    ratios = wide / scale
    if order == 2:
        powers = squared_size(ratios)
    else:  # at 0 a power below 1 has no slope
        powers = WHERE(ratios == 0, 0 if order > 0 else math.inf, abs(WHERE(ratios == 0, 1, ratios)) ** order)
    total = sum(powers, axis, keepdims)
    return root(total, order) * RESHAPE(scale, *total.shape)


def _scale_for(sizes: Tensor, order: float, axis: Axes | None) -> Tensor:
    """The size that counts most, if its power is far out in float64's range. Else 1, which rounds nothing."""
    leading = amax(sizes, axis, True, initial=0) if order > 0 else amin(sizes, axis, True, initial=math.inf)
    leading = OPS["stop_gradient"](leading)
    digits = abs(OPS["log10"](leading) * order)
    return WHERE((digits > 50) & OPS["isfinite"](digits), leading, 1)
