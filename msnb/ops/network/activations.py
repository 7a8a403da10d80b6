"""Activation functions."""

from __future__ import annotations

import math
from typing import Any

from msnb.core.tensor import as_tensor
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    axis_of,
    choice,
    known_shape,
    require_rank,
    require_same_shape,
)
from msnb.ops.methods import tensor_method
from msnb.ops.tensors.arrays import equal_parts
from msnb.ops.tensors.pointwise import clamp, erfc, expm1, logaddexp, tanh
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import RESHAPE

__all__ = [
    "celu", "elu", "fast_gelu", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh",
    "leaky_relu", "log_softmax", "logsigmoid", "mish", "prelu", "relu", "relu6", "selu", "sigmoid", "silu",
    "softmax", "softmin", "softplus", "softshrink", "softsign", "tanhshrink", "threshold",
]  # fmt: skip


def relu(input: Any, inplace: bool = False) -> Any:
    result = OPS["relu"](input)
    if inplace:
        input._become(result)
    return input if inplace else result


@tensor_method()
def sigmoid(input: Any) -> Any:
    return OPS["sigmoid"](input)


def _normalized(op: str, x: Any, axis: Any) -> Any:
    axes = as_tuple(axis)
    if len(axes) != 1:
        raise ValueError(f"{op} works along one axis, not along {axis}")
    x = as_tensor(x)
    return OPS[op](x, axis=axis_of(x, axes[0])) if x.ndim else _normalized(op, x[None], axis)[0]


@tensor_method()
def softmax(input: Any, axis: int = -1, dtype: Any = None) -> Any:
    return _normalized("softmax", input if dtype is None else Tensor(input, dtype), axis)


@tensor_method()
def log_softmax(logits: Any, axis: int = -1) -> Any:
    return _normalized("log_softmax", logits, axis)


def softmin(x: Any, axis: int = -1, *, dtype: Any = None) -> Any:
    return softmax(-as_tensor(x), axis, dtype)


def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    """Unlike in `clamp`, an element on a bound gets no gradient."""
    x = Tensor(input)
    return WHERE(x <= min_val, min_val, WHERE(x >= max_val, max_val, x))


def relu6(x: Any) -> Any:
    return hardtanh(x, 0, 6)


def leaky_relu(input: Any, alpha: Any = 0.2) -> Any:
    x = Tensor(input)
    return WHERE(x > 0, x, alpha * x)


def prelu(input: Any, weight: Any) -> Any:
    """`weight` is one slope, or one for each channel (axis 1)."""
    x, slopes = as_tensor(input), require_rank("the weight of prelu", weight, 0, 1)
    if known_shape(slopes) in ((), (1,)):
        return leaky_relu(x, RESHAPE(slopes))
    require_same_shape("the weight of prelu", known_shape(slopes), known_shape(x)[1:2] or (1,))
    return leaky_relu(x, RESHAPE(slopes, slopes.size, *[1] * (x.ndim - 2)))


def elu(input_x: Any, alpha: float = 1.0) -> Any:
    x = Tensor(input_x)
    return WHERE(x > 0, x, alpha * expm1(clamp(x, max=0)))  # the side not taken must not overflow


def celu(x: Any, alpha: float = 1.0) -> Any:
    if alpha == 0:
        raise ValueError("the `alpha` of celu cannot be 0")
    x = Tensor(x)
    return WHERE(x > 0, x, alpha * expm1(clamp(x, max=0) / alpha))


def selu(input_x: Any) -> Any:
    return 1.0507009873554805 * elu(input_x, 1.6732632423543772)


def gelu(input: Any, approximate: str = "none") -> Any:
    x = as_float(input)
    if choice("approximate", approximate, "none", "tanh") == "none":
        return 0.5 * x * erfc(x * -math.sqrt(0.5))
    return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def fast_gelu(x: Any) -> Any:
    x = as_float(x)
    return x * sigmoid(1.702 * x)


def silu(input: Any) -> Any:
    x = as_float(input)
    return x * sigmoid(x)


def softplus(input: Any, beta: Any = 1, threshold: Any = 20) -> Any:
    x = as_float(input)
    return WHERE(x * beta > threshold, x, logaddexp(x * beta, 0) / beta)


def logsigmoid(x: Any) -> Any:
    return -logaddexp(-as_float(x), 0)


def mish(x: Any) -> Any:
    x = as_float(x)
    return x * tanh(logaddexp(x, 0))


def softsign(x: Any) -> Any:
    x = as_float(x)
    return x / (1 + abs(x))


def hardsigmoid(input: Any) -> Any:
    return relu6(as_float(input) + 3) / 6


def hardswish(input: Any) -> Any:
    x = as_float(input)
    return x * hardsigmoid(x)


@tensor_method()
def hardshrink(input: Any, lambd: float = 0.5) -> Any:
    x = Tensor(input)
    return WHERE(abs(x) <= lambd, 0, x)


def softshrink(input: Any, lambd: float = 0.5) -> Any:
    if lambd < 0:
        raise ValueError(f"`lambd` cannot be negative, and is {lambd}")
    x = Tensor(input)
    return x - clamp(x, -lambd, lambd)


def tanhshrink(input: Any) -> Any:
    x = Tensor(input)
    return x - tanh(x)


def threshold(input: Any, thr: Any, value: Any) -> Any:
    x = Tensor(input)
    return WHERE(x <= thr, value, x)


def glu(x: Any, axis: int = -1) -> Any:
    values, gates = equal_parts(x, 2, axis)
    return values * sigmoid(gates)
