"""Which steps use which buffers, and so which of them must keep their order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from msnb.backends.llvm.kernels.loops import Loop
from msnb.backends.llvm.plans.steps import Branch, Draft, GiveUp, Launch, Move, Step
from msnb.backends.llvm.plans.views import Buffer, Home

LARGE_BYTES = 1 << 17
"""Smaller tensors stay in a core's own cache, whatever is done."""

_CHECKS = Buffer(0)
"""Stands for the checks that have been passed. A gather reads it, so it follows that of its indices."""


def _is_a_check(step: Step) -> bool:
    return isinstance(step, Branch) and [*map(type, step.then + step.otherwise)] == [GiveUp]


def is_straight(step: Step) -> bool:
    """Whether it does no more than read and write its views, or give up."""
    return type(step) in (Launch, Move) or isinstance(step, Draft) or _is_a_check(step)


def read_by(step: Step) -> set[Buffer]:
    is_safe = (
        isinstance(step, Move) or isinstance(step, Draft) and not (isinstance(step, Loop) and step.is_picked)
    )
    return {view.buffer for view in step.reads} | (set() if is_safe else {_CHECKS})


def written_by(step: Step) -> set[Buffer]:
    return {_CHECKS} if _is_a_check(step) else {view.buffer for view in step.writes}


class Touched:
    """What some steps have read and written."""

    def __init__(self) -> None:
        self.read: set[Buffer] = set()
        self.written: set[Buffer] = set()

    def add(self, step: Step) -> None:
        self.read |= read_by(step)
        self.written |= written_by(step)

    def must_precede(self, step: Step) -> bool:
        written = written_by(step)
        return not (self.written.isdisjoint(read_by(step) | written) and self.read.isdisjoint(written))


class Uses(Counter[Buffer]):
    """How many views there are of each buffer, in some steps."""

    def __init__(self, steps: Iterable[Step]) -> None:
        super().__init__(view.buffer for step in steps for view in (*step.reads, *step.writes))

    def outside(self, some: Sequence[Step]) -> set[Buffer]:
        """Those of their buffers that other steps use too, or that outlive the call."""
        inside = Uses(some)
        return {each for each in inside if inside[each] < self[each] or each.home is not Home.WORKSPACE}


def without_unused(steps: Sequence[Step], shared: set[Buffer]) -> list[Step]:
    """A lowering may find a shorter way to its result than through the steps that are already there."""
    needed, kept = {*shared, _CHECKS}, []
    for step in reversed(steps):
        if not needed.isdisjoint(written_by(step)):
            needed |= read_by(step)
            kept.append(step)
    return kept[::-1]
