"""Asks for a block of memory a few lines at a time, so that it arrives while the arithmetic goes on.

Asked for all at once, the lines would fill the core's short queue of requests, and it would have to wait.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from msnb.backends.llvm.kernels.nests import Axis, merged
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.flow import LINE_BYTES, Index, Pointer, Vars, divided, repeat, when

LONGEST_RUN = 8
"""Lines side by side that are asked for together."""


class Prefetch:
    cache = 2
    condition: Var | bool = True

    def __init__(self, start: Pointer, block: Sequence[tuple[int, int]], turns: int, since: Var) -> None:
        """`block` has a size and a stride for each axis. It takes so many turns, from turn `since` on."""
        self.start, self.since = start, since
        ordered = sorted(block, key=lambda axis: -abs(axis[1]))
        self.axes = merged([Axis(size, (stride,)) for size, stride in ordered if stride])
        length = self.axes.pop().size if self.axes and self.axes[-1].strides == (1,) else 1
        lines = -(-length * start.stored.itemsize // LINE_BYTES)
        runs = -(-lines // LONGEST_RUN)
        self.run = -(-lines // runs)
        self.axes.append(Axis(runs, (self.run * LINE_BYTES // start.stored.itemsize,)))
        self.runs = math.prod(axis.size for axis in self.axes)
        self.runs_each_turn = -(-self.runs // turns)

    def ask(self, turn: Var) -> None:
        code, first = turn.code, (turn - self.since) * self.runs_each_turn

        def one_run(index: Index, _: Vars) -> Vars:
            number, place = first + index, self.start
            for axis in reversed(self.axes):
                if axis.size > 1:
                    number, digit = divided(number, axis.size)
                    place = place.moved(digit, axis.strides[0])
            for line in range(1, self.run + 1):  # by its end, in case the run starts in the middle of one
                place.prefetch(line * LINE_BYTES - 1, self.cache)
            return ()

        is_due = (first < self.runs) & self.condition
        when(code, is_due, lambda: repeat(code, 0, self.runs_each_turn, one_run, ()), ())
