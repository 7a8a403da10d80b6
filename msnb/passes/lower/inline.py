"""Puts the body of a called graph in place of the call. Only recursive graphs stay calls."""

from __future__ import annotations

from collections.abc import Iterable

from msnb.ir.builder import Rewriter
from msnb.ir.graph import Graph, Node, Region, Value, tick


def inline_calls(graph: Graph) -> Graph:
    """The graph's exits must have been lowered, so that each callee returns only at its end."""
    return _Inliner(graph).run(graph)


def _is_recursive(function: Graph, functions: dict[str, Graph]) -> bool:
    reached: set[str] = set()
    waiting = [function]
    while waiting:
        called = {node.callee for node in waiting.pop().body.walk() if node.callee}
        waiting += [functions[name] for name in called - reached]
        reached |= called
    return function.name in reached


class _Inliner(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        functions = graph.functions
        self.inlinable = {
            name: each for name, each in functions.items() if not _is_recursive(each, functions)
        }
        self.copied: set[int] = set()

    def run(self, graph: Graph) -> Graph:
        self.main = graph
        return super().run(graph)

    def rewrite_graph(self, graph: Graph) -> Graph:
        is_going_away = graph is not self.main and graph.name in self.inlinable
        return graph if is_going_away else super().rewrite_graph(graph)

    def visit(self, node: Node) -> None:
        if node.callee and (callee := self.inlinable.get(node.callee)):
            body = _Copier(self.copied, dict(zip(callee.params, node.inputs))).region(callee.body, ())
            self.splice(body, node.outputs)
        else:
            self.keep(node)


class _Copier:
    """Copies with new values. A node's first copy keeps its uid, so it can be followed between stages."""

    def __init__(self, copied: set[int], values: dict[Value, Value]) -> None:
        self.copied, self.values = copied, values
        self.uids: dict[int | None, int] = {}

    def fresh(self, values: Iterable[Value]) -> tuple[Value, ...]:
        new = {value: value.fresh() for value in values}
        for value, copy in new.items():
            copy.marks = value.marks
        self.values.update(new)
        return tuple(new.values())

    def region(self, region: Region, params: Iterable[Value]) -> Region:
        return Region(self.fresh(params), [*map(self.node, region.nodes)], self.node(region.exit))

    def node(self, node: Node) -> Node:
        self.uids[node.uid] = uid = tick() if node.uid in self.copied else node.uid
        self.copied.add(node.uid)
        return node.but(
            inputs=tuple(self.values.get(value, value) for value in node.inputs),
            regions=tuple(self.region(region, region.params) for region in node.regions),
            outputs=self.fresh(node.outputs),
            uid=uid,
            origin=node.origin if uid == node.uid else (node.uid,),
            forward=self.uids.get(node.forward, node.forward),
            tangent_of=self.uids.get(node.tangent_of, node.tangent_of),
            copy_of=self.uids.get(node.copy_of, node.copy_of),
        )
