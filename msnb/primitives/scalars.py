"""Primitives on Python numbers. They are Python's own operators, so integers never overflow."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.core.errors import ShapeError
from msnb.core.promotion import unchanged
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait
from msnb.ir.types import NumberType, TensorType

_KINDS: dict[str, type] = {"bool": bool, "int": int, "float": float}
_TRAITS = {
    **dict.fromkeys(["add", "mul", "and", "or", "xor", "eq", "ne"], Trait.COMMUTATIVE),
    **dict.fromkeys(["div", "floordiv", "mod", "pow", "lshift", "rshift"], Trait.MAY_FAIL),
}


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
    if isinstance(result, complex):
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
SCALAR_NOT = _scalar("not", operator.not_, "not {0}")


def _to_number_type(x: Any, *, kind: str) -> NumberType:
    if isinstance(x, TensorType) and x.size not in (1, None):
        raise ShapeError(
            f"{{0}} has {x.size} elements, so it is not one {'condition' if kind == 'bool' else 'number'}",
            "Reduce it first, with `.any()`, `.all()` or `.sum()`.",
        )
    return NumberType(_KINDS[kind])


TO_NUMBER = Op(
    "to_number",
    Kind.SCALAR,
    _to_number_type,
    lambda x, kind: _KINDS[kind](x.item() if isinstance(x, np.ndarray | np.generic) else x),
    NO_GRADIENT,
    prepare=unchanged,
    traits=Trait.MAY_FAIL,
)
