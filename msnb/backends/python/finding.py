"""Cutting a graph into the runs of nodes that a faster back end takes. The rest stays in Python."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msnb.backends.nodes import data_uses, optimizer_steps, writes
from msnb.backends.python.segment import Segment
from msnb.core.record import Trait
from msnb.ir.graph import Graph, Node, Region, Value
from msnb.ir.types import OBJECT, STACK, ListType, RefType, RowType
from msnb.passes.uses import used_later


class Part(NamedTuple):
    graph: Graph
    nodes: list[Node]  # neighbours in one region
    inputs: list[Value]
    results: list[Value]  # those that are used after it


class Finder(abc.ABC):
    def __init__(self, graph: Graph) -> None:
        self.graph, self.steps = graph, optimizer_steps(graph)
        # Only these refs are known to be different Parameters. Any other might be a second name for one.
        self.refs = {value for value in graph.params if isinstance(value.type, RefType)}

    @abc.abstractmethod
    def has_code(self, node: Node) -> bool:
        """With all that is in its regions."""

    @abc.abstractmethod
    def runs(self, nodes: Sequence[Node], chosen: set[Node]) -> Iterator[list[Node]]:
        """The chosen nodes that can share a call."""

    @abc.abstractmethod
    def segments(self, region: Region, parts: Sequence[Part]) -> Iterator[Segment]:
        """For those of the parts that are worth a call."""

    def better_left_out(self, part: Part) -> Iterable[Node]:
        return ()

    def find(self) -> list[Segment]:
        return [segment for each in self.graph.graphs() for segment in self._in_region(each, each.body)]

    def _in_region(self, graph: Graph, region: Region) -> Iterator[Segment]:
        uses = {node: data_uses(node) for node in [*region.nodes, region.exit]}
        position = {node: index for index, node in enumerate(uses)}
        last_use = {value: position[node] for node in uses for value in uses[node]}
        chosen = {node for node in region.nodes if self.has_code(node)}
        steps = [region.nodes[position[a] : position[b] + 1] for a, b in self.steps.items() if a in position]
        while True:
            runs = list(self.runs(region.nodes, chosen))
            parts = [
                Part(graph, run, _inputs_of(run, uses), used_later(run, last_use, position[run[-1]] + 1))
                for run in runs
            ]
            crossing = {each for part in parts for each in part.inputs + part.results if _stays_inside(each)}
            left_out = (
                chosen & _ends_of_split_steps(steps, runs)
                or {node for node in chosen if not crossing.isdisjoint([*uses[node], *node.outputs])}
                or {node for part in parts for node in self.better_left_out(part)}
            )
            if not left_out:
                break
            chosen -= left_out
        yield from self.segments(region, parts)
        for node in region.nodes:
            if node not in chosen:
                for inner in node.regions:
                    yield from self._in_region(graph, inner)


def _stays_inside(value: Value) -> bool:
    """Compiled code makes no objects, and holds stacks and rows in a way that Python cannot read."""
    return value.type in (STACK, OBJECT) or isinstance(value.type, RowType | ListType)


def _ends_of_split_steps(steps: list[list[Node]], runs: list[list[Node]]) -> set[Node]:
    """An optimizer's step that is not all in one call may have to be undone. So Python does its first and
    last writes, to open and close it, and those of rows, of which it keeps a copy.
    """
    split = [step for step in steps if not any(step[0] in run and step[-1] in run for run in runs)]
    rows = (node for step in split for node in step if writes(node, Trait.ROWS))
    return {*rows, *(step[end] for step in split for end in (0, -1))}


def _inputs_of(run: list[Node], uses: dict[Node, list[Value]]) -> list[Value]:
    made = {value for node in run for value in node.outputs}
    return list(dict.fromkeys(value for node in run for value in uses[node] if value not in made))
