"""Whether a node has native code: a lowering in the table, and values of types that native code can hold."""

from __future__ import annotations

from msnb.backends.interface import Support
from msnb.backends.llvm.lowerings import (  # noqa: F401  (they fill the table)
    convolutions,
    elementwise,
    pooling,
    products,
    random,
    reductions,
    shapes,
    translator,
)
from msnb.backends.llvm.lowerings.table import LOWERINGS, InLoop, OnNode
from msnb.backends.lowering import is_too_long
from msnb.backends.nodes import refs_of, writes
from msnb.core.record import Trait
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node, Value
from msnb.ir.types import BOOL, FLOAT, INT, STACK, RefType, RowType, TensorType, Type, is_token


def support_for(node: Node) -> Support:
    lowering = LOWERINGS.get(node.op)
    if isinstance(lowering, OnNode) and not lowering.reads_operands:
        return Support.ALONE
    if lowering is None or not _can_hold_values(node) or not lowering.applies(node):
        return Support.NONE
    return Support.IN_A_LOOP if isinstance(lowering, InLoop) else Support.ALONE


def _can_hold_values(node: Node) -> bool:
    refs = refs_of(node)
    results = () if writes(node, Trait.ROWS) else node.outputs  # that one is only something to wait for
    exits = (value for region in node.regions for value in region.exit.inputs)
    if not all(isinstance(ref.type, RefType) and _is_plain(ref.type.tensor) for ref in refs):
        return False
    return all(map(_can_hold, (*node.inputs[len(refs) :], *results, *exits)))


def _can_hold(value: Value) -> bool:
    is_constant_rows = isinstance(value, Const) and isinstance(value.type, RowType)
    return _is_plain(value.type) and not is_constant_rows and not is_too_long(value)


def _is_plain(type_: Type) -> bool:
    if isinstance(type_, TensorType):
        dtype = type_.dtype
        is_whole = dtypes.is_integer(dtype) or dtypes.is_bool(dtype)
        return bool(type_.size) and (dtypes.is_float(dtype) or is_whole)
    if isinstance(type_, RowType):
        return _is_plain(type_.indices) and _is_plain(type_.values) and not dtypes.is_half(type_.values.dtype)
    return type_ in (BOOL, INT, FLOAT) or type_ == STACK or is_token(type_)
