"""The checks that a user's primitive makes of its operands and settings, and the types that it sees.

MindSpore 1.x puts the argument's name first in every check, and 2.x puts it after the numbers in some.
Those take either order.
"""

from __future__ import annotations

import enum
import math
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from msnb.ir import dtypes
from msnb.ir.dtypes import DType

__all__ = [
    "Rel", "Validator", "check", "check_bool", "check_equal_int", "check_float_range", "check_int",
    "check_int_range", "check_integer", "check_is_float", "check_is_int", "check_non_negative_float",
    "check_non_negative_int", "check_number", "check_number_range", "check_positive_float",
    "check_positive_int", "check_string", "check_subclass", "check_tensor_dtype_valid",
    "check_tensor_type_same", "check_tensors_dtypes_same_and_valid", "check_type_name", "check_value_type",
]  # fmt: skip


# Types, as `infer_dtype` has them


@dataclass(frozen=True)
class TensorOf:
    """The type of a tensor operand. A Python number has a bare dtype."""

    element: DType

    def element_type(self) -> DType:
        return self.element

    @property
    def dtype(self) -> dtypes.NumpyDtype:  # so that it serves wherever a dtype does
        return self.element.dtype

    def __str__(self) -> str:
        return f"Tensor[{self.element}]"


def _is_subtype(type_: Any, other: Any) -> bool:
    if other is dtypes.tensor:
        return isinstance(type_, TensorOf)
    return type_ in other if isinstance(other, dtypes.Family) else bool(type_ == other)


def _several(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) else (given,)


def _subject(name: str | None, prim_name: str | None) -> str:
    return (f"for {prim_name}, " if prim_name else "") + (f"`{name}`" if name else "the value")


def check_subclass(name: str, type_: Any, allowed: Any, prim_name: str | None = None) -> Any:
    if not any(_is_subtype(type_, each) for each in _several(allowed)):
        listed = " or ".join(map(str, _several(allowed)))
        raise TypeError(f"{_subject(name, prim_name)} must be of type {listed}, not {type_}")
    return type_


def check_type_name(name: str, type_: Any, allowed: Any, prim_name: str | None = None) -> Any:
    """Like `check_subclass`, but of a tensor it checks the elements."""
    check_subclass(name, type_.element if isinstance(type_, TensorOf) else type_, allowed, prim_name)
    return type_


def check_tensor_dtype_valid(name: str, type_: Any, allowed: Any, prim_name: str | None = None) -> None:
    check_type_name(name, check_subclass(name, type_, dtypes.tensor, prim_name), allowed, prim_name)


def check_tensor_type_same(types: Mapping[str, Any], allowed: Any, prim_name: str | None = None) -> None:
    for name, type_ in types.items():
        check_tensor_dtype_valid(name, type_, allowed, prim_name)
    if len(set(types.values())) > 1:
        found = ", ".join(map(str, types.values()))
        raise TypeError(f"{_subject('`, `'.join(types), prim_name)} must be of one type, and are {found}")


check_tensors_dtypes_same_and_valid = check_tensor_type_same


# Python values


class Rel(enum.Enum):
    """How a value must compare with a bound, or with the two ends of a range."""

    EQ, NE, LT, LE, GT, GE = "==", "!=", "<", "<=", ">", ">="
    INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH = "()", "[)", "(]", "[]"


EQ, NE, LT, LE, GT, GE, INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH = Rel


def check_value_type(name: str | None, value: Any, allowed: Any, prim_name: str | None = None) -> Any:
    """A bool does not pass for an int."""
    classes = _several(allowed)
    if not isinstance(value, classes) or isinstance(value, bool) and bool not in classes:
        listed = " or ".join(cls.__name__ for cls in classes)
        raise TypeError(f"{_subject(name, prim_name)} must be of type {listed}, not {type(value).__name__}")
    return value


def check(
    name: str | None, value: Any, bound_name: str, bound: Any, rel: Rel = Rel.EQ,
    prim_name: str | None = None, excp_cls: type[Exception] = ValueError,
) -> Any:  # fmt: skip
    if not getattr(operator, rel.name.lower())(value, bound):
        wanted = f"{bound_name} ({bound})" if bound_name else bound
        raise excp_cls(f"{_subject(name, prim_name)} must be {rel.value} {wanted}, and is {value}")
    return value


def _in_either_order(count: int, checker: Callable[..., Any]) -> Callable[..., Any]:
    """`checker` takes `count` arguments and then the names. The result takes the name first too."""

    def either(*args: Any, **names: Any) -> Any:
        if len(args) > count and isinstance(args[0], str) and not isinstance(args[count], str):
            args = (*args[1 : count + 1], args[0], *args[count + 1 :])
        return checker(*args, **names)

    return either


def _comparison(*classes: type) -> Callable[..., Any]:
    def checker(value: Any, bound: Any, rel: Rel, arg_name: Any = None, prim_name: Any = None) -> Any:
        check_value_type(arg_name, value, classes, prim_name)
        return check(arg_name, value, "", bound, rel, prim_name)

    return _in_either_order(3, checker)


def _range(*classes: type) -> Callable[..., Any]:
    def checker(
        value: Any, low: Any, high: Any, rel: Rel, arg_name: Any = None, prim_name: Any = None
    ) -> Any:
        check_value_type(arg_name, value, classes, prim_name)
        left, right = rel.value[0], rel.value[1]
        if not (low < value < high or value == low and left == "[" or value == high and right == "]"):
            wanted = f"{left}{low}, {high}{right}"
            raise ValueError(f"{_subject(arg_name, prim_name)} must be in {wanted}, and is {value}")
        return value

    return _in_either_order(4, checker)


def _bounded(cls: type, rel: Rel, bound: float) -> Callable[..., Any]:
    checker = _comparison(cls)
    return lambda value, arg_name=None, prim_name=None: checker(value, bound, rel, arg_name, prim_name)


check_int = check_integer = _comparison(int)
check_number = _comparison(int, float)
check_int_range = _range(int)
check_float_range = _range(float)
check_number_range = _range(int, float)
check_is_int, check_is_float = _bounded(int, GT, -math.inf), _bounded(float, GT, -math.inf)
check_positive_int, check_non_negative_int = _bounded(int, GT, 0), _bounded(int, GE, 0)
check_positive_float, check_non_negative_float = _bounded(float, GT, 0), _bounded(float, GE, 0)


def check_equal_int(value: Any, bound: int, arg_name: Any = None, prim_name: Any = None) -> Any:
    return check_int(value, bound, Rel.EQ, arg_name, prim_name)


def check_bool(value: Any, arg_name: str | None = None, prim_name: str | None = None) -> Any:
    return check_value_type(arg_name, value, bool, prim_name)


def check_string(value: Any, allowed: Any, arg_name: str | None = None, prim_name: str | None = None) -> Any:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{_subject(arg_name, prim_name)} must be one of {list(allowed)}, not {value!r}")
    return value


Validator: Any = sys.modules[__name__]
"""In MindSpore 1.x, the checks were the methods of a class of this name."""
