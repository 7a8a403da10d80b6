"""Which nodes may raise an error. They stay, and in order, so that a call fails where Python would."""

from __future__ import annotations

import numpy as np

from msnb.core.record import Kind, Trait, has_trait
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node
from msnb.ir.types import COMPLEX, NumberType, TensorType
from msnb.primitives import OPS


def may_fail(node: Node) -> bool:
    """For some values. A backward node does not count, since it can fail only if its forward one does."""
    if node.forward is not None or not (node.callee or has_trait(node, Trait.MAY_FAIL)):
        return False
    if node.callee or has_trait(node, Trait.IDENTITY):  # a recursion, or a check
        return True
    op = OPS[node.op]
    if op.kind is Kind.LIST:  # a third operand is what to give in place of an error
        return len(node.operands) < 3
    if op.kind not in (Kind.INDEX, Kind.ELEMENTWISE, Kind.SCALAR):
        return True
    (first, *others), result = node.operands, node.outputs[0].type
    if op.kind is Kind.INDEX:  # a subscript of constants has been checked, if the sizes are known
        return len(node.operands) > op.linear or getattr(first.type, "size", None) is None
    if isinstance(result, TensorType) and dtypes.is_inexact(result.dtype):  # it gives NaN or infinity instead
        return False
    if others:  # a divisor or an exponent
        return not (isinstance(others[0], Const) and COMPLEX != result and np.all(others[0].data > 0))
    return NumberType in (type(first.type), type(result))
