"""Forward mode as the code runs: each call of a primitive is followed at once by its forward rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from autograd.tracer import new_box

from msnb.core import modes
from msnb.core.dispatch import to_data, wrap_data
from msnb.core.modes import Attrs
from msnb.core.operands import Operand
from msnb.core.rules.forward import Parts, Push
from msnb.core.tape.levels import Level

if TYPE_CHECKING:
    from msnb.core.record import Op


class Forward(Level):
    """A Box's node is the data of the value's tangents. It is freed with the value, so nothing builds up."""

    def __init__(self, push: Push) -> None:
        super().__init__()
        self.push = push

    def compute(self, op: Op, data: Sequence[Any], attrs: Attrs) -> Any:
        if op.sees_tape:
            return self.below.compute(op, data, attrs)
        inner, positions, nodes = self.opened_boxes(data)
        out = self.below.compute(op, inner, attrs)
        if not positions or op.gradient is None:
            return out
        tangents: list[Parts | None] = [None] * len(data)
        for position, node in zip(positions, nodes):
            tangents[position] = tuple(map(wrap_data, node))
        results = out if op.several else (out,)
        with modes.entered(self.below):  # the levels below differentiate the rule too, and this one does not
            found = self.push(op, tangents, tuple(map(wrap_data, results)), [*map(wrap_data, inner)], attrs)
            boxes = [
                result if parts is None else new_box(result, self.level, tuple(map(to_data, parts)))
                for result, parts in zip(results, found)
            ]
        return tuple(boxes) if op.several else boxes[0]

    def watch(self, operand: Operand, parts: Parts) -> Operand:
        """A copy of a Tensor or a RowTensor that has these tangents."""
        return self.boxed(operand, tuple(map(to_data, parts)))

    def watch_parameter(self, parameter: object, parts: Parts) -> None:
        """Every read of the Parameter has these tangents, also after a write."""
        self.parameter_nodes[id(parameter)] = tuple(map(to_data, parts))

    def tangents_of(self, operand: Operand) -> Parts | None:
        node = self.node_of(operand)
        return None if node is None else tuple(map(wrap_data, node))
