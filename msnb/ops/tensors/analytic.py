"""Smooth functions of each element: exponentials, logarithms, roots, trigonometry and the error function."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from typing import Any

from msnb.core import promotion
from msnb.core.promotion import in_float32
from msnb.core.tensor import TensorLike
from msnb.ops.arguments import as_float
from msnb.ops.declaring import operation
from msnb.ops.tensors.logic import isinf
from msnb.ops.tensors.pointwise import clamp, mul, pow, round, square
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE


@operation("tensor_exp", method="exp", in_place=True, operator=True, mint="exp", ufunc="exp")
def exp(input: TensorLike) -> Tensor:
    """e to the power of each element."""
    return OPS["exp"](input)


@operation("tensor_expm1", method="expm1", operator=True, mint="expm1", special="expm1", ufunc="expm1")
def expm1(input: TensorLike) -> Tensor:
    """`exp(x) - 1`, which keeps its digits near 0."""
    return OPS["expm1"](input)


@operation(mint=True, ufunc=True, special=True)
def exp2(input: TensorLike) -> Tensor:
    """2 to the power of each element."""
    return pow(2.0, input)


@operation(method=True, in_place=True, operator=True, mint=True, ufunc=True)
def log(input: TensorLike) -> Tensor:
    """The natural logarithm of each element."""
    return OPS["log"](input)


@operation(method=True, operator="Log1p", mint=True, ufunc=True, special=True)
def log1p(input: TensorLike) -> Tensor:
    """`log(1 + x)`, which keeps its digits near 0."""
    return OPS["log1p"](input)


@operation(method=True, mint=True, ufunc=True)
def log2(input: TensorLike) -> Tensor:
    """The logarithm to base 2 of each element."""
    return OPS["log2"](input)


@operation(method=True, mint=True, ufunc=True)
def log10(input: TensorLike) -> Tensor:
    """The logarithm to base 10 of each element."""
    return OPS["log10"](input)


@operation(method=True, mint=True, ufunc=True)
def logaddexp(input: TensorLike, other: TensorLike) -> Tensor:
    """`log(exp(input) + exp(other))`, without overflow."""
    return OPS["logaddexp"](input, other)


@operation(method=True, mint=True, ufunc=True)
def logaddexp2(input: TensorLike, other: TensorLike) -> Tensor:
    """`log2(2**input + 2**other)`, without overflow."""
    ln2 = math.log(2)
    return in_float32(lambda x, y: logaddexp(mul(x, ln2), mul(y, ln2)) / ln2, input, other)


@operation(method=True, operator=True, mint=True)
def xlogy(input: TensorLike, other: TensorLike) -> Tensor:
    """x log(y), which is 0 where x is 0 even if the logarithm is infinite."""
    x, y = promotion.floating(Tensor(input), other)
    return x * log(WHERE((x == 0) & ((y <= 0) | isinf(y)), 1, y))


@operation(method=True)
def logit(input: TensorLike, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the elements are first kept that far from 0 and 1."""
    return in_float32(lambda x: _logit(x if eps is None else clamp(x, eps, 1 - eps)), as_float(input))


def _logit(x: Tensor) -> Tensor:
    """Around 1/2 the two logarithms would cancel."""
    centred = 2 * x - 1
    is_central = abs(centred) < 0.5
    return WHERE(is_central, 2 * atanh(WHERE(is_central, centred, 0)), log(x) - log1p(-x))


@operation(method=True, operator=True, mint=True, ufunc=True)
def sqrt(input: TensorLike) -> Tensor:
    """The square root of each element."""
    return OPS["sqrt"](input)


@operation(method=True, operator=True, mint=True)
def rsqrt(input: TensorLike) -> Tensor:
    """1 divided by the square root of each element."""
    return 1 / sqrt(input)


@operation(method=True, operator=True, ufunc=True)
def hypot(input: TensorLike, other: TensorLike) -> Tensor:
    """`sqrt(input**2 + other**2)`, without overflow."""
    return OPS["hypot"](Tensor(input), other)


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


@operation("arctan2", method=True, operator=True, mint=True, ufunc="arctan2")
def atan2(input: TensorLike, other: TensorLike) -> Tensor:
    """The angle of the point whose y is `input` and whose x is `other`, from -pi to pi."""
    return OPS["atan2"](input, other)


@operation(method=True, ufunc=("deg2rad", "radians"))
def deg2rad(x: TensorLike) -> Tensor:
    """Angles in degrees, as radians."""
    return mul(x, math.pi / 180)


@operation(method=True, ufunc=("rad2deg", "degrees"))
def rad2deg(x: TensorLike) -> Tensor:
    """Angles in radians, as degrees."""
    return mul(x, 180 / math.pi)


@operation(method=True, operator=True, mint=True, ufunc=True, special=True)
def sinc(input: TensorLike) -> Tensor:
    """sin(pi x) / (pi x). Near 0 it is its Taylor series, so that its derivatives are right there too."""
    return in_float32(_sinc, as_float(input))


def _sinc(x: Tensor) -> Tensor:
    is_small, is_infinite = abs(x) < 0.25, isinf(x)
    near, far = square(WHERE(is_small, x, 0) * math.pi), WHERE(is_small | is_infinite, 1, x)
    series: Any = 1
    for power in range(18, 0, -2):
        series = 1 - near / (power * (power + 1)) * series
    turns = round(far)  # taken out before pi is multiplied in, since that rounds
    sine = (1 - 2 * (turns % 2)) * sin((far - turns) * math.pi)
    return WHERE(is_small, series, WHERE(is_infinite, 0, sine / math.pi / far))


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


@operation(method=True, operator=True, mint=True, special=True)
def erfc(input: TensorLike) -> Tensor:
    """`1 - erf(x)`, which keeps its digits for large x."""
    return OPS["erfc"](input)


@operation(method=True, in_place=True, operator=True, mint=True)
def erfinv(input: TensorLike) -> Tensor:
    """The inverse of `erf`, for elements from -1 to 1."""
    return OPS["erfinv"](input)
