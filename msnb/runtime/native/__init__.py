"""The native tier: parts of a hot graph become machine code, through llvmlite. docs/native.md is the map.

Nothing here is loaded until a graph needs it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msnb.ir.graph import Graph

if TYPE_CHECKING:
    from msnb.runtime.native.calls import NativeCall
    from msnb.runtime.native.module import Module
    from msnb.runtime.native.segments import Segment


def prepare(graph: Graph) -> None:
    """Load LLVM, if this graph is going to need it."""
    from msnb.runtime.native import calls, machine, segments  # noqa: F401

    if segments.find_segments(graph):
        machine.load()


def compile_calls(graph: Graph) -> dict[Segment, NativeCall]:
    from msnb.runtime.native import calls

    module, made = _written(graph)
    calls.compile_module(module, made.values())
    return made


def named_calls(graph: Graph) -> dict[Segment, Callable[..., Any]]:
    """For code that is only to be read: a stand-in for each call, which gives up at once."""
    from msnb.runtime.native import segments

    return dict.fromkeys(segments.find_segments(graph), lambda *data: None)


def listing(graph: Graph, assembly: bool = False) -> str:
    """Empty if no part of the graph runs natively."""
    from msnb.runtime.native import machine

    module, made = _written(graph)
    loaded = machine.load() if made else None
    return "" if loaded is None else loaded.assembly(str(module)) if assembly else str(module)


def kernels(graph: Graph) -> dict[int, str]:
    """By uid: the LLVM IR of the kernels of each node that has any."""
    module, made = _written(graph)
    return module.kernels_by_node(step for call in made.values() for step in call.steps)


def _written(graph: Graph) -> tuple[Module, dict[Segment, NativeCall]]:
    from msnb.runtime.native import calls, machine, segments

    found = segments.find_segments(graph)
    loaded = machine.load() if found else None
    return calls.write_module(found, loaded.vector_bytes) if loaded else calls.write_module([], 0)
