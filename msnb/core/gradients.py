"""What every gradient needs, on the tape and in a graph: zeros, sums, and the shape of its input."""

from __future__ import annotations

from typing import Any

from msnb.core.promotion import converted
from msnb.core.row_tensor import RowTensor
from msnb.core.tensor import Tensor
from msnb.primitives.shapes import CONCAT, full, sum_to


def shaped_like_gradient(primal: Any) -> Any:
    """The tensor whose type a gradient of `primal` has. Of a RowTensor, only the values have one."""
    return primal.values if isinstance(primal, RowTensor) else primal


def zero_gradient(primal: Any) -> Any:
    like = shaped_like_gradient(primal)
    return full(like.shape, 0, like.dtype)


def dense(gradient: Any) -> Any:
    return gradient.to_dense() if isinstance(gradient, RowTensor) else gradient


def add_gradients(a: Any, b: Any) -> Any:
    """Rows stay rows as long as both sides are."""
    if isinstance(a, RowTensor) and isinstance(b, RowTensor):
        return RowTensor(
            CONCAT(a.indices, b.indices, axis=0), CONCAT(a.values, b.values, axis=0), a.dense_shape
        )
    return dense(a) + dense(b)


def conformed(gradient: Any, primal: Any) -> Any:
    """The gradient in its input's shape and dtype: this undoes broadcasting and promotion."""
    if gradient is None or not isinstance(primal, Tensor | RowTensor):
        return None
    like = shaped_like_gradient(primal)
    dtype = like.dtype.dtype
    if not isinstance(gradient, RowTensor):
        return converted(sum_to(gradient, like), dtype)
    if gradient.dtype is like.dtype:
        return gradient
    return RowTensor(gradient.indices, converted(gradient.values, dtype), gradient.dense_shape)
