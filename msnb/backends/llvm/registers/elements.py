"""What each elementwise primitive and each reduction does to values in registers.

A function gives a Var, or a `Checked` if NumPy would refuse some operands or treat them in a way of its own.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from msnb.backends.llvm.registers import libm
from msnb.backends.llvm.registers.emitter import Emitter, Var
from msnb.backends.llvm.registers.maths import FUNCTIONS
from msnb.ir import dtypes


class Literal(Var):
    """A constant whose number a function may look at."""

    __slots__ = ("number",)

    def __init__(self, code: Emitter, dtype: np.dtype[Any], lanes: int, number: float) -> None:
        super().__init__(code, dtype, lanes, code.constant(number, dtype, lanes).name)
        self.number = number


class Checked(NamedTuple):
    value: Var
    is_wrong: Var  # where this holds, native code gives up


def _is_float(x: Var) -> bool:
    return dtypes.is_float(x.dtype)


def add(x: Var, y: Var) -> Var:
    return x | y if dtypes.is_bool(x.dtype) else x + y


def multiply(x: Var, y: Var) -> Var:
    return x & y if dtypes.is_bool(x.dtype) else x * y


def maximum(x: Var, y: Var) -> Var:
    larger = (x > y).select(x, y)
    return x.ne(x).select(x, larger) if _is_float(x) else larger


def minimum(x: Var, y: Var) -> Var:
    smaller = (x < y).select(x, y)
    return x.ne(x).select(x, smaller) if _is_float(x) else smaller


def absolute(x: Var) -> Var:
    return x.code.intrinsic("fabs", x) if _is_float(x) else (x < 0).select(-x, x)


def sign(x: Var) -> Var:
    unit = (x > 0).to(x.dtype) - (x < 0).to(x.dtype)
    return x.ne(x).select(x, unit) if _is_float(x) else unit


def rounding(intrinsic: str) -> Callable[..., Var]:
    return lambda x, decimals=0: x.code.intrinsic(intrinsic, x) if _is_float(x) else x


def is_infinite(x: Var) -> Var:
    return absolute(x).eq(math.inf) if _is_float(x) else x.ne(x)


def is_finite(x: Var) -> Var:
    return absolute(x) < math.inf if _is_float(x) else x.eq(x)


def _whole_division(x: Var, y: Var, instruction: str) -> Checked:
    """The processor traps on a zero divisor, and on the lowest integer over -1. Those lanes divide by 1."""
    is_wrong = (
        y.eq(0) | (y.eq(-1) & x.eq(np.iinfo(x.dtype).min)) if dtypes.is_signed_integer(x.dtype) else y.eq(0)
    )
    sign = "s" if dtypes.is_signed_integer(x.dtype) else "u"
    result = x.code.emit(x.dtype, x.lanes, f"{sign}{instruction} {x}, {is_wrong.select(1, y).name}")
    return Checked(result, is_wrong)


def _rounded_the_wrong_way(rest: Var, y: Var) -> Var:
    """The processor's division rounds towards zero, and Python's rounds down."""
    return rest.ne(0) & (rest < 0).ne(y < 0)


def floor_divide(x: Var, y: Var) -> Checked:
    quotient, is_wrong = _whole_division(x, y, "div")
    return Checked(quotient - _rounded_the_wrong_way(x - quotient * y, y).to(x.dtype), is_wrong)


def modulo(x: Var, y: Var) -> Var | Checked:
    if _is_float(x):
        rest = libm.call("fmod", x, y)
        rest = _rounded_the_wrong_way(rest, y).select(rest + y, rest)
        return rest.eq(0).select(x.code.intrinsic("copysign", rest, y), rest)
    rest, is_wrong = _whole_division(x, y, "rem")
    return Checked(_rounded_the_wrong_way(rest, y).select(rest + y, rest), is_wrong)


def remainder(x: Var, y: Var) -> Var | Checked:
    """With the sign of `x`, as in C."""
    return libm.call("fmod", x, y) if _is_float(x) else _whole_division(x, y, "rem")


SMALL_POWERS = 1, 2, 3, 4


def power(x: Var, y: Var) -> Var:
    exponent = y.number if isinstance(y, Literal) else None
    if exponent in SMALL_POWERS:
        return functools.reduce(operator.mul, [x] * int(exponent))
    if exponent == 0.5:  # as NumPy does
        return x.code.intrinsic("sqrt", x)
    return 1 / x if exponent == -1 else FUNCTIONS["pow"](x, y)


def shift(x: Var, y: Var, is_left: bool) -> Var:
    """LLVM leaves a shift by the whole width undefined. In NumPy it shifts every bit out."""
    last = 8 * x.dtype.itemsize - 1
    is_far = (y < 0) | (y > last)
    distance = is_far.select(last, y)
    if is_left:
        return is_far.select(0, x << distance)
    return x >> distance if dtypes.is_signed_integer(x.dtype) else is_far.select(0, x >> distance)


def cast(x: Var, dtype: np.dtype[Any]) -> Var | Checked:
    """What a float becomes if no integer can hold it depends on the machine, so NumPy decides."""
    if not _is_float(x) or not dtypes.is_integer(dtype):
        return x.to(dtype)
    limits = np.iinfo(dtype)
    return Checked(x.to(dtype), ~((x >= limits.min) & (x < limits.max + 1)))


def in_range(indices: Var, size: Var, what: str) -> Checked:
    wide = indices.to(size.dtype)
    return Checked(indices, (wide < 0) | (wide >= size))


class Reducer(NamedTuple):
    combine: Callable[[Var, Var], Var]
    identity: Callable[[np.dtype[Any]], float]


def _limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtypes.is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtypes.is_bool(dtype) else (-math.inf, math.inf)


REDUCERS = {
    "sum": Reducer(add, lambda dtype: 0),
    "prod": Reducer(multiply, lambda dtype: 1),
    "max": Reducer(maximum, lambda dtype: _limits(dtype)[0]),
    "min": Reducer(minimum, lambda dtype: _limits(dtype)[1]),
    "any": Reducer(operator.or_, lambda dtype: False),
    "all": Reducer(operator.and_, lambda dtype: True),
}
