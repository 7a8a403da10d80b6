"""Forward-mode differentiation, from graph to graph: after each node come the nodes of its tangent.

Everything goes the way that the program does. So a branch or a loop stays one, with further variables, and a
recursion with further arguments. Nothing is saved.
"""

from __future__ import annotations

import enum
import functools
import itertools
from collections import ChainMap
from collections.abc import Callable, Collection, Sequence

from msnb.core import dispatch
from msnb.core.record import Trait, has_trait
from msnb.ir.graph import FALSE, TRUE, Const, Graph, Node, Region, Value
from msnb.ir.types import FLAG, STACK
from msnb.passes import flags
from msnb.passes.autodiff.activity import CONTAINERS, is_differentiable
from msnb.passes.autodiff.lists import joined
from msnb.passes.autodiff.sweep import is_safe_on_zeros
from msnb.passes.autodiff.tangents import Carrier, Tangent, Values
from msnb.passes.autodiff.walks import Walk
from msnb.passes.branches import Branch
from msnb.passes.loops import flags_raised, runs_at_least_once
from msnb.primitives import OPS, Kind

Found = dict[Value, Tangent]

LONGEST_RUN = 32
"""Of nodes whose tangents share one `if`. Their values all have to wait for it."""


class Has(enum.Enum):
    """Whether a variable has a tangent, where paths meet."""

    NEVER = enum.auto()
    ALWAYS = enum.auto()
    MAYBE = enum.auto()  # a flag goes with it

    def __or__(self, other: Has) -> Has:
        return self if self is other else Has.MAYBE


class Pusher(Walk):
    """Copies nodes to the recorder's region, with those of their tangents."""

    def __init__(self, carrier: Carrier, graph: Graph) -> None:
        super().__init__(carrier.recorder, graph)
        self.carrier = carrier
        self.found = ChainMap[Value, Tangent]()  # each attempt at a loop has a layer of its own
        self.variants: dict[tuple[str, tuple[Has, ...]], tuple[str, list[Has]]] = {}

    def stamp(self, node: Node) -> None:
        """New nodes are the tangent nodes of `node`, and on the same side of any gradient."""
        recorder = self.recorder
        recorder.source, recorder.scope = node.source, node.scope
        recorder.forward, recorder.tangent_of = node.forward, node.uid

    def push_all(self, nodes: Sequence[Node]) -> None:
        start = 0
        while start < len(nodes):
            node, run = nodes[start], nodes[start : start + 1]
            self.stamp(node)
            if node.op not in OPS:
                self.push_structure(node)
            else:
                run = self.run_from(nodes, start)
                self.recorder.region.nodes += run
                self.found.update(self.tangents_of(run))
            start += len(run)

    def parts_or_zeros(self, primal: Value) -> Values:
        return self.found[primal].parts if primal in self.found else self.carrier.zeros(primal)

    # Primitives

    def flags_of(self, node: Node) -> list[Value]:
        """Those of the tangents that go into its rule."""
        if OPS[node.op].gradient is None and OPS[node.op].kind not in CONTAINERS:
            return []
        return list(dict.fromkeys(self.found[value].given for value in node.inputs if value in self.found))

    def run_from(self, nodes: Sequence[Node], start: int) -> Sequence[Node]:
        """The node at `start` and, if its tangent hangs on one flag, those after it that need no other."""
        given, end = self.flags_of(nodes[start]), start + 1
        if len(given) == 1 and given != [TRUE] and _can_wait(nodes[start]):
            for node in nodes[end : start + LONGEST_RUN]:
                if not _can_wait(node) or self.flags_of(node) not in ([], given):
                    break
                end += 1
        return nodes[start:end]

    def tangents_of(self, run: Sequence[Node]) -> Found:
        node = run[0]
        if not (given := self.flags_of(node)):
            return {}
        if OPS[node.op].kind is Kind.STACK:
            return self.stack_tangents(node)
        if OPS[node.op].kind is Kind.LIST:
            return self.list_tangents(node, flags.any_of(self.recorder, given))
        if len(run) == 1 and OPS[node.op].linear:  # it makes zeros of zeros
            return self.flagged(self.by_rules(run, given), flags.any_of(self.recorder, given))
        if self.carrier.order > 1:
            return self.by_cases(run, [], given)
        return functools.reduce(self.sum, (self.only_if(flag, run) for flag in given))

    def by_rules(self, run: Sequence[Node], holding: Collection[Value]) -> Found:
        """The tangents of these nodes, if these flags hold and no others do."""
        made: Found = {}

        def parts_of(value: Value) -> Values | None:
            if value in made:
                return made[value].parts
            return (
                self.found[value].parts
                if value in self.found and self.found[value].given in holding
                else None
            )

        for node in run:
            given = [*map(parts_of, node.inputs)]
            if any(given) and OPS[node.op].gradient is not None:
                self.stamp(node)
                for value, parts in zip(node.outputs, self.carrier.through(node, given)):
                    if parts:
                        made[value] = Tangent(self.named(parts, value), TRUE)
                self.stamp(node)  # a rule of the user's moves the source
        return made

    def named(self, parts: Values, primal: Value) -> Values:
        for part, model in zip(parts, self.carrier.new(primal) if primal.name else ()):
            if not part.name and not isinstance(part, Const) and part.id > primal.id:
                part.name = model.name
        return parts

    def by_cases(self, run: Sequence[Node], holding: list[Value], others: Sequence[Value]) -> Found:
        """A higher derivative is no sum of one term for each operand, so each mix of flags has an arm."""
        if not others:
            return self.by_rules(run, holding)
        flag, *rest = others
        return self.either(
            flag,
            lambda: self.by_cases(run, [*holding, flag], rest),
            lambda: self.by_cases(run, holding, rest),
        )

    def only_if(self, flag: Value, run: Sequence[Node]) -> Found:
        """The terms that come from the tangents which have this flag."""
        if flag is TRUE:
            return self.by_rules(run, [flag])
        branch = Branch(self.recorder, flag)
        with self.recorder.inside(branch.arms[0]) as arm:
            made = self.by_rules(run, [flag])
        given = (self.found[value] for node in run for value in node.inputs if value in self.found)
        if not is_safe_on_zeros(arm, {part for each in given for part in each.parts}):
            return self.merged(branch, made, {})
        self.recorder.region.nodes += arm.nodes
        return self.flagged(made, flag)

    def either(self, flag: Value, *records: Callable[[], Found]) -> Found:
        if flag is TRUE:
            return records[0]()
        branch, made = Branch(self.recorder, flag), []
        for arm, record in zip(branch.arms, records):
            with self.recorder.inside(arm):
                made.append(record())
        return self.merged(branch, *made)

    def merged(self, branch: Branch, *arms: Found) -> Found:
        found = {}
        for primal in arms[0] | arms[1]:
            sides = []
            for region, made in zip(branch.arms, arms):
                with self.recorder.inside(region):
                    sides.append(made.get(primal) or Tangent(self.carrier.zeros(primal), FALSE))
            then, otherwise = sides
            parts = tuple(map(branch.result, then.parts, otherwise.parts))
            found[primal] = Tangent(parts, branch.flag(then.given, otherwise.given, "given"))
        self.recorder.add(branch.node())
        return found

    def flagged(self, made: Found, flag: Value) -> Found:
        return {
            v: Tangent(each.parts, flags.both(self.recorder, flag, each.given)) for v, each in made.items()
        }

    def sum(self, a: Found, b: Found) -> Found:
        total = a | b
        for primal in (primal for primal in a if primal in b):
            added = dispatch.wrap(a[primal].parts[0]) + dispatch.wrap(b[primal].parts[0])
            given = flags.either(self.recorder, a[primal].given, b[primal].given)
            total[primal] = Tangent(self.named((dispatch.value_of(added),), primal), given)
        return total

    def stack_tangents(self, node: Node) -> Found:
        """A gradient's stack gets a second one beside it, for the saved values' tangents and flags."""
        recorder, [first, *_] = self.recorder, node.outputs
        match node.op:
            case "push":
                stack = recorder.apply("push", *self.carried(node.inputs, _maybe(node.inputs)))
                return {first: Tangent(self.named((stack,), first), TRUE)}
            case "pop":
                return self.either(self.found[node.inputs[0]].given, lambda: self.popped(node), dict)
            case _ if first.type is STACK:  # a sum of stacks
                stack = recorder.apply(node.op, *(self.parts_or_zeros(value)[0] for value in node.inputs))
                return {first: Tangent((stack,), flags.any_of(recorder, self.flags_of(node)))}
        return {}

    def list_tangents(self, node: Node, given: Value) -> Found:
        """A list of tangents has a gap for each item that has none."""
        recorder, [out], [first, second, *rest] = self.recorder, node.outputs, node.inputs
        if not is_differentiable(out.type) or node.op == "list_split" and first not in self.found:
            return {}

        def tangent(make: Callable[..., Value], *primals: Value, flag: Value = given) -> Found:
            parts = tuple(map(make, *map(self.parts_or_zeros, primals)))
            return {out: Tangent(self.named(parts, out), flag)}

        def dropped() -> Found:
            return tangent(lambda dots: recorder.apply("list_drop", dots, second), first)

        def put() -> Found:
            return tangent(lambda dots, dot: recorder.apply("list_put", dots, second, dot), first, *rest)

        match node.op:
            case "list_put" if rest[0] in self.found:
                return self.either(self.found[rest[0]].given, put, dropped)
            case "list_put" | "list_drop":
                return dropped()
            case "list_get":
                has = recorder.apply("list_has", self.parts_or_zeros(first)[0], second)
                return tangent(
                    lambda dots, zeros: recorder.apply(node.op, dots, second, zeros), first, out, flag=has
                )
            case "list_join":
                return tangent(lambda dots, zeros: joined(recorder, node, dots, zeros), first, out)
            case "list_split":
                return self.either(
                    self.found[first].given,
                    lambda: tangent(
                        lambda dot: recorder.apply(node.op, dot, second, *rest, **node.attrs), first
                    ),
                    dict,
                )
        return tangent(functools.partial(recorder.apply, node.op), first, second)

    def popped(self, node: Node) -> Found:
        values, made = self.received(node.outputs, _maybe(node.outputs))
        self.recorder.add(self.recorder.node("pop", self.found[node.inputs[0]].parts, values))
        return made

    # Where paths meet, tangents travel as further variables

    def has(self, values: Sequence[Value]) -> list[Has]:
        given = (self.found[value].given if value in self.found else FALSE for value in values)
        return [Has.ALWAYS if flag is TRUE else Has.NEVER if flag is FALSE else Has.MAYBE for flag in given]

    def carried(self, primals: Sequence[Value], has: Sequence[Has]) -> list[Value]:
        values: list[Value] = []
        for primal, each in zip(primals, has, strict=True):
            if each is not Has.NEVER:
                values += self.parts_or_zeros(primal)
            if each is Has.MAYBE:
                values.append(self.found[primal].given if primal in self.found else FALSE)
        return values

    def received(self, primals: Sequence[Value], has: Sequence[Has]) -> tuple[list[Value], Found]:
        """New values to take those that `carried` gives, and the tangents that they are."""
        values, made = list[Value](), {}
        for primal, each in zip(primals, has, strict=True):
            if each is not Has.NEVER:
                given = TRUE if each is Has.ALWAYS else Value(FLAG, "given")
                made[primal] = Tangent(self.carrier.new(primal), given)
                values += [*made[primal].parts, *[given] * (given is not TRUE)]
        return values, made

    def copied(self, region: Region, has: Sequence[Has] = ()) -> Region:
        """The region with its tangents, if its parameters have these. Its exit is still the old one."""
        values, made = self.received(region.params, has)
        self.found.update(made)
        with self.recorder.inside(Region((*region.params, *values), [], region.exit)) as new:
            self.push_all(region.nodes)
        return new

    def hand_on(self, region: Region, has: Sequence[Has]) -> None:
        with self.recorder.inside(region):
            more = self.carried(region.handed_on(len(has)), has)
        region.exit = region.exit.but(inputs=(*region.exit.inputs, *more))

    def push_structure(self, node: Node) -> None:
        if not any(value in self.found for value in node.uses()):
            self.recorder.add(node)
            return
        push = self.push_call if node.callee else self.push_loop if node.repeats else self.push_if
        new, has = push(node)
        values, made = self.received(node.outputs, has)
        self.recorder.add(new.but(outputs=(*node.outputs, *values)))
        self.found.update(made)
        if node.repeats and runs_at_least_once(node):
            raised = {self.recorder.region.nodes[-1].outputs[index] for index in flags_raised(*new.regions)}
            self.found.update(
                {v: Tangent(each.parts, TRUE) for v, each in made.items() if each.given in raised}
            )

    def push_if(self, node: Node) -> tuple[Node, list[Has]]:
        then, otherwise = arms = tuple(map(self.copied, node.regions))
        has = _either(self.has(then.exit.inputs), self.has(otherwise.exit.inputs))
        self.stamp(node)
        for arm in arms:
            self.hand_on(arm, has)
        return node.but(regions=arms), has

    def push_loop(self, node: Node) -> tuple[Node, list[Has]]:
        has, before, outer = self.has(node.inputs), None, self.found
        while has != before:  # a variable may get its tangent only after some passes
            self.found, before = outer.new_child(), has
            regions = tuple(self.copied(region, before) for region in node.regions)
            for region in regions:
                has = _either(has, self.has(region.handed_on(len(has))))
        self.stamp(node)
        for region in regions:
            self.hand_on(region, has)
        self.found = outer
        return node.but(inputs=(*node.inputs, *self.carried(node.inputs, has)), regions=regions), has

    def push_call(self, node: Node) -> tuple[Node, list[Has]]:
        given = self.has(node.inputs)
        name, has = self.variant(self.functions[node.attrs["graph"]], given)
        self.stamp(node)
        inputs = (*node.inputs, *self.carried(node.inputs, given), *self.carrier.sizes)
        return node.but(inputs=inputs, attrs={"graph": name}), has

    def variant(self, graph: Graph, given: Sequence[Has]) -> tuple[str, list[Has]]:
        """The graph for arguments that have these tangents, and which of its results have one.

        Suppose that they all always do, for the sake of the recursive calls, and give way until it is true.
        """
        if (key := (graph.name, tuple(given))) in self.variants:
            return self.variants[key]
        names = (f"{graph.name}.jvp{'' if n == 1 else n}" for n in itertools.count(1))
        name = next(each for each in names if each not in self.functions and each not in self.recorder.graphs)
        results = [*map(Value, graph.result_types)]
        has: list[Has] = [Has.ALWAYS if is_differentiable(value.type) else Has.NEVER for value in results]
        before = None
        outer, sizes, functions, variants = self.found, self.carrier.sizes, self.functions, self.variants
        self.carrier.sizes = tuple(map(Value.fresh, sizes))
        while has != before:
            self.functions, self.variants = {**functions, name: graph}, {**variants, key: (name, has)}
            self.found, before = ChainMap(), has
            body = self.copied(graph.body, given)
            has = _either(has, self.has(body.exit.inputs))
        self.stamp(body.exit)
        self.hand_on(body, has)
        body.params += self.carrier.sizes
        types = (value.type for value in self.received(results, has)[0])
        self.functions[name] = Graph(name, body, (*graph.result_types, *types))
        self.found, self.carrier.sizes = outer, sizes
        return name, has


def _can_wait(node: Node) -> bool:
    """Whether its tangent may come after the next nodes. The user's rule may read or write a Parameter."""
    return (
        node.op in OPS and OPS[node.op].kind not in CONTAINERS and not has_trait(node, Trait.USERS_GRADIENT)
    )


def _maybe(values: Sequence[Value]) -> list[Has]:
    return [Has.MAYBE if is_differentiable(value.type) else Has.NEVER for value in values]


def _either(a: Sequence[Has], b: Sequence[Has]) -> list[Has]:
    return [one | other for one, other in zip(a, b, strict=True)]
