"""Makes a plan go to memory less, and then has its kernels written.

Outside the products, a step's time is the bytes that it moves. Three passes go over each run of steps
that has no branch or loop in it:

recompute.py    a value that is quicker to compute again than to store and load is not stored
order.py        a loop that makes a result of the call goes where its operands are still in the cache
chains.py       kernels that work on the same rows take them a part at a time, together

Before them, rows.py makes one loop of all that an optimizer does to some rows of a table.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from msnb.backends.llvm.kernels.loops import Loop
from msnb.backends.llvm.plans.steps import Draft, Launch, Plan, Step, walk, written
from msnb.backends.llvm.schedule.chains import chained
from msnb.backends.llvm.schedule.order import with_results_early
from msnb.backends.llvm.schedule.recompute import recomputed
from msnb.backends.llvm.schedule.rows import with_rows_in_one_pass
from msnb.backends.llvm.schedule.uses import Uses, is_straight, without_unused
from msnb.backends.work import PLANNING_A_STEP, WRITING_A_KERNEL, InPieces


def finished(plan: Plan, row_writes: Sequence[Loop]) -> InPieces[list[Step]]:
    """The plan's work and then those writes, with no drafts left in it."""
    steps, row_writes = with_rows_in_one_pass(plan.steps, row_writes)
    for step in written(plan, row_writes):
        assert isinstance(step, Launch)
        step.is_final = True
        steps.append(step)
    result: list[Step] = []
    for step in (yield from _improved(plan, steps, Uses(walk(steps)))):
        yield WRITING_A_KERNEL * sum(isinstance(each, Draft) for each in walk([step]))
        result += written(plan, [step])
    return result


def _improved(plan: Plan, steps: Sequence[Step], uses: Uses) -> InPieces[list[Step]]:
    result: list[Step] = []
    for is_a_run, each in itertools.groupby(steps, is_straight):
        run = list(each)
        if is_a_run:
            yield len(run) * PLANNING_A_STEP
            shared = uses.outside(run)
            run = with_results_early(recomputed(without_unused(run, shared), shared))
            run = yield from chained(plan, run, shared)
        else:
            for body in (body for step in run for body in step.bodies):
                body[:] = yield from _improved(plan, body, uses)
        result += run
    return result
