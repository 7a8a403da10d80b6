"""Which side of the gradient's picture each node is on."""

from __future__ import annotations

from collections.abc import Sequence

from msnb.ir.graph import Node, Value
from msnb.ir.types import is_token


def by_side(nodes: Sequence[Node]) -> dict[str, list[Node]]:
    """The forward nodes, the backward ones, and those that go on from there, such as an optimizer's."""
    sides: dict[str, list[Node]] = {"forward": [], "backward": [], "update": []}
    needed = _leading_to_backward(nodes)
    for node in nodes:
        if node.forward is not None:
            sides["backward"].append(node)
        else:
            is_late = sides["backward"] and node not in needed and node.op not in ("Depend", "UpdateState")
            sides["update" if is_late else "forward"].append(node)
    if not sides["backward"]:
        return {"": list(nodes)}
    return {side: members for side, members in sides.items() if members or side == "forward"}


def _leading_to_backward(nodes: Sequence[Node]) -> set[Node]:
    """A function that takes gradients of its own goes on forwards after them, to its own backward pass."""
    found, wanted = set[Node](), set[Value]()
    for node in reversed(nodes):
        if node.forward is not None or wanted.intersection(node.outputs):
            found.add(node)
            wanted.update(value for value in node.uses() if not is_token(value.type))
    return found
