"""The kernel for everything but products: one pass over a shape, a vector at a time.

It loads its inputs, applies a body to them in registers, and stores or reduces each result. A fused group,
a copy, a gather, a softmax and a pooling are all this kernel, with other bodies and other strides.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.backends.llvm.kernels.nests import (
    Axis,
    Widths,
    arguments,
    axes_of,
    block_numbers,
    bounds_of,
    count_blocks,
    merged,
    nest,
    split_outwards,
)
from msnb.backends.llvm.plans.steps import Move, Plan
from msnb.backends.llvm.plans.views import Buffer, Picked, Sizes, View, common_order, constant_view, new_view
from msnb.backends.llvm.registers.elements import REDUCERS, Literal, Reducer
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.flow import (
    Index,
    Pointer,
    Vars,
    from_lanes,
    lane,
    narrowed,
    shuffled,
    whole_lanes,
    widened,
)
from msnb.ir import dtypes

TASK_ELEMENTS = 16_384
"""A task takes some microseconds, which is several times what it costs to hand one to another thread."""

BEYOND_THE_CACHE = 1 << 20
"""A reduction does so little with each element that, on more bytes than this, it waits for memory."""

LEAST_REDUCED = 16
"""A task that reduces leaves partial results, and should leave far fewer of them than it read elements."""

LONGEST_RUN = 1024
"""The most terms that one lane adds up in float32. Each is rounded to the precision of the total so far."""


@dataclass(frozen=True)
class Total:
    """A result that is reduced. Its view has size 1 on the reduced axes."""

    view: View
    reducer: Reducer

    def held_as(self, terms: int) -> Any:
        """The dtype of the registers, if each lane takes in this many terms."""
        is_long_sum = self.reducer is REDUCERS["sum"] and terms > LONGEST_RUN
        return dtypes.float64.dtype if is_long_sum and dtypes.is_float(self.view.dtype) else self.view.dtype


Source = View | Picked
Target = View | Picked | Total


def run_loop(
    plan: Plan,
    shape: Sizes,
    body: Callable[..., Vars],
    inputs: Sequence[Source],
    outputs: Sequence[Target],
    reduced: Collection[int] = (),
    serial: Collection[int] = (),
) -> None:
    """`outputs = body(*inputs)` at each place in `shape`. One task walks the `serial` axes, in order."""
    if 0 not in shape:  # no tensor here is empty, but the part that a subscript writes can be
        _Loop(plan, shape, body, inputs, outputs, reduced, serial).launch()


def mapped(plan: Plan, function: Callable[..., Var], dtype: Any, shape: Sizes, *inputs: View) -> View:
    result = new_view(dtype, shape, common_order(shape, inputs))
    run_loop(plan, shape, lambda *values: [function(*values)], inputs, [result])
    return result


def new_total(name: str, dtype: Any, shape: Sizes, axes: Collection[int], order: Sizes) -> Total:
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return Total(new_view(dtype, kept, order), REDUCERS[name])


def reduce(
    plan: Plan, name: str, axes: Collection[int], function: Callable[..., Var], dtype: Any, *inputs: View
) -> View:
    """The sum, max, ... of `function(*inputs)` over some axes of the first input, which stay with size 1."""
    shape = inputs[0].shape
    total = new_total(name, dtype, shape, axes, common_order(shape, inputs))
    run_loop(plan, shape, lambda *values: [function(*values)], inputs, [total], axes)
    return total.view


def copy(plan: Plan, target: View, source: View) -> None:
    source = source.stretched(target.shape)
    if source == target or not target.size:
        return
    if source.strides == target.strides and source.is_dense and source.literal is None:
        plan.add(Move([source], [target]))
    else:
        run_loop(plan, target.shape, lambda value: [value], [source], [target])


def copied(plan: Plan, source: View, order: Sequence[int] = ()) -> View:
    """A copy that nothing else uses: in C's order, unless another is given."""
    result = new_view(source.dtype, source.shape, order)
    copy(plan, result, source)
    return result


def filled(plan: Plan, number: float, dtype: Any, shape: Sizes, order: Sequence[int] = ()) -> View:
    return copied(plan, constant_view(number, dtype).stretched(shape), order)


def reshape(plan: Plan, view: View, *shape: int) -> View:
    try:
        return view.reshaped(*shape)
    except ValueError:
        return copied(plan, view).reshaped(*shape)


def _parts(operand: Source | Target) -> list[View]:
    """The views that an operand needs pointers to. A constant number is written in the code instead."""
    if isinstance(operand, Picked):
        return [operand.view, operand.offsets]
    if isinstance(operand, Total):
        return [operand.view]
    return [operand] if operand.literal is None else []


class _Loop:
    def __init__(
        self,
        plan: Plan,
        shape: Sizes,
        body: Callable[..., Vars],
        inputs: Sequence[Source],
        outputs: Sequence[Target],
        reduced: Collection[int],
        serial: Collection[int],
    ) -> None:
        self.plan, self.body, self.inputs, self.outputs = plan, body, inputs, outputs
        self.code = plan.emitter()
        self.totals = [each for each in outputs if isinstance(each, Total)]
        self.views: list[View] = []
        self.slots: list[int] = []  # for each input and then each output: the position of its first pointer
        for operand in (*inputs, *outputs):
            self.slots.append(len(self.views))
            self.views += _parts(operand)
        self.total_slots = [
            slot for slot, each in zip(self.slots[len(inputs) :], outputs) if isinstance(each, Total)
        ]
        axes = axes_of(shape, self.views)
        for index, axis in enumerate(axes):
            axis.is_reduced, axis.is_serial = index in reduced, index in serial
        self.axes = self.in_memory_order(axes, shape) or [Axis(1, (0,) * len(self.views))]
        self.vector = self.axes[-1]
        self.vector.tile = min(self.lanes(), self.vector.size)
        self.tile_transposition()
        split_outwards(self.axes, TASK_ELEMENTS, LEAST_REDUCED)

    # Choosing the loops

    def in_memory_order(self, axes: list[Axis], shape: Sizes) -> list[Axis]:
        """That of the largest operand, and an output if there is a tie. The vectors take the last axis."""
        spans = [math.prod(axis.size for axis in axes if axis.strides[i]) for i in range(len(self.views))]
        leader = max(reversed(range(len(spans))), key=spans.__getitem__)
        is_picked = any(isinstance(each, Picked) for each in (*self.inputs, *self.outputs))
        if not is_picked:  # of two writes to one place the later must stay, so a scatter keeps its order
            axes = sorted(axes, key=lambda axis: -(abs(axis.strides[leader]) or math.inf))
        axes = merged(axes)
        if len(axes) > 1 and axes[-1].size < 4 and not is_picked:
            longer = [axis for axis in axes if axis.size >= 8 and not axis.is_reduced and not axis.is_serial]
            if longer and (axes[-1].is_reduced or axes[-1].is_serial):  # such as a pooling's window
                axes.remove(longer[-1])
                axes.append(longer[-1])
        return axes

    def lanes(self) -> int:
        """Two registers' worth if the loads are plain, since the processor can then overlap the two."""
        strides = self.vector.strides
        for slot, target in zip(self.slots[len(self.inputs) :], self.outputs):
            if isinstance(target, Picked) and strides[slot + 1]:
                return 1  # two lanes could pick one place
        register = self.plan.vector_bytes // max(4, *(view.dtype.itemsize for view in self.views))
        is_plain = set(strides) <= {0, 1} and not any(isinstance(each, Picked) for each in self.inputs)
        return 2 * register if is_plain and self.vector.size % (2 * register) != register else register

    def tile_transposition(self) -> None:
        """If a vector takes one element from each of many cache lines, use up those lines before going on."""
        across = [index for index, stride in enumerate(self.vector.strides) if abs(stride) >= 16]
        if self.totals or any(axis.is_serial for axis in self.axes):
            return
        for axis in self.axes[:-1]:
            if any(axis.strides[index] == 1 for index in across):
                self.axes.remove(axis)
                self.axes.append(axis)
                return

    # Writing them

    def launch(self) -> None:
        task, pointers = arguments(self.code, self.views)
        numbers = block_numbers(self.axes, task)
        self.bounds = bounds_of(numbers)
        parts = count_blocks([axis for axis in self.axes if axis.is_reduced])
        if parts > 1:
            self.write_partial_totals(parts, numbers, pointers)
        kept = [axis for axis in self.axes if not axis.is_reduced]
        nest(kept, self.bounds, pointers, {}, (), self.one_total_each)
        first_output = self.slots[len(self.inputs)]
        elements = math.prod(axis.share for axis in self.axes)
        slow_calls = sum("@lanes." in line for line in self.code.lines)  # of the C library, lane by lane
        work = elements * (1 + len(self.code.lines) // 32 + 16 * slow_calls)
        reads, writes = self.views[:first_output], self.views[first_output:]
        step = self.plan.launch(self.code, reads, writes, count_blocks(self.axes), work)
        step.is_pointwise = not any(isinstance(each, Picked) for each in (*self.inputs, *self.outputs))
        if parts > 1:
            for slot, total in zip(self.total_slots, self.totals):
                partial = self.views[slot]
                run_loop(self.plan, partial.shape, lambda value: [value], [partial], [total], reduced=[0])

    def write_partial_totals(self, parts: int, numbers: dict[Axis, Var], pointers: list[Pointer]) -> None:
        """Tasks that share a total each write their own, and a second loop combines those in order."""
        part: Index = 0
        for axis, number in numbers.items():
            part = number + part * axis.blocks if axis.is_reduced else part
        for slot in self.total_slots:
            view = self.views[slot]
            shape, strides = (parts, *view.shape), (view.size, *view.strides)
            self.views[slot] = View(Buffer(parts * view.bytes), view.dtype, shape, strides)
            pointers[slot] = pointers[slot].moved(part, view.size)

    def one_total_each(self, pointers: Sequence[Pointer], widths: Widths, _: Vars) -> Vars:
        """The reduced loops run inside the others, so that the totals can stay in registers."""
        is_across_lanes = self.vector.is_reduced
        lanes = self.vector.tile if is_across_lanes else widths[self.vector]
        reduced = [axis for axis in self.axes if axis.is_reduced]
        terms = math.prod(axis.share // axis.tile for axis in reduced)
        start = [
            self.code.constant(
                each.reducer.identity(each.view.dtype), each.held_as(terms), whole_lanes(lanes)
            )
            for each in self.totals
        ]
        results = nest(reduced, self.bounds, pointers, widths, start, self.one_vector)
        for slot, total, result in zip(self.total_slots, self.totals, results):
            result = _across_lanes(result, total.reducer) if is_across_lanes else narrowed(result, lanes)
            pointers[slot].store(result.to(total.view.dtype), self.vector.strides[slot])
        return ()

    def one_vector(self, pointers: Sequence[Pointer], widths: Widths, carried: Vars) -> Vars:
        lanes = widths[self.vector]
        values = [self.load(source, slot, pointers, lanes) for source, slot in zip(self.inputs, self.slots)]
        totals: list[Var] = []
        for target, slot, result in zip(self.outputs, self.slots[len(self.inputs) :], self.body(*values)):
            if isinstance(target, Total):
                so_far = carried[len(totals)]
                result = widened(result.to(so_far.dtype), so_far.lanes, target.reducer.identity(result.dtype))
                totals.append(target.reducer.combine(so_far, result))
            elif isinstance(target, Picked):
                pointers[slot].moved(pointers[slot + 1].load()).store(result, self.vector.strides[slot])
            else:
                pointers[slot].store(result, self.vector.strides[slot])
        return totals

    def load(self, source: Source, slot: int, pointers: Sequence[Pointer], lanes: int) -> Var:
        if isinstance(source, View):
            if (number := source.literal) is not None:
                return Literal(self.code, source.dtype, lanes, number)
            if self.totals and self.vector.strides[slot] == 1 and source.buffer.bytes >= BEYOND_THE_CACHE:
                pointers[slot].prefetch(1024 if self.vector.is_reduced else 256)
            return pointers[slot].load(lanes, self.vector.strides[slot])
        (start, offsets), (stride, offsets_stride) = (
            pointers[slot : slot + 2],
            self.vector.strides[slot : slot + 2],
        )
        if not offsets_stride:
            return start.moved(offsets.load()).load(lanes, stride)
        places = (start.moved(i, stride).moved(offsets.moved(i, offsets_stride).load()) for i in range(lanes))
        return from_lanes([place.load() for place in places])


def _across_lanes(vector: Var, reducer: Reducer) -> Var:
    while vector.lanes > 1:
        half = vector.lanes // 2
        low, high = (shuffled(vector, vector, range(start, start + half)) for start in (0, half))
        vector = reducer.combine(low, high)
    return lane(vector, 0)
