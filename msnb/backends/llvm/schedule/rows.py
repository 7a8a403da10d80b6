"""Updates the rows of Parameters in one pass.

A call writes rows last of all, when nothing can fail any more. So an optimizer would compute the new rows of
a table and of each of its moments, store them all, and then go over them again to put them in place. Instead,
the writes of the same distinct rows become one loop, which takes over the loops that only compute for it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from msnb.backends.llvm.kernels.loops import Loop
from msnb.backends.llvm.kernels.terms import substituted, terms_in
from msnb.backends.llvm.plans.steps import Step, walk
from msnb.backends.llvm.plans.views import Buffer, Home, Picked, View
from msnb.backends.llvm.schedule.uses import Uses

MOST_TERMS = 128


def with_rows_in_one_pass(steps: Sequence[Step], writes: Sequence[Loop]) -> tuple[list[Step], list[Loop]]:
    """The steps that remain, and the loops that come after them."""
    tables = {target.view.buffer for loop in writes for target in loop.outputs if isinstance(target, Picked)}
    rest, last = list(steps), _merged(writes)
    for index, loop in enumerate(last):
        if loop.where:  # else a row may come twice, and would be read after it had been written
            rest, last[index] = _taken_over(rest, loop, Uses([*walk(rest), *last]), tables)
    return rest, last


def _merged(writes: Sequence[Loop]) -> list[Loop]:
    """No two write the same table, so their order does not matter."""
    groups = defaultdict[object, list[Loop]](list)
    for loop in writes:
        groups[(loop.shape, loop.where) if loop.where else loop].append(loop)
    return [
        replace(
            loops[0],
            results=[each for loop in loops for each in loop.results],
            outputs=[each for loop in loops for each in loop.outputs],
        )
        for loops in groups.values()
    ]


def _taken_over(steps: list[Step], loop: Loop, uses: Uses, tables: set[Buffer]) -> tuple[list[Step], Loop]:
    """From the last step back, so that a loop's readers have been taken over by the time that it is seen."""
    kept, changed = list[Step](), set(tables)
    for step in reversed(steps):
        if isinstance(step, Loop) and _only_serves(step, loop, uses) and _can_wait(step, loop, changed):
            formulas = dict(zip(step.outputs, step.results))
            longer = replace(loop, results=substituted(loop.results, formulas))
            if len(terms_in(longer.results)) <= MOST_TERMS:
                uses.subtract(Uses([step, loop]))
                uses.update(Uses([loop := longer]))
                continue
        kept.append(step)
        changed.update(view.buffer for inner in walk([step]) for view in inner.writes)
    return kept[::-1], loop


def _only_serves(step: Loop, loop: Loop, uses: Uses) -> bool:
    """Whether the loop reads each of its results in the place where it is made, and nothing else uses one."""
    is_alike = step.shape == loop.shape and not step.serial
    return is_alike and all(  # the two uses are the step's write and the loop's read
        isinstance(each, View) and each in loop.inputs and uses[each.buffer] == 2 for each in step.outputs
    )


def _can_wait(step: Loop, loop: Loop, changed: set[Buffer]) -> bool:
    """Whether the loop will find its inputs as they were. It reads each place before it writes that place."""
    others = (each for each in step.inputs if each not in loop.outputs)
    views = (each.view if isinstance(each, Picked) else each for each in others)
    return all(view.buffer not in changed and view.buffer.home is not Home.FRAME for view in views)
