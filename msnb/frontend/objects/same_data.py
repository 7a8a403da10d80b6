"""Which of a graph's values might be one array when it runs, though they belong to different tensors.

The passes merge equal nodes and drop those that change nothing, such as `x * 1`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from msnb.core.record import Kind, Trait
from msnb.core.registry import OPS
from msnb.ir.graph import Const, Node, Region, Value

Known = Callable[[Value], Any]
"""The data of a value that is computed from constants, or None."""

_SMALL = 1024


def numbering(body: Region, known: Known) -> Callable[[Value], Hashable]:
    """Gives a function whose results are equal for such values. It errs towards equal."""
    numbers: dict[Value, Hashable] = {}
    first_of: dict[Hashable, Value] = {}

    def number(value: Value) -> Hashable:
        if (data := known(value)) is None:
            return numbers.get(value, value)
        return value.type, np.asarray(data).tobytes() if np.size(data) <= _SMALL else None

    for node in body.walk():
        if node.op not in OPS:
            continue
        key = node.op, frozenset(map(number, node.inputs)), repr(node.attrs)
        for index, value in enumerate(node.outputs):
            operand = _handed_on(node, index, known)
            numbers[value] = number(operand) if operand else first_of.setdefault((key, index), value)
    return number


def _handed_on(node: Node, index: int, known: Known) -> Value | None:
    """The operand that a result may be, at once or after one more such node."""
    op, varying = OPS[node.op], [each for each in node.inputs if not isinstance(each, Const)]
    if Trait.IDENTITY in op.traits:
        return node.inputs[index]
    if op.kind is Kind.SHAPE or op.linear == len(node.inputs) == 1 or node.op in ("cast", "logical_not"):
        return varying[0] if varying else None
    if op.kind is Kind.ELEMENTWISE and len(node.inputs) == 2:
        for this, other in node.inputs, node.inputs[::-1]:
            if (data := known(other)) is not None and (np.all(data == 0) or np.all(data == 1)):
                return this
    return None
