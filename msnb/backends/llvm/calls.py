"""A segment as something that Python can call: with arrays in, and arrays out."""

from __future__ import annotations

import operator
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.backends.calls import note_interrupt
from msnb.backends.llvm.kernels.loops import copy
from msnb.backends.llvm.lowerings.table import form_of
from msnb.backends.llvm.lowerings.translator import Translator
from msnb.backends.llvm.module import PLACE_WORD, Module, Status, places_in, table_of_forms
from msnb.backends.llvm.plans.memory import ALIGNMENT, plan_memory
from msnb.backends.llvm.plans.steps import Frame, walk
from msnb.backends.llvm.plans.views import Home, NotNativeError, View, new_view
from msnb.backends.llvm.segments import saving
from msnb.backends.python.segment import Segment
from msnb.context import settings
from msnb.core import saved
from msnb.core.data import Array
from msnb.ir.source import NOWHERE
from msnb.ir.types import NumberType, RefType

MOST_NODES = 20_000
"""Of one graph. Compiling more would take too many seconds, so the segments after that stay with NumPy."""

FIRST_FRAME_BYTES = 1 << 20
"""A call that needs more memory for its frames starts again with four times as much."""

ELEMENTS_COPIED = 2000
"""In the time of one small NumPy operation, from a transposed view."""

[_ONLY_HERE] = map(sys.getrefcount, [object()])


def _frames(size: int) -> Array:
    memory = np.empty(size // 8, np.int64)
    memory[:3] = 0, size, 0
    return memory


@dataclass
class Scratch:
    """The memory that one call has to itself, and that the next can use again."""

    workspace: Array
    frames: Array = field(default_factory=lambda: _frames(FIRST_FRAME_BYTES))
    results: defaultdict[str, list[list[Array]]] = field(default_factory=lambda: defaultdict(list))

    def arrays_for(self, name: str, outputs: Sequence[View]) -> list[Array]:
        """Those of one of the last two calls, where nobody else still holds them.

        So a Parameter goes back and forth between two arrays. A new one would cost more than a small
        kernel does, and the system zeroes each page of a large one when it is first touched.
        """
        earlier = self.results[name]
        for arrays in earlier:
            if sum(map(sys.getrefcount, arrays)) == _ONLY_HERE * len(arrays):
                break
        else:
            if len(earlier) < 2:
                earlier.insert(0, [np.empty(view.shape, view.dtype) for view in outputs])
            arrays = earlier[0]
            for index, count in enumerate([*map(sys.getrefcount, arrays)]):
                arrays[index] = arrays[index] if count == _ONLY_HERE else np.empty_like(arrays[index])
        if arrays is earlier[0]:
            earlier.reverse()  # the latest goes last
        return arrays


@dataclass
class Shared:
    """What the calls of one graph have in common."""

    workspace_bytes: int = 0
    idle: list[Scratch] = field(default_factory=list)


def _picker(positions: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """Always gives a sequence, which `itemgetter` by itself does only for two positions or more."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


class NativeCall:
    function: Callable[[tuple[Any, ...]], int]

    def __init__(self, segment: Segment, module: Module, vector_bytes: int, shared: Shared) -> None:
        """Adds the segment's function to the module. The plan is not kept."""
        self.name, self.shared = segment.name, shared
        plan = Translator(vector_bytes, module.declarations)
        self.inputs = [new_view(*form_of(value.type), home=Home.INPUT) for value in segment.inputs]
        self.forms = table_of_forms(self.inputs)
        self.takes_scalars = any(
            not view.shape and not isinstance(value.type, RefType)
            for value, view in zip(segment.inputs, self.inputs)
        )
        self.only_read = [index for index, value in enumerate(segment.inputs) if value not in segment.outputs]
        self.saving = saving(segment.nodes)
        plan.values.update(zip(segment.inputs, self.inputs))
        plan.lower(segment.nodes)
        results = [plan.held(value) for value in segment.outputs]
        made = dict.fromkeys(view for view in results if view not in self.inputs)
        self.outputs = [new_view(view.dtype, view.shape, home=Home.OUTPUT) for view in made]
        plan.node = None
        for output, view in zip(self.outputs, made):
            copy(plan, output, view)
        positions = {view: position for position, view in enumerate([*self.inputs, *made])}
        self.pick_results = _picker([positions[view] for view in results])
        self.numbers = [i for i, value in enumerate(segment.outputs) if isinstance(value.type, NumberType)]
        steps = [*plan.steps, *plan.row_writes]
        self.places = [step.node.source if step.node else NOWHERE for step in places_in(steps)]
        self.saves = any(isinstance(step, Frame) for step in walk(steps))
        shared.workspace_bytes = max(shared.workspace_bytes, plan_memory(steps) + ALIGNMENT)
        used = dict.fromkeys(view.buffer for step in walk(steps) for view in step.reads)
        constants = [buffer for buffer in used if buffer.home is Home.CONSTANT]
        self.constants = [buffer.holder for buffer in constants]
        module.add_plan(
            self.name, steps, [*(view.buffer for view in (*self.inputs, *self.outputs)), *constants]
        )

    def __call__(self, *data: Any) -> Sequence[Any] | None:
        """The results; or None, with nothing changed, if NumPy must do this after all."""
        try:
            scratch = self.shared.idle.pop()
        except IndexError:  # the first call, or another thread has it
            scratch = Scratch(np.empty(self.shared.workspace_bytes, np.uint8))
        if self.takes_scalars:  # they may be Python's or NumPy's
            data = (*map(np.asarray, data),)
        outputs = scratch.arrays_for(self.name, self.outputs)
        if self.saves:  # the limit may have been lowered
            scratch.frames[1] = min(scratch.frames.nbytes, saved.limit.max_saved_bytes)
        # A call that does not end well keeps no scratch, whose frames may have grown to the limit.
        try:
            while status := self.function(
                arrays := (*data, *outputs, *self.constants, scratch.workspace, scratch.frames, self.forms)
            ):
                if status == Status.OUT_OF_FRAMES:
                    if (size := int(scratch.frames[1])) >= saved.limit.max_saved_bytes:
                        return None  # NumPy, which saves no copies, may fit. If not, it says so
                    scratch.frames = _frames(min(4 * size, saved.limit.max_saved_bytes))
                elif status == Status.GAVE_UP or not (data := self.made_to_fit(data)):
                    if scratch.frames.nbytes == FIRST_FRAME_BYTES:
                        self.shared.idle.append(scratch)
                    return None
        except KeyboardInterrupt as interrupt:
            place = scratch.frames[PLACE_WORD]
            note_interrupt(interrupt, self.places[place] if place < len(self.places) else NOWHERE)
            raise
        results = self.pick_results(arrays)
        self.shared.idle.append(scratch)
        if self.numbers:
            return [each.item() if index in self.numbers else each for index, each in enumerate(results)]
        return results

    def made_to_fit(self, data: Sequence[Any]) -> tuple[Array, ...]:
        """Views become copies. Empty if that is not enough, or would take longer than the call saves."""
        arrays = [*map(np.asarray, data)]
        if [(array.shape, array.dtype) for array in arrays] != [(x.shape, x.dtype) for x in self.inputs]:
            return ()
        copied = sum(arrays[index].size for index in self.only_read if not arrays[index].flags.c_contiguous)
        if copied > max(self.saving * ELEMENTS_COPIED, 1 << 12):
            return ()
        # An equal dtype may be another object, and native code knows it by its address.
        return tuple(np.asarray(array, order="C").view(array.dtype.name) for array in arrays)


def write_module(segments: Sequence[Segment], vector_bytes: int) -> tuple[Module, dict[Segment, NativeCall]]:
    module, shared, nodes = Module(), Shared(), 0
    calls: dict[Segment, NativeCall] = {}
    for segment in segments:
        nodes += sum(1 + sum(len(region.nodes) for region in node.regions) for node in segment.nodes)
        if nodes > MOST_NODES:
            break
        try:
            calls[segment] = NativeCall(segment, module, vector_bytes, shared)
        except NotNativeError:
            continue
        except Exception as error:  # a program that has been running well must not stop for a fault of ours
            if settings.verify_passes:
                raise
            warnings.warn(
                f"msnb failed to make native code, and stays on NumPy: {error!r}", RuntimeWarning, 2
            )
    return module, calls
