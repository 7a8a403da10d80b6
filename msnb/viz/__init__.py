"""Pictures of graphs, and the explorer. docs/explorer.md is the manual.

pictures/     a graph as a picture
maths/        a graph as equations
browser.py    scenes.py, sharding.py, history.py, trials.py and kernels.py put together for the page
payloads.py   what a page is given at first; export.py, all that a page with no kernel needs
explorer.py   the two of them, as users have them
panels.py     the explorer with the debugger's or the profiler's panel; layers.py, with the table of layers
memory.py     the Memory tab; caches.py, the side panel; keeping.py, the code that keeps a changed plan
files.py      the explorer of an ONNX model or of IR text, for `msnb view`
hosts.py      the ways to a page: a comm, a widget, a file
"""

from __future__ import annotations

from typing import Any

from msnb.compiler.compilation import Compilation
from msnb.ir.graph import Graph
from msnb.tools.debugger import Recording
from msnb.tools.layers import Layers
from msnb.tools.profiler import Profile
from msnb.viz.browser import VIEWS
from msnb.viz.explorer import Diff, Explorer
from msnb.viz.hosts import serve
from msnb.viz.layers import layers_bundle
from msnb.viz.maths.page import Page
from msnb.viz.panels import debugger_bundle, profile_bundle
from msnb.viz.payloads import MIME_TYPE
from msnb.viz.pictures import folding
from msnb.viz.pictures.composing import draw
from msnb.viz.pictures.dot import write_dot
from msnb.viz.pictures.drawing import Style
from msnb.viz.pictures.layout import LayoutError, lay_out
from msnb.viz.trials import describe_value

__all__ = [
    "MIME_TYPE", "VIEWS", "Diff", "Explorer", "LayoutError",
    "describe_value", "diff", "latex", "mimebundle", "serve", "to_dot", "to_html", "to_svg", "widget",
]  # fmt: skip


def to_dot(graph: Graph, view: str = "ir", *, folded: bool = False) -> str:
    """The view "ir", "effects" or "grad" in Graphviz's language: whole, or folded as in the explorer."""
    diagram = draw(graph, Style(view, everything=not folded, by_line=folded))
    return write_dot(diagram, folding.first_open(diagram, view) if folded else folding.all_open(diagram))


def to_svg(graph: Graph, view: str = "ir", *, folded: bool = False) -> str:
    """The picture that `to_dot` describes. Raises LayoutError if that takes too long."""
    return lay_out(to_dot(graph, view, folded=folded))


def diff(a: Graph | Compilation, b: Graph | Compilation, view: str = "ir") -> Diff:
    """What changed from one graph to another. A Compilation stands for the graph before fusion."""
    graphs = [
        (each.plan.graph if each.plan else each.whole_graph) if isinstance(each, Compilation) else each
        for each in (a, b)
    ]
    for graph in graphs:
        if not isinstance(graph, Graph):
            raise TypeError(
                f"`diff` compares Graphs or Compilations, not a {type(graph).__name__}. "
                "`msnb.explain(function, *arguments)` gives a Compilation."
            )
    return Diff(graphs[0], graphs[1], view)


def mimebundle(
    compilation: Compilation | Recording | Profile | Layers, view: str | None = None, **options: Any
) -> dict[str, Any]:
    """One notebook output. The options here and below are those of `Explorer`, for a Compilation."""
    if isinstance(compilation, Recording):
        return debugger_bundle(compilation)
    if isinstance(compilation, Layers):
        return layers_bundle(compilation)
    if isinstance(compilation, Profile):
        return profile_bundle(compilation)
    return Explorer(compilation, view, **options).mimebundle()


def to_html(compilation: Compilation, view: str | None = None, **options: Any) -> str:
    """The explorer as one page, which needs no kernel and no network."""
    return Explorer(compilation, view, **options).to_html()


def widget(compilation: Compilation, view: str | None = None, **options: Any) -> Any:
    """The explorer as an anywidget, for front ends other than JupyterLab."""
    return Explorer(compilation, view, **options).widget()


def latex(compilation: Compilation) -> str:
    """What the Formula tab shows. Raises ValueError for a graph that has no equations, or too many."""
    return Page(compilation, closes=True).latex()
