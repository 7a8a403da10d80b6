"""Questions about a tensor's type, and MindSpore 1.x's helpers for tuples and numbers."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from msnb.core.errors import NeedsValueError
from msnb.core.operands import Operand
from msnb.core.tensor import (
    Axes,
    Numeric,
    Size,
    TensorLike,
    as_tensor,
)
from msnb.ir import dtypes
from msnb.ops.declaring import (
    Gives,
    operation,
)
from msnb.ops.tensors import reductions
from msnb.primitives import OPS, Tensor


@operation(operator=True, numpy=True)
def shape(input_x: TensorLike) -> tuple[Size, ...]:
    """The size of each axis, as a tuple."""
    return as_tensor(input_x).shape


@operation(operator=("DynamicShape", "TensorShape"))
def dyn_shape(input_x: TensorLike) -> Tensor:
    """The size of each axis, as a tensor."""
    return Tensor(shape(input_x), dtypes.int64)


@operation(operator=True, numpy="ndim")
def rank(input_x: TensorLike) -> int:
    """The number of axes."""
    return as_tensor(input_x).ndim


@operation("numel", operator=True)
def size(input_x: TensorLike) -> Size:
    """The number of elements."""
    return as_tensor(input_x).size


@operation(operator="DType")
def dtype(x: TensorLike) -> dtypes.DType:
    """The type of the elements."""
    return as_tensor(x).dtype


@operation()
def is_tensor(obj: object) -> bool:
    """Whether the object is a Tensor, as a Parameter is too."""
    return isinstance(obj, Tensor)


@operation()
def is_floating_point(input: TensorLike) -> bool:
    """Whether the elements are floats."""
    return dtype(input) in dtypes.float_


@operation("deepcopy", operator=True, mint="clone")
def identity(x: TensorLike) -> Tensor:
    """A copy, through which gradients flow."""
    return Tensor(x)


@operation()
def scalar_cast(input_x: Numeric, input_y: dtypes.DType) -> Numeric:
    """A number as the Python bool, int or float that goes with a dtype."""
    kind = dtypes.dtype_to_pytype(input_y)
    return (
        kind(input_x) if isinstance(input_x, int | float) else OPS["to_number"](input_x, kind=kind.__name__)
    )


@operation()
def isconstant(x: object) -> bool:
    """Whether its value is known now. Outside compiled code, everything's is."""
    if isinstance(x, tuple | list | dict):
        return all(map(isconstant, x.values() if isinstance(x, dict) else x))
    try:
        if isinstance(x, Operand):
            x._concrete()
    except NeedsValueError:
        return False
    return True


@operation()
def is_sequence_value_unknown(x: Sequence[object]) -> bool:
    """Whether any item has a value only when the graph runs."""
    return not isconstant(x)


@operation()
def make_range(*bounds: int) -> tuple[int, ...]:
    """A `range`, as a tuple."""
    return tuple(range(*bounds))


@operation(gives=Gives.OPERAND)
def make_tuple(*items: Any) -> tuple[Any, ...]:
    """The arguments themselves, as a tuple."""
    return items


@operation(gives=Gives.OPERAND)
def make_list(*items: Any) -> list[Any]:
    """The arguments themselves, as a list."""
    return list(items)


@operation("list_len")
def tuple_len(items: Sequence[object]) -> int:
    """The length of a tuple or a list."""
    return len(items)


@operation("list_getitem", gives=Gives.OPERAND)
def tuple_getitem(items: Sequence[Any], index: int) -> Any:
    """`items[index]`: the item itself."""
    return items[index]


@operation()
def shape_mul(input_data: Sequence[Size]) -> Size:
    """The product of the sizes."""
    return math.prod(input_data)


@operation(operator=True)
def invert_permutation(input_x: Sequence[int]) -> tuple[int, ...]:
    """The permutation that undoes this one."""
    order = list(input_x)
    if sorted(order) != list(range(len(order))):
        raise ValueError(f"{input_x} is not a permutation of the numbers from 0 to {len(order) - 1}")
    return tuple(map(order.index, range(len(order))))


@operation()
def reduce_sum(x: TensorLike, axis: Axes = ()) -> Tensor:
    """The sum over the axes, or over all of them, in the dtype of `x`."""
    return reductions.reduce("sum", x, axis)


@operation()
def reduce_max(x: TensorLike, axis: Axes = ()) -> Tensor:
    """The largest element over the axes, or over all of them, in the dtype of `x`."""
    return reductions.reduce("max", x, axis)


@operation()
def reduce_min(x: TensorLike, axis: Axes = ()) -> Tensor:
    """The smallest element over the axes, or over all of them, in the dtype of `x`."""
    return reductions.reduce("min", x, axis)


# Numbers. A Number stands for one that a tensor decides.


@operation()
def scalar_add(a: Numeric, b: Numeric) -> Numeric:
    """`a + b`, for Python numbers."""
    return a + b


@operation()
def scalar_sub(a: Numeric, b: Numeric) -> Numeric:
    """`a - b`, for Python numbers."""
    return a - b


@operation()
def scalar_mul(a: Numeric, b: Numeric) -> Numeric:
    """`a * b`, for Python numbers."""
    return a * b


@operation()
def scalar_div(a: Numeric, b: Numeric) -> Numeric:
    """`a / b`, for Python numbers."""
    return a / b


@operation()
def scalar_floordiv(a: Numeric, b: Numeric) -> Numeric:
    """`a // b`, for Python numbers."""
    return a // b


@operation()
def scalar_mod(a: Numeric, b: Numeric) -> Numeric:
    """`a % b`, for Python numbers."""
    return a % b


@operation()
def scalar_pow(a: Numeric, b: Numeric) -> Numeric:
    """`a ** b`, for Python numbers."""
    return a**b


@operation()
def scalar_eq(a: Numeric, b: Numeric) -> Numeric:
    """`a == b`, for Python numbers."""
    return a == b


@operation()
def scalar_lt(a: Numeric, b: Numeric) -> Numeric:
    """`a < b`, for Python numbers."""
    return a < b


@operation()
def scalar_le(a: Numeric, b: Numeric) -> Numeric:
    """`a <= b`, for Python numbers."""
    return a <= b


@operation()
def scalar_gt(a: Numeric, b: Numeric) -> Numeric:
    """`a > b`, for Python numbers."""
    return a > b


@operation()
def scalar_ge(a: Numeric, b: Numeric) -> Numeric:
    """`a >= b`, for Python numbers."""
    return a >= b


@operation()
def scalar_usub(a: Numeric) -> Numeric:
    """`-a`, for a Python number."""
    return -a
