"""Writes the kernel for everything but products: one pass over a shape, a vector at a time."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msnb.backends.llvm.kernels.nests import (
    Axis,
    Widths,
    arguments,
    axes_of,
    block_numbers,
    bounds_of,
    count_blocks,
    merged,
    split_outwards,
)
from msnb.backends.llvm.kernels.picks import BEYOND_THE_CACHE, Picks
from msnb.backends.llvm.kernels.terms import Formula, Source, computed, sources_in, terms_in
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import Buffer, Picked, View
from msnb.backends.llvm.registers.elements import REDUCERS, Literal, Reducer
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.flow import (
    LINE_BYTES,
    Index,
    Pointer,
    Vars,
    from_lanes,
    lane,
    narrowed,
    on_the_stack,
    repeat,
    shuffled,
    transposed,
    whole_lanes,
    widened,
)
from msnb.backends.lowering import Sizes
from msnb.ir import dtypes

TASK_ELEMENTS = 16_384
"""A task takes some microseconds, which is several times what it costs to hand one to another thread."""

AHEAD_BYTES = 2048

LONG_AXIS = 65_536
"""Wider vectors take longer to compile, which only a long loop repays."""

LEAST_REDUCED = 16
"""A task that reduces leaves partial results, and should leave far fewer of them than it read elements."""

LONGEST_RUN = 1024
"""The most terms that one lane adds up in float32. Each is rounded to the precision of the total so far."""

FEW_OPERANDS = 12
"""Inputs and outputs. With more, two registers for each would be more than there are."""

SQUARE_SIDE, LEAST_TRANSPOSED = 256, 1 << 13


@dataclass(frozen=True)
class Total:
    """A result that is reduced. Its view has size 1 on the reduced axes."""

    view: View
    reducer: Reducer

    def held_as(self, terms: int) -> Any:
        """The dtype of the registers, if each lane takes in this many terms."""
        is_long_sum = self.reducer is REDUCERS["sum"] and terms > LONGEST_RUN
        return dtypes.float64.dtype if is_long_sum and dtypes.is_float(self.view.dtype) else self.view.dtype


Target = View | Picked | Total


def views_of(operand: Source | Target) -> list[View]:
    """Those that it needs pointers to. A constant number is written in the code instead."""
    if isinstance(operand, Picked):
        return [operand.view, operand.offsets]
    if isinstance(operand, Total):
        return [operand.view]
    return [operand] if operand.literal is None else []


class _Place(NamedTuple):
    """Of an operand: so many elements on from one of the kernel's pointers."""

    slot: int
    offset: int = 0


class Sweep:
    def __init__(
        self,
        plan: Plan,
        shape: Sizes,
        results: Sequence[Formula],
        outputs: Sequence[Target],
        reduced: Collection[int],
        serial: Collection[int],
        where: View | None,
    ) -> None:
        self.plan, self.code, self.results, self.outputs = plan, plan.emitter(), results, outputs
        self.views: list[View] = []
        sources = sources_in(results)
        self.inputs = dict(zip(sources, self.places_of(sources)))
        self.where = self.places_of([where])[0].slot if where else None
        self.first_output = len(self.views)
        self.places = self.places_of(outputs)
        self.totals = {
            place.slot: each for place, each in zip(self.places, outputs) if isinstance(each, Total)
        }
        operands = zip((*sources, *outputs), (*self.inputs.values(), *self.places))
        self.picked = [place.slot for each, place in operands if isinstance(each, Picked)]
        self.is_light = len(outputs) + sum(map(len, map(views_of, sources))) <= FEW_OPERANDS
        axes = axes_of(shape, self.views)
        for index, axis in enumerate(axes):
            axis.is_reduced, axis.is_serial = bool(self.totals) and index in reduced, index in serial
        self.axes = self.in_memory_order(axes) or [Axis(1, (0,) * len(self.views))]
        self.vector = self.axes[-1]
        self.vector.tile = min(self.lanes(), self.vector.size)
        self.squares: dict[_Place, Pointer] = {}  # for each input that is transposed: where that is done
        if self.tile_transposition():
            split_outwards(self.axes[-1:], SQUARE_SIDE)
            split_outwards(self.axes[:-1], TASK_ELEMENTS * (1 + bool(self.squares)) // self.axes[-1].share)
        elif not plan.is_in_a_task:
            split_outwards(self.axes, TASK_ELEMENTS // (1 + len(outputs) // 3), LEAST_REDUCED)

    def places_of(self, operands: Sequence[Source | Target]) -> list[_Place]:
        """Views that lie side by side share a pointer, since a processor has registers for only a dozen."""
        places, shared = [], dict[tuple[Any, ...], int]()
        for operand in operands:
            slot, offset = len(self.views), 0
            if isinstance(operand, View) and operand.literal is None:
                slot = shared.setdefault((operand.buffer, operand.dtype, operand.strides), slot)
                if slot < len(self.views):
                    offset = operand.start - self.views[slot].start
            self.views += views_of(operand) if slot == len(self.views) else []
            places.append(_Place(slot, offset))
        return places

    # Choosing the loops

    def in_memory_order(self, axes: list[Axis]) -> list[Axis]:
        """That of the largest operand, and an output if there is a tie. The vectors take the last axis."""
        spans = [math.prod(axis.size for axis in axes if axis.strides[i]) for i in range(len(self.views))]
        leader = max(reversed(range(len(spans))), key=spans.__getitem__)
        if self.picked:  # of two writes to one place the later must stay, so a scatter keeps its order
            return merged(axes)
        axes = merged(sorted(axes, key=lambda axis: -(abs(axis.strides[leader]) or math.inf)))
        if len(axes) > 1 and axes[-1].size < 4:
            longer = [axis for axis in axes if axis.size >= 8 and not axis.is_reduced and not axis.is_serial]
            if longer and (axes[-1].is_reduced or axes[-1].is_serial):  # such as a pooling's window
                axes.remove(longer[-1])
                axes.append(longer[-1])
        return axes

    def lanes(self) -> int:
        """Several registers' worth if the loads are plain and few: the processor can then overlap them.

        In a formula such as `tanh` each step waits for the one before, and it takes four to fill the waits.
        """
        strides = self.vector.strides
        for (slot, _), target in zip(self.places, self.outputs):
            if isinstance(target, Picked) and strides[slot + 1]:
                return 1  # two lanes could pick one place
        register = self.plan.vector_bytes // max(4, *(view.dtype.itemsize for view in self.views))
        is_plain = set(strides) <= {0, 1} and not any(isinstance(each, Picked) for each in self.inputs)
        if not is_plain or not self.is_light:
            return register
        if self.vector.size >= LONG_AXIS and not self.totals:
            return 4 * register
        return register if self.vector.size % (2 * register) == register else 2 * register

    def tile_transposition(self) -> bool:
        """If a vector takes one element from each of many cache lines, use up those lines before going on.

        Where that is worth the code, whole squares are loaded and transposed in registers.
        """
        apart = [slot for slot, stride in enumerate(self.vector.strides) if abs(stride) >= 4]
        across = next((x for x in self.axes[:-1] if any(x.strides[slot] == 1 for slot in apart)), None)
        if across is None or self.totals or any(axis.is_serial for axis in self.axes):
            return False
        self.axes.remove(across)
        self.axes.append(across)
        places = [place for source, place in self.inputs.items() if views_of(source) and place.slot in apart]
        places = [place for place in places if across.strides[place.slot] == 1]
        is_large = math.prod(axis.size for axis in self.axes) >= LEAST_TRANSPOSED
        if places and is_large and not self.picked and min(across.size, self.vector.size) >= 4:
            across.tile = min(across.size, whole_lanes(self.vector.tile))
            for place in places:
                dtype = self.views[place.slot].dtype
                self.squares[place] = on_the_stack(self.code, dtype, across.tile * self.vector.tile)
            self.axes[-2:] = across, self.vector  # the other operands are still read and written in order
        return True

    # Writing them

    def launch(self) -> list[tuple[View, Total]]:
        """Tasks that share a total each write their own. This gives those, which remain to be combined."""
        task, pointers = arguments(self.code, self.views)
        numbers = block_numbers(self.axes, task)
        self.bounds = bounds_of(numbers)
        parts = count_blocks([axis for axis in self.axes if axis.is_reduced])
        if parts > 1:
            self.write_partial_totals(parts, numbers, pointers)
        kept = [axis for axis in self.axes if not axis.is_reduced]
        in_order = kept + [axis for axis in self.axes if axis.is_reduced]
        self.picks = Picks(self.views, self.picked, self.where, in_order, self.vector)
        body = self.one_total_each if self.totals else self.one_tile
        self.picks.nest(kept, self.bounds, pointers, {}, (), body)
        cost = sum(term.cost for term in terms_in(self.results)) + 4 * len(self.views)
        work = math.prod(axis.share for axis in self.axes) * (1 + cost // 24)
        reads, writes = self.views[: self.first_output], self.views[self.first_output :]
        step = self.plan.launch(self.code, reads, writes, count_blocks(self.axes), work)
        is_shifted = any(place.offset for place in (*self.inputs.values(), *self.places))
        step.is_pointwise = not self.picked and not is_shifted
        return [(self.views[slot], total) for slot, total in self.totals.items() if parts > 1]

    def write_partial_totals(self, parts: int, numbers: dict[Axis, Var], pointers: list[Pointer]) -> None:
        part: Index = 0
        for axis, number in numbers.items():
            part = number + part * axis.blocks if axis.is_reduced else part
        for slot, total in self.totals.items():
            self.views[slot] = one_for_each(parts, total.view)
            pointers[slot] = pointers[slot].moved(part, self.views[slot].strides[0])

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
            for each in self.totals.values()
        ]
        results = self.picks.nest(reduced, self.bounds, pointers, widths, start, self.one_vector)
        for (slot, total), result in zip(self.totals.items(), results):
            result = _across_lanes(result, total.reducer) if is_across_lanes else narrowed(result, lanes)
            pointers[slot].store(result.to(total.view.dtype), self.vector.strides[slot])
        return ()

    def one_tile(self, pointers: Sequence[Pointer], widths: Widths, _: Vars) -> Vars:
        """One vector; or if inputs are transposed, a square of them."""
        if not self.squares:
            return self.one_vector(pointers, widths, ())
        across, lanes = self.axes[-2], widths[self.vector]
        for (slot, offset), square in self.squares.items():
            starts = [pointers[slot].moved(offset + i * self.vector.strides[slot]) for i in range(lanes)]
            columns = transposed([start.load_padded(widths[across]) for start in starts])
            for index, vector in enumerate(columns[: widths[across]]):
                square.moved(index, lanes).store(vector)
            for start in starts:
                start.prefetch(2 * LINE_BYTES - 1, cache=2)

        def one_row(index: Index, _: Vars) -> Vars:
            moved = [pointer.moved(index, stride) for pointer, stride in zip(pointers, across.strides)]
            for pointer, stride in zip(moved, self.vector.strides):
                if stride == 1:  # the processor does not follow so many short rows by itself
                    pointer.prefetch(3 * LINE_BYTES, cache=2)
            return self.one_vector(moved, widths, (), index)

        return repeat(self.code, 0, widths[across], one_row, ())

    def one_vector(self, pointers: Sequence[Pointer], widths: Widths, carried: Vars, row: Index = 0) -> Vars:
        loaded = {source: self.load(source, pointers, widths[self.vector], row) for source in self.inputs}
        totals: list[Var] = []
        for target, (slot, offset), result in zip(self.outputs, self.places, computed(self.results, loaded)):
            if isinstance(target, Total):
                so_far = carried[len(totals)]
                result = widened(result.to(so_far.dtype), so_far.lanes, target.reducer.identity(result.dtype))
                totals.append(target.reducer.combine(so_far, result))
            elif isinstance(target, Picked):
                self.picked_place(pointers, slot).store(result, self.vector.strides[slot])
            else:
                self.ask_ahead(start := pointers[slot].moved(offset), slot, result.lanes)
                start.store(result, self.vector.strides[slot])
        return totals

    def picked_place(self, pointers: Sequence[Pointer], slot: int) -> Pointer:
        return pointers[slot] if slot in self.picks.found else pointers[slot].moved(pointers[slot + 1].load())

    def ask_ahead(self, start: Pointer, slot: int, lanes: int) -> None:
        """The processor does so by itself, but not far enough for a long body, nor beyond a page."""
        is_streaming = self.vector.strides[slot] == 1 and self.is_light and not self.squares
        if is_streaming and self.views[slot].buffer.bytes >= BEYOND_THE_CACHE:
            for distance in range(0, lanes * start.stored.itemsize, LINE_BYTES):
                start.prefetch(AHEAD_BYTES + distance, cache=2)

    def load(self, source: Source, pointers: Sequence[Pointer], lanes: int, row: Index) -> Var:
        slot, offset = place = self.inputs[source]
        if isinstance(source, View):
            if (number := source.literal) is not None:
                return Literal(self.code, source.dtype, lanes, number)
            if place in self.squares:
                return self.squares[place].moved(row, lanes).load(lanes)
            start = pointers[slot].moved(offset)
            self.ask_ahead(start, slot, lanes)
            return start.load(lanes, self.vector.strides[slot])
        (start, offsets), (stride, offsets_stride) = (
            pointers[slot : slot + 2],
            self.vector.strides[slot : slot + 2],
        )
        if not offsets_stride or slot in self.picks.found:
            return self.picked_place(pointers, slot).load(lanes, stride)
        places = (start.moved(i, stride).moved(offsets.moved(i, offsets_stride).load()) for i in range(lanes))
        return from_lanes([place.load() for place in places])


def _across_lanes(vector: Var, reducer: Reducer) -> Var:
    while vector.lanes > 1:
        half = vector.lanes // 2
        low, high = (shuffled(vector, vector, range(start, start + half)) for start in (0, half))
        vector = reducer.combine(low, high)
    return lane(vector, 0)


def one_for_each(count: int, view: View) -> View:
    """A new buffer, with so many views like this one along a first axis."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(view.shape, view.strides))
    buffer = Buffer(count * span * view.dtype.itemsize)
    return View(buffer, view.dtype, (count, *view.shape), (span, *view.strides))
