"""What each elementwise primitive and each reduction does to values in registers.

A rule gives a Var, or a `Checked` if NumPy would refuse some operands or treat them in a way of its own.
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
    """A constant whose number a rule may look at."""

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


def _sign(x: Var) -> Var:
    sign = (x > 0).to(x.dtype) - (x < 0).to(x.dtype)
    return x.ne(x).select(x, sign) if _is_float(x) else sign


def _rounding(intrinsic: str) -> Callable[..., Var]:
    return lambda x, decimals=0: x.code.intrinsic(intrinsic, x) if _is_float(x) else x


def _is_infinite(x: Var) -> Var:
    return absolute(x).eq(math.inf) if _is_float(x) else x.ne(x)


def _is_finite(x: Var) -> Var:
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


SMALL_POWERS = 1, 2, 3, 4


def _power(x: Var, y: Var) -> Var:
    power = y.number if isinstance(y, Literal) else None
    if power in SMALL_POWERS:
        return functools.reduce(operator.mul, [x] * int(power))
    if power == 0.5:  # as NumPy does
        return x.code.intrinsic("sqrt", x)
    return 1 / x if power == -1 else FUNCTIONS["pow"](x, y)


def _shift(x: Var, y: Var, is_left: bool) -> Var:
    """LLVM leaves a shift by the whole width undefined. In NumPy it shifts every bit out."""
    last = 8 * x.dtype.itemsize - 1
    is_far = (y < 0) | (y > last)
    distance = is_far.select(last, y)
    if is_left:
        return is_far.select(0, x << distance)
    return x >> distance if dtypes.is_signed_integer(x.dtype) else is_far.select(0, x >> distance)


def cast(x: Var, dtype: Any) -> Var | Checked:
    """What a float becomes if no integer can hold it depends on the machine, so NumPy decides."""
    if not _is_float(x) or not dtypes.is_integer(np.dtype(dtype)):
        return x.to(dtype)
    limits = np.iinfo(dtype)
    return Checked(x.to(dtype), ~((x >= limits.min) & (x < limits.max + 1)))


def _in_range(indices: Var, size: Var, what: str) -> Checked:
    wide = indices.to(size.dtype)
    return Checked(indices, (wide < 0) | (wide >= size))


# fmt: off
ELEMENTWISE: dict[str, Callable[..., Var | Checked]] = {
    **FUNCTIONS,
    "add": add, "sub": operator.sub, "mul": multiply, "div": operator.truediv, "neg": operator.neg,
    "floordiv": floor_divide, "mod": modulo, "pow": _power, "abs": absolute, "sign": _sign,
    "fmod": lambda x, y: libm.call("fmod", x, y) if _is_float(x) else _whole_division(x, y, "rem"),
    "floor": _rounding("floor"), "ceil": _rounding("ceil"), "trunc": _rounding("trunc"),
    "round": _rounding("rint"), "sqrt": lambda x: x.code.intrinsic("sqrt", x),
    "maximum": maximum, "minimum": minimum, "relu": lambda x: (x <= 0).select(0, x),
    "isnan": lambda x: x.ne(x), "isinf": _is_infinite, "isfinite": _is_finite,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "equal": Var.eq, "not_equal": Var.ne,
    "logical_not": operator.invert, "logical_and": operator.and_, "logical_or": operator.or_,
    "invert": operator.invert, "bitwise_and": operator.and_, "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": functools.partial(_shift, is_left=True),
    "right_shift": functools.partial(_shift, is_left=False),
    "where": Var.select, "cast": cast, "in_range": _in_range, "stop_gradient": lambda x: x,
}
# fmt: on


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
