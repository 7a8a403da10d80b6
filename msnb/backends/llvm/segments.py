"""The parts of a graph that become native calls: the longest runs of nodes that all have native code."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from msnb.backends.interface import Support
from msnb.backends.lifetimes import lifetimes_in
from msnb.backends.llvm.copies import better_in_python
from msnb.backends.llvm.lowerings.support import support_for
from msnb.backends.llvm.strides import SharedViews
from msnb.backends.nodes import is_large, only_orders, refs_of, writes, written_refs
from msnb.backends.python.finding import Finder, Part
from msnb.backends.python.segment import Segment
from msnb.core.record import Kind, Trait, has_trait, is_view, kind_of_node
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.types import RefType, TensorType

CALL_COST = 4.0
"""What a native call costs, in small NumPy operations. Each array that it takes or gives adds a tenth."""


def find_segments(graph: Graph) -> list[Segment]:
    in_python: set[Node] = set()
    judged: set[tuple[Graph, Node, Node]] = set()
    while True:
        segments = _Finder(graph, in_python).find()
        by_ends = {(each.graph, each.nodes[0], each.nodes[-1]): each for each in segments}
        new = {ends: each for ends, each in by_ends.items() if ends not in judged}
        if not (losers := {node for segment in new.values() for node in better_in_python(segment)}):
            return segments
        in_python, judged = in_python | losers, judged.union(new)


def saving(nodes: Sequence[Node]) -> float:
    """How many small NumPy operations' worth of time native code saves on these."""
    return sum(map(_saving, nodes))


def _saving(node: Node) -> float:
    if node.regions:
        return math.inf if node.repeats else max(saving(region.nodes) for region in node.regions)
    kind = kind_of_node(node)
    if kind in (None, Kind.SCALAR) or is_view(node) or has_trait(node, Trait.WHOLE):
        return 0
    sizes = [
        each.type.size or 0 for each in (*node.inputs, *node.outputs) if isinstance(each.type, TensorType)
    ]
    if max(sizes, default=1) == 1:
        return 0.1
    return (1 if kind in (Kind.ELEMENTWISE, Kind.CONTRACTION) else 3) + max(sizes) / 20_000


class _Finder(Finder):
    def __init__(self, graph: Graph, in_python: set[Node]) -> None:
        super().__init__(graph)
        self.in_python = in_python
        self.lasting = {*self.refs, *graph.body.exit.inputs}
        self.names = (f"native_{number}" for number in itertools.count(1))
        self.views = SharedViews()

    def has_code(self, node: Node) -> bool:
        inner = [each for region in node.regions for each in region.nodes]
        return (
            support_for(node) is not Support.NONE
            and node not in self.in_python
            and self.refs.issuperset(refs_of(node))
            # Rows are written once, as the call ends, so not in a branch or a loop.
            and all(self.has_code(each) and not writes(each, Trait.ROWS) for each in inner)
        )

    def runs(self, nodes: Sequence[Node], chosen: set[Node]) -> Iterator[list[Node]]:
        return _runs(nodes, chosen)

    def better_left_out(self, part: Part) -> list[Node]:
        """Native code must leave its inputs as they are, so it would copy one that NumPy can overwrite."""
        updates = filter(lifetimes_in(part.graph).may_overwrite, part.nodes)
        return [node for node in updates if is_large(node.inputs[0]) and node.inputs[0] in part.inputs]

    def segments(self, region: Region, parts: Sequence[Part]) -> Iterator[Segment]:
        self.views.add(region.nodes)
        for graph, run, inputs, results in parts:
            outputs = [*results, *written_refs(run, Trait.WHOLE)]
            if saving(run) > CALL_COST * (1 + len(inputs + outputs) / 10):
                yield self.segment(graph, run, inputs, outputs)

    def segment(self, graph: Graph, run: list[Node], inputs: list[Value], outputs: list[Value]) -> Segment:
        """In place of a large view it gives the tensor, of which NumPy then makes the view."""
        inside, after = set(run), dict[Node, None]()

        def base_of(value: Value) -> Value:
            while (node := self.views.maker_of(value)) and node in inside:
                after[node], value = None, node.inputs[0]
            return value

        bases = dict.fromkeys(base_of(value) if is_large(value) else value for value in outputs)
        viewed = {node.outputs[0] for node in after}
        outputs = [each for each in bases if each not in viewed and not _is_there_already(each, inputs)]
        self.views.forget(inside.difference(after))
        return Segment(
            next(self.names),
            graph,
            run,
            inputs,
            outputs,
            written_in_place=set(written_refs(run, Trait.ROWS)),
            lasting=self.lasting.intersection(outputs),
            views=[node for node in run if node in after],
            strides={value: view.strides for value in inputs if (view := self.views.view_of(value))},
        )


def _is_there_already(value: Value, inputs: list[Value]) -> bool:
    return isinstance(value, Const) or value in inputs and not isinstance(value.type, RefType)


def _runs(nodes: Sequence[Node], native: set[Node]) -> Iterator[list[Node]]:
    """Rows are written as a call ends. So it may do no more with that Parameter than read rows beforehand."""
    run: list[Node] = []
    used_whole: set[Value] = set()
    written: set[Value] = set()
    for node in nodes:
        state = [each for each in node.walk() if refs_of(each)] if node in native else []
        conflicts = any(
            each.inputs[0] in written or writes(each, Trait.ROWS) and each.inputs[0] in used_whole
            for each in state
        )
        if node not in native or conflicts:
            yield from _without_last_views(run)
            run, used_whole, written = [], set(), set()
        if node in native:
            run.append(node)
            used_whole.update(each.inputs[0] for each in state if has_trait(each, Trait.WHOLE))
            written.update(each.inputs[0] for each in state if writes(each, Trait.ROWS))
    yield from _without_last_views(run)


def _without_last_views(run: list[Node]) -> list[list[Node]]:
    """A view that leaves native code would be copied, and NumPy makes one for nothing."""
    while run and (is_view(run[-1]) or only_orders(run[-1])):
        run.pop()
    return [run] if run else []
