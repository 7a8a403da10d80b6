"""The whole plan of one segment: where its inputs and outputs lie, its steps, and its memory."""

from __future__ import annotations

from msnb.backends.llvm.kernels.loops import copy
from msnb.backends.llvm.lowerings.table import form_of
from msnb.backends.llvm.lowerings.translator import Copy, Translator
from msnb.backends.llvm.plans.memory import plan_memory
from msnb.backends.llvm.plans.views import Home, View, new_view
from msnb.backends.llvm.schedule import finished
from msnb.backends.python.segment import Segment
from msnb.backends.work import InPieces
from msnb.ir.graph import Region, Value


class SegmentPlan:
    """It starts as the nodes are lowered. `finish` gives it its steps, its memory and its copies."""

    def __init__(self, segment: Segment, vector_bytes: int, declarations: set[str]) -> None:
        plan, self.region = Translator(vector_bytes, declarations), Region((), segment.nodes)
        self.inputs = [_input(value, segment) for value in segment.inputs]
        plan.values.update(zip(segment.inputs, self.inputs))
        plan.lower(segment.nodes)
        plan.node = None
        given, made = set(self.inputs), dict[View, View]()
        self.results: list[View] = []  # for each of the segment's outputs: an input, or one of `self.outputs`
        for view in map(plan.held, segment.outputs):
            if view not in given and view not in made:
                made[view] = new_view(view.dtype, view.shape, home=Home.OUTPUT)
                copy(plan, made[view], view)
                plan.copies.append(Copy(made[view], view, self.region))
            self.results.append(made.get(view, view))
        self.outputs = list(made.values())
        self._plan = plan

    def finish(self) -> InPieces[SegmentPlan]:
        plan = self._plan
        self.steps = yield from finished(plan, plan.row_writes)
        self.workspace_bytes = plan_memory(self.steps)
        self.copies = [each for each in plan.copies if not _is_one_place(each.target, each.source)]
        self.frame_bytes = plan.frame_bytes
        return self


def _input(value: Value, segment: Segment) -> View:
    plain = new_view(*form_of(value.type), home=Home.INPUT)
    return View(plain.buffer, plain.dtype, plain.shape, segment.strides.get(value, plain.strides))


def _is_one_place(a: View, b: View) -> bool:
    return (a.buffer.final, a.start, a.strides) == (b.buffer.final, b.start, b.strides)
