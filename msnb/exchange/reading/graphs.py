"""ONNX's graphs as plain objects, checked as they are read."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper

from msnb.core.data import Array
from msnb.exchange.reading import scopes
from msnb.exchange.reading.sizes import Sizes, as_sizes
from msnb.exchange.reading.tensors import DTYPES, DamagedError, Foreign, Store, dtype_name, quoted, text
from msnb.ir.dtypes import NumpyDtype
from msnb.ir.types import Shape, shape_text
from msnb.primitives import Tensor

_Kind = onnx.AttributeProto
_CONSTANTS: dict[str, type] = {
    "value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64,
}  # fmt: skip


@dataclass(frozen=True)
class Declared:
    """What the file says of a value's type, or of its items' if it is a sequence. None is for unknown."""

    dtype: NumpyDtype | None = None
    shape: Shape | None = None
    is_sequence: bool = False
    is_optional: bool = False
    foreign: str = ""  # what it is, if msnb has no such values

    def __str__(self) -> str:
        sizes = "[...]" if self.shape is None else shape_text(self.shape)
        item = self.foreign or f"{'?' if self.dtype is None else self.dtype.name}{sizes}"
        return f"list<{item}>" if self.is_sequence else item


@dataclass(eq=False)
class Step:
    """One of ONNX's nodes. An operand or a result that is left out has the name ""."""

    op: str
    domain: str
    opset: int
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: dict[str, Any]
    path: scopes.Path | None
    line: int  # in the model's listing; 0 in the body of a function
    proto: bytes  # a NodeProto would keep the whole file in memory
    last_uses: tuple[str, ...] = ()

    @property
    def operator(self) -> str:
        return quoted(f"{self.domain}.{self.op}" if self.domain else self.op)

    @property
    def bodies(self) -> list[Body]:
        return [each for each in self.attrs.values() if isinstance(each, Body)]

    @property
    def needs(self) -> list[str]:
        return [*filter(None, self.inputs), *(name for body in self.bodies for name in body.captured)]


@dataclass(eq=False)
class Body:
    """The main graph, a branch, the body of a loop, or that of a function."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    constants: dict[str, Tensor | Sizes | Foreign]
    types: dict[str, Declared]
    steps: list[Step]
    captured: tuple[str, ...] = ()  # the values of the graphs around it that it uses
    parts: Sequence[Step | scopes.Layer] = field(default_factory=list)  # the steps, in their layers

    def walk(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for body in step.bodies:
                yield from body.walk()


def declared(proto: onnx.TypeProto, **outer: bool) -> Declared:
    match proto.WhichOneof("value"):
        case "optional_type":
            return declared(proto.optional_type.elem_type, **outer | {"is_optional": True})
        case "sequence_type":
            return declared(proto.sequence_type.elem_type, **outer | {"is_sequence": True})
        case "tensor_type":
            tensor = proto.tensor_type
            sizes = (dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
            shape = tuple(None if size < 0 else size for size in sizes) if tensor.HasField("shape") else None
            is_ours = tensor.elem_type in DTYPES or not tensor.elem_type
            foreign = "" if is_ours else f"tensors of {dtype_name(tensor.elem_type)}"
            return Declared(DTYPES.get(tensor.elem_type), shape, foreign=foreign, **outer)
        case kind:
            return Declared(None, None, foreign=f"values of {kind}" if kind else "", **outer)


def domain_of(given: str) -> str:
    return "" if given == "ai.onnx" else text(given)


def opsets_in(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(each.domain): each.version for each in imports}


class Reader:
    """Reads graphs. With a `listing`, it adds a line to that for each node."""

    def __init__(self, store: Store, opsets: Mapping[str, int], listing: list[str] | None = None) -> None:
        self.store, self.opsets, self.listing = store, opsets, listing
        self.root = ""  # of the nodes' names, if they all start with the model's own
        self._outer: list[set[str]] = []
        self._around: scopes.Path = ()  # of the node whose graphs are being read

    def graph(self, proto: onnx.GraphProto) -> Body:
        constants = {text(each.name): _constant(self.store.array(each)) for each in proto.initializer}
        for each in proto.sparse_initializer:
            constants[text(each.values.name)] = Foreign("sparse tensors")
        inputs = [text(each.name) for each in proto.input if each.name not in constants]
        described = (*proto.value_info, *proto.output, *proto.input)
        types = {text(each.name): declared(each.type) for each in described}
        outputs = [text(each.name) for each in proto.output]
        return self.body(proto.node, Body(tuple(inputs), tuple(outputs), constants, types, []))

    def body(self, nodes: Iterable[onnx.NodeProto], body: Body) -> Body:
        """Fills in the steps of `body`."""
        self._list(f"graph({', '.join(f'{quoted(n)}: {body.types.get(n)}' for n in body.inputs)}):")
        self._outer.append(own := {*body.inputs, *body.constants})
        for node in nodes:
            step = self._step(node)
            self._require_defined(step.inputs, f"a {step.operator} node")
            for name in filter(None, step.outputs):
                if name in own:
                    raise DamagedError(f"two values are named `{quoted(name)}`")
                own.add(name)
            if (step.domain, step.op, len(step.outputs), len(step.attrs)) == ("", "Constant", 1, 1):
                body.constants[step.outputs[0]] = _value_of_constant(step)
            else:
                body.steps.append(step)
        self._require_defined(body.outputs, "a graph's result")
        self._list(f"return {', '.join(map(quoted, body.outputs))}")
        self._outer.pop()
        body.captured = tuple(sorted(_drop_unused(body) - own))
        body.parts = scopes.in_layers(body.steps, body.outputs, self._around)
        return body

    def _require_defined(self, names: Iterable[str], user: str) -> None:
        for name in names:
            if name and not any(name in defined for defined in self._outer):
                raise DamagedError(f"{user} uses `{quoted(name)}`, which nothing before it gives")

    def _list(self, line: str) -> int:
        if self.listing is None:
            return 0
        self.listing.append("  " * len(self._outer) + line)
        return len(self.listing)

    def _step(self, node: onnx.NodeProto) -> Step:
        op, domain, name = text(node.op_type), domain_of(node.domain), text(node.name)
        if domain == "" and domain not in self.opsets:
            raise DamagedError("it names no opset. Is it cut short?")
        inputs, outputs = tuple(map(text, node.input)), tuple(map(text, node.output))
        proto = b"" if op == "Constant" else node.SerializeToString()
        path = scopes.path_of(name, {each.key: text(each.value) for each in node.metadata_props}, self.root)
        step = Step(
            op, domain, self.opsets.get(domain, 1), name, inputs, outputs, {}, path, self._list(""), proto
        )
        around, self._around = self._around, path or self._around
        step.attrs = {text(each.name): self._attribute(each) for each in node.attribute}
        self._around = around
        if self.listing is not None:
            self.listing[step.line - 1] += _line_of(step)
        return step

    def _attribute(self, proto: onnx.AttributeProto) -> Any:
        match proto.type:
            case _Kind.GRAPH:
                return self.graph(proto.g)
            case _Kind.TENSOR:
                return self.store.array(proto.t)
            case _Kind.INT | _Kind.FLOAT:
                return helper.get_attribute_value(proto)
            case _Kind.INTS | _Kind.FLOATS:
                return tuple(helper.get_attribute_value(proto))
            case _Kind.STRING:
                return proto.s.decode(errors="replace")
            case _Kind.STRINGS:
                return tuple(each.decode(errors="replace") for each in proto.strings)
            case _Kind.TYPE_PROTO:
                return declared(proto.tp)
            case _Kind.UNDEFINED:
                raise DamagedError(f"the attribute `{quoted(text(proto.name))}` has no type")
        return Foreign(f"attributes of the type {_Kind.AttributeType.Name(proto.type).lower()}")


def _constant(data: Array | Foreign) -> Tensor | Sizes | Foreign:
    return data if isinstance(data, Foreign) else as_sizes(data) or Tensor(data)


def _value_of_constant(step: Step) -> Tensor | Sizes | Foreign:
    [(key, value)] = step.attrs.items()
    if isinstance(value, np.ndarray | Foreign):
        return _constant(value)
    try:
        return _constant(np.array(value, _CONSTANTS[key]))
    except (KeyError, ValueError, TypeError):
        return Foreign(f"constants that are a {quoted(key)}")


def _drop_unused(body: Body) -> set[str]:
    """Keeps the steps that a result depends on, and notes where each value can go. Gives all that is used."""
    needed, kept = set(body.outputs), []
    for step in reversed(body.steps):
        if not needed.isdisjoint(filter(None, step.outputs)):
            step.last_uses = tuple({*step.needs, *step.outputs} - needed)
            needed.update(step.needs)
            kept.append(step)
    body.steps = kept[::-1]
    return needed - {""}


def _line_of(step: Step) -> str:
    operands = [quoted(name) if name else "None" for name in step.inputs]
    operands += [f"{quoted(key)}={_shown(value)}" for key, value in step.attrs.items()]
    results = (quoted(name) if name else "_" for name in step.outputs)
    return f"{', '.join(results)} = {step.operator}({', '.join(operands)})"


def _shown(value: object) -> str:
    if isinstance(value, np.ndarray):
        return str(value.tolist()) if 0 < value.size <= 8 else f"{value.dtype.name}{list(value.shape)}"
    if isinstance(value, Body | Foreign | Declared):
        return "..."
    if isinstance(value, float):
        return f"{value:g}"
    return json.dumps(value[:80]) if isinstance(value, str) else reprlib.repr(value)
