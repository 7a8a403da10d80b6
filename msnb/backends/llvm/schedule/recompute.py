"""Has loops compute a value for themselves, where that is quicker than storing it and loading it.

A gradient needs many values of the forward pass: for `gelu`, six, and each as large as its input. A core does
some 50 vector instructions in the time that one vector takes to go to memory and come back. So the backward
loop is given the input alone, and the terms that lead from it. They give the same bits again.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from msnb.backends.llvm.kernels.loops import Loop
from msnb.backends.llvm.kernels.terms import Formula, computed, sources_in, substituted, terms_in
from msnb.backends.llvm.plans.steps import Step
from msnb.backends.llvm.plans.views import Buffer, View
from msnb.backends.llvm.registers.elements import Literal
from msnb.backends.llvm.registers.emitter import Emitter, Var
from msnb.backends.llvm.schedule.uses import LARGE_BYTES

NEAR_STEPS = 8
"""A value that is used within so many steps is likely still in some cache."""

NEAR_COST, FAR_COST = 12, 64
"""The most instructions that are worth doing twice, to save the trip to a cache or to memory."""

MOST_TERMS = 96


def recomputed(steps: Sequence[Step], shared: set[Buffer]) -> list[Step]:
    """Other steps use the `shared` buffers, so those are stored in any case."""
    return _Recomputer(steps, shared).run()


class _Recomputer:
    def __init__(self, steps: Sequence[Step], shared: set[Buffer]) -> None:
        self.steps, self.shared = list(steps), shared
        self.readers: defaultdict[Buffer, set[int]] = defaultdict(set)
        self.writers: defaultdict[Buffer, list[int]] = defaultdict(list)
        for position, step in enumerate(steps):
            for view in step.reads:
                self.readers[view.buffer].add(position)
            for view in step.writes:
                self.writers[view.buffer].append(position)

    def run(self) -> list[Step]:
        for position in range(len(self.steps)):
            loop = self.steps[position]
            if isinstance(loop, Loop) and not loop.is_picked and not loop.serial:
                large = [x for x in loop.outputs if isinstance(x, View) and x.bytes >= LARGE_BYTES // 4]
                # A mask is smaller than what it is made from, so it only pays once that is read anyway.
                for view in sorted(large, key=lambda view: -view.bytes):
                    self.drop_if_it_pays(position, view)
        return [step for step in self.steps if not isinstance(step, Loop) or step.outputs]

    def drop_if_it_pays(self, position: int, view: View) -> None:
        maker = self.steps[position]
        assert isinstance(maker, Loop)
        index = maker.outputs.index(view)
        formula = maker.results[index]
        if view.buffer in self.shared or self.writers[view.buffer] != [position]:
            return
        if not all(self.will_do(source, view, position) for source in sources_in([formula])):
            return
        readers = {at: self.steps[at] for at in self.readers[view.buffer]}
        if not all(at > position and _reads_it_plainly(step, view, maker) for at, step in readers.items()):
            return
        results, outputs = ([*each[:index], *each[index + 1 :]] for each in (maker.results, maker.outputs))
        new = {at: _with(step, view, formula) for at, step in readers.items()}
        new[position] = replace(maker, results=results, outputs=outputs)
        if self.pays(new, position, view):
            for at, loop in new.items():
                for old in self.steps[at].reads:
                    self.readers[old.buffer].discard(at)
                for each in loop.reads:
                    self.readers[each.buffer].add(at)
                self.steps[at] = loop

    def will_do(self, source: Formula, view: View, position: int) -> bool:
        """Whether a later loop finds it unchanged, and can read it as quickly as it would read the view."""
        assert isinstance(source, View)
        is_slight = source.stored_bytes * 8 <= view.bytes
        lies_alike = is_slight or source.stretched(view.shape).order == view.order
        return lies_alike and all(at < position for at in self.writers[source.buffer])

    def pays(self, new: dict[int, Loop], position: int, view: View) -> bool:
        """Far on, it must not read more, since that would also keep more values in memory until then."""
        more_bytes = {at: _bytes_read(loop) - _bytes_read(self.steps[at]) for at, loop in new.items()}
        more_cost = sum(-_cost(self.steps[at]) + _cost(loop) for at, loop in new.items())
        far = [at for at in new if at > position + NEAR_STEPS]
        return (
            all(more_bytes[at] <= view.bytes / 2 for at in far)
            and sum(more_bytes.values()) <= view.bytes * 1.5
            and more_cost <= NEAR_COST * (len(new) - 1) + FAR_COST * bool(far)
            and all(len(terms_in(loop.results)) <= MOST_TERMS for loop in new.values())
        )


def _reads_it_plainly(step: Step, view: View, maker: Loop) -> bool:
    """Each element once, and in the place where it was made."""
    is_alike = isinstance(step, Loop) and not step.is_picked and step.shape == maker.shape
    return is_alike and all(each == view for each in step.reads if each.buffer is view.buffer)


def _with(loop: Step, view: View, formula: Formula) -> Loop:
    assert isinstance(loop, Loop)
    return replace(loop, results=substituted(loop.results, {view: formula}))


def _bytes_read(step: Step) -> int:
    return sum(view.stored_bytes for view in step.reads)


def _cost(loop: Step) -> int:
    assert isinstance(loop, Loop)
    if any(term.cost < 0 for term in terms_in(loop.results)):
        _find_costs(loop)
    return sum(term.cost for term in terms_in(loop.results))


def _find_costs(loop: Loop) -> None:
    """By writing the body once, where it will not be used."""
    code, lanes = Emitter(), min(4, math.prod(loop.shape))

    def stand_in(view: View) -> Var:
        number = view.literal
        return (
            Var(code, view.dtype, lanes, "%x") if number is None else Literal(code, view.dtype, lanes, number)
        )

    computed(loop.results, {source: stand_in(source) for source in loop.inputs if isinstance(source, View)})
