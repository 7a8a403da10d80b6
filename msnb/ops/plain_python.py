"""Python's own operations on numbers and containers, under the names that MindSpore's graphs give them."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import Integer, Numeric, Size, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import whole_numbers
from msnb.ops.declaring import Gives, operation, public
from msnb.ops.primitive import Primitive
from msnb.primitives import Tensor
from msnb.primitives.elementwise import LOG

# Containers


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


@operation(gives=Gives.OPERAND)
def make_dict(keys: Sequence[Any], values: Sequence[Any]) -> dict[Any, Any]:
    """A dict of these keys and values."""
    return dict(zip(keys, values, strict=True))


@operation()
def make_slice(start: Integer | None, stop: Integer | None, step: Integer | None) -> slice:
    """`start:stop:step`, for a subscript."""
    return slice(start, stop, step)


@operation(gives=Gives.OPERAND)
def dict_getitem(items: Mapping[Any, Any], key: object) -> Any:
    """`items[key]`: the item itself."""
    return items[key]


@operation(gives=Gives.OPERAND)
def dict_setitem(items: Mapping[Any, Any], key: object, value: object) -> dict[Any, Any]:
    """A new dict, with `value` under the key."""
    return {**items, key: value}


@operation()
def in_dict(key: object, items: Mapping[Any, Any]) -> bool:
    """`key in items`."""
    return key in items


@operation()
def not_in_dict(key: object, items: Mapping[Any, Any]) -> bool:
    """`key not in items`."""
    return key not in items


@operation(gives=Gives.OPERAND)
def list_setitem(items: Sequence[Any], index: int, value: object) -> list[Any]:
    """A new list, with `value` at the index."""
    changed = list(items)
    changed[index] = value
    return changed


@operation(gives=Gives.OPERAND)
def tuple_setitem(items: Sequence[Any], index: int, value: object) -> tuple[Any, ...]:
    """A new tuple, with `value` at the index."""
    return tuple(list_setitem(items, index, value))


@operation(gives=Gives.OPERAND)
def tuple_reversed(items: Sequence[Any]) -> tuple[Any, ...]:
    """The items themselves, in reverse order."""
    return tuple(reversed(items))


@operation(gives=Gives.OPERAND)
def tail(items: Sequence[Any]) -> Sequence[Any]:
    """All the items but the first."""
    return items[1:]


@operation(gives=Gives.OPERAND)
def zip_operation(*sequences: Sequence[Any]) -> tuple[tuple[Any, ...], ...]:
    """`zip`, as a tuple."""
    return tuple(zip(*sequences))


@operation()
def tuple_div(x: Sequence[Size], y: Sequence[Size]) -> tuple[Size, ...]:
    """How often each size of one shape holds that of another."""
    return tuple(m // n for m, n in zip(x, y, strict=True))


@operation("list_equal", "string_eq")
def tuple_equal(x: Sequence[Any], y: Sequence[Any]) -> bool:
    """`x == y`, for two tuples, lists or strings."""
    return x == y


@operation()
def string_concat(x: str, y: str) -> str:
    """`x + y`, for two strings."""
    return x + y


@operation()
def is_(x: object, y: object) -> bool:
    """`x is y`."""
    return x is y


@operation()
def is_not(x: object, y: object) -> bool:
    """`x is not y`."""
    return x is not y


@operation(gives=Gives.OPERAND)
@branches_on_tensors
def switch_layer(index: Any, layers: Sequence[Any]) -> Any:
    """The one of several functions or Cells that an index, which may be a tensor, picks."""
    return layers[index]


# Numbers. A Number stands for one that a tensor decides.


@operation()
def scalar_add(x: Numeric, y: Numeric) -> Numeric:
    """`x + y`, for Python numbers."""
    return x + y


@operation()
def scalar_sub(x: Numeric, y: Numeric) -> Numeric:
    """`x - y`, for Python numbers."""
    return x - y


@operation()
def scalar_mul(x: Numeric, y: Numeric) -> Numeric:
    """`x * y`, for Python numbers."""
    return x * y


@operation()
def scalar_div(x: Numeric, y: Numeric) -> Numeric:
    """`x / y`, for Python numbers."""
    return x / y


@operation()
def scalar_floordiv(x: Numeric, y: Numeric) -> Numeric:
    """`x // y`, for Python numbers."""
    return x // y


@operation()
def scalar_mod(x: Numeric, y: Numeric) -> Numeric:
    """`x % y`, for Python numbers."""
    return x % y


@operation()
def scalar_pow(x: Numeric, y: Numeric) -> Numeric:
    """`x ** y`, for Python numbers."""
    return x**y


@operation("bool_eq")
def scalar_eq(x: Numeric, y: Numeric) -> Numeric:
    """`x == y`, for Python numbers."""
    return x == y


@operation()
def scalar_lt(x: Numeric, y: Numeric) -> Numeric:
    """`x < y`, for Python numbers."""
    return x < y


@operation()
def scalar_le(x: Numeric, y: Numeric) -> Numeric:
    """`x <= y`, for Python numbers."""
    return x <= y


@operation()
def scalar_gt(x: Numeric, y: Numeric) -> Numeric:
    """`x > y`, for Python numbers."""
    return x > y


@operation()
def scalar_ge(x: Numeric, y: Numeric) -> Numeric:
    """`x >= y`, for Python numbers."""
    return x >= y


@operation()
def scalar_usub(x: Numeric) -> Numeric:
    """`-x`, for a Python number."""
    return -x


@operation()
def scalar_ne(x: Numeric, y: Numeric) -> Numeric:
    """`x != y`, for Python numbers."""
    return x != y


@operation()
def scalar_uadd(x: Numeric) -> Numeric:
    """`+x`, for a Python number."""
    return +x


@operation()
def scalar_log(x: Numeric) -> Numeric:
    """The natural logarithm of a Python number."""
    return LOG(Tensor(x, dtypes.float64)).item()


@operation()
@branches_on_tensors
def scalar_max(x: Numeric, y: Numeric) -> Numeric:
    """The larger of two Python numbers."""
    return y if y > x else x


@operation()
@branches_on_tensors
def scalar_min(x: Numeric, y: Numeric) -> Numeric:
    """The smaller of two Python numbers."""
    return y if y < x else x


@operation()
def bool_not(x: Numeric) -> Numeric:
    """`not x`, for a Python number."""
    return x == 0


@operation()
def bool_and(x: Numeric, y: Numeric) -> Numeric:
    """Whether both of two Python numbers are true."""
    return (x != 0) & (y != 0)


@operation()
def bool_or(x: Numeric, y: Numeric) -> Numeric:
    """Whether either of two Python numbers is true."""
    return (x != 0) | (y != 0)


@public()
class Assert(Primitive):
    """Raises a RuntimeError unless the condition holds. It shows `summarize` elements of each tensor."""

    def __init__(self, summarize: int = 3) -> None:
        super().__init__()
        [self.summarize] = whole_numbers("summarize", summarize, 1, least=-1)

    def __call__(self, condition: TensorLike, input_data: Sequence[TensorLike]) -> None:
        shown = [
            as_tensor(each).ravel()[: None if self.summarize < 0 else self.summarize] for each in input_data
        ]
        invoke(_assert, as_tensor(condition), shown)


@branches_on_tensors
def _assert(condition: Tensor, shown: list[Tensor]) -> None:
    if not condition:
        raise RuntimeError(
            "the condition of an Assert is false. Its data: " + ", ".join([f"{each}" for each in shown])
        )
