"""The front end's flags for "this result may be the very tensor that was passed in".

Most only go back to Python, which makes the result a view. A picture leaves those out until it is asked.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from msnb.ir.graph import Graph, Node, Value
from msnb.ir.types import BOOL


def is_a_tie(value: Value) -> bool:
    """Whether it is the front end's flag for two names that may be one tensor."""
    return value.type == BOOL and (value.name or "").endswith("_is_shared")


def idle_ties(graph: Graph, written_back: Container[int]) -> set[Value]:
    """The ties and the flags made from them. None at all if the program's numbers depend on one."""
    nodes = [node for each in graph.graphs() for node in each.body.walk()]
    params = (value for each in graph.graphs() for value in each.params)
    ties = {*filter(is_a_tie, params)}
    for node in nodes:
        ties.update(filter(is_a_tie, [*node.outputs, *(v for region in node.regions for v in region.params)]))
        if ties.isdisjoint(_read_by(node)):
            continue
        if node.regions or any(value.type != BOOL for value in node.outputs):
            return set()
        ties.update(node.outputs)
    results = [value for index, value in enumerate(graph.body.exit.inputs) if index not in written_back]
    return ties if ties.isdisjoint(results) else set()


def _read_by(node: Node) -> Sequence[Value]:
    """Calls and exits only hand their inputs on."""
    return node.conditions if node.regions else () if node.callee or node.is_exit else node.inputs
