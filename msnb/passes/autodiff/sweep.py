"""The backward sweep over a list of nodes: each node's rule, from the last node to the first."""

from __future__ import annotations

from collections.abc import Sequence

from msnb.core import dispatch, recording
from msnb.core.record import Trait, has_trait
from msnb.ir import dtypes
from msnb.ir.graph import TRUE, GradientBy, Graph, Node, Region, Value
from msnb.ir.scope import Output
from msnb.ir.types import FLAG, RowType, TensorType
from msnb.passes import flags
from msnb.passes.autodiff.activity import gradient_type, is_differentiable, spread_activity
from msnb.passes.autodiff.cotangents import Cotangent, Cotangents, gradient_name
from msnb.passes.autodiff.lists import reverse_list_node
from msnb.passes.autodiff.walks import Walk
from msnb.passes.branches import Branch
from msnb.primitives import OPS, Kind

_KEEP_FLAGS_APART = ("if", "loop", "call", "pop")
"""These pass each result's flag on by itself, so they need no guard of their own."""


class Sweep(Walk):
    """Backward nodes go to the recorder's region. They use forward values as if those were in scope."""

    def __init__(self, recorder: recording.Recorder, graph: Graph, wrt: Sequence[Value]) -> None:
        super().__init__(recorder, graph)
        self.active = {value for value in wrt if is_differentiable(value.type)}
        spread_activity(graph.body.nodes, self.active)

    def stamp(self, node: Node) -> None:
        """New nodes are the backward nodes of `node`."""
        self.recorder.source, self.recorder.scope, self.recorder.forward = node.source, node.scope, node.uid

    def no_cotangents(self) -> Cotangents:
        return Cotangents(self.recorder, self.active)

    def reverse(self, nodes: Sequence[Node], found: Cotangents) -> list[Node]:
        """Move the gradients in `found` from the nodes' outputs to what they use.

        Returns the forward nodes, of which those with regions now also save values.
        """
        waiting, done = list(nodes), list[Node]()
        while waiting:
            node = waiting[-1]
            reached = _flags_of(node, found)
            self.stamp(node)
            if not reached:
                done.append(waiting.pop())
            elif TRUE in reached or len(reached) > 1 and node.op in _KEEP_FLAGS_APART:
                _mark_gradients(node, found)
                done.append(self.reverse_node(waiting.pop(), found))
            else:
                run = [waiting.pop()]
                while len(reached) == 1 and waiting and _flags_of(waiting[-1], found) in ([], reached):
                    run.append(waiting.pop())
                done += reversed(self.reverse_if_reached(reached, run[::-1], found))
        return done[::-1]

    def reverse_if_reached(
        self, reached: Sequence[Value], nodes: Sequence[Node], found: Cotangents
    ) -> list[Node]:
        """Reverse nodes that a gradient reaches only when one of these flags holds."""
        flag = flags.any_of(self.recorder, reached)
        branch, inner = Branch(self.recorder, flag), self.no_cotangents()
        for value in (value for node in nodes for value in node.outputs if value in found):
            inner[value] = Cotangent(found.pop(value).value, TRUE)
        given = {part.value for part in inner.values()}
        with self.recorder.inside(branch.arms[0]) as arm:
            forward = self.reverse(nodes, inner)
        self.stamp(nodes[-1])
        if is_safe_on_zeros(arm, given):
            self.recorder.region.nodes += arm.nodes
            for value, part in inner.items():
                found.add(value, Cotangent(part.value, flags.both(self.recorder, flag, part.reached)))
        else:
            parts = self.merge_arms(branch, inner, self.no_cotangents())
            self.recorder.add(branch.node())
            for value, part in parts.items():
                found.add(value, part)
        return forward

    def merge_arms(self, branch: Branch, *arms: Cotangents) -> dict[Value, Cotangent]:
        """The gradients that a backward `if` gives to the values outside it."""
        merged = {}
        for primal in arms[0] | arms[1]:
            types = [arm[primal].value.type for arm in arms if primal in arm]
            kinds = [type_ for type_ in types if isinstance(type_, RowType)]
            rows = kinds[0] if kinds and _same_rows(kinds[0], kinds[-1]) else None
            sides = []
            for region, arm in zip(branch.arms, arms):
                with self.recorder.inside(region):
                    sides.append(
                        arm.as_rows(primal, rows) if isinstance(rows, RowType) else arm.spelled_out(primal)
                    )
            (then, then_reached), (otherwise, otherwise_reached) = sides
            value = branch.result(then, otherwise, gradient_name(primal))
            merged[primal] = Cotangent(value, branch.flag(then_reached, otherwise_reached, "reached"))
        return merged

    def reverse_node(self, node: Node, found: Cotangents) -> Node:
        if OPS[node.op].kind is Kind.STACK:
            self.reverse_stack_node(node, found)
        elif OPS[node.op].kind is Kind.LIST:
            reverse_list_node(node, found)
        else:
            self.apply_rule(node, found)
        return node

    def apply_rule(self, node: Node, found: Cotangents) -> None:
        op = OPS[node.op]
        g = tuple(dispatch.wrap(found.pop(value).value) if value in found else None for value in node.outputs)
        out = tuple(map(dispatch.wrap, node.outputs))
        wanted = [index for index, value in enumerate(node.inputs) if value in self.active]
        operands = [*map(dispatch.wrap, node.inputs)]
        parts = op.backward(
            wanted, g if op.several else g[0], out if op.several else out[0], operands, node.attrs
        )
        self.stamp(node)
        for index, part in zip(wanted, parts):
            if part is not None:
                found.add(node.inputs[index], Cotangent(found.unwrap(part), TRUE))

    def reverse_stack_node(self, node: Node, found: Cotangents) -> None:
        """The gradient of a stack is a stack of gradients and flags, so `push` and `pop` trade places."""
        match node.op:
            case "pop":
                stack = self.recorder.apply("push", *self.take_pairs(node.outputs, found))
                found.add(node.inputs[0], Cotangent(stack, TRUE))
            case "push":
                g = found.pop(node.outputs[0])
                pairs = self.recorder.add(self.recorder.node("pop", [g.value], new_pairs(node.inputs)))
                self.add_pairs(node.inputs, pairs, found)
            case _:  # a sum of stacks
                g = found.pop(node.outputs[0])
                for operand in node.inputs:
                    found.add(operand, g)

    # Across a stack or a call, gradients travel in pairs: a value and a flag for each primal that has one.

    def take_pairs(self, primals: Sequence[Value], found: Cotangents) -> list[Value]:
        pairs = [
            part for primal in primals if is_differentiable(primal.type) for part in found.spelled_out(primal)
        ]
        for primal in primals:
            found.pop(primal, None)
        return pairs

    def add_pairs(self, primals: Sequence[Value], pairs: Sequence[Value], found: Cotangents) -> None:
        differentiable = [primal for primal in primals if is_differentiable(primal.type)]
        for primal, value, reached in zip(differentiable, pairs[::2], pairs[1::2], strict=True):
            found.add(primal, Cotangent(value, reached))


def new_pairs(primals: Sequence[Value]) -> list[Value]:
    return [
        part
        for primal in primals
        if is_differentiable(primal.type)
        for part in (Value(gradient_type(primal.type), gradient_name(primal)), Value(FLAG, "reached"))
    ]


def _mark_gradients(node: Node, found: Cotangents) -> None:
    """All the uses of its results have been reversed, so their gradients are whole."""
    for value in node.outputs:
        if value.marks and value in found:
            found[value].value.mark(*(GradientBy(mark) for mark in value.marks if isinstance(mark, Output)))


def _flags_of(node: Node, found: Cotangents) -> list[Value]:
    return list(dict.fromkeys(found[value].reached for value in node.outputs if value in found))


def _same_rows(a: RowType, b: RowType) -> bool:
    return a.indices.dtype == b.indices.dtype


def is_safe_on_zeros(backward: Region, gradients: set[Value]) -> bool:
    """Whether these nodes turn zeros into zeros. They do if they only move gradients or tangents about."""
    if any(
        node.op not in OPS or OPS[node.op].effect or has_trait(node, Trait.POPS) for node in backward.nodes
    ):
        return False
    if any(OPS[node.op].kind is Kind.LIST for node in backward.nodes):  # zeros would fill a list's gaps
        return False
    others = [value.type for value in backward.free_values() if value not in gradients]
    return not any(isinstance(type_, TensorType) and dtypes.is_inexact(type_.dtype) for type_ in others)
