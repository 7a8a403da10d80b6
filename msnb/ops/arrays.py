"""Making tensors, and rearranging them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb.ops.methods import tensor_method
from msnb.primitives import OPS, Tensor, dtypes, shapes
from msnb.primitives.tensor import as_tensor


def _sizes(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, tuple | list) else (given,)


def zeros(size: Any, dtype: Any = None) -> Any:
    return shapes.full(_sizes(size), 0, dtype or dtypes.float32)


def ones(shape: Any, dtype: Any = None) -> Any:
    return shapes.full(_sizes(shape), 1, dtype or dtypes.float32)


def zeros_like(input: Any, *, dtype: Any = None) -> Any:
    return zeros(as_tensor(input).shape, dtype or as_tensor(input).dtype)


def ones_like(input: Any, *, dtype: Any = None) -> Any:
    return ones(as_tensor(input).shape, dtype or as_tensor(input).dtype)


@tensor_method()
def reshape(input: Any, *shape: Any) -> Any:
    return shapes.RESHAPE(input, *(_sizes(shape[0]) if len(shape) == 1 else shape))


@tensor_method()
def transpose(input: Any, *axes: Any) -> Any:
    rank = as_tensor(input).ndim
    order = (_sizes(axes[0]) if len(axes) == 1 else axes) or range(rank)[::-1]
    return shapes.TRANSPOSE(input, axes=tuple(shapes.normalize_axis(axis, rank) for axis in order))


Tensor.T = property(transpose)


@tensor_method()
def expand_dims(input_x: Any, axis: int) -> Any:
    x = as_tensor(input_x)
    axis = shapes.normalize_axis(axis, x.ndim + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def concat(tensors: Sequence[Any], axis: int = 0) -> Any:
    return shapes.CONCAT(*tensors, axis=shapes.normalize_axis(axis, as_tensor(tensors[0]).ndim))


def stack(tensors: Sequence[Any], axis: int = 0) -> Any:
    return concat([expand_dims(tensor, axis) for tensor in tensors], axis)


@tensor_method()
def gather(input_params: Any, input_indices: Any, axis: int) -> Any:
    x = as_tensor(input_params)
    return x[(*[slice(None)] * shapes.normalize_axis(axis, x.ndim), as_tensor(input_indices))]


@tensor_method()
def matmul(input: Any, other: Any) -> Any:
    return OPS["matmul"](input, other)
