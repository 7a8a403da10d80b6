"""The native tier: parts of a hot graph become machine code, through llvmlite. docs/native.md is the map.

Nothing else here is imported until a graph needs it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msnb.ir.graph import Graph

if TYPE_CHECKING:
    from msnb.backends.llvm.calls import NativeCall
    from msnb.backends.llvm.machine import Machine
    from msnb.backends.llvm.module import Module
    from msnb.backends.llvm.segments import Segment


class Translation:
    """From a graph to its native calls. Each stage is made when it is first asked for."""

    STAGES = "segments", "library", "machine", "written", "calls"

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def segments(self) -> list[Segment]:
        from msnb.backends.llvm.segments import find_segments

        return find_segments(self.graph)

    @cached_property
    def library(self) -> Any:
        from msnb.backends.llvm.machine import import_llvm

        return import_llvm() if self.segments else None

    @cached_property
    def machine(self) -> Machine | None:
        """None if there is no need for LLVM, or no LLVM."""
        from msnb.backends.llvm.machine import load

        return load() if self.library else None

    @cached_property
    def written(self) -> tuple[Module, dict[Segment, NativeCall]]:
        from msnb.backends.llvm.calls import write_module

        return write_module(self.segments, self.machine.vector_bytes) if self.machine else write_module([], 0)

    @cached_property
    def calls(self) -> dict[Segment, NativeCall]:
        module, calls = self.written
        if calls and self.machine:
            code = self.machine.compile(str(module))
            for call in calls.values():
                call.function = code.function(call.name)
        return calls


def named_calls(graph: Graph) -> dict[Segment, Callable[..., Any]]:
    """For code that is only to be read: a stand-in for each call, which gives up at once."""
    return dict.fromkeys(Translation(graph).segments, lambda *data: None)


def listing(graph: Graph, assembly: bool = False) -> str:
    """Empty if no part of the graph runs natively."""
    translation = Translation(graph)
    module, calls = translation.written
    if not calls or translation.machine is None:
        return ""
    return translation.machine.assembly(str(module)) if assembly else str(module)


def kernels(graph: Graph) -> dict[int, str]:
    """By uid: the LLVM IR of the kernels of each node that has any."""
    module, calls = Translation(graph).written
    return module.kernels_by_node(step for call in calls.values() for step in call.steps)
