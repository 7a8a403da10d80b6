"""Writes a graph out as a Python function over NumPy, for people to read and for CPython to run.

Tokens vanish here: the statements run in the order of the nodes, which is one that the tokens allow.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from msnb.backends.lifetimes import Lifetimes, lifetimes_in
from msnb.backends.nodes import only_orders, optimizer_steps, static_bytes
from msnb.backends.python.generated import GeneratedCode
from msnb.backends.python.names import Names
from msnb.backends.python.segment import Segment, SegmentCalls
from msnb.backends.python.sharing import unshared
from msnb.backends.work import Meter, work_of
from msnb.core import chains, saved
from msnb.core.parameter import before_writes, own_array
from msnb.core.record import kind_of_node
from msnb.core.storage import CONTENTS_CODE
from msnb.core.undo import WholeOrNothing, is_in_a_step
from msnb.ir import dtypes
from msnb.ir.graph import Const, Graph, Node, Region, Value, without_tokens
from msnb.ir.types import STACK, RefType, TensorType
from msnb.primitives import OPS, Kind
from msnb.primitives.containers import stacks


def generate(graph: Graph, native: SegmentCalls | None = None, meter: Meter | None = None) -> GeneratedCode:
    """The graph's exits must have been lowered. A part that has a `native` call tries that first."""
    writer = _Writer(graph, native or {}, meter)
    for each in graph.graphs():
        writer.function(each)
    legend: list[tuple[str, Node | None]] = [(line, None) for line in writer.names.legend]
    lines = legend + writer.lines if legend else writer.lines[1:]  # each function follows an empty line
    entry = writer.function_names[graph]
    return GeneratedCode(lines, writer.names.namespace, entry, bool(graph.functions), writer.is_all_native)


class _Writer:
    # Of the function that is being written:
    lifetimes: Lifetimes
    segment_from: dict[Node, Segment]  # by its first node
    yields: bool  # it calls another

    def __init__(self, main: Graph, native: SegmentCalls, meter: Meter | None) -> None:
        self.main, self.native, self.meter = main, native, meter
        self.steps = optimizer_steps(main)
        self.open_steps: list[str] = []  # their variables
        covered = {node for segment in native if segment.graph is main for node in segment.nodes}
        self.is_all_native = all(node in covered or only_orders(node) for node in main.body.nodes)
        self.lines: list[tuple[str, Node | None]] = []
        self.depth = 0
        self.names = Names()
        for segment, call in native.items():  # first, so that no variable of the user's takes the name
            bound = call.__call__  # type: ignore[operator]  # quicker to call than the object itself
            self.names.outside(segment, segment.name, bound)
        self.function_names = {graph: self.names.identifier(graph.name) for graph in main.graphs()}

    @functools.cached_property
    def room(self) -> str:
        """The variable that has the limit on a stack's bytes."""
        return self.names.identifier("max_saved_bytes")

    def write(self, text: str, node: Node | None = None) -> None:
        self.lines.append(("    " * self.depth + text, node))

    def assign(self, targets: Sequence[Value], sources: Sequence[Value], node: Node) -> None:
        pairs = zip(without_tokens(targets), without_tokens(sources))
        moves = [(new, old) for new, old in pairs if self.names.of(new) != self.names.of(old)]
        if moves:
            self.write(" = ".join(map(self.names.listed, zip(*moves))), node)

    def function(self, graph: Graph) -> None:
        self.lifetimes = lifetimes_in(graph)
        self.segment_from = {segment.nodes[0]: segment for segment in self.native if segment.graph is graph}
        self.write("")
        self.write(f"def {self.function_names[graph]}({self.names.listed(without_tokens(graph.params))}):")
        self.depth, self.yields = self.depth + 1, False
        if any(kind_of_node(node) is Kind.STACK for node in graph.body.walk()):
            self.write(f"{self.room} = {self.names.outside('limit', 'limit', saved.limit)}.max_saved_bytes")
        self.count(graph.body)
        self.statements(graph.body)
        self.write(f"return {self.names.as_tuple(without_tokens(graph.body.exit.inputs))}", graph.body.exit)
        if self.main.functions and not self.yields:
            self.write("yield  # called like the others, which are generators")
        self.depth -= 1

    def count(self, region: Region) -> None:
        if self.meter and (work := work_of(region)):
            self.write(f"{self.names.outside('meter', 'meter', self.meter)}.work += {work}")

    def statements(self, region: Region) -> list[Value]:
        """Returns the values that can be freed once the exit has used them."""
        dying, index = self.lifetimes.freed_after, 0
        while index < len(region.nodes):
            segment = self.segment_from.get(region.nodes[index])
            if segment:
                self.native_call(segment, dying)
            else:
                self.statement_then_free(region.nodes[index], dying.get(region.nodes[index], []))
            index += len(segment.nodes) if segment else 1
        return dying.get(region.exit, [])

    def statements_then_assign(self, region: Region, targets: Sequence[Value]) -> None:
        self.count(region)
        handed_on = self.statements(region)
        self.assign(targets, region.exit.inputs, region.exit)
        if handed_on:  # or they would last under their first names
            self.write(f"del {self.names.listed(handed_on)}", region.exit)

    def statement_then_free(self, node: Node, dying: Sequence[Value]) -> None:
        if node in self.steps:
            self.open_steps.append(step := self.names.identifier("step"))
            self.write(f"with {self.names.function(WholeOrNothing)}() as {step}:", node)
            self.depth += 1
            self.write(f"{step}.begin()", node)
        self.statement(node)
        if self.lifetimes.may_overwrite(node) and node.inputs[0] not in dying:
            self.let_go_of(node.inputs[:1], node)
        if dying:
            self.write(f"del {self.names.listed(dying)}", node)
        if node in self.steps.values():
            self.write(f"{self.open_steps.pop()}.end()", node)
            self.depth -= 1

    def let_go_of(self, values: Sequence[Value], node: Node) -> None:
        """Ahead of their `del`. While an array has two names, an update has to copy it."""
        if values:
            self.write(" = ".join([*map(self.names.of, values), "None"]), node)

    def native_call(self, segment: Segment, dying: Mapping[Node, list[Value]]) -> None:
        """A native call that gives up has changed nothing, and the same nodes then run on NumPy."""

        def data(value: Value) -> str:
            if value in segment.written_in_place:
                return f"{self.names.function(own_array)}({self.names.of(value)})"
            is_read = isinstance(value.type, RefType) and not segment.takes_parameters
            return CONTENTS_CODE.format(self.names.of(value)) if is_read else self.names.of(value)

        call, done, first = self.names.given[segment], self.names.identifier("done"), segment.nodes[0]
        condition = self.ready_for_undoing(segment)
        given, stored = [*map(data, segment.inputs)], segment.stored_by_the_call
        given += [f"into=({self.names.as_tuple(stored)})"] if stored else []
        taken = (data(each) for each in segment.outputs if each not in stored)
        self.write(f"if {condition}({done} := {call}({', '.join(given)})) is not None:", first)
        self.write(f"    [{', '.join(taken)}] = {done}", first)
        self.write(f"    del {done}", first)
        depth, self.depth = self.depth, self.depth + 1
        self.views_after(segment, dying)
        self.depth = depth
        self.write("else:", first)
        self.depth += 1
        if fetched := self.names.listed(segment.on_a_device):
            self.write(f"[{fetched}] = map(np.asarray, [{fetched}])", first)
        if self.is_all_native:
            self.write('with np.errstate(all="ignore"):', first)
            self.depth += 1
        for node in segment.nodes:
            self.statement_then_free(
                node, [each for each in dying.get(node, []) if each not in segment.inputs]
            )
        self.depth = depth
        freed = [each for node in segment.nodes for each in dying.get(node, []) if each in segment.inputs]
        if freed:
            self.write(f"del {self.names.listed(freed)}", first)

    def ready_for_undoing(self, segment: Segment) -> str:
        """Gives what must hold for the call to be made. Only NumPy keeps a copy of the rows that it writes.

        Only the run can tell whether a step is open, since this graph's caller may be an eager optimizer.
        """
        if segment.written_in_place:
            return f"not {self.names.function(is_in_a_step)}() and "
        if refs := self.names.listed(segment.assigned):
            self.write(f"{self.names.function(before_writes)}({refs})", segment.nodes[0])
        return ""

    def views_after(self, segment: Segment, dying: Mapping[Node, list[Value]]) -> None:
        for node in segment.views:
            self.statement(node)
        made = {*segment.outputs, *(node.outputs[0] for node in segment.views)}.difference(segment.inputs)
        if spent := [each for node in segment.nodes for each in dying.get(node, []) if each in made]:
            self.write(f"del {self.names.listed(spent)}", segment.nodes[0])

    def statement(self, node: Node) -> None:
        match node.op:
            case "if":
                self.branch(node)
            case "fused":
                self.fused(node)
            case "loop":
                self.loop(node)
            case "call":
                self.call(node)
            case "push" if None not in map(static_bytes, node.inputs):
                self.push(node)
            case "pop":
                self.write(f"{self.names.listed(node.outputs)}, _ = {self.names.of(node.inputs[0])}", node)
            case "Depend":
                self.assign(node.outputs, node.inputs, node)
            case "UpdateState":
                pass
            case _:
                spelled = self.names.as_tuple if OPS[node.op].several else self.names.listed
                self.write(f"{spelled(node.outputs)} = {self.expression(node)}", node)

    def push(self, node: Node) -> None:
        """What its kernel does. Most of the sizes are known, so the loop need not add them up."""
        known = sum(stacks.ITEM_BYTES + (static_bytes(value) or 0) for value in node.inputs)
        inner = [
            self.names.of(each) for each in node.inputs if each.type == STACK and not isinstance(each, Const)
        ]
        total = " + ".join([str(known), *(f"({name}[-1] if {name} else 0)" for name in inner)])
        stack, size = self.names.of(node.outputs[0]), self.names.identifier("saved_bytes")
        entry = f"({self.names.listed(node.inputs)}, {size} := {total})"
        entry = entry if chains.Link is tuple else f"{self.names.function(chains.Link)}({entry})"
        self.write(f"{stack} = {entry}", node)
        self.write(f"if {size} > {self.room}:", node)
        self.write(f"    {stack} = {self.names.function(stacks.recounted)}({stack})", node)

    def call(self, node: Node) -> None:
        callee, self.yields = self.function_names[self.main.functions[node.attrs["graph"]]], True
        results = self.names.as_tuple(without_tokens(node.outputs))
        self.write(f"{results} = yield {callee}({self.names.listed(node.operands)})", node)

    def expression(self, node: Node) -> str:
        op = OPS[node.op]
        attrs = {name: self.names.attribute(value) for name, value in node.attrs.items()}
        is_operator = op.kind is Kind.ELEMENTWISE and re.fullmatch(r"\{0\} \S+ \{1\}", op.code or "")
        is_mixed = is_operator and not all(isinstance(value, Const) for value in node.operands)
        operands = [is_mixed and _plain_number(value) or self.names.of(value) for value in node.operands]
        if op.code is not None and (op.kind is Kind.ELEMENTWISE or not _gives_half(node)):
            return op.code.format(*operands, all=", ".join(operands), **attrs)
        if self.lifetimes.may_overwrite(node):
            kernel = self.names.outside((op, "in place"), f"{op.name}_in_place", op.in_place)
            operands[0] = f"{self.names.function(unshared)}({operands[0]})"
        else:
            kernel = self.names.outside(op, f"{op.name.lower()}_kernel", op.kernel)
        return f"{kernel}({', '.join([*operands, *(f'{name}={value}' for name, value in attrs.items())])})"

    def fused(self, node: Node) -> None:
        [region] = node.regions
        made = {value for inner in region.nodes for value in inner.outputs}
        self.names.given.update(
            pair for pair in zip(region.exit.inputs, map(self.names.of, node.outputs)) if pair[0] in made
        )
        self.statements(region)
        self.assign(node.outputs, region.exit.inputs, region.exit)

    def branch(self, node: Node) -> None:
        for head, arm in zip((f"if {self.names.of(node.inputs[0])}:", "else:"), node.regions):
            self.write(head, node)
            start = len(self.lines)
            self.depth += 1
            self.statements_then_assign(arm, node.outputs)
            if len(self.lines) == start:
                self.write("pass", node)
            self.depth -= 1

    def loop(self, node: Node) -> None:
        """A loop's variables have one name each: in the test, in the body, and afterwards."""
        test, body = node.regions
        for region in node.regions:
            self.names.given.update(zip(region.params, map(self.names.of, node.outputs)))
        self.assign(node.outputs, node.inputs, node)
        handed_over = [each for each in self.lifetimes.last_used_by.get(node, ()) if each in node.inputs]
        self.let_go_of([each for each in handed_over if not _is_used_inside(each, node)], node)
        self.write("while True:", node)
        self.depth += 1
        self.count(test)
        self.statements(test)
        condition, *variables = test.exit.inputs
        if condition in test.params and tuple(variables) != test.params:  # it is about to be overwritten
            copy = Value(condition.type, "go_on")
            self.assign([copy], [condition], test.exit)
            condition = copy
        self.assign(node.outputs, variables, test.exit)
        self.write(f"if not {self.names.of(condition)}:", test.exit)
        self.write("    break", test.exit)
        self.statements_then_assign(body, node.outputs)
        self.depth -= 1


def _is_used_inside(value: Value, node: Node) -> bool:
    return any(value in inner.inputs for region in node.regions for inner in region.walk())


def _gives_half(node: Node) -> bool:
    """Then it takes the kernel, which works in float32 and rounds: `a @ b` would not give bfloat16."""
    return any(isinstance(each.type, TensorType) and dtypes.is_half(each.type.dtype) for each in node.outputs)


def _plain_number(value: Value) -> str | None:
    """A constant as the user would write it. NumPy gives a Python number the array's dtype."""
    if (
        type(value) is not Const
        or np.ndim(value.data)
        or not np.isfinite(value.data)
        or value.data.dtype == bool
        or dtypes.is_complex(value.data.dtype)
    ):
        return None
    number = value.data[()]
    is_exact = not dtypes.is_float(number.dtype) or number.dtype.type(float(str(number))) == number
    return str(number) if is_exact else None
