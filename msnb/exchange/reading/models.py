"""An ONNX file as a whole, and a call of the model in it."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from msnb.core import recording
from msnb.core.parameter import Parameter
from msnb.core.tensor import as_tensor
from msnb.exchange.reading import weights
from msnb.exchange.reading.functions import Functions
from msnb.exchange.reading.graphs import Declared, Reader, opsets_in
from msnb.exchange.reading.running import Run
from msnb.exchange.reading.sizes import as_value
from msnb.exchange.reading.tensors import DamagedError, Store, quoted, text
from msnb.ir import dtypes
from msnb.ir.source import SourceFile
from msnb.ir.types import Shape
from msnb.nn.graph_cell import LoadedGraph
from msnb.primitives import Tensor

_MISTAKEN = {
    b"version https://git-lfs": "it is a pointer of Git LFS. Fetch the model with `git lfs pull`",
    b"PK\x03\x04": "it is a zip archive, as `torch.save` writes. Save the model with `torch.onnx.export`",
    b"<": "it is a web page",
}


def read(path: Path) -> Model:
    data = path.read_bytes()
    try:
        return Model(_parsed(data), path)
    except DamagedError as error:
        raise ValueError(f"cannot load {path} as ONNX: {error}") from None


def _parsed(data: bytes) -> onnx.ModelProto:
    for start, cause in _MISTAKEN.items():
        if data.startswith(start):
            raise DamagedError(cause)
    try:
        proto: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise DamagedError("it is damaged, cut short, or a file of another kind") from None
    if not proto.graph.output:
        raise DamagedError("it has no graph that gives a result" if data else "it is empty")
    return proto


class Model(LoadedGraph):
    def __init__(self, proto: onnx.ModelProto, path: Path) -> None:
        store, lines, producer = Store(path.parent), list[str](), proto.producer_name
        before_opsets = {"": 1} if proto.ir_version < 3 else {}
        reader = Reader(store, before_opsets | opsets_in(proto.opset_import), lines)
        self.name = _class_name(proto) or quoted(path.stem)
        reader.root = self.name if producer == "msnb" else ""
        self.main, self.functions = reader.graph(proto.graph), Functions(proto, store)
        self.listing, self.only_draws = SourceFile(quoted(path.name), tuple(lines)), False
        self.input_names = tuple(map(quoted, self.main.inputs))
        self.trainable = weights.parameters_of(self.main, proto)

    @property
    def inputs(self) -> dict[str, Declared]:
        return {name: self.main.types[name] for name in self.main.inputs}

    def new_parameters(self) -> dict[str, Parameter]:
        return {
            name: Parameter(self.main.constants[name], name, each) for name, each in self.trainable.items()
        }

    def run(self, weights: Mapping[str, Tensor], inputs: Sequence[Any], named: Mapping[str, Any]) -> Any:
        given = {
            name: _checked(name, each, self.inputs[name]) for name, each in self._bind(inputs, named).items()
        }
        results = Run(self.listing, self.functions, self.only_draws).body(self.main, {**weights, **given})
        results = tuple(map(_own_copy, results))
        return results[0] if len(results) == 1 else results

    def _bind(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        wanted = self.inputs
        given = dict(zip(wanted, inputs))
        are_right = len(inputs) <= len(wanted) and named.keys() <= wanted.keys() - given.keys()
        given = {name: None for name, each in wanted.items() if each.is_optional} | given | dict(named)
        if not are_right or given.keys() != wanted.keys():
            takes = ", ".join(f"{quoted(name)}: {each}" for name, each in wanted.items())
            by_name = "".join(f" and `{name}`" for name in named)
            raise TypeError(f"{self.name} takes ({takes}), and was given {len(inputs)} by position{by_name}")
        return given

    def for_drawing(self) -> Self:
        """The same model, in which no node is an error until it is run."""
        other = copy.copy(self)
        other.only_draws = True
        return other

    def blank_inputs(self, shapes: Mapping[str, Shape]) -> list[Any]:
        """Tensors that have the inputs' types and no data. `shapes` are in place of those in the file."""
        if unknown := shapes.keys() - self.inputs.keys():
            known = ", ".join(map(quoted, self.inputs))
            raise ValueError(f"{self.name} has no input `{min(unknown)}`. It has {known}")
        blanks = []
        for name, each in self.inputs.items():
            shape = shapes.get(name, (None,) if each.shape is None else each.shape)
            blank = Tensor(shape=shape, dtype=each.dtype)
            blanks.append([blank] if each.is_sequence else blank)
        return blanks

    def __str__(self) -> str:
        return "\n".join(self.listing.lines)

    def __repr__(self) -> str:
        return f"<ONNX graph of {self.name}: {len(self.main.steps)} nodes, {len(self.trainable)} Parameters>"


def _class_name(proto: onnx.ModelProto) -> str:
    """What the model was called before it was exported, if the file says."""
    if proto.producer_name == "msnb":
        return quoted(text(proto.graph.name).removesuffix(".construct"))
    spaces = (
        text(each.value)
        for node in proto.graph.node
        for each in node.metadata_props
        if each.key == "namespace"
    )
    outermost = next((each.partition("/")[0] for each in spaces if each.startswith(": ")), "")
    return outermost[2:] and quoted(outermost[2:].rpartition(".")[2])


def _checked(name: str, given: Any, wanted: Declared) -> Any:
    """Sizes are checked since the graph may have them built in, and would then compute something else."""
    if given is None and wanted.is_optional:
        return None
    if wanted.is_sequence:
        if not isinstance(given, list | tuple):
            raise TypeError(f"the input `{quoted(name)}` is a list of tensors, not {type(given).__name__}")
        return [_checked(name, each, Declared(wanted.dtype)) for each in given]
    x = Tensor(as_tensor(given))
    problem = f"the input `{quoted(name)}` is {wanted}, and was given {x._tensor_type}"
    if wanted.dtype is not None and x.dtype.dtype != wanted.dtype:
        if (
            dtypes.is_integer(x.dtype)
            and dtypes.is_integer(wanted.dtype)
            and np.can_cast(x.dtype.dtype, wanted.dtype)
        ):
            x = Tensor(x, wanted.dtype)
        elif not (dtypes.is_float(x.dtype) and dtypes.is_float(wanted.dtype)):  # as for any other Cell
            raise TypeError(problem)
    shape = x._tensor_type.shape
    if wanted.shape is not None and not _agree(shape, wanted.shape):
        raise ValueError(f"{problem}. For other sizes, export the model with those axes dynamic")
    return x


def _agree(shape: Shape, wanted: Shape) -> bool:
    return len(shape) == len(wanted) and all(m == n or None in (m, n) for m, n in zip(shape, wanted))


def _own_copy(result: Any) -> Any:
    """A write to a result must not reach a weight, a constant or an input."""
    if isinstance(result, list):
        return recording.invoke(list, result)
    return None if result is None else Tensor(as_value(result))
