"""A node that msnb cannot compute is still part of the graph, so that the model can be drawn.

It is a Python node that raises. No pass drops one of those, so a type that had to be guessed for its results
can never lead to a value.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import onnx
from onnx import helper

from msnb.core import dispatch
from msnb.core.recording import Recorder
from msnb.exchange.reading.functions import type_proto
from msnb.exchange.reading.graphs import Declared, Step, declared
from msnb.exchange.reading.sizes import as_value
from msnb.exchange.reading.table import schema_of
from msnb.ir import dtypes
from msnb.ir.graph import Host
from msnb.ir.types import TensorType
from msnb.primitives import Tensor
from msnb.primitives.host import PYTHON


def stand_ins(
    recorder: Recorder, step: Step, operands: Sequence[Any], types: Mapping[str, Declared],
    error: Callable[[], Exception],
) -> tuple[Any, ...]:  # fmt: skip
    """The results of a node that raises `error()` when it is run."""

    def fail(*_: object) -> NoReturn:
        raise error()

    tensors = [Tensor(each) for each in map(as_value, operands) if isinstance(each, Tensor)]
    inputs, inferred = [dispatch.to_value(recorder, each) for each in tensors], _inferred(step, operands)
    like = tensors[0]._tensor_type if tensors else TensorType(dtypes.float32.dtype, (None,))
    results: list[Any] = []
    for name in step.outputs:
        said = types.get(name, Declared()), inferred.get(name, Declared())
        dtype = next((each.dtype for each in said if each.dtype is not None), like.dtype)
        shape = next((each.shape for each in said if each.shape is not None), (None,) * len(like.shape))
        [value] = recorder.emit(
            PYTHON.name, inputs, [TensorType(dtype, shape)], {"call": Host(step.operator, fail)}
        )
        is_sequence = any(each.is_sequence for each in said)
        results.append([dispatch.wrap(value)] if is_sequence else dispatch.wrap(value))
    return tuple(results)


def _inferred(step: Step, operands: Sequence[Any]) -> dict[str, Declared]:
    """By ONNX's own rule for the operator, if it has one and takes these operands."""
    with contextlib.suppress(Exception):
        if (schema := schema_of(step.op, step.domain, step.opset)) and not step.bodies:
            types = {name: type_proto(each) for name, each in zip(step.inputs, operands) if name}
            opsets = [helper.make_opsetid(step.domain, step.opset)]
            node = onnx.NodeProto.FromString(step.proto)
            found = onnx.shape_inference.infer_node_outputs(schema, node, types, opset_imports=opsets)
            return {name: declared(each) for name, each in found.items()}
    return {}
