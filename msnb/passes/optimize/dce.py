"""Dead code elimination: keeps only what the results and the visible effects depend on.

A loop that might not end stays too, and so does an operation that might fail: without them, a program that
has no answer would give one.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import TypeVar

from msnb.ir.builder import Rewriter
from msnb.ir.graph import Graph, Node, Region, Value
from msnb.ir.signatures import Effects
from msnb.passes.failures import may_fail
from msnb.passes.loops import surely_ends

T = TypeVar("T")


def remove_dead_code(graph: Graph, spare: Container[int] = ()) -> Graph:
    """Nodes whose uid is in `spare` stay in any case. The graph's exits must have been lowered."""
    return _Sweep(Effects(graph), spare).run(graph)


class _Liveness:
    """Works back from what must stay. Each result of an `if`, and each variable of a loop, lives alone."""

    def __init__(self, body: Region, effects: Effects, spare: Container[int]) -> None:
        self.nodes: set[Node] = set()
        self.values: set[Value] = set()
        self._definitions: dict[Value, tuple[Node, int]] = {}
        self._parents: dict[Node, Node] = {}
        self._waiting = list(body.exit.inputs)
        for node in body.walk():
            for values in (node.outputs, *(region.params for region in node.regions)):
                self._definitions.update((value, (node, index)) for index, value in enumerate(values))
            self._parents.update((inner, node) for region in node.regions for inner in region.nodes)
            if not node.regions and (node.uid in spare or effects.of(node).is_visible):
                self._need_node(node)
            elif node.repeats and not surely_ends(node) or may_fail(node):
                self._need_node(node)
        while self._waiting:
            self._need_value(self._waiting.pop())

    def _need_node(self, node: Node | None) -> None:
        while node is not None and node not in self.nodes:
            self.nodes.add(node)
            # A Load is joined into the chain only to order it, which is no reason to keep it.
            needed = node.inputs[: len(node.inputs) - len(node.joined)]
            self._waiting += node.conditions if node.regions else needed
            node = self._parents.get(node)

    def _need_value(self, value: Value) -> None:
        if value in self.values or value not in self._definitions:
            return
        self.values.add(value)
        node, index = self._definitions[value]
        self._need_node(node)
        if node.regions:
            self._waiting += [node.outputs[index], *node.sources(index)]


class _Sweep(Rewriter):
    def __init__(self, effects: Effects, spare: Container[int]) -> None:
        super().__init__()
        self.effects, self.spare = effects, spare

    def rewrite_graph(self, graph: Graph) -> Graph:
        self.live = _Liveness(graph.body, self.effects, self.spare)
        self.kept: set[Value] = set()
        return super().rewrite_graph(graph)

    def visit_all(self, nodes: Iterable[Node]) -> None:
        super().visit_all(node for node in nodes if node in self.live.nodes)

    def visit(self, node: Node) -> None:
        self.kept.update(node.outputs)
        if node.joined:
            keep_update_state(self, node, [value for value in node.joined if value in self.kept])
        elif node.regions:
            self.keep(only_results(node, [value in self.live.values for value in node.outputs]))
        else:
            self.add(node)


def keep_update_state(rewriter: Rewriter, node: Node, effects: Sequence[Value]) -> None:
    """Keep an UpdateState with just these of its effects. With none, it has nothing to wait for."""
    if not effects:
        rewriter.replace(node.outputs, node.inputs[:1])
    else:
        rewriter.add(
            node if len(effects) == len(node.inputs) - 1 else node.but(inputs=(node.inputs[0], *effects))
        )


def only_results(node: Node, wanted: Sequence[bool]) -> Node:
    """An `if` with only some of its results, or a loop with only some of its variables."""
    if all(wanted):
        return node

    def kept(items: Sequence[T]) -> tuple[T, ...]:
        """A loop's test yields its condition ahead of the variables."""
        ahead = len(items) - len(wanted)
        return (*items[:ahead], *(item for item, keep in zip(items[ahead:], wanted) if keep))

    regions = tuple(
        Region(
            kept(region.params) if node.repeats else (),
            region.nodes,
            region.exit.but(inputs=kept(region.exit.inputs)),
        )
        for region in node.regions
    )
    return node.but(
        inputs=kept(node.inputs) if node.repeats else node.inputs, outputs=kept(node.outputs), regions=regions
    )
