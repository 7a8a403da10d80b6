"""Gradients of branches, loops and recursive calls.

A backward region cannot see the values that its forward region computed: they are out of scope, and in a
loop each pass has its own. So the forward region pushes them on a stack, and the backward region pops them.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from msnb.core.recording import Recorder
from msnb.ir.builder import substitute
from msnb.ir.graph import TRUE, Graph, Node, Region, Value, tick
from msnb.ir.types import FLAG, STACK, RowType, TensorType, Type, fits
from msnb.passes.autodiff.activity import gradient_type, is_differentiable, spread_activity
from msnb.passes.autodiff.checkpoints import Segments
from msnb.passes.autodiff.cotangents import Cotangent, Cotangents, gradient_name
from msnb.passes.autodiff.recompute import Recomputer
from msnb.passes.autodiff.sweep import Sweep, new_pairs
from msnb.passes.branches import Branch
from msnb.passes.loops import flags_raised, runs_at_least_once
from msnb.primitives.containers.stacks import EMPTY


class Carry(NamedTuple):
    """How a backward loop carries one gradient."""

    is_sure: bool  # it is reached on every pass, and needs no flag
    rows: RowType | None  # it stays a RowTensor, to which each pass adds rows


Carried = dict[Value, Carry]
"""A key is a result of the forward loop, which stands for that variable, or an outer value that it uses."""


def _new_stack() -> Value:
    return Value(STACK, "saved")


Gives = list[tuple[Value, Type | None]]
"""The type of the gradient that a backward half gives for each parameter; None if it only gives zeros."""


class Reverser(Sweep):
    def __init__(self, recorder: Recorder, graph: Graph, wrt: Sequence[Value]) -> None:
        super().__init__(recorder, graph, wrt)
        self.gives: dict[str, Gives] = {}  # by the name of the graph that was halved
        self.earlier_names = set(graph.functions)
        self.has_met_rows = False
        self.recomputer = Recomputer(recorder, graph)

    def reverse_region(self, region: Region, found: Cotangents) -> Region:
        """Fill the recorder's region with the backward nodes of this one. Returns it as it must then be."""
        nodes = self.recomputer.applied(region.nodes, self.reverse(region.nodes, found), region.exit.inputs)
        return Region(region.params, nodes, region.exit)

    def reverse_node(self, node: Node, found: Cotangents) -> Node:
        reverse = {"if": self.reverse_if, "loop": self.reverse_loop, "call": self.reverse_call}.get(node.op)
        if reverse is None:
            return super().reverse_node(node, found)
        reverse = self.reverse_in_segments if self.recomputer.wants_checkpoints(node) else reverse
        with self.recomputer.within(node):
            return reverse(node, found)

    def save(
        self, node: Node, forward: Region, backward: Region, onto: Value, source: Value
    ) -> tuple[Value, Value]:
        """Make `forward` push what `backward` needs of it onto a stack, and `backward` pop it from `source`.

        Returns the stack after the push, and the stack after the pop.
        """
        needed = _needed_from(forward, backward)
        pushed, popped, copies = _new_stack(), _new_stack(), [value.fresh() for value in needed]
        source_line, scope = node.source, node.scope
        push = Node("push", (onto, *needed), (pushed,), source=source_line, scope=scope, forward=node.forward)
        forward.nodes.append(push)
        rewritten = substitute(backward, dict(zip(needed, copies)))
        pop = Node("pop", (source,), (popped, *copies), source=source_line, scope=scope, forward=push.uid)
        backward.nodes, backward.exit = [pop, *rewritten.nodes], rewritten.exit
        return pushed, popped

    # Branches

    def reverse_if(self, node: Node, found: Cotangents) -> Node:
        incoming = [found.pop(value, None) for value in node.outputs]
        branch = Branch(self.recorder, node.inputs[0])
        forwards, gathered = [], []
        for arm, backward in zip(node.regions, branch.arms):
            with self.recorder.inside(backward):
                gathered.append(self.no_cotangents())
                self.stamp(node)
                for value, part in zip(arm.exit.inputs, incoming):
                    gathered[-1].add(value, part)
                forwards.append(self.reverse_region(arm, gathered[-1]))
        self.stamp(node)
        parts = self.merge_arms(branch, *gathered)
        self.recorder.add(branch.node())
        for value, part in parts.items():
            found.add(value, part)
        if not any(map(_needed_from, forwards, branch.arms)):
            return node
        stack = _new_stack()
        for forward, backward in zip(forwards, branch.arms):
            pushed = (
                self.save(node, forward, backward, EMPTY, stack)[0]
                if _needed_from(forward, backward)
                else EMPTY
            )
            _also_carry(forward, pushed)
        return node.but(outputs=(*node.outputs, stack), regions=tuple(forwards))

    # Loops. Forwards they run test, body, ..., test. Backwards that is test, body, ..., test again.

    def reverse_loop(self, node: Node, found: Cotangents) -> Node:
        # What the loop adds to these may be dense, but not if it makes no pass. So it starts afresh.
        rows = [
            v for v, part in found.items() if isinstance(part.value.type, RowType) and v not in node.outputs
        ]
        aside = {primal: found.pop(primal) for primal in rows}
        carried = {v: Carry(found[v].reached is TRUE, None) for v in node.outputs if v in found}
        while True:  # reversing the regions may show that more must be carried
            settled = dict(carried)
            test, body = (self.reverse_pass(node, region, settled, carried, found) for region in node.regions)
            if carried == settled:
                break
        self.stamp(node)
        raised = flags_raised(test[1], body[1]) if runs_at_least_once(node) else set()
        stack, label = _new_stack(), tick()
        self.thread_stack(node, test, body, label)
        initial = _carried_values(carried, found, dict(zip(carried, carried)))
        results = self.recorder.add(
            self.recorder.node(
                "loop",
                [*initial, stack],
                map(Value.fresh, test[1].params),
                {"label": label},
                (test[1], body[1]),
            )
        )
        for primal in carried:
            found.pop(primal, None)
        inputs = dict(zip(node.outputs, node.inputs))
        results = tuple(TRUE if index in raised else value for index, value in enumerate(results))
        for primal, part in _cotangents_in(carried, results).items():
            found.add(inputs.get(primal, primal), part)
        for primal, part in aside.items():
            found.add(primal, part)
        return node.but(
            inputs=(*node.inputs, EMPTY), outputs=(*node.outputs, stack), regions=(test[0], body[0])
        )

    def reverse_in_segments(self, node: Node, found: Cotangents) -> Node:
        segments, known = Segments(node), len(self.recorder.region.nodes)
        self.recomputer.segments[segments.inner.uid] = segments
        spread_activity([segments.outer], self.active)
        forward = self.reverse_loop(segments.outer, found)
        return segments.with_step_chosen(forward, self.recorder.region.nodes[known:])

    def reverse_pass(
        self, loop: Node, region: Region, carried: Carried, needed: Carried, outer: Cotangents
    ) -> tuple[Region, Region]:
        """One region of a loop, forward and backward, if it carries `carried`. `needed` gains the rest."""
        params = []
        for primal, carry in carried.items():
            params.append(Value(carry.rows or gradient_type(primal.type), gradient_name(primal)))
            params += [] if carry.is_sure else [Value(FLAG, "reached")]
        at_start = dict(zip(loop.outputs, region.params))
        at_end = dict(zip(reversed(loop.outputs), reversed(region.exit.inputs)))
        found = self.no_cotangents()
        with self.recorder.inside(Region(tuple(params))) as backward:
            self.stamp(loop)
            for primal, part in _cotangents_in(carried, params).items():
                found.add(at_end.get(primal, primal), part)
            forward = self.reverse_region(region, found)
            self.stamp(loop)
            backward.exit = self.recorder.exit("yield", _carried_values(carried, found, at_start))
        variables = dict(zip(region.params, loop.outputs))
        after = {variables.get(primal, primal): part for primal, part in found.items()}
        for primal in needed | after:
            before = needed.get(primal) or _first_carry(
                outer.get(primal), after[primal], primal in loop.outputs
            )
            now = after.get(primal)
            rows = before.rows if now and before.rows and fits(now.value.type, before.rows) else None
            needed[primal] = Carry(before.is_sure and now is not None and now.reached is TRUE, rows)
        return forward, backward

    def thread_stack(
        self, node: Node, test: tuple[Region, Region], body: tuple[Region, Region], label: int
    ) -> None:
        """Each pass of the body pushes, even if it saves nothing: the stack counts the passes."""
        for forward, backward in (test, body):
            pushed, popped = _new_stack(), _new_stack()
            forward.params, backward.params = (*forward.params, pushed), (*backward.params, popped)
            if forward is body[0] or _needed_from(forward, backward):
                pushed, popped = self.save(node, forward, backward, pushed, popped)
            _also_carry(forward, pushed)
            _also_carry(backward, popped)
        with self.recorder.inside(test[1]) as backward:
            more = self.recorder.apply("has_items", backward.exit.inputs[-1])
        backward.exit = backward.exit.but(inputs=(more, *backward.exit.inputs))
        body[1].exit = self.recorder.exit("continue", body[1].exit.inputs, label)

    # Recursion

    def half_names(self, graph: Graph) -> tuple[str, str]:
        """An earlier gradient may have left halves of the same graph, which are now graphs like any other."""
        suffixes = ("" if number == 1 else number for number in itertools.count(1))
        pairs = ((f"{graph.name}.forward{each}", f"{graph.name}.backward{each}") for each in suffixes)
        return next(filter(self.earlier_names.isdisjoint, pairs))

    def reverse_call(self, node: Node, found: Cotangents) -> Node:
        callee = self.functions[node.attrs["graph"]]
        if self.half_names(callee)[0] not in self.functions:
            self.halves(callee, callee.params)
        forward_name, backward_name = self.half_names(callee)
        self.stamp(node)
        stack = _new_stack()
        inputs, gives = [stack, *self.take_pairs(node.outputs, found)], self.gives[callee.name]
        pairs = self.recorder.add(
            self.recorder.node("call", inputs, _pairs_for(gives), {"graph": backward_name})
        )
        operands = dict(zip(callee.params, node.inputs))
        for (param, type_), value, reached in zip(gives, pairs[::2], pairs[1::2], strict=True):
            found.add(operands[param], Cotangent(value, reached) if type_ else None)
        return node.but(attrs={"graph": forward_name}, outputs=(*node.outputs, stack))

    def halves(self, graph: Graph, wrt: Sequence[Value]) -> tuple[Graph, Graph]:
        """A gradient stays a RowTensor if all that adds to it is one, recursive calls included.

        That is found as a loop's types are: suppose that those calls add nothing, and widen until it holds.
        """
        before = dict(self.functions)
        dense: Gives = [(each, gradient_type(each.type)) for each in wrt if is_differentiable(each.type)]
        self.halve(graph, dense)
        made = (function for name, function in self.functions.items() if name not in before)
        self.has_met_rows |= any(node.op == "rows_to_dense" for each in made for node in each.nodes())
        gives = dense
        needed: Gives = [(each, None) for each, _ in dense] if self.has_met_rows else dense
        while gives != needed:
            self.functions, gives = dict(before), needed
            found = self.halve(graph, gives)
            needed = [(param, _widened(param, type_, found.get(param))) for param, type_ in gives]
        forward_name, backward_name = self.half_names(graph)
        return self.functions[forward_name], self.functions[backward_name]

    def halve(self, graph: Graph, gives: Gives) -> Cotangents:
        """Add the two halves to `functions`. They are right only if what was found fits `gives`."""
        forward_name, backward_name = self.half_names(graph)
        self.functions[forward_name] = graph  # so that a recursive call finds the name taken
        self.gives[graph.name] = gives
        outer_active, self.active = self.active, {param for param, _ in gives}
        spread_activity(graph.body.nodes, self.active)
        exit, found = graph.body.exit, self.no_cotangents()
        stack, pairs = _new_stack(), new_pairs([*map(Value, graph.result_types)])
        with self.recorder.inside(Region((stack, *pairs))) as backward:
            self.stamp(exit)
            self.add_pairs(exit.inputs, pairs, found)
            forward = self.reverse_region(graph.body, found)
            self.stamp(exit)
            given = (
                found.as_rows(param, type_) if isinstance(type_, RowType) else found.spelled_out(param)
                for param, type_ in gives
            )
            backward.exit = self.recorder.exit("return", [part for pair in given for part in pair])
        _also_carry(forward, self.save(exit, forward, backward, EMPTY, stack)[0])
        self.active = outer_active
        self.functions[forward_name] = Graph(forward_name, forward, (*graph.result_types, STACK))
        self.functions[backward_name] = Graph(
            backward_name, backward, tuple(value.type for value in _pairs_for(gives))
        )
        return found


def _pairs_for(gives: Gives) -> list[Value]:
    pairs = new_pairs([param for param, _ in gives])
    pairs[::2] = (Value(type_ or each.type, each.name) for each, (_, type_) in zip(pairs[::2], gives))
    return pairs


def _widened(param: Value, so_far: Type | None, found: Cotangent | None) -> Type | None:
    if found is None:
        return so_far
    rows = _any_number_of(found.value.type) if isinstance(found.value.type, RowType) else None
    return rows if rows and so_far in (None, rows) else gradient_type(param.type)


def _any_number_of(rows: RowType) -> RowType:
    indices, values = (
        TensorType(part.dtype, (None, *part.shape[1:])) for part in (rows.indices, rows.values)
    )
    return RowType(indices, values, rows.shape)


def _needed_from(forward: Region, backward: Region) -> list[Value]:
    local = {*forward.params, *(value for node in forward.nodes for value in node.outputs)}
    return [value for value in backward.free_values() if value in local]


def _also_carry(region: Region, value: Value) -> None:
    region.exit = region.exit.but(inputs=(*region.exit.inputs, value))


def _first_carry(outer: Cotangent | None, inner: Cotangent, is_variable: bool) -> Carry:
    is_sure, rows = outer is not None and outer.reached is TRUE, inner.value.type
    if is_variable or is_sure or not isinstance(rows, RowType):
        return Carry(is_sure, None)
    return Carry(False, _any_number_of(rows))


def _carried_values(carried: Carried, found: Cotangents, renamed: dict[Value, Value]) -> list[Value]:
    """The backward loop's variables: each gradient, and its flag unless that always holds."""
    values: list[Value] = []
    for primal, carry in carried.items():
        pair = (
            found.as_rows(primal, carry.rows)
            if carry.rows
            else found.spelled_out(renamed.get(primal, primal))
        )
        values += pair[:1] if carry.is_sure else pair
    return values


def _cotangents_in(carried: Carried, variables: Sequence[Value]) -> dict[Value, Cotangent]:
    rest = iter(variables)
    return {v: Cotangent(next(rest), TRUE if carry.is_sure else next(rest)) for v, carry in carried.items()}
