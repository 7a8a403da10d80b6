"""What a loop that picks rows does once for each row, and not for each vector in it.

It finds where the row lies, skips it if it is not wanted, and asks for a row that will come later. The
processor cannot guess which that is, and would wait for each row of a large table in turn.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from msnb.backends.llvm.kernels.nests import Axis, Body, Bounds, Widths, nest
from msnb.backends.llvm.plans.views import View
from msnb.backends.llvm.registers.flow import LINE_BYTES, Pointer, Vars, when

BEYOND_THE_CACHE = 1 << 20

LINES_AHEAD = 32
"""Of all the tables together. A core can wait for about so many at once."""

MOST_LINES = 8
"""Of one row. The processor follows a longer one by itself."""


class Picks:
    def __init__(
        self, views: Sequence[View], slots: Sequence[int], where: int | None, axes: list[Axis], vector: Axis
    ) -> None:
        """A picked view's offsets are in the slot after its own. The axes are in the order of their loops."""
        self.views, self.where, self.vector = views, where, vector
        picking = [x for x in axes if x.tile == 1 and any(x.strides[slot + 1] for slot in slots)]
        self.rows = picking[-1] if picking else None
        inside = axes[axes.index(self.rows) + 1 :] if self.rows else axes
        changing = [*inside, *(axis for axis in axes if axis.tile > 1)]
        # Inside the loop over the rows, the pointers in these slots have been moved to the row.
        self.found = [x for x in slots if self.rows and not any(axis.strides[x + 1] for axis in changing)]
        takes_whole_rows = not inside or inside == [vector] and vector.blocks == 1
        self.length = vector.size if inside else 1
        self.tables = {
            (views[slot], views[slot + 1]): slot
            for slot in self.found
            if views[slot].buffer.bytes >= BEYOND_THE_CACHE
            and takes_whole_rows
            and (not inside or vector.strides[slot] == 1)
        }

    def nest(
        self,
        axes: Sequence[Axis],
        bounds: Bounds,
        pointers: Sequence[Pointer],
        widths: Widths,
        carried: Vars,
        body: Body,
    ) -> Vars:
        """Like the plain `nest`."""
        if self.rows not in axes:
            return nest(axes, bounds, pointers, widths, carried, body)
        depth = axes.index(self.rows) + 1

        def one_row(pointers: Sequence[Pointer], widths: Widths, carried: Vars) -> Vars:
            def take_it() -> Vars:
                self.ask_ahead(pointers)
                moved = [*pointers]
                for slot in self.found:
                    moved[slot] = pointers[slot].moved(pointers[slot + 1].load())
                return nest(axes[depth:], bounds, moved, widths, carried, body)

            is_wanted = True if self.where is None else pointers[self.where].load()
            return when(pointers[0].code, is_wanted, take_it, carried)

        return nest(axes[:depth], bounds, pointers, widths, carried, one_row)

    def ask_ahead(self, pointers: Sequence[Pointer]) -> None:
        places = {slot: self.places_in_a_row(slot) for slot in self.tables.values()}
        ahead = math.ceil(LINES_AHEAD / max(sum(map(len, places.values())), 1))
        for slot, distances in places.items():
            offsets = pointers[slot + 1]
            last = Pointer(offsets.code, offsets.dtype, f"%p{slot + 1}").moved(self.views[slot + 1].size - 1)
            row = pointers[slot].moved(offsets.moved(ahead).at_most(last).load())
            for distance in distances:
                row.prefetch(distance)

    def places_in_a_row(self, slot: int) -> list[int]:
        """A byte in each of its lines. It may start in the middle of one."""
        size = self.views[slot].dtype.itemsize
        last = min((self.length - 1) * size, MOST_LINES * LINE_BYTES)
        return [*range(0, last, LINE_BYTES), last]
