"""The unit of each Parameter, which also has its update and its optimizer's state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msnb.core.record import Kind, Trait, has_trait, kind_of_node, written_by
from msnb.core.rules.costs import shape_of
from msnb.ir.graph import Graph, Node, Value
from msnb.ir.types import RefType, Shape
from msnb.primitives import OPS
from msnb.sharding.search.units import Unit, usable_sizes


def assigned_by(node: Node) -> Value | None:
    """The ref of the Parameter whose whole it replaces."""
    return written_by(node) if has_trait(node, Trait.WHOLE) else None


def parameter_units(
    graph: Graph, makers: Mapping[Value, Node], users: Mapping[Value, Sequence[Node]], devices: int
) -> dict[Value | Node, Unit]:
    """The unit of each ref, and of each node that does nothing but help to work out a new value."""
    nodes, leaders = graph.nodes(), dict[object, object]()

    def leader(item: object) -> object:
        while (above := leaders.setdefault(item, item)) != item:
            leaders[item] = item = leaders[above]
        return item

    def tie(a: object, b: object) -> None:
        leaders[leader(a)] = leader(b)

    refs = dict.fromkeys(
        value
        for each in graph.graphs()
        for value in (*each.params, *each.body.defined_values())
        if type(value.type) is RefType
    )
    for ref in refs:  # one that is passed around could be any other such ref of its type
        if ref not in graph.params or any(OPS.get(n.op) is None or not OPS[n.op].refs for n in users[ref]):
            tie(ref, ref.type)
    written = {*map(assigned_by, nodes)}
    updates: dict[Node, Shape] = {}
    for node in reversed(nodes):
        if node.outputs and _only_feeds_writes(node, users[node.outputs[0]], updates):
            shape = updates[node] = shape_of(node.outputs[0])
            for user in users[node.outputs[0]]:
                tie(node, assigned_by(user) or user)
            for read in filter(None, map(makers.get, node.inputs)):
                if has_trait(read, Trait.WHOLE) and read.inputs[0] in written:
                    if shape_of(read.inputs[0]) == shape:
                        tie(node, read.inputs[0])
    units = {leader(ref): Unit("parameter", usable_sizes(shape_of(ref), devices)) for ref in refs}
    members: list[Value | Node] = [*refs, *updates]
    return {member: units[leader(member)] for member in members}


def _only_feeds_writes(node: Node, users: Sequence[Node], updates: Mapping[Node, Shape]) -> bool:
    if kind_of_node(node) is not Kind.ELEMENTWISE or node.forward or node.strategy:
        return False
    shape = shape_of(node.outputs[0])
    feeds = (shape_of(ref) if (ref := assigned_by(user)) else updates.get(user) for user in users)
    return bool(shape and users) and all(each == shape for each in feeds)
