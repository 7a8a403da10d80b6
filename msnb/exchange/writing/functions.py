"""Functions of the model's own, for a layer that ONNX's operator alone would not compute as msnb does.

A viewer shows a call as one node, and a runtime puts the body in its place.
"""

from __future__ import annotations

from collections.abc import Callable

import onnx
from onnx import helper, numpy_helper

from msnb.exchange.writing.writer import Attribute, Wire, Writer
from msnb.ir.names import UniqueNames

DOMAIN = "msnb"


def called(name: str, body: Callable[..., Wire], *operands: Wire, **attrs: Attribute) -> Wire:
    """One node for `body(*operands, **attrs)`. Calls whose bodies are written alike share a function."""
    out, inside = operands[0].out, Writer()
    params = [Wire(inside, inside.new_name("input"), each.dtype, each.shape) for each in operands]
    result = inside.copied(body(*params, **attrs), "output")
    function = helper.make_function(
        DOMAIN, name, [each.name for each in params], [result.name], _nodes_for(result, attrs), [], [*attrs]
    )
    if (key := function.SerializeToString()) not in out.functions:
        function.name = UniqueNames(each.name for each in out.functions.values()).new(name)
        out.functions[key] = function
    out.opset = max(out.opset, inside.opset)
    return out.add(out.functions[key].name, operands, [out.result(name, result.dtype)], DOMAIN, **attrs)[0]


def _nodes_for(result: Wire, attrs: dict[str, Attribute]) -> list[onnx.NodeProto]:
    """A function has no initializers. An attribute that its nodes only pass on becomes the caller's."""
    nodes = list(result.out.graph("body", [], [result]).proto.node)
    given = [helper.make_attribute(*each) for each in attrs.items()]
    for attribute in (each for node in nodes for each in node.attribute if each in given):
        attribute.CopyFrom(
            helper.make_attribute_ref(attribute.name, attribute.type, ref_attr_name=attribute.name)
        )
    constants = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(data))
        for name, data in result.out.initializers.items()
    ]
    return constants + nodes
