"""Making and rearranging tensors, in NumPy's words."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from msnb import ops
from msnb.core.tensor import as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import axis_of, choice, require_rank
from msnb.ops.methods import named, respelled
from msnb.ops.network.images import pad_axes
from msnb.ops.tensors.arrays import equal_parts
from msnb.ops.tensors.sorting import distinct
from msnb.primitives import Tensor
from msnb.primitives.shapes import IOTA

__all__ = [
    "append", "arange", "argsort", "argwhere", "array", "array_split", "asarray", "atleast_1d",
    "atleast_2d", "atleast_3d", "bool_", "broadcast_to", "column_stack", "concatenate", "copy", "diag",
    "diagflat", "diagonal", "dstack", "empty", "empty_like", "expand_dims", "eye", "flip", "fliplr",
    "flipud", "float16", "float32", "float64", "float_", "full", "full_like", "hstack", "identity", "int16",
    "int32", "int64", "int8", "int_", "linspace", "logspace", "meshgrid", "moveaxis", "ndim", "newaxis",
    "nonzero", "ones", "ones_like", "pad", "ravel", "repeat", "reshape", "roll", "rot90", "searchsorted",
    "shape", "size", "sort", "split", "squeeze", "stack", "swapaxes", "take", "take_along_axis", "tile",
    "trace", "transpose", "tri", "tril", "triu", "uint", "uint16", "uint32", "uint64", "uint8", "unique",
    "vstack", "where", "zeros", "zeros_like",
]  # fmt: skip


bool_, int_, uint, float_ = dtypes.bool_, dtypes.int32, dtypes.uint32, dtypes.float32
int8, int16, int32, int64 = dtypes.int_type
uint8, uint16, uint32, uint64 = dtypes.uint_type
float16, float32, float64 = dtypes.float_type
newaxis = None


def _narrowed(x: Any, dtype: Any) -> Any:
    """In `dtype` if there is one, and otherwise in no more than 32 bits."""
    dtype = int32 if dtype is int else dtype
    return Tensor(x, dtype or {int64: int32, float64: float32}.get(as_tensor(x).dtype))


def array(obj: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Any:
    if isinstance(obj, Tensor) and not copy and dtype in (None, obj.dtype) and obj.ndim >= ndmin:
        return obj
    x = _narrowed(obj, dtype or (obj.dtype if isinstance(obj, Tensor) else None))
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def asarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=False)


def copy(a: Any) -> Any:
    return array(a)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return ops.broadcast_to(array(fill_value, dtype), shape)


def zeros(shape: Any, dtype: Any = float32) -> Any:
    return full(shape, 0.0, dtype)


def ones(shape: Any, dtype: Any = float32) -> Any:
    return full(shape, 1.0, dtype)


def full_like(a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Any:
    a = asarray(a)
    return full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)


def zeros_like(a: Any, dtype: Any = None, shape: Any = None) -> Any:
    return full_like(a, 0, dtype, shape)


def ones_like(a: Any, dtype: Any = None, shape: Any = None) -> Any:
    return full_like(a, 1, dtype, shape)


empty, empty_like = zeros, zeros_like


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    return _narrowed(ops.arange(start, stop, 1 if step is None else step, dtype=dtype), dtype)


def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None
) -> Any:
    points = _narrowed(ops.linspace(start, stop, num + (not endpoint), dtype=float64)[:num], dtype)
    return (points, ops.div(stop - start, num - endpoint)) if retstep else points


def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10.0, dtype: Any = None
) -> Any:
    return _narrowed(base ** linspace(start, stop, num, endpoint, dtype=float64), dtype)


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float32) -> Any:
    return _narrowed(IOTA(N if M is None else M) == IOTA(N)[:, None] + k, dtype or float32)


def identity(n: int, dtype: Any = float32) -> Any:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float32) -> Any:
    return ops.tril(ones((N, N if M is None else M), dtype), k)


def diag(v: Any, k: int = 0) -> Any:
    """The diagonal of a matrix, or the matrix that has a vector on its diagonal."""
    v = require_rank("diag", v, 1, 2)
    return ops.diag_embed(v, k) if v.ndim == 1 else ops.diagonal(v, k)


def meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    return ops.meshgrid(*map(ops.ravel, xi), indexing=indexing)


def concatenate(arrays: Any, axis: int | None = 0) -> Any:
    parts = list(arrays)
    return ops.concat([ops.ravel(part) for part in parts]) if axis is None else ops.concat(parts, axis)


def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate((arr, values), axis)


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    return list(equal_parts(x, indices_or_sections, axis))


def array_split(x: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    return list(ops.tensor_split(x, indices_or_sections, axis))


def flip(m: Any, axis: Any = None) -> Any:
    return ops.flip(m, range(as_tensor(m).ndim) if axis is None else axis)


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return ops.nonzero(condition, as_tuple=True)
    return ops.where(Tensor(condition, bool_), x, y)


def nonzero(a: Any) -> Any:
    return ops.nonzero(a, as_tuple=True)


def take(a: Any, indices: Any, axis: int | None = None, mode: str = "raise") -> Any:
    return as_tensor(a).take(indices, axis, mode)


def take_along_axis(arr: Any, indices: Any, axis: int | None) -> Any:
    if axis is None:
        return ops.take(arr, indices)
    arr, indices, axis = as_tensor(arr), as_tensor(indices), axis_of(arr, axis)
    shape = [
        n if i == axis else m + (m == 1) * (n - 1) for i, (m, n) in enumerate(zip(arr.shape, indices.shape))
    ]
    whole = ops.broadcast_to(arr, (*shape[:axis], -1, *shape[axis + 1 :]))
    return ops.gather_elements(whole, axis, ops.broadcast_to(indices, shape))


def pad(arr: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    x, mode = as_tensor(arr), choice("mode", mode, "constant", "edge", "reflect", "symmetric", "wrap")
    if as_tensor(constant_values).ndim or mode != "constant" and constant_values != 0:
        raise ValueError('`constant_values` must be one number, and needs the "constant" mode')
    return pad_axes(x, np.broadcast_to(pad_width, (x.ndim, 2)).tolist(), mode, constant_values)


def sort(a: Any, axis: int | None = -1) -> Any:
    return (ops.sort(ops.ravel(a)) if axis is None else ops.sort(a, axis))[0]


def unique(x: Any, return_inverse: bool = False) -> Any:
    values, which, _ = distinct(x)
    return (values, which) if return_inverse else values


def size(a: Any, axis: int | None = None) -> Any:
    return ops.size(a) if axis is None else ops.shape(a)[axis]


def _method(name: str) -> Callable[..., Any]:
    return named(name, lambda a, *args, **kwargs: getattr(as_tensor(a), name)(*args, **kwargs))


diagonal, trace, searchsorted = map(_method, ("diagonal", "trace", "searchsorted"))
reshape = respelled(ops.reshape, new_shape="shape", newshape="shape")
tile, repeat = respelled(ops.tile, reps="dims"), respelled(ops.repeat_interleave)
tril, triu = respelled(ops.tril, k="diagonal"), respelled(ops.triu, k="diagonal")
diagflat, swapaxes = respelled(ops.diagflat, k="offset"), ops.swapaxes
transpose, roll, rot90, argsort = map(respelled, (ops.transpose, ops.roll, ops.rot90, ops.argsort))
expand_dims, squeeze, ravel, moveaxis = ops.expand_dims, ops.squeeze, ops.ravel, ops.moveaxis
stack, vstack, hstack, dstack, column_stack = ops.stack, ops.vstack, ops.hstack, ops.dstack, ops.column_stack
atleast_1d, atleast_2d, atleast_3d = (
    named(f.__name__, lambda *arys, f=f: f(as_tensor(arys[0]) if len(arys) == 1 else arys))
    for f in (ops.atleast_1d, ops.atleast_2d, ops.atleast_3d)
)
broadcast_to, fliplr, flipud, argwhere = ops.broadcast_to, ops.fliplr, ops.flipud, ops.argwhere
shape, ndim = ops.shape, ops.rank
