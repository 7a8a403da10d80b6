"""One level of differentiation, in either direction. Levels nest, which gives derivatives of any order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograd.tracer import Box, new_box

from msnb.core import modes
from msnb.core.data import Rows
from msnb.core.modes import Mode, live
from msnb.core.operands import Operand
from msnb.ir.graph import tick


class _RowsBox(Box):  # type: ignore[misc]
    __slots__ = ()


_RowsBox.register(Rows)


class Level(Mode):
    """A value that it differentiates is in one of autograd's Boxes. A subclass says what its node is."""

    def __init__(self) -> None:
        super().__init__()
        self.tapes = (*self.tapes, self)
        self.level = tick()  # the Box of a later level is outside that of an earlier one
        self.parameter_nodes: dict[int, Any] = {}  # by the id of a Parameter: the node of all its reads

    def opened_boxes(self, data: Sequence[Any]) -> tuple[list[Any], list[int], list[Any]]:
        """The data as the levels below see it, the positions of this one's Boxes, and their nodes."""
        inner, positions, nodes = list(data), [], []
        for position, each in enumerate(data):
            while isinstance(each, Box) and each._trace >= self.level:
                if each._trace == self.level:
                    positions.append(position)
                    nodes.append(each._node)
                inner[position] = each = each._value
        return inner, positions, nodes

    def boxed(self, operand: Operand, node: Any) -> Operand:
        """A copy of a Tensor or a RowTensor that has this node."""
        return operand._of(new_box(live(operand._contents()), self.level, node))

    def node_of(self, operand: Operand) -> Any:
        """None if the operand is not differentiated at this level. Ask while the level is open."""
        data = live(operand._contents())
        return data._node if isinstance(data, Box) and data._trace == self.level else None


def release(operand: Operand) -> None:
    """Take an operand off the levels that have closed, so that it keeps nothing of theirs alive."""
    operand._data = live(operand._data)


def linked(parameter: object, data: Any) -> Any:
    """A Parameter's data as a read of it gives it: at each level that watches the Parameter."""
    for tape in modes.top().tapes:
        if (node := tape.parameter_nodes.get(id(parameter))) is not None:
            data = new_box(data, tape.level, node)
    return data
