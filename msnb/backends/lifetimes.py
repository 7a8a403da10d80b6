"""Where each array is used for the last time. There it can be freed, or an update can overwrite it."""

from __future__ import annotations

from collections.abc import Iterable

from msnb.backends.nodes import data_uses, only_orders, static_bytes
from msnb.core.record import Trait, has_trait, is_update
from msnb.ir.graph import Graph, Node, Region, Value, once_for_a_graph
from msnb.ir.types import STACK, TensorType

FREED_FROM_BYTES = 1 << 10
"""A smaller array takes less memory than the node that makes it, and a `del` would only clutter the code."""


class Lifetimes:
    """In one graph, without those that it calls. Those may share its nodes, but need values longer."""

    def __init__(self, graph: Graph) -> None:
        self.freed_after: dict[Node, list[Value]] = {}
        """Values of the node's own region. An exit's are freed once it has handed them on."""
        self.last_used_by: dict[Node, list[Value]] = {}
        """Those, and the values from outside a branch that nothing uses after the branch."""
        self._weighty: set[Value] = set()
        self._region(graph.body, variables=(), inherited=())

    def may_overwrite(self, node: Node) -> bool:
        """Whether it is an update of a value that is not used again. Others may still share its array."""
        if not is_update(node):
            return False
        updated, *others = node.inputs
        return updated in self.last_used_by.get(node, ()) and updated not in others

    def _region(self, region: Region, variables: Iterable[Value], inherited: Iterable[Value]) -> None:
        own = {value for value in variables if _is_weighty(value)}
        self._weighty |= own
        last_user: dict[Value, Node] = {}
        for node in [*region.nodes, region.exit]:
            last_user.update(dict.fromkeys(data_uses(node), node))
            for value in node.outputs:
                if self._is_worth_freeing(value, node):
                    self._weighty.add(value)
                    own.add(value)
                    last_user[value] = node
        ours = own.union(inherited)
        for value, node in last_user.items():
            if value in ours:
                self.last_used_by.setdefault(node, []).append(value)
            # A loop's variable that is handed on as it is keeps its name.
            if value in own and not (node is region.exit and value in region.params):
                self.freed_after.setdefault(node, []).append(value)
        for node in region.nodes:
            for inner in node.regions:
                spent = () if node.repeats else self.last_used_by.get(node, ())
                self._region(inner, inner.params if node.repeats else (), spent)

    def _is_worth_freeing(self, value: Value, maker: Node) -> bool:
        """Of the stacks, only one that the backward pass fills ends before the run."""
        if value.type == STACK:
            return maker.forward is not None and not has_trait(maker, Trait.POPS)
        # However small a view is, it keeps the whole array.
        is_view = has_trait(maker, Trait.RESTRIDES | Trait.IDENTITY) or only_orders(maker)
        has_axes = isinstance(value.type, TensorType) and value.type.shape != ()
        return _is_weighty(value) or is_view and has_axes and not self._weighty.isdisjoint(maker.inputs)


def _is_weighty(value: Value) -> bool:
    size = static_bytes(value)
    return isinstance(value.type, TensorType) and (size is None or size >= FREED_FROM_BYTES)


@once_for_a_graph
def lifetimes_in(graph: Graph) -> Lifetimes:
    return Lifetimes(graph)
