"""A segment as something that Python can call: with arrays in, and arrays out."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.ir.graph import Value
from msnb.ir.types import NumberType, RefType
from msnb.primitives.data import Array
from msnb.runtime.native import machine
from msnb.runtime.native.loops import copy
from msnb.runtime.native.lowering import Lowering
from msnb.runtime.native.memory import ALIGNMENT, plan_memory
from msnb.runtime.native.module import Module, Status
from msnb.runtime.native.rules import Form, form_of
from msnb.runtime.native.segments import Segment
from msnb.runtime.native.steps import walk
from msnb.runtime.native.views import Home, NotNativeError, View, new_view

MOST_NODES = 20_000
"""Of one graph. Compiling more would take too many seconds, so the segments after that stay with NumPy."""

RECYCLED_FROM_BYTES = 1 << 16
"""The system zeroes a new array's pages as they are first touched, which can cost more than the kernel."""

_FUNCTION = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object)
_OUT_OF_FRAMES = int(Status.OUT_OF_FRAMES)


def _frames(size: int) -> Array:
    memory = np.empty(size // 8, np.int64)
    memory[:2] = 0, size
    return memory


@dataclass
class Scratch:
    """The memory that one call has to itself, and that the next can use again."""

    workspace: Array
    frames: Array = field(default_factory=lambda: _frames(1 << 20))
    results: dict[View, list[Array]] = field(default_factory=dict)

    def array_for(self, result: View) -> Array:
        """One of the last two that this result had, if nobody but this list still holds it."""
        earlier = self.results.setdefault(result, [])
        for index in range(len(earlier)):
            if sys.getrefcount(earlier[index]) == 2:
                return earlier[index]
        earlier[:] = [*earlier[-1:], np.empty(result.shape, result.dtype)]
        return earlier[-1]


@dataclass
class Shared:
    """What the calls of one graph have in common."""

    code: machine.Code | None = None
    workspace_bytes: int = 0
    idle: list[Scratch] = field(default_factory=list)


def _form(value: Value) -> Form:
    return form_of(value.type.tensor if isinstance(value.type, RefType) else value.type)


class NativeCall:
    function: Callable[[tuple[Array, ...]], int]

    def __init__(
        self, name: str, segment: Segment, module: Module, vector_bytes: int, shared: Shared
    ) -> None:
        """Adds the segment's function to the module."""
        self.name, self.shared = name, shared
        plan = Lowering(vector_bytes, module.declarations)
        views = [new_view(*_form(value), home=Home.INPUT) for value in segment.inputs]
        self.forms = [(view.shape, view.dtype) for view in views]
        plan.values.update(zip(segment.inputs, views))
        plan.lower(segment.nodes)
        positions = {view: position for position, view in enumerate(views)}
        for view in map(plan.held, segment.outputs):
            if view not in positions:
                positions[view] = len(views)
                views.append(new_view(view.dtype, view.shape, home=Home.OUTPUT))
                copy(plan, views[-1], view)
        self.outputs = views[len(segment.inputs) :]
        self.results = [positions[plan.held(value)] for value in segment.outputs]
        self.numbers = [i for i, value in enumerate(segment.outputs) if isinstance(value.type, NumberType)]
        self.steps = [*plan.steps, *plan.row_writes]
        shared.workspace_bytes = max(shared.workspace_bytes, plan_memory(self.steps) + ALIGNMENT)
        used = dict.fromkeys(view.buffer for step in walk(self.steps) for view in step.reads)
        constants = [buffer for buffer in used if buffer.home is Home.CONSTANT]
        self.constants = [buffer.holder for buffer in constants]
        self.sizes = [(view, view.bytes < RECYCLED_FROM_BYTES) for view in self.outputs]
        module.add_plan(name, self.steps, [*(view.buffer for view in views), *constants])

    def __call__(self, *data: Any) -> list[Any] | None:
        """The results; or None, with nothing changed, if NumPy must do this after all."""
        arrays = [np.asarray(each, None, "C") for each in data]
        if [(array.shape, array.dtype) for array in arrays] != self.forms:
            return None
        try:
            scratch = self.shared.idle.pop()
        except IndexError:  # the first call, or another thread has it
            scratch = Scratch(np.empty(self.shared.workspace_bytes, np.uint8))
        arrays += [
            np.empty(view.shape, view.dtype) if is_small else scratch.array_for(view)
            for view, is_small in self.sizes
        ]
        while (
            status := self.function((*arrays, *self.constants, scratch.workspace, scratch.frames))
        ) == _OUT_OF_FRAMES:
            scratch.frames = _frames(4 * scratch.frames.nbytes)
        self.shared.idle.append(scratch)
        if status:
            return None
        results: list[Any] = [arrays[position] for position in self.results]
        for index in self.numbers:
            results[index] = results[index].item()
        return results


def write_module(segments: Sequence[Segment], vector_bytes: int) -> tuple[Module, dict[Segment, NativeCall]]:
    module, shared, nodes = Module(), Shared(), 0
    calls: dict[Segment, NativeCall] = {}
    for segment in segments:
        nodes += sum(1 + sum(len(region.nodes) for region in node.regions) for node in segment.nodes)
        if nodes > MOST_NODES:
            break
        try:
            calls[segment] = NativeCall(f"native_{len(calls) + 1}", segment, module, vector_bytes, shared)
        except NotNativeError:
            continue
    return module, calls


def compile_module(module: Module, calls: Collection[NativeCall]) -> None:
    if calls and (loaded := machine.load()):
        code = loaded.compile(str(module))
        for call in calls:
            call.shared.code, call.function = code, _FUNCTION(code.address(call.name))
