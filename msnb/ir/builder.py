"""Making graphs: `Builder` adds nodes to a region, and `Rewriter` makes a new graph from an old one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msnb.ir.graph import Graph, Node, Region, Value, tick
from msnb.ir.scope import TOP, Call, Iteration, Recomputed
from msnb.ir.signatures import SIGNATURES
from msnb.ir.source import NOWHERE
from msnb.ir.types import Type


class Builder:
    """Appends nodes to `region`, each stamped with where it came from."""

    def __init__(self) -> None:
        self.region = Region()
        self.source = NOWHERE
        self.scope = TOP
        self.origin: tuple[int, ...] = ()
        self.forward: int | None = None
        self.tangent_of: int | None = None
        self.copy_of: int | None = None

    def node(
        self,
        op: str,
        inputs: Iterable[Value] = (),
        outputs: Iterable[Value] = (),
        attrs: Mapping[str, Any] | None = None,
        regions: Iterable[Region] = (),
    ) -> Node:
        """A node that is in no region yet."""
        return Node(
            op, tuple(inputs), tuple(outputs), attrs or {}, tuple(regions), self.source, self.scope,
            self.origin, self.forward, tick(), None, self.tangent_of, self.copy_of,
        )  # fmt: skip

    def add(self, node: Node) -> tuple[Value, ...]:
        self.region.nodes.append(node)
        return node.outputs

    def emit(
        self,
        op: str,
        inputs: Iterable[Value],
        types: Iterable[Type],
        attrs: Mapping[str, Any] | None = None,
        regions: Iterable[Region] = (),
    ) -> tuple[Value, ...]:
        return self.add(self.node(op, inputs, map(Value, types), attrs, regions))

    def apply(self, op: str, *operands: Value, **attrs: Any) -> Value:
        """Emit a primitive that has one result, of the type that its rule gives."""
        return self.emit(op, operands, SIGNATURES[op].result_types(operands, attrs), attrs)[0]

    def exit(self, op: str, values: Iterable[Value] = (), label: int | None = None) -> Node:
        return self.node(op, values, attrs=None if label is None else {"label": label})

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        outer, self.region = self.region, region
        try:
            yield region
        finally:
            self.region = outer

    @contextlib.contextmanager
    def calling(self, call: Call | Iteration | Recomputed) -> Iterator[None]:
        """The nodes made meanwhile belong to this call, or to this pass of a loop."""
        outer, self.scope = self.scope, self.scope.within(call)
        try:
            yield
        finally:
            self.scope = outer

    def stand_in_for(self, node: Node) -> None:
        """From now on, new nodes replace `node` and take over its place in the source."""
        self.source, self.scope, self.origin = node.source, node.scope, (node.uid,)
        self.forward, self.tangent_of, self.copy_of = node.forward, node.tangent_of, node.copy_of


class Rewriter(Builder):
    """The base of most passes. It copies a graph in order; a pass overrides `visit` to change nodes."""

    def __init__(self) -> None:
        super().__init__()
        self.replaced: dict[Value, Value] = {}
        self.merged: dict[int | None, int] = {}  # the uid of a node that is gone, to that of its twin

    def run(self, graph: Graph) -> Graph:
        main, *functions = map(self.rewrite_graph, graph.graphs())
        return with_functions(main, {function.name: function for function in functions})

    def rewrite_graph(self, graph: Graph) -> Graph:
        self.replaced = {}
        return Graph(graph.name, self.rewrite_region(graph.body), graph.result_types)

    def rewrite_region(self, region: Region) -> Region:
        with self.inside(Region(region.params)) as new:
            self.visit_all(region.nodes)
            new.exit = self.updated(region.exit)
        return region if new.exit is region.exit and new.nodes == region.nodes else new

    def visit_all(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.visit(self.updated(node))

    def visit(self, node: Node) -> None:
        """Called for each node, with its inputs already replaced."""
        self.keep(node)

    def keep(self, node: Node) -> None:
        self.add(self.with_rewritten_regions(node))

    def with_rewritten_regions(self, node: Node) -> Node:
        regions = node.regions and tuple(map(self.rewrite_region, node.regions))
        return node if regions == node.regions else node.but(regions=regions)

    def replace(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        """Later uses of the `old` values get the `new` ones."""
        for before, after in zip(old, new, strict=True):
            self.replaced[before] = after
            if before.marks:
                after.mark(*before.marks)

    def merge(self, node: Node, twin: Node) -> None:
        """Drop `node` for an earlier one that gives the same results."""
        self.replace(node.outputs, twin.outputs)
        self.merged[node.uid] = twin.uid

    def splice(self, region: Region, results: Sequence[Value]) -> None:
        """Put a region's nodes here, in place of the node whose `results` it yields."""
        self.visit_all(region.nodes)
        self.replace(results, self.lookup(region.exit.inputs))

    def lookup(self, values: Iterable[Value]) -> tuple[Value, ...]:
        return tuple([self.replaced.get(value, value) for value in values])

    def updated(self, node: Node) -> Node:
        inputs = self.lookup(node.inputs) if self.replaced else node.inputs
        if node.forward in self.merged:
            return node.but(inputs=inputs, forward=self.merged[node.forward])
        if node.tangent_of in self.merged:
            return node.but(inputs=inputs, tangent_of=self.merged[node.tangent_of])
        return node if inputs == node.inputs else node.but(inputs=inputs)


def substitute(region: Region, replacements: Mapping[Value, Value]) -> Region:
    """The region, using other values in place of some."""
    rewriter = Rewriter()
    rewriter.replaced.update(replacements)
    return rewriter.rewrite_region(region)


def with_functions(main: Graph, available: Mapping[str, Graph]) -> Graph:
    """`main`, with just the named graphs that it can reach."""
    reached: dict[str, Graph] = {}
    waiting = [main] if available else []
    while waiting:
        for node in waiting.pop().body.walk():
            if (name := node.callee) and name not in reached and name in available:
                reached[name] = available[name]
                waiting.append(available[name])
    return Graph(main.name, main.body, main.result_types, reached)
