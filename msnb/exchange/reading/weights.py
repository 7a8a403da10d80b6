"""Which of a model's initializers are Parameters. Few files say, so it is read from how each is used."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import onnx

from msnb.exchange.reading import scopes
from msnb.exchange.reading.graphs import Body, Step
from msnb.exchange.reading.tensors import text
from msnb.ir import dtypes
from msnb.primitives import Tensor

_SETTINGS = {
    "CastLike": (1,), "Clip": (1, 2), "Dropout": (1,), "NonMaxSuppression": (3, 4), "OneHot": (1, 2),
    "Pad": (2,), "Range": (0, 1, 2), "Resize": (1, 2), "Upsample": (1,), "Shape": (0,), "Size": (0,),
    "QuantizeLinear": (1,), "DequantizeLinear": (1,), "NegativeLogLikelihoodLoss": (2,),
    "SoftmaxCrossEntropyLoss": (2,),
}  # fmt: skip
"""The operands that say what an operator is to do, and are not computed with."""

_WEIGHTS = {
    "Conv": (1, 2), "ConvTranspose": (1, 2), "Gemm": (0, 1, 2), "MatMul": (0, 1), "Einsum": (0, 1),
    "BatchNormalization": (1, 2), "LayerNormalization": (1, 2), "GroupNormalization": (1, 2),
    "RMSNormalization": (1,), "PRelu": (1,), "RNN": (1, 2, 3), "GRU": (1, 2, 3), "LSTM": (1, 2, 3, 7),
}  # fmt: skip
"""The operands that are a layer's weights, whatever they are called."""

_STATISTICS = {"BatchNormalization": (3, 4)}
_NAMED_STATISTIC = re.compile(r"(running|moving)_(mean|var|variance)$")

_MADE_UP = re.compile(r"onnx::.*|/.*|_?(val|const|constant|scalar_tensor\w*?)?_?\d*|.*__\d+")
"""A name that an exporter gave to a number in the code, or to what it worked out from several tensors."""

_MASKED = 1e30


def parameters_of(main: Body, proto: onnx.ModelProto) -> dict[str, bool]:
    """For each initializer that is to be a Parameter, whether it is trainable."""
    initializers, producer = [each.name for each in proto.graph.initializer], proto.producer_name
    kinds = _kinds_in_pytorch(proto.graph)
    if producer == "pytorch":
        initializers += [*_copies_apart(main, set(initializers)), *_merged_apart(main, kinds)]
    uses: defaultdict[str, list[tuple[Step, int]]] = defaultdict(list)
    for step in main.walk():
        for position, name in enumerate(step.inputs):
            uses[name].append((step, position))
    found = {}
    for name in initializers:
        data = main.constants[name]
        if not isinstance(data, Tensor) or not dtypes.is_inexact(data.dtype):
            continue
        roles = [
            [position in table.get(step.op, ()) for step, position in uses[name]]
            for table in (_SETTINGS, _WEIGHTS, _STATISTICS)
        ]
        is_constant = all(roles[0]) or producer == "msnb" and re.fullmatch(r"constant(_\d+)?", name)
        if any(roles[2]) or _NAMED_STATISTIC.search(name):
            found[name] = False
        elif kinds.get(name) == "PARAMETER":
            found[name] = True
        elif is_constant or kinds.get(name) == "CONSTANT_TENSOR" or _is_mask(data):
            continue
        elif not _MADE_UP.fullmatch(name) or any(roles[1]) or _is_folded_bias(data, uses[name], main):
            found[name] = kinds.get(name) != "BUFFER"
    return found


def _is_folded_bias(data: Tensor, uses: list[tuple[Step, int]], main: Body) -> bool:
    others = {name for step, _ in uses if step.op == "Add" for name in step.inputs}
    products = (step for step in main.steps if step.op in _WEIGHTS)
    return data.ndim == 1 and data.size > 1 and any(not others.isdisjoint(each.outputs) for each in products)


def _is_mask(data: Tensor) -> bool:
    return bool(data.size) and bool(np.abs(data.asnumpy()).max() >= np.float64(_MASKED))


# PyTorch saves weights that happen to be equal only once. But all the scales of a new network are 1, and they
# must not stay equal when it is trained.


def _kinds_in_pytorch(graph: onnx.GraphProto) -> dict[str, str]:
    """With dynamo, it lists each tensor that the model had, and whether that was a parameter or a buffer."""
    said = (
        each.value for each in graph.metadata_props if each.key.endswith("ExportedProgram.graph_signature")
    )
    return {
        name: kind for each in said for kind, name in re.findall(r": ([A-Z_]+) target='(.*?)'", text(each))
    }


def _copies_apart(main: Body, stored: Collection[str]) -> list[str]:
    """Without dynamo, it makes each of the others with an Identity. Gives their names."""
    copies = {
        step: step.outputs[0] for step in main.steps
        if step.op == "Identity" and step.path is None and len(step.inputs) == len(step.outputs) == 1
        and step.inputs[0] in stored
    }  # fmt: skip
    main.constants |= {name: main.constants[step.inputs[0]] for step, name in copies.items()}
    main.steps = [step for step in main.steps if step not in copies]
    main.parts = scopes.in_layers(main.steps, main.outputs, ())
    return [*copies.values()]


def _merged_apart(main: Body, kinds: Mapping[str, str]) -> list[str]:
    """With dynamo, a layer just uses another's. Its own is given back if that is all zeros or all ones."""
    added = []
    for step in main.steps:
        layer = ".".join(part.name for part in step.path or ())
        for position, name in enumerate(step.inputs):
            data = main.constants.get(name) if name in kinds else None
            role = isinstance(data, Tensor) and _role_of_new(data, step, position)
            if role and (own := f"{layer}.{role}") in kinds and (own in added or own not in main.constants):
                main.constants[own] = main.constants[name]
                step.inputs = (*step.inputs[:position], own, *step.inputs[position + 1 :])
                added.append(own)
    return added


def _role_of_new(data: Tensor, step: Step, position: int) -> str:
    """What PyTorch calls a vector that is as a new layer has it. "" for any other tensor."""
    values = set(data.asnumpy().tolist()) if data.ndim == 1 else set()
    if values not in ({0}, {1}):
        return ""
    if position in _STATISTICS.get(step.op, ()):
        return "running_var" if position == _STATISTICS[step.op][1] else "running_mean"
    return "weight" if values == {1} and position != 2 else "bias"
