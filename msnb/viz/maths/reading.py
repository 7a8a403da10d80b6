"""A graph as equations, one for each value. It must have had its exits lowered, and have no tokens.

A branch becomes equations that hold under its condition, and cases for its results. A loop becomes a
recurrence. A Parameter is a variable, and after each write a new one.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from msnb.core.record import Trait, effect_of, has_trait
from msnb.ir.graph import Const, Graph, Node, Region, Unset, Value
from msnb.ir.scope import Output
from msnb.ir.signatures import Effect
from msnb.ir.types import INT, STACK, RefType, TensorType
from msnb.primitives import OPS
from msnb.viz.maths.algebra import NO, YES, cases, make, negation, retyped
from msnb.viz.maths.rolling import rolled
from msnb.viz.maths.rules import constant, plain_type, terms_of, truth_of
from msnb.viz.maths.terms import (
    Apply,
    At,
    Equation,
    Guard,
    Loop,
    Recurrence,
    Statement,
    Symbol,
    Term,
    Variable,
    dtype_of,
    shape_of,
    variable,
)
from msnb.viz.pictures.ties import is_a_tie


class Unwritable(Exception):
    """The graph has something that equations cannot say. The message is for the user."""


class Reader:
    """A call of one of the `named` graphs stays a call. Any other is replaced by what it runs."""

    def __init__(self, graph: Graph, named: Collection[str], shows_cuts: bool) -> None:
        self.functions, self.named, self.shows_cuts = graph.functions, named, shows_cuts
        self.statements: list[Statement] = []
        self.loops: tuple[Loop, ...] = ()
        self.guard: Guard = ()
        self.inputs = {value: Symbol(value.name, plain_type(value.type)) for value in graph.params}
        self.terms: dict[Value, Term] = {value: variable(symbol) for value, symbol in self.inputs.items()}
        self.parameters = {value: value for value in graph.params if isinstance(value.type, RefType)}
        self.results = self.region(rolled(graph.body))
        self.written = [
            self.terms[ref] for ref in self.refs_written(graph.body) if ref.name != "random_state"
        ]

    def term(self, value: Value) -> Term:
        if isinstance(value, Const):
            return self.terms.setdefault(value, constant(value))
        return self.terms[self.parameters.get(value, value)]

    def region(self, region: Region) -> list[Term]:
        for node in region.nodes:
            if node.regions:
                (self.loop if node.repeats else self.branch)(node)
            elif node.callee and node.callee not in self.named:
                self.call(node, self.functions[node.callee])
            else:
                self.primitive(node)
        if region.exit.op == "unreachable":
            return []
        return [*map(self.term, region.exit.inputs)]

    def define(self, value: Value, right: Term, node: Node) -> Variable:
        name = None if node.forward or node.tangent_of else value.name  # a pass's name is not the user's
        left = variable(Symbol(name, plain_type(value.type), self.loops, layer=_layer_of(value)))
        is_alone = has_trait(node, Trait.RUNS_PYTHON) or node.op == "random"
        is_alone = is_alone and isinstance(right, Apply) and right.op == node.op
        self.statements.append(Equation(left, right, self.guard, (node,), is_alone))
        self.terms[value] = left
        return left

    def primitive(self, node: Node) -> None:
        args = [*map(self.term, node.inputs)]
        if node.callee:
            args = [
                arg for arg, param in zip(args, self.functions[node.callee].params) if not is_a_tie(param)
            ]
        is_write = bool(effect_of(node) & Effect.WRITE)
        refs = node.inputs[: OPS[node.op].refs] if is_write else self.refs_passed(node)
        if has_trait(node, Trait.WHOLE):
            if is_write:
                self.write(node.inputs[0], args[1], node)
            self.terms.update(dict.fromkeys(node.outputs, self.term(node.inputs[0])))
            return
        reading = node.but(op="gather_rows") if has_trait(node, Trait.ROWS) and not is_write else node
        for value, term in zip(node.outputs, terms_of(reading, args)):
            is_idle_cut = isinstance(term, Apply) and term.op == "stop_gradient" and not self.shows_cuts
            self.define(value, retyped(args[0], term.type) if is_idle_cut else term, node)
        for part, ref in enumerate(refs, len(node.outputs)):
            if isinstance(ref.type, RefType):
                self.write(ref, Apply(node.op, tuple(args), ref.type.tensor, node.attrs, part), node)

    def parameter(self, ref: Value) -> Value:
        if ref not in self.parameters:
            raise Unwritable("It writes a Parameter that is chosen as it runs.")
        return self.parameters[ref]

    def write(self, ref: Value, value: Term, node: Node) -> None:
        ref = self.parameter(ref)
        self.define(ref, Apply("written", (value, variable(self.inputs[ref])), plain_type(ref.type)), node)

    def refs_passed(self, node: Node, open_calls: tuple[str, ...] = ()) -> list[Value]:
        """Those that a call's graph writes."""
        if not node.callee or node.callee in open_calls:
            return []
        callee = self.functions[node.callee]
        written = self.writes_in(callee.body, (*open_calls, node.callee))
        return [given for given, param in zip(node.inputs, callee.params) if param in written]

    def writes_in(self, region: Region, open_calls: tuple[str, ...] = ()) -> list[Value]:
        written: list[Value] = []
        for node in region.walk():
            is_write = effect_of(node) & Effect.WRITE
            written += node.inputs[: OPS[node.op].refs] if is_write else self.refs_passed(node, open_calls)
        return [ref for ref in written if isinstance(ref.type, RefType)]

    def refs_written(self, *regions: Region) -> list[Value]:
        return [*dict.fromkeys(self.parameter(ref) for region in regions for ref in self.writes_in(region))]

    def call(self, node: Node, callee: Graph) -> None:
        for param, given in zip(callee.params, node.inputs):
            if given in self.parameters:
                self.parameters[param] = self.parameters[given]
            else:
                self.terms[param] = self.term(given)
        for value, term in zip(node.outputs, self.region(rolled(callee.body))):
            self.define(value, term, node)

    def branch(self, node: Node) -> None:
        condition = truth_of(self.term(node.inputs[0]))
        if shape_of(condition):
            condition = make("reshape", [condition], TensorType(dtype_of(condition), ()))
        refs, outer, arms = self.refs_written(*node.regions), self.guard, []
        before = {ref: self.terms[ref] for ref in refs}
        for region, holds in zip(node.regions, (condition, negation(condition))):
            self.guard = (*outer, holds)
            given = self.region(region) or [constant(Unset(value.type)) for value in node.outputs]
            arms.append([*given, *map(self.term, refs)])
            self.terms.update(before)
        self.guard = outer
        for value, then, otherwise in zip((*node.outputs, *refs), *arms):
            self.define(value, cases(condition, then, otherwise, plain_type(value.type)), node)

    def loop(self, node: Node) -> None:
        """The test may compute values too. So it is read at the start of a pass, and again after the last."""
        (test, body), refs = node.regions, self.refs_written(*node.regions)
        loop, outside = Loop(node, self.loops, YES, NO), self.statements
        self.loops = (*loop.outer, loop)
        names = [inner.name or outer.name for inner, outer in zip(body.params, node.outputs)]
        states = [
            Symbol(name, plain_type(value.type), self.loops, is_state=True)
            for name, value in zip([*names, *(ref.name for ref in refs)], (*test.params, *refs))
        ]

        def settle(at: At, values: Sequence[Term]) -> None:
            self.statements += [
                Equation(variable(state, at), value, self.guard, (node,))
                for state, value in zip(states, values)
            ]

        def tested(at: At) -> list[Term]:
            self.terms.update(zip((*test.params, *refs), (variable(state, at) for state in states)))
            return self.region(test)

        settle(At.FIRST, [*map(self.term, (*node.inputs, *refs))])
        self.statements = []
        outside.append(Recurrence(loop, self.statements, self.guard))
        condition, *given = tested(At.NOW)
        loop.condition = truth_of(condition)
        self.terms.update(zip(body.params, given))
        settle(At.NEXT, [*(self.region(body) or given), *map(self.term, refs)])
        self.statements, self.loops = outside, loop.outer
        self.terms.update(zip(node.outputs, tested(At.LAST)[1:]))


def _layer_of(value: Value) -> str:
    """The path of the innermost Cell that gave it, from inside the model."""
    scopes = [mark.scope for mark in value.marks if isinstance(mark, Output)]
    path = max((scope for scope in scopes if scope.calls and scope.calls[-1].is_cell), key=len, default="")
    inner = (path.partition("/")[2] or path).replace("/", ".")
    return ".".join(part for part in inner.split(".") if not part.startswith("_"))


def pass_of(loop: Loop, at: At = At.NOW) -> Term:
    """The number of the pass at which a state has that value."""
    now = Apply("pass", (), INT, {"loop": loop})
    if at is At.LAST:
        return loop.count or Apply("passes", (), INT, {"loop": loop})
    if at is At.FIRST:
        return constant(Const(0))
    return make("add", [now, constant(Const(1))], INT) if at is At.NEXT else now


def has_stacks(graph: Graph) -> bool:
    values = (*graph.params, *(value for node in graph.nodes() for value in node.outputs))
    return any(value.type is STACK for value in values)
