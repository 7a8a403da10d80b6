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
    of_tangents = style.view == "grad" and not mark and mirror.has_only_tangents(graph)
    is_mirror |= of_tangents
    with deep_stack():
        drawn = Drawer(graph, style, is_mirror, mirror.tangents_in(graph) if of_tangents else set())
        leaves, edges = drawn.leaves, drawn.edges
        if mark:
            mark(leaves)
        explain_ordering(edges)
        if not of_tangents:
            mirror.find_updates(leaves, edges)
        if is_mirror:
            leaves, edges = mirror.into_rows(leaves), mirror.edges_of_mirror(edges)
        diagram = Diagram(graph.name, nest(leaves, edges, style, is_mirror), edges, is_mirror, drawn.popped)
    diagram.of_tangents = of_tangents
    summarize(diagram)
    for box in diagram.root.walk() if of_tangents else ():
        box.backward.reverse()  # they are stacked from the bottom up, and tangents go down
    return diagram
