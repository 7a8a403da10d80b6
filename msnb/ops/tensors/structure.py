"""Questions about a tensor's type, and MindSpore 1.x's helpers for tuples and numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from msnb.core.errors import NeedsValueError
from msnb.core.operands import Operand
from msnb.core.tensor import Size, as_tensor
from msnb.ir import dtypes
from msnb.ops.methods import named
from msnb.ops.tensors import pointwise, reductions
from msnb.primitives import OPS, Tensor

__all__ = [
    "is_sequence_value_unknown", "isconstant", "scalar_cast",
    "deepcopy", "dtype", "dyn_shape", "identity", "invert_permutation", "is_floating_point", "is_tensor",
    "list_getitem", "list_len", "make_list", "make_range", "make_tuple", "numel", "rank", "reduce_max",
    "reduce_mean", "reduce_min", "reduce_sum", "scalar_add", "scalar_div", "scalar_eq", "scalar_floordiv",
    "scalar_ge", "scalar_gt", "scalar_le", "scalar_lt", "scalar_mod", "scalar_mul", "scalar_pow",
    "scalar_sub", "scalar_usub", "shape", "shape_mul", "size", "tensor_add", "tensor_div",
    "tensor_floordiv", "tensor_ge", "tensor_gt", "tensor_le", "tensor_lt", "tensor_mod", "tensor_mul",
    "tensor_pow", "tensor_sub", "tuple_getitem", "tuple_len",
]  # fmt: skip


def shape(input_x: Any) -> tuple[Size, ...]:
    return as_tensor(input_x).shape


def dyn_shape(input_x: Any) -> Any:
    return Tensor(shape(input_x), dtypes.int64)


def rank(input_x: Any) -> int:
    return as_tensor(input_x).ndim


def size(input_x: Any) -> Size:
    return as_tensor(input_x).size


def dtype(x: Any) -> dtypes.DType:
    return as_tensor(x).dtype


def is_tensor(obj: Any) -> bool:
    return isinstance(obj, Tensor)


def is_floating_point(input: Any) -> bool:
    return dtype(input) in dtypes.float_


def identity(x: Any) -> Any:
    return Tensor(x)


def scalar_cast(input_x: Any, input_y: Any) -> Any:
    """A number as the Python bool, int or float that goes with a dtype."""
    kind = dtypes.dtype_to_pytype(input_y)
    return (
        kind(input_x) if isinstance(input_x, int | float) else OPS["to_number"](input_x, kind=kind.__name__)
    )


def isconstant(x: Any) -> bool:
    """Whether its value is known now. Outside compiled code, everything's is."""
    if isinstance(x, tuple | list | dict):
        return all(map(isconstant, x.values() if isinstance(x, dict) else x))
    try:
        if isinstance(x, Operand):
            x._concrete()
    except NeedsValueError:
        return False
    return True


def is_sequence_value_unknown(x: Sequence[Any]) -> bool:
    return not isconstant(x)


def make_range(*bounds: int) -> tuple[int, ...]:
    return tuple(range(*bounds))


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_list(*items: Any) -> list[Any]:
    return list(items)


def tuple_len(items: Sequence[Any]) -> int:
    return len(items)


def tuple_getitem(items: Sequence[Any], index: int) -> Any:
    return items[index]


def shape_mul(input_data: Sequence[Size]) -> Size:
    return math.prod(input_data)


def invert_permutation(input_x: Sequence[int]) -> tuple[int, ...]:
    order = list(input_x)
    if sorted(order) != list(range(len(order))):
        raise ValueError(f"{input_x} is not a permutation of the numbers from 0 to {len(order) - 1}")
    return tuple(map(order.index, range(len(order))))


def _reducer(name: str, op: str) -> Callable[..., Any]:
    return named(name, lambda x, axis=(): reductions.reduce(op, x, axis))


reduce_sum, reduce_max, reduce_min = (_reducer(f"reduce_{op}", op) for op in ("sum", "max", "min"))
reduce_mean, numel, deepcopy = reductions.mean, size, identity
list_len, list_getitem = tuple_len, tuple_getitem
tensor_add, tensor_sub, tensor_mul, tensor_div = pointwise.add, pointwise.sub, pointwise.mul, pointwise.div
tensor_floordiv, tensor_mod, tensor_pow = pointwise.floor_divide, pointwise.remainder, pointwise.pow
tensor_lt, tensor_le, tensor_gt, tensor_ge = pointwise.lt, pointwise.le, pointwise.gt, pointwise.ge
scalar_add, scalar_sub, scalar_mul, scalar_div = operator.add, operator.sub, operator.mul, operator.truediv
scalar_floordiv, scalar_mod, scalar_pow, scalar_usub = (
    operator.floordiv,
    operator.mod,
    operator.pow,
    operator.neg,
)
scalar_eq, scalar_lt, scalar_le, scalar_gt, scalar_ge = (
    operator.eq,
    operator.lt,
    operator.le,
    operator.gt,
    operator.ge,
)
