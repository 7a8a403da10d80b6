"""When the frames of stacks can be freed. They lie one after another, so only the newest can be."""

from __future__ import annotations

from collections.abc import Sequence

from msnb.ir.graph import Node, Value
from msnb.ir.types import STACK


def keeps_frames(loop: Node) -> bool:
    """Whether what one pass pushes can reach the next. A stack that it only pops was there before."""
    sources: dict[Value, Sequence[Value]] = {}
    pushed: set[Value] = set()
    for node in [loop, *(inner for region in loop.regions for inner in region.walk())]:
        for index, value in enumerate(node.outputs):
            sources[value] = node.sources(index) if node.regions else node.inputs
            sources.update((region.params[index], [value]) for region in node.regions if node.repeats)
        pushed.update(node.outputs if node.op == "push" else ())
    reached = [value for value in loop.outputs if value.type == STACK]
    for value in reached:
        reached += [each for each in sources.get(value, ()) if each.type == STACK and each not in reached]
    return not pushed.isdisjoint(reached)


def last_need_of_frames(nodes: Sequence[Node], handed_on: Sequence[Value]) -> dict[Node, Node]:
    """For a node that makes a stack: the one after which no frame from it onward is needed, if any."""
    made = [[value for value in node.outputs if value.type == STACK] for node in nodes]
    if not any(made):
        return {}
    last_use = {value: index for index, node in enumerate(nodes) for value in node.uses()}
    popped = [node.inputs[0] for node in nodes if node.op == "pop"]  # what they give still lies in the frame
    last_use.update(dict.fromkeys([*popped, *handed_on], len(nodes)))
    found = {}
    for start in (index for index, stacks in enumerate(made) if stacks):
        end = index = start
        while index <= end < len(nodes):
            end, index = max([end, *(last_use.get(stack, index) for stack in made[index])]), index + 1
        if start < end < len(nodes):
            found[nodes[start]] = nodes[end]
    return found
