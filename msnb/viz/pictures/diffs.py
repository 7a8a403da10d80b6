"""What differs between two graphs: which nodes were added, removed or replaced."""

from __future__ import annotations

import difflib
import functools
from collections import Counter
from collections.abc import Hashable, Iterator

import numpy as np

from msnb.ir.graph import Const, Graph, Node, Unset, Value
from msnb.ir.printer import attribute_text, to_lines
from msnb.passes.optimize.cse import value_key
from msnb.viz.pictures.composing import draw
from msnb.viz.pictures.diagram import Box, Diagram, Edge
from msnb.viz.pictures.drawing import Style
from msnb.viz.pictures.labels import constant_label

Line = tuple[str, str, Node | None]
"""A sign ("+", "-" or " "), the text, and the node that it shows."""


class Changes:
    """Stages of one compilation are matched by uid. Other graphs are aligned like two texts."""

    def __init__(self, before: Graph, after: Graph) -> None:
        self.before, self.after = before, after
        old, new = before.nodes(), after.nodes()
        self.successor = _by_uid(old, new) or _by_likeness(old, new)
        self.marks_before, self.marks_after = dict.fromkeys(old, "removed"), dict.fromkeys(new, "added")
        same = _corresponding_values(before, after, self.successor)
        for node, successor in self.successor.items():
            is_kept = _shape(node) == _shape(successor) and all(
                _same_constant(a, b) if isinstance(a, Const) else same.get(a, a) is b
                for a, b in zip(node.inputs, successor.inputs)
            )
            self.marks_before[node] = self.marks_after[successor] = "" if is_kept else "replaced"
        gone = {node.uid: node for node in old if node not in self.successor}
        for node in new:
            for uid in node.origin if self.marks_after[node] == "added" else ():
                if uid in gone:
                    self.marks_before[gone[uid]] = self.marks_after[node] = "replaced"

    @property
    def added(self) -> list[Node]:
        return [node for node, mark in self.marks_after.items() if mark == "added"]

    @property
    def removed(self) -> list[Node]:
        return [node for node, mark in self.marks_before.items() if mark == "removed"]

    @property
    def replaced(self) -> list[Node]:
        """As the second graph has them."""
        return [node for node, mark in self.marks_after.items() if mark == "replaced"]

    def summary(self) -> str:
        return f"{len(self.added)} added, {len(self.removed)} removed, {len(self.replaced)} replaced"

    def diagram(self, view: str) -> tuple[Diagram, str]:
        """The two graphs side by side, and a summary. Each node that it counts has one marked box."""
        whole = Diagram(self.after.name, Box("root", ""), [])
        style = Style(view, everything=True, by_line=False)
        earlier = {node: "was" if mark == "replaced" else mark for node, mark in self.marks_before.items()}
        halves, hidden = [], 0
        for title, graph, marks in (
            ("before", self.before, earlier),
            ("after", self.after, {**self.marks_after}),
        ):
            half = draw(graph, style, functools.partial(_take_marks, marks))
            hidden += sum(mark not in ("", "was") for mark in marks.values())
            halves.append(Box("stage", title).adopt(half.root.children))
            whole.edges += half.edges
        whole.root.adopt(halves)
        whole.edges.append(Edge(halves[0].leaves()[0], halves[1].leaves()[0], "beside"))
        return whole, self.summary() + (f" ({hidden} with no box in this view)" if hidden else "")

    def lines(self) -> Iterator[Line]:
        """Lines are compared by their nodes, since one new value renumbers the text of all that follow."""
        old, new = to_lines(self.before, brief=True), to_lines(self.after, brief=True)
        kept = {node: next_ for node, next_ in self.successor.items() if not self.marks_before[node]}
        old_keys = _numbered([kept.get(node) if node else text for text, node in old])
        new_keys = _numbered([node or text for text, node in new])
        for tag, a, b, c, d in difflib.SequenceMatcher(None, old_keys, new_keys, False).get_opcodes():
            if tag != "equal":
                yield from (("-", *line) for line in old[a:b])
            yield from ((" " if tag == "equal" else "+", *line) for line in new[c:d])


def _take_marks(marks: dict[Node, str], leaves: list[Box]) -> None:
    """A loop or a branch has several boxes, and its decision stands for it."""
    for box in sorted(leaves, key=lambda box: box.kind != "decision"):
        box.mark = marks.pop(box.node, "") if box.node else ""


def _same_constant(a: Const, b: Value) -> bool:
    if not isinstance(b, Const) or a.type != b.type:
        return False
    if isinstance(a.data, np.ndarray) and a.data is not b.data:  # `value_key` has only a large one's id
        return bool(((a.data == b.data) | ((a.data != a.data) & (b.data != b.data))).all())
    return type(a) is type(b) and (isinstance(a, Unset) or value_key(a) == value_key(b))


def _numbered(keys: list[Hashable]) -> list[Hashable]:
    """Each key with how often it has come before."""
    seen = Counter[Hashable]()
    numbered: list[Hashable] = []
    for key in keys:
        numbered.append((key, seen[key]))
        seen[key] += 1
    return numbered


def _by_uid(old: list[Node], new: list[Node]) -> dict[Node, Node]:
    later = dict(zip(_numbered([node.uid for node in new]), new))
    return {node: later[key] for key, node in zip(_numbered([n.uid for n in old]), old) if key in later}


def _by_likeness(old: list[Node], new: list[Node]) -> dict[Node, Node]:
    """First nodes that look the same, and then, between those, nodes of the same operation."""
    pairs: dict[Node, Node] = {}
    for tag, a, b, c, d in _aligned([*map(_likeness, old)], [*map(_likeness, new)]):
        if tag == "equal":
            pairs.update(zip(old[a:b], new[c:d]))
            continue
        for tag, e, f, g, h in _aligned([node.op for node in old[a:b]], [node.op for node in new[c:d]]):
            if tag == "equal":
                pairs.update(zip(old[a + e : a + f], new[c + g : c + h]))
    return pairs


def _aligned(old: list[Hashable], new: list[Hashable]) -> list[tuple[str, int, int, int, int]]:
    return list(difflib.SequenceMatcher(None, old, new).get_opcodes())


def _shape(node: Node) -> Hashable:
    attrs = tuple((name, attribute_text(value)) for name, value in node.attrs.items() if name != "label")
    return node.op, attrs, len(node.inputs), tuple(value.type for value in node.outputs)


def _likeness(node: Node) -> Hashable:
    return _shape(node), tuple(constant_label(value) for value in node.inputs if isinstance(value, Const))


def _corresponding_values(before: Graph, after: Graph, successor: dict[Node, Node]) -> dict[Value, Value]:
    same: dict[Value, Value] = {}
    for old, new in zip(before.graphs(), after.graphs()):
        same.update(zip(old.params, new.params))
    for node, later in successor.items():
        same.update(zip(node.outputs, later.outputs))
        for region, later_region in zip(node.regions, later.regions):
            same.update(zip(region.params, later_region.params))
    still_there = {value for node in after.nodes() for value in node.inputs}
    return {old: new for old, new in same.items() if old not in still_there}
