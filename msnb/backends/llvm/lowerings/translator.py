"""From a part of a graph to a plan: its branches and loops, its Parameters and its stacks.

A native call changes nothing until it has succeeded. A Parameter's array comes in as an input, and what is
assigned to it goes out as a result. So the call can give up at any point, and leave the work to NumPy.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from msnb.backends.llvm.kernels.loops import Loop, copied, copy, mapped
from msnb.backends.llvm.lowerings import halves, indexing, stacks
from msnb.backends.llvm.lowerings.frames import Flow, last_need_of_frames
from msnb.backends.llvm.lowerings.groups import lower_group, shape_of_loop
from msnb.backends.llvm.lowerings.stacks import Held, Latest, OpenLoop, Pusher, Stack, view_in
from msnb.backends.llvm.lowerings.table import LOWERINGS, InLoop, OnNode, OnViews, form_of
from msnb.backends.llvm.plans.steps import (
    Branch,
    GiveUp,
    Plan,
    Reclaim,
    Repeat,
    Step,
    StopUnless,
)
from msnb.backends.llvm.plans.views import Home, NotNativeError, Picked, View, constant_view, new_view
from msnb.backends.lowering import Form
from msnb.backends.nodes import data_uses, written_refs
from msnb.core.record import Trait
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node, Region, Value, tick, without_tokens
from msnb.ir.types import STACK, RowType


class Copy(NamedTuple):
    """One that NumPy would not make. Planning the memory may yet do away with it."""

    target: View
    source: View
    place: Node | Region  # the loop that it starts, or the region that makes it each time


class Translator(Plan):
    def __init__(self, vector_bytes: int, declarations: set[str]) -> None:
        super().__init__(vector_bytes, declarations)
        self.values: dict[Value, Any] = {}  # for a ref: what the Parameter holds at this point
        self.row_writes: list[Loop] = []  # they are made in place, so they wait until nothing can fail
        self.tags = itertools.count(1)
        self.marks: dict[Node, Reclaim] = {}  # by the node after which the frames since then are freed
        self.regions: list[Region] = []  # those that are open, from the outside in
        self.loops: list[OpenLoop] = []
        self.settled_before = 0  # a buffer that is older than every open branch and loop never changes again
        self.copies: list[Copy] = []
        self.frame_bytes = Counter[Region]()

    def held(self, value: Value) -> Any:
        if isinstance(value, Const) and value not in self.values:
            is_stack = value.type == STACK
            view = constant_view(0 if is_stack else value.data, form_of(value.type).dtype)
            self.values[value] = Stack(view) if is_stack else view
        held = self.values[value]
        return indexing.gather(self, held) if isinstance(held, indexing.Selection) else held

    def loop_input(self, value: Value) -> View | Picked:
        held = self.values.get(value)
        return held.part if isinstance(held, indexing.Selection) else self.held(value)

    def lower(self, nodes: Sequence[Node], handed_on: Sequence[Value] = ()) -> None:
        for node in nodes:
            for value in dict.fromkeys(data_uses(node)):
                self.users.setdefault(value, []).append(node)
        last_need = last_need_of_frames(nodes, handed_on)
        for node in nodes:
            if node in last_need:
                self.add(mark := Reclaim())
                self.marks.setdefault(last_need[node], mark)
            if not self.regions:
                self.settled_before = tick()
            self.node, outputs = node, without_tokens(node.outputs)
            for value, result in zip(outputs, self.results_of(node)):
                if isinstance(result, View) and (result.dtype, result.shape) != form_of(value.type):
                    raise NotNativeError
                self.values[value] = result
            if node in self.marks:
                self.add(Reclaim(since=self.marks.pop(node)))

    def results_of(self, node: Node) -> Sequence[Any]:
        lowering = LOWERINGS[node.op]
        if isinstance(lowering, OnNode):
            return lowering.function(self, node) or ()
        if isinstance(lowering, InLoop):
            return lower_group(self, [node], node.outputs, self.held)
        out, operands = form_of(node.outputs[0].type), (self.held(value) for value in node.operands)
        if isinstance(lowering, OnViews) and not lowering.takes_halves:
            out = Form(halves.working_dtype(out.dtype), out.shape)
            operands = (halves.widened(self, operand) for operand in operands)
        results = lowering.function(self, out, *operands, **node.attrs)
        return [
            halves.converted(self, each, dtype)
            if dtypes.is_half(dtype := form_of(value.type).dtype)
            else each
            for value, each in zip(node.outputs, results if len(node.outputs) > 1 else [results])
        ]

    def fused(self, node: Node) -> Sequence[View]:
        [region] = node.regions
        return lower_group(self, region.nodes, region.exit.inputs, self.loop_input)

    # Branches and loops. Their results, and the Parameters that they assign, are variables with fixed places.

    def new_variables(self, values: Sequence[Value]) -> list[Held]:
        views = (new_view(*form_of(value.type)) for value in values)
        return [Stack(view) if value.type == STACK else view for value, view in zip(values, views)]

    def assign(self, variables: Sequence[Held], values: Sequence[Value], place: Node | Region) -> None:
        """All at once, as in `a, b = b, a`: a value that lies in one of the variables is saved first."""
        moves = []
        for variable, held in zip(variables, map(self.held, values), strict=True):
            if isinstance(variable, Stack):
                variable.layouts.update(held.layouts)
            if view_in(variable) != view_in(held):
                moves.append((view_in(variable), view_in(held)))
        changing = {target.buffer for target, _ in moves}
        sources = [copied(self, view) if view.buffer in changing else view for _, view in moves]
        for (target, view), source in zip(moves, sources):
            copy(self, target, source)
            self.copies += [Copy(source, view, place), Copy(target, source, place)]

    def run_region(
        self, region: Region, steps: list[Step], variables: Sequence[Held], refs: list[Value]
    ) -> None:
        self.regions.append(region)
        with self.inside(steps):
            self.lower(region.nodes, region.exit.inputs)
            if region.is_dead_end:
                self.add(GiveUp())
            else:
                self.assign(variables, [*without_tokens(region.exit.inputs), *refs], region)
        self.regions.pop()

    def branch(self, node: Node) -> Sequence[Held]:
        refs, step = written_refs([node], Trait.WHOLE), Branch([self.held(node.inputs[0])])
        results, before = without_tokens(node.outputs), [self.values[ref] for ref in refs]
        variables = self.new_variables([*results, *refs])
        self.add(step)
        for region, steps in zip(node.regions, step.bodies):
            self.values.update(zip(refs, before))
            self.run_region(region, steps, variables, refs)
        self.values.update(zip(refs, variables[len(results) :]))
        return variables

    def loop(self, node: Node) -> Sequence[Held]:
        test, body = node.regions
        refs, results = written_refs([node], Trait.WHOLE), without_tokens(node.outputs)
        variables, condition = self.new_variables([*results, *refs]), new_view(bool, ())
        self.assign(variables, [*node.operands, *refs], node)
        self.loops.append(OpenLoop(flow := Flow(node), len(self.marks)))
        step = Repeat(keeps_frames=flow.keeps_frames, node=node)
        self.values.update(zip([*without_tokens(test.params), *refs], variables))
        self.run_region(test, step.before, [condition, *variables], refs)
        step.before.append(StopUnless([condition]))
        self.values.update(zip([*without_tokens(body.params), *refs], variables))
        self.run_region(body, step.after, variables, refs)
        for latest in self.loops.pop().latest.values():
            copy(self, latest.top, constant_view(0, latest.top.dtype))
        self.add(step)
        self.values.update(zip(refs, variables[len(results) :]))
        return variables

    # Parameters

    def write(self, node: Node) -> Sequence[View]:
        ref, value = node.operands
        self.values[ref] = self.held(value)
        return [self.values[ref]]

    def load_rows(self, node: Node) -> Sequence[View | indexing.Selection]:
        """If only one fused loop goes over the rows, it reads them straight from the table."""
        rows = indexing.select_rows(self, *map(self.held, node.operands))
        users = self.users.get(node.outputs[0], ())
        loops = [user.is_fused and shape_of_loop(user.regions[0].nodes) for user in users]
        is_read_once = loops == [rows.shape]
        return [rows if is_read_once else indexing.gather(self, rows)]

    def write_rows(self, node: Node) -> None:
        self.row_writes.append(indexing.row_write(self, *map(self.held, node.operands)))

    # Stacks

    def push(self, node: Node) -> Sequence[Stack]:
        items = {value: self.held(value) for value in node.inputs[1:]}
        pusher = Pusher(self, self.held(node.inputs[0]), next(self.tags))
        changing = {value: item for value, item in items.items() if not self.is_settled(view_in(item))}
        if self.loops:
            tensors = {value: item for value, item in changing.items() if isinstance(item, View)}
            self.share_repeats(self.loops[-1], tensors, pusher)
        for value in node.inputs[1:]:
            (pusher.save if value in changing else pusher.refer_to)(items[value])
        self.frame_bytes.update(dict.fromkeys(self.regions[-1:], pusher.frame.bytes))
        return [pusher.result(node.uid)]

    def is_settled(self, view: View) -> bool:
        buffer = view.buffer
        is_early = buffer.home is Home.WORKSPACE and buffer.born < self.settled_before
        return is_early or buffer.home in (Home.INPUT, Home.CONSTANT)

    def share_repeats(self, loop: OpenLoop, items: dict[Value, View], pusher: Pusher) -> None:
        """Frames that are freed within the pass do not add up, and no later pass could refer to them."""
        are_frames_kept = loop.flow.keeps_frames and len(self.marks) == loop.marks
        for value, key in loop.repeated(items).items():
            if are_frames_kept:
                latest = loop.latest.setdefault(key, Latest(new_view(*form_of(STACK)), next(self.tags)))
                pusher.share(items[value], latest)
            part = items[value].without_repeats  # comparing it takes as long as copying it
            self.copies.append(Copy(new_view(part.dtype, part.shape, part.order), part, self.regions[-1]))

    def pop(self, node: Node) -> Sequence[Held]:
        results = stacks.pop(self, self.held(node.inputs[0]), node.forward)
        if [isinstance(each, Stack) for each in results] != [value.type == STACK for value in node.outputs]:
            raise NotNativeError
        return results

    def has_items(self, node: Node) -> Sequence[View]:
        out = Form(form_of(node.outputs[0].type).dtype, ())
        return [mapped(self, lambda top: top.ne(0), *out, self.held(node.inputs[0]).top)]

    def same_values(self, node: Node) -> Sequence[Any]:
        return [self.held(value) for value in node.operands]


def _carries_no_rows(node: Node) -> bool:
    """Rows are several views, and a variable or a frame has room for one."""
    return not any(isinstance(value.type, RowType) for value in (*node.inputs, *node.outputs))


LOWERINGS.register(
    {
        "fused": OnNode(Translator.fused),
        "if": OnNode(Translator.branch, _carries_no_rows),
        "loop": OnNode(Translator.loop, _carries_no_rows),
        "Depend": OnNode(Translator.same_values),
        "again": OnNode(Translator.same_values),
        "as_written": OnNode(Translator.same_values),
        "Load": OnNode(Translator.same_values),
        "Assign": OnNode(Translator.write),
        "LoadRows": OnNode(Translator.load_rows),
        "AssignRows": OnNode(Translator.write_rows),
        "push": OnNode(Translator.push, _carries_no_rows),
        "pop": OnNode(Translator.pop),
        "has_items": OnNode(Translator.has_items),
        "raise": OnNode(lambda translator, node: translator.add(GiveUp()), reads_operands=False),
        "UpdateState": OnNode(lambda translator, node: None, reads_operands=False),
    }
)
