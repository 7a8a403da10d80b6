"""Operations on each element alone: arithmetic, rounding, choosing and casting."""

# mypy: no-warn-return-any
from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.promotion import in_float32
from msnb.core.rules.complex_numbers import imag, is_complex, real
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import DTypeLike, Numeric, TensorLike, TensorOrTuple, as_tensor
from msnb.ir import dtypes
from msnb.ir.callers import warn
from msnb.ops.arguments import as_float, choice
from msnb.ops.declaring import operation
from msnb.ops.tensors.logic import (
    equal,
    greater,
    greater_equal,
    isnan,
    isneginf,
    isposinf,
    less_equal,
    signbit,
)
from msnb.primitives import OPS, RowTensor, Tensor
from msnb.primitives.complex_numbers import COMPLEX
from msnb.primitives.elementwise import WHERE, direction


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
    """-1, 0 or 1, by the sign of each element. A complex one is divided by its size."""
    return direction(as_tensor(input))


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


@operation(
    "multiply", "tensor_mul", "tensor_muls", method=("mul", "multiply"), in_place=True, operator=True,
    mint="mul", ufunc="multiply",
)  # fmt: skip
def mul(input: TensorLike, other: TensorLike) -> Tensor:
    """The product, element by element."""
    return OPS["mul"](input, other)


@operation(method=True, ufunc=True)
def true_divide(input: TensorLike, other: TensorLike) -> Tensor:
    """The quotient, element by element. That of integers is a float."""
    return OPS["div"](input, other)


@operation(
    "floor_div", "floordiv", "tensor_floordiv", method="floor_divide", in_place=True, operator="FloorDiv",
    mint="floor_divide", ufunc="floor_divide",
)  # fmt: skip
def floor_divide(input: TensorLike, other: TensorLike) -> Tensor:
    """The quotient, rounded down."""
    return OPS["floordiv"](input, other)


@operation(
    "floor_mod", "floormod", "tensor_mod", method="remainder", in_place=True, operator="FloorMod",
    mint="remainder", ufunc=("remainder", "mod"),
)  # fmt: skip
def remainder(input: TensorLike, other: TensorLike) -> Tensor:
    """What `floor_divide` leaves over. It has the sign of `other`."""
    return OPS["mod"](input, other)


@operation("truncate_mod", method="fmod", operator=("Mod", "TruncateMod"), mint="fmod", ufunc="fmod")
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


def divided_in_kind(x: Tensor, y: Tensor) -> Tensor:
    """The quotient, which stays an integer if the operands are."""
    return x / y if dtypes.is_inexact(x.dtype) else truncate_div(x, y)


@operation("pows", "tensor_pow", method="pow", operator=True, mint="pow", ufunc="power")
def pow(input: TensorLike, exponent: TensorLike) -> Tensor:
    """Each element to the power of `exponent`."""
    return OPS["pow"](input, exponent)


@operation("float_power_ext", method="float_power", mint="float_power", ufunc="float_power")
def float_power(input: TensorLike, exponent: TensorLike) -> Tensor:
    """Each element to the power of `exponent`, in float64 or complex128."""
    is_real = not is_complex(as_tensor(input))
    return Tensor(input, dtypes.float64 if is_real else dtypes.complex128) ** exponent


@operation(method=True, operator=True, mint=True, ufunc=True)
@with_shortcuts
def square(input: TensorLike) -> Tensor:
    """Each element times itself."""
    x = Tensor(input)
    return x * x


@operation(method=True, operator=("Rint", "Round"), mint=True, special=True, numpy=("round", "around"))
def round(input: TensorLike, decimals: int = 0) -> Tensor:
    """Each element, rounded to `decimals` places. Halves go to the even neighbour."""
    places = operator.index(decimals)
    if places:  # the elements are scaled first, and may then not fit float16
        return in_float32(lambda x: OPS["round"](x, decimals=places), input)
    return OPS["round"](input, decimals=0)


@operation(method=True, ufunc=True)
def positive(input: TensorLike) -> Tensor:
    """`+input`: a copy."""
    return Tensor(input)


@operation("inv", method=True, operator=("Inv", "Reciprocal"), mint="reciprocal", ufunc="reciprocal")
def reciprocal(input: TensorLike) -> Tensor:
    """1 divided by each element."""
    return true_divide(1, input)


@operation(method=True, mint=True)
def frac(x: TensorLike) -> Tensor:
    """The part of each element after the point, with the element's sign."""
    return sub(x, trunc(x))


@operation(method=True, operator=True)
def xdivy(x: TensorLike, y: TensorLike) -> Tensor:
    """x / y, which is 0 where x is 0 even if y is."""
    x, y = promotion.floating(Tensor(x), y)
    return x / WHERE((x == 0) & (y == 0), 1, y)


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


def between(start: Any, stop: Any, share: Numeric) -> Tensor:
    """Measured from the nearer end, so that each end is met exactly."""
    span = sub(stop, start)
    if isinstance(share, int | float):
        return start + share * span if share < 0.5 else stop - (1 - share) * span
    return WHERE(share < 0.5, start + share * span, stop - (1 - share) * span)


@operation(method=True, operator=("Lerp", "LerpScalar"), mint=True)
def lerp(input: Numeric, end: TensorLike, weight: Numeric) -> Tensor:
    """The point that is a share `weight` of the way from `input` to `end`."""
    is_wider = isinstance(weight, Tensor) and weight.ndim > 0 and not promotion.is_half(weight)
    return (
        between(input, end, weight)
        if is_wider
        else in_float32(lambda a, b: between(a, b, weight), input, end)
    )


@operation(method=True, operator=True, mint=True)
def addcmul(input: TensorLike, tensor1: TensorLike, tensor2: TensorLike, value: Numeric = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return in_float32(lambda x, a, b: add(x, mul(a, b), alpha=value), input, tensor1, tensor2)


@operation(method=True, operator=True, mint=True)
def addcdiv(input: TensorLike, tensor1: TensorLike, tensor2: TensorLike, value: Numeric = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return in_float32(lambda x, a, b: add(x, div(a, b), alpha=value), input, tensor1, tensor2)


@operation("accumulate_n", operator=("AddN", "AccumulateNV2"))
def addn(x: Sequence[TensorLike]) -> Tensor:
    """The sum of several tensors, element by element."""
    if not isinstance(x, tuple | list) or not x:
        raise TypeError("AddN takes a tuple or a list of one tensor or more")
    return in_float32(lambda first, *rest: sum(rest, Tensor(first)), *x)


@operation("clip", method=True, in_place=True, mint=True)
@with_shortcuts
def clamp(input: TensorLike, min: Numeric | None = None, max: Numeric | None = None) -> Tensor:
    """Each element, kept between the bounds. One that lies on a bound keeps its gradient."""
    if min is None and max is None:
        raise ValueError("clamp needs `min`, `max` or both")
    x = Tensor(input)
    x = x if min is None else WHERE(x < min, min, x)
    return x if max is None else WHERE(x > max, max, x)


@operation(method=True, operator=True, settings=("nan", "posinf", "neginf"), mint=True, numpy=True)
def nan_to_num(
    input: TensorLike,
    nan: Numeric | None = None,
    posinf: Numeric | None = None,
    neginf: Numeric | None = None,
) -> Tensor:
    """Numbers in place of NaN and the infinities: by default 0, and the largest that the dtype holds."""
    x = Tensor(input)
    if is_complex(x):
        return COMPLEX(*(nan_to_num(part(x), nan, posinf, neginf) for part in (real, imag)))
    if x.dtype not in dtypes.float_:
        return x
    largest = float(dtypes.finfo(x.dtype.dtype).max)
    result = WHERE(isnan(x), 0 if nan is None else nan, x)
    result = WHERE(isposinf(x), largest if posinf is None else posinf, result)
    return WHERE(isneginf(x), -largest if neginf is None else neginf, result)


@operation("select", operator="Select", mint="where")
def where(condition: TensorLike, input: TensorLike, other: TensorLike) -> Tensor:
    """The element of `input` where the condition holds, and that of `other` elsewhere."""
    return WHERE(condition, input, other)


@operation(method=True, in_place=True, operator=True)
@with_shortcuts
def masked_fill(input_x: TensorLike, mask: TensorLike, value: Numeric) -> Tensor:
    """The tensor with `value` wherever the mask is true."""
    return WHERE(mask, Tensor(value, as_tensor(input_x).dtype), input_x)


@operation(operator=True)
def cast(input: TensorLike | RowTensor, dtype: DTypeLike) -> TensorOrTuple:
    """The elements in another dtype. Complex ones that become real lose a part, with NumPy's warning."""
    wanted = dtypes.to_numpy(dtype)
    if is_complex(input) and not dtypes.is_complex(wanted) and not dtypes.is_bool(wanted):
        message = f"converting complex numbers to {wanted} drops their imaginary parts. Say so with `.real`"
        warn(message, np.exceptions.ComplexWarning)
        input = real(input)
    return input.astype(dtype) if isinstance(input, RowTensor) else Tensor(input, wanted)


@operation(method=True)
def type_as(input: TensorLike, other: TensorLike) -> Tensor:
    """The elements in the dtype of `other`."""
    return cast(input, as_tensor(other).dtype)
