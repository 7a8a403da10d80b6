"""Arithmetic, reductions and products, in NumPy's words."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from msnb import ops
from msnb.core.promotion import works_in_float32
from msnb.core.tensor import (
    Axes,
    DTypeLike,
    Numeric,
    TensorLike,
    as_tensor,
)
from msnb.ops.arguments import as_float, known_shape, require_same_shape
from msnb.ops.declaring import (
    numpy_function,
    operation,
    publish,
    respelled,
)
from msnb.ops.tensors.reductions import reduce
from msnb.primitives import Tensor
from msnb.primitives.shapes import RESHAPE

publish("numpy", pi=math.pi, e=math.e, inf=math.inf, nan=math.nan)


@numpy_function()
def rint(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """Each element, rounded to a whole number. Halves go to the even neighbour."""
    return Tensor(ops.round(x), dtype)


@operation(ops=False, numpy=respelled(a_min="xmin", a_max="xmax"))
def clip(x: TensorLike, xmin: Numeric | None, xmax: Numeric | None, dtype: DTypeLike | None = None) -> Tensor:
    """Each element, kept between the bounds. Either may be None."""
    return Tensor(ops.clamp(x, xmin, xmax), dtype)


@numpy_function()
def allclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `isclose` holds everywhere."""
    return ops.isclose(a, b, rtol, atol, equal_nan).all()


@numpy_function()
def array_equal(a1: TensorLike, a2: TensorLike) -> Tensor:
    """Whether the shapes and all the elements are equal."""
    a, b = as_tensor(a1), as_tensor(a2)
    return (a == b).all() if a.shape == b.shape else Tensor(False)


@numpy_function()
def sum(
    a: TensorLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    initial: Numeric | None = None,
) -> Tensor:
    """The sum over the axes, or over all of them."""
    return as_tensor(a).sum(axis, dtype, keepdims, initial)


@numpy_function()
def prod(
    a: TensorLike, axis: Axes | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The product over the axes, or over all of them."""
    return ops.prod(a, axis, keepdims, dtype)


@numpy_function()
def nansum(
    a: TensorLike, axis: Axes | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The sum of the elements that are not NaN."""
    return ops.nansum(a, axis, keepdims, dtype=dtype)


@numpy_function()
def nanmean(
    a: TensorLike, axis: Axes | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The mean of the elements that are not NaN."""
    return ops.nanmean(a, axis, keepdims, dtype=dtype)


@numpy_function()
def mean(
    a: TensorLike, axis: Axes | None = None, keepdims: bool = False, dtype: DTypeLike | None = None
) -> Tensor:
    """The mean over the axes, or over all of them. That of integers is a float."""
    return ops.mean(as_float(a) if dtype is None else a, axis, keepdims, dtype=dtype)


@numpy_function()
@works_in_float32
def average(x: TensorLike, axis: Axes | None = None, weights: TensorLike | None = None) -> Tensor:
    """The mean, in which each element counts by its weight."""
    if weights is None:
        return mean(x, axis)
    x, weights = as_float(x), as_tensor(weights)
    if weights.ndim == 1 < x.ndim and isinstance(axis, int):
        return x.moveaxis(axis, -1) @ weights / weights.sum()
    require_same_shape("`weights`", known_shape(weights), known_shape(x))
    return (x * weights).sum(axis) / weights.sum(axis)


@numpy_function()
@works_in_float32
def median(a: TensorLike, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The middle element in sorted order, or the mean of the two middle ones."""
    x = as_float(a)
    if axis is None:
        return RESHAPE(median(x.ravel(), 0), *[1] * (x.ndim if keepdims else 0))
    return (ops.median(x, axis, keepdims)[0] - ops.median(-x, axis, keepdims)[0]) / 2


@numpy_function()
def ptp(x: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    return reduce("max", x, axis, keepdims) - reduce("min", x, axis, keepdims)


@numpy_function()
def outer(a: TensorLike, b: TensorLike) -> Tensor:
    """The matrix of the products of each element of `a` with each of `b`."""
    return ops.outer(ops.ravel(a), ops.ravel(b))


@numpy_function()
def vdot(a: TensorLike, b: TensorLike) -> Tensor:
    """The sum of the products of the elements, with both tensors flattened."""
    return ops.ravel(a) @ ops.ravel(b)


@numpy_function()
def tensordot(a: TensorLike, b: TensorLike, axes: int | Sequence[Axes] = 2) -> Tensor:
    """Sum over the last `axes` axes of `a` and the first of `b`, or over two listed sets of axes."""
    return ops.tensor_dot(a, b, axes)


@numpy_function()
def cross(a: TensorLike, b: TensorLike, axis: int = -1) -> Tensor:
    """The cross product of the vectors along an axis."""
    return ops.cross(a, b, axis)


@numpy_function()
@works_in_float32
def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    """A polynomial at the points `x`. The coefficients `p` run from the highest power down."""
    return functools.reduce(
        lambda total, coefficient: total * x + coefficient, as_tensor(p), ops.zeros_like(x)
    )
