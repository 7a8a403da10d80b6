"""The ways in which a draft can be cut into equal parts.

The cuts go along the axes of one view, from the slowest in memory. With sizes 8, 4 and 128, there can be 2, 4
or 8 parts along the first; 16 or 32, along the first two; and so on. So the parts are that view's memory in
order, and two drafts that use it agree on what a part is, even if they see it in different shapes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from msnb.backends.llvm.plans.steps import Draft
from msnb.backends.llvm.plans.views import View
from msnb.backends.llvm.schedule.uses import LARGE_BYTES
from msnb.backends.lowering import Sizes

MOST_PARTS = 1 << 14

SHORTEST_PIECE = 128
"""In bytes. A part of a large tensor that lies in shorter pieces would be slow to read."""


@dataclass(frozen=True)
class Cut:
    draft: Draft
    shape: Sizes  # of a part
    grid: dict[int, int]  # for each axis that is cut, into how many. A part's number has these as its digits

    @property
    def count(self) -> int:
        return math.prod(self.grid.values())

    def first_part(self, view: View) -> View:
        strides = view.stretched(self.draft.shape).strides
        shape = tuple(size if stride else 1 for size, stride in zip(self.shape, strides))
        strides = tuple(stride if size > 1 else 0 for size, stride in zip(shape, strides))
        return View(view.buffer, view.dtype, shape, strides, view.start)

    def distances(self, view: View) -> list[int]:
        """From one part to the next, for each digit."""
        strides = view.stretched(self.draft.shape).strides
        return [strides[axis] * self.shape[axis] for axis in self.grid]

    def is_in_order(self, view: View) -> bool:
        """Whether, of the buffer cut into as many pieces, the first part is in the first piece, and so on."""
        room, strides = view.buffer.bytes // view.dtype.itemsize, view.stretched(self.draft.shape).strides
        for axis, count in self.grid.items():
            if strides[axis] * self.shape[axis] * count != room:
                return False
            room //= count
        return (
            view.start + sum((size - 1) * each for size, each in zip(self.shape, strides) if each > 0) < room
        )


class Cuts:
    def __init__(self, draft: Draft, along: View) -> None:
        self.draft, self.counts = draft, dict[int, Cut]()
        self._in_order: dict[View, set[int]] = {}
        self._bytes_each: dict[int, int] = {}
        # Of views that lie side by side, the last says all that matters here.
        views = sorted((*draft.reads, *draft.writes), key=lambda view: view.start)
        self.views = [*{(view.buffer, view.strides): view for view in views}.values()]
        self.large = [view.stretched(draft.shape) for view in self.views if view.buffer.bytes >= LARGE_BYTES]
        shape, grid, along = list(draft.shape), dict[int, int](), along.stretched(draft.shape)
        for axis in (axis for axis in along.order if along.strides[axis]):
            size, so_far = shape[axis], math.prod(grid.values())
            for count in _divisors(size, MOST_PARTS // so_far):
                shape[axis], grid[axis] = size // count, count
                if not self.will_do(cut := Cut(draft, tuple(shape), dict(grid))):
                    return
                self.counts[cut.count] = cut
            if shape[axis] > 1:
                return

    def will_do(self, cut: Cut) -> bool:
        axis = next(reversed(cut.grid))  # those before it have been found to do
        pieces = (abs(view.strides[axis]) * cut.shape[axis] * view.dtype.itemsize for view in self.large)
        return not any(0 < each < SHORTEST_PIECE for each in pieces) and self.draft.can_be_cut_to(cut.shape)

    def into(self, count: int) -> Cut:
        return self.counts[count]

    def in_order(self, view: View) -> set[int]:
        if view not in self._in_order:
            self._in_order[view] = {count for count, cut in self.counts.items() if cut.is_in_order(view)}
        return self._in_order[view]

    def bytes_each(self, count: int) -> int:
        """Of the large buffers that are cut."""
        if count not in self._bytes_each:
            grid = self.counts[count].grid
            shares = {x.buffer: math.prod(grid[axis] for axis in grid if x.strides[axis]) for x in self.large}
            self._bytes_each[count] = sum(each.bytes // parts for each, parts in shares.items() if parts > 1)
        return self._bytes_each[count]


def _divisors(size: int, most: int) -> list[int]:
    small = [each for each in range(1, min(math.isqrt(size), most) + 1) if size % each == 0]
    return sorted(each for each in {*small, *(size // each for each in small)} if 1 < each <= most)
