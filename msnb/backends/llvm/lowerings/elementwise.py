"""The primitives that can share a loop: elementwise ones, and plain reductions.

A case is left out where NumPy defines its rounding by more than one operation.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from msnb.backends.llvm.lowerings.halves import working_dtype
from msnb.backends.llvm.lowerings.numbers import number_as
from msnb.backends.llvm.lowerings.table import LOWERINGS, InLoop, form_of, gives_floats
from msnb.backends.llvm.registers import elements
from msnb.backends.llvm.registers.elements import Checked
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.maths import FUNCTIONS
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node
from msnb.ir.types import NumberType


def _of_vars(function: Callable[..., Var | Checked], **options: Any) -> InLoop:
    """For a function that takes the operands and attributes, as the primitive's kernel does."""
    return InLoop(lambda node, *operands: function(*operands, **node.attrs), **options)


def _gives_no_floats(node: Node) -> bool:
    return not gives_floats(node)


def _is_plain_power(node: Node) -> bool:
    power = node.inputs[1]
    is_small = isinstance(power, Const) and not power.data.ndim and power.data in elements.SMALL_POWERS
    return gives_floats(node) or is_small


def _power(node: Node, x: Var, y: Var) -> Var:
    """For one exponent of 0.5 NumPy takes the square root, which differs at -inf and at -0.0."""
    result, sizes = elements.power(x, y), [form_of(value.type).shape for value in node.inputs]
    is_one_exponent = not sizes[1] or math.prod(sizes[1]) == 1 < math.prod(sizes[0])
    if is_one_exponent and not isinstance(y, elements.Literal) and dtypes.is_float(x.dtype):
        return y.eq(0.5).select(x.code.intrinsic("sqrt", x), result)
    return result


def _cast(node: Node, x: Var) -> Var | Checked:
    convert = number_as if isinstance(node.inputs[0].type, NumberType) else elements.cast
    return convert(x, form_of(node.outputs[0].type).dtype)


def _may_not_fit(node: Node) -> bool:
    given = node.inputs[0].type
    is_unbounded = isinstance(given, NumberType) or dtypes.is_float(form_of(given).dtype)
    return is_unbounded and dtypes.is_integer(form_of(node.outputs[0].type).dtype)


def _taken_in(node: Node, x: Var) -> Var:
    return x.to(working_dtype(form_of(node.outputs[0].type).dtype))


# fmt: off
_PLAIN: dict[str, Callable[..., Var]] = {
    **{name: function for name, function in FUNCTIONS.items() if name != "pow"},
    "add": elements.add, "sub": operator.sub, "mul": elements.multiply, "div": operator.truediv,
    "neg": operator.neg, "abs": elements.absolute, "sign": elements.sign,
    "floor": elements.rounding("floor"), "ceil": elements.rounding("ceil"),
    "trunc": elements.rounding("trunc"), "sqrt": lambda x: x.code.intrinsic("sqrt", x),
    "maximum": elements.maximum, "minimum": elements.minimum, "relu": lambda x: (x <= 0).select(0, x),
    "isnan": lambda x: x.ne(x), "isinf": elements.is_infinite, "isfinite": elements.is_finite,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "equal": Var.eq, "not_equal": Var.ne,
    "logical_not": operator.invert, "logical_and": operator.and_, "logical_or": operator.or_,
    "invert": operator.invert, "bitwise_and": operator.and_, "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": functools.partial(elements.shift, is_left=True),
    "right_shift": functools.partial(elements.shift, is_left=False),
    "where": Var.select, "stop_gradient": lambda x: x,
}
# fmt: on

LOWERINGS.register({name: _of_vars(function) for name, function in _PLAIN.items()})
LOWERINGS.register(dict.fromkeys(elements.REDUCERS, InLoop(_taken_in)))
LOWERINGS.register(
    {
        "floordiv": _of_vars(elements.floor_divide, applies=_gives_no_floats, checks=_gives_no_floats),
        "mod": _of_vars(elements.modulo, checks=_gives_no_floats),
        "fmod": _of_vars(elements.remainder, checks=_gives_no_floats),
        "pow": InLoop(_power, applies=_is_plain_power),
        "round": _of_vars(elements.rounding("rint"), applies=lambda node: node.attrs["decimals"] == 0),
        "in_range": _of_vars(elements.in_range, checks=lambda node: True),
        "cast": InLoop(_cast, checks=_may_not_fit),
    }
)
