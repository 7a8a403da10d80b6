"""What the graph tells about the frames of stacks: where their values come from, and when they can be freed.

Frames lie one after another, so only the newest can be freed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from msnb.core.record import Trait, has_trait, is_view
from msnb.ir.graph import Node, Value
from msnb.ir.types import STACK


class Flow:
    """How values are handed on inside one loop, from node to node and from pass to pass."""

    def __init__(self, loop: Node) -> None:
        self.loop = loop
        self.sources: dict[Value, Sequence[Value]] = {}  # what a value may be another name for, or a view of
        self.computed: set[Value] = set()
        for node in loop.walk():
            if node.repeats:
                self._go_round(node)
            elif node.is_branch:
                self.sources.update((value, node.sources(index)) for index, value in enumerate(node.outputs))
            elif node.op == "Depend":
                self.sources.update((value, [same]) for value, same in zip(node.outputs, node.inputs))
            elif is_view(node) or has_trait(node, Trait.POPS | Trait.WHOLE | Trait.IDENTITY):
                self.sources.update(dict.fromkeys(node.outputs, node.inputs[:1]))
            else:
                self.computed.update(node.outputs)

    def _go_round(self, loop: Node) -> None:
        """The first values of the outermost loop are left out, since only one pass has them."""
        test, body = loop.regions
        for index, value in enumerate(loop.outputs):
            first, after_test, after_body = loop.sources(index)
            self.sources[value] = self.sources[body.params[index]] = [after_test]
            self.sources[test.params[index]] = [after_body] if loop is self.loop else [first, after_body]

    def history(self, *values: Value) -> set[Value]:
        """All that these may have been before."""
        found: set[Value] = set()
        waiting = [*values]
        while waiting:
            for source in self.sources.get(waiting.pop(), ()):
                if source not in found:
                    found.add(source)
                    waiting.append(source)
        return found

    def origins(self, value: Value) -> frozenset[Value]:
        """Where its elements may have been made."""
        names = {value, *self.history(value)}
        return frozenset({each for each in names if each not in self.sources} or names)

    def may_stay_the_same(self, value: Value) -> bool:
        """Whether two passes may have the same array for it."""
        variables = self.history(value).union([value]).intersection(self.loop.regions[0].params)
        return not self.computed >= self.origins(value) or any(v in self.history(v) for v in variables)

    @cached_property
    def keeps_frames(self) -> bool:
        """Whether what one pass pushes can reach the next. A stack that it only pops was there before."""
        return not self.computed.isdisjoint(self.history(*(v for v in self.loop.outputs if v.type == STACK)))


def last_need_of_frames(nodes: Sequence[Node], handed_on: Sequence[Value]) -> dict[Node, Node]:
    """For a node that makes a stack: the one after which no frame from it onward is needed, if any."""
    made = [[value for value in node.outputs if value.type == STACK] for node in nodes]
    if not any(made):
        return {}
    last_use = {value: index for index, node in enumerate(nodes) for value in node.uses()}
    # What a `pop` gives still lies in the frame.
    popped = [node.inputs[0] for node in nodes if has_trait(node, Trait.POPS)]
    last_use.update(dict.fromkeys([*popped, *handed_on], len(nodes)))
    found = {}
    for start in (index for index, stacks in enumerate(made) if stacks):
        end = index = start
        while index <= end < len(nodes):
            end, index = max([end, *(last_use.get(stack, index) for stack in made[index])]), index + 1
        if start < end < len(nodes):
            found[nodes[start]] = nodes[end]
    return found
