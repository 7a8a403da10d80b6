"""The kernel for products: matrix multiplication and convolution are both this, with other strides.

It holds a tile of the result in registers: with AVX-512, 6 rows of 4 vectors. For each step along the summed
axes it loads one row of `b` and one number of `a` for each row, so 10 loads feed 24 multiply-adds. All the
rest is there to have those loads find their data in the first cache. blocking.py chooses the sizes.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

from msnb.backends.llvm.kernels.blocking import (
    FAR_BYTES,
    OUT,
    PACKED_A,
    PACKED_B,
    SUMS,
    A,
    B,
    Blocking,
    share_of,
)
from msnb.backends.llvm.kernels.loops import combine
from msnb.backends.llvm.kernels.nests import (
    Axis,
    Bounds,
    Widths,
    arguments,
    block_numbers,
    block_range,
    bounds_of,
    count_blocks,
    nest,
)
from msnb.backends.llvm.kernels.prefetch import Prefetch
from msnb.backends.llvm.kernels.sweep import Total, one_for_each
from msnb.backends.llvm.plans.steps import Draft, Plan
from msnb.backends.llvm.plans.views import Home, View
from msnb.backends.llvm.registers.elements import REDUCERS
from msnb.backends.llvm.registers.emitter import Emitter, Var
from msnb.backends.llvm.registers.flow import (
    LINE_BYTES,
    Index,
    Pointer,
    Vars,
    as_var,
    divided,
    narrowed,
    repeat,
    transposed,
    when,
    whole_lanes,
    widened,
)
from msnb.backends.lowering import Sizes

Pointers = Sequence[Pointer]

LARGE_BYTES = 1 << 19
"""Operands larger than this are not in the core's own cache when the kernel starts."""

FEWEST_ROWS, FEWEST_ROWS_TO_PACK_FOR = 16, 256
"""In a part. With fewer, reading `b` or packing it would take a large share of the time."""


def contract(plan: Plan, out: View, a: View, b: View, shape: Sizes, summed: Sequence[int]) -> None:
    """`out` becomes the sum of `a * b` over some axes. All three broadcast to `shape`.

    Its last axis is the vectors': along it, `a` must not change and `out` must have stride 1.
    """
    is_large = sum(view.stored_bytes for view in (a, b, out)) > LARGE_BYTES
    plan.add(Product([a, b], [out], shape=shape, node=plan.node, summed=summed, is_large=is_large))


@dataclass(eq=False, kw_only=True)
class Product(Draft):
    summed: Sequence[int]
    is_large: bool  # as a whole, even if this is one part of it

    def write(self, plan: Plan) -> None:
        (a, b), [out] = self.reads, self.writes
        forms = tuple((view.dtype, view.shape, view.strides, view.buffer.home) for view in (a, b, out))
        key = forms, self.shape, tuple(self.summed), self.is_large, plan.is_in_a_task
        if key not in plan.products:  # equal layers have equal ones
            blocking = Blocking(plan, [a, b, out], self.shape, self.summed, self.is_large)
            plan.products[key] = blocking, *_Product(plan, blocking).written(a, b, _target(out, blocking))
        blocking, code, room = plan.products[key]
        target = _target(out, blocking)
        writes = [target, plan.scratch(room * blocking.itemsize)] if room else [target]
        plan.launch(code, [a, b], writes, blocking.tasks, blocking.work)
        if target is not out:
            combine(plan, [(target, Total(out, REDUCERS["sum"]))])

    def can_be_cut_to(self, shape: Sizes) -> bool:
        """Each part that has rows of its own reads all of `b` again, and may have to pack it."""
        if any(shape[axis] != self.shape[axis] for axis in (*self.summed, -1)):
            return False
        b = self.reads[1].stretched(self.shape)
        rows = [axis for axis, stride in enumerate(b.strides[:-1]) if not stride and axis not in self.summed]
        pitch = min((abs(b.strides[axis]) for axis in self.summed if b.strides[axis]), default=0)
        pitch, is_cached = pitch * b.dtype.itemsize, b.stored_bytes <= LARGE_BYTES
        lies_well = b.strides[-1] == 1 and (pitch <= 4 * LINE_BYTES or pitch < FAR_BYTES and is_cached)
        fewest = FEWEST_ROWS * (1 if is_cached else 2) if lies_well else FEWEST_ROWS_TO_PACK_FOR
        before, after = (math.prod(sizes[axis] for axis in rows) for sizes in (self.shape, shape))
        return after >= min(before, fewest)

    def on(self, shape: Sizes, reads: Sequence[View], writes: Sequence[View]) -> Product:
        return replace(self, shape=shape, reads=reads, writes=writes)


def _target(out: View, blocking: Blocking) -> View:
    return out if blocking.parts == 1 else one_for_each(blocking.parts, out)


class _Product:
    """A method for each level of loops, from the outermost in."""

    def __init__(self, plan: Plan, blocking: Blocking) -> None:
        self.code, self.blocking = plan.emitter(), blocking
        self.rows, self.columns, self.depth = blocking.rows[-1], blocking.columns, blocking.depth
        self.a, self.b = PACKED_A if blocking.packs_a else A, PACKED_B if blocking.packs_b else B
        self.zero = as_var(self.code, 0)
        self.fetches: dict[int, Prefetch] = {}  # by pointer: what the innermost loops are to ask for

    def written(self, a: View, b: View, out: View) -> tuple[Emitter, int]:
        """The code, and how many numbers it keeps in the scratch memory."""
        blocking = self.blocking
        # In a chain, the workspace is the task's own memory, and what lies there is in the cache already.
        self.at_hand = [
            slot
            for slot, view in ((B, b), (OUT, out))
            if blocking.is_alone and view.buffer.home is Home.WORKSPACE
        ]
        starts, room = blocking.lay_out_scratch()
        task, (*pointers, scratch) = arguments(self.code, [a, b, out, out])
        pointers += [scratch.moved(start) for start in starts if room]
        self.chunks: tuple[Index, Index] = 0, count_blocks(self.depth)
        if blocking.parts > 1:
            part, task = divided(task, blocking.tasks // blocking.parts)
            pointers[OUT] = pointers[OUT].moved(part, out.strides[0])
            self.chunks = block_range(part, blocking.chunks_each, count_blocks(self.depth))
        self.block = bounds_of(block_numbers(blocking.kept, task))
        nest(blocking.batch, self.block, pointers, {}, (), self.one_block)
        return self.code, room

    def one_block(self, pointers: Pointers, *_: object) -> Vars:
        if self.blocking.chunks_each == 1:
            return self.one_chunk(pointers, self.chunks[0])
        return repeat(self.code, *self.chunks, lambda chunk, _: self.one_chunk(pointers, chunk), ())

    def bounds_in(self, chunk: Var) -> Bounds:
        return {**self.block, **bounds_of(block_numbers(self.depth, chunk))}

    def one_chunk(self, pointers: Pointers, index: Index) -> Vars:
        blocking, chunk = self.blocking, as_var(self.code, index)
        self.bounds = self.bounds_in(chunk)
        self.is_first, self.is_last = chunk.eq(self.chunks[0]), (chunk + 1).eq(self.chunks[1])
        # The loops count from the start of the operands, but the scratch memory holds only this block.
        pointers = [
            _moved(pointer, slot, self.bounds, -1) if slot > OUT else pointer
            for slot, pointer in enumerate(pointers)
        ]
        if blocking.packs_a:
            nest([*self.depth, *blocking.rows], self.bounds, pointers, {}, (), self.pack_a)
        if blocking.is_large:
            self.next_b = self.start_of_next_chunk(pointers, B, chunk)
        if blocking.packs_a:
            start, extents = self.start_of_next_chunk(pointers, A, chunk), [*blocking.rows, *self.depth]
            tiles = share_of([*blocking.rows, self.columns]) // (self.rows.tile * self.columns.tile)
            self.fetch(A, start, {axis: axis.share for axis in extents}, tiles, self.zero)
        nest([self.columns], self.bounds, pointers, {}, [self.zero, self.zero], self.one_panel)
        return ()

    def one_panel(self, pointers: Pointers, widths: Widths, counts: Vars) -> Vars:
        """Within a chunk, the loops count the panels and the groups of steps that they have been through."""
        blocking, (panels, groups) = self.blocking, counts
        if blocking.packs_b:
            nest(self.depth, self.bounds, pointers, widths, (), self.pack_b)
        if blocking.is_large:
            beside = self.start_of_chunk(pointers, B).moved(self.columns.step(B))
            start = beside.unless(panels + 1 >= -(-self.columns.share // self.columns.tile), self.next_b)
            extents = {**{axis: axis.share for axis in self.depth}, self.columns: self.columns.tile}
            self.fetch(B, start, extents, share_of(blocking.rows) // self.rows.tile, groups)
        return [panels + 1, *nest(blocking.rows, self.bounds, pointers, widths, [groups], self.one_tile)]

    def one_tile(self, pointers: Pointers, widths: Widths, counts: Vars) -> Vars:
        if self.blocking.is_large:
            self.fetch_around(pointers, widths, *counts)
        places = [(row, *vector) for row in range(widths[self.rows]) for vector in self.vectors(widths)]
        zeros = [self.code.constant(0, pointers[OUT].dtype, whole_lanes(lanes)) for _, _, lanes in places]
        groups, *sums = nest(self.depth, self.bounds, pointers, widths, [*counts, *zeros], self.one_group)
        target, pitch = pointers[OUT], self.rows.strides[OUT]
        rows = [target.moved(row, pitch) for row in range(widths[self.rows])]
        if self.blocking.chunks_each > 1:  # the sums so far wait in the scratch memory
            waiting = [pointers[SUMS].moved(row, self.rows.strides[SUMS]) for row in range(len(rows))]
            earlier = (waiting[row].moved(start).load_padded(lanes) for row, start, lanes in places)
            sums = [*when(self.code, ~self.is_first, lambda: [*map(operator.add, sums, earlier)], sums)]
            rows = [each.unless(self.is_last, last) for each, last in zip(waiting, rows)]
        for (row, start, lanes), total in zip(places, sums):
            rows[row].moved(start).store(narrowed(total, lanes))
        return [groups]

    def one_group(self, pointers: Pointers, widths: Widths, carried: Vars) -> Vars:
        """As many steps as a cache line has numbers. Memory is asked for a little between each two groups."""
        (groups, *sums), steps = carried, self.depth[-1]
        if widths[self.rows] == self.rows.tile and widths[steps] == steps.tile:
            for each in self.fetches.values():
                each.ask(groups)

        def one_step(index: Index, sums: Vars) -> Vars:
            a, b = (pointers[slot].moved(index, steps.strides[slot]) for slot in (self.a, self.b))
            return self.multiply_and_add(a, b, widths, sums)

        return [groups + 1, *repeat(self.code, 0, widths[steps], one_step, sums)]

    def multiply_and_add(self, a: Pointer, b: Pointer, widths: Widths, sums: Vars) -> Vars:
        row_of_b = [
            b.moved(start).load_padded(lanes if self.b == B else whole_lanes(lanes))
            for start, lanes in self.vectors(widths)
        ]
        totals: list[Var] = []
        for row in range(widths[self.rows]):
            number = a.moved(row, self.rows.strides[self.a]).load(row_of_b[0].lanes, stride=0)
            for vector in row_of_b:
                so_far = sums[len(totals)]
                totals.append(self.code.intrinsic("fmuladd", narrowed(number, vector.lanes), vector, so_far))
        return totals

    def vectors(self, widths: Widths) -> list[tuple[int, int]]:
        """Where each vector of a tile's row starts, and how many of its lanes are in use."""
        width, lanes = widths[self.columns], self.blocking.lanes
        return [(start, min(lanes, width - start)) for start in range(0, width, lanes)]

    # Packing

    def pack_a(self, pointers: Pointers, widths: Widths, _: Vars) -> Vars:
        steps = self.depth[-1]
        for index in range(widths[steps]):
            source, target = (pointers[slot].moved(index, steps.strides[slot]) for slot in (A, PACKED_A))
            target.store(source.load_padded(widths[self.rows]))
        return ()

    def pack_b(self, pointers: Pointers, widths: Widths, _: Vars) -> Vars:
        steps, stride = self.depth[-1], self.columns.strides[B]

        def one_step(index: Index, _: Vars) -> Vars:
            source, target = (pointers[slot].moved(index, steps.strides[slot]) for slot in (B, PACKED_B))
            for start, lanes in self.vectors(widths):
                first = source.moved(start, stride)
                vector = first.load_padded(lanes) if stride == 1 else first.load(lanes, stride)
                target.moved(start).store(widened(vector, whole_lanes(lanes)))
            return ()

        if not self.blocking.turns_b:
            return repeat(self.code, 0, widths[steps], one_step, ())
        squares = [
            Axis(widths[each], (each.strides[B], each.strides[PACKED_B])) for each in (self.columns, steps)
        ]
        for axis in squares:
            axis.tile = min(self.blocking.lanes, axis.size)

        def one_square(ends: Pointers, sides: Widths, _: Vars) -> Vars:
            (source, target), (columns, length) = ends, sides.values()
            lines = [source.moved(column, stride).load_padded(length) for column in range(columns)]
            for index, vector in enumerate(transposed(lines)[:length]):
                target.moved(index, steps.strides[PACKED_B]).store(widened(vector, whole_lanes(columns)))
            return ()

        return nest(squares, {}, [pointers[B], pointers[PACKED_B]], {}, (), one_square)

    # Asking ahead for what comes next

    def fetch(self, slot: int, start: Pointer, extents: Widths, tiles: int, since: Var) -> Prefetch:
        """Have a block of one operand asked for, while so many tiles are made."""
        groups = tiles * math.prod(axis.share // axis.tile for axis in self.depth)
        block = [(size, axis.strides[slot]) for axis, size in extents.items()]
        prefetch = Prefetch(start, block, groups, since)
        if slot not in self.at_hand:
            self.fetches[slot] = prefetch
        return prefetch

    def fetch_around(self, pointers: Pointers, widths: Widths, groups: Var) -> None:
        """The place of this tile's results, and the rows of `a` for the next tile."""
        results = self.fetch(OUT, pointers[OUT], {x: widths[x] for x in (self.rows, self.columns)}, 1, groups)
        results.condition = self.is_last if self.blocking.chunks_each > 1 else True
        if self.a == A and self.depth[-1].strides[A] == 1 and share_of(self.blocking.rows) > self.rows.tile:
            onward = self.rows if self.rows.size > self.rows.tile else self.blocking.rows[-2]
            start = self.start_of_chunk(pointers, A).moved(onward.step(A))
            extents = {self.rows: self.rows.tile, **{axis: axis.share for axis in self.depth}}
            self.fetch(A, start, extents, 1, groups).cache = 1

    def start_of_chunk(self, pointers: Pointers, slot: int) -> Pointer:
        return _moved(pointers[slot], slot, {x: self.bounds[x] for x in self.depth if x in self.bounds})

    def start_of_next_chunk(self, pointers: Pointers, slot: int, chunk: Var) -> Pointer:
        """After a block's last chunk comes the first one of the next matrix in the batch."""
        bounds = self.bounds_in(self.is_last.select(as_var(self.code, self.chunks[0]), chunk + 1))
        start = _moved(pointers[slot], slot, {x: bounds[x] for x in bounds if x not in self.blocking.batch})
        onward = sum(axis.strides[slot] for axis in self.blocking.batch[-1:])
        return start.unless(self.is_last, start.moved(onward))


def _moved(pointer: Pointer, slot: int, bounds: Bounds, sign: int = 1) -> Pointer:
    """To where the bounds begin."""
    for axis, (begin, _) in bounds.items():
        pointer = pointer.moved(begin, sign * axis.step(slot))
    return pointer
