"""A diagram in Graphviz's language, for a picture that stands still: some boxes open, and the rest folded."""

from __future__ import annotations

import html
import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import graphviz

from msnb.frontend.program import deep_stack
from msnb.viz.pictures import style
from msnb.viz.pictures.diagram import Box, Diagram, Edge
from msnb.viz.pictures.folding import shown_edges
from msnb.viz.pictures.labels import printable, shortened
from msnb.viz.pictures.ladder import Ladder
from msnb.viz.pictures.words import NARROW, WIDE, Line, words_of

_FONT = {"fontname": style.FONT, "fontcolor": style.INK}


@dataclass(frozen=True)
class Paint:
    """A fill and one more line of text for some nodes, by uid."""

    colours: Mapping[int, str] = field(default_factory=dict)
    notes: Mapping[int, str] = field(default_factory=dict)

    def on(self, box: Box) -> tuple[str, str]:
        """A folded box has the deepest colour inside it, and the note that all its notes agree on."""
        if not self.colours and not self.notes:
            return "", ""
        leaves = box.leaves()
        if box.kind == "twin" and box.row:
            leaves = [each for row in box.row.leaves() for each in row.backward]
        nodes = (
            node
            for leaf in leaves
            if leaf.kind not in ("variable", "gap")
            for node in (*leaf.reads, leaf.node)
        )
        uids = [node.uid for node in nodes if node]
        colours = [self.colours[uid] for uid in uids if uid in self.colours]
        notes = [self.notes[uid] for uid in uids if uid in self.notes]
        deepest = min(colours, key=lambda colour: sum(bytes.fromhex(colour[1:])), default="")
        return deepest, notes[-1] if notes and (leaves == [box] or len(set(notes)) == 1) else ""


def write_dot(
    diagram: Diagram, opened: Collection[Box], paint: Paint | None = None, caption: str = ""
) -> str:
    whole = {
        "newrank": "true",
        "nodesep": "0.28",
        "ranksep": "0.26",
        "pad": "0.12",
        "fontsize": "12",
        **_FONT,
    }
    whole |= {"label": caption, "fontcolor": style.MUTED} if caption else {}
    dot = graphviz.Digraph(
        graph_attr=whole | ({"layout": "nop2"} if diagram.is_mirror else {}),
        node_attr={
            "shape": "box",
            "style": "rounded,filled",
            "margin": "0.16,0.04",
            "height": "0.3",
            **_FONT,
        },
        edge_attr={"fontsize": "11", "arrowsize": "0.7", **_FONT},
    )
    writer = _Writer(NARROW if diagram.is_mirror else WIDE, opened, paint or Paint())
    with deep_stack():
        if diagram.is_mirror:
            Ladder(diagram, opened, writer.label, _title).write(dot)
        else:
            writer.children(dot, diagram.root)
            for edge in shown_edges(diagram, opened):
                writer.edge(dot, edge)
    return str(dot.source)


def _text(text: str) -> str:
    """The user's text, for an HTML-like label. Graphviz expands `\\N` even there."""
    return html.escape(text).replace("\\", "\\\\").replace("]", "&#93;") or " "


def _line(line: Line) -> str:
    spans = []
    for kind, text in line:
        face, size, colour = style.TEXTS[kind]
        bold = f"<b>{_text(text)}</b>" if kind == "name" else _text(text)
        spans.append(f'<font face="{face}" point-size="{size}" color="{colour}">{bold}</font>')
    gap = '<font point-size="11">  </font>'
    return f"<tr><td>{gap.join(spans)}</td></tr>"


def _title(box: Box) -> dict[str, str]:
    fill, line = style.FRAMES.get(box.kind, style.FRAMES[""])
    label = f"<<b>{_text(shortened(printable(box.title)))}</b> {_text(printable(box.aside))}>"
    return {"label": label, "labelloc": "t", "fontsize": "12", "fillcolor": fill, "color": line}


class _Writer:
    def __init__(self, width: int, opened: Collection[Box], paint: Paint) -> None:
        self.width, self.opened, self.paint = width, opened, paint
        self.names: dict[Box, str] = {}
        self.clusters = itertools.count()

    def children(self, dot: graphviz.Digraph, parent: Box) -> None:
        for box in parent.children:
            if box in self.opened:
                looks = {"style": "rounded,filled", "labeljust": "l", "fontcolor": style.INK}
                inner = graphviz.Digraph(f"cluster{next(self.clusters)}", graph_attr=_title(box) | looks)
                self.children(inner, box)
                dot.subgraph(inner)
            else:
                dot.node(self.names.setdefault(box, f"n{len(self.names)}"), **self.label(box)[0])

    def label(self, box: Box) -> tuple[dict[str, str], int]:
        colour, note = self.paint.on(box)
        kind = "backward" if box.children and box.side == "backward" else box.kind
        fill, line = style.BOXES.get(box.mark) or style.BOXES.get(kind, style.BOXES["folded"])
        lines = words_of(box, self.width, note)
        table = f'<<table border="0" cellspacing="0" cellpadding="1">{"".join(map(_line, lines))}</table>>'
        return {"label": table, "fillcolor": colour or fill, "color": line}, len(lines)

    def edge(self, dot: graphviz.Digraph, edge: Edge) -> None:
        attributes = style.EDGES[edge.kind] | ({"xlabel": f" {edge.label} "} if edge.label else {})
        ends = [self.names[edge.tail], self.names[edge.head]]
        if edge.goes_back:
            dot.edge(*ends[::-1], **attributes | {"style": "dashed", "weight": "1", "dir": "back"})
        elif edge.kind != "beside":
            dot.edge(*ends, **attributes)
