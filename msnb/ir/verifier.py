"""Checks that a graph is well formed: scopes, types, exits and, once it has tokens, the order of effects."""

from __future__ import annotations

from collections.abc import Sequence

from msnb.ir.errors import CompileError
from msnb.ir.graph import REGION_NAMES, Const, Graph, Node, Region, Value
from msnb.ir.signatures import SIGNATURES, Effect
from msnb.ir.types import BOOL, FLAG, TensorType, Type, fits, is_token

Exits = dict[tuple[str, int | None], Sequence[Type]]
"""The exits allowed at a place, by their op and label, with the types that each must carry."""

_NEEDS_A_TENSOR = "it needs tensors. Write a constant as `float32(2.0)`, `cast` a number, or `Load` a ref"


def verify(graph: Graph, verified: Graph | None = None) -> None:
    """Raise a CompileError at the first node that breaks a rule of the IR.

    Nodes shared with a graph that has been `verified` do not have their type rules run again.
    """
    well_typed = set(verified.nodes()) if verified else set()
    for each in graph.graphs():
        _Verifier(graph, each, well_typed).region(each.body, {("return", None): each.result_types})


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _listed(types: Sequence[Type]) -> str:
    return "(" + ", ".join(map(str, types)) + ")"


def _require(holds: object, node: Node, problem: str) -> None:
    if not holds:
        raise CompileError.at(node.source, f"invalid IR: `{node.op}` {problem}", kind=ValueError)


def _require_types(node: Node, what: str, actual: Sequence[Type], declared: Sequence[Type]) -> None:
    if len(actual) != len(declared) or not all(map(fits, actual, declared)):
        _require(False, node, f"{what} {_listed(actual)} where {_listed(declared)} is needed")


class _Verifier:
    def __init__(self, main: Graph, graph: Graph, well_typed: set[Node]) -> None:
        self.functions, self.well_typed = main.functions, well_typed
        self.has_tokens = any(is_token(param.type) for param in graph.params)
        self.visible: set[Value] = set()
        self.defined: set[Value] = set()

    def region(self, region: Region, exits: Exits) -> None:
        self.define(region.params, region.exit)
        for node in region.nodes:
            _require(not node.is_exit, node, "is in the middle of a region")
            self.check_inputs(node)
            self.node(node, exits)
            self.define(node.outputs, node)
        self.exit(region.exit, exits)
        if self.has_tokens:
            _check_chains(region)
        self.visible.difference_update(region.params, *(node.outputs for node in region.nodes))

    def define(self, values: Sequence[Value], node: Node) -> None:
        for value in values:
            _require(value not in self.defined, node, "defines a value that is already defined")
            self.defined.add(value)
            self.visible.add(value)

    def check_inputs(self, node: Node) -> None:
        for value in node.inputs:
            if not isinstance(value, Const) and value not in self.visible:
                _require(False, node, f"uses {value!r}, which is not defined at that point")

    def exit(self, node: Node, exits: Exits) -> None:
        _require(node.is_exit, node, "ends a region but is not an exit")
        self.check_inputs(node)
        if node.op != "unreachable":
            key = node.op, node.attrs.get("label")
            _require(key in exits, node, "has no target here")
            _require_types(node, "carries", _types(node.inputs), exits[key])

    def node(self, node: Node, exits: Exits) -> None:
        _require(len(node.regions) == len(REGION_NAMES.get(node.op, ())), node, "has the wrong regions")
        results = _types(node.outputs)
        for region in node.regions:
            variables = results if node.repeats else []
            _require(_types(region.params) == variables, node, "has a region with the wrong parameters")
        match node.op:
            case "if":
                _require(_types(node.inputs) in ([FLAG], [BOOL]), node, "needs one condition: bool or bool[]")
                for region in node.regions:
                    self.region(region, {**exits, ("yield", None): results})
            case "loop" | "block":
                self.target(node, exits)
            case "fused":
                _require(not node.inputs, node, "takes no inputs")
                self.region(node.regions[0], {("yield", None): results})
            case "call":
                _require(node.callee in self.functions, node, "names no graph")
                callee = self.functions[node.attrs["graph"]]
                _require_types(node, "passes", _types(node.inputs), _types(callee.params))
                _require_types(node, "gives", callee.result_types, results)
            case "UpdateState":
                _require(node.inputs and is_token(node.inputs[0].type), node, "does not start from a token")
                _require_types(node, "gives", _types(node.inputs[:1]), results)
            case "Depend":
                _require_types(node, "gives", _types(node.operands), results)
            case _:
                self.primitive(node)

    def target(self, node: Node, exits: Exits) -> None:
        """A node that exits can name."""
        results, label = _types(node.outputs), node.attrs.get("label")
        _require(label is not None, node, "has no label")
        _require_types(node, "starts with", _types(node.inputs), results if node.repeats else [])
        exits = {key: types for key, types in exits.items() if key[0] != "yield"}
        exits["break", label] = results
        if node.repeats:
            condition = BOOL if _types(node.conditions) == [BOOL] else FLAG
            self.region(node.regions[0], {("yield", None): [condition, *results]})
            exits["continue", label] = results
        self.region(node.regions[-1], exits)

    def primitive(self, node: Node) -> None:
        _require(node.op in SIGNATURES, node, "is not an operation")
        signature = SIGNATURES[node.op]
        tokens = [value.type for value in node.inputs if is_token(value.type)]
        if tokens or signature.effect is not Effect.NONE:
            _require_types(node, "takes tokens", tokens, signature.effect.chains if self.has_tokens else [])
        if signature.type_rule is None or node in self.well_typed:
            return
        try:
            results = signature.result_types(node.operands, node.attrs)
        except Exception as error:  # a type rule may fail in any way on operands that make no sense
            why = _NEEDS_A_TENSOR if isinstance(error, AttributeError) else error
            _require(False, node, f"cannot take {_listed(_types(node.operands))}: {why}")
        declared = _types(node.outputs)
        _require_types(
            node, "gives", [*map(_narrowed, results, declared), *results[len(declared) :]], declared
        )


def _narrowed(inferred: Type, declared: Type) -> Type:
    """A node may declare a size that its rule cannot work out, as a gradient does from its input."""
    return declared if isinstance(inferred, TensorType) and fits(declared, inferred) else inferred


def _check_chains(region: Region) -> None:
    """Each write or output must be joined into its chain, or nothing would order it."""
    joined = {value for node in region.nodes for value in node.joined}
    for node in region.nodes:
        if (signature := SIGNATURES.get(node.op)) and signature.effect.is_visible:
            _require(joined.intersection(node.outputs), node, "is followed by no UpdateState")
