"""Says why each edge of the U and IO chains is there."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msnb.ir.graph import Node
from msnb.viz.pictures.diagram import Box, Edge, Frame
from msnb.viz.pictures.labels import state_action

NEIGHBOURS = 24
"""How many boxes to look through, on each side of an edge, for the effects that it keeps apart."""

_EFFECTS = ("state", "write", "host", "call")
_CHAINS = {"U": "reads and writes of Parameters", "IO": "prints and Python code"}


class _Effect(NamedTuple):
    node: Node
    path: tuple[Frame, ...]
    turns: frozenset[Frame]  # the loops that go into their next pass between it and the edge


def explain_ordering(edges: Sequence[Edge]) -> None:
    """Fill in `why` on the ordering edges."""
    for chain in _CHAINS:
        of_chain = [edge for edge in edges if edge.kind == chain]
        earlier, later = defaultdict(list), defaultdict(list)
        for edge in of_chain:
            earlier[edge.head].append((edge.tail, edge))
            later[edge.tail].append((edge.head, edge))
        for edge in of_chain:
            before = _nearest_effects(edge.tail, earlier, _turn(edge))
            edge.why = _why(before, _nearest_effects(edge.head, later, frozenset()), chain)


def _turn(edge: Edge) -> frozenset[Frame]:
    loops = [frame for frame in edge.head.path if frame.kind == "loop"]
    return frozenset(loops[-1:] if edge.goes_back else ())


def _nearest_effects(
    start: Box, links: Mapping[Box, list[tuple[Box, Edge]]], turns: frozenset[Frame]
) -> list[_Effect]:
    found, seen, waiting = [], {start}, deque([(start, turns)])
    for _ in range(NEIGHBOURS):
        if not waiting:
            break
        box, turns = waiting.popleft()
        if box.kind in _EFFECTS and box.node:
            found.append(_Effect(box.node, box.path, turns))
            continue
        for other, edge in links.get(box, [])[:NEIGHBOURS]:
            if other not in seen:
                seen.add(other)
                waiting.append((other, turns | _turn(edge)))
    return found


def _why(before: list[_Effect], after: list[_Effect], chain: str) -> str:
    if not before and not after:
        return f"The {chain} chain, which orders {_CHAINS[chain]}, passes through here."
    if not before:
        return f"{action(after[0].node)} after all {_CHAINS[chain]} that came before this call."
    if not after:
        return f"{action(before[0].node)} before the result is returned."
    pairs = [
        (first, second) for first in before for second in after if not _both_read(first.node, second.node)
    ]
    if not pairs:
        return (
            "Reads need no order among themselves. This edge hands the state on, "
            f"so that {action(after[0].node)} after any write that came earlier."
        )
    first, second = min(
        pairs, key=lambda pair: (not _same_parameter(pair[0].node, pair[1].node), _is_next_pass(*pair))
    )
    is_same = _same_parameter(first.node, second.node)
    then = action(second.node, "it" if is_same else None)
    if _is_next_pass(first, second):
        then += " in the next pass of the loop"
    elif action(first.node) == action(second.node):
        then += " again"
    is_other = _parameter(first.node) and _parameter(second.node) and not is_same
    return f"{action(first.node)} before {then}." + (" One chain orders all Parameters." if is_other else "")


def _is_next_pass(first: _Effect, second: _Effect) -> bool:
    return any(loop in first.path and loop in second.path for loop in first.turns | second.turns)


def _parameter(node: Node) -> object:
    return node.inputs[0] if state_action(node) else None


def _same_parameter(first: Node, second: Node) -> bool:
    return bool(_parameter(first)) and _parameter(first) is _parameter(second)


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
