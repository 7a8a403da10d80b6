"""How a product is cut up: into tiles for the registers, panels and chunks for the caches, and tasks.

A task makes a block of the result. It goes along the sum a chunk at a time, and in each chunk it takes one
panel of `b`, as wide as a tile, past all the block's rows. So the panel stays in the first cache, and the
block and its chunk of `a` in the second.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from msnb.backends.llvm.kernels.nests import Axis, axes_of, count_blocks, merged, split_outwards
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.threads import is_for_threads, thread_count
from msnb.backends.llvm.plans.views import View
from msnb.backends.llvm.registers.flow import LINE_BYTES, whole_lanes
from msnb.backends.lowering import Sizes

A, B, OUT, PACKED_A, PACKED_B, SUMS = range(6)
"""The kernel's pointers. The last three are parts of the task's scratch memory."""

PANEL_BYTES, LONGEST_CHUNK = 32 << 10, 256
BLOCK_BYTES, MOST_ROWS = 512 << 10, 300

FAR_BYTES = 1024
"""Rows this far apart fall in so few of a cache's sets that they push each other out."""

TO_READ, TO_PACK = 5, 12
"""Cycles for each line of an operand that a task takes in."""

TO_SHARE, UNEVEN = 5000, 0.25
"""The cycles to bring in other threads; and the share of a task by which the last one is late."""


def _size(axes: Sequence[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def share_of(axes: Sequence[Axis]) -> int:
    return math.prod(axis.share for axis in axes)


def _pieces(size: int, tile: int) -> list[tuple[int, int]]:
    """Each width of tile that covers `size`, and how many there are of it."""
    return [(tile, size // tile), *[(size % tile, 1)] * bool(size % tile)]


class Blocking:
    """The axes are `batch` (both operands change), `rows` (only `a`), `columns` (only `b`) and `depth`."""

    def __init__(
        self, plan: Plan, views: Sequence[View], shape: Sizes, summed: Sequence[int], is_large: bool
    ) -> None:
        vector_bytes, self.is_alone = plan.vector_bytes, plan.is_in_a_task
        self.itemsize = views[OUT].dtype.itemsize
        self.lanes, self.line = vector_bytes // self.itemsize, LINE_BYTES // self.itemsize
        self.registers = 32 if vector_bytes == 64 else 16
        self.is_large = is_large
        *axes, self.columns = axes_of(shape, views)
        depth = sorted((axes[index] for index in summed), key=lambda axis: -abs(axis.strides[A]))
        kept = merged(sorted((each for each in axes if each not in depth), key=lambda x: -x.strides[OUT]))
        self.depth = merged(depth) or [Axis(1, (0, 0, 0))]
        self.batch = [axis for axis in kept if axis.strides[B]]
        self.rows = [axis for axis in kept if not axis.strides[B]] or [Axis(1, (0, 0, 0))]
        self.choose_tile()
        self.choose_packing()
        self.split_the_sum()
        self.split_the_result()

    @property
    def kept(self) -> list[Axis]:
        return [*self.batch, *self.rows, self.columns]

    # Tiles

    def choose_tile(self) -> None:
        """Its rows are along one axis, which goes last."""
        options = [
            (axis, height, min(vectors * self.lanes, self.columns.size))
            for axis in reversed(self.rows)
            for height in range(min(axis.size, 8), 0, -1)
            for vectors in range(8 if height < 3 else 4, 0, -1)
            if (height + 1) * vectors < self.registers
        ]
        best, height, width = min(options, key=lambda option: self.cost_of_tile(*option))
        best.tile, self.columns.tile = height, width
        self.rows.sort(key=lambda each: each is best)

    def cost_of_tile(self, axis: Axis, height: int, width: int) -> float:
        """Cycles for each row. A cycle starts two multiply-adds or two loads, and the former takes four."""
        shapes = list(itertools.product(_pieces(axis.size, height), _pieces(self.columns.size, width)))
        cycles = 0.0
        for (rows, down), (columns, across) in shapes:
            vectors = -(-columns // self.lanes)
            cycles += down * across * (max(rows * vectors, rows + vectors, 8) / 2 + (rows + vectors) / 4)
        to_compile = 1 if self.is_large else 1 + len(shapes) / 16  # each shape has code of its own
        return cycles * to_compile / axis.size

    def choose_packing(self) -> None:
        """An operand that lies badly is copied, a piece at a time, into the order in which it is read."""
        steps, rows = self.depth[-1], self.rows[-1]
        pitch_of_a, pitch_of_b = (abs(steps.strides[each]) * self.itemsize for each in (A, B))
        self.turns_b = steps.strides[B] == 1 and self.columns.strides[B] != 1
        self.packs_b = self.columns.strides[B] != 1 or pitch_of_b >= FAR_BYTES and _size(self.rows) >= 24
        is_worth_it = self.is_large and self.columns.size >= 2 * self.columns.tile
        self.packs_a = is_worth_it and pitch_of_a >= 4 * LINE_BYTES and rows.strides[A] == 1
        if self.is_large or self.turns_b:
            steps.tile = min(self.line, steps.size)

    # Tasks

    def split_the_sum(self) -> None:
        """Into chunks; and if the result is small, into parts for separate tasks.

        This decides the order of the additions, so it must not depend on the number of threads.
        """
        split_outwards(self.depth, min(PANEL_BYTES // (self.columns.tile * self.itemsize), LONGEST_CHUNK))
        chunks, results = count_blocks(self.depth), _size(self.kept)
        for_threads = min(16, chunks // 2, (1 << 16) // results, results * _size(self.depth) >> 18)
        for_accuracy = min(chunks >> 10, (1 << 22) // results)
        wanted = 1 << max(0 if self.is_alone else for_threads, for_accuracy, 1).bit_length() - 1
        self.chunks_each = -(-chunks // wanted)
        self.parts = -(-chunks // self.chunks_each)

    def split_the_result(self) -> None:
        """Large blocks use what they read many times, and small ones are shared out more evenly."""
        heights = _fractions(_size([*self.batch, *self.rows]), self.rows[-1].tile)
        widths = _fractions(self.columns.size, self.columns.tile)
        self.time_with(*min(itertools.product(heights, widths), key=lambda block: self.time_with(*block)))

    def time_with(self, height: int, width: int) -> float:
        """Cuts blocks of about this size, and gives roughly the cycles until the last task ends."""
        split_outwards([*self.batch, *self.rows], height + self.rows[-1].size % self.rows[-1].tile)
        self.columns.split(width)
        if (
            rows := share_of(self.rows)
        ) > MOST_ROWS or rows * self.columns.share * self.itemsize > BLOCK_BYTES:
            return math.inf
        batch, rows, columns = (_size(x) // count_blocks(x) for x in (self.batch, self.rows, [self.columns]))
        of_a, of_b = (TO_PACK if packs else TO_READ for packs in (self.packs_a, self.packs_b))
        each_step = rows * max(columns / self.lanes, 1) / 2 + (rows * of_a + columns * of_b) / self.line
        self.work = int(batch * _size(self.depth) / self.parts * each_step) + 300
        self.tasks = self.parts * count_blocks(self.kept)
        if self.is_alone or not is_for_threads(self.tasks, self.work):
            return self.tasks * self.work
        return (self.busiest_share() + UNEVEN) * self.work + TO_SHARE

    def busiest_share(self) -> float:
        """In tasks of the mean size. If an axis's last block is short, the others are longer than that."""
        whole = self.parts * math.prod(axis.size // axis.share for axis in self.kept)
        longest = share_of(self.kept) * count_blocks(self.kept) / _size(self.kept)
        return max(math.ceil(self.tasks / thread_count()), math.ceil(whole / thread_count()) * longest)

    # Scratch memory

    def lay_out_scratch(self) -> tuple[list[int], int]:
        """Gives the axes strides for the last three pointers. Returns where each starts, and the end."""
        *others, rows = self.rows
        orders = (
            [*others, rows, *self.depth, rows] * self.packs_a,
            [*self.depth, self.columns] * self.packs_b,
            [self.columns, *self.rows, self.columns] * (self.chunks_each > 1),
        )
        for axis in (*self.kept, *self.depth):
            axis.steps = tuple(axis.step(each) for each in (A, B, OUT))
        starts, end = [], 0
        for order in orders:
            starts.append(end)
            end += -(-self.lay_out(order) // self.line) * self.line
        return starts, end

    def lay_out(self, order: Sequence[Axis]) -> int:
        """The last axis is the inside of a tile. If it also comes earlier, that is where the tiles go."""
        strides, steps, size = dict[Axis, int](), dict[Axis, int](), 0
        for axis in reversed(order):
            if not size:
                strides[axis] = 1
                size = (
                    -(-axis.tile // self.lanes) * self.lanes
                    if axis is self.columns
                    else whole_lanes(axis.tile)
                )
            elif axis in strides:
                steps[axis] = size
                size *= -(-axis.most // axis.tile)
            else:
                strides[axis], steps[axis] = size, size * axis.tile
                size *= axis.most
        for axis in (*self.kept, *self.depth):
            axis.strides, axis.steps = (
                (*axis.strides, strides.get(axis, 0)),
                (*axis.steps, steps.get(axis, 0)),
            )
        return size


def _fractions(size: int, tile: int) -> list[int]:
    """All of it, a half, a third, a quarter, a sixth, an eighth and so on: in whole tiles."""
    tiles = size // tile
    counts = sorted(each << power for each in (1, 3) for power in range(tiles.bit_length() + 1))
    return list(dict.fromkeys(-(-tiles // count) * tile for count in counts))
