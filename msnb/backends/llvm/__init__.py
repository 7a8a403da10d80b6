"""The native tier: parts of a hot graph become machine code, through llvmlite. docs/native.md is the map.

Nothing else here is imported until a graph needs it.
"""

from __future__ import annotations

import contextlib
import importlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from msnb.backends.interface import Backend, Conditions, Job, Run, Support, fusion_for
from msnb.backends.python.backend import loaded
from msnb.backends.python.codegen import generate
from msnb.backends.python.generated import GeneratedCode
from msnb.backends.python.segment import Segment
from msnb.backends.stages import Pass
from msnb.backends.work import (
    COMPILING_A_CHARACTER,
    IMPORTING,
    LINKING,
    LOADING_LLVM,
    InPieces,
    work_of_compiling,
)
from msnb.context import lacks_in_a_browser
from msnb.core.undo import uninterrupted
from msnb.ir.graph import Graph, Node, Region
from msnb.ir.types import TensorType

if TYPE_CHECKING:
    from msnb.backends.llvm.calls import NativeCall, Written
    from msnb.backends.llvm.machine import Machine
    from msnb.backends.llvm.module import Module

LEAST_SHARE = 20_000_000
"""Until the kernels are written. The sooner they are, the more runs there are to share them among."""


class Native(Backend):
    """Generated Python runs the nodes that it does not support, and calls native code for the rest."""

    def takes(self, conditions: Conditions) -> bool:
        return conditions.jit_level == "O1"

    def supports(self, node: Node) -> Support:
        return self._support_for(node)

    @cached_property
    def _support_for(self) -> Callable[[Node], Support]:
        with uninterrupted():  # a module that stops halfway would register its lowerings twice
            from msnb.backends.llvm.lowerings.support import support_for

        return support_for

    @cached_property
    def passes(self) -> tuple[Pass, ...]:
        return (fusion_for(self),)

    def compile(self, job: Job, conditions: Conditions) -> Run:
        lacks_in_a_browser("native code", "this graph runs as generated Python, on NumPy")
        return loaded(job.graph, Translation(job.graph).calls)


class Translation:
    """From a graph to its native calls: all at once when they are asked for, or a share at a time before.

    The calls hold none of the rest. So whoever runs them lets go of this, and with it of the text and plans.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._done = self._next = 0  # the work of the pieces so far, and of the one that comes next
        self._paused: list[InPieces[Written]] = []  # at most one
        self._written: Written | None = None

    def prepare(self, share: float) -> None:
        """Do about this share of the work that is left. Until the kernels are written, that is a guess."""
        if self._written is None:
            guess = work_of_compiling(len(self.graph.nodes())) - self._done
            goal = self._done + max(share * guess, LEAST_SHARE)
            self._write_until(goal)
            work = goal - self._done
        else:
            work = share * self._work_left(self._written[0])
        if self._written and self.machine:
            module = self._written[0]
            self.machine.compile_some(work / COMPILING_A_CHARACTER, module.kernels, module.declared())

    def _work_left(self, module: Module) -> int:
        new = self.machine.new_among(module.kernels) if self.machine else {}
        of_kernels, of_the_rest = (sum(map(len, each.values())) for each in (new, module.functions))
        return (of_kernels + of_the_rest // 3) * COMPILING_A_CHARACTER + LINKING  # the rest is mostly calls

    def _write_until(self, goal: float) -> None:
        """Stops between the two pieces that are nearest to that much work."""
        try:
            pieces = self._paused.pop()
        except IndexError:  # none has begun, or an interrupt has ended it, or another thread has it
            pieces = self._pieces()
        try:
            while True:
                self._done += self._next
                self._next = next(pieces)
                if self._done + self._next / 2 > goal:
                    self._paused[:] = [pieces]
                    return
        except StopIteration as end:
            self._written = end.value

    def _pieces(self) -> InPieces[Written]:
        yield IMPORTING
        segments = self.segments
        yield IMPORTING
        from msnb.backends.llvm.calls import write_module

        with contextlib.suppress(ImportError):  # or it would add to the next piece, which is the longest
            importlib.import_module("llvmlite.ir")
        yield LOADING_LLVM
        if (machine := self.machine) is None:
            return (yield from write_module([], 0))
        segments = [each for each in segments if machine.has_float16 or not _has_float16(each)]
        return (yield from write_module(segments, machine.vector_bytes))

    @cached_property
    def segments(self) -> list[Segment]:
        with uninterrupted():  # this may be the first to import the lowerings
            from msnb.backends.llvm.segments import find_segments

        return find_segments(self.graph)

    @cached_property
    def machine(self) -> Machine | None:
        """None if there is no need for LLVM, or no LLVM."""
        from msnb.backends.llvm.machine import has_room, load

        return load() if self.segments and has_room() else None

    @property
    def written(self) -> Written:
        while self._written is None:
            self._write_until(math.inf)
        return self._written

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
        return generate(self.graph, dict.fromkeys(self._translation.segments, lambda *data, into=(): None))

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
