"""Arithmetic, comparisons, casts and activations."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from msnb import ops
from msnb.core.promotion import in_float32
from msnb.exchange.reading.table import Lowering, lowers
from msnb.exchange.reading.tensors import UnsupportedError, dtype_of
from msnb.ir import dtypes
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import RESHAPE

Binary = Callable[[Tensor, Tensor], Tensor]


def _unary(function: Callable[[Tensor], Tensor]) -> Lowering:
    return lambda x: function(x)


for _name in """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor IsNaN Log Log1p Neg Relu
Sigmoid Sign Sin Sinh Sqrt Tan Tanh""".split():
    lowers(_name)(_unary(OPS[_name.lower()]))

lowers("Not")(_unary(OPS["logical_not"]))
lowers("BitwiseNot")(_unary(OPS["invert"]))
lowers("Round")(_unary(ops.round))
lowers("Reciprocal")(_unary(ops.reciprocal))
lowers("Softsign")(_unary(ops.softsign))
lowers("Mish")(_unary(ops.mish))
lowers("HardSwish")(_unary(ops.hardswish))
lowers("Softplus")(lambda x: OPS["logaddexp"](x, 0))
lowers("Erf")(lambda x: Tensor(OPS["erf"](x), x.dtype))
lowers("Where")(lambda condition, x, y: WHERE(condition, x, y))
lowers("Gelu")(lambda x, *, approximate: ops.gelu(x, approximate))
lowers("LeakyRelu")(lambda x, *, alpha: ops.leaky_relu(x, alpha))
lowers("Elu")(lambda x, *, alpha: ops.elu(x, alpha))
lowers("Celu")(lambda x, *, alpha: ops.celu(x, alpha))
lowers("Selu")(lambda x, *, alpha, gamma: gamma * ops.elu(x, alpha))
lowers("HardSigmoid")(lambda x, *, alpha, beta: ops.clamp(alpha * x + beta, 0, 1))
lowers("PRelu")(lambda x, slope: ops.prelu(x, slope.ravel()))
lowers("PRelu", since=7)(lambda x, slope: WHERE(x > 0, x, slope * x))


def _divided(x: Tensor, y: Tensor) -> Tensor:
    """A quotient of integers is cut towards zero."""
    return x / y if dtypes.is_inexact(x.dtype) else (x - OPS["fmod"](x, y)) // y


def _power(x: Tensor, exponent: Tensor) -> Tensor:
    """The result has the dtype of the base, whatever that of the exponent."""
    if dtypes.is_integer(x.dtype) and not dtypes.is_integer(exponent.dtype):
        return Tensor(Tensor(x, dtypes.float64) ** exponent, x.dtype)
    return Tensor(x**exponent, x.dtype)


def _binary(function: Binary) -> Lowering:
    def lowering(x: Tensor, y: Tensor, *, broadcast: int = 0, axis: int | None = None) -> Tensor:
        """Before opset 7, `axis` says where the axes of `y` lie among those of `x`."""
        if broadcast and axis is not None:
            y = RESHAPE(y, *y.shape, *[1] * (x.ndim - axis % x.ndim - y.ndim))
        return function(x, y)

    return lowering


_BINARY: dict[str, Binary] = {
    "Add": OPS["add"], "Sub": OPS["sub"], "Mul": OPS["mul"], "Div": _divided, "Pow": _power,
    "Equal": OPS["equal"], "Less": OPS["less"], "LessOrEqual": OPS["less_equal"], "Greater": OPS["greater"],
    "GreaterOrEqual": OPS["greater_equal"], "And": OPS["logical_and"], "Or": OPS["logical_or"],
    "Xor": OPS["not_equal"], "BitwiseAnd": OPS["bitwise_and"], "BitwiseOr": OPS["bitwise_or"],
    "BitwiseXor": OPS["bitwise_xor"],
}  # fmt: skip
for _name, _function in _BINARY.items():
    lowers(_name)(_binary(_function))

lowers("Mod")(lambda x, y, *, fmod: OPS["fmod" if fmod else "mod"](x, y))
lowers("Sum")(lambda *terms: functools.reduce(OPS["add"], terms))
lowers("Mean")(
    lambda *terms: in_float32(lambda *wide: functools.reduce(OPS["add"], wide) / len(wide), *terms)
)
lowers("Max")(lambda *terms: functools.reduce(OPS["maximum"], terms))
lowers("Min")(lambda *terms: functools.reduce(OPS["minimum"], terms))


@lowers("BitShift")
def _shift(x: Tensor, places: Tensor, *, direction: str) -> Tensor:
    """A shift by the width or more, or by less than nothing, leaves only the sign."""
    bits, is_left = 8 * x.dtype.dtype.itemsize, {"LEFT": True, "RIGHT": False}[direction]
    is_within = (places >= 0) & (places < bits)
    shifted = OPS["left_shift" if is_left else "right_shift"](x, WHERE(is_within, places, bits - 1))
    return WHERE(is_within if is_left else is_within | (x < 0), shifted, 0)


@lowers("Clip")
def _clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    return x if min is None and max is None else ops.clamp(x, min, max)


@lowers("IsInf")
def _is_infinite(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    return (x == math.inf) & bool(detect_positive) | (x == -math.inf) & bool(detect_negative)


# `saturate` and `round_mode` are only for floats of 8 bits.
lowers("Cast")(lambda x, *, to, saturate=1, round_mode="up": Tensor(x, dtype_of(to)))
lowers("CastLike")(lambda x, like, *, saturate=1, round_mode="up": Tensor(x, like.dtype))


@lowers("BitCast")
def _same_bits(x: Tensor, *, to: int) -> Tensor:
    dtype = dtype_of(to)
    are_integers = dtypes.is_integer(dtype) and not dtypes.is_inexact(x.dtype)
    if dtype != x.dtype.dtype and not (are_integers and dtype.itemsize == x.dtype.dtype.itemsize):
        raise UnsupportedError(f"msnb cannot take the bits of {x.dtype.dtype.name} as {dtype.name}")
    return Tensor(x, dtype)


# Quantization, to integers of msnb's own dtypes


def _along(x: Tensor, values: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or a zero point, which may be one for all, for each slice along the axis, or for each block."""
    if block_size:
        return ops.gather(values, OPS["iota"](x.shape[axis]) // block_size, axis)
    return RESHAPE(values) if values.size == 1 else RESHAPE(values, -1, *[1] * (x.ndim - 1 - axis % x.ndim))


@lowers("QuantizeLinear")
def _quantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0,
    output_dtype: int = 0, saturate: int = 1,
) -> Tensor:  # fmt: skip
    if zero is not None:
        dtype = zero.dtype.dtype
    else:
        dtype = dtype_of(output_dtype) if output_dtype else np.dtype("uint8")
    steps = Tensor(ops.round(Tensor(x, scale.dtype) / _along(x, scale, axis, block_size)), dtypes.float32)
    steps = steps if zero is None else steps + _along(x, zero, axis, block_size)
    return Tensor(ops.clamp(steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


@lowers("DequantizeLinear")
def _dequantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:  # fmt: skip
    steps = Tensor(x, dtypes.int32) - (0 if zero is None else _along(x, zero, axis, block_size))
    scaled = Tensor(steps, dtypes.float32) * _along(x, scale, axis, block_size)
    return Tensor(scaled, dtype_of(output_dtype) if output_dtype else scale.dtype)
