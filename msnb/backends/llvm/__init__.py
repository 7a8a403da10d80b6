"""The native tier: parts of a hot graph become machine code, through llvmlite. docs/native.md is the map.

Nothing else here is imported until a graph needs it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.backends.interface import Backend, Conditions, Job, Run, Support, fusion_for
from msnb.backends.python.backend import loaded
from msnb.backends.python.codegen import generate
from msnb.backends.python.generated import GeneratedCode
from msnb.backends.python.segment import Segment
from msnb.backends.stages import Pass
from msnb.context import lacks_in_a_browser
from msnb.ir.graph import Graph, Node, Region
from msnb.ir.types import TensorType

if TYPE_CHECKING:
    from msnb.backends.llvm.calls import NativeCall
    from msnb.backends.llvm.machine import Machine
    from msnb.backends.llvm.module import Module


class Native(Backend):
    """Generated Python runs the nodes that it does not support, and calls native code for the rest."""

    def takes(self, conditions: Conditions) -> bool:
        return conditions.jit_level == "O1"

    def supports(self, node: Node) -> Support:
        return self._support_for(node)

    @cached_property
    def _support_for(self) -> Callable[[Node], Support]:
        from msnb.backends.llvm.lowerings.support import support_for

        return support_for

    @cached_property
    def passes(self) -> tuple[Pass, ...]:
        return (fusion_for(self),)

    def compile(self, job: Job, conditions: Conditions) -> Run:
        lacks_in_a_browser("native code", "this graph runs as generated Python, on NumPy")
        return loaded(job.graph, Translation(job.graph).calls)


class Translation:
    """From a graph to its native calls. Each part is made when it is first asked for.

    The calls hold none of the rest. So whoever runs them lets go of this, and with it of the text and plans.
    """

    PARTS = "segments", "library", "machine", "written", "first_third", "second_third", "calls"
    """The properties below, in the order in which `prepare` makes them."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def prepare(self, parts_left: int) -> None:
        """Make all but the last few parts. If each run makes one more, no call waits for them all."""
        for part in self.PARTS[:-parts_left]:
            getattr(self, part)

    @cached_property
    def segments(self) -> list[Segment]:
        from msnb.backends.llvm.segments import find_segments

        return find_segments(self.graph)

    @cached_property
    def library(self) -> Any:
        from msnb.backends.llvm.machine import has_room, import_llvm

        return import_llvm() if self.segments and has_room() else None

    @cached_property
    def machine(self) -> Machine | None:
        """None if there is no need for LLVM, or no LLVM."""
        from msnb.backends.llvm.machine import load

        return load() if self.library else None

    @cached_property
    def written(self) -> tuple[Module, dict[Segment, NativeCall]]:
        from msnb.backends.llvm.calls import write_module

        if self.machine is None:
            return write_module([], 0)
        segments = [each for each in self.segments if self.machine.has_float16 or not _has_float16(each)]
        return write_module(segments, self.machine.vector_bytes)

    @cached_property
    def first_third(self) -> None:
        """Compiles a third of the new kernels. The next part takes half of the rest."""
        if self.machine:
            self.machine.compile_some(1 / 3, *self.written[0].parts()[1:])

    @cached_property
    def second_third(self) -> None:
        if self.machine:
            self.machine.compile_some(1 / 2, *self.written[0].parts()[1:])

    @cached_property
    def calls(self) -> dict[Segment, NativeCall]:
        from msnb.backends.llvm.calls import link

        return link(*self.written)


def _has_float16(segment: Segment) -> bool:
    values = (value for node in Region((), segment.nodes).walk() for value in (*node.inputs, *node.outputs))
    return any(isinstance(each.type, TensorType) and each.type.dtype == np.float16 for each in values)


class Listing:
    """A graph's code, to be read. All its forms come from one translation, made when the first is wanted."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._translation = graph, Translation(graph)

    def python(self) -> GeneratedCode:
        """Each native call is a stand-in, which gives up at once."""
        return generate(self.graph, dict.fromkeys(self._translation.segments, lambda *data: None))

    def lines(self) -> list[tuple[str, Node | None]]:
        return self.python().lines

    def native(self, assembly: bool = False) -> str:
        """Empty if no part of the graph runs natively."""
        lacks_in_a_browser("native code", "there is none to show")
        (module, calls), machine = self._translation.written, self._translation.machine
        if not calls or machine is None:
            return ""
        return machine.assembly(str(module)) if assembly else str(module)

    def kernels(self) -> dict[int, str]:
        """By uid: the LLVM IR of the kernels of each node that has any."""
        return self._translation.written[0].kernels_by_node()
