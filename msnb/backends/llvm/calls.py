"""A segment as something that Python can call: with arrays in, and arrays out."""

from __future__ import annotations

import dataclasses
import operator
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.backends.calls import note_interrupt
from msnb.backends.lifetimes import FREED_FROM_BYTES
from msnb.backends.llvm.copies import WORK_OF_PYTHON, loses_by_its_results
from msnb.backends.llvm.entry import Status, add_entry, places_in, table_of_forms
from msnb.backends.llvm.machine import has_room, load
from msnb.backends.llvm.module import Module
from msnb.backends.llvm.planning import SegmentPlan
from msnb.backends.llvm.plans.steps import Frame, walk
from msnb.backends.llvm.plans.views import Home, NotNativeError, View, dense_strides
from msnb.backends.llvm.scratch import FIRST_FRAME_BYTES, FRAMES_WORD, IDLE, NEEDED_WORD, PLACE_WORD, Scratch
from msnb.backends.llvm.segments import saving
from msnb.backends.lowering import Sizes
from msnb.backends.python.segment import Segment
from msnb.backends.work import LOWERING_A_NODE, PLANNING_A_STEP, InPieces, all_at_once, work_of_compiling
from msnb.context import settings
from msnb.core import saved
from msnb.core.data import Array
from msnb.core.parameter import Parameter
from msnb.ir.graph import tick
from msnb.ir.source import NOWHERE
from msnb.ir.types import NumberType, RefType

MOST_NODES = 20_000
"""Of one graph. Compiling more would take too many seconds, so the segments after that stay with NumPy."""

ELEMENTS_COPIED = 2000
"""In the time of one small NumPy operation, from a transposed view."""

MOST_VARIANTS = 3
"""Of one call, for inputs that keep coming with other strides than it was made for."""

CALLS_OF_REST = 16
"""After a call has found too little memory, so many are left to NumPy before it tries again."""


def _picker(positions: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """Always gives a sequence, which `itemgetter` by itself does only for two positions or more."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


class NativeCall:
    function: Callable[[tuple[Any, ...]], int]

    def __init__(self, segment: Segment, plan: SegmentPlan, module: Module, graph: int) -> None:
        """Adds the segment's function to the module. The plan is not kept. `graph` tells whose call it is."""
        self.segment, self.name, self.graph, self.number = segment, segment.name, graph, tick()
        if loses_by_its_results(plan):
            raise NotNativeError
        self.inputs, self.forms = plan.inputs, table_of_forms(plan.inputs)
        self.takes_scalars = any(
            not view.shape and not isinstance(value.type, RefType)
            for value, view in zip(segment.inputs, self.inputs)
        )
        # What only goes on to the next nodes is freed by them. Kept, all those of a graph would add up.
        lasting = {view for value, view in zip(segment.outputs, plan.results) if value in segment.lasting}
        is_recycled = {view: view in lasting or view.bytes < FREED_FROM_BYTES for view in plan.outputs}
        recycled, fresh = (
            [view for view in plan.outputs if is_recycled[view] is each] for each in (True, False)
        )
        self.recycled, self.fresh = (
            [(view.shape, view.dtype) for view in each] for each in (recycled, fresh)
        )
        arrays = [*self.inputs, *recycled, *fresh]
        positions = {view: position for position, view in enumerate(arrays)}
        results = [(value, positions[view]) for value, view in zip(segment.outputs, plan.results)]
        refs = set(segment.stored_by_the_call)
        stored = [position for value, position in results if value in refs]
        given = [(value, position) for value, position in results if value not in refs]
        self.pick_results = _picker([position for _, position in given])
        self.numbers = [i for i, (value, _) in enumerate(given) if isinstance(value.type, NumberType)]
        self.places = [step.node.source if step.node else NOWHERE for step in places_in(plan.steps)]
        saves = any(isinstance(step, Frame) for step in walk(plan.steps))
        self.least_memory = plan.workspace_bytes, FIRST_FRAME_BYTES * saves
        self.workspace_bytes, self.frame_bytes = self.least_memory  # these grow to what calls have needed
        self.resting = self.lost_by_strides = 0
        self.most_to_copy = max(saving(segment.nodes) * ELEMENTS_COPIED, 1 << 12)
        self.variants: dict[tuple[Sizes, ...], NativeCall | None] = {}
        used = dict.fromkeys(view.buffer for step in walk(plan.steps) for view in step.reads)
        constants = [buffer for buffer in used if buffer.home is Home.CONSTANT]
        self.constants = [buffer.holder for buffer in constants]
        add_entry(module, self.name, plan.steps, [*(view.buffer for view in arrays), *constants], stored)

    def __call__(self, *data: Any, into: tuple[Parameter, ...] = ()) -> Sequence[Any] | None:
        """The results; or None, with nothing changed, if NumPy must do this after all.

        `into` has the Parameters that the call assigns itself: see `Segment.stored_by_the_call`.
        """
        if self.resting:
            self.resting -= 1
            return None
        try:
            scratch = IDLE.pop()
        except IndexError:  # the first call, or another thread has it
            scratch = Scratch()
        if self.takes_scalars:  # they may be Python's or NumPy's
            data = (*map(np.asarray, data),)
        try:
            outputs = scratch.arrays_for(self.number, self.graph, self.recycled)
            if self.fresh:
                outputs = [*outputs, *(np.empty(*form) for form in self.fresh)]
            while True:
                if scratch.workspace_bytes < self.workspace_bytes:
                    scratch.grow_workspace(self.workspace_bytes)
                if self.frame_bytes and scratch.frames_for != (self.frame_bytes, saved.limit.max_saved_bytes):
                    self._provide_frames(scratch)
                arrays = (*data, *outputs, *self.constants, scratch.workspace, scratch.frames, self.forms)
                if not (status := self.function(arrays + into)):
                    break
                del arrays  # the memory in it may be about to grow
                if status == Status.MISFIT and (variant := self._variant_for(data)):
                    IDLE[:] = [scratch]
                    return variant(*data, into=into)
                if status == Status.MISFIT:
                    data = self._made_to_fit(data)
                if not (data if status == Status.MISFIT else self._grew(scratch, status)):
                    self._give_up(scratch)
                    return None
        except MemoryError:  # NumPy takes its memory piece by piece, and may yet fit
            self.resting = CALLS_OF_REST
            self._give_up(scratch=None)
            return None
        except KeyboardInterrupt as interrupt:
            place = scratch.frames[PLACE_WORD]
            note_interrupt(interrupt, self.places[place] if place < len(self.places) else NOWHERE)
            raise
        results = self.pick_results(arrays)
        scratch.calls_left -= 1
        if scratch.calls_left and not IDLE:
            IDLE.append(scratch)
        if self.numbers:
            return [each.item() if index in self.numbers else each for index, each in enumerate(results)]
        return results

    # Memory

    def _provide_frames(self, scratch: Scratch) -> None:
        limit = saved.limit.max_saved_bytes  # it may have been lowered
        if scratch.frames.nbytes < min(self.frame_bytes, limit):
            scratch.grow_frames(max(min(self.frame_bytes, limit), FIRST_FRAME_BYTES))
        scratch.frames[FRAMES_WORD] = min(scratch.frames.nbytes, limit)
        scratch.frames_for = self.frame_bytes, limit

    def _grew(self, scratch: Scratch, status: int) -> bool:
        """Whether the call stopped for want of memory, and may start again with more."""
        if status == Status.OUT_OF_WORKSPACE:
            self.workspace_bytes = int(scratch.frames[NEEDED_WORD])
            return True
        if status == Status.OUT_OF_FRAMES:
            self.frame_bytes = 2 * (size := int(scratch.frames[FRAMES_WORD]))
            return bool(size < saved.limit.max_saved_bytes)  # else NumPy may fit. If not, it says so
        return False

    def _give_up(self, scratch: Scratch | None) -> None:
        """NumPy will need memory of its own."""
        self.workspace_bytes, self.frame_bytes = self.least_memory
        if scratch and scratch.bytes <= 4 * FIRST_FRAME_BYTES:
            IDLE[:] = [scratch]

    # Inputs that lie otherwise than was foreseen

    def _misfits(self, arrays: Sequence[Array]) -> list[int] | None:
        """The positions of those with other strides. None if they differ in more than that."""
        if [(array.shape, array.dtype) for array in arrays] != [(x.shape, x.dtype) for x in self.inputs]:
            return None
        return [index for index, view in enumerate(self.inputs) if _strides(arrays[index]) != view.strides]

    def _elements_to_copy(self, arrays: Sequence[Array], misfits: list[int]) -> int:
        """In every call. A Parameter that this call assigns is copied only once."""
        inputs, outputs = self.segment.inputs, self.segment.outputs
        return sum(arrays[index].size for index in misfits if inputs[index] not in outputs)

    def _variant_for(self, data: Sequence[Any]) -> NativeCall | None:
        """Code for these very strides, once copying has cost as much as compiling that will."""
        arrays = [*map(np.asarray, data)]
        key = (*(array.strides for array in arrays),)
        if key in self.variants or len(self.variants) >= MOST_VARIANTS:
            return self.variants.get(key)
        if not (misfits := self._misfits(arrays)) or any(_strides(arrays[i]) is None for i in misfits):
            return None
        self.lost_by_strides += WORK_OF_PYTHON + self._elements_to_copy(arrays, misfits)
        if self.lost_by_strides < work_of_compiling(_node_count(self.segment)) or not has_room():
            return None
        machine = load()
        assert machine is not None
        strides = {value: _strides(array) or () for value, array in zip(self.segment.inputs, arrays)}
        segment = dataclasses.replace(self.segment, strides=strides)
        module, calls = all_at_once(write_module([segment], machine.vector_bytes))
        for call in link(module, calls).values():
            call.graph = self.graph
        self.variants[key], self.lost_by_strides = next(iter(calls.values()), None), 0
        return self.variants[key]

    def _made_to_fit(self, data: Sequence[Any]) -> tuple[Array, ...]:
        """Views become copies. Empty if that is not enough, or would take longer than the call saves."""
        arrays = [*map(np.asarray, data)]
        misfits = self._misfits(arrays)
        if misfits is None or not all(_is_plain(self.inputs[index]) for index in misfits):
            return ()
        if self._elements_to_copy(arrays, misfits) > self.most_to_copy:
            return ()
        for index in misfits:
            arrays[index] = np.array(arrays[index], order="C")
        # An equal dtype may be another object, and native code knows it by its address.
        return tuple(array.view(array.dtype.name) for array in arrays)


def _strides(array: Array) -> Sizes | None:
    """As a View has them. None if they are no whole numbers of elements."""
    strides = [stride if size > 1 else 0 for size, stride in zip(array.shape, array.strides)]
    if any(stride % array.itemsize for stride in strides):
        return None
    return tuple(stride // array.itemsize for stride in strides)


def _is_plain(view: View) -> bool:
    return view.strides == dense_strides(view.shape, range(len(view.shape)))


def _node_count(segment: Segment) -> int:
    return sum(1 for node in segment.nodes for _ in node.walk())


Written = tuple[Module, dict[Segment, NativeCall]]


def write_module(segments: Sequence[Segment], vector_bytes: int) -> InPieces[Written]:
    module, graph, nodes = Module(), tick(), 0
    calls: dict[Segment, NativeCall] = {}
    for segment in segments:
        if (nodes := nodes + _node_count(segment)) > MOST_NODES:
            break
        try:
            yield _node_count(segment) * LOWERING_A_NODE
            plan = yield from SegmentPlan(segment, vector_bytes, module.declarations).finish()
            yield len(plan.steps) * PLANNING_A_STEP
            calls[segment] = NativeCall(segment, plan, module, graph)
        except (NotNativeError, MemoryError):
            continue
        except Exception as error:  # a program that has been running well must not stop for a fault of ours
            if settings.verify_passes:
                raise
            warnings.warn(
                f"msnb failed to make native code, and stays on NumPy: {error!r}", RuntimeWarning, 2
            )
    return module, calls


def link(module: Module, calls: dict[Segment, NativeCall]) -> dict[Segment, NativeCall]:
    """Compile the module, and give each call its function."""
    if calls and (machine := load()):
        code = machine.compile(*module.parts())
        weakref.finalize(code, IDLE.clear)  # it may have been the graph that needed so much
        for call in calls.values():
            call.function = code.function(call.name)
    return calls
