"""The parts of a graph that become native calls: the longest runs of nodes that all have native code."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msnb.backends.llvm.lowerings import numbers, pooling, products  # noqa: F401  (they fill the table of rules)
from msnb.backends.llvm.lowerings.groups import can_be_in_a_loop
from msnb.backends.llvm.lowerings.table import RULES
from msnb.backends.llvm.lowerings.translator import STRUCTURES
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.types import INT, OBJECT, STACK, NumberType, RefType, RowType, TensorType, Type, is_token
from msnb.passes.optimize.fuse import is_view
from msnb.primitives import OPS, Kind

CALL_COST = 4.0
"""What a native call costs, in small NumPy operations. Each array that it takes or gives adds a tenth."""


@dataclass(eq=False)
class Segment:
    nodes: list[Node]
    inputs: list[Value]  # a ref stands for its Parameter's array
    outputs: list[Value]  # likewise, for a Parameter that is assigned
    written_in_place: set[Value]

    @property
    def saving(self) -> float:
        return sum(map(_saving, self.nodes))


def find_segments(graph: Graph) -> list[Segment]:
    # Only these refs are known to be different Parameters. Any other might be a second name for one of them.
    refs = {value for value in graph.params if isinstance(value.type, RefType)}
    return [segment for each in graph.graphs() for segment in _Finder(refs).region(each.body)]


def _is_plain(type_: Type) -> bool:
    if isinstance(type_, RowType):
        return _is_plain(type_.indices) and _is_plain(type_.values)
    if isinstance(type_, TensorType):
        return bool(type_.size) and type_.dtype.name != "float16"
    return isinstance(type_, NumberType) or type_ == STACK or is_token(type_)


def _stays_inside(value: Value) -> bool:
    """Native code makes no objects, and holds stacks and rows in a way that Python cannot read."""
    return not isinstance(value, Const) and (value.type in (STACK, OBJECT) or isinstance(value.type, RowType))


def _inside(node: Node) -> Iterator[Node]:
    yield node
    for region in node.regions:
        yield from region.walk()


def _uses(node: Node) -> list[Value]:
    uses = [] if node.op == "UpdateState" else node.uses()
    return [value for value in uses if not is_token(value.type) and not isinstance(value, Const)]


def _saving(node: Node) -> float:
    """How many small NumPy operations' worth of time native code saves here."""
    if node.regions:
        inner = max(sum(map(_saving, region.nodes)) for region in node.regions)
        return math.inf if node.op == "loop" else inner
    if (
        node.op not in OPS
        or is_view(node)
        or node.op in ("Load", "Assign")
        or OPS[node.op].kind is Kind.SCALAR
    ):
        return 0
    sizes = [
        each.type.size or 0 for each in (*node.inputs, *node.outputs) if isinstance(each.type, TensorType)
    ]
    if max(sizes, default=1) == 1:
        return 0.1
    return (1 if OPS[node.op].kind in (Kind.ELEMENTWISE, Kind.CONTRACTION) else 3) + max(sizes) / 20_000


class _Finder:
    def __init__(self, refs: set[Value]) -> None:
        self.refs = refs

    def has_code(self, node: Node, is_nested: bool = False) -> bool:
        if node.op in ("UpdateState", "raise"):
            return True
        if node.op == "AssignRows" and is_nested or node.op == "call":
            return False
        values = [*node.inputs, *(value for value in node.outputs if node.op != "AssignRows")]
        if node.op in OPS and OPS[node.op].refs:
            if (ref := values.pop(0)) not in self.refs or not _is_plain(ref.type.tensor):  # type: ignore[union-attr]
                return False
        values += [value for region in node.regions for value in region.exit.inputs]
        if not all(_is_plain(value.type) and _fits(value) for value in values):
            return False
        if node.regions:
            passes_rows = any(isinstance(value.type, RowType) for value in node.outputs)
            inner = (each for region in node.regions for each in region.nodes)
            return (
                node.op in STRUCTURES and not passes_rows and all(self.has_code(each, True) for each in inner)
            )
        if node.op == "push":
            return not any(isinstance(value.type, RowType) for value in values)
        return node.op in STRUCTURES or (RULES[node.op].applies if node.op in RULES else can_be_in_a_loop)(
            node
        )

    def region(self, region: Region) -> Iterator[Segment]:
        uses = {node: _uses(node) for node in [*region.nodes, region.exit]}
        last_user = {value: index for index, node in enumerate(uses) for value in uses[node]}
        ends = {node: index for index, node in enumerate(uses)}
        native = {node for node in region.nodes if self.has_code(node)}
        while True:
            segments = [_segment(run, uses, last_user, ends[run[-1]]) for run in _runs(region.nodes, native)]
            crossing = {
                each for part in segments for each in part.inputs + part.outputs if _stays_inside(each)
            }
            if not crossing:
                break
            native -= {node for node in native if not crossing.isdisjoint([*uses[node], *node.outputs])}
        for part in segments:
            if part.saving > CALL_COST * (1 + len(part.inputs + part.outputs) / 10):
                yield part
        for node in region.nodes:
            if node not in native and node.op != "fused":
                for inner in node.regions:
                    yield from self.region(inner)


def _fits(value: Value) -> bool:
    if not isinstance(value, Const):
        return True
    return not isinstance(value.type, RowType) and (value.type != INT or abs(value.data) < 1 << 63)


def _runs(nodes: Sequence[Node], native: set[Node]) -> Iterator[list[Node]]:
    """Rows are written as a call ends. So it may do no more with that Parameter than read rows beforehand."""
    run: list[Node] = []
    used_whole: set[Value] = set()
    written: set[Value] = set()
    for node in nodes:
        state = (
            [each for each in _inside(node) if each.op in OPS and OPS[each.op].refs] if node in native else []
        )
        conflicts = any(
            each.inputs[0] in written or each.op == "AssignRows" and each.inputs[0] in used_whole
            for each in state
        )
        if node not in native or conflicts:
            yield from _without_last_views(run)
            run, used_whole, written = [], set(), set()
        if node in native:
            run.append(node)
            used_whole.update(each.inputs[0] for each in state if each.op in ("Load", "Assign"))
            written.update(each.inputs[0] for each in state if each.op == "AssignRows")
    yield from _without_last_views(run)


def _without_last_views(run: list[Node]) -> list[list[Node]]:
    """A view that leaves native code would be copied, and NumPy makes one for nothing."""
    while run and (is_view(run[-1]) or run[-1].op in ("UpdateState", "Depend")):
        run.pop()
    return [run] if run else []


def _segment(
    run: list[Node], uses: dict[Node, list[Value]], last_user: dict[Value, int], end: int
) -> Segment:
    made = dict.fromkeys(value for node in run for value in node.outputs)
    inputs = dict.fromkeys(value for node in run for value in uses[node] if value not in made)
    results = [value for value in made if last_user.get(value, -1) > end]
    writes = [each for node in run for each in _inside(node) if each.op in ("Assign", "AssignRows")]
    assigned = dict.fromkeys(node.inputs[0] for node in writes if node.op == "Assign")
    in_place = {node.inputs[0] for node in writes if node.op == "AssignRows"}
    return Segment(run, list(inputs), [*results, *assigned], in_place)
