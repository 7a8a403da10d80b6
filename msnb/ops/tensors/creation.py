"""Making tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from msnb.core import broadcasting, promotion
from msnb.core.operands import kind_of
from msnb.core.tensor import as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_number, as_tuple, choice, larger, require_rank
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE, along
from msnb.primitives.matrices import offsets
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE, normalize_axis

__all__ = [
    "arange", "eye", "fill", "full", "full_like", "linspace", "logspace", "meshgrid", "one_hot", "ones",
    "ones_like", "scalar_to_tensor", "sequence_mask", "tensor", "tuple_to_array", "zeros", "zeros_like",
]  # fmt: skip


def tensor(
    input_data: Any = None, dtype: Any = None, shape: Any = None, init: Any = None, const_arg: bool = False
) -> Tensor:
    return Tensor(input_data, dtype, shape, init, const_arg)


def full(size: Any, fill_value: Any, *, dtype: Any = None) -> Any:
    """The dtype is that of the value, unless one is given."""
    return broadcasting.full(as_tuple(size), fill_value, dtype or as_tensor(fill_value).dtype)


def fill(type: Any, shape: Any, value: Any) -> Any:
    return full(shape, value, dtype=type)


def zeros(size: Any, dtype: Any = None) -> Any:
    return full(size, 0, dtype=dtype or dtypes.float32)


def ones(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 1, dtype=dtype or dtypes.float32)


def full_like(input: Any, fill_value: Any, *, dtype: Any = None) -> Any:
    x = as_tensor(input)
    return full(x.shape, fill_value, dtype=dtype or x.dtype)


def zeros_like(input: Any, *, dtype: Any = None) -> Any:
    return full_like(input, 0, dtype=dtype)


def ones_like(input: Any, *, dtype: Any = None) -> Any:
    return full_like(input, 1, dtype=dtype)


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None) -> Any:
    start, end, step = map(as_number, (0, start, step) if end is None else (start, end, step))
    if isinstance(step, int | float) and step == 0:
        raise ValueError("`step` cannot be 0")
    if float not in map(kind_of, (start, end, step)):
        steps = IOTA(larger(-((start - end) // step), 0))
        return Tensor(steps * step + start, dtype)
    count = (end - start) / step
    count = math.ceil(count) if isinstance(count, float) else OPS["to_number"](-(-count // 1), kind="int")
    return Tensor(Tensor(IOTA(larger(count, 0)), dtypes.float64) * step + start, dtype or dtypes.float32)


def linspace(start: Any, end: Any, steps: Any, *, dtype: Any = None) -> Any:
    steps = as_number(steps)
    if isinstance(steps, int) and steps < 0:
        raise ValueError(f"`steps` cannot be negative, and is {steps}")
    dtype = dtype or promotion.common_dtype(*map(as_tensor, (start, end)), 0.0)
    index, intervals = IOTA(steps), larger(steps - 1, 1)
    start, end = Tensor(start, dtypes.float64), Tensor(end, dtypes.float64)
    return Tensor(WHERE(index == intervals, end, start + index * ((end - start) / intervals)), dtype)


def logspace(start: Any, end: Any, steps: Any, base: Any = 10, *, dtype: Any = dtypes.float32) -> Any:
    return Tensor(base ** linspace(start, end, steps, dtype=dtypes.float64), dtype)


def eye(n: Any, m: Any = None, dtype: Any = None) -> Any:
    return Tensor(offsets(as_number(n), as_number(n if m is None else m)) == 0, dtype or dtypes.float32)


def one_hot(indices: Any, depth: Any, on_value: Any = 1, off_value: Any = 0, axis: int = -1) -> Any:
    depth = as_number(depth)
    labels = IN_RANGE(indices, depth, what="label")
    axis = normalize_axis(axis, labels.ndim + 1)
    classes = RESHAPE(IOTA(depth), depth, *[1] * (labels.ndim - axis))
    return WHERE(labels[along(axis, None)] == classes, on_value, off_value)


def sequence_mask(lengths: Any, maxlen: Any = None) -> Any:
    lengths = as_tensor(lengths)
    return IOTA(as_number(lengths.amax() if maxlen is None else maxlen)) < lengths[..., None]


def meshgrid(*inputs: Any, indexing: str = "xy") -> Any:
    vectors = [require_rank("meshgrid", each, 1) for each in inputs]
    axes = list(range(len(vectors)))
    if choice("indexing", indexing, "xy", "ij") == "xy":
        axes[:2] = axes[1::-1]
    shape = [vectors[axis].shape[0] for axis in axes]
    return tuple(
        BROADCAST_TO(vector[(slice(None), *[None] * (len(axes) - axis - 1))], *shape)
        for vector, axis in zip(vectors, axes)
    )


def scalar_to_tensor(input_x: Any, dtype: Any = dtypes.float32) -> Any:
    return Tensor(input_x, dtype)


def tuple_to_array(input_x: Sequence[Any]) -> Any:
    """Integers become int32, and floats float32."""
    x = Tensor(input_x)
    return Tensor(x, dtypes.int32) if x.dtype in dtypes.int_ else x
