"""The kernel for products: matrix multiplication and convolution are both this, with other strides.

It holds a tile of the result in registers: a few rows, each two vectors wide. For each step along the
summed axes it loads one row of `b` and one number of `a` for each row, so 8 loads feed 12 multiply-adds.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from msnb.backends.llvm.kernels.loops import copy, reduce
from msnb.backends.llvm.kernels.nests import (
    Axis,
    Widths,
    arguments,
    axes_of,
    block_numbers,
    block_range,
    bounds_of,
    count_blocks,
    merged,
    nest,
    split_outwards,
)
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import Buffer, Sizes, View, dense_strides
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.flow import (
    Index,
    Pointer,
    Vars,
    as_var,
    divided,
    narrowed,
    repeat,
    whole_lanes,
    widened,
)

A, B, OUT = range(3)

REGISTERS = 12
"""For the tile. A processor has at least 16, and the row of `b` and the number of `a` need the rest."""

DEPTH = 256
"""How far to sum before moving to the next tile, so that those rows of `b` stay in the first cache."""

MOST_ROWS, MOST_COLUMNS = 96, 128
"""The part of the result in one task, whose share of `a` then stays in the second cache."""

LEAST_WORK, ENOUGH_TASKS = 1 << 18, 16

FAR_BYTES = 1024
"""Rows this far apart fall in so few of a cache's sets that they push each other out."""


def contract(plan: Plan, out: View, a: View, b: View, shape: Sizes, summed: Sequence[int]) -> None:
    """`out` becomes the sum of `a * b` over some axes. All three broadcast to `shape`.

    Its last axis is the vectors': along it, `a` must not change and `out` must have stride 1.
    """
    _Product(plan, [a, b, out], shape, summed).launch()


class _Product:
    def __init__(self, plan: Plan, views: list[View], shape: Sizes, summed: Sequence[int]) -> None:
        self.plan, self.views, self.code = plan, views, plan.emitter()
        self.itemsize = views[OUT].dtype.itemsize
        *axes, self.columns = axes_of(shape, views)
        self.depth = sorted((axes[index] for index in summed), key=lambda axis: -abs(axis.strides[A]))
        others = merged(
            sorted((each for each in axes if each not in self.depth), key=lambda x: -x.strides[OUT])
        )
        candidates = [axis for axis in reversed(others) if not axis.strides[B]] or [Axis(1, (0, 0, 0))]
        self.rows = max(candidates, key=lambda axis: min(axis.size, 24))
        self.outer = [axis for axis in others if axis is not self.rows]
        self.choose_tile()
        self.pack_where_it_pays()
        self.depth = merged(self.depth)
        self.split()

    def choose_tile(self) -> None:
        self.lanes = self.plan.vector_bytes // self.itemsize
        vectors = min(-(-self.columns.size // self.lanes), max(2, min(REGISTERS // self.rows.size, 4)))
        self.columns.tile = min(vectors * self.lanes, self.columns.size)
        tiles = -(-self.rows.size // min(REGISTERS // vectors, 8))
        self.rows.tile = -(-self.rows.size // tiles)  # 8 rows are better as 4 + 4 than as 6 + 2

    def pack_where_it_pays(self) -> None:
        def is_far(operand: int) -> bool:
            nearest = min((abs(axis.strides[operand]) for axis in self.depth if axis.size > 1), default=0)
            return nearest * self.itemsize >= FAR_BYTES

        uses_of_b = math.prod(axis.size for axis in (*self.outer, self.rows) if not axis.strides[B])
        if self.columns.size > 1 and self.columns.strides[B] != 1 or is_far(B) and uses_of_b >= 24:
            self.pack(B, self.columns)
        if is_far(A) and self.columns.size >= 64:
            self.pack(A, self.rows)

    def pack(self, operand: int, tiled: Axis) -> None:
        """Copy an operand into the order in which the kernel reads it: by tiles, and in each by steps."""
        source, tiles = self.views[operand], -(-tiled.size // tiled.tile)
        outer = [axis for axis in self.outer if axis.strides[operand]]
        shape = (*(axis.size for axis in outer), tiles, *(axis.size for axis in self.depth), tiled.tile)
        if math.prod(shape) * self.itemsize > 2 * source.buffer.bytes and operand == A:
            return  # the windows of a convolution overlap, and a copy would repeat each element many times
        at, stride = len(outer), tiled.strides[operand]
        old = [axis.strides[operand] for axis in (*outer, *self.depth)]
        old = [*old[:at], stride * tiled.tile, *old[at:], stride]
        new = dense_strides(shape, range(len(shape)))
        packed = View(Buffer(math.prod(shape) * self.itemsize), source.dtype, shape, new)
        padded = View(source.buffer, source.dtype, shape, tuple(old), source.start)
        before = (slice(None),) * at
        copy(self.plan, packed[(*before, slice(tiled.tiles))], padded[(*before, slice(tiled.tiles))])
        if rest := tiled.size % tiled.tile:
            last = (*before, tiled.tiles, ..., slice(rest))
            copy(self.plan, packed[last], padded[last])
        self.views[operand] = packed
        tiled.steps = _replaced(
            tiled.steps or [each * tiled.tile for each in tiled.strides], operand, new[at]
        )
        for axis, packed_stride in zip((*outer, *self.depth, tiled), (*new[:at], *new[at + 1 :])):
            axis.strides = _replaced(axis.strides, operand, packed_stride)

    def split(self) -> None:
        """Into tasks by parts of the result. If that gives too few, then by parts of the sum as well."""
        self.kept = [*self.outer, self.rows, self.columns]
        depth = math.prod(axis.size for axis in self.depth)
        total = depth * math.prod(axis.size for axis in self.kept)
        split_outwards(self.depth, DEPTH)
        results = max(
            min(total // depth // ENOUGH_TASKS, MOST_ROWS * MOST_COLUMNS), LEAST_WORK // depth, 4096
        )
        self.columns.split(max(MOST_COLUMNS, results // min(self.rows.size, MOST_ROWS) // 2))
        split_outwards(self.kept[:-1], max(results // self.columns.share, min(self.rows.size, 48)))
        tasks, chunks = count_blocks(self.kept), count_blocks(self.depth)
        wanted = max(min(ENOUGH_TASKS // (2 * tasks), total // tasks // LEAST_WORK), total // tasks >> 28, 1)
        self.chunks_each = -(-chunks // wanted)
        self.parts = -(-chunks // self.chunks_each)
        self.tasks, self.work = tasks * self.parts, total // (tasks * self.parts * self.columns.tile) + 1

    def launch(self) -> None:
        out = self.views[OUT]
        task, pointers = arguments(self.code, self.views)
        chunks: tuple[Index, Index] = 0, count_blocks(self.depth)
        if self.parts > 1:
            span = 1 + sum((size - 1) * stride for size, stride in zip(out.shape, out.strides))
            buffer = Buffer(self.parts * span * self.itemsize)
            self.views[OUT] = View(buffer, out.dtype, (self.parts, *out.shape), (span, *out.strides))
            part, task = divided(task, self.tasks // self.parts)
            pointers[OUT] = pointers[OUT].moved(part, span)
            chunks = block_range(part, self.chunks_each, count_blocks(self.depth))
        bounds = bounds_of(block_numbers(self.kept, task))

        def one_chunk(chunk: Index, _: Vars) -> Vars:
            number = as_var(self.code, chunk)
            self.depth_bounds = bounds_of(block_numbers(self.depth, number))
            self.is_first = number.eq(chunks[0]) if self.chunks_each > 1 else None
            return nest([*self.outer, self.columns, self.rows], bounds, pointers, {}, (), self.one_tile)

        if self.chunks_each == 1:
            one_chunk(chunks[0], ())
        else:
            repeat(self.code, *chunks, one_chunk, ())
        self.plan.launch(self.code, self.views[:OUT], self.views[OUT:], self.tasks, self.work)
        if self.parts > 1:
            copy(self.plan, out, reduce(self.plan, "sum", [0], lambda x: x, out.dtype, self.views[OUT])[0])

    def vectors(self, widths: Widths) -> list[tuple[int, int]]:
        """Where each vector of a tile's row starts, and how many of its lanes are in use."""
        width = widths[self.columns]
        return [(start, min(self.lanes, width - start)) for start in range(0, width, self.lanes)]

    def one_tile(self, pointers: Sequence[Pointer], widths: Widths, _: Vars) -> Vars:
        places = [(row, *vector) for row in range(widths[self.rows]) for vector in self.vectors(widths)]
        zeros = [self.code.constant(0, self.views[OUT].dtype, whole_lanes(lanes)) for _, _, lanes in places]
        sums = nest(self.depth, self.depth_bounds, pointers, widths, zeros, self.one_step)
        for (row, start, lanes), total in zip(places, sums):
            place, total = pointers[OUT].moved(row * self.rows.strides[OUT] + start), narrowed(total, lanes)
            place.store(
                total if self.is_first is None else total + self.is_first.select(0, place.load(lanes))
            )
        return ()

    def one_step(self, pointers: Sequence[Pointer], widths: Widths, sums: Vars) -> Vars:
        row_of_b = [
            widened(pointers[B].moved(start).load(lanes), whole_lanes(lanes))
            for start, lanes in self.vectors(widths)
        ]
        totals: list[Var] = []
        for row in range(widths[self.rows]):
            a = pointers[A].moved(row, self.rows.strides[A]).load(row_of_b[0].lanes, stride=0)
            for b in row_of_b:
                totals.append(self.code.intrinsic("fmuladd", narrowed(a, b.lanes), b, sums[len(totals)]))
        return totals


def _replaced(numbers: Sequence[int], position: int, number: int) -> Sizes:
    return (*numbers[:position], number, *numbers[position + 1 :])
