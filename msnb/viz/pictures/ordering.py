"""Says why each edge of the U and IO chains is there."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping

from msnb.ir.graph import Node
from msnb.viz.pictures.diagram import Box, Diagram
from msnb.viz.pictures.labels import state_action

NEIGHBOURS = 12
"""How many boxes to look through, on each side of an edge, for the effects that it keeps apart."""

_EFFECTS = ("state", "write", "host", "call")
_CHAINS = {"U": "reads and writes of Parameters", "IO": "prints and Python code"}


def explain_ordering(diagram: Diagram) -> None:
    """Fill in `why` on the ordering edges."""
    for chain in _CHAINS:
        edges = [edge for edge in diagram.edges if edge.kind == chain]
        earlier, later = defaultdict(list), defaultdict(list)
        for edge in edges:
            earlier[edge.head].append(edge.tail)
            later[edge.tail].append(edge.head)
        for edge in edges:
            edge.why = _why(_nearest_effects(edge.tail, earlier), _nearest_effects(edge.head, later), chain)
            if edge.goes_back:
                edge.why = f"From one pass of the loop to the next: {edge.why}"


def _nearest_effects(start: Box, links: Mapping[Box, list[Box]]) -> list[Node]:
    found, seen, waiting = [], {start}, deque([start])
    for _ in range(NEIGHBOURS):
        if not waiting:
            break
        box = waiting.popleft()
        if box.kind in _EFFECTS and box.node:
            found.append(box.node)
        else:
            fresh = [other for other in links.get(box, [])[:NEIGHBOURS] if other not in seen]
            seen.update(fresh)
            waiting += fresh
    return found


def _why(before: list[Node], after: list[Node], chain: str) -> str:
    if not before and not after:
        return f"The {chain} chain, which orders {_CHAINS[chain]}, passes through here."
    if not before:
        return f"{action(after[0])} after all {_CHAINS[chain]} that came before this call."
    if not after:
        return f"{action(before[0])} before the result is returned."
    pairs = [(first, second) for first in before for second in after if not _both_read(first, second)]
    for first, second in pairs:
        if _parameter(first) and _parameter(first) is _parameter(second):
            return f"{action(first)} before {action(second, 'it')}."
    first, second = pairs[0] if pairs else (before[0], after[0])
    one_chain = " One chain orders all Parameters." if _parameter(first) and _parameter(second) else ""
    return f"{action(first)} before {action(second)}.{one_chain}"


def _parameter(node: Node) -> object:
    return node.inputs[0] if state_action(node) else None


def _both_read(first: Node, second: Node) -> bool:
    return state_action(first) == state_action(second) == "reads"


def action(node: Node, pronoun: str | None = None) -> str:
    """Such as "line 4 reads `w`"."""
    subject = f"line {node.source.line}" if node.source.line else "the library"
    if _parameter(node):
        name = f"`{node.inputs[0].name}`" if node.inputs[0].name else "a Parameter"
        return f"{subject} {state_action(node)} {pronoun or name}"
    if node.callee:
        return f"{subject} calls `{node.callee}`"
    verbs = {"print": "prints", "raise": "raises an error", "python": "runs Python"}
    return f"{subject} {verbs.get(node.op, f'runs `{node.op}`')}"
