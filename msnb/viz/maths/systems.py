"""The equations of a compilation: a System for each function that it differentiates, and one for the rest."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from msnb.backends.stages import Derivative, Role
from msnb.compiler.compilation import Compilation
from msnb.compiler.notebook_cell import CellCompilation, tensor_results
from msnb.ir.builder import with_functions
from msnb.ir.dtypes import is_float
from msnb.ir.graph import Graph, Node
from msnb.ir.reaching import reached
from msnb.ir.types import BOOL, FLOAT, STACK, TensorType
from msnb.passes.lower.exits import lower_exits
from msnb.viz.maths import closed
from msnb.viz.maths.algebra import make, times, total
from msnb.viz.maths.chain import Gradients, Tangents
from msnb.viz.maths.reading import Reader, Unwritable, has_stacks
from msnb.viz.maths.rules import plain_type
from msnb.viz.maths.terms import (
    Apply,
    Equation,
    Statement,
    Symbol,
    Term,
    Variable,
    dtype_of,
    equations_in,
    is_truth,
    shape_of,
    subterms,
    variable,
    variables_in,
)
from msnb.viz.maths.tidying import tidied
from msnb.viz.pictures.ties import is_a_tie

MOST_NODES = 5000


@dataclass
class System:
    name: str
    inputs: list[Symbol]
    forward: list[Statement]
    results: list[Term]
    role: Role | None = None  # which derivative `chain` is, if there is one
    wrt: list[Symbol] = field(default_factory=list)
    chain: list[Statement] = field(default_factory=list)
    answers: list[Variable] = field(default_factory=list)  # the derivatives that were asked for
    is_recursive: bool = False
    is_unwritable: bool = False  # it takes a backward pass apart from its forward one, as `vjp` does

    @functools.cached_property
    def put_together(self) -> list[Equation]:
        """Nothing, unless it is a small scalar program."""
        wanted = [each for each in (*self.results, *self.answers) if isinstance(each, Variable)]
        return (
            closed.put_together([*self.forward, *self.chain], wanted)
            if self.role and not self.is_recursive
            else []
        )

    def closed_form(self) -> list[Equation]:
        return [
            Equation(each.left, closed.simplified(each.right), (), each.nodes) for each in self.put_together
        ]


def derivatives_in(compilation: Compilation) -> dict[str, Derivative]:
    """By the name of the graph that computes each."""
    return {step.graph.name: step.derivative for step in compilation.steps if step.derivative}


def systems_of(compilation: Compilation) -> list[System]:
    if (count := len(compilation.program.graph.nodes())) > MOST_NODES:
        raise Unwritable(f"It has {count:,} nodes, and the limit is {MOST_NODES:,}. Try one of its layers.")
    derivatives, main = derivatives_in(compilation), lower_exits(compilation.program.graph)
    if isinstance(compilation, CellCompilation) and compilation.derivative:
        systems = [_differentiated(compilation.derivative, derivatives)]
    else:
        returned = tensor_results(compilation.program) if isinstance(compilation, CellCompilation) else []
        systems = [_plain(main, {*derivatives, *_recursive(main)}, returned)]
    graphs = [main, *(each.graph for each in derivatives.values())]
    functions = {name: each for graph in graphs for name, each in graph.functions.items()}
    seen: set[str] = set()
    for system in systems:  # it grows
        for name in _called_by(system):
            if name not in seen and name in derivatives:
                systems.append(_differentiated(derivatives[name], derivatives))
            elif name not in seen and not has_stacks(functions[name]):
                graph = with_functions(functions[name], functions)
                systems.append(_recursion(graph, system.role, derivatives))
            seen.add(name)
    first, *others = systems
    if not first.role and others:  # what is done with a derivative comes after it
        systems = others[::-1] + [first] * (not _only_calls(first, derivatives))
    for system in systems:
        terms = (term for each in equations_in(system.forward) for term in subterms(each.right))
        system.is_unwritable = any(term.type is STACK for term in terms)
    return systems


def _called_by(system: System) -> list[str]:
    terms = (term for each in equations_in(system.forward) for term in subterms(each.right))
    return [term.attrs["graph"] for term in terms if isinstance(term, Apply) and term.op == "call"]


def _only_calls(system: System, derivatives: Collection[str]) -> bool:
    """As `ms.grad(f)(x)` does. All that there is to say of it is said of `f`."""
    return all(
        isinstance(each, Equation)
        and isinstance(each.right, Apply)
        and each.right.attrs.get("graph") in derivatives
        and not any(isinstance(arg, Apply) for arg in each.right.args)
        for each in system.forward
    )


def _recursive(graph: Graph) -> set[str]:
    calls = {name: {n.callee for n in each.body.walk() if n.callee} for name, each in graph.functions.items()}
    return {name for name in calls if name in reached(calls[name], lambda each: calls.get(each, ()))}


def _named(statements: list[Statement], term: Term, name: str | None, node: Node) -> Variable:
    """A result needs a variable of its own, to be referred to."""
    if isinstance(term, Variable) and not term.symbol.is_state and term.symbol.data is None:
        if any(each.left == term for each in equations_in(statements)):
            return term
    statements.append(Equation(variable(Symbol(name, term.type)), term, (), (node,)))
    return equations_in(statements[-1:])[0].left


def _plain(graph: Graph, named: Collection[str], returned: Collection[int]) -> System:
    reader, exit = Reader(graph, named, shows_cuts=False), graph.body.exit
    results = [
        term if isinstance(term, Variable) else _named(reader.statements, term, None, exit)
        for at, term in enumerate(reader.results)
        if not is_truth(term) or shape_of(term) or at in returned or len(reader.results) == 1
    ]
    forward, found = tidied(reader.statements, [*results, *reader.written], is_differentiated=False)
    return System(graph.name, [*reader.inputs.values()], forward, found[: len(results)])


def _differentiated(derivative: Derivative, others: Mapping[str, Derivative]) -> System:
    """A derivative inside it is written out too, unless it has loops or branches that save values."""
    graph, exit = derivative.graph, derivative.graph.body.exit
    whole = {name for name, each in graph.functions.items() if name in others and has_stacks(each)}
    reader = Reader(graph, whole | _recursive(graph), shows_cuts=True)
    wrt = [reader.inputs.get(value) or Symbol(value.name, plain_type(value.type)) for value in derivative.wrt]
    chosen = [reader.results[at] for at in derivative.of if reader.results]
    if derivative.role is Role.GRADIENT:
        weights = [Symbol("v", each.type) for each in chosen if derivative.is_weighted]
        weighted = [times(variable(weight), each) for weight, each in zip(weights, chosen)] or chosen
        sums = [*map(_summed, weighted)]
        chosen = [sums[0] if len(sums) == 1 else total(sums, sums[0].type if sums else FLOAT)]
    ends = [_named(reader.statements, each, None, exit) for each in chosen]
    forward, results = tidied(reader.statements, ends, is_differentiated=True)
    system = System(graph.name, [*reader.inputs.values()], forward, results, derivative.role, wrt)
    ends = [each for each in results if isinstance(each, Variable)]
    if derivative.role is Role.GRADIENT:
        gradients = Gradients(forward, wrt, ends[0])
        system.chain = gradients.statements
        system.answers = [gradients.derivative(variable(each)) for each in wrt]
    else:
        tangents = Tangents(forward, wrt, ends)
        system.chain, system.answers = tangents.statements, [*map(tangents.derivative, ends)]
        constant = [each for each in ends if each.symbol not in tangents.active]
        system.chain += [Equation(tangents.derivative(each), total([], each.type)) for each in constant]
    return system


def _recursion(graph: Graph, role: Role | None, derivatives: Mapping[str, Derivative]) -> System:
    """The chain rule in a recursive function says what its derivative is, in terms of itself."""
    types = [plain_type(each.type) for each in graph.params]
    wrt = [
        v for v, type_ in zip(graph.params, types) if isinstance(type_, TensorType) and is_float(type_.dtype)
    ]
    has_ties = any(map(is_a_tie, graph.params))
    returned = [at for at, type_ in enumerate(graph.result_types) if not (at and has_ties and type_ == BOOL)]
    first, others = next(iter(graph.result_types), None), returned[1:]
    if role and not others and isinstance(first, TensorType) and (role is Role.TANGENT or not first.shape):
        system = _differentiated(Derivative(role, graph, wrt, [0]), derivatives)
    else:
        system = _plain(graph, {*derivatives, *_recursive(graph)}, returned)
    system.is_recursive = True
    system.inputs = [each for each, param in zip(system.inputs, graph.params) if not is_a_tie(param)]
    for result in variables_in(*system.results[: not others]):
        if result.symbol not in system.inputs:
            result.symbol.name = graph.name.partition(".")[0]
    return system


def _summed(term: Term) -> Term:
    attrs = {"axes": tuple(range(len(shape_of(term)))), "keepdims": False}
    return make("sum", [term], TensorType(dtype_of(term), ()), attrs) if shape_of(term) else term
