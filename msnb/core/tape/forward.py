"""Forward mode as the code runs: each call of a primitive is followed at once by its forward rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from autograd.tracer import new_box

from msnb.core import modes
from msnb.core.dispatch import to_data, wrap_data
from msnb.core.gradients import zero_gradient
from msnb.core.modes import Attrs
from msnb.core.operands import Operand
from msnb.core.registry import OPS
from msnb.core.rules.forward import Parts, Push
from msnb.core.storage import Patch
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
        for position in reversed(positions):
            tangents[position] = tuple(map(wrap_data, nodes.pop()))
        results, push = out if op.several else (out,), self.push
        if op.kernel is op.in_place and op.linear and tangents[0]:
            push = _in_place
            self._let_go(data[0])
        with modes.entered(self.below):  # the levels below differentiate the rule too, and this one does not
            found = push(op, tangents, tuple(map(wrap_data, results)), [*map(wrap_data, inner)], attrs)
            boxes = [
                result if parts is None else new_box(result, self.level, tuple(map(to_data, parts)))
                for result, parts in zip(results, found)
            ]
        return tuple(boxes) if op.several else boxes[0]

    def _let_go(self, overwritten: Any) -> None:
        """Nothing will look at this value again, so its Box need not keep its tangents from being reused."""
        while overwritten._trace != self.level:
            overwritten = overwritten._value
        overwritten._node = None

    def watch(self, operand: Operand, parts: Parts) -> Operand:
        """A copy of a Tensor or a RowTensor that has these tangents."""
        return self.boxed(operand, tuple(map(to_data, parts)))

    def watch_parameter(self, parameter: object, parts: Parts) -> None:
        """Every read of the Parameter has these tangents, also after a write."""
        self.parameter_nodes[id(parameter)] = tuple(map(to_data, parts))

    def tangents_of(self, operand: Operand) -> Parts | None:
        node = self.node_of(operand)
        return None if node is None else tuple(map(wrap_data, node))


def _in_place(
    op: Op, given: Sequence[Parts | None], results: Sequence[Any], operands: Sequence[Any], attrs: Attrs
) -> list[Parts | None]:
    """The Push for a write of a part, which then costs what the part does, for the tangents too."""
    for index, whole in enumerate(given[0] or ()):
        pairs = zip(operands[1 : op.linear], given[1:])
        changes = [parts[index] if parts else zero_gradient(operand) for operand, parts in pairs]
        whole._become(Patch(whole, OPS[op.name], (*changes, *operands[op.linear :]), attrs))
    return [given[0]]
