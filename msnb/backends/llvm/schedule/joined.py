"""Writes the kernel of a chain. Its task calls each kernel of the chain in turn, on one part."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from msnb.backends.llvm.kernels.loops import Loop, combine
from msnb.backends.llvm.kernels.nests import arguments
from msnb.backends.llvm.kernels.sweep import Total, one_for_each
from msnb.backends.llvm.plans.memory import plan_memory
from msnb.backends.llvm.plans.steps import Launch, Plan, Step, written
from msnb.backends.llvm.plans.threads import SCRATCH_BYTES
from msnb.backends.llvm.plans.views import Buffer, Home, View
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.flow import (
    INDEX,
    Index,
    Pointer,
    Vars,
    as_var,
    divided,
    on_the_stack,
    repeat,
)
from msnb.backends.llvm.schedule.cuts import Cut

LONGEST_TASK = 1 << 29
"""In cycles. An interrupt waits for the task to end."""

BYTE = np.dtype(np.uint8)

Digits = tuple[tuple[int, int], ...]
"""Of a task's number, from the highest: how many values each has, and how many bytes it moves a pointer."""


def joined(plan: Plan, cuts: Sequence[Cut], shared: set[Buffer]) -> list[Step]:
    """A launch, and then the steps that combine its partial totals. Nothing, if its parts are too large."""
    joiner = _Joiner(plan, cuts, shared)
    room = plan_memory(joiner.kernels)
    if room > SCRATCH_BYTES or joiner.work > LONGEST_TASK:
        return []
    steps: list[Step] = []
    plan.node = cuts[0].draft.node
    with plan.inside(steps):
        joiner.launch(room)
        combine(plan, joiner.partials)
    return steps


class _Joiner:
    def __init__(self, plan: Plan, cuts: Sequence[Cut], shared: set[Buffer]) -> None:
        self.plan, self.count = plan, cuts[0].count
        views = [(cut, view) for cut in cuts for view in (*cut.draft.reads, *cut.draft.writes)]
        whole = shared | {view.buffer for cut, view in views if not cut.is_in_order(view)}
        self.private = {
            x.buffer: Buffer(x.buffer.bytes // self.count) for _, x in views if x.buffer not in whole
        }
        self.stand_ins: dict[tuple[Buffer, Digits], Buffer] = {}  # for a task's part of any other buffer
        self.partials: list[tuple[View, Total]] = []
        inner = Plan(plan.vector_bytes, plan.declarations)
        inner.is_in_a_task, inner.products = True, plan.products
        self.kernels = [x for x in written(inner, [*map(self.first_part, cuts)]) if isinstance(x, Launch)]
        self.work = sum(step.tasks * step.work for step in self.kernels)

    def first_part(self, cut: Cut) -> Step:
        draft = cut.draft
        reads, writes = ([self.part_of(view, cut) for view in views] for views in (draft.reads, draft.writes))
        if isinstance(draft, Loop) and not cut.grid.keys().isdisjoint(draft.reduced):
            for index, output in enumerate(draft.outputs):
                if isinstance(output, Total):
                    writes[index] = self.partial_total(output, cut)
        return draft.on(cut.shape, reads, writes)

    def part_of(self, view: View, cut: Cut) -> View:
        if view.buffer in self.private:
            return replace(cut.first_part(view), buffer=self.private[view.buffer])
        return self.standing_in(cut.first_part(view), cut, cut.distances(view))

    def standing_in(self, part: View, cut: Cut, distances: Sequence[int]) -> View:
        digits = tuple((n, each * part.dtype.itemsize) for n, each in zip(cut.grid.values(), distances))
        stand_in = self.stand_ins.setdefault((part.buffer, digits), Buffer(part.buffer.bytes, Home.INPUT))
        return replace(part, buffer=stand_in)

    def partial_total(self, total: Total, cut: Cut) -> View:
        """Parts that share a total each make their own."""
        sharing = [axis for axis in cut.grid if not total.view.stretched(cut.draft.shape).strides[axis]]
        partial = one_for_each(math.prod(cut.grid[axis] for axis in sharing), total.view)
        self.partials.append((partial, total))
        distances, apart = dict(zip(cut.grid, cut.distances(total.view))), partial.strides[0]
        for axis in reversed(sharing):
            distances[axis], apart = apart, apart * cut.grid[axis]
        return self.standing_in(cut.first_part(partial[0]), cut, [*distances.values()])

    def launch(self, room: int) -> None:
        kernels = self.kernels
        origins = {stand_in: key for key, stand_in in self.stand_ins.items()}
        reads, writes = (
            dict.fromkeys(origins[view.buffer][0] for view in views if view.buffer in origins)
            for views in (
                [x for step in kernels for x in step.reads],
                [x for step in kernels for x in step.writes],
            )
        )
        given = [View(buffer, BYTE, (buffer.bytes,), (1,)) for buffer in (*reads, *writes)]
        scratch, code = [self.plan.scratch(room)] if room else [], self.plan.emitter()
        task, pointers = arguments(code, given + scratch)
        table = on_the_stack(code, INDEX, max(len(step.reads) + len(step.writes) for step in kernels))
        starts = dict(zip((*reads, *writes), pointers))
        parts = {
            stand_in: _moved(starts[buffer], task, digits)
            for stand_in, (buffer, digits) in origins.items()
            if buffer in starts
        }
        for step in kernels:
            for index, view in enumerate((*step.reads, *step.writes)):
                start = parts.get(view.buffer) or pointers[-1].moved(view.buffer.final.offset)
                place = start.moved(view.start * view.dtype.itemsize)
                code.write(f"store ptr {place.name}, ptr {table.moved(index).name}")
            _call(step, table)
        launch = self.plan.launch(
            code, given[: len(reads)], given[len(reads) :] + scratch, self.count, self.work
        )
        launch.calls = kernels


def _moved(pointer: Pointer, number: Var, digits: Digits) -> Pointer:
    for count, distance in reversed(digits if any(distance for _, distance in digits) else ()):
        number, digit = divided(number, count)
        pointer = pointer.moved(digit, distance)
    return pointer


def _call(step: Launch, table: Pointer) -> None:
    def one_task(task: Index, _: Vars) -> Vars:
        table.code.write(f"call void {step.name}(ptr {table.name}, {as_var(table.code, task)}, ptr null)")
        return ()

    repeat(table.code, 0, step.tasks, one_task, ())
