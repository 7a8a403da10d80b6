"""Buffer planning: which buffers can be one and the same, and where in the workspace the rest lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msnb.backends.llvm.plans.steps import Launch, Move, Need, Repeat, Step, walk
from msnb.backends.llvm.plans.views import Buffer, Home, View

ALIGNMENT = 64

LOCAL_BYTES, MOST_LOCALS = 64, 256

MOST_LINES_INLINED = 1500
"""The kernels that use those locals are copied into their loop, and LLVM is slow on a very long one."""

SKEW = 5 * ALIGNMENT
"""Large buffers lie this much further apart, or the same place in each would fall in one set of the cache."""

ON_DEMAND_BYTES = 1 << 18
"""A buffer this large, in a branch or a loop, gets its memory only once a call comes there."""


class _Life(NamedTuple):
    """The first and last steps during which a buffer matters, and all the steps that touch it."""

    first: int
    last: int
    uses: frozenset[int]


def plan_memory(steps: Sequence[Step]) -> int:
    """Give each buffer of the workspace its offset. Returns the size that every call needs."""
    planner = _Planner(steps)
    for position in reversed(range(len(planner.steps))):
        planner.make_it_there(position)
    for position in range(len(planner.steps)):
        planner.reuse_what_dies(position)
    planner.choose_locals()
    return planner.place()


def _lines_of(steps: Sequence[Step]) -> int:
    return sum(step.code.count("\n") for step in steps if isinstance(step, Launch))


def _is_whole(view: View) -> bool:
    return view.start == 0 and view.bytes == view.buffer.final.bytes and view.is_dense


def _lies_alike(a: View, b: View) -> bool:
    return (a.shape, a.strides, a.start, a.dtype.itemsize) == (b.shape, b.strides, b.start, b.dtype.itemsize)


class _Planner:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = list(walk(steps))
        positions = {step: position for position, step in enumerate(self.steps)}
        self.region_start = dict.fromkeys(steps, 0)
        self.lives: dict[Buffer, _Life] = {}
        self.parents: dict[Step, list[tuple[Step, int]]] = {step: [] for step in steps}  # each with a body
        for step in self.steps:
            for index, body in enumerate(step.bodies):
                self.region_start.update((inner, positions[body[0]]) for inner in body)
                self.parents.update((inner, [*self.parents[step], (step, index)]) for inner in body)
        uses: dict[Buffer, list[int]] = {}
        for position, step in enumerate(self.steps):
            for view in (*step.reads, *step.writes):
                uses.setdefault(view.buffer, []).append(position)
        loops = [
            (positions[step], len(list(walk([step])))) for step in self.steps if isinstance(step, Repeat)
        ]
        for buffer, each in uses.items():
            # What comes from before a loop is needed again by its next iteration.
            ends = [start + length for start, length in loops if each[0] < start < each[-1] < start + length]
            self.lives[buffer] = _Life(each[0], max(ends, default=each[-1]), frozenset(each))

    def merge(self, buffer: Buffer, into: Buffer) -> None:
        old, new = self.lives.pop(buffer), self.lives[into]
        self.lives[into] = _Life(min(old.first, new.first), max(old.last, new.last), old.uses | new.uses)
        buffer.merged_into = into

    def can_overwrite(self, step: Step, old: Buffer, new: Buffer) -> bool:
        """Whether a step that reads `old` and writes `new` works even if the two are the same memory."""
        if not isinstance(step, Move) and not (isinstance(step, Launch) and step.is_pointwise):
            return False
        results = [view for view in step.writes if view.buffer.final in (old, new)]
        operands = [view for view in step.reads if view.buffer.final in (old, new)]
        is_one_result = len(results) == 1 and results[0].buffer.final is new and _is_whole(results[0])
        return is_one_result and all(_lies_alike(view, results[0]) for view in operands)

    def make_it_there(self, position: int) -> None:
        """A value that is only moved to a loop's variable or to a result can be made there instead."""
        step = self.steps[position]
        if not isinstance(step, Move) or not _is_whole(step.reads[0]) or not _is_whole(step.writes[0]):
            return
        source, target = step.reads[0].buffer.final, step.writes[0].buffer.final
        if source is target or source.home is not Home.WORKSPACE or target.home is Home.FRAME:
            return
        life = self.lives[source]
        if life.first < self.region_start[step]:
            return
        writes = [use for use in life.uses if self.is_written(source, use)]
        meanwhile = [use for use in self.lives[target].uses if life.first <= use <= life.last]
        # Up to the move, the target must keep its old value wherever that is used. After it, the new one.
        spoils_old = any(
            self.may_follow(write, use, step)
            and not (write == use and self.is_in_place(use, target, source, step))
            for use in meanwhile
            for write in (writes if use < position else ())
        )
        spoils_new = any(use > position and self.is_written(target, use) for use in meanwhile)
        if not spoils_old and not spoils_new and max(writes) < position:
            self.merge(source, into=target)

    def shared_parents(self, first: int, second: int, within: Step) -> list[tuple[Step, bool]]:
        """The loops and branches in the region of `within` that hold both steps, and whether in one body."""
        a, b = (self.parents[self.steps[each]][len(self.parents[within]) :] for each in (first, second))
        return [(parent, body == other) for (parent, body), (same, other) in zip(a, b) if parent is same]

    def may_follow(self, first: int, second: int, within: Step) -> bool:
        """Whether, in one run of a region, the second step can come at or after the first."""
        for parent, is_one_body in self.shared_parents(first, second, within):
            if isinstance(parent, Repeat) or not is_one_body:
                return isinstance(parent, Repeat)
        return first <= second

    def is_in_place(self, position: int, old: Buffer, new: Buffer, within: Step) -> bool:
        runs_again = any(
            isinstance(each, Repeat) for each, _ in self.shared_parents(position, position, within)
        )
        return not runs_again and self.can_overwrite(self.steps[position], old, new)

    def is_written(self, buffer: Buffer, position: int) -> bool:
        return any(view.buffer.final is buffer for view in self.steps[position].writes)

    def reuse_what_dies(self, position: int) -> None:
        """An update in place: a result shares the memory of an operand that nothing needs afterwards."""
        step = self.steps[position]
        for result in step.writes:
            for operand in step.reads:
                old, new = operand.buffer.final, result.buffer.final
                is_free = old.home is Home.WORKSPACE and new.home in (Home.WORKSPACE, Home.OUTPUT)
                could_be_local = new.home is Home.OUTPUT and old.bytes <= LOCAL_BYTES  # which a result cannot
                if not is_free or could_be_local or old is new or old.bytes != new.bytes:
                    continue
                is_handed_over = self.lives[old].last == position == self.lives[new].first
                is_made_here = self.lives[old].first >= self.region_start[step]
                if is_handed_over and is_made_here and self.can_overwrite(step, old, new):
                    self.merge(*((old, new) if new.home is Home.OUTPUT else (new, old)))

    def choose_locals(self) -> None:
        """In a loop over a few numbers, going through memory between kernels would take most of the time."""
        loops = ([*walk([step])] for step in self.steps if isinstance(step, Repeat))
        in_loops = (step for inside in loops if _lines_of(inside) <= MOST_LINES_INLINED for step in inside)
        used = dict.fromkeys(view.buffer.final for step in in_loops for view in (*step.reads, *step.writes))
        small = [buffer for buffer in used if buffer.home is Home.WORKSPACE and buffer.bytes <= LOCAL_BYTES]
        for buffer in small[:MOST_LOCALS]:
            buffer.home = Home.LOCAL

    def bodies_around(self, buffer: Buffer) -> list[tuple[Step, int]]:
        """The bodies of branches and loops that hold all its uses, from the outside in."""
        uses = self.lives[buffer].uses
        first, last = (self.parents[self.steps[each(uses)]] for each in (min, max))
        return [body for body, same in zip(first, last) if body == same]

    def place(self) -> int:
        """Those that only some calls need come last, so that the others can do with a smaller workspace."""
        around = {
            buffer: self.bodies_around(buffer) if buffer.bytes >= ON_DEMAND_BYTES else []
            for buffer in self.lives
            if buffer.home is Home.WORKSPACE
        }
        buffers = sorted(around, key=lambda buffer: (len(around[buffer]), -buffer.bytes))
        _pack(buffers, [self.lives[buffer] for buffer in buffers])
        needs: dict[tuple[Step, int] | None, int] = {}
        for buffer in buffers:
            body = around[buffer][-1] if around[buffer] else None
            needs[body] = max(needs.get(body, 0), buffer.offset + _room_for(buffer))
        always = needs.get(None, 0)
        for body, size in needs.items():
            if body and size > always:
                body[0].bodies[body[1]].insert(0, Need(bytes=size))
        return always


def _room_for(buffer: Buffer) -> int:
    return -(-buffer.bytes // ALIGNMENT) * ALIGNMENT + SKEW * (buffer.bytes >= 4096)


def _pack(buffers: Sequence[Buffer], lives: Sequence[_Life]) -> None:
    """Each takes the lowest gap that is free for all its life. With the largest first, little is wasted."""
    firsts, lasts = np.array([life.first for life in lives]), np.array([life.last for life in lives])
    starts, ends = np.zeros((2, len(buffers)), np.int64)
    for index, (buffer, life) in enumerate(zip(buffers, lives)):
        [others] = np.nonzero((firsts[:index] <= life.last) & (lasts[:index] >= life.first))
        others, size = others[np.argsort(starts[others])], _room_for(buffer)
        free_from = np.maximum.accumulate(np.append(0, ends[others]))
        is_wide_enough = np.append(starts[others] - free_from[:-1] >= size, True)
        buffer.offset = int(free_from[is_wide_enough.argmax()])
        starts[index], ends[index] = buffer.offset, buffer.offset + size
