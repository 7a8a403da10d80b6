"""Activation functions."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable

from msnb.core.promotion import works_in_float32
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import Axes, DTypeLike, Numeric, TensorLike, as_tensor
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    axis_of,
    choice,
    known_shape,
    require_rank,
    require_same_shape,
    writable,
)
from msnb.ops.declaring import Gives, operation, respelled
from msnb.ops.tensors.analytic import erfc, expm1, logaddexp, tanh
from msnb.ops.tensors.arrays import equal_parts
from msnb.ops.tensors.pointwise import clamp
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import RESHAPE


@operation(operator="ReLU", functional=True, gives=Gives.OPERAND)
def relu(input: TensorLike, inplace: bool = False) -> Tensor:
    """Zero in place of each negative element. With `inplace`, it writes the input and gives that."""
    result = OPS["relu"](input)
    return writable(input).assign_value(result) if inplace else result


@operation(method=True, in_place=True, operator=True, mint=True, functional=True)
def sigmoid(input: TensorLike) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return OPS["sigmoid"](input)


def _normalized(op: str, x: TensorLike, axis: Axes) -> Tensor:
    axes = as_tuple(axis)
    if len(axes) != 1:
        raise ValueError(f"{op} works along one axis, not along {axis}")
    x = as_tensor(x)
    return OPS[op](x, axis=axis_of(x, axes[0])) if x.ndim else _normalized(op, x[None], axis)[0]


@operation(method=True, mint=True)
@with_shortcuts
def softmax(input: TensorLike, axis: Axes = -1, dtype: DTypeLike | None = None) -> Tensor:
    """The exponentials, scaled to add up to 1 along an axis."""
    return _normalized("softmax", input if dtype is None else Tensor(input, dtype), axis)


@operation(method=True)
@with_shortcuts
def log_softmax(logits: TensorLike, axis: int = -1) -> Tensor:
    """The logarithm of `softmax`, without overflow."""
    return _normalized("log_softmax", logits, axis)


@operation()
def softmin(x: TensorLike, axis: int = -1, *, dtype: DTypeLike | None = None) -> Tensor:
    """`softmax` of the negated elements."""
    return softmax(-as_tensor(x), axis, dtype)


@operation()
def hardtanh(input: TensorLike, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """Each element, kept between the bounds. Unlike in `clamp`, one on a bound gets no gradient."""
    x = Tensor(input)
    return WHERE(x <= min_val, min_val, WHERE(x >= max_val, max_val, x))


@operation(operator="ReLU6")
@with_shortcuts
def relu6(x: TensorLike) -> Tensor:
    """Each element, kept between 0 and 6."""
    return hardtanh(x, 0, 6)


@operation()
@with_shortcuts
def leaky_relu(input: TensorLike, alpha: Numeric = 0.2) -> Tensor:
    """Each negative element times `alpha`, and the others as they are."""
    x = Tensor(input)
    is_positive = x > 0
    if isinstance(alpha, int | float) and alpha != 0:
        return WHERE(is_positive, x, alpha * x)
    # An infinite x must not meet a slope of 0, nor the gradient of a slope that it does not use.
    return WHERE(is_positive, x, alpha * WHERE(is_positive | (alpha == 0) & OPS["isinf"](x), 0, x))


@operation(operator="PReLU", functional=True)
@with_shortcuts
def prelu(input: TensorLike, weight: TensorLike) -> Tensor:
    """`leaky_relu` with slopes to learn: `weight` is one slope, or one for each channel (axis 1)."""
    x, slopes = as_tensor(input), require_rank("the weight of prelu", weight, 0, 1)
    if known_shape(slopes) in ((), (1,)):
        return leaky_relu(x, RESHAPE(slopes))
    require_same_shape("the weight of prelu", known_shape(slopes), known_shape(x)[1:2] or (1,))
    return leaky_relu(x, RESHAPE(slopes, slopes.size, *[1] * (x.ndim - 2)))


@operation()
@with_shortcuts
def elu(input_x: TensorLike, alpha: float = 1.0) -> Tensor:
    """`alpha * (exp(x) - 1)` below 0, and x above."""
    x = Tensor(input_x)
    return WHERE(x > 0, x, alpha * expm1(clamp(x, max=0)))  # the side not taken must not overflow


@operation(operator="CeLU", settings=("alpha",))
@with_shortcuts
@works_in_float32
def celu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    """`alpha * (exp(x / alpha) - 1)` below 0, and x above."""
    if alpha == 0:
        raise ValueError("the `alpha` of celu cannot be 0")
    x = Tensor(x)
    return WHERE(x > 0, x, alpha * expm1(clamp(x, max=0) / alpha))


@operation(operator="SeLU", functional=respelled(input="input_x"))
@with_shortcuts
@works_in_float32
def selu(input_x: TensorLike) -> Tensor:
    """`elu`, with the constants that keep a mean of 0 and a variance of 1."""
    return 1.0507009873554805 * elu(input_x, 1.6732632423543772)


def _gated(input: TensorLike, gate: Callable[[Tensor], Tensor]) -> Tensor:
    """`x * gate(x)`, for a gate that goes from 0 to 1. Far out it is `relu`, and must not be inf * 0."""
    x = as_float(input)
    near = WHERE(abs(x) > 1000, 0, x)
    return WHERE(x > 1000, x, near * gate(near))


@operation(functional=True, mint="npu_gelu")
@with_shortcuts
@works_in_float32
def gelu(input: TensorLike, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, which `approximate="tanh"` approximates."""
    if choice("approximate", approximate, "none", "tanh") == "none":
        return _gated(input, lambda x: 0.5 * erfc(x * -math.sqrt(0.5)))
    scale = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(u)) / 2 is sigmoid(2 * u), in which nothing cancels
    return _gated(input, lambda x: sigmoid(x * (scale + scale * 0.044715 * (x * x))))


@operation(operator=("FastGeLU", "FastGelu"))
@with_shortcuts
@works_in_float32
def fast_gelu(x: TensorLike) -> Tensor:
    """`x * sigmoid(1.702 * x)`, which is close to `gelu`."""
    return _gated(x, lambda x: sigmoid(1.702 * x))


@operation()
@with_shortcuts
@works_in_float32
def silu(input: TensorLike) -> Tensor:
    """`x * sigmoid(x)`."""
    return _gated(input, sigmoid)


@operation(operator=True, functional=True)
@with_shortcuts
@works_in_float32
def softplus(input: TensorLike, beta: Numeric = 1, threshold: Numeric = 20) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or just x once `beta * x` is above `threshold`."""
    x = as_float(input)
    return WHERE(x * beta > threshold, x, logaddexp(x * beta, 0) / beta)


@operation(functional=respelled(input="x"))
@with_shortcuts
def logsigmoid(x: TensorLike) -> Tensor:
    """The logarithm of `sigmoid`, without underflow."""
    return -logaddexp(-as_float(x), 0)


@operation(operator=True, functional=respelled(input="x"))
@with_shortcuts
@works_in_float32
def mish(x: TensorLike) -> Tensor:
    """`x * tanh(softplus(x))`."""
    # The same gate as a sigmoid, whose slope keeps its digits where that of `tanh` has rounded to 0.
    return _gated(x, lambda x: sigmoid(x + logaddexp(x - math.log(2), 0)))


@operation(operator=True)
@with_shortcuts
@works_in_float32
def softsign(x: TensorLike) -> Tensor:
    """`x / (1 + abs(x))`."""
    x = as_float(x)
    is_far = abs(x) > 1  # where the two terms of a quotient's derivative would cancel
    near = WHERE(is_far, 0, x)
    return WHERE(is_far, OPS["sign"](x) * (1 - 1 / (1 + abs(x))), near / (1 + abs(near)))


@operation(operator="HSigmoid", functional=True)
@with_shortcuts
def hardsigmoid(input: TensorLike) -> Tensor:
    """A straight line from 0 at -3 to 1 at 3, and flat beyond."""
    return relu6(as_float(input) + 3) / 6


@operation(operator="HSwish", functional=True)
@with_shortcuts
@works_in_float32
def hardswish(input: TensorLike) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _gated(input, hardsigmoid)


@operation(method=True, operator="HShrink", settings=("lambd",), functional=True)
def hardshrink(input: TensorLike, lambd: float = 0.5) -> Tensor:
    """Zero in place of each element that is within `lambd` of zero."""
    x = Tensor(input)
    return WHERE(abs(x) <= lambd, 0, x)


@operation(
    "soft_shrink", method="soft_shrink", operator="SoftShrink", settings=("lambd",), functional="softshrink"
)
def softshrink(input: TensorLike, lambd: float = 0.5) -> Tensor:
    """Each element, moved towards zero by up to `lambd`."""
    if lambd < 0:
        raise ValueError(f"`lambd` cannot be negative, and is {lambd}")
    x = Tensor(input)
    return x - clamp(x, -lambd, lambd)


@operation()
@works_in_float32
def tanhshrink(input: TensorLike) -> Tensor:
    """`x - tanh(x)`."""
    x = as_float(input)
    is_near = abs(x) < 1  # where the two would cancel
    near = WHERE(is_near, x, 0)
    squared = near * near
    excess = squared / 19  # Lambert's continued fraction: tanh(x) = x / (1 + x**2 / (3 + x**2 / (5 + ...)))
    for odd in range(17, 1, -2):
        excess = squared / (odd + excess)
    return WHERE(is_near, near * excess / (1 + excess), x - tanh(x))


@operation()
def threshold(input: TensorLike, thr: Numeric, value: Numeric) -> Tensor:
    """`value` in place of each element that is at most `thr`."""
    x = Tensor(input)
    return WHERE(x <= thr, value, x)


@operation(operator="GLU", settings=("axis",), functional=respelled(input="x"))
@with_shortcuts
@works_in_float32
def glu(x: TensorLike, axis: int = -1) -> Tensor:
    """The first half along an axis, times the sigmoid of the second half."""
    values, gates = equal_parts(x, 2, axis)
    return values * sigmoid(gates)


@operation()
@works_in_float32
def swiglu(input: TensorLike, dim: int = -1) -> Tensor:
    """`silu` of the first half along an axis, times the second half."""
    gates, values = equal_parts(input, 2, dim)
    return silu(gates) * values
