"""Making and rearranging tensors, in NumPy's words."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb import ops
from msnb.core.operands import Number
from msnb.core.recording import invoke
from msnb.core.tensor import (
    Axes,
    DTypeLike,
    Numeric,
    Size,
    Sizes,
    TensorLike,
    TensorOrTuple,
    Tensors,
    as_tensor,
)
from msnb.ir import dtypes
from msnb.ir.dtypes import bool_, float32, float64, int32, int64
from msnb.ops.arguments import axis_of, choice, required
from msnb.ops.declaring import Gives, numpy_function, publish
from msnb.ops.tensors.arrays import equal_parts
from msnb.ops.tensors.diagonals import to_or_from_diagonal
from msnb.ops.tensors.sorting import distinct
from msnb.primitives import Tensor
from msnb.primitives.shapes import IOTA

publish("numpy", bool_=bool_, int_=int32, uint=dtypes.uint32, float_=float32, newaxis=None)
publish("numpy", **{each.dtype.name: each for each in dtypes.number_type})


def narrowed(x: TensorLike, dtype: DTypeLike | None) -> Tensor:
    """In `dtype` if there is one, and otherwise in no more than 32 bits."""
    dtype = int32 if dtype is int else dtype
    return Tensor(x, dtype or {int64: int32, float64: float32}.get(as_tensor(x).dtype))


@numpy_function(gives=Gives.OPERAND)
def array(obj: TensorLike, dtype: DTypeLike | None = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    """A tensor of the data. Without `copy`, a Tensor that needs no change is given back itself."""
    obj = as_tensor(obj) if isinstance(obj, Tensor | np.ndarray) else obj
    if isinstance(obj, Tensor) and not copy and dtype in (None, obj.dtype) and obj.ndim >= ndmin:
        return obj
    x = narrowed(obj, dtype or (obj.dtype if isinstance(obj, Tensor) else None))
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@numpy_function(gives=Gives.OPERAND)
def asarray(a: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of the data. A Tensor that needs no change is given back itself."""
    return array(a, dtype, copy=False)


@numpy_function()
def copy(a: TensorLike) -> Tensor:
    """A copy, through which gradients flow."""
    return array(a)


@numpy_function()
def full(shape: Sizes, fill_value: Numeric, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with one value everywhere."""
    return ops.broadcast_to(array(fill_value, dtype), shape)


@numpy_function("empty")
def zeros(shape: Sizes, dtype: DTypeLike | None = float32) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype)


@numpy_function()
def ones(shape: Sizes, dtype: DTypeLike = float32) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype)


@numpy_function()
def full_like(
    a: TensorLike, fill_value: Numeric, dtype: DTypeLike | None = None, shape: Sizes | None = None
) -> Tensor:
    """A tensor with the shape and dtype of `a`, and one value everywhere."""
    a = asarray(a)
    return full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)


@numpy_function("empty_like")
def zeros_like(a: TensorLike, dtype: DTypeLike | None = None, shape: Sizes | None = None) -> Tensor:
    """Zeros, with the shape and dtype of `a`."""
    return full_like(a, 0, dtype, shape)


@numpy_function()
def ones_like(a: TensorLike, dtype: DTypeLike | None = None, shape: Sizes | None = None) -> Tensor:
    """Ones, with the shape and dtype of `a`."""
    return full_like(a, 1, dtype, shape)


@numpy_function()
def arange(
    start: Numeric, stop: Numeric | None = None, step: Numeric | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """The numbers from `start` up to but not including `stop`, `step` apart."""
    return narrowed(ops.arange(start, stop, 1 if step is None else step, dtype=dtype), dtype)


@numpy_function()
def linspace(
    start: Numeric,
    stop: Numeric,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> TensorOrTuple:
    """`num` evenly spaced numbers from `start` to `stop`. `retstep` gives their spacing too.

    Between vectors or matrices, the steps are along a new `axis`.
    """
    first, last = Tensor(start, float64)[..., None], Tensor(stop, float64)[..., None]
    points = ops.linspace(first, last, num + (not endpoint), dtype=float64)[..., :num].moveaxis(-1, axis)
    points = narrowed(points, dtype)
    return (points, ops.sub(stop, start) / (num - endpoint)) if retstep else points


@numpy_function()
def logspace(
    start: Numeric,
    stop: Numeric,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`base` to the power of each number of `linspace`."""
    return narrowed(base ** linspace(start, stop, num, endpoint, dtype=float64, axis=axis), dtype)


@numpy_function(overrides=False)
def geomspace(
    start: Numeric,
    stop: Numeric,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Tensor:
    """`num` numbers from `start` to `stop`, each the same multiple of the one before."""
    first, last = Tensor(start, float64), Tensor(stop, float64)
    ratio = required(
        last / first, first * last > 0, "the ends of a geometric sequence must have one sign, and not be 0"
    )
    exact = first * ratio ** linspace(0 * ratio, 1, num, endpoint, dtype=float64)
    is_whole = dtype is not None and not dtypes.is_inexact(dtypes.to_numpy(dtype))
    exact = exact * (1 + 1e-14) if is_whole else exact  # so that 999.99... is cut to 1000
    return narrowed(exact.moveaxis(0, axis), dtype)


@numpy_function()
def eye(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float32) -> Tensor:
    """A matrix with ones on the diagonal `k`, and zeros elsewhere."""
    return narrowed(IOTA(N if M is None else M) == IOTA(N)[:, None] + k, dtype or float32)


@numpy_function()
def identity(n: int, dtype: DTypeLike = float32) -> Tensor:
    """The square matrix with ones on its diagonal."""
    return eye(n, dtype=dtype)


@numpy_function()
def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = float32) -> Tensor:
    """A matrix with ones on and below the diagonal `k`, and zeros above."""
    return ops.tril(ones((N, N if M is None else M), dtype), k)


@numpy_function()
def diag(v: TensorLike, k: int = 0) -> Tensor:
    """The diagonal of a matrix, or the matrix that has a vector on its diagonal."""
    return to_or_from_diagonal(v, k)


@numpy_function()
def meshgrid(*xi: TensorLike, sparse: bool = False, indexing: str = "xy") -> Tensors:
    """For each vector, its coordinate at every point of their grid. "xy" swaps the first two axes.

    Those that are `sparse` have size 1 along the other axes, and broadcast.
    """
    vectors = [asarray(each).ravel() for each in xi]
    if not sparse:
        return ops.meshgrid(*vectors, indexing=indexing)
    spread = [
        x[(*[None] * axis, slice(None), *[None] * (len(xi) - axis - 1))] for axis, x in enumerate(vectors)
    ]
    swaps = choice("indexing", indexing, "xy", "ij") == "xy" and len(xi) > 1
    return tuple(x.swapaxes(0, 1) if swaps else x for x in spread)


@numpy_function()
def concatenate(arrays: Sequence[TensorLike] | Tensor, axis: int | None = 0) -> Tensor:
    """The tensors, joined along an axis. With None they are flattened first."""
    parts = list(arrays)
    return ops.concat([ops.ravel(part) for part in parts]) if axis is None else ops.concat(parts, axis)


@numpy_function()
def append(arr: TensorLike, values: TensorLike, axis: int | None = None) -> Tensor:
    """`values` joined to the end of `arr` along an axis. With None both are flattened first."""
    return concatenate((arr, values), axis)


@numpy_function()
def split(x: TensorLike, indices_or_sections: Sizes, axis: int = 0) -> list[Tensor]:
    """That many equal parts, or the parts between the listed indices."""
    return list(equal_parts(x, indices_or_sections, axis))


@numpy_function()
def array_split(x: TensorLike, indices_or_sections: Sizes, axis: int = 0) -> list[Tensor]:
    """Like `split`, but the parts need only be as equal as they can be."""
    return list(ops.tensor_split(x, indices_or_sections, axis))


@numpy_function()
def flip(m: TensorLike, axis: Axes | None = None) -> Tensor:
    """The elements in reverse order along the axes, or along all of them."""
    return ops.flip(m, range(as_tensor(m).ndim) if axis is None else axis)


@numpy_function()
def where(condition: TensorLike, x: TensorLike | None = None, y: TensorLike | None = None) -> TensorOrTuple:
    """`x` where the condition holds and `y` elsewhere. With neither, it is `nonzero`."""
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise TypeError("where() takes both `x` and `y`, or neither")
    return ops.where(Tensor(condition, bool_), x, y)


@numpy_function()
def nonzero(a: TensorLike) -> Tensors:
    """The positions of the elements that are not zero, as a vector for each axis."""
    return tuple(ops.nonzero(a, as_tuple=True))


@numpy_function()
def take_along_axis(arr: TensorLike, indices: TensorLike, axis: int | None) -> Tensor:
    """An element for each index along an axis, as `argsort` gives them."""
    if axis is None:
        return ops.take(arr, indices)
    arr, indices, axis = as_tensor(arr), as_tensor(indices), axis_of(arr, axis)
    shape = [
        n if i == axis else m + (m == 1) * (n - 1) for i, (m, n) in enumerate(zip(arr.shape, indices.shape))
    ]
    whole = ops.broadcast_to(arr, (*shape[:axis], -1, *shape[axis + 1 :]))
    return ops.gather_elements(whole, axis, ops.broadcast_to(indices, shape))


@numpy_function()
def sort(a: TensorLike, axis: int | None = -1) -> Tensor:
    """The elements in rising order along an axis. With None they are flattened first."""
    return (ops.sort(ops.ravel(a)) if axis is None else ops.sort(a, axis))[0]


@numpy_function()
def unique(x: TensorLike, return_inverse: bool = False) -> TensorOrTuple:
    """The distinct elements, sorted; and if asked, which of them each element is."""
    values, which, _ = distinct(x)
    return (values, Tensor(which, int32)) if return_inverse else values


@numpy_function()
def size(a: TensorLike, axis: int | None = None) -> Size:
    """The number of elements, or the size of one axis."""
    return ops.size(a) if axis is None else ops.shape(a)[axis]


@numpy_function()
def diagonal(a: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A copy of the diagonal over two axes, as the last axis."""
    return ops.diagonal(a, offset, axis1, axis2)


@numpy_function()
def trace(
    a: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum of a diagonal over two axes."""
    return as_tensor(a).trace(offset, axis1, axis2, dtype)


@numpy_function()
def searchsorted(
    a: TensorLike, v: TensorLike, side: str = "left", sorter: TensorLike | None = None
) -> Tensor:
    """Where each value would go in a sorted vector: to the "left" or "right" of its equals."""
    return ops.searchsorted(a, v, side=side, sorter=sorter, out_int32=True)


@numpy_function()
def atleast_1d(*arys: TensorLike) -> TensorOrTuple:
    """Each tensor with axes of size 1 added, up to rank 1. Several give a tuple."""
    return ops.atleast_1d(as_tensor(arys[0]) if len(arys) == 1 else arys)


@numpy_function()
def atleast_2d(*arys: TensorLike) -> TensorOrTuple:
    """Each tensor with axes of size 1 added, up to rank 2. Several give a tuple."""
    return ops.atleast_2d(as_tensor(arys[0]) if len(arys) == 1 else arys)


@numpy_function()
def atleast_3d(*arys: TensorLike) -> TensorOrTuple:
    """Each tensor with axes of size 1 added, up to rank 3. Several give a tuple."""
    return ops.atleast_3d(as_tensor(arys[0]) if len(arys) == 1 else arys)


@numpy_function(overrides=False)
def asfarray(a: TensorLike, dtype: DTypeLike = float32) -> Tensor:
    """A tensor of the data, as floats: in `dtype` if that is one of floats, and else in float32."""
    return array(a, dtype if dtypes.is_inexact(dtypes.to_numpy(dtype)) else float32)


@numpy_function(overrides=False)
def array_str(a: TensorLike) -> str:
    """The elements as text."""
    return invoke(str, asarray(a))


@numpy_function(overrides=False)
def isscalar(element: object) -> bool:
    """Whether it is a Python number or a string. No tensor is."""
    return isinstance(element, int | float | str | Number)


@numpy_function(overrides=False)
def result_type(*arrays_and_dtypes: TensorLike | DTypeLike) -> dtypes.DType:
    """The dtype that these tensors, numbers and dtypes are brought to when they are combined."""

    def dtype_of(each: Any) -> dtypes.NumpyDtype:
        is_dtype = isinstance(each, dtypes.DType | np.dtype | type | str)
        return (narrowed(0, each) if is_dtype else asarray(each)).dtype.dtype

    return dtypes.from_numpy(dtypes.promote(map(dtype_of, arrays_and_dtypes)))


@numpy_function(overrides=False)
def promote_types(type1: DTypeLike, type2: DTypeLike) -> dtypes.DType:
    """The dtype that two others are brought to when they are combined."""
    return result_type(type1, type2)


@numpy_function()
def broadcast_arrays(*args: TensorLike) -> list[Tensor]:
    """Each tensor, repeated to fill the shape that they all broadcast to."""
    tensors = [*map(asarray, args)]
    shape = functools.reduce(ops.logical_or, tensors).shape
    return [ops.broadcast_to(each, shape) for each in tensors]


@numpy_function(gives=Gives.VIEW, overrides=False)
def rollaxis(x: TensorLike, axis: int, start: int = 0) -> Tensor:
    """A view with an axis moved to just before the one that was at `start`."""
    source, rank = axis_of(x, axis), as_tensor(x).ndim
    before = rank if start == rank else axis_of(x, start)
    return ops.moveaxis(x, source, before - (source < before))


@numpy_function()
def vsplit(x: TensorLike, indices_or_sections: Sizes) -> list[Tensor]:
    """`split` along the first axis."""
    return split(x, indices_or_sections, 0)


@numpy_function()
def hsplit(x: TensorLike, indices_or_sections: Sizes) -> list[Tensor]:
    """`split` along the second axis, or along a vector."""
    return split(x, indices_or_sections, min(1, as_tensor(x).ndim - 1))


@numpy_function()
def dsplit(x: TensorLike, indices_or_sections: Sizes) -> list[Tensor]:
    """`split` along the third axis."""
    return split(x, indices_or_sections, 2)


@numpy_function()
def rand(*shape: Sizes, dtype: DTypeLike = float32) -> Tensor:
    """Random numbers, spread evenly from 0 up to 1."""
    return ops.rand(*shape, dtype=dtype)


@numpy_function()
def randn(*shape: Sizes, dtype: DTypeLike = float32) -> Tensor:
    """Random numbers from the standard normal distribution."""
    return ops.randn(*shape, dtype=dtype)


@numpy_function()
def randint(
    minval: Numeric, maxval: Numeric | None = None, shape: Sizes | None = None, dtype: DTypeLike = int32
) -> Tensor:
    """Random integers from `minval` up to but not including `maxval`. One bound alone is the upper."""
    low, high = (0, minval) if maxval is None else (minval, maxval)
    return narrowed(ops.randint(low, high, (1,) if shape is None else shape), dtype)
