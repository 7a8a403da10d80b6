"""Operations on each element alone that compare it, test it, or work on its bits."""

# mypy: no-warn-return-any
from __future__ import annotations

import math

from msnb.core import promotion
from msnb.core.tensor import TensorLike
from msnb.ir import dtypes
from msnb.ops.arguments import as_float
from msnb.ops.declaring import operation
from msnb.primitives import OPS, Tensor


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


@operation(method=True, mint=True, numpy=True)
def isclose(
    input: TensorLike, other: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether each element is within `atol + rtol * abs(other)` of the other."""
    x = Tensor(input)
    x, y = promotion.floating(x if dtypes.is_inexact(x.dtype) else Tensor(x, dtypes.float64), other)
    close = (x == y) | (isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)))
    return close | (isnan(x) & isnan(y)) if equal_nan else close


@operation(method=True, operator=True, settings=("tolerance",))
def approximate_equal(x: TensorLike, y: TensorLike, tolerance: float = 1e-5) -> Tensor:
    """Whether each pair of elements differs by less than `tolerance`."""
    return abs(OPS["sub"](x, y)) < tolerance


@operation("isnan_ext", method="isnan", operator="IsNan", mint="isnan", ufunc="isnan")
def isnan(input: TensorLike) -> Tensor:
    """Whether each element is NaN."""
    return OPS["isnan"](input)


@operation(method=True, operator="IsInf", mint=True, ufunc=True)
def isinf(input: TensorLike) -> Tensor:
    """Whether each element is an infinity."""
    return OPS["isinf"](input)


@operation(method=True, ufunc=True)
def isposinf(input: TensorLike) -> Tensor:
    """Whether each element is positive infinity."""
    return equal(input, math.inf)


@operation(method=True, mint=True, ufunc=True)
def isneginf(input: TensorLike) -> Tensor:
    """Whether each element is negative infinity."""
    return equal(input, -math.inf)


@operation(method=True, operator="IsFinite", mint=True, ufunc=True)
def isfinite(input: TensorLike) -> Tensor:
    """Whether each element is neither an infinity nor NaN."""
    return OPS["isfinite"](input)


@operation(method=True, ufunc=True)
def signbit(input: TensorLike) -> Tensor:
    """Whether each element is negative, or is -0.0."""
    x = as_float(input)
    return (x < 0) | (1 / x < 0)  # -0.0 has a sign too


@operation(method=True, operator=True, mint=True, ufunc=True)
def logical_not(input: TensorLike) -> Tensor:
    """Whether each element is false, or zero."""
    return OPS["logical_not"](input)


@operation(method=True, operator=True, mint=True, ufunc=True)
def logical_and(input: TensorLike, other: TensorLike) -> Tensor:
    """Whether both elements are true."""
    return OPS["logical_and"](input, other)


@operation(method=True, operator=True, mint=True, ufunc=True)
def logical_or(input: TensorLike, other: TensorLike) -> Tensor:
    """Whether either element is true."""
    return OPS["logical_or"](input, other)


@operation(method=True, operator=True, mint=True, ufunc=True)
def logical_xor(input: TensorLike, other: TensorLike) -> Tensor:
    """Whether exactly one of the two elements is true."""
    return logical_not(input) != logical_not(other)


@operation(
    method=("invert", "bitwise_not"), operator=True, mint="bitwise_not", ufunc=("invert", "bitwise_not")
)
def invert(input: TensorLike) -> Tensor:
    """Each integer or boolean with its bits flipped."""
    return OPS["invert"](input)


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
