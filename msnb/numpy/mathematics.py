"""Arithmetic, reductions and products, in NumPy's words."""

# mypy: no-warn-return-any
from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Sequence

from msnb import ops
from msnb.core.broadcasting import broadcast
from msnb.core.promotion import works_in_float32
from msnb.core.tensor import Axes, DTypeLike, Numeric, TensorLike, TensorOrTuple, as_tensor
from msnb.numpy.arrays import asarray
from msnb.ops.arguments import as_float, as_inexact, known_shape, require_rank, require_same_shape
from msnb.ops.declaring import numpy_function, operation, publish, respelled
from msnb.ops.network.images import pad_axes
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
def array_equal(a1: TensorLike, a2: TensorLike, equal_nan: bool = False) -> Tensor:
    """Whether the shapes and all the elements are equal."""
    a, b = as_tensor(a1), as_tensor(a2)
    if a.shape != b.shape:
        return Tensor(False)
    return ((a == b) | a.isnan() & b.isnan() if equal_nan else a == b).all()


@numpy_function(overrides=False)
def array_equiv(a1: TensorLike, a2: TensorLike) -> Tensor:
    """Whether the shapes broadcast, and all the elements are then equal."""
    fit = broadcast(known_shape(a1), known_shape(a2)) is not None
    return ops.equal(as_tensor(a1), a2).all() if fit else Tensor(False)


@numpy_function(overrides=False)
def divmod(x1: TensorLike, x2: TensorLike, dtype: DTypeLike | None = None) -> tuple[Tensor, Tensor]:
    """The quotient, rounded down, and what that leaves over."""
    return Tensor(ops.floor_divide(x1, x2), dtype), Tensor(ops.remainder(x1, x2), dtype)


@numpy_function("max")
def amax(
    a: TensorLike,
    axis: Axes | None = None,
    keepdims: bool = False,
    initial: Numeric | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The largest element over the axes. Only those that `where` picks count, and so does `initial`."""
    return ops.amax(a, axis, keepdims, initial=initial, where=where)


@numpy_function("min")
def amin(
    a: TensorLike,
    axis: Axes | None = None,
    keepdims: bool = False,
    initial: Numeric | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The smallest element over the axes. Only those that `where` picks count, and so does `initial`."""
    return ops.amin(a, axis, keepdims, initial=initial, where=where)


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
    return ops.mean(as_inexact(a) if dtype is None else a, axis, keepdims, dtype=dtype)


@numpy_function()
def average(
    x: TensorLike, axis: Axes | None = None, weights: TensorLike | None = None, returned: bool = False
) -> TensorOrTuple:
    """The mean, in which each element counts by its weight; and if `returned`, the sum of the weights."""
    found = _weighted_mean(x, axis, weights)
    if not returned:
        return found
    counted = ops.ones_like(x) if weights is None else as_tensor(weights)
    total = counted.sum(axis if counted.ndim == as_tensor(x).ndim else None, found.dtype)
    return found, total.expand_as(found)


@works_in_float32
def _weighted_mean(x: TensorLike, axis: Axes | None, weights: TensorLike | None) -> Tensor:
    if weights is None:
        return mean(x, axis)
    x, weights = as_inexact(x), as_tensor(weights)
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
    return as_tensor(x).ptp(axis, keepdims)


@numpy_function()
def outer(a: TensorLike, b: TensorLike) -> Tensor:
    """The matrix of the products of each element of `a` with each of `b`."""
    return ops.outer(ops.ravel(a), ops.ravel(b))


@numpy_function()
def vdot(a: TensorLike, b: TensorLike) -> Tensor:
    """The sum of the products of the elements, with both tensors flattened, and `a` conjugated."""
    return ops.ravel(a).conj() @ ops.ravel(b)


@numpy_function()
def tensordot(a: TensorLike, b: TensorLike, axes: int | Sequence[Axes] = 2) -> Tensor:
    """Sum over the last `axes` axes of `a` and the first of `b`, or over two listed sets of axes."""
    return ops.tensor_dot(a, b, axes)


@numpy_function()
def cross(
    a: TensorLike, b: TensorLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """The cross product of the vectors along an axis of each. Of two that lie in a plane, it is a number."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    pair = asarray(a).moveaxis(axisa, -1), asarray(b).moveaxis(axisb, -1)
    are_flat = [known_shape(each)[-1] == 2 for each in pair]
    first, second = (pad_axes(each, [(0, int(is_flat))]) for each, is_flat in zip(pair, are_flat))
    product = ops.cross(first, second, -1)
    return product[..., 2] if all(are_flat) else product.moveaxis(-1, axisc)


def _cheapest(sizes: Sequence[int]) -> dict[tuple[int, int], int]:
    """For each run of matrices, where to cut it so that its product takes the fewest multiplications."""
    count = len(sizes) - 1
    costs, cuts = {(at, at + 1): 0 for at in range(count)}, {}
    for length in range(2, count + 1):
        for start, end in zip(range(count), range(length, count + 1)):
            costs[start, end], cuts[start, end] = builtins.min(
                (costs[start, cut] + costs[cut, end] + sizes[start] * sizes[cut] * sizes[end], cut)
                for cut in range(start + 1, end)
            )
    return cuts


@numpy_function()
def multi_dot(arrays: Sequence[TensorLike]) -> Tensor:
    """The product of several matrices, taken in the cheapest order. The first and the last may be vectors."""
    if len(factors := [*map(asarray, arrays)]) < 3:
        return ops.dot(*factors)
    inner = [known_shape(require_rank("multi_dot", each, 2))[0] for each in factors[1:-1]]
    first, last = known_shape(factors[0]), known_shape(factors[-1])
    cuts = _cheapest([size or 1 for size in ((1, *first)[-2], *inner, *(*last, 1)[:2])])

    def product(start: int, end: int) -> Tensor:
        return (
            factors[start]
            if end == start + 1
            else product(start, cuts[start, end]) @ product(cuts[start, end], end)
        )

    return product(0, len(factors))


@numpy_function()
@works_in_float32
def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    """A polynomial at the points `x`. The coefficients `p` run from the highest power down."""
    return functools.reduce(
        lambda total, coefficient: total * x + coefficient, as_tensor(p), ops.zeros_like(x)
    )
