"""What a box says when it is folded: its name, class, output and size, and in the mirror its gradient's."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from msnb.ir.graph import Value
from msnb.ir.types import RefType, TensorType, is_token
from msnb.viz.pictures import labels
from msnb.viz.pictures.diagram import Box, Diagram, Edge, Side, parting
from msnb.viz.pictures.formulas import formulas
from msnb.viz.pictures.nesting import CALLS

SHORT_EXPRESSION = 16

_REMARKS = {"host": "runs Python", "cut": "cuts the gradient"}
_FAMILIES = {
    "weights": "conv|dense|linear|embed",
    "norm": "norm",
    "pool": "pool|flatten|upsample",
    "activation": "elu|sigmoid|tanh|softmax|softplus|swish|silu|mish|dropout",
    "memory": "attention|lstm|gru|rnn",
    "loss": "loss|entropy",
}
"""Layers of a family share a colour. The class is written on each, so a wrong guess misleads nobody."""


def family_of(box: Box) -> str:
    name = box.call.class_name.lower() if box.call and box.kind != "function" else ""
    is_a_layer = not any(each.kind == "cell" for each in box.walk() if each is not box) or "attention" in name
    return next((each for each, words in _FAMILIES.items() if is_a_layer and re.search(words, name)), "")


def summarize(diagram: Diagram) -> None:
    summaries = _Summaries(diagram)
    for box in diagram.root.walk():
        if box.children and box is not diagram.root:
            summaries.fill(box)


class _Summaries:
    def __init__(self, diagram: Diagram) -> None:
        leaves = [box for box in diagram.boxes() if not box.children]
        self.of_tangents = diagram.of_tangents
        self.order = {box: box.node.uid if box.node else 0 for box in leaves}
        self.outputs: dict[tuple[Box, Side], Box] = {}  # the leaf that gives what goes on from a box
        for edge in diagram.edges:
            is_onward = edge.tail.side is edge.head.side and edge.kind in ("data", "gradient")
            for box in parting(edge)[0][:-1] if is_onward and edge.tail.type else ():
                self.outputs[box, edge.tail.side] = edge.tail
        self.uses = Counter(value for box in leaves if box.node and box.kind != "gap" for value in _used(box))
        self.names = {load.outputs[0]: labels.parameter_name(load) for box in leaves for load in box.reads}
        spans = {box.node.source: box for box in leaves if box.node and box.kind == "op"}  # the last of each
        for span, box in spans.items():
            if len(box.values) == 1 and not box.values[0].name and span.line:
                is_short = len(span.text) <= SHORT_EXPRESSION and span.line == span.end_line
                bare = span.text if re.fullmatch(r"[\w.]+(\(.*\))?", span.text) else f"({span.text})"
                self.names[box.values[0]] = bare if is_short else "·"
        for popped, pushed in diagram.recalled.items():
            if name := pushed.name or self.names.get(pushed):
                self.names[popped] = name
        self.returned = {edge.tail for edge in diagram.edges if _returns_a_gradient(edge)}
        updates = (box for box in leaves if box.side is Side.UPDATE and box.kind == "write")
        self.updated = {ref for box in updates for ref in _parameters(box)}
        for box in leaves:
            self.names |= {value: "·" for value in box.saved if not value.name and value not in self.names}

    def fill(self, box: Box) -> None:
        rows = box.leaves()
        sides = {leaf.side for leaf in rows}
        box.side = next(side for side in Side if side in sides)
        leaves = [leaf for leaf in rows if leaf.kind != "gap"]
        marks = {leaf.mark for row in rows for leaf in (row, *row.backward)} - {""}
        box.mark = "replaced" if len(marks) > 1 else next(iter(marks), "")
        kinds = {leaf.kind for leaf in leaves}
        box.remark = ", ".join(words for kind, words in _REMARKS.items() if kind in kinds)
        box.type = self.output_type(box, box.side, leaves)
        if box.call:
            self.name_call(box)
        if box.kind in ("line", "expression"):
            self.describe_line(box, leaves)
        else:
            self.describe_layer(box, leaves)
        in_order = rows if self.of_tangents else reversed(rows)
        backward = [each for row in in_order for each in (row.backward or [row]) if each.side != box.side]
        if backward and any(row.backward for row in rows):
            box.backward = [self.twin(box, backward)]

    def output_type(self, box: Box, side: Side, leaves: Sequence[Box]) -> str:
        computed = (leaf for leaf in reversed(leaves) if leaf.kind == "op")
        leaf = self.outputs.get((box, side)) or next(computed, None)
        values = [value for value in leaf.values if not is_token(value.type)] if leaf else []
        return labels.short_type(values[0].type) if values and side is not Side.UPDATE else ""

    def name_call(self, box: Box) -> None:
        assert box.call
        caller = next((each for each in reversed(box.lineage()[:-1]) if each.call), None)
        if box.title.isdigit():
            is_named = caller and caller.call and caller.call.name != caller.call.class_name
            box.title = f"{caller.title}.{box.title}" if caller and is_named else f"layer {box.title}"
        box.aside = box.call.class_name if box.call.class_name != box.call.name else ""
        if box.kind == "function":
            box.title += "()"
        if box.side is Side.BACKWARD:
            box.aside = "backward"

    def describe_line(self, box: Box, leaves: Sequence[Box]) -> None:
        box.code = (box.title,)
        if box.side is Side.BACKWARD:
            box.code = (*self.steps(leaves),) or (f"backward of {box.title}",)
        parts = [each for each in box.children if each.kind not in ("variable", "decision", "gap")]
        names = [each.node.op if each.node else each.title for each in parts]
        box.settings = "" if box.kind == "expression" and len(parts) == 1 else labels.listed(names)
        box.tag = labels.tag_of([load for leaf in leaves for load in leaf.reads])
        if any(leaf.kind == "decision" for leaf in leaves):
            box.kind, box.type, box.settings = "test", "", ""

    def describe_layer(self, box: Box, leaves: Sequence[Box]) -> None:
        if box.kind == "repeat" and box.children[0].call:
            for child in box.children[0], box.children[-1]:
                self.name_call(child)
            box.aside = labels.name_range(box.children[0].title, box.children[-1].title)
        if box.side is Side.UPDATE and (
            steps := [e for e in box.walk() if e.kind == "composite" and e is not box]
        ):
            box.settings = f"updates {labels.counted(len(steps), 'Parameter')}"
        elif box.side is Side.UPDATE and box.kind == "composite":
            box.tag = next(
                (ref.name or "" for leaf in leaves for ref in _parameters(leaf) if leaf.kind == "write"), ""
            )
        elif box.side is Side.FORWARD and (refs := {ref for leaf in leaves for ref in _parameters(leaf)}):
            size = sum(ref.type.tensor.size or 0 for ref in refs if isinstance(ref.type, RefType))
            box.tag = f"{labels.rounded(size)} param{'s' * (size != 1)}"
        elif box.kind not in CALLS or not box.type:
            box.settings = labels.counted(len(leaves), "node")

    def steps(self, leaves: Sequence[Box]) -> list[str]:
        decisions = dict.fromkeys(leaf.title for leaf in leaves if leaf.kind == "decision")
        written = formulas(leaves, self.uses, self.names)
        is_whole = written or not any(leaf.kind == "backward" for leaf in leaves)
        return [*decisions, *written] if is_whole else []

    def gradients_of(self, box: Box, leaves: Sequence[Box], names: Sequence[str]) -> str:
        """Of its Parameters. Two may share one gradient, so those that are updated are the surest count."""
        refs = dict.fromkeys(ref for leaf in box.leaves() for ref in _parameters(leaf))
        found = [ref.name or "" for ref in refs if ref in self.updated or f"d_{ref.name}" in names]
        count = min(len(refs), max(len(found), len(self.returned.intersection(leaves))))
        if len(found) == count <= 2:
            return ", ".join(f"d_{name.rpartition('.')[2]}" for name in found)
        return labels.counted(count, "gradient")

    def twin(self, box: Box, leaves: Sequence[Box]) -> Box:
        """The one box that stands beside a folded one, for all its backward leaves."""
        word = "tangent" if self.of_tangents else "backward"
        twin = Box("twin", word, side=Side.BACKWARD, row=box, mark=box.mark)
        if copies := sum(bool(leaf.node and leaf.node.copy_of) for leaf in leaves):
            twin.remark = f"{labels.counted(copies, 'node')} {labels.AGAIN}"
        twin.saved = [*dict.fromkeys(value for leaf in leaves for value in leaf.saved)]
        names = [*dict.fromkeys(v.name for leaf in leaves for v in leaf.values if v.name)]
        if box.kind in ("line", "test"):
            twin.code = (*self.steps(leaves),)
            twin.title = labels.listed(names) or twin.title
            twin.settings = "" if twin.code else labels.counted(len(leaves), "node")
            return twin
        first = box.children[0]
        is_one_operation = box.kind == "expression" and len(box.children) == 1 and first.kind == "op"
        twin.title, twin.aside = first.node.op if is_one_operation and first.node else box.title, word
        output = self.outputs.get((box, Side.BACKWARD))
        twin.type = labels.short_type(output.values[0].type) if output and output.values else ""
        twin.tag = "" if self.of_tangents else self.gradients_of(box, leaves, names)
        twin.settings = "" if twin.type or twin.tag else labels.counted(len(leaves), "node")
        return twin


def _returns_a_gradient(edge: Edge) -> bool:
    """One that is no input's, and so has no row to go to."""
    return edge.kind == "gradient" and edge.head.kind == "exit" and not edge.head.row


def _used(leaf: Box) -> Sequence[Value]:
    assert leaf.node
    return leaf.values if leaf.kind == "exit" else leaf.node.inputs


def _parameters(leaf: Box) -> list[Value]:
    nodes = [*leaf.reads, *([leaf.node] if leaf.node and leaf.kind in ("state", "write") else [])]
    return [node.inputs[0] for node in nodes if isinstance(node.inputs[0].type, RefType)]


def rung_label(box: Box, is_kept: bool = True) -> str:
    """What the forward pass keeps for a backward box: a few names, or else how much memory that takes."""
    types = [value.type for value in box.saved if is_kept and isinstance(value.type, TensorType)]
    size = sum((type_.size or 0) * type_.dtype.itemsize for type_ in types)
    names = [*dict.fromkeys(value.name for value in box.saved if value.name)]
    is_all = all(value.name for value in box.saved)
    text = ", ".join(names + ["…"] * (not is_all))
    if names and len(text) <= 9 and not box.aside and (is_all or size < 1000):
        return text
    return labels.rounded(size, "B") if size >= 100 or (size and box.aside) else ""
