"""A copy of a forward node that can run in the backward pass, with the same results and no effects.

By then a Parameter may hold something else, as the random state always does. So the forward pass reads it
just before the node, and the copy works on that value: a read is the value, and a write makes a new one.
"""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Sequence

from msnb.core.record import Kind, Trait, effect_of, has_trait, kind_of_node, written_by
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Graph, Node, Region, Value, tick
from msnb.ir.signatures import Effects
from msnb.ir.types import STACK, RefType
from msnb.passes.optimize.dce import remove_dead_code
from msnb.primitives import OPS


def _refs_in(nodes: Iterable[Node]) -> list[Value]:
    return list(dict.fromkeys(node.inputs[0] for node in nodes if node.op in OPS and OPS[node.op].refs))


def _written_in(nodes: Iterable[Node]) -> list[Value]:
    return list(dict.fromkeys(ref for node in nodes if (ref := written_by(node))))


def can_replay(node: Node, effects: Effects, parameters: Container[Value]) -> bool:
    """`parameters` are the refs that are known to be different Parameters."""
    nodes = [*node.walk()]
    if any(value.type is STACK for value in (*node.uses(), *node.outputs)):  # it is part of a gradient
        return False
    if not node.regions:
        return not effects.of(node)
    pythons = {value for each in nodes if kind_of_node(each) is Kind.HOST for value in each.outputs}
    refs, made = _refs_in(nodes), {value for each in nodes for value in each.outputs}
    return not (
        any(not pythons.isdisjoint(each.inputs) for each in nodes if kind_of_node(each) is not Kind.HOST)
        or any(each.callee and effects.of(each) for each in nodes)
        or any(written_by(each) and not has_trait(each, Trait.WHOLE) for each in nodes)
        or any(effect_of(each) and kind_of_node(each) not in (Kind.HOST, Kind.STATE) for each in nodes)
        or refs and any(has_trait(each, Trait.SEES_PARAMETERS) for each in nodes)
        or any(isinstance(value.type, RefType) for value in made)  # a Parameter that the run chooses
        or _written_in(nodes) and not all(ref in parameters for ref in refs)
    )  # fmt: skip


class Replay:
    """`node` gives a copy of each of the `wanted` results, once `reads` have run before the first one."""

    def __init__(self, first: Node, plain: Node, wanted: Collection[Value]) -> None:
        """`first` has been reversed, and so may push values that `plain`, which it was before, does not."""
        copier = _Copier(plain)
        copier.stand_in_for(plain)
        self.reads: list[Node] = []
        for ref in _refs_in(first.walk()):
            assert isinstance(ref.type, RefType)
            self.reads.append(copier.node("Load", [ref], [Value(ref.type.tensor, ref.name)]))
        copier.before = {read.inputs[0]: read.outputs[0] for read in self.reads}
        copier.state = dict(copier.before)
        copier.visit(first)
        [self.node] = copier.region.nodes
        self.copies = {value: copier.replaced[value] for value in first.outputs if value in wanted}

    def prune(self) -> None:
        """Drop the variables that no wanted result needs, so that their first values need not be kept."""
        if self.node.regions:
            body = Region((), [self.node], Node("return", tuple(self.copies.values())))
            empty = Region(exit=Node("return"))
            callees = {name: Graph(name, empty, ()) for each in self.node.walk() if (name := each.callee)}
            [self.node] = remove_dead_code(Graph("replay", body, (), callees)).body.nodes
            self.reads = [read for read in self.reads if read.outputs[0] in self.node.uses()]


class _Copier(Rewriter):
    def __init__(self, plain: Node) -> None:
        super().__init__()
        self.plain, self.firsts = plain, {node.uid for node in plain.walk()}
        self.before: dict[Value, Value] = {}  # by ref: what the Parameter held before the node
        self.state: dict[Value, Value] = {}  # ... and what it would hold now

    def fresh(self, values: Sequence[Value]) -> tuple[Value, ...]:
        new = tuple(map(Value.fresh, values))
        self.replaced.update(zip(values, new))
        return new

    def copied(self, node: Node, **changes: object) -> Node:
        """It is a backward node. A push is not in the forward pass at all, so it keeps its uid."""
        if node.uid not in self.firsts:
            return node.but(forward=self.plain.uid, **changes)
        return node.but(uid=tick(), origin=(), forward=node.uid, copy_of=node.uid, **changes)

    def visit(self, node: Node) -> None:
        if node.regions:
            self.structure(node)
        elif not effect_of(node):
            self.add(self.copied(node, outputs=self.fresh(node.outputs)))
        elif kind_of_node(node) is Kind.STATE:
            self.access(node, *node.inputs)

    def access(self, node: Node, ref: Value, *operands: Value) -> None:
        if not operands:
            self.replaced[node.outputs[0]] = self.state[ref]
        elif has_trait(node, Trait.ROWS):
            inputs = (self.state[ref], *operands)
            self.add(self.copied(node, op="gather_rows", inputs=inputs, outputs=self.fresh(node.outputs)))
        else:
            inputs = (*operands, self.before[ref])
            write = self.copied(node, op="as_written", inputs=inputs, outputs=self.fresh(node.outputs))
            [self.state[ref]] = self.add(write)

    def structure(self, node: Node) -> None:
        """The Parameters that it writes become further results, and in a loop further variables."""
        refs, at_start, regions = _written_in(node.walk()), self.state, []
        for old in node.regions:
            variables = tuple(at_start[ref].fresh() for ref in refs if node.repeats)
            self.state = at_start | dict(zip(refs, variables))
            with self.inside(Region((*self.fresh(old.params), *variables))) as new:
                self.visit_all(old.nodes)
            handed_on = (*self.lookup(old.exit.inputs), *(self.state[ref] for ref in refs))
            new.exit = self.copied(old.exit, inputs=handed_on)
            regions.append(new)
        inputs = (*node.inputs, *(at_start[ref] for ref in refs if node.repeats))
        after = {ref: at_start[ref].fresh() for ref in refs}
        outputs, self.state = (*self.fresh(node.outputs), *after.values()), at_start | after
        self.add(self.copied(node, inputs=inputs, outputs=outputs, regions=tuple(regions)))
