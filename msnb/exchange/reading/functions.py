"""Operators that are defined by a body of others: the model's own functions, and many of ONNX's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from msnb.exchange.reading.graphs import Body, Reader, Step, declared, domain_of, opsets_in
from msnb.exchange.reading.sizes import Sizes
from msnb.exchange.reading.table import schema_of
from msnb.exchange.reading.tensors import Store, UnsupportedError, text
from msnb.primitives import Tensor

MOST_KEPT = 4096


def type_proto(value: Any) -> onnx.TypeProto:
    if isinstance(value, list):
        return helper.make_sequence_type_proto(type_proto(value[0] if value else None))
    if not isinstance(value, Tensor | Sizes):
        return onnx.TypeProto()
    shape = value._tensor_type.shape if isinstance(value, Tensor) else (len(value.items),) * value.ndim
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype.dtype), shape)


class Functions:
    def __init__(self, model: onnx.ModelProto, store: Store) -> None:
        self.store, self.opsets = store, opsets_in(model.opset_import)
        self.own = {
            (domain_of(each.domain), each.name, each.overload): each.SerializeToString()
            for each in model.functions
        }
        self._bodies: dict[tuple[object, ...], Body] = {}

    def own_body(self, step: Step) -> Body | None:
        """If the model itself defines this operator."""
        if not self.own:
            return None
        if (step.proto,) not in self._bodies:
            node = onnx.NodeProto.FromString(step.proto)
            if (function := self.own.get((step.domain, step.op, node.overload))) is None:
                return None
            self._keep((step.proto,), self._read(function, node, {}))
        return self._bodies[step.proto,]

    def standard_body(self, step: Step, operands: Sequence[Any]) -> Body:
        """ONNX's definition, which may depend on the operands' types."""
        schema: Any = schema_of(step.op, step.domain, step.opset)
        if schema is None or not (schema.has_function or schema.has_context_dependent_function):
            raise UnsupportedError("msnb has no such operator")
        types = [type_proto(each).SerializeToString() for each in operands]
        key = step.proto, step.opset, *types
        if key not in self._bodies:
            if schema.has_context_dependent_function:
                version = _nearest(schema.context_dependent_function_opset_versions, step.opset)
                function = schema.get_context_dependent_function_with_opset_version(
                    version, step.proto, types
                )
            else:
                function = schema.get_function_with_opset_version(
                    _nearest(schema.function_opset_versions, step.opset)
                )
            if not function:
                raise UnsupportedError("ONNX does not define it for these operands and attributes")
            defaults = {name: each.default_value for name, each in schema.attributes.items()}
            self._keep(key, self._read(function, onnx.NodeProto.FromString(step.proto), defaults))
        return self._bodies[key]

    def _keep(self, key: tuple[object, ...], body: Body) -> None:
        if len(self._bodies) >= MOST_KEPT:
            self._bodies.clear()
        self._bodies[key] = body

    def _read(self, data: bytes, node: onnx.NodeProto, defaults: Mapping[str, onnx.AttributeProto]) -> Body:
        function = onnx.FunctionProto.FromString(data)
        given = {each.name: each for each in (*function.attribute_proto, *node.attribute)}
        _fill_in(function.node, {name: each for name, each in defaults.items() if each.type} | given)
        wanted = [*node.output, *[""] * len(function.output)]
        outputs = tuple(text(name) if asked else "" for name, asked in zip(function.output, wanted))
        types = {each.name: declared(each.type) for each in function.value_info}
        reader = Reader(self.store, self.opsets | opsets_in(function.opset_import))
        return reader.body(function.node, Body(tuple(map(text, function.input)), outputs, {}, types, []))


def _nearest(versions: Sequence[int], opset: int) -> int:
    """An operator may be older than its body, which is then written in a later opset."""
    return max((each for each in versions if each <= opset), default=min(versions))


def _fill_in(nodes: Iterable[onnx.NodeProto], given: Mapping[str, onnx.AttributeProto]) -> None:
    """Put the call's attributes where the body refers to them."""
    for node in nodes:
        for attribute in list(node.attribute):
            name, wanted = attribute.name, attribute.ref_attr_name
            if wanted in given:
                attribute.CopyFrom(given[wanted])
                attribute.name = name
            elif wanted:
                node.attribute.remove(attribute)
            elif attribute.HasField("g"):
                _fill_in(attribute.g.node, given)
