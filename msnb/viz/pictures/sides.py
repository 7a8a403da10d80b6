"""Which side of the gradient's picture each node is on."""

from __future__ import annotations

from collections.abc import Sequence

from msnb.backends.nodes import only_orders
from msnb.ir.graph import Node, Value
from msnb.ir.types import is_token
from msnb.viz.pictures.labels import state_action


def by_side(nodes: Sequence[Node]) -> dict[str, list[Node]]:
    """The forward nodes, the backward ones, and those that go on from there, such as an optimizer's."""
    backward = [node for node in nodes if node.forward is not None]
    if not backward:
        return {"": list(nodes)}
    first, last = nodes.index(backward[0]), nodes.index(backward[-1])
    # Between two gradients there may be an optimizer's step, or the rest of a function that took one itself.
    between = nodes[first : last + 1]
    writes = [node for node in between if state_action(node) == "writes"]
    late = {*nodes[last:], *_leading_to(writes, between) - _leading_to(backward, between)}
    sides: dict[str, list[Node]] = {"forward": [], "backward": backward, "update": []}
    for node in nodes:
        if node.forward is None:
            is_update = node in late and not only_orders(node)
            sides["update" if is_update else "forward"].append(node)
    return {side: members for side, members in sides.items() if members or side == "forward"}


def _leading_to(ends: Sequence[Node], nodes: Sequence[Node]) -> set[Node]:
    """The ends, and the nodes that compute their operands."""
    found, wanted = set(ends), set[Value]()
    for node in reversed(nodes):
        if node in found or wanted.intersection(node.outputs):
            found.add(node)
            wanted.update(value for value in node.uses() if not is_token(value.type))
    return found
