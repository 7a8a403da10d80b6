"""Which boxes a picture opens with, and what shows when some are folded."""

from __future__ import annotations

from collections.abc import Collection

from msnb.viz.pictures.diagram import Box, Diagram, Edge, Side

COMFORTABLE = 44
"""How many boxes a picture may have before it stops opening more by itself."""

STRUCTURES = ("loop", "block", "arm", "graph", "stage", "fused")
_CHAINED = ("state", "write", "host")


def first_open(diagram: Diagram, view: str) -> set[Box]:
    """Control flow is open, and so is the way to what the view is about. Layers and lines are folded."""
    opened = {diagram.root}
    shown = list(diagram.root.children)

    def unfold(boxes: list[Box]) -> bool:
        after = [each for box in shown for each in (box.children if box in boxes else [box])]
        if not boxes or (len(after) > COMFORTABLE and boxes[0].kind != "stage"):
            return False
        opened.update(boxes)
        shown[:] = after
        return True

    def wanted() -> list[Box]:
        return [box for box in shown if box.children and _is_wanted(box, view)]

    while unfold(wanted()) or unfold(_main_part(shown)):
        pass
    return opened


def _is_wanted(box: Box, view: str) -> bool:
    if box.kind in STRUCTURES or box.mark or (box.kind == "function" and len(box.leaves()) == 1):
        return True
    if box.kind in ("repeat", "stretch", "optimizer", "composite"):
        return False
    kinds = {each.kind for each in box.walk()}
    effects = ("host",) if box.kind == "cell" else _CHAINED  # every layer reads its Parameters
    return "cut" in kinds or (view == "effects" and not kinds.isdisjoint(effects))


def _main_part(shown: list[Box]) -> list[Box]:
    """The box that is most of the program, if the picture says little without it: the model, as a rule."""
    parts = [box for box in shown if box.side is Side.FORWARD and box.kind not in ("input", "exit")]
    sizes = {box: len(box.leaves()) for box in parts}
    never_main = "repeat", "composite", "test", "expression"
    if not (boxes := [box for box in parts if box.children and box.kind not in never_main]):
        return []
    has_layers = {box for box in boxes if any(each.kind == "cell" for each in box.walk() if each is not box)}
    main = max(boxes, key=lambda box: (box in has_layers, sizes[box]))
    if main in has_layers:
        layers = sum(box.kind == "cell" for box in parts)
        is_most = sizes[main] >= 0.7 * sum(sizes.values())
        is_main = len(parts) <= 10 and layers <= (6 if is_most else 3)
        return [main] * (is_main and not any(box.kind == "repeat" for box in parts))
    is_plain_code = main.kind == "function" and sizes[main] >= 0.5 * sum(sizes.values())
    return [main] * (len(parts) == 1 or (len(parts) <= 3 and is_plain_code))


def all_open(diagram: Diagram) -> set[Box]:
    return {box for box in diagram.root.walk() if box.children}


def stand_in(leaf: Box, opened: Collection[Box]) -> Box:
    """The leaf, or the folded box that it is in. For a backward leaf, the one beside that."""
    folded = next((box for box in leaf.lineage()[:-1] if box not in opened), None)
    if folded is None:
        return leaf
    return folded.backward[0] if folded.backward and leaf.side is not folded.side else folded


def shown_edges(diagram: Diagram, opened: Collection[Box]) -> list[Edge]:
    """Edges between two boxes are one edge."""
    moved: dict[object, Edge] = {}
    for edge in diagram.edges:
        tail, head = stand_in(edge.tail, opened), stand_in(edge.head, opened)
        if tail is not head:
            shown = Edge(tail, head, edge.kind, edge.label, edge.goes_back)
            moved.setdefault((tail, head, strand_of(edge), edge.goes_back), shown)
    return list(moved.values())


def strand_of(edge: Edge) -> str:
    """The chains are never merged with each other, or with data."""
    return edge.kind if edge.kind in ("U", "IO", "below", "beside") else ""
