"""Keeps XLA from doing algebra that holds for real numbers, and not for floats.

It would turn `x / 41` into a product with 1 / 41, so that 41 / 41 is below 1; drop both terms of
`x + 1e8 - 1e8`; and make `a / (b * c)` of `a / b / c`, which overflows. It has no switch for that. So
it is not shown those constants, and those results are multiplied by a 1 that it cannot see. Fusion goes on.
"""

from __future__ import annotations

import numpy as np
from jax import lax

from msnb.backends.xla.lowerings.table import Traced, form_of
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node

_ARITHMETIC = "add sub mul div floordiv mod fmod pow".split()
_REWRITTEN_WITH_CONSTANTS = frozenset([*_ARITHMETIC, *(f"scalar_{name}" for name in _ARITHMETIC)])
_REWRITTEN_WITH_THEIR_USERS = frozenset("exp div pow sigmoid softmax scalar_div".split())


def _gives_floats(node: Node) -> bool:
    return dtypes.is_inexact(form_of(node.outputs[0].type).dtype)


def hides(node: Node, operand: Const) -> bool:
    """Whether it is a constant that XLA must not know. It may know a whole power, which it multiplies out."""
    if node.op not in _REWRITTEN_WITH_CONSTANTS or not _gives_floats(node):
        return False
    return not (node.op == "pow" and operand is node.inputs[1] and np.isin(operand.data, (2, 3)).all())


def hidden(constant: Traced) -> Traced:
    return lax.optimization_barrier(constant)  # type: ignore[no-untyped-call]


def set_apart(node: Node, result: Traced) -> Traced:
    is_square = node.op == "mul" and node.inputs[0] is node.inputs[1]  # whose root would become `abs`
    if (is_square or node.op in _REWRITTEN_WITH_THEIR_USERS) and dtypes.is_float(result.dtype):
        return result * hidden(np.ones((), result.dtype))
    return result
