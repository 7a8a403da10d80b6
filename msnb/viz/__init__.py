"""Pictures of graphs."""

from __future__ import annotations

from typing import Any

from msnb.ir.graph import Graph
from msnb.viz.dot import write_dot
from msnb.viz.drawing import draw
from msnb.viz.layout import lay_out


def to_dot(graph: Graph, view: str = "ir") -> str:
    return write_dot(draw(graph, view))


def to_svg(graph: Graph, view: str = "ir") -> str:
    return lay_out(to_dot(graph, view))


def mimebundle(compilation: Any, view: str = "ir") -> dict[str, Any]:
    return {"image/svg+xml": to_svg(compilation.graph, view), "text/plain": repr(compilation)}
