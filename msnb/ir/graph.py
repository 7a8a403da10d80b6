"""The graph: typed SSA values, nodes, and nested regions.

Besides the primitives, a graph has these nodes:

    if(condition)      two regions, `then` and `else`. The one that runs yields the node's results.
    loop(*initial)     two regions, `test` and `body`, which both take the loop's variables. `test` yields
                       a condition and the variables: to the body if it holds, else as the node's results.
                       `body` continues with their next values.
    block()            one region that runs once. It is there to be left early, with `break`.
    fused()            one region that runs once and yields the node's results. Its nodes share one loop.
    call(*arguments)   runs the named graph `attrs["graph"]`.
    UpdateState(token, *effects)   the next token of a chain, ready once those effects have happened.
    Depend(*values, *tokens)       the values, ready once the tokens are.

A region may use any value defined before it, and ends in an exit: `yield`, `break` or `continue` (which
name their target in `attrs["label"]`), `return`, or `unreachable`. The exits pass leaves only the plain
ones: `continue` at the end of a body, `return` at the end of a graph, and `yield` everywhere else.

A finished node never changes, so the stages of a compilation share the nodes that a pass left alone.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from msnb.ir.display import display
from msnb.ir.scope import TOP, Output, Scope
from msnb.ir.source import NOWHERE, Span
from msnb.ir.strategy import NodeStrategy
from msnb.ir.types import FLAG, NumberType, TensorType, Type, is_token

T = TypeVar("T")

EXITS = frozenset({"yield", "break", "continue", "return", "unreachable"})


@dataclass(frozen=True, slots=True)
class Structure:
    """How a node that has regions runs them."""

    regions: tuple[str, ...]  # their names
    repeats: bool = False  # its inputs are the first values of variables, which go from region to region


STRUCTURES = {
    "if": Structure(("then", "else")),
    "loop": Structure(("test", "body"), repeats=True),
    "block": Structure(("do",)),
    "fused": Structure(("do",)),
}
REGION_NAMES = {op: structure.regions for op, structure in STRUCTURES.items()}
RESERVED = frozenset({*EXITS, *STRUCTURES, "call", "UpdateState", "Depend"})
"""The nodes that are no primitive."""

tick: Callable[[], int] = itertools.count(1).__next__
"""A number that was never given before, and is larger than all that were."""


class Value:
    """A name for one result. It is defined once: by a node, or as a parameter of a region."""

    __slots__ = ("type", "name", "id", "marks")

    def __init__(self, type: Type, name: str | None = None) -> None:
        self.type = type
        self.name = name  # the user's variable, if it was ever given to one
        self.id = tick()
        self.marks: tuple[Mark | StandsFor, ...] = ()  # by which it can be found in any stage

    def mark(self, *marks: Mark | StandsFor) -> None:
        if marks and not isinstance(self, Const):  # one constant may serve many graphs
            self.marks += tuple(mark for mark in marks if mark not in self.marks)

    def fresh(self) -> Value:
        return Value(self.type, self.name)

    def __repr__(self) -> str:
        return f"%{self.name or self.id}: {self.type}"


@dataclass(frozen=True, slots=True)
class GradientBy:
    """Marks the whole gradient by a layer's output, or by an input or a Parameter that was asked for."""

    primal: Output | Value


@dataclass(frozen=True, slots=True)
class StandsFor:
    """Marks a value of the first stage, and so whatever the passes put in its place."""

    value: Value


Mark = Output | GradientBy
"""What a value is to the model."""


class Const(Value):
    """A value known at compile time. It needs no node: it sits in the node that uses it."""

    __slots__ = ("data",)

    def __init__(self, data: Any, type: Type | None = None, name: str | None = None) -> None:
        if type is None:
            is_array = isinstance(data, np.ndarray | np.generic)
            type = TensorType(data.dtype, data.shape) if is_array else NumberType(data.__class__)
        super().__init__(type, name)
        self.data = data


class Unset(Const):
    """Fills the place of a value on a path that never uses it."""

    __slots__ = ()

    def __init__(self, type: Type) -> None:
        data: Any = None
        if isinstance(type, TensorType):
            data = np.broadcast_to(np.zeros((), type.dtype), [size or 0 for size in type.shape])
        elif isinstance(type, NumberType):
            data = type.kind()
        super().__init__(data, type)


TRUE, FALSE = Const(np.array(True), FLAG), Const(np.array(False), FLAG)


def without_tokens(values: Iterable[Value]) -> list[Value]:
    """Those that carry data. A token carries only order."""
    return [value for value in values if not is_token(value.type)]


@dataclass(frozen=True, eq=False, slots=True)
class Host:
    """A Python function as a node's attribute. IR text keeps only its label."""

    label: str
    function: Callable[..., Any] | None = None

    def __call__(self, *args: Any) -> Any:
        if self.function is None:
            raise RuntimeError(f"`{self.label}` is Python code, which a graph read from text does not have")
        return self.function(*args)


@dataclass(eq=False, slots=True)
class Node:
    """One operation: its inputs, its outputs, and where in the source it came from."""

    op: str
    inputs: tuple[Value, ...] = ()
    outputs: tuple[Value, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    regions: tuple[Region, ...] = ()
    source: Span = NOWHERE
    scope: Scope = TOP
    origin: tuple[int, ...] = ()  # uids of the nodes, in the stage before, that it replaces
    forward: int | None = None  # on a backward node: the uid of the node that it differentiates
    uid: int = field(default_factory=tick)  # the same in every stage that keeps the node
    strategy: NodeStrategy | None = None  # how the user asked for it to be split over devices
    # On a node that forward mode added: the uid of the one that it differentiates.
    tangent_of: int | None = None
    # On a backward node that computes a value again: the uid of the first to do so.
    copy_of: int | None = None

    @property
    def operands(self) -> tuple[Value, ...]:
        """The inputs that carry data, without the tokens that carry only order."""
        return tuple([value for value in self.inputs if not is_token(value.type)])

    @property
    def repeats(self) -> bool:
        """Whether its regions may run many times, with variables that go from each to the next."""
        return bool(self.regions) and STRUCTURES[self.op].repeats

    @property
    def is_branch(self) -> bool:
        """Whether just one of its regions runs."""
        return self.op == "if"

    @property
    def is_fused(self) -> bool:
        """Whether its region's nodes share one loop."""
        return self.op == "fused"

    @property
    def is_exit(self) -> bool:
        return self.op in EXITS

    @property
    def conditions(self) -> tuple[Value, ...]:
        """Of a node that has regions: the values that decide which of them run."""
        return self.regions[0].exit.inputs[:1] if self.repeats else self.inputs

    @property
    def callee(self) -> str | None:
        """The name of the graph that it runs."""
        return self.attrs.get("graph") if self.op == "call" else None

    @property
    def joined(self) -> tuple[Value, ...]:
        """The last inputs of an UpdateState: results of effects, which it waits for and does not read."""
        return self.inputs[1:] if self.op == "UpdateState" else ()

    def sources(self, index: int) -> list[Value]:
        """The values that can become one of its results, once exits have been lowered."""
        handed_on = [region.exit.inputs[index - len(self.outputs)] for region in self.regions]
        return [self.inputs[index], *handed_on] if self.repeats else handed_on

    def but(self, **changes: Any) -> Node:
        """The same node, as the next stage has it."""
        node = Node(
            self.op, self.inputs, self.outputs, self.attrs, self.regions,
            self.source, self.scope, self.origin, self.forward, self.uid, self.strategy,
            self.tangent_of, self.copy_of,
        )  # fmt: skip
        for name, value in changes.items():
            setattr(node, name, value)
        return node

    def uses(self) -> list[Value]:
        """Every value that must be ready before this node runs: its inputs, and what its regions use."""
        return [*self.inputs, *(value for region in self.regions for value in region.free_values())]

    def walk(self) -> Iterator[Node]:
        """This node, and then all that are in its regions."""
        yield self
        for region in self.regions:
            yield from region.walk()

    def __repr__(self) -> str:
        return f"<{self.op} at line {self.source.line}>"


_UNFINISHED = Node("unreachable")


@dataclass(eq=False, slots=True)
class Region:
    """Nodes in order, and the exit that ends them: a function's body, a loop's, or an arm of a branch."""

    params: tuple[Value, ...] = ()
    nodes: list[Node] = field(default_factory=list)
    exit: Node = _UNFINISHED

    @property
    def is_dead_end(self) -> bool:
        """Whether no run gets to its end, since each raises or leaves before that."""
        return self.exit.op == "unreachable"

    def walk(self) -> Iterator[Node]:
        """Every node in program order, with nested ones and exits."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()
        yield self.exit

    def handed_on(self, count: int) -> tuple[Value, ...]:
        """What its exit gives to its node's `count` results. A loop's test gives a condition before those."""
        return self.exit.inputs[len(self.exit.inputs) - count :]

    def defined_values(self) -> set[Value]:
        defined = set(self.params)
        for node in self.walk():
            defined.update(node.outputs)
            for region in node.regions:
                defined.update(region.params)
        return defined

    def free_values(self) -> list[Value]:
        """The values from outside that the region uses, in order of first use."""
        defined = self.defined_values()
        used = dict.fromkeys(value for node in self.walk() for value in node.inputs)
        return [value for value in used if value not in defined and not isinstance(value, Const)]


@dataclass(eq=False, slots=True)
class Graph:
    """A function in the IR, with the functions that it calls."""

    name: str
    body: Region
    result_types: tuple[Type, ...]
    functions: dict[str, Graph] = field(default_factory=dict)  # all that it can call, at any depth
    found: dict[object, Any] = field(default_factory=dict, init=False, repr=False)  # see `once_for_a_graph`

    @property
    def params(self) -> tuple[Value, ...]:
        return self.body.params

    @property
    def result_names(self) -> tuple[str | None, ...]:
        """What the user would call each result, where that is known. IR text does not keep this."""
        names = self.body.exit.attrs.get("names", ())
        return (*names, *[None] * (len(self.result_types) - len(names)))

    def graphs(self) -> list[Graph]:
        return [self, *self.functions.values()]

    def regions(self) -> list[Region]:
        """Every region, each before those inside it."""
        regions = [graph.body for graph in self.graphs()]
        for region in regions:
            regions += [inner for node in region.nodes for inner in node.regions]
        return regions

    def nodes(self) -> list[Node]:
        """Every node: nested ones, exits, and those of the graphs that this one calls."""
        return [node for graph in self.graphs() for node in graph.body.walk()]

    def to_dot(self, view: str = "ir") -> str:
        """The graph in Graphviz's language. `view` is "ir", "effects" or "grad"."""
        return display().to_dot(self, view)

    def to_svg(self, view: str = "ir") -> str:
        """The picture that `to_dot` describes."""
        return display().to_svg(self, view)

    def __str__(self) -> str:
        from msnb.ir.printer import to_text

        return to_text(self)

    def __repr__(self) -> str:
        return f"<Graph {self.name}: {len(self.nodes())} nodes>"


def once_for_a_graph(analysis: Callable[[Graph], T]) -> Callable[[Graph], T]:
    """A finished graph never changes, so it keeps the answer. Nobody may change that either."""

    @functools.wraps(analysis)
    def remembered(graph: Graph) -> T:
        if remembered not in graph.found:
            graph.found[remembered] = analysis(graph)
        answer: T = graph.found[remembered]
        return answer

    return remembered
