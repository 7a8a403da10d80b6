"""`msnb.load`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from msnb.exchange.extra import require_onnx

if TYPE_CHECKING:
    from msnb.exchange.reading.models import Model


def load(file_name: str | os.PathLike[str], **kwargs: object) -> Model:
    """Read an ONNX model. `nn.GraphCell` makes a network of the result, and `print` lists its nodes."""
    path = Path(file_name)
    if path.suffix.lower() in (".mindir", ".air"):
        raise NotImplementedError(
            f'msnb reads no {path.suffix} files. Export the model with `file_format="ONNX"`, and load that'
        )
    if path.suffix.lower() in (".ckpt", ".safetensors"):
        raise ValueError(f"{path} has weights and no graph. Read it with `msnb.load_checkpoint`")
    if kwargs:
        raise NotImplementedError(f"an ONNX file has no use for {', '.join(f'`{name}`' for name in kwargs)}")
    require_onnx()
    from msnb.exchange.reading.models import read

    return read(path)
