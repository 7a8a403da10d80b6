"""A diagram in Graphviz's language."""

from __future__ import annotations

import html
from collections.abc import Mapping

import graphviz

from msnb.frontend.program import deep_stack
from msnb.viz.pictures import style
from msnb.viz.pictures.diagram import Box, Diagram, Edge, Group
from msnb.viz.pictures.labels import shortened

ROOM_FOR_LABELS = 40
"""With more boxes than this, edges' labels are placed after the layout. Making room triples its time."""


def names_in(diagram: Diagram) -> dict[Box | Group | Edge, str]:
    """What each part is called in the DOT, and in the `id` of its element in the SVG."""
    parts: list[Box | Group | Edge] = [*diagram.root.walk(), *diagram.edges]
    prefixes = {Box: "n", Group: "cluster", Edge: "e"}
    return {part: f"{prefixes[type(part)]}{index}" for index, part in enumerate(parts)}


def write_dot(
    diagram: Diagram, colours: Mapping[int, str] | None = None, notes: Mapping[int, str] | None = None
) -> str:
    """`colours` and `notes` give nodes, by uid, a fill and one more line of text."""
    font = {"fontname": style.FONT, "fontcolor": style.INK}
    dot = graphviz.Digraph(
        graph_attr={"compound": "true", "newrank": "true", "nodesep": "0.28", "ranksep": "0.3", "pad": "0.12"}
        | {"labeljust": "l", "fontsize": "12", **font},
        node_attr={"fontsize": "13", "margin": "0.14,0.06", "height": "0.36", "width": "0.6", **font},
        edge_attr={"fontsize": "10", "arrowsize": "0.7", **font},
    )
    writer = _Writer(diagram, colours or {}, notes or {})
    with deep_stack():
        writer.children(dot, diagram.root)
    for edge in diagram.edges:
        writer.edge(dot, edge)
    return str(dot.source)


def _text(text: str) -> str:
    """The user's text, for an HTML-like label. Graphviz expands `\\N` even there, and XML has no controls."""
    printable = "".join(char if char.isprintable() else repr(char)[1:-1] for char in shortened(text))
    return html.escape(printable).replace("\\", "\\\\").replace("]", "&#93;") or " "


class _Writer:
    def __init__(self, diagram: Diagram, colours: Mapping[int, str], notes: Mapping[int, str]) -> None:
        self.names, self.colours, self.notes = names_in(diagram), colours, notes
        self.label_kind = "label" if len(diagram.root.boxes()) <= ROOM_FOR_LABELS else "xlabel"
        backward = [group for group in diagram.root.groups() if group.kind == "backward"]
        # The backward pass is drawn from the bottom up, so that it mirrors the forward pass.
        self.upward = {box for group in backward for box in group.boxes()}

    def children(self, dot: graphviz.Digraph, group: Group) -> None:
        for child in group.children:
            if isinstance(child, Box):
                self.box(dot, child)
                continue
            label = f"<<b>{_text(child.title)}</b>>"
            attributes = {"id": self.names[child], "label": label, "margin": "10", **style.GROUPS[child.kind]}
            inner = graphviz.Digraph(self.names[child], graph_attr=attributes)
            self.children(inner, child)
            dot.subgraph(inner)

    def box(self, dot: graphviz.Digraph, box: Box) -> None:
        attributes = style.BOXES[box.kind] | style.MARKS.get(box.mark, {})
        details = box.detail.split("\n")
        if box.node and box.kind not in ("variable", "saved"):
            details.append(self.notes.get(box.node.uid, ""))
        if colour := self.colour_of(box):
            attributes |= {"fillcolor": colour, "fontcolor": style.INK}
        title = _text(style.MARK_SIGNS[box.mark] + box.title)
        rows = [
            f"<b>{title}</b>"
            if box.kind in ("input", "variable", "exit", "folded", "write", "cut")
            else title
        ]
        rows += [f'<font point-size="10" color="{style.MUTED}">{_text(x)}</font>' for x in details if x]
        cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
        label = f'<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>'
        dot.node(self.names[box], label, id=self.names[box], **attributes)

    def colour_of(self, box: Box) -> str | None:
        """A folded box has the deepest colour inside it."""
        boxes = [box, *box.folded.boxes()] if box.folded and self.colours else [box]
        uids = (each.node.uid for each in boxes if each.node and each.kind not in ("variable", "saved"))
        colours = [self.colours[uid] for uid in uids if uid in self.colours]
        return min(colours, key=lambda colour: sum(bytes.fromhex(colour[1:])), default=None)

    def edge(self, dot: graphviz.Digraph, edge: Edge) -> None:
        attributes = {"id": self.names[edge], **style.EDGES[edge.kind]}
        if edge.label:
            attributes[self.label_kind] = f" {edge.label} "
        if edge.goes_back:
            attributes |= {"style": "dashed", "weight": "1"}
        is_upward = edge.tail in self.upward and edge.head in self.upward
        ends = [self.names[edge.tail], self.names[edge.head]]
        if is_reversed := is_upward != edge.goes_back:
            ends.reverse()
            attributes["dir"] = "back"
        if edge.into:
            attributes["ltail" if is_reversed else "lhead"] = self.names[edge.into]
        dot.edge(*ends, **attributes)
