"""A graph as the diagram of one view."""

from __future__ import annotations

from collections.abc import Callable

from msnb.frontend.program import deep_stack
from msnb.ir.graph import Graph
from msnb.viz.pictures import mirror
from msnb.viz.pictures.diagram import Box, Diagram
from msnb.viz.pictures.drawing import Drawer, Style
from msnb.viz.pictures.nesting import nest
from msnb.viz.pictures.ordering import explain_ordering
from msnb.viz.pictures.summaries import summarize

PICTURES = ("ir", "effects", "grad")


def draw(graph: Graph, style: Style, mark: Callable[[list[Box]], None] | None = None) -> Diagram:
    """`mark` is given the leaves of one half of a diff. The halves stand side by side, so it is no mirror."""
    if style.view not in PICTURES:
        raise ValueError(f"there is no picture called {style.view!r}. Choose from {', '.join(PICTURES)}")
    is_mirror = style.view == "grad" and not mark and any(node.forward is not None for node in graph.nodes())
    with deep_stack():
        drawn = Drawer(graph, style, is_mirror)
        leaves, edges = drawn.leaves, drawn.edges
        if mark:
            mark(leaves)
        explain_ordering(edges)
        mirror.find_updates(leaves, edges)
        if is_mirror:
            leaves, edges = mirror.into_rows(leaves), mirror.edges_of_mirror(edges)
        diagram = Diagram(graph.name, nest(leaves, edges, style, is_mirror), edges, is_mirror, drawn.popped)
    summarize(diagram)
    return diagram
