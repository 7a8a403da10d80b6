"""Whether an item of a returned list is the very object that the caller has by another name.

The graph holds values, so only the run can tell, by finding one array in both places. That is proof only if
each tensor that may be the item has an array of its own. A copy has not, nor has `x * 1` once a pass has
dropped the product. So those tensors' values are marked, and looked for in the graph that runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from msnb.core.data import Array, unboxed
from msnb.core.record import Kind, Trait
from msnb.core.registry import OPS
from msnb.frontend.paths.templates import Parts, Slot, Template
from msnb.ir.graph import Graph, Node, Region, StandsFor, Value
from msnb.ir.types import common_type


@dataclass
class Twin:
    """A result or an input of a call that may also be in a list which the call gives."""

    template: Template
    computed: list[Value]  # the values of the tensors that may be it or an item, and that the graph computes
    constants: list[Array]  # the data of those that are constants, which any number of tensors may share
    may_be_an_input: bool  # one of those tensors is the caller's own
    may_be_a_copy: bool

    def __post_init__(self) -> None:
        for value in self.computed:
            value.mark(StandsFor(value))

    def tensor(self, parts: Parts) -> Any:
        template = self.template
        return parts.slots[template.index] if isinstance(template, Slot) else template.build(parts)

    def is_told_by(self, data: Any) -> bool:
        """Whether an item that has the same array as this is the same object."""
        return not self.may_be_a_copy and not any(np.array_equal(unboxed(data), c) for c in self.constants)


def review(twins: list[Twin], parsed: Graph, final: Graph) -> None:
    """Find those for which the passes, or a kernel, may give two tensors one array."""
    loops_around = {each.value: each.loops for each in _definitions_in(parsed)}
    bearers: dict[Value, list[_Definition]] = defaultdict(list)
    for each in _definitions_in(final):
        for mark in each.value.marks:
            if isinstance(mark, StandsFor):
                bearers[mark.value].append(each)

    def is_own(bearer: _Definition, value: Value, twin: Twin) -> bool:
        """One that has left its loop gives each pass the same array."""
        is_new = not twin.may_be_an_input if bearer.node is None else _makes_an_array(bearer.node)
        return is_new and bearer.loops >= loops_around[value]

    for twin in twins:
        # A round of a loop that was tried and taken back leaves values that are in no graph.
        values = [value for value in twin.computed if value in loops_around]
        found = [(bearer, value) for value in values for bearer in bearers[value]]
        are_apart = len({bearer.value for bearer, _ in found}) == len(found) and all(map(bearers.get, values))
        twin.may_be_a_copy |= not are_apart or not all(is_own(*pair, twin) for pair in found)


class _Definition(NamedTuple):
    value: Value
    node: Node | None  # None for an input
    loops: int  # how many are around it


def _definitions_in(graph: Graph) -> Iterator[_Definition]:
    yield from (_Definition(value, None, 0) for value in graph.params)
    waiting: list[tuple[Region, int]] = [(each.body, 0) for each in graph.graphs()]
    for region, loops in waiting:
        for node in region.nodes:
            yield from (_Definition(value, node, loops) for value in node.outputs)
            waiting += [(inner, loops + node.repeats) for inner in node.regions]


def _makes_an_array(node: Node) -> bool:
    """Whether its result is surely a new object, each time that it runs."""
    op = OPS.get(node.op)
    if op is None or not op.is_ours or Trait.IDENTITY in op.traits:
        return False
    if op.kind is Kind.SHAPE or op.view is not None or "decimals" in node.attrs:  # it may find nothing to do
        return not node.inputs or common_type(node.inputs[0].type, node.outputs[0].type) is None
    return op.kind not in (Kind.STATE, Kind.STACK, Kind.LIST, Kind.HOST)
