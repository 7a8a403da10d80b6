"""What the IR knows about an operation: its type rule and its effect. The primitives fill the table."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.ir.graph import Const, Graph, Node, Value
from msnb.ir.types import IO, NamedType, NumberType, Type, U


class Effect(enum.Flag):
    NONE = 0
    READ = enum.auto()  # reads a Parameter
    WRITE = enum.auto()  # writes one
    OUTPUT = enum.auto()  # prints, or runs Python

    @property
    def chains(self) -> list[NamedType]:
        """The chains of tokens that order this effect."""
        return [U] * bool(self & (Effect.READ | Effect.WRITE)) + [IO] * bool(self & Effect.OUTPUT)

    @property
    def is_visible(self) -> bool:
        """Whether it matters even when nothing uses its result."""
        return self not in (Effect.NONE, Effect.READ)


@dataclass(frozen=True, slots=True)
class Signature:
    type_rule: Callable[..., Any] | None  # None: the node itself declares its result types
    effect: Effect

    def result_types(self, operands: Sequence[Value], attrs: Mapping[str, Any]) -> tuple[Type, ...]:
        assert self.type_rule is not None
        types = self.type_rule(*map(_as_type_rules_see_it, operands), **attrs)
        return types if isinstance(types, tuple) else (types,)


SIGNATURES: dict[str, Signature] = {}


def _as_type_rules_see_it(value: Value) -> Any:
    """A constant Python number is passed as itself, since a size like `reshape`'s decides the type."""
    return value.data if type(value) is Const and isinstance(value.type, NumberType) else value.type


class Effects:
    """The effects of a graph's nodes, with those of their regions and of the graphs that they call."""

    def __init__(self, graph: Graph) -> None:
        self._of_graph = dict.fromkeys(graph.functions, Effect.NONE)
        settled = False
        while not settled:  # recursive graphs get their effects from each other
            before = dict(self._of_graph)
            for name, function in graph.functions.items():
                self._of_graph[name] = self.of_nodes(function.body.nodes)
            settled = before == self._of_graph

    def of_nodes(self, nodes: Sequence[Node]) -> Effect:
        effect = Effect.NONE
        for each in {self.of(node) for node in nodes}:
            effect |= each
        return effect

    def of(self, node: Node) -> Effect:
        if signature := SIGNATURES.get(node.op):
            return signature.effect
        if callee := node.callee:
            return self._of_graph[callee]
        return self.of_nodes([inner for region in node.regions for inner in region.nodes])
