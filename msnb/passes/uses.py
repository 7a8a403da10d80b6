"""Which of the values that some nodes make are still needed after them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msnb.ir.graph import Node, Region, Value


def last_uses(region: Region) -> dict[Value, int]:
    """For each value, the position of the last node that uses it. The exit comes after all the nodes."""
    return {value: index for index, node in enumerate([*region.nodes, region.exit]) for value in node.uses()}


def used_later(nodes: Sequence[Node], last_use: Mapping[Value, int], end: int) -> list[Value]:
    """The outputs of `nodes` that are used at position `end` or after it."""
    return [value for node in nodes for value in node.outputs if last_use.get(value, -1) >= end]
