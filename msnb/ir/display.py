"""What a graph, a compilation or a tool's result needs in order to show itself.

They lie below the code that draws, and may not import it. So they ask for it here, and `msnb/__init__.py`,
which is above all the layers, says where it is. It is loaded when the first picture is wanted.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol


class Display(Protocol):
    """`msnb.viz` is one."""

    def to_dot(self, graph: Any, view: str) -> str: ...

    def to_svg(self, graph: Any, view: str) -> str: ...

    def to_html(self, compilation: Any) -> str: ...

    def latex(self, compilation: Any) -> str: ...

    def widget(self, compilation: Any) -> Any: ...

    def mimebundle(self, shown: Any, /) -> dict[str, Any]:
        """Of a Compilation, the debugger's Recording, a Profile, or Layers."""


_load: Callable[[], Display]


def provide_display(load: Callable[[], Display]) -> None:
    global _load
    _load = load


def display() -> Display:
    return _load()
