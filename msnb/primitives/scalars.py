"""Primitives on Python numbers. They are Python's own operators, so integers never overflow."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.core.data import unboxed
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.interop.leaving import LostGradientError, is_on_a_tape
from msnb.core.promotion import unchanged
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait
from msnb.core.registry import OPS
from msnb.core.rules.complex_numbers import is_complex_type
from msnb.ir.types import NUMBER_KINDS, NumberType, TensorType

_KINDS: dict[str, type] = {kind.__name__: kind for kind in NUMBER_KINDS}
_TRAITS = {
    **dict.fromkeys(["add", "mul", "and", "or", "xor", "eq", "ne"], Trait.COMMUTATIVE),
    **dict.fromkeys(["div", "floordiv", "mod", "pow", "lshift", "rshift"], Trait.MAY_FAIL),
}
_ON_TENSORS = {
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal",
    "ne": "not_equal", "not": "logical_not", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "left_shift", "rshift": "right_shift", "conjugate": "conj",
}  # fmt: skip


def tensor_op_like(op: str) -> str:
    """The name of the primitive that does to tensors what `op`, such as "scalar_lt", does to numbers."""
    name = op.removeprefix("scalar_")
    return _ON_TENSORS.get(name, name)


def _scalar(name: str, function: Callable[..., Any], code: str | None = None) -> Op:
    def type_rule(*operands: Any) -> NumberType:
        """Ask Python, with a 1 in place of each number."""
        examples = [each.kind(1) if isinstance(each, NumberType) else type(each)(1) for each in operands]
        return NumberType(type(function(*examples)))

    traits = _TRAITS.get(name, Trait.NONE)
    return Op(
        f"scalar_{name}",
        Kind.SCALAR,
        type_rule,
        function,
        NO_GRADIENT,
        prepare=unchanged,
        code=code,
        traits=traits,
    )


def _power(base: Any, exponent: Any) -> Any:
    result = base**exponent
    if isinstance(result, complex) and not isinstance(base * exponent, complex):
        raise ValueError(f"{base} ** {exponent} is a complex number")
    if isinstance(base, int) and isinstance(exponent, int) and exponent < 0:
        raise ValueError(f"{base} ** {exponent} is a float where the graph has an int. Make the base a float")
    return result


for _name, _function, _symbol in [
    ("add", operator.add, "+"), ("sub", operator.sub, "-"), ("mul", operator.mul, "*"),
    ("div", operator.truediv, "/"), ("floordiv", operator.floordiv, "//"), ("mod", operator.mod, "%"),
    ("and", operator.and_, "&"), ("or", operator.or_, "|"), ("xor", operator.xor, "^"),
    ("lshift", operator.lshift, "<<"), ("rshift", operator.rshift, ">>"),
    ("lt", operator.lt, "<"), ("le", operator.le, "<="), ("gt", operator.gt, ">"), ("ge", operator.ge, ">="),
    ("eq", operator.eq, "=="), ("ne", operator.ne, "!="),
]:  # fmt: skip
    _scalar(_name, _function, f"{{0}} {_symbol} {{1}}")

_scalar("pow", _power)
_scalar("neg", operator.neg, "-{0}")
_scalar("abs", abs, "abs({0})")
_scalar("real", operator.attrgetter("real"), "({0}).real")
_scalar("imag", operator.attrgetter("imag"), "({0}).imag")
_scalar("conjugate", operator.methodcaller("conjugate"), "({0}).conjugate()")
SCALAR_NOT = _scalar("not", operator.not_, "not {0}")


def _to_number_type(x: Any, *, kind: str, by: str | None = None) -> NumberType:
    if isinstance(x, TensorType) and x.size not in (1, None):
        raise ShapeError(
            f"{{0}} has {x.size} elements, so it is not one {'condition' if kind == 'bool' else 'number'}",
            "Reduce it first, with `.any()`, `.all()` or `.sum()`.",
        )
    if kind in ("int", "float") and is_complex_type(x):
        raise DtypeError(f"{{0}} is complex, so it makes no Python {kind}", "Take its `real` or its `abs`.")
    return NumberType(_KINDS[kind])


def _to_number(x: Any, kind: str, by: str | None = None) -> Any:
    if by and is_on_a_tape(x):
        raise LostGradientError(f"`{by}`")
    x = unboxed(x)
    return _KINDS[kind](x.item() if isinstance(x, np.ndarray | np.generic) else x)


# It cuts a gradient on purpose, unless it is `by` `float`. The gradient pass carries that; a tape cannot.
TO_NUMBER = Op(
    "to_number",
    Kind.SCALAR,
    _to_number_type,
    _to_number,
    NO_GRADIENT,
    prepare=unchanged,
    sees_tape=True,
    traits=Trait.MAY_FAIL,
)


# The functions of `math`. A call of one is a Python node, which the gradient pass can replace with these.


def _primitive(name: str) -> Callable[..., Any]:
    return lambda *operands: OPS[name](*operands)


def _log(x: Any, base: Any = None) -> Any:
    return OPS["log"](x) if base is None else OPS["log"](x) / OPS["log"](base)


def _hypot(*sides: Any) -> Any:
    """Scaled, so that the squares cannot overflow. Where all the sides are 0, so is the gradient."""
    scale = OPS["stop_gradient"](functools.reduce(OPS["maximum"], map(abs, sides)))
    is_zero = scale == 0
    scaled = [side / OPS["where"](is_zero, 1, scale) for side in sides]
    return scale * OPS["sqrt"](OPS["where"](is_zero, 1, sum(side * side for side in scaled)))


def _copysign(x: Any, y: Any) -> Any:
    return OPS["where"]((y < 0) | (1 / y < 0), -abs(x), abs(x))


_NAMESAKES = "acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp expm1 fmod log1p pow sin sinh sqrt"
MATH: dict[str, Callable[..., Any]] = {
    **{f"math.{name}": _primitive(name) for name in (*_NAMESAKES.split(), "tan", "tanh")},
    "math.cbrt": lambda x: OPS["sign"](x) * abs(x) ** (1 / 3),
    "math.copysign": _copysign,
    "math.degrees": lambda x: x * (180 / math.pi),
    "math.exp2": lambda x: 2.0**x,
    "math.fabs": abs,
    "math.gamma": lambda x: OPS["where"]((x < 0) & (x // 1 % 2 == 1), -1, 1) * OPS["exp"](OPS["lgamma"](x)),
    "math.hypot": _hypot,
    "math.lgamma": _primitive("lgamma"),
    "math.ldexp": lambda x, exponent: x * 2.0**exponent,
    "math.log": _log,
    "math.log10": lambda x: _log(x) / math.log(10),
    "math.log2": lambda x: _log(x) / math.log(2),
    "math.radians": lambda x: x * (math.pi / 180),
    "math.remainder": lambda x, y: x - round(x / y) * y,
}
"""By the node's label: the function, for float64 tensors."""

_FAILING = "acos acosh asin atanh cosh exp exp2 expm1 fmod gamma ldexp lgamma log log10 log1p log2 pow"
MATH_THAT_FAILS = frozenset(f"math.{name}" for name in (*_FAILING.split(), "remainder", "sinh", "sqrt"))
"""For some finite numbers."""

MATH_QUESTIONS = "math.isclose", "math.isfinite", "math.isinf", "math.isnan"
"""These only compare, so they have no gradient to lose."""
