"""The parts of a graph that become native calls: the longest runs of nodes that all have native code."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from msnb.backends.interface import Support
from msnb.backends.lifetimes import lifetimes_in
from msnb.backends.llvm.copies import better_in_python
from msnb.backends.llvm.lowerings.support import refs_of, support_for
from msnb.backends.llvm.strides import SharedViews
from msnb.backends.nodes import data_uses, is_large, only_orders, optimizer_steps, writes
from msnb.backends.python.segment import Segment
from msnb.core.record import Kind, Trait, has_trait, is_view, kind_of_node
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.types import OBJECT, STACK, ListType, RefType, RowType, TensorType

CALL_COST = 4.0
"""What a native call costs, in small NumPy operations. Each array that it takes or gives adds a tenth."""


def find_segments(graph: Graph) -> list[Segment]:
    in_python: set[Node] = set()
    judged: set[tuple[Node, Node]] = set()
    while True:
        finder = _Finder(graph, in_python)
        segments = [segment for each in graph.graphs() for segment in finder.region(each.body)]
        new = {ends: each for each in segments if (ends := (each.nodes[0], each.nodes[-1])) not in judged}
        if not (losers := {node for segment in new.values() for node in better_in_python(segment)}):
            return segments
        in_python, judged = in_python | losers, judged.union(new)


def _stays_inside(value: Value) -> bool:
    """Native code makes no objects, and holds stacks and rows in a way that Python cannot read."""
    return value.type in (STACK, OBJECT) or isinstance(value.type, RowType | ListType)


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


class _Finder:
    def __init__(self, graph: Graph, in_python: set[Node]) -> None:
        # Only these refs are known to be different Parameters. Any other might be a second name for one.
        self.refs = {value for value in graph.params if isinstance(value.type, RefType)}
        self.steps, self.lifetimes, self.in_python = optimizer_steps(graph), lifetimes_in(graph), in_python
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

    def region(self, region: Region) -> Iterator[Segment]:
        uses = {node: data_uses(node) for node in [*region.nodes, region.exit]}
        last_user = {value: index for index, node in enumerate(uses) for value in uses[node]}
        ends = {node: index for index, node in enumerate(uses)}
        native = {node for node in region.nodes if self.has_code(node)}
        steps = [region.nodes[ends[a] : ends[b] + 1] for a, b in self.steps.items() if a in ends]
        while True:
            runs = list(_runs(region.nodes, native))
            parts = [(run, *_inputs_and_outputs(run, uses, last_user, ends[run[-1]])) for run in runs]
            crossing = {
                each for _, inputs, outputs in parts for each in inputs + outputs if _stays_inside(each)
            }
            left_out = (
                native & _ends_of_split_steps(steps, runs)
                or {node for node in native if not crossing.isdisjoint([*uses[node], *node.outputs])}
                or {node for run, inputs, _ in parts for node in self.updates_of(inputs, run)}
            )
            if not left_out:
                break
            native -= left_out
        self.views.add(region.nodes)
        for run, inputs, outputs in parts:
            if saving(run) > CALL_COST * (1 + len(inputs + outputs) / 10):
                yield self.segment(run, inputs, outputs)
        for node in region.nodes:
            if node not in native:
                for inner in node.regions:
                    yield from self.region(inner)

    def updates_of(self, inputs: list[Value], run: list[Node]) -> list[Node]:
        """Native code must leave its inputs as they are, so it would copy one that NumPy can overwrite."""
        updates = (node for node in run if self.lifetimes.may_overwrite(node))
        return [node for node in updates if is_large(node.inputs[0]) and node.inputs[0] in inputs]

    def segment(self, run: list[Node], inputs: list[Value], outputs: list[Value]) -> Segment:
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
            run,
            inputs,
            outputs,
            written_in_place=set(_written(run, Trait.ROWS)),
            lasting=self.lasting.intersection(outputs),
            views=[node for node in run if node in after],
            strides={value: view.strides for value in inputs if (view := self.views.lie_of(value))},
        )


def _is_there_already(value: Value, inputs: list[Value]) -> bool:
    return isinstance(value, Const) or value in inputs and not isinstance(value.type, RefType)


def _ends_of_split_steps(steps: list[list[Node]], runs: list[list[Node]]) -> set[Node]:
    """An optimizer's step that is not all in one call may have to be undone. So Python does its first and
    last writes, to open and close it, and those of rows, of which it keeps a copy.
    """
    split = [step for step in steps if not any(step[0] in run and step[-1] in run for run in runs)]
    rows = (node for step in split for node in step if writes(node, Trait.ROWS))
    return {*rows, *(step[end] for step in split for end in (0, -1))}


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


def _inputs_and_outputs(
    run: list[Node], uses: dict[Node, list[Value]], last_user: dict[Value, int], end: int
) -> tuple[list[Value], list[Value]]:
    made = dict.fromkeys(value for node in run for value in node.outputs)
    inputs = dict.fromkeys(value for node in run for value in uses[node] if value not in made)
    results = [value for value in made if last_user.get(value, -1) > end]
    return list(inputs), [*results, *_written(run, Trait.WHOLE)]


def _written(run: list[Node], part: Trait) -> list[Value]:
    """The Parameters that are written in that way, each once."""
    return list(dict.fromkeys(each.inputs[0] for node in run for each in node.walk() if writes(each, part)))
