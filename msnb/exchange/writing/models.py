"""A whole program as an ONNX model, and its file."""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from msnb.backends.stages import run_passes
from msnb.compiler.pipeline import PIPELINE, with_added
from msnb.core import dispatch, trees
from msnb.core.data import Array
from msnb.core.operands import value_in
from msnb.core.parameter import array_of
from msnb.core.record import written_by
from msnb.exchange.writing.functions import DOMAIN
from msnb.exchange.writing.indexing import dense_rows
from msnb.exchange.writing.table import stays_whole
from msnb.exchange.writing.translator import Translator, refusal
from msnb.exchange.writing.writer import Subgraph, Wire, element_type
from msnb.frontend.paths.templates import Parts
from msnb.frontend.program import Program, deep_stack
from msnb.ir.graph import Graph, Region, Value
from msnb.ir.types import RowType, as_tensor_type
from msnb.passes.lower.decompose import decompose
from msnb.train.drafts import write_atomically

MOST_BYTES = 2**31 - 2**26
"""Of weights in the model's own file, which cannot be larger than 2 GiB."""

Model = tuple[onnx.ModelProto, dict[str, Array]]
"""The weights are apart, so that they are copied only as they are saved."""


def model_of(program: Program) -> Model:
    with deep_stack():
        graph = _prepared(program)
        if recursion := next(
            (node for each in graph.functions.values() for node in each.nodes() if node.callee), None
        ):
            raise refusal(recursion, "It has no recursion. Write this as a loop.")
        out, count = Translator(graph), len(program.graph.params) - len(program.parameters)
        inputs = [_input(out, value) for value in graph.params[:count]]
        for ref, parameter in zip(graph.params[count:], program.parameters):
            out.bind([ref], [out.constant(array_of(parameter), ref.name or "weight")])
        out.region(graph.body)
        out.scope = ""
        results = [_output(out, graph, value) for value in graph.body.exit.inputs]
        main = out.graph(graph.name, inputs, results)
    _check_writes(out, graph, main)
    _name_unknown_sizes(main.proto.input)
    opsets = [helper.make_opsetid("", out.opset)]
    model = helper.make_model_gen_version(main.proto, producer_name="msnb", opset_imports=opsets)
    for function in out.functions.values():
        model.functions.append(function)
        model.functions[-1].opset_import.extend(opsets)
    if out.functions:
        model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return model, {name: data for name, data in out.initializers.items() if name in main.needs}


def _returned(program: Program) -> list[int]:
    """The positions of the graph's results that make up the call's value, in the order that it has them."""
    values = [Value(type_) for type_ in program.graph.result_types]
    leaves = trees.leaves(program.result.build(Parts([*map(dispatch.wrap, values)])))
    return [values.index(value) for leaf in leaves if (value := value_in(leaf)) in values]


def _prepared(program: Program) -> Graph:
    """The usual passes, but with only the results that are returned, and some composites left whole."""
    passes = [
        dataclasses.replace(p, run=_decompose) if p.run is decompose else p for p in with_added(PIPELINE)
    ]
    lowered = run_passes(program.graph, passes[:1])[-1].graph  # now it has one `return`
    exit, positions = lowered.body.exit, _returned(program)
    if not positions:
        raise refusal(exit, "The call returns no tensor.")
    exit = exit.but(inputs=tuple(exit.inputs[at] for at in positions), attrs={})
    body = Region(lowered.params, lowered.body.nodes, exit)
    types = [lowered.result_types[at] for at in positions]
    return run_passes(Graph(lowered.name, body, tuple(types), lowered.functions), passes[1:])[-1].graph


def _decompose(graph: Graph) -> Graph:
    used = {value for node in graph.nodes() for value in node.inputs}
    return decompose(graph, functools.partial(stays_whole, used=used))


def _input(out: Translator, value: Value) -> Wire:
    if (type_ := as_tensor_type(value.type)) is None:
        raise TypeError(f"the inputs of an ONNX model are tensors, and `{value.name}` is {value.type}")
    out.parts[value] = wire = Wire(out, out.new_name(value.name or "input"), type_.dtype, type_.shape)
    return wire


def _output(out: Translator, graph: Graph, value: Value) -> Wire:
    parts = out.of(value)
    if isinstance(parts, Wire):
        return out.copied(parts, "output")
    if isinstance(value.type, RowType):
        return out.copied(dense_rows(out, parts, value.type.shape).shaped(value.type.shape), "output")
    raise refusal(graph.body.exit, "A model there returns tensors. Stack this list.")


def _check_writes(out: Translator, graph: Graph, main: Subgraph) -> None:
    """A model has no state. So a write can be left out only if no result depends on that Parameter."""
    for node in out.writes:
        ref = written_by(node)
        if ref not in graph.params or out.flat([ref])[0].name in main.needs:
            name = f"`{ref.name}`" if ref and ref.name else "a Parameter"
            advice = (
                "Export the network itself, after `set_train(False)`, or a function that gives its gradients."
            )
            raise refusal(node, f"It writes {name}, and a model there cannot change between calls.\n{advice}")


def _name_unknown_sizes(inputs: Iterable[onnx.ValueInfoProto]) -> None:
    for each in inputs:
        for axis, size in enumerate(each.type.tensor_type.shape.dim):
            if not size.HasField("dim_value"):
                size.dim_param = f"{each.name}_size_{axis}"


def save(model: Model, path: Path) -> None:
    proto, weights = model
    if sum(data.nbytes for data in weights.values()) > MOST_BYTES:
        proto.graph.initializer.extend(_saved_apart(weights, path))
    else:
        proto.graph.initializer.extend(numpy_helper.from_array(data, name) for name, data in weights.items())
    write_atomically(path, lambda draft: onnx.save_model(proto, draft, "protobuf"))


def _saved_apart(weights: dict[str, Array], path: Path) -> Sequence[onnx.TensorProto]:
    """The file of weights is named by its contents, so that an earlier model still has its own."""
    check = functools.reduce(lambda so_far, data: zlib.crc32(data.tobytes(), so_far), weights.values(), 0)
    location, tensors = f"{path.name}.{check:08x}.data", []

    def write(draft: Path) -> None:
        with draft.open("wb") as file:
            for name, data in weights.items():
                if data.nbytes < 1024:  # shapes and axes have to be in the model itself
                    tensors.append(numpy_helper.from_array(data, name))
                    continue
                tensor = onnx.TensorProto(name=name, data_type=element_type(data.dtype), dims=data.shape)
                tensor.data_location = onnx.TensorProto.EXTERNAL
                place = {"location": location, "offset": file.tell(), "length": file.write(data.tobytes())}
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))
                tensors.append(tensor)

    write_atomically(path.with_name(location), write)
    return tensors
