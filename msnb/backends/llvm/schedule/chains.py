"""Runs several kernels together on one part of their tensors at a time.

A layer norm goes over its rows three times, and a softmax too. Attention makes a matrix of scores for each
head, only to use it up. Where a part of the rows can go through all such kernels by itself, one task takes it
through them. The part then comes from memory once, and a tensor that only these kernels use never exists as a
whole: each part of it is made in the task's scratch memory.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from msnb.backends.llvm.plans.steps import Draft, Plan, Step
from msnb.backends.llvm.plans.views import Buffer, View
from msnb.backends.llvm.schedule.cuts import Cuts
from msnb.backends.llvm.schedule.joined import joined
from msnb.backends.llvm.schedule.uses import LARGE_BYTES, Touched, Uses
from msnb.backends.work import PLANNING_A_STEP, WRITING_A_KERNEL, InPieces

FEWEST_PARTS, ENOUGH_PARTS = 8, 16
"""Each is a task, and the threads must have several each."""

PART_BYTES = 1 << 19
"""What a kernel should read and write of one part, so that the next kernel finds it in the second cache."""

PART_STEPS = 1 << 26
"""A product takes some milliseconds over so many."""

MOST_SKIPPED, MOST_KERNELS = 8, 24


def chained(plan: Plan, steps: Sequence[Step], shared: set[Buffer]) -> InPieces[list[Step]]:
    """Other steps use the `shared` buffers, so those must be made whole."""
    uses, result, waiting = Uses(steps), list[Step](), list(steps)
    while waiting:
        yield 2 * PLANNING_A_STEP
        chain = _longest_from(waiting)
        if chain and len(chain.members) > 1:
            length = max(map(waiting.index, chain.members)) + 1
            before, members, after = _sorted_out(waiting[:length], chain) or ([], [], [])
            cuts = [chain.members[step].into(chain.best_count()) for step in members]
            yield 2 * len(cuts) * WRITING_A_KERNEL  # each is cut, too
            if made := joined(plan, cuts, shared | uses.outside(members)):
                waiting[:length] = [*before, *made, *after]
                uses.update(Uses(made))
                uses.subtract(Uses(members))
                continue
        result.append(waiting.pop(0))
    return result


class _Chain:
    """Some drafts, and the numbers of parts that will do for them all."""

    def __init__(self, members: dict[Step, Cuts]) -> None:
        self.members = members
        self.counts = set.intersection(*(set(cuts.counts) for cuts in members.values()))
        self.written = {view.buffer for step in members for view in step.writes}
        self.views: defaultdict[Buffer, list[tuple[Cuts, View]]] = defaultdict(list)
        for cuts in members.values():
            for view in cuts.views:
                self.views[view.buffer].append((cuts, view))
        for buffer in self.written:
            if len(self.views[buffer]) > 1:  # no task may need what another one writes
                self.counts.intersection_update(*(cuts.in_order(view) for cuts, view in self.views[buffer]))

    def bytes_each(self, count: int) -> int:
        return max(cuts.bytes_each(count) for cuts in self.members.values())

    def best_count(self) -> int:
        for count in sorted(self.counts):
            room = PART_BYTES if count >= ENOUGH_PARTS else PART_BYTES // 8
            is_short = all(math.prod(cuts.into(count).shape) <= PART_STEPS for cuts in self.members.values())
            if count >= FEWEST_PARTS and is_short and self.bytes_each(count) <= room:
                return count
        return max(self.counts)

    def with_also(self, step: Step) -> _Chain | None:
        """None if it gains nothing by joining, or would spoil the chain."""
        if not isinstance(step, Draft):
            return None
        made = sum(view.stored_bytes for view in step.writes)
        common = [view for view in (*step.reads, *step.writes) if self.is_at_hand(view)]
        passing = [view for view in common if view.buffer in self.written or view in step.writes]
        if not passing and not any(view.stored_bytes >= max(made, LARGE_BYTES) for view in common):
            return None
        longer = _Chain({**self.members, step: Cuts(step, max(common, key=lambda view: view.stored_bytes))})
        if (most := max(longer.counts, default=0)) < FEWEST_PARTS:
            return None
        # A part that outgrows the cache is still worth having, if what outgrows it is what is handed on.
        handed_on = max((view.buffer.bytes for view in passing), default=0) // most
        room = max(2 * PART_BYTES, self.bytes_each(max(self.counts)), 2.5 * handed_on)
        return longer if longer.bytes_each(most) <= room else None

    def is_at_hand(self, view: View) -> bool:
        """Whether a task has its part of this in the cache."""
        return any(cuts.in_order(each) for cuts, each in self.views.get(view.buffer, ()))


def _longest_from(steps: Sequence[Step]) -> _Chain | None:
    first = steps[0]
    if not isinstance(first, Draft) or first.leader.stored_bytes < LARGE_BYTES:
        return None
    chain, skipped = _Chain({first: Cuts(first, first.leader)}), list[Step]()
    if max(chain.counts, default=0) < FEWEST_PARTS:
        return None
    for length, step in enumerate(steps[1 : MOST_SKIPPED + MOST_KERNELS], 2):
        if not (longer := chain.with_also(step)) or not _sorted_out(steps[:length], longer):
            skipped.append(step)
            if len(skipped) > MOST_SKIPPED:
                break
            continue
        chain, needed = longer, {view.buffer for view in step.reads}
        for other in skipped[::-1]:  # some had nothing to do with the chain until this step came
            if any(view.buffer in needed for view in other.writes):
                if (longer := chain.with_also(other)) and _sorted_out(steps[:length], longer):
                    chain, needed = longer, needed | {view.buffer for view in other.reads}
                    skipped.remove(other)
    return chain


def _sorted_out(steps: Sequence[Step], chain: _Chain) -> tuple[list[Step], list[Step], list[Step]] | None:
    """Those that can go before the chain, its own, and the rest. None if it needs one of the rest."""
    before, members, after = list[Step](), list[Step](), list[Step]()
    by_members, by_the_rest = Touched(), Touched()
    for step in steps:
        if step in chain.members:
            if by_the_rest.must_precede(step):
                return None
            members.append(step)
            by_members.add(step)
        elif by_members.must_precede(step) or by_the_rest.must_precede(step):
            after.append(step)
            by_the_rest.add(step)
        else:
            before.append(step)
    return before, members, after
