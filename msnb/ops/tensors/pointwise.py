"""Operations on each element alone: arithmetic, comparisons and logic."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.tensor import as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, choice
from msnb.ops.methods import named, tensor_method
from msnb.primitives import OPS, RowTensor, Tensor
from msnb.primitives.elementwise import WHERE

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "addcdiv", "addcmul", "addn", "approximate_equal", "arccos",
    "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "asin", "asinh", "atan", "atan2",
    "atanh", "bitwise_and", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "cast", "ceil", "clamp", "clip", "copysign", "cos", "cosh", "deg2rad", "div", "divide", "eq", "equal",
    "erf", "erfc", "exp", "exp2", "expm1", "float_power", "floor", "floor_div", "floor_divide", "floor_mod",
    "fmax", "fmin", "fmod", "frac", "ge", "greater", "greater_equal", "gt", "heaviside", "hypot", "inv",
    "invert", "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf", "le", "lerp", "less",
    "less_equal", "log", "log10", "log1p", "log2", "logaddexp", "logaddexp2", "logical_and", "logical_not",
    "logical_or", "logical_xor", "logit", "lt", "masked_fill", "maximum", "minimum", "mul", "multiply",
    "nan_to_num", "ne", "neg", "negative", "not_equal", "positive", "pow", "rad2deg", "reciprocal",
    "remainder", "round", "rsqrt", "select", "sign", "signbit", "sin", "sinc", "sinh", "sqrt", "square",
    "sub", "subtract", "tan", "tanh", "true_divide", "trunc", "truncate_div", "type_as", "where", "xdivy",
    "xlogy",
]  # fmt: skip


def _unary(name: str, *aliases: str, op: str | None = None) -> Callable[..., Any]:
    return tensor_method(name, *aliases)(named(name, lambda input: OPS[op or name](input)))


def _binary(name: str, *aliases: str, op: str | None = None) -> Callable[..., Any]:
    return tensor_method(name, *aliases)(named(name, lambda input, other: OPS[op or name](input, other)))


sign, floor, ceil, trunc = map(_unary, ("sign", "floor", "ceil", "trunc"))
exp, expm1, log, log1p, sqrt = map(_unary, ("exp", "expm1", "log", "log1p", "sqrt"))
sin, cos, tan, sinh, cosh, tanh = map(_unary, ("sin", "cos", "tan", "sinh", "cosh", "tanh"))
erf, erfc, isnan, isinf, isfinite = map(_unary, ("erf", "erfc", "isnan", "isinf", "isfinite"))
abs = absolute = _unary("abs", "absolute")
neg = negative = _unary("neg", "negative")
asin = arcsin = _unary("asin", "arcsin")
acos = arccos = _unary("acos", "arccos")
atan = arctan = _unary("atan", "arctan")
asinh = arcsinh = _unary("asinh", "arcsinh")
acosh = arccosh = _unary("acosh", "arccosh")
atanh = arctanh = _unary("atanh", "arctanh")
invert = _unary("invert", "bitwise_not")
logical_not = _unary("logical_not")

maximum, minimum, fmod, logaddexp = map(_binary, ("maximum", "minimum", "fmod", "logaddexp"))
logical_and, logical_or = map(_binary, ("logical_and", "logical_or"))
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ("bitwise_and", "bitwise_or", "bitwise_xor"))
bitwise_left_shift = _binary("bitwise_left_shift", op="left_shift")
bitwise_right_shift = _binary("bitwise_right_shift", op="right_shift")
mul = multiply = _binary("mul", "multiply")
true_divide = _binary("true_divide", op="div")
floor_divide = floor_div = _binary("floor_divide", op="floordiv")
remainder = floor_mod = _binary("remainder", op="mod")
atan2 = arctan2 = _binary("atan2", "arctan2")
less = lt = _binary("less", "lt")
less_equal = le = _binary("less_equal", "le")
greater = gt = _binary("greater", "gt")
greater_equal = ge = _binary("greater_equal", "ge")
equal = eq = _binary("equal", "eq")
not_equal = ne = _binary("not_equal", "ne")


def _scaled(x: Any, factor: Any) -> Any:
    return x if isinstance(factor, int) and factor == 1 else factor * x


@tensor_method()
def add(input: Any, other: Any, *, alpha: Any = 1) -> Any:
    return OPS["add"](input, _scaled(other, alpha))


@tensor_method("sub", "subtract")
def sub(input: Any, other: Any, *, alpha: Any = 1) -> Any:
    return OPS["sub"](input, _scaled(other, alpha))


@tensor_method("div", "divide")
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if choice("rounding_mode", rounding_mode, None, "floor", "trunc") is None:
        return true_divide(input, other)
    return floor_divide(input, other) if rounding_mode == "floor" else truncate_div(input, other)


subtract, divide = sub, div


def truncate_div(x: Any, y: Any) -> Any:
    """The quotient, rounded towards zero."""
    x, y = promotion.common(Tensor(x), y)
    return trunc(x / y) if x.dtype in dtypes.float_ else (x - fmod(x, y)) // y


@tensor_method()
def pow(input: Any, exponent: Any) -> Any:
    return OPS["pow"](input, exponent)


@tensor_method()
def float_power(input: Any, exponent: Any) -> Any:
    return Tensor(input, dtypes.float64) ** exponent


@tensor_method()
def square(input: Any) -> Any:
    x = Tensor(input)
    return x * x


@tensor_method()
def round(input: Any, decimals: int = 0) -> Any:
    """Halves go to the even neighbour."""
    return OPS["round"](input, decimals=operator.index(decimals))


@tensor_method()
def positive(input: Any) -> Any:
    return Tensor(input)


@tensor_method("reciprocal", "inv")
def reciprocal(input: Any) -> Any:
    return true_divide(1, input)


inv = reciprocal


@tensor_method()
def rsqrt(input: Any) -> Any:
    return 1 / sqrt(input)


@tensor_method()
def frac(x: Any) -> Any:
    return x - trunc(x)


def exp2(input: Any) -> Any:
    return pow(2.0, input)


@tensor_method()
def log2(input: Any) -> Any:
    return log(input) / math.log(2)


@tensor_method()
def log10(input: Any) -> Any:
    return log(input) / math.log(10)


@tensor_method()
def logaddexp2(input: Any, other: Any) -> Any:
    return logaddexp(mul(input, math.log(2)), mul(other, math.log(2))) / math.log(2)


@tensor_method()
def logit(input: Any, eps: float | None = None) -> Any:
    x = Tensor(input) if eps is None else clamp(input, eps, 1 - eps)
    return log(x) - log1p(-x)


@tensor_method()
def deg2rad(x: Any) -> Any:
    return mul(x, math.pi / 180)


@tensor_method()
def rad2deg(x: Any) -> Any:
    return mul(x, 180 / math.pi)


@tensor_method()
def sinc(input: Any) -> Any:
    """sin(pi x) / (pi x). Near 0 it is its Taylor series, so that its derivatives are right there too."""
    angle = as_float(input) * math.pi
    is_small = abs(angle) < 0.03
    near, far = square(WHERE(is_small, angle, 0)), WHERE(is_small, 1, angle)
    return WHERE(is_small, 1 - near / 6 * (1 - near / 20 * (1 - near / 42)), sin(far) / far)


@tensor_method()
def hypot(input: Any, other: Any) -> Any:
    x, y = promotion.floating(Tensor(input), other)
    scale = OPS["stop_gradient"](maximum(abs(x), abs(y)))  # the squares must not overflow
    scale = WHERE(isfinite(scale) & (scale > 0), scale, 1)
    return scale * sqrt(square(x / scale) + square(y / scale))


@tensor_method()
def xlogy(input: Any, other: Any) -> Any:
    """x log(y), which is 0 where x is 0 even if the logarithm is infinite."""
    x, y = promotion.floating(Tensor(input), other)
    return x * log(WHERE((x == 0) & ((y <= 0) | isinf(y)), 1, y))


@tensor_method()
def xdivy(x: Any, y: Any) -> Any:
    x, y = promotion.floating(Tensor(x), y)
    return x / WHERE((x == 0) & (y == 0), 1, y)


@tensor_method()
def signbit(input: Any) -> Any:
    x = as_float(input)
    return (x < 0) | (1 / x < 0)  # -0.0 has a sign too


@tensor_method()
def copysign(x: Any, other: Any) -> Any:
    size = abs(as_float(x))
    return WHERE(signbit(other), -size, size)


@tensor_method()
def heaviside(input: Any, values: Any) -> Any:
    return WHERE(equal(input, 0), values, Tensor(greater(input, 0), as_tensor(input).dtype))


@tensor_method()
def fmax(input: Any, other: Any) -> Any:
    """Like `maximum`, but a number wins over NaN."""
    return WHERE(greater_equal(input, other) | isnan(other), input, other)


@tensor_method()
def fmin(input: Any, other: Any) -> Any:
    return WHERE(less_equal(input, other) | isnan(other), input, other)


@tensor_method()
def lerp(input: Any, end: Any, weight: Any) -> Any:
    return input + weight * sub(end, input)


@tensor_method()
def addcmul(input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Any:
    return add(input, mul(tensor1, tensor2), alpha=value)


@tensor_method()
def addcdiv(input: Any, tensor1: Any, tensor2: Any, value: Any = 1) -> Any:
    return add(input, div(tensor1, tensor2), alpha=value)


def addn(x: Sequence[Any]) -> Any:
    if not isinstance(x, tuple | list) or not x:
        raise TypeError("AddN takes a tuple or a list of one tensor or more")
    return sum(x[1:], Tensor(x[0]))


@tensor_method("clamp", "clip")
def clamp(input: Any, min: Any = None, max: Any = None) -> Any:
    """An element that lies on a bound keeps its gradient."""
    if min is None and max is None:
        raise ValueError("clamp needs `min`, `max` or both")
    x = Tensor(input)
    x = x if min is None else WHERE(x < min, min, x)
    return x if max is None else WHERE(x > max, max, x)


clip = clamp


@tensor_method()
def nan_to_num(input: Any, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Any:
    x = Tensor(input)
    if x.dtype not in dtypes.float_:
        return x
    largest = float(np.finfo(x.dtype.dtype).max)
    result = WHERE(isnan(x), 0 if nan is None else nan, x)
    result = WHERE(isposinf(x), largest if posinf is None else posinf, result)
    return WHERE(isneginf(x), -largest if neginf is None else neginf, result)


@tensor_method()
def isposinf(input: Any) -> Any:
    return equal(input, math.inf)


@tensor_method()
def isneginf(input: Any) -> Any:
    return equal(input, -math.inf)


@tensor_method()
def isclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    x, y = promotion.floating(Tensor(input), other)
    close = (x == y) | (isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)))
    return close | (isnan(x) & isnan(y)) if equal_nan else close


@tensor_method()
def approximate_equal(x: Any, y: Any, tolerance: float = 1e-5) -> Any:
    return abs(sub(x, y)) < tolerance


@tensor_method()
def logical_xor(input: Any, other: Any) -> Any:
    return logical_not(input) != logical_not(other)


def where(condition: Any, input: Any, other: Any) -> Any:
    return WHERE(condition, input, other)


select = where


@tensor_method()
def masked_fill(input_x: Any, mask: Any, value: Any) -> Any:
    return WHERE(mask, Tensor(value, as_tensor(input_x).dtype), input_x)


def cast(input: Any, dtype: Any) -> Any:
    return input.astype(dtype) if isinstance(input, RowTensor) else Tensor(input, dtypes.to_numpy(dtype))


@tensor_method()
def type_as(input: Any, other: Any) -> Any:
    return cast(input, as_tensor(other).dtype)
