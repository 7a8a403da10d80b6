"""Arithmetic, reductions and products, in NumPy's words."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from msnb import ops
from msnb.core.tensor import as_tensor
from msnb.ops.arguments import as_float, known_shape, require_same_shape
from msnb.ops.methods import named, respelled
from msnb.ops.tensors.reductions import reduce
from msnb.primitives import Tensor
from msnb.primitives.shapes import RESHAPE

__all__ = [
    "abs", "absolute", "add", "all", "allclose", "amax", "amin", "any", "arccos", "arccosh", "arcsin",
    "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin", "around", "array_equal", "average",
    "bincount", "bitwise_and", "bitwise_or", "bitwise_xor", "ceil", "clip", "copysign", "cos", "cosh",
    "count_nonzero", "cross", "cumprod", "cumsum", "deg2rad", "degrees", "diff", "divide", "dot", "e",
    "einsum", "equal", "exp", "exp2", "expm1", "fabs", "fix", "float_power", "floor", "floor_divide",
    "fmod", "greater", "greater_equal", "heaviside", "hypot", "inf", "inner", "invert", "isclose",
    "isfinite", "isinf", "isnan", "isneginf", "isposinf", "kron", "less", "less_equal", "log", "log10",
    "log1p", "log2", "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor",
    "matmul", "matrix_power", "max", "maximum", "mean", "median", "min", "minimum", "mod", "multiply",
    "nan", "nan_to_num", "nanmean", "nansum", "negative", "norm", "not_equal", "outer", "pi", "polyval",
    "positive", "power", "prod", "ptp", "rad2deg", "radians", "reciprocal", "remainder", "rint", "round",
    "sign", "signbit", "sin", "sinc", "sinh", "sqrt", "square", "std", "subtract", "sum", "tan", "tanh",
    "tensordot", "trapz", "true_divide", "trunc", "var", "vdot",
]  # fmt: skip


pi, e, inf, nan = math.pi, math.e, math.inf, math.nan


def _ufuncs(names: str) -> list[Callable[..., Any]]:
    """The functions of `ops`, each with a last argument `dtype` for its result. "power=pow" renames one."""

    def ufunc(name: str, function: Any) -> Callable[..., Any]:
        count = function.__code__.co_argcount

        def call(*operands: Any, dtype: Any = None) -> Any:
            if len(operands) == count + 1 and dtype is None:
                *operands, dtype = operands  # type: ignore[assignment]
            return Tensor(function(*operands), dtype)

        return named(name, call)

    pairs = [name.partition("=") for name in names.split()]
    return [ufunc(name, getattr(ops, own or name)) for name, _, own in pairs]


add, subtract, multiply, divide, true_divide = _ufuncs("add subtract multiply divide true_divide")
power, float_power, floor_divide, mod, remainder = _ufuncs(
    "power=pow float_power floor_divide mod=remainder remainder"
)
fmod, negative, positive, abs, absolute, fabs = _ufuncs("fmod negative positive abs absolute fabs=abs")
sign, floor, ceil, trunc, fix, reciprocal = _ufuncs("sign floor ceil trunc fix=trunc reciprocal")
sqrt, square, exp, exp2, expm1, hypot = _ufuncs("sqrt square exp exp2 expm1 hypot")
log, log2, log10, log1p, logaddexp, logaddexp2 = _ufuncs("log log2 log10 log1p logaddexp logaddexp2")
sin, cos, tan, sinh, cosh, tanh, sinc = _ufuncs("sin cos tan sinh cosh tanh sinc")
arcsin, arccos, arctan, arctan2 = _ufuncs("arcsin arccos arctan arctan2")
arcsinh, arccosh, arctanh, deg2rad, rad2deg = _ufuncs("arcsinh arccosh arctanh deg2rad rad2deg")
maximum, minimum, copysign, heaviside, signbit = _ufuncs("maximum minimum copysign heaviside signbit")
equal, not_equal, less, less_equal = _ufuncs("equal not_equal less less_equal")
greater, greater_equal, isnan, isinf, isfinite = _ufuncs("greater greater_equal isnan isinf isfinite")
logical_and, logical_or, logical_xor, logical_not = _ufuncs("logical_and logical_or logical_xor logical_not")
bitwise_and, bitwise_or, bitwise_xor, invert = _ufuncs("bitwise_and bitwise_or bitwise_xor invert")
isposinf, isneginf, matmul = _ufuncs("isposinf isneginf matmul")
radians, degrees = deg2rad, rad2deg


def rint(x: Any, dtype: Any = None) -> Any:
    return Tensor(ops.round(x), dtype)


def clip(x: Any, xmin: Any, xmax: Any, dtype: Any = None) -> Any:
    return Tensor(ops.clamp(x, xmin, xmax), dtype)


def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    return ops.isclose(a, b, rtol, atol, equal_nan).all()


def array_equal(a1: Any, a2: Any) -> Any:
    a, b = as_tensor(a1), as_tensor(a2)
    return (a == b).all() if a.shape == b.shape else Tensor(False)


def sum(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
    return as_tensor(a).sum(axis, dtype, keepdims, initial)


def prod(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    return ops.prod(a, axis, keepdims, dtype)


def nansum(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    return ops.nansum(a, axis, keepdims, dtype=dtype)


def nanmean(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    return ops.nanmean(a, axis, keepdims, dtype=dtype)


def mean(a: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Any:
    return ops.mean(as_float(a) if dtype is None else a, axis, keepdims, dtype=dtype)


def average(x: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(x, axis)
    x, weights = as_float(x), as_tensor(weights)
    if weights.ndim == 1 < x.ndim and isinstance(axis, int):
        return x.moveaxis(axis, -1) @ weights / weights.sum()
    require_same_shape("`weights`", known_shape(weights), known_shape(x))
    return (x * weights).sum(axis) / weights.sum(axis)


def median(a: Any, axis: int | None = None, keepdims: bool = False) -> Any:
    """The mean of the two middle elements."""
    x = as_float(a)
    if axis is None:
        return RESHAPE(median(x.ravel(), 0), *[1] * (x.ndim if keepdims else 0))
    return (ops.median(x, axis, keepdims)[0] - ops.median(-x, axis, keepdims)[0]) / 2


def ptp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return reduce("max", x, axis, keepdims) - reduce("min", x, axis, keepdims)


def outer(a: Any, b: Any) -> Any:
    return ops.outer(ops.ravel(a), ops.ravel(b))


def vdot(a: Any, b: Any) -> Any:
    return ops.ravel(a) @ ops.ravel(b)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    return ops.tensor_dot(a, b, axes)


def cross(a: Any, b: Any, axis: int = -1) -> Any:
    return ops.cross(a, b, axis)


def polyval(p: Any, x: Any) -> Any:
    """The coefficients run from the highest power down."""
    return functools.reduce(
        lambda total, coefficient: total * x + coefficient, as_tensor(p), ops.zeros_like(x)
    )


max = amax = ops.amax
min = amin = ops.amin
all, any, argmax, argmin = map(respelled, (ops.all, ops.any, ops.argmax, ops.argmin))
count_nonzero, cumsum, cumprod, norm = map(respelled, (ops.count_nonzero, ops.cumsum, ops.cumprod, ops.norm))
around = round = ops.round
std, var, diff, trapz, isclose, nan_to_num = (
    ops.std,
    ops.var,
    ops.diff,
    respelled(ops.trapz),
    ops.isclose,
    ops.nan_to_num,
)
dot, inner, kron, einsum, matrix_power, bincount = (
    ops.dot,
    ops.inner,
    ops.kron,
    ops.einsum,
    ops.matrix_power,
    ops.bincount,
)
