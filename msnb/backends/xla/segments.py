"""The parts of a graph that become XLA's programs: the longest runs of nodes that all have a lowering."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msnb.backends.nodes import only_orders, refs_of, writes
from msnb.backends.python.finding import Finder, Part
from msnb.backends.python.segment import Segment
from msnb.backends.work import work_of
from msnb.backends.xla.families import Families
from msnb.backends.xla.lowerings.support import has_lowering
from msnb.backends.xla.stacks import Layouts
from msnb.core.record import Trait, has_trait
from msnb.ir.graph import Graph, Node, Region, Value
from msnb.ir.types import STACK, TensorType

LEAST_WORK = 50_000
"""In the unit of `work.py`: about what a call costs. A part with less stays on the host."""


class Cut(NamedTuple):
    segments: list[Segment]
    staying: set[Value]  # the tensors that only segments use, and that therefore stay on the device


def cut(graph: Graph) -> Cut:
    segments = _segments_of(graph)
    families = Families(node for each in graph.graphs() for node in each.body.nodes)
    used_here = [value for each in graph.graphs() for value in each.body.exit.inputs]
    for node in on_the_host(graph, segments):
        used_here += node.conditions if node.regions else () if only_orders(node) else node.inputs
    here = set(map(families.of, used_here))
    results = (value for segment in segments for value in segment.outputs)
    staying = {x for x in results if isinstance(x.type, TensorType) and families.of(x) not in here}
    on_the_device = set(map(families.of, staying))
    for segment in segments:
        segment.on_a_device = [value for value in segment.inputs if families.of(value) in on_the_device]
    return Cut(segments, staying)


def on_the_host(graph: Graph, segments: Sequence[Segment]) -> list[Node]:
    inside = {(segment.graph, each) for segment in segments for node in segment.nodes for each in node.walk()}
    nodes = ((each, node) for each in graph.graphs() for node in each.body.walk() if not node.is_exit)
    return [node for each, node in nodes if (each, node) not in inside]


def _segments_of(graph: Graph) -> list[Segment]:
    """The rows of a table are read on the side where they are written. Or each step would move it whole."""
    by_rows = {node for node in graph.nodes() if has_trait(node, Trait.ROWS) and refs_of(node)}
    written = {node.inputs[0] for node in by_rows if writes(node, Trait.ROWS)}
    left_out: set[Node] = set()
    while True:
        segments = _Finder(graph, left_out).find()
        tables = written & {node.inputs[0] for node in by_rows.intersection(on_the_host(graph, segments))}
        if left_out >= (theirs := {node for node in by_rows if node.inputs[0] in tables}):
            return segments
        left_out |= theirs


class _Finder(Finder):
    def __init__(self, graph: Graph, left_out: set[Node]) -> None:
        super().__init__(graph)
        self.left_out = left_out
        self.names = (f"xla_{number}" for number in itertools.count(1))

    def has_code(self, node: Node) -> bool:
        inner = (each for region in node.regions for each in region.nodes)
        is_allowed = node not in self.left_out and self.refs.issuperset(refs_of(node))
        return is_allowed and has_lowering(node) and all(map(self.has_code, inner))

    def runs(self, nodes: Sequence[Node], chosen: set[Node]) -> Iterator[list[Node]]:
        return (list(run) for is_chosen, run in itertools.groupby(nodes, chosen.__contains__) if is_chosen)

    def better_left_out(self, part: Part) -> list[Node]:
        """The nodes whose stacks no arrays can hold."""
        makers = [node for node in part.nodes if any(value.type == STACK for value in node.outputs)]
        layouts = Layouts(part.nodes if makers else ())
        return [node for node in makers if not all(map(layouts.is_finite, node.outputs))]

    def segments(self, region: Region, parts: Sequence[Part]) -> Iterator[Segment]:
        for graph, nodes, inputs, results in parts:
            is_everything = region is self.graph.body and len(nodes) == len(region.nodes)
            if is_everything or _is_worth_a_call(nodes):
                yield Segment(next(self.names), graph, nodes, inputs, results, takes_parameters=True)


def _is_worth_a_call(nodes: list[Node]) -> bool:
    regions = [
        Region((), nodes),
        *(region for node in nodes for each in node.walk() for region in each.regions),
    ]
    has_loop = any(node.repeats for region in regions for node in region.nodes)
    return has_loop or sum(map(work_of, regions)) >= LEAST_WORK
