"""Folding: a group is drawn as one box, which takes over the edges of all that is inside."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter, deque
from collections.abc import Collection, Mapping

from msnb.frontend.program import deep_stack
from msnb.viz.pictures.diagram import Box, Diagram, Edge, Group

LARGE, LARGE_WITH_CELLS = 200, 100
"""A diagram with more boxes than this opens folded. Cells make it wider, and are a good way to fold it."""

COMFORTABLE = 60
"""How many boxes a folded diagram opens with, if its groups allow, and the most that one group holds."""

STRETCHES = 16


def divide_long_groups(diagram: Diagram) -> None:
    """Give a large diagram something to fold even where the program has no structure."""
    if len(diagram.root.boxes()) > LARGE:
        for group in [diagram.root, *diagram.root.groups()]:
            _divide(group, group.title, 0)


def _divide(group: Group, name: str, offset: int) -> None:
    children = group.children
    if len(children) <= COMFORTABLE:
        return
    size = max(math.ceil(len(children) / STRETCHES), STRETCHES)
    group.children = []
    for start in range(0, len(children), size):
        part, first = children[start : start + size], offset + start
        title = f"{name} steps {first + 1:,}–{first + len(part):,}".strip()
        stretch = Group("stretch", title, f"{group.key} {first}+{len(part)}", None, part)
        _divide(stretch, name, first)
        group.children.append(stretch)


def first_folds(diagram: Diagram) -> set[str]:
    """The keys of the groups that start folded. The outermost are opened first, while there is room."""
    groups = diagram.root.groups()
    has_cells = any(group.kind == "cell" for group in groups)
    if len(diagram.root.boxes()) <= (LARGE_WITH_CELLS if has_cells else LARGE):
        return {group.key for group in groups if group.kind == "pure"}
    folded, shown = {group.key for group in groups}, len(diagram.root.children)
    level = _subgroups(diagram.root)
    while level:  # a level opens whole or not at all, so that like groups look alike
        shown += sum(len(group.children) - 1 for group in level)
        if shown > COMFORTABLE:
            break
        folded -= {group.key for group in level}
        level = [inner for group in level for inner in _subgroups(group)]
    return folded


def _subgroups(group: Group) -> list[Group]:
    return [child for child in group.children if isinstance(child, Group) and child.kind != "pure"]


def keys_around(diagram: Diagram, boxes: Collection[Box]) -> set[str]:
    """The keys of the groups that must be open for these boxes to show."""
    found: set[str] = set()
    waiting = deque([(diagram.root, frozenset[str]())])
    while waiting:
        group, around = waiting.popleft()
        for child in group.children:
            if isinstance(child, Group):
                waiting.append((child, around | {child.key}))
            elif child in boxes:
                found |= around
    return found


def fold(diagram: Diagram, keys: Collection[str]) -> Diagram:
    shown: dict[Box | Group, Box | Group] = {}

    def copy(group: Group) -> Box | Group:
        if group.key in keys:
            box = _stand_in(group)
            shown.update(dict.fromkeys(group.walk(), box))
            return box
        children = [copy(child) if isinstance(child, Group) else child for child in group.children]
        return shown.setdefault(group, dataclasses.replace(group, children=children))

    with deep_stack():
        root = copy(diagram.root)
    assert isinstance(root, Group)
    return Diagram(diagram.name, root, _moved(diagram.edges, shown))


def _stand_in(group: Group) -> Box:
    boxes = group.boxes()
    marks = {box.mark for box in boxes} - {""}
    mark = "replaced" if len(marks) > 1 else next(iter(marks), "")
    detail = f"{len(boxes):,} node{'s' * (len(boxes) != 1)}, folded"
    lines = Counter(box.node.source.line for box in boxes if box.node and box.node.source.line)
    if group.kind == "stretch" and lines:  # its title says nothing of what it does
        detail += f"\n{'mostly ' * (len(lines) > 1)}line {lines.most_common(1)[0][0]}"
    if any(box.kind == "host" for box in boxes):
        detail += "\nruns Python"
    if any(box.kind == "cut" for box in boxes):
        detail += "\ncuts the gradient"
    return Box("folded", group.title, detail, group.node, mark=mark, folded=group)


def _moved(edges: list[Edge], shown: Mapping[Box | Group, Box | Group]) -> list[Edge]:
    moved: dict[object, Edge] = {}
    for edge in edges:
        tail, head = shown.get(edge.tail, edge.tail), shown.get(edge.head, edge.head)
        into = shown.get(edge.into) if edge.into else None
        assert isinstance(tail, Box) and isinstance(head, Box)
        if tail is not head:
            new = dataclasses.replace(
                edge, tail=tail, head=head, into=into if isinstance(into, Group) else None
            )
            moved.setdefault((tail, head, edge.kind, edge.label, edge.goes_back), new)
    return list(moved.values())
