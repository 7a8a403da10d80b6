"""Whether XLA can run a node: it needs a lowering, and values of types that XLA can hold."""

from __future__ import annotations

from msnb.backends.lowering import is_too_long
from msnb.backends.nodes import extends_chain, refs_of, writes
from msnb.backends.xla.lowerings import (  # noqa: F401  (they fill the table)
    axes,
    elementwise,
    indexing,
    numbers,
    products,
    random,
)
from msnb.backends.xla.lowerings.table import LOWERINGS, form_of
from msnb.core.record import Trait
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node, Value, without_tokens
from msnb.ir.types import BOOL, FLOAT, INT, STACK, RefType, RowType, TensorType, Type

BY_THE_TRANSLATOR = frozenset("if loop Depend Load Assign AssignRows push pop has_items custom_grad".split())
"""These need more than their operands, so they are methods of `Translator`."""

GIVES_UP = "raise"
"""NumPy then runs the same nodes, and raises the error with its message."""


def has_lowering(node: Node) -> bool:
    """Of the node itself, without its regions."""
    if extends_chain(node):
        return True
    if node.op == GIVES_UP:
        return all(map(_can_hold, node.operands))
    values = _values_of(node)
    refs = len(refs_of(node))
    if not all(map(_can_hold, values[refs:])) or not all(_has_elements(ref.type) for ref in values[:refs]):
        return False
    if (lowering := LOWERINGS.get(node.op)) is None:
        return node.op in BY_THE_TRANSLATOR
    is_complex = any(dtypes.is_complex(form_of(value.type).dtype) for value in values)
    return (lowering.takes_complex or not is_complex) and lowering.applies(node)


def _values_of(node: Node) -> list[Value]:
    results = () if writes(node, Trait.ROWS) else node.outputs  # that one is only something to wait for
    exits = (value for region in node.regions for value in region.exit.inputs)
    return without_tokens((*node.inputs, *results, *exits))


def _has_elements(type_: Type) -> bool:
    """A known number of them. With none there is nothing to gain, and much in which JAX is not NumPy."""
    type_ = type_.tensor if isinstance(type_, RefType) else type_
    return isinstance(type_, TensorType) and bool(type_.size)


def _can_hold(value: Value) -> bool:
    type_, is_constant = value.type, isinstance(value, Const)
    if isinstance(type_, RowType):
        return not is_constant and _has_elements(type_.indices) and _has_elements(type_.values)
    if is_too_long(value):
        return False
    return type_ in (BOOL, INT, FLOAT, STACK) or isinstance(type_, TensorType) and _has_elements(type_)
