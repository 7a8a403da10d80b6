"""`msnb.export`."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from msnb.compiler.jit import explain
from msnb.exchange.extra import require_onnx


def export(
    net: Callable[..., object], *inputs: object, file_name: str | os.PathLike[str], file_format: str,
    **kwargs: object,
) -> None:  # fmt: skip
    """Save the graph of the call `net(*inputs)`, with its Parameters, as `file_name`.onnx.

    An input may be a `Tensor(shape=[None, 3], dtype=...)`, for a model that takes any size there.
    """
    if file_format in ("MINDIR", "AIR"):
        raise NotImplementedError(
            f'msnb writes no {file_format} files. Pass `file_format="ONNX"`: `msnb.load` reads that back, '
            "and so do most runtimes"
        )
    if file_format != "ONNX":
        raise ValueError(f'`file_format` must be "ONNX", not {file_format!r}')
    if kwargs:
        raise NotImplementedError(f"an ONNX file has no use for {', '.join(f'`{name}`' for name in kwargs)}")
    require_onnx()
    from msnb.exchange.writing.models import model_of, save

    path = Path(file_name)
    save(model_of(explain(net, *inputs).program), path if path.suffix == ".onnx" else Path(f"{path}.onnx"))
