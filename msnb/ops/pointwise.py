"""Operations on each element alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msnb.ops.methods import tensor_method
from msnb.primitives import OPS, Tensor, dtypes
from msnb.primitives.promotion import common


def _unary(name: str) -> Callable[[Any], Any]:
    def function(input: Any) -> Any:
        return OPS[name](input)

    function.__name__ = function.__qualname__ = name
    return tensor_method()(function)


def _binary(name: str, op: str | None = None) -> Callable[[Any, Any], Any]:
    def function(input: Any, other: Any) -> Any:
        return OPS[op or name](input, other)

    function.__name__ = function.__qualname__ = name
    return tensor_method()(function)


abs, neg, sign, floor, ceil = map(_unary, ("abs", "neg", "sign", "floor", "ceil"))
exp, log, sqrt, sin, cos = map(_unary, ("exp", "log", "sqrt", "sin", "cos"))
tanh, sigmoid, relu, logical_not = map(_unary, ("tanh", "sigmoid", "relu", "logical_not"))
add, sub, mul, div, pow = map(_binary, ("add", "sub", "mul", "div", "pow"))
maximum, minimum, logical_and, logical_or = map(_binary, ("maximum", "minimum", "logical_and", "logical_or"))
less, less_equal, greater, greater_equal = map(_binary, ("less", "less_equal", "greater", "greater_equal"))
equal, not_equal = map(_binary, ("equal", "not_equal"))
floor_divide, remainder = _binary("floor_divide", "floordiv"), _binary("remainder", "mod")


@tensor_method()
def square(input: Any) -> Any:
    [x] = common(Tensor(input))
    return x * x


def addn(x: Sequence[Any]) -> Any:
    if not isinstance(x, tuple | list) or not x:
        raise TypeError("AddN takes a tuple or a list of one tensor or more")
    return sum(x[1:], Tensor(x[0]))


def where(condition: Any, input: Any, other: Any) -> Any:
    return OPS["where"](condition, input, other)


@tensor_method("astype", "to")
def cast(input_x: Any, dtype: Any) -> Any:
    return Tensor(input_x, dtypes.to_numpy(dtype))
