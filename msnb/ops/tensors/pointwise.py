"""Operations on each element alone: arithmetic, comparisons and logic."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.tensor import (
    DTypeLike,
    Numeric,
    TensorLike,
    TensorOrTuple,
    as_tensor,
)
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, choice
from msnb.ops.declaring import (
    operation,
)
from msnb.primitives import OPS, RowTensor, Tensor
from msnb.primitives.elementwise import WHERE


@operation("absolute", method=True, operator=True, mint="abs", ufunc=("abs", "absolute", "fabs"))
def abs(input: TensorLike) -> Tensor:
    """The size of each element, without its sign."""
    return OPS["abs"](input)


@operation("negative", method=True, operator=True, mint=True, ufunc="negative")
def neg(input: TensorLike) -> Tensor:
    """Each element with the opposite sign."""
    return OPS["neg"](input)


@operation(method=True, in_place=True, operator=True, mint=True, ufunc=True)
def sign(input: TensorLike) -> Tensor:
    """-1, 0 or 1, by the sign of each element."""
    return OPS["sign"](input)


@operation(method=True, in_place=True, operator=True, mint=True, ufunc=True)
def floor(input: TensorLike) -> Tensor:
    """Each element, rounded down."""
    return OPS["floor"](input)


@operation(method=True, operator=True, mint=True, ufunc=True)
def ceil(input: TensorLike) -> Tensor:
    """Each element, rounded up."""
    return OPS["ceil"](input)


@operation(method=True, operator=True, mint=("trunc", "fix"), ufunc=("trunc", "fix"))
def trunc(input: TensorLike) -> Tensor:
    """Each element, rounded towards zero."""
    return OPS["trunc"](input)


@operation(method=True, in_place=True, operator=True, mint=True, ufunc=True)
def exp(input: TensorLike) -> Tensor:
    """e to the power of each element."""
    return OPS["exp"](input)


@operation(method=True, operator=True, mint=True, ufunc=True)
def expm1(input: TensorLike) -> Tensor:
    """`exp(x) - 1`, which keeps its digits near 0."""
    return OPS["expm1"](input)


@operation(method=True, in_place=True, operator=True, mint=True, ufunc=True)
def log(input: TensorLike) -> Tensor:
    """The natural logarithm of each element."""
    return OPS["log"](input)


@operation(method=True, operator="Log1p", mint=True, ufunc=True)
def log1p(input: TensorLike) -> Tensor:
    """`log(1 + x)`, which keeps its digits near 0."""
    return OPS["log1p"](input)


@operation(method=True, operator=True, mint=True, ufunc=True)
def sqrt(input: TensorLike) -> Tensor:
    """The square root of each element."""
    return OPS["sqrt"](input)


@operation(method=True, operator=True, mint=True, ufunc=True)
def sin(input: TensorLike) -> Tensor:
    """The sine of each element, an angle in radians."""
    return OPS["sin"](input)


@operation(method=True, operator=True, mint=True, ufunc=True)
def cos(input: TensorLike) -> Tensor:
    """The cosine of each element, an angle in radians."""
    return OPS["cos"](input)


@operation(method=True, operator=True, mint=True, ufunc=True)
def tan(input: TensorLike) -> Tensor:
    """The tangent of each element, an angle in radians."""
    return OPS["tan"](input)


@operation("arcsin", method=True, operator=True, mint=True, ufunc="arcsin")
def asin(input: TensorLike) -> Tensor:
    """The inverse of `sin`, from -pi/2 to pi/2."""
    return OPS["asin"](input)


@operation("arccos", method=True, operator="ACos", mint=True, ufunc="arccos")
def acos(input: TensorLike) -> Tensor:
    """The inverse of `cos`, from 0 to pi."""
    return OPS["acos"](input)


@operation("arctan", method=True, operator=True, mint=True, ufunc="arctan")
def atan(input: TensorLike) -> Tensor:
    """The inverse of `tan`, from -pi/2 to pi/2."""
    return OPS["atan"](input)


@operation(method=True, operator=True, mint=True, ufunc=True)
def sinh(input: TensorLike) -> Tensor:
    """The hyperbolic sine of each element."""
    return OPS["sinh"](input)


@operation(method=True, operator=True, mint=True, ufunc=True)
def cosh(input: TensorLike) -> Tensor:
    """The hyperbolic cosine of each element."""
    return OPS["cosh"](input)


@operation(method=True, in_place=True, operator=True, mint=True, functional=True, ufunc=True)
def tanh(input: TensorLike) -> Tensor:
    """The hyperbolic tangent of each element."""
    return OPS["tanh"](input)


@operation("arcsinh", method=True, operator=True, mint=True, ufunc="arcsinh")
def asinh(input: TensorLike) -> Tensor:
    """The inverse of `sinh`."""
    return OPS["asinh"](input)


@operation("arccosh", method=True, operator=True, mint=True, ufunc="arccosh")
def acosh(input: TensorLike) -> Tensor:
    """The inverse of `cosh`, for elements of at least 1."""
    return OPS["acosh"](input)


@operation("arctanh", method=True, operator=True, mint=True, ufunc="arctanh")
def atanh(input: TensorLike) -> Tensor:
    """The inverse of `tanh`, for elements between -1 and 1."""
    return OPS["atanh"](input)


@operation(method=True, operator=True, mint=True)
def erf(input: TensorLike) -> Tensor:
    """The error function of each element."""
    return OPS["erf"](input)


@operation(method=True, operator=True, mint=True)
def erfc(input: TensorLike) -> Tensor:
    """`1 - erf(x)`, which keeps its digits for large x."""
    return OPS["erfc"](input)


@operation(method=True, in_place=True, operator=True, mint=True)
def erfinv(input: TensorLike) -> Tensor:
    """The inverse of `erf`, for elements from -1 to 1."""
    return OPS["erfinv"](input)


@operation(method=True, operator="IsNan", mint=True, ufunc=True)
def isnan(input: TensorLike) -> Tensor:
    """Whether each element is NaN."""
    return OPS["isnan"](input)


@operation(method=True, operator="IsInf", mint=True, ufunc=True)
def isinf(input: TensorLike) -> Tensor:
    """Whether each element is an infinity."""
    return OPS["isinf"](input)


@operation(method=True, operator="IsFinite", mint=True, ufunc=True)
def isfinite(input: TensorLike) -> Tensor:
    """Whether each element is neither an infinity nor NaN."""
    return OPS["isfinite"](input)


@operation(method=("invert", "bitwise_not"), operator=True, mint="bitwise_not", ufunc=True)
def invert(input: TensorLike) -> Tensor:
    """Each integer or boolean with its bits flipped."""
    return OPS["invert"](input)


@operation(method=True, operator=True, mint=True, ufunc=True)
def logical_not(input: TensorLike) -> Tensor:
    """Whether each element is false, or zero."""
    return OPS["logical_not"](input)


@operation(
    "multiply", "tensor_mul", method=("mul", "multiply"), in_place=True, operator=True, mint="mul",
    ufunc="multiply",
)  # fmt: skip
def mul(input: TensorLike, other: TensorLike) -> Tensor:
    """The product, element by element."""
    return OPS["mul"](input, other)


@operation(method=True, ufunc=True)
def true_divide(input: TensorLike, other: TensorLike) -> Tensor:
    """The quotient, element by element. That of integers is a float."""
    return OPS["div"](input, other)


@operation(
    "floor_div", "tensor_floordiv", method="floor_divide", in_place=True, operator="FloorDiv",
    mint="floor_divide", ufunc="floor_divide",
)  # fmt: skip
def floor_divide(input: TensorLike, other: TensorLike) -> Tensor:
    """The quotient, rounded down."""
    return OPS["floordiv"](input, other)


@operation(
    "floor_mod", "tensor_mod", method="remainder", in_place=True, operator="FloorMod", mint="remainder",
    ufunc=("remainder", "mod"),
)  # fmt: skip
def remainder(input: TensorLike, other: TensorLike) -> Tensor:
    """What `floor_divide` leaves over. It has the sign of `other`."""
    return OPS["mod"](input, other)


@operation(method=True, operator=("Mod", "TruncateMod"), mint=True, ufunc=True)
def fmod(input: TensorLike, other: TensorLike) -> Tensor:
    """What a division that rounds towards zero leaves over. It has the sign of `input`."""
    return OPS["fmod"](input, other)


@operation(method=True, operator=True, mint=True, ufunc=True)
def maximum(input: TensorLike, other: TensorLike) -> Tensor:
    """The larger of each pair of elements. NaN wins over a number."""
    return OPS["maximum"](input, other)


@operation(method=True, operator=True, mint=True, ufunc=True)
def minimum(input: TensorLike, other: TensorLike) -> Tensor:
    """The smaller of each pair of elements. NaN wins over a number."""
    return OPS["minimum"](input, other)


@operation(method=True, mint=True, ufunc=True)
def logaddexp(input: TensorLike, other: TensorLike) -> Tensor:
    """`log(exp(input) + exp(other))`, without overflow."""
    return OPS["logaddexp"](input, other)


@operation("arctan2", method=True, operator=True, mint=True, ufunc="arctan2")
def atan2(input: TensorLike, other: TensorLike) -> Tensor:
    """The angle of the point whose y is `input` and whose x is `other`, from -pi to pi."""
    return OPS["atan2"](input, other)


@operation("lt", "tensor_lt", method=("less", "lt"), operator=True, mint=("less", "lt"), ufunc="less")
def less(input: TensorLike, other: TensorLike) -> Tensor:
    """`input < other`, element by element."""
    return OPS["less"](input, other)


@operation(
    "le", "tensor_le", method=("less_equal", "le"), operator=True, mint=("less_equal", "le"),
    ufunc="less_equal",
)  # fmt: skip
def less_equal(input: TensorLike, other: TensorLike) -> Tensor:
    """`input <= other`, element by element."""
    return OPS["less_equal"](input, other)


@operation(
    "gt", "tensor_gt", method=("greater", "gt"), operator=True, mint=("greater", "gt"), ufunc="greater"
)
def greater(input: TensorLike, other: TensorLike) -> Tensor:
    """`input > other`, element by element."""
    return OPS["greater"](input, other)


@operation(
    "ge", "tensor_ge", method=("greater_equal", "ge"), operator=True, mint=("greater_equal", "ge"),
    ufunc="greater_equal",
)  # fmt: skip
def greater_equal(input: TensorLike, other: TensorLike) -> Tensor:
    """`input >= other`, element by element."""
    return OPS["greater_equal"](input, other)


@operation("eq", method=True, operator=True, mint="eq", ufunc="equal")
def equal(input: TensorLike, other: TensorLike) -> Tensor:
    """`input == other`, element by element."""
    return OPS["equal"](input, other)


@operation("ne", method=True, operator=True, mint=True, ufunc="not_equal")
def not_equal(input: TensorLike, other: TensorLike) -> Tensor:
    """`input != other`, element by element."""
    return OPS["not_equal"](input, other)


@operation(method=True, operator=True, mint=True, ufunc=True)
def logical_and(input: TensorLike, other: TensorLike) -> Tensor:
    """Whether both elements are true."""
    return OPS["logical_and"](input, other)


@operation(method=True, operator=True, mint=True, ufunc=True)
def logical_or(input: TensorLike, other: TensorLike) -> Tensor:
    """Whether either element is true."""
    return OPS["logical_or"](input, other)


@operation(method=True, operator=True, mint=True, ufunc=True)
def bitwise_and(input: TensorLike, other: TensorLike) -> Tensor:
    """The bits that both elements have."""
    return OPS["bitwise_and"](input, other)


@operation(method=True, operator=True, mint=True, ufunc=True)
def bitwise_or(input: TensorLike, other: TensorLike) -> Tensor:
    """The bits that either element has."""
    return OPS["bitwise_or"](input, other)


@operation(method=True, operator=True, mint=True, ufunc=True)
def bitwise_xor(input: TensorLike, other: TensorLike) -> Tensor:
    """The bits that exactly one of the two elements has."""
    return OPS["bitwise_xor"](input, other)


@operation(method=True, operator="LeftShift", overrides="left_shift")
def bitwise_left_shift(input: TensorLike, other: TensorLike) -> Tensor:
    """Each integer with its bits moved left by `other` places."""
    return OPS["left_shift"](input, other)


@operation(method=True, operator="RightShift", overrides="right_shift")
def bitwise_right_shift(input: TensorLike, other: TensorLike) -> Tensor:
    """Each integer with its bits moved right by `other` places."""
    return OPS["right_shift"](input, other)


def _scaled(x: Any, factor: Numeric) -> TensorLike:
    return x if isinstance(factor, int) and factor == 1 else factor * x


@operation("tensor_add", method="add", in_place=True, operator=("Add", "TensorAdd"), mint="add", ufunc="add")
def add(input: TensorLike, other: TensorLike, *, alpha: Numeric = 1) -> Tensor:
    """`input + alpha * other`."""
    return OPS["add"](input, _scaled(other, alpha))


@operation(
    "subtract", "tensor_sub", method=("sub", "subtract"), in_place=True, operator=True, mint="sub",
    ufunc="subtract",
)  # fmt: skip
def sub(input: TensorLike, other: TensorLike, *, alpha: Numeric = 1) -> Tensor:
    """`input - alpha * other`."""
    return OPS["sub"](input, _scaled(other, alpha))


@operation(
    "divide", "tensor_div", method=("div", "divide"), in_place=True, operator=True, mint=("div", "divide"),
    ufunc="divide",
)  # fmt: skip
def div(input: TensorLike, other: TensorLike, *, rounding_mode: str | None = None) -> Tensor:
    """The quotient, rounded if `rounding_mode` is "floor" or "trunc"."""
    if choice("rounding_mode", rounding_mode, None, "floor", "trunc") is None:
        return true_divide(input, other)
    return floor_divide(input, other) if rounding_mode == "floor" else truncate_div(input, other)


@operation(operator=True)
def truncate_div(x: TensorLike, y: TensorLike) -> Tensor:
    """The quotient, rounded towards zero."""
    x, y = promotion.common(Tensor(x), y)
    return trunc(x / y) if x.dtype in dtypes.float_ else (x - fmod(x, y)) // y


@operation("tensor_pow", method="pow", operator=True, mint="pow", ufunc="power")
def pow(input: TensorLike, exponent: TensorLike) -> Tensor:
    """Each element to the power of `exponent`."""
    return OPS["pow"](input, exponent)


@operation(method=True, mint=True, ufunc=True)
def float_power(input: TensorLike, exponent: TensorLike) -> Tensor:
    """Each element to the power of `exponent`, in float64."""
    return Tensor(input, dtypes.float64) ** exponent


@operation(method=True, operator=True, mint=True, ufunc=True)
def square(input: TensorLike) -> Tensor:
    """Each element times itself."""
    x = Tensor(input)
    return x * x


@operation(method=True, operator=("Rint", "Round"), mint=True, numpy=("round", "around"))
def round(input: TensorLike, decimals: int = 0) -> Tensor:
    """Each element, rounded to `decimals` places. Halves go to the even neighbour."""
    return OPS["round"](input, decimals=operator.index(decimals))


@operation(method=True, ufunc=True)
def positive(input: TensorLike) -> Tensor:
    """`+input`: a copy."""
    return Tensor(input)


@operation("inv", method=True, operator=("Inv", "Reciprocal"), mint="reciprocal", ufunc="reciprocal")
def reciprocal(input: TensorLike) -> Tensor:
    """1 divided by each element."""
    return true_divide(1, input)


@operation(method=True, operator=True, mint=True)
def rsqrt(input: TensorLike) -> Tensor:
    """1 divided by the square root of each element."""
    return 1 / sqrt(input)


@operation(method=True, mint=True)
def frac(x: TensorLike) -> Tensor:
    """The part of each element after the point, with the element's sign."""
    return sub(x, trunc(x))


@operation(mint=True, ufunc=True)
def exp2(input: TensorLike) -> Tensor:
    """2 to the power of each element."""
    return pow(2.0, input)


@operation(method=True, mint=True, ufunc=True)
def log2(input: TensorLike) -> Tensor:
    """The logarithm to base 2 of each element."""
    return log(input) / math.log(2)


@operation(method=True, mint=True, ufunc=True)
def log10(input: TensorLike) -> Tensor:
    """The logarithm to base 10 of each element."""
    return log(input) / math.log(10)


@operation(method=True, mint=True, ufunc=True)
def logaddexp2(input: TensorLike, other: TensorLike) -> Tensor:
    """`log2(2**input + 2**other)`, without overflow."""
    return logaddexp(mul(input, math.log(2)), mul(other, math.log(2))) / math.log(2)


@operation(method=True)
def logit(input: TensorLike, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the elements are first kept that far from 0 and 1."""
    x = Tensor(input) if eps is None else clamp(input, eps, 1 - eps)
    return log(x) - log1p(-x)


@operation(method=True, ufunc=("deg2rad", "radians"))
def deg2rad(x: TensorLike) -> Tensor:
    """Angles in degrees, as radians."""
    return mul(x, math.pi / 180)


@operation(method=True, ufunc=("rad2deg", "degrees"))
def rad2deg(x: TensorLike) -> Tensor:
    """Angles in radians, as degrees."""
    return mul(x, 180 / math.pi)


@operation(method=True, operator=True, mint=True, ufunc=True)
def sinc(input: TensorLike) -> Tensor:
    """sin(pi x) / (pi x). Near 0 it is its Taylor series, so that its derivatives are right there too."""
    angle = as_float(input) * math.pi
    is_small = abs(angle) < 0.03
    near, far = square(WHERE(is_small, angle, 0)), WHERE(is_small, 1, angle)
    return WHERE(is_small, 1 - near / 6 * (1 - near / 20 * (1 - near / 42)), sin(far) / far)


@operation(method=True, operator=True, ufunc=True)
def hypot(input: TensorLike, other: TensorLike) -> Tensor:
    """`sqrt(input**2 + other**2)`, without overflow."""
    x, y = promotion.floating(Tensor(input), other)
    scale = OPS["stop_gradient"](maximum(abs(x), abs(y)))  # the squares must not overflow
    scale = WHERE(isfinite(scale) & (scale > 0), scale, 1)
    return scale * sqrt(square(x / scale) + square(y / scale))


@operation(method=True, operator=True, mint=True)
def xlogy(input: TensorLike, other: TensorLike) -> Tensor:
    """x log(y), which is 0 where x is 0 even if the logarithm is infinite."""
    x, y = promotion.floating(Tensor(input), other)
    return x * log(WHERE((x == 0) & ((y <= 0) | isinf(y)), 1, y))


@operation(method=True, operator=True)
def xdivy(x: TensorLike, y: TensorLike) -> Tensor:
    """x / y, which is 0 where x is 0 even if y is."""
    x, y = promotion.floating(Tensor(x), y)
    return x / WHERE((x == 0) & (y == 0), 1, y)


@operation(method=True, ufunc=True)
def signbit(input: TensorLike) -> Tensor:
    """Whether each element is negative, or is -0.0."""
    x = as_float(input)
    return (x < 0) | (1 / x < 0)  # -0.0 has a sign too


@operation(method=True, ufunc=True)
def copysign(x: TensorLike, other: TensorLike) -> Tensor:
    """The size of each element of `x`, with the sign of `other`."""
    size = abs(as_float(x))
    return WHERE(signbit(other), -size, size)


@operation(method=True, operator=True, ufunc=True)
def heaviside(input: TensorLike, values: TensorLike) -> Tensor:
    """0 below zero, 1 above it, and `values` at zero."""
    return WHERE(equal(input, 0), values, Tensor(greater(input, 0), as_tensor(input).dtype))


@operation(method=True, operator=True, overrides="fmax")
def fmax(input: TensorLike, other: TensorLike) -> Tensor:
    """Like `maximum`, but a number wins over NaN."""
    return WHERE(greater_equal(input, other) | isnan(other), input, other)


@operation(method=True, operator=True, overrides="fmin")
def fmin(input: TensorLike, other: TensorLike) -> Tensor:
    """Like `minimum`, but a number wins over NaN."""
    return WHERE(less_equal(input, other) | isnan(other), input, other)


@operation(method=True, operator=True, mint=True)
def lerp(input: Numeric, end: TensorLike, weight: Numeric) -> Tensor:
    """The point that is a share `weight` of the way from `input` to `end`."""
    return input + weight * sub(end, input)


@operation(method=True, operator=True, mint=True)
def addcmul(input: TensorLike, tensor1: TensorLike, tensor2: TensorLike, value: Numeric = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return add(input, mul(tensor1, tensor2), alpha=value)


@operation(method=True, operator=True, mint=True)
def addcdiv(input: TensorLike, tensor1: TensorLike, tensor2: TensorLike, value: Numeric = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return add(input, div(tensor1, tensor2), alpha=value)


@operation(operator="AddN")
def addn(x: Sequence[TensorLike]) -> Tensor:
    """The sum of several tensors, element by element."""
    if not isinstance(x, tuple | list) or not x:
        raise TypeError("AddN takes a tuple or a list of one tensor or more")
    return sum(x[1:], Tensor(x[0]))


@operation("clip", method=True, in_place=True, mint=True)
def clamp(input: TensorLike, min: Numeric | None = None, max: Numeric | None = None) -> Tensor:
    """Each element, kept between the bounds. One that lies on a bound keeps its gradient."""
    if min is None and max is None:
        raise ValueError("clamp needs `min`, `max` or both")
    x = Tensor(input)
    x = x if min is None else WHERE(x < min, min, x)
    return x if max is None else WHERE(x > max, max, x)


@operation(method=True, mint=True, numpy=True)
def nan_to_num(
    input: TensorLike,
    nan: Numeric | None = None,
    posinf: Numeric | None = None,
    neginf: Numeric | None = None,
) -> Tensor:
    """Numbers in place of NaN and the infinities: by default 0, and the largest that the dtype holds."""
    x = Tensor(input)
    if x.dtype not in dtypes.float_:
        return x
    largest = float(np.finfo(x.dtype.dtype).max)
    result = WHERE(isnan(x), 0 if nan is None else nan, x)
    result = WHERE(isposinf(x), largest if posinf is None else posinf, result)
    return WHERE(isneginf(x), -largest if neginf is None else neginf, result)


@operation(method=True, ufunc=True)
def isposinf(input: TensorLike) -> Tensor:
    """Whether each element is positive infinity."""
    return equal(input, math.inf)


@operation(method=True, mint=True, ufunc=True)
def isneginf(input: TensorLike) -> Tensor:
    """Whether each element is negative infinity."""
    return equal(input, -math.inf)


@operation(method=True, mint=True, numpy=True)
def isclose(
    input: TensorLike, other: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether each element is within `atol + rtol * abs(other)` of the other."""
    x, y = promotion.floating(Tensor(input), other)
    close = (x == y) | (isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)))
    return close | (isnan(x) & isnan(y)) if equal_nan else close


@operation(method=True, operator=True, settings=("tolerance",))
def approximate_equal(x: TensorLike, y: TensorLike, tolerance: float = 1e-5) -> Tensor:
    """Whether each pair of elements differs by less than `tolerance`."""
    return abs(sub(x, y)) < tolerance


@operation(method=True, operator=True, mint=True, ufunc=True)
def logical_xor(input: TensorLike, other: TensorLike) -> Tensor:
    """Whether exactly one of the two elements is true."""
    return logical_not(input) != logical_not(other)


@operation("select", operator="Select", mint="where")
def where(condition: TensorLike, input: TensorLike, other: TensorLike) -> Tensor:
    """The element of `input` where the condition holds, and that of `other` elsewhere."""
    return WHERE(condition, input, other)


@operation(method=True, in_place=True, operator=True)
def masked_fill(input_x: TensorLike, mask: TensorLike, value: Numeric) -> Tensor:
    """The tensor with `value` wherever the mask is true."""
    return WHERE(mask, Tensor(value, as_tensor(input_x).dtype), input_x)


@operation(operator=True)
def cast(input: TensorLike | RowTensor, dtype: DTypeLike) -> TensorOrTuple:
    """The elements in another dtype."""
    return input.astype(dtype) if isinstance(input, RowTensor) else Tensor(input, dtypes.to_numpy(dtype))


@operation(method=True)
def type_as(input: TensorLike, other: TensorLike) -> Tensor:
    """The elements in the dtype of `other`."""
    return cast(input, as_tensor(other).dtype)
