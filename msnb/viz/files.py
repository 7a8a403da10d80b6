"""The explorer of a graph that is in a file, for `msnb view`. Nothing in the graph is run."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path

from msnb.backends.stages import Step
from msnb.compiler.jit import explain
from msnb.compiler.pipeline import PARSE
from msnb.exchange.loading import load
from msnb.ir.parser import parse
from msnb.ir.types import Shape
from msnb.nn.graph_cell import GraphCell
from msnb.viz.explorer import Explorer

_NOT_TEXT = ".onnx", ".pb", ".mindir", ".air", ".ckpt", ".safetensors", ".pt", ".pth"


def explorer_of(path: Path, shapes: Mapping[str, Shape]) -> Explorer:
    """`shapes` are for some of the inputs of an ONNX model, in place of those that it declares."""
    if path.suffix.lower() in _NOT_TEXT:
        graph = load(path).for_drawing()
        return Explorer(explain(GraphCell(graph), *graph.blank_inputs(shapes)))
    if shapes:
        raise ValueError(f"shapes can be given only for an ONNX model, and {path} is read as IR text")
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} of {path} is not UTF-8 text. If it is an ONNX model, end its name with .onnx"
        ) from None
    stage = dataclasses.replace(PARSE, summary="The graph as it is in the file.")
    return Explorer([Step(stage, parse(text, path.name))])
