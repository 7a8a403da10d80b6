"""Walks a graph, and writes each node by its lowering."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from msnb.core.data import Array
from msnb.core.record import Trait, has_trait, written_by
from msnb.exchange.writing import lists, stacks
from msnb.exchange.writing.table import LOWERINGS, NotInOnnxError, Parts
from msnb.exchange.writing.writer import SMALL, Wire, Writer
from msnb.ir import dtypes
from msnb.ir.errors import CompileError
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.types import (
    OBJECT,
    STACK,
    ListType,
    NumberType,
    RowType,
    TensorType,
    as_tensor_type,
    is_token,
)
from msnb.primitives.containers.lists import items_of


def _carried(values: Iterable[Value]) -> list[Value]:
    """Tokens only order effects, of which the model has none."""
    return [value for value in values if not is_token(value.type) and value.type is not OBJECT]


def refusal(node: Node, reason: str) -> CompileError:
    return CompileError.at(node.source, "this cannot be exported to ONNX", reason, NotImplementedError)


class Translator(Writer):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.parts: dict[Value, Parts] = {}
        self.uses = Counter(value for node in graph.body.walk() for value in node.inputs)
        self.writes: list[Node] = []

    def region(self, region: Region) -> list[Wire]:
        """Write its nodes, and give what it hands on."""
        for node in region.nodes:
            self.scope = f"/{node.scope}" if node.scope else ""
            try:
                self.node(node)
            except NotInOnnxError as error:
                raise refusal(node, str(error)) from None
        return self.flat(region.exit.inputs)

    def node(self, node: Node) -> None:
        if node.regions:
            self.bind_flat(node.outputs, self.loop_node(node) if node.repeats else self.if_node(node))
        elif written_by(node) is not None:  # whether that matters is known only at the end
            self.writes.append(node)
            self.bind(node.outputs, [self.of(node.operands[-1])])
        elif node.op in ("Depend", "UpdateState"):
            self.bind(_carried(node.outputs), map(self.of, _carried(node.inputs)))
        else:
            self.primitive(node)

    def primitive(self, node: Node) -> None:
        if node.op not in LOWERINGS:
            raise NotInOnnxError(_why_not(node))
        types = (as_tensor_type(value.type) for value in (*node.operands, *node.outputs))
        if any(type_ and dtypes.is_complex(type_.dtype) for type_ in types):
            raise NotInOnnxError("Its operators do not compute with complex numbers.")
        results = LOWERINGS[node.op](self, node, *map(self.operand, node.operands), **node.attrs)
        self.bind(node.outputs, results if isinstance(results, list) else [results])

    # Control flow

    def if_node(self, node: Node) -> Sequence[Wire]:
        then, otherwise = node.regions
        [condition] = self.flat(node.conditions)
        return self.branch(condition.reshape(), lambda: self.region(then), lambda: self.region(otherwise))

    def loop_node(self, node: Node) -> Sequence[Wire]:
        """ONNX tests at the end of a pass, so the test is written there and also before the loop."""
        test, body = node.regions

        def tested(variables: Sequence[Wire]) -> list[Wire]:
            self.bind_flat(test.params, variables)
            condition, *handed_on = self.region(test)
            return [condition.reshape(), *handed_on]

        def one_pass(index: Wire, *variables: Wire) -> list[Wire]:
            self.bind_flat(body.params, variables)
            return tested(self.region(body))

        scope = self.scope
        condition, *first = tested(self.flat(node.inputs))
        self.scope = scope
        return self.loop(None, condition, first, one_pass)

    # Values

    def bind(self, values: Sequence[Value], given: Iterable[Parts]) -> None:
        for value, parts in zip(values, given):
            if isinstance(parts, Wire):
                parts = self._typed(parts, as_tensor_type(value.type))
            elif isinstance(value.type, RowType):
                parts = self._typed(parts[0], value.type.indices), self._typed(parts[1], value.type.values)
            self.parts[value] = parts

    def _typed(self, wire: Wire, type_: TensorType | None) -> Wire:
        """A lowering may compute in a wider dtype, and need not say what shape it gives."""
        if type_ is None:
            return wire
        wire = wire.to(type_.dtype)
        return Wire(self, wire.name, wire.dtype, type_.shape, data=wire.data)

    def bind_flat(self, values: Sequence[Value], wires: Sequence[Wire]) -> None:
        values, rest = _carried(values), iter(wires)
        self.bind(
            values, [next(rest) if as_tensor_type(v.type) else (next(rest), next(rest)) for v in values]
        )

    def flat(self, values: Iterable[Value]) -> list[Wire]:
        given = map(self.of, _carried(values))
        return [wire for parts in given for wire in (parts if isinstance(parts, tuple) else [parts])]

    def operand(self, value: Value) -> Parts | float | None:
        is_plain = isinstance(value, Const) and (value.type is OBJECT or isinstance(value.type, NumberType))
        return value.data if isinstance(value, Const) and is_plain else self.of(value)

    def of(self, value: Value) -> Parts:
        if not isinstance(value, Const) or value in self.parts:
            return self.parts[value]
        if value.type is STACK:
            return stacks.constant(self, value.data)
        if isinstance(value.type, ListType):
            item = as_tensor_type(value.type.item)
            assert item is not None
            return lists.constant(self, items_of(value.data), item.dtype)
        if isinstance(value.type, RowType):
            types = value.type.indices, value.type.values
            unset = (np.zeros([size or 0 for size in each.shape], each.dtype) for each in types)
            indices, values = unset if value.data is None else (value.data.indices, value.data.values)
            return self.constant(indices), self.constant(values)
        return self._tensor(value, np.asarray(value.data))

    def _tensor(self, value: Const, data: Array) -> Wire:
        if data.dtype == object:
            raise NotInOnnxError(f"Its integers have 64 bits, which cannot hold {data}.")
        if data.size > SMALL and not data.tobytes().replace(data.flat[:1].tobytes(), b""):  # all one number
            filled = self.op("Expand", self.constant(np.array(data.flat[0])), self.vector(data.shape))
            return Wire(self, filled.name, data.dtype, data.shape, data=data)
        return self.parts.setdefault(value, self.constant(data, value.name))  # type: ignore[return-value]


def _why_not(node: Node) -> str:
    if node.op in ("print", "raise"):
        return f"A model there only computes, so it has no `{node.op}`. Leave this out when exporting."
    if has_trait(node, Trait.RUNS_PYTHON):
        return "This runs Python on each call, and a model there has only operations on tensors."
    return f"It has no operator for `{node.op}`."
