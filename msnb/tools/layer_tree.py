"""The layers of a graph: each call of a Cell. In a program that has no Cells, each call of a function."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from msnb.ir.graph import Graph, Node, Value
from msnb.ir.scope import Call, Called, Output, Scope
from msnb.ir.source import Span
from msnb.ir.types import RefType


@dataclass(eq=False)
class LayerCall:
    call: Call
    name: str  # the second of this name in one parent is "relu#2"
    parent: LayerCall | None
    children: list[LayerCall] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)  # its own, forward and backward, without its children's

    @property
    def chain(self) -> list[LayerCall]:
        """From the outermost layer to this one."""
        return [*self.parent.chain, self] if self.parent else [self]

    @property
    def path(self) -> str:
        return ".".join(each.name for each in self.chain)

    @property
    def inner_path(self) -> str:
        """Without the outermost Cell, whose class may differ between two models that are otherwise alike."""
        return ".".join(each.name for each in self.chain[1:])

    @property
    def pattern(self) -> str:
        """The same for a layer in each of a row of blocks: "Net.blocks.*.fc (Dense)"."""
        names = (
            re.sub(r"(?<![^.])\d+(?![^.])", "*", each.name) if each.children else each.name
            for each in self.chain
        )
        return f"{'.'.join(names)} ({self.call.class_name})"

    @property
    def is_optimizer(self) -> bool:
        return any(each.call.kind is Called.OPTIMIZER for each in self.chain)

    def walk(self) -> Iterator[LayerCall]:
        yield self
        for child in self.children:
            yield from child.walk()

    def refs(self) -> list[Value]:
        """The Parameters that it and its children use."""
        nodes = (
            node for layer in self.walk() for node in layer.nodes if not node.regions and not node.callee
        )
        return [*dict.fromkeys(v for node in nodes for v in node.inputs if isinstance(v.type, RefType))]

    def __str__(self) -> str:
        return self.path if self.name == self.call.class_name else f"{self.path} ({self.call.class_name})"


class LayerTree:
    def __init__(self, graph: Graph, called_at: Span) -> None:
        self._called_at, nodes = called_at, graph.nodes()
        # A layer that hands on its input has no node, and is known by the mark on that.
        values = [*graph.params, *(value for node in nodes for value in node.outputs)]
        scopes = [mark.scope for value in values for mark in value.marks if isinstance(mark, Output)]
        chains = {scope.calls for scope in [*scopes, *(node.scope for node in nodes)]}
        has_cells = any(call.kind is Called.CELL for chain in chains for call in chain)
        self._kinds = Called.CELL if has_cells else Called.FUNCTION, Called.OPTIMIZER
        self._by_uid: dict[int, LayerCall] = {}
        self._names = Counter[tuple[LayerCall | None, str]]()
        for chain in sorted(chains, key=lambda chain: [call.uid for call in chain]):
            self._add([call for call in chain if call.kind in self._kinds])
        self.layers = list(self._by_uid.values())  # in the order of their calls
        for node in nodes:
            if layer := self.around(node.scope):
                layer.nodes.append(node)

    def _add(self, chain: list[Call]) -> None:
        parent = None
        for call in chain:
            if call.uid not in self._by_uid:
                self._names[parent, call.name] += 1
                count = self._names[parent, call.name]
                self._by_uid[call.uid] = LayerCall(call, call.name + f"#{count}" * (count > 1), parent)
                if parent:
                    parent.children.append(self._by_uid[call.uid])
            parent = self._by_uid[call.uid]

    def around(self, scope: Scope) -> LayerCall | None:
        """The innermost layer."""
        return next(
            (self._by_uid[call.uid] for call in reversed(scope.calls) if call.uid in self._by_uid), None
        )

    def giver_of(self, output: Output) -> LayerCall | None:
        return self._by_uid.get(output.scope.calls[-1].uid)

    def cell_of(self, node: Node) -> LayerCall | None:
        """The layer to name beside the node's line. A function needs no naming: its line says which it is."""
        layer = self.around(node.scope)
        return layer if layer and layer.call.is_cell else None

    def line_of(self, node: Node) -> Span | None:
        """None if only the library's code led to it, as in a SequentialCell that is called by itself."""
        return node.source if node.source.line and node.source is not self._called_at else None

    def place_of(self, node: Node) -> str:
        """As in "Net.fc1 (Dense), Cell In[2], line 9, in Net.construct"."""
        parts = filter(None, (self.cell_of(node), self.line_of(node)))
        return ", ".join(map(str, parts)) or str(node.source)
